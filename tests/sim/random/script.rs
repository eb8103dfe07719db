//! A whole program, written out.

use super::calls;
use super::dice::Dice;
use super::layout::{ActorId, Layout};
use super::pauses::{self, Pause};
use super::payload::Load;
use super::reductions::{self, Channel};
use super::steps::{self, StepPlan};
use imbrex::{Flow, Priority};
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

/// A position in [`Script::tasks`].
pub(super) type TaskId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Party {
    Actor(ActorId),
    Driver(usize),
    Runtime,
}

/// Something that must happen exactly once: a call is handled, an input is read or a step ends.
#[derive(Debug)]
pub(super) struct Task {
    pub(super) from: Party,
    pub(super) to: ActorId,
    /// The call of `Runtime::run` that must wait for it.
    pub(super) run: usize,
    pub(super) priority: Priority,
    pub(super) load: Load,
    /// What `to` then does.
    pub(super) acts: Vec<Act>,
    /// The task that handles its reply, if an actor asked.
    pub(super) reply: Option<TaskId>,
}

#[derive(Clone, Debug)]
pub(super) enum Act {
    Call(TaskId),
    Ask(TaskId),
    /// `call_each` on an array.
    Each {
        array: usize,
        tasks: Range<TaskId>,
    },
    /// One task for each member. Only a driver `gathers`.
    Broadcast {
        group: usize,
        tasks: Range<TaskId>,
        gathers: bool,
    },
    Timer {
        task: TaskId,
        delay: Duration,
    },
    /// Sets a timer and stops it.
    Cancel {
        delay: Duration,
    },
    Input {
        task: TaskId,
        step: usize,
    },
    /// Gives the actor's next share.
    Contribute {
        channel: usize,
    },
    Insert(ActorId),
    Remove(ActorId),
}

/// What one driver does for one run.
#[derive(Default)]
pub(super) struct Part {
    pub(super) before_start: Vec<Act>,
    pub(super) after_start: Vec<Act>,
}

pub(super) struct Run {
    pub(super) parts: Vec<Part>,
    /// The tasks that may be given more acts: handlers and steps.
    pub(super) hosts: Vec<TaskId>,
    /// The channel and the round of each result for the drivers.
    pub(super) results: Vec<(usize, usize)>,
    /// Whether the drivers read those before they wait for quiescence.
    pub(super) reads_early: bool,
    /// The step that `run_to` is given, unless the actors pause by themselves.
    pub(super) limit: Option<u64>,
    pub(super) flow: Flow,
    /// The ranks of the actors that the drivers have just placed.
    pub(super) ranks: BTreeMap<ActorId, usize>,
    pub(super) pause: Pause,
}

pub(super) struct Script {
    pub(super) layout: Layout,
    pub(super) tasks: Vec<Task>,
    pub(super) runs: Vec<Run>,
    /// Each actor's steps. It is empty if the actors have no time loop.
    pub(super) steps: Vec<Vec<StepPlan>>,
    pub(super) channels: Vec<Channel>,
    priorities: Vec<Priority>,
    /// How many more bytes of payload the program may carry.
    room: usize,
}

impl Script {
    pub(super) fn draw(seed: u64) -> Self {
        let dice = &mut Dice(Dice(seed).roll());
        let layout = Layout::draw(dice);
        let run = |number| Run {
            parts: (0..layout.drivers(number)).map(|_| Part::default()).collect(),
            hosts: Vec::new(),
            results: Vec::new(),
            reads_early: dice.one_in(2),
            limit: None,
            flow: Flow::Done,
            ranks: BTreeMap::new(),
            pause: Pause::default(),
        };
        let runs = (0..layout.runs).map(run).collect();
        let all = [0, 0, 0, -1, -5, 3, 9, Priority::BACKGROUND.0].map(Priority);
        let priorities = (0..dice.pick(&[1, 2, 3, 6])).map(|_| dice.pick(&all)).collect();
        let room = if dice.one_in(30) { 10 << 20 } else { 300_000 };
        let (tasks, steps, channels) = Default::default();
        let mut script = Self { layout, tasks, runs, steps, channels, priorities, room };
        steps::draw(&mut script, dice);
        calls::draw(&mut script, dice);
        pauses::draw(&mut script, dice);
        reductions::draw(&mut script, dice);
        script
    }

    pub(super) fn priority(&self, dice: &mut Dice) -> Priority {
        dice.pick(&self.priorities)
    }

    /// A payload that goes to `copies` actors.
    pub(super) fn load(&mut self, dice: &mut Dice, copies: usize) -> Load {
        let load = Load::draw(dice, self.room / copies.max(1));
        self.room = self.room.saturating_sub(load.len * copies);
        load
    }

    /// Adds a task at the normal priority, with no payload and no acts.
    pub(super) fn add(&mut self, from: Party, to: ActorId, run: usize) -> TaskId {
        let (priority, load) = (Priority::NORMAL, Load::default());
        self.tasks.push(Task { from, to, run, priority, load, acts: Vec::new(), reply: None });
        self.tasks.len() - 1
    }
}
