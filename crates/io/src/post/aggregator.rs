//! Gathering chunks into files.

use super::assembly::{Held, overlap};
use super::disk::Meter;
use super::reduce::{Chunk, Origin};
use super::{Cargo, HEAD, Lane, Post, Tally, Tools, Word, failed};
use crate::grid::{Cut, Triple, volume};
use crate::setup::{Layout, PartId};
use imbrex_codec::Encoded;
use imbrex_core::Bytes;
use imbrex_runtime::{Error, Result};
use imbrex_store::Shard;
use rustc_hash::FxHashSet;
use std::array::from_fn;
use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

/// One job writes at most this many chunks, so that their memory is freed soon.
const CHUNKS_IN_A_WRITE: usize = 4;

#[derive(Default)]
pub(super) struct Aggregator {
    parts: BTreeMap<PartId, Part>,
    /// Pieces that have not been put aside, and so are not freed.
    incoming: VecDeque<Arrival>,
    /// The bytes in memory that were put aside and are not written, and those of them that are in
    /// complete chunks.
    held: usize,
    draining: usize,
    is_spilling: bool,
    meter: Meter,
}

struct Arrival {
    from: usize,
    part: PartId,
    cut: Cut,
    bytes: Bytes,
}

struct Part {
    layout: Layout,
    /// The cells that have come, and all that will once it is sealed.
    cells: usize,
    expected: Option<usize>,
    discards: bool,
    /// Incomplete chunks: their cells so far, and their pieces.
    gathering: BTreeMap<Triple, (usize, Vec<(Cut, Held)>)>,
    complete: FxHashSet<Triple>,
    reducing: usize,
    ready: VecDeque<(Triple, Encoded, Debt)>,
    /// A job has it while `is_writing`.
    shard: Option<Shard>,
    is_writing: bool,
    tally: Tally,
}

/// The bytes that are released when a chunk has been written.
#[derive(Clone, Copy)]
enum Debt {
    Source { rank: usize, bytes: usize, sent: usize },
    Assembly { pieces: usize, whole: usize },
}

impl Aggregator {
    pub(super) fn rate(&self) -> Option<f64> {
        self.meter.rate()
    }

    pub(super) fn held(&self) -> usize {
        self.held
    }

    fn part(&mut self, id: PartId) -> &mut Part {
        self.parts.get_mut(&id).expect("a part stays until all its cells are written")
    }

    fn open(&mut self, layout: Layout, id: PartId) -> &mut Part {
        self.parts.entry(id).or_insert_with(|| {
            let (cells, expected, discards, gathering, complete) = Default::default();
            let (reducing, ready, shard, is_writing, tally) = Default::default();
            Part {
                layout,
                cells,
                expected,
                discards,
                gathering,
                complete,
                reducing,
                ready,
                shard,
                is_writing,
                tally,
            }
        })
    }
}

impl Post {
    pub(super) fn take_data(
        &mut self,
        from: usize,
        layout: Layout,
        dataset: usize,
        cut: Cut,
        cargo: Cargo,
    ) -> Result<()> {
        let id = self.setup.part_of(layout, dataset, cut.chunk);
        let part = self.aggregator.open(layout, id);
        match cargo {
            Cargo::Raw(bytes) => {
                self.aggregator.incoming.push_back(Arrival { from, part: id, cut, bytes })
            }
            Cargo::Reduced(encoded) => {
                if part.gathering.contains_key(&cut.chunk) || !part.complete.insert(cut.chunk) {
                    return Err(self.overlapping(id, &cut));
                }
                let bytes = volume(cut.shape) * self.setup.size(dataset);
                part.cells += volume(cut.shape);
                let debt = Debt::Source { rank: from, bytes, sent: encoded.len() };
                part.ready.push_back((cut.chunk, encoded, debt));
                self.advance(id);
            }
        }
        Ok(())
    }

    fn overlapping(&self, id: PartId, cut: &Cut) -> Error {
        let (name, why) =
            (&self.setup.topic_of(id.dataset).name, overlap(&self.setup.grids[id.dataset], cut));
        Error::new(format!("writing \"{name}\" for step {}: {why}", id.step))
    }

    /// Takes in the pieces that there is memory for. If none will be freed without more pieces, the
    /// next goes to disk.
    pub(super) fn put_aside(&mut self) -> Result<()> {
        while let Some(next) =
            self.aggregator.incoming.front().filter(|_| !self.aggregator.is_spilling)
        {
            let Aggregator { held, draining, parts, .. } = &self.aggregator;
            let (part, inside) =
                (&parts[&next.part], self.setup.grids[next.part.dataset].inside(next.cut.chunk));
            let gathered = part.gathering.get(&next.cut.chunk).map_or(0, |chunk| chunk.0);
            let is_last = gathered + volume(next.cut.shape) >= inside;
            let fits = held + next.bytes.len() <= self.setup.backlog / 2 || part.discards;
            if !fits && *draining > 0 {
                break;
            }
            let Arrival { from, part, cut, bytes } =
                self.aggregator.incoming.pop_front().expect("it has a front");
            if fits || is_last {
                self.aggregator.held += bytes.len();
                self.gather(from, part, cut, bytes.into())?;
                continue;
            }
            self.aggregator.is_spilling = true;
            let spill = move |tools: &Tools| {
                let held = tools.scratch.put(&tools.store, &bytes);
                held.map_err(|why| {
                    Error::new(format!("writing {}: {why}", tools.setup.path.display()))
                })
            };
            self.spawn(Lane::Disk, spill, move |post, held| {
                post.aggregator.is_spilling = false;
                post.gather(from, part, cut, held)
            });
        }
        Ok(())
    }

    fn gather(&mut self, from: usize, id: PartId, cut: Cut, held: Held) -> Result<()> {
        let cells = volume(cut.shape);
        let bytes = cells * self.setup.size(id.dataset);
        self.settle(Debt::Source { rank: from, bytes, sent: bytes });
        let part = self.aggregator.part(id);
        if part.complete.contains(&cut.chunk) {
            return Err(self.overlapping(id, &cut));
        }
        part.cells += cells;
        let (gathered, pieces) = part.gathering.entry(cut.chunk).or_default();
        *gathered += cells;
        pieces.push((cut, held));
        if *gathered >= self.setup.grids[id.dataset].inside(cut.chunk) {
            self.complete(id, cut.chunk);
        }
        self.advance(id);
        Ok(())
    }

    /// Has a chunk reduced, with the pieces that it has.
    fn complete(&mut self, id: PartId, chunk: Triple) {
        let part = self.aggregator.part(id);
        let (_, pieces) = part.gathering.remove(&chunk).expect("it has pieces");
        let in_memory =
            |(_, held): &(Cut, Held)| if let Held::Memory(bytes) = held { bytes.len() } else { 0 };
        let (bytes, layout) = (pieces.iter().map(in_memory).sum(), part.layout);
        part.complete.insert(chunk);
        part.reducing += 1;
        self.aggregator.draining += bytes;
        self.reducers.add(Chunk {
            layout,
            dataset: id.dataset,
            pieces,
            origin: Origin::Assembly(bytes),
        });
    }

    pub(super) fn take_assembled(&mut self, id: PartId, cut: Cut, encoded: Encoded, bytes: usize) {
        let part = self.aggregator.part(id);
        part.reducing -= 1;
        let debt = Debt::Assembly { pieces: bytes, whole: self.setup.chunk_bytes(id.dataset) };
        part.ready.push_back((cut.chunk, encoded, debt));
        self.advance(id);
    }

    pub(super) fn take_seal(&mut self, layout: Layout, id: PartId, cells: usize, discards: bool) {
        let part = self.aggregator.open(layout, id);
        (part.expected, part.discards) = (Some(cells), discards);
        self.advance(id);
    }

    fn settle(&mut self, debt: Debt) {
        match debt {
            Debt::Source { rank, bytes, sent } => {
                self.words.push((rank, Word::Freed { bytes, sent, rate: self.aggregator.rate() }));
            }
            Debt::Assembly { pieces, whole } => {
                self.aggregator.held -= pieces;
                self.aggregator.draining -= pieces;
                self.reducers.unwritten -= whole;
            }
        }
    }

    /// Starts whatever a part is ready for.
    fn advance(&mut self, id: PartId) {
        let part = self.aggregator.part(id);
        let has_all = part.expected == Some(part.cells);
        // The last chunk of a record, and those with holes.
        let unfinished: Vec<_> = part.gathering.keys().take_while(|_| has_all).copied().collect();
        unfinished.into_iter().for_each(|chunk| self.complete(id, chunk));

        if self.aggregator.part(id).discards {
            let dropped = std::mem::take(&mut self.aggregator.part(id).ready);
            dropped.into_iter().for_each(|(.., debt)| self.settle(debt));
        }
        let part = self.aggregator.part(id);
        if part.is_writing {
            return;
        }
        if !part.ready.is_empty() {
            self.write(id);
        } else if has_all && part.reducing == 0 {
            let Part { shard, discards, tally, .. } =
                self.aggregator.parts.remove(&id).expect("it is there");
            let close = move |_: &Tools| {
                let (began, shard) = (Instant::now(), shard.filter(|_| !discards));
                shard.map_or(Ok(()), Shard::close).map_err(failed)?;
                Ok((began, Instant::now()))
            };
            self.spawn(Lane::Disk, close, move |post, time| {
                post.measure(0, time, !discards);
                post.words.push((HEAD, Word::Closed { part: id, tally }));
                Ok(())
            });
        }
    }

    fn write(&mut self, id: PartId) {
        let part = self.aggregator.part(id);
        let chunks: Vec<_> = part.ready.drain(..part.ready.len().min(CHUNKS_IN_A_WRITE)).collect();
        for (_, encoded, _) in &chunks {
            part.tally.stored += encoded.len() as u64;
            *part.tally.codecs.entry(encoded.codec.to_string()).or_default() += 1;
        }
        let (layout, shard) = (part.layout, part.shard.take());
        part.is_writing = true;

        // Steps with two layouts may be written at once, and together must keep the rate limit.
        let writers =
            self.aggregator.parts.values().map(|part| part.layout.writers).max().unwrap_or(1);
        let write = move |tools: &Tools| {
            let (setup, began) = (&tools.setup, Instant::now());
            let (grid, sides) = (&setup.grids[id.dataset], setup.shard(layout, id.dataset));
            let open = || {
                let (shard, chunks) = (grid.trimmed(id.shard), grid.trimmed(sides));
                tools
                    .store
                    .open(id.step, &imbrex_store::Part { dataset: id.dataset, shard, chunks })
            };
            let mut shard = shard.map_or_else(open, Ok).map_err(failed)?;
            let limit = setup.rate_limit.filter(|_| !tools.is_simulated);
            let rate = limit.map(|limit| limit / writers as f64);
            let (mut bytes, mut debts) = (0, Vec::new());
            for (chunk, encoded, debt) in chunks {
                let within = grid.trimmed(from_fn(|axis| chunk[axis] % sides[axis]));
                tools
                    .disk
                    .pass(encoded.len(), rate, || shard.put(&within, &encoded).map_err(failed))?;
                bytes += encoded.len();
                debts.push(debt);
            }
            Ok((shard, bytes, debts, (began, Instant::now())))
        };
        self.spawn(Lane::Disk, write, move |post, (shard, bytes, debts, time)| {
            post.measure(bytes, time, false);
            debts.into_iter().for_each(|debt| post.settle(debt));
            let part = post.aggregator.part(id);
            (part.shard, part.is_writing) = (Some(shard), false);
            post.advance(id);
            Ok(())
        });
    }

    fn measure(&mut self, bytes: usize, time: (Instant, Instant), is_synced: bool) {
        if !self.tools.is_simulated {
            self.aggregator.meter.add(bytes, time, is_synced);
        }
    }
}
