//! The comparisons with hand-written CUDA.

use crate::card::{Card, Entry, Outcome, Pipeline, Resident, Stages};
use crate::cases::Case;
use crate::requests::{Load, Queue, Work};
use crate::{contest, data, tiny_load, tiny_workers};
use imbrex::Error;
use imbrex_kit::bench::{Plan, Samples, Scores, Target, Unit};

/// The baselines use the first GPU, so the queue gets no other.
pub(crate) const DEVICES: &str = "0";

const NOTHING: Stages = Stages { upload: false, kernel: None, download: false };

fn whole(rounds: u32) -> Stages {
    Stages { upload: true, kernel: Some(rounds), download: true }
}

fn large_load(plan: &Plan) -> Load {
    Load { count: plan.sized(64, 8), len: plan.sized(1 << 20, 1 << 14) }
}

pub(crate) fn overlap(plan: &Plan, card: &Card, scores: &mut Scores) -> Outcome<()> {
    let load = large_load(plan);
    let mut by_hand = Pipeline::new(card, load)?;
    let (rounds, [kernel, copy]) = by_hand.calibrate()?;
    let names = ["the queue", "one stream", "four streams"];
    let [ours, one, four] = Queue::with(DEVICES, 1, load, |queue| {
        Ok(contest(plan.repeats(15), names, |contender| match contender {
            0 => queue.together(Work::Churn(rounds)),
            1 => by_hand.run(1, true, whole(rounds)).map_err(Error::new),
            _ => by_hand.run(4, true, whole(rounds)).map_err(Error::new),
        }))
    })?;
    let name = format!("{} requests of {} KiB each way", load.count, load.len >> 8);
    scores.speedup(&name, &ours, ("by hand, one stream", &one), Target::AtLeast(2.0));
    scores.speedup(&name, &ours, ("by hand, four streams", &four), Target::AtLeast(0.95));
    scores.speedup("The same by hand, four streams", &four, ("one stream", &one), Target::None);
    let [kernel, copy] = [kernel, copy].map(|time| Samples::from_iter([time]));
    scores.ratio("Their kernel", Unit::Seconds, &kernel, ("one copy", &copy), Target::None);
    Ok(())
}

pub(crate) fn copies(plan: &Plan, card: &Card, scores: &mut Scores) -> Outcome<()> {
    let load = large_load(plan);
    let mut by_hand = Pipeline::new(card, load)?;
    let bytes = (4 * load.count * load.len) as f64;
    for (way, work, stages) in [
        ("to", Work::Upload, Stages { upload: true, ..NOTHING }),
        ("from", Work::Download, Stages { download: true, ..NOTHING }),
    ] {
        let times = Queue::with(DEVICES, 1, load, |queue| {
            Ok(contest(plan.repeats(9), ["the pool", "pinned", "pageable"], |contender| {
                let run = match contender {
                    0 => queue.together(work),
                    _ => by_hand.run(1, contender == 1, stages).map_err(Error::new),
                };
                // A copy one way leaves nothing to compare. The overlap's checksums cover both.
                run.map(|(seconds, _)| (seconds, 0))
            }))
        })?;
        let [ours, pinned, pageable] = times.map(|times| times.map(|seconds| bytes / seconds));
        let (name, unit) =
            (format!("Copies {way} the device through the pool"), Unit::BytesPerSecond);
        scores.ratio(&name, unit, &ours, ("pinned", &pinned), Target::AtLeast(0.9));
        scores.ratio(&name, unit, &ours, ("pageable", &pageable), Target::None);
    }
    Ok(())
}

pub(crate) fn kernels(plan: &Plan, card: &Card, scores: &mut Scores) -> Outcome<()> {
    for (name, case) in [
        ("saxpy", Case::saxpy(plan.sized(1 << 25, 1 << 16))),
        ("stencil", Case::stencil(plan.sized([6144, 6096], [254, 254]))),
        ("md's forces", Case::forces(plan.sized(32_000, 200), plan.sized(32_000, 200))),
    ] {
        let mut on_host = vec![0.0; case.output_len()];
        case.run_by_hand(&mut on_host);
        let expected = data::take_checksum(0, &mut on_host);
        let mut resident = Resident::new(card, &case)?;
        if resident.run(Entry::ByHand)?.1 != expected {
            return Err(format!("{name} has other bits on the device than on the host").into());
        }
        let entries = [Entry::One, Entry::Many, Entry::ByHand];
        let names = ["generated", "generated for a batch", "hand-written"];
        let [one, many, by_hand] = contest(plan.repeats(7), names, |k| resident.run(entries[k]));
        for (how, ours) in [("alone", one), ("in a batch", many)] {
            let name = format!("Generated {name}, {how}");
            scores.speedup(&name, &ours, ("CUDA C", &by_hand), Target::AtLeast(0.9));
        }
    }
    Ok(())
}

pub(crate) fn batching(plan: &Plan, card: &Card, scores: &mut Scores) -> Outcome<()> {
    let (load, repeats) = (tiny_load(plan), plan.repeats(11));
    let mut by_hand = Pipeline::new(card, load)?;
    let names = ["batched", "unbatched", "hand-written"];
    let [ours, unbatched, each] = Queue::with(DEVICES, tiny_workers(), load, |queue| {
        Ok(contest(repeats, names, |contender| match contender {
            0 => queue.together(Work::Batched),
            1 => queue.together(Work::Unbatched),
            _ => by_hand.run(4, true, whole(1)).map_err(Error::new),
        }))
    })?;
    let bare = Stages { kernel: Some(1), ..NOTHING };
    let [launches] = contest(repeats, ["bare launches"], |_| by_hand.run(4, true, bare));
    let name = format!("{} tiny requests, batched (workers: {})", load.count, tiny_workers());
    scores.speedup(&name, &ours, ("one launch each", &unbatched), Target::AtLeast(5.0));
    scores.speedup(&name, &ours, ("one launch each, by hand", &each), Target::AtLeast(5.0));
    scores.speedup(&name, &ours, ("the same with no copies", &launches), Target::None);
    Ok(())
}
