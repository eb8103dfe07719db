//! How much memory is in use, and refusing a problem that cannot fit before the kernel kills it.

use imbrex_core::launcher;
use std::fs;

/// Checks that `bytes`, spread over the job's `ranks`, can fit. The error ends with `advice`.
///
/// Under a launcher each rank may have a machine like this one; otherwise they share it.
pub fn check(bytes: f64, ranks: usize, advice: &str) -> Result<(), String> {
    let machines = if launcher().is_some() { ranks } else { 1 };
    match installed() {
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
    listed("/proc/self/status", "VmRSS:")
}

fn installed() -> Option<f64> {
    listed("/proc/meminfo", "MemTotal:")
}

fn listed(file: &str, name: &str) -> Option<f64> {
    let table = fs::read_to_string(file).ok()?;
    let size = table.lines().find_map(|line| line.strip_prefix(name))?;
    Some(size.trim().strip_suffix(" kB")?.parse::<f64>().ok()? * 1024.0)
}
