//! The model of reductions.
//!
//! A share depends only on its actor and its round. So a script may contribute from handlers that
//! run in any order, and the results are still known. It may also give a share early, or read a
//! result late, so that rounds lie half contributed or unread between runs.

use super::dice::Dice;
use super::layout::ActorId;
use super::script::{Act, Party, Script, TaskId};
use super::steps::reader;
use imbrex::{Reduce, Sum};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Audience {
    Drivers,
    /// Through `on_reduced`.
    Handlers,
    /// Through `reduced`.
    Steps,
}

/// Shares and results are given as bits, for floats too.
pub(super) struct Channel {
    pub(super) group: usize,
    pub(super) audience: Audience,
    pub(super) is_float: bool,
    salt: u64,
    pub(super) results: Vec<u64>,
    /// By run, the rounds before it, which a new actor has no part in.
    pub(super) before: Vec<usize>,
    /// For `Handlers`: by round, the task of the first member. The others' follow it.
    pub(super) deliveries: Vec<TaskId>,
}

impl Channel {
    pub(super) fn reduction<T>(&self) -> Reduce<T, Sum>
    where
        Sum: imbrex::Op<T>,
    {
        let name = |names: [&'static str; 2]| names[usize::from(self.is_float)];
        match self.audience {
            Audience::Drivers => Reduce::to_driver(name(["drivers' count", "drivers' mass"])),
            Audience::Handlers => Reduce::new(name(["handlers' count", "handlers' mass"])),
            Audience::Steps => Reduce::new(name(["steps' count", "steps' mass"])),
        }
    }

    /// Floats differ in size, so that almost any other order of adding changes the bits.
    pub(super) fn share(&self, actor: ActorId, round: usize) -> u64 {
        let word = Dice(self.salt ^ (actor << 20 | round) as u64).roll();
        let float = word as i64 as f64 / f64::from(1 << (word % 8));
        if self.is_float { float.to_bits() } else { word }
    }

    fn add_round(&mut self, members: &[ActorId]) -> usize {
        let round = self.results.len();
        let shares = members.iter().map(|&actor| self.share(actor, round));
        self.results.push(match self.is_float {
            true => pairwise(&shares.map(f64::from_bits).collect::<Vec<_>>()).to_bits(),
            false => shares.fold(0, u64::wrapping_add),
        });
        round
    }
}

/// The order that no layout may change: blocks of a power of two are halved, and the blocks are
/// added from the left, largest first.
fn pairwise(shares: &[f64]) -> f64 {
    let split = match shares.len() {
        0 => return 0.0,
        1 => return shares[0],
        len if len.is_power_of_two() => len / 2,
        len => len & (len - 1),
    };
    pairwise(&shares[..split]) + pairwise(&shares[split..])
}

pub(super) fn draw(script: &mut Script, dice: &mut Dice) {
    for _ in 0..dice.below(4) {
        let (group, is_float) = (dice.below(script.layout.groups.len()), !dice.one_in(3));
        let audiences = [Audience::Drivers, Audience::Handlers, Audience::Steps];
        let changes = script.layout.arrays[script.layout.groups[group].array].changes;
        let in_lockstep = !script.steps.is_empty() && !changes;
        let audience = dice.pick(&audiences[..if in_lockstep { 3 } else { 2 }]);
        let key = |channel: &Channel| (channel.group, channel.audience, channel.is_float);
        if script.channels.iter().any(|known| key(known) == (group, audience, is_float)) {
            continue;
        }
        let (salt, (results, before, deliveries)) = (dice.roll(), Default::default());
        let plan = Channel { group, audience, is_float, salt, results, before, deliveries };
        script.channels.push(plan);
        let (channel, members) =
            (script.channels.len() - 1, script.layout.groups[group].members.clone());
        match audience {
            Audience::Steps => in_steps(script, dice, channel, &members),
            _ => anywhere(script, dice, channel, changes),
        }
    }
}

/// Each share is given by some handler or step, of the round's run or an earlier one.
fn anywhere(script: &mut Script, dice: &mut Dice, channel: usize, changes: bool) {
    let Channel { group, audience, .. } = script.channels[channel];
    let runs = script.runs.len();
    // A group with no members has no results to read.
    let lasts = script.layout.members(group, runs - 1).next().is_some();
    let mut hosts = vec![vec![Vec::new(); script.layout.actors.len()]; runs];
    let (mut earliest, mut read) = (0, 0);
    for run in 0..runs {
        let members: Vec<_> = script.layout.members(group, run).collect();
        let plan = &mut script.channels[channel];
        plan.before.push(plan.results.len());
        for &task in &script.runs[run].hosts {
            hosts[run][script.tasks[task].to].push(task);
        }
        for _ in 0..dice.below(if runs > 2 { 3 } else { 4 }) {
            let round = script.channels[channel].add_round(&members);
            for &actor in &members {
                let given = earliest + dice.below(run + 1 - earliest);
                let hosts = &mut hosts[given][actor];
                if hosts.is_empty() {
                    let task = script.add(Party::Driver(0), actor, given);
                    script.runs[given].parts[0].before_start.push(Act::Call(task));
                    hosts.push(task);
                }
                script.tasks[dice.pick(hosts)].acts.push(Act::Contribute { channel });
            }
            if audience == Audience::Drivers {
                read = read.max(run + usize::from(lasts && dice.one_in(3))).min(runs - 1);
                script.runs[read].results.push((channel, round));
            } else {
                script.channels[channel].deliveries.push(script.tasks.len());
                for &actor in &members {
                    script.add(Party::Runtime, actor, run);
                }
            }
        }
        if changes || audience == Audience::Handlers && !script.runs[run].pause.is_lenient() {
            earliest = run + 1;
        }
    }
}

/// The members have given a share by the same step, and each reads the result then or later.
fn in_steps(script: &mut Script, dice: &mut Dice, channel: usize, members: &[ActorId]) {
    let common = members.iter().map(|&actor| script.steps[actor].len()).min().unwrap_or(0);
    let mut last_read = vec![Some(0); members.len()];
    for step in 0..common {
        if dice.one_in(3) {
            continue;
        }
        let round = script.channels[channel].add_round(members);
        let moments = members.iter().map(|&actor| script.steps[actor][step].moment);
        let complete = moments.max().unwrap_or_default();
        for (&actor, last) in members.iter().zip(&mut last_read) {
            let steps = &mut script.steps[actor];
            let given = step.saturating_sub(dice.pick(&[0, 0, 0, 1, 2]));
            steps[given].opening.push(Act::Contribute { channel });
            // Results are read oldest first, so one that ends too early to read a round reads no more.
            *last = last.zip(reader(steps, complete, dice)).map(|(last, next)| last.max(next));
            if let Some(read) = *last {
                steps[read].results.push((channel, round));
            }
        }
    }
}
