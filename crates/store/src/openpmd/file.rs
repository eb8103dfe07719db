//! Opening and closing HDF5 files, so that a failing disk gives an error and nothing worse.

use crate::{Error, Result};
use hdf5_metno as h5;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::{io, mem};

/// HDF5's own file locks are off. A file has one writer and no reader until it is finished, some
/// parallel file systems refuse locks, and a child process would inherit them.
fn options() -> h5::FileBuilder {
    let mut options = h5::File::with_options();
    options.fapl().sec2().file_locking(false);
    options
}

/// Opens a finished file.
pub(super) fn open(path: &Path) -> Result<h5::File> {
    options().open(path).map_err(|error| reading(path, &error))
}

/// The failed system call behind an error. HDF5 has its number only in the text.
fn cause(error: &h5::Error) -> Option<io::Error> {
    error.stack()?.iter().find_map(|frame| {
        let number = frame.desc().rsplit_once("errno = ")?.1.split(',').next()?;
        number.parse().ok().filter(|&number| number != 0).map(io::Error::from_raw_os_error)
    })
}

pub(super) fn reading(path: &Path, error: &h5::Error) -> Error {
    cause(error).map_or_else(|| Error::damaged(path, error), |cause| Error::reading(path, cause))
}

fn writing(path: &Path, error: &h5::Error) -> Error {
    Error::writing(path, cause(error).unwrap_or_else(|| io::Error::other(error.to_string())))
}

/// A file that is being written. Its groups and datasets must be dropped before it is.
pub(super) struct NewFile {
    path: PathBuf,
    /// `None` once it is closed.
    library: Option<h5::File>,
    /// The same file, to wait for the disk without holding the library's lock.
    plain: File,
}

impl NewFile {
    pub(super) fn create(path: PathBuf) -> Result<Self> {
        let plain = File::create_new(&path).map_err(|error| Error::writing(&path, error))?;
        let mut options = options();
        // The format before 1.8 has no attributes above 64 KiB, and no checksums on its metadata.
        options.fapl().libver_v18();
        let library = options.create(&path).map_err(|error| writing(&path, &error))?;
        Ok(Self { path, library: Some(library), plain })
    }

    /// Does some work on the file, and names the file in its error.
    pub(super) fn edit<T>(&self, work: impl FnOnce(&h5::File) -> h5::Result<T>) -> Result<T> {
        let library = self.library.as_ref().expect("closing consumes the file");
        work(library).map_err(|error| writing(&self.path, &error))
    }

    /// Waits until the disk has the chunks so far, and gives up their room in the page cache.
    pub(super) fn drain(&self) -> Result<()> {
        self.plain.sync_data().map_err(|error| Error::writing(&self.path, error))?;
        // It is only advice.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(&self.plain, 0, None, rustix::fs::Advice::DontNeed);
        Ok(())
    }

    /// Ends the file and makes it durable.
    pub(super) fn close(mut self) -> Result<()> {
        self.release()?;
        self.plain.sync_all().map_err(|error| Error::writing(&self.path, error))
    }

    /// If HDF5 fails to write while it closes a file, it keeps a handle to freed memory. So a file
    /// is closed only once it has been flushed, and is otherwise emptied and left open for good.
    /// The wrapper has turned off the library's clean-up at exit, which would try again.
    fn release(&mut self) -> Result<()> {
        let Some(library) = self.library.take() else { return Ok(()) };
        if let Err(error) = library.flush() {
            mem::forget(library);
            // The space would not come back when the draft is removed.
            let _ = self.plain.set_len(0);
            return Err(writing(&self.path, &error));
        }
        library.close().map_err(|error| writing(&self.path, &error))
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        // Only a draft that is given up gets here unclosed.
        let _ = self.release();
    }
}
