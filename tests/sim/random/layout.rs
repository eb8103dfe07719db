//! The machine that a program runs on, and where its actors live.

use super::dice::Dice;
use imbrex::{Builder, Index, Shape};
use std::fmt;
use std::ops::Range;

/// Actors are numbered across all arrays.
pub(super) type ActorId = usize;

pub(super) struct Layout {
    pub(super) ranks: usize,
    workers: usize,
    pub(super) spmd: bool,
    policy: String,
    link: String,
    faults: String,
    pub(super) arrays: Vec<Placed>,
    /// First each whole array, and then the subsets.
    pub(super) groups: Vec<Group>,
    /// Each actor's array and index.
    pub(super) actors: Vec<(usize, Index)>,
}

pub(super) struct Placed {
    pub(super) actors: Range<ActorId>,
    /// Decides the shape and the placement.
    seed: u64,
}

pub(super) struct Group {
    pub(super) array: usize,
    /// In order of index.
    pub(super) members: Vec<ActorId>,
}

fn some_of(dice: &mut Dice, choices: &[(&str, usize)]) -> String {
    let chosen = choices.iter().filter(|(_, percent)| dice.below(100) < *percent);
    let text = chosen.map(|(name, _)| *name).collect::<Vec<_>>().join(",");
    if text.is_empty() { "none".into() } else { text }
}

impl Layout {
    pub(super) fn draw(dice: &mut Dice) -> Self {
        let wide = dice.one_in(50);
        let (ranks, workers) = match dice.pick(&[1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 6, 0]) {
            _ if wide => (100 + dice.below(40), 1),
            0 => (7 + dice.below(6), dice.pick(&[1, 1, 2])),
            ranks => (ranks, dice.pick(&[1, 1, 1, 2, 2, 3])),
        };
        let aggregate = ("aggregate", if wide { 100 } else { 75 });
        let policy = some_of(dice, &[("remote-first", 70), ("stagger", 70), aggregate]);
        let latency = format!("latency={}us", dice.pick(&[0, 2, 50, 400]));
        let bandwidth = format!("bandwidth={}MB/s", dice.pick(&[100, 1000, 10_000]));
        let node = format!("ranks-per-node={}", 2 + dice.below(3));
        let link = match dice.one_in(3) {
            true => "none".into(),
            false => some_of(dice, &[(&latency, 80), (&bandwidth, 70), (&node, 40)]),
        };
        let faults = some_of(dice, &[("slow-rank", 15), ("stalled-link", 10)]);
        let spmd = ranks <= 6 && dice.one_in(20);
        let (arrays, groups, actors) = Default::default();
        let mut layout =
            Self { ranks, workers, spmd, policy, link, faults, arrays, groups, actors };
        layout.populate(dice);
        layout
    }

    /// Whether there are enough ranks for aggregation to relay.
    pub(super) fn is_wide(&self) -> bool {
        self.ranks >= 100
    }

    fn populate(&mut self, dice: &mut Dice) {
        let seats = self.ranks * self.workers;
        for array in 0..1 + dice.below(3) {
            let len = match array {
                0 if self.is_wide() => self.ranks,
                0 if dice.one_in(20) => 65 + dice.below(20),
                0 => 1 + dice.below(2 * seats + 4),
                _ => dice.pick(&[0, 1, 2, 3, 7]),
            };
            let actors = self.actors.len()..self.actors.len() + len;
            self.arrays.push(Placed { actors: actors.clone(), seed: dice.word() });
            let shape = self.shape(array);
            self.actors.extend(shape.indices().map(|index| (array, index)));
            self.groups.push(Group { array, members: actors.collect() });
        }
        for _ in 0..dice.below(3) {
            let (array, odds) = (dice.below(self.arrays.len()), dice.pick(&[1, 2, 2, 5]));
            let members = self.arrays[array].actors.clone().filter(|_| dice.one_in(odds)).collect();
            self.groups.push(Group { array, members });
        }
    }

    pub(super) fn shape(&self, array: usize) -> Shape {
        let (len, mut dice) = (self.arrays[array].actors.len(), Dice(self.arrays[array].seed));
        let shape = match dice.below(4) {
            0 => Shape::sparse((0..len).map(|key| 10 * key + dice.below(10))),
            1 if len > 0 && len.is_multiple_of(2) => Shape::grid([len / 2, 2]),
            _ => Shape::line(len),
        };
        match dice.below(5) {
            _ if array == 0 && self.is_wide() => shape.round_robin(),
            0 => shape.on_ranks(|_| dice.below(self.ranks)),
            1 => shape.on_workers(|_| dice.below(self.ranks * self.workers)),
            2 => shape.round_robin(),
            _ => shape,
        }
    }

    pub(super) fn actor(&self, array: usize, index: Index) -> ActorId {
        let mut actors = self.arrays[array].actors.clone();
        actors.find(|&actor| self.actors[actor].1 == index).expect("the array has this index")
    }

    pub(super) fn drivers(&self) -> usize {
        if self.spmd { self.ranks } else { 1 }
    }

    pub(super) fn builder(&self, seed: u64) -> Builder {
        let builder = Builder::new().sim_seed(seed).ranks(self.ranks).workers(self.workers);
        builder.policy(&self.policy).link(&self.link).sim_faults(&self.faults)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ranks, workers, spmd, policy, link, faults, .. } = self;
        let arrays: Vec<_> = self.arrays.iter().map(|array| &array.actors).collect();
        write!(
            f,
            "{ranks} ranks of {workers} workers, spmd {spmd}, policy {policy}, link {link}, \
             faults {faults}, arrays of the actors {arrays:?}"
        )
    }
}
