//! The record of who worked when on a team's loops.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// The most records that wait to be taken from one team. Later ones are dropped.
const MAX_RECORDS: usize = 16_384;
/// A thread that is back on the same loop within this many nanoseconds never really left.
const GAP: u64 = 20_000;
/// How many records back to look for that thread's last one.
const LOOK_BACK: usize = 128;

/// A stretch of time that one thread spent on one shared loop, or on rayon's jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work {
    /// The thread, as `worker * spread + member` within the rank.
    pub core: u32,
    /// When it began, in nanoseconds since the guild's origin.
    pub begin: u64,
    /// When it ended, likewise.
    pub end: u64,
}

pub(crate) struct Log {
    origin: Instant,
    records: Mutex<Records>,
}

#[derive(Default)]
struct Records {
    all: Vec<Work>,
    /// Those before this belong to loops that have ended.
    sealed: usize,
}

impl Log {
    pub(crate) fn new(origin: Instant) -> Log {
        Log { origin, records: Mutex::default() }
    }

    fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn add(&self, core: usize, begin: Instant, end: Instant) {
        let since = |at: Instant| at.saturating_duration_since(self.origin).as_nanos() as u64;
        let work = Work { core: core as u32, begin: since(begin), end: since(end) };
        let Records { all, sealed } = &mut *self.records();
        let last = all[*sealed..].iter_mut().rev().take(LOOK_BACK).find(|w| w.core == work.core);
        if let Some(last) = last.filter(|last| work.begin < last.end + GAP) {
            (last.begin, last.end) = (last.begin.min(work.begin), last.end.max(work.end));
        } else if all.len() < MAX_RECORDS {
            all.push(work);
        }
    }

    /// Keeps what comes next apart from what has been.
    pub(crate) fn seal(&self) {
        let mut records = self.records();
        records.sealed = records.all.len();
    }

    pub(crate) fn take(&self, into: &mut Vec<Work>) {
        let mut records = self.records();
        into.append(&mut records.all);
        records.sealed = 0;
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn stretches_join_only_within_a_loop_and_memory_is_bounded() {
        let origin = Instant::now();
        let (log, mut taken) = (Log::new(origin), Vec::new());
        let at = |micros| origin + Duration::from_micros(micros);
        for (core, begin, end) in [(1, 0, 50), (2, 1, 9), (1, 51, 90), (2, 70, 80)] {
            log.add(core, at(begin), at(end));
        }
        log.seal();
        log.add(1, at(91), at(95));
        log.take(&mut taken);
        let micros: Vec<_> = taken.iter().map(|w| (w.core, w.begin / 1000, w.end / 1000)).collect();
        assert_eq!(micros, [(1, 0, 90), (2, 1, 9), (2, 70, 80), (1, 91, 95)]);

        (0..20_000).for_each(|n| log.add(0, at(n * 100), at(n * 100 + 1)));
        taken.clear();
        log.take(&mut taken);
        assert_eq!(taken.len(), MAX_RECORDS);
    }
}
