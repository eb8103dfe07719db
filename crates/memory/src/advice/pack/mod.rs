//! Choosing the objects with most impact that one memory can hold at every moment.

mod exact;
mod heuristic;
#[cfg(all(test, not(miri)))]
pub(super) mod tests;
mod timeline;

use timeline::Load;
pub(super) use timeline::{Spans, footprint, moments};

use super::Solver;
use crate::{Error, Result};

/// The most competing objects for which `Solver::Auto` tries the exact search.
const SMALL: usize = 24;
/// The most that `Solver::Exact` accepts.
const MOST_EXACT: usize = 64;
/// The steps that one optional search may take. See [`Load::work`].
const EFFORT: u64 = 20_000_000;

/// An object that asks for room.
#[derive(Clone, Copy)]
pub(super) struct Item<'a> {
    pub(super) bytes: u64,
    /// Algorithm 1 takes the highest first.
    pub(super) priority: f64,
    pub(super) impact: f64,
    pub(super) spans: &'a Spans,
}

/// What became of an item. The numbers are those of other items, which are in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    In,
    TooLarge,
    EvictedBy(usize),
    CrowdedBy(usize),
}

/// How a packing was found, from the weakest way to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Method {
    Thesis,
    Improved,
    Exact,
}

/// Decides which items go in.
pub(super) fn pack(items: &[Item], capacity: u64, solver: Solver) -> Result<(Vec<Fate>, Method)> {
    // Only the moments at which not everything fits constrain anything, so the search sees only
    // those, and only the items that are alive at one.
    let possible = |item: &&Item| item.bytes <= capacity;
    let mut crowded_before = vec![0];
    let mut crowded = 0;
    for bytes in footprint(items.iter().filter(possible).map(|item| (item.bytes, item.spans))) {
        crowded += usize::from(bytes > capacity.into());
        crowded_before.push(crowded);
    }
    let mut contested = Vec::new();
    for (index, item) in items.iter().enumerate().filter(|(_, item)| possible(item)) {
        let mut spans = Spans::new();
        for span in item.spans {
            timeline::append(&mut spans, crowded_before[span.start]..crowded_before[span.end]);
        }
        if item.bytes > 0 && !spans.is_empty() {
            contested.push((index, spans));
        }
    }
    let rivals = Vec::from_iter(contested.iter().map(|(i, spans)| Item { spans, ..items[*i] }));

    let mut packing = Packing::new(&rivals, capacity);
    let method = packing.solve(solver)?;
    let alone = |item: &Item| if possible(&item) { Fate::In } else { Fate::TooLarge };
    let mut fates = Vec::from_iter(items.iter().map(alone));
    // A search may leave out an item that fits: one with no impact, or one whose room came free.
    packing.fill(&packing.by_density());
    for (rival, (index, _)) in contested.iter().enumerate() {
        if packing.inside[rival] {
            continue;
        }
        fates[*index] = match packing.evicted_by[rival] {
            Some(by) if packing.inside[by] => Fate::EvictedBy(contested[by].0),
            _ => Fate::CrowdedBy(contested[packing.largest_obstacle(rival)].0),
        };
    }
    Ok((fates, method))
}

/// A set of items that is never over capacity. Every item would fit by itself.
struct Packing<'a> {
    items: &'a [Item<'a>],
    capacity: u64,
    load: Load,
    inside: Vec<bool>,
    evicted_by: Vec<Option<usize>>,
}

impl<'a> Packing<'a> {
    fn new(items: &'a [Item<'a>], capacity: u64) -> Self {
        let moments = items.iter().filter_map(|item| Some(item.spans.last()?.end)).max();
        Self {
            items,
            capacity,
            load: Load::new(moments.unwrap_or(0)),
            inside: vec![false; items.len()],
            evicted_by: vec![None; items.len()],
        }
    }

    fn solve(&mut self, solver: Solver) -> Result<Method> {
        let count = self.items.len();
        let too_hard = |why: &str| {
            let fix = "use the solver `auto`";
            Error::new(format!("{count} objects compete for one memory, and {why}; {fix}"))
        };
        if solver == Solver::Exact && count > MOST_EXACT {
            return Err(too_hard(&format!("the exact solver takes at most {MOST_EXACT}")));
        }
        self.algorithm_1();
        if solver == Solver::Thesis {
            return Ok(Method::Thesis);
        }
        self.improve();
        match solver {
            Solver::Exact if self.optimise(5 * EFFORT) => Ok(Method::Exact),
            Solver::Exact => Err(too_hard("the exact search is too long to finish")),
            _ if count <= SMALL && self.optimise(EFFORT) => Ok(Method::Exact),
            _ => Ok(Method::Improved),
        }
    }

    /// A moment at which there is no room for an item that is outside.
    fn clash(&mut self, item: usize) -> Option<usize> {
        let Item { bytes, spans, .. } = self.items[item];
        self.load.above(spans, self.capacity - bytes)
    }

    /// Puts an item in, if it fits at every moment of its life.
    fn admit(&mut self, item: usize) -> bool {
        let fits = !self.inside[item] && self.clash(item).is_none();
        if fits {
            self.insert(item);
        }
        fits
    }

    /// Puts in an item that is known to fit.
    fn insert(&mut self, item: usize) {
        let Item { bytes, spans, .. } = self.items[item];
        self.load.change(spans, |used| used + bytes);
        self.inside[item] = true;
    }

    fn remove(&mut self, item: usize) {
        let Item { bytes, spans, .. } = self.items[item];
        self.load.change(spans, |used| used - bytes);
        self.inside[item] = false;
    }

    /// Admits what fits, in this order, and returns those.
    fn fill(&mut self, order: &[usize]) -> Vec<usize> {
        order.iter().copied().filter(|&item| self.admit(item)).collect()
    }

    /// Whether an item takes up room at that moment.
    fn holds(&mut self, item: usize, moment: usize) -> bool {
        self.load.work += 1;
        self.inside[item] && self.items[item].is_alive(moment)
    }

    /// The largest item in the way of one that does not fit.
    fn largest_obstacle(&mut self, item: usize) -> usize {
        let (items, moment) = (self.items, self.clash(item).expect("what fits is in"));
        let obstacles = (0..items.len()).filter(|&other| self.holds(other, moment));
        obstacles.max_by_key(|&other| items[other].bytes).expect("each item fits by itself")
    }

    fn impact(&self) -> f64 {
        let inside = self.items.iter().zip(&self.inside).filter(|(_, inside)| **inside);
        inside.map(|(item, _)| item.impact).sum()
    }

    /// All items, from the highest key to the lowest.
    fn ranked(&self, key: impl Fn(&Item) -> f64) -> Vec<usize> {
        let keys = Vec::from_iter(self.items.iter().map(key));
        let mut order = Vec::from_iter(0..keys.len());
        order.sort_by(|&a, &b| keys[b].total_cmp(&keys[a]));
        order
    }

    /// All items, by impact for each byte and moment that they take.
    fn by_density(&self) -> Vec<usize> {
        self.ranked(|item| {
            let moments: usize = item.spans.iter().map(|span| span.len()).sum();
            item.impact / (item.bytes as f64 * moments as f64)
        })
    }
}

impl Item<'_> {
    fn is_alive(&self, moment: usize) -> bool {
        let next = self.spans.partition_point(|span| span.end <= moment);
        self.spans.get(next).is_some_and(|span| span.start <= moment)
    }
}
