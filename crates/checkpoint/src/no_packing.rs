//! What a build without the codecs has in place of `packing`.

use crate::Fault;
use crate::format::{Reader, Writer};
use imbrex_core::wire::Parcel;
use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use std::path::Path;

/// Whether files are compressed. Without the feature `codec` they never are.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Packing {}

impl Packing {
    pub(crate) fn packer(self) -> Option<Packer> {
        None
    }
}

pub(crate) enum Packer {}

impl Packer {
    pub(crate) fn write(self, _: &mut Writer<impl Write>, _: Vec<Parcel>) -> io::Result<()> {
        match self {}
    }
}

pub(crate) enum Unpacker {}

impl Unpacker {
    /// The file is not damaged, so it is neither passed over nor pruned.
    pub(crate) fn new(path: &Path) -> Result<Self, Fault> {
        let cause = "is compressed, and this program was built without the codecs";
        Err(Fault::new(path, cause, "add the feature `io` to its dependency on imbrex"))
    }

    pub(crate) fn fill(&mut self, _: &mut Reader, _: &mut [u8]) -> Result<(), Fault> {
        match *self {}
    }

    pub(crate) fn is_spent(&self) -> bool {
        match *self {}
    }
}
