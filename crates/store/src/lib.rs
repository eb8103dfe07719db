//! The files of imbrex's output: sharded Zarr and openPMD.
//!
//! This crate is a part of `imbrex`, which re-exports what programs need.
//!
//! A [`Store`] is a folder of steps. A step is written in a draft, as [`Part`]s that each have one
//! writer, and gets its name only when it is whole and on the disk. A [`Reader`] loads any region
//! of a finished step.

mod description;
mod error;
mod folder;
mod grid;
mod json;
mod layout;
#[cfg(feature = "openpmd")]
mod openpmd;
mod reader;
mod root;
mod store;
#[cfg(test)]
mod tests;
mod unit;
mod zarr;

#[doc(hidden)]
pub use description::{Dataset, Description, Kind, Part, Provenance, Written, check};
#[doc(hidden)]
pub use error::{Error, Result};
pub use folder::Existing;
#[doc(hidden)]
pub use layout::Format;
#[doc(hidden)]
pub use reader::Reader;
#[doc(hidden)]
pub use store::{Shard, Store};
#[doc(hidden)]
pub use unit::Unit;
