//! One worker's sending end of a channel, which its stage or all its actors share.
//!
//! An element is first put in its lane. Only when that passes a mark is anything else looked at:
//! the clock, the accounts, and whether a consumer has left.
//!
//! A batch that is not full leaves when its producer has nothing to do and its consumer has taken
//! all earlier ones. So a quiet stream has no delay, and a busy one has few messages.

mod accounts;
mod lane;

pub(crate) use lane::Lane;

use crate::Totals;
use crate::channel::{ChannelSpec, Overflow};
use crate::post::{Batch, Post, Side, ToConsumer, ToProducer};
use accounts::Accounts;
use imbrex_core::wire::Parcel;
use imbrex_runtime::{Error, Result};
use std::ops::Range;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

/// A producer lets its worker do other things this often, such as taking in payments.
const TURN: Duration = Duration::from_micros(100);
/// Sampling keeps at least one in this many elements that it has room for.
const THINNEST: u64 = 1 << 20;

/// What a producer is to do after an element.
#[derive(PartialEq)]
pub(crate) enum Next {
    GoOn,
    GiveWay,
    /// Until the lane has room.
    Wait,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    Open,
    Closing,
    Closed,
}

pub(crate) struct Outlet {
    pub(crate) lanes: Vec<Lane>,
    /// The lanes that hold something.
    listed: Vec<usize>,
    accounts: Accounts,
    post: Rc<Post>,
    name: String,
    me: usize,
    pub(crate) to: Side,
    is_keyed: bool,
    overflow: Overflow,
    /// The fill at which a lane is full, and whether every batch is to be of that size.
    largest: usize,
    is_fixed: bool,
    gave_way: Duration,
    /// Whether all that the lanes hold is to leave as soon as there is room.
    flushing: bool,
    phase: Phase,
    waiters: Vec<Waker>,
    /// A consumer that has left, whether elements were lost by that, and whether a producer knows.
    deserter: Option<usize>,
    has_lost: bool,
    is_told: bool,
    pub(crate) steering: Option<Parcel>,
    pub(crate) totals: Totals,
}

impl Outlet {
    /// `place` is this producer's number, and how many there are.
    pub(crate) fn new(post: Rc<Post>, spec: &ChannelSpec, place: (usize, usize), to: Side) -> Self {
        let (options, accounts) =
            (&spec.options, Accounts::new(&spec.options, place, to.workers.len()));
        Self {
            lanes: Vec::new(),
            listed: Vec::new(),
            largest: options.granularity.unwrap_or(accounts.largest_batch()),
            is_fixed: options.granularity.is_some(),
            accounts,
            gave_way: post.cx.now(),
            post,
            name: options.name.clone(),
            me: place.0,
            to,
            is_keyed: spec.key.is_some(),
            overflow: options.overflow,
            flushing: false,
            phase: Phase::Open,
            waiters: Vec::new(),
            deserter: None,
            has_lost: false,
            is_told: false,
            steering: None,
            totals: Totals::default(),
        }
    }

    /// Makes the lanes, which a worker that never produces does not need.
    pub(crate) fn open(&mut self) {
        if self.lanes.is_empty() {
            let lane = || {
                let mut lane = Lane::default();
                lane.target = if self.is_fixed { self.largest } else { 0 };
                lane
            };
            self.lanes = std::iter::repeat_with(lane)
                .take(if self.is_keyed { self.to.workers.len() } else { 1 })
                .collect();
        }
    }

    pub(crate) fn is_sampling(&self) -> bool {
        self.overflow == Overflow::Sample
    }

    /// Fails if no more may be sent.
    pub(crate) fn check(&mut self) -> Result<()> {
        if let Some(error) = self.desertion() {
            self.is_told = true;
            return Err(error);
        }
        if self.phase == Phase::Open {
            return Ok(());
        }
        Err(Error::new(format!(
            "channel \"{}\" is closed; send before `close` or `finish`",
            self.name
        )))
    }

    fn desertion(&self) -> Option<Error> {
        let (name, member, group) = (&self.name, self.deserter?, &self.to.name);
        Some(Error::new(format!(
            "member {member} of {group} has left channel \"{name}\" before its end; have consumers \
             receive until they get `None`"
        )))
    }

    /// Looks at a lane that has passed its mark.
    #[inline(never)]
    pub(crate) fn tend(&mut self, at: usize) -> Result<Next> {
        let now = self.post.cx.now();
        self.list(at);
        let (lane, fill) = (&self.lanes[at], self.lanes[at].fill());
        if fill < lane.target && (self.is_fixed || !lane.is_stale(now)) {
            let goal = lane.target;
            self.lanes[at].aim_at(goal);
        } else if let Some(receivers) = self.receivers(at) {
            self.ship(at, receivers, now)?;
        } else if fill < self.largest {
            // The consumers are behind, and catch up sooner with fewer messages.
            self.lanes[at].target = self.largest;
            self.lanes[at].aim_at(self.largest);
        } else if self.overflow == Overflow::Wait {
            self.lanes[at].mark = 1;
            return Ok(Next::Wait);
        }
        Ok(self.pace(now))
    }

    fn list(&mut self, at: usize) {
        if !std::mem::replace(&mut self.lanes[at].listed, true) {
            self.listed.push(at);
        }
        self.post.nudge();
    }

    fn pace(&mut self, now: Duration) -> Next {
        if now < self.gave_way + TURN {
            return Next::GoOn;
        }
        self.gave_way = now;
        Next::GiveWay
    }

    fn receivers(&self, lane: usize) -> Option<Range<usize>> {
        self.accounts.receivers(self.is_keyed.then_some(lane))
    }

    /// The bytes that the only lane takes before its batch should leave.
    pub(crate) fn room(&self) -> usize {
        self.lanes[0].target.saturating_sub(self.lanes[0].fill())
    }

    pub(crate) fn is_full(&self, lane: usize) -> bool {
        self.lanes[lane].fill() >= self.largest
    }

    /// Under sampling: drops the next element for the lane if that is its fate, and says what then.
    ///
    /// The sample is thinned by half each time that the lane fills up, and thickened each time that a
    /// batch finds its consumer idle. So it settles at what the consumers can take.
    #[inline]
    pub(crate) fn drops(&mut self, at: usize) -> Option<Next> {
        let (is_full, lane) = (self.is_full(at), &mut self.lanes[at]);
        let is_skipped = lane.skip > 0;
        if is_full && !std::mem::replace(&mut lane.thinned, true) {
            lane.skips = (2 * lane.skips + 1).min(THINNEST);
        }
        lane.skip = if is_skipped { lane.skip - 1 } else { lane.skips };
        if !is_skipped && !is_full {
            return None;
        }
        lane.batch.dropped += 1;
        if is_skipped && lane.listed && !lane.skip.is_multiple_of(64) {
            return Some(Next::GoOn);
        }
        self.list(at);
        Some(self.pace(self.post.cx.now()))
    }

    fn ship(&mut self, at: usize, receivers: Range<usize>, now: Duration) -> Result<()> {
        let (lane, bytes) = (&mut self.lanes[at], &mut self.totals.bytes);
        if self.accounts.has_idle(receivers.clone()) {
            lane.skips /= 2;
            lane.skip = lane.skip.min(lane.skips);
        }
        let Batch { mut elements, count, dropped, .. } =
            lane.take(now, self.largest, self.is_fixed);
        let size = elements.size();
        for consumer in receivers.clone() {
            let Some(charge) = self.accounts.charge(consumer, size) else {
                self.has_lost |= count > 0;
                continue;
            };
            let is_last = consumer + 1 == receivers.end;
            let elements = if is_last { std::mem::take(&mut elements) } else { elements.clone() };
            let batch = ToConsumer::Batch(Batch { elements, count, dropped, charge });
            self.post.send_down(self.me, &self.to, consumer, batch)?;
            (*bytes, self.totals.batches) = (*bytes + size as u64, self.totals.batches + 1);
        }
        self.totals.sent += count as u64 + dropped;
        self.totals.dropped += dropped;
        Ok(())
    }

    /// Between the producers' turns: sends what may go, and begins their next turn.
    pub(crate) fn sweep(&mut self, is_idle: bool, now: Duration) -> Result<()> {
        self.gave_way = now;
        self.ship_due(is_idle, now)
    }

    /// Sends what may go now. `is_idle` says that no producer here is about to add more.
    fn ship_due(&mut self, is_idle: bool, now: Duration) -> Result<()> {
        let (is_urgent, mut has_shipped) = (self.flushing || self.phase > Phase::Open, false);
        let mut listed = std::mem::take(&mut self.listed);
        for &at in &listed {
            let (lane, fill) = (&self.lanes[at], self.lanes[at].fill());
            let is_empty = fill == 0 && (lane.batch.dropped == 0 || self.phase == Phase::Open);
            let Some(receivers) = self.receivers(at).filter(|_| !is_empty) else { continue };
            let may_wait = !is_idle && (self.is_fixed || !lane.is_stale(now));
            if is_urgent
                || fill >= lane.target
                || (!may_wait && self.accounts.has_idle(receivers.clone()))
            {
                self.ship(at, receivers, now)?;
                has_shipped = true;
            }
        }
        listed.retain(|&at| {
            let lane = &mut self.lanes[at];
            lane.listed = lane.fill() > 0 || lane.batch.dropped > 0;
            lane.listed
        });
        self.flushing &= !listed.is_empty();
        self.listed = listed;
        if has_shipped {
            self.wake_waiters();
        }
        self.end_if_settled()
    }

    fn end_if_settled(&mut self) -> Result<()> {
        if self.phase != Phase::Closing || !self.listed.is_empty() || !self.accounts.are_settled() {
            return Ok(());
        }
        self.phase = Phase::Closed;
        self.wake_waiters();
        self.post.send_down(self.me, &self.to, 0, ToConsumer::Done)?;
        if self.is_told { Ok(()) } else { self.loss() }
    }

    /// Fails if elements were lost.
    pub(crate) fn loss(&self) -> Result<()> {
        self.desertion().filter(|_| self.has_lost).map_or(Ok(()), Err)
    }

    pub(crate) fn accept(&mut self, consumer: usize, what: ToProducer) {
        match what {
            ToProducer::Paid(charge) => self.accounts.pay(consumer, charge),
            ToProducer::Steer(value) => self.steering = Some(value),
            ToProducer::Left => {
                self.has_lost |= self.accounts.write_off(consumer);
                self.deserter.get_or_insert(consumer);
                self.wake_waiters();
            }
        }
    }

    /// Whether the next element must not be put in a lane unchecked.
    #[inline(always)]
    pub(crate) fn is_guarded(&self) -> bool {
        self.deserter.is_some() | (self.phase != Phase::Open) | self.is_sampling()
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.flushing = true;
        self.post.nudge();
        self.ship_due(false, self.post.cx.now())
    }

    /// With `is_awaited`, the caller will ask about any [`loss`](Self::loss).
    pub(crate) fn close(&mut self, is_awaited: bool) {
        self.is_told |= is_awaited;
        if self.phase == Phase::Open {
            self.phase = Phase::Closing;
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    pub(crate) fn wake_later(&mut self, waker: &Waker) {
        if !self.waiters.last().is_some_and(|last| last.will_wake(waker)) {
            self.waiters.push(waker.clone());
        }
    }

    fn wake_waiters(&mut self) {
        self.waiters.drain(..).for_each(Waker::wake);
    }

    /// What a producer that waits here waits for.
    pub(crate) fn wait(&self) -> String {
        match self.phase {
            Phase::Open => format!("room in channel \"{}\"", self.name),
            _ => format!("the consumers of channel \"{}\" to take the rest", self.name),
        }
    }

    pub(crate) fn has_waiters(&self) -> bool {
        !self.waiters.is_empty()
    }

    /// Whether another program is yet to answer.
    pub(crate) fn awaits_partner(&self) -> bool {
        self.to.partner.is_some() && !self.accounts.are_settled()
    }
}
