//! Rates over time, from a clock that is read once for each pass over the array.

use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// The interval over which a rate is taken.
const INTERVAL: Duration = Duration::from_millis(1);

/// Counts the bytes that one member sends or processes.
pub(crate) struct Meter {
    start: Instant,
    /// The last reading, in intervals since the start.
    read_at: f64,
    bytes: f64,
    curve: Curve,
}

/// The bytes that had passed at the end of each interval.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Curve(Vec<f64>);

impl Meter {
    pub(crate) fn start() -> Self {
        Self { start: Instant::now(), read_at: 0.0, bytes: 0.0, curve: Curve(vec![0.0]) }
    }

    /// Spreads `bytes` evenly over the time since the last call. Gives the time since the start.
    pub(crate) fn add(&mut self, bytes: usize) -> Duration {
        let (elapsed, marks) = (self.start.elapsed(), &mut self.curve.0);
        let now = elapsed.div_duration_f64(INTERVAL);
        while marks.len() as f64 <= now {
            let share = (marks.len() as f64 - self.read_at) / (now - self.read_at);
            marks.push(self.bytes + share * bytes as f64);
        }
        (self.read_at, self.bytes) = (now, self.bytes + bytes as f64);
        elapsed
    }

    pub(crate) fn finish(mut self) -> Curve {
        self.curve.0.push(self.bytes);
        self.curve
    }
}

impl Curve {
    pub(crate) fn total(&self) -> f64 {
        self.at(usize::MAX)
    }

    fn at(&self, interval: usize) -> f64 {
        self.0[interval.min(self.0.len() - 1)]
    }
}

/// Bytes per second, summed over a group's members.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Rates {
    /// In the best interval.
    pub(crate) peak: f64,
    /// From a quarter of the way in, when the queues have filled, until the producers stop.
    pub(crate) sustained: f64,
}

impl Rates {
    /// `length` is how long the producers sent.
    pub(crate) fn of(members: &[Curve], length: Duration) -> Self {
        let between = |from: usize, to: usize| {
            let bytes: f64 = members.iter().map(|curve| curve.at(to) - curve.at(from)).sum();
            bytes / ((to - from) as f64 * INTERVAL.as_secs_f64())
        };
        let end = length.div_duration_f64(INTERVAL) as usize;
        let peak = (0..end).map(|from| between(from, from + 1)).fold(0.0, f64::max);
        Self { peak, sustained: between(end / 4, end) }
    }
}
