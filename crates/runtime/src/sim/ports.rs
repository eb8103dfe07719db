//! One simulated worker's clock, and the delays of what it sends.
//!
//! A worker's clock runs ahead of the agenda's during a turn, by the cost of each task. What it
//! sends becomes an event at that time, or later.
//!
//! Real queues keep more order than programs are promised, and a program could come to rely on
//! that. So in a *shuffled* job every message, even one to the same worker, waits a while before it
//! leaves. It stays behind only those with its sender, receiver and priority. A message with no
//! such pair, such as a broadcast, keeps its place among all at its priority to that worker.

use super::World;
use super::agenda::{Agenda, Event};
use super::dice::{Dice, Purpose};
use crate::Result;
use crate::roster::WorkerId;
use crate::worker::{Background, Mail, Pair, Ports};
use imbrex_core::{Priority, Rank, Time};
use imbrex_net::{Endpoint, Frame};
use imbrex_team::Mode;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

/// When the messages to one worker at one priority leave.
#[derive(Default)]
struct Order {
    /// The last of all, and the last that had no pair.
    latest: Time,
    fence: Time,
    pairs: FxHashMap<Pair, Time>,
}

pub(super) struct Desk {
    agenda: Arc<Agenda>,
    rank: Rank,
    position: u32,
    pub(super) link: Rc<RefCell<Option<Endpoint>>>,
    pub(super) now: Cell<Time>,
    pub(super) unflushed: Cell<bool>,
    dice: RefCell<Dice>,
    /// How many times as long its tasks take.
    slowness: u64,
    /// When the next message leaves, if not now.
    leaves: Cell<Option<Time>>,
    orders: RefCell<FxHashMap<(WorkerId, Priority), Order>>,
    /// The time when all that `orders` knows of has left.
    settled: Cell<Time>,
}

impl Desk {
    pub(super) fn new(world: &World, id: WorkerId, link: Rc<RefCell<Option<Endpoint>>>) -> Self {
        let (rank, position) = world.charter.roster.find(id);
        let mut dice = Dice::new(world.seed, Purpose::Worker, id.into()).calm_if(world.is_calm);
        let fault = world.faults.slow.filter(|&(slow, _)| slow == rank);
        let slowness = (1 + dice.below(3)) * fault.map_or(1, |(_, factor)| factor);
        let (now, unflushed, leaves, orders, settled) = Default::default();
        let (agenda, dice) = (world.agenda.clone(), dice.into());
        Self {
            agenda,
            rank,
            position,
            link,
            now,
            unflushed,
            dice,
            slowness,
            leaves,
            orders,
            settled,
        }
    }

    fn add(&self, event: Event) {
        self.agenda.add(self.leaves.take().unwrap_or(self.now.get()), self.rank, event);
    }
}

impl Ports for Rc<Desk> {
    fn now(&self) -> Time {
        self.now.get()
    }

    fn post(&self, position: u32, mail: Mail) {
        self.add(Event::Mail(position, mail));
    }

    fn send(&self, rank: Rank, frame: Frame) {
        self.unflushed.set(true);
        self.add(Event::Send(rank, frame));
    }

    fn hurry(&self) {
        // It follows the frames that a shuffle holds back.
        self.agenda.add(self.now.get().max(self.settled.get()), self.rank, Event::Flush);
    }

    fn packets(&self) -> u64 {
        self.link.borrow().as_ref().map_or(0, |link| link.counters().packets)
    }

    fn set_mode(&self, _: Mode) {}

    /// The chore is done at once, and the worker hears of it a while later.
    fn background(&self, chore: Background) -> Result<()> {
        let at = Time(self.now.get().0 + self.dice.borrow_mut().delay());
        self.agenda.add(at, self.rank, Event::Mail(self.position, Mail::Errand(chore())));
        Ok(())
    }

    fn spend(&self) {
        self.now.set(Time(self.now.get().0 + self.dice.borrow_mut().cost() * self.slowness));
    }

    fn pass(&self, span: Duration) {
        self.now.set(self.now.get() + span);
    }

    fn shuffle(&self, to: WorkerId, priority: Priority, pair: Option<Pair>) {
        let (now, orders) = (self.now.get(), &mut *self.orders.borrow_mut());
        if self.settled.get() <= now {
            orders.clear();
        }
        let order = orders.entry((to, priority)).or_default();
        let wish = Time(now.0 + self.dice.borrow_mut().delay()).max(order.fence);
        let last = match pair {
            Some(pair) => order.pairs.entry(pair).or_default(),
            None => {
                order.fence = order.latest;
                &mut order.fence
            }
        };
        // Events at one time keep their order.
        let leaves = wish.max(*last);
        (*last, order.latest) = (leaves, order.latest.max(leaves));
        self.settled.set(self.settled.get().max(leaves));
        self.leaves.set(Some(leaves));
    }

    fn toss(&self) -> bool {
        self.dice.borrow_mut().below(2) == 0
    }
}
