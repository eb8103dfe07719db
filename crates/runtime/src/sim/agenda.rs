//! The events to come, in order of time and then of adding.
//!
//! Usually one thread takes them all. Under `spmd` each rank's driver needs a stack, so each rank
//! has a thread, and only the one that took the last event runs. It gives way when it asks for the
//! next. So the threads behave as one.

use crate::Error;
use crate::worker::Mail;
use imbrex_core::{Rank, Time};
use imbrex_net::{Clock, Frame};
use slab::Slab;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

/// Something that happens on a rank. Workers are named by their position there.
pub(super) enum Event {
    /// The driver starts.
    Begin,
    Turn(u32),
    Mail(u32, Mail),
    Send(Rank, Frame),
    Flush,
    /// The link's bell has rung.
    Rung,
    /// The time has come that the link asked to be polled at.
    Poll,
    /// The launcher notices that the rank has died.
    Mourn,
}

#[derive(Default)]
struct State {
    order: BinaryHeap<Reverse<(Time, u64, usize)>>,
    events: Slab<(Rank, Event)>,
    added: u64,
    /// The thread that runs.
    holder: Option<usize>,
    /// Workers that have not stopped.
    running: u32,
    failure: Option<Error>,
}

pub(super) struct Agenda {
    now: Arc<AtomicU64>,
    state: Mutex<State>,
    /// One for each thread.
    calls: Vec<Condvar>,
}

impl Agenda {
    pub(super) fn new(threads: u32, workers: u32) -> Self {
        let state = Mutex::new(State { running: workers, ..State::default() });
        Self { now: Arc::default(), state, calls: (0..threads).map(|_| Condvar::new()).collect() }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn now(&self) -> Time {
        Time(self.now.load(Relaxed))
    }

    pub(super) fn clock(&self) -> Clock {
        let now = self.now.clone();
        Arc::new(move || Time(now.load(Relaxed)))
    }

    /// A time that has passed means now.
    pub(super) fn add(&self, at: Time, rank: Rank, event: Event) {
        let state = &mut *self.lock();
        state.added += 1;
        state.order.push(Reverse((
            at.max(self.now()),
            state.added,
            state.events.insert((rank, event)),
        )));
    }

    /// Waits until the next event is for the thread whose ranks start at `first`, and moves the
    /// clock to it. There is none once the job has ended or failed.
    pub(super) fn next(&self, first: Rank) -> Option<(Rank, Event)> {
        let (me, mut state) = (first as usize, self.lock());
        state.holder.take_if(|holder| *holder == me);
        while state.running > 0 && state.failure.is_none() {
            if state.holder.is_none() {
                let Some(&Reverse((at, _, place))) = state.order.peek() else {
                    state.failure = Some(Error::new(
                        "the simulator has no event left, yet the job has not ended",
                    ));
                    break;
                };
                let owner = (state.events[place].0 as usize).min(self.calls.len() - 1);
                if owner == me {
                    state.order.pop();
                    state.holder = Some(me);
                    self.now.store(at.0, Relaxed);
                    return Some(state.events.remove(place));
                }
                self.calls[owner].notify_one();
            }
            state = self.calls[me].wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        self.calls.iter().for_each(Condvar::notify_one);
        None
    }

    pub(super) fn count_stopped(&self) {
        self.lock().running -= 1;
    }

    /// Ends the job. The first error is kept.
    pub(super) fn fail(&self, error: &Error) {
        self.lock().failure.get_or_insert_with(|| error.clone());
        self.calls.iter().for_each(Condvar::notify_one);
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.lock().failure.clone()
    }
}
