//! What imbrex's other crates build on. It is hidden, and is no part of the promised interface.

use crate::letter::Tell;
use crate::worker::{Mail, Worker};
use crate::{
    Actor, Array, Builder, Cx, Handle, Message, Priority, Result, Runtime, Shape, Site, panics,
};
use std::any::Any;
use std::sync::Arc;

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
        let host = self.host();
        match (0..host.next_ids().0)
            .find(|&id| host.shard(id).is_ok_and(|shard| shard.name == name))
        {
            Some(id) => Ok(Array::new(id)),
            None => self.spawn(name, Shape::per_worker(&host.roster), init),
        }
    }

    /// The error that the driver gets if it returns now.
    #[doc(hidden)]
    pub fn debt(&self) -> Option<&'static str> {
        self.host().debt.get()
    }

    #[doc(hidden)]
    pub fn set_debt(&self, debt: Option<&'static str>) {
        self.host().debt.set(debt);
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
