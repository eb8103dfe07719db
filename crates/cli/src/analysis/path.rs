//! The critical path: the chain of work and waiting that set the run's length.
//!
//! The walk starts at the task that ended last. From each task it goes to whatever let that task
//! begin last: a message, the same actor's previous task, or the task that held the worker.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use imbrex_trace::{Cause, Via};
use rustc_hash::FxHashMap;

use super::graph::{Graph, Message};
use super::share;

/// What a stretch of the path went on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spent {
    /// Running a task.
    Compute,
    /// A message or a collective on its way.
    Transit,
    /// A task that could run had not begun.
    Queueing,
    /// A timer was not yet due.
    Timer,
    /// A wait for a message that the trace lacks.
    Unrecorded,
    /// The runtime moved, saved or restored actors.
    Sync,
}

impl Spent {
    pub(crate) const ALL: [Self; 6] =
        [Self::Compute, Self::Transit, Self::Queueing, Self::Timer, Self::Unrecorded, Self::Sync];

    pub(crate) fn label(self) -> &'static str {
        ["compute", "transit", "queueing", "timers", "unrecorded", "sync"][self as usize]
    }
}

pub(crate) struct Leg {
    pub(crate) begin: u64,
    pub(crate) end: u64,
    pub(crate) spent: Spent,
    /// The task that ran, or that was waiting.
    pub(crate) task: usize,
}

#[derive(Default)]
pub(crate) struct Path {
    /// In order of time, with no gaps.
    pub(crate) legs: Vec<Leg>,
    /// The part of the transit that messages between ranks took.
    pub(crate) between_ranks: u64,
    /// The earliest moment that the legs reach.
    cursor: u64,
}

/// One thing that a task had to wait for.
struct Need<'a> {
    /// When it was met.
    met: u64,
    /// The task that met it, and when that task had done its part.
    task: Option<usize>,
    left: u64,
    message: Option<&'a Message>,
    collective: bool,
}

/// The tasks that collectives and the driver's orders wait for, in order of ending.
struct Endings {
    all: Vec<usize>,
    driver: Vec<usize>,
}

impl Path {
    pub(super) fn new(graph: &Graph) -> Self {
        let mut all: Vec<usize> = (0..graph.tasks.len()).collect();
        all.sort_by_key(|&task| graph.tasks[task].end);
        let drives =
            |&task: &usize| matches!(graph.tasks[task].cause, Cause::Driver | Cause::Collective);
        let endings = Endings { driver: all.iter().copied().filter(drives).collect(), all };
        let mut next = ended_by(graph, &endings.all, graph.horizon).next();
        let mut path = Self { cursor: next.map_or(0, |t| graph.tasks[t].end), ..Self::default() };
        // Clocks that disagree can close a loop, so no task is entered twice.
        let mut seen = vec![false; graph.tasks.len()];
        while let Some(task) = next {
            seen[task] = true;
            path.back_to(graph, graph.tasks[task].begin, Spent::Compute, task);
            let Some(need) = last_need(graph, &endings, task, &seen) else { break };
            let blind = graph.tasks[task].blind;
            path.back_to(
                graph,
                need.met,
                if blind { Spent::Unrecorded } else { Spent::Queueing },
                task,
            );
            match need.message {
                Some(message) if message.via == Via::Timer => {
                    path.back_to(graph, need.left, Spent::Timer, task);
                }
                message => {
                    let flown = path.back_to(graph, need.left, Spent::Transit, task);
                    path.between_ranks += message.filter(|m| m.remote).map_or(0, |_| flown);
                }
            }
            next = need.task;
        }
        path.legs.reverse();
        path
    }

    /// Extends the path back to `begin`, and says how much of that went on `spent`. The part of a
    /// wait in which the runtime was at its chores goes to [`Spent::Sync`].
    fn back_to(&mut self, graph: &Graph, begin: u64, spent: Spent, task: usize) -> u64 {
        let mut total = 0;
        while begin < self.cursor {
            let end = self.cursor;
            let chore = graph.any_chore.before(end).filter(|_| spent != Spent::Compute);
            let (from, kind) = match chore {
                Some((from, to)) if to >= end => (from, Spent::Sync),
                Some((_, to)) => (to, spent),
                None => (begin, spent),
            };
            self.cursor = from.max(begin);
            self.legs.push(Leg { begin: self.cursor, end, spent: kind, task });
            total += if kind == spent { end - self.cursor } else { 0 };
        }
        total
    }

    pub(crate) fn length(&self) -> u64 {
        self.legs.last().map_or(0, |leg| leg.end - self.cursor)
    }

    pub(crate) fn time(&self, spent: Spent) -> u64 {
        self.legs.iter().filter(|leg| leg.spent == spent).map(|leg| leg.end - leg.begin).sum()
    }

    pub(crate) fn share(&self, spent: Spent) -> f64 {
        share(self.time(spent) as f64, self.length() as f64)
    }

    /// Who computed on the path, most first: one of their tasks, their time, and the tracks on which
    /// they spent it. Tasks that have no actor go by their cause.
    pub(crate) fn actors(&self, graph: &Graph) -> Vec<(usize, u64, BTreeSet<usize>)> {
        let mut totals = FxHashMap::default();
        for leg in self.legs.iter().filter(|leg| leg.spent == Spent::Compute) {
            let task = &graph.tasks[leg.task];
            let who = task.actor.ok_or(task.cause.label());
            let (_, time, tracks) = totals.entry(who).or_insert((leg.task, 0, BTreeSet::new()));
            *time += leg.end - leg.begin;
            tracks.insert(task.track);
        }
        let mut totals: Vec<_> = totals.into_values().collect();
        totals.sort_by_key(|&(task, time, _)| (Reverse(time), task));
        totals
    }
}

/// Those of `tasks` that ended by `moment`, latest first.
fn ended_by(graph: &Graph, tasks: &[usize], moment: u64) -> impl Iterator<Item = usize> {
    tasks[..tasks.partition_point(|&task| graph.tasks[task].end <= moment)].iter().rev().copied()
}

fn last_need<'a>(
    graph: &'a Graph,
    endings: &Endings,
    at: usize,
    seen: &[bool],
) -> Option<Need<'a>> {
    let task = &graph.tasks[at];
    let after = |other: usize| {
        let end = graph.tasks[other].end;
        Need { met: end, task: Some(other), left: end, message: None, collective: false }
    };
    let latest = |tasks| ended_by(graph, tasks, task.begin).find(|&other| other != at).map(after);
    // The trace holds neither a collective's waves nor the order that starts the steps.
    let unrecorded = match task.cause {
        Cause::Collective => latest(&endings.all).map(|need| Need { collective: true, ..need }),
        Cause::Step if !task.blind && graph.taken(at).next().is_none() => latest(&endings.driver),
        _ => None,
    };
    let messages = graph.taken(at).map(|message| Need {
        met: message.landed.unwrap_or(message.sent),
        task: message.sender,
        left: message.sent,
        message: Some(message),
        collective: false,
    });
    // Of equals the last wins: a message that a busy worker took in late did not hold it up.
    let need = messages
        .chain(task.after_on_actor.map(after))
        .chain(task.after_on_worker.map(after))
        .chain(unrecorded)
        .filter(|need| need.task.is_none_or(|task| !seen[task]))
        .max_by_key(|need| need.met.min(task.begin))?;
    Some(if need.collective { Need { met: task.begin, ..need } } else { need })
}
