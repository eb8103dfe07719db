//! Checksummed, atomically committed checkpoint files for imbrex.
//!
//! This crate is a part of `imbrex`. It stores parcels and knows nothing of actors.
//! `docs/checkpoint-format.md` describes the folder and its files.
//!
//! ```
//! use imbrex_checkpoint::{Folder, Manifest};
//! use imbrex_core::wire::Parcel;
//!
//! # let dir = tempfile::tempdir()?;
//! let folder = Folder::at(dir.path());
//! folder.prepare()?;
//! let number = folder.begin()?;
//! let parts = vec![folder.write_part(number, 0, vec![Parcel::of("state")?])?];
//! let manifest = Manifest { problem: "demo".into(), step: 7, parts, head: Parcel::new() };
//! folder.commit(number, &manifest, 3)?;
//!
//! let newest = folder.list()?[0];
//! let receipt = folder.read_manifest(newest)?.parts[0];
//! assert_eq!(folder.read_part(newest, 0, receipt)?, [Parcel::of("state")?]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod direct;
mod disk;
mod fault;
mod folder;
mod format;
mod manifest;
mod names;
mod prune;

pub use fault::Fault;
pub use folder::Folder;
pub use format::{Receipt, VERSION};
pub use manifest::Manifest;
