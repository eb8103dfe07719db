//! Balancing between groups of workers.

use fastrand::Rng;
use imbrex_balance::{Balancer, Loads, Refine, give_away, transfers};

use crate::cases::{cut, grid, ideal, plain, random, total};

#[test]
fn transfers_are_few_go_one_way_and_level_the_groups() {
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let spread = [0.03, 0.1, 30.0][seed as usize % 3];
        let speeds: Vec<f64> = (0..rng.usize(1..40)).map(|_| 1.0 + 7.0 * rng.f64()).collect();
        let groups: Vec<_> = speeds.iter().map(|&s| (s * (1.0 + spread * rng.f64()), s)).collect();
        let mut work: Vec<f64> = groups.iter().map(|group| group.0).collect();
        let fair = work.iter().sum::<f64>() / speeds.iter().sum::<f64>();

        let plan = transfers(&groups);
        assert!(plan.len() < groups.len(), "seed {seed}");
        for &(from, to, amount) in &plan {
            assert!(plan.iter().all(|other| other.1 != from), "seed {seed}");
            assert!(amount >= 0.0199 * fair * speeds[from].min(speeds[to]), "seed {seed}");
            work[from] -= amount;
            work[to] += amount;
        }
        assert!(work.iter().zip(&speeds).all(|(w, s)| w / s <= 1.0201 * fair), "seed {seed}");
    }
}

#[test]
fn many_small_shortfalls_relieve_one_large_surplus() {
    let mut groups = vec![(99.0, 1.0); 100];
    groups.push((200.0, 1.0));
    assert!(transfers(&groups).iter().map(|transfer| transfer.2).sum::<f64>() >= 97.9);
}

#[test]
fn trifles_and_bad_figures_cause_no_transfer() {
    assert_eq!(transfers(&[]), []);
    assert_eq!(transfers(&[(101.0, 1.0), (99.0, 1.0)]), []);
    assert_eq!(transfers(&[(f64::NAN, 1.0), (-1.0, 1.0), (f64::INFINITY, 1.0)]), []);
    assert_eq!(transfers(&[(5.0, 1.0), (0.0, 0.0), (0.0, f64::NAN)]), []);
}

#[test]
fn gifts_are_disjoint_and_within_half_an_actor() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let loads = random(rng);
        let amounts: Vec<f64> =
            (0..rng.usize(..5)).map(|_| total(&loads) * rng.f64() / 5.0).collect();
        let gifts = give_away(&loads, &amounts);
        assert_eq!(gifts.len(), amounts.len());
        let mut taken = vec![false; loads.actors.len()];
        for (gift, amount) in gifts.iter().zip(amounts) {
            assert!(gift.iter().all(|&a| !std::mem::replace(&mut taken[a], true)), "seed {seed}");
            let work: f64 = gift.iter().map(|&a| loads.actors[a].work).sum();
            assert!((work - amount).abs() <= 0.5, "seed {seed}: {work} for {amount}");
        }
    }
}

#[test]
fn a_gift_is_a_region_of_the_busiest_worker() {
    let mut loads = grid(12, 3);
    loads.actors.iter_mut().filter(|actor| actor.on == Some(1)).for_each(|actor| actor.work = 2.0);
    let gift = give_away(&loads, &[288.0]).remove(0);
    assert_eq!(gift.len(), 144);
    assert!(gift.iter().all(|&a| loads.actors[a].on == Some(1)));
    let sides: Vec<usize> = (0..1728).map(|a| usize::from(gift.contains(&a))).collect();
    // A layer across the grid cuts 2 links for each actor. Scattered actors cut up to 6.
    assert!(cut(&loads, &sides) <= 2 * 144, "{}", cut(&loads, &sides));
}

#[test]
fn a_gift_is_empty_if_that_comes_closest() {
    let loads = plain(&[1.0], &[(10.0, 0), (0.0, 0)]);
    assert_eq!(give_away(&loads, &[4.0]), [[]]);
    assert_eq!(give_away(&loads, &[6.0]), [[0]]);
    assert_eq!(give_away(&loads, &[100.0]), [[0]]);
}

#[test]
fn two_levels_come_close_to_the_ideal() {
    for seed in 0..10 {
        let rng = &mut Rng::with_seed(seed);
        let mut groups: Vec<Loads> = (0..rng.usize(2..8)).map(|_| grid(7, 4)).collect();
        for group in &mut groups {
            let weight = 0.1 + 5.0 * rng.f64().powi(3);
            group.actors.iter_mut().for_each(|actor| actor.work = weight * rng.f64());
            group.workers.iter_mut().for_each(|worker| worker.speed = 1.0 + rng.f64());
        }
        let sums: Vec<_> = groups.iter().map(|g| (total(g), total(g) / ideal(g))).collect();
        let fair = sums.iter().map(|s| s.0).sum::<f64>() / sums.iter().map(|s| s.1).sum::<f64>();

        let plan = transfers(&sums);
        for from in 0..groups.len() {
            let ours = plan.iter().filter(|transfer| transfer.0 == from);
            let amounts: Vec<f64> = ours.clone().map(|transfer| transfer.2).collect();
            for (gift, &(_, to, _)) in give_away(&groups[from], &amounts).iter().zip(ours) {
                for &a in gift {
                    let mut actor = groups[from].actors[a].clone();
                    (actor.on, actor.links) = (None, Vec::new());
                    groups[to].actors.push(actor);
                    // Leaving it without work keeps the positions in the links valid.
                    groups[from].actors[a].work = 0.0;
                }
            }
        }
        for group in &groups {
            let ratio = group.longest(&Refine.assign(group)) / fair;
            assert!(ratio <= 1.04, "seed {seed}: {ratio}");
        }
    }
}
