//! What can go wrong with a call.

use imbrex_device::Trouble;
use serde::{Deserialize, Serialize};
use std::fmt;

/// What calls and buffers return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The cause of an [`Error`], for an actor that can go on without the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A device was asked for, and there is none.
    NoDevice,
    /// Device code did not compile or load.
    Compile,
    /// A kernel indexed out of bounds or divided by zero, or a library's call failed.
    Kernel,
    /// The device refused a launch, or has failed.
    Device,
    /// The call does not fit on the device, even alone.
    TooLarge,
    /// Lengths, regions or settings do not fit together.
    Usage,
}

/// Why a call failed. Its outputs then hold unspecified values. With `?` in a step, it ends the job.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    pub(crate) fn usage(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// Puts the name of the kernel before what happened.
    pub(crate) fn within(self, name: &str) -> Self {
        Self::new(self.kind(), format_args!("`{name}`: {self}"))
    }

    /// What sort of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

/// The same as `Display`, since this is what `unwrap` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Not a `From`, which would make the device's type a part of the public interface.
pub(crate) fn trouble(cause: Trouble) -> Error {
    let kind = match cause {
        Trouble::Missing(_) => ErrorKind::NoDevice,
        Trouble::Compile(_) => ErrorKind::Compile,
        Trouble::Refused(_) | Trouble::Fault(_) => ErrorKind::Device,
    };
    Error::new(kind, cause)
}

impl From<Error> for imbrex_runtime::Error {
    fn from(cause: Error) -> Self {
        match cause.kind() {
            ErrorKind::NoDevice | ErrorKind::Usage => Self::usage(cause),
            _ => Self::new(cause),
        }
    }
}
