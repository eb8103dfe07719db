use std::fs;

use crate::{Network, Result, Topology, table};

fn parse(spec: &str) -> Topology {
    spec.parse().unwrap()
}

fn with_file<T>(bytes: impl AsRef<[u8]>, read: impl FnOnce(&str) -> T) -> T {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    read(file.path().to_str().unwrap())
}

fn graph(text: &str) -> Result<Topology> {
    with_file(text, |path| format!("graph:{path}").parse())
}

fn demands(bytes: impl AsRef<[u8]>) -> Result<Vec<[u64; 3]>> {
    let mut rows = Vec::new();
    with_file(bytes, |path| {
        table::read(path.as_ref(), &["source", "destination", "bytes"], 3, |row| {
            rows.push([row.whole(0)?, row.whole(1)?, row.whole(2)?]);
            Ok(())
        })
    })?;
    Ok(rows)
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

/// The nodes of the default route, which must join up.
fn path(topology: &Topology, from: u32, to: u32) -> Vec<u32> {
    let (mut links, mut nodes) = (vec![7], vec![from]);
    assert!(topology.route(from, to, &mut links));
    for (a, b) in links.into_iter().map(|link| topology.ends(link)) {
        assert_eq!(nodes.last(), Some(&a));
        nodes.push(b);
    }
    assert_eq!(nodes.last(), Some(&to));
    nodes
}

fn loads(topology: &Topology, pairs: impl Iterator<Item = (u32, u32)>) -> Vec<u64> {
    let (mut loads, mut links) = (vec![0; topology.links()], Vec::new());
    for (from, to) in pairs {
        assert!(topology.route(from, to, &mut links));
        links.iter().for_each(|&link| loads[link as usize] += 1);
    }
    loads
}

#[test]
fn default_routes_load_the_busiest_link_as_in_table_vii() {
    let loads = loads(&parse("torus:4x4x4x8x2"), (0..512).map(|i| (i / 8, 512 + i)));
    assert_eq!(loads.iter().max().unwrap() * (8 << 20), 134_217_728);
}

#[test]
fn grids_take_the_longest_dimension_first_and_split_ties() {
    let torus = parse("torus:2x4");
    assert_eq!(path(&torus, 0, 6), [0, 1, 2, 6]);
    assert_eq!(path(&torus, 1, 7), [1, 0, 3, 7]);
    assert_eq!(path(&parse("torus:3x3"), 0, 8), [0, 6, 8]);
    assert_eq!(path(&parse("mesh:2x3"), 5, 0), [5, 4, 3, 0]);
}

#[test]
fn routes_join_every_pair_and_the_diameter_is_the_longest() {
    for (spec, hosts, nodes, links) in [
        ("torus:1", 1, 1, 0),
        ("torus:4x1x3x2", 24, 24, 120),
        ("mesh:3x4", 12, 12, 34),
        ("fattree:2", 2, 7, 12),
        ("fattree:4", 16, 36, 96),
        ("fattree:6", 54, 99, 324),
        ("fattree:3x2x4", 6, 13, 36),
        ("fattree:1x2x1", 2, 4, 6),
        ("dragonfly:5x2x2", 20, 30, 70),
        ("dragonfly:2x3x1", 6, 12, 26),
        ("dragonfly:3x1x2", 6, 9, 18),
        ("dragonfly:1x3x1", 3, 6, 12),
    ] {
        let topology = parse(spec);
        assert_eq!((topology.hosts(), topology.nodes(), topology.links()), (hosts, nodes, links));
        let edges = (0..links as u32).map(|link| topology.ends(link)).filter(|(a, b)| a < b);
        let searched = Topology::from_edges(edges.map(|(a, b)| (a, b, 1.0)));
        let mut longest = 0;
        for (from, to) in (0..nodes * nodes).map(|pair| (pair / nodes, pair % nodes)) {
            let hops = path(&topology, from, to).len() as u32 - 1;
            assert_eq!(topology.hops(from, to), Some(hops));
            if from.max(to) < hosts {
                longest = longest.max(hops);
            }
            // Two links between groups can be shorter than a dragonfly's minimal route.
            if from != to && !spec.starts_with("dragonfly") {
                assert_eq!(path(searched.as_ref().unwrap(), from, to).len() as u32 - 1, hops);
            }
        }
        assert_eq!(topology.diameter(), longest, "{spec}");
        assert_eq!((topology.hops(0, nodes), topology.link(nodes, 0)), (None, None));
    }
}

#[test]
fn a_fat_tree_carries_every_shift_without_contention() {
    let tree = parse("fattree:4");
    for shift in 1..16 {
        let loads = loads(&tree, (0..16).map(|host| (host, (host + shift) % 16)));
        assert_eq!(loads.iter().max(), Some(&1));
    }
}

#[test]
fn specs_are_forgiving_or_name_the_fix() {
    assert_eq!(parse(" Torus: 4 X 2×3").to_string(), "torus:4x2x3");
    assert_ne!(parse("torus:4x2").fingerprint(), parse("torus:2x4").fingerprint());
    assert_eq!(parse("torus:2").fingerprint(), "ffcf1c54a65342d5");
    for (spec, words) in [
        ("tours:4x4", "did you mean `torus`"),
        ("fat-tree:4", "did you mean `fattree`"),
        ("torus", "torus:4x4x8"),
        ("torus:4x0", "`0` is not a size"),
        ("mesh:4x", "not a size"),
        ("fattree:5", "even"),
        ("dragonfly:4x4", "three sizes"),
        ("torus:99999x99999x99999x99999x99999", "too large"),
        ("dragonfly:9999x1x1", "too large"),
        ("fattree:1048576", "too large"),
    ] {
        refused(spec.parse::<Topology>(), words);
    }
}

#[test]
fn graphs_have_capacities_and_one_way_links() {
    let edges = [(0, 2, 1.0), (0, 1, 2.5), (3, 1, 1.0), (2, 3, 1.0)];
    let square = Topology::from_edges(edges).unwrap();
    assert_eq!(path(&square, 0, 3), [0, 1, 3]);
    assert_eq!(square.capacity(square.link(1, 0).unwrap()), 2.5);
    for text in
        ["0 1 2.5\n0  2 {}\n1 3 # spare\n2\t3", "Capacity;To;From\n2,5;0;1\n1;0;2\n1;1;3\n1;2;3"]
    {
        let read = graph(text).unwrap();
        assert_eq!((&read, read.fingerprint()), (&square, square.fingerprint()));
    }
    let ring = graph("from,to,ways\n0,1,1\n1,2,1\n2,0,1\n3,4,").unwrap();
    assert_eq!((path(&ring, 1, 0), ring.diameter()), (vec![1, 2, 0], 2));
    assert_eq!((ring.hops(0, 3), ring.hops(4, 3)), (None, Some(1)));
    for (text, words) in [
        ("0,1\n\n1,0", "line 3: the link from 1 to 0 is given twice"),
        ("0,1,0", "line 1: the capacity is 0"),
        ("0,1,-2", "the capacity is -2"),
        ("0,1,NaN", "not a number"),
        ("0;1;1.500", "ambiguous"),
        ("0,8192", "node 8192 is out of range"),
        ("1,1", "itself"),
        ("from,to,capacity\n0,1,", "nothing under `capacity`"),
        ("\n", "is empty"),
        ("from,to", "no links"),
        ("0\t1\t\t2", "nothing under `capacity`"),
        ("from,to,weight\n0,1,5", "name it `capacity`"),
    ] {
        refused(graph(text), words);
    }
}

#[test]
fn tables_read_the_same_however_they_are_saved() {
    let rows = Ok(vec![[0, 5, 8_388_608], [1, 2, 65_536]]);
    for text in [
        "```csv\n0,5,8388608\n1,2,65536\n```",
        "\u{feff}Source,Destination,BYTES\r\n0,5,8388608\r\n,,\r\n\r\n1,2,65536,,\r\n",
        "sep=;\rRun 7;;\rbytes;source;destination\r8.388.608;0;5\r65536,00;1;2",
        "bytes from source to destination\nsource destination bytes\n0  5 8388608.0\n 1 2 65536",
        "# bytes source destination\n8.388608E+06 0 5\n# 9 9 9\n6.553600000e+04 1 2",
        ",src,dst,bytes,note\n0,0,5,\"8,388,608\",\"a \"\"b\"\",\nc\"\n1, \"1\" ,2,\"65,536\"",
        "source\tdestination\tbytes\n0\t5\t8 388 608\nsource\tdestination\tbytes\n1\t2\t65536",
    ] {
        assert_eq!(demands(text), rows, "{text}");
        let wide = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
        assert_eq!(demands(Vec::from_iter(wide().flat_map(u16::to_le_bytes))), rows);
        assert_eq!(demands(Vec::from_iter(wide().flat_map(u16::to_be_bytes))), rows);
    }
    assert_eq!(demands("0,1,18446744073709551615\n0,1,2e6"), Ok(vec![[0, 1, !0], [0, 1, 2000000]]));
}

#[test]
fn doubtful_tables_are_refused_by_line() {
    for (row, words) in [
        ("0,1,8.39E+06", "rounded"),
        ("0,1,1E+06", "rounded"),
        ("0,1,-5", "negative"),
        ("0,1,1.5", "not a whole number"),
        ("0,1,8MiB", "no unit"),
        ("0,1,8,388,608", "a cell too many"),
        ("0,1,18446744073709551616", "too large"),
        ("0,1", "nothing under `bytes`"),
        ("#N/A,1,2", "not a number"),
        ("###,1,2", "not a number"),
        ("0,1,\"2", "never closed"),
    ] {
        let result = demands(format!("source,destination,bytes\r\n\r\n{row}\r\n"));
        refused(result.clone(), "line 3");
        refused(result, words);
    }
    refused(demands("# bytes_sent src dst\n3 4 5"), "another order");
    assert_eq!(demands("# src dst bytes_sent\n3 4 5"), Ok(vec![[3, 4, 5]]));
    refused(demands("0;1;1.000"), "ambiguous");
    refused(demands("destination,sorce,bytes\n0,1,2"), "did you mean `source`");
    refused(demands("source,from,destination,bytes"), "two columns");
    refused(demands(b"PK\x03\x04\0\0"), "save it as CSV");
}

#[test]
fn maps_place_every_rank_or_say_why_not() {
    let map = |map: &str, ranks| Network::with_map(parse("fattree:2x2x1"), map, ranks);
    let nodes = |network: Result<Network>| {
        let network = network.unwrap();
        Vec::from_iter((0..network.ranks()).map(|rank| network.node_of(rank)))
    };
    let file = |text| with_file(text, |path| map(&format!("file:{path}"), 2));
    assert_eq!(nodes(map("block", 5)), [0, 0, 1, 1, 2]);
    assert_eq!(nodes(map("Block:3", 5)), [0, 0, 0, 1, 1]);
    assert_eq!(nodes(file("node,rank\n3,1\n2,0\n0,2")), [2, 3]);
    let cyclic = map("cyclic", 6).unwrap();
    assert_eq!([1, 3, 9].map(|node| cyclic.ranks_on(node)), [&[1, 5][..], &[3], &[]]);
    refused(map("block:1", 5), "block:2 or more");
    refused(map("cylic", 5), "did you mean `cyclic`");
    refused(map("block", 0), "not 0");
    refused(file("0,0\n1,4"), "line 2: rank 1 is on node 4");
    refused(file("0,0\n0,1"), "line 2: rank 0 is on line 1 too");
    refused(file("0,0"), "rank 1 has no node");
}

#[test]
fn spread_chooses_central_ranks_on_different_nodes() {
    let network = |spec, ranks| Network::with_map(parse(spec), "block", ranks).unwrap();
    assert_eq!(network("mesh:6x3", 18).spread(0..18, 2), [4, 13]);
    let line = network("mesh:4", 8);
    let chosen = line.spread(4..8, 5);
    assert_eq!((line.node_of(chosen[0]), line.node_of(chosen[1])), (2, 3));
    assert!((4..8).all(|rank| chosen[..4].contains(&rank)) && chosen.len() == 5);
    assert_eq!(line.spread(0..99, 20).len(), 20);
    assert!(line.spread(8..9, 2).is_empty());
}
