//! Loads to balance, and measures of the result.

use fastrand::Rng;
use imbrex_balance::{ActorLoad, Loads, WorkerLoad};

/// Workers of these speeds, each a rank of its own, with unlinked actors of `(work, on)`.
pub(crate) fn plain(speeds: &[f64], actors: &[(f64, usize)]) -> Loads {
    let mut loads = Loads::default();
    for (w, &speed) in speeds.iter().enumerate() {
        let mut worker = WorkerLoad::default();
        (worker.worker, worker.rank, worker.speed) = (w, w, speed);
        loads.workers.push(worker);
    }
    for &(work, on) in actors {
        let mut actor = ActorLoad::default();
        (actor.work, actor.on) = (work, Some(on));
        loads.actors.push(actor);
    }
    loads
}

/// A cube of actors of work 1 in block placement. Links are given in one direction only.
pub(crate) fn grid(side: usize, workers: usize) -> Loads {
    let count = side.pow(3);
    let actors: Vec<_> = (0..count).map(|a| (1.0, a * workers / count)).collect();
    let mut loads = plain(&vec![1.0; workers], &actors);
    for (a, actor) in loads.actors.iter_mut().enumerate() {
        actor.coords = [a / side / side, a / side % side, a % side];
        let axes = actor.coords.into_iter().zip([side * side, side, 1]);
        actor.links =
            axes.filter(|&(x, _)| x + 1 < side).map(|(_, step)| (a + step, 5.0)).collect();
    }
    loads
}

/// Puts nearly all the work in a ball of some 30 to 60 actors.
pub(crate) fn heat(loads: &mut Loads, centre: [f64; 3], radius: f64) {
    for actor in &mut loads.actors {
        let squared: f64 = (0..3).map(|i| (actor.coords[i] as f64 - centre[i]).powi(2)).sum();
        actor.work = 1e-4 + (-(squared / (radius * radius)).powi(2)).exp();
    }
}

/// 512 actors with a hot ball, of which worker 0 holds about 90%. Also its centre and radius.
pub(crate) fn cloud(rng: &mut Rng, workers: usize) -> (Loads, [f64; 3], f64) {
    let mut loads = grid(8, workers);
    let (centre, radius) = ([(); 3].map(|()| 2.0 + rng.f64()), 1.9 + 0.4 * rng.f64());
    heat(&mut loads, centre, radius);
    let (total, mut before) = (total(&loads), 0.0);
    for (a, actor) in loads.actors.iter_mut().enumerate() {
        actor.on = Some(if before < 0.9 * total { 0 } else { 1 + a * (workers - 1) / 512 });
        before += actor.work;
    }
    (loads, centre, radius)
}

/// Any speeds, fixed work, weights, places and links.
pub(crate) fn random(rng: &mut Rng) -> Loads {
    let speeds: Vec<f64> = (0..rng.usize(1..10)).map(|_| 0.5 + 2.0 * rng.f64()).collect();
    let (count, skew, crowded) = (rng.usize(0..150), rng.i32(0..8), rng.usize(1..=speeds.len()));
    let actors: Vec<_> = (0..count).map(|_| (rng.f64().powi(skew), rng.usize(..crowded))).collect();
    let mut loads = plain(&speeds, &actors);
    for worker in &mut loads.workers {
        worker.rank /= 2;
        worker.fixed = if rng.bool() { 0.0 } else { 3.0 * rng.f64() };
    }
    for actor in &mut loads.actors {
        actor.links = (0..rng.usize(..4)).map(|_| (rng.usize(..count), rng.f64())).collect();
    }
    loads
}

pub(crate) fn total(loads: &Loads) -> f64 {
    loads.actors.iter().map(|actor| actor.work).sum()
}

/// The time if all work, fixed or not, could be cut at will.
pub(crate) fn ideal(loads: &Loads) -> f64 {
    let fixed: f64 = loads.workers.iter().map(|worker| worker.fixed).sum();
    (total(loads) + fixed) / loads.workers.iter().map(|worker| worker.speed).sum::<f64>()
}

pub(crate) fn present(loads: &Loads) -> Vec<usize> {
    loads.actors.iter().map(|actor| actor.on.unwrap()).collect()
}

pub(crate) fn moves(loads: &Loads, places: &[usize]) -> usize {
    loads.actors.iter().zip(places).filter(|&(actor, &place)| actor.on != Some(place)).count()
}

/// How many links join different places.
pub(crate) fn cut(loads: &Loads, places: &[usize]) -> usize {
    let actors = loads.actors.iter().zip(places);
    actors.map(|(actor, &here)| actor.links.iter().filter(|l| places[l.0] != here).count()).sum()
}

pub(crate) fn apply(loads: &mut Loads, places: &[usize]) {
    loads.actors.iter_mut().zip(places).for_each(|(actor, &place)| actor.on = Some(place));
}
