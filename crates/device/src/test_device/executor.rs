//! The thread that carries out a device's work, and the state that it shares with callers.

#![allow(unsafe_code)]

use super::memory::{Block, Blocks, pointer};
use super::report::{Logged, Tally};
use super::streams::{Next, Streams, Work};
use crate::{TestSpec, Trouble};
use imbrex_core::random::Dice;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

/// A sleep can overrun by about this much, so shorter waits yield instead.
const SLACK: Duration = Duration::from_micros(60);

pub(super) struct State {
    pub(super) streams: Streams,
    pub(super) memory: Blocks,
    /// Blocks that a faulty caller's kernels could still touch. They go when the device is idle.
    pub(super) freed: Vec<Block>,
    pub(super) tally: Tally,
    pub(super) log: Vec<Logged>,
    pub(super) held: bool,
    pub(super) closing: bool,
    fault: Option<String>,
    /// Whether the executor is at work, without the lock.
    running: bool,
    asleep: bool,
    waiters: usize,
}

impl State {
    /// A fault shows only once nothing touches the host's memory any more.
    pub(super) fn health(&self) -> Result<(), Trouble> {
        match &self.fault {
            Some(cause) if !self.running => Err(Trouble::Fault(cause.clone())),
            _ => Ok(()),
        }
    }
}

pub(super) type Guard<'a> = MutexGuard<'a, State>;

pub(super) struct Executor {
    state: Mutex<State>,
    /// Wakes the executor.
    work: Condvar,
    /// Wakes callers, when an operation ends or the device fails.
    progress: Condvar,
}

impl Executor {
    pub(super) fn new(spec: &TestSpec) -> Self {
        let state = State {
            streams: Streams::new(spec),
            memory: Blocks::default(),
            freed: Vec::new(),
            tally: Tally::default(),
            log: Vec::new(),
            held: false,
            closing: false,
            fault: None,
            running: false,
            asleep: false,
            waiters: 0,
        };
        Self { state: Mutex::new(state), work: Condvar::new(), progress: Condvar::new() }
    }

    pub(super) fn lock(&self) -> Guard<'_> {
        self.state.lock().unwrap()
    }

    pub(super) fn wake(&self, mut state: Guard) {
        if std::mem::take(&mut state.asleep) {
            drop(state);
            self.work.notify_one();
        }
    }

    pub(super) fn wait_until<'a>(
        &self,
        mut state: Guard<'a>,
        is_over: impl Fn(&State) -> bool,
    ) -> Guard<'a> {
        state.waiters += 1;
        state = self.progress.wait_while(state, |state| !is_over(state)).unwrap();
        state.waiters -= 1;
        state
    }

    /// Waits until the executor is between two operations, where it stays if held or failed.
    pub(super) fn pause<'a>(&self, state: Guard<'a>) -> Guard<'a> {
        self.wait_until(state, |state| !state.running)
    }

    /// Fails the device for good, and returns its first fault.
    pub(super) fn fail(&self, mut state: Guard, cause: &str) -> Trouble {
        let cause = state.fault.get_or_insert(format!("the test device failed: {cause}")).clone();
        self.pause(state).streams.clear();
        self.progress.notify_all();
        Trouble::Fault(cause)
    }

    /// Carries out work until the device closes and has none left.
    pub(super) fn serve(&self, spec: &TestSpec) {
        let mut dice = Dice(!spec.seed);
        let mut state = self.lock();
        loop {
            let (now, stopped) = (Instant::now(), state.held || state.fault.is_some());
            match if stopped { Next::Idle } else { state.streams.next(now) } {
                Next::Run(turn, work) => {
                    state.running = true;
                    drop(state);
                    // SAFETY: whoever added the work vouched for its memory until it ends.
                    let outcome = unsafe { carry_out(&work, spec.run, &mut dice) };
                    state = self.lock();
                    state.running = false;
                    state.streams.finish(turn, now);
                    if let Err(cause) = outcome {
                        self.fail(state, &cause);
                        state = self.lock();
                    } else if state.waiters > 0 {
                        self.progress.notify_all();
                    }
                }
                Next::Until(time) if time <= now + SLACK => {
                    drop(state);
                    std::thread::yield_now();
                    state = self.lock();
                }
                Next::Until(time) => {
                    state.asleep = true;
                    state = self.work.wait_timeout(state, time - now - SLACK).unwrap().0;
                    state.asleep = false;
                }
                Next::Idle if state.closing => return,
                Next::Idle => {
                    if !state.held {
                        state.freed.clear();
                    }
                    state.asleep = true;
                    state = self.work.wait(state).unwrap();
                }
            }
        }
    }
}

/// # Safety
///
/// The memory that `work` names is valid, and nothing else uses it in conflict.
unsafe fn carry_out(work: &Work, run: bool, dice: &mut Dice) -> Result<(), String> {
    match *work {
        Work::Copy { up, host, device, rows } => {
            let (from, to) = if up { (host, device) } else { (device, host) };
            for offset in (0..rows.count).map(|row| row * rows.pitch) {
                // SAFETY: the caller vouches for both sides of each row.
                unsafe { pointer(to + offset).copy_from(pointer(from + offset), rows.len) };
            }
        }
        Work::Fill { device, words, value } => {
            for word in 0..words {
                // SAFETY: the caller vouches for the words.
                unsafe { pointer(device + 4 * word).cast::<u32>().write_unaligned(value) };
            }
        }
        Work::Launch { ref entry, geometry, ref params } => {
            // SAFETY: the launch was checked when it was added; the caller vouches for its memory.
            if run && !unsafe { entry.run(geometry, params, dice) } {
                return Err(format!("a thread of `{}` trapped", entry.name));
            }
        }
    }
    Ok(())
}
