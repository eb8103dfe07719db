//! Plays a script by discrete events, with each worker choosing its next task as the runtime would.
//!
//! A worker takes mail in only between tasks. So once a task is chosen nothing can disturb it, and
//! it is played to its end, or to an input that has not come, in one go.

use imbrex_trace::Via;

use super::agenda::{Agenda, Event};
use super::network::Network;
use super::phases::{Moment, Phases, descent};
use super::ready::Ready;
use super::script::{BUNDLE_AGE, Kind, Script};
use super::setting::Setting;
use crate::analysis::Op;

/// A bundle of this many bytes leaves at once.
const FULL_BUNDLE: u64 = 16 << 10;

/// How long a job took, in nanoseconds.
#[derive(Debug)]
pub(super) struct Times {
    /// The work itself, without set-up.
    pub(super) work: f64,
    pub(super) total: f64,
    pub(super) runs: Vec<f64>,
}

impl Times {
    /// `acted` is from the first actor's task to the last.
    fn new(phases: &Phases, total: f64, acted: [f64; 2], when: impl Fn(Moment) -> f64) -> Self {
        let length = |&[begin, end]: &[Moment; 2]| (when(end) - when(begin)).max(0.0);
        let runs = phases.runs.iter().map(length).collect();
        let end = match phases.runs.last() {
            Some(run) => when(run[1]),
            None => phases.reply.map_or(0.0, &when).max(acted[1]),
        };
        Self { work: (end - phases.launch.map_or(acted[0], &when)).max(0.0), total, runs }
    }

    /// As the trace recorded them.
    pub(super) fn traced(script: &Script, phases: &Phases) -> Self {
        let (mut all, mut acted) = (NO_STRETCH, NO_STRETCH);
        for task in &script.tasks {
            widen(&mut all, task.begin as f64, task.end as f64);
            if task.actor.is_some() {
                widen(&mut acted, task.begin as f64, task.end as f64);
            }
        }
        Self::new(phases, all[1] - all[0], acted, |moment| moment.at as f64)
    }
}

const NO_STRETCH: [f64; 2] = [f64::INFINITY, 0.0];

fn widen(stretch: &mut [f64; 2], begin: f64, end: f64) {
    *stretch = [stretch[0].min(begin), stretch[1].max(end)];
}

#[derive(Default)]
struct Worker {
    ready: Ready,
    /// Whether a turn is on the agenda.
    awake: bool,
    mail: Vec<usize>,
    /// Without `remote-first`, messages wait here until their task ends.
    outbox: Vec<usize>,
    /// What `aggregate` holds back, its size, and since when.
    bundle: Vec<usize>,
    bundled_bytes: u64,
    bundled_since: f64,
    /// Whether the bundle holds an input, which does not wait for local work.
    is_awaited: bool,
    /// The cost of packets that the traced run paid and this one does not.
    refund: f64,
}

#[derive(Clone, Default)]
struct Progress {
    /// How many tasks or meetings it still follows.
    waits: u32,
    /// Its next operation, and the traced time that it has been played up to.
    op: usize,
    at: u64,
    /// The replayed time less the traced one, as of its last start.
    shift: f64,
    /// The task that began to wait for the same message before it.
    queued_behind: Option<u32>,
}

#[derive(Clone, Copy)]
enum Delivery {
    /// With the last task to wait for it.
    Awaited(Option<u32>),
    Come,
}

struct Replay<'a> {
    script: &'a Script,
    phases: &'a Phases,
    setting: &'a Setting,
    packet_cost: f64,
    descent: f64,
    agenda: Agenda,
    workers: Vec<Worker>,
    progress: Vec<Progress>,
    deliveries: Vec<Delivery>,
    /// Whether each actor has sent input to another rank since it last moved.
    boundary: Vec<bool>,
    /// For each meeting: how many tasks and messages it waits for, and when the last one ended.
    pending: Vec<(usize, f64)>,
    /// Relays whose messages have all come.
    relays: Vec<usize>,
    finished: usize,
    end: f64,
    /// From the first actor's task to the last.
    acted: [f64; 2],
}

/// Gives `None` if some tasks wait for each other. `packet_cost` is what a message costs its sender
/// for travelling outside a bundle.
pub(super) fn play(
    script: &Script,
    phases: &Phases,
    setting: &Setting,
    packet_cost: f64,
) -> Option<Times> {
    let progress = script.tasks.iter();
    let mut replay = Replay {
        script,
        phases,
        setting,
        packet_cost,
        descent: descent(setting, &script.ranks),
        agenda: Agenda::default(),
        workers: script.ranks.iter().map(|_| Worker::default()).collect(),
        progress: progress
            .map(|task| Progress { op: task.ops.start, at: task.from, ..Progress::default() })
            .collect(),
        deliveries: vec![Delivery::Awaited(None); script.messages.len()],
        boundary: vec![false; script.actors],
        pending: vec![(0, 0.0); phases.meetings.len() + 1],
        relays: Vec::new(),
        finished: 0,
        end: 0.0,
        acted: NO_STRETCH,
    };
    replay.begin();
    let mut network = Network::new(script, setting);
    while let Some((now, event)) = replay.agenda.pop() {
        match event {
            Event::Depart(message) => network.depart(message, now, &mut replay.agenda),
            Event::Leave { wire, forecast } => {
                network.leave(wire, forecast, now, &mut replay.agenda)
            }
            Event::Land(message) => replay.land(message, now),
            Event::Release(task) => replay.release(task, now),
            Event::Turn(worker) => replay.turn(worker, now),
        }
        replay.pass_on(now);
    }
    let when = |moment: Moment| moment.at as f64 + replay.progress[moment.task].shift;
    (replay.finished == script.tasks.len())
        .then(|| Times::new(phases, replay.end, replay.acted, when))
}

impl Replay<'_> {
    fn begin(&mut self) {
        let Self { script, phases, .. } = *self;
        let next = script.tasks.iter().filter_map(|task| task.next.as_ref());
        let resumes = phases.meetings.iter().flat_map(|meeting| &meeting.resumes);
        for &task in next.chain(resumes).chain(phases.followers.values().flatten()) {
            self.progress[task].waits += 1;
        }
        for task in 0..script.tasks.len() {
            self.pending[phases.meeting_of(script, task)].0 += 1;
        }
        for at in script.messages.iter().filter_map(|message| message.arrived) {
            self.pending[phases.meeting_after(at)].0 += 1;
        }
        for meeting in 0..phases.meetings.len() {
            self.pending[meeting].0 += 1;
            self.report(meeting, 0.0);
        }
        for task in 0..script.tasks.len() {
            if self.progress[task].waits == 0 {
                self.offer(task, 0.0);
            }
        }
        self.pass_on(0.0);
    }

    /// Tells a meeting that one thing which it waits for is over.
    fn report(&mut self, position: usize, now: f64) {
        let (left, last) = &mut self.pending[position];
        (*left, *last) = (*left - 1, last.max(now));
        if let Some(meeting) = self.phases.meetings.get(position).filter(|_| *left == 0) {
            let on_link = meeting.waves * 2.0 * self.descent + meeting.moving(self.setting);
            let over = *last + meeting.pause + on_link;
            for &task in &meeting.resumes {
                let is_root = self.script.tasks[task].worker == 0;
                let at = if is_root { over } else { over + self.descent };
                self.agenda.push(at, Event::Release(task));
            }
        }
    }

    fn release(&mut self, task: usize, now: f64) {
        self.progress[task].waits -= 1;
        if self.progress[task].waits == 0 {
            self.offer(task, now);
        }
    }

    /// Takes the inputs that `task` needs next. If one has not come, the task waits for it.
    fn has_inputs(&mut self, task: usize) -> bool {
        let (progress, end) = (&mut self.progress[task], self.script.tasks[task].ops.end);
        while let Some(&Op::Take(message)) = self.script.ops[..end].get(progress.op) {
            if let Delivery::Awaited(last) = &mut self.deliveries[message] {
                progress.queued_behind = last.replace(task as u32);
                return false;
            }
            progress.op += 1;
        }
        true
    }

    /// Queues a task that follows nothing more, if it has its inputs.
    fn offer(&mut self, position: usize, now: f64) {
        if !self.has_inputs(position) {
            return;
        }
        let (script, task) = (self.script, &self.script.tasks[position]);
        let (priority, remote) = match task.kind {
            Kind::Relay => return self.relays.push(position),
            Kind::Step => (0, task.actor.is_some_and(|actor| self.boundary[actor as usize])),
            Kind::Call => script.taken(task).next().map_or((0, false), |message| {
                let priority = if message.via == Via::Call { message.priority } else { 0 };
                (priority, script.is_remote(message))
            }),
            Kind::Timer | Kind::New | Kind::Progress => (i64::MIN, false),
            Kind::Driver | Kind::Collective => (i64::MAX, false),
        };
        let remote = remote && self.setting.policy.remote_first;
        self.workers[task.worker].ready.push(priority, remote, position);
        self.wake(task.worker, now);
    }

    fn wake(&mut self, worker: usize, now: f64) {
        if !std::mem::replace(&mut self.workers[worker].awake, true) {
            self.agenda.push(now, Event::Turn(worker));
        }
    }

    fn land(&mut self, position: usize, now: f64) {
        let message = &self.script.messages[position];
        self.workers[message.to].mail.push(position);
        self.wake(message.to, now);
        if let Some(at) = message.arrived {
            self.report(self.phases.meeting_after(at), now);
        }
    }

    fn take_in(&mut self, message: usize, now: f64) {
        let was = std::mem::replace(&mut self.deliveries[message], Delivery::Come);
        let Delivery::Awaited(Some(last)) = was else { return };
        if self.progress[last as usize].queued_behind.is_none() {
            return self.offer(last as usize, now);
        }
        let waiting = |&task: &u32| self.progress[task as usize].queued_behind;
        let all = Vec::from_iter(std::iter::successors(Some(last), waiting));
        all.into_iter().rev().for_each(|task| self.offer(task as usize, now));
    }

    /// Plays the relays that are due, which take no time and need no turn.
    fn pass_on(&mut self, now: f64) {
        while let Some(relay) = self.relays.pop() {
            let ops = &self.script.ops[self.progress[relay].op..self.script.tasks[relay].ops.end];
            for &op in ops {
                if let Op::Send(message) = op {
                    self.dispatch(message, now);
                }
            }
            self.finish(relay, now);
        }
    }

    fn turn(&mut self, worker: usize, mut now: f64) {
        let mut mail = std::mem::take(&mut self.workers[worker].mail);
        mail.drain(..).for_each(|message| self.take_in(message, now));
        self.workers[worker].mail = mail;
        self.pass_on(now);
        let tasks = &self.script.tasks;
        let mut chosen = self.workers[worker].ready.pop(|task| tasks[task].kind == Kind::Step);
        let Worker { ready, bundled_since, is_awaited, .. } = &self.workers[worker];
        let is_old = now >= bundled_since + BUNDLE_AGE as f64;
        if chosen.is_none() || is_old || (*is_awaited && !ready.gave_remote()) {
            self.send_bundle(worker, now);
        }
        if chosen.is_none() {
            self.workers[worker].awake = false;
            if !self.workers[worker].mail.is_empty() {
                self.wake(worker, now);
            }
            return;
        }
        while let Some(task) = chosen.take() {
            let began = now;
            let has_ended = self.execute(task, &mut now);
            if tasks[task].actor.is_some() {
                widen(&mut self.acted, began, now);
            }
            if !has_ended {
                break;
            }
            self.finish(task, now);
            match tasks[task].next {
                Some(next) if tasks[next].at_once && self.progress[next].waits == 1 => {
                    self.progress[next].waits = 0;
                    chosen = self.has_inputs(next).then_some(next);
                }
                Some(next) if tasks[next].worker == worker => self.release(next, now),
                Some(next) => {
                    // It has moved, so other neighbours may be the remote ones.
                    if let Some(actor) = tasks[next].actor {
                        self.boundary[actor as usize] = false;
                    }
                    self.agenda.push(now, Event::Release(next));
                }
                None => {}
            }
        }
        for message in std::mem::take(&mut self.workers[worker].outbox) {
            self.transmit(message, now);
        }
        self.agenda.push(now, Event::Turn(worker));
    }

    /// Plays a task, and says whether it reached its end.
    fn execute(&mut self, position: usize, now: &mut f64) -> bool {
        let (script, task) = (self.script, &self.script.tasks[position]);
        let policy = self.setting.policy;
        self.progress[position].shift = *now - self.progress[position].at as f64;
        while self.has_inputs(position) {
            let progress = &mut self.progress[position];
            let sent = match script.ops[..task.ops.end].get(progress.op) {
                Some(&Op::Send(message)) => Some(message),
                _ => None,
            };
            let until = sent.map_or(task.end, |message| script.messages[message].sent);
            let until = until.min(task.end).max(progress.at);
            let (length, worker) = ((until - progress.at) as f64, &mut self.workers[task.worker]);
            // The cost is an estimate, so it never cancels more than half of what was measured.
            let refund = worker.refund.min(length / 2.0);
            worker.refund -= refund;
            *now += length - refund;
            (progress.at, progress.op) = (until, progress.op + 1);
            let Some(sent) = sent else { return true };
            let message = &script.messages[sent];
            if !script.is_remote(message) {
                self.dispatch(sent, *now);
                self.pass_on(*now);
                continue;
            }
            if let (Some(actor), Via::Input) = (task.actor, message.via) {
                self.boundary[actor as usize] = true;
            }
            match (message.in_burst, script.traced.policy.aggregate, policy.aggregate) {
                (true, true, false) => *now += self.packet_cost,
                (true, false, true) => worker.refund += self.packet_cost,
                _ => {}
            }
            if message.priority == i64::MIN {
                self.dispatch(sent, *now);
            } else if policy.remote_first || task.actor.is_none() {
                self.transmit(sent, *now);
            } else {
                worker.outbox.push(sent);
            }
        }
        false
    }

    /// Sends a data message to another rank, alone or in a bundle.
    fn transmit(&mut self, position: usize, now: f64) {
        let message = &self.script.messages[position];
        let worker = &mut self.workers[message.from];
        if !self.setting.policy.aggregate || message.priority < 0 {
            return self.dispatch(position, now);
        }
        if worker.bundle.is_empty() {
            worker.bundled_since = now;
        }
        worker.bundle.push(position);
        worker.is_awaited |= message.via == Via::Input && self.setting.policy.remote_first;
        worker.bundled_bytes = worker.bundled_bytes.saturating_add(message.bytes);
        let is_old = now >= worker.bundled_since + BUNDLE_AGE as f64;
        if !message.in_burst || worker.bundled_bytes >= FULL_BUNDLE || is_old {
            self.send_bundle(message.from, now);
        }
    }

    fn send_bundle(&mut self, worker: usize, now: f64) {
        let worker = &mut self.workers[worker];
        (worker.bundled_bytes, worker.is_awaited) = (0, false);
        worker.bundle.drain(..).for_each(|message| self.agenda.push(now, Event::Depart(message)));
    }

    fn dispatch(&mut self, position: usize, now: f64) {
        let message = &self.script.messages[position];
        if self.script.is_remote(message) {
            self.agenda.push(now, Event::Depart(position));
        } else if message.arrived.is_some() || message.from != message.to {
            self.agenda.push(now + message.flight, Event::Land(position));
        } else {
            self.take_in(position, now);
        }
    }

    fn finish(&mut self, task: usize, now: f64) {
        (self.finished, self.end) = (self.finished + 1, self.end.max(now));
        self.report(self.phases.meeting_of(self.script, task), now);
        let rank = |task: usize| self.script.ranks[self.script.tasks[task].worker];
        for &follower in self.phases.followers.get(&task).into_iter().flatten() {
            let delay = if rank(follower) == rank(task) { 0.0 } else { self.descent };
            self.agenda.push(now + delay, Event::Release(follower));
        }
    }
}
