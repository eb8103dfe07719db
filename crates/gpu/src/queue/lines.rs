//! The requests that have not begun, and which of them make the next batch.

use crate::call::{Extent, Manner};
use crate::request::Request;
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

/// A batch closes at this many bytes, so that one batch's copies overlap another's kernel.
const FULL: usize = 2 << 20;
/// One batch in this many is the oldest, whatever its priority.
const PATIENCE: u64 = 64;
/// Every request of a launch gets the threads of the largest. A batch closes before more than half,
/// and more than this many, would be idle.
const IDLE_THREADS: u128 = 1 << 20;

/// A line is patient if its timeout is too long to be waited out in every step.
const PATIENT: Duration = Duration::from_micros(200);

/// A request, with its number in the order of arrival and the time of that.
pub(super) struct Entry {
    number: u64,
    since: Instant,
    /// Whether its batch has closed. It then waits for no other, even if that batch is cut up.
    is_due: bool,
    pub(super) request: Request,
}

#[derive(Default)]
struct Line {
    entries: VecDeque<Entry>,
    bytes: usize,
}

/// What the requests of a batch have in common. It sorts by priority first.
type Key = (Manner, Option<usize>);

pub(super) struct Lines {
    gpu: u64,
    /// None is empty.
    lines: BTreeMap<Key, Line>,
    /// How many requests of a patient line's unclosed batch have come. Some may have gone ahead.
    gathered: BTreeMap<Key, usize>,
    /// Requests whose turn at a store has not come, by that store and their number.
    blocked: BTreeMap<(usize, u64), Entry>,
    arrivals: u64,
    batches: u64,
}

impl Lines {
    pub(super) fn new(gpu: u64) -> Self {
        let (lines, gathered, blocked) = Default::default();
        Self { gpu, lines, gathered, blocked, arrivals: 0, batches: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.blocked.is_empty()
    }

    pub(super) fn add(&mut self, request: Request, now: Instant) {
        self.arrivals += 1;
        let (key, mut is_due) = ((request.manner, request.work.kernel()), false);
        if key.0.timeout > PATIENT {
            let gathered = self.gathered.remove(&key).unwrap_or(0) + 1;
            is_due = gathered == key.0.count;
            if !is_due {
                self.gathered.insert(key, gathered);
            } else if let Some(line) = self.lines.get_mut(&key) {
                let open = line.entries.iter_mut().rev().take_while(|entry| !entry.is_due);
                open.for_each(|entry| entry.is_due = true);
            }
        }
        self.admit(Entry { number: self.arrivals, since: now, is_due, request });
    }

    /// Returns the entry unless it must wait.
    fn unless_blocked(&mut self, entry: Entry) -> Option<Entry> {
        let Some(claim) = entry.request.claims.iter().find(|claim| claim.must_wait(self.gpu))
        else {
            return Some(entry);
        };
        self.blocked.insert((claim.key(), entry.number), entry);
        None
    }

    /// Puts an entry in its place, by the order of arrival.
    pub(super) fn admit(&mut self, entry: Entry) {
        let Some(entry) = self.unless_blocked(entry) else { return };
        let key = (entry.request.manner, entry.request.work.kernel());
        let line = self.lines.entry(key).or_default();
        line.bytes += entry.request.bytes;
        match line.entries.back() {
            Some(last) if last.number > entry.number => {
                let place = line.entries.partition_point(|other| other.number < entry.number);
                line.entries.insert(place, entry);
            }
            _ => line.entries.push_back(entry),
        }
    }

    /// Looks again at those that wait for `store`, where a turn has ended.
    pub(super) fn unblock(&mut self, store: usize) {
        while let Some((&key, entry)) = self.blocked.range((store, 0)..=(store, u64::MAX)).next() {
            let mut claims = entry.request.claims.iter();
            if claims.any(|claim| claim.key() == store && claim.must_wait(self.gpu)) {
                return;
            }
            let entry = self.blocked.remove(&key).expect("it was just found");
            self.admit(entry);
        }
    }

    /// How long each line has yet to wait to fill, and the number of its first request.
    fn waits(&self, now: Instant) -> impl Iterator<Item = (Key, Duration, u64)> {
        self.lines.iter().map(move |(&key, line)| {
            let (first, manner) = (&line.entries[0], key.0);
            let is_full = first.is_due || line.entries.len() >= manner.count || line.bytes >= FULL;
            let left = manner.timeout.saturating_sub(now.saturating_duration_since(first.since));
            (key, if is_full { Duration::ZERO } else { left }, first.number)
        })
    }

    /// How long it is until another line has waited enough.
    pub(super) fn next_timeout(&self, now: Instant) -> Option<Duration> {
        self.waits(now).map(|(_, left, _)| left).filter(|left| !left.is_zero()).min()
    }

    /// The next batch, if a line is due that `has_stream` is true of. It may be empty.
    pub(super) fn take(
        &mut self,
        now: Instant,
        is_hurried: bool,
        has_stream: impl Fn(Manner) -> bool,
    ) -> Option<Vec<Entry>> {
        let is_fair = self.batches % PATIENCE == PATIENCE - 1;
        let due = self.waits(now).filter(|(_, left, _)| is_hurried || left.is_zero());
        let (key, ..) = due
            .filter(|(key, ..)| has_stream(key.0))
            .min_by_key(|(key, _, first)| ((!is_fair).then_some(key.0.priority), *first))?;

        let mut line = self.lines.remove(&key)?;
        let waited = now.saturating_duration_since(line.entries[0].since);
        if !line.entries[0].is_due && (is_hurried || waited >= key.0.timeout) {
            self.gathered.remove(&key);
            line.entries.iter_mut().take(key.0.count).for_each(|entry| entry.is_due = true);
        }
        let mut batch = Vec::with_capacity(line.entries.len().min(key.0.count));
        let (mut bytes, mut items, mut most) = (0, 0, Extent { rows: 0, cols: 0 });
        while let Some(next) = line.entries.front().filter(|_| batch.len() < key.0.count) {
            let (extent, size) = (next.request.work.extent(), next.request.bytes);
            most = Extent { rows: most.rows.max(extent.rows), cols: most.cols.max(extent.cols) };
            (bytes, items) = (bytes + size, items + extent.items() as u128);
            let threads = most.items() as u128 * (batch.len() + 1) as u128;
            if !batch.is_empty()
                && (bytes > FULL || threads > (2 * items).max(items + IDLE_THREADS))
            {
                break;
            }
            line.bytes -= size;
            // Another batch may have begun to fill one of its twins.
            batch.extend(line.entries.pop_front().and_then(|entry| self.unless_blocked(entry)));
        }
        if !line.entries.is_empty() {
            self.lines.insert(key, line);
        }
        Some(batch)
    }

    /// Counts a batch that has begun.
    pub(super) fn count_batch(&mut self) {
        self.batches += 1;
    }
}
