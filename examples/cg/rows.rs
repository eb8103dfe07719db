//! One block's rows of the matrix, and the arithmetic that every mode uses.

use crate::system::Entry;
use imbrex::{Buf, Team};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;

/// A division of the rows into consecutive blocks, none of them empty.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Cut {
    pub(crate) rows: u32,
    pub(crate) blocks: u32,
}

impl Cut {
    /// The default depends on the matrix alone, so that sums round alike on every layout.
    pub(crate) fn new(rows: u32, blocks: Option<u32>) -> Self {
        let usual = (rows >> 17).max(16).min(rows.div_ceil(256));
        Self { rows, blocks: blocks.unwrap_or(usual).min(rows) }
    }

    pub(crate) fn rows_of(self, block: usize) -> Range<u32> {
        let start = |block| (block as u64 * u64::from(self.rows)).div_ceil(self.blocks.into());
        start(block) as u32..start(block + 1) as u32
    }

    fn block_of(self, row: u32) -> usize {
        (u64::from(row) * u64::from(self.blocks) / u64::from(self.rows)) as usize
    }
}

/// Another block, with rows that this one's entries refer to.
pub(crate) struct Neighbour {
    pub(crate) block: usize,
    /// Where its values go in this block's vector.
    pub(crate) halo: Range<usize>,
    /// The rows of this block whose values it needs.
    needs: Vec<usize>,
}

impl Neighbour {
    /// What it needs of `vector`.
    pub(crate) fn pick(&self, vector: &[f64]) -> Buf<f64> {
        self.needs.iter().map(|&row| vector[row]).collect()
    }
}

/// Compressed rows. They multiply a vector that has the block's own elements and then its halos.
pub(crate) struct Rows {
    starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<f64>,
    /// The runs of rows that need no halo.
    pub(crate) interior: Vec<Range<usize>>,
    /// The runs of all other rows.
    pub(crate) boundary: Vec<Range<usize>>,
    /// In rising order.
    pub(crate) neighbours: Vec<Neighbour>,
    /// The length of the vector, halos included.
    pub(crate) width: usize,
}

impl Rows {
    /// The matrix's pattern is symmetric, so a block's own entries also tell what others need of it.
    pub(crate) fn new(entries: &[Entry], cut: Cut, block: usize) -> Self {
        let own = cut.rows_of(block);
        let (mut foreign, mut on_boundary) = (Vec::new(), vec![false; own.len()]);
        let mut needs = BTreeMap::<usize, Vec<usize>>::new();
        for &(row, column, _) in entries.iter().filter(|entry| !own.contains(&entry.1)) {
            let row = (row - own.start) as usize;
            foreign.push(column);
            on_boundary[row] = true;
            needs.entry(cut.block_of(column)).or_default().push(row);
        }
        foreign.sort_unstable();
        foreign.dedup();
        let place = |column: u32| own.len() + foreign.partition_point(|&other| other < column);

        let neighbours = needs.into_iter().map(|(block, mut needs)| {
            needs.dedup();
            let theirs = cut.rows_of(block);
            Neighbour { block, halo: place(theirs.start)..place(theirs.end), needs }
        });
        let columns = entries.iter().map(|&(_, column, _)| match own.contains(&column) {
            true => column - own.start,
            false => place(column) as u32,
        });
        // Every row has at least its diagonal.
        let mut starts = vec![0];
        for row in entries.chunk_by(|a, b| a.0 == b.0) {
            starts.push(starts[starts.len() - 1] + row.len());
        }
        let (mut interior, mut boundary, mut row) = (Vec::new(), Vec::new(), 0);
        for run in on_boundary.chunk_by(bool::eq) {
            if run[0] { &mut boundary } else { &mut interior }.push(row..row + run.len());
            row += run.len();
        }
        Self {
            starts,
            columns: columns.collect(),
            values: entries.iter().map(|entry| entry.2).collect(),
            interior,
            boundary,
            neighbours: neighbours.collect(),
            width: own.len() + foreign.len(),
        }
    }

    /// Sets the rows of `product` that are in `runs`.
    pub(crate) fn multiply(
        &self,
        runs: &[Range<usize>],
        vector: &[f64],
        product: &mut [f64],
        team: &Team,
    ) {
        for run in runs {
            team.for_rows(&mut product[run.clone()], 1, |first, some| {
                self.multiply_from(run.start + first, vector, some);
            });
        }
    }

    // Out of line, so that every mode runs the same machine code and their times compare.
    #[inline(never)]
    fn multiply_from(&self, first: usize, vector: &[f64], product: &mut [f64]) {
        for (sum, ends) in product.iter_mut().zip(self.starts[first..].windows(2)) {
            let row = self.columns[ends[0]..ends[1]].iter().zip(&self.values[ends[0]..ends[1]]);
            *sum = row.map(|(&column, value)| value * vector[column as usize]).sum();
        }
    }
}

/// The dot product of two slices of one length.
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    // Several sums at once, so that no addition waits for the one before.
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    a_rest.iter().zip(b_rest).map(|(a, b)| a * b).chain(sums).sum()
}
