//! The actor that follows a script.

use super::driver::Job;
use super::layout::ActorId;
use super::ledger::fault;
use super::payload::Payload;
use super::reductions::Audience;
use super::script::{Act, Party, Task, TaskId};
use imbrex::{Actor, Cx, Error, Flow, Handle, Kind, Port, Result, Site, Step, kind};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

const INPUT: Port<Note, u64> = Port::new("input");

#[derive(Serialize, Deserialize)]
pub(super) struct Player {
    key: [u8; 8],
    #[serde(skip)]
    job: Option<Arc<Job>>,
    me: ActorId,
    /// How many shares it has given to each channel.
    given: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    /// For a broadcast, the task of the group's first member.
    pub(super) task: TaskId,
    pub(super) group: Option<usize>,
    pub(super) payload: Payload,
}

/// Names the task that was asked.
#[derive(Serialize, Deserialize)]
pub(super) struct Answer(pub(super) TaskId, Option<Payload>);

#[derive(Serialize, Deserialize)]
struct Reduced {
    channel: usize,
    round: usize,
    bits: u64,
}

#[derive(Serialize, Deserialize)]
struct Cancelled;

/// One for each sender and priority.
fn slot(task: &Task) -> u64 {
    let Party::Actor(from) = task.from else { unreachable!("only actors send input") };
    (from as u64) << 8 | task.priority.0.clamp(-100, 100) as u8 as u64
}

impl Player {
    pub(super) fn kind(steps: bool) -> Kind<Self> {
        let kind = kind::<Self>("player", 1).portable().handles::<Note>().handles::<Answer>();
        let kind = kind.handles_each::<u64>().handles::<Reduced>().handles::<Cancelled>();
        if steps { kind.steps() } else { kind }
    }

    fn job(&self) -> Arc<Job> {
        self.job.clone().expect("`rebuild` runs before any task")
    }

    fn finish(&mut self, id: TaskId, payload: Option<&Payload>, cx: &Cx<Self>) -> Result<()> {
        let job = self.job();
        job.ledger().finish(&job.script, id, self.me, cx.now())?;
        let task = &job.script.tasks[id];
        if payload.is_some_and(|payload| !task.load.matches(payload)) {
            return Err(fault(&job.script, id, "came with a damaged payload"));
        }
        // The result of a reduction may come in an earlier run than it must.
        let placed = job.script.runs[task.run].ranks.get(&self.me);
        if task.from != Party::Runtime && placed.is_some_and(|&rank| rank != cx.rank()) {
            return Err(fault(&job.script, id, format!("was done on rank {}", cx.rank())));
        }
        task.acts.iter().try_for_each(|act| self.perform(act, cx))
    }

    fn perform(&mut self, act: &Act, cx: &Cx<Self>) -> Result<()> {
        let job = self.job();
        let tasks = &job.script.tasks;
        let at = |id: TaskId| cx.with_priority(tasks[id].priority);
        match *act {
            Act::Call(id) => at(id).call(job.addr(id), job.send(id..id + 1, None)),
            Act::Ask(id) => at(id).ask(job.addr(id), job.send(id..id + 1, None)),
            Act::Each { array, tasks: ref ids } => {
                ids.clone().for_each(|id| job.ledger().send_in_order(&job.script, id));
                let pairs = ids.clone().map(|id| (job.addr(id).index(), id as u64));
                at(ids.start).call_each(job.handles().arrays[array], pairs);
            }
            Act::Broadcast { group, tasks: ref ids, .. } => {
                let cx = cx.with_priority(job.priority(ids));
                cx.broadcast(job.handles().groups[group], job.send(ids.clone(), Some(group)));
            }
            Act::Timer { task, delay } => {
                job.ledger().expect(task, cx.now() + delay);
                at(task).call_after(delay, job.addr(task), job.note(task));
            }
            Act::Cancel { delay } => {
                let timer = cx.call_after(delay, cx.addr(), Cancelled);
                if !cx.cancel(timer) || cx.cancel(timer) {
                    return Err(Error::new("a timer could not be stopped exactly once"));
                }
            }
            Act::Input { task, step } => {
                job.ledger().expect(task, Duration::ZERO);
                at(task).send_at(
                    step as u64,
                    job.addr(task),
                    INPUT,
                    slot(&tasks[task]),
                    job.note(task),
                );
            }
            Act::Contribute { channel } => self.contribute(channel, cx),
            Act::Insert(actor) => cx.insert(job.addr_of(actor), job.init(actor)),
            Act::Remove(actor) => cx.remove(job.addr_of(actor)),
        }
        Ok(())
    }

    /// This actor's task, among those of a group's members that begin with `first`.
    fn task_among(&self, group: usize, first: TaskId) -> Result<TaskId> {
        let script = &self.job().script;
        let run = script.tasks.get(first).map_or(0, |task| task.run);
        let place = script.layout.members(group, run).position(|actor| actor == self.me);
        Ok(first + place.ok_or_else(|| Error::new(format!("it is no member of group {group}")))?)
    }

    fn contribute(&mut self, channel: usize, cx: &Cx<Self>) {
        let (job, round) = (self.job(), self.given[channel]);
        self.given[channel] += 1;
        let plan = &job.script.channels[channel];
        let (share, wrap) =
            (plan.share(self.me, round), move |bits| Reduced { channel, round, bits });
        match plan.is_float {
            true => cx.contribute(job.reduction(channel), f64::from_bits(share)),
            false => cx.contribute(job.reduction(channel), share),
        }
        if plan.audience == Audience::Handlers {
            let task = self.task_among(plan.group, plan.deliveries[round]);
            job.ledger().expect(task.expect("only members contribute"), Duration::ZERO);
            match plan.is_float {
                true => cx.on_reduced(job.reduction(channel), move |sum: f64| wrap(sum.to_bits())),
                false => cx.on_reduced(job.reduction(channel), wrap),
            }
        }
    }
}

impl Actor for Player {
    /// The job's key, the array, and the actor if the driver says which it is.
    type Init = ([u8; 8], usize, Option<ActorId>);

    fn new((key, array, told): Self::Init, site: &Site) -> Result<Self> {
        let job = Job::find(key);
        let me = job.script.layout.actor(array, site.index());
        if told.is_some_and(|told| told != me) {
            return Err(Error::new("it was built from another actor's `Init`"));
        }
        let (born, channels) = (job.script.layout.lives[me].start, job.script.channels.iter());
        let given = channels.map(|plan| plan.before.get(born).copied().unwrap_or(0)).collect();
        Ok(Self { key, job: Some(job), me, given })
    }

    fn rebuild(&mut self, site: &Site) -> Result<()> {
        let job = self.job.insert(Job::find(self.key));
        match job.script.layout.actors[self.me].1 == site.index() {
            true => Ok(()),
            false => Err(Error::new("it has the state of another actor")),
        }
    }
}

impl Handle<Note> for Player {
    type Reply = Answer;

    fn handle(&mut self, note: Note, cx: &Cx<Self>) -> Result<Answer> {
        let id = note.group.map_or(Ok(note.task), |group| self.task_among(group, note.task))?;
        self.finish(id, Some(&note.payload), cx)?;
        let reply = self.job().script.tasks[id].reply;
        Ok(Answer(id, reply.map(|reply| self.job().send(reply..reply + 1, None).payload)))
    }
}

impl Handle<Answer> for Player {
    type Reply = ();

    fn handle(&mut self, Answer(asked, payload): Answer, cx: &Cx<Self>) -> Result<()> {
        let unasked = || fault(&self.job().script, asked, "was answered, though nobody asked");
        let id = self.job().script.tasks[asked].reply.ok_or_else(unasked)?;
        self.finish(id, payload.as_ref(), cx)
    }
}

impl Handle<u64> for Player {
    type Reply = ();

    fn handle(&mut self, id: u64, cx: &Cx<Self>) -> Result<()> {
        self.finish(id as TaskId, None, cx)
    }
}

impl Handle<Reduced> for Player {
    type Reply = ();

    fn handle(&mut self, Reduced { channel, round, bits }: Reduced, cx: &Cx<Self>) -> Result<()> {
        self.job().check_result(channel, round, bits)?;
        let plan = &self.job().script.channels[channel];
        self.finish(self.task_among(plan.group, plan.deliveries[round])?, None, cx)
    }
}

impl Handle<Cancelled> for Player {
    type Reply = ();

    fn handle(&mut self, _: Cancelled, _: &Cx<Self>) -> Result<()> {
        Err(Error::new("a timer fired after it was stopped"))
    }
}

impl Step for Player {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let job = self.job();
        let (script, unplanned) = (&job.script, || Error::new("it has no such step"));
        let mut plans = script.steps[self.me].iter();
        let plan = plans.find(|plan| plan.number as u64 == cx.step()).ok_or_else(unplanned)?;
        job.ledger().begin_step(script, plan.task)?;
        plan.opening.iter().try_for_each(|act| self.perform(act, cx))?;
        if let Some(delay) = plan.sleep {
            job.ledger().expect(plan.task, cx.now() + delay);
            cx.sleep(delay).await;
        }
        for &id in &plan.inputs {
            let note = cx.recv(INPUT, slot(&script.tasks[id])).await?;
            if note.task != id {
                return Err(fault(script, note.task, format!("was read in place of input {id}")));
            }
            self.finish(id, Some(&note.payload), cx)?;
        }
        for &(channel, round) in &plan.results {
            let bits = match script.channels[channel].is_float {
                true => cx.reduced(job.reduction::<f64>(channel)).await?.to_bits(),
                false => cx.reduced(job.reduction(channel)).await?,
            };
            job.check_result(channel, round, bits)?;
        }
        self.finish(plan.task, None, cx).map(|()| plan.flow)
    }
}
