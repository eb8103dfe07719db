//! `monitor`: steering reaches the simulation, and brings it to the target.

use crate::run::{Run, run};
use serde_json::Value;

pub(crate) const SMALL: &str = "monitor --segments 4 --points 40 --stride 3 --steps 600";
/// Views, times segments, times the points in a segment's view.
const SAMPLES: u64 = 60 * 4 * 14;

/// The channel holds two views, so no slowness of the machine can leave the analysis far behind.
#[track_caller]
pub(crate) fn steers(program: Run, target: u32) -> Value {
    let json = program.flag("--target", target.to_string()).json();
    let miss = json["temperature"].as_f64().unwrap() / f64::from(target) - 1.0;
    assert!(miss.abs() < 0.05, "{json}");
    assert!(json["steers"].as_u64() > Some(0) && json["first_steered_step"].is_u64(), "{json}");
    assert!(json["samples"] == SAMPLES && json["dropped"] == 0, "{json}");
    json
}

#[test]
fn the_wire_reaches_a_target_below_or_above_its_own_level() {
    for layout in ["WORKERS=1", "RANKS=2 WORKERS=2", "SIM_SEED=1 RANKS=3 WORKERS=1"] {
        let cooled = steers(run(SMALL).with(layout), 500);
        assert!(cooled["last_power"].as_f64() < cooled["first_power"].as_f64(), "{cooled}");
    }
    steers(run(SMALL).with("WORKERS=2"), 9000);
}

#[test]
fn without_steering_the_wire_finds_its_own_level() {
    let json = run(&format!("{SMALL} --unsteered")).with("RANKS=2 WORKERS=1").json();
    assert!((3000.0..3200.0).contains(&json["temperature"].as_f64().unwrap()), "{json}");
    assert!(json["steers"] == 0 && json["first_steered_step"].is_null(), "{json}");
    assert!(json["last_power"] == json["first_power"] && json["samples"] == SAMPLES, "{json}");
}

#[test]
fn sampling_counts_what_it_drops() {
    // One segment waits for no neighbour, so it outruns the link.
    let alone = "--segments 1 --points 40 --stride 1 --every 1 --steps 600";
    let slow = "SIM_SEED=1 RANKS=2 WORKERS=1 LINK=latency=1ms";
    let json = run(&format!("monitor --sampling {alone}")).with(slow).json();
    let count = |key: &str| json[key].as_u64().unwrap();
    assert_eq!(count("samples") + count("dropped"), 600 * 40, "{json}");
    assert!(count("dropped") > 0 && count("steers") > 0, "{json}");
}
