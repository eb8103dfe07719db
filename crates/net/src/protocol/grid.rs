//! The virtual grid that a large job forwards small frames over.
//!
//! Ranks fill rows of `width` in order, so only the last row can be short. A frame goes along its
//! source's row to its destination's column, and then along that. Where the last row lacks that
//! column, the source uses another row, chosen by its own column so that the load is spread.

use imbrex_core::Rank;

/// How many destinations off its row and column a rank serves directly before it uses relays.
pub(super) const DIRECT: u32 = 64;

#[derive(Clone, Copy)]
pub(super) struct Grid {
    rank: Rank,
    ranks: u32,
    width: u32,
}

impl Grid {
    /// `None` for a job so small that it would hardly ever relay.
    pub(super) fn new(rank: Rank, ranks: u32) -> Option<Self> {
        let width = ranks.saturating_sub(1).isqrt() + 1;
        (ranks >= DIRECT + 2 * width).then_some(Self { rank, ranks, width })
    }

    /// The rank between this one and `to`, unless they are neighbours. It is in the column of `to`,
    /// and never in this rank's.
    #[inline]
    pub(super) fn relay(&self, to: Rank) -> Option<Rank> {
        let Self { rank, ranks, width } = *self;
        let (mine, theirs) = (rank % width, to % width);
        let row_start = rank - mine;
        let relay = match theirs < ranks - row_start {
            true => row_start + theirs,
            false => mine % (ranks / width) * width + theirs,
        };
        (mine != theirs && relay != to).then_some(relay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn two_hops_reach_everyone_through_few_neighbours() {
        assert!(Grid::new(0, 81).is_none() && Grid::new(0, 1).is_none());
        for ranks in (84..=145).chain([257]) {
            let grid = |rank| Grid::new(rank, ranks).unwrap();
            for from in 0..ranks {
                let width = grid(from).width;
                let hop = |to| {
                    let Some(relay) = grid(from).relay(to) else { return to };
                    assert!(relay < ranks && relay % width == to % width);
                    assert!(relay % width != from % width && grid(from).relay(relay).is_none());
                    assert_eq!(grid(relay).relay(to), None);
                    relay
                };
                assert!((0..ranks).map(hop).collect::<BTreeSet<_>>().len() < 2 * width as usize);
            }
        }
    }
}
