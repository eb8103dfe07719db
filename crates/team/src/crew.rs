//! What helpers do: run chunks from the board, run rayon's jobs when asked, work for other teams
//! while their own is idle, and otherwise sleep.
//!
//! Whatever a helper waits for is published before its bell is rung, so none oversleeps. The
//! exception is a new rayon job, of which rayon tells only threads that sleep in its own loop.
//! While such jobs may come, an idle helper naps instead.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::board::Visitor;
use crate::hall::Hall;
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::sync::spin;

pub(crate) const NAP: Duration = Duration::from_micros(200);

pub(crate) struct Crew {
    hall: Arc<Hall>,
    team: usize,
    /// Set while the leader is inside `Team::run`. It guards no data.
    stealing: AtomicBool,
    dismissed: AtomicBool,
}

impl Crew {
    pub(crate) fn new(hall: Arc<Hall>, team: usize) -> Crew {
        Crew { hall, team, stealing: AtomicBool::new(false), dismissed: AtomicBool::new(false) }
    }

    /// The team's threads, numbered within the rank.
    fn cores(&self) -> Range<usize> {
        self.team * self.hall.spread()..(self.team + 1) * self.hall.spread()
    }

    /// A helper's whole life.
    pub(crate) fn serve(&self, member: usize) {
        let (hall, core) = (&*self.hall, self.cores().start + member);
        let (board, shared) = (hall.board(self.team), hall.is_shared());
        let dismissed = || self.dismissed.load(Ordering::Relaxed);
        let stealing = || self.stealing.load(Ordering::Relaxed);
        let offer = || (shared && hall.is_idle(self.team)).then(|| hall.find_offer(self.team))?;
        while !dismissed() {
            if board.has_chunk(member) {
                board.help(Visitor { core, member: Some(member), limit: None });
            } else if stealing() {
                self.steal(core, || board.has_chunk(member) || !stealing());
            } else if let Some(team) = offer() {
                hall.visit(team, core);
            } else {
                hall.take_roused(core);
                hall.bell(core).wait(hall.is_crowded(), || {
                    let own = board.has_chunk(member) || stealing() || dismissed();
                    own || hall.is_roused(core) || offer().is_some()
                });
            }
        }
    }

    /// Returns after one rayon job, or when `called_off`.
    fn steal(&self, core: usize, called_off: impl Fn() -> bool) {
        let done = || self.hall.steal(core) || called_off();
        if !spin(self.hall.is_crowded(), done) {
            while !done() {
                self.hall.bell(core).sleep(Some(NAP), &called_off);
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
        self.cores().skip(1).for_each(|core| _ = self.hall.bell(core).ring());
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;
    use crate::route::loom_tests::post_and_need_help;
    use crate::{Bell, Mode};

    /// Posts from team 0 while member 1 of `team` serves.
    fn check(teams: usize, team: usize) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(1);
        model.check(move || {
            let bells = (0..teams).map(|_| Arc::new(Bell::new())).collect();
            let (hall, mut posters) = Hall::new(bells, 2, false, vec![Mode::from_code(2)], None);
            let hall = Arc::new(hall);
            hall.set_idle(team, team > 0);
            let crew = Arc::new(Crew::new(hall.clone(), team));
            let theirs = crew.clone();
            let helper = loom::thread::spawn(move || theirs.serve(1));
            post_and_need_help(&hall, &mut posters[0], 2 - team, team > 0, || {
                // A guest that served on would add many interleavings, and no behaviour.
                if team > 0 {
                    crew.dismissed.store(true, Ordering::Relaxed);
                }
            });
            if team == 0 {
                crew.dismiss();
            }
            helper.join().unwrap();
        });
    }

    #[test]
    fn a_sleeping_helper_wakes_for_a_chunk_and_for_dismissal() {
        check(1, 0);
    }

    #[test]
    fn a_sleeping_helper_of_an_idle_team_wakes_for_an_offer() {
        check(2, 1);
    }
}
