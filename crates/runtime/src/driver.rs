//! What the program's `main` can do.

use crate::array::Ordinal;
use crate::letter::{Ask, Fetch, Letter, ReplyTo, Tell, Ticket};
use crate::shared::SharedValue;
use crate::worker::{Definition, Goal, Inits, Settle, Worker};
use crate::{
    Actor, Addr, Array, Error, Flow, Handle, Index, Message, Op, Reduce, Result, Shape, Shared,
    Subset, panics,
};
use imbrex_core::Priority;
use imbrex_core::wire::Parcel;
use imbrex_trace::Cause;
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

/// Runs a driver's worker while the driver waits.
pub(crate) trait Engine {
    fn worker(&self) -> &Worker;
    /// Returns once `done` does, which is asked before the worker rests, or when the job fails.
    fn run_until(&self, done: &mut dyn FnMut() -> bool) -> Result<()>;
    /// Whether the time loops have been started and not yet waited for.
    fn started(&self) -> &Cell<bool>;
}

/// Runs a driver's code to its end. Under `spmd`, it then waits for the others.
pub(crate) fn run_driver<T>(
    engine: &dyn Engine,
    driver: impl FnOnce(&Runtime) -> Result<T>,
) -> Result<T> {
    let (runtime, worker) = (Runtime { engine, priority: Priority::NORMAL }, engine.worker());
    let rank = |error: Error| error.within(format_args!("the driver on rank {}", worker.rank));
    worker.begin_stretch(Cause::Driver, "driver");
    let settled =
        |value| worker.debts.borrow().first().map_or(Ok(value), |debt| Err(Error::new(debt)));
    let value = panics::catch(|| driver(&runtime)).and_then(settled);
    // A checkpoint matters most if the driver has failed.
    let committed = runtime.await_commit();
    let value = value.map_err(|error| if worker.charter.spmd { rank(error) } else { error })?;
    committed?;
    if worker.charter.spmd {
        runtime.collective("the end of its driver".into(), Goal::Define(Definition::Barrier))?;
    }
    worker.end_stretch();
    Ok(value)
}

/// The driver's way to the job.
///
/// The driver shares a thread with its rank's first worker, whose actors run only while one of
/// these methods waits. Under [`Builder::spmd`](crate::Builder::spmd), the methods marked
/// *collective* must be called by every rank, in the same order.
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::*;
///
/// struct Account(u64);
///
/// impl Actor for Account {
///     type Init = u64;
///     fn new(opening: u64, _: &Site) -> Result<Self> {
///         Ok(Self(opening))
///     }
/// }
///
/// impl Handle<u64> for Account {
///     type Reply = u64;
///     fn handle(&mut self, deposit: u64, _: &Cx<Self>) -> Result<u64> {
///         self.0 += deposit;
///         Ok(self.0)
///     }
/// }
///
/// Builder::new().register(kind::<Account>("account", 1).handles::<u64>()).drive(|rt| {
///     let _span = rt.span("banking");
///     let accounts = rt.spawn::<Account>("accounts", Shape::line(3), 100)?;
///     assert_eq!(rt.ask(accounts.at(1), 5)?, 105);
///     rt.broadcast(rt.subset(accounts, [0, 2])?, 1)?;
///     assert_eq!(rt.gather(accounts, 0)?, [101, 105, 101]);
///     assert!(rt.counters()?.calls >= 6);
///     Ok(())
/// })?;
/// # Ok::<(), imbrex::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Runtime<'a> {
    engine: &'a dyn Engine,
    priority: Priority,
}

impl fmt::Debug for Runtime<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime")
            .field("rank", &self.rank())
            .field("ranks", &self.ranks())
            .finish_non_exhaustive()
    }
}

impl<'a> Runtime<'a> {
    pub(crate) fn host(&self) -> &'a Worker {
        self.engine.worker()
    }

    /// The rank that this driver runs on: 0, except under `spmd`.
    pub fn rank(&self) -> usize {
        self.host().rank as usize
    }

    /// The number of ranks in the job.
    pub fn ranks(&self) -> usize {
        self.host().roster.ranks() as usize
    }

    /// The number of workers in the job, on all its ranks.
    pub fn workers(&self) -> usize {
        self.host().roster.workers() as usize
    }

    /// The number of workers on this driver's rank.
    pub fn workers_per_rank(&self) -> usize {
        self.host().roster.workers_of(self.host().rank).len()
    }

    /// The time since the job started; see [`Site::now`](crate::Site::now).
    pub fn now(&self) -> Duration {
        self.host().elapsed()
    }

    /// The same runtime, sending at another priority.
    #[must_use]
    pub fn with_priority(&self, priority: Priority) -> Self {
        Self { priority, ..*self }
    }

    /// Builds an array whose actors all start from `init`. *Collective*; each rank's actors start
    /// from that rank's `init`.
    pub fn spawn<A: Actor>(&self, name: &str, shape: Shape, init: A::Init) -> Result<Array<A>> {
        let init = Parcel::of(&init).map_err(Error::wire::<A::Init>)?;
        let common = (!self.host().charter.spmd).then(|| init.clone());
        self.spawn_encoded(name, shape, common, |_| Ok(init.clone()))
    }

    /// Builds an array whose actors each start from `init_of(index)`. *Collective*; each rank is
    /// asked about its own actors.
    pub fn spawn_with<A: Actor>(
        &self,
        name: &str,
        shape: Shape,
        mut init_of: impl FnMut(Index) -> A::Init,
    ) -> Result<Array<A>> {
        let encode = |index| Parcel::of(&init_of(index)).map_err(Error::wire::<A::Init>);
        self.spawn_encoded(name, shape, None, encode)
    }

    /// Builds one actor on each rank, whose index is that rank. *Collective*.
    pub fn service<A: Actor>(&self, name: &str, init: A::Init) -> Result<Array<A>> {
        self.spawn(name, Shape::per_rank(&self.host().roster), init)
    }

    fn spawn_encoded<A: Actor>(
        &self,
        name: &str,
        shape: Shape,
        common: Option<Parcel>,
        mut init_of: impl FnMut(Index) -> Result<Parcel>,
    ) -> Result<Array<A>> {
        let (host, roster) = (self.host(), &self.host().roster);
        let kind = host.charter.registry.id::<A>()?;
        let shape =
            shape.resolved(roster).map_err(|e| e.within(format_args!("spawning \"{name}\"")))?;
        let id = host.next_ids().0;
        if (0..id).any(|array| host.shard(array).is_ok_and(|shard| shard.name == name)) {
            return Err(Error::new(format!(
                "there is already an array \"{name}\"; choose another name"
            )));
        }
        if common.is_none() {
            let ordinals: Vec<Ordinal> = if host.charter.spmd {
                roster
                    .workers_of(host.rank)
                    .flat_map(|worker| shape.residents(worker, roster))
                    .collect()
            } else {
                (0..shape.len() as Ordinal).collect()
            };
            let mut by_home = BTreeMap::<_, Vec<_>>::new();
            for ordinal in ordinals {
                by_home
                    .entry(shape.home(ordinal, roster))
                    .or_default()
                    .push(init_of(shape.index(ordinal))?);
            }
            by_home.into_iter().try_for_each(|(home, each)| host.send_inits(home, Inits(each)))?;
        }
        let layout = FxBuildHasher.hash_one((kind, &shape)) as u16;
        let label = format!("`spawn` of \"{name}\" ({shape}, layout {layout:04x})");
        self.collective(
            label,
            Goal::Define(Definition::Array { name: name.into(), kind, shape, init: common }),
        )?;
        Ok(Array::new(id))
    }

    /// Names some of an array's actors, to broadcast to or reduce over. *Collective*.
    pub fn subset<A>(
        &self,
        array: Array<A>,
        indices: impl IntoIterator<Item = impl Into<Index>>,
    ) -> Result<Subset<A>> {
        let shard = self.host().shard(array.id)?;
        let ordinals = indices.into_iter().map(|index| shard.ordinal(index.into()));
        let mut members = ordinals.collect::<Result<Vec<_>>>()?;
        members.sort_unstable();
        members.dedup();
        let (id, which) = (shard.group_count(), FxBuildHasher.hash_one(&members) as u16);
        let label = format!("`subset` of \"{}\" (members {which:04x})", shard.name);
        self.collective(
            label,
            Goal::Define(Definition::Subset { array: array.id, members: members.into() }),
        )?;
        Ok(Subset::new(array.id, id))
    }

    /// Gives every rank one read-only copy of `value`. *Collective*; rank 0's value is used.
    pub fn share<T: Message + Sync>(&self, value: T) -> Result<Shared<T>> {
        let id = self.host().next_ids().1;
        let value = Arc::new(SharedValue::of(value)?);
        self.collective("`share`".into(), Goal::Define(Definition::Shared(value)))?;
        Ok(Shared::new(id))
    }

    /// Calls an actor, and does not wait.
    pub fn call<A: Handle<M>, M: Message>(&self, to: Addr<A>, message: M) -> Result<()> {
        self.host().call(to, self.priority, Tell(message)).map(|()| self.host().flush())
    }

    /// Calls every actor of an array or a subset, and does not wait.
    pub fn broadcast<A: Handle<M>, M: Message>(
        &self,
        to: impl Into<Subset<A>>,
        message: M,
    ) -> Result<()> {
        self.host()
            .broadcast(to.into(), self.priority, &Tell(message))
            .map(|()| self.host().flush())
    }

    /// Calls an actor, and waits for its reply.
    pub fn ask<A: Handle<M>, M: Message>(&self, to: Addr<A>, message: M) -> Result<A::Reply> {
        let mut replies = self.replies("`ask`", 1, |ticket| {
            self.host().call(to, self.priority, Ask(ReplyTo::Ticket(ticket), message))
        })?;
        Ok(replies.swap_remove(0))
    }

    /// Calls every actor of an array or a subset, and returns their replies in order of index.
    pub fn gather<A: Handle<M>, M: Message>(
        &self,
        from: impl Into<Subset<A>>,
        message: M,
    ) -> Result<Vec<A::Reply>> {
        self.ask_all("`gather`", from.into(), |ticket| Ask(ReplyTo::Ticket(ticket), message))
    }

    /// Returns a copy of every actor of an array or a subset, in order of index.
    ///
    /// The kind must be [`portable`](crate::Kind::portable). To get less, use [`gather`](Self::gather).
    pub fn fetch<A: Actor + Serialize + DeserializeOwned>(
        &self,
        from: impl Into<Subset<A>>,
    ) -> Result<Vec<A>> {
        self.ask_all("`fetch`", from.into(), Fetch)
    }

    fn ask_all<A: Actor, L: Letter<A>, R: DeserializeOwned + 'static>(
        &self,
        what: &'static str,
        from: Subset<A>,
        letter: impl FnOnce(Ticket) -> L,
    ) -> Result<Vec<R>> {
        let count = self.host().shard(from.array)?.group_len(from.id)?;
        self.replies(what, count, |ticket| {
            self.host().broadcast(from, self.priority, &letter(ticket))
        })
    }

    fn replies<R: DeserializeOwned + 'static>(
        &self,
        what: &'static str,
        count: usize,
        send: impl FnOnce(Ticket) -> Result<()>,
    ) -> Result<Vec<R>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let replies = Rc::new(RefCell::new(Vec::with_capacity(count)));
        let arrived = replies.clone();
        send(self.host().ticket(Box::new(move |ordinal, reply| {
            arrived.borrow_mut().push((ordinal, reply.open::<R>(0).map_err(Error::wire::<R>)?));
            Ok(arrived.borrow().len() == count)
        })))?;
        self.host().begin_wait(what);
        self.wait(Cause::Driver, &mut || replies.borrow().len() == count)?;
        let mut replies = replies.take();
        replies.sort_unstable_by_key(|(ordinal, _)| *ordinal);
        Ok(replies.into_iter().map(|(_, reply)| reply).collect())
    }

    /// Waits for the next result of a reduction made with [`Reduce::to_driver`], over an array or
    /// a subset. Over no actors, it is the operator's identity. Under `spmd` every rank gets
    /// each result, and keeps it until it reads it.
    pub fn reduced<A, T: Message + Clone, O: Op<T>>(
        &self,
        over: impl Into<Subset<A>>,
        reduction: Reduce<T, O>,
    ) -> Result<T> {
        let (over, name) = (over.into(), reduction.name);
        let group = reduction.subset.unwrap_or((over.array, over.id));
        if !reduction.for_driver {
            return Err(Error::new(format!(
                "reduction \"{name}\" goes back to its actors; declare it with `Reduce::to_driver`"
            )));
        }
        if self.host().shard(group.0)?.group_len(group.1)? == 0 {
            // Actors that have been removed may have left results.
            return Ok(self
                .host()
                .result_for_driver(group, reduction)?
                .unwrap_or_else(O::identity));
        }
        self.host().begin_wait(format!("`reduced` for reduction \"{name}\""));
        let mut result = Ok(None);
        self.wait(Cause::Driver, &mut || {
            if matches!(result, Ok(None)) {
                result = self.host().result_for_driver(group, reduction);
            }
            !matches!(result, Ok(None))
        })?;
        Ok(result?.unwrap_or_else(O::identity))
    }

    /// Starts the time loop of every paused actor, after the calls made so far at the normal
    /// priority, and does not wait for the steps.
    ///
    /// Use it to [`ask`](Self::ask) or read reductions while steps go on, and then call
    /// [`run`](Self::run). *Collective*; under `spmd` it first waits until no message is on its way.
    pub fn start(&self) -> Result<()> {
        self.start_until(u64::MAX)
    }

    fn start_until(&self, step: u64) -> Result<()> {
        if self.engine.started().replace(true) {
            return Err(Error::new(
                "the actors have been started; call `run` before another `start`",
            ));
        }
        if self.host().charter.spmd {
            self.collective("`start` or `run`".into(), Goal::Settle(Settle::Delivery))?;
        }
        if self.rank() == 0 {
            self.host().catch_up_until(step);
            self.host().begin_run(step)?;
            self.host().flush();
        }
        Ok(())
    }

    /// Starts every paused actor, unless [`start`](Self::start) has, and waits for quiescence: every
    /// time loop has ended, and no message, timer or outside work is left. *Collective*.
    ///
    /// It returns [`Flow::Sync`] if some actor can be run again, and otherwise [`Flow::Done`].
    /// Before it returns `Sync`, it balances the load if that pays. If nothing can move while an
    /// actor still waits, the error says who waits for what.
    pub fn run(&self) -> Result<Flow> {
        self.run_with(|_| ())
    }

    /// Like [`run`](Self::run), and tells `progress` now and then a step that all running actors
    /// have reached. Under `spmd`, only rank 0 is told. The callback can make any call that is
    /// not collective.
    pub fn run_with(&self, mut progress: impl FnMut(u64)) -> Result<Flow> {
        if !self.engine.started().get() {
            self.start()?;
        }
        let (host, mut told) = (self.host(), self.host().slowest_step());
        host.begin_collective("`run`".into(), Goal::Settle(Settle::Quiescence))?;
        self.wait(Cause::Collective, &mut || {
            host.pause_if_warned();
            if host.slowest_step() != told {
                told = host.slowest_step();
                host.report(|| progress(told));
            }
            host.is_released()
        })?;
        self.engine.started().set(false);
        Ok(host.verdict().flow)
    }

    /// Like [`run`](Self::run), and each actor also pauses once it has taken `step` steps in all.
    /// So the driver can choose the syncs, without a change to the actors' code.
    pub fn run_to(&self, step: u64) -> Result<Flow> {
        self.run_to_with(step, |_| ())
    }

    /// [`run_to`](Self::run_to), with the `progress` of [`run_with`](Self::run_with).
    pub fn run_to_with(&self, step: u64, progress: impl FnMut(u64)) -> Result<Flow> {
        self.start_until(step)?;
        self.run_with(progress)
    }

    /// Begins a collective call that needs every actor to be paused.
    #[doc(hidden)]
    pub fn between_runs(&self, call: &str) -> Result<()> {
        if self.engine.started().get() {
            return Err(Error::new(format!(
                "{call} needs the actors to be paused, but they have been started; call it after `run`"
            )));
        }
        if self.host().charter.spmd {
            self.collective(call.into(), Goal::Define(Definition::Barrier))?;
        }
        Ok(())
    }

    /// Waits for quiescence, and for the changes that have been asked for.
    #[doc(hidden)]
    pub fn sync(&self, call: &str) -> Result<()> {
        self.collective(call.into(), Goal::Settle(Settle::Quiescence))
    }

    pub(crate) fn collective(&self, label: String, goal: Goal) -> Result<()> {
        self.host().begin_collective(label, goal)?;
        self.wait(Cause::Collective, &mut || self.host().is_released())
    }

    /// Lets the worker run until `done`. To a trace, the driver's code after that is a new task.
    pub(crate) fn wait(&self, cause: Cause, done: &mut dyn FnMut() -> bool) -> Result<()> {
        self.host().end_stretch();
        self.engine.run_until(done).map(|()| self.host().begin_stretch(cause, "driver"))
    }
}
