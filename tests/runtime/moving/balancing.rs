//! Balancers, under the simulator: there a task costs seeded time, so load is a number of tasks.

use super::assert_says;
use crate::harness::{Host, Program, Setup};
use imbrex::{Balancer, Buf, Builder, Cx, Flow, Handle, Loads, Result, Shape, Step, kind};
use std::sync::{Arc, Mutex};

actor! {
    /// In each step, it calls itself `chores` times and the next actor a few times.
    Toiler { chores: u32, ballast: Buf<u8> }
}

impl Step for Toiler {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        (0..self.chores).for_each(|_| cx.call(cx.addr(), ()));
        if let Some(next) = cx.neighbour([1]) {
            (0..self.chores / 10).for_each(|_| cx.call(next, ()));
        }
        Ok(Flow::Sync)
    }
}

impl Handle<()> for Toiler {
    type Reply = usize;

    fn handle(&mut self, (): (), cx: &Cx<Self>) -> Result<usize> {
        Ok(cx.worker())
    }
}

struct Outcome {
    /// The worker of each actor at the end.
    homes: Vec<usize>,
    migrations: u64,
}

impl Outcome {
    fn held_by(&self, worker: usize) -> usize {
        self.homes.iter().filter(|&&home| home == worker).count()
    }
}

fn simulated(seed: u64, ranks: usize) -> Builder {
    Builder::new().sim_seed(seed).ranks(ranks).workers(1)
}

fn toil(builder: Builder, shape: Shape, toiler: Toiler, syncs: usize) -> Result<Outcome> {
    let kind = kind::<Toiler>("toiler", 1).steps().handles::<()>().portable();
    let outcome = builder.register(kind).drive(|rt| {
        let toilers = rt.spawn::<Toiler>("toilers", shape, toiler)?;
        (0..syncs).try_for_each(|_| rt.run().map(drop))?;
        Ok(Outcome { homes: rt.gather(toilers, ())?, migrations: rt.counters()?.migrations })
    });
    outcome.map(Option::unwrap)
}

fn busy(chores: u32) -> Toiler {
    Toiler { chores, ballast: Buf::default() }
}

fn crowded(len: usize) -> Shape {
    Shape::line(len).on_workers(|_| 0)
}

#[test]
fn an_uneven_load_is_evened_out() {
    for seed in 0..3 {
        let with =
            |name| toil(simulated(seed, 4).balance(name), crowded(32), busy(100), 4).unwrap();
        // Simulated workers differ in speed by up to three times.
        for outcome in [with("greedy"), with("refine")] {
            let is_fair = |worker| (1..=20).contains(&outcome.held_by(worker));
            assert!((0..4).all(is_fair), "seed {seed}: {:?}", outcome.homes);
        }
        assert_eq!(with("none").migrations, 0);
    }
}

#[test]
fn a_slower_rank_ends_with_less_work() {
    for (seed, name) in (0..4).zip(["greedy", "refine"].repeat(2)) {
        let builder = simulated(seed, 3).balance(name).sim_faults("slow-rank=1");
        let outcome = toil(builder, Shape::line(36), busy(100), 5).unwrap();
        assert!(outcome.held_by(1) <= 6, "seed {seed}: {:?}", outcome.homes);
    }
}

/// Assigns by a function, and keeps what it is shown.
struct Recorder<F>(F, Arc<Mutex<Vec<Loads>>>);

impl<F: Fn(&Loads) -> Vec<usize> + Send + Sync + 'static> Balancer for Recorder<F> {
    fn assign(&self, loads: &Loads) -> Vec<usize> {
        self.1.lock().unwrap().push(loads.clone());
        self.0(loads)
    }
}

fn deal(loads: &Loads) -> Vec<usize> {
    loads.actors.iter().map(|actor| actor.coords[0] % loads.workers.len()).collect()
}

/// A seed gives the same load until the first sync, so a balancer that only looks can vet it.
#[test]
fn an_even_load_is_left_alone() {
    let is_even = |&seed: &u64| {
        let shown = Arc::default();
        let stay = |loads: &Loads| loads.actors.iter().flat_map(|actor| actor.on).collect();
        let builder = simulated(seed, 2).balancer(Recorder(stay, Arc::clone(&shown)));
        toil(builder, Shape::line(16), busy(60), 1).unwrap();
        let loads = &shown.lock().unwrap()[0];
        let total: f64 = loads.actors.iter().map(|actor| actor.work).sum();
        loads.longest(&stay(loads)) < 1.04 * total / 2.0
    };
    let seeds: Vec<_> = (0..500).filter(is_even).take(3).collect();
    assert_eq!(seeds.len(), 3);
    for (seed, name) in seeds.into_iter().flat_map(|seed| [(seed, "greedy"), (seed, "refine")]) {
        let outcome = toil(simulated(seed, 2).balance(name), Shape::line(16), busy(60), 1);
        assert_eq!(outcome.unwrap().migrations, 0, "seed {seed}, {name}");
    }
}

#[test]
fn actors_move_only_if_the_gain_beats_the_cost() {
    let migrations = |ballast| {
        let toiler = Toiler { chores: 100, ballast: Buf::zeroed(ballast) };
        toil(simulated(1, 2).link("bandwidth=1MB/s"), crowded(8), toiler, 2).unwrap().migrations
    };
    assert!(migrations(0) > 0);
    assert_eq!(migrations(4 << 20), 0);
}

#[test]
fn the_environment_overrides_a_users_balancer() {
    let program = Program::new(|_| {
        let builder = simulated(1, 2).balancer(Recorder(deal, Arc::default()));
        toil(builder, crowded(4), busy(100), 1).map(|outcome| assert_eq!(outcome.homes, [1; 4]))
    });
    let launch = program.on(&Setup::new(Host::Simulated, 2));
    launch.env("IMBREX_BALANCE", "rotate").run().assert_succeeded();
}

#[test]
fn a_users_balancer_is_shown_the_loads_and_obeyed() {
    let shown = Arc::default();
    let builder = simulated(1, 2).workers(2).balancer(Recorder(deal, Arc::clone(&shown)));
    let outcome = toil(builder, crowded(12), busy(1000), 1).unwrap();
    assert_eq!((outcome.homes, outcome.migrations), ([0, 1, 2, 3].repeat(3), 9));
    let Loads { workers, actors, .. } = &shown.lock().unwrap()[0];
    let seats: Vec<_> = workers.iter().map(|load| (load.worker, load.rank)).collect();
    assert_eq!((seats, actors.len()), (vec![(0, 0), (1, 0), (2, 1), (3, 1)], 12));
    for actor in actors {
        assert!(&*actor.array == "toilers" && actor.on == Some(0) && actor.work > 0.0, "{actor:?}");
        let mut others = actor.links.iter().map(|&(to, _)| actors[to].coords[0]);
        assert!(others.all(|to| [0, 1].contains(&to.wrapping_sub(actor.coords[0]))), "{actor:?}");
    }
    assert!(actors.iter().any(|actor| !actor.links.is_empty()));
}

#[test]
fn a_balancer_that_returns_nonsense_is_reported() {
    let with = |assign: fn(&Loads) -> Vec<usize>| {
        toil(simulated(1, 2).balancer(Recorder(assign, Arc::default())), crowded(6), busy(1000), 1)
    };
    assert_says(with(|_| vec![0; 5]), &["balancer", "5", "6"]);
    assert_says(with(|_| vec![77; 6]), &["balancer", "77"]);
    assert_says(with(|_| panic!("out of ideas")), &["out of ideas"]);
}

#[test]
fn a_large_job_is_balanced_in_groups() {
    let shown = Arc::default();
    let builder = simulated(1, 256).balancer(Recorder(deal, Arc::clone(&shown)));
    // Every eighth rank holds actors, and the first quarter of the job holds twice its share.
    let shape = Shape::line(640).on_ranks(|at| at.key() % 40 % 32 * 8);
    let outcome = toil(builder, shape, busy(30), 2).unwrap();
    let shown = shown.lock().unwrap();
    assert!(shown.len() >= 4);
    assert!(shown.iter().all(|loads| loads.workers.len() <= 64 && loads.actors.len() < 640));
    let in_use = (0..256).filter(|&worker| outcome.held_by(worker) > 0).count();
    assert!(in_use > 128, "{in_use} workers have actors");
    assert!(shown.iter().flat_map(|loads| &loads.actors).any(|actor| actor.on.is_none()));
}
