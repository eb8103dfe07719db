//! What a stage's code can do.

use crate::inlet::Reader;
use crate::member::Hub;
use crate::post::Packet;
use crate::{Channel, Consumer, End, Form, Group, Member, Producer};
use imbrex_runtime::{Cx, Error, Message, Result, Timer};
use serde::de::DeserializeOwned;
use std::fmt;
use std::future::poll_fn;
use std::ops::Deref;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

/// One member's way to its channels.
///
/// It also has the methods of an actor's `Cx`, so a stage can call actors, leave input for their
/// steps with `send_at`, spread a loop, and await foreign futures with `outside` or `tokio`.
#[derive(Clone)]
pub struct Stage {
    pub(crate) hub: Rc<Hub>,
    pub(crate) group: Group,
}

impl fmt::Debug for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stage")
            .field("group", &self.group)
            .field("member", &self.member())
            .finish_non_exhaustive()
    }
}

impl Deref for Stage {
    type Target = Cx<Member>;

    fn deref(&self) -> &Cx<Member> {
        &self.hub.post.cx
    }
}

impl Stage {
    /// This member's number in its group, from 0.
    pub fn member(&self) -> usize {
        self.worker() - self.hub.groups[self.group.0].start
    }

    /// How many members the group has.
    pub fn members(&self) -> usize {
        self.hub.groups[self.group.0].len()
    }

    /// What the driver gave to [`Streams::start`](crate::Streams::start).
    pub fn args<A: DeserializeOwned>(&self) -> Result<A> {
        self.hub.args.clone().open(0).map_err(|_| {
            let wanted = std::any::type_name::<A>();
            Error::new(format!(
                "the streams were not started with a `{wanted}`; pass one to `Streams::start`"
            ))
        })
    }

    /// The sending end of a channel from this group.
    pub fn producer<F: Form, C: Message>(&self, channel: Channel<F, C>) -> Result<Producer<F, C>> {
        Producer::new(self.hub.clone(), channel, End::Group(self.group))
    }

    /// The receiving end of a channel to this group. A member has only one.
    pub fn consumer<F: Form, C: Message>(&self, channel: Channel<F, C>) -> Result<Consumer<F, C>> {
        let spec = self.hub.plan.spec(channel)?;
        let (name, group) = (&spec.options.name, self.hub.name(self.group.into()));
        let Some(inlet) =
            self.hub.inlets[channel.number].clone().filter(|_| spec.to == Some(self.group))
        else {
            return Err(Error::new(format!(
                "channel \"{name}\" does not lead to {group}; declare it so"
            )));
        };
        if inlet.borrow().reader != Reader::Absent {
            return Err(Error::new(format!(
                "channel \"{name}\" has had its consumer here; get it once, and keep it"
            )));
        }
        inlet.borrow_mut().reader = Reader::Present;
        Ok(Consumer::new(inlet))
    }

    /// Waits for `delay`, while the worker runs other things.
    ///
    /// A run waits for this as for any timer. So a stage that actors feed must not sleep over and over
    /// until its stream ends, which is only after the run.
    pub async fn sleep(&self, delay: Duration) {
        struct Pending<'a>(&'a Stage, Timer);
        impl Drop for Pending<'_> {
            fn drop(&mut self) {
                self.0.cancel(self.1);
            }
        }
        let due = self.now().saturating_add(delay);
        let _pending = Pending(self, self.call_after(delay, self.addr(), Packet::Alarm));
        poll_fn(|task| {
            if self.now() >= due {
                return Poll::Ready(());
            }
            let mut sleepers = self.hub.sleepers.borrow_mut();
            if !sleepers.iter().any(|known| known.will_wake(task.waker())) {
                sleepers.push(task.waker().clone());
            }
            Poll::Pending
        })
        .await;
    }

    /// Lets the worker run whatever else is ready. Sending does so by itself, so this is for long
    /// computing between sends, or while looking out for steering.
    pub async fn give_way(&self) {
        give_way().await;
    }
}

pub(crate) async fn give_way() {
    let mut has_waited = false;
    poll_fn(|task| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
