//! `imbrex doctor` as scripts run it, and `imbrex place`, which takes the machines that it saves.

mod place;

use serde_json::Value;
use std::process::{Command, Output};

fn doctor(flags: &[&str], settings: &[(&str, &str)]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_imbrex"));
    command.arg("doctor").args(flags).env_clear().envs(settings.iter().copied()).output().unwrap()
}

fn json(flags: &[&str], settings: &[(&str, &str)]) -> Value {
    let output = doctor(&[flags, &["--json"]].concat(), settings);
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn the_default_layout_fills_the_cores() {
    let found = json(&[], &[("PATH", "")]);
    assert_eq!(found["cores"], std::thread::available_parallelism().unwrap().get());
    assert_eq!(found["ranks"][0]["workers"], found["cores"]);
    assert!(found["mpi"].is_null() && found["gpus"] == Value::Array(Vec::new()), "{found}");
}

#[test]
fn the_layout_follows_the_settings_and_its_faults_are_named() {
    let settings =
        [("IMBREX_WORKERS", "500"), ("IMBREX_SPREAD", "2"), ("IMBREX_COMM_THREADS", "1")];
    let found = json(&["--ranks", "3"], &settings);
    assert!(found["ranks"][2]["spread"] == "2" && found["ranks"][2]["pinned"] == false, "{found}");
    let text = String::from_utf8(doctor(&["--ranks", "3"], &settings).stdout).unwrap();
    assert!(text.contains("problem: 3003 threads would take turns"), "{text}");
}

#[test]
fn a_bad_setting_is_refused_as_a_run_would_refuse_it() {
    let output = doctor(&[], &[("IMBREX_WORKER", "2")]);
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8(output.stderr).unwrap().contains("did you mean IMBREX_WORKERS?"));
}

#[cfg(unix)]
#[test]
fn mpi_and_gpus_are_found_on_the_path() {
    use std::os::unix::fs::symlink;
    let folder = tempfile::tempdir().unwrap();
    // `echo` stands in for the GPU's tool, and answers with its arguments.
    for (tool, stand_in) in [("mpirun", "/bin/true"), ("nvidia-smi", "/bin/echo")] {
        symlink(stand_in, folder.path().join(tool)).unwrap();
    }
    let found = json(&[], &[("PATH", folder.path().to_str().unwrap())]);
    assert!(found["gpus"][0].as_str().unwrap().contains("memory.total"), "{found}");
    assert!(found["problems"].to_string().contains("but no mpicc"), "{found}");
}

#[cfg(feature = "cuda")]
#[test]
fn it_says_why_a_run_would_have_no_gpu() {
    let cuda = &json(&[], &[("CUDA_VISIBLE_DEVICES", "")])["cuda"];
    assert!(cuda["why_no_gpus"].as_str().unwrap().contains("driver"), "{cuda}");
    assert!(cuda["nvrtc"].is_string() != cuda["why_no_nvrtc"].is_string(), "{cuda}");
}

#[test]
fn the_tiers_are_shown_and_saved() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("machine.json");
    let file = file.to_str().unwrap();
    let found = json(&["--save-machine", file], &[]);
    assert!(found["tiers"][0]["capacity"].as_u64().unwrap() > 1 << 20, "{found}");
    assert!(found["tiers"][0]["measured"] == false && found["machine_file"].is_null(), "{found}");
    let described = [("IMBREX_MEMORY_MACHINE", file)];
    let again = json(&[], &described);
    assert!(again["tiers"] == found["tiers"] && again["machine_file"] == file, "{again}");

    let output = doctor(&["--save-machine", file], &described);
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8(output.stderr).unwrap().contains("is an input"));
}

#[cfg(target_os = "linux")]
#[test]
fn the_probe_measures_only_the_tiers_that_exist() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("machine.json");
    let here = json(&[], &[]);
    let tiers = here["tiers"].as_array().unwrap();
    let nodes = &tiers.iter().find(|tier| tier["ordinary"] == true).unwrap()["nodes"];
    if nodes[0].is_null() {
        return println!("skipped: the kernel tells of no NUMA node");
    }
    // A small cache makes for a short probe.
    let machine = serde_json::json!({"version": 1, "last_cache": "64KiB", "tiers": [
        {"name": "hbm", "capacity": "16GiB", "bandwidth": "9000GB/s", "latency": "154ns"},
        {"name": "dram", "capacity": "1.5GiB", "ordinary": true, "nodes": nodes},
    ]});
    std::fs::write(&file, machine.to_string()).unwrap();
    let described = [("IMBREX_MEMORY_MACHINE", file.to_str().unwrap())];
    let text = String::from_utf8(doctor(&[], &described).stdout).unwrap();
    assert!(text.contains("hbm: 16 GiB, 9.00 TB/s and 154 ns (described); on no NUMA"), "{text}");
    assert!(text.contains("dram (ordinary): 1.5 GiB, speed not known"), "{text}");

    let found = json(&["--probe"], &described);
    let [hbm, dram] = [0, 1].map(|tier| &found["tiers"][tier]);
    assert!(hbm["measured"] == false && hbm["latency_ns"] == 154.0, "{found}");
    assert!(dram["measured"] == true && dram["bandwidth"].as_f64() > Some(0.0), "{found}");

    std::fs::write(&file, r#"{"version": 1, "tiers": [{"name": "hbm"}]}"#).unwrap();
    let output = doctor(&[], &described);
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8(output.stderr).unwrap().contains("capacity"));
}
