//! The model of time loops and their inputs.
//!
//! Each step has a *moment*: its run, and its number plus its actor's lag. A step sends before it
//! waits, and waits only for what was sent at its own moment or before. So no script deadlocks,
//! though an actor may need a long lead over another.

use super::dice::{Dice, delay};
use super::script::{Act, Party, Script, TaskId};
use imbrex::Flow;
use std::time::Duration;

pub(super) struct StepPlan {
    /// Done when the step ends. Its acts are what the step does after waiting.
    pub(super) task: TaskId,
    pub(super) number: usize,
    pub(super) moment: (usize, usize),
    /// What the step does before it waits.
    pub(super) opening: Vec<Act>,
    pub(super) sleep: Option<Duration>,
    pub(super) inputs: Vec<TaskId>,
    /// The channel and the round of each reduction that it waits for.
    pub(super) results: Vec<(usize, usize)>,
    pub(super) flow: Flow,
}

pub(super) fn draw(script: &mut Script, dice: &mut Dice) {
    if dice.below(5) < 2 {
        return;
    }
    let actors = script.layout.actors.len();
    // Actors are held back only from a lead of 24 steps.
    let usual = (100 / actors / script.runs.len()).clamp(1, 5);
    let most = if actors <= 8 && dice.one_in(3 * script.runs.len()) { 70 } else { usual };
    let lengths: Vec<_> = script.runs.iter().map(|_| 1 + dice.below(most)).collect();
    for (number, run) in script.runs.iter_mut().enumerate() {
        run.limit = dice.one_in(3).then(|| lengths[..=number].iter().sum::<usize>() as u64);
    }
    for actor in 0..actors {
        let steps = time_loop(script, dice, actor, &lengths);
        script.steps.push(steps);
    }
    // The others only send, so nothing but the runtime holds them back.
    let mut listeners: Vec<_> = (0..actors).filter(|_| !dice.one_in(3)).collect();
    listeners.push(dice.below(actors));
    for from in 0..actors {
        for step in 0..script.steps[from].len() {
            for _ in 0..dice.below(3) {
                let to = dice.pick(&listeners);
                connect(script, dice, (from, step), to);
            }
        }
    }
}

fn time_loop(
    script: &mut Script,
    dice: &mut Dice,
    actor: usize,
    lengths: &[usize],
) -> Vec<StepPlan> {
    let (life, total) = (script.layout.lives[actor].clone(), lengths.iter().sum::<usize>());
    let first: usize = lengths[..life.start].iter().sum();
    // A new actor starts at its array's highest step, which is known if one actor keeps going.
    let array = &script.layout.arrays[script.layout.actors[actor].0];
    let leads = array.changes && array.actors.start == actor;
    let last = if !leads && dice.one_in(6) { first + dice.below(total - first) } else { total - 1 };
    let lag = if dice.one_in(4) { dice.below(total) } else { 0 };
    let sleepiness = dice.pick(&[0, 0, 1, 6]);
    let mut steps = Vec::new();
    for run in life {
        for left in (0..lengths[run]).rev() {
            let (task, number) = (script.add(Party::Runtime, actor, run), first + steps.len());
            script.runs[run].hosts.push(task);
            let flow = match left {
                _ if number == last && (last + 1 < total || !dice.one_in(8)) => Flow::Done,
                0 if script.runs[run].limit.is_none() || dice.one_in(4) => Flow::Sync,
                _ => Flow::Continue,
            };
            let sleep = (dice.below(12) < sleepiness).then(|| delay(dice));
            let (moment, (opening, inputs, results)) = ((run, number + lag), Default::default());
            steps.push(StepPlan { task, number, moment, opening, sleep, inputs, results, flow });
            match flow {
                Flow::Done => return steps,
                _ if left == 0 => script.runs[run].flow = Flow::Sync,
                _ => {}
            }
        }
    }
    steps
}

/// A step that may wait for what is sent at `moment`: mostly the first such.
pub(super) fn reader(steps: &[StepPlan], moment: (usize, usize), dice: &mut Dice) -> Option<usize> {
    let first = steps.partition_point(|step| step.moment < moment);
    (first < steps.len()).then(|| (first + dice.pick(&[0, 0, 0, 1, 3])).min(steps.len() - 1))
}

/// Sends a few inputs to one slot, where their order is promised.
fn connect(script: &mut Script, dice: &mut Dice, (from, sent): (usize, usize), to: usize) {
    let moment = script.steps[from][sent].moment;
    let exists = script.layout.lives[to].contains(&moment.0);
    let Some(step) = reader(&script.steps[to], moment, dice).filter(|_| exists) else { return };
    let number = script.steps[to][step].number;
    let (run, priority) = (script.steps[to][step].moment.0, script.priority(dice));
    for _ in 0..dice.pick(&[1, 1, 1, 3]) {
        let (task, load) = (script.add(Party::Actor(from), to, run), script.load(dice, 1));
        (script.tasks[task].priority, script.tasks[task].load) = (priority, load);
        script.steps[from][sent].opening.push(Act::Input { task, step: number });
        script.steps[to][step].inputs.push(task);
    }
}
