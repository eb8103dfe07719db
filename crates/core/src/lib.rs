//! Time, priorities, pooled buffers and wire encoding for imbrex.
//!
//! This crate is a part of `imbrex`, which re-exports what programs need.

mod buf;
mod bytes;
#[doc(hidden)]
pub mod file;
mod priority;
mod time;
#[doc(hidden)]
pub mod wire;

pub use buf::Buf;
#[doc(hidden)]
pub use bytes::{Allowance, Bytes};
pub use priority::Priority;
#[doc(hidden)]
pub use time::Time;

/// The number of a process in the job, from 0.
#[doc(hidden)]
pub type Rank = u32;
