//! Driving workers with real threads, a real clock and a real link.
//!
//! | Module | Its job |
//! |---|---|
//! | `launch`, `mpi` | find the ranks and start their threads |
//! | `job` | what the threads of a process share: how the job ends |
//! | `hub` | what the threads of a rank share: the mailboxes and the link |
//! | `pump` | one worker's loop, and how it waits |
//! | `progress` | keeps the link moving while every worker is busy |

mod hub;
mod job;
mod launch;
#[cfg(feature = "mpi")]
mod mpi;
mod progress;
mod pump;

pub(crate) use launch::{Drivers, Program, launch};
#[cfg(feature = "mpi")]
pub(crate) use mpi::launch_on;

use std::io::Write;

/// Prints a whole line on stderr in one write, and does not panic if nobody reads it.
pub(crate) fn say(line: &str) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}
