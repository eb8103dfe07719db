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

pub use description::{Dataset, Description, Kind, Part, Provenance, Written, check};
pub use error::{Error, Result};
pub use folder::Existing;
pub use layout::Format;
pub use reader::Reader;
pub use store::{Shard, Store};
pub use unit::Unit;
