//! Sending elements.

use crate::channel::{ChannelSpec, Key};
use crate::form::unfit;
use crate::member::Hub;
use crate::outlet::{Lane, Next, Outlet};
use crate::stage::give_way;
use crate::{Channel, End, Form};
use bytemuck::Pod;
use imbrex_runtime::{Error, Message, Result, Site};
use std::cell::RefCell;
use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

/// The sending end of a channel, for a stage or an actor.
///
/// One producer's elements reach each consumer in order. The actors of a worker count as one.
/// [`Plan`](crate::Plan) has an example with a stage, and [`Streams`](crate::Streams) with actors.
pub struct Producer<F: Form, C = ()> {
    outlet: Rc<RefCell<Outlet>>,
    hub: Rc<Hub>,
    key: Option<Key<F>>,
    is_actor: bool,
    steering: PhantomData<fn() -> C>,
}

impl<F: Form, C> fmt::Debug for Producer<F, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").finish_non_exhaustive()
    }
}

/// What is left to do of a `send`, which is mostly nothing. An `async fn` would store and load the
/// element and its own state each time, and that takes longer than the send.
struct Sending<'a>(Option<Pin<Box<dyn Future<Output = Result<()>> + 'a>>>);

impl Future for Sending<'_> {
    type Output = Result<()>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<Result<()>> {
        self.0.as_mut().map_or(Poll::Ready(Ok(())), |rest| rest.as_mut().poll(task))
    }
}

impl<F: Form, C: Message> Channel<F, C> {
    /// An actor's way to send on a channel from [`End::Actors`]. It is cheap to get, and belongs to
    /// the worker, so do not keep it from step to step.
    pub fn producer(self, site: &Site) -> Result<Producer<F, C>> {
        Producer::new(Hub::of(site)?, self, End::Actors)
    }
}

impl<F: Form, C: Message> Producer<F, C> {
    pub(crate) fn new(hub: Rc<Hub>, channel: Channel<F, C>, asker: End) -> Result<Self> {
        let ChannelSpec { options, from, key, .. } = hub.plan.spec(channel)?;
        let Some(outlet) = hub.outlets[channel.number].clone().filter(|_| *from == Some(asker))
        else {
            return Err(Error::new(format!(
                "channel \"{}\" is not from {}; declare it so, or send from its own producers",
                options.name,
                hub.name(asker)
            )));
        };
        outlet.borrow_mut().open();
        let key = key.as_ref().and_then(|key| key.downcast_ref().copied());
        Ok(Self { outlet, key, is_actor: asker == End::Actors, hub, steering: PhantomData })
    }

    #[inline(always)]
    fn lane_of(&self, outlet: &Outlet, item: &F::Item) -> usize {
        self.key.map_or(0, |key| (key(item) % outlet.lanes.len() as u64) as usize)
    }

    /// Puts an element in its lane, and says what to do then, unless that is just to go on.
    #[inline(always)]
    fn put(&self, item: &F::Item) -> Result<Option<(usize, Next)>> {
        let outlet = &mut *self.outlet.borrow_mut();
        let at = self.lane_of(outlet, item);
        if outlet.is_guarded() {
            outlet.check()?;
            if let Some(next) = outlet.drops(at) {
                return Ok(Some((at, next)).filter(|(_, next)| *next != Next::GoOn));
            }
        }
        let Lane { batch, mark, .. } = &mut outlet.lanes[at];
        F::put(item, &mut batch.elements)?;
        batch.count += 1;
        let bytes = if F::IS_PLAIN { batch.elements.body.len() } else { batch.elements.size() };
        if bytes.max(batch.count) < *mark { Ok(None) } else { Ok(Some((at, outlet.tend(at)?))) }
    }

    /// Sends one element. It is taken at once, and the future waits while the stream is full, so the
    /// worker runs other things. It fails if a consumer has left.
    #[inline(always)]
    #[must_use = "without `.await`, nothing holds the producer back, and errors are lost"]
    pub fn send(&self, item: F::Item) -> impl Future<Output = Result<()>> {
        match self.put(&item).transpose() {
            None => Sending(None),
            Some(sequel) => self.follow(sequel),
        }
    }

    #[inline(never)]
    fn follow(&self, sequel: Result<(usize, Next)>) -> Sending<'_> {
        match sequel {
            Ok((_, Next::GoOn)) => Sending(None),
            Ok((lane, next)) => Sending(Some(Box::pin(self.obey(lane, next)))),
            Err(error) => Sending(Some(Box::pin(std::future::ready(Err(error))))),
        }
    }

    /// Sends one element, or gives it back if the stream is full. It suits a handler, which cannot wait.
    pub fn try_send(&self, item: F::Item) -> Result<Option<F::Item>> {
        let mut outlet = self.outlet.borrow_mut();
        outlet.check()?;
        if !outlet.is_sampling() && outlet.is_full(self.lane_of(&outlet, &item)) {
            return Ok(Some(item));
        }
        drop(outlet);
        self.put(&item).map(|_| None)
    }

    /// Sends each element in turn.
    #[inline]
    pub async fn send_all(&self, items: impl IntoIterator<Item = F::Item>) -> Result<()> {
        let mut items = items.into_iter();
        while let Some((lane, next)) =
            items.find_map(|item| self.put(&item).transpose()).transpose()?
        {
            self.obey(lane, next).await?;
        }
        Ok(())
    }

    async fn obey(&self, lane: usize, next: Next) -> Result<()> {
        match next {
            Next::GoOn => {}
            Next::GiveWay => give_way().await,
            Next::Wait => {
                self.wait(|outlet| outlet.check().map(|()| !outlet.is_full(lane))).await?
            }
        }
        Ok(())
    }

    async fn wait(&self, is_over: impl Fn(&mut Outlet) -> Result<bool>) -> Result<()> {
        let cx = &self.hub.post.cx;
        let (what, began) = (self.outlet.borrow().wait(), cx.now());
        let (_span, _excuse) = (cx.span(&what), self.is_actor.then(|| cx.explain_waits(&what)));
        let outcome = poll_fn(|task| {
            let outlet = &mut *self.outlet.borrow_mut();
            if is_over(outlet)? {
                return Poll::Ready(Ok(()));
            }
            outlet.wake_later(task.waker());
            Poll::Pending
        })
        .await;
        self.outlet.borrow_mut().totals.waited += cx.now() - began;
        outcome
    }

    /// Has what was sent so far leave as soon as there is room. That happens by itself whenever the
    /// producer waits, so this is for one that is about to compute for long.
    pub fn flush(&self) {
        self.hub.note(self.outlet.borrow_mut().flush());
    }

    /// Ends this producer's part in the stream at once. The future waits until all of it has been
    /// received, and fails if some never will be.
    ///
    /// A stage that is among the channel's consumers drops the future, or awaits it after receiving.
    pub fn close(self) -> impl Future<Output = Result<()>> {
        if !self.is_actor {
            self.outlet.borrow_mut().close(false);
        }
        async move {
            if self.is_actor {
                return Err(Error::new(
                    "an actor cannot close a channel, since others share it; `finish` does that",
                ));
            }
            self.outlet.borrow_mut().close(true);
            self.wait(|outlet| Ok(outlet.is_closed())).await?;
            self.outlet.borrow().loss()
        }
    }

    /// The latest value that a consumer has [steered](crate::Consumer::steer) with. Actors on
    /// different workers may see it in different steps.
    pub fn steering(&self) -> Result<Option<C>> {
        let value = self.outlet.borrow().steering.clone();
        value.map(|value| value.open(0).map_err(unfit::<C>)).transpose()
    }
}

/// Views of plain data, which are gathered straight into the outgoing batch.
impl<T: Pod, C: Message> Producer<T, C> {
    /// Sends each element of `items`, at the speed of a copy.
    pub async fn send_slice(&self, items: &[T]) -> Result<()> {
        let copy = |from: usize, out: &mut [u8]| {
            out.copy_from_slice(&bytemuck::cast_slice(&items[from..])[..out.len()])
        };
        self.gather(items.len(), |at| items[at], copy).await
    }

    /// Sends `item(0)` to `item(len - 1)`. Where they all take one lane, `fill` writes runs of them,
    /// from a given one on.
    async fn gather(
        &self,
        len: usize,
        item: impl Fn(usize) -> T,
        fill: impl Fn(usize, &mut [u8]),
    ) -> Result<()> {
        if self.key.is_some() || size_of::<T>() == 0 || self.outlet.borrow().is_sampling() {
            return self.send_all((0..len).map(item)).await;
        }
        let mut sent = 0;
        while sent < len {
            let next = {
                let outlet = &mut *self.outlet.borrow_mut();
                outlet.check()?;
                let count = outlet.room().div_ceil(size_of::<T>()).clamp(1, len - sent);
                let Lane { batch, mark, .. } = &mut outlet.lanes[0];
                fill(sent, batch.elements.body.grow(count * size_of::<T>()));
                (batch.count, sent) = (batch.count + count, sent + count);
                if batch.elements.body.len() < *mark { Next::GoOn } else { outlet.tend(0)? }
            };
            self.obey(0, next).await?;
        }
        Ok(())
    }

    async fn send_view(&self, len: usize, item: impl Fn(usize) -> T) -> Result<()> {
        let fill = |from: usize, out: &mut [u8]| {
            for (at, place) in (from..).zip(out.chunks_exact_mut(size_of::<T>())) {
                place.copy_from_slice(bytemuck::bytes_of(&item(at)));
            }
        };
        self.gather(len, &item, fill).await
    }

    /// Sends `items[0]`, `items[stride]` and so on, such as a column of a grid.
    pub async fn send_strided(&self, items: &[T], stride: usize) -> Result<()> {
        if stride == 0 {
            return Err(Error::new("a stride of 0 never ends; give 1 or more"));
        }
        self.send_view(items.len().div_ceil(stride), |at| items[at * stride]).await
    }

    /// Sends `items[i]` for each `i` in `indices`. If one is out of range, it sends nothing.
    pub async fn send_indexed(&self, items: &[T], indices: &[usize]) -> Result<()> {
        if let Some(index) = indices.iter().find(|&&index| index >= items.len()) {
            return Err(Error::new(format!(
                "cannot send element {index} of a slice of {}; give lower indices",
                items.len()
            )));
        }
        self.send_view(indices.len(), |at| items[indices[at]]).await
    }
}
