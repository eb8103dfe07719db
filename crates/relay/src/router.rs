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

mod wave;

pub(crate) use wave::Go;

use crate::Moved;
use crate::depot::{Collect, Delivery, Post};
use crate::schedule::{Brief, Manifest};
use imbrex_runtime::{Actor, Buf, Builder, Cx, Error, Handle, Max, Reduce, Result, Site, kind};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::mem;
use wave::{Chunk, Credit, Hop, Progress, Taken};

pub(crate) const NAME: &str = "imbrex.route";

/// Ends a wave.
pub(crate) const ARRIVED: Reduce<u64, Max> = Reduce::to_driver("imbrex.route.arrived");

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

impl Actor for Router {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self::default())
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
        self.progress = brief.lanes.iter().map(Progress::new).collect();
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
