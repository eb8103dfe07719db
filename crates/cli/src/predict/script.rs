//! What a trace says must happen, apart from when: each task's length, sends and needs.
//!
//! Nothing here depends on the setting that is predicted, so one script serves many replays.

use std::ops::Range;

use imbrex_trace::{Actor, Cause, Chore, MessageId, Record, Track, Via};
use rustc_hash::FxHashMap;

use super::setting::Setting;
use crate::analysis::{Stretches, chores};

/// The limits of the `aggregate` policy: the largest message that it takes, how long a bundle
/// stays open in nanoseconds, and how many messages go alone after a quiet time.
const SMALL: u64 = 1 << 10;
pub(super) const BUNDLE_AGE: u64 = 100_000;
const LONE: u32 = 2;

pub(super) struct Script {
    /// The setting of the traced run.
    pub(super) traced: Setting,
    /// Each worker's rank.
    pub(super) ranks: Vec<u32>,
    /// Worker after worker, each in order of beginning.
    pub(super) tasks: Vec<Task>,
    pub(super) messages: Vec<Message>,
    pub(super) ops: Vec<Op>,
    pub(super) moves: Vec<Move>,
    pub(super) actors: usize,
    /// The least that the machine's own transport added to a flight between ranks.
    pub(super) least_flight: f64,
}

pub(super) struct Task {
    pub(super) worker: usize,
    pub(super) kind: Kind,
    pub(super) actor: Option<u32>,
    /// When the worker would have turned to it, had all its time since the last task that was not
    /// idle come just before `begin`.
    pub(super) from: u64,
    pub(super) begin: u64,
    pub(super) end: u64,
    /// Positions in [`Script::ops`].
    pub(super) ops: Range<usize>,
    /// The next task of the same actor or driver.
    pub(super) next: Option<usize>,
    /// Whether it follows its actor's last task without giving way, if its inputs have come.
    pub(super) at_once: bool,
    step: u64,
    /// Whether the worker was idle just before it.
    rested: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Kind {
    Call,
    Step,
    Timer,
    #[default]
    Relay,
    /// Builds a worker's part of an array.
    New,
    /// The callback of `run_with`.
    Progress,
    Driver,
    Collective,
}

/// What a task does with a position in [`Script::messages`].
#[derive(Clone, Copy)]
pub(super) enum Op {
    Send(usize),
    Take(usize),
}

pub(super) struct Message {
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) sent: u64,
    /// When its worker took it in, unless it never left that worker or never came.
    pub(super) arrived: Option<u64>,
    pub(super) via: Via,
    pub(super) bytes: u64,
    pub(super) priority: i64,
    /// The nanoseconds that it takes with no emulated link. For a timer, its delay.
    pub(super) flight: f64,
    /// Whether it is in a burst that `aggregate` bundles.
    pub(super) in_burst: bool,
}

/// An actor's move between two ranks, or within one.
#[derive(Clone, Copy)]
pub(super) struct Move {
    pub(super) at: u64,
    pub(super) from_rank: u32,
    pub(super) to_rank: u32,
    pub(super) bytes: u64,
}

impl Script {
    /// Gives `None` if records name tasks, messages or workers that are not there.
    pub(super) fn new(tracks: &[Track], traced: Setting) -> Option<Self> {
        let ranks = tracks.iter().map(|track| track.rank).collect();
        let (tasks, messages, ops, moves) = Default::default();
        let mut script =
            Self { traced, ranks, tasks, messages, ops, moves, actors: 0, least_flight: 0.0 };
        let mut firsts = vec![0];
        for (worker, track) in tracks.iter().enumerate() {
            script.add_messages(worker, track)?;
            firsts.push(script.messages.len());
        }
        let find = |MessageId { worker, number }| {
            let message = firsts.get(worker as usize)? + number as usize;
            (message < *firsts.get(worker as usize + 1)?).then_some(message)
        };
        let (mut actors, mut flights) = (FxHashMap::default(), Flights::default());
        for (worker, track) in tracks.iter().enumerate() {
            script.add_tasks(worker, track, &mut actors, find)?;
            script.time_flights(track, &mut flights, find)?;
        }
        script.actors = actors.len();
        script.assign_flights(flights);
        script.chain();
        Some(script)
    }

    pub(super) fn is_remote(&self, message: &Message) -> bool {
        self.ranks[message.from] != self.ranks[message.to]
    }

    /// The messages that `task` takes.
    pub(super) fn taken(&self, task: &Task) -> impl Iterator<Item = &Message> {
        self.ops[task.ops.clone()].iter().filter_map(|op| match *op {
            Op::Take(message) => Some(&self.messages[message]),
            Op::Send(_) => None,
        })
    }

    fn add_messages(&mut self, from: usize, track: &Track) -> Option<()> {
        (track.worker as usize == from).then_some(())?;
        let first = self.messages.len();
        let mut bursts = FxHashMap::<u32, (u64, u32)>::default();
        for record in &track.records {
            let Record::Send { at: sent, number, to, via, bytes, priority, .. } = *record else {
                continue;
            };
            (first + number as usize == self.messages.len()).then_some(())?;
            let (to, rank) = (to as usize, *self.ranks.get(to as usize)?);
            let in_burst = rank != track.rank && bytes <= SMALL && priority >= 0 && {
                let (last, count) = bursts.entry(rank).or_default();
                *count = if sent.saturating_sub(*last) < BUNDLE_AGE { *count + 1 } else { 1 };
                *last = sent;
                *count > LONE
            };
            let (arrived, flight) = (None, 0.0);
            let message =
                Message { from, to, sent, arrived, via, bytes, priority, flight, in_burst };
            self.messages.push(message);
        }
        Some(())
    }

    fn add_tasks(
        &mut self,
        worker: usize,
        track: &Track,
        actors: &mut FxHashMap<Actor, u32>,
        find: impl Fn(MessageId) -> Option<usize>,
    ) -> Option<()> {
        let (mut tasks, mut ops, mut idle) = (Vec::new(), Vec::new(), Vec::new());
        for record in &track.records {
            match *record {
                Record::Task { task, begin, end, cause, name, actor, step } => {
                    let name = track.names.get(name as usize).map(String::as_str);
                    let kind = match (cause, actor) {
                        (Cause::Relay, _) => Kind::Relay,
                        (Cause::Driver, _) if name == Some("progress") => Kind::Progress,
                        (Cause::Driver, _) => Kind::Driver,
                        (Cause::Collective, _) => Kind::Collective,
                        (Cause::Timer, _) => Kind::Timer,
                        (_, None) => Kind::New,
                        (Cause::Call, _) => Kind::Call,
                        (Cause::Step, _) => Kind::Step,
                    };
                    let actor = actor.filter(|_| kind != Kind::Relay).map(|actor| {
                        let unused = actors.len() as u32;
                        *actors.entry(actor).or_insert(unused)
                    });
                    let (from, end, ops) = (begin, end.max(begin), 0..0);
                    let (next, at_once, rested) = Default::default();
                    tasks.push((
                        task,
                        Task {
                            worker,
                            kind,
                            actor,
                            from,
                            begin,
                            end,
                            ops,
                            next,
                            at_once,
                            step,
                            rested,
                        },
                    ));
                }
                Record::Send { task, number, .. } => {
                    ops.push((task, Op::Send(find(MessageId { worker: track.worker, number })?)));
                }
                Record::Take { task, message } => ops.push((task, Op::Take(find(message)?))),
                Record::Idle { begin, end } => idle.push((begin, end)),
                Record::Move { at, to, bytes, .. } => {
                    let to_rank = *self.ranks.get(to as usize)?;
                    self.moves.push(Move { at, from_rank: track.rank, to_rank, bytes });
                }
                _ => {}
            }
        }
        // The sorts are stable, so a task's sends and takes stay in program order.
        tasks.sort_by_key(|&(number, _)| number);
        ops.sort_by_key(|&(task, _)| task);
        // The collective call around a chore pays for it, so the next task must not.
        idle.extend(Chore::ALL.into_iter().flat_map(|chore| chores(track, chore)));
        idle.sort_unstable();
        let rearranging = Stretches::union(chores(track, Chore::Rearrange).collect());
        let (mut ops, mut idle) = (ops.into_iter().peekable(), idle.into_iter().peekable());
        let mut free_since = None;
        for (number, mut task) in tasks {
            let first = self.ops.len();
            self.ops.extend(std::iter::from_fn(|| Some(ops.next_if(|op| op.0 == number)?.1)));
            task.ops = first..self.ops.len();
            // Building actors that come at a sync is a part of that chore, and is no set-up.
            let in_chore = || rearranging.before(task.end).is_some_and(|(_, end)| task.end <= end);
            if task.kind == Kind::New && task.ops.is_empty() && in_chore() {
                continue;
            }
            if task.kind != Kind::Relay {
                let free = free_since.unwrap_or(task.begin);
                let mut counted = free;
                let mut overhead = task.begin.saturating_sub(free);
                while let Some((begin, end)) = idle.next_if(|idle| idle.0 < task.begin) {
                    let length = end.min(task.begin).saturating_sub(begin.max(counted));
                    counted = counted.max(end);
                    (overhead, task.rested) = (overhead.saturating_sub(length), true);
                }
                // A task inside another has been paid for.
                task.from = (task.begin - overhead).max(free).min(task.end);
                if task.kind == Kind::Collective {
                    task.from = task.begin;
                }
                free_since = Some(free.max(task.end));
            }
            self.tasks.push(task);
        }
        ops.peek().is_none().then_some(())
    }

    /// Notes arrivals, and how much longer than the traced link's own time each flight was.
    fn time_flights(
        &mut self,
        track: &Track,
        flights: &mut Flights,
        find: impl Fn(MessageId) -> Option<usize>,
    ) -> Option<()> {
        let (mut busy_until, mut idle_until) = (0, 0);
        for record in &track.records {
            match *record {
                Record::Task { end, cause, .. } if cause != Cause::Relay => busy_until = end,
                Record::Idle { end, .. } => idle_until = end,
                Record::Arrive { at, message } => {
                    let position = find(message)?;
                    self.messages[position].arrived = Some(at);
                    let message = &self.messages[position];
                    let link = &self.traced.link;
                    let [from, to] = [message.from, message.to].map(|w| link.node(self.ranks[w]));
                    let stated = if from == to {
                        0.0
                    } else {
                        link.latency() + link.transfer(message.bytes)
                    };
                    // What follows an idle time counts as the next task's overhead.
                    let found_idle =
                        idle_until > message.sent && !(idle_until..=at).contains(&busy_until);
                    let landed = if found_idle { at.min(idle_until) } else { at };
                    let excess = (landed.saturating_sub(message.sent) as f64 - stated).max(0.0);
                    if message.via != Via::Timer {
                        let class = flights.entry(self.class(message));
                        let (least, prompt) = class.or_insert((excess, Vec::new()));
                        *least = least.min(excess);
                        prompt.extend(found_idle.then_some(excess));
                    }
                }
                _ => {}
            }
        }
        Some(())
    }

    fn class(&self, message: &Message) -> (bool, u32) {
        (self.is_remote(message), message.bytes.max(1).ilog2())
    }

    /// Gives each message the median flight of those of its size that found their worker idle. A
    /// few slow ones may be all that did, so it is held to a multiple of the quickest.
    fn assign_flights(&mut self, flights: Flights) {
        let typical = flights.into_iter().filter(|(_, (_, prompt))| !prompt.is_empty());
        let typical: FxHashMap<_, _> = typical
            .map(|(class, (least, mut prompt))| {
                let middle = prompt.len() / 2;
                (class, prompt.select_nth_unstable_by(middle, f64::total_cmp).1.min(4.0 * least))
            })
            .collect();
        let remote = typical.iter().filter(|(class, _)| class.0);
        self.least_flight = remote.map(|(_, &flight)| flight).reduce(f64::min).unwrap_or(0.0);
        for position in 0..self.messages.len() {
            let message = &self.messages[position];
            self.messages[position].flight = match message.via {
                Via::Timer => message.arrived.unwrap_or(0).saturating_sub(message.sent) as f64,
                _ => typical.get(&self.class(message)).copied().unwrap_or(0.0),
            };
        }
    }

    /// Joins each actor's tasks and each driver's, and undoes the cuts that late inputs made.
    fn chain(&mut self) {
        let mut order: Vec<usize> = (0..self.tasks.len()).collect();
        order.sort_by_key(|&task| self.tasks[task].begin);
        // The latest task of each actor, and whether it was the poll that opens a step.
        let mut latest = vec![None::<(usize, bool)>; self.actors + self.ranks.len()];
        let mut holders = vec![None; self.ranks.len()];
        for position in order {
            let task = &self.tasks[position];
            let owner = match (task.actor, task.kind) {
                (Some(actor), _) => actor as usize,
                (_, Kind::Driver | Kind::Collective | Kind::Progress) => self.actors + task.worker,
                _ => continue,
            };
            let holder = holders[task.worker].replace(owner);
            let mut opens = false;
            if let Some((before, opened)) = latest[owner] {
                let last = &self.tasks[before];
                let goes_on = task.kind == Kind::Step && !opened && last.worker == task.worker;
                let same_step = last.kind == Kind::Step && last.step == task.step;
                let takes = self.taken(task).next().is_some();
                opens = goes_on && !same_step && !takes && holder == Some(owner) && !task.rested;
                self.tasks[position].at_once = opens || (goes_on && same_step && takes);
                self.tasks[before].next = Some(position);
            }
            latest[owner] = Some((position, opens));
        }
    }
}

/// For each class of message: the quickest flight, and those that found their worker idle.
type Flights = FxHashMap<(bool, u32), (f64, Vec<f64>)>;
