//! Which worker holds each element.

use super::{Ordinal, Shape};
use crate::roster::{Roster, WorkerId};
use crate::{Error, Result};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub(crate) enum Placement {
    Block,
    RoundRobin,
    /// Element `r` is on the leader of rank `r`.
    PerRank,
    /// What the user gave, until `Shape::resolved` turns it into `Workers`.
    Ranks(Arc<[u32]>),
    Workers(Arc<[WorkerId]>),
    /// Element `w` is on worker `w`.
    PerWorker,
}

impl Shape {
    pub(crate) fn per_rank(roster: &Roster) -> Self {
        let mut shape = Self::line(roster.ranks() as usize);
        (shape.placement, shape.pinned) = (Placement::PerRank, true);
        shape
    }

    pub(crate) fn per_worker(roster: &Roster) -> Self {
        let mut shape = Self::line(roster.workers() as usize).pinned();
        shape.placement = Placement::PerWorker;
        shape
    }

    /// Whether its actors belong to the job's ranks or workers, and not to the problem.
    pub(crate) fn is_service(&self) -> bool {
        matches!(self.placement, Placement::PerRank | Placement::PerWorker)
    }

    /// The same shape, but that a service has the actors of this job.
    pub(crate) fn in_job(&self, roster: &Roster) -> Self {
        match self.placement {
            Placement::PerRank => Self::per_rank(roster),
            Placement::PerWorker => Self::per_worker(roster),
            _ => self.clone(),
        }
    }

    /// The same indices, in a placement that names no rank or worker.
    pub(crate) fn for_any_job(&self) -> Self {
        let mut shape = self.clone();
        if let Placement::Ranks(_) | Placement::Workers(_) = shape.placement {
            shape.placement = Placement::Block;
        }
        shape
    }

    /// Checks the shape against the job, and shares each rank's actors among its workers.
    pub(crate) fn resolved(mut self, roster: &Roster) -> Result<Self> {
        self.check_size()?;
        let check = |table: &[u32], count: u32, what: &str| {
            table.iter().position(|&place| place >= count).map_or(Ok(()), |ordinal| {
                Err(Error::usage(format!(
                    "actor {} is placed on {what} {}, but the job's {what}s are 0 to {}",
                    self.index(ordinal as Ordinal),
                    table[ordinal],
                    count - 1
                )))
            })
        };
        match &self.placement {
            Placement::Workers(table) => check(table, roster.workers(), "worker")?,
            Placement::Ranks(table) => {
                check(table, roster.ranks(), "rank")?;
                self.placement = Placement::Workers(share_within_ranks(table, roster));
            }
            _ => {}
        }
        Ok(self)
    }

    #[inline]
    pub(crate) fn home(&self, ordinal: Ordinal, roster: &Roster) -> WorkerId {
        match &self.placement {
            Placement::Block => {
                (u64::from(ordinal) * u64::from(roster.workers()) / self.len() as u64) as WorkerId
            }
            Placement::RoundRobin => ordinal % roster.workers(),
            Placement::PerRank => roster.leader(ordinal),
            Placement::PerWorker => ordinal,
            Placement::Ranks(table) => roster.leader(table[ordinal as usize]),
            Placement::Workers(table) => table[ordinal as usize],
        }
    }

    /// The elements on `worker`, in order.
    pub(crate) fn residents(&self, worker: WorkerId, roster: &Roster) -> Vec<Ordinal> {
        let (len, workers) = (self.len() as Ordinal, roster.workers());
        let block_start = |worker: WorkerId| {
            (u64::from(worker) * u64::from(len)).div_ceil(u64::from(workers)) as Ordinal
        };
        let here = |&ordinal: &Ordinal| self.home(ordinal, roster) == worker;
        match self.placement {
            Placement::Block => (block_start(worker)..block_start(worker + 1)).collect(),
            Placement::RoundRobin => (worker..len).step_by(workers as usize).collect(),
            Placement::PerRank => [roster.find(worker).0].into_iter().filter(here).collect(),
            Placement::PerWorker => vec![worker],
            Placement::Ranks(_) | Placement::Workers(_) => (0..len).filter(here).collect(),
        }
    }
}

fn share_within_ranks(ranks: &[u32], roster: &Roster) -> Arc<[WorkerId]> {
    // For each rank, how many actors it has and how many of them are placed.
    let mut counts = FxHashMap::<u32, (u64, u64)>::default();
    ranks.iter().for_each(|&rank| counts.entry(rank).or_default().0 += 1);
    let place = |&rank: &u32| {
        let (total, placed) = counts.entry(rank).or_default();
        let workers = roster.workers_of(rank);
        *placed += 1;
        workers.start + ((*placed - 1) * workers.len() as u64 / *total) as WorkerId
    };
    ranks.iter().map(place).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_element_is_resident_at_its_home_only() {
        let roster = Roster::new([2, 1, 3]);
        for len in 0..20 {
            let line = || Shape::line(len);
            let by_rank = line().on_ranks(|index| index.key() % 3);
            for shape in [line(), line().round_robin(), by_rank, Shape::per_rank(&roster)] {
                let shape = shape.resolved(&roster).unwrap();
                for worker in 0..roster.workers() {
                    let all = 0..shape.len() as Ordinal;
                    let at_home = all.filter(|&ordinal| shape.home(ordinal, &roster) == worker);
                    assert!(at_home.eq(shape.residents(worker, &roster)), "{shape:?}");
                }
            }
        }
    }

    #[test]
    fn a_rank_shares_its_actors_among_its_workers() {
        let roster = Roster::new([1, 2]);
        let shape = Shape::line(4).on_ranks(|_| 1).resolved(&roster).unwrap();
        assert_eq!([0, 1, 2, 3].map(|ordinal| shape.home(ordinal, &roster)), [1, 1, 2, 2]);
    }
}
