//! One run of the `jacobi` example's actors on in-process ranks.

use crate::common::{self, Timed};
use crate::grid::{self, Cut};
use crate::simulation::{Block, Limits};
use crate::tile::Start;
use imbrex::{Array, Builder, Result, Runtime, Shape};
use imbrex_kit::jacobi;
use std::time::Instant;

/// How the grid is shared out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Parts {
    /// This many blocks along each side.
    Blocks(usize),
    /// One slab of rows per core, which trades halos and then computes. Its core has nothing else
    /// to do meanwhile, so this is a bulk-synchronous program, without the cost of a barrier.
    Slabs,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Job {
    pub(crate) size: usize,
    pub(crate) parts: Parts,
    pub(crate) ranks: usize,
    pub(crate) spread: usize,
    pub(crate) policy: &'static str,
}

pub(crate) struct Outcome {
    pub(crate) step_seconds: f64,
    pub(crate) checksum: u64,
}

impl Timed for Outcome {
    fn seconds(&self) -> f64 {
        self.step_seconds
    }
}

/// The cores that every job uses: an equal number for each of two ranks.
pub(crate) fn cores() -> usize {
    (common::cores() / 2).max(1) * 2
}

impl Job {
    /// The bulk-synchronous baseline.
    pub(crate) fn slabs(size: usize) -> Self {
        Self { size, parts: Parts::Slabs, ranks: 2, spread: 1, policy: "remote-first" }
    }

    /// At least `per_core` blocks for each core. There is an even number along a side, so that the
    /// two ranks meet along one row of cells, as the slabs do.
    pub(crate) fn blocks(size: usize, per_core: usize) -> Self {
        let side = ((per_core * cores()) as f64).sqrt().ceil() as usize;
        Self { parts: Parts::Blocks(side.next_multiple_of(2).min(size)), ..Self::slabs(size) }
    }

    pub(crate) fn actors(&self) -> usize {
        match self.parts {
            Parts::Blocks(side) => side * side,
            Parts::Slabs => cores(),
        }
    }

    pub(crate) fn blocks_per_core(&self) -> f64 {
        self.actors() as f64 / cores() as f64
    }

    /// Takes `steps` steps on a link that needs `halo_seconds` to carry a row of cells.
    pub(crate) fn run(&self, halo_seconds: f64, steps: u64) -> Result<Outcome> {
        let rate = (self.size * size_of::<f64>()) as f64 / halo_seconds;
        let link = if rate.is_finite() { format!("bandwidth={rate:.0}B/s") } else { "none".into() };
        let builder = Builder::new()
            .register(grid::block_kind())
            .ranks(self.ranks)
            .workers(cores() / self.ranks / self.spread)
            .spread(self.spread)
            .policy(self.policy)
            .link(&link);
        let outcome = builder.drive(|rt| {
            let blocks = self.spawn(rt, Limits { steps, tolerance: None })?;
            let began = Instant::now();
            rt.run()?;
            let step_seconds = began.elapsed().as_secs_f64() / steps as f64;
            Ok(Outcome { step_seconds, checksum: grid::summarise(rt, blocks)?.0 })
        })?;
        outcome.ok_or_else(|| imbrex::Error::usage("run this bench without a launcher"))
    }

    fn spawn(&self, rt: &Runtime, limits: Limits) -> Result<Array<Block>> {
        let (size, slabs) = (self.size, cores());
        match self.parts {
            Parts::Blocks(side) => Cut::new([size; 2], side).spawn(rt, None, limits),
            Parts::Slabs => rt.spawn_with("u", Shape::grid([slabs, 1]), |slab| {
                let rows = jacobi::split(size, slabs, slab.coords::<2>()[0]);
                (Start { rows: rows.start..rows.end + 2, cols: 0..size + 2, cells: None }, limits)
            }),
        }
    }
}
