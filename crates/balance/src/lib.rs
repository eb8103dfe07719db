//! The algorithms that decide which imbrex actors move, and where to.
//!
//! Each is a pure function of the measured [`Loads`]: the same input gives the same answer.
//! A [`Balancer`] evens out one group of workers. A large job has many groups, and first evens
//! out their totals with [`transfers`] and [`give_away`].
//!
//! This crate is a part of `imbrex`, which re-exports what programs need.

mod board;
mod graph;
mod greedy;
mod groups;
mod loads;
mod refine;
mod trade;

#[doc(hidden)]
pub use greedy::Greedy;
#[doc(hidden)]
pub use groups::{give_away, transfers};
pub use loads::{ActorLoad, Balancer, Loads, WorkerLoad};
#[doc(hidden)]
pub use refine::Refine;
