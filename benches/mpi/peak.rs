//! The peak memory of each rank. The launcher starts this program, which starts the rank.
#![allow(unsafe_code)]

use imbrex_kit::program;
use std::env;
use std::process::{self, Command};

/// As the first argument, it makes the rest a program to run and measure.
pub(crate) const FLAG: &str = "--peak-memory-of";
const LABEL: &str = "peak resident bytes: ";

/// Does not return if this process was started with [`FLAG`].
pub(crate) fn wrap_if_asked() {
    let arguments = Vec::from_iter(env::args_os());
    let [_, flag, rank, flags @ ..] = &arguments[..] else { return };
    if flag != FLAG {
        return;
    }
    let status = Command::new(rank).args(flags).status().unwrap_or_else(|cause| {
        program::fail(format_args!("cannot start {}: {cause}", rank.display()))
    });
    // SAFETY: `rusage` is all integers, so zeroes are valid, and `getrusage` writes only to it.
    let (failed, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage), usage)
    };
    if failed == 0 {
        let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
        program::note(format_args!("{LABEL}{}", usage.ru_maxrss * unit));
    }
    process::exit(status.code().unwrap_or_else(|| program::fail(status)))
}

/// The largest peak in a job's standard error.
pub(crate) fn largest(log: &str) -> Option<f64> {
    log.lines().filter_map(|line| line.strip_prefix(LABEL)?.parse().ok()).reduce(f64::max)
}
