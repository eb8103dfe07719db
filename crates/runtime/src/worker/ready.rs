//! The queue of work that can run now.
//!
//! Tasks run by priority, and in order within one. At the normal priority, those that come from or
//! lead to another rank can go first; a sender is on one side of that line, so its order holds.

use super::Element;
use super::broadcast::Delivery;
use imbrex_core::Priority;
use slab::Slab;
use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};
use std::rc::Rc;

/// After this many remote tasks in a row, the local calls that wait by then run, or one local step.
/// Calls must catch up, since a remote task can make any number of them. Steps cannot pile up.
const REMOTE_STREAK: u32 = 16;
/// Priorities are overruled once in this many tasks, or in a queue's length if that is more.
const PATIENCE: usize = 1024;
/// A drained queue gives back its memory above this many tasks.
const KEPT: usize = 4096;

pub(super) enum Task {
    /// The letter at `place` in the tray of `route`.
    Call {
        element: Rc<Element>,
        route: u32,
        place: u32,
    },
    /// The call in the frame at this place.
    Frame(u32),
    Cast(Box<Delivery>),
    Step(Rc<Element>),
}

/// A task in two words, which travel in registers. An enum would be written field by field and
/// then copied whole, which stalls the processor for longer than the rest of a call takes.
/// The number is a route and a place. Frames and broadcasts have no element.
struct Packed(Option<Rc<Element>>, u64);

/// In place of a route: with an element, a step, and without one, a broadcast.
const OTHER: u32 = u32::MAX;

/// The task that is to run first is the greatest.
struct Ranked {
    priority: Priority,
    arrival: u64,
    task: Packed,
}

impl Ord for Ranked {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (other.priority, other.arrival).cmp(&(self.priority, self.arrival))
    }
}

impl PartialOrd for Ranked {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ranked {
    fn eq(&self, other: &Self) -> bool {
        self.arrival == other.arrival
    }
}

impl Eq for Ranked {}

/// Where a task stood, so that what is left of it can go back there.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Local,
    Remote,
    Ranked(Priority, u64),
}

#[derive(Default)]
pub(super) struct Ready {
    local: VecDeque<Packed>,
    remote: VecDeque<Packed>,
    casts: Slab<Box<Delivery>>,
    remote_streak: u32,
    /// How many local tasks may yet run before the next remote one.
    owed: usize,
    /// Tasks of any other priority.
    ranked: BinaryHeap<Ranked>,
    arrivals: u64,
    /// Tasks run by priority since priorities were last overruled.
    obeyed: usize,
}

impl Ready {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.local.len() + self.remote.len() + self.ranked.len()
    }

    #[inline(always)]
    fn pack(&mut self, task: Task) -> Packed {
        let (element, route, place) = match task {
            Task::Call { element, route, place } => (Some(element), route, place),
            Task::Step(element) => (Some(element), OTHER, 0),
            Task::Frame(place) => (None, 0, place),
            Task::Cast(cast) => (None, OTHER, self.casts.insert(cast) as u32),
        };
        Packed(element, u64::from(route) << 32 | u64::from(place))
    }

    #[inline(always)]
    fn unpack(&mut self, Packed(element, number): Packed) -> Task {
        match (element, (number >> 32) as u32, number as u32) {
            (Some(element), OTHER, _) => Task::Step(element),
            (Some(element), route, place) => Task::Call { element, route, place },
            (None, OTHER, place) => Task::Cast(self.casts.remove(place as usize)),
            (None, _, place) => Task::Frame(place),
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, priority: Priority, remote: bool, task: Task) {
        let task = self.pack(task);
        match (priority, remote) {
            (Priority::NORMAL, false) => self.local.push_back(task),
            (Priority::NORMAL, true) => self.remote.push_back(task),
            _ => self.push_ranked(priority, task),
        }
    }

    #[inline(never)]
    fn push_ranked(&mut self, priority: Priority, task: Packed) {
        self.arrivals += 1;
        self.ranked.push(Ranked { priority, arrival: self.arrivals, task });
    }

    pub(super) fn put_back(&mut self, place: Place, task: Task) {
        let task = self.pack(task);
        match place {
            Place::Local => self.local.push_front(task),
            Place::Remote => self.remote.push_front(task),
            Place::Ranked(priority, arrival) => {
                self.ranked.push(Ranked { priority, arrival, task })
            }
        }
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<(Place, Task)> {
        let (place, task) =
            if self.ranked.is_empty() { self.pop_normal()? } else { self.pop_by_priority()? };
        Some((place, self.unpack(task)))
    }

    #[inline(always)]
    fn pop_normal(&mut self) -> Option<(Place, Packed)> {
        if self.remote.is_empty() {
            (self.remote_streak, self.owed) = (0, 0);
            return self.local.pop_front().map(|task| (Place::Local, task));
        }
        if self.remote_streak >= REMOTE_STREAK {
            (self.remote_streak, self.owed) = (0, self.local.len());
        }
        if self.owed > 0
            && let Some(task) = self.local.pop_front()
        {
            let is_step = task.0.is_some() && (task.1 >> 32) as u32 == OTHER;
            self.owed = if is_step { 0 } else { self.owed - 1 };
            return Some((Place::Local, task));
        }
        self.remote_streak += 1;
        self.remote.pop_front().map(|task| (Place::Remote, task))
    }

    #[inline(never)]
    fn pop_by_priority(&mut self) -> Option<(Place, Packed)> {
        self.obeyed += 1;
        let patience = PATIENCE.max(self.ranked.len());
        let has_normal = self.len() > self.ranked.len();
        let entry = if self.obeyed > patience {
            // The oldest task is the first of its priority, so order holds. The scan is paid for
            // by the tasks since the last one.
            self.obeyed = 0;
            let mut all = std::mem::take(&mut self.ranked).into_vec();
            let oldest = (0..all.len()).min_by_key(|&position| all[position].arrival)?;
            let oldest = all.swap_remove(oldest);
            self.ranked = all.into();
            oldest
        } else if has_normal
            && (self.obeyed.is_multiple_of(PATIENCE) || !self.ranked.peek()?.priority.is_urgent())
        {
            return self.pop_normal();
        } else {
            self.ranked.pop()?
        };
        Some((Place::Ranked(entry.priority, entry.arrival), entry.task))
    }

    /// Frees what a burst left behind, and says whether there was one. The queue must be empty.
    #[inline]
    pub(super) fn trim(&mut self) -> bool {
        let burst =
            self.local.capacity().max(self.remote.capacity()).max(self.ranked.capacity()) > KEPT;
        if burst {
            (self.local, self.remote, self.ranked, self.casts) = Default::default();
        }
        burst
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn push(ready: &mut Ready, priority: i64, remote: bool, name: usize) {
        ready.push(Priority(priority), remote, Task::Frame(name as u32));
    }

    fn pop(ready: &mut Ready) -> Option<usize> {
        ready.pop().map(|(_, task)| if let Task::Frame(name) = task { name as usize } else { 0 })
    }

    #[test]
    fn priority_comes_first_then_remote_then_arrival() {
        let mut ready = Ready::default();
        let tasks = [(5, false), (0, false), (0, true), (-1, false), (5, true), (-2, false)];
        for (name, (priority, remote)) in tasks.into_iter().enumerate() {
            push(&mut ready, priority, remote, name);
        }
        assert_eq!(std::iter::from_fn(|| pop(&mut ready)).collect::<Vec<_>>(), [5, 3, 2, 1, 0, 4]);
    }

    #[test]
    fn local_calls_keep_up_with_the_remote_tasks_that_make_them() {
        let mut ready = Ready::default();
        push(&mut ready, 0, true, 1);
        for _ in 0..100_000 {
            if pop(&mut ready) == Some(1) {
                push(&mut ready, 0, true, 1);
                (0..100).for_each(|_| push(&mut ready, 0, false, 0));
            }
            assert!(ready.len() <= 100 * REMOTE_STREAK as usize + 1);
        }
    }

    #[test]
    fn no_endless_source_starves_another_task() {
        let classes =
            [(-9, false), (-1, false), (0, true), (0, false), (7, false), (i64::MAX, true)];
        for (flood, victim) in classes.iter().flat_map(|&flood| classes.map(|other| (flood, other)))
        {
            let mut ready = Ready::default();
            push(&mut ready, victim.0, victim.1, 1);
            let mut served = (0..2 * PATIENCE).map(|_| {
                push(&mut ready, flood.0, flood.1, 0);
                pop(&mut ready)
            });
            assert!(served.any(|name| name == Some(1)), "{flood:?} starves {victim:?}");
        }
    }
}
