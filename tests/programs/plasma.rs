//! `plasma`, which uses everything at once.

use crate::checkpoints::committed;
use crate::run::{Run, run};
use imbrex::io::Reader;
use serde_json::Value;
use std::path::Path;
use std::sync::LazyLock;
use tempfile::{TempDir, tempdir};

const IONS: u64 = 300;
const SIDE: usize = 12;
const PLASMA: &str = "plasma --particles 300 --blocks 3 --cells 4 --sync-every 3 --sample-every 2";
const STEPS: u64 = 24;
const WRITE_EVERY: u64 = 6;

/// The potential, and each ion's id, position and velocity by rising id.
type Snapshot = (Vec<f32>, Vec<(u64, [f32; 4])>);

fn snapshots(folder: &Path) -> Vec<(u64, Snapshot)> {
    let reader = Reader::open(folder.join("out")).unwrap();
    let read = |step| {
        let floats = |name: &str| reader.read_all::<f32>(step, name).unwrap();
        let records = ["position/x", "position/y", "velocity/x", "velocity/y"];
        let records = records.map(|record| floats(&format!("ions/{record}")));
        let ids = reader.read_all::<u64>(step, "ions/id").unwrap().into_iter().enumerate();
        let mut ions = Vec::from_iter(ids.map(|(at, id)| (id, records.each_ref().map(|r| r[at]))));
        ions.sort_unstable_by_key(|ion| ion.0);
        (step, (floats("potential"), ions))
    };
    reader.steps().unwrap().into_iter().map(read).collect()
}

/// Runs to `steps` with output and checkpoints in `folder`.
fn in_folder(start: impl Fn(&str) -> Run, folder: &Path, steps: u64) -> Run {
    let flags = format!("--write-every {WRITE_EVERY} --codec zstd --checkpoint-every 10");
    let program = start(&format!("{PLASMA} --steps {steps} {flags}"));
    program.flag("--write", folder.join("out")).flag("--checkpoint", folder.join("saves"))
}

fn serial(steps: u64) -> (Value, TempDir) {
    let folder = tempdir().unwrap();
    (in_folder(run, folder.path(), steps).with("WORKERS=1 OFFLOAD=host").json(), folder)
}

static SERIAL: LazyLock<(Value, Vec<(u64, Snapshot)>)> = LazyLock::new(|| {
    let (json, folder) = serial(STEPS);
    (json, snapshots(folder.path()))
});

#[track_caller]
fn assert_like(json: &Value, expected: &Value) {
    for key in ["checksum", "count", "steps", "samples", "histogram"] {
        assert!(!json[key].is_null() && json[key] == expected[key], "{json} and {expected}");
    }
}

#[track_caller]
fn assert_serial(json: &Value, folder: &Path) {
    assert_like(json, &SERIAL.0);
    assert!(snapshots(folder) == SERIAL.1, "the output of {json}");
}

#[test]
fn charge_and_momentum_are_kept_while_the_clouds_spread() {
    let (json, snapshots) = &*SERIAL;
    assert!(json["count"] == IONS && json["samples"] == IONS * STEPS / 2, "{json}");
    assert!(json["stored_bytes"].as_u64() < json["raw_bytes"].as_u64(), "{json}");
    assert!(snapshots.iter().map(|step| step.0).eq([6, 12, 18, 24]));
    let mean = |ions: &[(u64, [f32; 4])], of: fn([f32; 4]) -> f32| {
        ions.iter().map(|ion| of(ion.1)).sum::<f32>() / IONS as f32
    };
    for (step, (potential, ions)) in snapshots {
        assert!(ions.iter().map(|ion| ion.0).eq(0..IONS), "at step {step}");
        // Summed over a periodic grid, the potential's equation says that it equals the charge.
        let level = potential.iter().sum::<f32>() / (SIDE * SIDE) as f32;
        assert!((level - 0.1).abs() < 1e-3, "{level} at step {step}");
        // The potential lags a little behind the ions, and so drags on them.
        let drift = mean(ions, |[_, _, u, _]| u);
        assert!((drift - 0.2).abs() < 0.05, "{drift} at step {step}");
    }
    // It starts with a variance of 1/600, and only the field can raise that.
    let spread = mean(&snapshots[3].1.1, |[_, _, u, _]| (u - 0.2).powi(2));
    assert!(spread > 0.02, "{spread}");
}

#[test]
fn no_layout_changes_the_result_the_analysis_or_the_output() {
    for layout in [
        "RANKS=3 WORKERS=2 BALANCE=rotate",
        "WORKERS=2 SPREAD=2 BALANCE=greedy",
        "RANKS=4 WORKERS=2 BALANCE=rotate SIM_SEED=1",
        "RANKS=2 WORKERS=2 BALANCE=rotate DEVICES=test OFFLOAD=50%",
    ] {
        let folder = tempdir().unwrap();
        let json = in_folder(run, folder.path(), STEPS).with(layout).json();
        assert_serial(&json, folder.path());
        assert!(!layout.contains("rotate") || json["migrations"].as_u64() >= Some(9 * 8), "{json}");
    }
}

/// The first run's last checkpoint is lost, so the store is ahead of the one that the second finds.
fn resume(first: impl Fn(&str) -> Run, second: impl Fn(&str) -> Run) {
    let folder = tempdir().unwrap();
    let saves = folder.path().join("saves");
    in_folder(first, folder.path(), 14).json();
    let last = committed(&saves).pop().unwrap();
    std::fs::remove_dir_all(saves.join(format!("checkpoint-{last:06}"))).unwrap();
    let json = in_folder(second, folder.path(), STEPS).flag("--restart", saves).json();
    assert!(json["resumed_from"] == 10 && json["outputs"] == 2, "{json}");
    assert_serial(&json, folder.path());
}

#[test]
fn a_restart_in_another_layout_equals_an_unbroken_run() {
    resume(
        |line| run(line).with("RANKS=2 WORKERS=1 BALANCE=rotate DEVICES=test OFFLOAD=device"),
        |line| run(line).with("RANKS=3 WORKERS=2 BALANCE=rotate SIM_SEED=2"),
    );
}

#[test]
#[cfg(feature = "mpi")]
fn a_restart_under_mpi_equals_an_unbroken_run() {
    resume(
        |line| run(line).with("RANKS=3 WORKERS=2"),
        |line| crate::run::mpirun(2, line).with("WORKERS=2 BALANCE=rotate"),
    );
}

#[test]
#[cfg(unix)]
fn a_warned_run_goes_on_as_if_unbroken() {
    let folder = tempdir().unwrap();
    let saves = folder.path().join("saves");
    let endless = in_folder(|line| run(&format!("{line} --json")), folder.path(), u64::MAX);
    let running = endless.with("RANKS=2 WORKERS=1 BALANCE=rotate").start();
    let warned = running.until(|| !committed(&saves).is_empty()).signal(libc::SIGUSR1).json();
    let steps = warned["steps"].as_u64().unwrap() + 7;
    assert_eq!(warned["interrupted"], true);
    let json = in_folder(run, folder.path(), steps).flag("--restart", saves).json();
    let (expected, unbroken) = serial(steps);
    assert_like(&json, &expected);
    assert!(snapshots(folder.path()) == snapshots(unbroken.path()));
}

#[test]
fn a_run_stops_when_its_time_is_up() {
    assert_eq!(run(&format!("{PLASMA} --stop-after 0")).json()["steps"], 3);
}

#[test]
fn bad_flags_and_restarts_are_refused() {
    let folder = tempdir().unwrap();
    let restart = |line: &str| run(line).flag("--restart", folder.path());
    restart(PLASMA).refuses("holds no checkpoint");
    run(&format!("{PLASMA} --steps 0")).flag("--checkpoint", folder.path()).json();
    restart(&format!("{PLASMA} --steps 2")).flag("--checkpoint", folder.path()).json();
    restart(&format!("{PLASMA} --steps 1")).refuses("raise --steps");
    restart("plasma").refuses("--particles 300");
    run("plasma --cells 1").refuses("--cells");
    #[cfg(target_os = "linux")]
    run("plasma --particles 18446744073709551615").refuses("lower --particles");
}
