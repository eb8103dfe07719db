//! What ranks send each other.

use imbrex_core::Priority;
use imbrex_core::wire::Parcel;

/// One message between ranks, of any size that fits in memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    /// Which worker of the destination rank it is for. This crate only carries the number.
    pub worker: u32,
    /// How it is ordered against other frames.
    pub lane: Lane,
    /// The contents.
    pub parcel: Parcel,
}

/// Frames from one rank to another keep their order within a plane and a lane, and only there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// The runtime's own traffic. It needs no credit, so it overtakes data that waits for some.
    Control,
    /// Traffic under flow control. Each priority is a lane of its own.
    Data(Priority),
}
