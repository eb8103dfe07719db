//! `particles` against a plain serial loop.

#[path = "../../examples/particles/physics.rs"]
pub(crate) mod physics;

use crate::run::{Run, run};
use physics::Particle;

pub(crate) fn cloud(particles: u64, even: bool) -> Vec<Particle> {
    (0..particles).map(|id| Particle::new(id, even)).collect()
}

fn serial(particles: u64, steps: u64, even: bool) -> String {
    let mut cloud = cloud(particles, even);
    (0..steps).for_each(|step| physics::push(&mut cloud, step));
    format!("{:016x}", physics::checksum(&cloud))
}

/// Runs `program` on the standard cloud, checks its result, and returns the number of migrations.
#[track_caller]
pub(crate) fn check(program: Run, particles: u64, steps: u64) -> u64 {
    let program = program.flag("--particles", particles.to_string());
    let json = program.flag("--steps", steps.to_string()).json();
    assert_eq!(json["checksum"], serial(particles, steps, false), "{json}");
    assert_eq!(json["count"], particles, "{json}");
    json["migrations"].as_u64().unwrap()
}

#[test]
fn every_layout_and_balancer_gives_the_serial_checksum() {
    for (blocks, layout) in
        [(2, "WORKERS=2"), (4, "RANKS=2 WORKERS=1 SPREAD=2"), (3, "RANKS=3 WORKERS=2")]
    {
        for balancer in ["none", "greedy", "refine", "rotate"] {
            let program = run(&format!("particles --blocks {blocks} --sync-every 3"));
            let moves = check(program.with(&format!("{layout} BALANCE={balancer}")), 500, 12);
            match balancer {
                "none" => assert_eq!(moves, 0, "{layout}"),
                "rotate" => assert!(moves > 0, "{layout}"),
                _ => {}
            }
        }
    }
    check(run("particles --blocks 4").with("SIM_SEED=1 RANKS=5 BALANCE=rotate"), 500, 12);
}

#[test]
fn edge_sizes_give_the_serial_checksum() {
    for (blocks, particles, steps) in [(1, 50, 9), (3, 0, 6), (3, 50, 0), (2, 1, 1)] {
        let program = run(&format!("particles --blocks {blocks}")).with("RANKS=3 BALANCE=rotate");
        check(program, particles, steps);
    }
    let json = run("particles --even --blocks 3 --particles 300 --steps 5").with("RANKS=2").json();
    assert_eq!(json["checksum"], serial(300, 5, true));
}

#[test]
fn an_exchange_group_gives_the_serial_checksum() {
    let decoupled = |flags: &str| run(&format!("particles --exchange decoupled {flags}"));
    for (flags, layout) in [
        ("--blocks 1", "RANKS=3 WORKERS=1"),
        ("--blocks 2", "WORKERS=1"),
        ("--blocks 3", "WORKERS=3 BALANCE=greedy"),
        ("--blocks 5 --sync-every 100", "SIM_SEED=1 RANKS=5 WORKERS=2"),
        ("--blocks 4 --share 0.5", "SIM_SEED=2 RANKS=4 WORKERS=1"),
        ("--blocks 3 --share 0.25", "WORKERS=1"),
    ] {
        check(decoupled(flags).with(layout), 500, 12);
    }
    let rotate = "RANKS=3 WORKERS=2 BALANCE=rotate";
    assert!(check(decoupled("--blocks 3").with(rotate), 500, 12) > 0);
    assert_eq!(check(decoupled("--blocks 3 --share 0.3").with(rotate), 500, 12), 0);
    for (particles, steps) in [(0, 6), (50, 0)] {
        check(decoupled("--blocks 3").with("RANKS=2 WORKERS=1"), particles, steps);
    }
}

/// The program fails if a particle ends in the wrong cell, so these cross in the last step.
#[test]
fn particles_that_cross_an_edge_or_a_corner_arrive_in_that_step() {
    let (side, particles) = (20, 60_000);
    let before = cloud(particles, false);
    let mut after = before.clone();
    physics::push(&mut after, 0);
    let hops = |(old, new): (&Particle, &Particle)| {
        (0..3).filter(|&axis| old.cell(side)[axis] != new.cell(side)[axis]).count()
    };
    let hops = Vec::from_iter(before.iter().zip(&after).map(hops));
    assert!(hops.contains(&2) && hops.contains(&3));
    for exchange in ["neighbours", "decoupled"] {
        let program = run(&format!("particles --blocks {side} --exchange {exchange}"));
        check(program.with("RANKS=2"), particles, 1);
    }
}

#[test]
fn the_cloud_starts_in_one_half_and_drifts_to_the_other() {
    let lower = |cloud: &[Particle]| {
        cloud.iter().filter(|particle| particle.cell(2)[0] == 0).count() as f64 / cloud.len() as f64
    };
    assert!((0.88..0.92).contains(&lower(&cloud(5000, false))));
    assert!((0.47..0.53).contains(&lower(&cloud(5000, true))));
    let mut cloud = cloud(300, false);
    for step in 0..200 {
        let before = cloud.clone();
        physics::push(&mut cloud, step);
        for (old, new) in before.iter().zip(&cloud) {
            let moved = [0, 1, 2].map(|axis| (new.position[axis] - old.position[axis]).abs());
            let cells = moved.map(|far| far.min(1.0 - far) * f64::from(physics::FINEST_GRID));
            assert!(cells.iter().all(|&cells| cells < 1.0), "{cells:?}");
        }
    }
    assert!(lower(&cloud) < 0.2, "{}", lower(&cloud));
}

#[test]
fn the_checksum_depends_on_all_of_a_particle() {
    let whole = physics::checksum(&cloud(3, false));
    for word in 0..size_of::<Particle>() / 8 {
        let mut changed = cloud(3, false);
        bytemuck::cast_slice_mut::<_, u64>(&mut changed[1..])[word] ^= 1;
        assert_ne!(physics::checksum(&changed), whole);
    }
}
