//! Comparing a subject with its baselines on a machine whose speed drifts.

mod child;
mod metg;
mod plan;
mod samples;
mod table;

use std::env;
use std::path::PathBuf;

pub use child::{job_arguments, run_if_asked};
pub use metg::{Grain, metg};
pub use plan::{Plan, interleave};
pub use samples::{Rounds, Samples};
pub use table::{Scores, Table, Target, Unit};

use crate::{examples, program};

/// The names of the `IMBREX_*` variables that have a value.
pub fn settings() -> Vec<String> {
    let set = env::vars_os().filter(|(_, value)| !value.is_empty());
    let names = set.map(|(name, _)| name.to_string_lossy().into_owned());
    names.filter(|name| name.to_ascii_uppercase().starts_with("IMBREX_")).collect()
}

/// Exits if the environment would overrule the layouts that a bench's rows are labelled with.
pub fn refuse_settings() {
    let names = settings().join(" ");
    if !names.is_empty() {
        program::refuse(format_args!(
            "the environment would overrule this bench's own settings; run `unset {names}`"
        ));
    }
}

/// Whether Cargo only wants to see the bench work, as in `cargo test --benches` and
/// `cargo bench -- --test`.
pub fn is_smoke_run() -> bool {
    let given = |flag| env::args_os().any(|argument| argument == flag);
    given("--test") || !given("--bench")
}

/// The folder of examples that `BENCH_EXAMPLES` names. `scripts/figures` sets it, so that nothing
/// is compiled between two measurements.
pub fn prebuilt_examples() -> Option<PathBuf> {
    env::var_os("BENCH_EXAMPLES").filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// The folder of the examples, which are built with `features` unless they are
/// [prebuilt](prebuilt_examples). Exits if they do not build.
pub fn examples(root: &str, features: &[&str]) -> PathBuf {
    prebuilt_examples().unwrap_or_else(|| {
        program::note("building the examples");
        examples::build(root, features).unwrap_or_else(|cause| program::fail(cause))
    })
}

/// The cell that says whether a target is met. `scripts/figures` counts these.
pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "NOT MET" }
}

/// The cores that this process may use.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// SplitMix64's hash, for seeded streams and checksums.
#[inline]
pub fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}
