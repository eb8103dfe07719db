//! Finding MPI and GPUs, by asking their own tools.

use serde::Serialize;
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

/// A tool with a broken driver can hang.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize)]
pub(super) struct Mpi {
    launcher: Option<String>,
    version: Option<String>,
    compiler: Option<String>,
}

impl Mpi {
    pub(super) fn find() -> Option<Self> {
        let launcher = ["mpirun", "mpiexec", "srun"].into_iter().find_map(on_path);
        let compiler = on_path("mpicc");
        launcher.as_ref().or(compiler.as_ref())?;
        let said =
            launcher.as_deref().and_then(|tool| ask(tool, &["--version"])).unwrap_or_default();
        let version = said.lines().find(|line| line.contains(|c: char| c.is_ascii_digit()));
        let version = version.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        let show = |path: PathBuf| path.display().to_string();
        Some(Self { launcher: launcher.map(show), version, compiler: compiler.map(show) })
    }

    pub(super) fn problem(&self) -> Option<String> {
        let folder = |tool: &str| Path::new(tool).parent()?.canonicalize().ok();
        match (&self.launcher, &self.compiler) {
            (Some(launcher), None) => Some(format!(
                "there is {launcher} but no mpicc, so the `mpi` feature may not build; install \
                 MPI's development package"
            )),
            (None, Some(_)) => Some("there is mpicc but no mpirun or srun; install one".into()),
            (Some(launcher), Some(compiler))
                if !launcher.ends_with("srun") && folder(launcher) != folder(compiler) =>
            {
                Some(format!(
                    "{launcher} and {compiler} may be from different MPIs, whose ranks would not \
                     find each other; put one MPI first on the path"
                ))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Mpi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = [&self.version, &self.launcher, &self.compiler].into_iter().flatten();
        f.write_str(&known.cloned().collect::<Vec<_>>().join(", "))
    }
}

/// Each NVIDIA GPU's name and memory.
pub(super) fn gpus() -> Vec<String> {
    let query = ["--query-gpu=name,memory.total", "--format=csv,noheader"];
    let said = on_path("nvidia-smi").and_then(|tool| ask(&tool, &query)).unwrap_or_default();
    said.lines().map(str::trim).filter(|line| !line.is_empty()).map(Into::into).collect()
}

fn on_path(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|folder| folder.join(name)).find(|tool| tool.is_file())
}

/// What the tool prints, if it succeeds in time.
fn ask(tool: &Path, arguments: &[&str]) -> Option<String> {
    let mut command = Command::new(tool);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().ok()?;
    let (mut stdout, (done, outcome)) = (child.stdout.take()?, mpsc::channel());
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        done.send(stdout.read_to_end(&mut bytes).map(|_| bytes))
    });
    let Ok(Ok(bytes)) = outcome.recv_timeout(PATIENCE) else {
        return child.kill().ok().and(None);
    };
    child.wait().ok()?.success().then(|| String::from_utf8_lossy(&bytes).into_owned())
}
