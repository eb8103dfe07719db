//! How a job ends, for the threads of one process.

use crate::Error;
use imbrex_team::Bell;
use imbrex_trace::Track;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// How long a failed job waits for handlers to return before it ends the process.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Job {
    pub(super) origin: Instant,
    /// Ends every process of the job with a status, if there are several.
    pub(super) abort: Option<fn(i32) -> !>,
    workers: usize,
    /// Those of the workers and the communication threads.
    bells: Vec<Arc<Bell>>,
    halted: AtomicBool,
    failure: OnceLock<Error>,
    /// How many workers have left.
    left: Mutex<usize>,
    leaving: Condvar,
    /// What the workers that have left recorded.
    tracks: Mutex<Vec<Track>>,
    /// Has the listener take `SIGTERM` for a warning.
    pub(super) catch_termination: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Job {
    pub(super) fn new(
        origin: Instant,
        abort: Option<fn(i32) -> !>,
        workers: usize,
        bells: Vec<Arc<Bell>>,
    ) -> Arc<Self> {
        let (halted, failure, left, leaving, tracks, catch_termination) = Default::default();
        Arc::new(Self {
            origin,
            abort,
            workers,
            bells,
            halted,
            failure,
            left,
            leaving,
            tracks,
            catch_termination,
        })
    }

    #[inline]
    pub(super) fn is_halted(&self) -> bool {
        self.halted.load(Ordering::Acquire)
    }

    /// Makes every worker of this process leave after its current turn.
    pub(super) fn halt(&self) {
        self.halted.store(true, Ordering::Release);
        for bell in &self.bells {
            bell.ring();
        }
    }

    /// Keeps `error` if it is the first, and says whether it was.
    pub(super) fn record(&self, error: &Error) -> bool {
        self.failure.set(error.clone()).is_ok()
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.failure.get().cloned()
    }

    pub(super) fn keep(&self, track: Track) {
        self.tracks.lock().unwrap_or_else(PoisonError::into_inner).push(track);
    }

    /// The tracks of this process, in order.
    pub(super) fn take_tracks(&self) -> Vec<Track> {
        let mut tracks =
            std::mem::take(&mut *self.tracks.lock().unwrap_or_else(PoisonError::into_inner));
        tracks.sort_by_key(|track| track.worker);
        tracks
    }

    /// Counts `workers` out. After a failure it waits for the others, and ends the process if one
    /// is stuck in a handler, since a thread cannot be stopped from outside.
    pub(super) fn leave(&self, workers: usize) {
        let mut left = self.left.lock().unwrap_or_else(PoisonError::into_inner);
        *left += workers;
        self.leaving.notify_all();
        let Some(error) = self.failure.get() else { return };
        let waited = self.leaving.wait_timeout_while(left, PATIENCE, |left| *left < self.workers);
        // The lock is kept, so that only one thread reports.
        let (_left, outcome) = waited.unwrap_or_else(PoisonError::into_inner);
        if outcome.timed_out() {
            error.report();
            std::process::exit(error.status().into());
        }
    }
}
