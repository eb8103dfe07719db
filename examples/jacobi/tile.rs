//! A rectangle of cells inside a ring of its neighbours' cells.

use imbrex::{Buf, Face, Team};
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

pub(crate) struct Tile {
    /// Row by row, ring included.
    pub(crate) cells: Vec<f64>,
    next: Vec<f64>,
    pub(crate) stride: usize,
}

impl Tile {
    pub(crate) fn new(Start { rows, cols, cells }: Start) -> Self {
        let mut values = Vec::with_capacity(rows.len() * cols.len());
        match cells {
            Some(cells) => values.extend_from_slice(&cells),
            None => rows.for_each(|i| values.extend(cols.clone().map(|j| jacobi::initial(i, j)))),
        }
        Self { next: values.clone(), cells: values, stride: cols.len() }
    }

    /// The cells from the first to the last of the line that lies `depth` in from `face`.
    fn line(&self, face: Face, depth: usize) -> Range<usize> {
        let (stride, len) = (self.stride, self.cells.len());
        let row = |start| start + 1..start + stride - 1;
        let column = |j| stride + j..len - 2 * stride + j + 1;
        match face {
            Face::North => row(depth * stride),
            Face::South => row(len - (depth + 1) * stride),
            Face::West => column(depth),
            _ => column(stride - 1 - depth),
        }
    }

    /// The outermost inner cells on one side.
    pub(crate) fn edge(&self, face: Face) -> Buf<f64> {
        let line = &self.cells[self.line(face, 1)];
        match face.axis() {
            0 => line.into(),
            _ => Buf::from_fn(line.len().div_ceil(self.stride), |i| line[i * self.stride]),
        }
    }

    pub(crate) fn set_halo(&mut self, face: Face, halo: &[f64]) {
        let line = self.line(face, 0);
        let line = &mut self.cells[line];
        match face.axis() {
            0 => line.copy_from_slice(halo),
            _ => halo.iter().enumerate().for_each(|(i, &value)| line[i * self.stride] = value),
        }
    }

    /// Takes one step, spread over `team`. If told to `measure`, returns the largest change.
    pub(crate) fn relax(&mut self, team: &Team, measure: bool) -> f64 {
        let (cells, stride) = (&self.cells, self.stride);
        let inner_rows = &mut self.next[stride..cells.len() - stride];
        let relax = |first, rows: &mut [f64]| jacobi::relax(cells, stride, first, rows, measure);
        let change = team.max_rows(inner_rows, stride, relax);
        std::mem::swap(&mut self.cells, &mut self.next);
        change
    }
}
