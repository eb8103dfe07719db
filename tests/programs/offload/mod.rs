//! `stencil2d` and `md` against plain serial loops, on the host and on the test device.

#[cfg(feature = "cuda")]
mod nvrtc;

use crate::run::{Run, run};
use imbrex_kit::bench::mix;
use serde_json::Value;

/// A use of a program, and the result that it must give.
struct Case {
    line: String,
    expected: f64,
}

fn stencil2d(rows: usize, cols: usize, tile: usize, steps: u64) -> Case {
    let start = |i: usize, j: usize| ((7 * i + 13 * j) % 101) as f32 / 101.0;
    let row = |i| Vec::from_iter((0..cols + 2).map(|j| start(i, j)));
    let mut grid = Vec::from_iter((0..rows + 2).map(row));
    let inner = || (1..=rows).flat_map(|i| (1..=cols).map(move |j| (i, j)));
    for _ in 0..steps {
        let old = grid.clone();
        for (i, j) in inner() {
            grid[i][j] = 0.375 * old[i][j]
                + ((0.125 * old[i - 1][j] + 0.1875 * old[i + 1][j])
                    + (0.0625 * old[i][j - 1] + 0.25 * old[i][j + 1]));
        }
    }
    let scale = (1_u64 << 40) as f64;
    let term = |(i, j): (usize, usize)| {
        (f64::from(grid[i][j]) * scale) as u128 * (1 + (31 * i + 17 * j) % 64) as u128
    };
    Case {
        line: format!("stencil2d --rows {rows} --cols {cols} --tile {tile} --steps {steps}"),
        expected: inner().map(term).sum::<u128>() as f64 / scale / (rows * cols) as f64,
    }
}

/// The reference is in `f64` and has one sum for each particle, so it agrees only up to rounding.
fn md(side: usize, each: usize, steps: u64) -> Case {
    let start = |id: usize, axis: usize| {
        let corner = id / each / side.pow(2 - axis as u32) % side;
        f64::from(corner as f32 + (mix((3 * id + axis) as u64) >> 40) as f32 / 16_777_216.0)
    };
    let charge = |id: usize| [1.0, -1.0][id % each % 2];
    let ids = 0..side.pow(3) * each;
    let mut at = Vec::from_iter(ids.clone().map(|id| [0, 1, 2].map(|axis| start(id, axis))));
    let mut speed = vec![[0.0; 3]; at.len()];
    for _ in 0..steps {
        let old = at.clone();
        for a in ids.clone() {
            for b in ids.clone().filter(|&b| b != a) {
                let apart = [0, 1, 2].map(|axis| old[a][axis] - old[b][axis]);
                let square = apart.iter().map(|d| d * d).sum::<f64>() + 0.01;
                let push = 0.001 * charge(a) * charge(b) * square.powf(-1.5);
                (0..3).for_each(|axis| speed[a][axis] += push * apart[axis]);
            }
            (0..3).for_each(|axis| at[a][axis] += 0.001 * speed[a][axis]);
        }
    }
    let energy: f64 = speed.iter().flatten().map(|v| 0.5 * v * v).sum();
    let dipole: f64 = ids.map(|id| charge(id) * at[id].iter().sum::<f64>()).sum();
    let line = format!("md --cells {side} --particles {each} --steps {steps}");
    Case { line, expected: energy + dipole }
}

fn is_set(switch: &str) -> bool {
    std::env::var_os(switch).is_some_and(|value| value == "1")
}

fn number(json: &Value, key: &str) -> f64 {
    json[key].as_f64().unwrap_or_else(|| panic!("no {key} in {json}"))
}

impl Case {
    /// Runs it on the host, checks the result, and returns it.
    #[track_caller]
    fn on_host(&self) -> f64 {
        let json = run(&self.line).with("OFFLOAD=host WORKERS=1").json();
        let (result, exact) = (number(&json, "result"), self.line.starts_with("stencil2d"));
        // Even the exact one may lose a bit in being read back from text.
        let allowed = if exact { 1e-15 } else { 1e-5 } * self.expected.abs().max(1.0);
        assert!((result - self.expected).abs() <= allowed, "{json}, not {}", self.expected);
        assert_eq!(number(&json, "device_share"), 0.0);
        result
    }

    /// Checks that every strategy and layout gives the host's bits.
    fn is_the_same_everywhere(&self) {
        let (host, cache) = (self.on_host(), tempfile::tempdir().unwrap());
        let share = |program: Run, settings: &str| {
            let json = program.with(settings).setting("KERNEL_CACHE", cache.path()).json();
            assert_eq!(number(&json, "result"), host, "{settings}");
            number(&json, "device_share")
        };
        for (settings, shares) in [
            ("DEVICES=test OFFLOAD=device WORKERS=2", 1.0..=1.0),
            ("DEVICES=test OFFLOAD=30% WORKERS=1", 0.15..=0.45),
            ("DEVICES=test OFFLOAD=greedy WORKERS=1 SPREAD=2", 0.0..=1.0),
            ("DEVICES=test OFFLOAD=auto WORKERS=2", 0.0..=1.0),
            ("DEVICES=test:count=2 OFFLOAD=60% RANKS=3 WORKERS=1", 0.3..=0.9),
            ("DEVICES=none RANKS=2 WORKERS=2", 0.0..=0.0),
        ] {
            let share = share(run(&self.line), settings);
            assert!(shares.contains(&share), "{settings}: the device's share is {share}");
        }
        #[cfg(feature = "mpi")]
        assert_eq!(share(crate::run::mpirun(2, &self.line), "DEVICES=test OFFLOAD=device"), 1.0);
    }

    /// Leaves it to the program to find a GPU, or none.
    fn runs_on_this_machine(&self) {
        let (host, cache) = (self.on_host(), tempfile::tempdir().unwrap());
        let program = |flag: &str| {
            run(&format!("{} {flag}", self.line)).setting("KERNEL_CACHE", cache.path())
        };
        let auto = program("").json();
        assert_eq!(number(&auto, "result"), host);
        let forced = program("--json").with("OFFLOAD=device").end();
        if forced.status == Some(2) && !is_set("REQUIRE_GPU") {
            assert_eq!(number(&auto, "device_share"), 0.0);
            eprintln!("skipped `{}` on a GPU: {}", self.line, forced.stderr.trim_end());
        } else {
            let json = forced.json();
            assert_eq!([number(&json, "result"), number(&json, "device_share")], [host, 1.0]);
        }
    }
}

#[test]
fn stencil2d_has_the_serial_bits_under_every_strategy() {
    stencil2d(45, 38, 8, 12).is_the_same_everywhere();
}

#[test]
fn md_has_the_same_bits_under_every_strategy() {
    md(2, 19, 12).is_the_same_everywhere();
}

#[test]
fn edge_sizes_give_the_serial_result() {
    let stencils = [stencil2d(1, 1, 254, 3), stencil2d(3, 4, 1, 3), stencil2d(9, 20, 8, 0)];
    for case in stencils.into_iter().chain([md(1, 1, 2), md(3, 3, 9), md(2, 8, 0)]) {
        case.on_host();
    }
}

#[test]
fn a_gpu_is_used_only_if_there_is_one() {
    stencil2d(45, 38, 8, 4).runs_on_this_machine();
    md(2, 19, 4).runs_on_this_machine();
}

#[test]
fn asking_for_a_device_without_one_is_refused() {
    for line in ["stencil2d --rows 9 --cols 9 --tile 4", "md --cells 2 --particles 3"] {
        run(line).with("DEVICES=none OFFLOAD=device WORKERS=2").refuses("IMBREX_OFFLOAD");
    }
}

#[test]
fn bad_sizes_are_refused() {
    for (line, cause) in [
        ("stencil2d --rows 0", "--rows"),
        ("stencil2d --cols -3", "--cols"),
        ("stencil2d --tile 0", "--tile"),
        ("stencil2d --steps many", "--steps"),
        ("md --cells 0", "--cells"),
        ("md --cells 33", "--cells"),
        ("md --particles 0", "--particles"),
        #[cfg(target_os = "linux")]
        ("stencil2d --rows 4000000000 --cols 4000000000", "lower --rows"),
        #[cfg(target_os = "linux")]
        ("md --cells 32 --particles 4000000000", "lower --cells"),
    ] {
        run(line).refuses(cause);
    }
}
