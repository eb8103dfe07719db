//! The task graph: tasks, the messages between them, and when each message could first be used.
//!
//! A full or cut-off trace names tasks and messages that it does not hold. Such links are `None`.
//! The report and the prediction both stand on this graph.

use std::collections::BTreeMap;
use std::ops::Range;

use imbrex_trace::{Actor, Cause, Chore, MessageId, Record, Track, Via};
use rustc_hash::FxHashMap;

use super::{Stretches, median};
use crate::read::Trace;

pub(crate) struct Graph {
    /// Track after track, each in order of beginning.
    pub(crate) tasks: Vec<Task>,
    pub(crate) messages: Vec<Message>,
    /// One for each of the trace's tracks.
    pub(crate) workers: Vec<Worker>,
    /// The first and the last moment in the trace.
    pub(crate) begin: u64,
    pub(crate) end: u64,
    /// The last moment up to which no worker lacks records.
    pub(crate) horizon: u64,
    /// When any worker was at each of [`Chore::ALL`], and at any of them.
    pub(crate) chores: [Stretches; 3],
    pub(crate) any_chore: Stretches,
    /// Task after task, each in program order.
    pub(crate) ops: Vec<Op>,
    /// Whether every task, message and worker that a send or a take names is there, and only once.
    pub(crate) whole: bool,
    by_id: FxHashMap<MessageId, usize>,
}

/// What a task does with a position in [`Graph::messages`].
#[derive(Clone, Copy)]
pub(crate) enum Op {
    Send(usize),
    Take(usize),
}

pub(crate) struct Task {
    pub(crate) track: usize,
    pub(crate) begin: u64,
    pub(crate) end: u64,
    pub(crate) cause: Cause,
    pub(crate) name: u32,
    pub(crate) actor: Option<Actor>,
    pub(crate) step: u64,
    /// The task that held the worker before this one. Relays hold nothing.
    pub(crate) after_on_worker: Option<usize>,
    /// The same actor's task before this one.
    pub(crate) after_on_actor: Option<usize>,
    /// Positions in [`Graph::ops`].
    pub(crate) ops: Range<usize>,
    /// Whether it took a message that the trace lacks.
    pub(crate) blind: bool,
    number: u32,
}

pub(crate) struct Message {
    /// The task that sent it.
    pub(crate) sender: Option<usize>,
    /// The tracks at its two ends.
    pub(crate) from: usize,
    pub(crate) to: Option<usize>,
    pub(crate) sent: u64,
    /// When its worker took it in, unless it never left that worker or never came.
    pub(crate) arrived: Option<u64>,
    /// When it reached its worker, which may be before a busy worker took it in.
    pub(crate) landed: Option<u64>,
    pub(crate) bytes: u64,
    pub(crate) via: Via,
    pub(crate) priority: i64,
    /// Whether it went to another rank.
    pub(crate) remote: bool,
}

pub(crate) struct Worker {
    /// When it ran tasks.
    pub(crate) busy: Stretches,
    /// The moment up to which its records are whole.
    pub(crate) until: u64,
    idle: Stretches,
}

impl Graph {
    pub(crate) fn new(trace: &Trace) -> Self {
        let records = trace.tracks.iter().flat_map(|track| &track.records).filter_map(stretch);
        let foreign = trace.foreign.threads.iter().flat_map(|thread| &thread.slices);
        let (begin, last) = records
            .chain(foreign.map(|&(begin, end, _)| (begin, end)))
            .reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)))
            .unwrap_or_default();
        let end = trace.tracks.iter().map(|track| track.ended).fold(last, u64::max);
        let (tasks, messages, workers, ops, by_id) = Default::default();
        let all = |chore| trace.tracks.iter().flat_map(move |track| chores(track, chore));
        let chores = Chore::ALL.map(|chore| Stretches::union(all(chore).collect()));
        let any_chore = Stretches::union(chores.iter().flat_map(Stretches::iter).collect());
        let mut graph = Self {
            tasks,
            messages,
            workers,
            ops,
            by_id,
            whole: true,
            begin,
            end,
            horizon: end,
            chores,
            any_chore,
        };
        for (position, track) in trace.tracks.iter().enumerate() {
            graph.add_worker(position, track, trace.partial.contains(&track.worker));
        }
        graph.chain_actors();
        graph.link(&trace.tracks);
        graph.land();
        graph
    }

    /// The messages that `task` took.
    pub(crate) fn taken(&self, task: usize) -> impl Iterator<Item = &Message> {
        self.ops[self.tasks[task].ops.clone()].iter().filter_map(|op| match *op {
            Op::Take(message) => Some(&self.messages[message]),
            Op::Send(_) => None,
        })
    }

    /// A message's position.
    pub(crate) fn find(&self, message: MessageId) -> Option<usize> {
        self.by_id.get(&message).copied()
    }

    fn add_worker(&mut self, position: usize, track: &Track, partial: bool) {
        let first = self.tasks.len();
        let (mut idle, mut last) = (Vec::new(), self.begin);
        for record in &track.records {
            last = stretch(record).map_or(last, |(_, end)| last.max(end));
            match *record {
                Record::Task { task, begin, end, cause, name, actor, step } => {
                    self.tasks.push(Task {
                        track: position,
                        begin,
                        end,
                        cause,
                        name,
                        actor,
                        step,
                        after_on_worker: None,
                        after_on_actor: None,
                        ops: 0..0,
                        blind: false,
                        number: task,
                    });
                }
                Record::Idle { begin, end } => idle.push((begin, end)),
                _ => {}
            }
        }
        let tasks = &mut self.tasks[first..];
        tasks.sort_by_key(|task| (task.begin, task.number));
        let mut holder = None;
        for (offset, task) in tasks.iter_mut().enumerate() {
            task.after_on_worker = holder;
            if task.cause != Cause::Relay {
                holder = Some(first + offset);
            }
        }
        let until = match track.full_at {
            _ if partial => last,
            Some(full) => full.clamp(last, self.end),
            None => self.end,
        };
        if until > self.begin {
            self.horizon = self.horizon.min(until);
        }
        let busy = Stretches::union(tasks.iter().map(|task| (task.begin, task.end)).collect());
        self.workers.push(Worker { busy, until, idle: Stretches::union(idle) });
    }

    /// Goes by time, not by track, as an actor may move.
    fn chain_actors(&mut self) {
        let mut order: Vec<usize> = (0..self.tasks.len()).collect();
        order.sort_by_key(|&task| self.tasks[task].begin);
        let mut latest = FxHashMap::default();
        for position in order {
            let task = &mut self.tasks[position];
            if let Some(actor) = task.actor.filter(|_| task.cause != Cause::Relay) {
                task.after_on_actor = latest.insert(actor, position);
            }
        }
    }

    fn link(&mut self, tracks: &[Track]) {
        let tasks = self.tasks.iter().enumerate();
        let tasks: FxHashMap<_, _> = tasks.map(|(at, t)| ((t.track, t.number), at)).collect();
        let records = || {
            let tracks = tracks.iter().enumerate();
            tracks.flat_map(|(at, track)| track.records.iter().map(move |record| (at, *record)))
        };
        for (from, record) in records() {
            if let Record::Send { task, at, number, to, via, bytes, priority } = record {
                let to = tracks.binary_search_by_key(&to, |track| track.worker).ok();
                let sender = tasks.get(&(from, task)).copied();
                let id = MessageId { worker: tracks[from].worker, number };
                let is_new = self.by_id.insert(id, self.messages.len()).is_none();
                self.whole &= is_new && to.is_some() && sender.is_some();
                self.messages.push(Message {
                    sender,
                    from,
                    to,
                    sent: at,
                    arrived: None,
                    landed: None,
                    bytes,
                    via,
                    priority,
                    remote: to.map_or(bytes > 0, |to| tracks[to].rank != tracks[from].rank),
                });
            }
        }
        let (mut ops, mut sent) = (Vec::new(), 0);
        for (track, record) in records() {
            match record {
                Record::Send { .. } => {
                    ops.extend(self.messages[sent].sender.map(|task| (task, Op::Send(sent))));
                    sent += 1;
                }
                Record::Arrive { at, message } => {
                    if let Some(position) = self.find(message) {
                        let message = &mut self.messages[position];
                        (message.arrived, message.landed) = (Some(at), Some(at));
                    }
                }
                Record::Take { task, message } => {
                    match (tasks.get(&(track, task)), self.find(message)) {
                        (Some(&task), Some(message)) => ops.push((task, Op::Take(message))),
                        (Some(&task), None) => (self.tasks[task].blind, self.whole) = (true, false),
                        (None, _) => self.whole = false,
                    }
                }
                _ => {}
            }
        }
        // The sort is stable, so a task's sends and takes stay in program order.
        ops.sort_by_key(|&(task, _)| task);
        for run in ops.chunk_by(|a, b| a.0 == b.0) {
            self.tasks[run[0].0].ops = self.ops.len()..self.ops.len() + run.len();
            self.ops.extend(run.iter().map(|&(_, op)| op));
        }
    }

    /// Moves late arrivals back to when the messages most likely landed.
    ///
    /// An idle worker notices a message at once, which gives true flight times. A message that
    /// found its worker busy is given the median of those for the nearest size. It landed no
    /// sooner than the worker was last idle, and no later than the task that hid it ended.
    fn land(&mut self) {
        let class = |message: &Message| (message.remote, message.bytes.max(1).ilog2());
        let mut prompt = BTreeMap::<_, Vec<u64>>::new();
        let mut late = Vec::new();
        for (position, message) in self.messages.iter().enumerate() {
            let (Some(to), Some(arrived)) = (message.to, message.landed) else { continue };
            let worker = &self.workers[to];
            let (idle_from, idle_to) = worker.idle.before(arrived).unwrap_or_default();
            match worker.busy.before(arrived) {
                Some((_, busy_to)) if busy_to > idle_from => {
                    late.push((position, idle_to, busy_to.min(arrived)));
                }
                _ if message.via == Via::Timer => {}
                _ => {
                    let flight = arrived.saturating_sub(message.sent);
                    prompt.entry(class(message)).or_default().push(flight);
                }
            }
        }
        let typical: Vec<_> =
            prompt.into_iter().map(|(class, mut flights)| (class, median(&mut flights))).collect();
        for (position, earliest, latest) in late {
            let message = &mut self.messages[position];
            let (remote, size) = class(message);
            let flight = typical
                .iter()
                .filter(|(class, _)| class.0 == remote && message.via != Via::Timer)
                .min_by_key(|(class, _)| class.1.abs_diff(size))
                .and_then(|&(_, flight)| flight);
            let guess = flight.map_or(latest, |flight| message.sent.saturating_add(flight));
            // One that was sent after that task ended was not kept waiting by it.
            if message.sent <= latest {
                message.landed = Some(guess.max(earliest).min(latest));
            }
        }
    }
}

/// When one worker was at `chore`.
pub(crate) fn chores(track: &Track, chore: Chore) -> impl Iterator<Item = (u64, u64)> {
    let wanted = track.names.iter().position(|name| name == chore.label());
    track.records.iter().filter_map(move |record| match *record {
        Record::Span { name, begin, end, actor: None } if Some(name as usize) == wanted => {
            Some((begin, end))
        }
        _ => None,
    })
}

fn stretch(record: &Record) -> Option<(u64, u64)> {
    match *record {
        Record::Task { begin, end, .. }
        | Record::Idle { begin, end }
        | Record::Team { begin, end, .. }
        | Record::Device { begin, end, .. }
        | Record::Span { begin, end, .. } => Some((begin, end)),
        Record::Send { at, .. }
        | Record::Arrive { at, .. }
        | Record::Layout { at, .. }
        | Record::Move { at, .. }
        | Record::Load { at, .. } => Some((at, at)),
        Record::Take { .. } => None,
    }
}
