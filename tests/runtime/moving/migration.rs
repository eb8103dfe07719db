//! What stays true when actors move, and pausing them at a step.

use super::drive;
use super::nomad::{Do, Habits, Nomad, nomad};
use crate::harness::Setup;
use crate::reductions::ROLL;
use imbrex::{Array, Cx, Flow, Handle, Result, Shape, Step, kind};

cases![
    rotate_moves_all_that_may_move_and_handles_stay_valid,
    confined_actors_rotate_among_their_workers_only,
    inserting_and_migrating_keep_to_the_confined_workers,
    an_actor_that_awaits_a_result_is_left_in_place,
    run_to_pauses_arrays_that_step_at_different_rates,
];

/// Takes one step, and says where it is.
#[derive(serde::Serialize, serde::Deserialize)]
struct Settler<const N: usize>(Flow);

impl<const N: usize> imbrex::Actor for Settler<N> {
    type Init = Flow;

    fn new(flow: Flow, _: &imbrex::Site) -> Result<Self> {
        Ok(Self(flow))
    }
}

impl<const N: usize> Step for Settler<N> {
    async fn step(&mut self, _: &Cx<Self>) -> Result<Flow> {
        Ok(self.0)
    }
}

impl<const N: usize> Handle<()> for Settler<N> {
    type Reply = usize;

    fn handle(&mut self, (): (), cx: &Cx<Self>) -> Result<usize> {
        Ok(cx.worker())
    }
}

fn rotate_moves_all_that_may_move_and_handles_stay_valid(job: &Setup) -> Result<()> {
    let builder = job.builder().balance("rotate").register(nomad().steps());
    let builder = builder.register(kind::<Settler<0>>("rooted", 1).steps().handles::<()>());
    let builder =
        builder.register(kind::<Settler<1>>("free", 1).steps().handles::<()>().portable());
    drive(job, builder, |rt| {
        let (workers, dealt) = (rt.workers(), || Shape::line(7).round_robin());
        let homes = |turns: usize| (0..7).map(move |key| (key + turns) % workers);
        let (ring, pinned) =
            (rt.ring("ring", dealt(), 2)?, rt.ring("pinned", dealt().pinned(), 2)?);
        let rooted = rt.spawn::<Settler<0>>("rooted", dealt(), Flow::Sync)?;
        let done = rt.spawn::<Settler<1>>("done", dealt(), Flow::Done)?;
        let service = rt.service::<Settler<1>>("service", Flow::Sync)?;
        let (some, word) = (rt.subset(ring, [1, 4, 6])?, rt.share(77)?);
        for turns in 1..=3 {
            // The round is half contributed when the actors move.
            rt.tell_one(ring.at(4), Do::Give(Some(some)))?;
            assert_eq!(rt.run()?, Flow::Sync);
            [1, 6]
                .into_iter()
                .try_for_each(|key| rt.tell_one(ring.at(key), Do::Give(Some(some))))?;
            assert_eq!(rt.reduced(some, ROLL)?, [1, 4, 6]);
            rt.tell(some, Do::HearShared(word))?;
            rt.expect(ring, |seen| seen.worker, homes(turns))?;
        }
        rt.expect(ring, |seen| seen.heard, [0, 3, 0, 0, 3, 0, 3].map(|count| vec![77; count]))?;
        rt.expect(pinned, |seen| seen.worker, homes(0))?;
        rt.expect_ring(ring, 6).and_then(|()| rt.expect_ring(pinned, 6))?;
        assert!(rt.gather(rooted, ())?.into_iter().eq(homes(0)));
        assert!(rt.gather(done, ())?.into_iter().eq(homes(0)));
        let ranks = rt.gather(service, ())?.into_iter().map(|at| at / rt.workers_per_rank());
        assert!(ranks.eq(0..rt.ranks()));
        assert_eq!(rt.counters()?.migrations, if workers == 1 { 0 } else { 21 });
        Ok(())
    })
}

fn an_actor_that_awaits_a_result_is_left_in_place(job: &Setup) -> Result<()> {
    drive(job, job.builder().balance("rotate").register(nomad()), |rt| {
        let pair = rt.nomads("a", Shape::line(2).on_workers(|_| 0))?;
        rt.tell_one(pair.at(0), Do::AwaitEcho)?;
        rt.balance()?;
        rt.tell_one(pair.at(1), Do::AwaitEcho)?;
        assert_eq!(rt.run()?, Flow::Done);
        rt.expect(
            pair,
            |seen| (seen.worker, seen.heard),
            [(0, vec![2]), (1 % rt.workers(), vec![2])],
        )
    })
}

fn run_to_pauses_arrays_that_step_at_different_rates(job: &Setup) -> Result<()> {
    drive(job, job.builder().balance("greedy").register(nomad().steps()), |rt| {
        let rings: [Array<Nomad>; 2] =
            [rt.ring("short", Shape::line(7), 3)?, rt.ring("long", Shape::line(2), 50)?];
        let expect = |steps: [u64; 2]| (0..2).try_for_each(|i| rt.expect_ring(rings[i], steps[i]));
        assert_eq!(rt.run_to(0)?, Flow::Sync);
        expect([0, 0])?;
        // An actor's own pause comes first, and one that has reached the step stays where it is.
        for (limit, steps) in [(2, [2, 2]), (8, [3, 8]), (5, [5, 8]), (5, [5, 8])] {
            assert_eq!(rt.run_to(limit)?, Flow::Sync);
            expect(steps)?;
        }
        let mut told = Vec::new();
        rt.run_to_with(20, |step| told.push(step))?;
        assert!(told.is_sorted() && told.iter().all(|&step| step <= 20), "{told:?}");
        expect([6, 20])?;
        // No limit is left behind.
        rt.run()?;
        expect([9, 50])
    })
}

fn confined_actors_rotate_among_their_workers_only(job: &Setup) -> Result<()> {
    drive(job, job.builder().balance("rotate").register(nomad().steps()), |rt| {
        let (workers, dealt) = (rt.workers(), || Shape::line(7).round_robin());
        let (ring, pinned) =
            (rt.ring("ring", dealt(), 2)?, rt.ring("pinned", dealt().pinned(), 2)?);
        for wrong in [0..0, 0..workers + 1] {
            assert!(rt.confine(wrong).unwrap_err().is_usage());
        }
        let first = workers.min(2) - 1;
        let count = workers - first;
        rt.confine(first..workers)?;
        for turns in 0..3 {
            let homes = (0..7).map(|key| first + (key * count / 7 + turns) % count);
            rt.expect(ring, |seen| seen.worker, homes)?;
            assert_eq!(rt.run()?, Flow::Sync);
        }
        rt.expect(pinned, |seen| seen.worker, (0..7).map(|key| key % workers))?;
        rt.expect_ring(ring, 6)
    })
}

fn inserting_and_migrating_keep_to_the_confined_workers(job: &Setup) -> Result<()> {
    drive(job, job.builder().register(nomad()), |rt| {
        let (late, last) = (rt.nomads("late", Shape::sparse([]))?, rt.workers() - 1);
        rt.confine(last..last + 1)?;
        rt.insert(late, rt.own((0..4).map(|key| (key, Habits::default()))))?;
        rt.expect(late, |seen| seen.worker, [last; 4])?;
        for rank in [0, rt.ranks() - 1] {
            rt.migrate(late, rt.own((0..4).map(|key| (key, rank))))?;
        }
        rt.expect(late, |seen| seen.worker, [last; 4])
    })
}

/// Is busy in each step, in the simulator's time.
#[derive(serde::Serialize, serde::Deserialize)]
struct Toiler;

impl imbrex::Actor for Toiler {
    type Init = ();

    fn new((): (), _: &imbrex::Site) -> Result<Self> {
        Ok(Self)
    }
}

impl Step for Toiler {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        cx.spend(std::time::Duration::from_millis(5));
        Ok(Flow::Sync)
    }
}

impl Handle<()> for Toiler {
    type Reply = usize;

    fn handle(&mut self, (): (), cx: &Cx<Self>) -> Result<usize> {
        Ok(cx.worker())
    }
}

/// The larger job has two groups of workers that trade.
#[test]
fn confined_actors_are_balanced_among_their_workers_only() {
    for (balancer, ranks, range) in [("refine", 6, 1..5), ("greedy", 74, 3..71)] {
        let job = Setup { workers: 1, ..Setup::new(crate::harness::Host::Simulated, ranks) };
        let toiler = kind::<Toiler>("toiler", 1).steps().handles::<()>().portable();
        let places = job.builder().balance(balancer).register(toiler).drive(|rt| {
            let heap = Shape::line(2 * range.len()).on_workers(|_| range.start);
            let toilers = rt.spawn::<Toiler>("toilers", heap, ())?;
            rt.confine(range.clone())?;
            (0..3).try_for_each(|_| rt.run().map(drop))?;
            rt.gather(toilers, ())
        });
        let used = std::collections::BTreeSet::from_iter(places.unwrap().unwrap());
        assert!(used.into_iter().eq(range), "{balancer}");
    }
}
