//! Counts and alters calls to MPI, by standing in front of its profiling interface.

use mpi::ffi::{MPI_Comm, MPI_Datatype, MPI_Request, MPI_Status, MPI_Win};
use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

/// Set to have MPI pose as MPICH over UCX, and refuse the receives that that loses.
pub(crate) const POSING: &str = "IMBREX_NET_TEST_POSING";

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
    POLLS: MPI_Test => PMPI_Test(
        request: *mut MPI_Request, is_done: *mut c_int, status: *mut MPI_Status
    );
    POLLS: MPI_Iprobe => PMPI_Iprobe(
        from: c_int, tag: c_int, comm: MPI_Comm, found: *mut c_int, status: *mut MPI_Status
    );
    WINDOWS_FREED: MPI_Win_free => PMPI_Win_free(window: *mut MPI_Win);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Irecv(
    start: *mut c_void,
    len: c_int,
    of: MPI_Datatype,
    from: c_int,
    tag: c_int,
    comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    POLLS.fetch_add(1, Ordering::Relaxed);
    // SAFETY: the constant is never written, and the two functions have the same contract.
    unsafe {
        let is_lost = from == mpi::ffi::RSMPI_ANY_SOURCE && std::env::var_os(POSING).is_some();
        assert!(!is_lost, "a receive from any rank");
        mpi::ffi::PMPI_Irecv(start, len, of, from, tag, comm, request)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Get_library_version(text: *mut c_char, len: *mut c_int) -> c_int {
    let posed = c"MPICH Version:      5.0.2\nMPICH Device:       ch4:ucx ofi\n";
    // SAFETY: the caller gives room for at least 256 bytes, and the two have the same contract.
    unsafe {
        if std::env::var_os(POSING).is_none() {
            return mpi::ffi::PMPI_Get_library_version(text, len);
        }
        text.copy_from(posed.as_ptr(), posed.count_bytes() + 1);
        *len = posed.count_bytes() as c_int;
    }
    0
}
