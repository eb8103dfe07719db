//! Using the machine's topology: where aggregators sit, and the ways that data takes to them.
//!
//! Nobody knows beforehand which rank will send what, so the head plans for the traffic of a step that
//! has ended, and later steps use that plan. A relay passes data on at once. What it holds is within
//! the sources' windows, and it waits for nothing, so relays cannot deadlock.

use super::{Lane, Post, Tools, Word};
use crate::setup::{Layout, PartId, Setup};
use imbrex_route::{Demand, Options, Planner};
use imbrex_runtime::{Error, Result};
use imbrex_topology::Network;
use std::collections::BTreeMap;

/// A plan is used only if it takes at least this much off the busiest link, since relays cost.
const LEAST_GAIN: f64 = 1.1;

/// Bytes by source and aggregator.
pub(super) type Traffic = BTreeMap<(usize, usize), u64>;
/// The ways to each aggregator: the relay ranks of each, and its weight.
pub(crate) type Ways = BTreeMap<usize, Vec<(Vec<usize>, u64)>>;

#[derive(Default)]
pub(super) struct Paths {
    network: Option<Network>,
    /// The aggregators' ranks, by their number.
    seats: BTreeMap<usize, Vec<usize>>,
    ways: Ways,
    /// The bytes sent along each of those so far.
    sent: BTreeMap<(usize, usize), u64>,
    pub(super) relayed: u64,
    /// At the head: what was last planned for, and whether that is still going on.
    planned: Traffic,
    is_planning: bool,
}

impl Paths {
    pub(super) fn new(network: Option<Network>) -> Self {
        Self { network, ..Self::default() }
    }

    /// The rank that writes a part. With no topology, aggregators are evenly spaced among the hosts.
    pub(super) fn aggregator(&mut self, setup: &Setup, layout: Layout, part: PartId) -> usize {
        let (number, count, hosts) =
            (setup.aggregator(layout, part), layout.aggregators, &setup.hosts);
        match &self.network {
            Some(network) => {
                self.seats.entry(count).or_insert_with(|| network.spread(hosts.clone(), count))
                    [number]
            }
            None => hosts.start + number * hosts.len() / count,
        }
    }

    pub(super) fn adopt(&mut self, ways: Ways) {
        (self.ways, self.sent) = (ways, BTreeMap::new());
    }

    /// Puts a word of `bytes` for `to` on the way that is furthest behind its weight, and gives the
    /// rank that it goes to first.
    pub(super) fn address(
        &mut self,
        from: usize,
        to: usize,
        bytes: usize,
        word: Word,
    ) -> (usize, Word) {
        let ways = self.ways.get(&to).into_iter().flatten().enumerate();
        let load =
            |way, weight| (self.sent.get(&(to, way)).unwrap_or(&0) + bytes as u64) as f64 / weight;
        let loads = ways.map(|(way, (relays, weight))| (load(way, *weight as f64), way, relays));
        let Some((_, way, relays)) = loads.min_by(|a, b| a.0.total_cmp(&b.0)) else {
            return (to, word);
        };
        *self.sent.entry((to, way)).or_default() += bytes as u64;
        let Some((&first, others)) = relays.split_first() else { return (to, word) };
        self.relayed += bytes as u64;
        let rest = [to].into_iter().chain(others.iter().rev().copied()).collect();
        (first, Word::Via { from, rest, word: Box::new(word) })
    }
}

/// The ways of every source, which are none if the default routes are about as good.
fn plan(network: &Network, traffic: &Traffic) -> Result<BTreeMap<usize, Ways>> {
    let ends = |&(from, to): &(usize, usize)| (network.node_of(from), network.node_of(to));
    let demand = |(pair, &bytes)| Demand { source: ends(pair).0, destination: ends(pair).1, bytes };
    let (demands, options) =
        (Vec::from_iter(traffic.iter().map(demand)), Options::default().through(network));
    let plan = |planner| {
        imbrex_route::plan(network.topology(), &demands, planner, &options)
            .map_err(|cause| Error::new(format!("planning the paths of output: {cause}")))
    };
    let (direct, best) = (plan(Planner::Direct)?, plan(Planner::Auto)?);
    let pays = best.max_link_bytes() * LEAST_GAIN <= direct.max_link_bytes();
    let flows = best.flows().iter().filter(|_| pays);
    let flows: BTreeMap<_, _> = flows.map(|flow| ((flow.source, flow.destination), flow)).collect();

    let mut all = BTreeMap::<_, Ways>::new();
    for pair @ &(from, to) in traffic.keys() {
        let rank_on = |node| network.ranks_on(node)[from % network.ranks_on(node).len()] as usize;
        let paths = flows.get(&ends(pair)).into_iter().flat_map(|flow| &flow.paths);
        let ways = paths.filter(|path| path.bytes > 0).filter_map(|path| {
            Some((path.relays(network)?.into_iter().map(rank_on).collect(), path.bytes))
        });
        all.entry(from).or_default().insert(to, ways.collect());
    }
    Ok(all)
}

impl Post {
    /// At the head: plans for the traffic of a step, unless it is like that of the present plan.
    pub(super) fn plan_for(&mut self, traffic: Traffic) {
        let paths = &mut self.paths;
        let is_like = |(pair, &bytes): (_, &u64)| {
            paths
                .planned
                .get(pair)
                .is_some_and(|&planned| (planned / 2..=planned * 2).contains(&bytes))
        };
        let is_due = !paths.is_planning && !traffic.iter().all(is_like);
        let Some(network) = paths.network.clone().filter(|_| is_due) else { return };
        (paths.planned, paths.is_planning) = (traffic.clone(), true);
        self.spawn(
            Lane::Plan,
            move |_: &Tools| plan(&network, &traffic),
            |post, all| {
                post.paths.is_planning = false;
                post.words.extend(all.into_iter().map(|(source, ways)| (source, Word::Ways(ways))));
                Ok(())
            },
        );
    }
}
