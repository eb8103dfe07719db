//! One output on one rank: a state machine that says which words to send and which jobs to run.
//!
//! 1. A *source* stages a handful of data, and **offers** it to the *head* on rank 0.
//! 2. The head makes the step's draft, and **grants** the offer with the step's layout, and for
//!    particles with their place in the records. So it knows how many cells each file will get.
//! 3. The source reduces whole chunks. It sends those, and parts of chunks, as **data** to their
//!    *aggregator*, within a window of bytes that have not been **freed**.
//! 4. The aggregator assembles and reduces the rest, and appends every chunk to its file.
//! 5. When a topic is complete, the head **seals** its files with their counts of cells. Once all
//!    files of a step are **closed**, it commits the step.
//!
//! No actor waits for another here. A part of a chunk is freed as soon as its aggregator has put it
//! aside, on disk if need be, so all that a source holds drains without any further write. Hence a
//! full backlog cannot deadlock, however far apart the actors are.

mod aggregator;
mod assembly;
mod backlog;
mod disk;
mod head;
mod paths;
mod reduce;
mod source;

pub(crate) use backlog::Admission;
pub use disk::{Gate, gate};
pub(crate) use source::Staged;

use crate::Summary;
use crate::grid::{Cut, Triple};
use crate::setup::{Layout, PartId, Setup};
use imbrex_codec::{Chooser, Encoded};
use imbrex_core::Bytes;
use imbrex_runtime::{Error, Result, Site};
use imbrex_store::Store;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

const HEAD: usize = 0;

#[derive(Serialize, Deserialize)]
pub(crate) enum Word {
    Offer {
        step: u64,
        topic: usize,
        ticket: u64,
        amount: Amount,
    },
    /// The source has no room for this step.
    Skip {
        step: u64,
    },
    /// With the number of the first particle. There are no terms if the step is skipped.
    Grant {
        ticket: u64,
        terms: Option<(Layout, usize)>,
    },
    Data {
        layout: Layout,
        dataset: usize,
        cut: Cut,
        cargo: Cargo,
    },
    /// Bytes of the backlog and of the window, with the bytes per second of the aggregator's disk.
    Freed {
        bytes: usize,
        sent: usize,
        rate: Option<f64>,
    },
    Seal {
        layout: Layout,
        part: PartId,
        cells: usize,
        discards: bool,
    },
    Closed {
        part: PartId,
        tally: Tally,
    },
    /// From the head to a source.
    Ways(paths::Ways),
    /// A word of the rank `from`, with the ranks that it has yet to reach, the next one last.
    Via {
        from: usize,
        rest: Vec<usize>,
        word: Box<Word>,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Amount {
    /// By chunk.
    Cells(Vec<(Triple, usize)>),
    Particles {
        count: usize,
        end: Option<End>,
    },
}

/// What the last of a writer's offers for a step says.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct End {
    pub(crate) writers: usize,
    /// The actor's serial, if each actor of one array is to write once.
    pub(crate) actor: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Cargo {
    Raw(Bytes),
    /// A whole chunk.
    Reduced(Encoded),
}

/// What went into a file: its bytes, and its chunks by codec.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    stored: u64,
    codecs: BTreeMap<String, u64>,
}

/// One rank's part of the [`Summary`].
pub(crate) type Report = Summary;

/// Work for a thread. It gives the change to make when it is done.
pub(crate) type Job = Box<dyn FnOnce() -> Result<Then> + Send>;
pub(crate) type Then = Box<dyn FnOnce(&mut Post) -> Result<()> + Send>;

/// Jobs of one lane begin in order, and never wait for those of another.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    Begin,
    Commit,
    Plan,
    Disk,
    Reduce,
}

impl Lane {
    pub(crate) const ALL: [Self; 5] =
        [Self::Begin, Self::Commit, Self::Plan, Self::Disk, Self::Reduce];

    /// How many of its jobs may run at once. Each post limits its own reducing.
    pub(crate) fn width(self) -> usize {
        match self {
            Self::Begin | Self::Commit | Self::Plan => 1,
            Self::Disk => 4,
            Self::Reduce => usize::MAX,
        }
    }
}

pub(crate) struct Post {
    pub(crate) setup: Arc<Setup>,
    /// By the rank that each is for.
    pub(crate) words: Vec<(usize, Word)>,
    pub(crate) jobs: Vec<(Lane, Job)>,
    tools: Arc<Tools>,
    backlog: backlog::Backlog,
    source: source::Source,
    paths: paths::Paths,
    reducers: reduce::Reducers,
    aggregator: aggregator::Aggregator,
    /// It is idle but on rank 0.
    head: head::Head,
}

/// What jobs use.
struct Tools {
    setup: Arc<Setup>,
    rank: usize,
    store: Store,
    /// One for each dataset.
    choosers: Vec<Chooser>,
    disk: disk::Disk,
    scratch: assembly::Scratch,
    /// Under the simulator, nothing may depend on the real time.
    is_simulated: bool,
}

fn failed(cause: imbrex_store::Error) -> Error {
    Error::new(format!("writing output: {cause}"))
}

impl Post {
    pub(crate) fn new(site: &Site, setup: Setup, store: Store) -> Self {
        let (setup, grounds) = (Arc::new(setup), site.grounds());
        let datasets = setup.description.datasets.iter();
        let tools = Tools {
            setup: setup.clone(),
            rank: site.rank(),
            store,
            choosers: datasets
                .map(|dataset| Chooser::new(dataset.framing, dataset.element))
                .collect(),
            disk: disk::Disk::new(&setup.path),
            scratch: Default::default(),
            is_simulated: grounds.is_none(),
        };
        let threads = setup.threads.or(grounds.map(|grounds| grounds.cores())).unwrap_or(1);
        Self {
            words: Vec::new(),
            jobs: Vec::new(),
            tools: Arc::new(tools),
            backlog: backlog::Backlog::new(setup.backlog),
            source: Default::default(),
            paths: paths::Paths::new(site.network().cloned()),
            reducers: reduce::Reducers::new(threads, setup.backlog / 2),
            aggregator: Default::default(),
            head: head::Head::new(&setup),
            setup,
        }
    }

    pub(crate) fn hear(&mut self, from: usize, word: Word) -> Result<()> {
        match word {
            Word::Offer { step, topic, ticket, amount } => {
                return self.consider((from, ticket), step, topic, amount);
            }
            Word::Skip { step } => return self.skip(step),
            Word::Grant { ticket, terms } => self.take_grant(ticket, terms),
            Word::Data { layout, dataset, cut, cargo } => {
                return self.take_data(from, layout, dataset, cut, cargo);
            }
            Word::Freed { bytes, sent, rate } => self.take_freed(from, (bytes, sent), rate),
            Word::Seal { layout, part, cells, discards } => {
                self.take_seal(layout, part, cells, discards);
            }
            Word::Closed { part, tally } => self.take_closed(part, tally),
            Word::Ways(ways) => self.paths.adopt(ways),
            Word::Via { from, mut rest, word } => match rest.pop() {
                Some(next) => self.words.push((next, Word::Via { from, rest, word })),
                None => return self.hear(from, *word),
            },
        }
        Ok(())
    }

    /// Moves on whatever a change has made room for.
    pub(crate) fn dispatch(&mut self) -> Result<()> {
        self.put_aside()?;
        self.start_reducing();
        Ok(())
    }

    /// Runs `work` on a thread, and `then` on what it gives.
    fn spawn<T: Send + 'static>(
        &mut self,
        lane: Lane,
        work: impl FnOnce(&Tools) -> Result<T> + Send + 'static,
        then: impl FnOnce(&mut Self, T) -> Result<()> + Send + 'static,
    ) {
        let tools = self.tools.clone();
        let job =
            move || work(&tools).map(|value| Box::new(|post: &mut Self| then(post, value)) as Then);
        self.jobs.push((lane, Box::new(job)));
    }

    pub(crate) fn report(&self) -> Report {
        let (peak_backlog, waited) = self.backlog.report();
        let most_threads = self.reducers.most_at_once();
        Summary {
            peak_backlog,
            waited,
            most_threads,
            relayed_bytes: self.paths.relayed,
            ..self.head.summary().clone()
        }
    }

    /// Has jobs that wait for the disk give up.
    pub(crate) fn cancel(&self) {
        self.tools.disk.cancel();
    }

    pub(crate) fn close(self) -> Result<()> {
        if self.tools.rank == HEAD { self.tools.store.close().map_err(failed) } else { Ok(()) }
    }
}
