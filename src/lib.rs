#![doc = include_str!("../README.md")]

#[cfg(feature = "gpu")]
#[doc(inline)]
pub use imbrex_gpu as gpu;
#[cfg(feature = "io")]
#[doc(inline)]
pub use imbrex_io as io;
/// Named arrays in memory tiers: HBM, DDR, CXL or another socket's.
#[cfg(feature = "memory")]
pub mod memory {
    pub use imbrex_memory::{Error, Location, Machine, Placement, Result, Tier, Tiered};
}
#[cfg(feature = "route")]
#[doc(inline)]
pub use imbrex_relay as route;
pub use imbrex_runtime::{
    Actor, ActorLoad, Addr, All, Any, Array, Balancer, Buf, Builder, Checkpoints, Chunks, Counters,
    Cx, Error, Face, Flow, Handle, Index, Kind, Loads, Max, Message, Min, Op, Port, Priority,
    Product, Reduce, Restored, Result, Runtime, Seeds, Sender, Shape, Shared, Site, Slot, Span,
    Step, Subset, Sum, Team, Timer, WorkerLoad, kind,
};
#[cfg(feature = "stream")]
#[doc(inline)]
pub use imbrex_stream as stream;

/// The optional features of this build, so that its tests can build the examples alike.
#[doc(hidden)]
pub const FEATURES: &[&str] = &[
    #[cfg(feature = "cuda")]
    "cuda",
    #[cfg(feature = "hwloc")]
    "hwloc",
    #[cfg(feature = "mpi")]
    "mpi",
    #[cfg(feature = "openpmd")]
    "openpmd",
    #[cfg(feature = "tokio")]
    "tokio",
];

#[cfg(test)]
mod tests;

/// The manual's examples are tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/tutorial.md")]
struct Tutorial;

#[cfg(all(doctest, feature = "stream"))]
#[doc = include_str!("../docs/streams.md")]
struct Streams;

#[cfg(all(doctest, feature = "gpu"))]
#[doc = include_str!("../docs/gpu.md")]
#[doc = include_str!("../docs/kernels.md")]
struct Offloading;

#[cfg(all(doctest, feature = "io"))]
#[doc = include_str!("../docs/output.md")]
struct Output;

#[cfg(all(doctest, feature = "route"))]
#[doc = include_str!("../docs/routes.md")]
struct Routes;

#[cfg(all(doctest, feature = "memory"))]
#[doc = include_str!("../docs/memory.md")]
struct Memory;
