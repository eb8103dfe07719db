//! Keeps the queue inside a link short, so that an urgent frame has little to wait behind.
//!
//! Ordinary packets leave only while less than `limit` is under way, and a large frame leaves in
//! chunks of `CHUNK_TIME`. Urgent ones are not paced. About one packet per chunk asks for a receipt,
//! which brings its credit back at once.
//!
//! **The link stays full.** Credit comes back after a round trip, plus the time that the packet and
//! its receipt wait for their ranks to poll. Both ranks report that lateness, and the limit covers
//! all of it with a margin, plus a chunk and a half. So ranks that compute commit more than ranks
//! that spin.
//!
//! **Both ways.** On a real link a receipt queues behind the data going back. If both ranks send
//! in bulk, short limits leave the link idle for part of each round, and slow the rank with the
//! shorter one in proportion. So while receipts say that the peer is sending too, the limit is the
//! whole window. Throughput comes first, and an urgent frame then waits longer.
//!
//! **The rate errs upwards,** which only lengthens the queue. A *run* is a stretch in which the
//! sender always had more to send. A receipt shows how long the run's bytes took; taking off the
//! round trip and the lateness leaves the least time that the link can have needed, and so the most
//! that its rate can be. The estimate falls to that at once, and otherwise rises with each receipt.
//! If the limit is what held the run back, its margin makes the next limit greater.
//!
//! **No deadlock.** With no receipt outstanding a packet may always leave, and one that reaches the
//! limit asks. So a sender that pacing holds back has a receipt coming.

use super::WINDOW;
use crate::link::{PIECE, Speed};
use imbrex_core::Time;
use std::collections::VecDeque;
use std::time::Duration;

pub(super) const SMALLEST_CHUNK: u32 = 32 << 10;
const CHUNK_TIME: Duration = Duration::from_micros(250);
/// In bytes per second: what an unknown link is paced at until it has answered, and at most.
const FIRST_RATE: f64 = 512e6;
const HIGHEST_RATE: f64 = 1e12;
/// What is assumed until the first receipt.
const FIRST_LATENESS: Duration = Duration::from_millis(1);
const GROWTH: f64 = 1.5;
/// The round trip is timed before this many first runs, and then before one in as many.
const PROBES: u32 = 8;

pub(super) struct Pace {
    is_stated: bool,
    /// Whether `rate` rests on anything.
    is_known: bool,
    rate: f64,
    /// The shortest seen.
    round_trip: Option<Duration>,
    /// Of both ranks together.
    lateness: Duration,
    chunk: u32,
    is_two_way: bool,
    limit: u32,
    /// The position after the last packet that asked.
    asked: u32,
    /// One for each receipt to come, oldest first.
    marks: VecDeque<Mark>,
    /// During a run, the point to measure from and the one that will replace it.
    run: Option<(Point, Point)>,
    runs: u32,
}

/// A position in the wrapping sum of all costs, and when the link is taken to have reached it.
#[derive(Clone, Copy)]
struct Point {
    position: u32,
    time: Time,
}

enum Mark {
    Probe { sent: Time },
    Chunk { position: u32, since: Point },
}

impl Pace {
    /// `None` if the link needs no pacing.
    pub(super) fn new(speed: Speed) -> Option<Self> {
        let (rate, round_trip) = match speed {
            Speed::Memory => return None,
            Speed::Stated { rate, round_trip } => (rate, Some(round_trip)),
            Speed::Unknown => (FIRST_RATE, None),
        };
        let (is_stated, lateness) = (round_trip.is_some(), FIRST_LATENESS);
        let (chunk, is_two_way, limit, asked, marks, run, runs) = Default::default();
        let mut pace = Self {
            is_stated,
            is_known: is_stated,
            rate,
            round_trip,
            lateness,
            chunk,
            is_two_way,
            limit,
            asked,
            marks,
            run,
            runs,
        };
        pace.resize();
        Some(pace)
    }

    fn resize(&mut self) {
        let bytes = |span: Duration| (self.rate * span.as_secs_f64()) as u32;
        self.chunk = 1 << bytes(CHUNK_TIME).clamp(SMALLEST_CHUNK, PIECE as u32).ilog2();
        let delay = self.round_trip.unwrap_or_default() * 3 / 2 + self.lateness * 2;
        let needed = bytes(delay).saturating_add(self.chunk * 3 / 2);
        self.limit = if self.is_two_way { WINDOW } else { needed.min(WINDOW) };
    }

    pub(super) fn chunk(&self) -> usize {
        self.chunk as usize
    }

    /// In bytes per second, if it is stated or has been measured.
    pub(super) fn rate(&self) -> Option<f64> {
        self.is_known.then_some(self.rate)
    }

    pub(super) fn is_stated(&self) -> bool {
        self.is_stated
    }

    /// How many of `spent` bytes the link has yet to send, at least.
    pub(super) fn queued(&self, spent: u32) -> f64 {
        let gone = self.rate * (self.round_trip.unwrap_or_default() + self.lateness).as_secs_f64();
        (f64::from(spent) - gone).max(0.0)
    }

    /// Whether receipts may queue behind this rank's bulk. An emulated link lets them pass.
    pub(super) fn delays_receipts(&self) -> bool {
        !self.is_stated && !self.marks.is_empty()
    }

    /// Whether an ordinary packet may leave.
    pub(super) fn allows(&self, spent: u32) -> bool {
        spent < self.limit || self.marks.is_empty()
    }

    /// How much more may leave before a packet has to ask.
    pub(super) fn room(&self, credited: u32, spent: u32) -> u32 {
        let unasked = credited.wrapping_add(spent).wrapping_sub(self.asked).min(spent);
        self.limit.saturating_sub(spent).min(self.chunk.saturating_sub(unasked))
    }

    /// Whether the packet that brings the cost under way to `spent` has to ask.
    pub(super) fn is_due(&self, credited: u32, spent: u32) -> bool {
        self.room(credited, spent) == 0
    }

    /// Starts a run unless one is on. If this returns true, an empty packet that asks goes first.
    pub(super) fn start(&mut self, credited: u32, now: Time) -> bool {
        if self.run.is_some() {
            return false;
        }
        let start = Point { position: credited, time: now };
        self.run = Some((start, start));
        if self.is_stated || !self.marks.is_empty() {
            return false;
        }
        self.runs = self.runs.wrapping_add(1);
        let probes = self.runs < PROBES || self.runs.is_multiple_of(PROBES);
        self.marks.extend(probes.then_some(Mark::Probe { sent: now }));
        probes
    }

    /// Notes that the packet which ends at `position` asks. A run must be on.
    pub(super) fn ask(&mut self, position: u32) {
        let (since, _) = self.run.expect("a run has been started");
        self.asked = position;
        self.marks.push_back(Mark::Chunk { position, since });
    }

    /// Ends the run: something other than the link keeps the sender from sending.
    pub(super) fn stop(&mut self) {
        self.run = None;
    }

    pub(super) fn read_receipt(&mut self, lateness: Duration, is_two_way: bool, now: Time) {
        (self.lateness, self.is_two_way) = (lateness, is_two_way);
        match self.marks.pop_front().expect("a receipt answers a packet that asked") {
            Mark::Probe { sent } => {
                self.round_trip = Some(self.round_trip.unwrap_or(Duration::MAX).min(now - sent));
            }
            Mark::Chunk { position, since } if !self.is_stated => self.sample(position, since, now),
            Mark::Chunk { .. } => {}
        }
        self.resize();
    }

    fn sample(&mut self, position: u32, since: Point, now: Time) {
        let round_trip = self.round_trip.unwrap_or_default();
        // MPI may need a second poll from each rank to move a piece.
        let doubt = round_trip + self.lateness * 2;
        let least = (now - since.time).saturating_sub(doubt);
        self.rate = (self.rate * GROWTH).min(HIGHEST_RATE);
        if !least.is_zero() {
            let bytes = position.wrapping_sub(since.position).max(1);
            let most = f64::from(bytes) / least.as_secs_f64();
            self.rate = if self.is_known { self.rate.min(most) } else { most.min(HIGHEST_RATE) };
            self.is_known = true;
        }
        if let Some((old, new)) = &mut self.run
            && now - new.time > (doubt + CHUNK_TIME) * 8
        {
            let time = Time(now.0.saturating_sub(round_trip.as_nanos() as u64));
            *old = std::mem::replace(new, Point { position, time });
        }
    }
}
