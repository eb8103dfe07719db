//! The work in a device's streams, and which of it comes next.

use super::compiler::{Entry, Params};
use crate::{Geometry, Rows, TestSpec};
use imbrex_core::random::Dice;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Keeps sums of times far from overflow.
const LONGEST: f64 = 1e6;

pub(super) enum Work {
    Copy { up: bool, host: usize, device: usize, rows: Rows },
    Launch { entry: Arc<Entry>, geometry: Geometry, params: Params },
    Fill { device: usize, words: usize, value: u32 },
}

/// The bytes from the start of the first row to the end of the last.
pub(super) fn span(rows: Rows) -> usize {
    match rows.count.checked_sub(1) {
        Some(gaps) if rows.len > 0 => gaps.saturating_mul(rows.pitch).saturating_add(rows.len),
        _ => 0,
    }
}

impl Work {
    fn engine(&self) -> usize {
        match self {
            Self::Copy { up, .. } => usize::from(*up),
            _ => 2,
        }
    }

    fn cost(&self, spec: &TestSpec) -> Duration {
        let seconds = match self {
            Self::Copy { rows, .. } => (rows.count * rows.len) as f64 / spec.bandwidth,
            Self::Launch { geometry: Geometry { grid, block, .. }, .. } => {
                grid.iter().chain(block).map(|&n| f64::from(n)).product::<f64>() * spec.thread
            }
            Self::Fill { words, .. } => *words as f64 * spec.thread,
        };
        spec.latency + Duration::try_from_secs_f64(seconds.min(LONGEST)).unwrap_or_default()
    }

    fn starts_in(&self, range: &Range<usize>) -> bool {
        match self {
            Self::Copy { host, device, .. } => range.contains(host) || range.contains(device),
            Self::Fill { device, .. } => range.contains(device),
            Self::Launch { .. } => false,
        }
    }
}

struct Queued {
    work: Arc<Work>,
    added: Instant,
    delay: Duration,
    /// The marks that come right after it.
    marks: Vec<usize>,
}

struct Lane {
    urgent: bool,
    queue: VecDeque<Queued>,
    /// When its last operation ended.
    free: Instant,
}

impl Lane {
    /// The engine that its first operation needs, and from when.
    fn wants(&self) -> Option<(usize, Instant)> {
        let first = self.queue.front()?;
        Some((first.work.engine(), first.added.max(self.free) + first.delay))
    }
}

/// The first operation of a lane, on an engine.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    lane: usize,
    engine: usize,
    start: Instant,
    due: Instant,
}

pub(super) enum Next {
    /// The model's time for this is up: do it, and call `finish`.
    Run(Turn, Arc<Work>),
    Until(Instant),
    Idle,
}

pub(super) struct Streams {
    spec: TestSpec,
    dice: Dice,
    lanes: Vec<Lane>,
    turns: [Option<Turn>; 3],
    /// When each engine's last operation ended.
    free: [Instant; 3],
    /// Whether each mark is timed, and when it was reached.
    pub(super) marks: HashMap<usize, (bool, Option<Instant>)>,
}

impl Streams {
    pub(super) fn new(spec: &TestSpec) -> Self {
        Self {
            spec: spec.clone(),
            dice: Dice(spec.seed),
            lanes: Vec::new(),
            turns: [None; 3],
            free: [Instant::now(); 3],
            marks: HashMap::new(),
        }
    }

    pub(super) fn add_lane(&mut self, urgent: bool) {
        self.lanes.push(Lane { urgent, queue: VecDeque::new(), free: Instant::now() });
    }

    pub(super) fn is_urgent(&self, lane: usize) -> bool {
        self.lanes[lane].urgent
    }

    /// How many operations each lane has.
    pub(super) fn depths(&self) -> impl Iterator<Item = usize> {
        self.lanes.iter().map(|lane| lane.queue.len())
    }

    pub(super) fn busy(&self) -> usize {
        self.depths().filter(|&depth| depth > 0).count()
    }

    /// Whether a copy that has not ended uses the block at `range`.
    pub(super) fn uses(&self, range: &Range<usize>) -> bool {
        self.lanes.iter().flat_map(|lane| &lane.queue).any(|queued| queued.work.starts_in(range))
    }

    pub(super) fn push(&mut self, lane: usize, work: Work) {
        let delay = self.spec.jitter.mul_f64(self.dice.below(1024) as f64 / 1024.0);
        let (work, added) = (Arc::new(work), Instant::now());
        self.lanes[lane].queue.push_back(Queued { work, added, delay, marks: Vec::new() });
    }

    pub(super) fn mark(&mut self, lane: usize, mark: usize, timed: bool) {
        let last = self.lanes[lane].queue.back_mut();
        self.marks.insert(mark, (timed, last.is_none().then(Instant::now)));
        if let Some(last) = last {
            last.marks.push(mark);
        }
    }

    /// Starts the model's clock again after a pause.
    pub(super) fn resume(&mut self) {
        self.free = [Instant::now(); 3];
    }

    pub(super) fn clear(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.queue.clear());
        self.turns = [None; 3];
    }

    pub(super) fn next(&mut self, now: Instant) -> Next {
        loop {
            let soonest = self.turns.into_iter().flatten().min_by_key(|turn| turn.due);
            if let Some(turn) = soonest.filter(|turn| turn.due <= now) {
                return Next::Run(turn, self.lanes[turn.lane].queue[0].work.clone());
            }
            let waiting = self.lanes.iter().enumerate().filter_map(|(number, lane)| {
                let (engine, from) = lane.wants()?;
                self.turns[engine].is_none().then_some((number, engine, from))
            });
            let ready = waiting.clone().filter(|&(_, _, from)| from <= now);
            let chosen =
                ready.max_by_key(|&(lane, ..)| (self.lanes[lane].urgent, self.dice.roll()));
            let Some((lane, engine, from)) = chosen else {
                let times = waiting.map(|(_, _, from)| from).chain(soonest.map(|turn| turn.due));
                return times.min().map_or(Next::Idle, Next::Until);
            };
            // The start may be past, so that a late wake-up does not slow the modelled device.
            let start = from.max(self.free[engine]);
            let due = start + self.lanes[lane].queue[0].work.cost(&self.spec);
            self.turns[engine] = Some(Turn { lane, engine, start, due });
        }
    }

    /// Ends an operation that the host began to carry out at `began`.
    pub(super) fn finish(&mut self, Turn { lane, engine, start, due }: Turn, began: Instant) {
        let end = if due == start { Instant::now() } else { due.max(start + began.elapsed()) };
        (self.turns[engine], self.free[engine], self.lanes[lane].free) = (None, end, end);
        for mark in self.lanes[lane].queue.pop_front().into_iter().flat_map(|done| done.marks) {
            self.marks.entry(mark).and_modify(|(_, reached)| *reached = Some(end));
        }
    }
}
