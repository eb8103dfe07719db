//! `imbrex doctor`: what this machine has, the layout that a run would get, and what is wrong.

mod cuda;
mod tiers;
mod tools;

use crate::console::{self, Failure};
use cuda::Cuda;
use imbrex_runtime::Survey;
use imbrex_team::{Layout, Machine};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use tiers::Tiers;
use tools::Mpi;

/// The most ranks whose cores the text lists.
const SHOWN: usize = 8;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Plan for this many ranks on these cores [default: IMBREX_RANKS, or 1]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1024))]
    ranks: Option<u32>,
    #[command(flatten)]
    tiers: tiers::Flags,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(flags: &Flags) -> Result<(), Failure> {
    let diagnosis = Diagnosis::make(flags)?;
    let text = match flags.json {
        true => serde_json::to_string(&diagnosis).map_err(|e| Failure::Running(e.to_string()))?,
        false => diagnosis.to_string(),
    };
    console::print(&(text + "\n"))
}

#[derive(Serialize)]
struct Diagnosis {
    /// The CPUs that a run may use: those in the affinity mask, within the quota.
    cores: usize,
    physical_cores: usize,
    online: usize,
    allowed: String,
    cpuset: Option<String>,
    quota: Option<f64>,
    can_pin: bool,
    numa_nodes: BTreeMap<usize, String>,
    #[serde(flatten)]
    tiers: Tiers,
    mpi: Option<Mpi>,
    gpus: Vec<String>,
    /// Absent in a build without the `cuda` feature.
    cuda: Option<Cuda>,
    policy: String,
    ranks: Vec<Rank>,
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Rank {
    workers: usize,
    spread: String,
    comm_threads: usize,
    cpus: String,
    pinned: bool,
}

impl Diagnosis {
    /// The ranks share this process's CPUs. A bad `IMBREX_*` setting is the error that a run would give.
    fn make(flags: &Flags) -> Result<Self, Failure> {
        let machine = Machine::detect();
        let survey =
            Survey::of(&machine, flags.ranks).map_err(|error| Failure::Input(error.to_string()))?;
        let tiers = Tiers::find(&flags.tiers)?;
        let allowed = machine.allowed();
        let usable = machine.online().iter().filter(|cpu| allowed.contains(&cpu.id));
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        machine.online().iter().for_each(|cpu| nodes.entry(cpu.node).or_default().push(cpu.id));
        let cores =
            allowed.len().min(machine.quota().map_or(usize::MAX, |cpus| cpus as usize)).max(1);
        let rank = |layout: &Layout| Rank {
            workers: layout.workers(),
            spread: if layout.is_auto() { "auto".into() } else { layout.spread().to_string() },
            comm_threads: survey.comm_threads,
            cpus: list(layout.share()),
            pinned: machine.can_pin() && !layout.is_crowded(),
        };
        let mpi = Mpi::find();
        let mut problems = problems(&machine, &survey, cores);
        problems.extend(mpi.as_ref().and_then(Mpi::problem));
        let cuda = Cuda::find();
        problems.extend(cuda.as_ref().and_then(Cuda::problem));
        Ok(Self {
            cores,
            physical_cores: usable.map(|cpu| cpu.core).collect::<BTreeSet<_>>().len(),
            online: machine.online().len(),
            allowed: list(&allowed),
            cpuset: machine.cpuset().map(list),
            quota: machine.quota(),
            can_pin: machine.can_pin(),
            numa_nodes: nodes.into_iter().map(|(node, cpus)| (node, list(&cpus))).collect(),
            tiers,
            mpi,
            gpus: tools::gpus(),
            cuda,
            ranks: survey.layouts.iter().map(rank).collect(),
            policy: survey.policy,
            problems,
        })
    }
}

fn problems(machine: &Machine, survey: &Survey, cores: usize) -> Vec<String> {
    let warnings: BTreeSet<_> = survey.layouts.iter().flat_map(Layout::warnings).collect();
    let mut problems: Vec<_> = warnings.into_iter().cloned().collect();
    let each = |layout: &Layout| layout.workers() * layout.spread() + survey.comm_threads;
    let threads: usize = survey.layouts.iter().map(each).sum();
    if threads > cores {
        problems.push(format!(
            "{threads} threads would take turns on {cores} cores; lower the number of ranks, \
             IMBREX_WORKERS, IMBREX_SPREAD or IMBREX_COMM_THREADS"
        ));
    } else if threads < cores && problems.is_empty() {
        problems.push(format!(
            "a run would use {threads} of {cores} cores; unset IMBREX_WORKERS to fill them"
        ));
    }
    if cores < machine.allowed().len() {
        problems.push(format!(
            "the cgroup's quota allows {cores} of the {} CPUs in the mask; raise the container's \
             CPU limit to use more",
            machine.allowed().len()
        ));
    }
    if !machine.can_pin() {
        problems
            .push("threads cannot be pinned here, so they may move away from their memory".into());
    }
    problems
}

/// Rising numbers as `taskset` writes them: `0-3,8`.
fn list(cpus: &[usize]) -> String {
    let run = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    cpus.chunk_by(|a, b| a + 1 == *b).map(run).collect::<Vec<_>>().join(",")
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cores, physical_cores, online, allowed, .. } = self;
        writeln!(
            f,
            "cores     {cores} usable: CPUs {allowed} of {online} online, on {physical_cores} physical cores"
        )?;
        let quota = self.quota.map_or("no quota".into(), |cpus| format!("a quota of {cpus} CPUs"));
        writeln!(f, "cpuset    {}, {quota}", self.cpuset.as_deref().unwrap_or("not known"))?;
        let mut nodes = String::new();
        for (node, cpus) in &self.numa_nodes {
            write!(
                nodes,
                "{}node {node} has CPUs {cpus}",
                if nodes.is_empty() { "" } else { "; " }
            )?;
        }
        writeln!(f, "NUMA      {nodes}")?;
        write!(f, "{}", self.tiers)?;
        match &self.mpi {
            Some(mpi) => writeln!(f, "MPI       {mpi}")?,
            None => writeln!(f, "MPI       none on the path; IMBREX_RANKS runs ranks without it")?,
        }
        let gpus = self.gpus.join("; ");
        match &self.cuda {
            Some(cuda) => {
                write!(f, "{cuda}")?;
                if !cuda.has_gpu() && !gpus.is_empty() {
                    writeln!(f, "          but nvidia-smi lists {gpus}")?;
                }
            }
            None if gpus.is_empty() => writeln!(f, "GPU       none found")?,
            None => writeln!(
                f,
                "GPU       {gpus}; install imbrex-cli with its `cuda` feature to check the driver \
                 and NVRTC"
            )?,
        }
        writeln!(f, "policy    {}", self.policy)?;
        for (number, rank) in self.ranks.iter().enumerate().take(SHOWN) {
            let Rank { workers, spread, comm_threads, cpus, pinned } = rank;
            let how = if *pinned { "pinned to" } else { "unpinned on" };
            writeln!(
                f,
                "rank {number:<4} workers {workers}, spread {spread}, communication threads \
                 {comm_threads}; {how} CPUs {cpus}"
            )?;
        }
        if self.ranks.len() > SHOWN {
            writeln!(f, "          and {} more ranks", self.ranks.len() - SHOWN)?;
        }
        if self.problems.is_empty() {
            return write!(f, "\nNothing is wrong with this layout.");
        }
        self.problems.iter().try_for_each(|problem| write!(f, "\nproblem: {problem}"))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn cpus_are_listed_in_runs() {
        assert_eq!(super::list(&[0, 1, 2, 4, 6, 7]), "0-2,4,6-7");
    }
}
