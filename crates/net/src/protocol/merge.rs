//! Restores the order of ordinary frames that took two ways from one source.
//!
//! Each way keeps its own order. A relayed frame carries the number of frames that its source had
//! sent directly, and waits until that many have been delivered. A direct frame that follows a
//! relayed one has a *fence* ahead of it, with the number that had been relayed, and waits likewise.
//!
//! The counts name the right frames because a source relays only when it holds nothing for the
//! destination: all the earlier direct frames are in the link, where later ones cannot pass them.
//! Every frame waits only for frames that were sent before it, so the oldest never waits.

use super::receive::Deliver;
use crate::Frame;
use imbrex_core::Rank;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// How many ordinary frames have taken each way. They wrap.
#[derive(Clone, Copy)]
struct Counts {
    direct: u32,
    relayed: u32,
}

impl Default for Counts {
    /// Just below the limit, so that every run exercises the wrap.
    fn default() -> Self {
        Self { direct: u32::MAX - 1, relayed: u32::MAX - 1 }
    }
}

/// The source's side, for one destination.
#[derive(Default)]
pub(super) struct Sent {
    counts: Counts,
    needs_fence: bool,
}

impl Sent {
    #[inline]
    pub(super) fn count_direct(&mut self) {
        self.counts.direct = self.counts.direct.wrapping_add(1);
    }

    /// Returns the count for the frame to carry.
    pub(super) fn count_relayed(&mut self) -> u32 {
        self.counts.relayed = self.counts.relayed.wrapping_add(1);
        self.needs_fence = true;
        self.counts.direct
    }

    #[inline]
    pub(super) fn needs_fence(&self) -> bool {
        self.needs_fence
    }

    /// The count for a fence, if the next direct frame needs one.
    #[inline]
    pub(super) fn take_fence(&mut self) -> Option<u32> {
        std::mem::take(&mut self.needs_fence).then_some(self.counts.relayed)
    }
}

/// The destination's side, for every source.
#[derive(Default)]
pub(super) struct Merges {
    delivered: FxHashMap<Rank, Counts>,
    /// Only for sources that something waits from.
    early: FxHashMap<Rank, Early>,
}

#[derive(Default)]
struct Early {
    direct: VecDeque<Direct>,
    relayed: VecDeque<(u32, Frame)>,
}

enum Direct {
    Frame(Frame),
    Fence(u32),
}

impl Merges {
    #[inline]
    pub(super) fn is_holding(&self) -> bool {
        !self.early.is_empty()
    }

    pub(super) fn direct(&mut self, from: Rank, frame: Frame, deliver: Deliver) {
        if let Some(early) = self.early.get_mut(&from) {
            early.direct.push_back(Direct::Frame(frame));
            return self.release(from, deliver);
        }
        let counts = self.delivered.entry(from).or_default();
        counts.direct = counts.direct.wrapping_add(1);
        deliver(from, frame);
    }

    pub(super) fn fence(&mut self, from: Rank, relayed: u32, deliver: Deliver) {
        self.early.entry(from).or_default().direct.push_back(Direct::Fence(relayed));
        self.release(from, deliver);
    }

    pub(super) fn relayed(&mut self, from: Rank, after: u32, frame: Frame, deliver: Deliver) {
        let counts = self.delivered.entry(from).or_default();
        // Any earlier relayed frame waits for no more than this one, and so has been delivered.
        if counts.direct == after && !self.early.contains_key(&from) {
            counts.relayed = counts.relayed.wrapping_add(1);
            return deliver(from, frame);
        }
        self.early.entry(from).or_default().relayed.push_back((after, frame));
        self.release(from, deliver);
    }

    fn release(&mut self, from: Rank, deliver: Deliver) {
        let counts = self.delivered.entry(from).or_default();
        let Some(Early { direct, relayed }) = self.early.get_mut(&from) else { return };
        loop {
            if relayed.front().is_some_and(|&(after, _)| after == counts.direct)
                && let Some((_, frame)) = relayed.pop_front()
            {
                counts.relayed = counts.relayed.wrapping_add(1);
                deliver(from, frame);
                continue;
            }
            match direct.front() {
                Some(&Direct::Fence(count)) if count != counts.relayed => break,
                None => break,
                Some(_) => {}
            }
            if let Some(Direct::Frame(frame)) = direct.pop_front() {
                counts.direct = counts.direct.wrapping_add(1);
                deliver(from, frame);
            }
        }
        if direct.is_empty() && relayed.is_empty() {
            self.early.remove(&from);
        }
    }
}
