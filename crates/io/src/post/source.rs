//! Staged data, from its offer until its aggregator has freed it.

use super::reduce::{Chunk, Origin};
use super::{Amount, Cargo, End, HEAD, Post, Word};
use crate::grid::{Cut, volume};
use crate::setup::Layout;
use imbrex_codec::{Codec, encode};
use imbrex_core::Bytes;
use imbrex_runtime::Result;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};

const WIDEST_WINDOW: usize = 64 << 20;

/// A copy of some of an actor's data.
pub(crate) enum Staged {
    Cells(Vec<(Cut, Bytes)>),
    /// A column for each record.
    Particles {
        count: usize,
        columns: Vec<Bytes>,
        end: Option<End>,
    },
}

#[derive(Default)]
pub(super) struct Source {
    /// By ticket: the step, the topic and the data.
    offered: FxHashMap<u64, (u64, usize, Staged)>,
    tickets: u64,
    /// By aggregator.
    outlets: BTreeMap<usize, Outlet>,
    /// How many words wait in all outlets.
    pub(super) held_back: usize,
    /// The bytes per second of the last aggregator that said.
    pub(super) rate: Option<f64>,
}

#[derive(Default)]
struct Outlet {
    /// With the bytes that each carries.
    waiting: VecDeque<(usize, Word)>,
    unfreed: usize,
}

impl Post {
    /// Takes data that has been admitted.
    pub(crate) fn offer(&mut self, step: u64, topic: usize, staged: Staged) -> Result<()> {
        let amount = match &staged {
            Staged::Cells(cuts) => {
                Amount::Cells(cuts.iter().map(|(cut, _)| (cut.chunk, volume(cut.shape))).collect())
            }
            &Staged::Particles { count, end, .. } => Amount::Particles { count, end },
        };
        self.source.tickets += 1;
        let ticket = self.source.tickets;
        self.source.offered.insert(ticket, (step, topic, staged));
        self.words.push((HEAD, Word::Offer { step, topic, ticket, amount }));
        Ok(())
    }

    pub(super) fn take_grant(&mut self, ticket: u64, terms: Option<(Layout, usize)>) {
        let (step, topic, staged) = self.source.offered.remove(&ticket).expect("it was offered");
        let Some((layout, first)) = terms else {
            self.backlog.skip(step);
            return self.backlog.release(match staged {
                Staged::Cells(cuts) => cuts.iter().map(|(_, bytes)| bytes.len()).sum(),
                Staged::Particles { columns, .. } => columns.iter().map(|bytes| bytes.len()).sum(),
            });
        };
        let datasets = self.setup.topics[topic].datasets.clone();
        match staged {
            Staged::Cells(cuts) => {
                cuts.into_iter()
                    .for_each(|(cut, bytes)| self.route(layout, datasets.start, cut, bytes));
            }
            Staged::Particles { count, columns, .. } => {
                for (dataset, column) in datasets.zip(columns) {
                    let (grid, size) = (self.setup.grids[dataset], self.setup.size(dataset));
                    for cut in grid.cut([0, 0, first], [1, 1, count]) {
                        let start = (grid.corner(&cut)[2] - first) * size;
                        let mut bytes = if start == 0 {
                            column.clone()
                        } else {
                            Bytes::copy_of(&column[start..])
                        };
                        bytes.truncate(cut.shape[2] * size);
                        self.route(layout, dataset, cut, bytes);
                    }
                }
            }
        }
    }

    fn route(&mut self, layout: Layout, dataset: usize, cut: Cut, bytes: Bytes) {
        let is_whole = volume(cut.shape) == self.setup.grids[dataset].inside(cut.chunk);
        let about = &self.setup.description.datasets[dataset];
        // A chunk that needs no work need not wake a thread.
        let stored = (about.codec == Codec::None && cut.shape == self.setup.grids[dataset].chunk)
            .then(|| encode(Codec::None, about.framing, about.element, &cut.shape, bytes.clone()));
        if let Some(Ok(encoded)) = stored {
            self.ship(layout, dataset, cut, Cargo::Reduced(encoded));
        } else if is_whole && !self.setup.is_group {
            let pieces = vec![(cut, bytes.into())];
            self.reducers.add(Chunk { layout, dataset, pieces, origin: Origin::Source });
        } else {
            self.ship(layout, dataset, cut, Cargo::Raw(bytes));
        }
    }

    pub(super) fn ship(&mut self, layout: Layout, dataset: usize, cut: Cut, cargo: Cargo) {
        let to = self.paths.aggregator(
            &self.setup,
            layout,
            self.setup.part_of(layout, dataset, cut.chunk),
        );
        let bytes = match &cargo {
            Cargo::Raw(bytes) => bytes.len(),
            Cargo::Reduced(encoded) => encoded.len(),
        };
        let outlet = self.source.outlets.entry(to).or_default();
        outlet.waiting.push_back((bytes, Word::Data { layout, dataset, cut, cargo }));
        self.source.held_back += 1;
        self.pour(to);
    }

    /// Sends what the window allows. The windows of all ranks add up to half an aggregator's backlog.
    fn pour(&mut self, to: usize) {
        let window = (self.setup.backlog / 2 / self.setup.ranks).min(WIDEST_WINDOW);
        let Outlet { waiting, unfreed } = self.source.outlets.get_mut(&to).expect("it was used");
        while waiting.front().is_some_and(|(bytes, _)| *unfreed == 0 || *unfreed + bytes <= window)
        {
            let (bytes, word) = waiting.pop_front().expect("it has a front");
            *unfreed += bytes;
            self.source.held_back -= 1;
            self.words.push(self.paths.address(self.tools.rank, to, bytes, word));
        }
    }

    pub(super) fn take_freed(
        &mut self,
        from: usize,
        (bytes, sent): (usize, usize),
        rate: Option<f64>,
    ) {
        self.source.outlets.get_mut(&from).expect("it was used").unfreed -= sent;
        self.source.rate = rate.or(self.source.rate);
        self.backlog.release(bytes);
        self.pour(from);
    }
}
