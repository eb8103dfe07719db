//! How much memory is in use, and refusing a problem that cannot fit before the kernel kills it.

mod limits;

use imbrex_core::launcher;

pub use limits::has_room_for_test;

/// Checks that `bytes`, spread over the job's `ranks`, can fit. The error ends with `advice`.
///
/// Under a launcher each rank may have a machine like this one; otherwise they share it. A control
/// group or `ulimit` may allow less than the machine has.
pub fn check(bytes: f64, ranks: usize, advice: &str) -> Result<(), String> {
    let machines = if launcher().is_some() { ranks } else { 1 };
    match capacity() {
        Some(each) if bytes > each * machines as f64 => Err(format!(
            "this needs about {:.1} GB of memory, and there are at most {:.1} GB; {advice}",
            bytes / 1e9,
            each * machines as f64 / 1e9
        )),
        _ => Ok(()),
    }
}

/// The bytes of this process that are in RAM, where the system tells.
pub fn resident() -> Option<f64> {
    limits::listed("/proc/self/status", "VmRSS:")
}

/// The most bytes that this process could take, where the system tells.
pub(crate) fn capacity() -> Option<f64> {
    limits::shared().into_iter().chain(limits::own()).reduce(f64::min)
}
