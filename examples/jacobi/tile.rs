//! A rectangle of cells inside a ring of its neighbours' cells.

use imbrex::{Buf, Face, Site, Team, io};
use imbrex_kit::jacobi;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Which rows and columns of the grid a tile has, ring included, and their values if they are not
/// the standard ones.
#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    pub(crate) rows: Range<usize>,
    pub(crate) cols: Range<usize>,
    pub(crate) cells: Option<Buf<f64>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tile {
    /// Row by row, ring included. A checkpoint shares a `Buf` and does not copy it.
    pub(crate) cells: Buf<f64>,
    /// Where a step writes. It is neither saved nor moved.
    #[serde(skip)]
    next: Buf<f64>,
    rows: usize,
    pub(crate) stride: usize,
}

impl Tile {
    pub(crate) fn new(Start { rows, cols, cells }: Start) -> Self {
        let cells = cells.unwrap_or_else(|| {
            let mut cells = Buf::zeroed(rows.len() * cols.len());
            for (row, i) in cells.chunks_mut(cols.len()).zip(rows.clone()) {
                row.iter_mut()
                    .zip(cols.clone())
                    .for_each(|(cell, j)| *cell = jacobi::initial(i, j));
            }
            cells
        });
        let mut tile = Self { cells, next: Buf::default(), rows: rows.len(), stride: cols.len() };
        tile.make_next();
        tile
    }

    /// Makes `next` a copy of the cells, since no step writes the grid's fixed ring.
    pub(crate) fn make_next(&mut self) {
        self.next = self.cells[..].into();
    }

    /// The row, or the column, that lies `depth` in from `face`.
    fn line(&self, face: Face, depth: usize) -> usize {
        let last = [self.rows, self.stride][face.axis()] - 1;
        if face.sign() < 0 { depth } else { last - depth }
    }

    /// The outermost inner cells on one side.
    pub(crate) fn edge(&self, face: Face) -> Buf<f64> {
        let (line, stride) = (self.line(face, 1), self.stride);
        if face.axis() == 0 {
            return self.cells[line * stride..][1..stride - 1].into();
        }
        let mut edge = Buf::zeroed(self.rows - 2);
        for (cell, row) in edge.iter_mut().zip(self.cells[stride..].chunks_exact(stride)) {
            *cell = row[line];
        }
        edge
    }

    pub(crate) fn set_halo(&mut self, face: Face, halo: &[f64]) {
        let (line, stride) = (self.line(face, 0), self.stride);
        if face.axis() == 0 {
            return self.cells[line * stride..][1..stride - 1].copy_from_slice(halo);
        }
        for (row, &value) in self.cells[stride..].chunks_exact_mut(stride).zip(halo) {
            row[line] = value;
        }
    }

    /// The inner cells, and where they lie in a grid that has `whole` rows and columns of them.
    pub(crate) fn inner(&self, site: &Site, whole: [usize; 2]) -> io::Block<'_, f64, 2> {
        let (blocks, block) = (site.shape().sizes::<2>(), site.index().coords::<2>());
        let first = [0, 1].map(|axis| jacobi::split(whole[axis], blocks[axis], block[axis]).start);
        let (cells, stride) = (&self.cells[self.stride + 1..], self.stride);
        io::Block::new(first, [self.rows - 2, stride - 2], cells).strides([stride, 1])
    }

    /// Takes one step, spread over `team`. If told to `measure`, returns the largest change.
    pub(crate) fn relax(&mut self, team: &Team, measure: bool) -> f64 {
        let (cells, stride) = (&self.cells[..], self.stride);
        let inner_rows = &mut self.next[stride..cells.len() - stride];
        let relax = |first, rows: &mut [f64]| jacobi::relax(cells, stride, first, rows, measure);
        let change = team.max_rows(inner_rows, stride, relax);
        std::mem::swap(&mut self.cells, &mut self.next);
        change
    }
}
