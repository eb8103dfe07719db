//! A random graph of streams, and what a sequential program says flows through it.

use crate::random::dice::{Dice, delay};
use imbrex::stream::{Route, Size};
use std::time::Duration;

#[derive(Clone, Debug)]
pub(super) struct Graph {
    pub(super) groups: Vec<Node>,
    /// Each goes to a later group than it comes from, and they are in the order of their origins.
    pub(super) edges: Vec<Edge>,
    pub(super) actors: usize,
    pub(super) steps: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub(super) size: Size,
    /// How long it sleeps after every fifth element that it takes.
    pub(super) nap: Option<Duration>,
    /// Whether it waits for its outputs to be consumed.
    pub(super) closes: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    /// `None` is the actors.
    pub(super) from: Option<usize>,
    pub(super) to: usize,
    /// `None` is by key.
    pub(super) route: Option<Route>,
    pub(super) encoded: bool,
    pub(super) granularity: Option<usize>,
    pub(super) capacity: usize,
    pub(super) unbounded: bool,
    /// Only into a group without outputs, so that the model knows all that is sent.
    pub(super) sampling: bool,
    salt: u64,
}

impl Graph {
    pub(super) fn draw(dice: &mut Dice, workers: usize) -> Self {
        let count = 2 + dice.below(3);
        let rest = dice.below(count + 1);
        let groups = Vec::from_iter((0..count).map(|group| {
            let some = Size::Count(1 + dice.below(workers.min(3)));
            let size = dice.pick(&[Size::All, some, Size::Fraction(0.1), Size::Fraction(0.25)]);
            let (size, nap) = (if group == rest { Size::Rest } else { size }, delay(dice));
            Node { size, nap: dice.one_in(3).then_some(nap), closes: dice.one_in(2) }
        }));
        let mut ends = Vec::from_iter((0..1 + dice.below(4)).map(|_| {
            let to = 1 + dice.below(count - 1);
            (Some(dice.below(to)).filter(|_| !dice.one_in(4)), to)
        }));
        ends.sort_unstable();
        let routes = [Route::Fixed, Route::RoundRobin, Route::Broadcast, Route::LeastLoaded];
        let edges = Vec::from_iter(ends.iter().map(|&(from, to)| {
            let unbounded = dice.one_in(8);
            let is_sink = ends.iter().all(|(from, _)| *from != Some(to));
            Edge {
                from,
                to,
                route: Some(dice.pick(&routes)).filter(|_| !dice.one_in(4)),
                encoded: dice.one_in(2),
                granularity: dice.pick(&[None, None, Some(1), Some(50), Some(100), Some(4096)]),
                capacity: dice.pick(&[1, 64, 200, 1000, 1 << 20]),
                unbounded,
                sampling: is_sink && !unbounded && dice.one_in(4),
                salt: dice.roll(),
            }
        }));
        Self { groups, edges, actors: dice.below(7), steps: 1 + dice.below(3) as u64 }
    }

    /// The values sent on each edge, sorted, if the groups have this many members.
    pub(super) fn model(&self, members: &[usize]) -> Vec<Vec<u64>> {
        let mut sent: Vec<Vec<u64>> = Vec::new();
        for edge in &self.edges {
            let (producers, steps) = match edge.from {
                Some(group) => (members[group], 1),
                None => (self.actors, self.steps),
            };
            let turns = (0..producers).flat_map(|who| (0..steps).map(move |step| (who, step)));
            let mut values = Vec::from_iter(turns.flat_map(|(who, step)| edge.fresh(who, step)));
            for (_, input) in self.edges.iter().zip(&sent).filter(|(e, _)| Some(e.to) == edge.from)
            {
                values.extend(input.iter().filter_map(|&value| edge.derived(value)));
            }
            values.sort_unstable();
            sent.push(values);
        }
        sent
    }
}

impl Edge {
    /// What a producer sends of its own accord. A third of them are silent.
    pub(super) fn fresh(&self, producer: usize, step: u64) -> Vec<u64> {
        let mut dice = Dice(self.salt ^ (producer as u64) << 8 ^ step);
        let most = dice.pick(&[0, 3, 25]);
        (0..dice.below(most + 1)).map(|_| dice.roll()).collect()
    }

    /// What it sends for a value that it has taken.
    pub(super) fn derived(&self, value: u64) -> Option<u64> {
        Some(Dice(self.salt ^ value).roll()).filter(|word| word >> 63 == 0)
    }

    pub(super) fn is_broadcast(&self) -> bool {
        self.route == Some(Route::Broadcast)
    }
}
