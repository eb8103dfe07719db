//! The limit on what a rank has staged, and who waits or skips because of it.

use super::{HEAD, Post, Word};
use imbrex_core::Allowance;
use std::collections::BTreeMap;
use std::task::Waker;
use std::time::{Duration, Instant};

/// How many steps a rank remembers having taken or skipped.
const REMEMBERED: usize = 1024;

pub(crate) enum Admission {
    /// The bytes are now in the backlog, and must be offered.
    Granted,
    Skipped,
    /// With the number of its place in the queue.
    Queued(u64),
}

pub(super) struct Backlog {
    limit: usize,
    held: usize,
    peak: usize,
    /// Who waits, and for how many bytes, by step and place.
    queue: BTreeMap<(u64, u64), (usize, Waker)>,
    places: u64,
    waiting_since: Option<Instant>,
    waited: Duration,
    /// If steps may be skipped: the bytes of each so far, or `None` if it is skipped.
    steps: BTreeMap<u64, Option<usize>>,
    /// Staging into fresh memory would take several times as long.
    _reuse: Allowance,
}

impl Backlog {
    pub(super) fn new(limit: usize) -> Self {
        let (held, peak, queue, places, waiting_since, waited, steps) = Default::default();
        let _reuse = Allowance::new(limit.min(1 << 40));
        Self { limit, held, peak, queue, places, waiting_since, waited, steps, _reuse }
    }

    pub(super) fn held(&self) -> usize {
        self.held
    }

    /// An empty backlog takes anything, or one large chunk would wait for ever.
    fn fits(&self, held: usize, bytes: usize) -> bool {
        held == 0 || bytes == 0 || held.saturating_add(bytes) <= self.limit
    }

    pub(super) fn release(&mut self, bytes: usize) {
        self.held -= bytes;
        self.wake();
    }

    /// Wakes those that there is room for, oldest step first. They stay queued until they come.
    fn wake(&self) {
        let mut held = self.held;
        for (bytes, waker) in self.queue.values() {
            if !self.fits(held, *bytes) {
                break;
            }
            held += bytes;
            waker.wake_by_ref();
        }
    }

    /// Whether `step` is to be dropped rather than take `bytes` more.
    fn is_too_much(&self, step: u64, bytes: usize) -> bool {
        // A step that is begun and then dropped wastes the disk's time, so ask for all of it at once.
        let whole = || self.steps.values().rev().find_map(|&bytes| bytes).unwrap_or(0).max(bytes);
        let is_newest = self.steps.last_key_value().is_none_or(|(&newest, _)| step >= newest);
        match self.steps.get(&step) {
            None => !self.fits(self.held, whole()),
            // A step that is too large by itself must wait for itself.
            Some(Some(own)) => is_newest && self.held > *own && !self.fits(self.held, bytes),
            Some(None) => true,
        }
    }

    /// Notes that `step` is skipped, and says whether that is news.
    pub(super) fn skip(&mut self, step: u64) -> bool {
        let waiters = self.queue.range((step, 0)..=(step, u64::MAX));
        waiters.for_each(|(_, (_, waker))| waker.wake_by_ref());
        self.steps.insert(step, None) != Some(None)
    }

    pub(super) fn report(&self) -> (u64, Duration) {
        (self.peak as u64, self.waited)
    }
}

impl Post {
    /// Asks for room for `bytes` of `step`. Without a waker, they are taken even beyond the limit.
    pub(crate) fn admit(
        &mut self,
        step: u64,
        bytes: usize,
        place: Option<u64>,
        waker: Option<&Waker>,
    ) -> Admission {
        let backlog = &mut self.backlog;
        if self.setup.skips {
            while backlog.steps.len() > REMEMBERED {
                backlog.steps.pop_first();
            }
            if backlog.is_too_much(step, bytes) {
                self.words.extend(backlog.skip(step).then_some((HEAD, Word::Skip { step })));
                return Admission::Skipped;
            }
            backlog.steps.entry(step).or_insert(Some(0));
        }
        if let Some(waker) = waker.filter(|_| !backlog.fits(backlog.held, bytes)) {
            backlog.places += 1;
            let place = place.unwrap_or(backlog.places);
            backlog.queue.insert((step, place), (bytes, waker.clone()));
            backlog.waiting_since.get_or_insert_with(Instant::now);
            return Admission::Queued(place);
        }
        backlog.held += bytes;
        backlog.peak = backlog.peak.max(backlog.held);
        if let Some(Some(own)) = backlog.steps.get_mut(&step) {
            *own += bytes;
        }
        Admission::Granted
    }

    pub(crate) fn leave_queue(&mut self, step: u64, place: u64) {
        let backlog = &mut self.backlog;
        backlog.queue.remove(&(step, place));
        if let Some(since) = backlog.waiting_since.take_if(|_| backlog.queue.is_empty()) {
            // Its size in a report would change the simulator's timing.
            backlog.waited +=
                if self.tools.is_simulated { Duration::ZERO } else { since.elapsed() };
        }
        // It may have been woken for room that it did not take.
        if backlog.held == 0 {
            backlog.wake();
        }
    }
}
