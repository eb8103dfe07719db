//! An owned communicator and its blocking calls.
//!
//! A `Comm` is made only while MPI is running, and its errors are fatal, so calls on it have no
//! status worth reading.

#![allow(unsafe_code)]

use super::process::{OPEN, is_finalised};
use crate::NetError;
use imbrex_core::Rank;
use mpi::ffi::{self, MPI_Comm};
use std::cell::Cell;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::atomic::Ordering;

/// The most bytes that one blocking send carries.
const STRETCH: usize = 16 << 20;

pub(super) struct Comm {
    raw: MPI_Comm,
    rank: Rank,
    ranks: u32,
    /// MPI calls take `&self`, and must not overlap.
    not_sync: PhantomData<Cell<()>>,
}

// SAFETY: a handle means the same on every thread. `World::threads` tells the owner whether
// MPI lets other threads use it.
unsafe impl Send for Comm {}

/// Looks up a Fortran handle, which may be any number.
fn intracommunicator(handle: i32) -> Option<MPI_Comm> {
    // SAFETY: MPI is running, and checks the handle it is asked about. It reports a bad one to the
    // handler of the world (MPI 3) or of self (MPI 4), so those return errors for that one call.
    unsafe {
        let saved = [ffi::RSMPI_COMM_WORLD, ffi::RSMPI_COMM_SELF].map(|comm| {
            let mut handler = ffi::RSMPI_ERRORS_RETURN;
            ffi::MPI_Comm_get_errhandler(comm, &mut handler);
            ffi::MPI_Comm_set_errhandler(comm, ffi::RSMPI_ERRORS_RETURN);
            (comm, handler)
        });
        let (found, mut is_inter) = (ffi::RSMPI_Comm_f2c(handle), 0);
        let is_valid = ffi::MPI_Comm_test_inter(found, &mut is_inter) == 0;
        for (comm, mut handler) in saved {
            ffi::MPI_Comm_set_errhandler(comm, handler);
            ffi::MPI_Errhandler_free(&mut handler);
        }
        (is_valid && is_inter == 0).then_some(found)
    }
}

/// The number that the launcher has given this process's program, or 0. MPI must be running.
pub(super) fn program() -> u32 {
    let (mut number, mut found) = (std::ptr::null::<c_int>(), 0);
    // SAFETY: the world's attribute of this name, if it has one, is the address of an `int` that
    // lasts as long as MPI runs.
    unsafe {
        let (world, key) = (ffi::RSMPI_COMM_WORLD, ffi::MPI_APPNUM as c_int);
        ffi::MPI_Comm_get_attr(world, key, (&raw mut number).cast(), &mut found);
        if found == 0 { 0 } else { (*number).cast_unsigned() }
    }
}

impl Comm {
    /// Duplicates the world, or the communicator with a Fortran handle. MPI must be running.
    pub(super) fn duplicate(handle: Option<i32>) -> Result<Self, NetError> {
        let parent = match handle {
            // SAFETY: this is a constant.
            None => unsafe { ffi::RSMPI_COMM_WORLD },
            Some(handle) => intracommunicator(handle).ok_or_else(|| {
                NetError(format!(
                    "{handle} is not the handle of an MPI intracommunicator; pass what \
                     MPI_Comm_c2f returns for one that this rank belongs to and has not freed"
                ))
            })?,
        };
        let mut raw = parent;
        // SAFETY: `parent` is a valid communicator.
        match unsafe { ffi::MPI_Comm_dup(parent, &mut raw) } {
            0 => Ok(Self::own(raw)),
            code => Err(NetError(format!(
                "MPI could not duplicate the communicator (error {code}); free those not in use"
            ))),
        }
    }

    fn own(raw: MPI_Comm) -> Self {
        let (mut rank, mut ranks) = (0, 0);
        // SAFETY: every caller has just been given `raw` by MPI.
        unsafe {
            ffi::MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_ARE_FATAL);
            ffi::MPI_Comm_rank(raw, &mut rank);
            ffi::MPI_Comm_size(raw, &mut ranks);
        }
        OPEN.fetch_add(1, Ordering::Relaxed);
        Self { raw, rank: rank as Rank, ranks: ranks as u32, not_sync: PhantomData }
    }

    #[inline]
    pub(super) fn raw(&self) -> MPI_Comm {
        self.raw
    }

    pub(super) fn rank(&self) -> Rank {
        self.rank
    }

    pub(super) fn ranks(&self) -> u32 {
        self.ranks
    }

    /// The ranks that share this one's memory, in the same order.
    pub(super) fn node(&self) -> Self {
        let mut raw = self.raw;
        // SAFETY: the communicator is valid.
        unsafe {
            let shared = ffi::RSMPI_COMM_TYPE_SHARED;
            ffi::MPI_Comm_split_type(self.raw, shared, 0, ffi::RSMPI_INFO_NULL, &mut raw);
        }
        Self::own(raw)
    }

    /// The ranks that give the same `group`, in the same order.
    pub(super) fn split(&self, group: u32) -> Self {
        let mut raw = self.raw;
        // SAFETY: the communicator is valid.
        unsafe { ffi::MPI_Comm_split(self.raw, group as c_int, 0, &mut raw) };
        Self::own(raw)
    }

    /// The same ranks, with messages of their own.
    pub(super) fn copy(&self) -> Self {
        let mut raw = self.raw;
        // SAFETY: the communicator is valid.
        unsafe { ffi::MPI_Comm_dup(self.raw, &mut raw) };
        Self::own(raw)
    }

    /// Sends bytes to a rank that asks for exactly as many with the same `tag`.
    pub(super) fn send(&self, to: Rank, tag: c_int, bytes: &[u8]) {
        for stretch in bytes.chunks(STRETCH) {
            let (start, len) = (stretch.as_ptr().cast(), stretch.len() as c_int);
            // SAFETY: the stretch holds `len` elements of the type named.
            unsafe { ffi::MPI_Send(start, len, ffi::RSMPI_UINT8_T, to as c_int, tag, self.raw) };
        }
    }

    pub(super) fn recv(&self, from: Rank, tag: c_int, bytes: &mut [u8]) {
        for stretch in bytes.chunks_mut(STRETCH) {
            let (start, len) = (stretch.as_mut_ptr().cast(), stretch.len() as c_int);
            // SAFETY: the stretch has room for `len` elements of the type named.
            unsafe {
                let (byte, status) = (ffi::RSMPI_UINT8_T, ffi::RSMPI_STATUS_IGNORE);
                ffi::MPI_Recv(start, len, byte, from as c_int, tag, self.raw, status);
            }
        }
    }

    pub(super) fn max(&self, mine: [i64; 2]) -> [i64; 2] {
        let mut all = [0i64; 2];
        let (from, to) = (mine.as_ptr().cast(), all.as_mut_ptr().cast());
        // SAFETY: both arrays hold two elements of the type named.
        unsafe { ffi::MPI_Allreduce(from, to, 2, ffi::RSMPI_INT64_T, ffi::RSMPI_MAX, self.raw) };
        all
    }

    /// Whether `mine` is true on every rank.
    pub(super) fn all(&self, mine: bool) -> bool {
        self.max([i64::from(!mine), 0])[0] == 0
    }

    pub(super) fn gather(&self, mine: u32) -> Vec<u32> {
        let mut all = vec![0u32; self.ranks as usize];
        let (from, to) = ((&raw const mine).cast(), all.as_mut_ptr().cast());
        // SAFETY: `all` has one element of the type named for each rank.
        unsafe {
            ffi::MPI_Allgather(from, 1, ffi::RSMPI_UINT32_T, to, 1, ffi::RSMPI_UINT32_T, self.raw);
        }
        all
    }

    pub(super) fn gather_bytes(&self, mine: &[u8]) -> Vec<Vec<u8>> {
        let lens = self.gather(u32::try_from(mine.len()).unwrap_or(u32::MAX));
        let (mut counts, mut starts, mut total) = (Vec::new(), Vec::new(), 0 as c_int);
        for len in lens {
            starts.push(total);
            total = total.checked_add_unsigned(len).expect("MPI gathers less than 2 GiB");
            counts.push(len as c_int);
        }
        // MPI may refuse two buffers at one address, as empty ones can be.
        let mut all = vec![0u8; total as usize + 1];
        // SAFETY: `counts` and `starts` have an entry for each rank, and describe ranges of `all`.
        unsafe {
            ffi::MPI_Allgatherv(
                mine.as_ptr().cast(),
                mine.len() as c_int,
                ffi::RSMPI_UINT8_T,
                all.as_mut_ptr().cast(),
                counts.as_ptr(),
                starts.as_ptr(),
                ffi::RSMPI_UINT8_T,
                self.raw,
            );
        }
        let part = |(start, count)| all[start as usize..][..count as usize].to_vec();
        starts.into_iter().zip(counts).map(part).collect()
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        // Freeing is collective, and the other ranks are not panicking.
        if std::thread::panicking() {
            return;
        }
        if !is_finalised() {
            // SAFETY: the communicator is ours, and is not used again.
            unsafe { ffi::MPI_Comm_free(&mut self.raw) };
        }
        OPEN.fetch_sub(1, Ordering::Release);
    }
}
