//! The examples that read text, started as an outside script starts them.

mod classify;
#[allow(dead_code, reason = "no program is interrupted here")]
#[path = "../programs/run.rs"]
mod run;
mod wordcount;

use serde_json::Value;

/// Real threads, in-process ranks and the simulator.
const LAYOUTS: [&str; 5] = [
    "WORKERS=1",
    "WORKERS=3",
    "RANKS=3 WORKERS=2",
    "SIM_SEED=1 RANKS=2 WORKERS=2",
    "SIM_SEED=2 RANKS=17 WORKERS=1",
];

/// A program's result without the time, which must be there.
#[track_caller]
fn untimed(mut json: Value) -> Value {
    let seconds = json.as_object_mut().unwrap().shift_remove("seconds");
    assert!(seconds.and_then(|it| it.as_f64()).is_some_and(|it| it > 0.0), "{json}");
    json
}
