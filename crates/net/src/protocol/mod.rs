//! Flow control, splitting and reassembly: a state machine over a link and a clock that it is given.
//!
//! A frame with a short body and no bulk is one packet. Any other is one packet per piece of its
//! buffers, and the last of them carries the body. The policies have their own arguments, in
//! [`aggregate`], [`merge`], [`pace`] and [`turns`]. They apply to *ordinary* frames: data that is
//! not urgent.
//!
//! **Whole and in order.** The sender finishes a lane's frame before it starts the lane's next:
//! control frames leave all at once, data bypasses the backlog only when that is empty, and the
//! backlog serves either the oldest frame of the best priority or the oldest of all, each of which
//! is the oldest of its lane. The link keeps a lane's order. So the receiver has at most one
//! unfinished frame per source and lane, and packets need no sequence numbers.
//!
//! **Bounded.** A data packet costs its size plus `CHARGE`, and leaves only while the sender's
//! credit is positive. For each pair of ranks, the sender's credit, the cost of packets under way,
//! what the receiver owes or withholds as a relay, and the credit on its way back always sum to
//! `WINDOW`. So the link holds at most a window and one packet of data for the pair. Credit travels
//! as amounts, which add up the same in any order.
//!
//! **No deadlock.** Credit is owed on receipt, whatever becomes of the frame, and rides on any
//! packet going back. If a sender is out of credit and nothing is under way or withheld, the
//! receiver owes a whole window. But it never rests owing half: it sends a credit packet, which
//! costs nothing.
//!
//! **No starvation.** Once `OLDEST_EVERY - 1` packets have left the backlog, the next is of the
//! oldest frame, as soon as pacing and turns let that go. Both do in the end.

mod aggregate;
mod backlog;
mod bundle;
mod grid;
mod merge;
mod outgoing;
mod pace;
mod peers;
mod receive;
mod send;
#[cfg(all(test, not(loom)))]
mod tests;
mod turns;

use crate::link::{Link, Packet};
use crate::{Clock, Counters, Lane, Options};
use aggregate::{Bundles, Hop};
use backlog::Backlog;
use grid::Grid;
use imbrex_core::{Bytes, Priority, Rank, Time};
use merge::{Merges, Sent};
use pace::Pace;
use peers::Peers;
use rustc_hash::FxHashMap;
use std::mem::take;
pub(crate) use turns::Board;
use turns::Turns;
#[cfg(feature = "mpi")]
pub(crate) use turns::Words;

/// The credit that each rank starts with towards each other, in bytes.
const WINDOW: u32 = 4 << 20;
/// What a packet costs beyond its size. It bounds the number of small packets under way.
const CHARGE: u32 = 512;
/// How many emptied lists of buffers are kept for frames that arrive.
const SPARE_LISTS: usize = 64;
const NORMAL: Lane = Lane::Data(Priority::NORMAL);
pub(crate) const NEVER: Time = Time(u64::MAX);

pub(crate) struct Protocol {
    pub(crate) link: Box<dyn Link>,
    /// Read only where a stale time would mislead pacing or turns, and so never for a lone frame.
    clock: Clock,
    peers: Peers<Peer>,
    /// How many peers have a backlog.
    waiting: usize,
    /// The finished buffers of each frame that has partly arrived.
    unfinished: FxHashMap<(Rank, Lane), Vec<Bytes>>,
    spare_lists: Vec<Vec<Bytes>>,
    bundles: Bundles,
    /// Only a large job has one.
    grid: Option<Grid>,
    merges: Merges,
    turns: Option<Turns>,
    /// The earlier of the times when the bundles and the turns need a tick.
    due: Time,
    pub(crate) counters: Counters,
}

/// Small, since a rank may use every other.
#[derive(Default)]
struct Peer {
    /// The cost of the packets sent that the peer has not given credit for.
    spent: u32,
    /// The cost of the packets received that the peer has not been given credit for.
    owed: u32,
    /// The credit that the peer has ever given. It wraps.
    credited: u32,
    /// What ordinary packets may cost before anything needs looking into. It is zero while there
    /// is a backlog or a fence is due.
    room: u32,
    hop: Hop,
    sent: Sent,
    /// Made when more than a little is first under way.
    queue: Option<Box<Queue>>,
}

struct Queue {
    backlog: Backlog,
    /// Whether it is counted in `Protocol::waiting`.
    is_waiting: bool,
    pace: Option<Pace>,
    takes_turns: bool,
    is_in_line: bool,
}

#[inline]
fn cost(packet: &Packet) -> u32 {
    match packet.lane {
        Lane::Control => 0,
        // A packet holds at most a body and a piece.
        Lane::Data(_) => packet.size() as u32 + CHARGE,
    }
}

fn keep(spare_lists: &mut Vec<Vec<Bytes>>, list: Vec<Bytes>) {
    if list.capacity() > 0 && spare_lists.len() < SPARE_LISTS {
        spare_lists.push(list);
    }
}

impl Peer {
    /// Accounts for a packet that is leaving, and adds the credit that is owed.
    #[inline]
    fn charge(&mut self, mut packet: Packet, counters: &mut Counters) -> Packet {
        let cost = cost(&packet);
        self.spent += cost;
        self.room = self.room.saturating_sub(cost);
        packet.credit = take(&mut self.owed);
        counters.packets += 1;
        packet
    }

    fn has_backlog(&self) -> bool {
        self.queue.as_ref().is_some_and(|queue| !queue.backlog.is_empty())
    }
}

impl Protocol {
    pub(crate) fn new(
        link: Box<dyn Link>,
        rank: Rank,
        ranks: u32,
        options: &Options,
        board: Option<Board>,
    ) -> Self {
        Self {
            link,
            clock: options.clock.clone(),
            peers: Peers::default(),
            waiting: 0,
            unfinished: FxHashMap::default(),
            spare_lists: Vec::new(),
            bundles: Bundles::new(options.aggregate),
            grid: Grid::new(rank, ranks),
            merges: Merges::default(),
            turns: board.map(Turns::new),
            due: NEVER,
            counters: Counters::default(),
        }
    }

    /// When [`tick`](Self::tick) must next be called.
    #[inline]
    pub(crate) fn due(&self) -> Time {
        self.due
    }

    /// Sends what was waiting for this time.
    #[inline(never)]
    pub(crate) fn tick(&mut self, now: Time) {
        self.send_aged(now);
        if self.turns.as_ref().is_some_and(|turns| now >= turns.due()) {
            self.take_turns();
        }
    }

    fn update_due(&mut self) {
        self.due = self.bundles.due().min(self.turns.as_ref().map_or(NEVER, Turns::due));
    }

    /// Whether a frame has yet to leave, or has arrived in part or too early.
    #[inline]
    pub(crate) fn is_busy(&self) -> bool {
        self.waiting > 0
            || self.open_bundles() > 0
            || !self.unfinished.is_empty()
            || self.merges.is_holding()
    }

    /// Drops everything but the link.
    pub(crate) fn into_link(self) -> Box<dyn Link> {
        self.link
    }
}
