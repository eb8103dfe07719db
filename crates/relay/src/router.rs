//! The actor on each rank that sends, relays and receives chunks.
//!
//! # Why relays neither overflow nor deadlock
//!
//! Data travels in *lanes*: a range of one parcel, on one route. Two windows hold it back.
//!
//! - A lane's *credits* limit its chunks between source and destination, and come back from the
//!   destination. The schedule grants them so that the credits of all the lanes of a wave through
//!   one relay fit that relay's memory, and a wave begins only when the last has arrived in full.
//!   So room for a chunk is set aside on its whole route before it leaves its source.
//! - A *hop's window* limits the chunks that are on their way to one next rank, so that the rest
//!   wait here, where the order can choose among them. It opens again when they arrive there.
//!
//! No rank ever refuses a chunk, or waits for anything before it answers one. So a hop's window
//! always opens again, every queue drains, and every credit comes back, whatever cycles the routes
//! form. Each lane has at least one credit, so each wave ends.

use crate::depot::{Collect, Delivery, Post};
use crate::schedule::{Brief, Lane, Manifest};
use crate::{Moved, Order};
use imbrex_runtime::{Actor, Buf, Builder, Cx, Error, Handle, Max, Reduce, Result, Site, kind};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::mem;

pub(crate) const NAME: &str = "imbrex.route";

/// Ends a wave.
pub(crate) const ARRIVED: Reduce<u64, Max> = Reduce::to_driver("imbrex.route.arrived");

/// The least window of a hop: 128 µs of a link of 2 GB/s.
const WINDOW_BYTES: u64 = 256 << 10;

/// Lets a job make [`Transfers`](crate::Transfers).
pub fn register(builder: Builder) -> Builder {
    let router = kind::<Router>(NAME, 1).handles::<Load>().handles::<Declare>().handles::<Brief>();
    let router = router.handles::<Peak>().handles::<Go>().handles::<Chunk>().handles::<Taken>();
    let router = router.handles::<Credit>().handles::<Conclude>().handles::<Unload>();
    builder.register(router.handles::<Post>().handles::<Collect>())
}

/// Data for, or from, another rank. Only a depot's has a label.
#[derive(Serialize, Deserialize)]
pub(crate) struct Parcel {
    pub(crate) rank: usize,
    pub(crate) label: Option<u64>,
    pub(crate) data: Buf<u8>,
}

#[derive(Default)]
pub(crate) struct Router {
    /// What actors have handed over for the next exchange.
    posted: Vec<Parcel>,
    /// What has come for actors, by label.
    kept: BTreeMap<u64, Vec<(usize, Buf<u8>)>>,
    loaded: Load,
    brief: Brief,
    /// One for each of the brief's lanes.
    progress: Vec<Progress>,
    /// One for each of the brief's incoming parcels, empty until its first chunk.
    arrivals: Vec<Buf<u8>>,
    arrived: u64,
    /// The bytes that will have arrived when this wave is over, until it is.
    due: Option<u64>,
    /// These outlast a transfer, since the last answers to its chunks may.
    hops: BTreeMap<u32, Hop>,
    held: u64,
    peak: u64,
    outcome: Option<Outcome>,
}

struct Progress {
    sent: u64,
    credits: u64,
}

/// What waits for one next rank.
#[derive(Default)]
struct Hop {
    unanswered: u64,
    forward: VecDeque<Chunk>,
    /// The lanes that have data and credit. The one with the least share sent comes first.
    local: BinaryHeap<Reverse<(u64, u32)>>,
    forwarded_last: bool,
    links: u64,
}

impl Actor for Router {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self::default())
    }
}

impl Router {
    fn hop(&mut self, next: u32, site: &Site) -> &mut Hop {
        self.hops.entry(next).or_insert_with(|| {
            let links = site.network().and_then(|network| {
                let (from, to) = (network.node_of(site.rank()), network.node_of(next as usize));
                network.topology().hops(from, to)
            });
            Hop { links: links.unwrap_or(1).into(), ..Hop::default() }
        })
    }

    /// Puts a lane in its queue, if it has data and credit.
    fn offer(&mut self, number: u32, site: &Site) {
        let (lane, progress) =
            (&self.brief.lanes[number as usize], &self.progress[number as usize]);
        if progress.sent < lane.bytes && progress.credits > 0 {
            let share = (u128::from(progress.sent + lane.chunk / 2) << 20) / u128::from(lane.bytes);
            let next = lane.route[0];
            self.hop(next, site).local.push(Reverse((share as u64, number)));
        }
    }

    /// Sends one chunk to `next`, if there is one and the window is open.
    fn send_one(&mut self, next: u32, cx: &Cx<Self>) -> bool {
        let (order, least) = (self.brief.order, WINDOW_BYTES / self.brief.chunk.max(1));
        let hop = self.hop(next, cx);
        // One chunk for each link keeps them all busy, and three more cover the answer's way back.
        if hop.unanswered >= least.max(hop.links + 3) {
            return false;
        }
        let forward = order.forwards(hop.forwarded_last) || hop.local.is_empty();
        let relayed = if forward { hop.forward.pop_front() } else { None };
        let own = if relayed.is_none() { hop.local.pop() } else { None };
        if relayed.is_some() || own.is_some() {
            (hop.unanswered, hop.forwarded_last) = (hop.unanswered + 1, relayed.is_some());
        }
        let chunk = match (relayed, own) {
            (Some(chunk), _) => {
                self.held -= chunk.data.len() as u64;
                Chunk { from: cx.rank() as u32, ..chunk }
            }
            (None, Some(Reverse((_, lane)))) => self.cut(lane, cx),
            (None, None) => return false,
        };
        cx.call(cx.array().at(next as usize), chunk);
        true
    }

    fn cut(&mut self, number: u32, site: &Site) -> Chunk {
        let lane: &Lane = &self.brief.lanes[number as usize];
        let progress = &mut self.progress[number as usize];
        let (offset, left) = (lane.offset + progress.sent, lane.bytes - progress.sent);
        let (whole, len) = (&self.loaded.parcels[lane.parcel as usize].data, left.min(lane.chunk));
        let data = if len == whole.len() as u64 {
            whole.clone()
        } else {
            Buf::from(&whole[offset as usize..][..len as usize])
        };
        // Only the credits that will be used come back, so none outlasts its lane.
        let is_needed = left.div_ceil(lane.chunk) > lane.credits;
        (progress.sent, progress.credits) = (progress.sent + len, progress.credits - 1);
        let from = site.rank() as u32;
        let chunk = Chunk {
            from,
            beyond: lane.route[1..].iter().rev().copied().collect(),
            slot: lane.slot,
            offset,
            credit: is_needed.then_some((from, number)),
            data,
        };
        self.offer(number, site);
        chunk
    }

    fn pump(&mut self, next: u32, cx: &Cx<Self>) {
        while self.send_one(next, cx) {}
    }

    fn land(&mut self, chunk: Chunk, cx: &Cx<Self>) {
        if let Some((source, lane)) = chunk.credit {
            cx.call(cx.array().at(source as usize), Credit(lane));
        }
        let whole = self.brief.incoming[chunk.slot as usize].bytes as usize;
        let (place, len) = (&mut self.arrivals[chunk.slot as usize], chunk.data.len());
        if len == whole {
            *place = chunk.data;
        } else {
            if place.is_empty() {
                *place = Buf::zeroed(whole);
            }
            place[chunk.offset as usize..][..len].copy_from_slice(&chunk.data);
        }
        self.arrived += len as u64;
        self.end_wave_if_due(cx);
    }

    fn end_wave_if_due(&mut self, cx: &Cx<Self>) {
        if self.due.take_if(|due| *due == self.arrived).is_some() {
            cx.contribute(ARRIVED, self.arrived);
        }
    }
}

impl Order {
    /// Which queue is served when both wait.
    fn forwards(self, forwarded_last: bool) -> bool {
        match self {
            Self::ForwardFirst => true,
            Self::LocalFirst => false,
            Self::RoundRobin => !forwarded_last,
        }
    }
}

/// What a rank's own driver sends.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Load {
    pub(crate) parcels: Vec<Parcel>,
    /// The ranks that it expects data from, and how many bytes, if it says.
    pub(crate) expected: Option<Vec<(usize, u64)>>,
    /// What is wrong with its arguments.
    pub(crate) complaint: Option<String>,
}

impl Handle<Load> for Router {
    type Reply = ();

    fn handle(&mut self, load: Load, _: &Cx<Self>) -> Result<()> {
        self.loaded = load;
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Declare {
    /// Whether the data is the actors', and not the driver's.
    pub(crate) posted: bool,
}

impl Handle<Declare> for Router {
    type Reply = Manifest;

    fn handle(&mut self, Declare { posted }: Declare, _: &Cx<Self>) -> Result<Manifest> {
        if posted {
            self.loaded = Load { parcels: mem::take(&mut self.posted), ..Load::default() };
        }
        let Load { parcels, expected, complaint } = &mut self.loaded;
        let outgoing = parcels.iter().map(|p| (p.rank, p.label, p.data.len() as u64)).collect();
        Ok(Manifest { outgoing, expected: expected.take(), complaint: complaint.take() })
    }
}

impl Handle<Brief> for Router {
    type Reply = ();

    fn handle(&mut self, brief: Brief, _: &Cx<Self>) -> Result<()> {
        let start = |lane: &Lane| Progress { sent: 0, credits: lane.credits };
        self.progress = brief.lanes.iter().map(start).collect();
        self.arrivals = vec![Buf::default(); brief.incoming.len()];
        (self.brief, self.arrived, self.peak) = (brief, 0, 0);
        Ok(())
    }
}

/// Asks for the most bytes that have waited here since the brief. An answer also shows that the
/// brief has come.
#[derive(Serialize, Deserialize)]
pub(crate) struct Peak;

impl Handle<Peak> for Router {
    type Reply = u64;

    fn handle(&mut self, Peak: Peak, _: &Cx<Self>) -> Result<u64> {
        Ok(self.peak)
    }
}

/// Begins a wave.
#[derive(Serialize, Deserialize)]
pub(crate) struct Go(pub(crate) u32);

impl Handle<Go> for Router {
    type Reply = ();

    fn handle(&mut self, Go(wave): Go, cx: &Cx<Self>) -> Result<()> {
        for number in 0..self.brief.lanes.len() {
            if self.brief.lanes[number].wave == wave {
                self.offer(number as u32, cx);
            }
        }
        // The hops take turns, so that none has a whole window ahead of the others on a shared link.
        let mut open: Vec<u32> = self.hops.keys().copied().collect();
        while !open.is_empty() {
            open.retain(|&next| self.send_one(next, cx));
        }
        self.due = Some(self.brief.due.range(..=wave).map(|(_, bytes)| bytes).sum());
        self.end_wave_if_due(cx);
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Chunk {
    /// The rank that it has just left.
    from: u32,
    /// The ranks after the one that it is sent to, with the next one last.
    beyond: Vec<u32>,
    /// Its parcel, among those of its destination.
    slot: u32,
    offset: u64,
    /// The source and the lane that wait for its credit.
    credit: Option<(u32, u32)>,
    data: Buf<u8>,
}

impl Handle<Chunk> for Router {
    type Reply = ();

    fn handle(&mut self, mut chunk: Chunk, cx: &Cx<Self>) -> Result<()> {
        cx.call(cx.array().at(chunk.from as usize), Taken(cx.rank() as u32));
        let Some(next) = chunk.beyond.pop() else {
            self.land(chunk, cx);
            return Ok(());
        };
        if let Some(cost) = self.brief.cost {
            cx.spend(cost.of(chunk.data.len()));
        }
        self.held += chunk.data.len() as u64;
        self.peak = self.peak.max(self.held);
        self.hop(next, cx).forward.push_back(chunk);
        self.pump(next, cx);
        Ok(())
    }
}

/// A chunk has reached this next rank.
#[derive(Serialize, Deserialize)]
struct Taken(u32);

impl Handle<Taken> for Router {
    type Reply = ();

    fn handle(&mut self, Taken(next): Taken, cx: &Cx<Self>) -> Result<()> {
        self.hop(next, cx).unanswered -= 1;
        self.pump(next, cx);
        Ok(())
    }
}

/// A chunk of this lane has reached its destination.
#[derive(Serialize, Deserialize)]
struct Credit(u32);

impl Handle<Credit> for Router {
    type Reply = ();

    fn handle(&mut self, Credit(lane): Credit, cx: &Cx<Self>) -> Result<()> {
        let credits = &mut self.progress[lane as usize].credits;
        *credits += 1;
        if *credits == 1 {
            self.offer(lane, cx);
            self.pump(self.brief.lanes[lane as usize].route[0], cx);
        }
        Ok(())
    }
}

/// What moved; or whether the failure is the user's, and its text.
pub(crate) type Outcome = Result<Moved, (bool, String)>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Conclude(pub(crate) Outcome);

impl Handle<Conclude> for Router {
    type Reply = ();

    fn handle(&mut self, Conclude(outcome): Conclude, _: &Cx<Self>) -> Result<()> {
        let (brief, arrivals) = (mem::take(&mut self.brief), mem::take(&mut self.arrivals));
        self.loaded = Load::default();
        for (from, data) in brief.incoming.into_iter().zip(arrivals) {
            match from.label {
                Some(label) => self.kept.entry(label).or_default().push((from.rank, data)),
                None => self.loaded.parcels.push(Parcel { rank: from.rank, label: None, data }),
            }
        }
        self.outcome = Some(outcome);
        Ok(())
    }
}

/// Fetches what has come for the rank's own driver.
#[derive(Serialize, Deserialize)]
pub(crate) struct Unload;

impl Handle<Unload> for Router {
    type Reply = (Outcome, Vec<Parcel>);

    fn handle(&mut self, Unload: Unload, _: &Cx<Self>) -> Result<Self::Reply> {
        let outcome = self.outcome.take().ok_or_else(|| Error::new("no transfer has ended"))?;
        Ok((outcome, mem::take(&mut self.loaded.parcels)))
    }
}

impl Handle<Post> for Router {
    type Reply = ();

    fn handle(&mut self, Post(parcel): Post, _: &Cx<Self>) -> Result<()> {
        self.posted.push(parcel);
        Ok(())
    }
}

impl Handle<Collect> for Router {
    type Reply = Delivery;

    fn handle(&mut self, Collect(label): Collect, _: &Cx<Self>) -> Result<Delivery> {
        Ok(Delivery { label, parcels: self.kept.remove(&label).unwrap_or_default() })
    }
}
