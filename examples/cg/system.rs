//! Where the matrix comes from, and what is checked before solving.

use imbrex::{Buf, Error, Result};
use imbrex_kit::mtx::{self, Matrix};
use imbrex_kit::{InputError, memory};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::path::Path;

/// A row, a column and a value.
pub(crate) type Entry = (u32, u32, f64);

/// An entry may differ from its mirror image by this fraction of the diagonal, for rounding.
const ASYMMETRY: f64 = 1e-10;

/// A symmetric matrix with a positive diagonal. Where it has an entry, it has the mirror image.
pub(crate) enum System {
    Poisson {
        side: u32,
    },
    /// In order of row and then column, with no repeats.
    Listed {
        rows: u32,
        entries: Vec<Entry>,
    },
}

/// Some consecutive rows, on their way to an actor.
#[derive(Serialize, Deserialize)]
pub(crate) enum Part {
    /// The actor makes its own rows, so no rank holds the whole matrix.
    Poisson {
        side: u32,
        rows: Range<u32>,
    },
    Listed {
        places: Buf<[u32; 2]>,
        values: Buf<f64>,
    },
}

impl System {
    pub(crate) fn poisson(side: u32, ranks: usize) -> Result<Self> {
        // A row has seven columns and values, a start, and an element of four vectors.
        let bytes = f64::from(side).powi(3) * (7.0 * 12.0 + 8.0 + 4.0 * 8.0);
        memory::check(bytes, ranks, "lower --poisson").map_err(Error::usage)?;
        Ok(Self::Poisson { side })
    }

    pub(crate) fn read(path: &Path) -> Result<Self, InputError> {
        Self::of(mtx::read(path)?).map_err(|cause| InputError::new(path, cause))
    }

    fn of(Matrix { rows, cols, mut entries, complex }: Matrix) -> Result<Self, String> {
        if complex {
            return Err("the matrix is complex, and cg solves only real systems".into());
        } else if rows != cols {
            return Err(format!("the matrix is {rows}×{cols}, which is not square"));
        } else if rows == 0 {
            return Err("the matrix has no rows, so there is nothing to solve".into());
        }
        add_repeats(&mut entries);
        if let Some((i, j, _)) = entries.iter().find(|entry| !entry.2.is_finite()) {
            let (i, j) = (i + 1, j + 1);
            return Err(format!("the sum of the entries at ({i}, {j}) is not finite; scale them"));
        }
        let mirrors = missing_mirrors(&entries)?;
        let diagonal = |i| find(&entries, i, i).unwrap_or(0.0);
        if let Some(i) = (0..rows as u32).find(|&i| diagonal(i) <= 0.0) {
            return Err(format!(
                "the matrix is not positive definite, since its diagonal has {:?} in row {}; solve \
                 it by another method, such as MINRES",
                diagonal(i),
                i + 1
            ));
        }
        entries.extend(mirrors);
        add_repeats(&mut entries);
        Ok(Self::Listed { rows: rows as u32, entries })
    }

    pub(crate) fn rows(&self) -> u32 {
        match *self {
            Self::Poisson { side } => side.pow(3),
            Self::Listed { rows, .. } => rows,
        }
    }

    pub(crate) fn part(&self, rows: Range<u32>) -> Part {
        match self {
            &Self::Poisson { side } => Part::Poisson { side, rows },
            Self::Listed { entries, .. } => {
                let start = |row| entries.partition_point(|entry| entry.0 < row);
                let own = &entries[start(rows.start)..start(rows.end)];
                Part::Listed {
                    places: own.iter().map(|&(i, j, _)| [i, j]).collect(),
                    values: own.iter().map(|entry| entry.2).collect(),
                }
            }
        }
    }
}

impl Part {
    /// In order of row and then column.
    pub(crate) fn entries(self) -> Vec<Entry> {
        match self {
            Self::Poisson { side, rows } => rows.flat_map(|row| laplacian(side, row)).collect(),
            Self::Listed { places, values } => {
                places.iter().zip(values.iter()).map(|(&[i, j], &value)| (i, j, value)).collect()
            }
        }
    }
}

fn laplacian(side: u32, row: u32) -> impl Iterator<Item = Entry> {
    let along = move |stride: u32| row / stride % side;
    let below = [side * side, side, 1].into_iter().filter(move |&stride| along(stride) > 0);
    let above = [1, side, side * side].into_iter().filter(move |&stride| along(stride) + 1 < side);
    (below.map(move |stride| (row, row - stride, -1.0)))
        .chain([(row, row, 6.0)])
        .chain(above.map(move |stride| (row, row + stride, -1.0)))
}

/// Sorts the entries, and makes one of all that have the same place.
fn add_repeats(entries: &mut Vec<Entry>) {
    entries.sort_by_key(|&(i, j, _)| (i, j));
    entries.dedup_by(|next, kept| {
        let repeat = (next.0, next.1) == (kept.0, kept.1);
        if repeat {
            kept.2 += next.2;
        }
        repeat
    });
}

fn find(entries: &[Entry], i: u32, j: u32) -> Option<f64> {
    entries.binary_search_by_key(&(i, j), |&(i, j, _)| (i, j)).ok().map(|at| entries[at].2)
}

/// Checks that the matrix is symmetric, and returns the zeros that make its pattern so too.
fn missing_mirrors(entries: &[Entry]) -> Result<Vec<Entry>, String> {
    let root = |i| find(entries, i, i).map_or(0.0, |value| value.abs().sqrt());
    let mut zeros = Vec::new();
    for &(i, j, value) in entries {
        let mirror = find(entries, j, i).unwrap_or_else(|| {
            zeros.push((j, i, 0.0));
            0.0
        });
        if value != mirror && (value - mirror).abs() > ASYMMETRY * root(i) * root(j) {
            let (i, j) = (i + 1, j + 1);
            return Err(format!(
                "the matrix is not symmetric: ({i}, {j}) is {value:?} and ({j}, {i}) is \
                 {mirror:?}; if the file lists one triangle of a symmetric matrix, its banner must \
                 say symmetric"
            ));
        }
    }
    Ok(zeros)
}
