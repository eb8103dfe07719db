//! What the code that `#[kernel]` generates builds on, on the host and in CUDA C.
//!
//! The macro rewrites a kernel's body so that every operator and method is a function of [`ops`].
//! Each has a twin in `prelude.cuh`, and the two must agree on every input.
//!
//! The macro knows no types. It leaves holes in the CUDA C, and emits a second copy of the body,
//! which never runs, so that rustc infers the type of a [`Probe`] for each hole. A [`Unit`] fills
//! the holes at run time.

mod definition;
mod entry;
mod fault;
#[doc(hidden)]
pub mod host;
mod number;
#[doc(hidden)]
pub mod ops;
mod sequence;
mod unit;
mod value;

#[doc(hidden)]
pub use bytemuck::{Pod, Zeroable};
pub use definition::Kernel;
#[doc(hidden)]
pub use definition::{Definition, MANY, ONE, Param, Piece, Role, Strip};
#[doc(hidden)]
pub use entry::{RECORD_LIMIT, Source, record_size};
#[doc(hidden)]
pub use fault::Fault;
pub use imbrex_macros::{Plain, helper, kernel};
#[doc(hidden)]
pub use unit::{Helper, Probe, Unit};
pub use value::Plain;
#[doc(hidden)]
pub use value::{Scalar, Value};

/// What only rustc can refuse. Each case is this one, which compiles, with one mistake.
///
/// ```
/// # extern crate self as imbrex;
/// # mod gpu { pub(crate) use imbrex_kernel as __private; }
/// # use imbrex_kernel::{Plain, helper};
/// #[derive(Clone, Copy, Plain)] #[repr(C)] struct Pair { a: u32, b: u32 }
/// #[helper] fn inner(x: u32) -> u32 { x }
/// #[helper] fn outer(x: u32) -> u32 { inner(x) }
/// # fn main() {}
/// ```
///
/// A function that is no helper:
///
/// ```compile_fail,E0277
/// # extern crate self as imbrex;
/// # mod gpu { pub(crate) use imbrex_kernel as __private; }
/// # use imbrex_kernel::{Plain, helper};
/// fn inner(x: u32) -> u32 { x }
/// #[helper] fn outer(x: u32) -> u32 { inner(x) }
/// # fn main() {}
/// ```
///
/// Recursion through another helper:
///
/// ```compile_fail,E0391
/// # extern crate self as imbrex;
/// # mod gpu { pub(crate) use imbrex_kernel as __private; }
/// # use imbrex_kernel::{Plain, helper};
/// #[helper] fn inner(x: u32) -> u32 { outer(x) }
/// #[helper] fn outer(x: u32) -> u32 { inner(x) }
/// # fn main() {}
/// ```
///
/// A type that the device lacks:
///
/// ```compile_fail,E0277
/// # extern crate self as imbrex;
/// # mod gpu { pub(crate) use imbrex_kernel as __private; }
/// # use imbrex_kernel::{Plain, helper};
/// #[helper] fn inner(x: String) -> String { x }
/// # fn main() {}
/// ```
///
/// Padding:
///
/// ```compile_fail,E0080
/// # extern crate self as imbrex;
/// # mod gpu { pub(crate) use imbrex_kernel as __private; }
/// # use imbrex_kernel::{Plain, helper};
/// #[derive(Clone, Copy, Plain)] #[repr(C)] struct Pair { a: u32, b: u8 }
/// # fn main() {}
/// ```
///
/// A field with invalid bit patterns:
///
/// ```compile_fail,E0277
/// # extern crate self as imbrex;
/// # mod gpu { pub(crate) use imbrex_kernel as __private; }
/// # use imbrex_kernel::{Plain, helper};
/// #[derive(Clone, Copy, Plain)] #[repr(C)] struct Pair { a: u8, b: bool }
/// # fn main() {}
/// ```
#[cfg(doctest)]
struct Refused;
