//! Starting this bench on every rank under `mpirun`, and what it does there.

use crate::pipeline::Pipeline;
use crate::plain_mpi::Baseline;
use imbrex_kit::{bench, examples, program};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::process::Stdio;
use std::{env, error::Error};

/// After this many seconds the launcher ends a run.
const PATIENCE: &str = "120";

/// Rank 0 of each prints a JSON list, with an entry for each case or size.
#[derive(Serialize, Deserialize)]
pub(crate) enum Job {
    Streams(Pipeline),
    Mpi(Baseline),
}

impl Job {
    /// What each rank does.
    pub(crate) fn run(self) {
        match self {
            Self::Streams(pipeline) => pipeline.run().unwrap_or_else(|cause| program::fail(cause)),
            Self::Mpi(baseline) => baseline.run(),
        }
    }

    /// Exits if the job fails.
    pub(crate) fn launch<T: DeserializeOwned>(&self) -> Vec<T> {
        self.try_launch().unwrap_or_else(|cause| program::fail(cause))
    }

    fn try_launch<T: DeserializeOwned>(&self) -> Result<Vec<T>, Box<dyn Error>> {
        let output = examples::mpirun(self.ranks())
            .arg(env::current_exe()?)
            .args(bench::job_arguments(self))
            .env("MPIEXEC_TIMEOUT", PATIENCE)
            .stdin(Stdio::null())
            .stderr(Stdio::inherit())
            .output()
            .map_err(|cause| format!("cannot start mpirun: {cause}; put it on the path"))?;
        if !output.status.success() {
            return Err(format!("mpirun ended with {}", output.status).into());
        }
        serde_json::from_slice(&output.stdout)
            .map_err(|cause| format!("a run's output is not one JSON list: {cause}").into())
    }

    fn ranks(&self) -> usize {
        match self {
            Self::Streams(pipeline) => pipeline.layout.ranks(),
            Self::Mpi(baseline) => 2 * baseline.pairs,
        }
    }
}

/// Exits unless the launcher has made one job of all the processes.
pub(crate) fn check_ranks(seen: usize, started: usize) {
    if seen != started {
        program::fail(format_args!(
            "the job has {seen} ranks, not {started}; use the mpirun of the MPI it was built with"
        ));
    }
}

pub(crate) fn report(entries: &[impl Serialize]) {
    program::line(serde_json::to_string(entries).unwrap_or_else(|cause| program::fail(cause)));
}
