//! The driver's hold on an open output.

use crate::clerk::{AskForReport, Clerk, Close, Create, Flush, Join, NAME};
use crate::setup::Setup;
use imbrex_runtime::{Array, Error, Result, Runtime};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

const UNFINISHED: &str =
    "the driver returned with an output open, so data could be lost; call `Writer::finish`";

/// An open [`Output`](crate::Output).
///
/// [`Runtime::run`] waits until every step that is complete is on disk.
#[must_use = "an output must be finished"]
#[derive(Debug)]
pub struct Writer {
    id: u64,
    clerks: Array<Clerk>,
}

/// What an output has written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The steps that were finished, in order.
    pub steps: Vec<u64>,
    /// Those that were [skipped](crate::WhenFull::Skip).
    pub skipped: Vec<u64>,
    /// The size of the finished steps' values.
    pub raw_bytes: u64,
    /// The size of their chunks as stored.
    pub stored_bytes: u64,
    /// The number of their files of chunks.
    pub files: u64,
    /// The number of their chunks, by the codec that was used.
    pub codecs: BTreeMap<String, u64>,
    /// The bytes that went to their aggregator through [other ranks](crate::Output::multipath).
    pub relayed_bytes: u64,
    /// The most bytes that any rank had staged.
    pub peak_backlog: u64,
    /// The longest that any rank had an actor waiting for room, in all.
    pub waited: Duration,
    /// The most aggregators that a step had.
    pub most_aggregators: usize,
    /// The most threads that compressed at once on any rank.
    pub most_threads: usize,
}

impl Writer {
    pub(crate) fn open(rt: &Runtime, mut setup: Setup) -> Result<Self> {
        const CALL: &str = "`open` of an output";
        if !rt.knows::<Clerk>() {
            return Err(Error::usage(
                "this job cannot write output; begin it with `imbrex::io::register(Builder::new())`",
            ));
        }
        rt.between_runs(CALL)?;
        let (id, clerks) = (setup.id, rt.on_each_rank::<Clerk>(NAME, ())?);
        if rt.rank() == 0 {
            setup.kept =
                rt.ask(clerks.at(0), Create(setup.clone()))?.map_err(|(is_usage, why)| {
                    if is_usage { Error::usage(why) } else { Error::new(why) }
                })?;
            setup.kept.sort_unstable();
            rt.gather(clerks, Join(setup))?;
        }
        rt.owe(UNFINISHED);
        rt.between_runs(CALL).map(|()| Self { id, clerks })
    }

    /// Finishes every step that has been begun, and waits until all is on disk. *Collective*, between
    /// runs.
    ///
    /// Particles that nobody handed over count as none, and cells get their [`fill`](crate::Mesh::fill).
    /// Without one, a field that nobody wrote is left out, and one with holes is an error.
    pub fn flush(&self, rt: &Runtime) -> Result<Summary> {
        self.settle(rt).and_then(|(summary, holes)| holes.map(|()| summary))
    }

    /// The inner error, which only rank 0 gets, is that of a step with holes.
    fn settle(&self, rt: &Runtime) -> Result<(Summary, Result<()>)> {
        const CALL: &str = "`flush` or `finish` of an output";
        rt.between_runs(CALL)?;
        rt.sync(CALL)?;
        let holes = if rt.rank() == 0 { rt.ask(self.clerks.at(0), Flush(self.id))? } else { None };
        rt.sync(CALL)?;
        let holes = holes.map_or(Ok(()), |why| Err(Error::new(why)));

        let reports = rt.gather(self.clerks, AskForReport(self.id))?.into_iter();
        let all = reports.reduce(|all, rank| Summary {
            peak_backlog: all.peak_backlog.max(rank.peak_backlog),
            relayed_bytes: all.relayed_bytes + rank.relayed_bytes,
            waited: all.waited.max(rank.waited),
            most_threads: all.most_threads.max(rank.most_threads),
            ..all
        });
        let mut summary = all.unwrap_or_default();
        summary.steps.sort_unstable();
        summary.skipped.sort_unstable();
        rt.between_runs(CALL).map(|()| (summary, holes))
    }

    /// [Flushes](Self::flush) the output, and closes it. *Collective*, between runs.
    pub fn finish(self, rt: &Runtime) -> Result<Summary> {
        let (summary, holes) = self.settle(rt)?;
        if rt.rank() == 0 {
            rt.gather(self.clerks, Close(self.id))?;
        }
        rt.repay(UNFINISHED);
        rt.between_runs("`finish` of an output").and(holes).map(|()| summary)
    }
}
