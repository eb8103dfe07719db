//! Balancing within one group of workers.

use fastrand::Rng;
use imbrex_balance::{Balancer, Greedy, Refine, give_away};

use crate::cases::{apply, cloud, cut, grid, heat, ideal, moves, plain, present, random};

const BOTH: [&dyn Balancer; 2] = [&Greedy, &Refine];

#[test]
fn longest_counts_speed_and_fixed_work_and_refuses_bad_assignments() {
    let mut loads = plain(&[1.0, 2.0], &[(3.0, 0), (4.0, 1)]);
    loads.workers[1].fixed = 6.0;
    assert_eq!(loads.longest(&[0, 1]), 5.0);
    assert_eq!(loads.longest(&[0, 0]), 7.0);
    assert_eq!(loads.longest(&[0]), f64::INFINITY);
    assert_eq!(loads.longest(&[0, 2]), f64::INFINITY);
}

#[test]
fn any_load_ends_within_one_actor_of_the_ideal() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let mut loads = random(rng);
        if seed % 3 == 0 {
            loads.actors.iter_mut().filter(|_| rng.bool()).for_each(|actor| actor.on = None);
        }
        let floor = loads.workers.iter().map(|w| w.fixed / w.speed).fold(ideal(&loads), f64::max);
        let heaviest = loads.actors.iter().map(|actor| actor.work).fold(0.0, f64::max);
        let slowest = loads.workers.iter().map(|worker| worker.speed).fold(f64::MAX, f64::min);
        for balancer in BOTH {
            let places = balancer.assign(&loads);
            assert!(loads.longest(&places) <= 1.02 * floor + heaviest / slowest, "seed {seed}");
            assert_eq!(places, balancer.assign(&loads), "seed {seed}");
        }
    }
}

#[test]
fn refine_moves_only_to_shorten_the_longest_time() {
    for seed in 0..300 {
        let mut loads = random(&mut Rng::with_seed(seed));
        for _ in 0..2 {
            let (before, after) = (present(&loads), Refine.assign(&loads));
            assert!(
                after == before || loads.longest(&after) < loads.longest(&before),
                "seed {seed}"
            );
            apply(&mut loads, &after);
        }
    }
}

#[test]
fn fine_grains_reach_the_ideal_on_unequal_workers() {
    for seed in 0..10 {
        let rng = &mut Rng::with_seed(seed);
        let mut loads = grid(10, rng.usize(2..=16));
        for worker in &mut loads.workers {
            (worker.speed, worker.fixed) = (0.5 + 1.5 * rng.f64(), 3.0 * rng.f64());
        }
        loads.actors.iter_mut().for_each(|actor| actor.work = rng.f64());
        for balancer in BOTH {
            assert!(loads.longest(&balancer.assign(&loads)) <= 1.02 * ideal(&loads), "seed {seed}");
        }
    }
}

#[test]
fn refine_follows_a_drifting_cloud_with_few_moves() {
    for seed in 0..21 {
        let workers = 2 + seed as usize % 7;
        let (mut loads, mut centre, radius) = cloud(&mut Rng::with_seed(seed), workers);
        let (mut refined, mut greedy) = (0, 0);
        for step in 0..12 {
            let places = Refine.assign(&loads);
            let ratio = loads.longest(&places) / ideal(&loads);
            assert!(ratio <= 1.02, "seed {seed}, step {step}: {ratio}");
            refined += moves(&loads, &places);
            greedy += moves(&loads, &Greedy.assign(&loads));
            apply(&mut loads, &places);
            centre = [centre[0] + 0.1, centre[1] + 0.05, centre[2] + 0.07];
            heat(&mut loads, centre, radius);
        }
        assert!(refined * 4 < greedy, "seed {seed}: {refined} moves against {greedy}");
    }
}

#[test]
fn refine_moves_and_cuts_far_less_than_greedy() {
    // The larger grid has piles that are searched from the receiver's side.
    for (side, workers) in [(12, 4), (12, 6), (22, 4)] {
        let rng = &mut Rng::with_seed(1);
        let mut loads = grid(side, workers);
        for actor in &mut loads.actors {
            actor.work = (0.8 + 0.4 * rng.f64()) * if actor.on == Some(1) { 1.6 } else { 1.0 };
        }
        let (refined, greedy) = (Refine.assign(&loads), Greedy.assign(&loads));
        assert!(loads.longest(&refined) <= 1.02 * ideal(&loads));
        assert!(moves(&loads, &refined) * 6 < moves(&loads, &greedy));
        assert!(cut(&loads, &refined) * 3 < cut(&loads, &greedy));
        assert!(cut(&loads, &refined) < 2 * cut(&loads, &present(&loads)));
    }
}

#[test]
fn a_boundary_moves_as_a_whole_whichever_way_the_links_point() {
    for (heavy, light) in [(0, 1), (1, 0)] {
        let on = |a| if (a < 15) == (heavy == 0) { 0 } else { 1 };
        let mut loads = plain(&[1.0; 2], &(0..20).map(|a| (1.0, on(a))).collect::<Vec<_>>());
        for a in 0..19 {
            let (from, to) = if heavy == 0 { (a, a + 1) } else { (a + 1, a) };
            loads.actors[from].links.push((to, 1.0));
        }
        assert_eq!(Refine.assign(&loads), [[heavy; 10], [light; 10]].concat());
    }
}

#[test]
fn refine_prefers_a_worker_of_the_same_rank() {
    // Worker 0 has one actor too many, and either of the others has room for it.
    let mut loads = plain(&[1.0; 4], &[(1.0, 0), (1.0, 0)]);
    for partner in 1..4 {
        loads.workers.iter_mut().for_each(|worker| worker.rank = worker.worker);
        loads.workers[partner].rank = 0;
        assert!(Refine.assign(&loads).contains(&partner));
    }
}

#[test]
fn an_even_load_stays_as_it_is() {
    let mut loads = grid(8, 8);
    for balancer in BOTH {
        assert_eq!(balancer.assign(&loads), present(&loads));
    }
    let rng = &mut Rng::with_seed(0);
    loads.actors.iter_mut().for_each(|actor| actor.work += 0.05 * rng.f64());
    assert_eq!(Refine.assign(&loads), present(&loads));
}

#[test]
fn negligible_actors_stay() {
    let mut actors = vec![(1.0, 0); 7];
    actors.extend([(0.0, 0), (1e-6, 0), (1e-6, 1)].repeat(30));
    let loads = plain(&[1.0; 3], &actors);
    for balancer in BOTH {
        let places = balancer.assign(&loads);
        assert_eq!(places[7..], present(&loads)[7..]);
        assert!(loads.longest(&places) < 3.01);
    }
}

#[test]
fn refine_moves_one_heavy_actor_before_many_light_ones() {
    let mut actors = vec![(0.1, 0); 100];
    actors.push((10.0, 0));
    let loads = plain(&[1.0; 2], &actors);
    assert_eq!(moves(&loads, &Refine.assign(&loads)), 1);
}

#[test]
fn refine_swaps_when_no_move_helps() {
    let loads = plain(&[1.0; 2], &[(5.0, 0), (5.0, 0), (4.0, 1), (4.0, 1)]);
    let places = Refine.assign(&loads);
    assert_eq!((loads.longest(&places), moves(&loads, &places)), (9.0, 2));
}

#[test]
fn refine_trades_one_heavy_actor_for_many_light_ones() {
    let mut actors = vec![(1.0, 1); 4000];
    actors.extend([(2000.0, 0); 3]);
    let loads = plain(&[1.0; 2], &actors);
    assert!(loads.longest(&Refine.assign(&loads)) <= 1.02 * 5000.0);
}

#[test]
fn refine_moves_nothing_for_no_gain() {
    // One actor, or one worker's fixed work, sets the time whatever the rest do.
    let mut loads = plain(&[1.0; 3], &[(9.0, 0), (2.0, 1), (2.0, 1)]);
    assert_eq!(Refine.assign(&loads), [0, 1, 1]);
    (loads.actors[0].work, loads.workers[0].fixed) = (0.0, 9.0);
    assert_eq!(Refine.assign(&loads), [0, 1, 1]);
    // Some worker must have two of five.
    let loads = plain(&[1.0; 4], &[(1.0, 0), (1.0, 0), (1.0, 1), (1.0, 1), (1.0, 2)]);
    assert_eq!(Refine.assign(&loads), present(&loads));
}

#[test]
fn newcomers_are_placed_together_and_displace_nobody() {
    let mut loads = grid(10, 4);
    loads.actors.iter_mut().for_each(|actor| actor.on = None);
    let places = Refine.assign(&loads);
    assert!(loads.longest(&places) <= 1.02 * ideal(&loads));
    assert!(cut(&loads, &places) < 500, "{} of 2700", cut(&loads, &places));

    apply(&mut loads, &places);
    loads.actors[..100].iter_mut().for_each(|actor| actor.on = None);
    assert_eq!(moves(&loads, &Refine.assign(&loads)), 100);
}

#[test]
fn newcomers_without_work_are_spread() {
    let mut loads = plain(&[1.0; 3], &[(0.0, 0); 6]);
    loads.actors.iter_mut().for_each(|actor| actor.on = None);
    for balancer in BOTH {
        assert_eq!(balancer.assign(&loads), [0, 1, 2, 0, 1, 2]);
    }
}

#[test]
fn bad_figures_still_give_valid_assignments() {
    let bad = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -1.0, 0.0, f64::MAX, 5e-324, 1e-200];
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let mut loads = random(rng);
        let odds = [1, 4, 60][seed as usize % 3];
        let mut spoil = |figure: &mut f64| {
            if rng.usize(..odds) == 0 {
                *figure = bad[rng.usize(..bad.len())];
            }
        };
        for worker in &mut loads.workers {
            spoil(&mut worker.speed);
            spoil(&mut worker.fixed);
        }
        for (a, actor) in loads.actors.iter_mut().enumerate() {
            spoil(&mut actor.work);
            actor.links.iter_mut().for_each(|link| spoil(&mut link.1));
            actor.links.extend([(a, 1.0), (usize::MAX, 1.0)]);
            actor.on = [None, Some(usize::MAX)].get(a % 20).copied().unwrap_or(actor.on);
        }
        for balancer in BOTH {
            assert!(loads.longest(&balancer.assign(&loads)).is_finite(), "seed {seed}");
        }
        assert_eq!(give_away(&loads, &bad).len(), bad.len());
    }
    for balancer in BOTH {
        assert_eq!(balancer.assign(&plain(&[], &[])), []);
        assert_eq!(balancer.assign(&plain(&[1.0; 2], &[])), []);
        assert_eq!(balancer.assign(&plain(&[0.0], &[(1.0, 0)])), [0]);
    }
}
