//! `cg` against Gaussian elimination, and its modes and layouts against each other.

use crate::run::{Run, run};
use imbrex_kit::bench::mix;
use serde_json::Value;
use std::fs;
use tempfile::NamedTempFile;

const MODES: [&str; 3] = ["blocking", "overlapped", "decoupled"];

type Dense = Vec<Vec<f64>>;

/// The numbers that neither the mode nor the layout may change.
#[track_caller]
pub(crate) fn answer(program: Run) -> [Value; 3] {
    let json = program.json();
    ["iterations", "residual", "solution_sum"].map(|key| json[key].clone())
}

fn laplacian(side: usize) -> Dense {
    let point = |row: usize| [row / side / side, row / side % side, row % side];
    let entry = |i, j| match (0..3).map(|axis| point(i)[axis].abs_diff(point(j)[axis])).sum() {
        0_usize => 6.0,
        1 => -1.0,
        _ => 0.0,
    };
    (0..side.pow(3)).map(|i| (0..side.pow(3)).map(|j| entry(i, j)).collect()).collect()
}

/// Positive definite, with scattered entries of both signs. Its last tenth has only a diagonal.
fn scattered(rows: usize) -> Dense {
    let mut a = vec![vec![0.0; rows]; rows];
    let random = |seed: usize| mix(seed as u64) as usize;
    for k in 0..2 * rows {
        let [i, j] = [3 * k, 3 * k + 1].map(|seed| random(seed) % (rows - rows / 10));
        a[i][j] = (random(3 * k + 2) % 17) as f64 / 4.0 - 2.0;
        a[j][i] = a[i][j];
    }
    for (i, row) in a.iter_mut().enumerate() {
        row[i] = 0.25 + row.iter().map(|value| value.abs()).sum::<f64>();
    }
    a
}

/// The sum of the solution of Ax = 1. With A = LDLᵀ and Ly = 1, that is the sum of y² / D.
fn eliminate(mut a: Dense) -> f64 {
    let mut y = vec![1.0; a.len()];
    for k in 0..a.len() {
        let pivot = a[k].clone();
        for i in k + 1..a.len() {
            let factor = a[i][k] / pivot[k];
            a[i].iter_mut().zip(&pivot).for_each(|(value, above)| *value -= factor * above);
            y[i] -= factor * y[k];
        }
    }
    y.iter().enumerate().map(|(k, y)| y * y / a[k][k]).sum()
}

/// The relative residual after each of the textbook's first `iterations`.
fn textbook(a: &Dense, iterations: usize) -> Vec<f64> {
    let dot = |u: &[f64], v: &[f64]| u.iter().zip(v).map(|(u, v)| u * v).sum::<f64>();
    let (mut r, mut p) = (vec![1.0; a.len()], vec![1.0; a.len()]);
    let iterate = |_| {
        let (q, rr) = (Vec::from_iter(a.iter().map(|row| dot(row, &p))), dot(&r, &r));
        let alpha = rr / dot(&p, &q);
        r.iter_mut().zip(&q).for_each(|(r, q)| *r -= alpha * q);
        let beta = dot(&r, &r) / rr;
        p.iter_mut().zip(&r).for_each(|(p, r)| *p = r + beta * *p);
        (dot(&r, &r) / a.len() as f64).sqrt()
    };
    (0..iterations).map(iterate).collect()
}

/// `text` is what follows `coordinate` in the banner.
fn file(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, format!("%%MatrixMarket matrix coordinate {text}\n")).unwrap();
    file
}

/// Lists each entry as `parts` equal ones, far apart.
fn file_of(a: &Dense, symmetry: &str, parts: usize) -> NamedTempFile {
    let places = (0..a.len()).flat_map(|j| (0..a.len()).map(move |i| (i, j)));
    let listed = places.filter(|&(i, j)| a[i][j] != 0.0 && (i >= j || symmetry == "general"));
    let line =
        |(i, j): (usize, usize)| format!("{} {} {}\r\n", i + 1, j + 1, a[i][j] / parts as f64);
    let lines = String::from_iter(listed.map(line)).repeat(parts);
    file(&format!("real {symmetry}\r\n{0} {0} {1}\r\n{lines}", a.len(), lines.lines().count()))
}

fn solve(matrix: &NamedTempFile, flags: &str) -> Run {
    run(&format!("cg {flags}")).flag("--matrix", matrix.path())
}

#[track_caller]
fn assert_near(found: &Value, expected: f64, within: f64) {
    let miss = found.as_f64().unwrap() / expected - 1.0;
    assert!(miss.abs() < within, "{found} is not {expected}");
}

#[test]
fn poisson_has_the_solution_that_elimination_finds() {
    for (side, blocks) in [(1, 1), (2, 99), (5, 1), (6, 7)] {
        let [_, residual, sum] = answer(run(&format!("cg --poisson {side} --blocks {blocks}")));
        assert!(residual.as_f64().unwrap() <= 1e-8, "{residual}");
        assert_near(&sum, eliminate(laplacian(side)), 1e-7);
    }
}

#[test]
fn it_stops_at_the_first_iteration_within_the_tolerance() {
    let a = scattered(90);
    let residuals = textbook(&a, 40);
    let last = residuals.iter().position(|&residual| residual <= 1e-3).unwrap();
    let [iterations, residual, _] =
        answer(solve(&file_of(&a, "symmetric", 1), "--tolerance 1e-3 --blocks 4"));
    assert_eq!(iterations, last + 1);
    assert_near(&residual, residuals[last], 1e-3);
}

#[test]
fn every_mode_and_layout_gives_the_same_bits() {
    // By default this has four blocks, each with rows that need no halo.
    let solve = |flags: &str, layout| answer(run(&format!("cg --poisson 10 {flags}")).with(layout));
    let expected = solve("", "WORKERS=1");
    for mode in MODES {
        for layout in ["WORKERS=2 SPREAD=2", "RANKS=3 WORKERS=2", "SIM_SEED=1 RANKS=5 WORKERS=1"] {
            assert_eq!(solve(&format!("--mode {mode}"), layout), expected, "{mode}, {layout}");
        }
    }
    for layout in ["WORKERS=1", "RANKS=2 WORKERS=1", "SIM_SEED=2 RANKS=4 WORKERS=2"] {
        assert_eq!(solve("--mode decoupled --share 0.5", layout), expected, "{layout}");
    }
}

#[test]
fn every_way_to_list_a_matrix_gives_the_same_bits() {
    let a = scattered(120);
    let expected = answer(solve(&file_of(&a, "symmetric", 1), "--blocks 11"));
    assert_near(&expected[2], eliminate(a.clone()), 1e-7);
    let files = [file_of(&a, "general", 1), file_of(&a, "symmetric", 2), file_of(&a, "general", 2)];
    for (matrix, mode) in files.iter().zip(MODES) {
        let program = solve(matrix, &format!("--blocks 11 --mode {mode}"));
        assert_eq!(answer(program.with("SIM_SEED=3 RANKS=3 WORKERS=1")), expected, "{mode}");
    }
}

#[test]
fn patterns_and_entries_without_a_mirror_are_solved() {
    for (text, sum) in [
        ("pattern symmetric\n2 2 2\n1 1\n2 2", 2.0),
        ("integer general\n2 2 3\n1 1 2\n2 2 4\n1 2 0", 0.75),
        ("real general\n2 2 3\n1 1 2\n2 2 4\n2 1 1e-17", 0.75),
    ] {
        assert_near(&answer(solve(&file(text), "--blocks 2"))[2], sum, 1e-12);
    }
}

#[test]
fn a_matrix_that_cannot_be_solved_is_refused() {
    for (text, cause) in [
        ("real general\n2 3 1\n1 1 1", "not square"),
        ("real general\n0 0 0", "no rows"),
        ("complex hermitian\n1 1 1\n1 1 2 0", "complex"),
        ("real general\n2 2 3\n1 1 4\n2 2 4\n2 1 1", "not symmetric: (2, 1) is 1.0"),
        ("real general\n2 2 4\n1 1 4\n2 2 4\n2 1 1\n1 2 -1", "not symmetric"),
        ("real skew-symmetric\n2 2 1\n2 1 3", "not symmetric"),
        ("real symmetric\n2 2 2\n1 1 1\n2 2 -1", "diagonal has -1.0 in row 2"),
        ("real symmetric\n4000000000 4000000000 1\n1 1 1", "diagonal has 0.0 in row 2"),
        ("real symmetric\n1 1 1\n1 1 inf", "not finite"),
        ("real symmetric\n1 1 2\n1 1 1e308\n1 1 1e308", "not finite"),
        ("real symmetric\n2 2 2\n1 1 1e308\n2 2 1e308", "overflow"),
        ("real symmetric\n1 1 1\n1 1 1e-320", "overflow"),
    ] {
        solve(&file(text), "").refuses(cause);
    }
    run("cg --matrix no-such-matrix.mtx").refuses("no-such-matrix.mtx");
}

#[test]
fn a_breakdown_is_named_once_in_every_mode() {
    let indefinite = file("real symmetric\n2 2 3\n1 1 1\n2 2 2\n2 1 3");
    let singular = file("real symmetric\n2 2 3\n1 1 1\n2 2 1\n2 1 -1");
    for (matrix, mode) in [&singular, &indefinite, &indefinite].into_iter().zip(MODES) {
        let program = solve(matrix, &format!("--blocks 2 --mode {mode}"));
        program.with("RANKS=2 WORKERS=1").refuses("not positive definite");
    }
}

#[test]
fn a_tolerance_that_is_not_met_is_a_failure() {
    run("cg --poisson 8 --max-iterations 3").fails(1, "after 3 iterations; raise --max-iterations");
    run("cg --poisson 7 --tolerance 1e-300").fails(1, "rounding keeps the residual at");
}
