//! What is known of the codecs on one sort of chunk, and the choice that follows from it.
//! Times are in seconds for each raw byte. Nothing here reads a clock.

use super::Conditions;
use crate::{Codec, Compressor, Framing, Shuffle};

/// The file system's rate until it is measured. Guessing low risks little: a fast codec.
const UNKNOWN_RATE: f64 = 400e6;
/// The processor time to stage one raw byte, which is a copy, and to write one stored byte, which is
/// a checksum and the kernel's work.
const STAGING: f64 = 0.25e-9;
const WRITING: f64 = 0.6e-9;
/// The weight of processor time in a score. It settles near ties, for the simulation's sake.
const THRIFT: f64 = 0.08;
/// Stages overlap less well by this factor when a codec keeps the cores more than half busy, since the
/// thread that writes must then wait for one.
const CROWDING: f64 = 1.15;
/// How much better than the present choice a codec must score to replace it. None need only win.
const HYSTERESIS: f64 = 0.02;
/// The weight of each real chunk in the running estimates.
const LEARNING: f64 = 0.2;

/// How one thread does with a codec.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub time: f64,
    pub ratio: f64,
}

impl Estimate {
    const NONE: Self = Self { time: 0.0, ratio: 1.0 };

    /// The time of the slower stage, and that of the stage that needs the processor.
    fn stages(self, conditions: Conditions) -> (f64, f64) {
        let rate = conditions.file_system.filter(|rate| *rate > 0.0).unwrap_or(UNKNOWN_RATE);
        let working =
            (STAGING + self.time + self.ratio * WRITING) / conditions.threads.max(1) as f64;
        (working.max(self.ratio / rate), working)
    }

    fn score(self, conditions: Conditions) -> f64 {
        let (slower, working) = self.stages(conditions);
        let is_crowded = self.time > 0.0 && working > slower / 2.0;
        slower * if is_crowded { CROWDING } else { 1.0 } + THRIFT * working
    }

    /// Whether the two ratios could be of the same data.
    fn is_like(self, other: Self) -> bool {
        (self.ratio - other.ratio).abs() <= 0.15 * self.ratio.min(other.ratio) + 0.01
    }
}

/// A codec, and the best that it could do given how a cheaper one did.
pub(super) struct Candidate {
    codec: Codec,
    /// The cheaper one's index, and the least factors on its time and its ratio.
    limit: Option<(usize, f64, f64)>,
}

/// The candidates, cheapest first.
pub(super) fn candidates(framing: Framing) -> &'static [Candidate] {
    use {Compressor::*, Shuffle::Bit};
    const BLOSC: &[Candidate] = &[
        Candidate { codec: Codec::LZ4, limit: None },
        Candidate { codec: Codec::fast(Lz4, Shuffle::None), limit: None },
        Candidate { codec: Codec::fast(Lz4, Bit), limit: Some((0, 1.0, 0.0)) },
        Candidate { codec: Codec::ZSTD, limit: Some((0, 1.5, 0.0)) },
        Candidate { codec: Codec::fast(Zstd, Shuffle::None), limit: Some((1, 1.5, 0.0)) },
        Candidate { codec: Codec::fast(Zstd, Bit), limit: Some((2, 1.2, 0.0)) },
        Candidate { codec: Codec::ZLIB, limit: Some((3, 5.0, 0.8)) },
    ];
    match framing {
        Framing::Blosc => BLOSC,
        Framing::Hdf5 => &[Candidate { codec: Codec::ZLIB, limit: None }],
        Framing::Plain | Framing::Zfp => &[],
    }
}

/// The estimates for each candidate.
#[derive(Clone)]
pub(super) struct Ledger {
    candidates: &'static [Candidate],
    /// From the latest sample. A candidate that could not win has none.
    sampled: Vec<Option<Estimate>>,
    /// From whole chunks, which are truer.
    real: Vec<Option<Estimate>>,
    /// A whole chunk's time over a sample's, which is in the cache and is seldom interrupted.
    slowdown: f64,
    /// The index of the candidate in use, if any is.
    choice: Option<usize>,
    /// Whether a chunk since the latest sample has compressed unlike those before it.
    pub surprised: bool,
}

impl Ledger {
    /// Until the first sample it chooses the cheapest codec. Choosing none would pass a whole
    /// queue of chunks to the disk in the time that the sample takes.
    pub(super) fn new(candidates: &'static [Candidate]) -> Self {
        let unknown = vec![None; candidates.len()];
        Self {
            candidates,
            sampled: unknown.clone(),
            real: unknown,
            slowdown: 1.0,
            choice: (!candidates.is_empty()).then_some(0),
            surprised: false,
        }
    }

    fn estimate(&self, choice: Option<usize>) -> Option<Estimate> {
        let Some(index) = choice else { return Some(Estimate::NONE) };
        let scale = |sampled: Estimate| Estimate { time: sampled.time * self.slowdown, ..sampled };
        self.real[index].or(self.sampled[index].map(scale))
    }

    fn best(&self, conditions: Conditions) -> (Option<usize>, f64) {
        let choices = [None].into_iter().chain((0..self.candidates.len()).map(Some));
        let scores = choices.filter_map(|it| Some((it, self.estimate(it)?.score(conditions))));
        scores.min_by(|a, b| a.1.total_cmp(&b.1)).expect("none always has an estimate")
    }

    /// The codec for the next chunk.
    pub(super) fn choose(&mut self, conditions: Conditions) -> Codec {
        if self.sampled.iter().any(Option::is_some) {
            let (best, score) = self.best(conditions);
            let present = self.estimate(self.choice).map(|it| it.score(conditions));
            let margin = if best.is_none() { 0.0 } else { HYSTERESIS };
            if present.is_none_or(|present| score < present * (1.0 - margin)) {
                self.choice = best;
            }
        }
        self.choice.map_or(Codec::None, |index| self.candidates[index].codec)
    }

    /// How long the output takes with the present choice.
    pub(super) fn pace(&self, conditions: Conditions) -> f64 {
        self.estimate(self.choice).unwrap_or(Estimate::NONE).stages(conditions).0
    }

    /// The cheapest candidate that has not been sampled and could win.
    pub(super) fn wanted(&self, conditions: Conditions) -> Option<Codec> {
        let to_beat = self.best(conditions).1 * (1.0 - HYSTERESIS);
        let could_win = |candidate: &Candidate| match candidate.limit {
            None => true,
            Some((cheaper, time, ratio)) => self.sampled[cheaper].is_some_and(|it| {
                let time = it.time * time * self.slowdown;
                Estimate { time, ratio: it.ratio * ratio }.score(conditions) < to_beat
            }),
        };
        let mut all = self.candidates.iter().zip(&self.sampled);
        all.find(|(it, sampled)| sampled.is_none() && could_win(it)).map(|(it, _)| it.codec)
    }

    fn index(&self, codec: Codec) -> Option<usize> {
        self.candidates.iter().position(|candidate| candidate.codec == codec)
    }

    /// An empty ledger in which to record a new sample.
    pub(super) fn blank(&self) -> Self {
        // The slowdown fades, so that a busy spell does not rule out compression for good.
        Self { slowdown: self.slowdown.sqrt(), ..Self::new(self.candidates) }
    }

    /// Records how `codec` did on a sample.
    pub(super) fn record(&mut self, codec: Codec, estimate: Estimate) {
        if let Some(index) = self.index(codec) {
            self.sampled[index] = Some(estimate);
        }
    }

    /// Takes over a new sample, keeping what whole chunks showed if the data seems the same.
    pub(super) fn adopt(&mut self, new: Self) {
        for (index, real) in self.real.iter_mut().enumerate() {
            *real = match (*real, self.sampled[index], new.sampled[index]) {
                (Some(real), Some(old), Some(new)) if old.is_like(new) => {
                    let in_use = self.choice == Some(index);
                    let time = if in_use { real.time } else { (real.time * new.time).sqrt() };
                    Some(Estimate { time, ..real })
                }
                _ => None,
            };
        }
        (self.sampled, self.slowdown, self.surprised) = (new.sampled, new.slowdown, false);
    }

    /// Learns from a whole chunk.
    pub(super) fn learn(&mut self, codec: Codec, seen: Estimate) {
        let Some(index) = self.index(codec) else { return };
        let (Some(sampled), Some(expected)) = (self.sampled[index], self.estimate(Some(index)))
        else {
            return;
        };
        let earlier = self.real[index];
        self.surprised |= earlier.is_some_and(|earlier| !earlier.is_like(seen));
        // A thread that lost its core for a while says little about the codec.
        let time = seen.time.min(2.0 * expected.time);
        let time = expected.time + LEARNING * (time - expected.time);
        let ratio = earlier.map_or(seen.ratio, |it| it.ratio + LEARNING * (seen.ratio - it.ratio));
        self.real[index] = Some(Estimate { time, ratio });
        self.slowdown = (time / sampled.time).clamp(1.0, 8.0);
    }
}
