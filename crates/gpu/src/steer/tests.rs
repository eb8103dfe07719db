use std::time::Duration;

use super::model::{Case, Era, run};
use super::{Ask, Helm, Side, Steering, Strategy};

fn plain(workers: usize, actors: usize, host: f64, device: f64) -> Case {
    Case {
        workers,
        actors,
        kernels: vec![(host, device)],
        chores: 0.1,
        feeding: 1.0,
        launch: 10.0,
        batch: 1024,
        bytes: 0,
        splittable: false,
        ring: false,
        noise: 0.05,
        first_batch: 0.0,
        first_host_call: 1.0,
        pause: None,
        eras: Vec::new(),
    }
}

/// The factors on the host's and the device's times, in equal eras.
type Factors = Vec<(f64, f64)>;

fn cases() -> Vec<(&'static str, Case, Factors)> {
    let md = |workers| Case { first_batch: 10e3, ..plain(workers, 125, 10e3, 2.0) };
    let tiles = |workers| Case {
        bytes: 256 * 256 * 4,
        feeding: 2.0,
        first_batch: 5e3,
        ..plain(workers, 576, 25.0, 0.4)
    };
    let tiny = Case { feeding: 1.5, first_host_call: 10.0, ..plain(4, 128, 0.5, 0.02) };
    let tub_30 = Case { launch: 300.0, batch: 64, ..plain(16, 576, 200.0, 24.0) };
    let tub_65 = Case { launch: 500.0, batch: 32, ..plain(16, 125, 10e3, 300.0) };
    let even = plain(4, 64, 400.0, 100.0);
    let split = |host, device| Case { splittable: true, ..plain(1, 1, host, device) };
    let kernels = vec![(400.0, 30.0), (100.0, 60.0), (20.0, 2.0)];
    let steady = [
        ("md, fast device, 16 workers", md(16)),
        ("md, fast device, 2 workers", md(2)),
        ("md, fast device, no warm-up", Case { first_batch: 0.0, ..md(16) }),
        ("tiles, 16 workers", tiles(16)),
        ("tiles, 2 workers", tiles(2)),
        ("tiles, neighbours only", Case { ring: true, ..tiles(16) }),
        ("tiles, much other work", Case { chores: 30.0, ..tiles(16) }),
        ("tiles, dear to feed", Case { feeding: 35.0, ..tiles(8) }),
        ("tiny", tiny.clone()),
        ("tiny, slow first batch", Case { first_batch: 2e3, ..tiny }),
        ("bathtub at 30%", tub_30.clone()),
        ("bathtub at 30%, persistent", Case { bytes: 256 * 256 * 4, ..tub_30.clone() }),
        ("bathtub at 30%, neighbours only", Case { ring: true, ..tub_30 }),
        ("bathtub at 65%", tub_65.clone()),
        ("bathtub at 65%, 10% noise", Case { noise: 0.1, ..tub_65 }),
        ("even, 10% noise", Case { noise: 0.1, ..even.clone() }),
        ("even, pauses", Case { pause: Some((7, 50e3)), ..even.clone() }),
        ("even, slow first batch", Case { first_batch: 200e3, ..even.clone() }),
        ("even, dear to feed", Case { feeding: 150.0, ..even.clone() }),
        ("one split call", split(6e3, 2e3)),
        ("one split call, fast device", split(150e3, 300.0)),
        ("three kernels", Case { kernels: kernels.clone(), ..even.clone() }),
        ("three kernels, persistent", Case { kernels, bytes: 1 << 20, ..even.clone() }),
    ];
    let there_and_back = |host, device| vec![(1.0, 1.0), (host, device), (1.0, 1.0)];
    let mut cases: Vec<_> = steady.map(|(name, case)| (name, case, vec![(1.0, 1.0)])).into();
    cases.extend([
        ("device 4x slower, and back", even.clone(), there_and_back(1.0, 4.0)),
        ("cores 4x slower, and back", even.clone(), there_and_back(4.0, 1.0)),
        ("device 40x slower, and back", even.clone(), there_and_back(1.0, 40.0)),
        ("cores 40x slower, and back", even.clone(), there_and_back(40.0, 1.0)),
        ("persistent, device 4x slower", Case { bytes: 1 << 20, ..even }, there_and_back(1.0, 4.0)),
    ]);
    cases
}

fn lasting(case: &Case, factors: &[(f64, f64)], steps: usize) -> Case {
    let eras = factors.iter().map(|&(host, device)| Era { steps, host, device }).collect();
    Case { eras, ..case.clone() }
}

/// The best fixed share of each era among `shares + 1`, and the time of a run that uses them.
fn best_fixed(case: &Case, shares: u32, seeds: u64) -> (Vec<f64>, f64) {
    let mut best = (Vec::new(), 0.0);
    for (index, era) in case.eras.iter().enumerate() {
        let first_batch = if index == 0 { case.first_batch } else { 0.0 };
        let alone = Case { eras: vec![*era], first_batch, ..case.clone() };
        // Short runs draw up a list, by the time of their later steps.
        let short = |share, steps| {
            let case = Case { eras: vec![Era { steps, ..*era }], ..alone.clone() };
            mean_time(&case, Strategy::Share(share), 1)
        };
        let mut ranked: Vec<_> = (0..=shares)
            .map(|part| f64::from(part) / f64::from(shares))
            .map(|share| (share, short(share, 2 + era.steps.min(300) / 16) - short(share, 1)))
            .collect();
        ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
        let timed = (ranked.iter().take(seeds as usize))
            .map(|&(share, _)| (share, mean_time(&alone, Strategy::Share(share), seeds)));
        let (share, time) = timed.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
        best.0.push(share);
        best.1 += time;
    }
    best
}

fn mean_time(case: &Case, strategy: Strategy, seeds: u64) -> f64 {
    (0..seeds).map(|seed| run(case, strategy, seed).time).sum::<f64>() / seeds as f64
}

fn named(name: &str, steps: usize) -> Case {
    let (_, case, factors) = cases().into_iter().find(|case| case.0 == name).unwrap();
    lasting(&case, &factors, steps)
}

/// Checks a whole run against the best fixed share of each era. The model is
/// deterministic, so these are no timings.
fn assert_within(strategy: Strategy, limit: f64, runs: &[(&str, usize)]) {
    for &(name, steps) in runs {
        let case = named(name, steps);
        let ratio = run(&case, strategy, 0).time / best_fixed(&case, 20, 1).1;
        assert!(ratio < limit, "{name}: {strategy:?} took {ratio:.3} of the best fixed share");
    }
}

#[test]
fn auto_keeps_to_one_side_when_the_other_only_hurts() {
    let runs = [
        ("md, fast device, 16 workers", 100),
        ("md, fast device, 2 workers", 100),
        ("one split call, fast device", 100),
        ("tiles, 2 workers", 40),
        ("tiny", 500),
    ];
    assert_within(Strategy::Auto, 1.05, &runs);
}

#[test]
fn auto_finds_the_floor_of_a_bathtub() {
    let runs = [
        ("bathtub at 30%, persistent", 150),
        ("bathtub at 65%, 10% noise", 150),
        ("even, pauses", 200),
        ("even, slow first batch", 200),
        ("even, dear to feed", 200),
        ("one split call", 100),
        ("three kernels", 250),
    ];
    assert_within(Strategy::Auto, 1.05, &runs);
}

#[test]
fn auto_follows_an_optimum_that_moves() {
    let runs = [
        ("device 4x slower, and back", 120),
        ("cores 4x slower, and back", 120),
        ("persistent, device 4x slower", 120),
    ];
    assert_within(Strategy::Auto, 1.05, &runs);
}

#[test]
fn a_side_that_was_given_up_is_taken_back_when_it_recovers() {
    for (host, device) in [(1.0, 20.0), (20.0, 1.0)] {
        let mut case = lasting(&plain(2, 8, 400.0, 200.0), &[(host, device), (1.0, 1.0)], 50);
        case.eras[1].steps = 2500;
        let one_side = run(&case, Strategy::Share(if host > device { 1.0 } else { 0.0 }), 0).time;
        for strategy in [Strategy::Auto, Strategy::Greedy] {
            let ratio = run(&case, strategy, 0).time / one_side;
            assert!(ratio < 0.8, "{strategy:?}, host x{host}, device x{device}: {ratio:.3}");
        }
    }
}

#[test]
fn auto_works_without_barriers() {
    let case = Case { ring: true, ..named("even, 10% noise", 300) };
    assert!(run(&case, Strategy::Auto, 0).time < 1.1 * best_fixed(&case, 20, 1).1);
}

#[test]
fn greedy_is_close_to_the_best_fixed_share() {
    let runs = [
        ("md, fast device, 16 workers", 50),
        ("tiny", 200),
        ("bathtub at 65%", 60),
        ("one split call", 100),
        ("persistent, device 4x slower", 60),
    ];
    assert_within(Strategy::Greedy, 1.1, &runs);
}

#[test]
fn greedy_gives_each_kernel_to_the_side_that_suits_it() {
    assert_within(Strategy::Greedy, 0.8, &[("three kernels", 50)]);
}

#[test]
fn persistent_data_is_not_thrashed() {
    let case = Case { bytes: 1 << 20, ..named("even, 10% noise", 300) };
    assert_eq!(run(&case, Strategy::Share(0.5), 0).moves, case.actors / 2);
    for strategy in [Strategy::Greedy, Strategy::Auto] {
        let moves = run(&case, strategy, 0).moves;
        assert!(moves < 300 * case.actors / 50, "{strategy:?} moved {moves} times");
    }
}

const NOW: Duration = Duration::ZERO;

fn ask(actor: u64, items: u64) -> Ask {
    let (sticky, splittable) = (false, false);
    Ask { actor, kernel: 0x7f00, items, sticky, splittable, to_device: 0, to_host: 0, only: None }
}

fn helms(strategy: Strategy, workers: usize) -> Vec<Helm> {
    let steering = Steering::new(strategy, workers);
    (0..workers).map(|_| Helm::new(steering.clone())).collect()
}

/// Whether each of a worker's sticky actors goes to the device.
fn sides(helm: &mut Helm, actors: impl Iterator<Item = u64>) -> Vec<bool> {
    actors.map(|actor| helm.place(NOW, &Ask { sticky: true, ..ask(actor, 100) }) > 0).collect()
}

fn count(sides: &[bool]) -> f64 {
    sides.iter().filter(|&&on_device| on_device).count() as f64
}

#[test]
fn a_fixed_share_is_met_by_items_for_each_kernel() {
    for share in [0.0, 0.03, 0.3, 0.5, 0.99, 1.0] {
        let helm = &mut helms(Strategy::Share(share), 1)[0];
        let mut surplus = [0.0; 3];
        for call in 0..900 {
            let (kernel, items) = (call as usize % 3, 1 + call * 7919 % 1000);
            let placed = helm.place(NOW, &Ask { kernel, splittable: kernel == 2, ..ask(0, items) });
            assert!(kernel == 2 || placed == 0 || placed == items);
            surplus[kernel] += placed as f64 - share * items as f64;
            assert!(surplus[kernel].abs() <= if kernel == 2 { 1.0 } else { 1000.0 });
        }
    }
}

#[test]
fn sticky_actors_meet_a_share_on_each_worker_and_overall_and_keep_their_sides() {
    for (workers, actors) in [(1, 7), (2, 288), (16, 1), (16, 8)] {
        for share in [0.05, 0.3, 0.5, 0.65] {
            let mut overall = 0.0;
            for helm in &mut helms(Strategy::Share(share), workers) {
                let first = sides(helm, 0..actors);
                assert!((count(&first) - share * actors as f64).abs() < 1.0);
                overall += count(&first);
                let backwards = sides(helm, (0..actors).rev());
                assert!(backwards.iter().rev().eq(&first));
            }
            assert!((overall - share * actors as f64 * workers as f64).abs() <= 0.5001);
        }
    }
}

#[test]
fn a_new_share_moves_the_fewest_actors() {
    let helm = &mut helms(Strategy::Share(0.3), 1)[0];
    let mut before = sides(helm, 0..100);
    for (share, moves) in [(0.35_f64, 5), (0.8, 45), (0.7, 10), (0.0, 70), (1.0, 100)] {
        helm.steering.share.store(share.to_bits(), std::sync::atomic::Ordering::Relaxed);
        let after = sides(helm, 0..100);
        assert_eq!(before.iter().zip(&after).filter(|(was, is)| was != is).count(), moves);
        before = after;
    }
}

#[test]
fn actors_that_are_gone_are_forgotten() {
    let helm = &mut helms(Strategy::Share(0.5), 1)[0];
    for step in 0..3000 {
        sides(helm, step..step + 10);
        assert!(helm.roster.len() < 300, "step {step}");
    }
    let helm = &mut helms(Strategy::Auto, 1)[0];
    for actor in 0..20_000 {
        finish(helm, Duration::from_micros(actor), &ask(actor, 1));
        assert!(helm.roster.len() < 3000);
    }
}

/// Places a call and reports it at once, as having taken no time.
fn finish(helm: &mut Helm, now: Duration, ask: &Ask) -> u64 {
    let placed = helm.place(now, ask);
    helm.host_done(now, ask.kernel, ask.items - placed, Duration::ZERO);
    helm.steering.device_worked(ask.kernel, placed, Duration::ZERO);
    helm.device_done(now, ask.kernel, placed);
    placed
}

#[test]
fn odd_calls_from_many_threads_get_lawful_answers() {
    for strategy in [Strategy::Share(0.4), Strategy::Greedy, Strategy::Auto] {
        std::thread::scope(|scope| {
            for mut helm in helms(strategy, 3) {
                scope.spawn(move || {
                    for call in 0..3000_u64 {
                        let ask = Ask {
                            kernel: (call % 50) as usize,
                            sticky: call % 7 < 2,
                            splittable: call % 7 > 4,
                            only: [None, Some(Side::Host), None, Some(Side::Device)]
                                [call as usize % 4],
                            ..ask(call % 5, [0, 1, 1 << 40][call as usize % 3])
                        };
                        let placed = finish(&mut helm, Duration::from_micros(call), &ask);
                        match ask.only {
                            Some(Side::Host) => assert_eq!(placed, 0),
                            Some(Side::Device) => assert_eq!(placed, ask.items),
                            None => assert!(ask.splittable || placed == 0 || placed == ask.items),
                        }
                    }
                });
            }
        });
    }
}

#[test]
#[ignore = "prints a table; slow unless optimised"]
fn table() {
    const SEEDS: u64 = 3;
    println!(
        "| Case | Steps | Best fixed share | Its time, ms | auto | auto, worst seed | greedy |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (name, case, factors) in cases() {
        for steps in [100, 1000] {
            let case = lasting(&case, &factors, steps);
            let (shares, best) = best_fixed(&case, 20, SEEDS);
            let shares: Vec<_> = shares.iter().map(|s| format!("{:.0}%", s * 100.0)).collect();
            let autos = (0..SEEDS).map(|seed| run(&case, Strategy::Auto, seed).time / best);
            let autos: Vec<_> = autos.collect();
            println!(
                "| {name} | {} | {} | {:.1} | {:.3} | {:.3} | {:.3} |",
                steps * factors.len(),
                shares.join(", "),
                best / 1e3,
                autos.iter().sum::<f64>() / SEEDS as f64,
                autos.iter().copied().fold(0.0, f64::max),
                mean_time(&case, Strategy::Greedy, SEEDS) / best,
            );
        }
    }
}
