//! Balancing from scratch.

use crate::loads::{Balancer, Census, Figures, Loads};

/// Deals the actors out afresh: the heaviest first, each to the worker that would finish it soonest.
///
/// The result is even, but most actors move and their links are ignored. Only actors with
/// negligible work are sure to stay. A tie goes to the worker that the actor is on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Greedy;

impl Balancer for Greedy {
    fn assign(&self, loads: &Loads) -> Vec<usize> {
        let workers = loads.workers.len();
        if workers < 2 {
            return vec![0; loads.actors.len()];
        }
        let figures = Figures::of(loads);

        // Equal actors take turns by worker, so that each meets a tie that lets it stay.
        let mut turns = vec![0_usize; workers + 1];
        let mut order = Vec::new();
        for (actor, (&work, &home)) in figures.work.iter().zip(&figures.home).enumerate() {
            if work > figures.negligible {
                turns[home] += 1;
                order.push((work, turns[home], actor));
            }
        }
        order.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then((a.1, a.2).cmp(&(b.1, b.2))));

        let mut held = figures.base.clone();
        let mut places = figures.home.clone();
        for (work, _, actor) in order {
            places[actor] = figures.soonest(&held, work, places[actor]);
            held[places[actor]] += work;
        }
        let mut census = Census::of(&places, workers);
        for place in places.iter_mut().filter(|place| **place == workers) {
            *place = census.admit(None);
        }
        places
    }
}
