//! `imbrex reduce` as scripts run it.

use serde_json::Value;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

/// No codec is too slow for this file system, and none is fast enough for the next.
const SLOW: [&str; 2] = ["--fs-rate", "1B/s"];
const FAST: [&str; 2] = ["--fs-rate", "1e9 GB/s"];

fn reduce(dir: &Path, flags: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_imbrex"));
    command.arg("reduce").args(flags).current_dir(dir).output().unwrap()
}

/// The figures for `a.npy`.
fn json(dir: &Path, flags: &[&str]) -> Value {
    let output = reduce(dir, &[flags, &["--input", "a.npy", "--json"]].concat());
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

fn npy(descr: &str, fortran: &str, shape: &str, values: &[u8]) -> Vec<u8> {
    let text = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes(), values].concat()
}

fn folder_with(file: &[u8]) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("a.npy"), file).unwrap();
    dir
}

/// 32 rows of 64 smooth values.
fn wave(bytes: fn(f64) -> [u8; 8]) -> Vec<u8> {
    let value = |at: i32| (f64::from(at % 64) / 17.0 + f64::from(at / 64) / 23.0).sin();
    (0..2048).map(value).flat_map(bytes).collect()
}

fn column(found: &Value, key: &str) -> Vec<Value> {
    let mut rows = found["codecs"].as_array().unwrap().clone();
    rows.sort_by_key(|row| row["codec"].to_string());
    rows.iter().map(|row| row[key].clone()).collect()
}

#[test]
fn a_slow_disk_gets_the_smallest_and_a_fast_one_gets_none() {
    let values = Vec::from_iter((0..4096u32).flat_map(|at| (at * at / 999).to_le_bytes()));
    let dir = folder_with(&npy("'<i4'", "False", "(4096,)", &values));
    let found = json(dir.path(), &SLOW);
    let rows = found["codecs"].as_array().unwrap();
    let figure = |row: &Value, key: &str| row[key].as_f64().unwrap();
    let best = rows.iter().find(|row| row["codec"] == found["best"]).unwrap();
    assert!(best["pays"] == true && figure(best, "ratio") < 0.5, "{found}");
    for row in rows {
        row["codec"].as_str().unwrap().parse::<imbrex_codec::Codec>().unwrap();
        assert!(figure(best, "seconds") <= figure(row, "seconds"), "{found}");
        // At 1 B/s, the time is that of the stored bytes.
        assert!((figure(row, "gamma") - figure(row, "ratio")).abs() < 0.01, "{row}");
        assert!((figure(row, "seconds") / 16384.0 - figure(row, "ratio")).abs() < 0.01, "{row}");
    }
    let found = json(dir.path(), &[FAST[0], FAST[1], "--threads", "2"]);
    assert_eq!(found["best"], "none");
    assert!(column(&found, "pays").iter().all(|pays| pays == false), "{found}");
}

#[test]
fn zfp_is_tried_only_with_a_bound_and_the_byte_order_makes_no_difference() {
    let little = folder_with(&npy("'<f8'", "False", "(32, 64)", &wave(f64::to_le_bytes)));
    let big = folder_with(&npy("'>f8'", "True", "(64, 1, 32)", &wave(f64::to_be_bytes)));
    assert!(!json(little.path(), &SLOW).to_string().contains("zfp"));
    let [little, big] =
        [little, big].map(|dir| json(dir.path(), &[SLOW[0], SLOW[1], "--bound", "0.01"]));
    assert_eq!(little["best"], "zfp:1e-2");
    assert_eq!(column(&little, "ratio"), column(&big, "ratio"));
}

#[test]
fn every_width_of_number_and_any_shape_is_taken() {
    for (descr, shape, bytes) in [
        ("'|u1'", "()", 1),
        ("'>i2'", "(2, 3, 2, 3, 2)", 144),
        ("'<f2'", "(3L, 5L)", 30),
        ("'>f16'", "(7,)", 112),
    ] {
        let dir = folder_with(&npy(descr, "False", shape, &vec![1; bytes]));
        let found = json(dir.path(), &SLOW);
        assert!(found["bytes"] == bytes && found["sampled_bytes"] == bytes, "{descr}: {found}");
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let good = npy("'<i8'", "False", "(4,)", &[0; 32]);
    let of = |descr, shape| npy(descr, "False", shape, &[0; 32]);
    let cases: [(&[u8], &[&str], &str); 19] = [
        (b"1,2,3\n", &[], "not a .npy file"),
        (b"PK\x03\x04", &[], ".npz archive"),
        (&good[..30], &[], "header is cut short"),
        (&good[..good.len() - 1], &[], "need 32 bytes, and it holds 31"),
        (&of("'<i8'", "(3,)"), &[], "more than one array"),
        (&of("'<i8'", "(99999999999, 99999999999)"), &[], "no array has its shape"),
        (&of("'<c16'", "(2,)"), &[], "floats or integers are needed"),
        (&of("[('a', '<f8')]", "(4,)"), &[], "structured array"),
        (&npy("'<f4'", "False", "(0, 3)", &[]), &[], "array is empty"),
        (&good, &["--bound", "0.1"], "float32 or float64"),
        (&good, &["--bound", "NaN"], "--bound"),
        (&good, &["--threads", "0"], "--threads"),
        (&good, &["--fs-rate", "200"], "needs a unit"),
        (&good, &["--fs-rate", "0MB/s"], "at least 1B/s"),
        (&good, &["--fs-rate", "1Gb/s"], "bits or bytes"),
        (&good, &["--fs-rate", "1GB/s,latency=1s"], "one rate"),
        (&good, &["--folder", "nowhere"], "--folder nowhere"),
        (&good, &["--plot", "a.npy"], "is the input itself"),
        (&good, &["--plot", "nowhere/a.svg"], "does not exist"),
    ];
    for (file, flags, words) in cases {
        let dir = folder_with(file);
        let output = reduce(dir.path(), &[flags, &["--input", "a.npy"]].concat());
        let text = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && text.contains(words), "{words}: {text}");
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    }
}

#[test]
fn the_plot_replaces_only_a_plot_unless_it_is_named() {
    let dir = folder_with(&npy("'<u2'", "False", "(500,)", &[7; 1000]));
    let (dir, plot) = (dir.path(), dir.path().join("reduce.svg"));
    fs::write(&plot, "<svg>mine</svg>").unwrap();
    assert!(json(dir, &SLOW)["plot"].is_null());
    assert_eq!(fs::read_to_string(&plot).unwrap(), "<svg>mine</svg>");
    json(dir, &[SLOW[0], SLOW[1], "--plot", "reduce.svg"]);
    fs::rename(dir.join("a.npy"), dir.join("<b>&.npy")).unwrap();
    assert!(reduce(dir, &[FAST[0], FAST[1], "--input", "<b>&.npy"]).status.success());
    let svg = fs::read_to_string(&plot).unwrap();
    assert!(svg.contains("best: none") && svg.contains("&#60;b&#62;&#38;.npy"), "{svg}");
    assert!(svg.contains("<polyline") && !svg.contains("NaN"), "{svg}");
}

#[test]
fn with_no_arguments_it_measures_the_disk_and_leaves_only_the_plot() {
    let dir = tempfile::tempdir().unwrap();
    let output = reduce(dir.path(), &[]);
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("(measured)") && text.contains("Best: "), "{output:?}");
    let names = fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(Vec::from_iter(names), ["reduce.svg"]);
}
