//! Folders that all ranks of a job agree on.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use tempfile::TempDir;

/// Where a [`Program`](super::Program) keeps its folders. The test that started it removes that.
pub(super) const ROOT: &str = "RUNTIME_TEST_FOLDERS";

/// In memory if there is such a place, since checkpoints wait for the disk.
pub(super) fn scratch() -> TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

/// A path at which nothing is yet.
pub(crate) struct Folder {
    path: PathBuf,
    _root: Option<TempDir>,
}

impl Folder {
    /// A program's processes all ask in the same order, and so get the same paths.
    pub(crate) fn new() -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let name = format!("folder {}", MADE.fetch_add(1, Ordering::Relaxed));
        if let Some(root) = std::env::var_os(ROOT) {
            return Self { path: Path::new(&root).join(name), _root: None };
        }
        let root = scratch();
        Self { path: root.path().join(name), _root: Some(root) }
    }

    /// The names of what it holds, in order.
    pub(crate) fn names(&self) -> Vec<String> {
        let entries = self.path.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        let mut names: Vec<_> = entries.map(|name| name.into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}
