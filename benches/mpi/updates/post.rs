//! Windows of nonblocking sends and of receives posted ahead.
//!
//! MPI is called directly, since rsmpi cannot post a buffer again while others are still posted.
//! A buffer's contents stay in place however its `Vec` moves, and are left alone until its request
//! has finished. A panic ends the process without unwinding, so none is freed before that.
#![allow(unsafe_code)]

use super::stream::{Part, Update};
use mpi::ffi::{self, MPI_Comm, MPI_Request, MPI_Status};
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use std::ffi::c_int;
use std::mem;

struct Slot {
    request: MPI_Request,
    buffer: Vec<Update>,
}

impl Slot {
    fn new(batch: usize) -> Self {
        // SAFETY: a constant of the library.
        Self { request: unsafe { ffi::RSMPI_REQUEST_NULL }, buffer: vec![[0; 2]; batch] }
    }

    /// # Safety
    /// The last request must have finished.
    unsafe fn send(&mut self, to: usize, comm: MPI_Comm) {
        let (start, words) = (self.buffer.as_ptr().cast(), 2 * self.buffer.len() as c_int);
        // SAFETY: the words are those of the buffer, which outlives the request.
        unsafe {
            ffi::MPI_Isend(
                start,
                words,
                ffi::RSMPI_UINT64_T,
                to as c_int,
                0,
                comm,
                &mut self.request,
            )
        };
    }

    /// # Safety
    /// The last request must have finished.
    unsafe fn receive(&mut self, comm: MPI_Comm) {
        let (start, words) = (self.buffer.as_mut_ptr().cast(), 2 * self.buffer.len() as c_int);
        // SAFETY: the words are those of the buffer, which outlives the request.
        unsafe {
            let (word, any) = (ffi::RSMPI_UINT64_T, ffi::RSMPI_ANY_SOURCE);
            ffi::MPI_Irecv(start, words, word, any, 0, comm, &mut self.request)
        };
    }

    /// The status, if the request has finished or there is none. Until then this drives MPI.
    fn test(&mut self) -> Option<MPI_Status> {
        // SAFETY: a status is plain integers, and the request is live or null.
        unsafe {
            let (mut done, mut status) = (0, mem::zeroed());
            ffi::MPI_Test(&mut self.request, &mut done, &mut status);
            (done != 0).then_some(status)
        }
    }
}

/// Slots that are used in rotation. MPI fills receives in that order too.
struct Window {
    slots: Vec<Slot>,
    next: usize,
}

impl Window {
    fn new(len: usize, batch: usize) -> Self {
        Self { slots: (0..len).map(|_| Slot::new(batch)).collect(), next: 0 }
    }

    fn oldest(&mut self) -> &mut Slot {
        &mut self.slots[self.next]
    }

    fn rotate(&mut self) {
        self.next = if self.next + 1 < self.slots.len() { self.next + 1 } else { 0 };
    }
}

/// One rank's traffic. An empty message is the last from its sender.
pub(super) struct Post<'a> {
    world: &'a SimpleCommunicator,
    pub(super) part: &'a mut Part,
    sends: Window,
    receives: Window,
    /// How many other ranks have more to send.
    senders: usize,
    /// Sends since the last look for arrivals.
    unpolled: usize,
}

impl<'a> Post<'a> {
    /// Up to `window` messages of up to `batch` updates are under way in each direction.
    pub(super) fn new(
        world: &'a SimpleCommunicator,
        part: &'a mut Part,
        window: usize,
        batch: usize,
    ) -> Self {
        let (sends, mut receives) = (Window::new(window, batch), Window::new(window, batch));
        // SAFETY: they have had no request.
        receives.slots.iter_mut().for_each(|slot| unsafe { slot.receive(world.as_raw()) });
        Self { world, part, sends, receives, senders: world.size() as usize - 1, unpolled: 0 }
    }

    /// Sends what `fill` leaves in an empty buffer.
    #[inline]
    pub(super) fn send(&mut self, to: usize, fill: impl FnOnce(&mut Vec<Update>)) {
        while self.sends.oldest().test().is_none() {
            self.poll();
        }
        let slot = self.sends.oldest();
        slot.buffer.clear();
        fill(&mut slot.buffer);
        // SAFETY: the test above found its request finished.
        unsafe { slot.send(to, self.world.as_raw()) };
        self.sends.rotate();
        // A look that finds nothing can cost a system call, so small messages share one.
        self.unpolled += 1;
        if 8 * self.unpolled >= self.sends.slots.len() {
            self.poll();
        }
    }

    /// Applies what has arrived.
    fn poll(&mut self) {
        self.unpolled = 0;
        while let Some(status) = self.receives.oldest().test() {
            let mut words = 0;
            // SAFETY: the status is that of a finished receive of this type.
            unsafe { ffi::MPI_Get_count(&status, ffi::RSMPI_UINT64_T, &mut words) };
            self.senders -= usize::from(words == 0);
            let slot = self.receives.oldest();
            slot.buffer[..words as usize / 2].iter().for_each(|&update| self.part.apply(update));
            // SAFETY: the test above found its request finished.
            unsafe { slot.receive(self.world.as_raw()) };
            self.receives.rotate();
        }
    }

    /// Returns once every update for this rank has been applied. Every `Post` must end here.
    pub(super) fn finish(mut self) {
        let (me, ranks) = (self.world.rank() as usize, self.world.size() as usize);
        (1..ranks).for_each(|offset| self.send((me + offset) % ranks, |_| ()));
        while self.senders > 0 || self.sends.slots.iter_mut().any(|slot| slot.test().is_none()) {
            self.poll();
        }
        for slot in &mut self.receives.slots {
            // SAFETY: every receive is posted, and the wait ends it before its buffer is freed.
            unsafe {
                ffi::MPI_Cancel(&mut slot.request);
                ffi::MPI_Wait(&mut slot.request, ffi::RSMPI_STATUS_IGNORE);
            }
        }
    }
}
