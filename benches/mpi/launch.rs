//! Running examples on two MPI ranks, in turn.

use crate::peak;
use imbrex_kit::bench::{Rounds, Samples};
use imbrex_kit::{examples, program};
use serde_json::Value;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{array, env};

/// After this many seconds the launcher ends a run.
const PATIENCE: &str = "300";

/// What joins the two ranks.
#[derive(Clone, Copy)]
pub(crate) enum Link {
    Memory,
    /// TCP, limited to this rate in each direction.
    Shaped {
        megabits: f64,
    },
}

impl Link {
    /// Tries out a shaped link, and says what is missing if there can be none.
    pub(crate) fn can_shape() -> Result<(), String> {
        let tried = Self::Shaped { megabits: 100.0 }.launcher().arg("true").output();
        let cause = match tried {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
            Err(cause) => cause.to_string(),
        };
        Err(format!("needs root, iproute2 and Open MPI ({})", cause.lines().next().unwrap_or("")))
    }

    fn launcher(self) -> Command {
        let mut command = match self {
            Self::Memory => examples::mpirun(2),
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
}

/// What one run reported.
#[derive(Clone)]
pub(crate) struct Run {
    json: Value,
    peak_bytes: f64,
}

impl Run {
    pub(crate) fn number(&self, key: &str) -> f64 {
        let missing = || program::fail(format_args!("there is no number `{key}` in {}", self.json));
        self.json[key].as_f64().unwrap_or_else(missing)
    }

    /// The most that the largest rank had in RAM.
    pub(crate) fn peak_bytes(&self) -> f64 {
        self.peak_bytes
    }
}

/// The repeats of one program.
pub(crate) struct Runs(Vec<Run>);

impl Runs {
    pub(crate) fn samples(&self, quantity: impl Fn(&Run) -> f64) -> Samples {
        self.0.iter().map(quantity).collect()
    }
}

#[derive(Clone)]
pub(crate) struct Launcher {
    pub(crate) examples: PathBuf,
    pub(crate) quick: bool,
    pub(crate) repeats: u32,
}

impl Launcher {
    /// `full` steps or rounds, or far fewer in a quick run.
    pub(crate) fn length(&self, full: u64) -> u64 {
        if self.quick { full.div_ceil(25) } else { full }
    }

    /// Runs examples, each given as its name and flags, in turn. Exits if their checksums differ.
    pub(crate) fn interleave<const N: usize>(&self, programs: [(Link, String); N]) -> [Runs; N] {
        let (mut rounds, mut first) = (Rounds::new(N), None);
        for _ in 0..self.repeats {
            rounds.play(|contender| {
                let (link, line) = &programs[contender];
                let fail = |cause| program::fail(format_args!("`{line}`: {cause}"));
                let run = self.run(*link, line).unwrap_or_else(fail);
                let checksum = &run.json["checksum"];
                let (other, expected) = first.get_or_insert_with(|| (line, checksum.clone()));
                if checksum != expected {
                    fail(format!("its checksum is {checksum}, but `{other}` gave {expected}"));
                }
                run
            });
        }
        array::from_fn(|contender| Runs(rounds.results(contender).to_vec()))
    }

    fn run(&self, link: Link, line: &str) -> Result<Run, String> {
        let (name, flags) = line.split_once(' ').unwrap_or((line, ""));
        let me = env::current_exe().map_err(|cause| cause.to_string())?;
        let output = link
            .launcher()
            .args([me, peak::FLAG.into(), self.examples.join(name)])
            .args(flags.split_whitespace().chain(["--json"]))
            .output()
            .map_err(|cause| format!("cannot start mpirun: {cause}; put it on the path"))?;
        let log = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() {
            return Err(format!("{}\n{log}", output.status));
        }
        let json: Value = serde_json::from_slice(&output.stdout)
            .map_err(|cause| format!("its output is not one JSON object: {cause}"))?;
        if json.get("ranks").is_some_and(|ranks| ranks != 2) {
            return Err(
                "it did not see two ranks; use the mpirun of the MPI it was built with".into()
            );
        }
        Ok(Run { json, peak_bytes: peak::largest(&log).ok_or("no rank told its peak memory")? })
    }
}
