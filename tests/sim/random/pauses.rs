//! The model of what happens between runs: actors come, go, move and are saved.
//!
//! None of it is a task. The other protocols' tasks must come out the same in spite of it.

use super::dice::Dice;
use super::layout::ActorId;
use super::script::{Act, Script};
use std::collections::BTreeMap;

/// What the drivers do after a run, in this order.
#[derive(Default)]
pub(super) struct Pause {
    pub(super) removes: Vec<ActorId>,
    pub(super) inserts: Vec<ActorId>,
    /// The rank that those go to, if the drivers choose it.
    pub(super) inserts_on: Option<usize>,
    pub(super) balances: bool,
    /// Actors, and the ranks that they go to.
    pub(super) moves: BTreeMap<ActorId, usize>,
    pub(super) saves: bool,
}

impl Pause {
    /// Whether an `on_reduced` may be pending.
    pub(super) fn is_lenient(&self) -> bool {
        self.moves.is_empty() && !self.saves
    }
}

pub(super) fn draw(script: &mut Script, dice: &mut Dice) {
    for run in 0..script.runs.len() - 1 {
        let (layout, next) = (&script.layout, run + 1);
        let ranks = layout.machine(run).ranks;
        let restarts = layout.jobs.iter().any(|(runs, _)| runs.start == next);
        let mut pause = Pause {
            inserts_on: dice.one_in(2).then(|| dice.below(ranks)),
            balances: dice.one_in(4),
            saves: restarts || dice.one_in(12),
            ..Pause::default()
        };
        for (actor, life) in layout.lives.iter().enumerate() {
            let (act, by_drivers) = match (life.start == next, life.end == next) {
                (true, _) => (Act::Insert(actor), &mut pause.inserts),
                (_, true) => (Act::Remove(actor), &mut pause.removes),
                _ => continue,
            };
            match &script.runs[run].hosts[..] {
                hosts @ [_, ..] if dice.one_in(2) => script.tasks[dice.pick(hosts)].acts.push(act),
                _ => by_drivers.push(actor),
            }
        }
        if dice.one_in(2) {
            let (odds, crowded) =
                (dice.pick(&[1, 2, 6]), dice.one_in(4).then(|| dice.below(ranks)));
            for actor in layout.everyone(next) {
                if dice.one_in(odds) {
                    pause.moves.insert(actor, crowded.unwrap_or_else(|| dice.below(ranks)));
                }
            }
        }
        if !restarts {
            let placed = pause.inserts_on.filter(|_| !pause.balances);
            let inserted = pause.inserts.iter().filter_map(|&actor| Some((actor, placed?)));
            script.runs[next].ranks = inserted.chain(pause.moves.clone()).collect();
        }
        script.runs[run].pause = pause;
    }
}
