//! The model of time loops and their inputs.
//!
//! Each step has a *moment*: its run, and its number plus its actor's lag. A step sends before it
//! waits, and waits only for what was sent at its own moment or before. So no script deadlocks,
//! though an actor may need a long lead over another.

use super::dice::Dice;
use super::script::{Act, Party, Script, TaskId};
use imbrex::Flow;
use std::time::Duration;

pub(super) struct StepPlan {
    /// Done when the step ends. Its acts are what the step does after waiting.
    pub(super) task: TaskId,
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
    let most = if actors <= 8 && dice.one_in(3) { 70 } else { (100 / actors).clamp(1, 6) };
    let lengths: Vec<_> = script.runs.iter().map(|_| 1 + dice.below(most)).collect();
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
    let total = lengths.iter().sum();
    let last = if dice.one_in(6) { dice.below(total) } else { total - 1 };
    let lag = if dice.one_in(4) { dice.below(total) } else { 0 };
    let sleepiness = dice.pick(&[0, 0, 1, 6]);
    let mut steps = Vec::new();
    for (run, &length) in lengths.iter().enumerate() {
        for left in (0..length).rev() {
            let task = script.add(Party::Runtime, actor, run);
            script.runs[run].hosts.push(task);
            let flow = match left {
                _ if steps.len() == last && (last + 1 < total || !dice.one_in(8)) => Flow::Done,
                0 => Flow::Sync,
                _ => Flow::Continue,
            };
            let sleep = (dice.below(12) < sleepiness).then(|| dice.delay());
            let (moment, (opening, inputs, results)) =
                ((run, steps.len() + lag), Default::default());
            steps.push(StepPlan { task, moment, opening, sleep, inputs, results, flow });
            match flow {
                Flow::Done => return steps,
                Flow::Sync => script.runs[run].flow = Flow::Sync,
                Flow::Continue => {}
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
    let Some(step) = reader(&script.steps[to], script.steps[from][sent].moment, dice) else {
        return;
    };
    let (run, priority) = (script.steps[to][step].moment.0, script.priority(dice));
    for _ in 0..dice.pick(&[1, 1, 1, 3]) {
        let (task, load) = (script.add(Party::Actor(from), to, run), script.load(dice, 1));
        (script.tasks[task].priority, script.tasks[task].load) = (priority, load);
        script.steps[from][sent].opening.push(Act::Input { task, step });
        script.steps[to][step].inputs.push(task);
    }
}
