//! Who is in the job, and the tree that joins them.
//!
//! Workers are numbered across the job, rank by rank. A rank's first worker is its leader. Leaders
//! form a 4-nomial tree, whose subtrees are runs of consecutive ranks, and every other worker
//! hangs from its leader.

use imbrex_core::Rank;
use std::ops::Range;

const RADIX: u64 = 4;

/// The number of a worker in the job.
pub(crate) type WorkerId = u32;

/// Consecutive ranks with the same number of workers.
#[derive(Debug)]
struct Run {
    rank: Rank,
    worker: WorkerId,
    each: u32,
}

/// How many workers each rank has. A job on equal nodes needs one entry, whatever its size.
#[derive(Debug)]
pub(crate) struct Roster {
    runs: Vec<Run>,
    ranks: u32,
    workers: u32,
}

impl Roster {
    pub(crate) fn new(workers_by_rank: impl IntoIterator<Item = u32>) -> Self {
        let mut roster = Self { runs: Vec::new(), ranks: 0, workers: 0 };
        for each in workers_by_rank {
            if roster.runs.last().is_none_or(|run| run.each != each) {
                roster.runs.push(Run { rank: roster.ranks, worker: roster.workers, each });
            }
            roster.ranks += 1;
            roster.workers += each;
        }
        roster
    }

    pub(crate) fn ranks(&self) -> u32 {
        self.ranks
    }

    pub(crate) fn workers(&self) -> u32 {
        self.workers
    }

    pub(crate) fn workers_of(&self, rank: Rank) -> Range<WorkerId> {
        let run = &self.runs[self.runs.partition_point(|run| run.rank <= rank) - 1];
        let first = run.worker + (rank - run.rank) * run.each;
        first..first + run.each
    }

    pub(crate) fn leader(&self, rank: Rank) -> WorkerId {
        self.workers_of(rank).start
    }

    /// The rank of `worker`, and its position there.
    #[inline]
    pub(crate) fn find(&self, worker: WorkerId) -> (Rank, u32) {
        let run = &self.runs[self.runs.partition_point(|run| run.worker <= worker) - 1];
        let offset = worker - run.worker;
        // One worker per rank is common, and a division is slow beside a message.
        if run.each == 1 {
            (run.rank + offset, 0)
        } else {
            (run.rank + offset / run.each, offset % run.each)
        }
    }

    pub(crate) fn parent(&self, worker: WorkerId) -> Option<WorkerId> {
        match self.find(worker) {
            (0, 0) => None,
            (rank, 0) => {
                let span = self.span(rank);
                Some(self.leader(rank - (u64::from(rank) / span % RADIX * span) as Rank))
            }
            (rank, _) => Some(self.leader(rank)),
        }
    }

    pub(crate) fn children(&self, worker: WorkerId) -> Vec<WorkerId> {
        match self.find(worker) {
            (rank, 0) => {
                let leaders = self.ranks_below(rank, 0).map(|(child, _)| self.leader(child));
                leaders.chain(self.workers_of(rank).skip(1)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The children of `rank` in the tree turned so that `root` is at its top, each with the number
    /// of ranks in its subtree, which follow it in order and wrap round. Large subtrees come first.
    pub(crate) fn ranks_below(&self, rank: Rank, root: Rank) -> impl Iterator<Item = (Rank, u32)> {
        let ranks = u64::from(self.ranks);
        let place = (u64::from(rank) + ranks - u64::from(root)) % ranks;
        let first_step = self.span(place as Rank) / RADIX;
        std::iter::successors(Some(first_step), |step| Some(step / RADIX))
            .take_while(|&step| step > 0)
            .flat_map(move |step| (1..RADIX).map(move |digit| (place + digit * step, step)))
            .filter(move |&(child, _)| child < ranks)
            .map(move |(child, size)| {
                (((child + u64::from(root)) % ranks) as Rank, size.min(ranks - child) as u32)
            })
    }

    /// The size of the full subtree under `place`: the value of its lowest digit that is not zero.
    fn span(&self, place: Rank) -> u64 {
        let mut span = 1;
        while span < u64::from(self.ranks) && u64::from(place).is_multiple_of(span * RADIX) {
            span *= RADIX;
        }
        span
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_holds_every_worker_once_at_every_size() {
        for ranks in 1..70 {
            let roster = Roster::new((0..ranks).map(|rank| 1 + rank / 3 % 3));
            let mut reached = vec![0];
            for worker in 0..roster.workers() {
                for child in roster.children(worker) {
                    assert_eq!(roster.parent(child), Some(worker));
                    reached.push(child);
                }
            }
            reached.sort_unstable();
            assert!(reached.into_iter().eq(0..roster.workers()), "{ranks} ranks");
        }
    }

    #[test]
    fn a_turned_tree_reaches_every_other_rank_once() {
        let roster = Roster::new([1; 23]);
        for root in 0..23 {
            assert_eq!(roster.ranks_below(root, root).map(|(_, size)| size).sum::<u32>(), 22);
            let below = (0..23).flat_map(|rank| roster.ranks_below(rank, root));
            let mut reached: Vec<_> = below.map(|(child, _)| child).collect();
            reached.sort_unstable();
            assert!(reached.into_iter().eq((0..23).filter(|&rank| rank != root)));
        }
    }
}
