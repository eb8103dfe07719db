//! Calls into the C library and MPI.

#![allow(unsafe_code)]

pub(crate) fn kill(process: u32, signal: i32) {
    // SAFETY: the call reads no memory.
    unsafe { libc::kill(process as libc::pid_t, signal) };
}

#[cfg(feature = "mpi")]
pub(crate) fn fortran_handle(communicator: &mpi::topology::SimpleCommunicator) -> i32 {
    // SAFETY: the communicator is alive.
    unsafe { mpi::ffi::RSMPI_Comm_c2f(mpi::raw::AsRaw::as_raw(communicator)) }
}

#[cfg(target_os = "linux")]
pub(crate) mod linux {
    use std::collections::BTreeSet;
    use std::time::Duration;

    /// The CPU time that all threads of this process have used.
    pub(crate) fn cpu_time() -> Duration {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a live `timespec`.
        assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) }, 0);
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    /// The CPUs that this thread may run on.
    pub(crate) fn affinity() -> BTreeSet<usize> {
        // SAFETY: zeroes are an empty set, its size is passed with it, and no CPU is beyond it.
        unsafe {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
            (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
        }
    }

    /// Confines this thread, and the processes that it starts, to one CPU.
    pub(crate) fn confine_to(cpu: usize) {
        // SAFETY: zeroes are an empty set, its size is passed with it, and `CPU_SET` checks bounds.
        unsafe {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            libc::CPU_SET(cpu, &mut set);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
        }
    }
}
