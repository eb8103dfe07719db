//! What has arrived for an actor's steps, and what its current step waits for.

use super::keyed::Keyed;
use super::{Label, Phase};
use crate::names::{ANY_TYPE, type_tag};
use crate::watch::Spot;
use crate::worker::{Element, InputHead, Typed, foreign_handle, open_typed};
use crate::{Error, Message, Result};
use imbrex_core::wire::Parcel;
use std::marker::PhantomData;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

/// Names something that a step can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct WaitKey {
    pub(crate) step: u64,
    pub(crate) port: u64,
    pub(crate) slot: u64,
}

impl WaitKey {
    pub(crate) const TIMER: Self = Self { step: u64::MAX, port: 0, slot: 0 };

    pub(crate) fn reduction(id: u64) -> Self {
        Self { port: id, slot: 1, ..Self::TIMER }
    }
}

/// Encodes a value whose type is hidden, in case its actor moves, and gives the type's tag.
pub(crate) type Encode = fn(&Typed) -> Result<(u32, Parcel)>;

pub(crate) fn encode<T: Message>(value: &Typed) -> Result<(u32, Parcel)> {
    let value = value.downcast_ref::<T>().ok_or_else(foreign_handle)?;
    Ok((type_tag::<T>(), Parcel::of(value).map_err(Error::wire::<T>)?))
}

/// A value in an inbox.
pub(crate) enum Deposit {
    Typed {
        port: &'static str,
        value: Typed,
        encode: Encode,
    },
    /// From another rank. The value starts at `at`, and `tag` stands for its type.
    Encoded {
        parcel: Parcel,
        at: usize,
        tag: u32,
    },
}

impl Deposit {
    fn name(&self) -> String {
        let port = match self {
            Self::Typed { port, .. } => port.as_bytes(),
            Self::Encoded { parcel, .. } => {
                InputHead::read(&parcel.body).map_or(&[][..], |(head, _)| head.port)
            }
        };
        format!("input \"{}\"", String::from_utf8_lossy(port))
    }
}

/// Why a step waits, for the report of a deadlock.
#[derive(Clone, Copy)]
pub(crate) enum Wait {
    Input { port: &'static str, describe: fn(u64) -> String },
    Reduction { name: &'static str, round: u64 },
    Timer,
}

#[derive(Default)]
pub(super) struct Inbox {
    deposits: Keyed<Deposit>,
    /// Most steps wait for one input at a time, with their own waker. That wait is kept here, where
    /// a sender finds it without a further cache miss.
    first: Option<Awaited>,
    /// With no waker, the step's own is meant, and the worker is told without a message.
    waits: Option<Box<Waits>>,
}

type Waits = Keyed<(Wait, Option<Waker>)>;

/// An input for the current step.
#[derive(Clone, Copy)]
struct Awaited {
    port: u64,
    slot: u64,
    name: &'static str,
    describe: fn(u64) -> String,
}

impl Awaited {
    #[inline(always)]
    fn key(self, step: u64) -> WaitKey {
        WaitKey { step, port: self.port, slot: self.slot }
    }
}

impl Inbox {
    #[inline(always)]
    fn has_other_waits(&self) -> bool {
        self.waits.as_ref().is_some_and(|waits| !waits.is_empty())
    }
}

impl Element {
    /// Puts `deposit` in the inbox, and wakes the step if it waits for that.
    #[inline(always)]
    pub(crate) fn receive(
        self: &Rc<Self>,
        key: WaitKey,
        deposit: impl FnOnce() -> Deposit,
    ) -> Result<()> {
        let stepper = self.stepper();
        if key.step < stepper.step() || stepper.phase() == Phase::Done {
            return Err(self.too_late(key, &deposit()));
        }
        stepper.inbox.borrow_mut().deposits.push(key, deposit);
        let host = self.site.host();
        host.stored.add(1);
        host.trace_cause(move |tracer| {
            let message = tracer.in_hand.take();
            tracer.park(self.spot(key), message);
        });
        self.wake(key);
        Ok(())
    }

    fn spot(&self, key: WaitKey) -> Spot {
        Spot::Inbox { array: self.site.shard.id, ordinal: self.site.ordinal(), key }
    }

    #[cold]
    fn too_late(&self, key: WaitKey, deposit: &Deposit) -> Error {
        let input = Self::name_input(key, deposit);
        let past = if key.step < self.stepper().step() { "ended that step" } else { "is done" };
        Error::new(format!("{input} was left unread: {} {past} before it came", self.site))
    }

    fn name_input(key: WaitKey, deposit: &Deposit) -> String {
        format!("{} (slot {}) for step {}", deposit.name(), key.slot, key.step)
    }

    /// Has `waker` woken when `key` is next signalled.
    #[inline(never)]
    pub(crate) fn wait(&self, key: WaitKey, why: Wait, waker: &Waker) {
        let stepper = self.stepper();
        let foreign = (!stepper.is_own(waker)).then_some(waker);
        let same = |(_, other): &(Wait, Option<Waker>)| match (other, foreign) {
            (Some(other), Some(waker)) => other.will_wake(waker),
            (other, waker) => other.is_none() && waker.is_none(),
        };
        let Inbox { first, waits, .. } = &mut *stepper.inbox.borrow_mut();
        let is_first = foreign.is_none() && first.is_some_and(|it| it.key(stepper.step()) == key);
        let waits = waits.get_or_insert_default();
        if !is_first && !waits.any(key, same) {
            waits.push(key, || (why, foreign.cloned()));
        }
    }

    #[inline(always)]
    fn wait_for_input(&self, Label { key, name, describe }: Label, waker: &Waker) {
        let stepper = self.stepper();
        let mut inbox = stepper.inbox.borrow_mut();
        let is_alone = inbox.first.is_none() && !inbox.has_other_waits();
        if is_alone && key.step == stepper.step() && stepper.is_own(waker) {
            inbox.first = Some(Awaited { port: key.port, slot: key.slot, name, describe });
        } else {
            drop(inbox);
            self.wait(key, Wait::Input { port: name, describe }, waker);
        }
    }

    #[inline(always)]
    pub(crate) fn wake(self: &Rc<Self>, key: WaitKey) {
        let stepper = self.stepper();
        let mut inbox = stepper.inbox.borrow_mut();
        let is_first = inbox.first.take_if(|first| first.key(stepper.step()) == key).is_some();
        let has_others = inbox.has_other_waits();
        drop(inbox);
        if is_first {
            self.site.host().schedule_step(self);
        }
        if has_others {
            self.wake_others(key);
        }
    }

    #[inline(never)]
    fn wake_others(self: &Rc<Self>, key: WaitKey) {
        let next = || self.stepper().inbox.borrow_mut().waits.as_mut()?.take(key);
        while let Some((_, waker)) = next() {
            match waker {
                Some(waker) => waker.wake(),
                None => self.site.host().schedule_step(self),
            }
        }
    }

    /// Ends the inbox's part in a step. It must hold nothing more for steps up to `through`.
    #[inline]
    pub(super) fn close_inbox(&self, through: u64) -> Result<()> {
        let mut inbox = self.stepper().inbox.borrow_mut();
        inbox.first = None;
        inbox.waits.iter_mut().for_each(|waits| waits.clear());
        match inbox.deposits.due_by(through) {
            None => Ok(()),
            Some((key, deposit)) => Err(Error::new(format!(
                "{} was left unread; receive all that is sent for a step before it ends",
                Self::name_input(key, deposit)
            ))),
        }
    }

    /// What the step waits for: each input's name, and which of its values.
    pub(crate) fn lacks(&self) -> Vec<(String, String)> {
        let describe = |(key, why): (WaitKey, Wait)| match why {
            Wait::Input { port, describe } => {
                // An unread input's slot is known only by its number.
                let (name, number) = (describe(key.slot), key.slot.to_string());
                let alias = if name == number || name == "()" {
                    String::new()
                } else {
                    format!(" ({number})")
                };
                (format!("input \"{port}\""), format!("slot {name}{alias}"))
            }
            Wait::Reduction { name, round } => {
                (format!("reduction \"{name}\""), format!("round {round}"))
            }
            Wait::Timer => ("the end of a sleep".into(), String::new()),
        };
        let inbox = self.stepper().inbox.borrow();
        let first = inbox.first.map(|it| {
            (it.key(self.stepper().step()), Wait::Input { port: it.name, describe: it.describe })
        });
        let others = inbox.waits.iter().flat_map(|waits| waits.iter());
        first.into_iter().chain(others.map(|(key, &(why, _))| (key, why))).map(describe).collect()
    }

    /// Has a trace forget the inbox's messages, whose spots another actor may get.
    pub(crate) fn unpark_inbox(&self) {
        let Some(stepper) = &self.stepper else { return };
        self.site.host().trace_cause(|tracer| {
            stepper
                .inbox
                .borrow()
                .deposits
                .iter()
                .for_each(|(key, _)| _ = tracer.unpark(self.spot(key)));
        });
    }

    /// How many values lie unread.
    pub(crate) fn deposits(&self) -> usize {
        self.stepper.as_ref().map_or(0, |stepper| stepper.inbox.borrow().deposits.iter().count())
    }

    pub(crate) fn each_deposit(
        &self,
        mut visit: impl FnMut(WaitKey, &Deposit) -> Result<()>,
    ) -> Result<()> {
        self.stepper()
            .inbox
            .borrow()
            .deposits
            .in_order()
            .try_for_each(|(key, deposit)| visit(key, deposit))
    }

    /// What lies unread: each input's name, and which of its values.
    pub(crate) fn unread(&self) -> Vec<(String, String)> {
        let describe = |(key, deposit): (WaitKey, &Deposit)| {
            (deposit.name(), format!("slot {} of step {}", key.slot, key.step))
        };
        self.stepper().inbox.borrow().deposits.iter().map(describe).collect()
    }
}

/// The future of `Cx::recv`.
pub(crate) struct Recv<'a, T> {
    element: &'a Rc<Element>,
    label: Label,
    value: PhantomData<fn() -> T>,
}

impl<'a, T> Recv<'a, T> {
    #[inline]
    pub(crate) fn new(element: &'a Rc<Element>, label: Label) -> Self {
        Self { element, label, value: PhantomData }
    }
}

impl<T: Message> Future for Recv<'_, T> {
    type Output = Result<T>;

    #[inline]
    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Result<T>> {
        let Self { element, label: label @ Label { key, name, .. }, .. } = *self;
        let (stepper, host) = (element.stepper(), element.site.host());
        let opening = stepper.phase() == Phase::Opening && stepper.is_own(task.waker());
        if opening && stepper.inbox.borrow().deposits.any(key, |_| true) {
            host.schedule_step(element);
            return Poll::Pending;
        }
        let Some(position) = stepper.inbox.borrow_mut().deposits.find(key) else {
            element.wait_for_input(label, task.waker());
            return Poll::Pending;
        };
        host.stored.add(-1);
        host.trace_cause(move |tracer| {
            let message = tracer.unpark(element.spot(key));
            tracer.take(message);
        });
        let deposit = stepper.inbox.borrow_mut().deposits.remove(position);
        Poll::Ready(match deposit {
            Deposit::Typed { value, .. } => open_typed(value).map_err(|_| two_types(name)),
            Deposit::Encoded { tag, .. } if tag != type_tag::<T>() && tag != ANY_TYPE => {
                Err(two_types(name))
            }
            Deposit::Encoded { parcel, at, .. } => parcel.open(at).map_err(Error::wire::<T>),
        })
    }
}

#[cold]
fn two_types(port: &str) -> Error {
    Error::new(format!("two ports named \"{port}\" carry different types; rename one"))
}
