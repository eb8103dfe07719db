//! What helpers do: run chunks from the board, run rayon's jobs when asked, and otherwise sleep.
//!
//! Whatever a helper waits for is published before its bell is rung, so none oversleeps. The
//! exception is a new rayon job, of which rayon tells only threads that sleep in its own loop.
//! While such jobs may come, an idle helper naps instead.

use std::sync::Arc;
use std::time::Duration;

use crate::board::Board;
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::sync::spin;

const NAP: Duration = Duration::from_micros(200);

pub(crate) struct Crew {
    board: Arc<Board>,
    /// Set while the leader is inside `Team::run`. It guards no data.
    stealing: AtomicBool,
    dismissed: AtomicBool,
}

impl Crew {
    pub(crate) fn new(board: Arc<Board>) -> Crew {
        Crew { board, stealing: AtomicBool::new(false), dismissed: AtomicBool::new(false) }
    }

    /// A helper's whole life.
    pub(crate) fn serve(&self, member: usize) {
        let dismissed = || self.dismissed.load(Ordering::Relaxed);
        let stealing = || self.stealing.load(Ordering::Relaxed);
        while !dismissed() {
            if self.board.has_chunk(member) {
                self.board.help(member);
            } else if stealing() {
                self.steal(member, || self.board.has_chunk(member) || !stealing());
            } else {
                let called = || self.board.has_chunk(member) || stealing() || dismissed();
                self.board.wait(member, called);
            }
        }
    }

    /// Returns after one rayon job, or when `called_off`.
    fn steal(&self, member: usize, called_off: impl Fn() -> bool) {
        let done = || rayon::yield_now() == Some(rayon::Yield::Executed) || called_off();
        if !spin(self.board.is_crowded(), done) {
            while !done() {
                self.board.bell(member).sleep(Some(NAP), &called_off);
            }
        }
    }

    /// Has the helpers take rayon's jobs while `work` runs on the leader.
    pub(crate) fn with_stealing<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore<'a>(&'a AtomicBool, bool);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.store(self.1, Ordering::Relaxed);
            }
        }
        let _restore = Restore(&self.stealing, self.stealing.swap(true, Ordering::Relaxed));
        self.ring_all();
        work()
    }

    pub(crate) fn dismiss(&self) {
        self.dismissed.store(true, Ordering::Relaxed);
        self.ring_all();
    }

    fn ring_all(&self) {
        for member in 1..self.board.size() {
            self.board.bell(member).ring();
        }
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;
    use crate::board::Poster;

    /// The leader's chunk sleeps until the other has run, so only a woken helper can end the loop.
    #[test]
    fn a_sleeping_helper_wakes_for_a_chunk_and_for_dismissal() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(|| {
            let mut poster = Poster::new(2, false);
            let board = poster.board().clone();
            let crew = Arc::new(Crew::new(board.clone()));
            let theirs = crew.clone();
            let helper = loom::thread::spawn(move || theirs.serve(1));
            let helped = AtomicBool::new(false);
            poster.post(2, |chunk| match chunk {
                0 => board.wait(0, || helped.load(Ordering::Relaxed)),
                _ => helped.store(true, Ordering::Relaxed),
            });
            crew.dismiss();
            helper.join().unwrap();
        });
    }
}
