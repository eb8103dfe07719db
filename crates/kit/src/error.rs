//! The error for a file that cannot be used.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// A file named by the user cannot be used. The message gives the path, the cause and the fix.
#[derive(Debug)]
pub struct InputError {
    path: PathBuf,
    cause: String,
}

impl InputError {
    /// Blames the file at `path` for `cause`.
    pub fn new(path: impl AsRef<Path>, cause: impl fmt::Display) -> Self {
        Self { path: path.as_ref().to_owned(), cause: cause.to_string() }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.cause)
    }
}

impl std::error::Error for InputError {}

/// Says why a file could not be read.
pub(crate) fn unreadable(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "no such file; check the path".into(),
        io::ErrorKind::IsADirectory => "this is a folder; name a file in it".into(),
        _ => format!("cannot read it: {error}"),
    }
}

/// Recognises a compressed file by its first bytes, and says how to unpack it.
pub(crate) fn packed(start: &[u8]) -> Option<String> {
    let (format, tool) = match start {
        [0x1f, 0x8b, ..] => ("gzip", "gunzip (or tar xf, for a .tar.gz)"),
        [b'B', b'Z', b'h', ..] => ("bzip2", "bunzip2"),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => ("xz", "unxz"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => ("zstd", "unzstd"),
        [b'P', b'K', 3 | 5, ..] => ("zip", "unzip"),
        _ => return None,
    };
    Some(format!("this is a {format} file; unpack it first with {tool}"))
}
