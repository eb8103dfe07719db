//! What can go wrong with a store.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::path::Path;

/// The result of an operation on a store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to write or read output. Its text names the path, the cause and the fix.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    text: String,
    is_usage: bool,
}

impl Error {
    /// Whether the request was at fault, rather than the disk or the files on it.
    pub fn is_usage(&self) -> bool {
        self.is_usage
    }

    /// The request was at fault. `text` goes on from the path, as in "has no step 3".
    pub(crate) fn usage(path: &Path, text: impl Display) -> Self {
        Self { is_usage: true, ..Self::at(path, text) }
    }

    pub(crate) fn into_usage(self) -> Self {
        Self { is_usage: true, ..self }
    }

    /// Any other failure. `text` goes on from the path.
    pub(crate) fn at(path: &Path, text: impl Display) -> Self {
        Self { text: format!("{} {text}", path.display()), is_usage: false }
    }

    pub(crate) fn writing(path: &Path, error: io::Error) -> Self {
        let fix = match error.kind() {
            ErrorKind::StorageFull => {
                let text = "the disk is full; free some space, or write the output elsewhere";
                return Self::at(path, format_args!("cannot be written: {text}"));
            }
            ErrorKind::QuotaExceeded => "free some of your quota, or write the output elsewhere",
            ErrorKind::FileTooLarge => "raise the limit (ulimit -f), or use more aggregators",
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                "choose a folder that you may write to"
            }
            ErrorKind::NotFound => "leave the output's folder in place while the job runs",
            ErrorKind::NotADirectory => "choose a path that does not lead through a file",
            ErrorKind::AlreadyExists => "move it away, and let only one job write here",
            // EMFILE has no kind.
            _ if error.raw_os_error() == Some(24) => "raise the limit on open files (ulimit -n)",
            _ => "check the file system, or write the output elsewhere",
        };
        Self::at(path, format_args!("cannot be written: {error}; {fix}"))
    }

    pub(crate) fn reading(path: &Path, error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => Self::at(path, "is missing; restore it from a copy"),
            ErrorKind::UnexpectedEof => Self::damaged(path, "it is cut short"),
            _ => {
                Self::at(path, format_args!("cannot be read: {error}; check that you may read it"))
            }
        }
    }

    pub(crate) fn damaged(path: &Path, why: impl Display) -> Self {
        Self::at(path, format_args!("is damaged: {why}; restore it from a copy"))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Error {}
