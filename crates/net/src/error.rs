//! The crate's error type.

use std::fmt;

/// A link that could not be described or set up. Its text names the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetError(pub(crate) String);

impl fmt::Display for NetError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NetError {}
