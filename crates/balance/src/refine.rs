//! Balancing with few moves.

use crate::board::{Board, Measure};
use crate::graph::Graph;
use crate::loads::{Balancer, Census, Figures, Loads};
use crate::trade::{displace, trade};

/// A longest time within this factor of the goal is left alone.
const ENOUGH: f64 = 1.015;
/// Pours go a little further, so that the least drift does not call for more.
const AIM: f64 = 1.01;
/// Moves are kept only if they shorten the longest time by this factor.
const PROGRESS: f64 = 0.999;
/// How often to look for a way on, when no move or swap helps.
const RETRIES: usize = 4;
/// How many of a worker's actors are enough to tell which workers it borders on.
const SURVEYED: usize = 2048;

/// Moves few actors, and keeps neighbours together. This is the default balancer.
///
/// It takes work from the slowest workers until they are within 1.5% of the fair time, or as near
/// as the actors' sizes let it come. It prefers heavy actors, and those whose links lead to the
/// receiving worker or its rank. Where a move does not help it tries a swap.
///
/// The longest time never gets worse, an even load is left as it is, and actors with negligible
/// work never move.
#[derive(Clone, Copy, Debug, Default)]
pub struct Refine;

impl Balancer for Refine {
    fn assign(&self, loads: &Loads) -> Vec<usize> {
        let workers = loads.workers.len();
        if workers < 2 {
            return vec![0; loads.actors.len()];
        }
        let figures = Figures::of(loads);
        let goal = goal(&figures);
        if loads.longest(&figures.home) <= goal * ENOUGH {
            return figures.home;
        }
        let mut board = Board::new(&figures, Graph::of(loads), 0);
        if figures.home.contains(&workers) {
            place_newcomers(&mut board, goal);
        }
        improve(board, goal)
    }
}

/// A time that no assignment beats: the fair time, unless one worker or one actor takes longer.
fn goal(figures: &Figures) -> f64 {
    let heaviest = figures.loose().fold(0.0, f64::max);
    let host = figures.soonest(&figures.base, heaviest, 0);
    let alone = (figures.base[host] + heaviest) / figures.speed[host];
    let floors = figures.base.iter().zip(&figures.speed).map(|(base, speed)| base / speed);
    floors.fold(figures.level(figures.loose().sum()).max(alone), f64::max)
}

fn place_newcomers(board: &mut Board, goal: f64) {
    let figures = board.figures;
    let nowhere = figures.workers();
    shed(board, nowhere, goal, figures.negligible);
    // What fits nowhere, heaviest first. Taking the pile first keeps each shift cheap.
    for piece in std::mem::take(&mut board.piles[nowhere]) {
        board.piles[nowhere].push(piece);
        board.shift(piece, figures.soonest(&board.held, piece.work, nowhere));
    }
    // The negligible ones join the neighbour that they talk to most.
    let mut census = Census::of(&board.place, nowhere);
    for actor in 0..board.place.len() {
        if board.place[actor] == nowhere {
            let placed = board.graph.around(actor).filter(|link| board.place[link.0] != nowhere);
            let closest = placed.max_by(|a, b| a.1.total_cmp(&b.1));
            let worker = census.admit(closest.map(|link| board.place[link.0]));
            board.place[actor] = worker;
            board.held[worker] += figures.work[actor];
        }
    }
}

/// The best assignment that a few rounds of pouring and trading come by.
fn improve(mut board: Board, goal: f64) -> Vec<usize> {
    let figures = board.figures;
    let enough = goal * ENOUGH;
    let (mut best, mut longest) = (board.place.clone(), board.longest());
    let coarse = coarse(figures);
    let passes = coarse.into_iter().chain([figures.negligible; 1 + RETRIES]);
    for (pass, above) in passes.enumerate() {
        if longest <= enough {
            return best;
        }
        let retry = pass > usize::from(coarse.is_some());
        if retry && !pour(&mut board, goal, above) && !displace(&mut board, enough) {
            break;
        }
        pour(&mut board, goal, above);
        trade(&mut board, enough, above);
        if board.longest() < longest * PROGRESS {
            longest = board.longest();
            best.clone_from(&board.place);
        }
    }
    if longest > enough {
        undo_idle_moves(figures, &mut best, &board, longest);
    }
    best
}

/// The work that parts the heavy actors from the light, if there are light ones and they hold so
/// little that it pays to try without them.
fn coarse(figures: &Figures) -> Option<f64> {
    let total: f64 = figures.loose().sum();
    let typical = figures.loose().map(|work| work * work).sum::<f64>() / total;
    let line = typical / 8.0;
    let light: f64 = figures.loose().filter(|&work| work <= line).sum();
    (line > figures.negligible && light > 0.0 && light < total / 4.0).then_some(line)
}

/// Has every slow worker shed what others have room for. Says whether anything moved.
fn pour(board: &mut Board, goal: f64, above: f64) -> bool {
    let mut any = false;
    for from in board.slowest_first() {
        if board.time(from) > goal * ENOUGH {
            any |= shed(board, from, goal, above);
        }
    }
    any
}

/// Pours the excess at `from` into the workers with room, the near and roomy ones first.
fn shed(board: &mut Board, from: usize, goal: f64, above: f64) -> bool {
    let workers = board.figures.workers();
    let excess = |board: &Board| {
        if from < workers { -board.room(from, goal * AIM) } else { board.held[from] }
    };

    // Where the links of the actors at `from` lead, weighted by those actors' work.
    let mut contact = vec![0.0; workers + 1];
    let pile = board.heavier(from, above);
    for piece in pile.iter().step_by(1 + pile.len() / SURVEYED) {
        for (other, part) in board.graph.around(piece.actor) {
            contact[board.place[other]] += piece.work * f64::from(part);
        }
    }
    let outward: f64 = (0..workers).filter(|&w| w != from).map(|w| contact[w]).sum();
    let appeal = |to: usize| {
        let closeness = |w: usize| f64::from(1.0 - board.distance(to, w));
        let linked: f64 =
            (0..workers).filter(|&w| w != from).map(|w| contact[w] * closeness(w)).sum();
        let linked = if outward > 0.0 { linked / outward } else { 0.0 };
        board.room(to, goal).min(excess(board)) * (0.25 + linked + closeness(from))
    };
    let roomy = (0..workers).filter(|&to| to != from && board.room(to, goal) > 0.0);
    let mut takers: Vec<(usize, f64)> = roomy.map(|to| (to, appeal(to))).collect();
    takers.sort_by(|a, b| b.1.total_cmp(&a.1).then(board.time(a.0).total_cmp(&board.time(b.0))));

    let mut any = false;
    for (to, _) in takers {
        let want = excess(board).min(board.room(to, goal));
        any |=
            board.pour(from, to, Measure { want, most: board.room(to, goal * AIM), above }) > 0.0;
    }
    any
}

/// When the goal is out of reach, some moves toward it gain nothing. Sends those actors home.
fn undo_idle_moves(figures: &Figures, places: &mut [usize], board: &Board, longest: f64) {
    let workers = figures.workers();
    let mut room: Vec<f64> =
        (0..workers).map(|w| longest * figures.speed[w] - figures.base[w]).collect();
    for (actor, &work) in figures.work.iter().enumerate() {
        if work > figures.negligible || figures.home[actor] == workers {
            room[places[actor]] -= work;
        }
    }
    for (actor, (&work, &home)) in figures.work.iter().zip(&figures.home).enumerate() {
        let place = places[actor];
        if home == workers || home == place || work > room[home] + work * 1e-9 {
            continue;
        }
        // One in the midst of a region stays, since it would leave a hole.
        let around = board.graph.around(actor);
        if around.filter(|link| places[link.0] == place).map(|link| link.1).sum::<f32>() < 0.6 {
            room[home] -= work;
            room[place] += work;
            places[actor] = home;
        }
    }
}
