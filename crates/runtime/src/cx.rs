//! What an actor's code can do.

use crate::array::Sides;
use crate::letter::{Ask, ReplyTo, Tell};
use crate::step::{Recv, Wait, WaitKey};
use crate::worker::Element;
use crate::{
    Actor, Addr, Array, Error, Face, Handle, Message, Op, Port, Reduce, Result, Site, Slot, Step,
    Subset, Timer,
};
use imbrex_core::Priority;
use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::ops::Deref;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

/// An actor's way to the rest of the job. It also has every method of [`Site`].
///
/// No send blocks. A send that cannot be made, say to an index that does not exist, ends the job
/// with an error when the actor's code returns or waits.
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::*;
///
/// # struct Runner;
/// # impl Actor for Runner {
/// #     type Init = ();
/// #     fn new((): (), _: &Site) -> Result<Self> { Ok(Self) }
/// # }
/// /// Each runner passes the baton to the next, until the line ends.
/// impl Handle<u32> for Runner {
///     type Reply = ();
///     fn handle(&mut self, passes: u32, cx: &Cx<Self>) -> Result<()> {
///         match cx.neighbour([1]) {
///             Some(next) => cx.call(next, passes + 1),
///             None => assert_eq!((cx.index().key(), passes), (3, 3)),
///         }
///         Ok(())
///     }
/// }
///
/// Builder::new().register(kind::<Runner>("runner", 1).handles::<u32>()).drive(|rt| {
///     let runners = rt.spawn::<Runner>("runners", Shape::line(4), ())?;
///     rt.call(runners.at(0), 0)?;
///     rt.run()
/// })?;
/// # Ok::<(), imbrex::Error>(())
/// ```
pub struct Cx<A> {
    pub(crate) element: Rc<Element>,
    pub(crate) priority: Priority,
    actor: PhantomData<fn() -> A>,
}

impl<A> fmt::Debug for Cx<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cx")
            .field("site", &**self)
            .field("priority", &self.priority)
            .finish_non_exhaustive()
    }
}

impl<A> Deref for Cx<A> {
    type Target = Site;

    #[inline]
    fn deref(&self) -> &Site {
        &self.element.site
    }
}

/// A type of its own, since a chain of adapters is not inlined into a step.
struct Faces<'a, A> {
    cx: &'a Cx<A>,
    left: Sides,
}

impl<A: Actor> Iterator for Faces<'_, A> {
    type Item = (Face, Addr<A>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (face, index) = self.cx.shape().next_face(self.cx.index(), &mut self.left)?;
        Some((face, self.cx.array().at(index)))
    }
}

impl<A: Actor> Cx<A> {
    #[inline]
    pub(crate) fn new(element: Rc<Element>) -> Self {
        Self { element, priority: Priority::NORMAL, actor: PhantomData }
    }

    /// The same context, sending at another priority.
    #[inline]
    #[must_use]
    pub fn with_priority(&self, priority: Priority) -> Self {
        Self { priority, ..Self::new(self.element.clone()) }
    }

    /// The array that this actor is in.
    #[inline]
    pub fn array(&self) -> Array<A> {
        Array::new(self.shard.id)
    }

    /// This actor.
    #[inline]
    pub fn addr(&self) -> Addr<A> {
        self.array().at(self.index())
    }

    /// The step that the actor is in or will take next, from 0.
    #[inline]
    pub fn step(&self) -> u64 {
        self.element.step()
    }

    /// The actor `offset` away in the grid, if there is one. `[1, -1]` is a diagonal neighbour.
    #[inline]
    pub fn neighbour<const N: usize>(&self, offset: [isize; N]) -> Option<Addr<A>> {
        const { assert!(N <= 3, "a grid has at most three dimensions") };
        let mut moves = offset.into_iter().enumerate().filter(|&(_, by)| by != 0);
        let shift = |index, (axis, by)| self.shape().shifted(index, axis, by);
        let index =
            moves.try_fold(self.index(), shift).filter(|&index| !self.shape().is_hole(index));
        index.map(|index| self.array().at(index))
    }

    /// Each face that has a neighbour, with that neighbour.
    #[inline(always)]
    pub fn faces(&self) -> impl Iterator<Item = (Face, Addr<A>)> {
        Faces { cx: self, left: self.sides }
    }

    /// Calls another actor, or this one.
    #[inline]
    pub fn call<B: Handle<M>, M: Message>(&self, to: Addr<B>, message: M) {
        let (host, letter) = (self.host(), Tell(message));
        host.note(if to.array == self.shard.id {
            host.call_in(&self.shard, to, self.priority, letter)
        } else {
            host.call(to, self.priority, letter)
        });
    }

    /// Calls another actor, whose reply comes back to this one as a call.
    ///
    /// A reply cannot be awaited, because two actors that asked each other would wait for ever.
    pub fn ask<B: Handle<M>, M: Message>(&self, to: Addr<B>, message: M)
    where
        A: Handle<B::Reply>,
    {
        let (host, priority) = (self.host(), self.priority);
        host.note(host.target::<A, Tell<B::Reply>>(self.addr()).and_then(|target| {
            host.call(to, priority, Ask(ReplyTo::Actor { target, priority }, message))
        }));
    }

    /// Calls every actor of an array or a subset, in order with this actor's other calls.
    pub fn broadcast<B: Handle<M>, M: Message>(&self, to: impl Into<Subset<B>>, message: M) {
        self.host().note(self.host().broadcast(to.into(), self.priority, &Tell(message)));
    }

    /// Makes a call after `delay`. [`Runtime::run`](crate::Runtime::run) waits for it.
    pub fn call_after<B: Handle<M>, M: Message>(
        &self,
        delay: Duration,
        to: Addr<B>,
        message: M,
    ) -> Timer {
        let cx = self.with_priority(self.priority);
        self.host().set_timer(delay, self.element.clone(), move || cx.call(to, message))
    }

    /// Stops a timer that this actor set. Returns `false` if it has fired or was stopped before.
    pub fn cancel(&self, timer: Timer) -> bool {
        self.host().cancel_timer(timer)
    }

    /// Leaves `value` in the inbox of `to`, to be read in the step with this step's number.
    #[inline]
    pub fn send<B: Step, T: Message, S: Slot>(
        &self,
        to: Addr<B>,
        port: Port<T, S>,
        slot: S,
        value: T,
    ) {
        self.send_at(self.step(), to, port, slot, value);
    }

    /// Leaves `value` in the inbox of `to`, to be read in its step number `step`.
    #[inline]
    pub fn send_at<B: Step, T: Message, S: Slot>(
        &self,
        step: u64,
        to: Addr<B>,
        port: Port<T, S>,
        slot: S,
        value: T,
    ) {
        let label = port.label(step, slot);
        self.host().note(self.host().deposit(&self.element, to, self.priority, label, value));
    }

    /// Adds this actor's share to the next round of a reduction, and goes on at once.
    pub fn contribute<T: Message + Clone, O: Op<T>>(&self, reduction: Reduce<T, O>, share: T) {
        self.host().note(self.host().contribute(&self.element, reduction, share));
    }

    /// Has the next unread result of a reduction delivered to this actor as the call `wrap(result)`.
    pub fn on_reduced<T: Message + Clone, O: Op<T>, M: Message>(
        &self,
        reduction: Reduce<T, O>,
        wrap: impl FnOnce(T) -> M + 'static,
    ) where
        A: Handle<M>,
    {
        let cx = self.with_priority(self.priority);
        let then = move |result| cx.call(cx.addr(), wrap(result));
        self.host().note(self.host().on_reduced(&self.element, reduction, then));
    }
}

impl<A: Step> Cx<A> {
    /// Waits for what was sent to `port` and `slot` for this step.
    ///
    /// Values from one sender to one slot at one priority come in order. One left unread when the
    /// step ends is an error.
    #[inline]
    pub fn recv<T: Message, S: Slot>(
        &self,
        port: Port<T, S>,
        slot: S,
    ) -> impl Future<Output = Result<T>> {
        Recv::new(&self.element, port.label(self.step(), slot))
    }

    /// Sends each item across its face, and returns the items that the neighbours sent here.
    ///
    /// Every neighbour gets a message, if only an empty one, so it can tell "nothing" from "not
    /// yet". Items come in the order of [`Face::ALL`]. One for a face with no neighbour is an error.
    pub async fn exchange<T: Message>(
        &self,
        port: Port<Vec<T>, Face>,
        items: impl IntoIterator<Item = (Face, T)>,
    ) -> Result<Vec<T>> {
        let mut leaving: [Vec<T>; 6] = Default::default();
        items.into_iter().for_each(|(face, item)| leaving[face as usize].push(item));
        for (face, neighbour) in self.faces() {
            self.send(
                neighbour,
                port,
                face.opposite(),
                std::mem::take(&mut leaving[face as usize]),
            );
        }
        if let Some(face) = Face::ALL.into_iter().find(|&face| !leaving[face as usize].is_empty()) {
            return Err(Error::new(format!(
                "an item leaves by the {face:?} face, where there is no neighbour; keep it, or \
                 make the grid periodic"
            )));
        }
        let mut arrived = Vec::new();
        for (face, _) in self.faces() {
            arrived.append(&mut self.recv(port, face).await?);
        }
        Ok(arrived)
    }

    /// Waits for the oldest result of a reduction that this actor has not read.
    ///
    /// Read a round some steps after contributing to it, and nobody waits. A result is kept until
    /// every actor in the reduction has read it.
    pub async fn reduced<T: Message + Clone, O: Op<T>>(
        &self,
        reduction: Reduce<T, O>,
    ) -> Result<T> {
        poll_fn(|task| self.host().poll_reduced(&self.element, reduction, task.waker())).await
    }

    /// Waits for `delay`, while the worker runs other actors.
    pub async fn sleep(&self, delay: Duration) {
        struct Pending<'a>(&'a Site, Timer);
        impl Drop for Pending<'_> {
            fn drop(&mut self) {
                self.0.host().cancel_timer(self.1);
            }
        }
        let (element, key) = (self.element.clone(), WaitKey::TIMER);
        let wake = move || element.wake(key);
        let pending = Pending(self, self.host().set_timer(delay, self.element.clone(), wake));
        poll_fn(|task| {
            if !self.host().is_pending(pending.1) {
                return Poll::Ready(());
            }
            self.element.wait(key, Wait::Timer, task.waker());
            Poll::Pending
        })
        .await;
    }
}
