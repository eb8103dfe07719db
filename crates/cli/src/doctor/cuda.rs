//! The GPUs, driver and NVRTC that a program built with the `cuda` feature would use.

use imbrex_device::{Card, Inventory, Trouble};
use serde::Serialize;
use std::fmt;
use std::sync::mpsc;
use std::time::Duration;

/// A driver takes seconds to wake its GPUs, and a broken one can hang.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize)]
pub(super) struct Cuda {
    /// The newest CUDA that the driver supports.
    driver: Option<String>,
    gpus: Vec<Gpu>,
    why_no_gpus: Option<String>,
    nvrtc: Option<String>,
    why_no_nvrtc: Option<String>,
}

#[derive(Serialize)]
struct Gpu {
    name: String,
    /// In bytes.
    memory: u64,
    compute_capability: String,
}

impl Cuda {
    pub(super) fn find() -> Option<Self> {
        cfg!(feature = "cuda").then(|| {
            let (done, outcome) = mpsc::channel();
            std::thread::spawn(move || done.send(imbrex_device::inventory()).ok());
            Self::from(outcome.recv_timeout(PATIENCE).unwrap_or_else(|_| {
                let silent = Trouble::Missing(format!(
                    "the NVIDIA driver did not answer in {PATIENCE:?}; check `nvidia-smi`"
                ));
                Inventory { driver: None, cards: Err(silent.clone()), nvrtc: Err(silent) }
            }))
        })
    }

    pub(super) fn has_gpu(&self) -> bool {
        !self.gpus.is_empty()
    }

    pub(super) fn problem(&self) -> Option<String> {
        let why = self.why_no_nvrtc.as_ref().filter(|_| self.has_gpu())?;
        Some(format!("kernels written in Rust or CUDA C cannot run on the GPU: {why}"))
    }
}

impl From<Inventory> for Cuda {
    fn from(Inventory { driver, cards, nvrtc }: Inventory) -> Self {
        let dotted = |(major, minor)| format!("{major}.{minor}");
        let gpu =
            |Card { name, memory, arch }| Gpu { name, memory, compute_capability: dotted(arch) };
        Self {
            driver: driver.map(dotted),
            why_no_gpus: cards.as_ref().err().map(Trouble::to_string),
            gpus: cards.into_iter().flatten().map(gpu).collect(),
            why_no_nvrtc: nvrtc.as_ref().err().map(Trouble::to_string),
            nvrtc: nvrtc.ok().map(dotted),
        }
    }
}

/// Whole lines.
impl fmt::Display for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(driver) = &self.driver {
            writeln!(f, "driver    for CUDA {driver}")?;
        }
        if let Some(nvrtc) = self.nvrtc.as_ref().or(self.why_no_nvrtc.as_ref()) {
            writeln!(f, "compiler  {}{nvrtc}", if self.nvrtc.is_some() { "NVRTC " } else { "" })?;
        }
        for (ordinal, Gpu { name, memory, compute_capability }) in self.gpus.iter().enumerate() {
            let gib = *memory as f64 / f64::from(1 << 30);
            writeln!(
                f,
                "GPU {ordinal:<5} {name}, {gib:.1} GiB, compute capability {compute_capability}"
            )?;
        }
        self.why_no_gpus.iter().try_for_each(|why| writeln!(f, "GPU       none: {why}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_compiler_is_a_problem_only_beside_a_gpu() {
        let missing = |why: &str| Trouble::Missing(why.into());
        let cuda = |cards| {
            Cuda::from(Inventory { driver: Some((13, 0)), cards, nvrtc: Err(missing("get it")) })
        };
        let with = cuda(Ok(vec![Card { name: "H100".into(), memory: 80 << 30, arch: (9, 0) }]));
        assert_eq!(
            with.to_string(),
            "driver    for CUDA 13.0\ncompiler  get it\n\
             GPU 0     H100, 80.0 GiB, compute capability 9.0\n"
        );
        assert!(with.problem().unwrap().ends_with("get it"));
        let without = cuda(Err(missing("hidden")));
        assert!(without.to_string().ends_with("GPU       none: hidden\n"));
        assert_eq!(without.problem(), None);
    }
}
