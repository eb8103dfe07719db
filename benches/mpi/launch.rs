//! Running programs under `mpirun`, in turn.

use crate::job::Job;
use crate::peak;
use imbrex_kit::bench::{self, Plan, Samples};
use imbrex_kit::{examples, program};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::{array, env, fmt};

/// After this many seconds the launcher ends a run.
const PATIENCE: &str = "300";

/// The folder of the examples, which are built on first use.
static EXAMPLES: LazyLock<PathBuf> =
    LazyLock::new(|| bench::examples(env!("CARGO_MANIFEST_DIR"), imbrex::FEATURES));

/// The ranks that a [`Job`] gets: one for each core. Examples get two.
pub(crate) fn job_ranks() -> usize {
    bench::cores().max(2)
}

/// What joins the ranks.
#[derive(Clone, Copy)]
pub(crate) enum Link {
    Memory,
    Tcp,
    /// TCP between two ranks, limited to this rate in each direction.
    Shaped {
        megabits: f64,
    },
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Memory => "shared memory",
            Self::Tcp => "loopback TCP",
            Self::Shaped { .. } => "shaped TCP",
        })
    }
}

impl Link {
    /// Says what is missing, if there can be no such link.
    pub(crate) fn try_out(self) -> Result<(), String> {
        let needs = match self {
            Self::Memory => return Ok(()),
            Self::Tcp => "Open MPI",
            Self::Shaped { .. } => "root, iproute2 and Open MPI",
        };
        let cause = match self.launcher(2).arg("true").output() {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
            Err(cause) => cause.to_string(),
        };
        Err(format!("needs {needs} ({})", cause.lines().next().unwrap_or("")))
    }

    fn launcher(self, ranks: usize) -> Command {
        let mut command = match self {
            Self::Memory => examples::mpirun(ranks),
            Self::Tcp => {
                let mut mpirun = examples::mpirun(ranks);
                mpirun.args("--mca pml ob1 --mca btl tcp,self".split(' '));
                mpirun.args(["--mca", "btl_tcp_if_include", "lo"]);
                mpirun
            }
            Self::Shaped { megabits } => {
                let mut script =
                    Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/shaped-mpirun"));
                script.arg(format!("{megabits:.3}"));
                script
            }
        };
        command.env("MPIEXEC_TIMEOUT", PATIENCE).stdin(Stdio::null());
        command
    }

    /// Runs this program as `job`.
    pub(crate) fn run_job(self, job: &Job) -> Result<Run, String> {
        self.run_me(job_ranks(), |me| me.args(bench::job_arguments(job)))
    }

    /// Runs an example, given as its name and flags.
    fn run_example(self, line: &str) -> Result<Run, String> {
        let (name, flags) = line.split_once(' ').unwrap_or((line, ""));
        let flags = flags.split_whitespace().chain(["--json"]);
        self.run_me(2, |me| me.arg(peak::FLAG).arg(EXAMPLES.join(name)).args(flags))
    }

    fn run_me(
        self,
        ranks: usize,
        add_flags: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<Run, String> {
        let me = env::current_exe().map_err(|cause| cause.to_string())?;
        let output = add_flags(self.launcher(ranks).arg(me))
            .output()
            .map_err(|cause| format!("cannot start mpirun: {cause}; put it on the path"))?;
        let log = String::from_utf8_lossy(&output.stderr).into_owned();
        if !output.status.success() {
            return Err(format!("{}\n{log}", output.status));
        }
        let json: Value = serde_json::from_slice(&output.stdout)
            .map_err(|cause| format!("its output is not one JSON object: {cause}"))?;
        if json.get("ranks").is_some_and(|seen| seen != ranks) {
            return Err(format!(
                "it did not see {ranks} ranks; use the mpirun of the MPI it was built with"
            ));
        }
        Ok(Run { json, log })
    }
}

/// What one run reported.
#[derive(Clone)]
pub(crate) struct Run {
    json: Value,
    log: String,
}

impl Run {
    pub(crate) fn field<T: DeserializeOwned>(&self, key: &str) -> T {
        T::deserialize(&self.json[key]).unwrap_or_else(|cause| {
            program::fail(format_args!("cannot read `{key}` in {}: {cause}", self.json))
        })
    }

    pub(crate) fn number(&self, key: &str) -> f64 {
        self.field(key)
    }

    /// The most that the largest rank of an example had in RAM.
    pub(crate) fn peak_bytes(&self) -> f64 {
        peak::largest(&self.log).unwrap_or_else(|| program::fail("no rank told its peak memory"))
    }
}

/// The repeats of one program.
pub(crate) struct Runs(Vec<Run>);

impl Runs {
    pub(crate) fn samples(&self, quantity: impl Fn(&Run) -> f64) -> Samples {
        self.0.iter().map(quantity).collect()
    }
}

struct Example(Link, String);

impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.1, self.0)
    }
}

#[derive(Clone)]
pub(crate) struct Launcher {
    pub(crate) plan: Plan,
    pub(crate) repeats: u32,
}

impl Launcher {
    /// `full` steps or rounds, or far fewer in a quick run.
    pub(crate) fn length(&self, full: u64) -> u64 {
        self.plan.sized(full, full.div_ceil(25))
    }

    /// Runs examples, each given as its name and flags, in turn. Exits if their checksums differ.
    pub(crate) fn interleave<const N: usize>(&self, programs: [(Link, String); N]) -> [Runs; N] {
        let examples = programs.map(|(link, line)| Example(link, line));
        let rounds = bench::interleave(self.repeats, &examples, |Example(link, line)| {
            let run = link.run_example(line)?;
            // A round trip has none.
            let checksum = run.field::<Option<String>>("checksum").unwrap_or("0".into());
            let checksum = u64::from_str_radix(&checksum, 16).map_err(|cause| cause.to_string())?;
            Ok::<_, String>((run, checksum))
        });
        array::from_fn(|contender| Runs(rounds.results(contender).to_vec()))
    }
}
