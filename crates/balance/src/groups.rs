//! Balancing between groups of workers, where nobody sees every actor.

use crate::board::{Board, Measure};
use crate::graph::Graph;
use crate::loads::{Figures, Loads, usable};

/// The part of a fair share that is not worth sending to another group.
const TRIFLE: f64 = 0.02;

/// Plans how much work goes from which group of workers to which.
///
/// Each of `groups` is its total work and the sum of its workers' speeds. Each result is
/// `(from, to, work)`, where `from` and `to` are positions in `groups`.
///
/// There are fewer transfers than groups, and no group both gives and takes. None is under 2% of
/// the smaller fair share of its two groups, and each group ends at most 2% above its own. A group
/// whose speed is not positive and finite is left out.
pub fn transfers(groups: &[(f64, f64)]) -> Vec<(usize, usize, f64)> {
    let groups = groups.iter().map(|&(work, speed)| (usable(work), usable(speed))).enumerate();
    let groups = groups.filter(|&(_, (_, speed))| speed > 0.0);
    let (work, speed) = groups.clone().fold((0.0, 0.0), |sum, (_, g)| (sum.0 + g.0, sum.1 + g.1));

    // (group, distance from its fair share, its trifle), the furthest first.
    let (mut givers, mut takers) = (Vec::new(), Vec::new());
    for (group, (has, pace)) in groups {
        let share = work * (pace / speed);
        let side = if has > share { &mut givers } else { &mut takers };
        side.push((group, (has - share).abs(), share * TRIFLE));
    }
    givers.sort_by(|a, b| b.1.total_cmp(&a.1));
    takers.sort_by(|a, b| b.1.total_cmp(&a.1));

    let mut plan = Vec::new();
    let mut takers = takers.iter_mut().peekable();
    for (from, mut surplus, trifle) in givers {
        while surplus > trifle {
            let Some((to, lack, least)) = takers.peek_mut() else { return plan };
            // A taker that lacks a mere trifle takes a whole one. Otherwise many such takers
            // would leave one giver far above its share.
            let amount = surplus.min(lack.max(*least));
            if amount > 0.0 {
                plan.push((from, *to, amount));
            }
            surplus -= amount;
            *lack -= amount;
            if *lack <= 0.0 {
                takers.next();
            }
        }
    }
    plan
}

/// Chooses the actors that a group sends away: for each of `amounts`, positions in `loads.actors`
/// whose work comes close to it, in rising order.
///
/// No actor is chosen twice. They come from the busiest workers, and neighbours go together.
/// Actors with negligible work or without a worker are never chosen, and a list is empty if
/// sending nothing comes closest.
pub fn give_away(loads: &Loads, amounts: &[f64]) -> Vec<Vec<usize>> {
    let workers = loads.workers.len();
    let total: f64 = amounts.iter().copied().map(usable).sum();
    if workers == 0 || total == 0.0 {
        return vec![Vec::new(); amounts.len()];
    }
    let figures = Figures::of(loads);
    let mut board = Board::new(&figures, Graph::of(loads), amounts.len());
    let loose: f64 = (0..workers).map(|w| board.held[w] - figures.base[w]).sum();
    let level = figures.level((loose - total).max(0.0));

    // The largest amounts choose first, since only they can take the heaviest actors.
    let mut order: Vec<usize> = (0..amounts.len()).collect();
    order.sort_by(|&a, &b| usable(amounts[b]).total_cmp(&usable(amounts[a])));
    for gift in order {
        gather(&mut board, workers + 1 + gift, usable(amounts[gift]), level);
    }
    let gifts = board.piles[workers + 1..].iter().map(|pile| {
        let mut actors: Vec<usize> = pile.iter().map(|piece| piece.actor).collect();
        actors.sort_unstable();
        actors
    });
    gifts.collect()
}

/// Collects about `amount` of work at `to`: first what workers hold above `level`, then any.
fn gather(board: &mut Board, to: usize, amount: f64, level: f64) {
    let above = board.figures.negligible;
    // Coming nearer than this would only add light actors.
    let slack = amount.min(level * board.figures.speed.iter().sum::<f64>()) * 0.005;
    for level in [level, 0.0] {
        for from in board.slowest_first() {
            let missing = amount - board.held[to];
            let want = (missing - slack).min(-board.room(from, level));
            board.pour(from, to, Measure { want, most: missing + slack, above });
        }
    }
    // Every actor that is left overshoots, but the lightest may still come closer.
    let missing = amount - board.held[to];
    let lightest = board.slowest_first().into_iter().filter_map(|w| board.piles[w].last().copied());
    if let Some(piece) = lightest.min_by(|a, b| a.work.total_cmp(&b.work))
        && missing > slack
        && piece.work < 2.0 * missing
    {
        board.shift(piece, to);
    }
}
