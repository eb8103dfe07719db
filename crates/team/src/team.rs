//! The handle through which code spreads a loop over its team.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;
use std::panic::resume_unwind;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::board::Poster;
use crate::chunks::Chunks;
use crate::costs::Site;
use crate::crew::Crew;
use crate::fold::Tree;
use crate::hall::Hall;
use crate::host::Host;
use crate::route::{Extent, Route, Router};
use crate::seat::Place;

/// The threads over which one scheduler spreads its loops: itself, and `size() - 1` helpers.
///
/// Every method returns when all of the work is done, so the work may borrow local data. If a
/// piece of it panics, the others finish and the panic is raised in the caller. In a team of one,
/// each method is a plain call.
///
/// By default a loop is cut into one chunk per member. Loops of the same length give each member
/// the same chunk, which keeps data in that member's cache. The exception is a member that is late:
/// another takes its chunk. Chunks may therefore run one after another, and must not wait for each
/// other. [`with_chunks`](Team::with_chunks) cuts loops in other ways.
///
/// Under `IMBREX_SPREAD=auto`, and among several teams of two or more, idle
/// threads of the rank help too. Each call site's loops are timed now and then, and those that
/// would take one thread over 16 µs are cut finer and offered to all. So the number of chunks can
/// change from call to call: only [`fold`](Team::fold) promises the same parts every time.
///
/// The handle is cheap to clone, and stays on its scheduler's thread. A loop started from inside
/// another loop's chunk runs serially, and so does everything once the team has ended.
///
/// ```
/// # imbrex_team::alone(|team| {
/// // In an actor, `team` is `cx.team()`.
/// let width = 4;
/// let mut grid = vec![0.0; 3 * width];
/// team.for_rows(&mut grid, width, |first_row, rows| {
///     for (i, row) in rows.chunks_mut(width).enumerate() {
///         row.fill((first_row + i) as f64);
///     }
/// });
/// let sum = team.fold(0..grid.len(), |part| grid[part].iter().sum::<f64>(), |a, b| a + b);
/// assert_eq!(sum, Some(12.0));
/// # }).unwrap();
/// ```
#[derive(Clone)]
pub struct Team {
    inner: Rc<Inner>,
    chunks: Chunks,
}

struct Inner {
    /// One, once the team has ended.
    size: Cell<usize>,
    ended: Cell<bool>,
    /// Whether the other threads are the rank's other schedulers.
    adapts: bool,
    router: Router,
    place: Rc<Place>,
    crew: Arc<Crew>,
}

impl Team {
    pub(crate) fn new(hall: &Arc<Hall>, team: usize, poster: Poster, crew: Arc<Crew>) -> Team {
        let inner = Inner {
            size: Cell::new(if hall.adapts() { hall.threads() } else { hall.spread() }),
            ended: Cell::new(false),
            adapts: hall.adapts(),
            router: Router::new(hall.clone(), team, poster),
            place: Rc::new(Place::new(hall.clone(), team)),
            crew,
        };
        Team { inner: Rc::new(inner), chunks: Chunks::Static }
    }

    pub(crate) fn place(&self) -> &Rc<Place> {
        &self.inner.place
    }

    pub(crate) fn disband(&self) {
        self.inner.size.set(1);
        self.inner.ended.set(true);
        self.inner.place.withdraw();
        self.inner.crew.dismiss();
    }

    /// The number of threads in the team, the caller included.
    ///
    /// Under `IMBREX_SPREAD=auto` it is the number of schedulers in the rank,
    /// whatever the mode: the most threads that may work on one loop, of which only the caller is
    /// sure to.
    #[inline]
    pub fn size(&self) -> usize {
        self.inner.size.get()
    }

    /// The same team, cutting the loops of [`for_each`](Team::for_each),
    /// [`for_rows`](Team::for_rows), [`max_rows`](Team::max_rows) and [`fold`](Team::fold) in
    /// another way. A fold keeps its parts and its bits, and hands out several parts as one chunk.
    #[inline]
    #[must_use]
    pub fn with_chunks(&self, chunks: Chunks) -> Team {
        Team { inner: self.inner.clone(), chunks }
    }

    /// Calls `work`, and runs any rayon parallel iterator, `join` or `scope` in it on this team.
    ///
    /// rayon's global pool is never used. Helpers take rayon's jobs only during this call: outside
    /// it a parallel iterator may run serially. `rayon::broadcast` needs every member, so outside
    /// this call, or inside a loop's chunk, it would wait for ever. rayon's own float sums vary
    /// from run to run; [`fold`](Team::fold)'s do not.
    ///
    /// With a fixed spread, other teams never take these jobs. Under
    /// `IMBREX_SPREAD=auto` the rank's schedulers are one rayon pool, and idle
    /// ones take the jobs of calls that last over 16 µs, unless the mode is `alone`. As in any pool,
    /// a thread that waits for a job may run another's meanwhile, so hold no lock across this call
    /// that other actors' jobs take. A broadcast waits for every scheduler to end its turn.
    #[inline]
    #[track_caller]
    pub fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        if self.inner.ended.get() {
            run_without_team(work)
        } else if self.inner.adapts {
            self.inner.router.run_in_commons(Site::of(&work), work)
        } else if self.size() > 1 {
            self.inner.crew.with_stealing(work)
        } else {
            work()
        }
    }

    /// Cuts `range` into chunks, and calls `body` on each. No chunk is empty.
    #[inline]
    #[track_caller]
    pub fn for_each(&self, range: Range<usize>, body: impl Fn(Range<usize>) + Sync) {
        let start = range.start;
        match self.route(&body, self.chunks, range.len(), || range.len()) {
            Route::Shared(post) => post.ranges(|part| body(start + part.start..start + part.end)),
            Route::Plain(_) if range.is_empty() => {}
            Route::Plain(_stopwatch) => body(range),
        }
    }

    /// Cuts `data` into runs of whole rows, and calls `body` on each with the number of its first
    /// row. A row has `row_len` elements, though the last may be short. No run is empty.
    ///
    /// # Panics
    ///
    /// If `row_len` is zero and `data` is not empty.
    #[inline]
    #[track_caller]
    pub fn for_rows<T: Send>(
        &self,
        data: &mut [T],
        row_len: usize,
        body: impl Fn(usize, &mut [T]) + Sync,
    ) {
        if has_rows(data, row_len) {
            match self.route(&body, self.chunks, data.len(), || data.len().div_ceil(row_len)) {
                Route::Shared(post) => post.rows(data, row_len, body),
                Route::Plain(_stopwatch) => body(0, data),
            }
        }
    }

    /// As [`for_rows`](Team::for_rows), returning the largest value that `body` returned.
    ///
    /// The result is NaN if any value was, and negative infinity if there are no rows.
    #[inline]
    #[track_caller]
    pub fn max_rows<T: Send>(
        &self,
        data: &mut [T],
        row_len: usize,
        body: impl Fn(usize, &mut [T]) -> f64 + Sync,
    ) -> f64 {
        if !has_rows(data, row_len) {
            return f64::NEG_INFINITY;
        }
        let post = match self.route(&body, self.chunks, data.len(), || data.len().div_ceil(row_len))
        {
            Route::Shared(post) => post,
            Route::Plain(_stopwatch) => return body(0, data),
        };
        let largest = AtomicU64::new(f64::NEG_INFINITY.to_bits());
        post.rows(data, row_len, |row, run| {
            let new = body(row, run);
            let _ = largest.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |old| {
                let old = f64::from_bits(old);
                let wins = !old.is_nan() && (new.is_nan() || new.total_cmp(&old).is_gt());
                wins.then_some(new.to_bits())
            });
        });
        f64::from_bits(largest.into_inner())
    }

    /// Reduces `range` to one value, whose bits do not depend on the team's size, the mode, the
    /// chunks or who helps.
    ///
    /// The range is cut into at most 256 parts, none empty. `leaf` gives each part's value, and
    /// `combine` joins neighbours, left then right, in a balanced tree. Both the parts and the
    /// tree depend only on the range's length. An empty range gives `None`.
    #[track_caller]
    pub fn fold<T: Send>(
        &self,
        range: Range<usize>,
        leaf: impl Fn(Range<usize>) -> T + Sync,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Option<T> {
        if range.is_empty() {
            return None;
        }
        let (items, tree) = (range.len(), Tree::new(range, leaf, combine));
        let chunks = self.chunks.bundled(items / tree.leaves());
        Some(match self.route(&tree, chunks, items, || tree.leaves()) {
            Route::Shared(post) => tree.fold_shared(post),
            Route::Plain(_stopwatch) => tree.fold_alone(),
        })
    }

    /// How to run `body` over `items`. A team of one touches nothing shared.
    #[inline]
    #[track_caller]
    fn route<F>(
        &self,
        body: &F,
        chunks: Chunks,
        items: usize,
        rows: impl FnOnce() -> usize,
    ) -> Route<'_> {
        if self.size() > 1
            && let rows @ 2.. = rows()
        {
            self.inner.router.route(Site::of(body), chunks, Extent { rows, items })
        } else {
            Route::Plain(None)
        }
    }
}

#[inline]
#[track_caller]
fn has_rows<T>(data: &[T], row_len: usize) -> bool {
    assert!(
        row_len > 0 || data.is_empty(),
        "cannot cut {} elements into rows of length 0; pass the number of elements in one row",
        data.len()
    );
    !data.is_empty()
}

/// Keeps `work` off rayon's global pool with a pool of one, unless the thread is in a pool already.
#[cold]
fn run_without_team<R>(work: impl FnOnce() -> R) -> R {
    match Host::new(1, |_| ()) {
        Ok((host, _)) => host.run(work).unwrap_or_else(|panic| resume_unwind(panic)),
        Err(_) => work(),
    }
}

impl fmt::Debug for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Team").field("size", &self.size()).field("chunks", &self.chunks).finish()
    }
}
