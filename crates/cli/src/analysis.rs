//! What a trace says about its run. Nothing here knows how the results are shown.
//!
//! Times are nanoseconds. Sums of times are `f64`, so that no file can overflow them.

mod advice;
mod balance;
mod cores;
mod gpu;
mod graph;
mod overlap;
mod path;
mod stretches;
#[cfg(test)]
mod tests;

pub(crate) use advice::Advice;
pub(crate) use balance::{Balance, Round, imbalance};
pub(crate) use cores::Core;
pub(crate) use gpu::Gpu;
pub(crate) use graph::{Graph, Op, chores};
pub(crate) use overlap::Overlap;
pub(crate) use path::{Path, Spent};
pub(crate) use stretches::Stretches;

use crate::read::Trace;

/// Every result for one trace.
pub(crate) struct Analysis<'a> {
    pub(crate) trace: &'a Trace,
    pub(crate) graph: Graph,
    pub(crate) cores: Vec<Core>,
    pub(crate) overlap: Overlap,
    pub(crate) path: Path,
    pub(crate) balance: Balance,
    pub(crate) gpu: Gpu<'a>,
    /// Messages between ranks, with those that a full track did not record.
    pub(crate) messages: u64,
    /// Their encoded size.
    pub(crate) bytes: u64,
    pub(crate) advice: Vec<Advice>,
}

impl<'a> Analysis<'a> {
    pub(crate) fn new(trace: &'a Trace) -> Self {
        let graph = Graph::new(trace);
        let traffic = || trace.tracks.iter().flat_map(|track| &track.traffic);
        let mut analysis = Self {
            trace,
            cores: cores::measure(trace, &graph),
            overlap: Overlap::new(&graph),
            path: Path::new(&graph),
            balance: Balance::new(trace),
            gpu: Gpu::new(trace),
            messages: traffic().map(|to| to.messages).fold(0, u64::saturating_add),
            bytes: traffic().map(|to| to.bytes).fold(0, u64::saturating_add),
            advice: Vec::new(),
            graph,
        };
        analysis.advice = advice::give(&analysis);
        analysis
    }

    /// From the first thing recorded to the last.
    pub(crate) fn length(&self) -> f64 {
        (self.graph.end - self.graph.begin) as f64
    }

    /// The share of the cores' recorded time that they computed.
    pub(crate) fn core_use(&self) -> f64 {
        let busy = self.cores.iter().map(|core| core.busy.length() as f64).sum();
        share(busy, self.cores.iter().map(|core| core.recorded as f64).sum())
    }

    /// The share of the run in which a rank kept one of its GPUs at work, as a mean over them.
    pub(crate) fn gpu_use(&self) -> f64 {
        share(self.gpu.mean_busy(), self.length())
    }

    /// Where the figures come from.
    pub(crate) fn basis(&self) -> &'static str {
        match &self.trace.job {
            None => "recorded by another tool",
            Some(job) if job.transport == "simulated" => "simulated",
            Some(job) if job.link.as_deref().is_some_and(|link| link != "none") => {
                "measured on an emulated link"
            }
            Some(_) => "measured",
        }
    }
}

/// `part` of `whole`, from 0 to 1. Of nothing it is 0.
pub(crate) fn share(part: f64, whole: f64) -> f64 {
    if part > 0.0 && whole > 0.0 { (part / whole).min(1.0) } else { 0.0 }
}

/// The middle value, or the upper of the two.
fn median(values: &mut [u64]) -> Option<u64> {
    (!values.is_empty()).then(|| *values.select_nth_unstable(values.len() / 2).1)
}
