//! Driving workers with real threads, a real clock and a real link.
//!
//! | Module | Its job |
//! |---|---|
//! | `launch`, `mpi` | find the ranks |
//! | `coupling` | keeps several programs under one launcher apart, and introduces them |
//! | `program`, `threads` | lay each rank out, and start its threads |
//! | `job` | what the threads of a process share: how the job ends |
//! | `hub`, `plane` | what the threads of a rank share: the mailboxes and the links |
//! | `pump`, `comm`, `patience` | the loops of a worker and a communication thread, and how they wait |
//! | `progress` | keeps the link moving while every worker is busy |
//! | `signal` | prints the state of a live job, and passes on warnings |
//! | `survey` | says what a job would get, without starting one |
//! | `trace_file`, `clocks` | write the trace, on one clock |

#[cfg(any(feature = "mpi", test))]
mod clocks;
mod comm;
#[cfg(feature = "mpi")]
mod coupling;
mod hub;
mod job;
mod launch;
#[cfg(feature = "mpi")]
mod mpi;
mod patience;
mod plane;
mod program;
mod progress;
mod pump;
#[cfg_attr(any(miri, not(unix)), path = "no_signal.rs")]
mod signal;
mod survey;
mod threads;
mod trace_file;

pub(crate) use launch::launch;
#[cfg(feature = "mpi")]
pub(crate) use mpi::launch_on;
pub(crate) use program::Program;
pub(crate) use signal::Flag;
pub use survey::Survey;
pub(crate) use threads::{Drivers, STACK};
pub(crate) use trace_file::TraceFile;

use imbrex_core::Time;
use std::io::Write;
use std::sync::Arc;
use std::time::Instant;
use tracing::subscriber::NoSubscriber;

/// Prints a whole line on stderr in one write, and does not panic if nobody reads it.
pub(crate) fn say(line: &str) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub(crate) fn has_subscriber() -> bool {
    tracing::dispatcher::get_default(|logs| !logs.is::<NoSubscriber>())
}

/// Logs a warning, or prints it if nothing subscribes to logs.
pub(crate) fn warn(text: &str) {
    if has_subscriber() {
        tracing::warn!(target: "imbrex", "{text}");
    } else {
        say(&format!("warning: {text}"));
    }
}

/// The file name of this process's executable.
fn program_name() -> String {
    let path = std::env::current_exe().unwrap_or_default();
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

fn clock(origin: Instant) -> imbrex_net::Clock {
    Arc::new(move || Time::since(origin))
}
