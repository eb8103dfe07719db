//! The board on which a leader posts a loop, and from which other threads claim its chunks.
//!
//! # Why a borrowed loop may be shared
//!
//! 1. Only the [`Poster`] writes `task`, through `&mut`, and only while `pending` is zero.
//! 2. It then sets `pending` to the number of chunks on offer, and opens their slots (release).
//! 3. A thread claims a chunk by closing its slot (acquire), so each chunk runs once. It reads
//!    `task` only while it holds a claim. It knows nothing of the loop beforehand, so however late
//!    it comes, it cannot take one loop for another.
//! 4. It gives up its claims by lowering `pending` (release), and does not touch `task` after.
//! 5. The poster returns only on seeing `pending` at zero (acquire), and cannot unwind earlier,
//!    since every chunk's panic is caught. So the loop outlives its chunks, their writes are
//!    visible, and rule 1 holds for the next loop.
//!
//! Nothing here depends on who claims: a slot's number says only who is asked first. A slot may
//! equally stand for a seat from which its holder draws chunks off a shared counter.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use crossbeam_utils::CachePadded;

use crate::bell::Bell;
use crate::cut::Cut;
use crate::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use crate::sync::{Cell, spin};

/// Runs the chunk with the given number. It never unwinds.
type Task<'a> = dyn Fn(usize) + Sync + 'a;

/// One member's place. The leader's, number 0, is never opened: it runs that chunk unasked.
struct Slot {
    open: AtomicBool,
    bell: Bell,
}

pub(crate) struct Board {
    task: Cell<*const Task<'static>>,
    /// Chunks on offer or claimed, and not yet reported finished.
    pending: CachePadded<AtomicUsize>,
    slots: Box<[CachePadded<Slot>]>,
    crowded: bool,
}

// SAFETY: `task` points to something `Sync`, and owns nothing.
unsafe impl Send for Board {}
// SAFETY: rules 1 to 5 keep each write of `task` apart from its reads; the rest is `Sync`.
unsafe impl Sync for Board {}

impl Board {
    pub(crate) fn size(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.crowded
    }

    pub(crate) fn bell(&self, member: usize) -> &Bell {
        &self.slots[member].bell
    }

    pub(crate) fn has_chunk(&self, member: usize) -> bool {
        self.slots[member].open.load(Ordering::Relaxed)
    }

    /// Spins, and then sleeps on `member`'s bell, until `ready`.
    pub(crate) fn wait(&self, member: usize, ready: impl Fn() -> bool) {
        if !spin(self.crowded, &ready) {
            while !ready() {
                self.bell(member).sleep(None, &ready);
            }
        }
    }

    /// Runs the chunk numbered `first`, and those after it up to one that is already claimed.
    ///
    /// Members are woken in order, so the late ones are the next ones. Reporting only at the end
    /// keeps a helper from straying into its neighbours' chunks of the following loop.
    pub(crate) fn help(&self, first: usize) {
        let ran = (first..self.size()).take_while(|&chunk| self.try_run(chunk)).count();
        if ran > 0 && self.pending.fetch_sub(ran, Ordering::Release) == ran {
            self.bell(0).ring();
        }
    }

    /// Claims and runs a chunk. If it did, the caller owes `pending` one.
    fn try_run(&self, chunk: usize) -> bool {
        let open = &self.slots[chunk].open;
        let claimed = self.has_chunk(chunk)
            && open.compare_exchange(true, false, Ordering::Acquire, Ordering::Relaxed).is_ok();
        if claimed {
            // SAFETY: this thread holds a claim, so the task is set (rule 3) and alive (rule 5).
            unsafe { (*self.task.get())(chunk) };
        }
        claimed
    }
}

/// The sole right to post on a board.
pub(crate) struct Poster(Arc<Board>);

impl Poster {
    pub(crate) fn new(size: usize, crowded: bool) -> Poster {
        let slot = |_| CachePadded::new(Slot { open: AtomicBool::new(false), bell: Bell::new() });
        let nothing: &'static Task<'static> = &|_| ();
        Poster(Arc::new(Board {
            task: Cell::new(nothing),
            pending: CachePadded::new(AtomicUsize::new(0)),
            slots: (0..size).map(slot).collect(),
            crowded,
        }))
    }

    pub(crate) fn board(&self) -> &Arc<Board> {
        &self.0
    }

    /// Calls `body` exactly once with each of `0..chunks`, at most one chunk per member. A panic
    /// is raised here after every chunk has ended.
    pub(crate) fn post(&mut self, chunks: usize, body: impl Fn(usize) + Sync) {
        // Later panics are kept too, because dropping a payload could itself unwind.
        let panics = Mutex::new(Vec::new());
        self.share(chunks, &|chunk| {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| body(chunk))) {
                panics.lock().unwrap_or_else(PoisonError::into_inner).push(panic);
            }
        });
        let panics = panics.into_inner().unwrap_or_else(PoisonError::into_inner);
        let first = panics.into_iter().next();
        if let Some(panic) = first {
            resume_unwind(panic);
        }
    }

    /// Gives each member a run of whole rows of `data`, which is not empty, and its first row.
    pub(crate) fn post_rows<T: Send>(
        &mut self,
        data: &mut [T],
        row_len: usize,
        body: impl Fn(usize, &mut [T]) + Sync,
    ) {
        struct Start<T>(*mut T);
        // SAFETY: threads take disjoint `&mut [T]` from it, which is sending `T`.
        unsafe impl<T: Send> Sync for Start<T> {}

        let (len, start) = (data.len(), &Start(data.as_mut_ptr()));
        let rows = len.div_ceil(row_len);
        let chunks = rows.min(self.0.size());
        let cut = Cut::new(rows, chunks);
        self.post(chunks, move |chunk| {
            let start: &Start<T> = start;
            let rows = cut.part(chunk);
            let (from, to) = (rows.start * row_len, rows.end.saturating_mul(row_len).min(len));
            // SAFETY: every part holds a row, so `from < to <= len`. Parts are disjoint, each is
            // taken once, and `data` stays borrowed until all have ended.
            let run = unsafe { std::slice::from_raw_parts_mut(start.0.add(from), to - from) };
            body(rows.start, run);
        });
    }

    fn share(&mut self, chunks: usize, task: &Task<'_>) {
        let board = &*self.0;
        let offered = &board.slots[1..chunks];
        // SAFETY: only the lifetime changes, and by rule 5 nobody uses the task after this call.
        let erased = unsafe { std::mem::transmute::<*const Task<'_>, *const Task<'static>>(task) };
        board.task.set(erased);
        board.pending.store(offered.len(), Ordering::Relaxed);
        for slot in offered {
            slot.open.store(true, Ordering::Release);
        }
        for slot in offered {
            slot.bell.ring();
        }
        task(0);
        let ran = (1..chunks).rev().filter(|&chunk| board.try_run(chunk)).count();
        if ran > 0 {
            board.pending.fetch_sub(ran, Ordering::Relaxed);
        }
        board.wait(0, || board.pending.load(Ordering::Acquire) == 0);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_leader_finishes_alone_when_no_helper_comes() {
        let mut data = [0; 7];
        Poster::new(3, false).post_rows(&mut data, 2, |row, run| run.fill(row + 1));
        assert_eq!(data, [1, 1, 1, 1, 3, 3, 4]);
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;
    use loom::cell::UnsafeCell;

    /// A count that loom watches for races.
    struct Watched(UnsafeCell<usize>);
    // SAFETY: loom fails the test before any access that would race.
    unsafe impl Sync for Watched {}

    impl Watched {
        fn add(&self, amount: usize) -> usize {
            // SAFETY: as above.
            self.0.with_mut(|count| unsafe {
                *count += amount;
                *count
            })
        }
    }

    /// Posts loops in a row while threads that start at `firsts` help, at any moment or never.
    fn check(size: usize, loops: usize, firsts: &'static [usize]) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(move || {
            let mut poster = Poster::new(size, false);
            let start = |&first: &usize| {
                let board = poster.board().clone();
                loom::thread::spawn(move || (0..loops).for_each(|_| board.help(first)))
            };
            let helpers: Vec<_> = firsts.iter().map(start).collect();
            for round in 1..=loops {
                let counts: Vec<_> = (0..size).map(|_| Watched(UnsafeCell::new(0))).collect();
                poster.post(size, |chunk| {
                    counts[chunk].add(round);
                });
                assert!(counts.iter().all(|count| count.add(0) == round));
            }
            helpers.into_iter().for_each(|helper| helper.join().unwrap());
        });
    }

    #[test]
    fn a_late_helper_never_mixes_two_loops() {
        check(2, 2, &[1]);
    }

    #[test]
    fn helpers_that_take_each_others_chunks_run_each_once() {
        check(3, 1, &[1, 2]);
    }

    #[test]
    fn an_outsider_may_claim_a_members_chunk() {
        check(2, 1, &[1, 1]);
    }
}
