//! A simulation that feeds an analysis beside it, and is steered by it.

use crate::harness::{Folder, Setup};
use imbrex::stream::{Channel, End, Output, Plan, Route, Size, Streams, Threshold, TimeWindows};
use imbrex::{Actor, Array, Cx, Flow, Handle, Result, Runtime, Shape, Site, Step, kind};
use serde::{Deserialize, Serialize};
use std::ops::Range;

cases![
    actors_produce_across_syncs_migrations_and_a_restart,
    a_handler_produces_and_hears_the_steering_of_an_earlier_run,
];

const ACTORS: usize = 7;
const BURST: u64 = 12;

/// The actor, its step, and a number within the step's burst.
type Reading = [u64; 3];

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Probe(Channel<Reading, u64>);

impl Actor for Probe {
    type Init = Self;

    fn new(init: Self, _: &Site) -> Result<Self> {
        Ok(init)
    }
}

impl Step for Probe {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let burst = (0..BURST).map(|n| [cx.index().key() as u64, cx.step(), n]);
        self.0.producer(cx)?.send_all(burst).await?;
        Ok(if cx.step() % 2 == 1 { Flow::Sync } else { Flow::Continue })
    }
}

/// Sends one reading, and replies with the steering that it has heard.
impl Handle<u64> for Probe {
    type Reply = Option<u64>;

    fn handle(&mut self, step: u64, cx: &Cx<Self>) -> Result<Option<u64>> {
        let out = self.0.producer(cx)?;
        assert_eq!(out.try_send([cx.index().key() as u64, step, 0])?, None);
        out.steering()
    }
}

/// The windows of two steps with their counts, and the rounds that fired.
type Findings = (Vec<(Range<u64>, u64)>, Vec<u64>);

/// A channel so small that steps wait for room, to one member that checks each actor's order.
fn analysis() -> Result<(Streams, Probe, Output<Findings>)> {
    let mut plan = Plan::new();
    let watch = plan.group("watch", Size::Count(1));
    let draft = plan.channel::<Reading>("readings").capacity(240).steered_by::<u64>();
    let readings = draft.between(End::Actors, watch);
    let findings = plan.stage(watch, async move |stage| {
        let mut input = stage.consumer(readings)?;
        let mut next = [stage.args::<u64>()? * BURST; ACTORS];
        let mut windows = TimeWindows::<u64>::new(2, ACTORS)?;
        let (mut most, mut fired) = (Threshold::new(ACTORS, 0.7, |a, b| a + b)?, Vec::new());
        while let Some([actor, step, n]) = input.recv().await? {
            assert_eq!(step * BURST + n, next[actor as usize], "from actor {actor}");
            next[actor as usize] += 1;
            windows.add(actor as usize, step, |count| *count += 1)?;
            if let Some(round) = most.add(actor as usize, step, 1)? {
                assert_eq!((round.value, round.contributors.len()), (5, 5));
                fired.push(round.number);
            }
        }
        assert!(windows.late() == 0 && most.finish().unmet.is_empty());
        Ok((windows.finish().collect(), fired))
    });
    Ok((plan.build()?, Probe(readings), findings))
}

fn actors_produce_across_syncs_migrations_and_a_restart(job: &Setup) -> Result<()> {
    let (folder, other) = (Folder::new(), Setup { workers: 3 - job.workers, ..job.clone() });
    for (job, first) in [(job, 0), (&other, 4)] {
        let (streams, probe, findings) = analysis()?;
        let builder = job.builder().register(kind::<Probe>("probe", 1).steps().portable());
        streams.register(builder.balance("rotate")).drive(|rt: &Runtime| {
            let probes = match rt.restore::<Array<Probe>>(folder.path(), "probes")? {
                Some(restored) => restored.state,
                None => rt.spawn("probes", Shape::line(ACTORS), probe)?,
            };
            streams.start(rt, &first)?;
            for _ in 0..2 {
                assert_eq!(rt.run()?, Flow::Sync);
                rt.balance()?;
            }
            if first == 0 {
                rt.checkpoints(folder.path(), "probes")?.save(&probes)?;
            }
            assert_eq!(rt.run()?, Flow::Sync);
            let (windows, fired) = streams.finish(rt)?.of(findings)?.remove(0);
            let starts = (first..first + 6).step_by(2);
            let expected = starts.map(|start| (start..start + 2, 2 * BURST * ACTORS as u64));
            assert_eq!(windows, Vec::from_iter(expected));
            assert_eq!(fired, Vec::from_iter(first..first + 6));
            assert_eq!(rt.counters()?.migrations > 0, rt.workers() > 1);
            Ok(())
        })?;
    }
    Ok(())
}

/// Each `run` must deliver the few readings, and the steering that they cause.
fn a_handler_produces_and_hears_the_steering_of_an_earlier_run(job: &Setup) -> Result<()> {
    let mut plan = Plan::new();
    let (work, watch) = (plan.group("work", Size::Rest), plan.group("watch", Size::Count(1)));
    let draft = plan.channel::<Reading>("readings").route(Route::Fixed).steered_by::<u64>();
    let readings = draft.between(End::Actors, watch);
    plan.stage(work, async |_| Ok(()));
    let sources = plan.stage(watch, async move |stage| {
        let (mut input, mut sources) = (stage.consumer(readings)?, Vec::new());
        while input.recv().await?.is_some() {
            sources.push(input.source());
            input.steer(&(sources.len() as u64))?;
        }
        Ok(sources)
    });
    let streams = plan.build()?;
    let builder = job.builder().register(kind::<Probe>("probe", 1).handles::<u64>());
    let job = streams.register(builder).drive(|rt| {
        let shape = streams.place(rt, work, Shape::line(ACTORS))?;
        let probes = rt.spawn::<Probe>("probes", shape, Probe(readings))?;
        streams.start(rt, &())?;
        for turn in 0..ACTORS as u64 {
            assert_eq!(rt.ask(probes.at(turn as usize), turn)?, (turn > 0).then_some(turn));
            rt.run()?;
        }
        let (sources, workers) = (streams.finish(rt)?.of(sources)?, streams.members(rt, work)?);
        assert!(sources[0].len() == ACTORS && sources[0].is_sorted(), "{sources:?}");
        assert!(sources[0].iter().all(|source| workers.contains(source)), "{sources:?}");
        Ok(())
    });
    job.map(drop)
}
