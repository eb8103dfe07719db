//! Starting and ending MPI, which a process can do only once.

#![allow(unsafe_code)]

use super::Threads;
use crate::NetError;
use mpi::ffi;
use std::ffi::c_int;
use std::io::Write;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// How many of this crate's communicators have not been freed.
pub(super) static OPEN: AtomicUsize = AtomicUsize::new(0);

fn is_initialised() -> bool {
    let mut flag = 0;
    // SAFETY: any thread may ask this at any time.
    unsafe { ffi::MPI_Initialized(&mut flag) };
    flag != 0
}

pub(super) fn is_finalised() -> bool {
    let mut flag = 0;
    // SAFETY: any thread may ask this at any time.
    unsafe { ffi::MPI_Finalized(&mut flag) };
    flag != 0
}

/// Makes sure that MPI is running, and returns which threads may call it.
pub(super) fn start(may_initialise: bool, shared: bool, many: bool) -> Result<Threads, NetError> {
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
    let fail = |why: &str| Err(NetError(why.into()));
    if is_finalised() {
        return fail("MPI has been finalised and cannot restart; call MPI_Finalize after the run");
    }
    // SAFETY: these are constants.
    let (serialised, multiple) =
        unsafe { (ffi::RSMPI_THREAD_SERIALIZED, ffi::RSMPI_THREAD_MULTIPLE) };
    let needed = if shared || many { multiple } else { serialised };
    let mut level = 0;
    if is_initialised() {
        // SAFETY: MPI is running.
        unsafe { ffi::MPI_Query_thread(&mut level) };
    } else if may_initialise {
        // SAFETY: MPI has never been started, and the program's arguments may be null.
        if unsafe { ffi::MPI_Init_thread(null_mut(), null_mut(), needed, &mut level) } != 0 {
            return fail("MPI failed to start; use the launcher of the MPI this was built with");
        }
        finalise_at_exit();
    } else {
        return fail("a communicator was given, but MPI is not initialised; call MPI_Init first");
    }
    Ok(match level {
        _ if level >= multiple => Threads::Many,
        _ if level >= serialised && !shared => Threads::OneAtATime,
        _ => Threads::Main,
    })
}

/// Finalising waits for every rank, so a rank that leaves in the middle of a run must not: its
/// launcher then ends the job.
extern "C" fn finalise() {
    if OPEN.load(Ordering::Acquire) == 0 && !is_finalised() {
        // SAFETY: MPI is running, and with no communicator open no thread of ours is inside it.
        unsafe { ffi::MPI_Finalize() };
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn finalise_at_exit() {
    use std::ffi::c_void;
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn on_success(status: c_int, _: *mut c_void) {
        if status == 0 {
            finalise();
        }
    }
    // SAFETY: the declaration is glibc's, and the handler ignores its argument.
    unsafe { on_exit(on_success, null_mut()) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn finalise_at_exit() {
    // SAFETY: the handler lives as long as the process.
    unsafe { libc::atexit(finalise) };
}

/// Ends every rank of the job with `status`, from any thread. Exit handlers do not run.
///
/// A status that would read as success becomes 1.
pub fn abort(status: i32) -> ! {
    let status = if status & 0xff == 0 { 1 } else { status };
    // Flushing and aborting can both wait for a lock that another thread never gives up.
    let _ = std::thread::Builder::new().spawn(move || {
        std::thread::sleep(Duration::from_secs(3));
        exit(status)
    });
    let _ = std::io::stdout().flush();
    // Open MPI's `mpirun` ends the job with the status of the first rank to fail, which needs no
    // call into a library that another thread may be using. `srun` would leave the others running,
    // and MPICH's launcher would report the signal that it kills them with.
    let exiting_is_enough =
        std::env::var_os("OMPI_COMM_WORLD_SIZE").is_some() || crate::launcher().is_none();
    if !exiting_is_enough && is_initialised() && !is_finalised() {
        // These launchers drop the output that they have not forwarded yet.
        std::thread::sleep(Duration::from_millis(50));
        // SAFETY: MPI is running. The call may overlap another thread's, which the thread level
        // need not allow; it only tells the launcher and exits, and nothing runs after it.
        unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, status) };
    }
    exit(status)
}

/// Skips the destructors of libraries that other threads are still using.
fn exit(status: c_int) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}
