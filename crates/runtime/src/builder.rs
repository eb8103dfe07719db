//! Setting up a job and starting it.

use crate::balancing::Balancing;
use crate::host::{self, Program};
use crate::memory::Memory;
use crate::network::{NODE_MAP, TOPOLOGY};
use crate::registry::{KindEntry, Registry};
use crate::settings::{self, BALANCE, KERNEL_CACHE, Settings, TRACE};
use crate::{Balancer, Kind, Result, Runtime};
use std::any::Any;
use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

/// Registers a program's actors, and runs it.
///
/// Each setting has an environment variable, which wins, so that one binary serves a whole
/// experiment. A bad value is reported when the job starts.
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::Builder;
///
/// let workers = Builder::new().ranks(2).workers(1).drive(|rt| Ok(rt.workers()))?;
/// assert_eq!(workers, Some(2));
/// # Ok::<(), imbrex::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Builder {
    kinds: Vec<KindEntry>,
    given: Vec<(&'static str, OsString)>,
    balancing: Balancing,
    greeting: Option<Vec<u8>>,
    pub(crate) provided: Vec<Arc<dyn Any + Send + Sync>>,
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds = Vec::from_iter(self.kinds.iter().map(|kind| kind.name));
        f.debug_struct("Builder")
            .field("kinds", &kinds)
            .field("settings", &self.given)
            .finish_non_exhaustive()
    }
}

impl Builder {
    /// A job with no actors and the default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a kind of actor; see [`kind`](crate::kind).
    pub fn register<A>(mut self, kind: Kind<A>) -> Self {
        self.kinds.push(kind.entry);
        self
    }

    fn set(mut self, name: &'static str, value: impl ToString) -> Self {
        self.given.push((name, value.to_string().into()));
        self
    }

    fn set_path(mut self, name: &'static str, path: &Path) -> Self {
        self.given.push((name, path.into()));
        self
    }

    /// `IMBREX_RANKS`: how many ranks to run inside this process, when no launcher started it.
    /// The default is 1.
    pub fn ranks(self, ranks: usize) -> Self {
        self.set("IMBREX_RANKS", ranks)
    }

    /// `IMBREX_WORKERS`: schedulers per rank. By default they fill the cores that the rank may use.
    pub fn workers(self, workers: usize) -> Self {
        self.set("IMBREX_WORKERS", workers)
    }

    /// `IMBREX_SPREAD`: cores per scheduler. The default is 1.
    pub fn spread(self, cores: usize) -> Self {
        self.set("IMBREX_SPREAD", cores)
    }

    /// `IMBREX_SPREAD=auto`: every core is a scheduler, and the job finds out while it runs how they
    /// best share the loops of [`Team`](crate::Team).
    pub fn spread_auto(self) -> Self {
        self.set("IMBREX_SPREAD", "auto")
    }

    /// `IMBREX_COMM_THREADS`: threads per rank that only drive the network. With 0, the default,
    /// the workers do it.
    pub fn comm_threads(self, threads: usize) -> Self {
        self.set("IMBREX_COMM_THREADS", threads)
    }

    /// `IMBREX_TRACE`: the one file that a trace of all ranks is written to when the job ends.
    pub fn trace(self, path: impl AsRef<Path>) -> Self {
        self.set_path(TRACE, path.as_ref())
    }

    /// `IMBREX_TRACE_LIMIT`: the most records that a worker keeps. The default is 1,000,000.
    pub fn trace_limit(self, records: usize) -> Self {
        self.set("IMBREX_TRACE_LIMIT", records)
    }

    /// `IMBREX_SIM_SEED`: runs the job under the simulator, where this seed decides every delay
    /// and every order. [`Seeds`](crate::Seeds) tries many.
    pub fn sim_seed(self, seed: u64) -> Self {
        self.set("IMBREX_SIM_SEED", seed)
    }

    /// `IMBREX_SIM_FAULTS`: any of `"slow-rank,stalled-link,dead-rank"`, under the simulator. The
    /// seed picks the moment, and the ranks unless they are named as in `"stalled-link=0-3"`.
    pub fn sim_faults(self, faults: &str) -> Self {
        self.set("IMBREX_SIM_FAULTS", faults)
    }

    /// `IMBREX_LINK`: slows the link between ranks, as in `"latency=50us,bandwidth=1GB/s"`.
    pub fn link(self, link: &str) -> Self {
        self.set("IMBREX_LINK", link)
    }

    /// `IMBREX_TOPOLOGY`: how the nodes are joined, as in `"torus:4x4x2"`, `"mesh:8x8"`,
    /// `"dragonfly:9x4x2"`, `"fattree:8"` or `"graph:PATH"`. Transfers are planned for it. With a
    /// [`link`](Self::link), ranks in one process contend for each of its links.
    pub fn topology(self, topology: &str) -> Self {
        self.set(TOPOLOGY, topology)
    }

    /// `IMBREX_NODE_MAP`: which node of the topology each rank is on. `"block"`, the default,
    /// `"block:N"` for N ranks on each, `"cyclic"`, or `"file:PATH"` with rows of rank and node.
    pub fn node_map(self, map: &str) -> Self {
        self.set(NODE_MAP, map)
    }

    /// `IMBREX_POLICY`: `"none"`, or any of `"remote-first,stagger,aggregate"`. All are on by default.
    pub fn policy(self, policy: &str) -> Self {
        self.set("IMBREX_POLICY", policy)
    }

    /// `IMBREX_BALANCE`: `"none"`, `"greedy"`, `"refine"` (the default, which moves few actors and
    /// keeps neighbours together), or `"rotate"`, which moves every actor at every sync, for tests.
    pub fn balance(self, balancer: &str) -> Self {
        self.set(BALANCE, balancer)
    }

    /// Balances with the program's own strategy, unless the environment sets `IMBREX_BALANCE`. It is
    /// asked at every sync, and its moves are made if they are predicted to pay.
    pub fn balancer(mut self, balancer: impl Balancer) -> Self {
        self.given.retain(|(name, _)| *name != BALANCE);
        Self { balancing: Balancing::Own(Arc::new(balancer)), ..self }
    }

    /// `IMBREX_SHARED_MEMORY`: whether MPI ranks of one node pass small messages through a shared
    /// window, as they do by default unless MPI has been told not to use shared memory.
    pub fn shared_memory(self, on: bool) -> Self {
        self.set("IMBREX_SHARED_MEMORY", on)
    }

    /// `IMBREX_MAILBOX_LIMIT`: how many messages may wait on one worker before the job ends with an
    /// error. The default is 2²⁵.
    pub fn mailbox_limit(self, messages: u64) -> Self {
        self.set("IMBREX_MAILBOX_LIMIT", messages)
    }

    /// `IMBREX_OFFLOAD`: where kernels run. `"host"`, `"device"`, a device share such as `"30%"`,
    /// `"greedy"`, or `"auto"`, the default, which finds the fastest share while the job runs.
    pub fn offload(self, strategy: &str) -> Self {
        self.set("IMBREX_OFFLOAD", strategy)
    }

    /// `IMBREX_DEVICES`: the GPUs to use. `"all"`, the default, `"none"`, numbers such as `"0,2"`,
    /// or `"test"` for a stand-in that runs CUDA C on the host.
    pub fn devices(self, devices: &str) -> Self {
        self.set("IMBREX_DEVICES", devices)
    }

    /// `IMBREX_DEVICE_MEMORY`: the most that a process takes of each GPU, as in `"512MiB"`. The
    /// default is 90% of it, divided among the processes that share it.
    pub fn device_memory(self, size: &str) -> Self {
        self.set("IMBREX_DEVICE_MEMORY", size)
    }

    /// `IMBREX_KERNEL_CACHE`: the folder for compiled kernels, or `"none"`. The default is in the
    /// user's cache folder.
    pub fn kernel_cache(self, folder: impl AsRef<Path>) -> Self {
        self.set_path(KERNEL_CACHE, folder.as_ref())
    }

    /// `IMBREX_MEMORY_MACHINE`: a file that describes the memory tiers, in place of those found.
    pub fn memory_machine(self, file: impl AsRef<Path>) -> Self {
        self.set_path(settings::MEMORY_MACHINE, file.as_ref())
    }

    /// `IMBREX_MEMORY_PLAN`: a plan from `imbrex place`, which puts arrays in tiers by their names.
    pub fn memory_plan(self, file: impl AsRef<Path>) -> Self {
        self.set_path(settings::MEMORY_PLAN, file.as_ref())
    }

    /// `IMBREX_MEMORY_PROFILE`: records how named arrays are used, and writes that to this file
    /// when the job has finished.
    pub fn memory_profile(self, file: impl AsRef<Path>) -> Self {
        self.set_path(settings::MEMORY_PROFILE, file.as_ref())
    }

    /// Makes this a job of its own beside the other programs of `mpirun A : B`, which must all call
    /// this too, and which each get `greeting`.
    #[doc(hidden)]
    pub fn couple(self, greeting: Vec<u8>) -> Self {
        Self { greeting: Some(greeting), ..self }
    }

    fn program(self) -> Result<Program> {
        let defaults = Settings { balancing: self.balancing, ..Settings::default() };
        let mut settings = Settings::resolve(defaults, &self.given, std::env::vars_os())?;
        settings.memory = Memory::open(&settings.memory_files)?;
        let registry = Registry::new(self.kinds, self.provided)?;
        Ok(Program { settings, registry, greeting: self.greeting })
    }

    /// Runs the job, with `driver` as its one main program, on this thread of rank 0.
    ///
    /// The job ends when the driver returns, and messages still on their way are dropped; call
    /// [`Runtime::run`] first to wait for them. The process with rank 0 gets the driver's value,
    /// and the others get `None`.
    ///
    /// An error or a panic, in the driver or in any actor, ends the job. With one process, it is
    /// returned. With several, it is printed once and every process exits with a non-zero status.
    pub fn drive<T>(self, driver: impl FnOnce(&Runtime) -> Result<T>) -> Result<Option<T>> {
        host::launch(self.program(), host::Drivers::One, driver)
    }

    /// Like [`drive`](Self::drive), for the whole of `fn main() -> ExitCode`: it prints any error.
    pub fn main(self, driver: impl FnOnce(&Runtime) -> Result<()>) -> ExitCode {
        self.drive(driver).map_or_else(|error| error.report(), |_| ExitCode::SUCCESS)
    }

    /// Runs the job with a `driver` on every rank, as an MPI program has. It returns the values
    /// of this process's ranks, in order. Failures end the job as in [`drive`](Self::drive).
    ///
    /// ```
    /// # use imbrex_runtime as imbrex;
    /// let ranks = imbrex::Builder::new().ranks(3).workers(1).spmd(|rt| Ok(rt.rank()))?;
    /// assert_eq!(ranks, [0, 1, 2]);
    /// # Ok::<(), imbrex::Error>(())
    /// ```
    pub fn spmd<T: Send>(self, driver: impl Fn(&Runtime) -> Result<T> + Sync) -> Result<Vec<T>> {
        let values = Mutex::new(Vec::new());
        let each = |rt: &Runtime| {
            let value = driver(rt)?;
            values.lock().unwrap_or_else(PoisonError::into_inner).push((rt.rank(), value));
            Ok(())
        };
        host::launch(self.program(), host::Drivers::Each(&each), each)?;
        let mut values = values.into_inner().unwrap_or_else(PoisonError::into_inner);
        values.sort_by_key(|(rank, _)| *rank);
        Ok(values.into_iter().map(|(_, value)| value).collect())
    }

    /// Like [`spmd`](Self::spmd), on the ranks of a communicator of a program that uses MPI itself.
    ///
    /// `communicator` is what `MPI_Comm_c2f` gives. The job runs on a duplicate, so the original
    /// stays usable during the job and after it. Unless MPI was initialised with
    /// `MPI_THREAD_MULTIPLE`, only this thread calls it, and messages move only between handlers.
    #[cfg(feature = "mpi")]
    pub fn spmd_on<T>(
        self,
        communicator: i32,
        driver: impl FnOnce(&Runtime) -> Result<T>,
    ) -> Result<T> {
        let value = host::launch_on(Some(communicator), self.program(), true, driver)?;
        Ok(value.expect("every rank has a driver"))
    }
}
