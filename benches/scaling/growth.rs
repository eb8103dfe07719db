//! Ten times the actors, messages or steps, on real threads. Each run has a process of its own.

use crate::peak;
use imbrex::{Actor, Builder, Cx, Error, Face, Flow, Handle, Port, Reduce, Result};
use imbrex::{Runtime, Shape, Site, Step, Sum, kind};
use imbrex_kit::bench::{self, Plan, Scores, Target, Unit};
use imbrex_kit::program;
use serde::{Deserialize, Serialize};
use std::process::Command;
use std::time::Instant;
use std::{env, fmt};

const HALO: Port<u64, Face> = Port::new("halo");
const TOTAL: Reduce<u64, Sum> = Reduce::new("total");
const REDUCE_EVERY: u64 = 5;
const SYNC_EVERY: u64 = 50;

/// A line of actors, which take steps and then send calls.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Job {
    ranks: usize,
    actors: u64,
    steps: u64,
    /// Each actor sends these all at once, so that they queue.
    calls: u64,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ranks, actors, steps, calls } = self;
        write!(f, "{actors} actors on {ranks} ranks, with {steps} steps and {calls} calls each")
    }
}

#[derive(Serialize, Deserialize)]
struct Cell {
    job: Job,
    index: u64,
    /// Halos, reductions and calls.
    received: u64,
}

#[derive(Clone, Serialize, Deserialize)]
enum Call {
    Begin,
    Item,
}

#[derive(Clone, Serialize, Deserialize)]
struct Report;

impl Actor for Cell {
    type Init = (Job, u64);

    fn new((job, index): Self::Init, _: &Site) -> Result<Self> {
        Ok(Self { job, index, received: 0 })
    }
}

impl Step for Cell {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        for (face, neighbour) in cx.faces() {
            cx.send(neighbour, HALO, face.opposite(), 1);
        }
        for (face, _) in cx.faces() {
            self.received += cx.recv(HALO, face).await?;
        }
        match cx.step() % REDUCE_EVERY {
            0 => cx.contribute(TOTAL, 1),
            1 => self.received += u64::from(cx.reduced(TOTAL).await? == self.job.actors),
            _ => {}
        }
        Ok(match cx.step() + 1 {
            taken if taken >= self.job.steps => Flow::Done,
            taken if taken.is_multiple_of(SYNC_EVERY) => Flow::Sync,
            _ => Flow::Continue,
        })
    }
}

impl Handle<Call> for Cell {
    type Reply = ();

    fn handle(&mut self, call: Call, cx: &Cx<Self>) -> Result<()> {
        let Job { actors, calls, .. } = self.job;
        match call {
            Call::Begin => (0..calls).for_each(|k| {
                cx.call(cx.array().at(((self.index + k) % actors) as usize), Call::Item);
            }),
            Call::Item => self.received += 1,
        }
        Ok(())
    }
}

impl Handle<Report> for Cell {
    type Reply = u64;

    fn handle(&mut self, _: Report, _: &Cx<Self>) -> Result<u64> {
        Ok(self.received)
    }
}

impl Job {
    /// Prints the seconds that the job takes, with building its actors.
    pub(crate) fn run(self) {
        let cell = kind::<Cell>("cell", 1).steps().handles::<Call>().handles::<Report>();
        let builder = Builder::new().register(cell).ranks(self.ranks).workers(1);
        match builder.drive(|rt| self.drive(rt)) {
            Ok(Some(seconds)) => program::line(seconds),
            Ok(None) => program::refuse("run this without a launcher"),
            Err(error) => program::fail(error),
        }
    }

    fn drive(self, rt: &Runtime) -> Result<f64> {
        let (began, shape) = (Instant::now(), Shape::line(self.actors as usize));
        let cells = rt.spawn_with::<Cell>("cells", shape, |at| (self, at.key() as u64))?;
        if self.calls > 0 {
            rt.broadcast(cells, Call::Begin)?;
        }
        while rt.run()? != Flow::Done {}
        let seconds = began.elapsed().as_secs_f64();

        let Self { actors, steps, calls, .. } = self;
        let due = 2 * (actors - 1) * steps + actors * (steps / REDUCE_EVERY + calls);
        match rt.gather(cells, Report)?.into_iter().sum::<u64>() {
            received if received == due => Ok(seconds),
            received => Err(Error::new(format!("the actors received {received}, not {due}"))),
        }
    }

    /// The seconds, and the peak bytes of the process.
    fn measure(&self) -> Result<[f64; 2]> {
        let me = env::current_exe()?;
        let mut command = Command::new(&me);
        let output = command.arg(peak::FLAG).arg(&me).args(bench::job_arguments(self)).output()?;
        let log = String::from_utf8_lossy(&output.stderr);
        let seconds = String::from_utf8_lossy(&output.stdout).trim().parse().ok();
        let figures = seconds.zip(peak::largest(&log)).filter(|_| output.status.success());
        figures.map(Into::into).ok_or_else(|| Error::new(format!("{}\n{log}", output.status)))
    }
}

pub(crate) fn compare(plan: &Plan) {
    let mut scores = Scores::default();
    for (ranks, on) in [(1, "one rank"), (2, "two ranks")] {
        let mut compare = |what: &str, [small, large]: [Job; 2], count: u64, memory: Target| {
            let run = |job: &Job| job.measure().map(|figures| (figures, 0));
            let rounds = bench::interleave(plan.repeats(5), &[small, large], run);
            let rows = [
                ("time", Unit::Seconds, Target::AtMost(12.0)),
                ("peak memory", Unit::Bytes, memory),
            ];
            for (k, (figure, unit, target)) in rows.into_iter().enumerate() {
                let [small, large] = [0, 1].map(|job| rounds.samples(job, |figures| figures[k]));
                let measure = format!("{} {what}, {on}: {figure}", 10 * count);
                scores.ratio(&measure, unit, &large, (&format!("{count} {what}"), &small), target);
            }
        };
        let job = Job { ranks, actors: 100, steps: REDUCE_EVERY, calls: 0 };
        let actors = plan.sized(10_000, 100);
        let jobs = [actors, 10 * actors].map(|actors| Job { actors, steps: 10, ..job });
        compare("actors", jobs, actors, Target::None);
        let calls = plan.sized(1000, 10);
        let jobs = [calls, 10 * calls].map(|calls| Job { calls, ..job });
        compare("queued messages", jobs, calls * job.actors, Target::None);
        let steps = plan.sized(2000, 60);
        let jobs = [steps, 10 * steps].map(|steps| Job { steps, ..job });
        compare("steps", jobs, steps, Target::AtMost(1.05));
    }
    plan.heading("Ten times the work, on real hardware");
    program::line(format_args!(
        "{scores}\nActors trade halos in each step, with a reduction in every {REDUCE_EVERY} and a \
         sync in every {SYNC_EVERY}. Ranks are in one process, and every message is counted."
    ));
}
