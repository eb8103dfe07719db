//! What `#[kernel]` tells the offload queue about a kernel.

use std::ops::Range;

use crate::Source;

/// The entry that runs one call: `ONE(Record record)`.
pub const ONE: &str = "imbrex_one";
/// The entry that runs a batch: `MANY(const Record* records)`, one record for each `blockIdx.z`.
pub const MANY: &str = "imbrex_many";

/// A function marked `#[kernel]`, named as a type. Only that macro implements this.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel",
    note = "mark the function `#[kernel]`"
)]
pub trait Kernel {
    /// Describes the kernel. The address identifies it.
    #[doc(hidden)]
    fn definition() -> &'static Definition;
}

/// Both forms of one kernel.
#[derive(Debug)]
pub struct Definition {
    /// The function's name.
    pub name: &'static str,
    /// The dimensions of its index: 1 or 2.
    pub dims: u8,
    /// Whether the device may fuse a multiplication with an addition.
    pub fused: bool,
    /// The parameters after the index.
    pub params: &'static [Param],
    /// Runs some items on the calling thread. Unwinds with a [`Fault`](crate::Fault) if one of them fails.
    pub strip: fn(Strip<'_, '_>),
    /// Generates the CUDA C.
    pub source: fn() -> Source,
}

/// One parameter of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Param {
    /// Its name in the source.
    pub name: &'static str,
    /// How the kernel uses it.
    pub role: Role,
    /// The size in bytes of the scalar, or of one element.
    pub size: usize,
}

/// How a kernel uses a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// `T`: one value for all items.
    Scalar,
    /// `&[T]`: every item may read all of it.
    Input,
    /// `&mut T`: each item owns one element.
    Element {
        /// The kernel sets the element to zero before its body runs, so it need not be copied in.
        write_only: bool,
    },
    /// `&mut [T]`: each item owns a run of the same length.
    Run {
        /// The kernel sets the run to zero before its body runs, so it need not be copied in.
        write_only: bool,
    },
}

/// The memory of one argument, for a [`Strip`].
#[derive(Debug)]
pub enum Piece<'a> {
    /// A scalar, at any alignment, or a whole input, aligned for its elements.
    Read(&'a [u8]),
    /// Exactly the strip's elements or runs, aligned.
    Write(&'a mut [u8]),
}

/// Part of one row of items, never empty.
#[derive(Debug)]
pub struct Strip<'s, 'a> {
    /// The row, which is 0 in one dimension.
    pub row: usize,
    /// The items within the row.
    pub cols: Range<usize>,
    /// One piece for each parameter.
    pub pieces: &'s mut [Piece<'a>],
}
