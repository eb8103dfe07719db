//! Actors, scheduler and collectives of imbrex.
//!
//! This crate is a part of `imbrex`, which re-exports what programs need.

mod abroad;
mod actor;
mod annex;
mod arrange;
mod array;
mod balancing;
#[cfg(feature = "tokio")]
mod bridge;
mod builder;
mod catch_up;
mod checkpoints;
mod cx;
mod driver;
mod error;
mod host;
mod letter;
#[cfg_attr(not(feature = "memory"), path = "no_memory.rs")]
mod memory;
mod names;
mod network;
mod offload;
mod outside;
mod panics;
mod policy;
mod reduce;
mod registry;
mod roster;
mod runs;
mod seam;
mod settings;
mod shared;
mod sim;
mod site;
mod step;
mod watch;
mod worker;

#[doc(hidden)]
pub use abroad::Partner;
pub use actor::{Actor, Flow, Handle, Message, Step};
#[doc(hidden)]
pub use annex::{Courier, Doorstep, Grounds};
pub use array::{Addr, Array, Face, Index, Shape, Subset};
pub use builder::Builder;
pub use checkpoints::{Checkpoints, Restored};
pub use cx::Cx;
pub use driver::Runtime;
pub use error::{Error, Result};
#[doc(hidden)]
pub use host::Survey;
pub use imbrex_balance::{ActorLoad, Balancer, Loads, WorkerLoad};
pub use imbrex_core::{Buf, Priority};
pub use imbrex_team::{Chunks, Team};
#[doc(hidden)]
pub use imbrex_topology::{Network, Topology};
#[doc(hidden)]
pub use offload::{Devices, Offloading, Placement};
pub use outside::Sender;
#[doc(hidden)]
pub use policy::Policy;
pub use reduce::{All, Any, Max, Min, Op, Product, Reduce, Sum};
pub use registry::{Kind, kind};
pub use shared::Shared;
pub use sim::Seeds;
pub use site::Site;
pub use step::{Port, Slot};
pub use watch::{Counters, Span};
pub use worker::Timer;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
