//! Runs part of a test in processes of its own, by starting the test binary again on that test.

use super::{DEADLINE, Host, Setup, eventually, folder, os};
use imbrex::Result;
use std::fmt;
use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::time::Duration;

/// Holds the setup, and tells a process that it is the child.
const SETUP: &str = "RUNTIME_TEST_SETUP";
/// The child's first line, without which a test that ran nothing would look like a success.
const BEGUN: &str = "the program has begun";

/// Variables and not flags, since other launchers ignore them.
const OPEN_MPI: &[(&str, &str)] = &[
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
];

pub(crate) struct Program {
    test: String,
}

impl Program {
    /// Must come first in its test. In the child it runs `main` and exits as `Builder::main` would.
    pub(crate) fn new(main: impl FnOnce(&Setup) -> Result<()>) -> Self {
        if let Ok(setup) = std::env::var(SETUP) {
            println!("{BEGUN}");
            let outcome = main(&serde_json::from_str(&setup).unwrap());
            let code = outcome.map_or_else(|error| error.report(), |()| ExitCode::SUCCESS);
            std::process::exit((0..=u8::MAX).find(|&n| code == n.into()).unwrap().into());
        }
        Self { test: std::thread::current().name().expect("a test's thread has its name").into() }
    }

    pub(crate) fn on(&self, setup: &Setup) -> Launch {
        let (test, setup) = (self.test.clone(), setup.clone());
        Launch { test, setup, all: Vec::new(), last: None, deadline: DEADLINE }
    }
}

#[must_use]
pub(crate) struct Launch {
    test: String,
    setup: Setup,
    all: Vec<(String, String)>,
    last: Option<String>,
    deadline: Duration,
}

impl Launch {
    pub(crate) fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.all.push((name.into(), value.to_string()));
        self
    }

    /// Sets a variable for the last rank only, as in `mpirun a : b`.
    pub(crate) fn env_of_last_rank(self, name: &str, value: &str) -> Self {
        Self { last: Some(format!("{name}={value}")), ..self }
    }

    pub(crate) fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    pub(crate) fn command(&self) -> Command {
        let binary = std::env::current_exe().unwrap();
        let test = ["--exact", &self.test, "--nocapture", "--quiet"];
        let mut command;
        if self.setup.host == Host::Mpi {
            let alike = self.setup.ranks - usize::from(self.last.is_some());
            command = Command::new("mpirun");
            command.args(["-n", &alike.to_string()]).arg(&binary).args(test);
            if let Some(last) = &self.last {
                command.args([":", "-n", "1", "env", last]).arg(&binary).args(test);
            }
        } else {
            command = Command::new(binary);
            command.args(test);
        }
        command.envs(OPEN_MPI.iter().copied()).envs(self.all.clone()).stdin(Stdio::null());
        command.env_remove("RUST_BACKTRACE");
        command.env(SETUP, serde_json::to_string(&self.setup).unwrap());
        command
    }

    /// Waits for `child`, and ends it if it passes the deadline.
    pub(crate) fn wait(&self, child: &mut Child) -> Option<ExitStatus> {
        if eventually(self.deadline, || child.try_wait().unwrap().is_some()) {
            return Some(child.wait().unwrap());
        }
        // A launcher needs the chance to end its ranks.
        os::kill(child.id(), libc::SIGTERM);
        eventually(Duration::from_secs(5), || child.try_wait().unwrap().is_some());
        child.kill().and_then(|()| child.wait()).unwrap();
        None
    }

    pub(crate) fn run(self) -> Outcome {
        let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let [stdout, stderr] = files.each_ref().map(|file| file.try_clone().unwrap());
        let folders = folder::scratch();
        let child =
            self.command().env(folder::ROOT, folders.path()).stdout(stdout).stderr(stderr).spawn();
        let status = self.wait(&mut child.expect("mpirun and the test binary can be started"));
        let [stdout, stderr] = files.map(read);
        let setup = self.setup;
        let status = status.unwrap_or_else(|| panic!("{setup:?} hangs\n{stdout}\n{stderr}"));
        let outcome = Outcome { setup, status, stdout, stderr };
        assert!(outcome.stdout.contains(BEGUN), "the program did not begin: {outcome}");
        outcome
    }
}

fn read(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[must_use]
pub(crate) struct Outcome {
    setup: Setup,
    pub(crate) status: ExitStatus,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Outcome {
    #[track_caller]
    pub(crate) fn assert_succeeded(&self) {
        assert!(self.status.success(), "{self}");
    }

    /// There is one error, with all of `words`, and the first of them is printed once.
    #[track_caller]
    pub(crate) fn assert_failed(&self, words: &[&str]) {
        assert!(matches!(self.status.code(), Some(1 | 2)), "{self}");
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?} in {self}");
        let errors = self.stderr.lines().filter(|line| line.starts_with("error: ")).count();
        let causes = self.stderr.matches(words[0]).count() + self.stdout.matches(words[0]).count();
        assert!(errors == 1 && causes == 1, "the cause is not printed exactly once: {self}");
    }

    /// The same, with the status of a bad setting.
    #[track_caller]
    pub(crate) fn assert_refused(&self, words: &[&str]) {
        self.assert_failed(words);
        assert_eq!(self.status.code(), Some(2), "{self}");
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { setup, status, stdout, stderr } = self;
        write!(f, "{setup:?}, {status}\n-- stdout\n{stdout}\n-- stderr\n{stderr}")
    }
}
