//! When each core computed.

use std::collections::BTreeMap;

use imbrex_trace::Record;

use super::{Graph, Stretches, share};
use crate::read::Trace;

#[derive(Default)]
pub(crate) struct Core {
    pub(crate) rank: u32,
    pub(crate) core: u32,
    /// The track of the worker whose own core it is. A team's other cores have none.
    pub(crate) owner: Option<usize>,
    /// Its owner's tasks, and its share of any worker's spread loops.
    pub(crate) busy: Stretches,
    /// Its share of the loops of workers other than its owner.
    pub(crate) helped: Vec<(u64, u64)>,
    /// How much of the run the trace covers for it.
    pub(crate) recorded: u64,
}

impl Core {
    /// The share of its recorded time that it computed.
    pub(crate) fn used(&self) -> f64 {
        share(self.busy.length() as f64, self.recorded as f64)
    }
}

/// Every core that the trace names, in order of rank and number.
pub(super) fn measure(trace: &Trace, graph: &Graph) -> Vec<Core> {
    let mut cores = BTreeMap::<(u32, u32), Core>::new();
    for (position, (track, worker)) in trace.tracks.iter().zip(&graph.workers).enumerate() {
        for core in track.core..track.core + track.cores.max(1) {
            cores.entry((track.rank, core)).or_default().recorded = worker.until - graph.begin;
        }
        cores.entry((track.rank, track.core)).or_default().owner = Some(position);
        for record in &track.records {
            if let Record::Team { core, begin, end, .. } = *record
                && core != track.core
            {
                cores.entry((track.rank, core)).or_default().helped.push((begin, end));
            }
        }
    }
    let finish = |((rank, number), core): (_, Core)| {
        let own = core.owner.iter().flat_map(|&track| graph.workers[track].busy.iter());
        let busy = Stretches::union(own.chain(core.helped.iter().copied()).collect());
        // Another worker's track may go on after this core's own has stopped.
        let last = busy.before(u64::MAX).map_or(0, |(_, end)| end - graph.begin);
        Core { rank, core: number, busy, recorded: core.recorded.max(last), ..core }
    };
    cores.into_iter().map(finish).collect()
}
