//! Reading an output's finished steps.

use imbrex_codec::Element;
use imbrex_runtime::{Error, Result};
use std::fmt;
use std::ops::Range;
use std::path::Path;

/// Reads output in either format, even while a job adds to it.
///
/// It makes plain reads of files, so any number of ranks may use one each. Damage is an error that
/// names the file. A request for what is not there is a [usage](Error::is_usage) error.
///
/// [`Output`](crate::Output) has an example.
#[derive(Clone)]
pub struct Reader(imbrex_store::Reader);

impl Reader {
    /// Opens the folder that a job wrote.
    ///
    /// # Errors
    /// If it is not output of imbrex, or comes from a version with a newer layout.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        imbrex_store::Reader::open(path).map(Self).map_err(unread)
    }

    /// The steps that are finished by now, in order.
    ///
    /// # Errors
    /// If the folder cannot be read.
    pub fn steps(&self) -> Result<Vec<u64>> {
        self.0.steps().map_err(unread)
    }

    /// The names of a step's datasets, such as `u` and `ions/position/x`, sorted.
    ///
    /// # Errors
    /// If there is no such step, or it is damaged.
    pub fn datasets(&self, step: u64) -> Result<Vec<String>> {
        self.0.datasets(step).map_err(unread)
    }

    /// The length of each of a dataset's axes.
    ///
    /// # Errors
    /// If there is no such dataset, or it is damaged.
    pub fn shape(&self, step: u64, name: &str) -> Result<Vec<usize>> {
        self.0.shape(step, name).map_err(unread)
    }

    /// The values in a region, which has a range for each axis. The last axis varies fastest.
    /// Only the chunks that the region touches are read.
    ///
    /// # Errors
    /// If there is no such dataset, its type is not `T`, the region is not within it or is above
    /// 64 GiB, or a file that is needed is damaged.
    pub fn read<T: Element>(
        &self,
        step: u64,
        name: &str,
        region: &[Range<usize>],
    ) -> Result<Vec<T>> {
        self.0.read(step, name, region).map_err(unread)
    }

    /// All the values of a dataset.
    ///
    /// # Errors
    /// As for [`Reader::read`].
    pub fn read_all<T: Element>(&self, step: u64, name: &str) -> Result<Vec<T>> {
        self.0.read_all(step, name).map_err(unread)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn unread(cause: imbrex_store::Error) -> Error {
    if cause.is_usage() { Error::usage(cause) } else { Error::new(cause) }
}
