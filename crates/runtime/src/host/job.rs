//! How a job ends, for the threads of one process.

use crate::Error;
use crate::worker::Mailbox;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// How long a failed job waits for handlers to return before it ends the process.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Job {
    pub(super) origin: Instant,
    /// Ends every process of the job with a status, if there are several.
    pub(super) abort: Option<fn(i32) -> !>,
    mailboxes: Vec<Arc<Mailbox>>,
    halted: AtomicBool,
    failure: OnceLock<Error>,
    /// How many workers have left.
    left: Mutex<usize>,
    leaving: Condvar,
}

impl Job {
    pub(super) fn new(
        origin: Instant,
        abort: Option<fn(i32) -> !>,
        mailboxes: Vec<Arc<Mailbox>>,
    ) -> Arc<Self> {
        let (halted, failure, left, leaving) = Default::default();
        Arc::new(Self { origin, abort, mailboxes, halted, failure, left, leaving })
    }

    #[inline]
    pub(super) fn is_halted(&self) -> bool {
        self.halted.load(Ordering::Acquire)
    }

    /// Makes every worker of this process leave after its current turn.
    pub(super) fn halt(&self) {
        self.halted.store(true, Ordering::Release);
        for mailbox in &self.mailboxes {
            mailbox.bell.ring();
        }
    }

    /// Keeps `error` if it is the first, and says whether it was.
    pub(super) fn record(&self, error: &Error) -> bool {
        self.failure.set(error.clone()).is_ok()
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.failure.get().cloned()
    }

    /// Counts `workers` out. After a failure it waits for the others, and ends the process if one
    /// is stuck in a handler, since a thread cannot be stopped from outside.
    pub(super) fn leave(&self, workers: usize) {
        let mut left = self.left.lock().unwrap_or_else(PoisonError::into_inner);
        *left += workers;
        self.leaving.notify_all();
        let Some(error) = self.failure.get() else { return };
        let waited =
            self.leaving.wait_timeout_while(left, PATIENCE, |left| *left < self.mailboxes.len());
        // The lock is kept, so that only one thread reports.
        let (_left, outcome) = waited.unwrap_or_else(PoisonError::into_inner);
        if outcome.timed_out() {
            error.report();
            std::process::exit(error.status().into());
        }
    }
}
