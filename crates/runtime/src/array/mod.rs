//! Arrays of actors: their shapes, where their elements live, and handles to them.

mod handle;
mod index;
mod placement;
mod shape;

pub(crate) use handle::plain_value;
pub use handle::{Addr, Array, Subset};
pub use index::{Face, Index};
pub(crate) use placement::Placement;
pub use shape::Shape;
pub(crate) use shape::Sides;

/// An array's number, in the order of spawning.
pub(crate) type ArrayId = u32;
/// An element's place in its array, in the order of indices.
pub(crate) type Ordinal = u32;
