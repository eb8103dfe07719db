//! Turns what the ranks have to send, and a plan, into what each rank does.

use crate::plans::Plans;
use crate::{Moved, Order};
use imbrex_route::{Demand, Plan};
use imbrex_runtime::{Error, Result};
use imbrex_topology::Network;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// The chunk of data that crosses no known link. Up to this size, a parcel is sent uncopied.
const WHOLE: u64 = 256 << 20;

/// A plan is followed if it leaves at most this share of direct routing's busiest link.
const WORTHWHILE: f64 = 0.9;

/// How data is moved along its routes.
pub(crate) struct Settings {
    pub(crate) chunk: u64,
    pub(crate) order: Order,
    pub(crate) relay_memory: u64,
    pub(crate) direct_below: u64,
    pub(crate) cost: Option<Cost>,
}

/// What relaying takes under the simulator.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Cost {
    pub(crate) per_chunk: Duration,
    pub(crate) bytes_per_second: f64,
}

impl Cost {
    pub(crate) fn of(self, bytes: usize) -> Duration {
        self.per_chunk.saturating_add(Duration::from_secs_f64(bytes as f64 / self.bytes_per_second))
    }
}

/// What one rank has to send, and what it expects.
#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The destination, label and size of each parcel.
    pub(crate) outgoing: Vec<(usize, Option<u64>, u64)>,
    pub(crate) expected: Option<Vec<(usize, u64)>>,
    pub(crate) complaint: Option<String>,
}

/// One rank's part in a transfer.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Brief {
    pub(crate) lanes: Vec<Lane>,
    pub(crate) incoming: Vec<Incoming>,
    /// The bytes that end here, by wave.
    pub(crate) due: BTreeMap<u32, u64>,
    pub(crate) chunk: u64,
    pub(crate) order: Order,
    pub(crate) cost: Option<Cost>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Incoming {
    pub(crate) rank: usize,
    pub(crate) label: Option<u64>,
    pub(crate) bytes: u64,
}

/// A range of one parcel, on one route.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Lane {
    source: u32,
    /// The parcel's place at its source.
    pub(crate) parcel: u32,
    /// Its place at its destination.
    pub(crate) slot: u32,
    pub(crate) offset: u64,
    pub(crate) bytes: u64,
    /// The relays, and then the destination.
    pub(crate) route: Vec<u32>,
    pub(crate) chunk: u64,
    pub(crate) wave: u32,
    pub(crate) credits: u64,
}

impl Lane {
    fn destination(&self) -> u32 {
        self.route[self.route.len() - 1]
    }

    /// Each once, since a chunk is in only one place at a time.
    fn relays(&self) -> impl Iterator<Item = u32> {
        let relays = &self.route[..self.route.len() - 1];
        (0..relays.len()).filter(|&i| !relays[..i].contains(&relays[i])).map(|i| relays[i])
    }
}

/// Every rank's brief, and what is known of the transfer before it begins.
pub(crate) fn schedule(
    manifests: &[Manifest],
    network: Option<&Network>,
    settings: &Settings,
    plans: &mut Plans,
) -> Result<(Vec<Brief>, Moved)> {
    check(manifests, settings)?;
    let Settings { order, cost, .. } = *settings;
    let chunk = settings.chunk.min(settings.relay_memory).min(WHOLE);
    let mut briefs = vec![Brief { chunk, order, cost, ..Brief::default() }; manifests.len()];
    let mut lanes = Vec::new();
    for (rank, manifest) in manifests.iter().enumerate() {
        for (parcel, &(to, label, bytes)) in (0..).zip(&manifest.outgoing) {
            let (source, slot) = (rank as u32, briefs[to].incoming.len() as u32);
            briefs[to].incoming.push(Incoming { rank, label, bytes });
            let is_far = network.is_some_and(|net| net.node_of(rank) != net.node_of(to));
            let (route, chunk) = (vec![to as u32], if is_far { chunk } else { WHOLE });
            let (offset, wave, credits) = (0, 0, u64::MAX);
            if bytes > 0 {
                lanes.push(Lane {
                    source,
                    parcel,
                    slot,
                    offset,
                    bytes,
                    route,
                    chunk,
                    wave,
                    credits,
                });
            }
        }
    }

    let mut moved = Moved { bytes: lanes.iter().map(|lane| lane.bytes).sum(), ..Moved::default() };
    if let Some(network) = network {
        moved.direct_link_bytes = busiest_link(&lanes, network)?;
        moved.max_link_bytes = moved.direct_link_bytes;
        let (mut planned, large) = by_nodes(&lanes, network, settings.direct_below);
        let demand = |(&(source, destination), lanes): (&(u32, u32), &Vec<Lane>)| Demand {
            source,
            destination,
            bytes: lanes.iter().map(|lane| lane.bytes).sum(),
        };
        let demands: Vec<Demand> = large.iter().map(demand).collect();
        let is_given = plans.given.is_some();
        if is_given || !demands.is_empty() {
            let (plan, cached) = plans.find(network, &demands)?;
            planned.extend(follow(&plan, large, network)?);
            let busiest = busiest_link(&planned, network)?;
            moved.cached = cached;
            if is_given || busiest <= WORTHWHILE * moved.direct_link_bytes {
                (lanes, moved.max_link_bytes) = (planned, busiest);
            }
        }
    } else if plans.given.is_some() {
        return Err(Error::usage(
            "a plan was given, but the job has no topology; set IMBREX_TOPOLOGY to the plan's",
        ));
    }

    moved.waves = grant(&mut lanes, settings.relay_memory / chunk);
    for lane in lanes {
        moved.relayed_bytes += if lane.route.len() > 1 { lane.bytes } else { 0 };
        *briefs[lane.destination() as usize].due.entry(lane.wave).or_default() += lane.bytes;
        briefs[lane.source as usize].lanes.push(lane);
    }
    Ok((briefs, moved))
}

fn check(manifests: &[Manifest], settings: &Settings) -> Result<()> {
    if settings.chunk == 0 || settings.relay_memory == 0 {
        return Err(Error::usage(
            "a transfer's `chunk` and `relay_memory` must be at least 1 byte",
        ));
    }
    if settings.cost.is_some_and(|cost| !(1.0..).contains(&cost.bytes_per_second)) {
        return Err(Error::usage("`relay_cost` needs a speed of at least 1 byte per second"));
    }
    if let Some(complaint) = manifests.iter().find_map(|manifest| manifest.complaint.as_ref()) {
        return Err(Error::new(complaint));
    }
    let (ranks, mut pairs) = (manifests.len(), BTreeMap::<_, (u64, u64)>::new());
    for (rank, manifest) in manifests.iter().enumerate() {
        for &(to, _, bytes) in &manifest.outgoing {
            let Some(receiver) = manifests.get(to) else {
                return Err(Error::new(format!(
                    "rank {rank} sends to rank {to}, but the job's ranks are 0 to {}",
                    ranks - 1
                )));
            };
            if receiver.expected.is_some() {
                pairs.entry((rank, to)).or_default().0 += bytes;
            }
        }
        for &(from, bytes) in manifest.expected.iter().flatten() {
            pairs.entry((from, rank)).or_default().1 += bytes;
        }
    }
    match pairs.into_iter().find(|(_, (sent, expected))| sent != expected) {
        Some(((from, to), (sent, expected))) => Err(Error::new(format!(
            "rank {from} sends {sent} bytes to rank {to}, which expects {expected}; make their \
             counts agree"
        ))),
        None => Ok(()),
    }
}

type ByNodes = BTreeMap<(u32, u32), Vec<Lane>>;

/// The lanes that stay direct, and the others by their pair of nodes.
fn by_nodes(lanes: &[Lane], network: &Network, direct_below: u64) -> (Vec<Lane>, ByNodes) {
    let (mut direct, mut large) = (Vec::new(), ByNodes::new());
    for lane in lanes {
        let [from, to] = [lane.source, lane.destination()].map(|r| network.node_of(r as usize));
        if from == to || lane.bytes < direct_below {
            direct.push(lane.clone());
        } else {
            large.entry((from, to)).or_default().push(lane.clone());
        }
    }
    (direct, large)
}

/// Lays each pair's parcels end to end, and cuts them in the proportions of its paths. A pair that
/// the plan lacks stays direct.
fn follow(plan: &Plan, mut large: ByNodes, network: &Network) -> Result<Vec<Lane>> {
    let (mut lanes, mut carried) = (Vec::new(), vec![0; network.ranks()]);
    for flow in plan.flows() {
        let (from, to) = (flow.source, flow.destination);
        let weight: u128 = flow.paths.iter().map(|path| u128::from(path.bytes)).sum();
        let Some(mut rest) = (weight > 0).then(|| large.remove(&(from, to))).flatten() else {
            continue;
        };
        rest.reverse();
        let total: u128 = rest.iter().map(|lane| u128::from(lane.bytes)).sum();
        let (mut weighed, mut placed) = (0, 0);
        for path in flow.paths.iter().filter(|path| path.bytes > 0) {
            let relays = path.relays(network).ok_or_else(|| {
                Error::usage(format!(
                    "the plan's path {:?} from node {from} to node {to} needs a relay on a node \
                     that holds no rank; plan with `Options::through`",
                    path.nodes
                ))
            })?;
            weighed += u128::from(path.bytes);
            let end = (total * weighed / weight) as u64;
            while let Some(parcel) = rest.last_mut().filter(|_| placed < end) {
                let bytes = parcel.bytes.min(end - placed);
                let least_busy = |&node: &u32| {
                    let ranks = network.ranks_on(node).iter().copied();
                    let rank = ranks.min_by_key(|&rank| carried[rank as usize])?;
                    carried[rank as usize] += bytes;
                    Some(rank)
                };
                let route = relays.iter().filter_map(least_busy).chain([parcel.destination()]);
                lanes.push(Lane { bytes, route: route.collect(), ..*parcel });
                (parcel.offset, parcel.bytes) = (parcel.offset + bytes, parcel.bytes - bytes);
                placed += bytes;
                rest.pop_if(|parcel| parcel.bytes == 0);
            }
        }
    }
    lanes.extend(large.into_values().flatten());
    Ok(lanes)
}

/// The most bytes that the lanes put on a link, over its capacity.
fn busiest_link(lanes: &[Lane], network: &Network) -> Result<f64> {
    let (topology, mut links) = (network.topology(), Vec::new());
    let mut loads = BTreeMap::<u32, u64>::new();
    for lane in lanes {
        let mut from = network.node_of(lane.source as usize);
        for to in lane.route.iter().map(|&rank| network.node_of(rank as usize)) {
            if from != to {
                if !topology.route(from, to, &mut links) {
                    return Err(Error::usage(format!(
                        "rank {} sends to rank {}, but {topology} has no route from node {from} to \
                         node {to}",
                        lane.source,
                        lane.destination()
                    )));
                }
                links.iter().for_each(|&link| *loads.entry(link).or_default() += lane.bytes);
            }
            from = to;
        }
    }
    let relative = |(link, bytes): (u32, u64)| bytes as f64 / topology.capacity(link);
    Ok(loads.into_iter().map(relative).fold(0.0, f64::max))
}

/// Gives each relayed lane a wave and credits, so that in no wave do the credits through a relay
/// exceed `room` chunks. Returns the number of waves.
fn grant(lanes: &mut [Lane], room: u64) -> u32 {
    // The lanes and the bytes through each relay, in each wave.
    let mut through = BTreeMap::<(u32, u32), (u64, u64)>::new();
    for lane in lanes.iter_mut() {
        let is_full = |key| through.get(&key).is_some_and(|&(lanes, _)| lanes == room);
        while lane.relays().any(|relay| is_full((relay, lane.wave))) {
            lane.wave += 1;
        }
        for relay in lane.relays() {
            let (lanes, bytes) = through.entry((relay, lane.wave)).or_default();
            (*lanes, *bytes) = (*lanes + 1, *bytes + lane.bytes);
        }
    }
    for lane in lanes.iter_mut() {
        // One credit each, and the rest in proportion to the bytes.
        let share = |relay| {
            let (lanes, bytes) = through[&(relay, lane.wave)];
            1 + (u128::from(room - lanes) * u128::from(lane.bytes) / u128::from(bytes)) as u64
        };
        lane.credits = lane.relays().map(share).min().unwrap_or(u64::MAX);
    }
    lanes.iter().map(|lane| lane.wave + 1).max().unwrap_or(0)
}
