//! Receiving elements.

use crate::Form;
use crate::form::unfit;
use crate::inlet::Inlet;
use crate::post::{Batch, ToProducer};
use bytemuck::Pod;
use imbrex_core::wire::Parcel;
use imbrex_runtime::{Message, Result};
use std::cell::RefCell;
use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

/// The receiving end of a channel. It is also a `futures::Stream` of results.
///
/// Elements come first come, first served. To drop it before the stream has ended is to leave early,
/// which gives the producers an error. [`Plan`](crate::Plan) has an example.
pub struct Consumer<F, C = ()> {
    inlet: Rc<RefCell<Inlet>>,
    /// The batch in hand, whose `count` is of the elements from `at` on, and its producer.
    batch: Batch,
    at: usize,
    source: usize,
    types: PhantomData<fn() -> (F, C)>,
}

impl<F, C> fmt::Debug for Consumer<F, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("source", &self.source).finish_non_exhaustive()
    }
}

/// Written out, since `poll_fn` is not inlined, and the call takes longer than the element.
struct Receiving<'a, F, C>(&'a mut Consumer<F, C>);

impl<F: Form, C: Message> Future for Receiving<'_, F, C> {
    type Output = Result<Option<F::Item>>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<Self::Output> {
        self.0.poll_item(task)
    }
}

impl<F: Form, C: Message> Consumer<F, C> {
    pub(crate) fn new(inlet: Rc<RefCell<Inlet>>) -> Self {
        Self { inlet, batch: Batch::default(), at: 0, source: 0, types: PhantomData }
    }

    /// Gets the next batch in hand, and says whether there was one.
    #[inline(never)]
    fn poll_batch(&mut self, task: &Context) -> Poll<bool> {
        self.batch.elements = Parcel::default();
        let Some(next) = ready!(self.inlet.borrow_mut().next(task.waker())) else {
            return Poll::Ready(false);
        };
        ((self.source, self.batch), self.at) = (next, 0);
        Poll::Ready(true)
    }

    #[inline(never)]
    fn pay(&self) -> Result<()> {
        self.inlet.borrow().pay(self.source, self.batch.charge)
    }

    #[inline(always)]
    fn poll_item(&mut self, task: &Context) -> Poll<Result<Option<F::Item>>> {
        if self.batch.count == 0 && !ready!(self.poll_batch(task)) {
            return Poll::Ready(Ok(None));
        }
        let item = F::take(&mut self.batch.elements, &mut self.at)?;
        self.batch.count -= 1;
        if self.batch.count == 0 {
            self.pay()?;
        }
        Poll::Ready(Ok(Some(item)))
    }

    /// Waits for the next element. It gives `None` once all producers have ended and all is received.
    #[inline(always)]
    pub fn recv(&mut self) -> impl Future<Output = Result<Option<F::Item>>> {
        Receiving(self)
    }

    /// The producer of the last element: its number in its group, or its worker if it is an actor.
    pub fn source(&self) -> usize {
        self.source
    }

    /// How many producers there are. For a channel from actors, that is the job's workers.
    pub fn producers(&self) -> usize {
        self.inlet.borrow().from.workers.len()
    }

    /// How many elements that were meant for this consumer are known to have been dropped by
    /// sampling. It is exact once the stream has ended.
    pub fn dropped(&self) -> u64 {
        self.inlet.borrow().dropped
    }

    /// Sends `value` back to every producer, where it replaces the last. This never waits.
    pub fn steer(&self, value: &C) -> Result<()> {
        self.inlet.borrow().tell_all(&ToProducer::Steer(Parcel::of(value).map_err(unfit::<C>)?))
    }
}

impl<T: Pod, C: Message> Consumer<T, C> {
    /// Waits for one or more elements of one producer, and lends them where they lie.
    pub async fn recv_slice(&mut self) -> Result<Option<&[T]>> {
        const {
            assert!(
                size_of::<T>() > 0 && align_of::<T>() <= 16,
                "a slice's elements have a size, and align to at most 16 bytes"
            );
        }
        if self.batch.count == 0 && !poll_fn(|task| self.poll_batch(task)).await {
            return Ok(None);
        }
        self.batch.count = 0;
        self.pay()?;
        Ok(Some(bytemuck::cast_slice(&self.batch.elements.body[self.at..])))
    }
}

impl<F: Form, C: Message> futures_core::Stream for Consumer<F, C> {
    type Item = Result<F::Item>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_item(task).map(Result::transpose)
    }
}

impl<F, C> Drop for Consumer<F, C> {
    fn drop(&mut self) {
        let mut inlet = self.inlet.borrow_mut();
        inlet.received -= self.batch.count as u64;
        inlet.leave();
    }
}
