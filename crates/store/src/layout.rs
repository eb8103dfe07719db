//! The formats, and what each must provide.

use crate::{Description, Part, Result, Written};
use imbrex_codec::{Codec, Compressor, Encoded, Framing, Shuffle, Type};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// The version of our own conventions within the formats.
pub(crate) const VERSION: u64 = 1;

/// A standard that the files follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Format {
    /// Zarr version 3, with sharding.
    Zarr,
    /// openPMD over HDF5. It needs the feature `openpmd`.
    OpenPmd,
}

impl Format {
    /// How this format frames the chunks of a dataset with this codec.
    ///
    /// # Errors
    /// If the format's readers could not decode them.
    pub fn framing(self, codec: Codec) -> Result<Framing, String> {
        self.layout()?;
        codec.check()?;
        match (self, codec) {
            (Self::Zarr, Codec::None) => Ok(Framing::Plain),
            (Self::Zarr, Codec::Zfp { .. }) => Ok(Framing::Zfp),
            (Self::Zarr, _) => Ok(Framing::Blosc),
            (Self::OpenPmd, Codec::None | Codec::Auto) => Ok(Framing::Hdf5),
            (Self::OpenPmd, Codec::Blosc { compressor: Compressor::Zlib, shuffle, .. })
                if shuffle != Shuffle::Bit =>
            {
                Ok(Framing::Hdf5)
            }
            (Self::OpenPmd, _) => Err(format!(
                "openPMD output cannot use the codec {codec}, which HDF5 reads only with a plugin; \
                 choose auto, none or zlib, or write Zarr"
            )),
        }
    }

    pub(crate) fn layout(self) -> Result<&'static dyn Layout, String> {
        match self {
            Self::Zarr => Ok(&crate::zarr::Zarr),
            #[cfg(feature = "openpmd")]
            Self::OpenPmd => Ok(&crate::openpmd::OpenPmd),
            #[cfg(not(feature = "openpmd"))]
            Self::OpenPmd => {
                Err("this build has no openPMD; build with imbrex's feature `openpmd`".into())
            }
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Zarr => "Zarr",
            Self::OpenPmd => "openPMD",
        })
    }
}

/// A step that is being written.
pub(crate) struct Draft<'a> {
    /// Holds the step's [`Layout::entries`] until they move to the store's folder.
    pub(crate) folder: PathBuf,
    pub(crate) step: u64,
    pub(crate) description: &'a Description,
}

/// What differs between the formats. Arguments have been checked against the description.
pub(crate) trait Layout: Sync {
    /// Refuses what only this format forbids.
    fn check(&self, description: &Description) -> Result<(), String>;

    /// The names of a step's files and folders in the store. They move there from the draft in
    /// this order, and the step is finished once the last is there. Each holds the step's number
    /// as its first run of digits.
    fn entries(&self, step: u64) -> Vec<String>;

    /// Prepares an empty draft for its parts.
    fn begin(&self, draft: &Draft) -> Result<()>;

    /// Makes the file of a part, which must be new.
    fn open(&self, draft: &Draft, part: &Part) -> Result<Box<dyn Sink>>;

    /// Writes the metadata, so that all the entries exist, and makes its files durable. The caller
    /// does that for the folders.
    fn seal(&self, draft: &Draft, written: &[Written]) -> Result<()>;

    /// A path at or within one of a step's entries that imbrex did not write, if there is one.
    /// The caller has found that there are no links there.
    fn foreign(&self, entry: &Path, step: u64) -> Result<Option<PathBuf>>;

    /// The names of the datasets in a finished step.
    fn datasets(&self, store: &Path, step: u64) -> Result<Vec<String>>;

    /// Opens one of those.
    fn array(&self, store: &Path, step: u64, name: &str) -> Result<Box<dyn Array>>;
}

/// The open file of a part.
pub(crate) trait Sink: Send {
    /// Adds a chunk that lies within the part and has not been added before.
    fn put(&mut self, chunk: &[u64], encoded: &Encoded) -> Result<()>;

    /// Ends the file and makes it durable.
    fn close(self: Box<Self>) -> Result<()>;
}

/// A dataset of a finished step.
pub(crate) trait Array {
    fn element(&self) -> Type;

    fn shape(&self) -> &[u64];

    /// Reads a region that lies within the shape and is not empty. `into` has just its size.
    fn read(&self, region: &[Range<u64>], into: &mut [u8]) -> Result<()>;
}
