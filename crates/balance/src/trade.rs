//! Single moves and swaps, for actors too coarse to pour.

use crate::board::{Board, Piece};

/// The most actors of the slowest worker that are tried for one trade.
const TRIED: usize = 48;
/// A trade must shorten the slowest worker's time by this part of it.
const LEAST_GAIN: f64 = 2e-4;
/// How much links can raise or lower the worth of a trade.
const LINKS: f64 = 0.25;

struct Trade {
    give: Piece,
    to: usize,
    take: Option<Piece>,
}

/// Relieves the slowest worker, again and again, until it is within `enough` or nothing helps.
/// Only actors that are heavier than `above` move.
pub(crate) fn trade(board: &mut Board, enough: f64, above: f64) {
    for _ in 0..16 * board.figures.workers() {
        let from = board.slowest_first()[0];
        if board.time(from) <= enough {
            return;
        }
        let Some(Trade { give, to, take }) = best(board, from, enough, above) else { return };
        board.shift(give, to);
        if let Some(take) = take {
            board.shift(take, from);
        }
    }
}

/// The trade that gains most for each actor that it moves.
fn best(board: &Board, from: usize, enough: f64, above: f64) -> Option<Trade> {
    let speed = &board.figures.speed;
    let now = board.time(from);
    let ours = board.heavier(from, above);
    let (mut best, mut best_worth) = (None, 0.0);
    for to in (0..speed.len()).filter(|&to| board.time(to) < now) {
        let mut weigh = |give: Piece, take: Option<Piece>| {
            let net = give.work - take.map_or(0.0, |take| take.work);
            let after = (now - net / speed[from]).max(board.time(to) + net / speed[to]);
            let gain = (now - after.max(enough)) / if take.is_some() { 2.0 } else { 1.0 };
            if now - after <= now * LEAST_GAIN || gain * (1.0 + LINKS) <= best_worth {
                return;
            }
            let pull = board.pull(give.actor, to);
            let pull = take.map_or(pull, |take| (pull + board.pull(take.actor, from)) / 2.0);
            let worth = gain * (1.0 + LINKS * f64::from(pull));
            if worth > best_worth {
                (best, best_worth) = (Some(Trade { give, to, take }), worth);
            }
        };
        // Handing over this much would leave the two workers level.
        let even = (now - board.time(to)) / (1.0 / speed[from] + 1.0 / speed[to]);
        for &give in nearest(ours, even, TRIED / 2) {
            weigh(give, None);
        }
        let theirs = board.heavier(to, above);
        for &give in ours.iter().step_by(ours.len().div_ceil(TRIED).max(1)) {
            for &take in nearest(theirs, give.work - even, 2) {
                weigh(give, Some(take));
            }
        }
    }
    best
}

/// Up to `reach` pieces on either side of `work`.
fn nearest(pile: &[Piece], work: f64, reach: usize) -> &[Piece] {
    let middle = pile.partition_point(|piece| piece.work > work);
    &pile[middle.saturating_sub(reach)..(middle + reach).min(pile.len())]
}

/// Makes each worker that is past `enough` hand an actor to one that has no room for it, but has
/// lighter actors to shed in turn. That is a loss until they are shed. Says whether any moved.
pub(crate) fn displace(board: &mut Board, enough: f64) -> bool {
    let workers = board.slowest_first();
    let (over, under) = workers.split_at(workers.partition_point(|&w| board.time(w) > enough));
    let mut under = under.to_vec();
    let mut any = false;
    for &from in over {
        let sufficient = board.heavier(from, -board.room(from, enough)).last();
        let Some(&give) = sufficient.or(board.piles[from].first()) else { continue };
        let host = under.iter().rposition(|&to| {
            let mut room = board.room(to, enough);
            let light = &board.piles[to][board.heavier(to, give.work * 0.75).len()..];
            light.iter().any(|piece| {
                room += piece.work;
                room >= give.work
            })
        });
        if let Some(host) = host {
            board.shift(give, under.remove(host));
            any = true;
        }
    }
    any
}
