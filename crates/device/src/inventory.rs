//! What a machine has of CUDA.

use crate::Trouble;

/// What [`inventory`](crate::inventory()) found. Versions are (major, minor).
#[derive(Clone, Debug)]
pub struct Inventory {
    /// The newest CUDA that the driver supports, if there is a driver.
    pub driver: Option<(u32, u32)>,
    /// The GPUs in the order of their ordinals, or why there are none.
    pub cards: Result<Vec<Card>, Trouble>,
    /// NVRTC's version, or how to get it.
    pub nvrtc: Result<(u32, u32), Trouble>,
}

/// A GPU, as its driver describes it.
#[derive(Clone, Debug)]
pub struct Card {
    /// Its model.
    pub name: String,
    /// The size of its memory in bytes.
    pub memory: u64,
    /// Its compute capability.
    pub arch: (u32, u32),
}
