//! Broadcasts that keep their place among the sender's calls.
//!
//! A broadcast to a whole array goes down a tree of ranks, while calls go straight, so either
//! could overtake the other. Two rules prevent it.
//!
//! 1. A worker numbers its broadcasts, and stamps all it sends to other ranks with how many it has
//!    made: the epoch. A receiver holds back whatever has an epoch that it has not reached. So
//!    nothing overtakes a broadcast.
//! 2. A worker remembers whom it has called, and gives those their copy of a broadcast directly,
//!    behind the calls. So a broadcast overtakes no call. It forgets a worker only when the copy
//!    had the priority of all those calls, since links keep order only within a priority.
//!
//! A broadcast to a subset goes straight to the members' workers, and is ordered like a call.
//! Within a rank everything goes straight, so no rule is needed.

use super::mail::Note;
use super::ready::Task;
use super::{Shard, Worker};
use crate::array::{ArrayId, Ordinal};
use crate::letter::Letter;
use crate::roster::WorkerId;
use crate::{Actor, Array, Error, Result, Subset};
use imbrex_core::wire::Parcel;
use imbrex_core::{Priority, Rank};
use imbrex_net::Lane;
use imbrex_trace::{MessageId, Via};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The most members of a broadcast that a shuffled job may call one by one.
const MOST_SCATTERED: usize = 64;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Cast {
    origin: WorkerId,
    epoch: u64,
    priority: Priority,
    path: Path,
    content: Content,
}

#[derive(Clone, Serialize, Deserialize)]
enum Path {
    /// For the receiver alone, and it begins no epoch.
    Plain,
    /// For the receiver alone.
    Direct,
    /// For a leader to pass on, and to deliver to all but these workers, who get direct copies.
    Tree { except: Vec<WorkerId> },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Content {
    Letter {
        array: ArrayId,
        subset: u32,
        route: u32,
        letter: Parcel,
    },
    /// Paused actors of the first `arrays` arrays go on, up to step `until`, and their load may be
    /// measured `afresh`. As a broadcast, this comes after the driver's earlier calls.
    Start {
        run: u64,
        arrays: ArrayId,
        until: u64,
        afresh: bool,
    },
}

/// A broadcast on its way through a worker's members.
pub(super) struct Delivery {
    pub(super) content: Content,
    /// The position of the first member that has not had it.
    pub(super) next: usize,
    pub(super) message: Option<MessageId>,
}

impl Delivery {
    fn task(content: Content, message: Option<MessageId>) -> Task {
        Task::Cast(Box::new(Self { content, next: 0, message }))
    }
}

#[derive(Default)]
pub(super) struct Casts {
    epoch: u64,
    /// The workers of rule 2, with the priority of the calls to them unless there were several.
    called: FxHashMap<WorkerId, Option<Priority>>,
    /// The latest call, which `called` covers.
    last_called: Option<(WorkerId, Priority)>,
    origins: FxHashMap<WorkerId, Origin>,
}

impl Casts {
    fn note_call(&mut self, to: WorkerId, priority: Priority) {
        self.called.entry(to).or_insert(Some(priority)).take_if(|earlier| *earlier != priority);
        self.last_called = Some((to, priority));
    }
}

#[derive(Default)]
struct Origin {
    epoch: u64,
    /// By epoch, with the broadcast that ends an epoch after its calls, and then by arrival.
    held: BTreeMap<(u64, bool, u64), (Priority, Task)>,
    arrivals: u64,
}

impl Worker {
    pub(crate) fn broadcast<A: Actor, L: Letter<A>>(
        &self,
        to: Subset<A>,
        priority: Priority,
        letter: &L,
    ) -> Result<()> {
        let shard = self.shard(to.array)?;
        let route = shard.kind.route::<A, L>()?;
        let letter = Parcel::of(letter).map_err(Error::wire::<L>)?;
        if self.shuffled && shard.group_len(to.id)? <= MOST_SCATTERED && self.ports.toss() {
            return self.scatter::<A, L>(&shard, to, priority, &letter);
        }
        let content = Content::Letter { array: to.array, subset: to.id, route, letter };
        if to.id == 0 {
            return self.cast_to_all(priority, content);
        }
        shard
            .group(to.id)?
            .homes
            .iter()
            .try_for_each(|&home| self.cast_plain(home, priority, &content))
    }

    /// Makes a broadcast as separate calls. A real one reaches a worker's members all at once, but
    /// that is not promised.
    #[cold]
    fn scatter<A: Actor, L: Letter<A>>(
        &self,
        shard: &Shard,
        to: Subset<A>,
        priority: Priority,
        letter: &Parcel,
    ) -> Result<()> {
        let members = shard.group(to.id)?.members.clone();
        (0..shard.group_len(to.id)?).try_for_each(|member| {
            let ordinal = members.as_ref().map_or(member as Ordinal, |members| members[member]);
            let letter: L = letter.clone().open(0).map_err(Error::wire::<L>)?;
            self.call(Array::<A>::new(to.array).at(shard.shape.index(ordinal)), priority, letter)
        })
    }

    fn cast_plain(&self, to: WorkerId, priority: Priority, content: &Content) -> Result<()> {
        let content = content.clone();
        if to == self.id && !self.shuffled {
            let message = self.trace_local(Via::Call, priority);
            self.enqueue(priority, false, Delivery::task(content, message));
            return Ok(());
        }
        let epoch = if self.siblings.contains(&to) { 0 } else { self.stamp(to, priority) };
        self.send_cast(to, Cast { origin: self.id, epoch, priority, path: Path::Plain, content })
    }

    pub(super) fn cast_to_all(&self, priority: Priority, content: Content) -> Result<()> {
        let mut casts = self.casts.borrow_mut();
        let mut called: Vec<_> = casts.called.keys().copied().collect();
        called.sort_unstable();
        casts.last_called = None;
        casts.called.retain(|_, calls| *calls != Some(priority));
        let cast =
            Cast { origin: self.id, epoch: casts.epoch, priority, path: Path::Direct, content };
        casts.epoch += 1;
        drop(casts);
        self.pass_down(&cast, &called)?;
        called.iter().try_for_each(|&to| self.send_cast(to, cast.clone()))?;
        self.siblings.clone().try_for_each(|to| self.cast_plain(to, priority, &cast.content))
    }

    fn pass_down(&self, cast: &Cast, except: &[WorkerId]) -> Result<()> {
        let (roster, root) = (&self.roster, self.roster.find(cast.origin).0);
        for (child, size) in roster.ranks_below(self.rank, root) {
            let distance = |rank: Rank| (rank + roster.ranks() - child) % roster.ranks();
            let within = |&worker: &WorkerId| distance(roster.find(worker).0) < size;
            let except: Vec<_> = except.iter().copied().filter(within).collect();
            if size > 1 || except.len() < roster.workers_of(child).len() {
                let cast = Cast { path: Path::Tree { except }, ..cast.clone() };
                self.send_cast(roster.leader(child), cast)?;
            }
        }
        Ok(())
    }

    fn send_cast(&self, to: WorkerId, cast: Cast) -> Result<()> {
        self.send_note(to, Lane::Data(cast.priority), Note::Cast(cast))
    }

    /// The epoch for a call to a worker of another rank.
    #[inline(always)]
    pub(super) fn stamp(&self, to: WorkerId, priority: Priority) -> u64 {
        let mut casts = self.casts.borrow_mut();
        if casts.last_called != Some((to, priority)) {
            casts.note_call(to, priority);
        }
        casts.epoch
    }

    pub(super) fn accept_cast(&self, mut cast: Cast) -> Result<()> {
        let path = std::mem::replace(&mut cast.path, Path::Direct);
        if let Path::Tree { except } = &path {
            self.pass_down(&cast, except)?;
            let owed = |worker: &WorkerId| except.binary_search(worker).is_err();
            let mut others = self.siblings.clone().skip(1).filter(owed);
            others.try_for_each(|to| self.send_cast(to, cast.clone()))?;
            if !owed(&self.id) {
                return Ok(());
            }
        }
        let Cast { origin, epoch, priority, content, .. } = cast;
        let task = Delivery::task(content, self.in_hand());
        match path {
            Path::Plain => self.admit(origin, epoch, priority, task),
            Path::Direct | Path::Tree { .. } => self.hold(origin, epoch, true, priority, task),
        }
        Ok(())
    }

    /// Queues calls from `origin` as soon as the broadcasts that it made before them are queued.
    #[inline]
    pub(super) fn admit(&self, origin: WorkerId, epoch: u64, priority: Priority, task: Task) {
        if self.has_reached(origin, epoch) {
            self.enqueue(priority, !self.siblings.contains(&origin), task);
        } else {
            self.hold(origin, epoch, false, priority, task);
        }
    }

    #[inline(always)]
    pub(super) fn has_reached(&self, origin: WorkerId, epoch: u64) -> bool {
        let reached = |known: &Origin| known.epoch >= epoch;
        epoch == 0 || self.casts.borrow().origins.get(&origin).is_some_and(reached)
    }

    fn hold(&self, origin: WorkerId, epoch: u64, ends_epoch: bool, priority: Priority, task: Task) {
        let mut casts = self.casts.borrow_mut();
        let from = casts.origins.entry(origin).or_default();
        from.arrivals += 1;
        from.held.insert((epoch, ends_epoch, from.arrivals), (priority, task));
        while let Some(next) = from.held.first_entry().filter(|next| next.key().0 <= from.epoch) {
            let ((_, ends_epoch, _), (priority, task)) = next.remove_entry();
            from.epoch += u64::from(ends_epoch);
            self.enqueue(priority, true, task);
        }
    }
}
