//! The driver that follows a script, and what it shares with its actors.

use super::actor::{Note, Player};
use super::layout::ActorId;
use super::ledger::{Ledger, fault};
use super::pauses::Pause;
use super::payload::Load;
use super::script::{Act, Run, Script, TaskId};
use imbrex::{
    Actor, Addr, Array, Builder, Error, Op, Priority, Reduce, Result, Runtime, Subset, Sum,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use tempfile::TempDir;

const PROBLEM: &str = "a random program";

/// An `Init` is serialised, so it carries a key to this. Keys have one length, or the tests that
/// ran before would change the sizes of messages.
static JOBS: Mutex<BTreeMap<[u8; 8], Arc<Job>>> = Mutex::new(BTreeMap::new());
static KEYS: AtomicU64 = AtomicU64::new(0);

pub(super) struct Job {
    key: [u8; 8],
    pub(super) script: Script,
    ledger: Mutex<Ledger>,
    handles: OnceLock<Handles>,
    folder: OnceLock<TempDir>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Handles {
    pub(super) arrays: Vec<Array<Player>>,
    pub(super) groups: Vec<Subset<Player>>,
}

/// Returns the tasks in the order in which they were done.
pub(super) fn run(
    script: Script,
    seed: u64,
    adjust: impl Fn(Builder) -> Builder,
) -> Result<Vec<TaskId>> {
    let key = KEYS.fetch_add(1, Ordering::Relaxed).to_le_bytes();
    let (ledger, (handles, folder)) = (Mutex::new(Ledger::new(&script)), Default::default());
    let job = Arc::new(Job { key, script, ledger, handles, folder });
    JOBS.lock().unwrap().insert(key, job.clone());
    let outcome = job.script.layout.jobs.iter().try_for_each(|(runs, machine)| {
        let kind = Player::kind(!job.script.steps.is_empty());
        let builder = adjust(machine.builder(seed)).register(kind);
        match job.script.layout.spmd {
            true => builder.spmd(|rt| job.drive(runs.clone(), rt)).map(drop),
            false => builder.drive(|rt| job.drive(runs.clone(), rt)).map(drop),
        }
    });
    JOBS.lock().unwrap().remove(&key);
    outcome.map(|()| std::mem::take(&mut job.ledger().history))
}

impl Job {
    pub(super) fn find(key: [u8; 8]) -> Arc<Self> {
        JOBS.lock().unwrap()[&key].clone()
    }

    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap()
    }

    pub(super) fn handles(&self) -> &Handles {
        self.handles.get().expect("the arrays exist before any task")
    }

    /// Where a task is done.
    pub(super) fn addr(&self, task: TaskId) -> Addr<Player> {
        self.addr_of(self.script.tasks[task].to)
    }

    pub(super) fn addr_of(&self, actor: ActorId) -> Addr<Player> {
        let (array, index) = self.script.layout.actors[actor];
        self.handles().arrays[array].at(index)
    }

    pub(super) fn init(&self, actor: ActorId) -> <Player as Actor>::Init {
        (self.key, self.script.layout.actors[actor].0, Some(actor))
    }

    /// In memory if there is such a place, since checkpoints wait for the disk.
    fn folder(&self) -> &TempDir {
        let make = || tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        self.folder.get_or_init(make)
    }

    pub(super) fn priority(&self, tasks: &Range<TaskId>) -> Priority {
        tasks.clone().next().map_or(Priority::NORMAL, |id| self.script.tasks[id].priority)
    }

    pub(super) fn note(&self, task: TaskId) -> Note {
        Note { task, group: None, payload: self.script.tasks[task].load.make() }
    }

    /// Puts the tasks in line, and makes the one message that causes them.
    pub(super) fn send(&self, tasks: Range<TaskId>, group: Option<usize>) -> Note {
        let mut ledger = self.ledger();
        tasks.clone().for_each(|id| ledger.send_in_order(&self.script, id));
        let load = tasks.clone().next().map_or(Load::default(), |id| self.script.tasks[id].load);
        Note { task: tasks.start, group, payload: load.make() }
    }

    pub(super) fn reduction<T>(&self, channel: usize) -> Reduce<T, Sum>
    where
        Sum: Op<T>,
    {
        let plan = &self.script.channels[channel];
        match plan.group < self.script.layout.arrays.len() {
            true => plan.reduction(),
            false => plan.reduction().over(self.handles().groups[plan.group]),
        }
    }

    pub(super) fn check_result(&self, channel: usize, round: usize, bits: u64) -> Result<()> {
        match self.script.channels[channel].results[round] {
            right if right == bits => Ok(()),
            right => Err(Error::new(format!(
                "round {round} of channel {channel} has the bits {bits:x}, and not {right:x}"
            ))),
        }
    }

    fn spawn(&self, rt: &Runtime) -> Result<Handles> {
        let layout = &self.script.layout;
        let spawn = |array: usize| {
            let (name, shape) = (format!("array {array}"), layout.shape(array));
            match (array + layout.actors.len()) % 2 {
                0 => rt.spawn(&name, shape, (self.key, array, None)),
                _ => rt.spawn_with(&name, shape, |at| {
                    (self.key, array, Some(layout.actor(array, at)))
                }),
            }
        };
        let arrays = (0..layout.arrays.len()).map(spawn).collect::<Result<Vec<_>>>()?;
        let mut groups: Vec<_> = arrays.iter().map(|&array| Subset::from(array)).collect();
        for group in &layout.groups[arrays.len()..] {
            let indices = group.members.iter().rev().map(|&actor| layout.actors[actor].1);
            groups.push(rt.subset(arrays[group.array], indices)?);
        }
        Ok(Handles { arrays, groups })
    }

    fn begin(&self, first_run: usize, rt: &Runtime) -> Result<()> {
        if first_run == 0 {
            let handles = self.spawn(rt)?;
            self.handles.get_or_init(|| handles);
            let lives = &self.script.layout.lives;
            let removes = (0..lives.len()).filter(|&actor| lives[actor].start > 0).collect();
            return self.rearrange(&Pause { removes, ..Pause::default() }, rt);
        }
        let restored = rt.restore::<(usize, Handles)>(self.folder(), PROBLEM)?;
        match restored.map(|restored| restored.state) {
            Some((run, handles)) if run == first_run && handles == *self.handles() => Ok(()),
            _ => Err(Error::new(format!("the driver's state before run {first_run} is lost"))),
        }
    }

    fn drive(&self, runs: Range<usize>, rt: &Runtime) -> Result<()> {
        self.begin(runs.start, rt)?;
        let saves = self.script.runs[runs.clone()].iter().any(|run| run.pause.saves);
        let saves = saves.then(|| rt.checkpoints(self.folder(), PROBLEM)).transpose()?;
        for number in runs {
            let run = &self.script.runs[number];
            self.take_run(number, rt)?;
            self.rearrange(&run.pause, rt)?;
            if let Some(saves) = saves.as_ref().filter(|_| run.pause.saves) {
                saves.save(&(number + 1, self.handles()))?;
            }
        }
        Ok(())
    }

    fn take_run(&self, number: usize, rt: &Runtime) -> Result<()> {
        let run = &self.script.runs[number];
        let (part, starts) = (&run.parts[rt.rank()], run.limit.is_none());
        part.before_start.iter().try_for_each(|act| self.perform(act, rt))?;
        self.ledger().start(rt.rank(), number);
        if starts {
            rt.start()?;
        }
        part.after_start.iter().try_for_each(|act| self.perform(act, rt))?;
        if starts && run.reads_early {
            self.read_results(run, rt)?;
        }
        let flow = run.limit.map_or_else(|| rt.run(), |step| rt.run_to(step))?;
        // Nothing has run since `run` returned, so no straggler can have landed.
        self.ledger().end_run(&self.script, number)?;
        if flow != run.flow {
            return Err(Error::new(format!("run {number} ended with {flow:?}")));
        }
        if starts && run.reads_early { Ok(()) } else { self.read_results(run, rt) }
    }

    /// Under `spmd`, each driver names some of the actors.
    fn rearrange(&self, pause: &Pause, rt: &Runtime) -> Result<()> {
        let layout = &self.script.layout;
        let drivers = if layout.spmd { rt.ranks() } else { 1 };
        let index = |actor: ActorId| layout.actors[actor].1;
        let arrays = || self.handles().arrays.iter().copied().zip(&layout.arrays);
        let own = |all: &[ActorId], among: &Range<ActorId>| {
            let named = all.iter().copied().filter(|actor| among.contains(actor));
            let own = named.clone().filter(|actor| actor % drivers == rt.rank());
            (named.count() > 0).then(|| own.collect::<Vec<_>>().into_iter())
        };
        for (array, placed) in arrays() {
            if let Some(actors) = own(&pause.removes, &placed.actors) {
                rt.remove(array, actors.map(index))?;
            }
            if let Some(actors) = own(&pause.inserts, &placed.actors) {
                let items = actors.map(|actor| (index(actor), self.init(actor)));
                match pause.inserts_on {
                    Some(rank) => rt.insert_on(rank, array, items)?,
                    None => rt.insert(array, items)?,
                }
            }
        }
        if pause.balances {
            rt.balance()?;
        }
        let movers: Vec<_> = pause.moves.keys().copied().collect();
        for (array, placed) in arrays() {
            if let Some(actors) = own(&movers, &placed.actors) {
                rt.migrate(array, actors.map(|actor| (index(actor), pause.moves[&actor])))?;
            }
        }
        Ok(())
    }

    fn perform(&self, act: &Act, rt: &Runtime) -> Result<()> {
        let (tasks, group, waits) = match *act {
            Act::Call(id) => (id..id + 1, None, false),
            Act::Ask(id) => (id..id + 1, None, true),
            Act::Broadcast { group, ref tasks, gathers } => (tasks.clone(), Some(group), gathers),
            _ => unreachable!("a driver cannot {act:?}"),
        };
        let (rt, note) = (rt.with_priority(self.priority(&tasks)), self.send(tasks.clone(), group));
        let answers = match (group.map(|group| self.handles().groups[group]), waits) {
            (None, false) => return rt.call(self.addr(tasks.start), note),
            (Some(group), false) => return rt.broadcast(group, note),
            (None, true) => vec![rt.ask(self.addr(tasks.start), note)?],
            (Some(group), true) => rt.gather(group, note)?,
        };
        match answers.iter().map(|answer| answer.0).eq(tasks.clone()) {
            true => Ok(()),
            false => Err(fault(&self.script, tasks.start, "and its fellows got wrong answers")),
        }
    }

    fn read_results(&self, run: &Run, rt: &Runtime) -> Result<()> {
        run.results.iter().try_for_each(|&(channel, round)| {
            let plan = &self.script.channels[channel];
            let group = self.handles().groups[plan.group];
            let bits = match plan.is_float {
                true => rt.reduced(group, plan.reduction::<f64>())?.to_bits(),
                false => rt.reduced(group, plan.reduction())?,
            };
            self.check_result(channel, round, bits)
        })
    }
}
