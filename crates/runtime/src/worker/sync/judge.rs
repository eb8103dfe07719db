//! At the root: whether balancing is worth its cost.
//!
//! The waves that find quiescence also bring the workers' loads, so an even load costs no message.
//! An uneven one is expected to last as long as it has lasted. While what it has lost is less than
//! what mending it would cost, measuring goes on, so even a slight loss is mended in the end.

use super::Session;
use crate::balancing::Balancing;
use crate::worker::Worker;
use crate::worker::waves::Tally;

/// A load is even if the busiest worker is within this share of the mean.
const EVEN: f64 = 0.04;
/// A plan must save this share of the busiest worker's time.
const WORTHWHILE: f64 = 0.02;
/// Seconds of work below which a measurement is too short to discard.
const BRIEF: f64 = 2e-3;
/// A move of this many bytes tells how fast they travel. A smaller one tells its fixed cost.
const LARGE: u64 = 1 << 20;

/// Times are in seconds.
pub(super) struct Judge {
    /// Whether time loops have run since the last judgement, and whether the driver has asked for one.
    has_run: bool,
    asked: bool,
    /// Whether the next run measures afresh.
    afresh: bool,
    /// The busiest worker's time, and what the present plan would save of it.
    longest: f64,
    gain: f64,
    /// The cost that the last plan was turned down for.
    refused: f64,
    /// What moving costs in any case, and for each byte that the busiest sender sends.
    overhead: f64,
    per_byte: Option<f64>,
}

impl Default for Judge {
    fn default() -> Self {
        Self {
            has_run: false,
            asked: false,
            afresh: true,
            longest: 0.0,
            gain: 0.0,
            refused: 0.0,
            overhead: 2e-5,
            per_byte: None,
        }
    }
}

impl Judge {
    /// Whether a plan whose slowest worker would take `longest` is better than none.
    pub(super) fn improves(&mut self, longest: f64) -> bool {
        self.gain = self.longest - longest;
        self.gain > WORTHWHILE * self.longest
    }

    /// Whether that plan pays, if a worker took `packing` to pack actors and is to send `bytes`.
    pub(super) fn pays(&mut self, packing: f64, bytes: u64, bandwidth: f64) -> bool {
        let transfer = bytes as f64 * self.per_byte.unwrap_or(bandwidth.recip());
        let cost = self.overhead + 2.0 * packing + transfer;
        let pays = self.gain > cost;
        // Either the move restarts the gauges, or they must go on.
        (self.afresh, self.refused) = (false, if pays { 0.0 } else { cost });
        pays
    }

    pub(super) fn learn(&mut self, bytes: u64, took: f64) {
        if bytes >= LARGE {
            self.per_byte = Some(took / bytes as f64);
        } else {
            self.overhead = took.min(2.0 * self.overhead);
        }
    }
}

impl Worker {
    /// At the root: has the load judged at the next sync. Says whether to measure afresh until then.
    pub(in crate::worker) fn judge_after_run(&self) -> bool {
        let judge = &mut *self.syncs.judge.borrow_mut();
        judge.has_run = true;
        std::mem::take(&mut judge.afresh)
    }

    pub(crate) fn ask_for_balance(&self) {
        self.syncs.judge.borrow_mut().asked = true;
    }

    /// At the root: what is left to do before the drivers go on from the sync that `tally` found.
    pub(in crate::worker) fn session_at_sync(&self, tally: &Tally) -> Option<Session> {
        let judge = &mut *self.syncs.judge.borrow_mut();
        let (changes, workers) = (tally.requests > 0, self.range().len() as f64);
        let wanted = std::mem::take(&mut judge.asked)
            | (std::mem::take(&mut judge.has_run) && tally.paused > 0);
        let due = wanted && tally.movable > 0 && workers > 1.0 && !self.is_warned();
        let (longest, mean) = (tally.busiest as f64 * 1e-9, tally.busy as f64 * 1e-9 / workers);
        let uneven = longest > (1.0 + EVEN) * mean;
        let promising = longest - mean > judge.refused.max(judge.overhead);
        let balance = due
            && match self.charter.balancing {
                Balancing::None => false,
                Balancing::Rotate | Balancing::Own(_) => true,
                Balancing::Greedy | Balancing::Refine => uneven && promising,
            };
        if due {
            judge.longest = longest;
            judge.afresh = balance || (!uneven && longest > BRIEF);
            judge.refused = if judge.afresh { 0.0 } else { judge.refused };
        }
        (changes || balance).then_some(Session::Rearrange { changes, balance })
    }
}
