//! Work that comes from outside the runtime: other threads, and futures that it does not own.

use crate::letter::{Ask, ReplyTo, Tell};
use crate::worker::{Mail, Mailbox, Worker};
use crate::{Actor, Addr, Cx, Error, Handle, Message, Result, Runtime, Site};
use futures_channel::oneshot;
use imbrex_core::Priority;
use std::fmt;
use std::sync::Arc;

/// Lets any thread or async task call an actor.
///
/// While a clone of it exists, more calls may come, so [`Runtime::run`] does not return: move it
/// to its thread or task, and let it drop there.
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::*;
///
/// struct Total(u32);
/// # impl Actor for Total {
/// #     type Init = u32;
/// #     fn new(start: u32, _: &Site) -> Result<Self> { Ok(Self(start)) }
/// # }
///
/// impl Handle<u32> for Total {
///     type Reply = u32;
///     fn handle(&mut self, reading: u32, _: &Cx<Self>) -> Result<u32> {
///         self.0 += reading;
///         Ok(self.0)
///     }
/// }
///
/// Builder::new().register(kind::<Total>("total", 1).handles::<u32>()).drive(|rt| {
///     let total = rt.spawn::<Total>("total", Shape::line(1), 0)?.at(0);
///     let sender = rt.sender(total);
///     std::thread::spawn(move || (1..=4).try_for_each(|reading| sender.call(reading)));
///     rt.run()?;
///     assert_eq!(rt.ask(total, 0)?, 10);
///     Ok(())
/// })?;
/// # Ok::<(), imbrex::Error>(())
/// ```
pub struct Sender<A> {
    to: Addr<A>,
    hold: Arc<Hold>,
}

impl<A> fmt::Debug for Sender<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").field("to", &self.to).finish_non_exhaustive()
    }
}

impl<A> Clone for Sender<A> {
    fn clone(&self) -> Self {
        Self { to: self.to, hold: self.hold.clone() }
    }
}

/// Keeps a worker from rest until it drops.
struct Hold(Arc<Mailbox>);

impl Hold {
    fn post(&self, errand: impl FnOnce(&Worker) -> Result<()> + Send + 'static) -> Result<()> {
        self.0.post(Mail::Errand(Box::new(errand)));
        if self.0.discard_if_closed() { Err(ended()) } else { Ok(()) }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // After the job has ended there is nothing to release.
        let _ = self.post(|worker| {
            worker.outside.add(-1);
            Ok(())
        });
    }
}

pub(crate) fn not_simulated(what: &str) -> Error {
    Error::usage(format!(
        "{what} cannot be simulated, since no seed decides when another thread acts; unset \
         IMBREX_SIM_SEED, or stand in for it with an actor and a timer"
    ))
}

impl Worker {
    /// Counts something outside the runtime that may yet make work here.
    fn expect_outside(&self, what: &str) -> Result<()> {
        self.outside.add(1);
        if self.charter.simulated { Err(not_simulated(what)) } else { Ok(()) }
    }
}

fn ended() -> Error {
    Error::new("the runtime has ended")
}

impl<A: Actor> Sender<A> {
    fn new(worker: &Worker, to: Addr<A>) -> Self {
        worker.note(worker.expect_outside("a `Sender`"));
        Self { to, hold: Arc::new(Hold(worker.mailbox.clone())) }
    }

    /// Calls the actor without blocking. It fails only if the runtime has ended.
    pub fn call<M: Message>(&self, message: M) -> Result<()>
    where
        A: Handle<M>,
    {
        let to = self.to;
        self.hold.post(move |worker| worker.call(to, Priority::NORMAL, Tell(message)))
    }

    /// Ends the job with `error`, for a thread or task that cannot do its part.
    pub fn fail(&self, error: Error) -> Result<()> {
        self.hold.post(|_| Err(error))
    }

    /// Calls the actor, and waits for its reply on any executor.
    pub async fn ask<M: Message>(&self, message: M) -> Result<A::Reply>
    where
        A: Handle<M>,
    {
        let (to, (answer, reply)) = (self.to, oneshot::channel());
        self.hold.post(move |worker| {
            let mut answer = Some(answer);
            let ticket = worker.ticket(Box::new(move |_, reply| {
                let reply = reply.open(0).map_err(Error::wire::<A::Reply>)?;
                // The asker may have stopped waiting.
                let _ = answer.take().map(|answer| answer.send(reply));
                Ok(true)
            }));
            worker.call(to, Priority::NORMAL, Ask(ReplyTo::Ticket(ticket), message))
        })?;
        reply.await.map_err(|_| ended())
    }
}

impl Runtime<'_> {
    /// A way for other threads and tasks to call `to`. They are served while the driver waits.
    pub fn sender<A: Actor>(&self, to: Addr<A>) -> Sender<A> {
        Sender::new(self.host(), to)
    }
}

impl<A: Actor> Cx<A> {
    /// A way for other threads and tasks to call `to`.
    pub fn sender<B: Actor>(&self, to: Addr<B>) -> Sender<B> {
        Sender::new(self.host(), to)
    }

    /// Awaits a future that something outside imbrex completes, such as a channel from a thread.
    ///
    /// Without this, the runtime would take the wait for a deadlock.
    pub async fn outside<F: IntoFuture>(&self, future: F) -> F::Output {
        struct Pending<'a>(&'a Site);
        impl Drop for Pending<'_> {
            fn drop(&mut self) {
                self.0.host().outside.add(-1);
            }
        }
        let (allowed, _pending) = (self.host().expect_outside("`cx.outside`"), Pending(self));
        if allowed.is_err() {
            // The error ends the job when this step gives way.
            self.host().note(allowed);
            return std::future::pending().await;
        }
        future.await
    }
}
