//! Ranks under `mpirun` or `srun`.
//!
//! An error inside MPI, such as a lost rank, ends the job: the communicator's handler is
//! `MPI_ERRORS_ARE_FATAL`.

mod choice;
mod clocks;
mod comm;
mod exit;
mod link;
mod node;
mod process;
mod requests;
mod trailer;
mod window;

use crate::emulated::{Emulated, Wires};
use crate::link::Link;
use crate::{Clock, Endpoint, LinkSpec, NetError, Options};
use comm::Comm;
use exit::Exit;
use imbrex_core::Rank;
use link::MpiLink;
pub use process::abort;

/// The tags on a world's own communicator.
const BYTES_TAG: i32 = 0;
const CLOCK_TAG: i32 = 1;

/// Which threads MPI lets use a world and its endpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Threads {
    /// Only the thread that joined.
    Main,
    /// Any thread, but only one at a time over all planes.
    OneAtATime,
    /// Any threads at once, each with its own endpoint.
    Many,
}

/// A private duplicate of a communicator, so that no message mixes with the program's own.
///
/// Every rank must make the collective calls in the same order. Dropping it is one of them.
pub struct World {
    comm: Comm,
    threads: Threads,
}

impl World {
    /// Duplicates `MPI_COMM_WORLD`, or the communicator with the given Fortran handle (from
    /// `MPI_Comm_c2f`). Collective over that communicator.
    ///
    /// `shared` says that the program itself calls MPI on this thread while the endpoint is in use.
    /// A program that uses two worlds at once shares MPI too. `many` says that several threads want
    /// to be inside MPI at once; [`threads`](Self::threads) tells whether they may.
    ///
    /// If nobody has initialised MPI this does, asking for `MPI_THREAD_MULTIPLE` if `shared` or
    /// `many`, and `MPI_THREAD_SERIALIZED` otherwise. MPI is then finalised when the process exits
    /// with success, so a process may join many times. An MPI that the program initialised is never
    /// finalised.
    ///
    /// # Errors
    /// If MPI has been finalised, or the handle is not that of an intracommunicator.
    pub fn join(communicator: Option<i32>, shared: bool, many: bool) -> Result<Self, NetError> {
        let threads = process::start(communicator.is_none(), shared, many)?;
        Ok(Self { comm: Comm::duplicate(communicator)?, threads })
    }

    /// This process's rank.
    pub fn rank(&self) -> Rank {
        self.comm.rank()
    }

    /// The number of ranks.
    pub fn ranks(&self) -> u32 {
        self.comm.ranks()
    }

    /// What MPI has granted.
    pub fn threads(&self) -> Threads {
        self.threads
    }

    /// Which of the programs in `mpirun A : B` this process runs, from 0. It is 0 if the launcher
    /// does not say.
    pub fn program(&self) -> u32 {
        comm::program()
    }

    /// The world of the ranks that give the same `group`, in the same order. Collective.
    pub fn split(&self, group: u32) -> Self {
        Self { comm: self.comm.split(group), threads: self.threads }
    }

    /// Calls `meanwhile` again and again until every rank has come here. Collective.
    pub fn meet(&self, meanwhile: impl FnMut()) {
        requests::sum(&self.comm, 0, meanwhile);
    }

    /// The least and the greatest `value` of all ranks. Collective.
    pub fn min_max(&self, value: u64) -> (u64, u64) {
        // Flipping the top bit maps unsigned order to signed, and complementing reverses it.
        const TOP: u64 = 1 << 63;
        let signed = (value ^ TOP).cast_signed();
        let [least, greatest] = self.comm.max([!signed, signed]);
        ((!least).cast_unsigned() ^ TOP, greatest.cast_unsigned() ^ TOP)
    }

    /// Every rank's `value`, in the order of the ranks. Collective.
    pub fn gather_all(&self, value: u32) -> Vec<u32> {
        self.comm.gather(value)
    }

    /// Every rank's bytes, in the order of the ranks. Collective.
    ///
    /// # Panics
    /// If they add up to 2 GiB or more.
    pub fn gather_bytes(&self, mine: &[u8]) -> Vec<Vec<u8>> {
        self.comm.gather_bytes(mine)
    }

    /// This rank's position among the ranks of its machine, and each one's bytes. Collective.
    ///
    /// # Panics
    /// If one machine's bytes add up to 2 GiB or more.
    pub fn gather_node(&self, mine: &[u8]) -> (usize, Vec<Vec<u8>>) {
        let node = self.comm.node();
        (node.rank() as usize, node.gather_bytes(mine))
    }

    /// Sends any number of bytes to another rank. It may block until that calls
    /// [`recv`](Self::recv).
    ///
    /// # Panics
    /// If `to` is this rank, or not in the job.
    pub fn send(&self, to: Rank, bytes: &[u8]) {
        self.assert_other(to);
        self.comm.send(to, BYTES_TAG, &(bytes.len() as u64).to_le_bytes());
        self.comm.send(to, BYTES_TAG, bytes);
    }

    /// Waits for the next [`send`](Self::send) from another rank.
    ///
    /// # Panics
    /// If `from` is this rank, or not in the job.
    pub fn recv(&self, from: Rank) -> Vec<u8> {
        self.assert_other(from);
        let mut len = [0; 8];
        self.comm.recv(from, BYTES_TAG, &mut len);
        let mut bytes = vec![0; u64::from_le_bytes(len) as usize];
        self.comm.recv(from, BYTES_TAG, &mut bytes);
        bytes
    }

    fn assert_other(&self, other: Rank) {
        let (rank, ranks) = (self.rank(), self.ranks());
        assert!(other < ranks && other != rank, "rank {rank} of {ranks} cannot wait for {other}");
    }

    /// What to add to this rank's `clock` to get rank 0's, and the most that this can be off by
    /// now, both in nanoseconds. The clocks must be real ones. Collective.
    pub fn clock_offset(&self, clock: &Clock) -> (i64, u64) {
        clocks::offset(&self.comm, clock)
    }

    /// Checks that MPI ranks can emulate a link.
    ///
    /// # Errors
    /// If it fails [`LinkSpec::check`], or has a bandwidth for several ranks to share.
    pub fn check_link(link: &LinkSpec) -> Result<(), NetError> {
        link.check()?;
        if link.ranks_per_node > 1 && link.bandwidth.is_some() {
            return Err(NetError(format!(
                "in the link \"{link}\": MPI ranks cannot share an emulated bandwidth; run the \
                 ranks in one process, or leave out ranks-per-node or bandwidth"
            )));
        }
        Ok(())
    }

    /// Starts an endpoint for each plane, on communicators of their own. Collective. One thread
    /// must close them, in order.
    ///
    /// With `shared_memory`, the ranks of one machine send each other packets through a ring of
    /// 256 KiB per rank and plane, and use MPI only for bulk buffers. A machine does without its
    /// rings if any of its ranks passes `false`, if MPI cannot make a shared window, or if the
    /// environment keeps MPI off shared memory: `OMPI_MCA_btl` (which `mpirun --mca btl` sets),
    /// `UCX_TLS`, `I_MPI_FABRICS`, `MPIR_CVAR_NOLOCAL` or `MPICH_NO_LOCAL`. MPI's settings files
    /// are not read.
    ///
    /// With `stagger`, the ranks of one machine take turns for what leaves it. That needs
    /// `shared_memory` and a shared window; without them, each rank orders only its own frames. A
    /// link's `ranks_per_node` divides a machine into several such nodes.
    ///
    /// With a `link`, each packet between its nodes is held for that link's delay after MPI has
    /// delivered it. A bandwidth then applies to each pair of ranks, not to all that a rank sends,
    /// and so nobody takes turns.
    ///
    /// # Panics
    /// If there are no planes, or the link fails [`check_link`](Self::check_link).
    pub fn endpoints(&self, options: &Options) -> Vec<Endpoint> {
        options.assert_valid();
        if let Some(Err(error)) = options.link.as_ref().map(Self::check_link) {
            panic!("{error}");
        }
        let (rank, ranks) = (self.rank(), self.ranks());
        let (exit, wires) = (Exit::find(&self.comm, options), Wires::of_sources());
        let endpoint = |plane| {
            let mpi = MpiLink::new(self.comm.copy(), options.shared_memory, exit.clone());
            let link: Box<dyn Link> = match &options.link {
                None => Box::new(mpi),
                Some(spec) => {
                    Box::new(Emulated::new(mpi, spec, &options.clock, &wires, (rank, plane)))
                }
            };
            Endpoint::new(link, rank, ranks, options, exit.as_ref().map(|exit| exit.board(plane)))
        };
        (0..options.planes).map(endpoint).collect()
    }
}
