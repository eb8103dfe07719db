//! Planners that spread bulk data over many paths.
//!
//! [`plan`] takes a [`Topology`] and what each node sends to each other, and gives a [`Plan`]:
//! the paths of every pair and the bytes on each. A plan is as good as its busiest link, and
//! comes with a proof of how good any plan could be.
//!
//! ```
//! use imbrex_route::{Demand, Options, Planner, Topology, plan};
//!
//! let ring: Topology = "torus:4".parse()?;
//! let demands = [Demand { source: 0, destination: 2, bytes: 1 << 20 }];
//! let plan = plan(&ring, &demands, Planner::Auto, &Options::default())?;
//! assert_eq!(plan.flows()[0].paths.len(), 2);
//! assert_eq!(plan.max_link_bytes(), plan.lower_bound_bytes());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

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
