//! What `jacobi` and `particles` write, as zarr-python reads it, against plain serial loops.

mod fields;
mod particles;

use crate::run::run;
use imbrex_kit::python::{self, Python};
use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use tempfile::tempdir;

/// An array of 8-byte values.
struct Array {
    shape: Vec<usize>,
    element: String,
    bits: Vec<u64>,
}

/// The arrays of one step, by name.
type Step = BTreeMap<String, Array>;

/// Every step of each of `stores`.
fn read(python: &Python, stores: &[PathBuf]) -> Vec<BTreeMap<u64, Step>> {
    type Listing = Vec<(String, Vec<usize>, String, PathBuf)>;
    let printed = python.run_text(include_str!("dump.py"), stores);
    let printed = printed.unwrap_or_else(|cause| panic!("{cause}"));
    let load = |listing: Listing| {
        let mut steps = BTreeMap::<u64, Step>::new();
        for (path, shape, element, file) in listing {
            let (step, name) = path.split_once('/').unwrap();
            let step = step.parse().unwrap_or_else(|_| panic!("{path} is in no step"));
            let bytes = fs::read(file).unwrap();
            let bits = bytes.chunks(8).map(bytemuck::pod_read_unaligned).collect();
            steps.entry(step).or_default().insert(name.into(), Array { shape, element, bits });
        }
        steps
    };
    serde_json::from_str::<Vec<Listing>>(&printed).unwrap().into_iter().map(load).collect()
}

#[test]
fn bad_flags_are_refused_before_a_store_is_made() {
    let folder = tempdir().unwrap();
    let store = folder.path().join("store");
    for (line, cause) in [
        ("jacobi --write-every 0", "--write-every"),
        ("jacobi --codec gzip9", "--codec"),
        ("jacobi --format netcdf", "--format"),
        ("jacobi --error-bound 0", "--error-bound"),
        ("jacobi --error-bound inf", "--error-bound"),
        ("jacobi --error-bound 0.1 --codec lz4", "cannot be used with"),
        ("jacobi --aggregators 0", "--aggregators"),
        ("jacobi --backlog 512", "512MiB"),
        ("jacobi --backlog -1MB", "error"),
        ("jacobi --fs-rate 200MB", "200MB/s"),
        ("jacobi --fs-rate 200Mb/s", "in bytes"),
        ("jacobi --fs-rate 0MB/s", "--fs-rate"),
        ("particles --io-share 1", "--io-share"),
        ("particles --io-share 0.5 --aggregators 2", "cannot be used with"),
        ("particles --io-share 0.5 --exchange decoupled --share 0.5", "no worker"),
    ] {
        run(line).flag("--write", &store).refuses(cause);
        assert!(!store.exists(), "{line}");
    }
    for line in ["jacobi --write-every 5", "jacobi --codec lz4", "particles --overwrite"] {
        run(line).refuses("required");
    }
}

#[test]
fn the_script_plots_a_field_and_particles() {
    /// Runs the script several times in one process, since its imports are slow.
    const CALLS: &str = "import contextlib, runpy, sys
script, folder = sys.argv[1:3]
for line in sys.argv[3:]:
    store, png, *flags = line.split()
    sys.argv = [script, f'{folder}/{store}', f'{folder}/{png}', *flags]
    try:
        with contextlib.redirect_stderr(sys.stdout):
            runpy.run_path(script, run_name='__main__')
    except SystemExit as exit:
        print('status', exit.code)";
    let Some(python) = python::find("the plot script", &["zarr", "matplotlib"]) else { return };
    let folder = tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    run("jacobi --size 30 --steps 4 --write-every 2").flag("--write", path("u")).succeeds();
    run("particles --particles 99 --blocks 2 --steps 1").flag("--write", path("p")).succeeds();

    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/plot_output.py");
    let calls = ["u last.png", "u first.png --step 2", "p cloud.png"];
    let bad = ["u bad.png --step 3", "u bad.png --name v", "nowhere bad.png"];
    let arguments = [script, folder.path().to_str().unwrap()].into_iter().chain(calls).chain(bad);
    let said = python.run_text(CALLS, arguments).unwrap_or_else(|cause| panic!("{cause}"));
    let pictures = ["last.png", "first.png", "cloud.png"].map(|name| fs::read(path(name)).unwrap());
    assert!(pictures.iter().all(|png| png.starts_with(b"\x89PNG")) && pictures[0] != pictures[1]);
    for cause in ["no step 3; it has 2, 4", "no v; it has u", "not a Zarr store"] {
        assert!(said.contains(cause), "{said}");
    }
    assert!(said.matches("status 2").count() == bad.len() && !path("bad.png").exists(), "{said}");
}
