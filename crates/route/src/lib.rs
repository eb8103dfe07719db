//! Planners that spread bulk data over many paths.
//!
//! [`plan`] takes a [`Topology`] and what each node sends to each other, and gives a [`Plan`]:
//! the paths of every pair and the bytes on each. A plan is as good as its busiest link, and
//! comes with a proof of how good any plan could be.

mod auto;
mod bound;
mod demand;
mod file;
mod graph;
mod options;
mod plan;
mod planning;
#[cfg(test)]
mod tests;
mod thesis;

pub use demand::Demand;
#[doc(hidden)]
pub use demand::read_demands;
pub(crate) use imbrex_topology::Result;
#[doc(hidden)]
pub use imbrex_topology::{Error, Network, Topology};
pub use options::{Options, Planner};
pub use plan::{Flow, Path, Plan};
pub use planning::plan;
#[doc(hidden)]
pub use thesis::shortest_paths;
