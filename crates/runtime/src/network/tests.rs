//! Jobs on a topology.

use crate::{Actor, Addr, Buf, Builder, Cx, Handle, Result, Site, kind};
use std::time::Duration;

const LINK: &str = "latency=1us,bandwidth=1GB/s";
const CHUNK: usize = 64 << 10;

/// Knows when it last got a chunk.
struct Node(Duration);

impl Actor for Node {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self(Duration::ZERO))
    }
}

/// Sends this many chunks, and says when it began.
impl Handle<(Addr<Node>, usize)> for Node {
    type Reply = Duration;

    fn handle(&mut self, (to, chunks): (Addr<Node>, usize), cx: &Cx<Self>) -> Result<Duration> {
        let chunk = Buf::<u8>::zeroed(CHUNK);
        (0..chunks).for_each(|_| cx.call(to, chunk.clone()));
        Ok(cx.now())
    }
}

impl Handle<Buf<u8>> for Node {
    type Reply = ();

    fn handle(&mut self, _: Buf<u8>, cx: &Cx<Self>) -> Result<()> {
        self.0 = cx.now();
        Ok(())
    }
}

/// Spends this long, and says when the last chunk came and how long the spending took.
impl Handle<Duration> for Node {
    type Reply = (Duration, Duration);

    fn handle(&mut self, span: Duration, cx: &Cx<Self>) -> Result<Self::Reply> {
        let before = cx.now();
        cx.spend(span);
        Ok((self.0, cx.now() - before))
    }
}

fn builder(ranks: usize, topology: &str) -> Builder {
    let node = kind::<Node>("node", 1).handles::<(Addr<Node>, usize)>();
    let node = node.handles::<Buf<u8>>().handles::<Duration>();
    Builder::new().register(node).ranks(ranks).workers(1).topology(topology)
}

/// How long the flows take together, in units of the time that one link needs for one of them.
fn time(builder: Builder, flows: &[(usize, usize)], chunks: usize) -> f64 {
    let took = builder.link(LINK).drive(|rt| {
        let (nodes, start) = (rt.service::<Node>("nodes", ())?, rt.now());
        flows.iter().try_for_each(|&(from, to)| rt.call(nodes.at(from), (nodes.at(to), chunks)))?;
        rt.run()?;
        let ends = rt.gather(nodes, Duration::ZERO)?;
        Ok(ends.into_iter().fold(start, |last, (end, _)| last.max(end)) - start)
    });
    took.unwrap().unwrap().as_nanos() as f64 / (chunks * CHUNK) as f64
}

#[test]
fn the_links_decide_simulated_times_and_a_seed_replays() {
    for seed in 0..6 {
        let run = |flows: &[_]| time(builder(8, "mesh:8").sim_seed(seed), flows, 32);
        let (apart, sharing) = (run(&[(0, 3), (3, 7)]), run(&[(0, 4), (3, 7)]));
        assert!(
            (1.0..1.05).contains(&apart) && (2.0..2.05).contains(&sharing),
            "{apart} {sharing}"
        );
        assert_eq!(run(&[(0, 4), (3, 7)]), sharing);
    }
}

#[test]
fn real_threads_cannot_beat_a_shared_link() {
    assert!(time(builder(3, "mesh:3"), &[(0, 2), (1, 2)], 32) >= 2.0);
}

#[test]
fn only_the_simulator_spends_time() {
    let hour = Duration::from_secs(3600);
    let spent = |builder: Builder| {
        let ask = |rt: &crate::Runtime| rt.ask(rt.service::<Node>("nodes", ())?.at(0), hour);
        builder.drive(ask).unwrap().unwrap().1
    };
    assert_eq!(spent(builder(1, "none").sim_seed(1)), hour);
    assert!(spent(builder(1, "none")) < hour);
}

fn nodes(builder: Builder) -> Result<Option<Vec<u32>>> {
    let nodes = |rt: &crate::Runtime| {
        Ok(rt.network().map(|network| (0..rt.ranks()).map(|rank| network.node_of(rank)).collect()))
    };
    builder.sim_seed(1).drive(nodes).map(Option::flatten)
}

#[test]
fn ranks_are_placed_by_the_map_or_else_by_the_link() {
    let (mesh, pairs) = (|| builder(4, "mesh:4"), "latency=1us,ranks-per-node=2");
    assert_eq!(nodes(builder(4, "None")).unwrap(), None);
    assert_eq!(nodes(mesh()).unwrap().unwrap(), [0, 1, 2, 3]);
    assert_eq!(nodes(builder(4, "mesh:3").node_map("cyclic")).unwrap().unwrap(), [0, 1, 2, 0]);
    assert_eq!(nodes(mesh().link(pairs)).unwrap().unwrap(), [0, 0, 1, 1]);
    assert_eq!(nodes(mesh().link(pairs).node_map("block:2")).unwrap().unwrap(), [0, 0, 1, 1]);
}

#[test]
fn a_bad_network_is_a_usage_error() {
    let path = std::env::temp_dir().join(format!("imbrex-islands-{}.csv", std::process::id()));
    std::fs::write(&path, "0,1,1\n2,3,1\n").unwrap();
    let (mesh, pairs) = (|ranks| builder(ranks, "mesh:2"), "ranks-per-node=2");
    for (builder, advice) in [
        (builder(2, "tours:2x2"), "torus"),
        (builder(2, "none").node_map("cyclic"), "set IMBREX_TOPOLOGY too"),
        (mesh(2).node_map("cylcic"), "cyclic"),
        (mesh(5).node_map("block:2"), "block:3 or more"),
        (mesh(5).link(pairs), "ranks-per-node=2 in IMBREX_LINK"),
        (mesh(4).link(pairs).node_map("cyclic"), "leave ranks-per-node out"),
        (builder(4, &format!("graph:{}", path.display())).link(LINK), "from node 0 to node 2"),
    ] {
        let error = nodes(builder).unwrap_err();
        assert!(error.is_usage() && error.to_string().contains(advice), "{error}");
    }
    std::fs::remove_file(path).unwrap();
}
