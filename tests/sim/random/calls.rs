//! The model of calls: cascades that start at the drivers and in steps.

use super::dice::{Dice, delay};
use super::layout::ActorId;
use super::payload::Load;
use super::script::{Act, Party, Script, TaskId};
use imbrex::Priority;
use std::ops::Range;

struct Cascade<'a> {
    script: &'a mut Script,
    dice: &'a mut Dice,
    run: usize,
    everyone: Vec<ActorId>,
    /// Tasks that have no acts yet.
    open: Vec<TaskId>,
    /// Of 16 acts, how many are broadcasts, and how many are timers.
    broadcasts: usize,
    timers: usize,
}

pub(super) fn draw(script: &mut Script, dice: &mut Dice) {
    for run in 0..script.runs.len() {
        let (broadcasts, timers) = (dice.pick(&[0, 1, 3, 5]), dice.pick(&[0, 0, 1, 2]));
        let (everyone, open) = (script.layout.everyone(run), script.runs[run].hosts.clone());
        Cascade { script, dice, run, everyone, open, broadcasts, timers }.grow();
    }
}

impl Cascade<'_> {
    fn grow(&mut self) {
        let wide = self.script.layout.machine(self.run).is_wide();
        let budget = if wide { 1200 } else { self.dice.pick(&[10, 50, 100, 160]) };
        let end = self.script.tasks.len() + budget / self.script.runs.len();
        for rank in 0..self.script.layout.drivers(self.run) {
            let before = self.burst(Party::Driver(rank), 3);
            let after = match self.dice.one_in(3) {
                true => self.burst(Party::Driver(rank), 3),
                false => Vec::new(),
            };
            let part = &mut self.script.runs[self.run].parts[rank];
            (part.before_start, part.after_start) = (before, after);
        }
        // A thin cascade leaves most workers at rest, which is what can fool a counting wave. Long
        // bursts fill bundles and backlogs.
        let (width, longest) =
            self.dice.pick(&[(1, 2), (1, 3), (2, 3), (2, 16), (30, 4), (30, 16)]);
        while self.script.tasks.len() < end && !self.open.is_empty() {
            while self.open.len() > width {
                self.open.swap_remove(self.dice.below(self.open.len()));
            }
            let task = self.open.swap_remove(self.dice.below(self.open.len()));
            let from = Party::Actor(self.script.tasks[task].to);
            let mut acts = Vec::new();
            if wide && self.dice.one_in(2) {
                acts.extend(self.spray(from));
            }
            if self.broadcasts > 0 && self.dice.one_in(6) {
                acts.extend(self.braid(from));
            }
            acts.extend(self.burst(from, longest));
            self.script.tasks[task].acts.extend(acts);
        }
    }

    fn anyone(&mut self) -> ActorId {
        self.dice.pick(&self.everyone)
    }

    fn members(&self, group: usize) -> Vec<ActorId> {
        self.script.layout.members(group, self.run).collect()
    }

    fn tasks(
        &mut self,
        from: Party,
        to: &[ActorId],
        priority: Priority,
        load: Load,
    ) -> Range<TaskId> {
        let first = self.script.tasks.len();
        for &to in to {
            let id = self.script.add(from, to, self.run);
            (self.script.tasks[id].priority, self.script.tasks[id].load) = (priority, load);
            self.open.push(id);
            self.script.runs[self.run].hosts.push(id);
        }
        first..self.script.tasks.len()
    }

    fn task(&mut self, from: Party, to: ActorId, priority: Priority) -> TaskId {
        let load = self.script.load(self.dice, 1);
        self.tasks(from, &[to], priority, load).start
    }

    /// Acts that mostly share a receiver and a priority, so that their order is promised.
    fn burst(&mut self, from: Party, longest: usize) -> Vec<Act> {
        let (mut to, mut priority) = (self.anyone(), self.script.priority(self.dice));
        let count = 1 + self.dice.below(longest);
        let act = |_| {
            if self.dice.one_in(longest.min(5)) {
                to = self.anyone();
            }
            if self.dice.one_in(5) {
                priority = self.script.priority(self.dice);
            }
            self.act(from, to, priority)
        };
        (0..count).map(act).collect()
    }

    /// A call and a broadcast, with a broadcast at another priority between them. Each may take its
    /// own way, and the first must still come before the last.
    fn braid(&mut self, from: Party) -> [Act; 3] {
        let (to, priority) = (self.anyone(), self.script.priority(self.dice));
        let (array, other) = (self.script.layout.actors[to].0, self.dice.pick(&[-2, 1]));
        [
            Act::Call(self.task(from, to, priority)),
            self.broadcast(from, array, Priority(other)),
            self.broadcast(from, array, priority),
        ]
    }

    fn broadcast(&mut self, from: Party, group: usize, priority: Priority) -> Act {
        let members = self.members(group);
        let load = self.script.load(self.dice, members.len());
        let gathers = matches!(from, Party::Driver(_)) && self.dice.one_in(3);
        Act::Broadcast { group, tasks: self.tasks(from, &members, priority, load), gathers }
    }

    /// Small calls to every rank, so that some are relayed, and then calls that may take any way.
    fn spray(&mut self, from: Party) -> Vec<Act> {
        let everyone = self.members(0);
        let priority = self.dice.pick(&[Priority::NORMAL, Priority::NORMAL, Priority(3)]);
        let tasks = self.tasks(from, &everyone, priority, Load::default());
        let mut acts: Vec<_> = tasks.map(Act::Call).collect();
        for _ in 0..100 {
            let to = self.dice.pick(&everyone[everyone.len() - 30..]);
            acts.push(Act::Call(self.task(from, to, priority)));
        }
        acts
    }

    fn act(&mut self, from: Party, to: ActorId, priority: Priority) -> Act {
        let (layout, roll) = (&self.script.layout, self.dice.below(16));
        let array = layout.actors[to].0;
        if roll < self.broadcasts {
            let group =
                if self.dice.one_in(2) { array } else { self.dice.below(layout.groups.len()) };
            return self.broadcast(from, group, priority);
        }
        let Party::Actor(sender) = from else {
            let task = self.task(from, to, priority);
            return if roll == 15 { Act::Ask(task) } else { Act::Call(task) };
        };
        match roll {
            _ if roll < self.broadcasts + self.timers => match delay(self.dice) {
                delay if self.dice.one_in(5) => Act::Cancel { delay },
                delay => Act::Timer { task: self.task(from, to, priority), delay },
            },
            13 => {
                let members = &self.members(array);
                let few = [to, self.dice.pick(members), self.dice.pick(members)];
                let to: Vec<_> =
                    (0..1 + self.dice.below(12)).map(|_| self.dice.pick(&few)).collect();
                Act::Each { array, tasks: self.tasks(from, &to, priority, Load::default()) }
            }
            14 | 15 => {
                let task = self.task(from, to, priority);
                self.script.tasks[task].reply = Some(self.task(Party::Actor(to), sender, priority));
                Act::Ask(task)
            }
            _ => Act::Call(self.task(from, to, priority)),
        }
    }
}
