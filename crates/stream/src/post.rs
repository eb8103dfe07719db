//! The protocol between producers and consumers, and the way from one to the other.
//!
//! A producer gathers elements into *batches*. Each is charged to its consumer's account, which the
//! consumer pays off once it has taken the last element. No batch goes to a consumer whose account
//! is full, so memory is bounded from end to end.
//!
//! A producer that has closed and has been paid in full tells the first consumer so. When that has
//! heard from all producers, every element has been taken, and it tells the other consumers. So the
//! end is exact, and costs one message per member, whoever has sent to whom.
//!
//! Packets are calls between the actors of one service, so quiescence, traces and the simulator
//! need know nothing of streams.

use crate::Member;
use crate::form::unfit;
use imbrex_core::wire::Parcel;
use imbrex_runtime::{Cx, Result};
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::ops::Range;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Batch {
    pub(crate) elements: Parcel,
    pub(crate) count: usize,
    /// How many were dropped since the last batch.
    pub(crate) dropped: u64,
    pub(crate) charge: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToConsumer {
    Batch(Batch),
    /// To the first: this producer is done.
    Done,
    /// From the first: all are.
    End,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum ToProducer {
    Paid(usize),
    Left,
    Steer(Parcel),
}

/// `channel` is its number in the receiver's plan, and `from` the sender's among its group.
#[derive(Serialize, Deserialize)]
pub(crate) enum Packet {
    Down {
        channel: usize,
        from: usize,
        what: ToConsumer,
    },
    Up {
        channel: usize,
        from: usize,
        what: ToProducer,
    },
    /// There is something to do here.
    Nudge,
    /// A sleep may have ended.
    Alarm,
    /// Another program has sent this encoded packet.
    Foreign(Parcel),
}

/// One end of a channel, as the other sees it.
#[derive(Clone)]
pub(crate) struct Side {
    /// The program that it is in, unless that is this one.
    pub(crate) partner: Option<usize>,
    pub(crate) workers: Range<usize>,
    pub(crate) channel: usize,
    /// What errors call it.
    pub(crate) name: String,
}

/// One worker's way to all others.
pub(crate) struct Post {
    pub(crate) cx: Cx<Member>,
    /// Whether the member is attending to its streams, and whether a nudge is on its way.
    pub(crate) is_attending: Cell<bool>,
    pub(crate) is_queued: Cell<bool>,
}

impl Post {
    pub(crate) fn send_down(
        &self,
        from: usize,
        side: &Side,
        to: usize,
        what: ToConsumer,
    ) -> Result<()> {
        self.send(side, to, Packet::Down { channel: side.channel, from, what })
    }

    pub(crate) fn send_up(
        &self,
        from: usize,
        side: &Side,
        to: usize,
        what: ToProducer,
    ) -> Result<()> {
        self.send(side, to, Packet::Up { channel: side.channel, from, what })
    }

    fn send(&self, side: &Side, member: usize, packet: Packet) -> Result<()> {
        let worker = side.workers.start + member;
        match side.partner {
            Some(partner) => self.cx.send_abroad(
                partner,
                worker as u32,
                Parcel::of(&packet).map_err(unfit::<Packet>)?,
            ),
            None => self.call(worker, packet),
        }
        Ok(())
    }

    /// Whichever actor is running, the packet keeps its order with the member's others.
    fn call(&self, worker: usize, packet: Packet) {
        self.cx.on_own_behalf(|| self.cx.call(self.cx.array().at(worker), packet));
    }

    /// Has the member attend to its streams once the tasks that are ready have run.
    pub(crate) fn nudge(&self) {
        if !self.is_attending.get() && !self.is_queued.replace(true) {
            self.call(self.cx.worker(), Packet::Nudge);
        }
    }
}
