//! A bench that starts itself again, as a rank or to measure in a fresh process.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::{env, process};

use crate::program;

const FLAG: &str = "--job";

/// The arguments that make [`run_if_asked`] run `job`.
pub fn job_arguments(job: &impl Serialize) -> [String; 2] {
    [FLAG.into(), serde_json::to_string(job).unwrap_or_else(|cause| program::fail(cause))]
}

/// If this process was given [`job_arguments`], runs that job and exits.
pub fn run_if_asked<J: DeserializeOwned>(run: impl FnOnce(J)) {
    let arguments = Vec::from_iter(env::args_os());
    let [_, flag, job] = &arguments[..] else { return };
    if flag != FLAG {
        return;
    }
    run(serde_json::from_slice(job.as_encoded_bytes()).unwrap_or_else(|cause| {
        program::refuse(format_args!("{FLAG} is for the bench's own use: {cause}"))
    }));
    process::exit(0)
}
