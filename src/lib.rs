#![doc = include_str!("../README.md")]

pub use imbrex_runtime::{
    Actor, ActorLoad, Addr, All, Any, Array, Balancer, Buf, Builder, Checkpoints, Chunks, Counters,
    Cx, Error, Face, Flow, Handle, Index, Kind, Loads, Max, Message, Min, Op, Port, Priority,
    Product, Reduce, Restored, Result, Runtime, Seeds, Sender, Shape, Shared, Site, Slot, Span,
    Step, Subset, Sum, Team, Timer, WorkerLoad, kind,
};
#[cfg(feature = "stream")]
#[doc(inline)]
pub use imbrex_stream as stream;

/// The manual's examples are tests.
#[cfg(all(doctest, feature = "stream"))]
#[doc = include_str!("../docs/streams.md")]
struct Streams;
