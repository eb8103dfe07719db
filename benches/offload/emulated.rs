//! The queue on the test device. Its times follow a model, so they show how the queue orders its
//! work and what that costs a core, and say nothing of a GPU.

use crate::card::Outcome;
use crate::requests::{Load, Queue, Work};
use crate::sweep::Setting;
use crate::{contest, tiny_load};
use imbrex_kit::bench::{Plan, Scores, Target, Unit};

/// The device is a second core that runs the CUDA C one thread at a time.
pub(crate) const SWEEP: Setting =
    Setting { devices: "test:latency=5us", workers: Some(1), seconds: 7.0, target: Target::None };

pub(crate) fn overlap(plan: &Plan, scores: &mut Scores) -> Outcome<()> {
    // Four bytes take as long as one thread, so the kernel is as long as each copy.
    let devices = "test:bandwidth=100MB/s,thread=40ns";
    let load = Load { count: plan.sized(64, 8), len: 1 << 16 };
    let [together, in_turn] = Queue::with(devices, 1, load, |queue| {
        let runs = [Queue::together, Queue::in_turn];
        Ok(contest(plan.repeats(5), ["together", "in turn"], |k| runs[k](queue, Work::Churn(1))))
    })?;
    let name = format!("{} requests of 256 KiB each way at 100 MB/s", load.count);
    scores.speedup(&name, &together, ("one at a time", &in_turn), Target::None);
    Ok(())
}

pub(crate) fn batching(plan: &Plan, scores: &mut Scores) -> Outcome<()> {
    let load = tiny_load(plan);
    let measure = |devices: &str, repeats| {
        Queue::with(devices, 1, load, |queue| {
            let (names, works) = (["batched", "unbatched"], [Work::Batched, Work::Unbatched]);
            Ok(contest(repeats, names, |k| {
                let (seconds, checksum) = queue.together(works[k])?;
                Outcome::Ok((seconds, if devices.contains("run=off") { 0 } else { checksum }))
            }))
        })
    };
    // Results are compared once. The timed runs skip the kernels, which a core is slow to run.
    measure("test", 1)?;
    let [batched, unbatched] = measure("test:latency=5us,run=off", plan.repeats(9))?;
    let name = format!("{} tiny requests, batched, at 5 µs a launch or copy", load.count);
    scores.speedup(&name, &batched, ("one launch each", &unbatched), Target::None);
    let each = batched.median() / load.count as f64;
    scores.value("A batched request, with its actor's step", Unit::Seconds, each, Target::None);
    Ok(())
}
