//! Starting several examples under one `mpirun`, and judging how they ended.

use imbrex_kit::{bench, examples};
use serde_json::Value;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

static EXAMPLES: LazyLock<Result<PathBuf, String>> =
    LazyLock::new(|| examples::build(env!("CARGO_MANIFEST_DIR"), imbrex::FEATURES));

pub(crate) fn example(name: &str) -> PathBuf {
    EXAMPLES.as_ref().unwrap_or_else(|cause| panic!("{cause}")).join(name)
}

/// Each program is a number of ranks, and an example's name with its flags. Settings for it alone
/// may come before the name, as in a shell.
pub(crate) fn mpirun(programs: &[(usize, &str)]) -> Command {
    let mut command = examples::mpirun(programs[0].0);
    for (place, (ranks, line)) in programs.iter().enumerate() {
        if place > 0 {
            command.args([":", "-n", &ranks.to_string()]);
        }
        let words = Vec::from_iter(line.split_whitespace());
        let (settings, words) = words.split_at(words.partition_point(|word| word.contains('=')));
        command.arg("env").args(settings).arg(example(words[0])).args(&words[1..]).arg("--json");
    }
    for name in bench::settings() {
        command.env_remove(name);
    }
    // The launcher ends a job that hangs.
    command.env("MPIEXEC_TIMEOUT", "110");
    command
}

/// Expects success, and returns what each of `programs` reported.
#[track_caller]
pub(crate) fn reports<const N: usize>(command: &mut Command, programs: [&str; N]) -> [Value; N] {
    let output = command.stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{command:?}\n{output:?}");
    let all = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let all = Vec::from_iter(all.map(Result::unwrap));
    assert_eq!(all.len(), N, "{output:?}");
    programs.map(|name| all.iter().find(|report| report["program"] == name).unwrap().clone())
}

/// Expects `status` and one error, and that standard error mentions each of `causes`.
#[track_caller]
pub(crate) fn fails(mut command: Command, status: i32, causes: &[&str]) {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{said}");
    assert!(said.matches("error:").count() == 1 && !said.contains("panicked"), "{said}");
    causes.iter().for_each(|cause| assert!(said.contains(cause), "not `{cause}`: {said}"));
}
