//! The networks that imbrex knows, their default routes, and where ranks are on them.
//!
//! A [`Topology`] is a graph with one default route for each pair of nodes. A [`Network`] adds
//! the node that each rank is on.

mod dragonfly;
mod error;
mod graph;
mod grid;
mod network;
mod spec;
#[doc(hidden)]
pub mod table;
#[cfg(test)]
mod tests;
mod topology;
mod tree;

pub use error::Error;
#[doc(hidden)]
pub use error::Result;
pub use network::Network;
pub use topology::Topology;
