//! Local messages in imbrex, in three actor crates and in plain tokio, each on one thread.

mod crew;
mod on_actix;
mod on_imbrex;
mod on_kameo;
mod on_ractor;
mod on_tokio;
mod work;

use clap::Parser;
use imbrex_kit::bench::{self, Plan, Scores, Table, Target};
use imbrex_kit::program;
use std::{array, fmt, panic};
use work::{Outcome, Work};

/// Gives a row's name, and its work for about this many messages.
type Case = fn(u32) -> (&'static str, Work);

const ALL: &[(&str, Case)] = &[
    ("ping-pong", |hops| ("Ping-pong of 2 actors", Work::Ring { actors: 2, tokens: 1, hops })),
    ("ring", |messages| {
        let ring = Work::Ring { actors: 1000, tokens: 1000, hops: messages / 1000 };
        ("Ring of 1,000 actors and tokens", ring)
    }),
    ("flood", |messages| {
        ("Flood of 100 actors to one", Work::Flood { senders: 100, bursts: messages / 10_000 })
    }),
];

struct Contender(&'static str, fn(Work) -> Outcome<(f64, u64)>);

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// The subject, the actor crates, and last what those are built on.
const CONTENDERS: [Contender; 5] = [
    Contender("imbrex", on_imbrex::run),
    Contender("actix", on_actix::run),
    Contender("kameo", on_kameo::run),
    Contender("ractor", on_ractor::run),
    Contender("plain tokio", on_tokio::run),
];

/// Compares local messages in imbrex, actix, kameo, ractor and plain tokio.
///
/// A missed target is shown in the table. The exit status is 1 only if a run fails, or if a count
/// or a checksum of the messages is wrong.
#[derive(Parser)]
#[command(name = "rivals", bin_name = "cargo bench --manifest-path benches/rivals/Cargo.toml --")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
}

fn main() {
    let Flags { plan } = program::flags();
    // tokio would catch an actor's panic, and the run would then wait for ever.
    panic::set_hook(Box::new(|panic| program::fail(panic)));
    let names = CONTENDERS.iter().map(|contender| contender.0);
    let mut rates = Table::new(["Million messages a second"].into_iter().chain(names));
    let mut scores = Scores::default();
    for case in plan.choose(ALL) {
        let (name, work) = case(plan.sized(1_000_000, 20_000));
        let rounds = bench::interleave(plan.repeats(7), &CONTENDERS, |it| it.1(work));
        let times: [_; CONTENDERS.len()] = array::from_fn(|k| rounds.samples(k, |&time| time));
        let cells = times.iter().map(|time| format!("{:.2}", 1e-6 / time.median()));
        rates.row([name.to_owned()].into_iter().chain(cells));

        let [ours, crates @ .., _] = &times;
        let (rival, best) = (CONTENDERS[1..].iter().zip(crates))
            .min_by(|a, b| a.1.median().total_cmp(&b.1.median()))
            .expect("there are three");
        let baseline = (&*format!("{rival}, the fastest crate"), best);
        scores.speedup(&format!("{name}, a message"), ours, baseline, Target::AtLeast(3.0));
    }
    plan.heading("Local messages, on one core of real hardware");
    program::line(format_args!("{rates}\n{scores}"));
}
