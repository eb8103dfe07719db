//! How evenly the work lay at each sync, and what moved.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use imbrex_trace::{Actor, Cause, Record};
use rustc_hash::FxHashMap;

use super::Graph;
use crate::read::Trace;

pub(crate) struct Balance {
    /// Those that every worker with any load recorded, in order.
    pub(crate) syncs: Vec<Round>,
    pub(crate) moves: Vec<Move>,
    /// The size of all that moved.
    pub(crate) bytes: u64,
}

/// One sync.
#[derive(Default)]
pub(crate) struct Round {
    /// When the last worker reached it.
    pub(crate) at: u64,
    /// Each track, with the time that its actors ran since the sync before.
    pub(crate) loads: Vec<(usize, u64)>,
    /// The actors that all workers held.
    pub(crate) actors: u64,
    /// The actors that moved from then until the next sync, and their size.
    pub(crate) moves: u64,
    pub(crate) bytes: u64,
}

pub(crate) struct Move {
    pub(crate) actor: Actor,
    /// The tracks at its two ends.
    pub(crate) from: usize,
    pub(crate) to: Option<usize>,
    pub(crate) bytes: u64,
}

/// All that one actor did, wherever it was.
pub(crate) struct Life {
    pub(crate) actor: Actor,
    pub(crate) work: f64,
    /// The tracks on which it ran. There is at least one.
    pub(crate) tracks: BTreeSet<usize>,
    pub(crate) moves: u64,
}

impl Balance {
    pub(super) fn new(trace: &Trace) -> Self {
        let (mut syncs, mut moves, mut whole) = (Vec::<Round>::new(), Vec::new(), usize::MAX);
        for (from, track) in trace.tracks.iter().enumerate() {
            let mut seen = 0;
            for record in &track.records {
                match *record {
                    Record::Load { at, busy, actors } => {
                        syncs.resize_with(syncs.len().max(seen + 1), Round::default);
                        let sync = &mut syncs[seen];
                        sync.at = sync.at.max(at);
                        sync.actors = sync.actors.saturating_add(actors);
                        sync.loads.push((from, busy));
                        seen += 1;
                    }
                    Record::Move { actor, to, bytes, .. } => {
                        let to = trace.tracks.binary_search_by_key(&to, |track| track.worker).ok();
                        moves.push(Move { actor, from, to, bytes });
                        if let Some(sync) = syncs[..seen].last_mut() {
                            sync.moves += 1;
                            sync.bytes = sync.bytes.saturating_add(bytes);
                        }
                    }
                    _ => {}
                }
            }
            // The busiest worker's track fills first, and without it the rest would look even.
            if seen > 0 {
                whole = whole.min(seen);
            }
        }
        syncs.truncate(whole);
        let bytes = moves.iter().map(|one| one.bytes).fold(0, u64::saturating_add);
        Self { syncs, moves, bytes }
    }

    /// Every actor that ran, the heaviest first.
    pub(crate) fn lives(&self, graph: &Graph) -> Vec<Life> {
        let mut lives = FxHashMap::default();
        for task in graph.tasks.iter().filter(|task| task.cause != Cause::Relay) {
            let Some(actor) = task.actor else { continue };
            let born = || Life { actor, work: 0.0, tracks: BTreeSet::new(), moves: 0 };
            let life = lives.entry(actor).or_insert_with(born);
            life.work += (task.end - task.begin) as f64;
            life.tracks.insert(task.track);
        }
        for one in &self.moves {
            lives.entry(one.actor).and_modify(|life| life.moves += 1);
        }
        let mut lives = Vec::from_iter(lives.into_values());
        lives.sort_by_key(|life| (Reverse(life.work as u64), life.actor));
        lives
    }
}

/// The load of the busiest worker at each of `syncs`, and that of the mean one, summed.
pub(crate) fn most_and_mean(syncs: &[Round]) -> (f64, f64) {
    syncs.iter().fold((0.0, 0.0), |(most, mean), sync| {
        let loads = || sync.loads.iter().map(|load| load.1 as f64);
        let count = sync.loads.len() as f64;
        (most + loads().fold(0.0, f64::max), mean + loads().sum::<f64>() / count)
    })
}

/// The busiest worker's load over the mean, if any actor ran.
pub(crate) fn imbalance(syncs: &[Round]) -> Option<f64> {
    let (most, mean) = most_and_mean(syncs);
    (mean > 0.0).then(|| most / mean)
}
