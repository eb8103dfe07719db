//! An assignment in the making, and the moving of a region from one place to another.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::Range;

use crate::graph::Graph;
use crate::loads::Figures;

/// What a link between workers of one rank costs, if one between ranks costs 1.
const NEAR: f32 = 0.4;
/// The weight of links against the logarithm of work. In a 3D grid, one more neighbour at the
/// destination is worth about as much as 2.7 times the work.
const PULL: f32 = 3.0;
/// An actor with more neighbours than this is judged by this many.
const SAMPLE: usize = 32;
/// A pile of up to this size is cheap enough to search whole for every pour.
const SMALL: usize = 2048;

/// An actor whose work is not negligible.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub(crate) work: f64,
    pub(crate) actor: usize,
}

fn heaviest_first(a: &Piece, b: &Piece) -> Ordering {
    b.work.total_cmp(&a.work).then(a.actor.cmp(&b.actor))
}

/// How much a pour moves.
#[derive(Clone, Copy)]
pub(crate) struct Measure {
    /// It stops once it has moved this much work.
    pub(crate) want: f64,
    /// It never moves more than this.
    pub(crate) most: f64,
    /// It moves only actors that are heavier than this.
    pub(crate) above: f64,
}

/// Where every actor is. The places are the workers, then one for the actors that have no worker,
/// then any more that were asked for, which stand for other groups.
pub(crate) struct Board<'a> {
    pub(crate) figures: &'a Figures,
    pub(crate) graph: Graph,
    pub(crate) place: Vec<usize>,
    /// All the work at each place.
    pub(crate) held: Vec<f64>,
    /// What may move from each place, heaviest first.
    pub(crate) piles: Vec<Vec<Piece>>,
    /// The logarithm of each actor's work, counted from the negligible.
    heft: Vec<f32>,
}

impl<'a> Board<'a> {
    pub(crate) fn new(figures: &'a Figures, graph: Graph, other_groups: usize) -> Self {
        let places = figures.workers() + 1 + other_groups;
        let mut held = figures.base.clone();
        held.resize(places, 0.0);
        let mut piles = vec![Vec::new(); places];
        let mut heft = vec![0.0; figures.work.len()];
        for (actor, (&work, &home)) in figures.work.iter().zip(&figures.home).enumerate() {
            if work > figures.negligible {
                held[home] += work;
                heft[actor] = ((work / figures.negligible) as f32).ln().min(40.0);
                piles[home].push(Piece { work, actor });
            }
        }
        piles.iter_mut().for_each(|pile| pile.sort_unstable_by(heaviest_first));
        Self { figures, graph, place: figures.home.clone(), held, piles, heft }
    }

    pub(crate) fn time(&self, worker: usize) -> f64 {
        self.held[worker] / self.figures.speed[worker]
    }

    /// The work that `worker` can take before it reaches `time`; negative if it is past that.
    pub(crate) fn room(&self, worker: usize, time: f64) -> f64 {
        time * self.figures.speed[worker] - self.held[worker]
    }

    pub(crate) fn slowest_first(&self) -> Vec<usize> {
        let mut workers: Vec<usize> = (0..self.figures.workers()).collect();
        workers.sort_by(|&a, &b| self.time(b).total_cmp(&self.time(a)));
        workers
    }

    pub(crate) fn longest(&self) -> f64 {
        (0..self.figures.workers()).map(|worker| self.time(worker)).fold(0.0, f64::max)
    }

    /// The part of the pile at `place` that is heavier than `above`.
    pub(crate) fn heavier(&self, place: usize, above: f64) -> &[Piece] {
        let pile = &self.piles[place];
        &pile[..pile.partition_point(|piece| piece.work > above)]
    }

    /// The cost of a link between two places.
    pub(crate) fn distance(&self, a: usize, b: usize) -> f32 {
        match (self.figures.rank.get(a), self.figures.rank.get(b)) {
            _ if a == b => 0.0,
            (Some(a), Some(b)) if a == b => NEAR,
            _ => 1.0,
        }
    }

    /// How the links of `actor` favour a move to `to`: from -1, if they all lead to where it is,
    /// to 1, if they all lead there. An actor without links counts as -1.
    pub(crate) fn pull(&self, actor: usize, to: usize) -> f32 {
        let from = self.place[actor];
        let (mut saved, mut seen) = (0.0, 0.0);
        for (other, part) in self.graph.around(actor).take(SAMPLE) {
            let there = self.place[other];
            saved += part * (self.distance(from, there) - self.distance(to, there));
            seen += part;
        }
        let most = seen * self.distance(from, to);
        if most > 0.0 { saved / most } else { -1.0 }
    }

    /// Moves one actor.
    pub(crate) fn shift(&mut self, piece: Piece, to: usize) {
        let from = self.place[piece.actor];
        let slot = |pile: &[Piece]| pile.partition_point(|p| heaviest_first(p, &piece).is_lt());
        let (old, new) = (slot(&self.piles[from]), slot(&self.piles[to]));
        self.piles[from].remove(old);
        self.piles[to].insert(new, piece);
        self.place[piece.actor] = to;
        self.held[from] -= piece.work;
        self.held[to] += piece.work;
    }

    /// Moves actors one by one, always the best that fits by its work and its links, so that the
    /// region at `to` grows along its boundary. Returns the work that moved.
    pub(crate) fn pour(&mut self, from: usize, to: usize, measure: Measure) -> f64 {
        let Measure { want, most, above } = measure;
        let end = self.heavier(from, above).len();
        let mut next = self.heavier(from, most).len();
        if want <= 0.0 || next >= end {
            return 0.0;
        }
        let mut frontier = self.frontier(from, to, next..end, above);
        let (mut moved, mut total) = (Vec::new(), 0.0);
        let mut judged = (usize::MAX, 0);
        while total < want {
            let fits = |actor: usize| {
                self.place[actor] == from && self.figures.work[actor] <= most - total
            };
            while next < end && !fits(self.piles[from][next].actor) {
                next += 1;
            }
            if next == end {
                break;
            }
            // The heaviest actor starts a new region if it beats all those on the boundary.
            let seed = self.piles[from][next].actor;
            if judged.0 != seed {
                judged = (seed, self.merit(seed, to));
            }
            let actor = match frontier.best(fits) {
                Some((merit, actor)) if merit >= judged.1 => actor,
                _ => seed,
            };
            let work = self.figures.work[actor];
            self.place[actor] = to;
            moved.push(Piece { work, actor });
            total += work;
            self.offer_neighbours(&mut frontier, actor, from, to, above);
        }
        self.held[from] -= total;
        self.held[to] += total;
        moved.sort_unstable_by(heaviest_first);
        let mut gone = moved.iter().peekable();
        self.piles[from].retain(|piece| gone.next_if(|next| next.actor == piece.actor).is_none());
        self.piles[to].append(&mut moved);
        self.piles[to].sort_by(heaviest_first);
        total
    }

    /// The first candidates for a pour, found from whichever side has less to search.
    fn frontier(&self, from: usize, to: usize, span: Range<usize>, above: f64) -> Frontier {
        let mut frontier = Frontier::default();
        if span.len() <= SMALL.max(self.piles[to].len()) {
            for piece in &self.piles[from][span] {
                frontier.offer(self.merit(piece.actor, to), piece.actor);
            }
        } else {
            for piece in &self.piles[to] {
                self.offer_neighbours(&mut frontier, piece.actor, from, to, above);
            }
        }
        frontier
    }

    fn offer_neighbours(&self, into: &mut Frontier, of: usize, from: usize, to: usize, above: f64) {
        for (other, _) in self.graph.around(of) {
            if self.place[other] == from && self.figures.work[other] > above {
                into.offer(self.merit(other, to), other);
            }
        }
    }

    /// How good it is to move `actor`. It is coarse, so that near ties go by age in the frontier.
    fn merit(&self, actor: usize, to: usize) -> usize {
        let merit = self.heft[actor] + PULL * (1.0 + self.pull(actor, to));
        (merit * 16.0 + 0.5) as usize
    }
}

/// The candidates of a pour. Among equals the oldest is first, which keeps a region compact.
///
/// Merit only rises during a pour, so an actor is simply offered again when a neighbour moves.
#[derive(Default)]
struct Frontier {
    by_merit: Vec<VecDeque<u32>>,
    /// No queue from this one on has anything in it.
    end: usize,
}

impl Frontier {
    fn offer(&mut self, merit: usize, actor: usize) {
        if merit >= self.by_merit.len() {
            self.by_merit.resize_with(merit + 1, VecDeque::new);
        }
        self.by_merit[merit].push_back(actor as u32);
        self.end = self.end.max(merit + 1);
    }

    /// The best actor that `fits`, with its merit. Better ones that do not are dropped.
    fn best(&mut self, fits: impl Fn(usize) -> bool) -> Option<(usize, usize)> {
        while let Some(queue) = self.by_merit[..self.end].last_mut() {
            match queue.front() {
                Some(&actor) if fits(actor as usize) => {
                    return Some((self.end - 1, actor as usize));
                }
                Some(_) => drop(queue.pop_front()),
                None => self.end -= 1,
            }
        }
        None
    }
}
