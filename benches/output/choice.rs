//! `auto` against the fixed codecs.

use crate::Bench;
use crate::disk::Disk;
use crate::slabs::{self, Data};
use imbrex::io::Codec;
use imbrex::{Error, Result};
use imbrex_kit::bench::{self, Samples, Table, Target, Unit};

const FIXED: [&str; 9] = [
    "none",
    "lz4:noshuffle",
    "lz4:shuffle",
    "lz4:bitshuffle",
    "zstd:noshuffle",
    "zstd:shuffle",
    "zstd:bitshuffle",
    "zlib:shuffle",
    "zlib:bitshuffle",
];
/// The seconds that the fastest fixed codec should take, at least.
const LONG_ENOUGH: f64 = 0.2;
/// In a short write, a codec that is behind by no more than this may just have been unlucky.
const NOISE: f64 = 0.02;

/// What is worth repeating.
struct Race {
    slabs: usize,
    /// The fixed codecs that are at most twice as slow as the best.
    left: Vec<&'static str>,
    /// The slabs in the last write with no codec, and the seconds of `auto` and `none` in it.
    without: (usize, [f64; 2]),
}

/// Grows the write until it is `long_enough`, and drops slow codecs on the way: at the full size,
/// some would take a hundred times as long as the best.
fn qualify(time: impl Fn(usize, &str) -> Result<f64>, long_enough: f64) -> Result<Race> {
    let mut race = Race { slabs: 2, left: FIXED.into(), without: Default::default() };
    loop {
        let times = race.left.iter().map(|codec| time(race.slabs, codec));
        let times = times.collect::<Result<Vec<_>>>()?;
        let best = times.iter().copied().fold(f64::MAX, f64::min);
        let is_close = |seconds: f64| seconds <= (2.0 * best).max(best + NOISE);
        if race.left[0] == FIXED[0] && !is_close(times[0]) {
            race.without = (race.slabs, [time(race.slabs, "auto")?, times[0]]);
        }
        let mut times = times.into_iter();
        race.left.retain(|_| times.next().is_some_and(is_close));
        let growth = (1.1 * long_enough / best).max(1.0);
        race.slabs = ((race.slabs as f64 * growth.min(6.0)).ceil() as usize).min(slabs::MOST);
        if growth <= 2.5 || race.slabs == slabs::MOST {
            return Ok(race);
        }
    }
}

pub(crate) fn compare(bench: &mut Bench, data: Data) -> Result<()> {
    let title = format!("Writing {} data", data.name());
    let mut table = Table::new([&title, "Size", "auto"].into_iter().chain(FIXED));
    for disk in Disk::all(&bench.folder) {
        let time = |slabs, codec: &str| {
            slabs::write(&disk, data, slabs, codec.parse::<Codec>().map_err(Error::new)?)
        };
        let Race { slabs, left, without } = qualify(time, bench.plan.sized(LONG_ENOUGH, 0.0))?;
        let all = Vec::from_iter(["auto"].into_iter().chain(left));
        let run = |codec: &&str| time(slabs, codec).map(|seconds| (seconds, 0));
        let rounds = bench::interleave(bench.plan.repeats(3), &all, run);
        let times = Vec::from_iter((0..all.len()).map(|at| rounds.samples(at, |&time| time)));
        let of = |codec: &str| Some(&times[all.iter().position(|&other| other == codec)?]);

        let faster = |&a: &usize, &b: &usize| times[a].median().total_cmp(&times[b].median());
        let best = (1..all.len()).min_by(faster).expect("the fastest codec is never dropped");
        let mut row = |remark: &str, auto, other, most| {
            let measure = format!("auto, {}, {disk}{remark}", data.name());
            bench.scores.ratio(&measure, Unit::Seconds, auto, other, Target::AtMost(most));
        };
        let [auto, none] = without.1.map(|seconds| Samples::from_iter([seconds]));
        row(": against the best", &times[0], (all[best], &times[best]), 1.1);
        match of("none") {
            Some(none) => row("", &times[0], ("none", none), 1.05),
            None => {
                let remark = format!(": once, {}", Unit::Bytes.show(slabs::bytes(without.0)));
                row(&remark, &auto, ("none", &none), 1.05);
            }
        }
        let cell =
            |codec| of(codec).map_or("> 2×".into(), |time| Unit::Seconds.show(time.median()));
        let cells = ["auto"].into_iter().chain(FIXED).map(cell);
        table.row(
            [disk.to_string(), Unit::Bytes.show(slabs::bytes(slabs))].into_iter().chain(cells),
        );
    }
    bench.notes.push(format!(
        "{table}\nEach write is {} steps, after one that is not timed. A codec marked > 2× was over \
         twice as slow as the best in a smaller write, and was not repeated.",
        slabs::TIMED
    ));
    Ok(())
}
