//! What has really happened. It lies outside the runtime, so it sees a late task as late.

use super::layout::ActorId;
use super::script::{Party, Script, TaskId};
use imbrex::{Error, Priority, Result};
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unsent,
    /// Its place among the calls of its sender, receiver and priority is promised.
    InLine,
    /// It may come from this time on, in any order.
    Due(Duration),
    Done,
}

pub(super) struct Ledger {
    states: Vec<State>,
    lines: BTreeMap<(Party, ActorId, Priority), VecDeque<TaskId>>,
    /// Each driver's calls at the normal priority that a `start` must follow, by receiver and run.
    before_start: BTreeMap<(ActorId, usize), Vec<TaskId>>,
    pub(super) history: Vec<TaskId>,
}

pub(super) fn fault(script: &Script, id: TaskId, what: impl std::fmt::Display) -> Error {
    let task = &script.tasks[id];
    Error::new(format!(
        "task {id} (from {:?} to actor {}, run {}, {:?}, {} bytes) {what}",
        task.from, task.to, task.run, task.priority, task.load.len
    ))
}

impl Ledger {
    pub(super) fn new(script: &Script) -> Self {
        let (lines, before_start, history) = Default::default();
        Self { states: vec![State::Unsent; script.tasks.len()], lines, before_start, history }
    }

    pub(super) fn send_in_order(&mut self, script: &Script, id: TaskId) {
        let task = &script.tasks[id];
        self.states[id] = State::InLine;
        self.lines.entry((task.from, task.to, task.priority)).or_default().push_back(id);
    }

    pub(super) fn expect(&mut self, id: TaskId, not_before: Duration) {
        self.states[id] = State::Due(not_before);
    }

    pub(super) fn finish(
        &mut self,
        script: &Script,
        id: TaskId,
        by: ActorId,
        now: Duration,
    ) -> Result<()> {
        let (task, fail) = (&script.tasks[id], |what: String| Err(fault(script, id, what)));
        self.history.push(id);
        match std::mem::replace(&mut self.states[id], State::Done) {
            _ if by != task.to => fail(format!("reached actor {by}")),
            State::Unsent => fail("came before its cause".into()),
            State::Done => fail("came twice".into()),
            State::Due(time) if now < time => fail(format!("came at {now:?}, before {time:?}")),
            State::Due(_) => Ok(()),
            State::InLine => {
                let line = self.lines.entry((task.from, task.to, task.priority)).or_default();
                match line.pop_front() {
                    Some(first) if first != id => fail(format!("overtook task {first}")),
                    _ => Ok(()),
                }
            }
        }
    }

    /// The driver of `rank` is about to start the time loops.
    pub(super) fn start(&mut self, rank: usize, run: usize) {
        for (&(from, to, priority), line) in &self.lines {
            if from == Party::Driver(rank) && priority == Priority::NORMAL {
                self.before_start.entry((to, run)).or_default().extend(line);
            }
        }
    }

    pub(super) fn begin_step(&mut self, script: &Script, id: TaskId) -> Result<()> {
        let task = &script.tasks[id];
        if self.states[id] != State::Unsent {
            return Err(fault(script, id, "is a step that began twice"));
        }
        self.expect(id, Duration::ZERO);
        let earlier = self.before_start.remove(&(task.to, task.run)).unwrap_or_default();
        let late = earlier.into_iter().find(|&call| self.states[call] != State::Done);
        late.map_or(Ok(()), |call| Err(fault(script, call, "was overtaken by `start`")))
    }

    pub(super) fn end_run(&self, script: &Script, run: usize) -> Result<()> {
        let is_owed = |&id: &TaskId| script.tasks[id].run <= run && self.states[id] != State::Done;
        let owed = (0..self.states.len()).find(is_owed);
        owed.map_or(Ok(()), |id| Err(fault(script, id, "was not done when `run` returned")))
    }
}
