//! Arrays whose actors come and go.

use super::nomad::{Do, Habits, nomad};
use super::{drive, resized};
use crate::harness::{Folder, Setup};
use crate::reductions::ROLL;
use imbrex::{Array, Cx, Flow, Index, Port, Result, Shape, Step, kind};
use std::collections::BTreeMap;

cases![
    a_mesh_follows_a_front_through_a_restart,
    a_grid_loses_and_regains_cells,
    a_result_outlives_all_its_contributors
];

const MASS: Port<u64> = Port::new("mass");
const DEPTH: u32 = 3;

actor! {
    /// A leaf of a binary tree over a line. Key 1 is the root, and `k` has the halves `2k`, `2k + 1`.
    Leaf { mass: u64 }
}

enum Fate {
    Stays,
    Splits,
    Merges,
}

/// The mesh is finest at a front, which moves by one of the finest cells in each step.
fn fate(key: usize, step: u64, is_leaf: impl Fn(usize) -> bool) -> Fate {
    let has_front = |key: usize| ((1 << DEPTH) + step as usize) >> (DEPTH - key.ilog2()) == key;
    match key {
        _ if has_front(key) && key.ilog2() < DEPTH => Fate::Splits,
        2.. if !has_front(key / 2) && is_leaf(key ^ 1) => Fate::Merges,
        _ => Fate::Stays,
    }
}

impl Step for Leaf {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let (key, at) = (cx.index().key(), |key: usize| cx.array().at(key));
        self.mass += key as u64 * cx.step();
        cx.contribute(ROLL, vec![key]);
        match fate(key, cx.step(), |key| cx.shape().indices().any(|index| index.key() == key)) {
            Fate::Stays => return Ok(Flow::Sync),
            Fate::Splits => {
                cx.insert(at(2 * key), Leaf { mass: self.mass / 3 });
                cx.insert(at(2 * key + 1), Leaf { mass: self.mass - self.mass / 3 });
            }
            Fate::Merges if key % 2 == 1 => cx.send(at(key - 1), MASS, (), self.mass),
            Fate::Merges => {
                let mass = self.mass + cx.recv(MASS, ()).await?;
                cx.insert(at(key / 2), Leaf { mass });
            }
        }
        cx.remove(cx.addr());
        Ok(Flow::Sync)
    }
}

/// Each leaf's mass after some steps, by a plain loop.
fn masses(steps: u64) -> BTreeMap<usize, u64> {
    (0..steps).fold([(1, 1000)].into(), |old, step| {
        let mut new = BTreeMap::new();
        for (&key, mass) in &old {
            let mass = mass + key as u64 * step;
            match fate(key, step, |key| old.contains_key(&key)) {
                Fate::Stays => new.extend([(key, mass)]),
                Fate::Splits => new.extend([(2 * key, mass / 3), (2 * key + 1, mass - mass / 3)]),
                Fate::Merges => *new.entry(key / 2).or_default() += mass,
            }
        }
        new
    })
}

fn a_mesh_follows_a_front_through_a_restart(job: &Setup) -> Result<()> {
    let (folder, other) = (Folder::new(), resized(job, job.ranks % 5 + 1));
    for (job, steps) in [(job, 0..5), (&other, 5..8)] {
        let leaf = kind::<Leaf>("leaf", 1).steps().portable();
        drive(job, job.builder().balance("rotate").register(leaf), |rt| {
            let mesh: Array<Leaf> = match rt.restore(folder.path(), "front")? {
                Some(restored) => restored.state,
                None => rt.spawn("mesh", Shape::sparse([1]), Leaf { mass: 1000 })?,
            };
            for step in steps.clone() {
                assert_eq!(rt.run()?, Flow::Sync);
                assert_eq!(rt.reduced(mesh, ROLL)?, Vec::from_iter(masses(step).into_keys()));
            }
            let (shape, leaves) = (rt.shape(mesh)?, rt.fetch(mesh)?);
            let found = shape.indices().zip(leaves).map(|(index, leaf)| (index.key(), leaf.mass));
            assert_eq!(BTreeMap::from_iter(found), masses(steps.end));
            rt.checkpoints(folder.path(), "front")?.save(&mesh)
        })?;
    }
    Ok(())
}

fn a_grid_loses_and_regains_cells(job: &Setup) -> Result<()> {
    drive(job, job.builder().register(nomad()), |rt| {
        let grid = rt.nomads("a", Shape::grid([3, 3]))?;
        let diagonal = rt.subset(grid, [[0, 0], [1, 1], [2, 2]])?;
        let check = |holes: &[[usize; 2]], on_diagonal: &[usize]| {
            let all = (0..9).map(|cell| [cell / 3, cell % 3]);
            let cells: Vec<_> = all.filter(|cell| !holes.contains(cell)).collect();
            let shape = rt.shape(grid)?;
            assert_eq!((shape.len(), shape.sizes()), (cells.len(), [3, 3]));
            assert!(shape.indices().eq(cells.iter().map(|&cell| Index::from(cell))));
            let around = |&[i, j]: &[usize; 2]| {
                let near = [[i.wrapping_sub(1), j], [i + 1, j], [i, j.wrapping_sub(1)], [i, j + 1]];
                let present = near.into_iter().filter(|cell| cells.contains(cell));
                (Index::from([i, j]), present.map(Index::from).collect())
            };
            rt.expect(grid, |seen| (seen.index, seen.neighbours), cells.iter().map(around))?;
            rt.tell(grid, Do::Give(None))?;
            rt.tell(diagonal, Do::Give(Some(diagonal)))?;
            assert_eq!(rt.reduced(grid, ROLL)?, Vec::from_iter(cells.iter().map(|cell| cell[0])));
            assert_eq!(rt.reduced(diagonal, ROLL)?, on_diagonal);
            Result::<()>::Ok(())
        };
        check(&[], &[0, 1, 2])?;
        rt.remove(grid, rt.own([[1, 1], [0, 1], [2, 0]]))?;
        check(&[[1, 1], [0, 1], [2, 0]], &[0, 2])?;
        rt.insert(grid, rt.own([([1, 1], Habits::default())]))?;
        rt.migrate(grid, rt.own([([2, 2], 0), ([0, 0], rt.ranks() - 1)]))?;
        check(&[[0, 1], [2, 0]], &[0, 2])
    })
}

const LAST_WORDS: imbrex::Reduce<u64, imbrex::Sum> = imbrex::Reduce::to_driver("last words");

actor!(Mayfly {});

impl Step for Mayfly {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        cx.contribute(LAST_WORDS, 7);
        cx.remove(cx.addr());
        Ok(Flow::Sync)
    }
}

fn a_result_outlives_all_its_contributors(job: &Setup) -> Result<()> {
    let builder = job.builder().register(kind::<Mayfly>("mayfly", 1).steps());
    let outcome = builder.drive(|rt| {
        let mayflies = rt.spawn::<Mayfly>("mayflies", Shape::line(3), Mayfly {})?;
        assert_eq!((rt.run()?, rt.shape(mayflies)?.len()), (Flow::Done, 0));
        assert_eq!([rt.reduced(mayflies, LAST_WORDS)?, rt.reduced(mayflies, LAST_WORDS)?], [21, 0]);
        Ok(())
    });
    outcome.map(drop)
}
