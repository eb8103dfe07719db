//! What a test device tells of how it was used.

use crate::Geometry;

/// Totals since the device was made. Operations count when they are added to a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Kernels.
    pub launches: u64,
    /// Copies to the device.
    pub uploads: u64,
    /// Their bytes.
    pub uploaded: u64,
    /// Copies from the device.
    pub downloads: u64,
    /// Their bytes.
    pub downloaded: u64,
    /// Copies, either way, whose host side was not pinned.
    pub pageable: u64,
    /// Allocations of device memory.
    pub slabs: u64,
    /// The bytes of device memory in use now.
    pub memory: u64,
    /// The most there have been.
    pub peak_memory: u64,
    /// Allocations of pinned memory.
    pub pins: u64,
    /// The operations that have not ended yet.
    pub pending: usize,
    /// The streams that have such operations.
    pub busy_streams: usize,
    /// The most there have been.
    pub peak_busy_streams: usize,
    /// Marks that have not been taken back.
    pub marks: usize,
}

/// One operation that was added to a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Logged {
    /// The stream, counted in the order in which they were made.
    pub stream: usize,
    /// Whether that stream is urgent.
    pub urgent: bool,
    /// What it was.
    pub operation: Operation,
}

/// What a stream can be asked to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    /// A copy to the device.
    Upload {
        /// Its size.
        bytes: usize,
        /// Whether it came from pinned memory.
        pinned: bool,
    },
    /// A copy from the device.
    Download {
        /// Its size, without the gaps between rows.
        bytes: usize,
        /// Whether it went to pinned memory.
        pinned: bool,
    },
    /// A kernel.
    Launch {
        /// The name of the entry point.
        entry: String,
        /// Its threads.
        geometry: Geometry,
    },
    /// A call of [`fill`](super::TestDevice::fill).
    Fill,
}
