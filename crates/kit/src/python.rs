//! Running Python from a test or a bench, to have other people's libraries check our files.
//!
//! The interpreter is `TEST_PYTHON`, or else `python3`. `scripts/test` makes one with every module.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{ErrorKind, Write};
use std::process::Command;

/// Prints those of its arguments that are not installed. It imports none, since that is slow.
const MISSING: &str = "import sys, importlib.util as u
print(', '.join(m for m in sys.argv[1:] if not u.find_spec(m)))";

/// An interpreter that has the modules which were asked for.
#[derive(Clone, Debug)]
pub struct Python {
    program: OsString,
}

/// The interpreter, if it has all these top-level `modules`. Otherwise says that `test` is skipped.
///
/// # Panics
/// Instead of skipping, if `REQUIRE_PYTHON=1`.
pub fn find(test: &str, modules: &[&str]) -> Option<Python> {
    let program = env::var_os("TEST_PYTHON").filter(|name| !name.is_empty());
    let python = Python { program: program.unwrap_or("python3".into()) };
    let why = match python.run_text(MISSING, modules) {
        Ok(missing) if missing.trim().is_empty() => return Some(python),
        Ok(missing) => format!("{} lacks {}", python.program.display(), missing.trim()),
        Err(why) => why,
    };
    let why = format!("{why}; run scripts/test, or set TEST_PYTHON");
    let required = env::var_os("REQUIRE_PYTHON").is_some_and(|value| value == "1");
    assert!(!required, "{test} needs Python, but {why}");
    // Not `eprintln!`, which the test harness hides.
    let _ = writeln!(std::io::stderr(), "{test} was skipped: {why}");
    None
}

impl Python {
    /// The interpreter with no arguments. Matplotlib opens no window under it.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env("MPLBACKEND", "Agg");
        // It would remove the scripts' assertions.
        command.env_remove("PYTHONOPTIMIZE");
        command
    }

    /// Runs the file `script`, and returns what it printed. If it fails, the error has all it said.
    pub fn run(
        &self,
        script: impl AsRef<OsStr>,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<String, String> {
        self.output(self.command().arg(script).args(arguments))
    }

    /// Like [`run`](Self::run), for a script that is given as text.
    pub fn run_text(
        &self,
        text: &str,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<String, String> {
        self.output(self.command().args(["-c", text]).args(arguments))
    }

    fn output(&self, command: &mut Command) -> Result<String, String> {
        let program = self.program.display();
        let output = command.output().map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => format!("there is no {program}"),
            _ => format!("cannot start {program}: {cause}"),
        })?;
        let printed = String::from_utf8_lossy(&output.stdout);
        if output.status.success() {
            return Ok(printed.into_owned());
        }
        let complaint = String::from_utf8_lossy(&output.stderr);
        Err(format!("{program} ended with {}:\n{printed}{complaint}", output.status))
    }
}
