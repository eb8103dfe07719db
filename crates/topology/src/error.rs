//! What is wrong with a topology, a map or a table.

use std::fmt;

/// Why a topology, a map, demands or a plan were refused. The message names the file and line, or
/// the pair of nodes, and the fix. With `?` it becomes a usage error of the job.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(pub(crate) String);

/// The result of reading or building a topology.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[doc(hidden)]
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The same as `Display`, since this is what `unwrap` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// A question that offers the one of `known` that `word` is a slip for, or nothing.
pub(crate) fn suggest(word: &str, known: &[&str]) -> String {
    let slips = known.iter().map(|name| (imbrex_core::hint::slips(word, name), name));
    match slips.min() {
        Some((1..=2, name)) => format!(" (did you mean `{name}`?)"),
        _ => String::new(),
    }
}
