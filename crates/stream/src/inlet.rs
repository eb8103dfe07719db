//! One worker's receiving end of a channel.

use crate::post::{Batch, Post, Side, ToConsumer, ToProducer};
use imbrex_runtime::Result;
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::{Poll, Waker};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reader {
    Absent,
    Present,
    /// It has been dropped, or its stage has ended, and the producers may not know yet.
    Leaving,
    Gone,
}

pub(crate) struct Inlet {
    post: Rc<Post>,

    me: usize,
    own: Side,
    pub(crate) from: Side,
    /// With their producers, in order of arrival.
    queue: VecDeque<(usize, Batch)>,
    pub(crate) reader: Reader,
    waker: Option<Waker>,
    /// At the first consumer: how many producers are done.
    done: usize,
    has_ended: bool,
    pub(crate) received: u64,
    pub(crate) dropped: u64,
}

impl Inlet {
    pub(crate) fn new(post: Rc<Post>, me: usize, own: Side, from: Side) -> Self {
        let (queue, waker, done, has_ended, received, dropped) = Default::default();

        Self {
            post,
            me,
            own,
            from,
            queue,
            reader: Reader::Absent,
            waker,
            done,
            has_ended,
            received,
            dropped,
        }
    }

    pub(crate) fn accept(&mut self, producer: usize, what: ToConsumer) -> Result<()> {
        match what {
            // Its producer writes it off.
            ToConsumer::Batch(_) if self.reader == Reader::Gone => {}
            ToConsumer::Batch(batch) => {
                self.dropped += batch.dropped;
                match batch.count {
                    0 => self.pay(producer, batch.charge)?,
                    _ => self.queue.push_back((producer, batch)),
                }
            }
            ToConsumer::Done => {
                self.done += 1;
                if self.done < self.from.workers.len() {
                    return Ok(());
                }
                self.has_ended = true;
                let end = |other| self.post.send_down(self.me, &self.own, other, ToConsumer::End);
                (1..self.own.workers.len()).try_for_each(end)?;
            }
            ToConsumer::End => self.has_ended = true,
        }
        self.waker.take().into_iter().for_each(Waker::wake);
        Ok(())
    }

    pub(crate) fn next(&mut self, waker: &Waker) -> Poll<Option<(usize, Batch)>> {
        let next = self.queue.pop_front();
        if next.is_none() && !self.has_ended {
            self.waker = Some(waker.clone());
            return Poll::Pending;
        }
        self.received += next.as_ref().map_or(0, |(_, batch)| batch.count as u64);
        Poll::Ready(next)
    }

    pub(crate) fn pay(&self, producer: usize, charge: usize) -> Result<()> {
        self.post.send_up(self.me, &self.from, producer, ToProducer::Paid(charge))
    }

    pub(crate) fn tell_all(&self, what: &ToProducer) -> Result<()> {
        let producers = if self.has_ended { 0 } else { self.from.workers.len() };
        (0..producers)
            .try_for_each(|producer| self.post.send_up(self.me, &self.from, producer, what.clone()))
    }

    pub(crate) fn leave(&mut self) {
        if self.reader != Reader::Gone {
            (self.reader, self.waker) = (Reader::Leaving, None);
        }
    }

    /// Tells the producers if the reader has left. Dropping it cannot, since the job may be ending.
    pub(crate) fn sweep(&mut self) -> Result<()> {
        if self.reader != Reader::Leaving {
            return Ok(());
        }
        self.reader = Reader::Gone;
        self.queue.clear();
        self.tell_all(&ToProducer::Left)
    }

    pub(crate) fn is_awaited(&self) -> bool {
        self.waker.is_some()
    }

    /// Whether another program may yet send.
    pub(crate) fn awaits_partner(&self) -> bool {
        self.from.partner.is_some() && !self.has_ended
    }
}
