//! The updates and the table, which every contender shares.

use imbrex_kit::bench::mix;
use std::ops::Range;

/// A rank's part of the table fits in its cache, so that messages set the pace and memory does not.
const CELLS: usize = 1 << 15;

/// An index into the whole table, and a value to add there.
pub(super) type Update = [u64; 2];

/// These updates of `rank`'s seeded stream, each with the rank that it is for.
#[inline]
pub(super) fn updates(
    rank: usize,
    ranks: usize,
    numbers: Range<u64>,
) -> impl Iterator<Item = (usize, Update)> {
    let (seed, cells) = ((rank as u64) << 40, (ranks * CELLS) as u64);
    numbers.map(move |number| {
        let value = mix(seed + number);
        let index = ((value >> 32) * cells) >> 32;
        (index as usize / CELLS, [index, value])
    })
}

/// One rank's part of the table.
pub(super) struct Part {
    first: u64,
    cells: Box<[u64; CELLS]>,
}

impl Part {
    pub(super) fn new(rank: usize) -> Self {
        Self { first: (rank * CELLS) as u64, cells: Box::new([0; CELLS]) }
    }

    #[inline]
    pub(super) fn apply(&mut self, [index, value]: Update) {
        let cell = &mut self.cells[index as usize % CELLS];
        *cell = cell.wrapping_add(value);
    }

    /// Clears the cells. The wrapping sum of the parts' checksums is that of the table.
    pub(super) fn take_checksum(&mut self) -> u64 {
        let cells = (self.first..).zip(self.cells.iter_mut());
        weigh(cells.map(|(index, cell)| [index, std::mem::take(cell)]))
    }
}

/// The table's checksum after `count` updates from each rank, found with no table and no message.
pub(super) fn expected(ranks: usize, count: u64) -> u64 {
    weigh((0..ranks).flat_map(|rank| updates(rank, ranks, 0..count)).map(|(_, update)| update))
}

fn weigh(values: impl Iterator<Item = Update>) -> u64 {
    values.fold(0, |sum, [index, value]| sum.wrapping_add(value.wrapping_mul(2 * index + 1)))
}
