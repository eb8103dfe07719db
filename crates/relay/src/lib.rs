//! Bulk data that takes many paths at once.
//!
//! When a few ranks send a lot, default routing piles it onto a few links. [`plan`] spreads it
//! over the links of a [`Topology`], and [`Transfers`] follows the plan, by passing chunks through
//! relay ranks. `docs/routes.md` is the manual.

mod depot;
mod plans;
mod router;
mod schedule;
mod transfers;

pub use depot::{Delivery, Depot};
pub use imbrex_route::{Demand, Flow, Options, Path, Plan, Planner, plan};
pub use imbrex_topology::{Error, Network, Topology};
pub use router::register;
pub use transfers::{Moved, Order, Transfers};
