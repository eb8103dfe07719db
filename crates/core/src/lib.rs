//! Time, priorities, pooled buffers and wire encoding for imbrex, and the small things that
//! its crates share.
//!
//! This crate is a part of `imbrex`, which re-exports what programs need.

mod buf;
mod bytes;
#[doc(hidden)]
pub mod file;
#[doc(hidden)]
pub mod hint;
mod launch;
mod priority;
#[doc(hidden)]
pub mod random;
mod time;
#[doc(hidden)]
pub mod units;
#[doc(hidden)]
pub mod wire;

pub use buf::Buf;
#[doc(hidden)]
pub use bytes::{Allowance, Bytes};
#[doc(hidden)]
pub use launch::{Launch, launcher};
pub use priority::Priority;
#[doc(hidden)]
pub use time::Time;

/// The number of a process in the job, from 0.
#[doc(hidden)]
pub type Rank = u32;
