//! The `auto` planner: multiplicative weights over shortest paths.
//!
//! It starts from the default routes. A link's length grows exponentially with its load. In each
//! round, one shortest-path tree for each source offers each of its pairs a new path, and bytes
//! move from dear paths to cheap ones. The exponential sharpens from stage to stage, until the
//! busiest link meets the lower bound that the same lengths prove. Then paths that earn too little
//! are emptied into the others, and the shares are rounded to bytes.
//!
//! In a large case, only the dearest sources get a full search in a round. The others look among
//! their paths with the fewest hops, which is many times quicker.
//!
//! Effort is counted in links looked at, never in time, so a plan does not depend on the machine's
//! speed.

mod overlay;
mod state;

use crate::bound::Bound;
use crate::graph::{Graph, Group, Tree};
use crate::planning::apportion;
use crate::{Demand, Options, Path, Topology};
use overlay::Overlay;
use state::{State, Strand};

/// The work after which a plan within `FAIR` of its bound is good enough.
const USUAL_WORK: u64 = 100_000_000;
/// The work after which any plan is.
const MOST_WORK: u64 = 900_000_000;
/// The work spent on the bound of another planner's plan.
const BOUND_WORK: u64 = 20_000_000;
/// The work of one round's full searches in a large case, and how many times that makes one large.
const SEARCH_WORK: u64 = 5_000_000;
const LARGE: u64 = 4;
/// The most links kept for quick searches: 256 MB. Groups beyond it wait for a full search.
const MOST_CORRIDORS: usize = 32 << 20;
/// Gaps to the bound: one that is always good enough, and one that is after `USUAL_WORK`.
const TIGHT: f64 = 0.001;
const FAIR: f64 = 0.015;
/// How much busier the busiest link may get for the sake of fewer paths.
const THINNING: f64 = 0.002;
/// The sharpness of each stage.
const STAGES: [f64; 10] = [6.0, 12.0, 24.0, 48.0, 96.0, 192.0, 384.0, 768.0, 1536.0, 3072.0];
/// 2⁶⁴ over the golden ratio, whose multiples are spread evenly.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// The paths of each pair, and a lower bound.
pub(crate) fn solve(
    topology: &Topology,
    pairs: &[Demand],
    options: &Options,
) -> (Vec<Vec<Path>>, f64) {
    if pairs.is_empty() {
        return (Vec::new(), 0.0);
    }
    let mut solver = Solver::new(topology, pairs, options);
    let sharpness = solver.spread(MOST_WORK);
    solver.thin(sharpness);
    let paths = solver.in_bytes();
    (paths, solver.bound.value())
}

/// A lower bound, from a short run of the planner.
pub(crate) fn lower_bound(topology: &Topology, pairs: &[Demand]) -> f64 {
    if pairs.is_empty() {
        return 0.0;
    }
    let options = Options::default();
    let mut solver = Solver::new(topology, pairs, &options);
    if solver.work_of_round() <= BOUND_WORK {
        solver.spread(BOUND_WORK);
    }
    solver.bound.value()
}

struct Solver<'a> {
    topology: &'a Topology,
    pairs: &'a [Demand],
    options: &'a Options,
    graph: Graph,
    groups: Vec<Group>,
    tree: Tree,
    overlay: Option<Overlay<'a>>,
    defaults: Vec<Vec<u32>>,
    state: State,
    bound: Bound<'a>,
    rounds: u64,
    /// In a large case, each group's links for quick searches, and the round of its last full one.
    corridors: Vec<Vec<(u32, u32)>>,
    searched: Vec<u64>,
}

impl<'a> Solver<'a> {
    fn new(topology: &'a Topology, pairs: &'a [Demand], options: &'a Options) -> Self {
        let [forwards, backwards] = [false, true].map(|backwards| {
            let graph = Graph::new(topology, backwards);
            (graph.groups(pairs), graph)
        });
        // When many send to few, trees from the destinations are far fewer.
        let (groups, graph) =
            if 2 * backwards.0.len() < forwards.0.len() { backwards } else { forwards };
        let default = |pair: &Demand| {
            let mut links = Vec::new();
            topology.route(pair.source, pair.destination, &mut links);
            links
        };
        let defaults: Vec<_> = pairs.iter().map(default).collect();
        let only = |(pair, links): (&Demand, &Vec<u32>)| {
            vec![Strand { links: links.clone(), bytes: pair.bytes as f64 }]
        };
        Self {
            state: State::new(topology, pairs.iter().zip(&defaults).map(only).collect()),
            bound: Bound::new(topology, pairs, &graph),
            overlay: options.through.as_ref().and_then(Overlay::new),
            tree: Tree::default(),
            rounds: 0,
            corridors: Vec::new(),
            searched: vec![0; groups.len()],
            topology,
            pairs,
            options,
            graph,
            groups,
            defaults,
        }
    }

    fn work(&self) -> u64 {
        self.tree.work + self.state.work + self.overlay.as_ref().map_or(0, |overlay| overlay.work)
    }

    fn work_of_round(&self) -> u64 {
        self.groups.len() as u64 * self.graph.work()
    }

    fn is_close(&self) -> bool {
        let gap = if self.work() < USUAL_WORK { TIGHT } else { FAIR };
        self.state.busiest() <= self.bound.value() * (1.0 + gap)
    }

    /// Goes back to `earlier` if its busiest link was less busy.
    fn keep_better(&mut self, earlier: State) {
        if earlier.busiest() < self.state.busiest() {
            let work = self.state.work;
            self.state = earlier;
            self.state.work = work;
        }
    }

    /// Runs the stages, and gives the sharpness that it reached.
    fn spread(&mut self, most_work: u64) -> f64 {
        let mut best = self.state.clone();
        let mut reached = STAGES[0];
        for (stage, sharpness) in STAGES.into_iter().enumerate() {
            if self.is_close() || self.work() >= most_work {
                break;
            }
            reached = sharpness;
            let share = if stage < 3 { most_work / 12 } else { most_work / 6 };
            let until = self.work() + share;
            // The lengths swing from round to round, and their mean proves more.
            let mut mean = vec![0.0; self.state.lengths.len()];
            for _ in 0..80 {
                let gain = self.round(sharpness);
                self.state.sharpen(sharpness);
                let total: f64 = self.state.lengths.iter().sum();
                for (mean, length) in mean.iter_mut().zip(&self.state.lengths) {
                    *mean = 0.7 * *mean + length / total;
                }
                if gain < 0.01 + 0.5 / sharpness || self.is_close() || self.work() >= until {
                    break;
                }
            }
            let last = self.work() >= most_work || stage + 1 == STAGES.len();
            let affordable = self.work_of_round() < if last { most_work } else { share / 2 };
            if affordable && !self.is_close() {
                self.bound.lengths(&self.graph, &self.groups, &mut self.tree, &mean);
            } else {
                self.bound.level_sets(&self.graph, &self.groups, &mut self.tree, &mean);
            }
            if self.state.busiest() < best.busiest() {
                best = self.state.clone();
            }
        }
        self.keep_better(best);
        reached
    }

    /// For each group, whether it gets a full search in this round.
    fn choose_searches(&mut self) -> Vec<bool> {
        if self.work_of_round() <= LARGE * SEARCH_WORK {
            return vec![true; self.groups.len()];
        }
        if self.corridors.is_empty() {
            let mut kept = 0;
            for group in &self.groups {
                let corridors =
                    if kept < MOST_CORRIDORS { self.graph.corridors(group) } else { Vec::new() };
                kept += corridors.len();
                self.corridors.push(corridors);
            }
        }
        let claim = |(group, searched): (&Group, &u64)| {
            let cost = |&pair: &usize| self.pairs[pair].bytes as f64 * self.state.dearest(pair);
            group.pairs.iter().map(cost).sum::<f64>() * (self.rounds - searched) as f64
        };
        let mut claims: Vec<_> =
            self.groups.iter().zip(&self.searched).map(claim).enumerate().collect();
        claims.sort_by(|a, b| b.1.total_cmp(&a.1));
        for &(group, _) in claims.iter().take(SEARCH_WORK.div_ceil(self.graph.work()) as usize) {
            self.searched[group] = self.rounds;
        }
        self.searched.iter().map(|&round| round == self.rounds).collect()
    }

    /// Offers each pair a path, then levels the pairs' paths. Gives the share of the distance
    /// travelled that the full searches' offers would have saved.
    fn round(&mut self, sharpness: f64) -> f64 {
        self.rounds += 1;
        let before = self.work();
        let mean = self.state.sharpen(sharpness);
        // A toll on each link keeps paths short. Under a hop limit, some rounds charge far more.
        let steep = if self.options.hop_limit.is_some() {
            8_f64.powi((self.rounds % 4) as i32)
        } else {
            1.0
        };
        let slack = mean * (0.5 / sharpness).clamp(0.002, 0.05);
        let toll = slack * steep;
        let (mut travelled, mut saved) = (0.0, 0.0);
        let full = self.choose_searches();
        let mut order: Vec<usize> = (0..self.groups.len()).collect();
        order.sort_by_key(|&i| {
            (i as u64 + 1).wrapping_mul(GOLDEN).wrapping_mul(2 * self.rounds + 1)
        });
        for i in order {
            let group = &self.groups[i];
            let dear = |(&pair, &leaf): (&usize, &u32)| {
                (self.state.dearest(pair) > 4.0 * slack).then_some((pair, leaf))
            };
            let (pairs, leaves): (Vec<_>, Vec<_>) =
                group.pairs.iter().zip(&group.leaves).filter_map(dear).unzip();
            if pairs.is_empty() || (!full[i] && self.corridors[i].is_empty()) {
                continue;
            }
            let length = |link: u32| self.state.lengths[link as usize] + toll;
            if full[i] {
                self.tree.grow(&self.graph, &[group.root], &leaves, length);
            } else {
                self.tree.grow_within(&self.graph, group.root, &self.corridors[i], length);
            }
            for (&pair, leaf) in pairs.iter().zip(leaves) {
                let state = &mut self.state;
                let mut found = self.tree.path(&self.graph, leaf);
                if let Some(overlay) = &mut self.overlay {
                    let length = |link: u32| state.lengths[link as usize] + toll;
                    found = found.and_then(|links| overlay.path(&self.pairs[pair], links, length));
                }
                let allowed = |links: &Vec<u32>| {
                    self.options.hop_limit.is_none_or(|most| links.len() <= most as usize)
                };
                let links = found.filter(allowed).unwrap_or_else(|| self.defaults[pair].clone());
                let cost = state.cost(&links);
                let mut cheapest = f64::INFINITY;
                for strand in &state.strands[pair] {
                    let theirs = state.cost(&strand.links);
                    state.work += 4 * strand.links.len() as u64;
                    cheapest = cheapest.min(theirs);
                    if full[i] {
                        travelled += strand.bytes * theirs;
                        saved += strand.bytes * (theirs - cost).max(0.0);
                    }
                }
                if cost + slack < cheapest {
                    state.offer(pair, links, self.options.paths);
                }
                state.level(pair, slack);
            }
        }
        // Levelling is cheap beside searching, and gets as much work again.
        let until = 2 * self.work() - before;
        self.settle(slack, 12, until);
        // A search that samples relays or tries tolls in turn may find more the next time.
        let partial = self.overlay.is_some() || self.options.hop_limit.is_some();
        if partial && !self.rounds.is_multiple_of(4) {
            1.0
        } else {
            saved / f64::max(travelled, f64::MIN_POSITIVE)
        }
    }

    /// Levels every pair's paths, at least once and at most `passes` times.
    fn settle(&mut self, slack: f64, passes: usize, until: u64) {
        for _ in 0..passes {
            (0..self.pairs.len()).for_each(|pair| self.state.level(pair, slack));
            if self.work() >= until {
                break;
            }
        }
    }

    /// Brings the busiest link down as far as the paths in use allow.
    fn flatten(&mut self, from: f64, work: u64) {
        for factor in [1.0, 4.0, 16.0, 256.0] {
            let earlier = self.state.clone();
            let mean = self.state.sharpen(from * factor);
            self.settle(mean * 1e-6, 40, self.work() + work / 4);
            self.keep_better(earlier);
        }
    }

    /// Does without the paths that gain too little.
    fn thin(&mut self, sharpness: f64) {
        let work = self.work().clamp(USUAL_WORK / 10, MOST_WORK / 4) / 16;
        let sharpness = sharpness.max(48.0);
        self.flatten(sharpness, work);
        let ceiling = self.state.busiest() * (1.0 + THINNING);
        for _ in 0..3 {
            for (pair, default) in self.defaults.iter().enumerate() {
                self.state.thin(pair, default, ceiling);
            }
            self.flatten(sharpness, work);
        }
    }

    /// Rounds the shares to bytes.
    fn in_bytes(&mut self) -> Vec<Vec<Path>> {
        let shares = |pair: &Demand, strands: &[Strand]| {
            apportion(pair.bytes, &strands.iter().map(|strand| strand.bytes).collect::<Vec<_>>())
        };
        let unrounded = self.state.busiest();
        for (pair, strands) in self.pairs.iter().zip(&mut self.state.strands) {
            for (i, bytes) in shares(pair, strands).into_iter().enumerate() {
                strands[i].bytes = bytes as f64;
            }
            strands.retain(|strand| strand.bytes > 0.0);
        }
        self.state.sharpen(1.0);
        // Where single bytes matter, more rounds move them one by one.
        self.state.whole = true;
        let until = self.work() + USUAL_WORK;
        let mut best = self.state.clone();
        for sharpness in [12.0, 48.0, 192.0].into_iter().flat_map(|sharpness| [sharpness; 6]) {
            if best.busiest() <= unrounded * (1.0 + TIGHT) || self.work() >= until {
                break;
            }
            self.round(sharpness);
            if self.state.busiest() < best.busiest() {
                best = self.state.clone();
            }
        }
        let paths = |(pair, strands): (&Demand, &Vec<Strand>)| {
            let path = |(strand, bytes): (&Strand, u64)| {
                Path::along(self.topology, pair.source, &strand.links, bytes)
            };
            let mut paths: Vec<Path> =
                strands.iter().zip(shares(pair, strands)).map(path).collect();
            paths.retain(|path| path.bytes > 0);
            paths.sort_by_key(|path| std::cmp::Reverse(path.bytes));
            paths
        };
        self.pairs.iter().zip(&best.strands).map(paths).collect()
    }
}
