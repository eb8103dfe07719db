//! What can go wrong.

use std::fmt;

/// A bad file, an unknown tier, or memory that cannot be had. Its text names the cause and the fix.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(String);

/// The result of placing an array.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(text: impl fmt::Display) -> Self {
        Self(text.to_string())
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

/// A clause that names the nearest of `right`, and then all of them if they are few.
pub(crate) fn suggest<'a>(wrong: &str, right: impl IntoIterator<Item = &'a str>) -> String {
    let right: Vec<_> = right.into_iter().collect();
    match imbrex_core::hint::nearest(wrong, &right) {
        None => String::new(),
        Some(nearest) if right.len() > 12 => format!("; did you mean `{nearest}`?"),
        Some(nearest) => {
            format!("; did you mean `{nearest}`? The choices are {}", right.join(", "))
        }
    }
}
