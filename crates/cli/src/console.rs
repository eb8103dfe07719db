//! What every subcommand prints with, and how it fails.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

/// Why a subcommand stopped. The text names the cause and the fix.
#[derive(Debug)]
pub(crate) enum Failure {
    /// Bad usage or input: status 2.
    Input(String),
    /// A failure while running: status 1.
    Running(String),
}

impl Failure {
    /// Prints the failure, and gives the status to exit with.
    pub(crate) fn exit(self) -> ExitCode {
        let (status, message) = match self {
            Self::Input(message) => (2, message),
            Self::Running(message) => (1, message),
        };
        tell("error", &message);
        ExitCode::from(status)
    }
}

/// Writes to stdout. A reader that has seen enough, such as `head`, is no failure.
pub(crate) fn print(text: &str) -> Result<(), Failure> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::Running(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a warning to stderr.
pub(crate) fn warn(message: &str) {
    tell("warning", message);
}

fn tell(level: &str, message: &str) {
    // If stderr is gone, there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "{level}: {message}");
}
