//! The jobs that a program runs as, and where and when its actors live.

use super::dice::Dice;
use super::machine::Machine;
use imbrex::{Index, Shape};
use std::fmt;
use std::ops::Range;

/// Actors are numbered across all arrays.
pub(super) type ActorId = usize;

pub(super) struct Layout {
    pub(super) spmd: bool,
    pub(super) runs: usize,
    /// Each job's runs and machine. A job resumes from the last checkpoint of the one before.
    pub(super) jobs: Vec<(Range<usize>, Machine)>,
    pub(super) arrays: Vec<Placed>,
    /// First each whole array, and then the subsets.
    pub(super) groups: Vec<Group>,
    /// Each actor's array and index.
    pub(super) actors: Vec<(usize, Index)>,
    /// The runs in which each actor exists. An array's first actor exists in all.
    pub(super) lives: Vec<Range<usize>>,
}

pub(super) struct Placed {
    pub(super) actors: Range<ActorId>,
    /// Whether actors come and go.
    pub(super) changes: bool,
    /// Decides the shape and the placement.
    seed: u64,
}

pub(super) struct Group {
    pub(super) array: usize,
    /// All that are ever in it, in order of index.
    pub(super) members: Vec<ActorId>,
}

impl Layout {
    pub(super) fn draw(dice: &mut Dice) -> Self {
        let wide = dice.one_in(80);
        let runs = dice.pick(if wide { &[1, 1, 2] } else { &[1, 1, 1, 2, 2, 2, 3, 3] });
        let mut jobs = vec![(0..runs, Machine::draw(dice, wide))];
        let spmd = jobs[0].1.ranks <= 6 && dice.one_in(12);
        for run in 1..runs {
            if dice.one_in(5) {
                jobs.last_mut().unwrap().0.end = run;
                jobs.push((run..runs, Machine::draw(dice, false)));
            }
        }
        let (arrays, groups, actors, lives) = Default::default();
        let mut layout = Self { spmd, runs, jobs, arrays, groups, actors, lives };
        layout.populate(dice);
        layout
    }

    pub(super) fn machine(&self, run: usize) -> &Machine {
        &self.jobs.iter().find(|(runs, _)| runs.contains(&run)).expect("each run has a job").1
    }

    fn populate(&mut self, dice: &mut Dice) {
        let (machine, runs) = (self.machine(0).clone(), self.runs);
        for array in 0..1 + dice.below(3) {
            let len = match array {
                0 if machine.is_wide() => machine.ranks,
                0 if dice.one_in(20) => 65 + dice.below(20),
                0 => 1 + dice.below(2 * machine.ranks * machine.workers + 4),
                _ => dice.pick(&[0, 1, 2, 3, 7]),
            };
            let actors = self.actors.len()..self.actors.len() + len;
            let changes = runs > 1 && dice.one_in(3);
            self.arrays.push(Placed { actors: actors.clone(), changes, seed: dice.roll() });
            let shape = self.shape(array);
            self.actors.extend(shape.indices().map(|index| (array, index)));
            self.lives.extend((0..len).map(|place| {
                let born = dice.below(runs);
                let life = born..born + 1 + dice.below(runs - born);
                if changes && place > 0 && dice.one_in(2) { life } else { 0..runs }
            }));
            self.groups.push(Group { array, members: actors.collect() });
        }
        for _ in 0..dice.below(3) {
            let (array, odds) = (dice.below(self.arrays.len()), dice.pick(&[1, 2, 2, 5]));
            let members = self.members(array, 0).filter(|_| dice.one_in(odds)).collect();
            self.groups.push(Group { array, members });
        }
    }

    /// With every actor that the array ever has.
    pub(super) fn shape(&self, array: usize) -> Shape {
        let (len, mut dice) = (self.arrays[array].actors.len(), Dice(self.arrays[array].seed));
        let machine = self.machine(0);
        let shape = match dice.below(4) {
            0 => Shape::sparse((0..len).map(|key| 10 * key + dice.below(10))),
            1 if len > 0 && len.is_multiple_of(2) => Shape::grid([len / 2, 2]),
            _ => Shape::line(len),
        };
        match dice.below(5) {
            _ if array == 0 && machine.is_wide() => shape.round_robin(),
            0 => shape.on_ranks(|_| dice.below(machine.ranks)),
            1 => shape.on_workers(|_| dice.below(machine.ranks * machine.workers)),
            2 => shape.round_robin(),
            _ => shape,
        }
    }

    pub(super) fn actor(&self, array: usize, index: Index) -> ActorId {
        let mut actors = self.arrays[array].actors.clone();
        actors.find(|&actor| self.actors[actor].1 == index).expect("the array has this index")
    }

    pub(super) fn members(&self, group: usize, run: usize) -> impl Iterator<Item = ActorId> {
        let members = self.groups[group].members.iter().copied();
        members.filter(move |&actor| self.lives[actor].contains(&run))
    }

    pub(super) fn everyone(&self, run: usize) -> Vec<ActorId> {
        (0..self.arrays.len()).flat_map(|array| self.members(array, run)).collect()
    }

    pub(super) fn drivers(&self, run: usize) -> usize {
        if self.spmd { self.machine(run).ranks } else { 1 }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (runs, machine) in &self.jobs {
            write!(f, "{machine} for the runs {runs:?}; ")?;
        }
        let arrays: Vec<_> = self.arrays.iter().map(|array| &array.actors).collect();
        write!(f, "spmd {}, arrays of the actors {arrays:?}", self.spmd)
    }
}
