//! The five-point Jacobi relaxation, shared so that programs differ only in how they communicate.
//!
//! A *tile* is a row-major block of cells with a one-cell ring round it. Its `stride` is the
//! length of a row, ring included.

mod kernel;

use std::borrow::Borrow;
use std::ops::Range;

pub use kernel::relax;

use crate::npy::Field;

/// The starting value of the cell in row `i` and column `j`, counted from 0 with the ring.
#[inline]
pub fn initial(i: usize, j: usize) -> f64 {
    ((7 * i + 13 * j) % 101) as f64 / 101.0
}

/// The starting grid with `size` × `size` inner cells.
pub fn grid(size: usize) -> Field {
    let side = size + 2;
    let data = (0..side * side).map(|k| initial(k / side, k % side)).collect();
    Field { rows: side, cols: side, data }
}

/// The cells of a tile without its ring, row by row. `stride` is at least 2.
pub fn inner(tile: &[f64], stride: usize) -> impl Iterator<Item = &f64> {
    let rows = (tile.len() / stride).saturating_sub(2);
    tile.chunks_exact(stride).skip(1).take(rows).flat_map(move |row| &row[1..stride - 1])
}

/// The wrapping sum of the cells' bit patterns. The wrapping sum of parts is that of the whole.
pub fn checksum(cells: impl IntoIterator<Item = impl Borrow<f64>>) -> u64 {
    cells.into_iter().fold(0, |sum, cell| sum.wrapping_add(cell.borrow().to_bits()))
}

/// Part `k` of `0..len` cut into `parts` runs whose lengths differ by at most one, longest first.
///
/// # Panics
/// If `k` is not below `parts`.
pub fn split(len: usize, parts: usize, k: usize) -> Range<usize> {
    assert!(k < parts, "there is no part {k} among {parts}");
    let start = |k: usize| k * (len / parts) + k.min(len % parts);
    start(k)..start(k + 1)
}

/// Where [`serial`] stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    /// The steps taken.
    pub steps: u64,
    /// The largest change of a cell in the last step, infinite for NaN, or 0 after no step.
    pub change: f64,
}

/// The reference for tests: a plain loop that shares no code with [`relax`].
///
/// Takes `steps` steps, or stops after the first whose largest change is below `tolerance`.
pub fn serial(field: &mut Field, steps: u64, tolerance: Option<f64>) -> Outcome {
    let cols = field.cols;
    let mut new = field.data.clone();
    let mut outcome = Outcome { steps: 0, change: 0.0 };
    while outcome.steps < steps {
        let old = &field.data;
        let mut largest = 0.0_f64;
        for i in 1..field.rows.saturating_sub(1) {
            for j in 1..cols.saturating_sub(1) {
                let at = i * cols + j;
                new[at] = 0.25 * ((old[at - cols] + old[at + cols]) + (old[at - 1] + old[at + 1]));
                let change = (new[at] - old[at]).abs();
                largest = largest.max(if change.is_nan() { f64::INFINITY } else { change });
            }
        }
        std::mem::swap(&mut field.data, &mut new);
        outcome = Outcome { steps: outcome.steps + 1, change: largest };
        if tolerance.is_some_and(|tolerance| largest < tolerance) {
            break;
        }
    }
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reference_agrees_with_numpy() {
        let mut field = grid(37);
        assert_eq!(serial(&mut field, 25, None).steps, 25);
        assert_eq!(checksum(inner(&field.data, field.cols)), 0x8feb_65b9_b7a2_bb5f);
    }

    #[test]
    fn the_reference_stops_at_the_first_step_within_tolerance() {
        let stop = serial(&mut grid(8), 10_000, Some(1e-6));
        assert!(stop.change < 1e-6);
        assert!(serial(&mut grid(8), stop.steps - 1, None).change >= 1e-6);
    }

    #[test]
    fn parts_are_even_and_cover_the_whole() {
        for (len, parts) in [(0, 3), (2, 5), (10, 1), (10, 3), (12, 4)] {
            let runs: Vec<_> = (0..parts).map(|k| split(len, parts, k)).collect();
            assert!(runs.iter().cloned().flatten().eq(0..len));
            assert!(runs.iter().all(|run| run.len() - len / parts <= 1));
        }
    }
}
