//! What a traced imbrex job records, and the file that it writes.
//!
//! This crate is a part of `imbrex`, which re-exports what programs need.

mod label;
mod lane;
mod record;
mod writer;

pub use record::{
    Actor, Cause, Chore, Job, MessageId, Record, Residents, Stage, Track, Traffic, Via,
};
pub use writer::{VERSION, Writer};
