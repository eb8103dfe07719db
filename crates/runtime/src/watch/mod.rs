//! Seeing what a job does: counters, traces and logs.

mod counters;
mod span;
mod tracer;

pub use counters::Counters;
pub(crate) use counters::Meters;
pub use span::Span;
pub(crate) use tracer::{Spot, Tracer};
