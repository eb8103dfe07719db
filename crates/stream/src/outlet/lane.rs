//! A batch that is being filled, and how large it should get.

use crate::post::Batch;
use imbrex_core::Bytes;
use std::time::Duration;

/// A batch that fills in less than the first is followed by a larger one. One that takes more than
/// the second leaves as it is.
const BRISK: Duration = Duration::from_micros(500);
const LINGER: Duration = Duration::from_millis(2);
/// The clock is read when a batch has doubled, or grown by this many bytes.
const LOOK: usize = 8 << 10;

/// The most bytes that are set aside before they are needed.
const MOST_ROOM: usize = 4 << 20;
/// A channel has one lane, or one for each consumer if it is routed by key.
#[derive(Default)]
pub(crate) struct Lane {
    pub(crate) batch: Batch,
    /// The fill at which the outlet must look at the lane again. It is 0 for an empty lane.
    pub(crate) mark: usize,
    /// The fill at which the batch leaves.
    pub(super) target: usize,
    /// When the last batch left.
    since: Duration,
    /// Whether the outlet lists it as holding something.
    pub(super) listed: bool,

    /// Under sampling, one element is kept of every `skips + 1`, and `skip` are to go before the next.
    pub(super) skips: u64,
    pub(super) skip: u64,
    /// Whether sampling has been thinned since the last batch left.
    pub(super) thinned: bool,
}

impl Lane {
    /// Its bytes. An element of none counts as one.
    #[inline(always)]
    pub(crate) fn fill(&self) -> usize {
        self.batch.elements.size().max(self.batch.count)
    }

    pub(super) fn is_stale(&self, now: Duration) -> bool {
        now > self.since + LINGER
    }

    /// Sets the next mark on the way to `goal`, and makes room for what is to come.
    pub(super) fn aim_at(&mut self, goal: usize) {
        let body = &mut self.batch.elements.body;
        if self.mark == 0 && goal.min(MOST_ROOM) > 4 * body.len() {
            let mut roomy = Bytes::with_capacity(goal.min(MOST_ROOM) + body.len());
            roomy.extend_from_slice(body);
            *body = roomy;
        }
        self.mark = goal.min(self.fill() + self.fill().min(LOOK));
    }

    /// Takes the batch, and sizes the next unless that is `fixed`.
    pub(super) fn take(&mut self, now: Duration, largest: usize, fixed: bool) -> Batch {
        let (fill, took) = (self.fill(), now.saturating_sub(self.since));
        self.target = match took {
            _ if fixed => largest,
            took if took < BRISK => self.target.max(2 * fill).min(largest),
            took if took > LINGER => (fill / 2).min(self.target),
            _ => self.target,
        };
        (self.mark, self.since, self.thinned) = (0, now, false);
        std::mem::take(&mut self.batch)
    }
}
