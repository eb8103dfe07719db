//! What every rank knows of an open output, and where each chunk of a step goes.

use crate::grid::{Grid, Triple};
use imbrex_store::{Description, Existing, Format};
use serde::{Deserialize, Serialize};
use std::array::from_fn;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

/// The particles in a chunk of a record.
pub(crate) const PARTICLES: usize = 1 << 15;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub(crate) id: u64,
    pub(crate) path: PathBuf,
    pub(crate) format: Format,
    pub(crate) existing: Existing,
    pub(crate) description: Arc<Description>,
    /// One for each dataset.
    pub(crate) grids: Vec<Grid>,
    pub(crate) topics: Vec<Topic>,
    pub(crate) every: u64,
    /// The steps that an earlier run wrote, in order.
    pub(crate) kept: Vec<u64>,
    /// The ranks that may aggregate, and whether they are a group that does all the reducing.
    pub(crate) hosts: Range<usize>,
    pub(crate) is_group: bool,
    pub(crate) aggregators: Option<usize>,
    pub(crate) threads: Option<usize>,
    pub(crate) backlog: usize,
    pub(crate) skips: bool,
    pub(crate) is_multipath: bool,
    pub(crate) rate_limit: Option<f64>,
    pub(crate) ranks: usize,
}

/// A field, or a species with its records.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Topic {
    pub(crate) name: String,
    pub(crate) datasets: Range<usize>,
    pub(crate) form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Form {
    Field { has_fill: bool },
    Species { writers: Option<usize> },
}

/// What rank 0 decides for each step.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub(crate) step: u64,
    pub(crate) aggregators: usize,
    /// The chunks in a shard of a particle record.
    pub(crate) record_chunks: usize,
    /// How many ranks are expected to write.
    pub(crate) writers: usize,
    /// How many ranks are expected to have data.
    pub(crate) sources: usize,
}

/// One file: a shard of a dataset at a step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PartId {
    pub(crate) step: u64,
    pub(crate) dataset: usize,
    pub(crate) shard: Triple,
}

impl Setup {
    pub(crate) fn has_kept(&self, step: u64) -> bool {
        self.kept.binary_search(&step).is_ok()
    }

    pub(crate) fn topic_of(&self, dataset: usize) -> &Topic {
        let topic = self.topics.iter().find(|topic| topic.datasets.contains(&dataset));
        topic.expect("every dataset has a topic")
    }

    pub(crate) fn is_record(&self, dataset: usize) -> bool {
        matches!(self.description.datasets[dataset].kind, imbrex_store::Kind::Record { .. })
    }

    pub(crate) fn size(&self, dataset: usize) -> usize {
        self.description.datasets[dataset].element.size()
    }

    pub(crate) fn chunk_bytes(&self, dataset: usize) -> usize {
        crate::grid::volume(self.grids[dataset].chunk) * self.size(dataset)
    }

    /// The most bytes that are staged at once.
    pub(crate) fn handful(&self) -> usize {
        (self.backlog / 4).min(4 << 20)
    }

    /// The chunks along each axis of a shard.
    pub(crate) fn shard(&self, layout: Layout, dataset: usize) -> Triple {
        match self.is_record(dataset) {
            true => [1, 1, layout.record_chunks],
            false => self.grids[dataset].shard_for(layout.aggregators),
        }
    }

    pub(crate) fn part_of(&self, layout: Layout, dataset: usize, chunk: Triple) -> PartId {
        let shard = self.shard(layout, dataset);
        PartId { step: layout.step, dataset, shard: from_fn(|axis| chunk[axis] / shard[axis]) }
    }

    /// The number of the aggregator that writes a part. A field's shards go to them in order, so that a
    /// shard is near the actors that make it.
    pub(crate) fn aggregator(&self, layout: Layout, part: PartId) -> usize {
        let (counts, shard) = (self.grids[part.dataset].counts(), self.shard(layout, part.dataset));
        let across: Triple = from_fn(|axis| counts[axis].div_ceil(shard[axis]));
        let number = (part.shard[0] * across[1] + part.shard[1]) * across[2] + part.shard[2];
        // Datasets with fewer shards than there are aggregators must not all fall to the first.
        let shards = if self.is_record(part.dataset) { 1 } else { crate::grid::volume(across) };
        (part.dataset * shards + number) % layout.aggregators
    }

    /// How many ranks get a file, if each record has `record_files`.
    pub(crate) fn writers(&self, aggregators: usize, record_files: usize) -> usize {
        let files = |(dataset, grid): (usize, &Grid)| {
            let (counts, shard) = (grid.counts(), grid.shard_for(aggregators));
            let shards = crate::grid::volume(from_fn(|axis| counts[axis].div_ceil(shard[axis])));
            if self.is_record(dataset) { record_files } else { shards }
        };
        let files: usize = self.grids.iter().enumerate().map(files).sum();
        files.min(aggregators).min(self.hosts.len())
    }
}
