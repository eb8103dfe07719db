//! What imbrex's other crates build on. It is hidden, and is no part of the promised interface.

use crate::letter::Tell;
use crate::worker::{Mail, Worker};
use crate::{
    Actor, Array, Builder, Cx, Handle, Message, Network, Priority, Result, Runtime, Shape, Site,
    panics,
};
use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

impl Builder {
    /// Gives every worker of this process `value`; see [`Site::provided`].
    #[doc(hidden)]
    pub fn provide(mut self, value: Arc<dyn Any + Send + Sync>) -> Self {
        self.provided.push(value);
        self
    }
}

impl Runtime<'_> {
    /// The service called `name` that has an actor on every worker, which is built unless it
    /// exists. *Collective*.
    #[doc(hidden)]
    pub fn on_each_worker<A: Actor>(&self, name: &str, init: A::Init) -> Result<Array<A>> {
        self.find_or_spawn(name, Shape::per_worker(&self.host().roster), init)
    }

    /// As [`on_each_worker`](Self::on_each_worker), with an actor on every rank.
    #[doc(hidden)]
    pub fn on_each_rank<A: Actor>(&self, name: &str, init: A::Init) -> Result<Array<A>> {
        self.find_or_spawn(name, Shape::per_rank(&self.host().roster), init)
    }

    fn find_or_spawn<A: Actor>(&self, name: &str, shape: Shape, init: A::Init) -> Result<Array<A>> {
        let host = self.host();
        let is_it = |&id: &u32| host.shard(id).is_ok_and(|shard| shard.name == name);
        (0..host.next_ids().0)
            .find(is_it)
            .map_or_else(|| self.spawn(name, shape, init), |id| Ok(Array::new(id)))
    }

    /// Whether the job has the kind of actor `A`.
    #[doc(hidden)]
    pub fn knows<A: Actor>(&self) -> bool {
        self.host().charter.registry.id::<A>().is_ok()
    }

    /// The job's topology and the nodes of its ranks, if `IMBREX_TOPOLOGY` is set.
    #[doc(hidden)]
    pub fn network(&self) -> Option<&Network> {
        self.host().charter.network.as_ref()
    }

    /// The rank of a worker.
    #[doc(hidden)]
    pub fn rank_of(&self, worker: usize) -> usize {
        self.host().roster.find(worker as u32).0 as usize
    }

    /// Adds an error that the driver gets if it returns before [`repay`](Self::repay).
    #[doc(hidden)]
    pub fn owe(&self, debt: &'static str) {
        self.host().debts.borrow_mut().push(debt);
    }

    #[doc(hidden)]
    pub fn owes(&self, debt: &str) -> bool {
        self.host().debts.borrow().contains(&debt)
    }

    #[doc(hidden)]
    pub fn repay(&self, debt: &str) {
        let mut debts = self.host().debts.borrow_mut();
        debts.iter().position(|owed| *owed == debt).map(|at| debts.remove(at));
    }
}

/// While it lasts, a report of a deadlock names what it was given.
struct Explanation<'a>(&'a Worker, String);

impl Drop for Explanation<'_> {
    fn drop(&mut self) {
        let mut all = self.0.explanations.borrow_mut();
        all.iter().rposition(|what| *what == self.1).map(|at| all.swap_remove(at));
    }
}

impl Site {
    #[doc(hidden)]
    pub fn provided<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.host().charter.registry.provided.iter().find_map(|value| value.clone().downcast().ok())
    }

    /// The job's topology and the nodes of its ranks, if `IMBREX_TOPOLOGY` is set.
    #[doc(hidden)]
    pub fn network(&self) -> Option<&Network> {
        self.host().charter.network.as_ref()
    }

    /// Under the simulator, makes the running handler take `span` more of virtual time. Otherwise
    /// it does nothing.
    #[doc(hidden)]
    pub fn spend(&self, span: Duration) {
        self.host().pass(span);
    }

    /// Keeps the job from quiescence, or lets go. Each `true` needs a `false`.
    #[doc(hidden)]
    pub fn hold_open(&self, hold: bool) {
        self.host().outside.add(if hold { 1 } else { -1 });
    }

    /// Says what a step on this worker waits for, which the runtime could not tell.
    #[doc(hidden)]
    pub fn explain_waits(&self, what: &str) -> impl Sized + use<'_> {
        self.host().explanations.borrow_mut().push(what.into());
        Explanation(self.host(), what.into())
    }

    /// Runs `code`, and puts `place` before any error or panic.
    #[doc(hidden)]
    pub fn blaming<T>(
        &self,
        place: impl FnOnce() -> String,
        code: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        panics::catch(code).map_err(|error| error.within(place()))
    }
}

impl<A: Actor> Cx<A> {
    /// Runs `sends` as this actor's, whichever is running, so that they keep their order with its others.
    #[doc(hidden)]
    #[inline]
    pub fn on_own_behalf(&self, sends: impl FnOnce()) {
        let running = &self.host().running;
        let outer = running.replace(Some((self.shard.id, self.ordinal())));
        sends();
        running.set(outer);
    }

    /// A function with which any thread can call this actor. Unlike a `Sender`, it does not keep the
    /// job from quiescence, so something else must.
    #[doc(hidden)]
    pub fn caller<M: Message>(&self, message: fn() -> M) -> impl Fn() + Send + Sync + use<A, M>
    where
        A: Handle<M>,
    {
        let (mailbox, to) = (self.host().mailbox.clone(), self.addr());
        move || {
            mailbox.post(Mail::Errand(Box::new(move |worker| {
                worker.call(to, Priority::NORMAL, Tell(message()))
            })));
            mailbox.discard_if_closed();
        }
    }
}
