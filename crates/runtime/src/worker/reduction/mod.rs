//! Carrying reductions up the tree of workers, and their results down.
//!
//! Each worker knows how many members a group has at and below it, and passes a round up when it
//! has that many shares. So nobody waits for a worker without members. A worker that has never
//! seen a local share does not know the types, and passes on the encoded parts as they are; the
//! reader of the result, who does know them, finishes the job.
//!
//! An actor gives its shares in order and each link keeps order, so rounds end in order too.

mod ledger;

pub(super) use ledger::Ledger;

use super::execute::Entry;
use super::mail::Note;
use super::{Element, Worker};
use crate::array::ArrayId;
use crate::names::{ANY_TYPE, type_tag};
use crate::reduce::{Fold, Partial};
use crate::step::{Wait, WaitKey};
use crate::watch::Tracer;
use crate::{Error, Message, Op, Reduce, Result};
use imbrex_core::Priority;
use imbrex_core::wire::Parcel;
use imbrex_net::Lane;
use imbrex_trace::{Cause, MessageId, Via};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::task::{Poll, Waker};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ChannelId {
    array: ArrayId,
    subset: u32,
    name: u64,
    for_driver: bool,
}

/// How far one actor has got in one reduction.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Rounds {
    channel: ChannelId,
    given: u64,
    read: u64,
}

pub(super) type Channels = FxHashMap<ChannelId, Channel>;
type Callback = Box<dyn FnOnce(&Worker) -> Result<()>>;

/// A step to wake, or a call to make.
type Waiter = (Rc<Element>, Option<Callback>);

#[derive(Default)]
pub(super) struct Channel {
    /// Stands for the types of the value and the operator.
    tag: u32,
    open: BTreeMap<u64, Round>,
    /// Results that someone here has yet to read, from round `first` on.
    results: VecDeque<Outcome>,
    first: u64,
    /// Who waits for the result of each round.
    waiting: BTreeMap<u64, Vec<Waiter>>,
}

#[derive(Default)]
struct Round {
    count: u64,
    /// How many of those shares were given before actors last moved, and are at the root already.
    credited: u64,
    local: Option<Box<dyn Fold>>,
    parts: Vec<Parcel>,
    /// For a trace: the messages that brought the shares.
    messages: Vec<MessageId>,
}

struct Outcome {
    parts: Vec<Parcel>,
    value: Option<Box<dyn Any>>,
    readers: usize,
    message: Option<MessageId>,
}

fn channel(channels: &mut Channels, id: ChannelId, tag: u32) -> Result<&mut Channel> {
    let channel = channels.entry(id).or_insert_with(|| Channel { tag, ..Channel::default() });
    if channel.tag == ANY_TYPE {
        channel.tag = tag;
    }
    if channel.tag == tag { Ok(channel) } else { Err(two_types()) }
}

fn two_types() -> Error {
    Error::new("two reductions with one name differ in their type or operator; rename one")
}

impl Element {
    fn with_rounds<R>(&self, channel: ChannelId, work: impl FnOnce(&mut Rounds) -> R) -> R {
        let rounds = &mut self.extras().rounds;
        let known = rounds.iter().position(|rounds| rounds.channel == channel);
        let position = known.unwrap_or_else(|| {
            rounds.push(Rounds { channel, given: 0, read: 0 });
            rounds.len() - 1
        });
        work(&mut rounds[position])
    }

    /// The reduction's channel, and this actor's number among its members.
    fn membership<T, O>(&self, reduction: Reduce<T, O>) -> Result<(ChannelId, u32)> {
        let (shard, name) = (&self.site.shard, reduction.name);
        let (array, subset) = reduction.subset.unwrap_or((shard.id, 0));
        let outsider = || Error::new(format!("it is not in the subset of reduction \"{name}\""));
        if array != shard.id {
            return Err(outsider());
        }
        let member = match &shard.group(subset)?.members {
            Some(all) => all.binary_search(&self.site.ordinal()).map_err(|_| outsider())? as u32,
            None => self.site.ordinal(),
        };
        let for_driver = reduction.for_driver;
        Ok((ChannelId { array, subset, name: reduction.id, for_driver }, member))
    }

    fn readable<T, O>(&self, reduction: Reduce<T, O>) -> Result<ChannelId> {
        if reduction.for_driver {
            return Err(Error::new(format!(
                "reduction \"{}\" goes to the driver; declare it with `Reduce::new` to read it here",
                reduction.name
            )));
        }
        Ok(self.membership(reduction)?.0)
    }
}

impl Worker {
    pub(crate) fn contribute<T: Message, O: Op<T>>(
        &self,
        element: &Element,
        reduction: Reduce<T, O>,
        share: T,
    ) -> Result<()> {
        let (id, member) = element.membership(reduction)?;
        let round = element.with_rounds(id, |rounds| {
            rounds.given += 1;
            rounds.given - 1
        });
        self.add_to_round(id, type_tag::<(T, O)>(), round, 1, |round| {
            let local = round.local.get_or_insert_with(|| Box::new(Partial::<T, O>::new()));
            let local = (&mut **local as &mut dyn Any).downcast_mut::<Partial<T, O>>();
            local.ok_or_else(two_types)?.add(member, share);
            round.messages.extend(self.trace_local(Via::Reduction, Priority::NORMAL));
            Ok(())
        })
    }

    pub(super) fn accept_shares(
        &self,
        id: ChannelId,
        tag: u32,
        round: u64,
        count: u64,
        parts: Vec<Parcel>,
    ) -> Result<()> {
        self.add_to_round(id, tag, round, count, |round| {
            round.parts.extend(parts);
            round.messages.extend(self.in_hand());
            Ok(())
        })
    }

    fn add_to_round(
        &self,
        id: ChannelId,
        tag: u32,
        number: u64,
        count: u64,
        add: impl FnOnce(&mut Round) -> Result<()>,
    ) -> Result<()> {
        let owed = self.shard(id.array)?.group(id.subset)?.below;
        let mut channels = self.reductions.borrow_mut();
        let open = &mut channel(&mut channels, id, tag)?.open;
        let round = open.entry(number).or_insert_with(|| {
            self.stored.add(1);
            Round::default()
        });
        round.count += count;
        add(round)?;
        if round.count < owed {
            return Ok(());
        }
        let Round { count, credited, local, mut parts, messages } =
            open.remove(&number).unwrap_or_default();
        let count = count - credited;
        self.stored.add(-1);
        drop(channels);
        if let Some(local) = local {
            parts = vec![local.merge(parts)?];
        }
        // The root sends the result to itself, so that it never arrives inside an actor's code.
        let (to, note) = match self.parent {
            Some(parent) => {
                (parent, Note::Shares { channel: id, tag, round: number, count, parts })
            }
            None => (self.id, Note::Reduced { channel: id, tag, parts }),
        };
        self.trace(|tracer, now| {
            tracer.begin(now, Cause::Relay, "reduce", (None, 0));
            messages.into_iter().for_each(|message| tracer.take(Some(message)));
        });
        let sent = self.send_note(to, Lane::Control, note);
        self.trace(Tracer::end);
        sent
    }

    pub(super) fn accept_reduced(&self, id: ChannelId, tag: u32, parts: Vec<Parcel>) -> Result<()> {
        let shard = self.shard(id.array)?;
        let pass = |&to: &_| {
            self.send_note(
                to,
                Lane::Control,
                Note::Reduced { channel: id, tag, parts: parts.clone() },
            )
        };
        let readers = if id.for_driver {
            let has_driver = |to: &&_| self.charter.spmd && !self.siblings.contains(*to);
            self.children.iter().filter(has_driver).try_for_each(pass)?;
            1
        } else {
            shard.group(id.subset)?.branches.iter().try_for_each(pass)?;
            shard.local_members(id.subset)?.len()
        };
        if readers == 0 {
            return Ok(());
        }
        let mut channels = self.reductions.borrow_mut();
        let channel = channel(&mut channels, id, tag)?;
        let waiting = channel.waiting.remove(&(channel.first + channel.results.len() as u64));
        channel.results.push_back(Outcome { parts, value: None, readers, message: self.in_hand() });
        self.stored.add(1);
        drop(channels);
        // Each reader takes the result for itself.
        self.trace_cause(|tracer| tracer.in_hand = None);
        for (element, callback) in waiting.unwrap_or_default() {
            match callback {
                Some(callback) => self.guarded(&element, Entry::Reduced, || callback(self))?,
                None => element.wake(WaitKey::reduction(id.name)),
            }
        }
        Ok(())
    }

    /// Reads a result if it has come. With no `round`, the oldest that is kept.
    fn read_result<T: Message + Clone, O: Op<T>>(
        &self,
        id: ChannelId,
        round: Option<u64>,
    ) -> Result<Option<T>> {
        let mut channels = self.reductions.borrow_mut();
        let channel = channel(&mut channels, id, type_tag::<(T, O)>())?;
        let position = round.map_or(0, |round| round - channel.first);
        let Some(outcome) = channel.results.get_mut(position as usize) else { return Ok(None) };
        if outcome.value.is_none() {
            // The parts stay, since a reader that moves needs them.
            outcome.value = Some(Box::new(Partial::<T, O>::finish(outcome.parts.clone())?));
        }
        let value = outcome.value.as_ref().and_then(|value| value.downcast_ref::<T>()).cloned();
        self.trace_cause(|tracer| tracer.take(outcome.message));
        outcome.readers -= 1;
        while channel.results.front().is_some_and(|outcome| outcome.readers == 0) {
            channel.results.pop_front();
            channel.first += 1;
            self.stored.add(-1);
        }
        value.map(Some).ok_or_else(two_types)
    }

    fn await_result(
        &self,
        id: ChannelId,
        round: u64,
        element: &Rc<Element>,
        then: Option<Callback>,
    ) {
        if let Some(channel) = self.reductions.borrow_mut().get_mut(&id) {
            channel.waiting.entry(round).or_default().push((element.clone(), then));
        }
    }

    pub(crate) fn poll_reduced<T: Message + Clone, O: Op<T>>(
        &self,
        element: &Rc<Element>,
        reduction: Reduce<T, O>,
        waker: &Waker,
    ) -> Poll<Result<T>> {
        let id = element.readable(reduction)?;
        let round = element.with_rounds(id, |rounds| rounds.read);
        if let Some(result) = self.read_result::<T, O>(id, Some(round))? {
            element.with_rounds(id, |rounds| rounds.read += 1);
            return Poll::Ready(Ok(result));
        }
        self.await_result(id, round, element, None);
        let why = Wait::Reduction { name: reduction.name, round };
        element.wait(WaitKey::reduction(id.name), why, waker);
        Poll::Pending
    }

    pub(crate) fn on_reduced<T: Message + Clone, O: Op<T>>(
        &self,
        element: &Rc<Element>,
        reduction: Reduce<T, O>,
        then: impl FnOnce(T) + 'static,
    ) -> Result<()> {
        let id = element.readable(reduction)?;
        let round = element.with_rounds(id, |rounds| {
            rounds.read += 1;
            rounds.read - 1
        });
        match self.read_result::<T, O>(id, Some(round))? {
            Some(result) => then(result),
            None => {
                let later = move |worker: &Self| {
                    worker
                        .read_result::<T, O>(id, Some(round))
                        .map(|result| result.map_or((), then))
                };
                self.await_result(id, round, element, Some(Box::new(later)));
            }
        }
        Ok(())
    }

    /// The oldest result for the driver that it has not read, if it has come.
    pub(crate) fn result_for_driver<T: Message + Clone, O: Op<T>>(
        &self,
        (array, subset): (ArrayId, u32),
        reduction: Reduce<T, O>,
    ) -> Result<Option<T>> {
        let id = ChannelId { array, subset, name: reduction.id, for_driver: true };
        self.read_result::<T, O>(id, None)
    }
}
