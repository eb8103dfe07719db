//! The model of one outgoing link, whose flows share its bandwidth equally.
//!
//! `served` counts the nanoseconds of the link that a flow would have had if it had never been
//! empty, so it runs at the clock's speed over the number of busy flows. A packet's tag is the
//! count at which it has wholly left, and is known when it is queued. The time of that is not: a
//! flow that starts later delays it. But nothing hastens it, so a forecast is never too late.

use crate::link::Class;
use imbrex_core::{Rank, Time};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// The packets that leave one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Flow {
    pub(super) from: Rank,
    pub(super) to: Rank,
    pub(super) plane: u32,
    pub(super) class: Class,
}

#[derive(Default)]
pub(super) struct Wire {
    /// The time that `served` is for.
    at: u64,
    served: u64,
    /// How many flows have tags.
    busy: u64,
    tags: BinaryHeap<Reverse<(u64, Flow)>>,
    queues: FxHashMap<Flow, Queue>,
}

#[derive(Default)]
struct Queue {
    /// When each packet left, for those that the receiver has yet to take.
    left: VecDeque<Time>,
    /// Those of the packets that have not left.
    tags: VecDeque<u64>,
}

impl Wire {
    /// Queues a packet that would take `nanos` if it had the link to itself.
    pub(super) fn push(&mut self, flow: Flow, nanos: u64, now: Time) {
        self.advance(now);
        let tags = &mut self.queues.entry(flow).or_default().tags;
        self.busy += u64::from(tags.is_empty());
        let tag = tags.back().unwrap_or(&self.served).saturating_add(nanos);
        tags.push_back(tag);
        self.tags.push(Reverse((tag, flow)));
    }

    /// When the flow's oldest packet left. If that is after `now`, it is only the earliest time.
    pub(super) fn oldest(&mut self, flow: Flow, now: Time) -> Time {
        self.advance(now);
        let queue = &self.queues[&flow];
        queue.left.front().copied().unwrap_or_else(|| {
            let lasts = self.queues.values().filter_map(|other| other.tags.back());
            let shares = lasts.map(|&last| last.min(queue.tags[0]) - self.served);
            Time(shares.fold(self.at, u64::saturating_add))
        })
    }

    /// Forgets the flow's oldest packet, which must have left.
    pub(super) fn pop(&mut self, flow: Flow) {
        let queue = self.queues.get_mut(&flow).expect("the flow has a packet");
        queue.left.pop_front().expect("the packet has left");
        if queue.left.is_empty() && queue.tags.is_empty() {
            self.queues.remove(&flow);
        }
    }

    fn advance(&mut self, now: Time) {
        while let Some(&Reverse((tag, flow))) = self.tags.peek() {
            let leaves = self.at.saturating_add((tag - self.served).saturating_mul(self.busy));
            if leaves > now.0 {
                let share = now.0.saturating_sub(self.at) / self.busy;
                self.served += share;
                self.at += share * self.busy;
                return;
            }
            (self.at, self.served) = (leaves, tag);
            self.tags.pop();
            let queue = self.queues.get_mut(&flow).expect("a tag has a queue");
            queue.tags.pop_front();
            queue.left.push_back(Time(leaves));
            self.busy -= u64::from(queue.tags.is_empty());
        }
        self.at = self.at.max(now.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flow_is_a_queue_and_flows_share_equally() {
        let [a, b] = [1, 2].map(|to| Flow { from: 0, to, plane: 0, class: Class::Ordinary });
        let mut wire = Wire::default();
        wire.push(a, 1000, Time(100));
        wire.push(a, 500, Time(100));
        assert_eq!(wire.oldest(a, Time(100)), Time(1100));
        wire.push(b, 200, Time(600));
        assert_eq!([a, b].map(|flow| wire.oldest(flow, Time(700))), [Time(1300), Time(1000)]);
        assert_eq!([a, b].map(|flow| wire.oldest(flow, Time(9000))), [Time(1300), Time(1000)]);
        [a, b].into_iter().for_each(|flow| wire.pop(flow));
        assert_eq!(wire.oldest(a, Time(9000)), Time(1800));
        wire.pop(a);
        assert!(wire.queues.is_empty());
        wire.push(b, 1, Time(9500));
        assert_eq!(wire.oldest(b, Time(9500)), Time(9501));
    }
}
