//! Starting this bench on every rank under `mpirun`, and what it does there.

use crate::pipeline::Pipeline;
use crate::plain_mpi::Baseline;
use imbrex_kit::{examples, program};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::process::{self, Stdio};
use std::{env, error::Error};

/// As the first argument, it makes the second a [`Job`] in JSON.
const FLAG: &str = "--rank-of";

/// After this many seconds the launcher ends a run.
const PATIENCE: &str = "120";

/// Rank 0 of each prints a JSON list, with an entry for each case or size.
#[derive(Serialize, Deserialize)]
pub(crate) enum Job {
    Streams(Pipeline),
    Mpi(Baseline),
}

impl Job {
    /// Exits if the job fails.
    pub(crate) fn launch<T: DeserializeOwned>(&self) -> Vec<T> {
        self.try_launch().unwrap_or_else(|cause| program::fail(cause))
    }

    fn try_launch<T: DeserializeOwned>(&self) -> Result<Vec<T>, Box<dyn Error>> {
        let output = examples::mpirun(self.ranks())
            .arg(env::current_exe()?)
            .args([FLAG, &serde_json::to_string(self)?])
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

/// Does not return if this process was started with [`FLAG`].
pub(crate) fn run_if_asked() {
    let arguments = Vec::from_iter(env::args_os());
    let [_, flag, job] = &arguments[..] else { return };
    if flag != FLAG {
        return;
    }
    match serde_json::from_slice(job.as_encoded_bytes()) {
        Ok(Job::Streams(pipeline)) => pipeline.run().unwrap_or_else(|cause| program::fail(cause)),
        Ok(Job::Mpi(baseline)) => baseline.run(),
        Err(cause) => program::refuse(format_args!("{FLAG} is for the bench's own use: {cause}")),
    }
    process::exit(0)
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
