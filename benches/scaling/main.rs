//! How costs grow with the actors, messages and steps of a job, and with its ranks.

mod growth;
#[path = "../mpi/peak.rs"]
mod peak;
mod protocols;

use clap::Parser;
use imbrex_kit::bench::{self, Plan, Scores, Table, Target, Unit};
use imbrex_kit::{heap, jacobi, program};
use protocols::Cost;
use serde_json::Value;
use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

#[global_allocator]
static HEAP: heap::Counting = heap::Counting;

type Study = fn(&Plan);

const ALL: &[(&str, Study)] =
    &[("growth", growth::compare), ("protocols", study), ("jacobi", simulate_jacobi)];
/// Each rank has one block of this many cells along a side.
const SIDE: usize = 32;
const STEPS: u64 = 30;

/// Times jobs that differ tenfold in size, and simulates jobs of up to 16,384 ranks.
///
/// A missed target is shown in the table. The exit status is 1 only if a run fails, or if a
/// checksum is wrong.
#[derive(Parser)]
#[command(name = "scaling", bin_name = "cargo bench --bench scaling --")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
}

fn study(plan: &Plan) {
    let sizes = Vec::from_iter((2..=plan.sized(7, 4)).map(|power| 4_usize.pow(power)));
    let measure = |&ranks| protocols::measure(ranks).unwrap_or_else(|error| program::fail(error));
    let costs = Vec::from_iter(sizes.iter().map(measure));
    let head = ["Protocol", "Measure"].map(String::from).into_iter();
    let mut table = Table::new(head.chain(sizes.iter().map(|ranks| format!("{ranks} ranks"))));
    type Row = (&'static str, fn(&Cost) -> String);
    let rows: [Row; 4] = [
        ("sent per rank", |cost| format!("{:.1}", cost.messages)),
        ("sent by the root", |cost| format!("{:.1}", cost.at_root)),
        ("depth in hops", |cost| format!("{:.0}", cost.depth)),
        ("heap per rank", |cost| Unit::Bytes.show(cost.bytes)),
    ];
    for (protocol, name) in protocols::NAMES.into_iter().enumerate() {
        for (row, (measure, show)) in rows.into_iter().enumerate() {
            let head = [if row == 0 { name } else { "" }, measure].map(String::from).into_iter();
            table.row(head.chain(costs.iter().map(|costs| show(&costs[protocol]))));
        }
    }
    plan.heading("Protocols, simulated");
    program::line(table);
}

/// The whole process's time and peak memory, with one block on each rank.
fn run_jacobi(jacobi: &Path, blocks: usize, seed: usize) -> Result<[f64; 2], Box<dyn Error>> {
    let (size, began) = (blocks * SIDE, Instant::now());
    let output = Command::new(std::env::current_exe()?)
        .args([peak::FLAG.as_ref(), jacobi.as_os_str()])
        .args(format!("--json --size {size} --blocks {blocks} --steps {STEPS}").split(' '))
        .env("IMBREX_RANKS", blocks.pow(2).to_string())
        .env("IMBREX_SIM_SEED", seed.to_string())
        .output()?;
    let (seconds, log) = (began.elapsed().as_secs_f64(), String::from_utf8_lossy(&output.stderr));
    let json: Value = serde_json::from_slice(&output.stdout).map_err(|_| log.to_string())?;
    let mut field = jacobi::grid(size);
    jacobi::serial(&mut field, STEPS, None);
    let right = format!("{:016x}", jacobi::checksum(jacobi::inner(&field.data, field.cols)));
    if json["checksum"] != right {
        Err(format!(
            "seed {seed} gives the checksum {}, and a plain loop {right}",
            json["checksum"]
        ))?;
    }
    Ok([seconds, peak::largest(&log).ok_or("its peak memory is not known")?])
}

fn simulate_jacobi(plan: &Plan) {
    let jacobi = bench::examples(env!("CARGO_MANIFEST_DIR"), imbrex::FEATURES).join("jacobi");
    let (blocks, mut rounds) = (plan.sized([64, 20], [6, 2]), bench::Rounds::new(2));
    for seed in 0..plan.repeats(7) as usize {
        let run = |which: usize| run_jacobi(&jacobi, blocks[which], seed);
        rounds.play(|which| run(which).unwrap_or_else(|cause| program::fail(cause)));
    }
    let ([many, few], mut scores) = (blocks.map(|blocks| blocks.pow(2)), Scores::default());
    let name = format!("Jacobi on {many} simulated ranks");
    let [large, small] = [0, 1].map(|which| rounds.samples(which, |run| run[0]));
    let baseline = (&*format!("{few} ranks"), &small);
    scores.ratio(&format!("{name}: time"), Unit::Seconds, &large, baseline, Target::AtMost(15.0));
    let peak = rounds.results(0).iter().map(|run| run[1]).fold(0.0, f64::max);
    let limit = Target::AtMost(2_f64.powi(31));
    scores.value(&format!("{name}: peak memory, worst seed"), Unit::Bytes, peak, limit);
    plan.heading("The simulator's own cost, on real hardware");
    program::line(format_args!(
        "{scores}\nEach repeat has its own seed, and every checksum was right."
    ));
}

fn main() {
    peak::wrap_if_asked();
    bench::run_if_asked(growth::Job::run);
    let Flags { plan } = program::flags();
    plan.choose(ALL).for_each(|measure| measure(&plan));
}
