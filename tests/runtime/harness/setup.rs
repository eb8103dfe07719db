//! The hosts and layouts that cases run on.

use super::skipped;
use imbrex::{Actor, Builder, Flow, Kind, Message, Result, Runtime, Shape, Step, kind};
use serde::{Deserialize, Serialize};

pub(crate) const RANKS: [usize; 4] = [1, 2, 3, 5];
/// Workers per rank, cores per worker (or 0 for `auto`), and communication threads.
const THREADS: &[(usize, usize, usize)] = &[(1, 1, 0), (2, 1, 2), (1, 2, 1), (2, 0, 0)];
const POLICIES: &[&str] = &["remote-first,stagger,aggregate", "none", "stagger,aggregate"];

/// What carries a job. One that needs no launcher goes in `LOCAL`, and in `Setup::builder`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Host {
    InProcess,
    Emulated,
    Simulated,
    Mpi,
}

impl Host {
    pub(crate) const LOCAL: &[Self] = &[Self::InProcess, Self::Emulated, Self::Simulated];
    /// For what the simulator refuses or leaves out: other threads, and real time.
    pub(crate) const REAL: &[Self] = &[Self::InProcess, Self::Emulated];
}

/// One way to run a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub(crate) host: Host,
    pub(crate) ranks: usize,
    pub(crate) workers: usize,
    pub(crate) spread: usize,
    pub(crate) comm_threads: usize,
    pub(crate) policy: String,
}

impl Setup {
    /// One worker of one core on each rank, with the first policy.
    pub(crate) fn new(host: Host, ranks: usize) -> Self {
        Self { host, ranks, workers: 1, spread: 1, comm_threads: 0, policy: POLICIES[0].into() }
    }

    /// The same under `mpirun`, if this build can.
    pub(crate) fn mpi(ranks: usize) -> Option<Self> {
        if !cfg!(feature = "mpi") {
            skipped("ranks under mpirun need the `mpi` feature");
        }
        cfg!(feature = "mpi").then(|| Self::new(Host::Mpi, ranks))
    }

    /// In one process, and in one for each rank.
    pub(crate) fn each_kind_of_process(ranks: usize) -> impl Iterator<Item = Self> {
        [Self::new(Host::InProcess, ranks)].into_iter().chain(Self::mpi(ranks))
    }

    /// Every thread layout and every policy. How they pair up turns with the host and the ranks.
    pub(crate) fn layouts(host: Host, ranks: usize) -> impl Iterator<Item = Self> {
        (0..THREADS.len().max(POLICIES.len())).map(move |i| {
            let (workers, spread, comm_threads) = THREADS[i % THREADS.len()];
            let policy = POLICIES[(i + ranks + host as usize) % POLICIES.len()].into();
            Self { host, ranks, workers, spread, comm_threads, policy }
        })
    }

    pub(crate) fn local(hosts: &'static [Host], ranks: &[usize]) -> impl Iterator<Item = Self> {
        hosts.iter().flat_map(move |&host| ranks.iter().flat_map(move |&n| Self::layouts(host, n)))
    }

    pub(crate) fn builder(&self) -> Builder {
        let builder = Builder::new().workers(self.workers).comm_threads(self.comm_threads);
        let builder =
            if self.spread == 0 { builder.spread_auto() } else { builder.spread(self.spread) };
        let builder = builder.policy(&self.policy);
        match self.host {
            Host::InProcess => builder.ranks(self.ranks),
            Host::Emulated => {
                builder.ranks(self.ranks).link("latency=50us,bandwidth=2GB/s,ranks-per-node=2")
            }
            Host::Simulated => {
                let seed = (self.ranks * 7 + self.workers * 3 + self.comm_threads) as u64;
                builder.ranks(self.ranks).sim_seed(seed)
            }
            Host::Mpi => builder,
        }
    }

    /// Runs a job with one kind of actor.
    pub(crate) fn drive<A>(
        &self,
        kind: Kind<A>,
        driver: impl FnOnce(&Runtime) -> Result<()>,
    ) -> Result<()> {
        self.builder().register(kind).drive(driver).map(drop)
    }

    /// Steps an array "a" of default actors until they are done, and shows them to `check`.
    pub(crate) fn step<A>(&self, shape: Shape, check: impl FnOnce(Vec<A>)) -> Result<()>
    where
        A: Step + Actor<Init = A> + Message + Default,
    {
        self.drive(kind::<A>("stepper", 1).steps().portable(), |rt| {
            let array = rt.spawn::<A>("a", shape, A::default())?;
            assert_eq!(rt.run()?, Flow::Done);
            rt.fetch(array).map(check)
        })
    }
}
