//! The file systems that are measured, real and emulated.

use imbrex::io::Output;
use imbrex::{Error, Result};
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};

const GIB: f64 = (1 << 30) as f64;
const MEMORY: &str = "/dev/shm";

pub(crate) struct Disk {
    folder: PathBuf,
    /// In bytes per second.
    pub(crate) limit: Option<f64>,
}

impl Disk {
    pub(crate) fn new(folder: &Path, limit: Option<f64>) -> Self {
        Self { folder: folder.into(), limit }
    }

    /// A node's share of the file systems of Titan and Hypnos, and the disk as it is.
    ///
    /// A limit can only slow a disk, and many are slower than Hypnos, so its files stay in memory.
    pub(crate) fn all(folder: &Path) -> [Self; 3] {
        let fast = if Path::new(MEMORY).is_dir() { Path::new(MEMORY) } else { folder };
        [
            Self::new(folder, Some(0.055 * GIB)),
            Self::new(fast, Some(1.25 * GIB)),
            Self::new(folder, None),
        ]
    }

    /// Gives `work` an output to a new store, and that store's path. Then removes the store.
    pub(crate) fn write<T>(&self, work: impl FnOnce(Output, &Path) -> Result<T>) -> Result<T> {
        let here = |cause| Error::new(format!("{}: {cause}", self.folder.display()));
        let folder = tempfile::tempdir_in(&self.folder).map_err(here)?;
        let store = folder.path().join("store");
        let output = self.limit.into_iter().fold(Output::zarr(&store), Output::rate_limit);
        let value = work(output, &store)?;
        folder.close().map_err(here)?;
        // The next contender must not pay for this removal. Not every system can sync a folder.
        let _ = File::open(&self.folder).and_then(|parent| parent.sync_all());
        Ok(value)
    }
}

impl fmt::Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.limit {
            None => f.write_str("the real disk"),
            Some(limit) if self.folder == Path::new(MEMORY) => {
                write!(f, "emulated {} GiB/s in {MEMORY}", limit / GIB)
            }
            Some(limit) => write!(f, "emulated {} GiB/s", limit / GIB),
        }
    }
}
