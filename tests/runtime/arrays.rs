//! Shapes, placement, and what an actor is built from.

use crate::harness::Setup;
use imbrex::{Actor, Cx, Face, Handle, Index, Kind, Result, Shape, Shared, Site, kind};
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

cases![
    the_job_has_the_ranks_and_workers_asked_for,
    every_index_exists_once_under_every_placement,
    actors_go_where_their_placement_says,
    neighbours_stop_at_edges_unless_periodic,
    spawn_with_gives_each_actor_its_own_start,
    a_service_has_one_actor_on_each_rank,
    a_shared_value_is_held_once_per_rank,
    a_worker_local_is_made_once_per_worker,
];

/// Remembers where and from what it was built.
#[derive(Serialize, Deserialize)]
struct Probe {
    init: usize,
    index: Index,
    rank: usize,
    worker: usize,
    job: (usize, usize),
    /// How many actors its worker had built before it.
    earlier: usize,
}

impl Actor for Probe {
    type Init = usize;

    fn new(init: usize, site: &Site) -> Result<Self> {
        let built = site.worker_local(|| Cell::new(0));
        let (index, rank, worker) = (site.index(), site.rank(), site.worker());
        let (job, earlier) = ((site.ranks(), site.workers()), built.replace(built.get() + 1));
        Ok(Self { init, index, rank, worker, job, earlier })
    }
}

/// Gives the neighbours across the faces, and the one at an offset.
impl Handle<[isize; 3]> for Probe {
    type Reply = (Vec<(Face, Index)>, Option<Index>);

    fn handle(&mut self, offset: [isize; 3], cx: &Cx<Self>) -> Result<Self::Reply> {
        let faces = cx.faces().map(|(face, neighbour)| (face, neighbour.index())).collect();
        Ok((faces, cx.neighbour(offset).map(|neighbour| neighbour.index())))
    }
}

/// Gives the table's sum, the rank, and where the table lies.
impl Handle<Shared<Vec<u64>>> for Probe {
    type Reply = (u64, usize, usize);

    fn handle(&mut self, table: Shared<Vec<u64>>, cx: &Cx<Self>) -> Result<Self::Reply> {
        let table = cx.read(table)?;
        Ok((table.iter().sum(), cx.rank(), Arc::as_ptr(&table).addr()))
    }
}

fn probe() -> Kind<Probe> {
    kind("probe", 1).portable().handles::<[isize; 3]>().handles::<Shared<Vec<u64>>>()
}

fn the_job_has_the_ranks_and_workers_asked_for(job: &Setup) -> Result<()> {
    job.drive(probe(), |rt| {
        let expected = (job.ranks, job.ranks * job.workers);
        assert_eq!((rt.ranks(), rt.workers()), expected);
        assert_eq!((rt.rank(), rt.workers_per_rank()), (0, job.workers));
        for probe in rt.fetch(rt.spawn::<Probe>("a", Shape::line(rt.workers()), 0)?)? {
            assert_eq!((probe.job, probe.rank), (expected, probe.worker / job.workers));
        }
        Ok(())
    })
}

fn every_index_exists_once_under_every_placement(job: &Setup) -> Result<()> {
    let shapes: [(Shape, Vec<Index>); 4] = [
        (Shape::line(7), (0..7).map(Index::from).collect()),
        (Shape::grid([3, 4]), (0..12).map(|n| [n / 4, n % 4].into()).collect()),
        (Shape::grid([2, 3, 2]), (0..12).map(|n| [n / 6, n / 2 % 3, n % 2].into()).collect()),
        (Shape::sparse([90, usize::MAX, 4, 90]), [4, 90, usize::MAX].map(Index::from).into()),
    ];
    job.drive(probe(), |rt| {
        for (shape, indices) in shapes {
            let placed = [
                shape.clone().round_robin(),
                shape.clone().on_ranks(|index| index.key() % rt.ranks()),
                shape.clone().on_workers(|index| !index.key() % rt.workers()),
                shape,
            ];
            for (i, shape) in placed.into_iter().enumerate() {
                let array = rt.spawn::<Probe>(&format!("{shape} {i}"), shape, 0)?;
                let found: Vec<_> = rt.fetch(array)?.iter().map(|probe| probe.index).collect();
                assert_eq!(found, indices);
            }
        }
        Ok(())
    })
}

fn actors_go_where_their_placement_says(job: &Setup) -> Result<()> {
    job.drive(probe(), |rt| {
        let (ranks, workers) = (rt.ranks(), rt.workers());
        let line = || Shape::line(3 * workers);
        let place = |name, shape| rt.fetch(rt.spawn::<Probe>(name, shape, 0)?);
        for (i, probe) in place("block", line())?.iter().enumerate() {
            assert_eq!(probe.worker, i / 3);
        }
        for (i, probe) in place("dealt", line().round_robin())?.iter().enumerate() {
            assert_eq!(probe.worker, i % workers);
        }
        let backwards = |index: Index| workers - 1 - index.key() / 3;
        for probe in place("on workers", line().on_workers(backwards))? {
            assert_eq!(probe.worker, backwards(probe.index));
        }
        let on_last = place("on ranks", line().on_ranks(|_| ranks - 1))?;
        let used: BTreeSet<_> = on_last.iter().map(|probe| probe.worker).collect();
        assert_eq!(used, (workers - job.workers..workers).collect());
        Ok(())
    })
}

fn neighbours_stop_at_edges_unless_periodic(job: &Setup) -> Result<()> {
    use Face::*;
    job.drive(probe(), |rt| {
        let corner = |name, shape: Shape, offset| {
            let first = shape.indices().next().unwrap();
            rt.ask(rt.spawn::<Probe>(name, shape, 0)?.at(first), offset)
        };
        let at = |i: usize, j: usize| Index::from([i, j]);
        let grid = || Shape::grid([3, 4]);
        let (south, east, west) = ((South, at(1, 0)), (East, at(0, 1)), (West, at(0, 3)));
        assert_eq!(corner("open", grid(), [1, -1, 0])?, (vec![south, east], None));
        let tube = corner("tube", grid().periodic_along([false, true]), [1, -1, 0])?;
        assert_eq!(tube, (vec![south, west, east], Some(at(1, 3))));
        let torus = corner("torus", grid().periodic(), [-4, 9, 0])?;
        assert_eq!(torus, (vec![(North, at(2, 0)), south, west, east], Some(at(2, 1))));
        let (faces, far) = corner("cube", Shape::grid([2, 3, 4]).periodic(), [-1, -1, -1])?;
        assert_eq!(faces[4..], [(Down, [0, 0, 3].into()), (Up, [0, 0, 1].into())]);
        assert_eq!(far, Some([1, 2, 3].into()));
        assert_eq!(corner("sparse", Shape::sparse([1, 2]), [1, 0, 0])?, (vec![], None));
        Ok(())
    })
}

fn spawn_with_gives_each_actor_its_own_start(job: &Setup) -> Result<()> {
    job.drive(probe(), |rt| {
        let number = |index: Index| index.key() * 10 + index.coords::<2>()[1];
        let grid = Shape::grid([4, 3]);
        for (name, shape) in [("block", grid.clone()), ("dealt", grid.round_robin())] {
            let probes = rt.fetch(rt.spawn_with::<Probe>(name, shape, number)?)?;
            let inits: Vec<_> = probes.iter().map(|probe| probe.init).collect();
            assert_eq!(inits, [0, 1, 2, 10, 11, 12, 20, 21, 22, 30, 31, 32]);
        }
        Ok(())
    })
}

fn a_service_has_one_actor_on_each_rank(job: &Setup) -> Result<()> {
    job.drive(probe(), |rt| {
        let probes = rt.fetch(rt.service::<Probe>("service", 7)?)?;
        let found: Vec<_> = probes.iter().map(|p| (p.index.key(), p.rank, p.init)).collect();
        assert_eq!(found, (0..job.ranks).map(|rank| (rank, rank, 7)).collect::<Vec<_>>());
        Ok(())
    })
}

fn a_shared_value_is_held_once_per_rank(job: &Setup) -> Result<()> {
    job.drive(probe(), |rt| {
        let probes = rt.spawn::<Probe>("a", Shape::line(2 * rt.workers()), 0)?;
        let (long, empty) = (rt.share(Vec::from_iter(0..10_000u64))?, rt.share(Vec::<u64>::new())?);
        for (table, sum) in [(long, 49_995_000), (empty, 0)] {
            let copies = BTreeSet::from_iter(rt.gather(probes, table)?);
            assert!(copies.iter().map(|c| (c.0, c.1)).eq((0..job.ranks).map(|rank| (sum, rank))));
        }
        Ok(())
    })
}

fn a_worker_local_is_made_once_per_worker(job: &Setup) -> Result<()> {
    job.drive(probe(), |rt| {
        for (name, before) in [("first", 0), ("second", 3)] {
            let probes = rt.fetch(rt.spawn::<Probe>(name, Shape::line(3 * rt.workers()), 0)?)?;
            for (i, probe) in probes.iter().enumerate() {
                assert_eq!(probe.earlier, before + i % 3);
            }
        }
        Ok(())
    })
}
