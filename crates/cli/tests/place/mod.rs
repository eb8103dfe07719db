//! `imbrex place` as scripts run it.

use imbrex_memory::{Placement, Plan};
use serde_json::{Value, json};
use std::fs;
use std::process::{Command, Output};
use tempfile::TempDir;

const FILES: &str = "--profile p.json --machine m.json";

fn object(name: &str, gib: u64, pattern: &str, reads: u64) -> Value {
    json!({"name": name, "bytes": gib << 30, "reads": reads << 30, "writes": 0, "threads": 64,
           "intensity": 1, "shares": {pattern: 1}})
}

/// `hbm` holds `u` or `v`, but not both.
fn usual() -> Vec<Value> {
    vec![object("v", 10, "stream", 20), object("u", 9, "stencil", 90), object("t", 2, "gather", 1)]
}

fn folder(objects: Vec<Value>) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let machine = json!({"version": 1, "cores": 64, "threads_per_core": 4, "tiers": [
        {"name": "hbm", "capacity": "16GiB", "bandwidth": "330GB/s", "latency": "154ns"},
        {"name": "dram", "capacity": "96GiB", "bandwidth": "77GB/s", "latency": "130ns",
         "ordinary": true},
    ]});
    for (name, json) in [("m.json", machine), ("p.json", json!({"version": 1, "objects": objects}))]
    {
        fs::write(dir.path().join(name), json.to_string()).unwrap();
    }
    dir
}

fn command(dir: &TempDir, flags: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_imbrex"));
    command.arg("place").args(flags.split_whitespace()).current_dir(dir).env_clear();
    command
}

#[track_caller]
fn text(dir: &TempDir, flags: &str) -> String {
    let output = command(dir, flags).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn figures(dir: &TempDir, flags: &str) -> Value {
    serde_json::from_str(&text(dir, &format!("{flags} --json"))).unwrap()
}

#[track_caller]
fn refused(dir: &TempDir, flags: &str, words: &str) -> String {
    let Output { status, stdout, stderr } = command(dir, flags).output().unwrap();
    let message = String::from_utf8(stderr).unwrap();
    assert!(status.code() == Some(2) && stdout.is_empty(), "{flags}: {status}, {message}");
    assert!(message.contains(words), "{message}");
    message
}

fn column<'a>(found: &'a Value, key: &str) -> Vec<&'a str> {
    found["objects"].as_array().unwrap().iter().map(|it| it[key].as_str().unwrap()).collect()
}

#[test]
fn each_array_gets_a_tier_a_reason_and_a_line_of_the_plan() {
    let dir = folder(usual());
    let found = figures(&dir, &format!("{FILES} --plan out.json"));
    assert_eq!(column(&found, "name"), ["v", "u", "t"]);
    assert_eq!(column(&found, "tier"), ["dram", "hbm", "dram"]);
    assert_eq!(column(&found, "memory"), ["ordinary", "fast", "ordinary"]);
    assert_eq!(column(&found, "rule"), ["R4", "R4", "R7"]);
    assert_eq!(column(&found, "pattern"), ["stream", "stencil", "gather"]);
    let [v, u] = [0, 1].map(|k| &found["objects"][k]);
    assert!(u["bytes"] == 9_u64 << 30 && u["impact"].as_f64() > v["impact"].as_f64(), "{found}");
    assert!(found["modelled_speedup"].as_f64() > Some(1.0), "{found}");

    let plan = Plan::load(dir.path().join("out.json")).unwrap();
    assert_eq!(plan.arrays["u"], Placement::prefer("hbm"));
    assert_eq!(plan.arrays["v"], Placement::prefer("dram"));
    let summary = text(&dir, FILES);
    assert!(column(&found, "reason").iter().all(|reason| summary.contains(reason)), "{summary}");
    assert!(summary.contains("Modelled speed-up"), "{summary}");
}

#[test]
fn the_thresholds_and_the_solver_can_be_chosen() {
    let dir = folder(vec![object("big", 24, "stream", 9), object("t", 2, "gather", 1)]);
    for (flags, rules) in [
        ("", ["R6", "R7"]),
        ("--alpha 0.5", ["R2", "R2"]),
        ("--beta 2", ["R5", "R7"]),
        ("--gamma 1", ["R6", "R8"]),
    ] {
        assert_eq!(column(&figures(&dir, &format!("{FILES} {flags}")), "rule"), rules, "{flags}");
    }
    for solver in ["thesis", "exact"] {
        let found = figures(&folder(usual()), &format!("{FILES} --solver {solver}"));
        assert_eq!(found["solver"], solver);
    }
}

#[test]
fn the_machine_is_by_default_the_one_that_a_run_would_see() {
    let dir = folder(usual());
    super::json(&["--save-machine", dir.path().join("here.json").to_str().unwrap()], &[]);
    let here = figures(&dir, "--profile p.json --machine here.json");
    assert_eq!(figures(&dir, "--profile p.json")["objects"], here["objects"]);
    let mut described = command(&dir, "--profile p.json");
    let output = described.env("IMBREX_MEMORY_MACHINE", "m.json").output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), text(&dir, FILES));
    assert!(text(&dir, "").contains("3 arrays on this machine"));
    assert!(text(&folder(Vec::new()), FILES).starts_with("0 arrays"));
}

#[test]
fn bad_input_is_refused_and_no_input_is_overwritten() {
    let dir = folder(usual());
    let read = || ["p.json", "m.json"].map(|name| fs::read(dir.path().join(name)).unwrap());
    let before = read();
    for (flags, words) in [
        ("--plan ./p.json", "is an input"),
        ("--plan m.json", "is an input"),
        ("--plan .", "is a folder"),
        ("--plan nowhere/out.json", "does not exist"),
        ("--solver best", "--solver"),
        ("--alpha -1", "alpha"),
        ("--beta nan", "beta"),
    ] {
        refused(&dir, &format!("{FILES} {flags}"), words);
    }
    assert_eq!(read(), before);
    refused(&dir, "--plan out.json", "--profile");
    refused(&dir, "--profile none.json", "none.json");
    refused(&dir, "--profile m.json", "m.json");
    refused(&dir, "--profile p.json --machine p.json", "p.json");
    refused(&folder(vec![object("u", 1, "steam", 1)]), FILES, "steam");
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let name = "u\x1b[2J\u{9b}\x07";
    let is_clean = |text: &str| !text.replace('\n', "").contains(char::is_control);
    // The second array's reason names the first.
    let dir = folder(vec![object(name, 9, "stream", 90), object("v", 9, "stream", 1)]);
    let summary = text(&dir, FILES);
    assert!(summary.matches("[2J").count() == 2 && is_clean(&summary), "{summary:?}");
    assert_eq!(figures(&dir, FILES)["objects"][0]["name"], name);
    let message = refused(&folder(vec![object(name, 1, "stream", 1); 2]), FILES, "repeated");
    assert!(is_clean(&message), "{message:?}");
}

#[test]
fn a_machine_file_without_cores_or_units_gets_warnings() {
    let dir = folder(Vec::new());
    let warnings = || command(&dir, "--machine m.json").output().unwrap().stderr;
    assert!(warnings().is_empty());
    let bare = json!({"version": 1, "tiers": [{"name": "dram", "capacity": 96}]});
    fs::write(dir.path().join("m.json"), bare.to_string()).unwrap();
    let text = String::from_utf8(warnings()).unwrap();
    assert!(text.contains("only 96 bytes") && text.contains("give `cores`"), "{text}");
}
