//! The handle through which code spreads a loop over its team.

use std::cell::{Cell, RefCell, RefMut};
use std::fmt;
use std::ops::Range;
use std::panic::resume_unwind;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::board::Poster;
use crate::crew::Crew;
use crate::cut::Cut;
use crate::fold::Tree;
use crate::host::Host;

/// The threads over which one scheduler spreads its loops: itself, and `size() - 1` helpers.
///
/// Every method returns when all of the work is done, so the work may borrow local data. If a
/// piece of it panics, the others finish and the panic is raised in the caller. In a team of one,
/// each method is a plain call.
///
/// A loop is cut into one chunk per member. Loops of the same length give each member the same
/// chunk, which keeps data in that member's cache. The exception is a member that is late: another
/// takes its chunk. Chunks may therefore run one after another, and must not wait for each other.
///
/// The handle is cheap to clone, and stays on its scheduler's thread. A loop started from inside
/// another loop's chunk runs serially, and so does everything once the team has ended.
///
/// ```
/// # use imbrex_team::{Layout, Machine, lead};
/// # let machine = Machine::detect();
/// # let layout = Layout::plan(&machine, &[machine.allowed()], 0, Some(1), 2).unwrap();
/// # lead(&layout, 0, || (), |team| {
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
pub struct Team(Rc<Inner>);

struct Inner {
    /// One, once the team has ended.
    size: Cell<usize>,
    ended: Cell<bool>,
    /// Borrowed while a loop is on the board.
    poster: RefCell<Poster>,
    crew: Arc<Crew>,
}

impl Team {
    pub(crate) fn new(poster: Poster, crew: Arc<Crew>) -> Team {
        let size = Cell::new(poster.board().size());
        Team(Rc::new(Inner { size, ended: Cell::new(false), poster: RefCell::new(poster), crew }))
    }

    pub(crate) fn disband(&self) {
        self.0.size.set(1);
        self.0.ended.set(true);
        self.0.crew.dismiss();
    }

    /// The number of threads in the team, the caller included.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.size.get()
    }

    /// Calls `work`, and runs any rayon parallel iterator, `join` or `scope` in it on this team.
    ///
    /// rayon's global pool is never used. Helpers take rayon's jobs only during this call: outside
    /// it a parallel iterator runs serially, and `rayon::broadcast`, which needs every member,
    /// would wait for ever. rayon's own float sums vary from run to run; [`fold`](Team::fold)'s
    /// do not.
    #[inline]
    pub fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        if self.size() > 1 {
            self.0.crew.with_stealing(work)
        } else if self.0.ended.get() {
            run_without_team(work)
        } else {
            work()
        }
    }

    /// Cuts `range` into one chunk per member, and calls `body` on each. No chunk is empty.
    #[inline]
    pub fn for_each(&self, range: Range<usize>, body: impl Fn(Range<usize>) + Sync) {
        match self.poster(range.len() > 1) {
            Some(mut poster) => {
                let chunks = range.len().min(self.size());
                let cut = Cut::new(range.len(), chunks);
                poster.post(chunks, |chunk| body(cut.part_from(range.start, chunk)));
            }
            None if range.is_empty() => {}
            None => body(range),
        }
    }

    /// Cuts `data` into one run of whole rows per member, and calls `body` on each with the number
    /// of its first row. A row has `row_len` elements, though the last may be short. No run is
    /// empty.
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
            match self.poster(data.len() > row_len) {
                Some(mut poster) => poster.post_rows(data, row_len, body),
                None => body(0, data),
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
        let Some(mut poster) = self.poster(data.len() > row_len) else { return body(0, data) };
        let largest = AtomicU64::new(f64::NEG_INFINITY.to_bits());
        poster.post_rows(data, row_len, |row, run| {
            let new = body(row, run);
            let _ = largest.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |old| {
                let old = f64::from_bits(old);
                let wins = !old.is_nan() && (new.is_nan() || new.total_cmp(&old).is_gt());
                wins.then_some(new.to_bits())
            });
        });
        f64::from_bits(largest.into_inner())
    }

    /// Reduces `range` to one value, whose bits do not depend on the team's size.
    ///
    /// The range is cut into at most 256 parts, none empty. `leaf` gives each part's value, and
    /// `combine` joins neighbours, left then right, in a balanced tree. Both the parts and the
    /// tree depend only on the range's length. An empty range gives `None`.
    pub fn fold<T: Send>(
        &self,
        range: Range<usize>,
        leaf: impl Fn(Range<usize>) -> T + Sync,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Option<T> {
        if range.is_empty() {
            return None;
        }
        let poster = self.poster(range.len() > 1);
        let tree = Tree::new(range, leaf, combine);
        Some(match poster {
            Some(mut poster) => tree.fold_shared(&mut poster),
            None => tree.fold_alone(),
        })
    }

    /// The right to post, if the loop can be divided and there are free helpers to take it.
    #[inline]
    fn poster(&self, divisible: bool) -> Option<RefMut<'_, Poster>> {
        if divisible && self.size() > 1 { self.0.poster.try_borrow_mut().ok() } else { None }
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
        f.debug_struct("Team").field("size", &self.size()).finish()
    }
}
