//! Ranks under `mpirun` or `srun`.
//!
//! An error inside MPI, such as a lost rank, ends the job: the communicator's handler is
//! `MPI_ERRORS_ARE_FATAL`.

mod choice;
mod comm;
mod link;
mod node;
mod process;
mod requests;
mod trailer;
mod window;

use crate::emulated::Emulated;
use crate::{Endpoint, LinkSpec, NetError};
use comm::Comm;
use imbrex_core::Rank;
use link::MpiLink;
pub use process::abort;
use std::time::Instant;

/// A private duplicate of a communicator, so that no message mixes with the program's own.
///
/// Every rank must make the collective calls in the same order. Dropping it is one of them.
pub struct World {
    comm: Comm,
    any_thread: bool,
}

impl World {
    /// Duplicates `MPI_COMM_WORLD`, or the communicator with the given Fortran handle (from
    /// `MPI_Comm_c2f`). Collective over that communicator.
    ///
    /// `shared` says that the program itself calls MPI on this thread while the endpoint is in use.
    /// A program that uses two worlds at once shares MPI too.
    ///
    /// If nobody has initialised MPI this does, asking for `MPI_THREAD_MULTIPLE` if `shared` and
    /// `MPI_THREAD_SERIALIZED` otherwise. MPI is then finalised when the process exits with
    /// success, so a process may join many times. An MPI that the program initialised is never
    /// finalised.
    ///
    /// # Errors
    /// If MPI has been finalised, or the handle is not that of an intracommunicator.
    pub fn join(communicator: Option<i32>, shared: bool) -> Result<Self, NetError> {
        let any_thread = process::start(communicator.is_none(), shared)?;
        Ok(Self { comm: Comm::duplicate(communicator)?, any_thread })
    }

    /// This process's rank.
    pub fn rank(&self) -> Rank {
        self.comm.rank()
    }

    /// The number of ranks.
    pub fn ranks(&self) -> u32 {
        self.comm.ranks()
    }

    /// Whether any thread may use this and its endpoint, one at a time. If not, only the thread
    /// that joined may.
    pub fn any_thread(&self) -> bool {
        self.any_thread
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

    /// This rank's position among the ranks of its machine, and each one's bytes. Collective.
    ///
    /// # Panics
    /// If one machine's bytes add up to 2 GiB or more.
    pub fn gather_node(&self, mine: &[u8]) -> (usize, Vec<Vec<u8>>) {
        let node = self.comm.node();
        (node.rank() as usize, node.gather_bytes(mine))
    }

    /// Starts the link. Collective.
    ///
    /// With `shared_memory`, the ranks of one machine send each other packets through a ring of
    /// 256 KiB per rank, and use MPI only for bulk buffers. A machine does without its rings if any
    /// of its ranks passes `false`, if MPI cannot make a shared window, or if the environment keeps
    /// MPI off shared memory: `OMPI_MCA_btl` (which `mpirun --mca btl` sets), `UCX_TLS`,
    /// `I_MPI_FABRICS`, `MPIR_CVAR_NOLOCAL` or `MPICH_NO_LOCAL`. MPI's settings files are not read.
    ///
    /// With a `link`, each packet is held for that link's delay after MPI has delivered it, and the
    /// times given to the endpoint must be measured from `origin`. Ranks share no clock, so the
    /// bandwidth then applies to each pair of ranks, not to all that a rank sends.
    ///
    /// # Panics
    /// If `link` fails [`LinkSpec::check`].
    pub fn into_endpoint(
        self,
        link: Option<&LinkSpec>,
        origin: Instant,
        shared_memory: bool,
    ) -> Endpoint {
        let ranks = self.ranks();
        let mpi = MpiLink::new(self.comm, shared_memory);
        match link {
            None => Endpoint::over(Box::new(mpi), ranks),
            Some(spec) => Endpoint::over(Box::new(Emulated::at_receiver(mpi, spec, origin)), ranks),
        }
    }
}
