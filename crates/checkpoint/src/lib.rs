//! Checksummed, atomically committed checkpoint files for imbrex.
//!
//! This crate is a part of `imbrex`. It stores parcels and knows nothing of actors.
//! `docs/formats.md` describes the folder and its files.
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
#[cfg_attr(not(feature = "codec"), path = "no_packing.rs")]
mod packing;
mod prune;

pub use fault::Fault;
pub use folder::Folder;
pub use format::{Receipt, VERSION};
#[cfg(feature = "codec")]
pub use imbrex_codec::{Codec, ParseCodecError};
pub use manifest::Manifest;
pub use packing::Packing;

/// The ways of writing that output has in common with checkpoints.
pub mod files {
    pub use crate::direct::{ALIGN, write_uncached};
    pub use crate::disk::{rename, sync_folder};
}
