//! `tiers` is profiled, and then follows the plan that is made from its profile.

use crate::run::{Run, run};
use imbrex_memory::advice::{Options, advise};
use imbrex_memory::{Machine, Profile};
use serde_json::{Value, json};

const LINE: &str = "tiers --blocks 4 --cells 8192 --entries 4096 --steps 5";
const FIELD: u64 = 4 * 8192 * 8;
const TABLE: u64 = 4 * 4096 * 8;

/// The whole loop, where `start` gives the program with two workers in all.
fn profile_plan_and_follow(start: impl Fn() -> Run) {
    let folder = tempfile::tempdir().unwrap();
    let [machine, profile, plan] =
        ["machine", "profile", "plan"].map(|name| folder.path().join(name));
    // The sample machine, at this run's scale: `hbm` holds the field, and little else.
    let sample = include_str!("../../examples/tiers/machine.json");
    let mut small: Value = serde_json::from_str(sample).unwrap();
    small["last_cache"] = json!(4096);
    small["tiers"][0]["capacity"] = json!(FIELD + FIELD / 8);
    std::fs::write(&machine, small.to_string()).unwrap();
    let start = || start().setting("MEMORY_MACHINE", &machine);

    let first = start().setting("MEMORY_PROFILE", &profile).json();
    assert_eq!(first["checksum"], run(LINE).with("WORKERS=1").json()["checksum"]);
    assert_eq!(first["arrays"]["field"], json!({"dram": FIELD}));
    let profile = Profile::load(&profile).unwrap();
    let [field, scratch, table] = &profile.objects[..] else { panic!("{profile:?}") };
    assert_eq!((field.bytes, field.shares.kind(), field.threads), (FIELD, "stream", 2));
    assert_eq!((table.bytes, table.shares.kind(), table.threads), (TABLE, "gather", 2));
    // Each worker has one scratch array at a time.
    assert!((FIELD / 4..FIELD * 3 / 4).contains(&scratch.bytes), "{scratch:?}");
    assert!(scratch.lifetimes[0][0] > field.lifetimes[0][0], "{profile:?}");

    let advice = advise(&profile, &Machine::load(&machine).unwrap(), &Options::default()).unwrap();
    advice.save_plan(&plan).unwrap();
    // The plan overrules the program, under which the arrays would spill.
    let second = start().setting("MEMORY_PLAN", &plan).flag("--prefer", "fast").json();
    assert_eq!(second["checksum"], first["checksum"]);
    let planned = json!({
        "field": {"hbm": FIELD},
        "scratch": {"dram": FIELD + 4 * 16},
        "table": {"dram": TABLE},
    });
    assert_eq!(second["arrays"], planned, "{advice:?}");

    let crowded = start().flag("--prefer", "fast").end();
    assert!(crowded.status == Some(0) && crowded.stderr.contains("spill"), "{crowded}");
}

#[test]
fn a_plan_from_the_profile_moves_the_arrays_and_keeps_the_checksum() {
    profile_plan_and_follow(|| run(LINE).with("WORKERS=2"));
    #[cfg(feature = "mpi")]
    profile_plan_and_follow(|| crate::run::mpirun(2, LINE).with("WORKERS=1"));
}
