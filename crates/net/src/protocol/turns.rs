//! Lets the large frames of a node's senders onto their shared link one at a time.
//!
//! Each endpoint has a seat at its node's [`Board`], and a line of peers that it has a large frame
//! for. A turn is leave to send one whole frame. The board says who took the last, when by the
//! link's rate the frames with leave will have gone (`ENDS`), and when the chunks that the link has
//! really been given will have (`COVERED`).
//!
//! **Order.** The next turn belongs to the first waiting seat after the last, going round. Within
//! a seat, peers go in the order that they joined. So senders that start in one order keep it.
//!
//! **The link does not idle.** That seat starts ahead of `ENDS` by as long as its polls have lately
//! been late, so a rank that computes is never found asleep. A waiting seat promises when it will
//! look again, and is passed over if that is after `ENDS`. And once `COVERED` has passed, any seat
//! may start.
//!
//! **Nobody holds the link.** `COVERED` passes by itself unless chunks keep coming. So a rank that
//! is stuck, has ended or lacks credit delays the others only by what it has sent. A seat that
//! breaks its promise is passed over.
//!
//! **No starvation.** Frames are finite, and a seat that has seen more turns go by than there are
//! seats takes one regardless.
//!
//! The board is advice. Its words are read and written singly, and a race between them at worst
//! lets two frames share the link, as they would with no turns at all.

use super::NEVER;
use crate::peak::Peak;
use imbrex_core::{Rank, Time};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const ENDS: usize = 0;
const COVERED: usize = 1;
/// The number of turns so far in the top half, and the seat that took the last in the bottom.
const LAST: usize = 2;
/// From here on, each seat's promise. A seat that is not waiting has zero.
const SEATS: usize = 3;

/// In nanoseconds: the least that a turn starts early by.
const LEAD: u64 = 20_000;
/// What a new turn covers until its first chunk has been counted.
const GRACE: u64 = 2_000;
/// A waiting seat looks no more often than this just in case the forecast has changed.
const GLANCE: u64 = 100_000;
/// How long after its time a promise still counts.
const PATIENCE: u64 = 1_000_000;
/// What is left of the best rate each time that a peer shows less.
const FADE: f64 = 0.9;

/// Memory that a node's endpoints share. It starts as zeros.
pub(crate) type Words = Arc<dyn AsRef<[AtomicU64]> + Send + Sync>;

/// One endpoint's place at its node's board.
pub(crate) struct Board {
    pub(crate) words: Words,
    pub(crate) seat: usize,
    /// What to add to this endpoint's time, wrapping, to get the board's.
    pub(crate) skew: u64,
}

impl Board {
    /// How many words a board with `seats` seats has.
    pub(crate) fn len(seats: usize) -> usize {
        SEATS + seats
    }

    /// A board for endpoints of this process.
    pub(crate) fn words(seats: usize) -> Words {
        Arc::new((0..Self::len(seats)).map(|_| AtomicU64::new(0)).collect::<Vec<_>>())
    }

    fn all(&self) -> &[AtomicU64] {
        (*self.words).as_ref()
    }

    fn time(&self, now: Time) -> u64 {
        now.0.wrapping_add(self.skew)
    }

    fn promise(&self, time: u64) {
        self.all()[SEATS + self.seat].store(time, Relaxed);
    }

    /// Whether a seat between the `last` and this one is waiting, and will look by `ends`.
    fn has_earlier(&self, last: u64, now: u64, ends: u64) -> bool {
        let seats = &self.all()[SEATS..];
        let round = (1..seats.len() + 1).map(|step| (last as u32 as usize + step) % seats.len());
        let in_time = now.saturating_sub(PATIENCE).max(1)..=ends;
        let mut earlier = round.take_while(|&seat| seat != self.seat);
        earlier.any(|seat| in_time.contains(&seats[seat].load(Relaxed)))
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        self.promise(0);
    }
}

pub(super) struct Turns {
    board: Board,
    line: VecDeque<Rank>,
    /// The peer of this seat's latest turn, and the bytes of it that the link has not been given.
    latest: Option<(Rank, usize)>,
    /// In bytes per second. It is the best of late, since a slow receiver is not a slow link.
    rate: f64,
    /// The peer that showed that rate.
    fastest: Option<Rank>,
    lateness: Peak,
    waiting: Option<Waiting>,
}

#[derive(Clone, Copy)]
struct Waiting {
    /// The number of turns when the wait began.
    since: u32,
    looked: Time,
    due: Time,
}

impl Turns {
    pub(super) fn new(board: Board) -> Self {
        let (line, latest, lateness, waiting) = Default::default();
        Self { board, line, latest, rate: 1.0, fastest: None, lateness, waiting }
    }

    /// When [`take`](Self::take) must next be called.
    pub(super) fn due(&self) -> Time {
        self.waiting.map_or(NEVER, |waiting| waiting.due)
    }

    pub(super) fn learn_rate(&mut self, peer: Rank, rate: f64) {
        self.rate *= FADE;
        if rate >= self.rate || self.fastest == Some(peer) {
            (self.rate, self.fastest) = (rate, Some(peer));
        }
    }

    pub(super) fn learn_lateness(&mut self, lateness: Duration, now: Time) {
        self.lateness.observe(lateness, now);
    }

    fn nanos(&self, bytes: f64) -> u64 {
        (bytes * 1e9 / self.rate) as u64
    }

    /// Puts a peer in line. [`take`](Self::take) must be called next.
    pub(super) fn join(&mut self, peer: Rank) {
        self.line.push_back(peer);
    }

    /// The peer whose turn has come, if any. `grant` is told, and returns the size of the frame.
    pub(super) fn take(&mut self, now: Time, grant: impl FnOnce(Rank) -> usize) -> Option<Rank> {
        let &peer = self.line.front()?;
        if let Some(Waiting { looked, due, .. }) = self.waiting.filter(|wait| now > wait.due) {
            // The time that was due fell anywhere between two polls, and on average half way.
            self.lateness.observe((now - looked).min((now - due) * 2), now);
        }
        let lead = LEAD + self.lateness.get().as_nanos() as u64;
        let (board, time) = (&self.board, self.board.time(now));
        let words = board.all();
        let [ends, covered, last] = [ENDS, COVERED, LAST].map(|word| words[word].load(Relaxed));
        let count = (last >> 32) as u32;
        let since = self.waiting.map_or(count, |waiting| waiting.since);
        let is_next = !board.has_earlier(last, time, ends);
        // A frame queues behind the last to the same peer in any case.
        let follows_on = last as u32 as usize == board.seat
            && self.latest.is_some_and(|(latest, _)| latest == peer);
        let is_idle = covered <= time
            && words[COVERED].compare_exchange(covered, time + GRACE, Relaxed, Relaxed).is_ok();
        let is_overdue = count.wrapping_sub(since) as usize > words.len() - SEATS;
        if !(is_idle || is_overdue || (is_next && (follows_on || ends <= time + lead))) {
            let start = if is_next { covered.min(ends - lead) } else { covered };
            let left = start.saturating_sub(time).max(1);
            let pause = (left / 4).max(left.min(GLANCE));
            board.promise(time + pause + lead - LEAD);
            self.waiting = Some(Waiting { since, looked: now, due: Time(now.0 + pause) });
            return None;
        }
        let size = grant(peer);
        let start = if is_idle { time } else { ends.max(time) };
        words[ENDS].store(start.saturating_add(self.nanos(size as f64)), Relaxed);
        words[LAST].store(u64::from(count.wrapping_add(1)) << 32 | board.seat as u64, Relaxed);
        board.promise(0);
        self.line.pop_front();
        (self.latest, self.waiting) = (Some((peer, size)), None);
        Some(peer)
    }

    /// Counts a chunk that is being given to the link.
    pub(super) fn commit(&mut self, peer: Rank, bytes: usize, now: Time) {
        if let Some((_, unsent)) = self.latest.as_mut().filter(|(latest, _)| *latest == peer) {
            *unsent = unsent.saturating_sub(bytes);
        }
        let (time, nanos) = (self.board.time(now), self.nanos(bytes as f64));
        let extend = |covered: u64| Some(covered.max(time).saturating_add(nanos));
        let _ = self.board.all()[COVERED].fetch_update(Relaxed, Relaxed, extend);
    }

    /// Mends the forecast, if the last turn is this peer's: the link has at least `queued` bytes
    /// left. A forecast at a stated rate can only be early, by leaving out other traffic.
    pub(super) fn correct(&mut self, peer: Rank, queued: f64, is_stated: bool, now: Time) {
        let words = self.board.all();
        if let Some((_, unsent)) = self.latest.filter(|(latest, _)| *latest == peer)
            && words[LAST].load(Relaxed) as u32 as usize == self.board.seat
        {
            let covered = self.board.time(now).saturating_add(self.nanos(queued));
            let ends = covered.saturating_add(self.nanos(unsent as f64));
            for (word, time) in [(COVERED, covered), (ENDS, ends)] {
                let least = if is_stated { words[word].load(Relaxed) } else { 0 };
                words[word].store(time.max(least), Relaxed);
            }
        }
    }
}
