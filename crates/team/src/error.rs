//! The crate's error type.

use std::fmt;

/// Threads could not be laid out or started. The message names the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TeamError(pub(crate) String);

impl fmt::Display for TeamError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for TeamError {}
