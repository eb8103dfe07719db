//! Transfers, as programs use them.

use imbrex_relay::*;
use imbrex_runtime::{Actor, Buf, Builder, Cx, Handle, Result, Runtime, Shape, Site, kind};
use std::time::Duration;

const ORDERS: [Order; 3] = [Order::ForwardFirst, Order::LocalFirst, Order::RoundRobin];

fn mix(parts: [usize; 4]) -> usize {
    let step = |hash: u64, part| (hash ^ hash >> 29 ^ part as u64).wrapping_mul(0x9e3779b97f4a7c15);
    (parts.into_iter().fold(1, step) >> 32) as usize
}

fn job(topology: &str, ranks: usize) -> Builder {
    register(Builder::new()).ranks(ranks).workers(1).topology(topology)
}

fn data(from: usize, to: usize, len: usize) -> Buf<u8> {
    Buf::from_fn(len, |i| mix([from, to, i, 0]) as u8)
}

/// An `alltoallv` of words that say whose they are and where they belong.
fn all_to_all(
    rt: &Runtime,
    transfers: &mut Transfers,
    count: impl Fn(usize, usize) -> usize,
) -> Result<Moved> {
    let (me, ranks) = (rt.rank(), 0..rt.ranks());
    let words = |from, to| (0..count(from, to)).map(move |i| (from << 26 | to << 20 | i) as u32);
    let send: Vec<u32> = ranks.clone().flat_map(|to| words(me, to)).collect();
    let expected: Vec<u32> = ranks.clone().flat_map(|from| words(from, me)).collect();
    let (sends, receives): (Vec<_>, Vec<_>) = ranks.map(|r| (count(me, r), count(r, me))).unzip();
    let mut receive = vec![u32::MAX; expected.len()];
    let moved = transfers.alltoallv(rt, &send, &sends, &mut receive, &receives)?;
    assert!(receive == expected, "rank {me} got the wrong words");
    Ok(moved)
}

/// A few pairs send much, and some a little.
fn random(seed: usize) -> impl Fn(usize, usize) -> usize {
    move |from, to| match mix([seed, from, to, 1]) % 10 {
        0 => 2000 + mix([seed, from, to, 2]) % 2000,
        1 | 2 => mix([seed, from, to, 3]) % 100,
        _ => 0,
    }
}

/// Only rank 0 sends, to rank 2: across a ring of four.
fn across(words: usize) -> impl Fn(usize, usize) -> usize {
    move |from, to| if (from, to) == (0, 2) { words } else { 0 }
}

/// Runs every order with ample and with tiny relay memory, and returns the bytes relayed.
fn soak(job: Builder, seed: usize) -> u64 {
    let each = job.spmd(|rt| {
        let (mut transfers, mut relayed) = (Transfers::new(rt)?.chunk(1000).direct_below(500), 0);
        for (order, memory) in ORDERS.into_iter().flat_map(|o| [(o, 1000), (o, 1 << 20)]) {
            transfers = transfers.order(order).relay_memory(memory);
            let moved = all_to_all(rt, &mut transfers, random(seed))?;
            assert!(moved.peak_relay_bytes <= memory as u64, "{moved:?}");
            assert!(moved.max_link_bytes <= moved.direct_link_bytes, "{moved:?}");
            relayed += moved.relayed_bytes;
        }
        Ok(relayed)
    });
    each.unwrap()[0]
}

#[test]
fn every_byte_arrives_once_and_in_place_on_every_topology() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("graph.csv");
    std::fs::write(&file, "0,1,1\n1,2,2\n2,3,1\n3,4,1\n4,5,2\n5,0,1\n0,3,1\n1,4,0.5\n").unwrap();
    let graph = format!("graph:{}", file.display());
    let link = "latency=1us,bandwidth=2GB/s";
    for (topology, ranks) in [("torus:3x3", 9), ("torus:4", 8), (&graph, 6)] {
        let simulated = |seed| soak(job(topology, ranks).sim_seed(seed).link(link), seed as usize);
        assert!((0..3).map(simulated).sum::<u64>() > 0, "nothing was relayed on {topology}");
    }
    // Here a host's one link is often the busiest, and no relay helps that.
    for (topology, ranks) in [("fattree:3x3x2", 9), ("dragonfly:3x2x2", 12)] {
        soak(job(topology, ranks).sim_seed(1).link(link), 1);
    }
}

#[test]
fn relays_get_round_the_busy_links_of_switched_networks() {
    // By default, both pairs share a spine, or the one link between two groups.
    for (topology, pairs) in
        [("fattree:3x4x2", [(0, 4), (1, 6)]), ("dragonfly:3x2x2", [(0, 4), (2, 6)])]
    {
        let count = |from, to| if pairs.contains(&(from, to)) { 20_000 } else { 0 };
        let each = job(topology, 12)
            .sim_seed(2)
            .spmd(|rt| all_to_all(rt, &mut Transfers::new(rt)?.chunk(4096), count));
        assert!(each.unwrap()[0].relayed_bytes > 0, "{topology}");
    }
}

#[test]
fn every_byte_arrives_on_real_threads() {
    assert!((0..2).map(|seed| soak(job("torus:2x3", 6), seed)).sum::<u64>() > 0);
}

#[test]
fn routes_that_form_a_cycle_pass_relays_with_room_for_one_chunk() {
    // Every rank of a ring sends to the one before it, the long way round.
    let flow = |from: u32| {
        let nodes: Vec<u32> = (0..5).map(|i| (from + i) % 5).collect();
        let paths = [serde_json::json!({ "nodes": nodes, "bytes": 1 })];
        serde_json::json!({ "source": from, "destination": nodes[4], "paths": paths })
    };
    let folder = tempfile::tempdir().unwrap();
    let (file, flows) = (folder.path().join("plan.json"), [0, 1, 2, 3, 4].map(flow));
    std::fs::write(&file, serde_json::json!({ "version": 1, "flows": flows }).to_string()).unwrap();
    let plan = Plan::load(&file, &"torus:5".parse().unwrap()).unwrap();
    for (seed, memory) in [(0, 100), (1, 100), (2, 350)] {
        let each = job("torus:5", 5).sim_seed(seed).spmd(|rt| {
            let transfers = Transfers::new(rt)?.plan(plan.clone()).direct_below(0);
            let transfers = &mut transfers.chunk(100).relay_memory(memory);
            all_to_all(rt, transfers, |from, to| if (to + 1) % 5 == from { 500 } else { 0 })
        });
        let moved = &each.unwrap()[4];
        assert_eq!((moved.bytes, moved.relayed_bytes), (10_000, 10_000));
        assert!((100..=memory as u64).contains(&moved.peak_relay_bytes), "{moved:?}");
    }
}

#[test]
fn a_relay_before_a_slow_link_fills_up_to_its_memory_and_no_further() {
    let folder = tempfile::tempdir().unwrap();
    let (graph, file) = (folder.path().join("graph.csv"), folder.path().join("plan.json"));
    std::fs::write(&graph, "0,1,100\n1,2,1\n0,2,1\n").unwrap();
    let flow = r#"{"source":0,"destination":2,"paths":[{"nodes":[0,1,2],"bytes":1}]}"#;
    std::fs::write(&file, format!(r#"{{"version":1,"flows":[{flow}]}}"#)).unwrap();
    let topology = format!("graph:{}", graph.display());
    let plan = Plan::load(&file, &topology.parse().unwrap()).unwrap();
    let peak = |memory| {
        let each = job(&topology, 3).sim_seed(0).link("latency=1us,bandwidth=10MB/s").spmd(|rt| {
            let outgoing = (rt.rank() == 0).then(|| (2, Buf::zeroed(2 << 20)));
            let mut transfers = Transfers::new(rt)?.plan(plan.clone()).relay_memory(memory);
            transfers.transfer(rt, outgoing.into_iter().collect())
        });
        each.unwrap()[0].1.peak_relay_bytes
    };
    let (ample, tight) = (peak(64 << 20), peak(512 << 10));
    assert!(ample > 1 << 20 && tight <= 512 << 10, "{ample} and {tight} bytes waited");
}

#[test]
fn two_paths_take_less_virtual_time_unless_relays_are_slow() {
    let seconds = |planner, per_chunk| {
        let each = job("torus:4", 4).sim_seed(0).link("latency=1us,bandwidth=10MB/s").spmd(|rt| {
            let mut transfers = Transfers::new(rt)?.planner(planner).relay_cost(per_chunk, 1e10);
            let outgoing = (rt.rank() == 0).then(|| (2, Buf::zeroed(4 << 20)));
            transfers.transfer(rt, outgoing.into_iter().collect())
        });
        each.unwrap()[0].1.elapsed.as_secs_f64()
    };
    let direct = seconds(Planner::Direct, Duration::ZERO);
    assert!(seconds(Planner::Auto, Duration::ZERO) < 0.6 * direct);
    assert!(seconds(Planner::Auto, Duration::from_millis(20)) > direct);
}

#[test]
fn plans_are_kept_in_memory_and_in_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    let cached = || {
        let each = job("torus:4", 4).sim_seed(0).spmd(|rt| {
            let mut transfers = Transfers::new(rt)?.cache(folder.path().join("plans"));
            let each = [20_000, 30_000, 20_000].map(|n| all_to_all(rt, &mut transfers, across(n)));
            let other = all_to_all(rt, &mut transfers.planner(Planner::Direct), across(20_000));
            each.into_iter().chain([other]).map(|moved| Ok(moved?.cached)).collect()
        });
        let each: Vec<Vec<bool>> = each.unwrap();
        each[3].clone()
    };
    assert_eq!(cached(), [false, false, true, false]);
    assert_eq!(cached(), [true; 4]);
    for file in std::fs::read_dir(folder.path().join("plans")).unwrap() {
        std::fs::write(file.unwrap().path(), "{").unwrap();
    }
    assert_eq!(cached(), [false, false, true, false]);
}

#[test]
fn what_cannot_gain_goes_direct() {
    let relayed = |job: Builder, words| {
        let each =
            job.sim_seed(0).spmd(|rt| all_to_all(rt, &mut Transfers::new(rt)?, across(words)));
        each.unwrap()[0].relayed_bytes
    };
    assert!(relayed(job("torus:4", 4), 16_384) > 0);
    assert_eq!(relayed(job("torus:4", 4), 16_383), 0);
    assert_eq!(relayed(job("mesh:4", 4), 20_000), 0);
    assert_eq!(relayed(job("torus:4", 4).node_map("block:4"), 20_000), 0);
    assert_eq!(relayed(job("none", 4), 20_000), 0);
}

#[test]
fn sparse_transfers_keep_their_order_and_may_be_empty() {
    for ranks in [1, 4] {
        let each = job("torus:4", ranks).sim_seed(3).spmd(|rt| {
            let (mut transfers, me, far) = (Transfers::new(rt)?, rt.rank(), 2 % ranks);
            assert_eq!(transfers.transfer(rt, Vec::new())?.0, []);
            let parcels = |rank| [70_001, 0, 3, 90_000].map(|len| (rank, data(len, far, len)));
            let outgoing = if me == 0 { parcels(far).into() } else { Vec::new() };
            let (incoming, moved) = transfers.transfer(rt, outgoing)?;
            assert!(if me == far { incoming == parcels(0) } else { incoming.is_empty() });
            Ok(moved.relayed_bytes > 0)
        });
        assert_eq!(each.unwrap(), vec![ranks > 1; ranks]);
    }
}

#[test]
fn mistakes_are_errors_on_every_rank_and_the_job_can_go_on() {
    let ring: Topology = "torus:8".parse().unwrap();
    let demands = [Demand { source: 0, destination: 2, bytes: 1 << 20 }];
    let other = plan(&ring, &demands, Planner::Direct, &Options::default()).unwrap();
    let each = job("torus:4", 4).sim_seed(0).spmd(|rt| {
        let says = |outcome: Result<Moved>, text: &str| {
            let error = outcome.unwrap_err().to_string();
            assert!(error.contains(text), "{error}");
        };
        let (mut transfers, n) = (Transfers::new(rt)?, usize::from(rt.rank() == 1));
        let outcome = transfers.alltoallv(rt, &[7u8][..n], &[0, 0, 0, n], &mut [], &[0; 4]);
        says(outcome, "rank 1 sends 1 bytes to rank 3, which expects 0");
        let outcome = transfers.alltoallv::<u8>(rt, &[], &[0; 4], &mut [0][..n], &[0, 0, n, 0]);
        says(outcome, "rank 2 sends 0 bytes to rank 1, which expects 1");
        says(transfers.alltoallv::<u8>(rt, &[], &[n; 4], &mut [], &[0; 4]), "add up to 4");
        says(transfers.alltoallv::<u8>(rt, &[], &[0; 3], &mut [], &[0; 4]), "has 3 `send_counts`");
        says(transfers.transfer(rt, vec![(4 * n, data(0, 0, 1))]).map(|x| x.1), "to rank 4");
        says(all_to_all(rt, &mut Transfers::new(rt)?.chunk(0), across(1)), "at least 1 byte");
        let foreign = &mut Transfers::new(rt)?.plan(other.clone());
        says(all_to_all(rt, foreign, across(20_000)), "another topology, torus:8");
        all_to_all(rt, &mut transfers, across(20_000))
    });
    each.unwrap();
    let error = Builder::new().drive(|rt| Transfers::new(rt).map(drop)).unwrap_err();
    assert!(error.to_string().contains("register"), "{error}");
}

/// Actor 0 sends to actor 2, and each keeps what it collects.
struct Party(Depot, Vec<(usize, Buf<u8>)>);

impl Actor for Party {
    type Init = Depot;

    fn new(depot: Depot, _: &Site) -> Result<Self> {
        Ok(Self(depot, Vec::new()))
    }
}

impl Handle<u8> for Party {
    type Reply = Vec<(usize, Buf<u8>)>;

    fn handle(&mut self, phase: u8, cx: &Cx<Self>) -> Result<Self::Reply> {
        match (phase, cx.index().key()) {
            (0, 0) => self.0.post(cx, 2, 2, data(0, 2, 100_000)),
            (1, me) => self.0.collect(cx, me as u64),
            _ => {}
        }
        Ok(self.1.clone())
    }
}

impl Handle<Delivery> for Party {
    type Reply = ();

    fn handle(&mut self, delivery: Delivery, _: &Cx<Self>) -> Result<()> {
        self.1.extend(delivery.parcels);
        Ok(())
    }
}

#[test]
fn actors_exchange_data_under_one_driver() {
    let party = kind::<Party>("party", 1).handles::<u8>().handles::<Delivery>();
    let got = job("torus:4", 4).workers(2).sim_seed(5).register(party).drive(|rt| {
        let mut transfers = Transfers::new(rt)?;
        let parties = rt.spawn::<Party>("parties", Shape::line(4), transfers.depot())?;
        rt.broadcast(parties, 0)?;
        assert!(transfers.exchange(rt)?.relayed_bytes > 0);
        assert_eq!(transfers.exchange(rt)?.bytes, 0);
        rt.broadcast(parties, 1)?;
        rt.run()?;
        rt.gather(parties, 2)
    });
    assert!(got.unwrap().unwrap() == [vec![], vec![], vec![(0, data(0, 2, 100_000))], vec![]]);
}

#[test]
fn a_pair_may_send_more_than_2_gib() {
    if !imbrex_kit::memory::has_room_for_test(5) {
        return;
    }
    const LEN: usize = (2 << 30) + 12_345;
    let marks = || (0..LEN).step_by(4099).chain([LEN - 1]).map(|at| (at, (at % 251 + 1) as u8));
    let each = job("torus:4", 4).spmd(|rt| {
        let mut outgoing = Vec::new();
        if rt.rank() == 0 {
            outgoing.push((2, Buf::zeroed(LEN)));
            marks().for_each(|(at, mark)| outgoing[0].1[at] = mark);
        }
        let (incoming, moved) = Transfers::new(rt)?.chunk(1 << 20).transfer(rt, outgoing)?;
        assert!(rt.rank() != 2 || marks().all(|(at, mark)| incoming[0].1[at] == mark));
        Ok(moved.relayed_bytes)
    });
    assert!(each.unwrap()[0] > 0);
}

#[test]
fn every_byte_arrives_over_mpi() {
    if std::env::var_os("AS_A_RANK").is_some() {
        let each = register(Builder::new()).workers(1).spmd(|rt| {
            assert_eq!(rt.ranks(), 4);
            let mut transfers = Transfers::new(rt)?.chunk(20_000);
            for (order, memory) in ORDERS.into_iter().zip([20_000, 70_000, 1 << 20]) {
                transfers = transfers.order(order).relay_memory(memory);
                let count = |from, to| across(100_000)(from, to) + random(1)(from, to);
                assert!(all_to_all(rt, &mut transfers, count)?.relayed_bytes > 0);
            }
            Ok(())
        });
        assert_eq!(each.unwrap().len(), 1);
        return println!("all in place");
    }
    if !cfg!(feature = "mpi") {
        return eprintln!("skipped: this build has no MPI");
    }
    let mut mpirun = std::process::Command::new("mpirun");
    mpirun.args(["-n", "4"]).arg(std::env::current_exe().unwrap());
    mpirun.args(["--exact", "every_byte_arrives_over_mpi", "--nocapture"]).envs([
        ("AS_A_RANK", "1"),
        ("IMBREX_TOPOLOGY", "torus:4"),
        ("MPIEXEC_TIMEOUT", "120"),
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ]);
    let Ok(output) = mpirun.output() else { return eprintln!("skipped: there is no mpirun") };
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8_lossy(&output.stdout).matches("all in place").count(), 4);
}
