//! How a loop's rows are cut into chunks, and who is asked first to run each.

use std::ops::Range;

use crate::cut::Cut;

/// A board numbers its chunks with 32 bits.
const MAX_CHUNKS: usize = u32::MAX as usize;

/// How a loop that several threads share is cut. See [`Team::with_chunks`](crate::Team::with_chunks).
///
/// The numbers count rows or items, and 0 is treated as 1. The last chunk may be shorter. A loop
/// that one thread runs alone is not cut at all.
///
/// ```
/// # use imbrex_team as imbrex;
/// use imbrex::Chunks;
///
/// # imbrex_team::alone(|team| {
/// // In an actor, `team` is `cx.team()`.
/// let mut lengths = [1_u64, 1000, 10, 100];
/// team.with_chunks(Chunks::Dynamic(1)).for_rows(&mut lengths, 1, |_, some| {
///     some.iter_mut().for_each(|length| *length = (1..=*length).sum());
/// });
/// assert_eq!(lengths, [1, 500_500, 55, 5050]);
/// # }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Chunks {
    /// One run for each member, the same every time, which keeps data in that member's cache.
    /// Where other teams may help, a long loop's runs are cut into pieces for them to take.
    #[default]
    Static,
    /// Chunks of this length, each going to whoever is free: for rows whose costs differ. They are
    /// made longer if there would be more than 2³² − 1.
    Dynamic(usize),
    /// As `Dynamic`, but the chunks start long and shrink to this length, so there are fewer.
    Guided(usize),
}

impl Chunks {
    /// The same wish, for a loop over bundles of at least `items` each.
    pub(crate) fn bundled(self, items: usize) -> Chunks {
        match self {
            Chunks::Static => Chunks::Static,
            Chunks::Dynamic(len) => Chunks::Dynamic(len.div_ceil(items)),
            Chunks::Guided(len) => Chunks::Guided(len.div_ceil(items)),
        }
    }
}

/// Where a thread looks for more once it has run the chunks that were dealt to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Deal {
    /// Each member has one chunk.
    Single,
    /// Each member has a run of chunks, and others take from its far end.
    Runs,
    /// Each helper has one chunk. The rest are the poster's, and all take them in order.
    Pool,
}

#[derive(Clone, Copy)]
enum Lengths {
    Even(Cut),
    Fixed(usize),
    /// In rounds of `threads` equal chunks, each round taking half of what is left.
    Halving {
        least: usize,
        threads: usize,
    },
}

/// One loop's chunks: disjoint, not empty, and together `0..rows`.
#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    rows: usize,
    count: usize,
    members: usize,
    lengths: Lengths,
}

impl Schedule {
    /// Deals `rows` to `members`, with up to `threads` taking part. `Static` makes about `pieces`
    /// chunks, or one per member. `rows`, `members` and `threads` must not be zero.
    pub(crate) fn new(
        chunks: Chunks,
        rows: usize,
        members: usize,
        threads: usize,
        pieces: usize,
    ) -> Schedule {
        let (count, lengths) = match chunks {
            Chunks::Static => {
                let count =
                    if pieces > members { pieces.next_multiple_of(members) } else { members };
                (count.min(rows), Lengths::Even(Cut::new(rows, count.min(rows))))
            }
            Chunks::Dynamic(len) => {
                let len = len.max(rows.div_ceil(MAX_CHUNKS));
                (rows.div_ceil(len), Lengths::Fixed(len))
            }
            Chunks::Guided(least) => {
                let least = least.max(1);
                let count = rounds(rows, least, threads)
                    .map(|(start, len)| (rows - start).div_ceil(len).min(threads));
                (count.sum(), Lengths::Halving { least, threads })
            }
        };
        Schedule { rows, count, members: members.min(count), lengths }
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    /// The number of chunks.
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// How many members are dealt a chunk.
    pub(crate) fn members(&self) -> usize {
        self.members
    }

    pub(crate) fn deal(&self) -> Deal {
        match self.lengths {
            _ if self.count == self.members => Deal::Single,
            Lengths::Even(_) => Deal::Runs,
            _ => Deal::Pool,
        }
    }

    /// The chunks dealt to a member: at least one.
    pub(crate) fn hand(&self, member: usize) -> Range<usize> {
        match self.deal() {
            Deal::Single => member..member + 1,
            Deal::Runs => Cut::new(self.count, self.members).part(member),
            Deal::Pool if member == 0 => self.members - 1..self.count,
            Deal::Pool => member - 1..member,
        }
    }

    /// The rows of a chunk.
    #[inline]
    pub(crate) fn part(&self, chunk: usize) -> Range<usize> {
        let (start, len) = match self.lengths {
            Lengths::Even(cut) => return cut.part(chunk),
            Lengths::Fixed(len) => (chunk * len, len),
            Lengths::Halving { least, threads } => rounds(self.rows, least, threads)
                .nth(chunk / threads)
                .map_or((self.rows, 0), |(start, len)| (start + chunk % threads * len, len)),
        };
        start..start.saturating_add(len).min(self.rows)
    }
}

/// Where each round starts, and the length of its chunks. There are at most about 64.
fn rounds(rows: usize, least: usize, threads: usize) -> impl Iterator<Item = (usize, usize)> {
    let at = move |start: usize| {
        (start < rows).then(|| (start, (rows - start).div_ceil(2 * threads).max(least)))
    };
    std::iter::successors(at(0), move |&(start, len)| {
        at(start.saturating_add(len.saturating_mul(threads)))
    })
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn chunks_tile_the_rows_and_each_is_dealt_once() {
        let lens = [0, 1, 3, 64, usize::MAX];
        let kinds = [lens.map(Chunks::Dynamic), lens.map(Chunks::Guided), [Chunks::Static; 5]];
        for (chunks, pieces) in kinds.into_iter().flat_map(|kind| kind.into_iter().zip(0..)) {
            for rows in (1..70).chain([1000, 4097]) {
                for (members, threads) in [(1, 2), (2, 2), (3, 12), (8, 8)] {
                    let schedule = Schedule::new(chunks, rows, members, threads, pieces * 3);
                    let parts: Vec<_> = (0..schedule.count).map(|c| schedule.part(c)).collect();
                    assert!(parts.iter().all(|part| !part.is_empty()));
                    assert!(parts.iter().cloned().flatten().eq(0..rows));
                    if let Chunks::Dynamic(least) | Chunks::Guided(least) = chunks {
                        assert!(parts.iter().rev().skip(1).all(|part| part.len() >= least));
                        assert!(parts.is_sorted_by(|a, b| a.len() >= b.len()));
                    }
                    let mut dealt: Vec<_> =
                        (0..schedule.members).flat_map(|member| schedule.hand(member)).collect();
                    dealt.sort_unstable();
                    assert!(dealt.into_iter().eq(0..schedule.count));
                }
            }
        }
    }

    #[test]
    fn the_longest_loop_fits_a_board() {
        for chunks in [Chunks::Static, Chunks::Dynamic(0), Chunks::Guided(0)] {
            let schedule = Schedule::new(chunks, usize::MAX, 4, 4096, 0);
            assert!(schedule.count <= MAX_CHUNKS);
            let last = schedule.part(schedule.count - 1);
            assert!(!last.is_empty() && last.end == usize::MAX);
        }
    }
}
