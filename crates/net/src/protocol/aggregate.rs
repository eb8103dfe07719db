//! Lets small ordinary frames travel together.
//!
//! A frame goes alone if it is the first since something arrived and nothing is held, as a reply
//! is, or one of the first `LONE` to a hop that has been quiet for `AGE`. Any other joins its hop's
//! open bundle. That leaves when it is full, when a frame that cannot join it must follow it, when
//! the caller flushes, or `AGE` after the oldest bundle was opened.
//!
//! **Order.** A bundle travels as a `NORMAL` frame, the best ordinary priority, and enters the
//! backlog before any later ordinary frame to its hop. So none passes it there, or in the link,
//! which keeps all ordinary packets in order. The bundle itself can pass only frames with a worse
//! priority, and while any of those wait, no frame with such a priority joins it.
//!
//! **Few buffers.** In each `EPOCH` the first `DIRECT` destinations off this rank's row and column
//! get bundles of their own, and the others go through the [grid](super::grid). So a stencil is
//! never relayed, and at most `DIRECT + 2√ranks` bundles are open.
//!
//! **Bounded relays.** A relay withholds the credit for a frame until it has given the frame to
//! the link. So it holds at most a window from each of the `√ranks` or so that it forwards for.
//!
//! **No deadlock.** Credit is withheld only between ranks of different columns, and is released by
//! sending within a column. There credit is always returned on receipt.

use super::bundle::{LONGEST_HEADER, Record, SMALL, Way};
use super::grid::DIRECT;
use super::outgoing::Outgoing;
use super::receive::Deliver;
use super::{NEVER, NORMAL, Protocol};
use crate::{Frame, Lane};
use imbrex_core::{Bytes, Priority, Rank, Time};
use std::time::Duration;

/// The longest bundle. With a packet's header it fits in 16 KiB.
const FULL: usize = (16 << 10) - 64;
/// The room that a bundle starts with, unless the one before it was filled.
const FIRST_ROOM: usize = 512;
const AGE: Duration = Duration::from_micros(100);
const LONE: u8 = 2;
/// A bundle that ages with this many records shows that its burst is still on.
const BURST: u32 = 4;
const EPOCH: Duration = Duration::from_millis(1);

pub(super) struct Bundles {
    is_off: bool,
    /// Whether the next frame goes alone. It never does while a frame of this rank is held.
    is_prompt: bool,
    open: Vec<Open>,
    /// When the open bundles must leave.
    due: Time,
    epoch: u32,
    epoch_ends: Time,
    /// How many destinations off the grid's lines have been admitted in this epoch.
    admitted: u32,
}

struct Open {
    hop: Rank,
    bytes: Bytes,
    records: u32,
    debts: Vec<(Rank, u32)>,
}

impl Open {
    #[inline]
    fn fits(&self, body: &[u8]) -> bool {
        self.bytes.len() + LONGEST_HEADER + body.len() <= FULL
    }
}

/// What aggregation knows of a peer.
#[derive(Default)]
pub(super) struct Hop {
    /// Its place among the open bundles.
    open: Option<u32>,
    /// How many frames have gone alone in the period that ends at `quiet_at`.
    lone: u8,
    quiet_at: Time,
    /// The last epoch that it was admitted in.
    epoch: u32,
}

impl Bundles {
    pub(super) fn new(is_on: bool) -> Self {
        let (open, epoch_ends, admitted) = Default::default();
        Self { is_off: !is_on, is_prompt: !is_on, open, due: NEVER, epoch: 0, epoch_ends, admitted }
    }

    #[inline]
    pub(super) fn is_prompt(&self) -> bool {
        self.is_prompt
    }

    #[inline]
    pub(super) fn note_reply(&mut self) {
        self.is_prompt = self.is_off;
    }

    pub(super) fn due(&self) -> Time {
        self.due
    }
}

impl Protocol {
    #[inline]
    pub(crate) fn open_bundles(&self) -> usize {
        self.bundles.open.len()
    }

    /// Something has arrived, so the next frame may be the answer.
    #[inline]
    pub(crate) fn expect_reply(&mut self) {
        self.bundles.is_prompt |= self.bundles.open.is_empty();
    }

    /// The common case of a flood: copies a `NORMAL` frame into its destination's bundle, if that
    /// is open and has room. Such a destination has been admitted, and is owed no fence.
    #[inline(always)]
    pub(super) fn join_burst(&mut self, to: Rank, frame: &Frame) -> bool {
        let (peer, body) = (self.peers.get(to), &*frame.parcel.body);
        let Some(place) = peer.hop.open else { return false };
        let open = &mut self.bundles.open[place as usize];
        let is_small = body.len() <= SMALL && frame.parcel.bulk.is_empty();
        if !(is_small && frame.lane == NORMAL && open.fits(body) && !self.bundles.is_off) {
            return false;
        }
        let (way, worker, priority) = (Way::Direct, frame.worker, Priority::NORMAL);
        Record { way, worker, priority, body }.write(&mut open.bytes);
        open.records += 1;
        peer.sent.count_direct();
        self.counters.bundled += 1;
        true
    }

    #[inline]
    pub(super) fn send_ordinary(&mut self, to: Rank, frame: Frame, now: Time) {
        let Lane::Data(priority) = frame.lane else { unreachable!("an ordinary frame is data") };
        let is_reply = self.bundles.is_prompt;
        self.bundles.note_reply();
        let (worker, body) = (frame.worker, &*frame.parcel.body);
        let record = |way| Record { way, worker, priority, body };
        let mut may_join = !is_reply && body.len() <= SMALL && frame.parcel.bulk.is_empty();
        let relay = self.grid.and_then(|grid| grid.relay(to));
        if let Some(relay) = relay.filter(|_| may_join && !self.admit(to, now)) {
            let peer = self.peers.get(to);
            if !peer.has_backlog() {
                peer.room = 0;
                let after = peer.sent.count_relayed();
                self.counters.bundled += 1;
                self.append(relay, record(Way::ToRelay { to, after }), now);
                return;
            }
            may_join = false;
        }
        let peer = self.peers.get(to);
        peer.sent.count_direct();
        let fence = peer.sent.take_fence();
        may_join &= priority == Priority::NORMAL
            || !peer.queue.as_ref().is_some_and(|queue| queue.backlog.has_lowly());
        if may_join && peer.hop.open.is_none() && fence.is_none() && peer.is_clear() {
            if now >= peer.hop.quiet_at {
                (peer.hop.lone, peer.hop.quiet_at) = (0, now + AGE);
            }
            may_join = peer.hop.lone == LONE;
            peer.hop.lone += u8::from(!may_join);
        }
        if let Some(count) = fence {
            self.put_fence(to, count, relay.filter(|_| !may_join), now);
        }
        if may_join {
            self.counters.bundled += 1;
            self.append(to, record(Way::Direct), now);
        } else {
            self.close_bundle(to);
            self.send_alone(to, frame);
        }
    }

    /// Also sends the bundle for `relay`, which what follows the fence would wait for.
    #[cold]
    fn put_fence(&mut self, to: Rank, count: u32, relay: Option<Rank>, now: Time) {
        if let Some(relay) = relay {
            self.close_bundle(relay);
        }
        let fence =
            Record { way: Way::Fence, worker: count, priority: Priority::NORMAL, body: &[] };
        self.append(to, fence, now);
    }

    /// Whether a destination off the grid's lines may have a bundle of its own.
    fn admit(&mut self, to: Rank, now: Time) -> bool {
        if now >= self.bundles.epoch_ends {
            self.send_all(|_| None);
            let bundles = &mut self.bundles;
            (bundles.epoch_ends, bundles.admitted) = (now + EPOCH, 0);
            bundles.epoch = bundles.epoch.wrapping_add(1);
        }
        let (hop, bundles) = (&mut self.peers.get(to).hop, &mut self.bundles);
        if hop.epoch != bundles.epoch && bundles.admitted < DIRECT {
            hop.epoch = bundles.epoch;
            bundles.admitted += 1;
        }
        hop.epoch == bundles.epoch
    }

    #[inline(always)]
    fn append(&mut self, hop: Rank, record: Record, now: Time) -> &mut Open {
        let place = match self.peers.get(hop).hop.open {
            Some(place) if self.bundles.open[place as usize].fits(record.body) => place as usize,
            _ => self.open_bundle(hop, now),
        };
        let open = &mut self.bundles.open[place];
        record.write(&mut open.bytes);
        open.records += 1;
        open
    }

    /// Sends the hop's bundle if it has one, and returns the place of a new one.
    #[inline(never)]
    fn open_bundle(&mut self, hop: Rank, now: Time) -> usize {
        let room = if self.close_bundle(hop) { FULL } else { FIRST_ROOM };
        let (bundles, bytes) = (&mut self.bundles, Bytes::with_capacity(room));
        let place = bundles.open.len();
        bundles.open.push(Open { hop, bytes, records: 0, debts: Vec::new() });
        bundles.due = bundles.due.min(now + AGE);
        bundles.note_reply();
        self.peers.get(hop).hop.open = Some(place as u32);
        self.update_due();
        place
    }

    /// Sends the hop's bundle, and returns whether it had one.
    fn close_bundle(&mut self, hop: Rank) -> bool {
        let Some(place) = self.peers.get(hop).hop.open.take() else { return false };
        let Open { bytes, debts, .. } = self.bundles.open.swap_remove(place as usize);
        if let Some(moved) = self.bundles.open.get(place as usize) {
            self.peers.get(moved.hop).hop.open = Some(place);
        } else if place == 0 {
            self.bundles.due = NEVER;
            self.update_due();
        }
        self.send_bundle(hop, Outgoing::bundle(bytes, debts));
        true
    }

    /// Sends every bundle. `quiet_at` may say when its hop counts as quiet again.
    fn send_all(&mut self, quiet_at: impl Fn(&Open) -> Option<Time>) {
        let mut all = std::mem::take(&mut self.bundles.open);
        for open in all.drain(..) {
            let hop = &mut self.peers.get(open.hop).hop;
            hop.open = None;
            if let Some(time) = quiet_at(&open) {
                (hop.lone, hop.quiet_at) = (LONE, time);
            }
            self.send_bundle(open.hop, Outgoing::bundle(open.bytes, open.debts));
        }
        (self.bundles.open, self.bundles.due) = (all, NEVER);
        self.update_due();
    }

    #[inline(never)]
    pub(crate) fn flush(&mut self, now: Time) {
        self.send_all(|_| Some(now));
    }

    pub(super) fn send_aged(&mut self, now: Time) {
        if now >= self.bundles.due {
            self.send_all(|open| (open.records >= BURST).then(|| now + AGE));
        }
    }

    /// Delivers or forwards each record, and returns how much credit is withheld for the latter.
    pub(super) fn unbundle(
        &mut self,
        hop: Rank,
        mut rest: &[u8],
        now: Time,
        deliver: Deliver,
    ) -> u32 {
        let mut withheld = 0;
        while !rest.is_empty() {
            let before = rest.len();
            let record = Record::read(&mut rest);
            match record.way {
                Way::Direct if self.grid.is_none() => deliver(hop, record.to_frame()),
                Way::Direct => self.merges.direct(hop, record.to_frame(), deliver),
                Way::Fence => self.merges.fence(hop, record.worker, deliver),
                Way::FromRelay { from, after } => {
                    self.merges.relayed(from, after, record.to_frame(), deliver);
                }
                Way::ToRelay { to, after } => {
                    let size = (before - rest.len()) as u32;
                    let onward = Record { way: Way::FromRelay { from: hop, after }, ..record };
                    self.forward(hop, to, onward, size, now);
                    withheld += size;
                }
            }
        }
        withheld
    }

    #[inline(never)]
    fn forward(&mut self, from: Rank, to: Rank, record: Record, size: u32, now: Time) {
        self.counters.relayed += 1;
        let debts = &mut self.append(to, record, now).debts;
        match debts.last_mut() {
            Some((source, amount)) if *source == from => *amount += size,
            _ => debts.push((from, size)),
        }
    }
}
