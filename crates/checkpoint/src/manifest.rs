//! The file that says what a checkpoint is made of.

use crate::format::{self, MANIFEST};
use crate::{Fault, Packing, Receipt, disk, names};
use imbrex_core::Bytes;
use imbrex_core::wire::Parcel;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

/// What a checkpoint is made of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The program and its size, such as `jacobi 512x512`.
    pub problem: String,
    /// The step that the job had reached.
    pub step: u64,
    /// The receipt of each part, by its number.
    pub parts: Vec<Receipt>,
    /// The state that belongs to no one part.
    pub head: Parcel,
}

impl Manifest {
    /// It is packed as the parts are, so a build that cannot read those never prunes them.
    pub(crate) fn write(&self, draft: &Path, packing: Packing) -> Result<(), Fault> {
        let receipts = self.parts.iter().flat_map(|part| [part.bytes, part.checksum]);
        let mut body = Bytes::default();
        for word in [self.step, self.parts.len() as u64].into_iter().chain(receipts) {
            body.extend_from_slice(&word.to_le_bytes());
        }
        body.extend_from_slice(self.problem.as_bytes());
        let records = vec![Parcel { body, bulk: Vec::new() }, self.head.clone()];
        disk::publish(draft, MANIFEST, |out| format::write(out, MANIFEST, records, packing))
            .map(drop)
    }

    pub(crate) fn read(checkpoint: &Path) -> Result<Self, Fault> {
        let path = checkpoint.join(names::file(MANIFEST));
        Self::decode(format::read(&path, MANIFEST)?.0)
            .ok_or_else(|| Fault::damage(&path, "is damaged: it does not hold a manifest"))
    }

    fn decode(records: Vec<Parcel>) -> Option<Self> {
        let [summary, head] = <[Parcel; 2]>::try_from(records).ok()?;
        let mut rest = &summary.body[..];
        let mut word = || {
            let word;
            (word, rest) = rest.split_first_chunk()?;
            Some(u64::from_le_bytes(*word))
        };
        let (step, count) = (word()?, word()?);
        let parts = (0..count).map(|_| Some(Receipt { bytes: word()?, checksum: word()? }));
        let parts = parts.collect::<Option<_>>()?;
        Some(Self { problem: str::from_utf8(rest).ok()?.to_owned(), step, parts, head })
    }

    /// The first part in `checkpoint` that is missing or has the wrong size.
    pub(crate) fn lacking(&self, checkpoint: &Path) -> Option<PathBuf> {
        self.parts.iter().zip(0..).find_map(|(receipt, part)| {
            let path = checkpoint.join(names::file(part));
            let found = fs::symlink_metadata(&path);
            (!found.is_ok_and(|file| file.is_file() && file.len() == receipt.bytes)).then_some(path)
        })
    }
}
