//! Counts calls to MPI, by standing in front of its profiling interface.

use mpi::ffi::{MPI_Comm, MPI_Datatype, MPI_Request, MPI_Status, MPI_Win};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) static SENDS: AtomicUsize = AtomicUsize::new(0);
/// Receives, tests and probes.
pub(crate) static POLLS: AtomicUsize = AtomicUsize::new(0);
pub(crate) static WINDOWS_FREED: AtomicUsize = AtomicUsize::new(0);

/// The calls since this was last asked.
pub(crate) fn take(count: &AtomicUsize) -> usize {
    count.swap(0, Ordering::Relaxed)
}

macro_rules! counted {
    ($($count:ident: $name:ident => $real:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            $count.fetch_add(1, Ordering::Relaxed);
            // SAFETY: the two functions have the same contract.
            unsafe { mpi::ffi::$real($($argument),*) }
        }
    )*};
}

counted! {
    SENDS: MPI_Isend => PMPI_Isend(
        start: *const c_void, len: c_int, of: MPI_Datatype, to: c_int, tag: c_int, comm: MPI_Comm,
        request: *mut MPI_Request
    );
    POLLS: MPI_Irecv => PMPI_Irecv(
        start: *mut c_void, len: c_int, of: MPI_Datatype, from: c_int, tag: c_int, comm: MPI_Comm,
        request: *mut MPI_Request
    );
    POLLS: MPI_Test => PMPI_Test(
        request: *mut MPI_Request, is_done: *mut c_int, status: *mut MPI_Status
    );
    POLLS: MPI_Iprobe => PMPI_Iprobe(
        from: c_int, tag: c_int, comm: MPI_Comm, found: *mut c_int, status: *mut MPI_Status
    );
    WINDOWS_FREED: MPI_Win_free => PMPI_Win_free(window: *mut MPI_Win);
}
