//! GPUs as imbrex's offload queue sees them.

mod device;

pub use device::{Code, Device, Function, Geometry, Mark, Rows, Stream, Trouble};
