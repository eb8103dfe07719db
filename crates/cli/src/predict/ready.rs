//! One worker's ready tasks, in the order that the runtime's scheduler takes them.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// After this many remote tasks in a row, the local calls that wait by then run, or one local step.
const REMOTE_STREAK: u32 = 16;

#[derive(Default)]
pub(super) struct Ready {
    local: VecDeque<usize>,
    remote: VecDeque<usize>,
    /// Tasks of any priority but the normal one.
    ranked: BinaryHeap<Reverse<(i64, u64, usize)>>,
    arrivals: u64,
    streak: u32,
    /// How many local tasks may yet run before the next remote one.
    owed: usize,
}

impl Ready {
    pub(super) fn push(&mut self, priority: i64, remote: bool, task: usize) {
        self.arrivals += 1;
        match (priority, remote) {
            (0, false) => self.local.push_back(task),
            (0, true) => self.remote.push_back(task),
            _ => self.ranked.push(Reverse((priority, self.arrivals, task))),
        }
    }

    /// Whether the last task of the normal priority was a remote one.
    pub(super) fn gave_remote(&self) -> bool {
        self.streak > 0
    }

    pub(super) fn pop(&mut self, is_step: impl Fn(usize) -> bool) -> Option<usize> {
        let is_urgent = self.ranked.peek().is_some_and(|first| first.0.0 < 0);
        if is_urgent || (self.local.is_empty() && self.remote.is_empty()) {
            return self.ranked.pop().map(|first| first.0.2);
        }
        if self.remote.is_empty() {
            (self.streak, self.owed) = (0, 0);
            return self.local.pop_front();
        }
        if self.streak >= REMOTE_STREAK {
            (self.streak, self.owed) = (0, self.local.len());
        }
        if self.owed > 0
            && let Some(task) = self.local.pop_front()
        {
            self.owed = if is_step(task) { 0 } else { self.owed - 1 };
            return Some(task);
        }
        self.streak += 1;
        self.remote.pop_front()
    }
}
