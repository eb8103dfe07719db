//! `sssp` against Dijkstra's algorithm.

use crate::run::{Run, run};
use std::fs;

/// The words after `%%MatrixMarket matrix coordinate`, and the line ending.
pub(crate) type Style = (&'static str, &'static str, &'static str);

const STYLES: [Style; 5] = [
    ("real", "general", "\n"),
    ("real", "symmetric", "\r\n"),
    ("integer", "general", "\r\n"),
    ("pattern", "general", "\n"),
    ("pattern", "symmetric", "\n"),
];

struct Graph {
    vertices: usize,
    /// Counted from 0, as the program should understand them.
    edges: Vec<(usize, usize, f64)>,
    file: String,
}

/// A graph with negative, zero and repeated entries and loops, whose last tenth has no edges.
///
/// Lengths are multiples of a quarter, so their sums are exact in any order.
fn graph(mut seed: u64, vertices: usize, (values, symmetry, end): Style) -> Graph {
    let mut below = |limit: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % limit
    };
    let (joined, entries, mut edges) = (vertices - vertices / 10, 3 * vertices, Vec::new());
    let mut file = format!(
        "%%MatrixMarket matrix coordinate {values} {symmetry}{end}% a comment{end}\
         {vertices} {vertices} {entries}{end}"
    );
    for entry in 0..entries {
        // The first few leave vertex 1, so that a search from there gets somewhere.
        let (from, to) = (if entry < 5 { 0 } else { below(joined) }, below(joined));
        let (i, j) =
            if symmetry == "symmetric" { (from.max(to), from.min(to)) } else { (from, to) };
        let whole = below(21) as f64 - 10.0;
        let (value, text) = match values {
            "pattern" => (1.0, String::new()),
            "integer" => (whole, format!(" {whole}")),
            _ => (whole / 4.0, format!(" {:e}", whole / 4.0)),
        };
        file += &format!("{} {}{text}{end}", i + 1, j + 1);
        edges.push((i, j, value.abs()));
        edges.extend((symmetry == "symmetric").then_some((j, i, value.abs())));
    }
    Graph { vertices, edges, file }
}

/// The distances of the vertices that can be reached.
fn dijkstra(graph: &Graph, source: usize) -> Vec<f64> {
    let mut best = vec![f64::INFINITY; graph.vertices];
    let mut open = Vec::from_iter(0..graph.vertices);
    best[source] = 0.0;
    while let Some(k) = (0..open.len()).min_by(|&a, &b| best[open[a]].total_cmp(&best[open[b]])) {
        let nearest = open.swap_remove(k);
        for &(_, to, length) in graph.edges.iter().filter(|edge| edge.0 == nearest) {
            best[to] = best[to].min(best[nearest] + length);
        }
    }
    best.into_iter().filter(|distance| distance.is_finite()).collect()
}

fn on_file(program: Run, text: &str) -> (Run, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("graph.mtx");
    fs::write(&path, text).unwrap();
    (program.flag("--input", path), folder)
}

/// Checks a search of a seeded graph, and returns how many vertices it reached.
#[track_caller]
pub(crate) fn check(
    program: Run,
    seed: u64,
    vertices: usize,
    style: Style,
    source: usize,
) -> usize {
    let graph = graph(seed, vertices, style);
    let (program, _folder) = on_file(program, &graph.file);
    let json = program.flag("--source", source.to_string()).json();
    let distances = dijkstra(&graph, source - 1);
    let case = format!("seed {seed}, {vertices} vertices, {style:?}, from {source}");
    assert_eq!(json["reached"], distances.len(), "{case}");
    assert_eq!(json["distance_sum"], distances.iter().sum::<f64>(), "{case}");
    assert!(json["seconds"].is_number(), "{json}");
    distances.len()
}

#[test]
fn every_style_of_file_and_layout_agrees_with_dijkstra() {
    let layouts = [
        (600, "WORKERS=1"),
        (257, "WORKERS=3 POLICY=none"),
        (40, "RANKS=5"),
        (700, "RANKS=2 WORKERS=2 LINK=latency=100us"),
    ];
    for (seed, style) in (1..).zip(STYLES) {
        for (vertices, layout) in layouts {
            let reached = check(run("sssp").with(layout), seed, vertices, style, 1);
            assert!(vertices / 2 < reached && reached < vertices, "the graph tests too little");
        }
    }
}

#[test]
fn any_vertex_can_be_the_source() {
    let from = |source| check(run("sssp").with("RANKS=3"), 9, 300, STYLES[1], source);
    assert!(from(150) > 1);
    assert_eq!(from(300), 1);
}

#[test]
fn graphs_without_length_are_searched_to_the_end() {
    for (body, reached) in [("1 1 0\n", 1), ("4 4 0\n", 1), ("4 4 3\n1 2 0\n2 3 0\n3 1 -0.0\n", 3)]
    {
        let text = format!("%%MatrixMarket matrix coordinate real general\n{body}");
        let (program, _folder) = on_file(run("sssp --source 1").with("RANKS=2"), &text);
        let json = program.json();
        assert!(json["reached"] == reached && json["distance_sum"] == 0.0, "{body}: {json}");
    }
}

#[test]
fn bad_graphs_and_sources_are_refused() {
    let real = |body| format!("%%MatrixMarket matrix coordinate real general\n{body}");
    for (text, source, cause) in [
        (String::new(), 1, "graph.mtx"),
        ("from,to\n1,2\n".into(), 1, "graph.mtx"),
        (real("3 3 2\n1 2 1\n"), 1, "graph.mtx"),
        (real("3 3 1\n1 4 1\n"), 1, "graph.mtx"),
        (real("3 3 1\n1 2 far\n"), 1, "graph.mtx"),
        (real("3 3 1\n1 2 nan\n"), 1, "graph.mtx"),
        (real("2 3 1\n1 2 1\n"), 1, "square"),
        (real("3 3 2\n1 2 1e308\n2 3 1e308\n"), 1, "too large"),
        (real("3 3 1\n1 2 1\n"), 0, "1 to 3"),
        (real("3 3 1\n1 2 1\n"), 4, "1 to 3"),
    ] {
        let (program, _folder) = on_file(run(&format!("sssp --source {source}")), &text);
        program.refuses(cause);
    }
    run("sssp --input no-such-graph.mtx").refuses("no-such-graph.mtx");
}
