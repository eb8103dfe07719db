//! Starting an example, and judging how it ended.

#[cfg(unix)]
#[allow(dead_code, reason = "only signals are sent from here")]
#[path = "../runtime/harness/os.rs"]
mod os;

use imbrex_kit::{bench, examples};
use serde_json::Value;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

/// A program that takes longer than this has hung.
const PATIENCE: Duration = Duration::from_secs(120);

static EXAMPLES: LazyLock<Result<PathBuf, String>> =
    LazyLock::new(|| examples::build(env!("CARGO_MANIFEST_DIR"), imbrex::FEATURES));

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

/// The same with 2 GB of address space.
#[cfg(target_os = "linux")]
pub(crate) fn capped(line: &str) -> Run {
    let mut shell = Command::new("sh");
    shell.args(["-c", "ulimit -v 2000000 && exec \"$@\"", "sh"]);
    Run::new(Some(shell), line).with("WORKERS=1")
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

    /// Sets one variable, with `IMBREX_` before its name, to a value that may hold spaces.
    pub(crate) fn setting(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(format!("IMBREX_{name}"), value);
        self
    }

    fn start_into(mut self, stdout: impl Into<Stdio>) -> Running {
        let (command, stderr) = (format!("{:?}", self.0), tempfile::tempfile().unwrap());
        let started = self.0.stdout(stdout).stderr(stderr.try_clone().unwrap()).spawn();
        let child = started.unwrap_or_else(|cause| panic!("{command}: {cause}"));
        Running { command, child, stdout: None, stderr }
    }

    pub(crate) fn start(self) -> Running {
        let stdout = tempfile::tempfile().unwrap();
        let mut running = self.start_into(stdout.try_clone().unwrap());
        running.stdout = Some(stdout);
        running
    }

    /// Runs the program to its end, with its standard output going to `stdout`.
    pub(crate) fn end_into(self, stdout: impl Into<Stdio>) -> Ended {
        self.start_into(stdout).end()
    }

    pub(crate) fn end(self) -> Ended {
        self.start().end()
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
        self.end().json()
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

/// A program that has been started. It does not outlive this.
pub(crate) struct Running {
    command: String,
    child: Child,
    stdout: Option<File>,
    stderr: File,
}

impl Running {
    /// Waits until `ready`, the program's end or the end of patience, and tells if it was the first.
    fn wait(&mut self, pause: Duration, mut ready: impl FnMut() -> bool) -> bool {
        let began = Instant::now();
        while self.child.try_wait().unwrap().is_none() && began.elapsed() < PATIENCE {
            if ready() {
                return true;
            }
            thread::sleep(pause);
        }
        false
    }

    /// Expects `ready` to hold while the program still runs, and returns as soon as it does.
    #[cfg(unix)]
    #[track_caller]
    pub(crate) fn until(mut self, ready: impl FnMut() -> bool) -> Self {
        assert!(self.wait(Duration::from_micros(500), ready), "waited in vain: {}", self.kill());
        self
    }

    /// Sends `signal`, and waits for the end.
    #[cfg(unix)]
    pub(crate) fn signal(self, signal: i32) -> Ended {
        os::kill(self.child.id(), signal);
        self.end()
    }

    fn end(mut self) -> Ended {
        self.wait(Duration::from_millis(2), || false);
        self.kill()
    }

    /// This does nothing to a program that has ended. Any other gets no status.
    pub(crate) fn kill(mut self) -> Ended {
        self.child.kill().unwrap();
        Ended {
            command: self.command.clone(),
            status: self.child.wait().unwrap().code(),
            stdout: self.stdout.as_ref().map(text).unwrap_or_default(),
            stderr: text(&self.stderr),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub(crate) struct Ended {
    command: String,
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ended {
    /// Expects success, with one object and nothing else on standard output.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        let json = serde_json::from_str(&self.stdout).unwrap_or(Value::Null);
        assert!(self.status == Some(0) && json.is_object(), "{self}");
        json
    }
}

impl std::fmt::Display for Ended {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { command, status, stdout, stderr } = self;
        write!(f, "{command}\nstatus: {status:?}\nstdout: {stdout}\nstderr: {stderr}")
    }
}

fn text(mut file: &File) -> String {
    let mut text = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
    text
}
