//! The one error type of the runtime.

use imbrex_core::wire::WireError;
use std::fmt;
use std::process::ExitCode;

/// What actors, drivers and the runtime return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure that ends the job, with a message for the person who started it.
///
/// Every error of imbrex, and `std::io::Error`, becomes one with `?`. Turn any other into one with
/// `.map_err(Error::new)`.
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::{Error, Result};
///
/// fn steps(text: &str) -> Result<u64> {
///     text.parse().map_err(|_| Error::usage(format!("`{text}` is no number of steps")))
/// }
///
/// assert_eq!(steps("20")?, 20);
/// assert!(steps("many").unwrap_err().is_usage());
/// # Ok::<(), imbrex::Error>(())
/// ```
#[derive(Clone)]
pub struct Error(Box<Inner>);

#[derive(Clone)]
struct Inner {
    message: String,
    usage: bool,
}

impl Error {
    /// A failure while running. The job's exit status is 1.
    pub fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Inner { message: message.to_string(), usage: false }))
    }

    /// A bad setting, flag or input. The job's exit status is 2.
    pub fn usage(message: impl fmt::Display) -> Self {
        Self(Box::new(Inner { message: message.to_string(), usage: true }))
    }

    /// Whether this was made by [`Error::usage`].
    pub fn is_usage(&self) -> bool {
        self.0.usage
    }

    /// Prints the message on stderr and gives the exit status.
    pub fn report(&self) -> ExitCode {
        crate::host::say(&format!("error: {self}"));
        ExitCode::from(self.status())
    }

    pub(crate) fn status(&self) -> u8 {
        if self.is_usage() { 2 } else { 1 }
    }

    /// Puts where it happened before what happened.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    pub(crate) fn wire<T: ?Sized>(cause: WireError) -> Self {
        Self::new(format!("`{}` cannot cross ranks: {cause}", std::any::type_name::<T>()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// The same as `Display`, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::new(cause)
    }
}

impl From<Box<dyn std::error::Error + Send + Sync>> for Error {
    fn from(cause: Box<dyn std::error::Error + Send + Sync>) -> Self {
        Self::new(cause)
    }
}

impl From<imbrex_topology::Error> for Error {
    fn from(cause: imbrex_topology::Error) -> Self {
        Self::usage(cause)
    }
}

#[cfg(feature = "codec")]
impl From<imbrex_checkpoint::ParseCodecError> for Error {
    fn from(cause: imbrex_checkpoint::ParseCodecError) -> Self {
        Self::usage(cause)
    }
}
