//! `imbrex route` as scripts run it.

use serde_json::{Value, json};
use std::fs;
use std::process::{Command, Output};
use tempfile::TempDir;

const RING: &str = "--topology torus:4 --demands d.csv";

fn folder(files: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("d.csv"), "source,destination,bytes\n0,2,1048576\n").unwrap();
    files.iter().for_each(|(name, text)| fs::write(dir.path().join(name), text).unwrap());
    dir
}

fn route(dir: &TempDir, flags: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_imbrex"));
    command.arg("route").args(flags.split(' ')).current_dir(dir).output().unwrap()
}

fn figures(dir: &TempDir, flags: &str) -> Value {
    let output = route(dir, &format!("{flags} --json"));
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn refused(dir: &TempDir, flags: &str, words: &str) {
    let output = route(dir, flags);
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && output.stdout.is_empty(), "{output:?}");
    assert!(message.contains(words), "{message}");
}

#[test]
fn the_default_case_is_table_vii() {
    let found = figures(&folder(&[]), "--planner direct");
    assert_eq!(found["max_link_bytes"], 134_217_728.0);
    assert_eq!(found["pairs"], 512);
    assert!((1.0..=16_777_216.0).contains(&found["lower_bound_bytes"].as_f64().unwrap()));
    assert!(found["seconds"].as_f64().unwrap() >= 0.0);
}

#[test]
fn planners_use_both_sides_of_a_ring_unless_held_back() {
    let dir = folder(&[("near.csv", "0,1,1048576")]);
    let load = |flags: &str| figures(&dir, flags)["max_link_bytes"].as_f64().unwrap();
    for planner in ["h1", "h2", "lp", "auto"] {
        assert!(load(&format!("{RING} --planner {planner}")) < 550_000.0, "{planner}");
        assert_eq!(load(&format!("{RING} --planner {planner} --paths 1")), 1_048_576.0);
    }
    let near = "--topology torus:4 --demands near.csv --planner h2 --hop-limit";
    assert_eq!([load(&format!("{near} 2")), load(&format!("{near} 3"))], [1_048_576.0, 524_288.0]);
}

#[test]
fn a_saved_plan_checks_only_against_its_own_topology_and_demands() {
    let dir = folder(&[("other.csv", "0,2,5")]);
    let made = figures(&dir, &format!("{RING} --planner direct --plan p.json"));
    let saved: Value =
        serde_json::from_slice(&fs::read(dir.path().join("p.json")).unwrap()).unwrap();
    let paths = json!([{"nodes": [0, 1, 2], "bytes": 1_048_576}]);
    assert_eq!(saved["version"], 1);
    assert_eq!(saved["flows"], json!([{"source": 0, "destination": 2, "paths": paths}]));
    let checked = figures(&dir, &format!("{RING} --check p.json"));
    assert_eq!(checked["max_link_bytes"], made["max_link_bytes"]);
    refused(&dir, "--topology torus:2x2 --check p.json", "torus:2x2");
    refused(&dir, "--topology torus:4 --check p.json --demands other.csv", "pair 0 -> 2");
}

#[test]
fn spreadsheets_give_the_same_figures_and_names_stay_text_in_the_plot() {
    let dir = folder(&[
        ("g.csv", "0,1,0.5\n1,2\n"),
        ("<g>&.csv", "\u{feff}sep=;\r\nFrom;To;Capacity;\r\n0;1;0,5;\r\n;;;\r\n1;2;1;\r\n"),
        ("s.csv", "Run 7,,\r\nBytes,Source,Destination\r\n\"1,048,576\",0,2.0\r\n"),
    ]);
    for flags in ["graph:g.csv --demands d.csv", "graph:<g>&.csv --demands s.csv"] {
        let found = figures(&dir, &format!("--topology {flags} --plot p.svg"));
        assert_eq!(found["max_link_bytes"], 2_097_152.0);
    }
    let svg = fs::read_to_string(dir.path().join("p.svg")).unwrap();
    for words in ["&#60;g&#62;&#38;.csv", "direct: 2.10 MB", "auto: 2.10 MB", "lower bound: "] {
        assert!(svg.contains(words), "{svg}");
    }
}

#[test]
fn no_demands_make_an_empty_plan() {
    let dir = folder(&[("d.csv", "source,destination,bytes\n")]);
    assert_eq!(figures(&dir, &format!("{RING} --plot p.svg"))["max_link_bytes"], 0.0);
    assert!(!fs::read_to_string(dir.path().join("p.svg")).unwrap().contains("NaN"));
}

#[test]
fn bad_input_is_named() {
    let dir = folder(&[("minus.csv", "0,1,1\n0,1,-8"), ("split.csv", "0,1\n2,3")]);
    refused(&dir, "--topology torus:2 --demands d.csv", "d.csv, line 2: node 2 is out of range");
    refused(&dir, "--demands minus.csv", "line 2");
    refused(&dir, "--topology graph:split.csv --demands d.csv", "disconnected");
    refused(&dir, "--demands absent.csv", "absent.csv");
    refused(&dir, "--topology tors:4", "did you mean `torus`");
    refused(&dir, "--planner fast", "auto");
    refused(&dir, "--paths 0", "--paths");
    refused(&dir, &format!("{RING} --plan ./d.csv"), "would be lost");
    refused(&dir, "--topology graph:split.csv --plot split.csv", "would be lost");
    refused(&dir, "--plan out --plot ./out", "where the plot goes");
    refused(&dir, "--plan absent/p.json", "does not exist");
}

#[test]
#[cfg(target_os = "linux")]
fn every_subcommand_refuses_oversized_input_under_a_memory_cap() {
    for (line, words) in [
        ("route --topology torus:99999x99999", "too large"),
        ("route --topology torus:1000000", "the most that one plan holds"),
        ("route --topology graph:/dev/zero", "too large"),
        ("route --demands /dev/zero", "too large"),
        ("place --profile /dev/zero", "too large"),
        ("report /dev/zero", "not a trace"),
        ("predict /dev/zero", "not a trace"),
        ("reduce --input /dev/zero", "a device"),
    ] {
        let script = format!("ulimit -v 2000000 && exec \"$0\" {line}");
        let output =
            Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_imbrex")]).output();
        let Output { status, stderr, .. } = output.unwrap();
        let message = String::from_utf8_lossy(&stderr);
        assert!(status.code() == Some(2) && message.contains(words), "{line}: {status} {message}");
    }
}
