//! MPI shared windows: one holds a ring for each rank of a node, and one holds plain words.
//!
//! The references into the window claim to be `'static`. They never leave this module, and the
//! memory stays mapped until `free` consumes them. Dropping a window leaks it, and makes no MPI call.

#![allow(unsafe_code)]

use super::comm::Comm;
use super::requests::Slots;
use crate::ring::{Consumer, PAYLOAD, Producer, Ring};
use imbrex_core::{Bytes, Rank};
use mpi::ffi::{self, MPI_Win};
use std::ffi::{CString, c_int};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStringExt;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering, fence};

/// 256 KiB.
const LINES: usize = 4096;
type Inbox = Ring<LINES, { Slots::SIZE }>;
/// Each rank's part of the window, which MPI need not align.
const PART: usize = size_of::<Inbox>() + align_of::<Inbox>();

pub(super) struct Window {
    raw: MPI_Win,
    mine: Consumer<'static, LINES, { Slots::SIZE }>,
    /// In the order of the node's ranks.
    theirs: Vec<Producer<'static, LINES, { Slots::SIZE }>>,
}

// SAFETY: as for `Comm`; the rings are `Sync`.
unsafe impl Send for Window {}

impl Window {
    /// Collective over the ranks of a node. All get a window or none does, and none does unless it
    /// is `wanted` by all.
    pub(super) fn allocate(node: &Comm, wanted: bool) -> Option<Self> {
        let mut raw = share(node, wanted, PART)?;
        let places: Option<Vec<_>> =
            (0..node.ranks()).map(|rank| place::<Inbox>(raw, rank, PART)).collect();
        let mine = places.as_ref().map(|places| {
            let place = places[node.rank() as usize];
            // SAFETY: the place is this rank's, and zeros are a ring. Nobody else touches it until
            // the collective below.
            unsafe {
                place.write_bytes(0, 1);
                (*place).start()
            }
        });
        fence(Ordering::Release);
        let is_ready = node.all(mine.is_some());
        fence(Ordering::Acquire);
        let (true, Some(mine), Some(places)) = (is_ready, mine, places) else {
            // SAFETY: every rank has the window and comes here, and none uses it again.
            unsafe { ffi::MPI_Win_free(&mut raw) };
            return None;
        };
        // SAFETY: every rank has started its ring.
        let theirs = places.into_iter().map(|place| unsafe { &*place }.producer()).collect();
        Some(Self { raw, mine, theirs })
    }

    /// Copies a packet into the ring of the node's rank `to`, unless that is full.
    #[inline]
    pub(super) fn push(&mut self, to: usize, from: Rank, packet: &[u8]) -> bool {
        self.theirs[to].push(from, packet)
    }

    /// The oldest packet in this rank's ring, and its source.
    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<(Rank, Bytes)> {
        let record = self.mine.peek()?;
        let len = record.len();
        // A fixed size for the commonest packets spares the pool some arithmetic.
        let mut packet = if len <= PAYLOAD { Bytes::scratch(PAYLOAD) } else { Bytes::scratch(len) };
        let source = record.take(packet.make_mut());
        packet.truncate(len);
        Some((source, packet))
    }

    #[inline]
    pub(super) fn is_quiet(&mut self) -> bool {
        !self.mine.has_knock() && self.mine.peek().is_none()
    }

    pub(super) fn knock(&self, to: usize) {
        self.theirs[to].knock();
    }

    #[inline]
    pub(super) fn has_knock(&self) -> bool {
        self.mine.has_knock()
    }

    #[inline]
    pub(super) fn was_knocked(&self) -> bool {
        self.mine.was_knocked()
    }

    /// Collective.
    pub(super) fn free(mut self) {
        // SAFETY: the window is ours, and the references into it end here. MPI keeps the memory
        // until every rank has called this.
        unsafe { ffi::MPI_Win_free(&mut self.raw) };
    }
}

/// Words that the ranks of a node share. They start as zeros.
pub(super) struct SharedWords {
    raw: MPI_Win,
    words: &'static [AtomicU64],
}

// SAFETY: as for `Comm`; the words are `Sync`.
unsafe impl Send for SharedWords {}
// SAFETY: a shared reference reaches only the words.
unsafe impl Sync for SharedWords {}

impl SharedWords {
    /// Collective over the ranks of a node, like [`Window::allocate`]. All give the same `len`.
    pub(super) fn allocate(node: &Comm, wanted: bool, len: usize) -> Option<Self> {
        let bytes = (len + 1) * size_of::<AtomicU64>();
        let mut raw = share(node, wanted, if node.rank() == 0 { bytes } else { 0 })?;
        let start = place::<AtomicU64>(raw, 0, bytes);
        if let Some(start) = start.filter(|_| node.rank() == 0) {
            // SAFETY: the place holds `len` words. Nobody else touches them until the collective.
            unsafe { start.write_bytes(0, len) };
        }
        fence(Ordering::Release);
        let is_ready = node.all(start.is_some());
        fence(Ordering::Acquire);
        let (true, Some(start)) = (is_ready, start) else {
            // SAFETY: every rank has the window and comes here, and none uses it again.
            unsafe { ffi::MPI_Win_free(&mut raw) };
            return None;
        };
        // SAFETY: the words are aligned and initialised, and every rank uses them as atomics.
        Some(Self { raw, words: unsafe { std::slice::from_raw_parts(start, len) } })
    }

    /// Collective.
    pub(super) fn free(mut self) {
        // SAFETY: as in `Window::free`.
        unsafe { ffi::MPI_Win_free(&mut self.raw) };
    }
}

impl AsRef<[AtomicU64]> for SharedWords {
    fn as_ref(&self) -> &[AtomicU64] {
        self.words
    }
}

/// A window that this rank adds `bytes` to, if every rank wants it and gets it. Collective.
fn share(node: &Comm, wanted: bool, bytes: usize) -> Option<MPI_Win> {
    if !node.all(wanted && has_room(node.ranks())) {
        return None;
    }
    // SAFETY: the communicator is valid, and its errors are fatal again before its next use.
    let (raw, status) = unsafe {
        let (mut raw, mut base, info) =
            (ffi::RSMPI_WIN_NULL, null_mut::<u8>(), ffi::RSMPI_INFO_NULL);
        let base = (&raw mut base).cast();
        ffi::MPI_Comm_set_errhandler(node.raw(), ffi::RSMPI_ERRORS_RETURN);
        let status = ffi::MPI_Win_allocate_shared(bytes as _, 1, info, node.raw(), base, &mut raw);
        ffi::MPI_Comm_set_errhandler(node.raw(), ffi::RSMPI_ERRORS_ARE_FATAL);
        (raw, status)
    };
    // A window that only some ranks got is leaked, since freeing takes them all.
    if !node.all(status == 0) {
        return None;
    }
    // SAFETY: the window is valid.
    unsafe { ffi::MPI_Win_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN) };
    Some(raw)
}

/// The first aligned address in `rank`'s part, if that has `bytes`. Mappings start on pages, so
/// every process rounds up by the same amount.
fn place<T>(window: MPI_Win, rank: Rank, bytes: usize) -> Option<*mut T> {
    let (mut size, mut unit, mut base) = (0, 0, null_mut::<u8>());
    // SAFETY: the window is valid, and `rank` is one of its ranks.
    let status = unsafe {
        ffi::MPI_Win_shared_query(
            window,
            rank as c_int,
            &mut size,
            &mut unit,
            (&raw mut base).cast(),
        )
    };
    (status == 0 && !base.is_null() && size as usize >= bytes)
        .then(|| base.map_addr(|address| address.next_multiple_of(align_of::<T>())).cast())
}

/// Whether the folder behind shared windows can take one. When it cannot, Open MPI returns the
/// error to one rank at best, and leaves the others waiting. Containers often give it only 64 MiB.
fn has_room(ranks: u32) -> bool {
    let chosen = std::env::var_os("OMPI_MCA_osc_sm_backing_directory");
    let is_default = chosen.is_none();
    let path = chosen.unwrap_or_else(|| "/dev/shm".into());
    let Ok(path) = CString::new(path.into_vec()) else { return false };
    let mut facts = MaybeUninit::uninit();
    // SAFETY: the path ends in a zero, and a successful `statvfs` fills in `facts`.
    let facts = unsafe {
        if libc::access(path.as_ptr(), libc::W_OK) != 0
            || libc::statvfs(path.as_ptr(), facts.as_mut_ptr()) != 0
        {
            // MPI does without the default folder, but not without a chosen one.
            return is_default;
        }
        facts.assume_init()
    };
    // Twice the size leaves room for what MPI adds. A tmpfs with no limit reports no blocks.
    let free = u128::from(facts.f_bavail) * u128::from(facts.f_frsize);
    facts.f_blocks == 0 || free >= 2 * PART as u128 * u128::from(ranks)
}
