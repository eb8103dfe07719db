//! What people type, and the files that they edit.

use imbrex_codec::Codec;
use imbrex_fuzz::fuzz;
use imbrex_kit::bench::mix;
use imbrex_kit::events::{ATTRIBUTES, Sheet};
use imbrex_kit::mtx;
use imbrex_memory::advice::{Options, advise};
use imbrex_memory::{Machine, Profile};
use imbrex_net::LinkSpec;
use imbrex_route::{Demand, Network, Plan, Planner, Topology, plan, read_demands};
use std::fmt::{Debug, Display};
use std::str::FromStr;

const MEMORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../memory/tests/fixtures");

/// Whether it is read. If so, it must print as text that is read too.
fn prints_back<T: FromStr<Err: Debug> + Display>(bytes: &[u8]) -> bool {
    let value = String::from_utf8_lossy(bytes).parse::<T>();
    value.map(|value| value.to_string().parse::<T>().unwrap()).is_ok()
}

fn torus() -> Topology {
    "torus:4x4".parse().unwrap()
}

fn plans(topology: &Topology, demands: &[Demand]) -> bool {
    plan(topology, demands, Planner::Auto, &Default::default()).is_ok()
}

#[test]
fn fuzz_link_specs() {
    let samples = ["latency=50us,bandwidth=1.5GB/s", "ranks-per-node=4; bandwidth = 8 Gbit/s"];
    fuzz("link", &samples, 2000, |bytes, _| prints_back::<LinkSpec>(bytes));
}

#[test]
fn fuzz_codec_names() {
    let samples = ["zstd:bitshuffle:3", "lz4", "zfp:0.001", "auto"];
    fuzz("codec-name", &samples, 2000, |bytes, _| prints_back::<Codec>(bytes));
}

#[test]
fn fuzz_topology_specs() {
    let samples = ["torus:4x2x3", "mesh:5", "dragonfly:3x2x2", "fattree:4", "fattree:2x3x2"];
    fuzz("topology", &samples, 1000, |bytes, _| {
        // A short spec may rightly ask for much memory, so those between the extremes are left out.
        let text = String::from_utf8_lossy(bytes);
        let sizes = text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<f64>);
        let power = if text.contains('x') { 2 } else { 3 };
        !(1e5..2e18).contains(&sizes.filter(|&n| n <= 1048576.0).product::<f64>().powi(power))
            && prints_back::<Topology>(bytes)
    });
}

#[test]
fn fuzz_graphs() {
    let samples = ["from,to,capacity,ways\n0,1,2.5,2\n1,2,1,1\n2,0,4,1\n2,3,1,2\n", "0 1\n1 3\n"];
    fuzz("graph", &samples, 500, |_, path| {
        let demands = [Demand { source: 0, destination: 3, bytes: 1 << 20 }];
        format!("graph:{}", path.display()).parse().is_ok_and(|graph| plans(&graph, &demands))
    });
}

#[test]
fn fuzz_demands() {
    let samples = [
        "source,destination,bytes\n0,5,100\n3,2,65536\n0,5,7\n",
        "Title\r\n\"Bytes\";Source;Destination\r\n1.048.576;1;2\r\n1500,0;2;9\r\n",
    ];
    let torus = torus();
    fuzz("demands", &samples, 500, |_, path| {
        read_demands(path, &torus).inspect(|demands| assert!(plans(&torus, demands))).is_ok()
    });
}

#[test]
fn fuzz_node_maps() {
    fuzz("node-map", &["rank,node\n0,3\n1,3\n2,15\n3,0\n"], 500, |_, path| {
        let network = Network::with_map(torus(), &format!("file:{}", path.display()), 3);
        network.inspect(|network| assert!((0..3).all(|rank| network.node_of(rank) < 16))).is_ok()
    });
}

#[test]
fn fuzz_route_plans() {
    let saved = include_str!("../../../route/tests/fixtures/plan-v1.json");
    let bare = r#"{"version": 1, "flows": [
        {"source": 0, "destination": 5, "paths": [{"nodes": [0, 1, 5], "bytes": 64}]},
        {"source": 1, "destination": 2, "paths": [{"nodes": [1, 2], "bytes": 16.0}]}]}"#;
    let torus = torus();
    fuzz("route-plan", &[saved, bare], 1000, |_, path| {
        Plan::load(path, &torus).map(|plan| plan.link_loads(&torus)).is_ok()
    });
}

#[test]
fn fuzz_memory_files() {
    let path = |name| format!("{MEMORY}/{name}-v1.json");
    let sample = |name| [std::fs::read(path(name)).unwrap()];
    let profile = Profile::load(path("profile")).unwrap();
    let machine = Machine::load(path("machine")).unwrap();
    let advised = |profile: &Profile, machine: &Machine| {
        let advice = advise(profile, machine, &Options::default());
        advice.inspect(|advice| assert!(advice.fast_peak <= machine.tiers[0].capacity)).is_ok()
    };
    fuzz("profile", &sample("profile"), 500, |_, path| {
        Profile::load(path).is_ok_and(|profile| advised(&profile, &machine))
    });
    fuzz("machine", &sample("machine"), 500, |_, path| {
        Machine::load(path).is_ok_and(|machine| advised(&profile, &machine))
    });
    fuzz("memory-plan", &sample("plan"), 500, |_, path| imbrex_memory::Plan::load(path).is_ok());
}

#[test]
fn fuzz_matrix_market() {
    let samples = [
        "real general\n% note\n2 3 2\n1 3 -1.5e1\n2 1 4\n",
        "pattern symmetric\n3 3 3\n1 1\n2 1\n3 2\n",
        "complex hermitian\n2 2 1\n2 1 3 -4\n",
    ];
    let samples = samples.map(|rest| format!("%%MatrixMarket matrix coordinate {rest}"));
    fuzz("mtx", &samples, 2000, |_, path| {
        let Ok(matrix) = mtx::read(path) else { return false };
        for (row, col, value) in matrix.entries {
            assert!((row as usize) < matrix.rows && (col as usize) < matrix.cols);
            assert!(value.is_finite());
        }
        true
    });
}

#[test]
fn fuzz_events() {
    let row = |n: u64| {
        let values = (0..ATTRIBUTES as u64).map(|k| format!(",{}.5", mix(99 * n + k) % 20));
        format!("{}{}\n", n % 2, String::from_iter(values))
    };
    let plain = String::from_iter((0..3).map(row));
    let saved = format!("Events\nlabel{}\n{plain}", ",a".repeat(ATTRIBUTES));
    let saved = saved.replace(',', ";").replace('.', ",");
    let wide = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    fuzz("events", &[plain.into_bytes(), saved.into_bytes(), wide], 1000, |_, path| {
        let events = Sheet::survey(path).and_then(|sheet| sheet.first(99));
        events.inspect(|events| assert!(events.iter().flatten().all(|x| x.is_finite()))).is_ok()
    });
}
