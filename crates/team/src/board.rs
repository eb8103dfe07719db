//! The board on which a leader posts a loop, and from which other threads claim its chunks.
//!
//! # Why a borrowed loop may be shared
//!
//! 1. Only the [`Poster`] writes `task`, through `&mut`, and only while `pending` is zero.
//! 2. It then sets `pending` to the number of chunks on offer, and deals them into hands (release).
//! 3. A thread claims a chunk by taking it out of a hand (acquire), so each chunk runs once. It
//!    reads `task` only while it holds a claim. What it knew of the loop beforehand only steers it
//!    to a hand, so however late it comes, it cannot take one loop for another: if the hand has
//!    been dealt the same numbers again, the claim is on the new loop, and so is the task it reads.
//! 4. It gives up its claims by lowering `pending` (release), and does not touch `task` after.
//! 5. The poster returns only on seeing `pending` at zero (acquire), and cannot unwind earlier,
//!    since every chunk's panic is caught. So the loop outlives its chunks, their writes are
//!    visible, and rule 1 holds for the next loop.
//!
//! Nothing here depends on who claims: a hand's number says only who is asked first.
//!
//! # Why a loop always ends
//!
//! The poster empties every hand itself before it waits, so it waits only for chunks that are
//! running. One of those may post a loop on its own thread's board and wait in turn, but a waiting
//! poster claims nothing. Each wait is thus for a chunk that began later, and there is no cycle.
#![allow(unsafe_code)]

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use crate::bell::Bell;
use crate::chunks::{Deal, Schedule};
use crate::sync::Cell;
use crate::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use crate::work::Log;

/// Runs the chunk with the given number, and returns how many rows it had. It never unwinds.
type Task<'a> = dyn Fn(usize) -> usize + Sync + 'a;

#[derive(Clone, Copy)]
enum End {
    Near,
    Far,
}

/// The chunks that are dealt to one member and not yet claimed: a range, 32 bits to each bound.
struct Hand(AtomicU64);

impl Hand {
    fn deal(&self, chunks: Range<usize>) {
        // A swap rather than a store under loom, which does not order a store against a claim.
        let packed = (chunks.end as u64) << 32 | chunks.start as u64;
        if cfg!(loom) {
            self.0.swap(packed, Ordering::Release);
        } else {
            self.0.store(packed, Ordering::Release);
        }
    }

    fn unpack(packed: u64) -> Range<usize> {
        packed as u32 as usize..(packed >> 32) as usize
    }

    fn len(&self) -> usize {
        Hand::unpack(self.0.load(Ordering::Relaxed)).len()
    }

    fn claim(&self, end: End) -> Option<usize> {
        let shorten = |packed| match end {
            _ if Hand::unpack(packed).is_empty() => None,
            End::Near => Some(packed + 1),
            End::Far => Some(packed - (1 << 32)),
        };
        let before = self.0.fetch_update(Ordering::Acquire, Ordering::Relaxed, shorten).ok()?;
        Some(match end {
            End::Near => Hand::unpack(before).start,
            End::Far => Hand::unpack(before).end - 1,
        })
    }
}

/// One thread's work on one loop.
#[derive(Default)]
pub(crate) struct Stint {
    pub(crate) chunks: usize,
    pub(crate) rows: usize,
    /// Zero unless the loop was timed.
    pub(crate) took: Duration,
    began: Option<Instant>,
    /// No further chunk is claimed after this long.
    limit: Option<Duration>,
    spent: bool,
}

/// A thread that comes to help.
#[derive(Clone, Copy)]
pub(crate) struct Visitor {
    /// Its number within the rank.
    pub(crate) core: usize,
    /// Its number in the team, if it is a member and no guest.
    pub(crate) member: Option<usize>,
    /// It leaves after the first chunk that ends later than this.
    pub(crate) limit: Option<Duration>,
}

/// Tells other threads about a loop. Neither method may unwind.
pub(crate) trait Herald {
    /// The chunks have been dealt.
    fn open(&self) {}
    /// All of them have been claimed.
    fn close(&self) {}
}

impl Herald for () {}

pub(crate) struct Board {
    task: Cell<*const Task<'static>>,
    /// The latest loop's members and [`Deal`]. It may be read stale, so it is only a hint.
    shape: AtomicUsize,
    /// Chunks on offer or claimed, and not yet reported finished.
    pending: CachePadded<AtomicUsize>,
    /// One for each member. The poster is member 0.
    hands: Box<[CachePadded<Hand>]>,
    /// The poster sleeps on it until `pending` is zero.
    finished: CachePadded<Bell>,
    crowded: bool,
    log: Option<Log>,
}

// SAFETY: `task` points to something `Sync`, and owns nothing.
unsafe impl Send for Board {}
// SAFETY: rules 1 to 5 keep each write of `task` apart from its reads; the rest is `Sync`.
unsafe impl Sync for Board {}

impl Board {
    pub(crate) fn log(&self) -> Option<&Log> {
        self.log.as_ref()
    }

    pub(crate) fn has_chunk(&self, member: usize) -> bool {
        self.hands[member].len() > 0
    }

    /// About how many chunks are unclaimed.
    pub(crate) fn unclaimed(&self) -> usize {
        self.hands[..self.shape().0].iter().map(|hand| hand.len()).sum()
    }

    fn shape(&self) -> (usize, Deal) {
        let shape = self.shape.load(Ordering::Relaxed);
        (shape / 4, [Deal::Single, Deal::Runs, Deal::Pool][shape % 4])
    }

    /// Runs a member's own chunks and then others', or for a guest any. Says whether it ran one.
    ///
    /// A member goes on to others' chunks only while it holds a claim, and reports only at the end.
    /// That keeps it from straying into its neighbours' chunks of the following loop.
    pub(crate) fn help(&self, visitor: Visitor) -> bool {
        let timed = visitor.limit.is_some() || self.log.is_some();
        let began = timed.then(Instant::now);
        let stint = &mut Stint { began, limit: visitor.limit, ..Stint::default() };
        if visitor.member.is_none_or(|member| self.drain(member, End::Near, stint)) {
            match (self.shape(), visitor.member) {
                // Members are woken in order, so the late ones are the next ones.
                ((members, Deal::Single), Some(member)) => {
                    (member + 1..members).all(|next| self.drain(next, End::Near, stint));
                }
                ((members, Deal::Pool), _) => {
                    (0..members).for_each(|hand| _ = self.drain(hand, End::Near, stint));
                }
                ((members, _), member) => {
                    let own = member.unwrap_or(visitor.core);
                    (1..=members)
                        .for_each(|n| _ = self.drain((own + n) % members, End::Far, stint));
                }
            }
        }
        if stint.chunks == 0 {
            return false;
        }
        if let (Some(log), Some(began)) = (&self.log, began) {
            log.add(visitor.core, began, Instant::now());
        }
        if self.pending.fetch_sub(stint.chunks, Ordering::Release) == stint.chunks {
            self.finished.ring();
        }
        true
    }

    /// Claims and runs a hand's chunks, and says whether there were any. The caller owes `pending`
    /// one for each.
    fn drain(&self, hand: usize, end: End, stint: &mut Stint) -> bool {
        let before = stint.chunks;
        while !stint.spent
            && let Some(chunk) = self.hands[hand].claim(end)
        {
            // SAFETY: this thread holds a claim, so the task is set (rule 3) and alive (rule 5).
            stint.rows += unsafe { (*self.task.get())(chunk) };
            stint.chunks += 1;
            if let (Some(limit), Some(began)) = (stint.limit, stint.began) {
                stint.spent = began.elapsed() >= limit;
            }
        }
        stint.chunks > before
    }
}

/// The sole right to post on a board.
pub(crate) struct Poster {
    board: Arc<Board>,
    core: usize,
}

/// A loop that is ready to be posted.
pub(crate) struct Notice<'a> {
    pub(crate) schedule: Schedule,
    pub(crate) herald: &'a dyn Herald,
    /// Whether the poster wants to know how long its own chunks took.
    pub(crate) timed: bool,
}

impl Poster {
    /// For the thread numbered `core`, and loops of up to `members`.
    pub(crate) fn new(core: usize, members: usize, crowded: bool, log: Option<Log>) -> Poster {
        let nothing: &'static Task<'static> = &|_| 0;
        let board = Arc::new(Board {
            task: Cell::new(nothing),
            shape: AtomicUsize::new(0),
            pending: CachePadded::new(AtomicUsize::new(0)),
            hands: (0..members).map(|_| CachePadded::new(Hand(AtomicU64::new(0)))).collect(),
            finished: CachePadded::new(Bell::new()),
            crowded,
            log,
        });
        Poster { board, core }
    }

    pub(crate) fn board(&self) -> &Arc<Board> {
        &self.board
    }

    /// Calls `body` exactly once with each chunk's rows, and returns the poster's part in that. A
    /// panic is raised here after every chunk has ended.
    pub(crate) fn post(&mut self, notice: &Notice, body: impl Fn(Range<usize>) + Sync) -> Stint {
        // Later panics are kept too, because dropping a payload could itself unwind.
        let (schedule, panics) = (&notice.schedule, Mutex::new(Vec::new()));
        let stint = self.share(notice, &|chunk| {
            let rows = schedule.part(chunk);
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| body(rows.clone()))) {
                panics.lock().unwrap_or_else(PoisonError::into_inner).push(panic);
            }
            rows.len()
        });
        let panics = panics.into_inner().unwrap_or_else(PoisonError::into_inner);
        let first = panics.into_iter().next();
        first.map_or(stint, |panic| resume_unwind(panic))
    }

    /// As [`post`](Poster::post), giving `body` each chunk's first row and its part of `data`.
    pub(crate) fn post_rows<T: Send>(
        &mut self,
        notice: &Notice,
        data: &mut [T],
        row_len: usize,
        body: impl Fn(usize, &mut [T]) + Sync,
    ) -> Stint {
        struct Start<T>(*mut T);
        // SAFETY: threads take disjoint `&mut [T]` from it, which is sending `T`.
        unsafe impl<T: Send> Sync for Start<T> {}

        let (len, start) = (data.len(), &Start(data.as_mut_ptr()));
        assert_eq!(notice.schedule.rows(), len.div_ceil(row_len));
        self.post(notice, move |rows| {
            let start: &Start<T> = start;
            let (from, to) = (rows.start * row_len, rows.end.saturating_mul(row_len).min(len));
            // SAFETY: every part holds a row of `data`, so `from < to <= len`. Parts are disjoint,
            // each is taken once, and `data` stays borrowed until all have ended.
            let run = unsafe { std::slice::from_raw_parts_mut(start.0.add(from), to - from) };
            body(rows.start, run);
        })
    }

    fn share(&mut self, notice: &Notice, task: &Task<'_>) -> Stint {
        let (board, schedule) = (&*self.board, &notice.schedule);
        let hands = &board.hands[..schedule.members()];
        // SAFETY: only the lifetime changes, and by rule 5 nobody uses the task after this call.
        let erased = unsafe { std::mem::transmute::<*const Task<'_>, *const Task<'static>>(task) };
        board.task.set(erased);
        board.shape.store(hands.len() * 4 + schedule.deal() as usize, Ordering::Relaxed);
        board.pending.store(schedule.count() - 1, Ordering::Relaxed);
        // The poster keeps back the first of its own chunks. The rest of them may be the pool, so
        // they are dealt before any member can come looking.
        let own = schedule.hand(0);
        if own.len() > 1 {
            hands[0].deal(own.start + 1..own.end);
        }
        for (member, hand) in hands.iter().enumerate().skip(1) {
            hand.deal(schedule.hand(member));
        }
        notice.herald.open();

        let began = (notice.timed || board.log.is_some()).then(Instant::now);
        let mut stint = Stint { rows: task(own.start), ..Stint::default() };
        board.drain(0, End::Near, &mut stint);
        (1..hands.len()).rev().for_each(|hand| _ = board.drain(hand, End::Far, &mut stint));
        let span = began.map(|began| (began, Instant::now()));
        notice.herald.close();
        if stint.chunks > 0 {
            board.pending.fetch_sub(stint.chunks, Ordering::Relaxed);
        }
        board.finished.wait(board.crowded, || board.pending.load(Ordering::Acquire) == 0);

        if let Some((began, ended)) = span {
            stint.took = ended - began;
            if let Some(log) = &board.log {
                log.add(self.core, began, ended);
                log.seal();
            }
        }
        Stint { chunks: stint.chunks + 1, ..stint }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::Chunks;

    #[test]
    fn the_leader_finishes_alone_when_no_helper_comes() {
        let mut data = [0; 7];
        let schedule = Schedule::new(Chunks::Static, 4, 3, 3, 0);
        let notice = Notice { schedule, herald: &(), timed: false };
        let mut poster = Poster::new(0, 3, false, None);
        let stint = poster.post_rows(&notice, &mut data, 2, |row, run| run.fill(row + 1));
        assert_eq!((data, stint.chunks, stint.rows), ([1, 1, 1, 1, 3, 3, 4], 3, 4));
    }

    #[test]
    fn a_guest_takes_from_the_far_end_and_leaves_when_its_time_is_up() {
        let mut poster = Poster::new(0, 1, false, None);
        let (board, order) = (poster.board().clone(), Mutex::new(Vec::new()));
        let schedule = Schedule::new(Chunks::Static, 4, 1, 2, 4);
        poster.post(&Notice { schedule, herald: &(), timed: false }, |rows| {
            order.lock().unwrap().push(rows.start);
            if rows.start == 0 {
                assert!(board.help(Visitor { core: 1, member: None, limit: Some(Duration::ZERO) }));
                assert_eq!(board.unclaimed(), 2);
            }
        });
        assert_eq!(order.into_inner().unwrap(), [0, 3, 1, 2]);
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;
    use crate::Chunks;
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

    /// Posts loops in a row while `visitors` help, at any moment or never. Each row is one chunk.
    fn check(schedule: Schedule, loops: usize, visitors: &'static [Option<usize>]) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(2);
        model.check(move || {
            let mut poster = Poster::new(0, schedule.members(), false, None);
            let start = |&member: &Option<usize>| {
                let (board, visitor) =
                    (poster.board().clone(), Visitor { core: 1, member, limit: None });
                loom::thread::spawn(move || (0..loops).for_each(|_| _ = board.help(visitor)))
            };
            let helpers: Vec<_> = visitors.iter().map(start).collect();
            for round in 1..=loops {
                let counts: Vec<_> =
                    (0..schedule.rows()).map(|_| Watched(UnsafeCell::new(0))).collect();
                poster.post(&Notice { schedule, herald: &(), timed: false }, |rows| {
                    counts[rows.start].add(round);
                });
                assert!(counts.iter().all(|count| count.add(0) == round));
            }
            helpers.into_iter().for_each(|helper| helper.join().unwrap());
        });
    }

    fn even(rows: usize, members: usize) -> Schedule {
        Schedule::new(Chunks::Static, rows, members, members, rows)
    }

    #[test]
    fn a_late_helper_never_mixes_two_loops() {
        check(even(2, 2), 2, &[Some(1)]);
    }

    #[test]
    fn a_late_guest_never_mixes_two_loops() {
        check(even(2, 1), 2, &[None]);
    }

    #[test]
    fn helpers_that_take_each_others_chunks_run_each_once() {
        check(even(3, 3), 1, &[Some(1), Some(2)]);
    }

    #[test]
    fn a_guest_and_a_member_share_the_hands() {
        check(even(3, 2), 1, &[Some(1), None]);
    }

    #[test]
    fn everyone_draws_from_the_pool() {
        check(Schedule::new(Chunks::Dynamic(1), 3, 2, 3, 0), 1, &[Some(1), None]);
    }
}
