//! The crate's one error.

use std::fmt;

/// Why demands, options or a plan were refused. The text names the line or the pair.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<imbrex_topology::Error> for Error {
    fn from(error: imbrex_topology::Error) -> Self {
        Self(error.to_string())
    }
}
