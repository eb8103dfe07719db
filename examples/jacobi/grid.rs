//! Cutting the grid into blocks, and collecting what they computed.

use crate::simulation::{Block, Limits};
use crate::tile::Start;
use imbrex::{Array, Buf, Cx, Handle, Index, Kind, Result, Runtime, Shape, kind};
use imbrex_kit::jacobi;
use imbrex_kit::npy::Field;
use serde::{Deserialize, Serialize};
use std::ops::Range;

pub(crate) fn block_kind() -> Kind<Block> {
    kind::<Block>("block", 1)
        .steps()
        .portable()
        .handles::<Summarise>()
        .handles::<CopyCells>()
        .handles::<Converged>()
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Summarise;

#[derive(Serialize, Deserialize)]
pub(crate) struct CopyCells;

#[derive(Serialize, Deserialize)]
pub(crate) struct Converged;

impl Handle<Converged> for Block {
    type Reply = bool;

    fn handle(&mut self, _: Converged, _: &Cx<Self>) -> Result<bool> {
        Ok(self.converged)
    }
}

impl Handle<Summarise> for Block {
    /// The checksum, and the number of steps taken.
    type Reply = (u64, u64);

    fn handle(&mut self, _: Summarise, cx: &Cx<Self>) -> Result<(u64, u64)> {
        Ok((jacobi::checksum(jacobi::inner(&self.tile.cells, self.tile.stride)), cx.step()))
    }
}

impl Handle<CopyCells> for Block {
    type Reply = Buf<f64>;

    fn handle(&mut self, _: CopyCells, _: &Cx<Self>) -> Result<Buf<f64>> {
        Ok(self.tile.cells.clone())
    }
}

/// A grid of `inner` rows and columns within its ring, cut into `blocks`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cut {
    inner: [usize; 2],
    pub(crate) blocks: [usize; 2],
}

impl Cut {
    /// The inner cells, for output. A block of a handy size is a chunk, which saves assembling it.
    #[allow(dead_code, reason = "some benches include this file and write nothing")]
    pub(crate) fn mesh(self) -> imbrex::io::Mesh<f64, 2> {
        let (mesh, block) =
            (imbrex::io::Mesh::new(self.inner), [0, 1].map(|k| self.inner[k] / self.blocks[k]));
        let is_even = (0..2).all(|k| self.inner[k].is_multiple_of(self.blocks[k]));
        if is_even && (1 << 14..1 << 19).contains(&(block[0] * block[1])) {
            mesh.chunks(block)
        } else {
            mesh
        }
    }

    /// A side with fewer than `blocks` cells gets a block for each.
    pub(crate) fn new(inner: [usize; 2], blocks: usize) -> Self {
        Self { inner, blocks: inner.map(|cells| cells.min(blocks)) }
    }

    /// About how much memory the blocks take: two copies of each tile, and the actor.
    pub(crate) fn bytes(&self) -> f64 {
        let side = |axis: usize| self.inner[axis] as f64 + 2.0 * self.blocks[axis] as f64;
        16.0 * side(0) * side(1) + 2000.0 * self.blocks[0] as f64 * self.blocks[1] as f64
    }

    /// The rows and the columns of a block, ring included.
    fn ranges(&self, block: Index) -> [Range<usize>; 2] {
        [0, 1].map(|axis| {
            let inner =
                jacobi::split(self.inner[axis], self.blocks[axis], block.coords::<2>()[axis]);
            inner.start..inner.end + 2
        })
    }

    /// Builds the blocks, from `field` or else from the standard starting values.
    pub(crate) fn spawn(
        &self,
        rt: &Runtime,
        field: Option<&Field>,
        limits: Limits,
    ) -> Result<Array<Block>> {
        rt.spawn_with("u", Shape::grid(self.blocks), |block| {
            let [rows, cols] = self.ranges(block);
            let cells = field.map(|field| {
                let at =
                    |k| (rows.start + k / cols.len()) * field.cols + cols.start + k % cols.len();
                Buf::from_fn(rows.len() * cols.len(), |k| field.data[at(k)])
            });
            (Start { rows, cols, cells }, limits)
        })
    }

    /// Overwrites the inner cells of `field` with those of the blocks.
    pub(crate) fn collect(
        &self,
        rt: &Runtime,
        blocks: Array<Block>,
        field: &mut Field,
    ) -> Result<()> {
        for (block, cells) in Shape::grid(self.blocks).indices().zip(rt.gather(blocks, CopyCells)?)
        {
            let [rows, cols] = self.ranges(block);
            for (i, row) in rows.clone().zip(cells.chunks(cols.len())).skip(1).take(rows.len() - 2)
            {
                let inner = &row[1..row.len() - 1];
                field.data[i * field.cols + cols.start + 1..][..inner.len()].copy_from_slice(inner);
            }
        }
        Ok(())
    }
}

/// The checksum of the whole grid, and the number of steps taken.
pub(crate) fn summarise(rt: &Runtime, blocks: Array<Block>) -> Result<(u64, u64)> {
    let parts = rt.gather(blocks, Summarise)?;
    Ok((parts.iter().fold(0, |sum, part| part.0.wrapping_add(sum)), parts[0].1))
}
