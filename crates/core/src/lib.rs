//! Time, priorities, pooled buffers and wire encoding for imbrex.
//!
//! This crate is a part of `imbrex`, which re-exports what programs need.

mod buf;
mod bytes;
pub mod file;
mod priority;
mod time;
pub mod wire;

pub use buf::Buf;
pub use bytes::{Allowance, Bytes};
pub use priority::Priority;
pub use time::Time;

/// The number of a process in the job, from 0.
pub type Rank = u32;
