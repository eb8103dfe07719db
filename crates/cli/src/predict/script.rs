//! What a trace says must happen, apart from when: each task's length, sends and needs.
//!
//! Nothing here depends on the setting that is predicted, so one script serves many replays.

use std::ops::Range;

use imbrex_trace::{Actor, Cause, Chore, Record, Track, Via};
use rustc_hash::FxHashMap;

use super::setting::Setting;
use crate::analysis::{Graph, Op, Stretches, chores};
use crate::read::Trace;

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
    pub(super) fn new(trace: &Trace, traced: Setting) -> Option<Self> {
        let mut graph = Some(Graph::new(trace)).filter(|graph| graph.whole)?;
        let ranks = trace.tracks.iter().map(|track| track.rank).collect();
        let (ops, (tasks, messages, moves)) = (std::mem::take(&mut graph.ops), Default::default());
        let mut script =
            Self { traced, ranks, tasks, messages, ops, moves, actors: 0, least_flight: 0.0 };
        script.add_messages(&graph)?;
        let (mut actors, mut flights) = (FxHashMap::default(), Flights::default());
        for (worker, track) in trace.tracks.iter().enumerate() {
            (track.worker as usize == worker).then_some(())?;
            script.add_tasks(&graph, worker, track, &mut actors);
            script.add_moves(track)?;
            script.time_flights(&graph, track, &mut flights)?;
        }
        script.actors = actors.len();
        script.assign_flights(flights);
        script.chain(&graph);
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

    fn add_messages(&mut self, graph: &Graph) -> Option<()> {
        let mut bursts = FxHashMap::<(usize, u32), (u64, u32)>::default();
        for message in &graph.messages {
            let (from, to, sent, arrived) =
                (message.from, message.to?, message.sent, message.arrived);
            let (via, bytes, priority) = (message.via, message.bytes, message.priority);
            let in_burst = message.remote && bytes <= SMALL && priority >= 0 && {
                let (last, count) = bursts.entry((from, self.ranks[to])).or_default();
                *count = if sent.saturating_sub(*last) < BUNDLE_AGE { *count + 1 } else { 1 };
                *last = sent;
                *count > LONE
            };
            let flight = 0.0;
            let message =
                Message { from, to, sent, arrived, via, bytes, priority, flight, in_burst };
            self.messages.push(message);
        }
        Some(())
    }

    fn add_moves(&mut self, track: &Track) -> Option<()> {
        for record in &track.records {
            if let Record::Move { at, to, bytes, .. } = *record {
                let to_rank = *self.ranks.get(to as usize)?;
                self.moves.push(Move { at, from_rank: track.rank, to_rank, bytes });
            }
        }
        Some(())
    }

    /// Adds the next worker's tasks, at the positions that they have in `graph`.
    fn add_tasks(
        &mut self,
        graph: &Graph,
        worker: usize,
        track: &Track,
        actors: &mut FxHashMap<Actor, u32>,
    ) {
        let mut idle = Vec::from_iter(track.records.iter().filter_map(|record| match *record {
            Record::Idle { begin, end } => Some((begin, end)),
            _ => None,
        }));
        // The collective call around a chore pays for it, so the next task must not.
        idle.extend(Chore::ALL.into_iter().flat_map(|chore| chores(track, chore)));
        idle.sort_unstable();
        let rearranging = Stretches::union(chores(track, Chore::Rearrange).collect());
        let (mut idle, mut free_since) = (idle.into_iter().peekable(), None);
        for task in graph.tasks[self.tasks.len()..].iter().take_while(|task| task.track == worker) {
            let name = track.names.get(task.name as usize).map(String::as_str);
            let mut kind = match (task.cause, task.actor) {
                (Cause::Relay, _) => Kind::Relay,
                (Cause::Driver, _) if name == Some("progress") => Kind::Progress,
                (Cause::Driver, _) => Kind::Driver,
                (Cause::Collective, _) => Kind::Collective,
                (Cause::Timer, _) => Kind::Timer,
                (_, None) => Kind::New,
                (Cause::Call, _) => Kind::Call,
                (Cause::Step, _) => Kind::Step,
            };
            let (mut begin, mut end) = (task.begin, task.end);
            // Building actors that come at a sync is paid for with that chore, and is no set-up.
            if kind == Kind::New
                && let Some((opened, _)) = rearranging.before(end).filter(|chore| end <= chore.1)
            {
                (kind, begin, end) = (Kind::Relay, opened, opened);
            }
            let (mut from, mut rested) = (begin, false);
            if kind != Kind::Relay {
                let free = free_since.unwrap_or(begin);
                let (mut overhead, mut counted) = (begin.saturating_sub(free), free);
                while let Some(rest) = idle.next_if(|rest| rest.0 < begin) {
                    let length = rest.1.min(begin).saturating_sub(rest.0.max(counted));
                    (overhead, rested) = (overhead.saturating_sub(length), true);
                    counted = counted.max(rest.1);
                }
                if kind != Kind::Collective {
                    // A task inside another has been paid for.
                    from = (begin - overhead).max(free).min(end);
                }
                free_since = Some(free.max(end));
            }
            let actor = task.actor.filter(|_| kind != Kind::Relay).map(|actor| {
                let unused = actors.len() as u32;
                *actors.entry(actor).or_insert(unused)
            });
            let (ops, next, at_once) = (task.ops.clone(), None, false);
            self.tasks.push(Task {
                worker,
                kind,
                actor,
                from,
                begin,
                end,
                ops,
                next,
                at_once,
                rested,
            });
        }
    }

    /// Notes how much longer than the traced link's own time each flight was.
    fn time_flights(&self, graph: &Graph, track: &Track, flights: &mut Flights) -> Option<()> {
        let (mut busy_until, mut idle_until) = (0, 0);
        for record in &track.records {
            match *record {
                Record::Task { end, cause, .. } if cause != Cause::Relay => busy_until = end,
                Record::Idle { end, .. } => idle_until = end,
                Record::Arrive { at, message } => {
                    let message = &self.messages[graph.find(message)?];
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
    fn chain(&mut self, graph: &Graph) {
        // Whether each task is the poll that opens a step.
        let mut opens = vec![false; self.tasks.len()];
        // The latest of the driver's tasks on this worker, and of its or any actor's.
        let (mut driver, mut holder) = (None, None);
        for position in 0..self.tasks.len() {
            let task = &self.tasks[position];
            let is_here = |&other: &usize| self.tasks[other].worker == task.worker;
            let before = match (task.actor, task.kind) {
                (Some(_), _) => graph.tasks[position].after_on_actor,
                (_, Kind::Driver | Kind::Collective | Kind::Progress) => {
                    driver.replace(position).filter(is_here)
                }
                _ => continue,
            };
            let held = holder.replace(position) == before;
            let Some(before) = before else { continue };
            let goes_on = task.kind == Kind::Step && is_here(&before) && !opens[before];
            let same_step = self.tasks[before].kind == Kind::Step
                && graph.tasks[before].step == graph.tasks[position].step;
            let takes = self.taken(task).next().is_some();
            opens[position] = goes_on && !same_step && !takes && held && !task.rested;
            self.tasks[position].at_once = opens[position] || (goes_on && same_step && takes);
            self.tasks[before].next = Some(position);
        }
    }
}

/// For each class of message: the quickest flight, and those that found their worker idle.
type Flights = FxHashMap<(bool, u32), (f64, Vec<f64>)>;
