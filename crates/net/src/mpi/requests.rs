//! Nonblocking MPI calls, each kept together with the memory that it uses.
//!
//! Rules that the `unsafe` here rests on:
//! 1. The contents of a `Bytes` stay where they are while it lives and nobody writes through it,
//!    however it moves. A write through a clone copies them first.
//! 2. A buffer that MPI uses is private to this module until its requests have finished. One that
//!    MPI writes has no clone, and is not read meanwhile.
//! 3. Dropping something unfinished leaks its buffer, and makes no MPI call.

#![allow(unsafe_code)]

use super::comm::Comm;
use imbrex_core::{Bytes, Rank};
use mpi::ffi::{self, MPI_Request, MPI_Status};
use std::collections::VecDeque;
use std::ffi::c_int;
use std::mem::{MaybeUninit, forget, take};
use std::ops::Range;
use std::ptr::null_mut;

/// The two streams between a pair of ranks.
#[derive(Clone, Copy)]
pub(super) enum Tag {
    Packet,
    Piece,
}

#[inline]
fn count(len: usize) -> c_int {
    c_int::try_from(len).expect("packets and pieces are far below 2 GiB")
}

/// A request, and a buffer that outlives it.
pub(super) struct Transfer {
    /// `None` once it has finished.
    request: Option<MPI_Request>,
    buffer: Bytes,
}

// SAFETY: as for `Comm`; the buffer is `Send`.
unsafe impl Send for Transfer {}

impl Transfer {
    /// Starts sending `buffer[range]` from where it lies.
    #[inline]
    pub(super) fn send(
        comm: &Comm,
        to: Rank,
        tag: Tag,
        buffer: Bytes,
        range: Range<usize>,
    ) -> Self {
        let (start, len) = (buffer[range.clone()].as_ptr().cast(), count(range.len()));
        // SAFETY: the range is in bounds, and by rules 1 and 3 is unchanged until the send ends.
        let request = unsafe {
            let (mut request, byte) = (ffi::RSMPI_REQUEST_NULL, ffi::RSMPI_UINT8_T);
            ffi::MPI_Isend(start, len, byte, to as c_int, tag as c_int, comm.raw(), &mut request);
            request
        };
        Self { request: Some(request), buffer }
    }

    /// Starts a receive, from any rank if `from` is `None`. Its buffer is left empty.
    ///
    /// # Safety
    /// The `len` bytes at `start` must be valid, and left to MPI, until the receive has finished.
    #[inline]
    unsafe fn receive(
        comm: &Comm,
        from: Option<Rank>,
        tag: Tag,
        start: *mut u8,
        len: usize,
    ) -> Self {
        // SAFETY: the caller vouches for the memory.
        let request = unsafe {
            let (mut request, byte) = (ffi::RSMPI_REQUEST_NULL, ffi::RSMPI_UINT8_T);
            let from = from.map_or(ffi::RSMPI_ANY_SOURCE, |rank| rank as c_int);
            let (start, len) = (start.cast(), count(len));
            ffi::MPI_Irecv(start, len, byte, from, tag as c_int, comm.raw(), &mut request);
            request
        };
        Self { request: Some(request), buffer: Bytes::default() }
    }

    /// The status, the first time the request is found finished. Until then this drives MPI.
    #[inline]
    fn test(&mut self) -> Option<MPI_Status> {
        let (mut is_done, mut status) = (0, MaybeUninit::<MPI_Status>::zeroed());
        // SAFETY: the request is live.
        unsafe { ffi::MPI_Test(self.request.as_mut()?, &mut is_done, status.as_mut_ptr()) };
        (is_done != 0).then(|| {
            self.request = None;
            // SAFETY: a status is plain integers, and all were zeroed.
            unsafe { status.assume_init() }
        })
    }

    #[inline]
    pub(super) fn is_done(&mut self) -> bool {
        self.request.is_none() || self.test().is_some()
    }
}

impl Drop for Transfer {
    #[inline]
    fn drop(&mut self) {
        if self.request.is_some() {
            forget(take(&mut self.buffer));
        }
    }
}

/// Whether a library of this version may lose a receive from any rank. MPICH 5.0 over UCX never
/// finishes one that matches a short message which came before it was posted.
fn loses_wildcards(version: &str) -> bool {
    version.lines().any(|line| line.contains("ch4:") && line.contains("ucx"))
}

/// The source of a message that has come and has no receive. Failing that, this drives MPI.
fn probe(comm: &Comm, tag: c_int) -> Option<Rank> {
    let (mut found, mut status) = (0, MaybeUninit::<MPI_Status>::zeroed());
    // SAFETY: a probe receives nothing. A status is plain integers, and all were zeroed.
    let status = unsafe {
        ffi::MPI_Iprobe(ffi::RSMPI_ANY_SOURCE, tag, comm.raw(), &mut found, status.as_mut_ptr());
        status.assume_init()
    };
    (found != 0).then_some(status.MPI_SOURCE as Rank)
}

/// Receives posted ahead for packets from any rank. MPI matches them in the order of posting.
pub(super) struct Slots {
    /// If so, a receive is posted only for a packet that a probe has found, and names its source.
    must_probe: bool,
    posted: VecDeque<Transfer>,
    /// The buffers to post again. One that was given away is empty.
    spent: Vec<Bytes>,
}

impl Slots {
    const COUNT: usize = 16;
    /// The longest packet.
    pub(super) const SIZE: usize = 32 << 10;

    pub(super) fn new(comm: &Comm) -> Self {
        let spent = vec![Bytes::default(); Self::COUNT];
        let must_probe = mpi::environment::library_version().is_ok_and(|v| loses_wildcards(&v));
        let mut slots = Self { must_probe, posted: VecDeque::with_capacity(Self::COUNT), spent };
        slots.refill(comm);
        slots
    }

    #[inline]
    pub(super) fn is_exhausted(&self) -> bool {
        self.posted.is_empty()
    }

    #[inline]
    pub(super) fn refill(&mut self, comm: &Comm) {
        while let Some(mut buffer) = self.spent.pop() {
            let from = if self.must_probe { probe(comm, Tag::Packet as c_int) } else { None };
            if self.must_probe && from.is_none() {
                return self.spent.push(buffer);
            }
            if buffer.is_empty() {
                buffer = Bytes::scratch(Self::SIZE);
            }
            let (len, start) = (buffer.len(), buffer.make_mut().as_mut_ptr());
            // SAFETY: the buffer has no clone, and goes into the transfer (rules 1 to 3).
            let mut slot = unsafe { Transfer::receive(comm, from, Tag::Packet, start, len) };
            slot.buffer = buffer;
            self.posted.push_back(slot);
        }
    }

    /// The oldest packet and its source, if it has arrived.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<(Rank, Bytes)> {
        let status = self.posted.front_mut()?.test()?;
        let mut buffer = take(&mut self.posted.pop_front()?.buffer);
        let mut len = 0;
        // SAFETY: the status is that of a finished receive of this type.
        unsafe { ffi::MPI_Get_count(&status, ffi::RSMPI_UINT8_T, &mut len) };
        let len = len as usize;
        // A small packet is not worth the memory of a whole slot.
        let mut packet =
            if len <= Self::SIZE / 4 { Bytes::copy_of(&buffer[..len]) } else { take(&mut buffer) };
        packet.truncate(len);
        self.spent.push(buffer);
        Some((status.MPI_SOURCE as Rank, packet))
    }

    /// Withdraws every receive.
    pub(super) fn cancel(&mut self) {
        for mut slot in self.posted.drain(..) {
            if let Some(mut request) = slot.request.take() {
                // SAFETY: the request is live, and has finished before the buffer is dropped.
                unsafe {
                    ffi::MPI_Cancel(&mut request);
                    ffi::MPI_Wait(&mut request, ffi::RSMPI_STATUS_IGNORE);
                }
            }
        }
    }
}

/// Receives the pieces of one buffer after another, each straight into its place.
pub(super) struct Landing {
    /// They are finished strictly in order, and a buffer's final piece owns the buffer. So it is
    /// released only after all of its pieces.
    pieces: VecDeque<Transfer>,
    /// The buffer whose final piece has yet to be posted.
    open: Bytes,
    /// The start and length of the part of `open` that no piece has been posted for.
    rest: (*mut u8, usize),
}

// SAFETY: the pointer is into `open`, which moves with it.
unsafe impl Send for Landing {}

impl Default for Landing {
    fn default() -> Self {
        Self { pieces: VecDeque::new(), open: Bytes::default(), rest: (null_mut(), 0) }
    }
}

impl Landing {
    /// Posts the receive of the next `len` bytes of a buffer of `total`.
    pub(super) fn post(&mut self, comm: &Comm, from: Rank, len: usize, total: usize) {
        if self.rest.1 == 0 {
            self.open = Bytes::scratch(total);
            self.rest = (self.open.make_mut().as_mut_ptr(), total);
        }
        let (start, room) = self.rest;
        let left = room.checked_sub(len).expect("a piece lies within its buffer");
        self.rest = (start.wrapping_add(len), left);
        // SAFETY: the range lies in `open`, past every earlier piece. The buffer has no clone, and
        // is kept until this piece has finished, first in `open` and then in `pieces`.
        let mut piece = unsafe { Transfer::receive(comm, Some(from), Tag::Piece, start, len) };
        if left == 0 {
            piece.buffer = take(&mut self.open);
        }
        self.pieces.push_back(piece);
    }

    /// If the oldest piece has arrived, its whole buffer for a final piece and nothing otherwise.
    pub(super) fn pop(&mut self) -> Option<Bytes> {
        self.pieces.front_mut()?.test()?;
        Some(take(&mut self.pieces.pop_front()?.buffer))
    }

    /// Whether every buffer that was begun has been returned.
    pub(super) fn is_empty(&self) -> bool {
        self.pieces.is_empty() && self.rest.1 == 0
    }
}

impl Drop for Landing {
    fn drop(&mut self) {
        if !self.pieces.is_empty() {
            forget(take(&mut self.open));
        }
    }
}

/// Lets MPI work, for a rank that has no request to test.
#[cold]
pub(super) fn drive(comm: &Comm) {
    // No message has this tag, so MPI goes looking for one.
    probe(comm, Tag::Piece as c_int + 1);
}

/// The sum of every rank's `mine`. Collective; calls `meanwhile` until it is known.
pub(super) fn sum(comm: &Comm, mine: i64, mut meanwhile: impl FnMut()) -> i64 {
    // The operand and then the result. A buffer is aligned for both.
    let mut buffer = Bytes::copy_of([mine.to_ne_bytes(), [0; 8]].as_flattened());
    let start = buffer.make_mut().as_mut_ptr();
    // SAFETY: each half holds one `i64`, and the buffer goes into the transfer (rules 1 to 3).
    let request = unsafe {
        let (from, to, mut request) = (start.cast(), start.add(8).cast(), ffi::RSMPI_REQUEST_NULL);
        let (int, sum) = (ffi::RSMPI_INT64_T, ffi::RSMPI_SUM);
        ffi::MPI_Iallreduce(from, to, 1, int, sum, comm.raw(), &mut request);
        request
    };
    let mut transfer = Transfer { request: Some(request), buffer };
    while !transfer.is_done() {
        meanwhile();
    }
    i64::from_ne_bytes(*transfer.buffer.last_chunk().expect("the buffer holds two numbers"))
}
