//! One column of the task graph, which both contenders share: its tasks, and their timing.

use imbrex_kit::bench::{Samples, mix};
use serde::{Deserialize, Serialize};
use std::array;
use std::time::Instant;

/// A task's 16 bytes of output.
pub(super) type Output = [u64; 2];

/// The graph's rows: `passes` times through every size of task.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Sweep {
    pub(super) passes: usize,
    /// About how many iterations' time one size gets in one pass.
    pub(super) budget: u64,
}

impl Sweep {
    pub(super) const SIZES: usize = 14;

    pub(super) fn iterations(size: usize) -> u64 {
        4 << size
    }

    /// A message costs about as much as a hundred iterations.
    fn rows(self, size: usize) -> u64 {
        (self.budget / (100 + Self::iterations(size))).max(2)
    }
}

/// A multiply and an add on each of 32 numbers, `iterations` times. It is never inlined, so that
/// both contenders run the same instructions.
#[inline(never)]
fn task([left, own, right]: [Output; 3], iterations: u64) -> Output {
    let fold = |[first, second]: Output, turn| first.wrapping_add(second).rotate_left(turn);
    let seed = mix(fold(left, 1) ^ fold(own, 2) ^ fold(right, 3));
    let start = (seed >> 40) as f64;
    let mut lanes: [f64; 32] = array::from_fn(|lane| start + lane as f64);
    for _ in 0..iterations {
        lanes.iter_mut().for_each(|lane| *lane = *lane * 0.999_999 + 1.0);
    }
    [seed, lanes.iter().fold(0, |bits, lane| bits ^ lane.to_bits())]
}

pub(super) struct Column {
    sweep: Sweep,
    pub(super) output: Output,
    size: usize,
    rows_left: u64,
    began: Instant,
    /// The time of a row, for each size in each pass so far.
    times: Vec<f64>,
}

impl Column {
    pub(super) fn new(sweep: Sweep, number: usize) -> Self {
        let (output, rows_left) = ([mix(number as u64); 2], sweep.rows(0));
        Self { sweep, output, size: 0, rows_left, began: Instant::now(), times: Vec::new() }
    }

    /// Runs the next task on its neighbours' last outputs, and says whether there are more.
    #[inline]
    pub(super) fn advance(&mut self, [left, right]: [Output; 2]) -> bool {
        self.output = task([left, self.output, right], Sweep::iterations(self.size));
        self.rows_left -= 1;
        self.rows_left > 0 || self.next_size()
    }

    #[cold]
    fn next_size(&mut self) -> bool {
        let began = std::mem::replace(&mut self.began, Instant::now());
        self.times.push((self.began - began).as_secs_f64() / self.sweep.rows(self.size) as f64);
        self.size = (self.size + 1) % Sweep::SIZES;
        self.rows_left = self.sweep.rows(self.size);
        // The first size comes once more, since its first time includes start-up.
        self.times.len() <= self.sweep.passes * Sweep::SIZES
    }

    /// The median time of a row for each size. A row has one task per core, so that is wall time ×
    /// cores ÷ tasks.
    pub(super) fn granularities(&self) -> Vec<f64> {
        let of_size = |size| {
            let times = self.times.iter().enumerate().skip(1);
            times.filter(move |(at, _)| at % Sweep::SIZES == size).map(|(_, &time)| time)
        };
        (0..Sweep::SIZES).map(|size| Samples::from_iter(of_size(size)).median()).collect()
    }

    pub(super) fn checksum(&self) -> u64 {
        self.output[0] ^ self.output[1]
    }
}
