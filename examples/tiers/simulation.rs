//! The simulation: a ring of cells, each of which looks its next value up in a table.
//!
//! It has three arrays. `field` is streamed through, `table` is read at random, and `scratch` lives
//! only while a block is smoothed. A plan finds them by those names, so nothing here changes when
//! they go to other tiers.

use imbrex::memory::{Placement, Tiered};
use imbrex::{Actor, Array, Cx, Error, Face, Flow, Handle, Kind, Port, Result, Runtime, Shape};
use imbrex::{Site, Step, kind};
use imbrex_kit::bench::mix;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const EDGE: Port<f64, Face> = Port::new("edge");

/// The field is smoothed once in this many steps.
const SMOOTH_EVERY: u64 = 4;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Problem {
    pub(crate) blocks: usize,
    /// In each block's field.
    pub(crate) cells: usize,
    /// In each block's table.
    pub(crate) entries: usize,
    pub(crate) steps: u64,
    /// Where the arrays go, unless a plan says otherwise.
    pub(crate) placement: Placement,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Block {
    problem: Problem,
    field: Tiered<f64>,
    table: Tiered<f64>,
    /// The bytes that the last scratch array had in each tier.
    scratch_lay: Vec<(String, u64)>,
}

impl Actor for Block {
    type Init = Problem;

    fn new(problem: Problem, site: &Site) -> Result<Self> {
        let [block] = site.index().coords();
        let noise = |name, len: usize, seed: u64| {
            let value =
                |i| (mix(seed ^ (block * len + i) as u64) >> 40) as f64 / f64::from(1 << 24);
            Tiered::from_fn(name, len, problem.placement.clone(), value).map_err(Error::usage)
        };
        let field = noise("field", problem.cells, 0)?;
        let table = noise("table", problem.entries, u64::MAX)?;
        Ok(Self { problem, field, table, scratch_lay: Vec::new() })
    }
}

impl Step for Block {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let entries = self.table.len();
        for cell in self.field.iter_mut() {
            let entry = mix(cell.to_bits()) as usize % entries;
            *cell = 0.75 * *cell + 0.25 * self.table[entry];
        }

        if cx.step().is_multiple_of(SMOOTH_EVERY) {
            for (face, neighbour) in cx.faces() {
                let edge = if face.sign() < 0 { 0 } else { self.field.len() - 1 };
                cx.send(neighbour, EDGE, face.opposite(), self.field[edge]);
            }
            let mut halo = [0.0; 2];
            for (face, _) in cx.faces() {
                halo[usize::from(face.sign() > 0)] = cx.recv(EDGE, face).await?;
            }
            self.smooth(halo)?;
        }
        Ok(if cx.step() + 1 < self.problem.steps { Flow::Continue } else { Flow::Done })
    }
}

impl Block {
    /// Mixes each cell with the two beside it. `left` and `right` are the neighbours' edges.
    fn smooth(&mut self, [left, right]: [f64; 2]) -> Result<()> {
        let (cells, placement) = (self.field.len(), self.problem.placement.clone());
        let mut scratch =
            Tiered::<f64>::zeroed("scratch", cells + 2, placement).map_err(Error::new)?;
        scratch[0] = left;
        scratch[1..cells + 1].copy_from_slice(&self.field[..]);
        scratch[cells + 1] = right;
        for (cell, old) in self.field.iter_mut().zip(scratch[..].windows(3)) {
            *cell = 0.5 * old[1] + 0.25 * (old[0] + old[2]);
        }
        self.scratch_lay = scratch.location().tiers;
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Summarise;

impl Handle<Summarise> for Block {
    /// The field's checksum, and the bytes in each tier of the field, the table and the scratch.
    type Reply = (u64, [Vec<(String, u64)>; 3]);

    fn handle(&mut self, _: Summarise, _: &Cx<Self>) -> Result<Self::Reply> {
        let checksum = imbrex_kit::jacobi::checksum(self.field.iter());
        let [field, table] = [&self.field, &self.table].map(|array| array.location().tiers);
        Ok((checksum, [field, table, self.scratch_lay.clone()]))
    }
}

pub(crate) fn block_kind() -> Kind<Block> {
    kind::<Block>("block", 1).steps().portable().handles::<Summarise>()
}

impl Problem {
    pub(crate) fn spawn(&self, rt: &Runtime) -> Result<Array<Block>> {
        rt.spawn("blocks", Shape::grid([self.blocks]).periodic(), self.clone())
    }
}

#[derive(Default)]
pub(crate) struct Summary {
    /// The wrapping sum of the cells' bit patterns.
    pub(crate) checksum: u64,
    /// The bytes of each array in each tier, summed over the blocks.
    pub(crate) arrays: BTreeMap<&'static str, BTreeMap<String, u64>>,
}

pub(crate) fn summarise(rt: &Runtime, blocks: Array<Block>) -> Result<Summary> {
    let mut summary = Summary::default();
    for (checksum, arrays) in rt.gather(blocks, Summarise)? {
        summary.checksum = summary.checksum.wrapping_add(checksum);
        for (name, tiers) in ["field", "table", "scratch"].into_iter().zip(arrays) {
            for (tier, bytes) in tiers {
                *summary.arrays.entry(name).or_default().entry(tier).or_default() += bytes;
            }
        }
    }
    Ok(summary)
}
