//! A ring of byte records with many producers and one consumer. It holds no pointer, so it can lie
//! in memory that processes share.
//!
//! Positions count cache lines, and wrap. Position `p` is line `p % N` on lap `p / N`. A line is a
//! header word and a payload, and a record takes consecutive positions, round the end if need be.
//! A producer claims them by moving `tail`, fills them, and stores the first one's header last.
//! The consumer polls the header at its own position, copies the record out and moves `head`. So
//! a record of one line moves only that line between cores: the consumer never reads `tail`, and a
//! producer reads `head` only when its last reading says that the ring is full.
//!
//! **One writer.** Claims are compare-and-swaps on `tail`, so each position has one producer.
//!
//! **No overwriting.** A producer claims only positions less than `N` past a `head` that it has
//! acquired, and the consumer releases `head` after copying. So a line's last lap has been read
//! before its next is written. `head` only advances, so an old reading errs towards full.
//!
//! **No false record.** Payload never lies in a header word, and every lap writes every header
//! word: with the lap's mark where a record starts, and zero elsewhere. The consumer has acquired
//! the record that covered its line a lap ago, so it sees that lap's word or this one's. Marks are
//! not zero and differ between consecutive laps. So this lap's mark means this lap's record, and
//! acquiring it makes the whole record visible.
//!
//! **Order.** Records are read by position, and a producer's claims ascend.
//!
//! **Progress.** Nobody waits: a full ring refuses, and a claim is filled by the call that makes
//! it. A record is admitted only if the longest would be, so short ones cannot crowd out long ones.

#![allow(unsafe_code)]

#[cfg(test)]
mod tests;

#[cfg(loom)]
use loom::{cell::UnsafeCell, sync::atomic::AtomicU64};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(loom))]
use std::{cell::UnsafeCell, sync::atomic::AtomicU64};

/// The bytes of a record that one line holds.
pub(crate) const PAYLOAD: usize = 56;
/// Where positions start: just below the limit, so that every run exercises the wrap.
const FIRST: u64 = u64::MAX - 1;

/// `N` lines, for records of at most `LONGEST` bytes. All zeros is a valid value, though not yet a
/// [started](Self::start) one.
#[repr(C)]
pub(crate) struct Ring<const N: usize, const LONGEST: usize> {
    /// The first position that nobody has claimed.
    tail: Apart,
    /// The first position that has not been read.
    head: Apart,
    /// Not zero if a producer has knocked since the consumer last asked.
    knock: Apart,
    lines: [Line; N],
}

// SAFETY: the argument above keeps each write to a payload apart from every other access.
unsafe impl<const N: usize, const LONGEST: usize> Sync for Ring<N, LONGEST> {}

/// Processors fetch lines in pairs.
#[repr(C, align(128))]
struct Apart(AtomicU64);

#[repr(C, align(64))]
struct Line {
    /// From the top: the source in 32 bits, the length in 16 and the mark in 16.
    header: AtomicU64,
    payload: UnsafeCell<[u8; PAYLOAD]>,
}

impl Line {
    /// # Safety
    /// The caller must have claimed the line, and not yet published it.
    #[inline]
    unsafe fn write(&self, bytes: &[u8]) {
        // SAFETY: nobody else uses a claimed line.
        let copy =
            |to: *mut [u8; PAYLOAD]| unsafe { (&mut *to)[..bytes.len()].copy_from_slice(bytes) };
        #[cfg(loom)]
        self.payload.with_mut(copy);
        #[cfg(not(loom))]
        copy(self.payload.get());
    }

    /// # Safety
    /// The caller must be the consumer, and have acquired the line's record.
    #[inline]
    unsafe fn read(&self, into: &mut [u8]) {
        let len = into.len();
        // SAFETY: nobody writes to the line until the consumer has moved on.
        let mut copy =
            |from: *const [u8; PAYLOAD]| unsafe { into.copy_from_slice(&(&*from)[..len]) };
        #[cfg(loom)]
        self.payload.with(&mut copy);
        #[cfg(not(loom))]
        copy(self.payload.get());
    }
}

/// The lines that a record of `len` bytes takes.
#[inline]
const fn span(len: usize) -> u64 {
    if len <= PAYLOAD { 1 } else { len.div_ceil(PAYLOAD) as u64 }
}

impl<const N: usize, const LONGEST: usize> Ring<N, LONGEST> {
    /// Readies a ring of zeros.
    ///
    /// # Safety
    /// This must happen once for a ring, and before every use of its producers.
    pub(crate) unsafe fn start(&self) -> Consumer<'_, N, LONGEST> {
        const {
            assert!(N.is_power_of_two(), "lines must stay consecutive when positions wrap");
            assert!(LONGEST <= u16::MAX as usize && span(LONGEST) <= N as u64);
        }
        self.tail.0.store(FIRST, Relaxed);
        self.head.0.store(FIRST, Relaxed);
        Consumer { ring: self, head: FIRST }
    }

    pub(crate) fn producer(&self) -> Producer<'_, N, LONGEST> {
        Producer { ring: self, head: FIRST }
    }

    #[inline]
    fn line(&self, position: u64) -> &Line {
        &self.lines[(position % N as u64) as usize]
    }

    #[inline]
    fn mark(position: u64) -> u16 {
        (position / N as u64) as u16 | 1 << 15
    }
}

pub(crate) struct Producer<'a, const N: usize, const LONGEST: usize> {
    ring: &'a Ring<N, LONGEST>,
    /// The consumer's position when it was last read.
    head: u64,
}

impl<const N: usize, const LONGEST: usize> Producer<'_, N, LONGEST> {
    /// Appends a record, unless the ring is full.
    #[inline]
    #[must_use]
    pub(crate) fn push(&mut self, source: u32, bytes: &[u8]) -> bool {
        assert!(bytes.len() <= LONGEST, "a record holds at most {LONGEST} bytes");
        let Some(start) = self.claim(span(bytes.len())) else { return false };
        // The consumer is polling the first line, so it is written last and all at once.
        let (first, rest) = bytes.split_at(bytes.len().min(PAYLOAD));
        let (whole, part) = rest.as_chunks::<PAYLOAD>();
        let mut position = start;
        let mut append = |bytes: &[u8]| {
            position = position.wrapping_add(1);
            let line = self.ring.line(position);
            line.header.store(0, Relaxed);
            // SAFETY: the line is part of the claim.
            unsafe { line.write(bytes) };
        };
        whole.iter().for_each(|bytes| append(bytes));
        if !part.is_empty() {
            append(part);
        }
        let mark = u64::from(Ring::<N, LONGEST>::mark(start));
        let line = self.ring.line(start);
        // SAFETY: the line is the start of the claim.
        unsafe { line.write(first) };
        line.header.store(u64::from(source) << 32 | (bytes.len() as u64) << 16 | mark, Release);
        true
    }

    #[inline]
    fn claim(&mut self, lines: u64) -> Option<u64> {
        let Ring { tail: Apart(tail), head: Apart(head), .. } = self.ring;
        // Signed, since a stale `start` can be behind `head`. The swap then fails.
        let has_room = |start: u64, head: u64| {
            start.wrapping_sub(head).cast_signed() <= (N as u64 - span(LONGEST)).cast_signed()
        };
        let mut start = tail.load(Relaxed);
        loop {
            if !has_room(start, self.head) {
                self.head = head.load(Acquire);
                if !has_room(start, self.head) {
                    return None;
                }
            }
            match tail.compare_exchange(start, start.wrapping_add(lines), Relaxed, Relaxed) {
                Ok(_) => return Some(start),
                Err(later) => start = later,
            }
        }
    }

    /// Asks for the consumer's attention. It takes no room, orders nothing, and knocks may merge.
    pub(crate) fn knock(&self) {
        self.ring.knock.0.store(1, Relaxed);
    }
}

pub(crate) struct Consumer<'a, const N: usize, const LONGEST: usize> {
    ring: &'a Ring<N, LONGEST>,
    head: u64,
}

impl<'a, const N: usize, const LONGEST: usize> Consumer<'a, N, LONGEST> {
    /// The oldest record, if it is complete. It stays in the ring until it is taken.
    #[inline]
    pub(crate) fn peek(&mut self) -> Option<Record<'_, 'a, N, LONGEST>> {
        let header = self.ring.line(self.head).header.load(Acquire);
        let is_there = header as u16 == Ring::<N, LONGEST>::mark(self.head);
        is_there.then_some(Record { consumer: self, header })
    }

    /// Whether a knock is waiting to be heard.
    #[inline]
    pub(crate) fn has_knock(&self) -> bool {
        self.ring.knock.0.load(Relaxed) != 0
    }

    /// Whether a producer has knocked since the last call.
    #[inline]
    pub(crate) fn was_knocked(&self) -> bool {
        self.has_knock() && self.ring.knock.0.swap(0, Relaxed) != 0
    }
}

pub(crate) struct Record<'c, 'a, const N: usize, const LONGEST: usize> {
    consumer: &'c mut Consumer<'a, N, LONGEST>,
    header: u64,
}

impl<const N: usize, const LONGEST: usize> Record<'_, '_, N, LONGEST> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        usize::from((self.header >> 16) as u16)
    }

    /// Copies the record to the start of `into`, frees its lines and returns its source. It may
    /// overwrite more of `into`, since a whole line is quicker to copy than a part.
    #[inline(always)]
    pub(crate) fn take(self, into: &mut [u8]) -> u32 {
        let len = self.len();
        let Consumer { ring, head } = self.consumer;
        let copied = if len <= PAYLOAD && into.len() >= PAYLOAD { PAYLOAD } else { len };
        let (whole, part) = into[..copied].as_chunks_mut::<PAYLOAD>();
        let mut position = *head;
        let mut read = |into: &mut [u8]| {
            // SAFETY: `start` makes the only consumer, and `peek` acquired these lines' record.
            unsafe { ring.line(position).read(into) };
            position = position.wrapping_add(1);
        };
        whole.iter_mut().for_each(|into| read(into));
        if !part.is_empty() {
            read(part);
        }
        *head = head.wrapping_add(span(len));
        ring.head.0.store(*head, Release);
        (self.header >> 32) as u32
    }
}
