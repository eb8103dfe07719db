//! Deciding, loop by loop, between a plain call, the team's members, and the whole rank.

use std::cell::{RefCell, RefMut};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::board::{Herald, Notice, Poster, Stint};
use crate::chunks::{Chunks, Schedule};
use crate::costs::{Cost, Costs, Site};
use crate::hall::{Group, Hall};
use crate::host::on_top_of;
use crate::mode::Mode;

// Lengths of time here are the nanoseconds that one thread would need.

/// Below this, a loop ends before a spinning member of the group could have joined it.
const WORTH_DEALING: f32 = 1500.0;
/// Below this, a guest's cold cache and the wait for it cost more than it saves.
const WORTH_OFFERING: f32 = 2.0 * SHORTEST_PIECE;
/// The guess for a site that has never been timed. It is offered, as it may run only once.
const UNKNOWN: f32 = 1e6;
const SHORTEST_PIECE: f32 = 8e3;
/// A guest cannot read its mail during a piece.
const LONGEST_PIECE: f32 = 500e3;
const PIECES_PER_THREAD: usize = 8;
const MAX_PIECES: usize = 1 << 16;
/// What claiming a chunk costs. A short loop in many chunks must not pass for a long one.
const CLAIM: Duration = Duration::from_nanos(100);

/// The leader's side of sharing.
pub(crate) struct Router {
    hall: Arc<Hall>,
    team: usize,
    /// Borrowed while a loop is on the board.
    poster: RefCell<Poster>,
    /// Only where teams help each other.
    costs: Option<Costs>,
}

/// The size of a loop.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    /// What it can be cut into.
    pub(crate) rows: usize,
    /// What its time grows with.
    pub(crate) items: usize,
}

pub(crate) enum Route<'a> {
    /// The caller runs the loop, and keeps this until it has.
    Plain(Option<Stopwatch<'a>>),
    Shared(Post<'a>),
}

/// Teaches a site how long it lived.
pub(crate) struct Stopwatch<'a>(&'a Cost, usize, Instant);

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        self.0.learn(self.1 as f32, self.2.elapsed());
    }
}

impl Router {
    pub(crate) fn new(hall: Arc<Hall>, team: usize, poster: Poster) -> Router {
        let costs = hall.is_shared().then(Costs::new);
        Router { hall, team, poster: RefCell::new(poster), costs }
    }

    /// For a loop of two rows or more, on a thread that is not alone in its rank.
    pub(crate) fn route(&self, site: Site, chunks: Chunks, extent: Extent) -> Route<'_> {
        let (hall, team) = (&*self.hall, self.team);
        let mode = hall.mode();
        if mode == Mode::ALONE {
            return Route::Plain(None);
        }
        let Ok(poster) = self.poster.try_borrow_mut() else { return Route::Plain(None) };
        let cost = self.costs.as_ref().map(|costs| costs.at(site));
        let nanos = cost.map_or(0.0, |cost| cost.estimate(extent.items).unwrap_or(UNKNOWN));
        let long = nanos >= WORTH_OFFERING;
        let cost = cost.filter(|cost| cost.is_due(long));

        let group = (nanos >= WORTH_DEALING).then(|| hall.group(mode, team)).flatten();
        let group = group.filter(|group| group.holder() == Some(team));
        let members = group.map_or(hall.spread(), |group| group.width);
        let plain = || Route::Plain(cost.map(|cost| Stopwatch(cost, extent.items, Instant::now())));
        if members == 1 && !long {
            return plain();
        }
        let (threads, pieces) =
            if long { (hall.threads(), pieces(nanos, hall.threads())) } else { (members, members) };
        let schedule = Schedule::new(chunks, extent.rows, members, threads, pieces);
        if schedule.count() == 1 {
            return plain();
        }
        let offered = long && schedule.count() > members;
        let call = Call { hall, team, group, members: schedule.members(), offered };
        Route::Shared(Post { poster, schedule, call, cost, extent })
    }

    /// Calls `work` in the rayon pool that the rank's schedulers share.
    ///
    /// Idle schedulers look for jobs only while some run is open. A long one opens at once. Any
    /// other opens only if it comes to wait for another thread, as `rayon::broadcast` does: the job
    /// beneath it then runs, on this thread before it blocks or on a thief, and wakes everybody.
    pub(crate) fn run_in_commons<R>(&self, site: Site, work: impl FnOnce() -> R) -> R {
        let run = Run { hall: &self.hall, open: AtomicBool::new(false) };
        let costs = self.costs.as_ref().filter(|_| self.hall.mode() != Mode::ALONE);
        let cost = costs.map(|costs| costs.at(site));
        let long = cost.is_some_and(|cost| cost.estimate(1).unwrap_or(UNKNOWN) >= WORTH_OFFERING);
        if long {
            run.open();
            self.hall.rouse_guests(self.team);
            if let Some(group) = self.hall.group(self.hall.mode(), self.team) {
                self.hall.rouse(group.first..group.first + group.width, usize::MAX);
            }
        }
        let ended = AtomicBool::new(false);
        let summon = || {
            if !ended.load(Relaxed) {
                run.open();
                run.hall.ring_all();
            }
        };
        on_top_of(summon, || {
            let cost = cost.filter(|cost| cost.is_due(long));
            let _stopwatch = cost.map(|cost| Stopwatch(cost, 1, Instant::now()));
            let result = work();
            ended.store(true, Relaxed);
            result
        })
    }
}

/// How finely to cut a long loop, so that whoever falls idle during it still finds a piece.
fn pieces(nanos: f32, threads: usize) -> usize {
    let balanced = ((nanos / SHORTEST_PIECE) as usize).min(PIECES_PER_THREAD * threads);
    balanced.max((nanos / LONGEST_PIECE) as usize).min(MAX_PIECES)
}

/// One call of `Team::run`, counted among the open ones at most once.
struct Run<'a> {
    hall: &'a Hall,
    open: AtomicBool,
}

impl Run<'_> {
    fn open(&self) {
        if !self.open.swap(true, Relaxed) {
            self.hall.open_runs.fetch_add(1, Relaxed);
        }
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        if *self.open.get_mut() {
            self.hall.open_runs.fetch_sub(1, Relaxed);
        }
    }
}

/// Who is told about a loop.
struct Call<'a> {
    hall: &'a Hall,
    team: usize,
    /// Where the members come from, unless they are the team's own threads.
    group: Option<Group<'a>>,
    members: usize,
    offered: bool,
}

impl Herald for Call<'_> {
    fn open(&self) {
        let Call { hall, team, group, members, offered } = *self;
        if offered {
            hall.set_offer(team, true);
        }
        if members > 1 {
            let core = |n| group.map_or(team * hall.spread() + n, |group| group.worker(team, n));
            hall.rouse((1..members).map(core), usize::MAX);
        }
        if offered {
            hall.rouse_guests(team);
        }
    }

    fn close(&self) {
        if self.offered {
            self.hall.set_offer(self.team, false);
        }
    }
}

/// The right to share one loop.
pub(crate) struct Post<'a> {
    poster: RefMut<'a, Poster>,
    schedule: Schedule,
    call: Call<'a>,
    /// Set if this loop is timed.
    cost: Option<&'a Cost>,
    extent: Extent,
}

impl Post<'_> {
    pub(crate) fn ranges(self, body: impl Fn(Range<usize>) + Sync) {
        self.with(|poster, notice| poster.post(notice, body));
    }

    pub(crate) fn rows<T: Send>(
        self,
        data: &mut [T],
        row_len: usize,
        body: impl Fn(usize, &mut [T]) + Sync,
    ) {
        self.with(|poster, notice| poster.post_rows(notice, data, row_len, body));
    }

    fn with(mut self, post: impl FnOnce(&mut Poster, &Notice) -> Stint) {
        let timed = self.cost.is_some();
        let own =
            post(&mut self.poster, &Notice { schedule: self.schedule, herald: &self.call, timed });
        if let Some(cost) = self.cost {
            let items = self.extent.items as f32 * (own.rows as f32 / self.extent.rows as f32);
            cost.learn(items, own.took.saturating_sub(CLAIM * own.chunks as u32));
        }
    }
}

#[cfg(all(test, loom))]
pub(crate) mod loom_tests {
    use super::*;
    use crate::sync::atomic::AtomicBool;

    /// Posts two chunks from team 0. The poster's sleeps until the other has run, so a wake-up
    /// that is lost shows as a deadlock.
    pub(crate) fn post_and_need_help(
        hall: &Hall,
        poster: &mut Poster,
        members: usize,
        offered: bool,
        on_help: impl Fn() + Sync,
    ) {
        let call = Call { hall, team: 0, group: hall.group(hall.mode(), 0), members, offered };
        let schedule = Schedule::new(Chunks::Static, 2, members, 2, 2);
        let (helped, bell) = (AtomicBool::new(false), crate::Bell::new());
        poster.post(&Notice { schedule, herald: &call, timed: false }, |rows| {
            if rows.start == 0 {
                bell.wait(false, || helped.load(Relaxed));
            } else {
                on_help();
                helped.store(true, Relaxed);
                bell.ring();
            }
        });
    }
}
