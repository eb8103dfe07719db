//! What the GPUs did: each stream's work, and the totals for each kernel.

use std::collections::BTreeMap;

use imbrex_trace::{Record, Stage};

use super::Stretches;
use crate::read::Trace;

/// It is empty if nothing ran on a GPU.
pub(crate) struct Gpu<'a> {
    /// By rank, device and stream.
    pub(crate) streams: BTreeMap<(u32, u32, u32), Vec<Work<'a>>>,
    /// When any stream was at work, by rank and device.
    pub(crate) busy: BTreeMap<(u32, u32), Stretches>,
    /// Over all ranks, the longest first.
    pub(crate) kernels: Vec<Kernel<'a>>,
}

/// One stage of one batch.
pub(crate) struct Work<'a> {
    pub(crate) kernel: &'a str,
    pub(crate) stage: Stage,
    pub(crate) begin: u64,
    pub(crate) end: u64,
    pub(crate) requests: u32,
    pub(crate) bytes: u64,
}

pub(crate) struct Kernel<'a> {
    pub(crate) name: &'a str,
    /// For each of [`Stage::ALL`].
    stages: [Total; 3],
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Total {
    pub(crate) time: f64,
    pub(crate) bytes: u64,
    batches: u64,
    requests: u64,
}

impl<'a> Gpu<'a> {
    pub(crate) fn new(trace: &'a Trace) -> Self {
        let mut streams = BTreeMap::<_, Vec<Work>>::new();
        for track in &trace.tracks {
            for record in &track.records {
                if let Record::Device { device, stream, stage, name, begin, end, requests, bytes } =
                    *record
                {
                    let kernel = track.names.get(name as usize).map_or("?", String::as_str);
                    let work = Work { kernel, stage, begin, end, requests, bytes };
                    streams.entry((track.rank, device, stream)).or_default().push(work);
                }
            }
        }
        let mut busy = BTreeMap::<_, Vec<_>>::new();
        let mut totals = BTreeMap::<_, [Total; 3]>::new();
        for (&(rank, device, _), works) in &streams {
            busy.entry((rank, device)).or_default().extend(works.iter().map(|w| (w.begin, w.end)));
            for work in works {
                let total = &mut totals.entry(work.kernel).or_default()[work.stage as usize];
                total.time += (work.end - work.begin) as f64;
                total.bytes = total.bytes.saturating_add(work.bytes);
                total.batches += 1;
                total.requests += u64::from(work.requests);
            }
        }
        let busy = busy.into_iter().map(|(device, at)| (device, Stretches::union(at))).collect();
        let mut kernels =
            Vec::from_iter(totals.into_iter().map(|(name, stages)| Kernel { name, stages }));
        kernels.sort_by(|a, b| b.time().total_cmp(&a.time()));
        Self { streams, busy, kernels }
    }

    /// The mean time for which a rank kept one of its devices at work.
    pub(crate) fn mean_busy(&self) -> f64 {
        let all: f64 = self.busy.values().map(|busy| busy.length() as f64).sum();
        all / self.busy.len().max(1) as f64
    }

    pub(crate) fn requests(&self) -> u64 {
        self.kernels.iter().map(Kernel::requests).sum()
    }
}

impl Kernel<'_> {
    pub(crate) fn stage(&self, stage: Stage) -> Total {
        self.stages[stage as usize]
    }

    /// A batch may have nothing to copy or nothing to launch, so the commonest stage counts.
    pub(crate) fn batches(&self) -> u64 {
        self.stages.iter().map(|total| total.batches).max().unwrap_or(0)
    }

    /// Counted as batches are.
    pub(crate) fn requests(&self) -> u64 {
        self.stages.iter().map(|total| total.requests).max().unwrap_or(0)
    }

    fn time(&self) -> f64 {
        self.stages.iter().map(|total| total.time).sum()
    }
}
