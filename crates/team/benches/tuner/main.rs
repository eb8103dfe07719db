//! The tuner on modelled 16- and 64-core nodes, as a Markdown table.

mod model;

use std::io::{self, Write};

use model::{NODES, Run, WORKLOADS};

const SEEDS: usize = 200;
const SECONDS: f64 = 3.0;

fn table(out: &mut impl Write) -> io::Result<()> {
    writeln!(
        out,
        "**Modelled, not measured.** {SEEDS} seeded runs of {SECONDS} s for each row, with noise \
         and drift. Times are relative to the best fixed mode.\n\n\
         | Cores | Workload (modelled) | Best mode | Mode found | Runs that end on the best \
         | Whole run, median | 95th percentile | Always `helping` | Worst mode |\n\
         |--:|---|---|---|--:|--:|--:|--:|--:|"
    )?;
    for node in NODES {
        for load in &WORKLOADS {
            let (best, modes) = (node.best(load), node.modes());
            let run = |seed| {
                let mut run = Run::new(node, seed as u64);
                (run.advance(load, SECONDS), run.tuner.best())
            };
            let (mut times, ends): (Vec<_>, Vec<_>) = (0..SEEDS).map(run).unzip();
            times.sort_by(f64::total_cmp);
            let ended_on = |mode| ends.iter().filter(|&&end| end == mode).count();
            let found = modes.iter().copied().max_by_key(|&mode| ended_on(mode)).unwrap_or(best);
            let fixed = |&mode| node.step(load, mode) / node.step(load, best);
            writeln!(
                out,
                "| {} | {} | {best} | {found} | {}% | {:.3} | {:.3} | {:.2} | {:.2} |",
                node.cores,
                load.name,
                100 * ended_on(best) / SEEDS,
                times[SEEDS / 2],
                times[SEEDS * 95 / 100],
                fixed(&modes[1]),
                modes.iter().map(fixed).fold(1.0, f64::max),
            )?;
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    table(&mut io::stdout().lock()).or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}
