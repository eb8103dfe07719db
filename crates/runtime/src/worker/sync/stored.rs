//! The records of a checkpoint, which `docs/formats.md` describes.
//!
//! Their encoding is a stored format, and so is that of all that they hold: `Shape`, `Index`, the
//! handles, `Rounds`, `Ledger` and a reduction's nodes. A change needs a new version, a reader for
//! the old one, and a fixture.

use crate::array::{ArrayId, Ordinal};
use crate::worker::reduction::{Ledger, Rounds};
use crate::{Index, Shape};
use imbrex_core::wire::Parcel;
use serde::{Deserialize, Serialize};

/// All but the actors.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Head {
    pub(super) arrays: Vec<StoredArray>,
    pub(super) shared: Vec<Parcel>,
    pub(super) ledger: Ledger,
    pub(super) driver: Parcel,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredArray {
    pub(super) name: String,
    pub(super) kind: String,
    pub(super) version: u32,
    pub(super) steps: bool,
    /// Its placement names no rank.
    pub(super) shape: Shape,
    pub(super) subsets: Vec<Vec<Ordinal>>,
    /// What a service's actors are built from.
    pub(super) service: Option<Parcel>,
}

/// An actor between steps. It moves in this form too.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Packed {
    pub(super) array: ArrayId,
    pub(super) index: Index,
    pub(super) state: Parcel,
    pub(super) step: u64,
    pub(super) done: bool,
    /// In order of arrival.
    pub(super) inbox: Vec<Input>,
    pub(super) rounds: Vec<Rounds>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Input {
    pub(super) step: u64,
    pub(super) port: String,
    pub(super) slot: u64,
    /// Stands for the value's type in the build that wrote it.
    pub(super) tag: u32,
    pub(super) value: Parcel,
}
