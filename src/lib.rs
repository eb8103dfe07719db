#![doc = include_str!("../README.md")]

/// Kernels for the cores and for GPUs.
///
/// ```
/// use imbrex::gpu::{Offload, Plain, helper, kernel};
/// use imbrex::*;
///
/// #[derive(Clone, Copy, Plain)]
/// #[repr(C)]
/// struct Body {
///     mass: f32,
///     speed: f32,
/// }
///
/// #[helper]
/// fn square(x: f32) -> f32 {
///     x * x
/// }
///
/// #[kernel]
/// fn kinetic(i: usize, bodies: &[Body], energy: &mut f32) {
///     *energy = 0.5 * bodies[i].mass * square(bodies[i].speed);
/// }
///
/// # struct Cloud;
/// # impl Actor for Cloud {
/// #     type Init = ();
/// #     fn new((): (), _: &Site) -> Result<Self> { Ok(Self) }
/// # }
/// impl Step for Cloud {
///     async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
///         let (bodies, mut energies) = ([Body { mass: 2.0, speed: 3.0 }; 4], [0.0; 4]);
///         cx.offload(kinetic(4, &bodies, &mut energies)).await?;
///         assert_eq!(energies, [9.0; 4]);
///         Ok(Flow::Done)
///     }
/// }
///
/// fn main() -> Result<()> {
///     Builder::new().register(kind::<Cloud>("cloud", 1).steps()).drive(|rt| {
///         rt.spawn::<Cloud>("clouds", Shape::line(2), ())?;
///         rt.run()
///     })?;
///     Ok(())
/// }
/// ```
///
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
