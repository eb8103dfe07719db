//! `jacobi` on a user's own `.npy` files.

use crate::jacobi::{checksum, relaxed};
use crate::run::{Run, run};
use imbrex_kit::jacobi;
use imbrex_kit::npy::{self, Field};
use std::fs;

/// A file laid out as `numpy.save` does it.
fn saved(kind: &str, fortran: bool, shape: &str, cells: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), cells].concat()
}

/// Has `start(line)` relax a non-square integer array in Fortran order, and then its own output.
pub(crate) fn round_trip(start: impl Fn(&str) -> Run) {
    let (rows, cols) = (13, 29);
    let cell = |i: usize, j: usize| ((31 * i + j * j) % 97) as i16 - 40;
    let by_columns = (0..rows * cols).flat_map(|k| cell(k % rows, k / rows).to_le_bytes());
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["my field.npy", "result.npy"].map(|name| folder.path().join(name));
    fs::write(&input, saved("<i2", true, "(13, 29)", &Vec::from_iter(by_columns))).unwrap();

    let data = (0..rows * cols).map(|k| f64::from(cell(k / cols, k % cols))).collect();
    let mut expected = Field { rows, cols, data };
    for (from, blocks, steps) in [(&input, 3, 7), (&output, 12, 4)] {
        let program = start(&format!("jacobi --blocks {blocks} --steps {steps}"));
        let json = program.flag("--input", from).flag("--output", &output).json();
        expected = relaxed(expected, steps);
        assert_eq!(json["checksum"], checksum(&expected));
        assert_eq!(npy::read(&output).unwrap(), expected);
    }
}

#[test]
fn a_field_goes_in_and_comes_out_relaxed() {
    for layout in ["WORKERS=1", "RANKS=3 WORKERS=2", "RANKS=2 SPREAD=2 LINK=latency=100us"] {
        round_trip(|line| run(line).with(layout));
    }
}

#[test]
fn the_standard_grid_is_saved_with_its_ring() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("grid.npy");
    for steps in [0, 5] {
        let program = run(&format!("jacobi --size 10 --blocks 3 --steps {steps}"));
        program.flag("--output", &output).with("RANKS=2").succeeds();
        assert_eq!(npy::read(&output).unwrap(), relaxed(jacobi::grid(10), steps));
    }
}

#[test]
fn bad_fields_are_refused_by_name() {
    let nan = Vec::from_iter([f64::NAN; 9].into_iter().flat_map(f64::to_le_bytes));
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("result.npy");
    for (name, bytes) in [
        ("missing.npy", None),
        ("empty.npy", Some(Vec::new())),
        ("table.csv", Some(b"1,2,3\n4,5,6\n7,8,9\n".to_vec())),
        ("short.npy", Some(saved("<f8", false, "(4, 4)", &[0; 100]))),
        ("line.npy", Some(saved("<f8", false, "(9,)", &[0; 72]))),
        ("cube.npy", Some(saved("|u1", false, "(3, 3, 3)", &[0; 27]))),
        ("complex.npy", Some(saved("<c8", false, "(3, 3)", &[0; 72]))),
        ("all-ring.npy", Some(saved("|u1", false, "(2, 9)", &[0; 18]))),
        ("nan.npy", Some(saved("<f8", false, "(3, 3)", &nan))),
    ] {
        let input = folder.path().join(name);
        bytes.inspect(|bytes| fs::write(&input, bytes).unwrap());
        run("jacobi")
            .with("RANKS=2")
            .flag("--input", input)
            .flag("--output", &output)
            .refuses(name);
        assert!(!output.exists(), "{name} left a result");
    }
}

#[test]
fn a_bad_output_path_is_refused_before_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let endless = || run("jacobi --size 8 --steps 1000000000000");
    endless().flag("--output", folder.path().join("nowhere/u.npy")).refuses("nowhere");
    endless().flag("--output", folder.path()).refuses("folder");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_a_failure_while_running() {
    run("jacobi --size 8 --steps 1 --output /dev/full").fails(1, "/dev/full");
}
