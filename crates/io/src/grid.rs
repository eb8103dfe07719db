//! Chunks and shards. All has three axes here; a mesh with fewer has leading axes of length 1.

use serde::{Deserialize, Serialize};
use std::array::from_fn;

pub(crate) type Triple = [usize; 3];

/// A dataset cut into chunks. A particle record is one endless row.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Grid {
    pub(crate) shape: Triple,
    pub(crate) chunk: Triple,
    /// How many axes the user gave.
    pub(crate) axes: usize,
}

/// A box of cells inside one chunk.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Cut {
    pub(crate) chunk: Triple,
    /// Counted from the chunk's corner.
    pub(crate) origin: Triple,
    pub(crate) shape: Triple,
}

pub(crate) fn volume(shape: Triple) -> usize {
    shape.iter().product()
}

/// `values`, after as many of `lead` as make three.
pub(crate) fn padded(values: &[usize], lead: usize) -> Triple {
    from_fn(|axis| (axis + values.len()).checked_sub(3).map_or(lead, |axis| values[axis]))
}

/// A chunk of at most `cells`, found by halving the longest side. Such chunks waste little at the
/// mesh's edges, and line up with blocks that were made by halving too.
pub(crate) fn chunk_for(shape: Triple, cells: usize) -> Triple {
    let mut chunk = shape;
    while volume(chunk) > cells {
        let longest = (0..3).rev().max_by_key(|&axis| chunk[axis]).unwrap_or(0);
        chunk[longest] = chunk[longest].div_ceil(2);
    }
    chunk
}

impl Grid {
    /// The chunks along each axis.
    pub(crate) fn counts(&self) -> Triple {
        from_fn(|axis| self.shape[axis].div_ceil(self.chunk[axis]))
    }

    /// The cells of a chunk that are inside the mesh.
    pub(crate) fn inside(&self, chunk: Triple) -> usize {
        let side = |axis: usize| self.shape[axis] - chunk[axis] * self.chunk[axis];
        volume(from_fn(|axis| side(axis).min(self.chunk[axis])))
    }

    /// Only the user's axes.
    pub(crate) fn trimmed(&self, values: Triple) -> Vec<u64> {
        values[3 - self.axes..].iter().map(|&value| value as u64).collect()
    }

    /// Where a cut begins in the mesh.
    pub(crate) fn corner(&self, cut: &Cut) -> Triple {
        from_fn(|axis| cut.chunk[axis] * self.chunk[axis] + cut.origin[axis])
    }

    /// A box inside the mesh, cut at the chunks' sides.
    pub(crate) fn cut(self, origin: Triple, shape: Triple) -> impl Iterator<Item = Cut> {
        let end: Triple = from_fn(|axis| origin[axis] + shape[axis]);
        let along = move |axis: usize| match volume(shape) {
            0 => 0..0,
            _ => origin[axis] / self.chunk[axis]..end[axis].div_ceil(self.chunk[axis]),
        };
        let rows = along(0).flat_map(move |i| along(1).map(move |j| (i, j)));
        rows.flat_map(move |(i, j)| along(2).map(move |k| [i, j, k])).map(move |chunk| {
            let base: Triple = from_fn(|axis| chunk[axis] * self.chunk[axis]);
            let first: Triple = from_fn(|axis| origin[axis].saturating_sub(base[axis]));
            let side = |axis: usize| (end[axis] - base[axis]).min(self.chunk[axis]) - first[axis];
            Cut { chunk, origin: first, shape: from_fn(side) }
        })
    }

    /// The chunks along each axis of a shard, so that there are `wanted` shards or a few fewer.
    pub(crate) fn shard_for(&self, mut wanted: usize) -> Triple {
        self.counts().map(|count| {
            let side = count.div_ceil(wanted.clamp(1, count));
            wanted /= count.div_ceil(side);
            side
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::array::uniform3;
    use proptest::prelude::*;
    use std::collections::BTreeSet;

    fn cells(origin: Triple, shape: Triple) -> impl Iterator<Item = Triple> {
        let at = move |n: usize| [n / shape[2] / shape[1], n / shape[2] % shape[1], n % shape[2]];
        (0..volume(shape)).map(move |n| from_fn(|axis| origin[axis] + at(n)[axis]))
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn cuts_cover_a_box_once_and_stay_in_their_chunks(
            chunk in uniform3(1..5usize), origin in uniform3(0..6usize), shape in uniform3(0..7usize),
        ) {
            let (grid, mut covered) = (Grid { shape: [12; 3], chunk, axes: 3 }, BTreeSet::new());
            for cut in grid.cut(origin, shape) {
                prop_assert!((0..3).all(|a| cut.shape[a] > 0 && cut.origin[a] + cut.shape[a] <= chunk[a]));
                prop_assert!(cells(grid.corner(&cut), cut.shape).all(|cell| covered.insert(cell)));
            }
            prop_assert_eq!(covered, cells(origin, shape).collect());
        }

        #[test]
        fn shards_never_outnumber_aggregators(shape in uniform3(1..40usize), wanted in 1..50usize) {
            let grid = Grid { shape, chunk: chunk_for(shape, 64), axes: 3 };
            let (counts, shard) = (grid.counts(), grid.shard_for(wanted));
            let shards = volume(from_fn(|axis| counts[axis].div_ceil(shard[axis])));
            prop_assert!(shards <= wanted && 8 * shards >= wanted.min(volume(counts)));
        }
    }
}
