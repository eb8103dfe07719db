//! What each memory tier gives, and what a tiered array costs beside a `Vec`.

mod sweep;
mod triad;

use clap::Parser;
use imbrex_kit::bench::Plan;
use imbrex_kit::program;
use std::path::{Path, PathBuf};

type Comparison = fn(&Plan, &Path) -> imbrex::Result<()>;

const ALL: &[(&str, Comparison)] = &[("triad", triad::compare), ("sweep", sweep::measure)];

/// Times a triad through a tiered array and through a Vec, and measures the bandwidth and latency
/// of each tier by size, pattern and thread count.
///
/// A missed target is shown in the table. The exit status is 1 only if a run fails, or if
/// checksums differ.
#[derive(Parser)]
#[command(name = "tiers", bin_name = "cargo bench --bench tiers --")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
    /// Where to write the sweep's plots, as SVG [default: the target folder]
    #[arg(long, value_name = "FOLDER")]
    plots: Option<PathBuf>,
}

fn main() {
    let Flags { plan, plots } = program::flags();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap_or(Path::new("."));
    let folder = plots.as_deref().unwrap_or(target);
    if !folder.is_dir() {
        program::refuse(format_args!("--plots {} is not a folder; make it", folder.display()));
    }
    for compare in plan.choose(ALL) {
        compare(&plan, folder).unwrap_or_else(|cause| program::fail(cause));
    }
}
