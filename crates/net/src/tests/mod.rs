//! Whole jobs on one thread, under a virtual clock.

mod aggregate;
mod fabric;
mod order;
mod pace;
mod stagger;

use crate::link::{Link, Packet, Speed};
use crate::{Endpoint, Frame, Idle, Lane, Options, Ring, in_process};
use imbrex_core::wire::Parcel;
use imbrex_core::{Bytes, Priority, Rank, Time};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const US: u64 = 1000;
const MS: u64 = 1000 * US;
const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const NORMAL: Lane = Lane::Data(Priority::NORMAL);
const URGENT: Lane = Lane::Data(Priority::URGENT);

fn frame(worker: u32, lane: Lane, size: usize) -> Frame {
    let mut parcel = Parcel::default();
    if size < 16 * KIB {
        parcel.body = Bytes::copy_of(&vec![worker as u8; size]);
    } else {
        parcel.bulk.push(Bytes::scratch(size));
    }
    Frame { worker, lane, parcel }
}

/// How a rank polls.
#[derive(Clone, Copy, PartialEq)]
enum Habit {
    /// Only when its bell rings or `idle` says.
    Sleeps,
    /// Only at this interval, as when it computes.
    Every(u64),
    Stuck,
}

struct Arrival {
    time: u64,
    from: Rank,
    to: Rank,
    plane: usize,
    frame: Frame,
}

struct Job {
    time: Arc<AtomicU64>,
    options: Options,
    ends: Vec<Vec<Endpoint>>,
    habits: Vec<Habit>,
    rung: Arc<Mutex<Vec<Rank>>>,
    /// Each rank's next poll. The heap may also list times that have been replaced.
    wakes: Vec<Option<u64>>,
    agenda: BinaryHeap<Reverse<(u64, Rank)>>,
    arrivals: Vec<Arrival>,
}

impl Job {
    /// Both policies are on, unless `change` says otherwise.
    fn new(ranks: u32, link: Option<&str>, change: impl FnOnce(&mut Options)) -> Self {
        let (time, rung) = (Arc::new(AtomicU64::new(0)), Arc::new(Mutex::new(Vec::new())));
        let (clock, link) = (time.clone(), link.map(|text| text.parse().unwrap()));
        let clock = Arc::new(move || Time(clock.load(Relaxed)));
        let mut options = Options {
            clock,
            link,
            network: None,
            stagger: true,
            aggregate: true,
            planes: 1,
            shared_memory: true,
        };
        change(&mut options);
        let bell = |rank, _| -> Ring {
            let rung = rung.clone();
            Arc::new(move || rung.lock().unwrap().push(rank))
        };
        let ends = in_process(ranks, bell, &options);
        let (habits, wakes) = (vec![Habit::Sleeps; ends.len()], vec![None; ends.len()]);
        let (agenda, arrivals) = Default::default();
        Self { time, options, ends, habits, rung, wakes, agenda, arrivals }
    }

    /// Makes the endpoints measure their link, as they must under MPI.
    fn hide_speed(&mut self) {
        for end in self.ends.iter_mut().flatten() {
            let link = std::mem::replace(&mut end.protocol.link, Box::new(Unstated(None)));
            end.protocol.link = Box::new(Unstated(Some(link)));
        }
    }

    fn now(&self) -> u64 {
        self.time.load(Relaxed)
    }

    fn send_on(&mut self, plane: usize, from: Rank, to: Rank, frame: Frame) {
        let now = Time(self.now());
        self.ends[from as usize][plane].send(to, frame, now);
        self.plan(from);
    }

    fn send(&mut self, from: Rank, to: Rank, frame: Frame) {
        self.send_on(0, from, to, frame);
    }

    fn flush(&mut self, rank: Rank) {
        let now = Time(self.now());
        self.ends[rank as usize].iter_mut().for_each(|end| end.flush(now));
        self.plan(rank);
    }

    fn set_habit(&mut self, rank: Rank, habit: Habit) {
        (self.habits[rank as usize], self.wakes[rank as usize]) = (habit, None);
        self.plan(rank);
    }

    /// Books the next poll of a rank, and of those that it has rung.
    fn plan(&mut self, rank: Rank) {
        let rung = std::mem::take(&mut *self.rung.lock().unwrap());
        for rank in rung.into_iter().chain([rank]) {
            let (now, index) = (self.now(), rank as usize);
            let due = |end: &Endpoint| match end.idle() {
                Idle::Until(due) => Some(due.0.max(now)),
                _ => None,
            };
            let due = self.ends[index].iter().filter_map(due).min();
            let wake = match self.habits[index] {
                Habit::Sleeps => due,
                // A poll with nothing to do is left out. Ranks are out of phase with each other.
                Habit::Every(gap) => due.map(|due| {
                    let phase = u64::from(rank) * 377 * US % gap;
                    (due.max(now + 1) + phase).next_multiple_of(gap) - phase
                }),
                Habit::Stuck => None,
            };
            if let Some(wake) = wake.filter(|&wake| self.wakes[index].is_none_or(|old| wake < old))
            {
                self.wakes[index] = Some(wake);
                self.agenda.push(Reverse((wake, rank)));
            }
        }
    }

    /// Makes the next poll, unless there is none by `limit`.
    fn step(&mut self, limit: u64) -> bool {
        let Some(&Reverse((time, to))) = self.agenda.peek().filter(|next| next.0.0 <= limit) else {
            return false;
        };
        self.agenda.pop();
        if self.wakes[to as usize].take_if(|wake| *wake == time).is_some() {
            self.time.store(time, Relaxed);
            for (plane, end) in self.ends[to as usize].iter_mut().enumerate() {
                let arrival = |from, frame| Arrival { time, from, to, plane, frame };
                end.poll(Time(time), &mut |from, frame| self.arrivals.push(arrival(from, frame)));
            }
            self.plan(to);
        }
        true
    }

    fn run_for(&mut self, span: u64) {
        let limit = self.now() + span;
        while self.step(limit) {}
        self.time.store(limit, Relaxed);
    }

    /// Runs until no rank has a reason to wake, and returns all that has arrived.
    fn settle(&mut self) -> Vec<Arrival> {
        while self.step(u64::MAX) {}
        let has_stuck = self.habits.contains(&Habit::Stuck);
        assert!(has_stuck || !self.ends.iter().flatten().any(Endpoint::is_busy), "a rank stalled");
        std::mem::take(&mut self.arrivals)
    }
}

/// A link that does not say how fast it is.
struct Unstated(Option<Box<dyn Link>>);

impl Link for Unstated {
    fn send(&mut self, to: Rank, packet: Packet) {
        self.0.as_mut().unwrap().send(to, packet);
    }

    fn poll(&mut self, now: Time, arrived: &mut Vec<(Rank, Packet)>) {
        self.0.as_mut().unwrap().poll(now, arrived);
    }

    fn is_busy(&self) -> bool {
        self.0.as_ref().unwrap().is_busy()
    }

    fn idle(&self) -> Idle {
        self.0.as_ref().unwrap().idle()
    }

    fn speed(&self, _: Rank) -> Speed {
        Speed::Unknown
    }

    fn leaves_node(&self, to: Rank) -> bool {
        self.0.as_ref().unwrap().leaves_node(to)
    }

    fn lateness(&self) -> Duration {
        self.0.as_ref().unwrap().lateness()
    }
}
