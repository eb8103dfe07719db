//! The driver's part: what its collective calls wait for, and which stretch is the work itself.

use rustc_hash::FxHashMap;

use super::script::{Kind, Move, Script};
use super::setting::Setting;
use crate::analysis::Op;

pub(super) struct Phases {
    /// The collective calls, in order.
    pub(super) meetings: Vec<Meeting>,
    /// The tasks that follow a task for no recorded reason.
    pub(super) followers: FxHashMap<usize, Vec<usize>>,
    /// When the driver set the first actor going after set-up.
    pub(super) launch: Option<Moment>,
    /// When it had its reply from the last actor to run, if it waited for one.
    pub(super) reply: Option<Moment>,
    /// The beginning and the end of each run.
    pub(super) runs: Vec<[Moment; 2]>,
    /// How far apart two ranks' clocks may be.
    clock_error: u64,
}

/// One collective call.
pub(super) struct Meeting {
    /// Each driver's task after it.
    pub(super) resumes: Vec<usize>,
    /// How many waves pass down the tree and up again after the last work.
    pub(super) waves: f64,
    /// The nanoseconds that it took beyond those waves and its moves.
    pub(super) pause: f64,
    /// The actors that moved in it.
    moves: Vec<Move>,
    /// When the first driver went on.
    ended: u64,
}

/// A traced time, tied to a task that waits for nothing between its beginning and then.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub(super) task: usize,
    pub(super) at: u64,
}

impl Meeting {
    /// The nanoseconds that its moves spend on the link: the latency, and the time that the busiest
    /// node takes to send.
    pub(super) fn moving(&self, Setting { link, .. }: &Setting) -> f64 {
        let mut sent = FxHashMap::<u32, f64>::default();
        for one in
            self.moves.iter().filter(|one| link.node(one.from_rank) != link.node(one.to_rank))
        {
            *sent.entry(link.node(one.from_rank)).or_insert(link.latency()) +=
                link.transfer(one.bytes);
        }
        sent.into_values().fold(0.0, f64::max)
    }
}

impl Phases {
    pub(super) fn new(script: &Script, clock_error: u64) -> Self {
        let (meetings, followers, launch, reply, runs) = Default::default();
        let mut phases = Self { meetings, followers, launch, reply, runs, clock_error };
        let mut calls = vec![0; script.ranks.len()];
        let mut drivers = FxHashMap::<u32, Vec<usize>>::default();
        for (position, task) in script.tasks.iter().enumerate() {
            if matches!(task.kind, Kind::Driver | Kind::Collective) {
                drivers.entry(script.ranks[task.worker]).or_default().push(position);
            }
            if task.kind == Kind::Collective {
                if calls[task.worker] == phases.meetings.len() {
                    let (resumes, moves, ended) = (Vec::new(), Vec::new(), task.begin);
                    phases.meetings.push(Meeting { resumes, waves: 1.0, pause: 0.0, moves, ended });
                }
                let meeting = &mut phases.meetings[calls[task.worker]];
                meeting.resumes.push(position);
                meeting.ended = meeting.ended.min(task.begin);
                calls[task.worker] += 1;
            }
        }
        for &one in &script.moves {
            let position = phases.meeting_after(one.at);
            if let Some(meeting) = phases.meetings.get_mut(position) {
                meeting.moves.push(one);
            }
        }
        phases.find_followers(script, &drivers);
        phases.find_work(script, drivers.get(&0).map_or(&[], Vec::as_slice));
        phases.time_pauses(script);
        phases
    }

    /// The position of the meeting that waits for what happened `at` a traced time. It is past the
    /// last if none does.
    pub(super) fn meeting_after(&self, at: u64) -> usize {
        self.meetings.partition_point(|meeting| meeting.ended < at.saturating_add(self.clock_error))
    }

    /// The meeting that waits for a task. A driver's own task never counts for the call before it.
    pub(super) fn meeting_of(&self, script: &Script, task: usize) -> usize {
        let task = &script.tasks[task];
        self.meeting_after(task.end.max(task.begin.saturating_add(1)))
    }

    fn find_followers(&mut self, script: &Script, drivers: &FxHashMap<u32, Vec<usize>>) {
        // Whether its actor's last task was on the same worker.
        let mut stays = vec![false; script.tasks.len()];
        for task in script.tasks.iter().filter(|task| task.actor.is_some()) {
            if let Some(next) = task.next {
                stays[next] = script.tasks[next].worker == task.worker;
            }
        }
        for (position, task) in script.tasks.iter().enumerate() {
            // A message to another worker came along in an inbox, and did not set the actor going.
            if stays[position] || script.taken(task).any(|message| message.to == task.worker) {
                continue;
            }
            let leader = match task.kind {
                Kind::Driver | Kind::Collective => None,
                Kind::Progress | Kind::Relay => position
                    .checked_sub(1)
                    .filter(|&before| script.tasks[before].worker == task.worker),
                _ => drivers
                    .get(&script.ranks[task.worker])
                    .or(drivers.get(&0))
                    .and_then(|own| latest(script, own, task.begin)),
            };
            if let Some(leader) = leader {
                self.followers.entry(leader).or_default().push(position);
            }
        }
    }

    /// A run is a collective call in which actors ran and none were built.
    fn find_work(&mut self, script: &Script, driver: &[usize]) {
        let tasks = &script.tasks;
        let begins = |wanted: &dyn Fn(usize) -> bool| {
            let all = (0..tasks.len()).filter(|&task| wanted(task));
            let mut all = Vec::from_iter(all.map(|task| (tasks[task].begin, task)));
            all.sort();
            all
        };
        let acted = begins(&|task| tasks[task].actor.is_some());
        let built = begins(&|task| tasks[task].kind == Kind::New);
        let before = |all: &[(u64, usize)], at: u64| all.partition_point(|one| one.0 < at);
        // A driver sets work going with its first send.
        let launch = |task: usize| {
            let sent = script.ops[tasks[task].ops.clone()].iter().find_map(|op| match *op {
                Op::Send(message) => Some(script.messages[message].sent),
                Op::Take(_) => None,
            });
            Moment { task, at: sent.unwrap_or(tasks[task].end) }
        };
        for meeting in &mut self.meetings {
            let task = meeting.resumes[0];
            let Ok(place @ 1..) = driver.binary_search(&task) else { continue };
            let (since, at) = (tasks[driver[place - 1]].begin, tasks[task].begin);
            let any = |all: &[(u64, usize)]| before(all, since) < before(all, at);
            if any(&acted) && !any(&built) {
                meeting.waves = 2.0;
                self.runs.push([launch(driver[place - 1]), Moment { task, at }]);
            }
        }
        let first_end = self.runs.first().map_or(u64::MAX, |run| run[1].at);
        let set_up = built[..before(&built, first_end)].last().map_or(0, |new| new.0);
        let first = acted.get(before(&acted, set_up)).or(acted.first());
        self.launch = first.and_then(|first| latest(script, driver, first.0)).map(launch);
        let last = acted.iter().map(|&(_, task)| tasks[task].end).max();
        let mut later = driver.iter().map(|&task| Moment { task, at: tasks[task].begin });
        let reply = later.find(|moment| Some(moment.at) >= last);
        self.reply = reply.filter(|moment| tasks[moment.task].kind == Kind::Driver);
    }

    fn time_pauses(&mut self, script: &Script) {
        let mut quiet_since = vec![None; self.meetings.len() + 1];
        let ends = (0..script.tasks.len())
            .map(|task| (self.meeting_of(script, task), script.tasks[task].end));
        let arrivals = script.messages.iter().filter_map(|message| message.arrived);
        for (meeting, at) in ends.chain(arrivals.map(|at| (self.meeting_after(at), at))) {
            quiet_since[meeting] = quiet_since[meeting].max(Some(at));
        }
        let wave = 2.0 * descent(&script.traced, &script.ranks);
        for (meeting, since) in self.meetings.iter_mut().zip(quiet_since) {
            let took = since.map_or(0, |since| meeting.ended.saturating_sub(since));
            let on_link = meeting.waves * wave + meeting.moving(&script.traced);
            meeting.pause = (took as f64 - on_link).max(0.0);
        }
    }
}

/// The last of a driver's tasks to have begun by a traced time.
fn latest(script: &Script, driver: &[usize], at: u64) -> Option<usize> {
    driver[..driver.partition_point(|&task| script.tasks[task].begin <= at)].last().copied()
}

/// The nanoseconds that a wave takes down the runtime's 4-nomial tree of ranks.
pub(super) fn descent(setting: &Setting, ranks: &[u32]) -> f64 {
    let hops = ranks.iter().map(|&(mut rank)| {
        let mut hops = 0u32;
        while rank > 0 {
            let parent = rank & !(3 << (rank.trailing_zeros() & !1));
            let (from, to) = (setting.link.node(parent), setting.link.node(rank));
            setting.topology.route(from, to, |_| hops += 1);
            rank = parent;
        }
        hops
    });
    f64::from(hops.max().unwrap_or(0)) * setting.link.latency()
}
