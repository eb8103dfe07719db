//! Compressing chunks, on as many threads as keep the disk fed.

use super::assembly::{Held, assemble};
use super::{Cargo, Lane, Post, Tools};
use crate::grid::Cut;
use crate::setup::Layout;
use imbrex_codec::{Codec, Conditions, Encoded, encode};
use imbrex_runtime::{Error, Result};
use std::collections::VecDeque;

/// A further thread is used for each this many chunks that wait.
const CHUNKS_FOR_A_THREAD: usize = 2;

/// A chunk whose pieces have all come.
pub(super) struct Chunk {
    pub(super) layout: Layout,
    pub(super) dataset: usize,
    pub(super) pieces: Vec<(Cut, Held)>,
    pub(super) origin: Origin,
}

#[derive(Clone, Copy)]
pub(super) enum Origin {
    /// It is one piece, which goes to its aggregator next.
    Source,
    /// It has this many bytes of the aggregator's memory.
    Assembly(usize),
}

pub(super) struct Reducers {
    from_source: VecDeque<Chunk>,
    assembled: VecDeque<Chunk>,
    /// The whole size of assembled chunks that have been taken and are not written, and its limit.
    /// It can be far more than that of their pieces.
    pub(super) unwritten: usize,
    limit: usize,
    allowed: usize,
    running: usize,
    most: usize,
}

impl Reducers {
    pub(super) fn new(allowed: usize, limit: usize) -> Self {
        let (from_source, assembled, unwritten, running, most) = Default::default();
        Self { from_source, assembled, unwritten, limit, allowed, running, most }
    }

    pub(super) fn add(&mut self, chunk: Chunk) {
        match chunk.origin {
            Origin::Source => self.from_source.push_back(chunk),
            Origin::Assembly(_) => self.assembled.push_back(chunk),
        }
    }

    pub(super) fn most_at_once(&self) -> usize {
        self.most
    }

    /// The next chunk, if a thread should take it. While the aggregators are behind, the source's
    /// own wait, and so take no more cores than the disk can use.
    fn next(&mut self, held_back: usize) -> Option<Chunk> {
        let own = if held_back < 2 * self.allowed { self.from_source.len() } else { 0 };
        let assembled = if self.unwritten < self.limit { self.assembled.len() } else { 0 };
        let wanted = (own + assembled).div_ceil(CHUNKS_FOR_A_THREAD);
        if self.running >= wanted.min(self.allowed) {
            return None;
        }
        self.running += 1;
        self.most = self.most.max(self.running);
        if assembled > 0 { self.assembled.pop_front() } else { self.from_source.pop_front() }
    }
}

impl Post {
    pub(super) fn start_reducing(&mut self) {
        while let Some(chunk) = self.reducers.next(self.source.held_back) {
            let (Chunk { layout, dataset, origin, .. }, cut) = (&chunk, chunk.pieces[0].0);
            let (layout, dataset, origin) = (*layout, *dataset, *origin);
            if let Origin::Assembly(_) = origin {
                self.reducers.unwritten += self.setup.chunk_bytes(dataset);
            }
            let conditions = self.conditions(layout, origin);
            let then = move |post: &mut Self, encoded| {
                post.reducers.running -= 1;
                match origin {
                    Origin::Source => post.ship(layout, dataset, cut, Cargo::Reduced(encoded)),
                    Origin::Assembly(bytes) => {
                        post.take_assembled(
                            post.setup.part_of(layout, dataset, cut.chunk),
                            cut,
                            encoded,
                            bytes,
                        );
                    }
                }
                Ok(())
            };
            self.spawn(Lane::Reduce, move |tools| tools.reduce(chunk, conditions), then);
        }
    }

    fn conditions(&self, layout: Layout, origin: Origin) -> Conditions {
        let writers = layout.writers as f64;
        let (measured, share) = match origin {
            Origin::Source => (self.source.rate, writers / layout.sources as f64),
            Origin::Assembly(_) => (self.aggregator.rate(), 1.0),
        };
        let limit = self.setup.rate_limit.map(|limit| limit / writers);
        let rate = measured.into_iter().chain(limit).min_by(f64::total_cmp);
        let queued = self.backlog.held().max(self.aggregator.held()) as u64;
        Conditions {
            file_system: rate.map(|rate| rate * share),
            threads: self.reducers.allowed,
            queued,
        }
    }
}

impl Tools {
    fn reduce(&self, chunk: Chunk, conditions: Conditions) -> Result<Encoded> {
        let Chunk { layout, dataset, pieces, .. } = chunk;
        let (grid, about) = (&self.setup.grids[dataset], &self.setup.description.datasets[dataset]);
        let blame = |why| {
            let (name, step) = (&self.setup.topic_of(dataset).name, layout.step);
            Error::new(format!("writing \"{name}\" for step {step}: {why}"))
        };
        let raw = assemble(grid, about, pieces, &self.scratch).map_err(blame)?;
        debug_assert_eq!(raw.len(), self.setup.chunk_bytes(dataset));
        let shape = &grid.chunk[3 - grid.axes..];
        let encoded = match about.codec {
            Codec::Auto if self.is_simulated => {
                encode(Codec::ZLIB, about.framing, about.element, shape, raw)
            }
            Codec::Auto => self.choosers[dataset].encode(shape, raw, conditions),
            codec => encode(codec, about.framing, about.element, shape, raw),
        };
        encoded.map_err(blame)
    }
}
