//! Starting an example, and judging how it ended.

use imbrex_kit::{bench, examples};
use serde_json::Value;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

/// A program that takes longer than this has hung.
const PATIENCE: Duration = Duration::from_secs(120);

static EXAMPLES: LazyLock<Result<PathBuf, String>> = LazyLock::new(|| {
    let features = [
        cfg!(feature = "mpi").then_some("mpi"),
        cfg!(feature = "hwloc").then_some("hwloc"),
        cfg!(feature = "tokio").then_some("tokio"),
    ];
    examples::build(env!("CARGO_MANIFEST_DIR"), &Vec::from_iter(features.into_iter().flatten()))
});

/// A program about to be run.
pub(crate) struct Run(Command);

/// `line` is an example's name and its flags.
pub(crate) fn run(line: &str) -> Run {
    Run::new(None, line)
}

#[cfg(feature = "mpi")]
pub(crate) fn mpirun(ranks: usize, line: &str) -> Run {
    let mut launcher = examples::mpirun(ranks);
    // The launcher gives up first, since only it can end its ranks.
    launcher.env("MPIEXEC_TIMEOUT", (PATIENCE.as_secs() - 10).to_string());
    Run::new(Some(launcher), line)
}

impl Run {
    fn new(launcher: Option<Command>, line: &str) -> Self {
        let mut words = line.split_whitespace();
        let folder = EXAMPLES.as_ref().unwrap_or_else(|cause| panic!("{cause}"));
        let program = folder.join(words.next().unwrap());
        let mut command = match launcher {
            Some(mut launcher) => {
                launcher.arg(program);
                launcher
            }
            None => Command::new(program),
        };
        command.args(words).stdin(Stdio::null());
        for name in bench::settings() {
            command.env_remove(name);
        }
        Self(command)
    }

    /// Adds a flag whose value may hold spaces.
    pub(crate) fn flag(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.arg(name).arg(value);
        self
    }

    /// Sets the variables in `settings`, as in `"RANKS=2 POLICY=none"`, with `IMBREX_` before each.
    pub(crate) fn with(mut self, settings: &str) -> Self {
        for (name, value) in settings.split_whitespace().map(|pair| pair.split_once('=').unwrap()) {
            self.0.env(format!("IMBREX_{name}"), value);
        }
        self
    }

    /// Runs the program to its end, with its standard output going to `stdout`.
    pub(crate) fn end_into(mut self, stdout: impl Into<Stdio>) -> Ended {
        let (command, stderr) = (format!("{:?}", self.0), tempfile::tempfile().unwrap());
        let started = self.0.stdout(stdout).stderr(stderr.try_clone().unwrap()).spawn();
        let mut child = started.unwrap_or_else(|cause| panic!("{command}: {cause}"));
        let began = Instant::now();
        while child.try_wait().unwrap().is_none() && began.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(2));
        }
        // This does nothing to a program that has ended. One that hung gets no status.
        child.kill().unwrap();
        let status = child.wait().unwrap().code();
        Ended { command, status, stdout: String::new(), stderr: text(stderr) }
    }

    pub(crate) fn end(self) -> Ended {
        let stdout = tempfile::tempfile().unwrap();
        let ended = self.end_into(stdout.try_clone().unwrap());
        Ended { stdout: text(stdout), ..ended }
    }

    /// Expects success, and returns the standard output.
    #[track_caller]
    pub(crate) fn succeeds(self) -> String {
        let ended = self.end();
        assert_eq!(ended.status, Some(0), "{ended}");
        ended.stdout
    }

    /// Adds `--json`, and expects success with one object and nothing else on standard output.
    #[track_caller]
    pub(crate) fn json(mut self) -> Value {
        self.0.arg("--json");
        let ended = self.end();
        let json = serde_json::from_str(&ended.stdout).unwrap_or(Value::Null);
        assert!(ended.status == Some(0) && json.is_object(), "{ended}");
        json
    }

    /// Expects `status`, no result, and one message, which mentions `cause`.
    #[track_caller]
    pub(crate) fn fails(self, status: i32, cause: &str) {
        let ended = self.end();
        assert_eq!(ended.status, Some(status), "{ended}");
        assert!(ended.stdout.is_empty() && !ended.stderr.contains("panicked"), "{ended}");
        let messages = Vec::from_iter(ended.stderr.lines().filter(|line| line.contains("error:")));
        assert!(matches!(messages[..], [only] if only.contains(cause)), "not `{cause}`: {ended}");
    }

    /// Expects to be turned away for bad usage or input.
    #[track_caller]
    pub(crate) fn refuses(self, cause: &str) {
        self.fails(2, cause);
    }
}

pub(crate) struct Ended {
    command: String,
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl std::fmt::Display for Ended {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { command, status, stdout, stderr } = self;
        write!(f, "{command}\nstatus: {status:?}\nstdout: {stdout}\nstderr: {stderr}")
    }
}

fn text(mut file: File) -> String {
    let mut text = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
    text
}
