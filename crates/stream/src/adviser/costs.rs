//! What the adviser is told about a program, and how a trial measures it.

use super::duration;
use crate::Totals;
use imbrex_runtime::{Error, Result};
use std::time::Duration;

/// What a program's two operations cost: the main one, and the one that could be decoupled.
///
/// Work is summed over all workers, and is for the whole problem that advice is wanted on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Costs {
    /// The main operation's work: P·T<sub>w0</sub>.
    pub main: Duration,
    /// The second operation's work when every worker takes part in it: P·T<sub>w1</sub>.
    pub coupled: Duration,
    /// Its work when a group of its own does it: P·T′<sub>w1</sub>.
    pub decoupled: Duration,
    /// How long after the average worker the slowest ends the main operation: T<sub>σ</sub>.
    pub imbalance: Duration,
    /// The time that one batch takes from its producer, and again from its consumer: o.
    pub overhead: Duration,
    /// All that is streamed from the one operation to the other.
    pub bytes: u64,
    /// The bytes in an element. An advised granularity is a multiple of it.
    pub element: u64,
}

impl Costs {
    /// The costs seen in a decoupled trial with large batches, given each group's
    /// [`busy`](crate::Results::busy) times and the channel's [`totals`](crate::Results::totals).
    ///
    /// To measure `overhead`, stream single-element batches from one producer to one consumer with
    /// no work at either end, and divide the time by that run's [`batches`](Totals::batches).
    ///
    /// `coupled` is set equal to `decoupled`. Overwrite it with a measurement if the operation costs
    /// more on all workers, since that is where most of the gain comes from.
    pub fn of_trial(
        producers: &[Duration],
        consumers: &[Duration],
        totals: Totals,
        overhead: Duration,
    ) -> Result<Self> {
        let (Some(&slowest), false) = (producers.iter().max(), consumers.is_empty()) else {
            return Err(Error::usage("a trial needs the busy times of producers and of consumers"));
        };
        if totals.sent == 0 || totals.dropped > 0 {
            return Err(Error::usage(format!(
                "the trial sent {} elements and dropped {}; run one that sends some and drops none",
                totals.sent, totals.dropped
            )));
        }
        let sum =
            |times: &[Duration]| times.iter().fold(Duration::ZERO, |a, &b| a.saturating_add(b));
        let (main, decoupled) = (sum(producers), sum(consumers));
        let mean = duration(main.as_secs_f64() / producers.len() as f64);
        Ok(Self {
            main,
            coupled: decoupled,
            decoupled,
            imbalance: slowest.saturating_sub(mean),
            overhead,
            bytes: totals.bytes,
            element: totals.bytes / totals.sent,
        })
    }
}
