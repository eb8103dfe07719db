//! Adding, removing and moving actors.

use crate::roster::WorkerId;
use crate::worker::{Change, Session};
use crate::{Actor, Addr, Array, Cx, Error, Index, Result, Runtime, Shape};
use imbrex_core::Rank;
use imbrex_core::wire::Parcel;
use std::ops::Range;

fn insertion<A: Actor>(on: Option<WorkerId>, init: &A::Init) -> Result<Change> {
    Ok(Change::Insert { on, init: Parcel::of(init).map_err(Error::wire::<A::Init>)? })
}

impl Runtime<'_> {
    /// The indices that an array has now.
    pub fn shape<A>(&self, array: Array<A>) -> Result<Shape> {
        Ok(self.host().shard(array.id)?.shape.clone())
    }

    /// Adds actors, each on the worker of the nearest lower index. *Collective*, between runs; each
    /// rank gives its own items.
    ///
    /// A sparse array takes any key, and a grid any index within its bounds that has been removed.
    /// A new actor starts at its array's highest step, joins reductions at their next round, and is
    /// in no subset. It sees no call that was made before this one.
    pub fn insert<A: Actor>(
        &self,
        array: Array<A>,
        items: impl IntoIterator<Item = (impl Into<Index>, A::Init)>,
    ) -> Result<()> {
        let changes =
            items.into_iter().map(|(index, init)| Ok((index.into(), insertion::<A>(None, &init)?)));
        self.change("`insert`", array, changes)
    }

    /// Like [`insert`](Self::insert), and deals the actors out to the workers of `rank`.
    pub fn insert_on<A: Actor>(
        &self,
        rank: usize,
        array: Array<A>,
        items: impl IntoIterator<Item = (impl Into<Index>, A::Init)>,
    ) -> Result<()> {
        let workers = self.host().roster.workers_of(self.existing(rank)?).cycle();
        let placed = items.into_iter().zip(workers);
        let changes =
            placed.map(|((index, init), on)| Ok((index.into(), insertion::<A>(Some(on), &init)?)));
        self.change("`insert`", array, changes)
    }

    /// Drops actors, once they have handled every call that was made before this one. They leave
    /// their subsets and reductions. *Collective*, between runs; each rank gives its own indices.
    pub fn remove<A>(
        &self,
        array: Array<A>,
        indices: impl IntoIterator<Item = impl Into<Index>>,
    ) -> Result<()> {
        self.change(
            "`remove`",
            array,
            indices.into_iter().map(|index| Ok((index.into(), Change::Remove))),
        )
    }

    /// Moves [`portable`](crate::Kind::portable) actors to the ranks given with their indices.
    /// *Collective*, between runs; each rank gives its own moves.
    pub fn migrate<A>(
        &self,
        array: Array<A>,
        moves: impl IntoIterator<Item = (impl Into<Index>, usize)>,
    ) -> Result<()> {
        let changes = moves
            .into_iter()
            .map(|(index, rank)| Ok((index.into(), Change::Move(self.existing(rank)?))));
        self.change("`migrate`", array, changes)
    }

    /// Evens out the load that has been measured, if that pays. A run that returns
    /// [`Flow::Sync`](crate::Flow::Sync) does so by itself, so this is for actors that take no
    /// steps. *Collective*, between runs.
    pub fn balance(&self) -> Result<()> {
        self.between_runs("`balance`")?;
        self.host().ask_for_balance();
        self.sync("`balance`")
    }

    /// Moves the actors to these workers, such as a stream group's, and from now on balances them
    /// only among these. *Collective*, between runs.
    ///
    /// An array with an actor elsewhere is dealt out again, in blocks. Actors that a balancer would
    /// not move stay where they are, and so do any that are later sent elsewhere by name. Call it
    /// again after [`spawn`](Self::spawn) and [`restore`](Self::restore), which use all workers.
    pub fn confine(&self, workers: Range<usize>) -> Result<()> {
        if workers.is_empty() || workers.end > self.workers() {
            return Err(Error::usage(format!(
                "cannot confine actors to the workers {workers:?}; give one or more of 0..{}",
                self.workers()
            )));
        }
        let call = format!("`confine` to {workers:?}");
        self.between_runs(&call)?;
        self.sync(&call)?;
        self.session(&call, Session::Confine(workers.start as WorkerId..workers.end as WorkerId))
    }

    fn existing(&self, rank: usize) -> Result<Rank> {
        let last = self.ranks() - 1;
        let missing =
            || Error::new(format!("there is no rank {rank}: the job's ranks are 0 to {last}"));
        (rank <= last).then_some(rank as Rank).ok_or_else(missing)
    }

    fn change<A>(
        &self,
        call: &str,
        array: Array<A>,
        changes: impl Iterator<Item = Result<(Index, Change)>>,
    ) -> Result<()> {
        let changes = changes.collect::<Result<Vec<_>>>()?;
        self.between_runs(call)?;
        changes
            .into_iter()
            .try_for_each(|(index, change)| self.host().request(array.id, index, change))?;
        self.sync(call)
    }
}

impl<A: Actor> Cx<A> {
    /// Has a new actor built on this worker when the run ends; see [`Runtime::insert`].
    pub fn insert<B: Actor>(&self, at: Addr<B>, init: B::Init) {
        let host = self.host();
        let change = insertion::<B>(Some(host.id), &init);
        host.note(change.and_then(|change| host.request(at.array, at.index, change)));
    }

    /// Has an actor, which may be this one, dropped when the run ends. Removals go before
    /// insertions, so an index can be given to a new actor at the same sync.
    pub fn remove<B>(&self, actor: Addr<B>) {
        self.host().note(self.host().request(actor.array, actor.index, Change::Remove));
    }
}
