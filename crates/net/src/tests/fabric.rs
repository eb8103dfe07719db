//! Ranks on a topology. A link carries a byte in a nanosecond.

use super::*;
use imbrex_topology::{Network, Topology};

const LINK: &str = "latency=1us,bandwidth=1GB/s";
const BULK: usize = 16 * MIB;

fn job(topology: Topology, per_node: usize, link: &str) -> Job {
    let ranks = topology.hosts() as usize * per_node;
    let network = Network::with_map(topology, "block", ranks).unwrap();
    Job::new(ranks as u32, Some(link), |options| options.network = Some(network))
}

fn named(spec: &str) -> Job {
    job(spec.parse().unwrap(), 1, LINK)
}

/// Each edge goes both ways.
fn graph(edges: &[(u32, u32, f64)]) -> Job {
    job(Topology::from_edges(edges.iter().copied()).unwrap(), 1, LINK)
}

/// Each flow sends `BULK`, and must take this many times as long as one link needs for that.
#[track_caller]
fn assert_times(mut job: Job, flows: &[(Rank, Rank, f64)]) {
    let (size, sent) = (64 * KIB, frame(0, NORMAL, 64 * KIB).parcel);
    for worker in 0..(BULK / size) as u32 {
        for &(from, to, _) in flows {
            job.send(from, to, Frame { worker, lane: NORMAL, parcel: sent.clone() });
        }
    }
    let arrivals = job.settle();
    for &(from, to, expected) in flows {
        let own = Vec::from_iter(arrivals.iter().filter(|one| (one.from, one.to) == (from, to)));
        assert!(own.iter().map(|one| one.frame.worker).eq(0..(BULK / size) as u32));
        let took = own[own.len() - 1].time as f64 / BULK as f64;
        assert!((took - expected).abs() <= 0.02 * expected, "{from} to {to} took {took}");
    }
}

#[test]
fn flows_on_different_links_each_get_the_full_rate() {
    assert_times(named("mesh:8"), &[(0, 3, 1.0), (3, 7, 1.0), (7, 0, 1.0)]);
}

#[test]
fn flows_on_one_link_get_half_each() {
    assert_times(named("mesh:8"), &[(0, 4, 2.0), (3, 7, 2.0)]);
}

#[test]
fn a_node_uses_all_its_links_at_once() {
    let others = [1, 3, 5, 7];
    let both = others.into_iter().flat_map(|other| [(4, other, 1.0), (other, 4, 1.0)]);
    assert_times(named("mesh:3x3"), &Vec::from_iter(both));
}

#[test]
fn a_narrow_link_slows_only_the_flow_that_crosses_it() {
    let job = graph(&[(0, 1, 4.0), (1, 2, 0.25), (1, 3, 1.0)]);
    assert_times(job, &[(0, 2, 4.0), (0, 3, 1.0)]);
}

#[test]
fn capacities_scale_the_bandwidth() {
    let job = graph(&[(0, 1, 2.0), (1, 2, 0.5), (2, 3, 3.0)]);
    assert_times(job, &[(0, 1, 0.5), (3, 0, 2.0)]);
}

#[test]
fn ranks_of_a_node_share_its_links_and_talk_freely() {
    let job = job("mesh:2".parse().unwrap(), 2, LINK);
    assert_times(job, &[(0, 2, 2.0), (1, 3, 2.0), (0, 1, 0.0)]);
}

#[test]
fn latency_is_paid_for_each_hop_and_length_once() {
    for hops in 1..6 {
        let mut job = job("mesh:6".parse().unwrap(), 1, "latency=7us,bandwidth=1GB/s");
        job.send(0, hops, frame(0, NORMAL, 20_000));
        assert_eq!(job.settle()[0].time, u64::from(hops) * 7 * US + 20_000);
    }
}

#[test]
fn a_short_packet_passes_other_flows_but_not_its_own() {
    let mut job = named("mesh:3");
    job.send(0, 2, frame(0, NORMAL, MIB));
    job.send(0, 2, frame(1, NORMAL, 8));
    job.run_for(10 * US);
    job.send(1, 2, frame(2, NORMAL, 8));
    let arrivals = job.settle();
    assert_eq!(Vec::from_iter(arrivals.iter().map(|one| one.frame.worker)), [2, 0, 1]);
    assert!(arrivals[0].time < 12 * US);
}

#[test]
fn everyone_reaches_everyone_through_the_grid_of_a_large_job() {
    let mut job = named("torus:5x5x4");
    for (from, to) in (0..100).flat_map(|from| (0..100).map(move |to| (from, to))) {
        job.send(from, to, frame(from, NORMAL, 8));
    }
    assert_eq!(job.settle().len(), 100 * 100);
    assert!(job.ends.iter().flatten().any(|end| end.counters().relayed > 0));
}

/// The case of Table VII in Bui's thesis, where the busiest link carries 16 of the 512 flows.
#[test]
fn a_thousand_ranks_take_as_long_as_their_busiest_link() {
    let mut job = job("torus:4x4x4x8x2".parse().unwrap(), 1, "latency=100ns,bandwidth=1GB/s");
    let (frames, sent) = (16, frame(0, NORMAL, 64 * KIB).parcel);
    for worker in 0..frames {
        for to in 0..512 {
            job.send(to / 8, 512 + to, Frame { worker, lane: NORMAL, parcel: sent.clone() });
        }
    }
    let arrivals = job.settle();
    assert_eq!(arrivals.len(), 512 * frames as usize);
    let took = arrivals[arrivals.len() - 1].time as f64 / f64::from(frames << 16);
    assert!((16.0..17.0).contains(&took), "{took}");
}
