//! Sending: by ownership to this rank, and encoded to the others.

use super::head::{CallHead, InputHead, NOTE};
use super::mail::Note;
use super::ready::Task;
use super::{Count, Element, Mail, Shard, Worker, foreign_handle};
use crate::array::{ArrayId, Ordinal};
use crate::letter::{Letter, Target, Ticket, Tray};
use crate::names::type_tag;
use crate::roster::WorkerId;
use crate::step::{Deposit, Label, encode};
use crate::{Actor, Addr, Error, Message, Result};
use imbrex_core::wire::Parcel;
use imbrex_core::{Priority, Rank};
use imbrex_net::{Frame, Lane};
use imbrex_trace::Via;
use rustc_hash::FxHashMap;
use serde::Serialize;
use smallbox::smallbox;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// Takes one reply, and says whether it was the last that it waits for.
type Collector = Box<dyn FnMut(Ordinal, Parcel) -> Result<bool>>;

#[derive(Default)]
pub(super) struct Post {
    /// Without `remote-first`, frames wait here until the task that sent them ends.
    outbox: RefCell<Vec<(Rank, Frame)>>,
    collectors: RefCell<FxHashMap<u64, Collector>>,
    tickets: Count,
    /// Whether aggregation may hold an input that a step on another rank waits for.
    is_awaited: Cell<bool>,
}

impl Post {
    pub(super) fn clear(&self) {
        self.outbox.take();
        self.collectors.take();
    }
}

/// Stands for the receiver of a reply, which is no actor.
const DRIVER: (ArrayId, Ordinal) = (ArrayId::MAX, 0);

/// Where a message goes, and what a trace or the simulator needs to know of it.
#[derive(Clone, Copy)]
pub(super) struct Waybill {
    pub(super) to: WorkerId,
    lane: Lane,
    /// The runtime's own messages have none, and are not traced.
    pub(super) via: Option<Via>,
    actor: Option<(ArrayId, Ordinal)>,
}

impl Waybill {
    #[inline(always)]
    fn to_actor(to: WorkerId, actor: (ArrayId, Ordinal), via: Via, priority: Priority) -> Self {
        Self { to, lane: Lane::Data(priority), via: Some(via), actor: Some(actor) }
    }

    /// Control frames overtake all data.
    pub(super) fn priority(self) -> Priority {
        match self.lane {
            Lane::Control => Priority(i64::MIN),
            Lane::Data(priority) => priority,
        }
    }
}

impl Worker {
    /// Finds the actor and the route that a letter of type `L` to `to` takes.
    #[inline]
    pub(crate) fn target<A: Actor, L: Letter<A>>(&self, to: Addr<A>) -> Result<Target> {
        Self::target_in::<A, L>(&*self.shard(to.array)?, to)
    }

    #[inline(always)]
    fn target_in<A: Actor, L: Letter<A>>(shard: &Shard, to: Addr<A>) -> Result<Target> {
        let (route, ordinal) = (shard.kind.route::<A, L>()?, shard.ordinal(to.index)?);
        Ok(Target { array: to.array, route, ordinal })
    }

    #[inline]
    pub(crate) fn call<A: Actor, L: Letter<A>>(
        &self,
        to: Addr<A>,
        priority: Priority,
        letter: L,
    ) -> Result<()> {
        self.call_in(&*self.shard(to.array)?, to, priority, letter)
    }

    /// Like `call`, for a caller that has the array's shard at hand.
    #[inline(always)]
    pub(crate) fn call_in<A: Actor, L: Letter<A>>(
        &self,
        shard: &Shard,
        to: Addr<A>,
        priority: Priority,
        letter: L,
    ) -> Result<()> {
        let target @ Target { route, .. } = Self::target_in::<A, L>(shard, to)?;
        self.gauge.count_send(target.array, target.ordinal);
        let Some(element) = self.at_hand(shard, target.ordinal) else {
            return self.call_away(shard, target, priority, letter);
        };
        let tray: &dyn Any = &*shard.trays[route as usize];
        let place = tray.downcast_ref::<Tray<A, L>>().ok_or_else(foreign_handle)?.put(letter);
        self.enqueue_call(element, route, place, priority);
        Ok(())
    }

    /// Calls an actor whose type is not known here.
    pub(crate) fn call_target<L: Message>(
        &self,
        to: Target,
        priority: Priority,
        letter: L,
    ) -> Result<()> {
        let shard = self.shard(to.array)?;
        let Some(element) = self.at_hand(&shard, to.ordinal) else {
            return self.call_away(&shard, to, priority, letter);
        };
        let place = shard.trays[to.route as usize].put_typed(smallbox!(letter))?;
        self.enqueue_call(element, to.route, place, priority);
        Ok(())
    }

    /// The actor, if a message can go straight to it.
    #[inline(always)]
    fn at_hand(&self, shard: &Shard, ordinal: Ordinal) -> Option<Rc<Element>> {
        if self.shuffled { None } else { shard.resident(ordinal) }
    }

    #[inline(always)]
    fn enqueue_call(&self, element: Rc<Element>, route: u32, place: u32, priority: Priority) {
        if self.watched {
            self.trace_call(&element, route, place, priority);
        }
        self.enqueue(priority, false, Task::Call { element, route, place });
    }

    #[cold]
    fn trace_call(&self, element: &Element, route: u32, place: u32, priority: Priority) {
        self.trace(|tracer, now| {
            let message = tracer.send(now, self.id, Via::Call, 0, priority);
            tracer.park(element.tray_spot(route, place), Some(message));
        });
    }

    #[inline(never)]
    fn call_away<L: Message>(
        &self,
        shard: &Shard,
        target: Target,
        priority: Priority,
        letter: L,
    ) -> Result<()> {
        let home = shard.home(target.ordinal);
        let waybill = Waybill::to_actor(home, (target.array, target.ordinal), Via::Call, priority);
        if self.siblings.contains(&home) {
            let mail = Mail::Call { target, priority, letter: smallbox!(letter) };
            self.hand(waybill, mail);
        } else {
            let head = CallHead { origin: self.id, epoch: self.stamp(home, priority), priority };
            let mut parcel = Parcel { body: head.to_body(target), bulk: Vec::new() };
            parcel.put(&letter).map_err(Error::wire::<L>)?;
            self.transmit(waybill, parcel);
        }
        // Only now, since a message that could not be encoded will never be received.
        self.sent.add(1);
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn deposit<A, T: Message>(
        &self,
        from: &Element,
        to: Addr<A>,
        priority: Priority,
        Label { key, name: port, .. }: Label,
        value: T,
    ) -> Result<()> {
        let other;
        let shard = if to.array == from.site.shard.id {
            &from.site.shard
        } else {
            other = self.shard(to.array)?;
            &other
        };
        let (array, ordinal) = (to.array, shard.ordinal(to.index)?);
        if shard.kind.steps.is_none() {
            return Err(shard.kind.lacks(".steps()"));
        }
        self.check_lead(from, shard, key.step);
        self.gauge.count_send(array, ordinal);
        let encode = encode::<T>;
        if let Some(element) = self.at_hand(shard, ordinal) {
            self.trace(move |tracer, now| {
                tracer.in_hand = Some(tracer.send(now, self.id, Via::Input, 0, priority));
            });
            return element.receive(key, || Deposit::Typed {
                port,
                value: smallbox!(value),
                encode,
            });
        }
        let home = shard.home(ordinal);
        let waybill = Waybill::to_actor(home, (array, ordinal), Via::Input, priority);
        if self.siblings.contains(&home) {
            let mail = Mail::Deposit { array, ordinal, key, port, value: smallbox!(value), encode };
            self.hand(waybill, mail);
        } else {
            from.stepper.iter().for_each(|stepper| stepper.boundary.set(true));
            self.post.is_awaited.set(self.charter.policy.remote_first);
            let (step, slot, tag) = (key.step, key.slot, type_tag::<T>());
            let head = InputHead { array, ordinal, step, slot, tag, port: port.as_bytes() };
            let mut parcel = Parcel { body: head.to_body(), bulk: Vec::new() };
            parcel.put(&value).map_err(Error::wire::<T>)?;
            self.transmit(waybill, parcel);
        }
        self.sent.add(1);
        Ok(())
    }

    /// Sends a note to any worker, this one included. It is never taken in before this returns.
    pub(super) fn send_note(&self, to: WorkerId, lane: Lane, note: Note) -> Result<()> {
        let actor = matches!(note, Note::Reply { .. }).then_some(DRIVER);
        let (counted, waybill) = (note.is_counted(), Waybill { to, lane, via: note.via(), actor });
        if self.siblings.contains(&to) {
            self.hand(waybill, Mail::Note(Box::new(note)));
        } else {
            let parcel = Parcel::of(&(NOTE, note)).map_err(Error::wire::<Note>)?;
            self.transmit(waybill, parcel);
        }
        self.sent.add(counted.into());
        Ok(())
    }

    #[inline(always)]
    fn hand(&self, waybill: Waybill, mut mail: Mail) {
        if self.watched {
            mail = self.label_mail(waybill, mail);
            self.shuffle(waybill);
        }
        self.ports.post(waybill.to - self.siblings.start, mail);
    }

    #[inline(always)]
    fn transmit(&self, waybill: Waybill, mut parcel: Parcel) {
        let ((rank, worker), lane) = (self.roster.find(waybill.to), waybill.lane);
        self.meters.messages.add(1);
        self.meters.bytes.add(parcel.size() as i64);
        if self.watched {
            self.label_frame(waybill, rank, &mut parcel);
            self.shuffle(waybill);
        } else if self.charter.policy.remote_first
            && lane == Lane::Data(Priority::NORMAL)
            && parcel.bulk.is_empty()
        {
            return self.ports.send_plain(rank, worker, parcel.body);
        }
        let frame = Frame { worker, lane, parcel };
        // A shuffled frame is held by the ports instead.
        if self.charter.policy.remote_first || matches!(lane, Lane::Control) || self.shuffled {
            self.ports.send(rank, frame);
        } else {
            self.post.outbox.borrow_mut().push((rank, frame));
        }
    }

    #[cold]
    fn shuffle(&self, waybill: Waybill) {
        if self.shuffled {
            let pair = waybill.actor.map(|receiver| (self.running.get(), receiver));
            self.ports.shuffle(waybill.to, waybill.priority(), pair);
        }
    }

    /// Sends the frames that wait in the outbox.
    #[inline]
    pub(crate) fn flush(&self) {
        let mut outbox = self.post.outbox.borrow_mut();
        if !outbox.is_empty() {
            outbox.drain(..).for_each(|(rank, frame)| self.ports.send(rank, frame));
        }
    }

    /// Call this before local work. Inputs for other ranks do not wait for that in a bundle: the
    /// ranks would take turns, each idle while the other works. It says whether there were any.
    #[inline(always)]
    pub(super) fn hurry_inputs(&self) -> bool {
        let is_awaited = self.post.is_awaited.get();
        if is_awaited {
            self.post.is_awaited.set(false);
            self.ports.hurry();
        }
        is_awaited
    }

    /// A ticket whose replies go to `collector`.
    pub(crate) fn ticket(&self, collector: Collector) -> Ticket {
        self.post.tickets.add(1);
        let number = self.post.tickets.get();
        self.post.collectors.borrow_mut().insert(number, collector);
        Ticket { worker: self.id, number }
    }

    pub(crate) fn reply<T: Serialize>(
        &self,
        to: Ticket,
        ordinal: Ordinal,
        value: &T,
    ) -> Result<()> {
        let value = Parcel::of(value).map_err(Error::wire::<T>)?;
        let note = Note::Reply { ticket: to.number, ordinal, value };
        self.send_note(to.worker, Lane::Data(Priority::NORMAL), note)
    }

    pub(super) fn accept_reply(&self, ticket: u64, ordinal: Ordinal, value: Parcel) -> Result<()> {
        self.trace_cause(|tracer| tracer.take(tracer.in_hand));
        let mut collectors = self.post.collectors.borrow_mut();
        if let Some(collector) = collectors.get_mut(&ticket)
            && collector(ordinal, value)?
        {
            collectors.remove(&ticket);
        }
        Ok(())
    }
}
