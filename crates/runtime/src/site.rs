//! Where an actor lives.

use crate::array::{Ordinal, Sides};
use crate::worker::{Shard, Worker};
use crate::{Index, Message, Result, Shape, Shared};
use imbrex_team::Team;
use std::cell::Cell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

/// An actor's place in its array and in the job, and what it can use there.
///
/// [`Actor::new`](crate::Actor::new) gets one, and a [`Cx`](crate::Cx) has all its methods.
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::*;
///
/// struct Tile(Vec<f64>);
///
/// impl Actor for Tile {
///     type Init = ();
///     fn new((): (), site: &Site) -> Result<Self> {
///         let _span = site.span("fill");
///         let ([top, _], mut cells) = (site.index().coords(), vec![0.0; 8 * 8]);
///         site.team().for_rows(&mut cells, 8, |first, rows| {
///             for (i, row) in rows.chunks_mut(8).enumerate() {
///                 row.fill((8 * top + first + i) as f64);
///             }
///         });
///         Ok(Self(cells))
///     }
/// }
///
/// let job = Builder::new().register(kind::<Tile>("tile", 1));
/// job.drive(|rt| rt.spawn::<Tile>("tiles", Shape::grid([2, 2]), ()))?;
/// # Ok::<(), imbrex::Error>(())
/// ```
pub struct Site {
    pub(crate) shard: Rc<Shard>,
    packed_index: u64,
    dims: u8,
    ordinal: Ordinal,
    pub(crate) sides: Sides,
    /// How many of the actor's next tasks are timed; see `worker::gauge`. It fills padding here.
    pub(crate) vigil: Cell<u8>,
}

impl fmt::Debug for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Site")
            .field("index", &self.index())
            .field("worker", &self.worker())
            .finish_non_exhaustive()
    }
}

impl Site {
    pub(crate) fn new(shard: Rc<Shard>, ordinal: Ordinal) -> Self {
        let index @ Index { dims, packed } = shard.shape.index(ordinal);
        let sides = shard.shape.sides(index);
        Self { shard, packed_index: packed, dims, ordinal, sides, vigil: Cell::new(0) }
    }

    #[inline]
    pub(crate) fn host(&self) -> &Worker {
        &self.shard.worker
    }

    #[inline]
    pub(crate) fn ordinal(&self) -> Ordinal {
        self.ordinal
    }

    /// The actor's index.
    #[inline]
    pub fn index(&self) -> Index {
        Index { dims: self.dims, packed: self.packed_index }
    }

    /// The shape of the actor's array.
    #[inline]
    pub fn shape(&self) -> &Shape {
        &self.shard.shape
    }

    /// The rank that holds the actor.
    pub fn rank(&self) -> usize {
        self.host().rank as usize
    }

    /// The number of ranks in the job.
    pub fn ranks(&self) -> usize {
        self.host().roster.ranks() as usize
    }

    /// The worker that runs the actor. Workers are numbered across the job, rank by rank.
    pub fn worker(&self) -> usize {
        self.host().id as usize
    }

    /// The number of workers in the job.
    pub fn workers(&self) -> usize {
        self.host().roster.workers() as usize
    }

    /// The time since the job started on this rank, by the clock that timers follow. Under the
    /// simulator it is virtual, and replays with the seed; `Instant` does not.
    pub fn now(&self) -> Duration {
        self.host().elapsed()
    }

    /// The cores that this actor's worker can spread a loop over.
    #[inline]
    pub fn team(&self) -> &Team {
        &self.host().team
    }

    /// Runs `work`, and any rayon parallel iterator in it, on this worker's team.
    #[inline]
    pub fn spread<R>(&self, work: impl FnOnce() -> R) -> R {
        self.team().run(work)
    }

    /// This rank's copy of a shared value.
    pub fn read<T: Message + Sync>(&self, shared: Shared<T>) -> Result<Arc<T>> {
        self.host().read(shared)
    }

    /// This worker's one value of type `T`, which `make` builds on first use.
    ///
    /// It suits scratch space, and library handles that must stay on their thread.
    pub fn worker_local<T: 'static>(&self, make: impl FnOnce() -> T) -> Rc<T> {
        self.host().local(make)
    }
}

/// The actor's name in messages, such as `u[2, 3]`.
impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.shard.name, self.index())
    }
}
