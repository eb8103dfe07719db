//! Random 16-byte updates to a table that all ranks share out, as in the GUPS benchmark.
//!
//! The contenders differ a thousandfold in speed, so each takes its own length of one stream, after
//! a tenth as much to warm up. Every table is checked against the stream itself.

mod actors;
mod plain;
mod post;
mod stream;

use crate::job;
use crate::launch::{self, Launcher, Link, Run};
use actors::Form;
use imbrex_kit::bench::{Rounds, Scores, Target};
use imbrex_kit::program;
use plain::Plain;
use serde::{Deserialize, Serialize};

/// `count` is the number of updates that each rank makes.
#[derive(Serialize, Deserialize)]
pub(crate) enum Job {
    Actors { form: Form, count: u64 },
    Plain { plain: Plain, count: u64 },
    Tune { candidates: Vec<Plain>, count: u64, repeats: u32 },
}

impl Job {
    pub(crate) fn run(self) {
        match self {
            Self::Actors { form, count } => actors::run(form, count),
            Self::Plain { plain, count } => job::on_mpi(|world| plain.run(world, count)),
            Self::Tune { candidates, count, repeats } => {
                job::on_mpi(|world| plain::tune(world, &candidates, count, repeats));
            }
        }
    }
}

struct Contender {
    name: String,
    job: job::Job,
    count: u64,
    checksum: u64,
}

impl Contender {
    fn new(name: impl ToString, count: u64, job: Job) -> Self {
        let checksum = stream::expected(launch::job_ranks(), count);
        Self { name: name.to_string(), job: job::Job::Updates(job), count, checksum }
    }

    /// The seconds that a rank takes for each of its updates.
    fn time(&self, link: Link) -> f64 {
        let (name, run) = (&self.name, start(link, &self.name, &self.job));
        let (checksum, expected) = (run.field::<u64>("checksum"), self.checksum);
        if checksum != expected {
            program::fail(format_args!(
                "`{name}`: its checksum is {checksum:016x}, but the stream's is {expected:016x}"
            ));
        }
        run.number("seconds") / self.count as f64
    }
}

fn start(link: Link, name: &str, job: &job::Job) -> Run {
    link.run_job(job).unwrap_or_else(|cause| program::fail(format_args!("`{name}`: {cause}")))
}

pub(crate) fn compare(mpi: &Launcher, scores: &mut Scores, link: Link) {
    let title = format!("An update, {} ranks, {link}", launch::job_ranks());
    if let Err(why) = link.try_out() {
        return scores.skip(&title, &why);
    }
    let length = |full: u64| mpi.plan.sized(full, full / 200);
    let singly = length(if matches!(link, Link::Memory) { 2_000_000 } else { 60_000 });
    let (aggregated, in_bulk) = (length(4_000_000), length(50_000_000));
    let actors = |form, count| Contender::new(form, count, Job::Actors { form, count });
    let tuned = |candidates, count: u64| {
        let tuning = Job::Tune { candidates, count: count / 8, repeats: mpi.repeats };
        let plain: Plain = start(link, "tuning", &job::Job::Updates(tuning)).field("best");
        Contender::new(plain, count, Job::Plain { plain, count })
    };
    // Slices are tuned as the baseline's batches are.
    let slices = [1000, 2000, 4000, 16_000].map(Form::CallEach);
    let trials = slices.map(|form| actors(form, in_bulk / 8));
    let mut rounds = Rounds::new(slices.len());
    (0..mpi.repeats.min(3)).for_each(|_| rounds.play(|slice| trials[slice].time(link)));
    let median = |slice| rounds.samples(slice, |&time| time).median();
    let best = (0..slices.len()).min_by(|&a, &b| median(a).total_cmp(&median(b))).unwrap_or(0);
    let contenders = [
        actors(slices[best], in_bulk),
        actors(Form::Call, aggregated),
        actors(Form::Unaggregated, singly),
        tuned(Plain::windows(), singly),
        tuned(Plain::batches(), in_bulk),
    ];
    let mut rounds = Rounds::new(contenders.len());
    (0..mpi.repeats).for_each(|_| rounds.play(|contender| contenders[contender].time(link)));

    let times = [0, 1, 2, 3, 4].map(|k| (&*contenders[k].name, rounds.samples(k, |&time| time)));
    let [call_each, call, unaggregated, one_each, batched] = &times;
    for (subject, baseline, target) in [
        (call_each, one_each, Target::AtLeast(10.0)),
        (call_each, batched, Target::AtLeast(0.7)),
        (call, one_each, Target::AtLeast(10.0)),
        (call, batched, Target::AtLeast(0.7)),
        (call, unaggregated, Target::None),
        (unaggregated, one_each, Target::None),
    ] {
        let measure = format!("{title}, {}", subject.0);
        scores.speedup(&measure, &subject.1, (baseline.0, &baseline.1), target);
    }
}
