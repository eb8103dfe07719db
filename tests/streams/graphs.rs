//! Chains, trees and groups; operators; and the ways to drive a plan.

use crate::harness::{Host, Setup};
use crate::{drain, run, two_groups};
use futures::TryStreamExt;
use imbrex::Result;
use imbrex::stream::{Channel, CountWindows, Encoded, Operator, Plan, Route, Size, Stage};

cases![
    a_chain_of_operators_runs_in_a_job_of_any_size,
    a_tree_of_overlapping_groups_merges_as_futures_streams,
    every_rank_drives_two_rounds_with_their_own_arguments,
];

/// Passes on sums of three, and at its end what is left over. Its output is its diary.
struct Batcher {
    out: Channel<u64>,
    windows: CountWindows<u64>,
    diary: String,
}

impl Operator<String> for Batcher {
    type Output = String;

    async fn start(&mut self, _: &Stage) -> Result<()> {
        self.diary.push('<');
        Ok(())
    }

    async fn each(&mut self, text: String, stage: &Stage) -> Result<()> {
        self.diary.push('.');
        match self.windows.push(text.parse().unwrap()) {
            Some(window) => stage.producer(self.out)?.send(window.iter().sum()).await,
            None => Ok(()),
        }
    }

    async fn end(self, stage: &Stage) -> Result<String> {
        stage.producer(self.out)?.send(self.windows.unfinished().iter().sum()).await?;
        Ok(self.diary + ">")
    }
}

/// Four groups, in jobs of one to eight workers.
fn a_chain_of_operators_runs_in_a_job_of_any_size(job: &Setup) -> Result<()> {
    let mut plan = Plan::new();
    let filter = plan.group("filter", Size::Fraction(0.2));
    let source = plan.group("source", Size::Rest);
    let batch = plan.group("batch", Size::Fraction(0.2));
    let sink = plan.group("sink", Size::Count(1));
    let numbers = plan.channel::<u64>("numbers").capacity(256).between(source, filter);
    let texts = plan.channel::<Encoded<String>>("texts").capacity(256).between(filter, batch);
    let out = plan.channel::<u64>("sums").capacity(64).between(batch, sink);
    plan.stage(source, async move |stage| {
        stage
            .producer(numbers)?
            .send_all((0..400).skip(stage.member()).step_by(stage.members()))
            .await
    });
    plan.filter_map(numbers, texts, |n| (n % 2 == 1).then(|| n.to_string()));
    let windows = CountWindows::tumbling(3)?;
    let diaries =
        plan.attach(texts, move || Batcher { out, windows: windows.clone(), diary: String::new() });
    let total = plan.stage(sink, async move |stage| {
        Ok(drain(&stage, out).await?.iter().map(|(_, sum)| sum).sum::<u64>())
    });
    let streams = plan.build()?;
    let job = streams.register(job.builder()).drive(|rt| {
        let results = streams.run(rt)?;
        assert_eq!(results.of(total)?, [200 * 200]);
        let diaries = results.of(diaries)?;
        assert!(diaries.iter().all(|diary| diary.replace('.', "") == "<>"), "{diaries:?}");
        assert!(diaries.iter().all(|diary| diary.starts_with('<') && diary.ends_with('>')));
        assert_eq!(diaries.concat().matches('.').count(), 200);
        let groups = [source, filter, batch, sink].map(|group| streams.members(rt, group).unwrap());
        assert!(groups.iter().all(|group| !group.is_empty() && group.end <= rt.workers()));
        assert_eq!(diaries.len(), groups[2].len());
        if rt.ranks() == 4 {
            assert!(groups.into_iter().flatten().eq(0..rt.workers()), "the groups are apart");
        }
        Ok(())
    });
    job.map(drop)
}

/// Every worker is a leaf and a branch. The root hears from both, on channels that fill up.
fn a_tree_of_overlapping_groups_merges_as_futures_streams(job: &Setup) -> Result<()> {
    let mut plan = Plan::new();
    let [leaves, branches] = ["leaves", "branches"].map(|name| plan.group(name, Size::All));
    let root = plan.group("root", Size::Count(1));
    let up = plan.channel::<u64>("up").by_key(|n| *n).capacity(128).between(leaves, branches);
    let doubled = plan.channel::<u64>("doubled").capacity(128).between(branches, root);
    let direct = plan.channel::<u64>("direct").capacity(128).between(leaves, root);
    plan.stage(leaves, async move |stage| {
        assert_eq!((stage.member(), stage.members()), (stage.worker(), stage.workers()));
        let (up, direct) = (stage.producer(up)?, stage.producer(direct)?);
        for n in 1..=40 {
            up.send(n).await?;
            direct.send(n).await?;
        }
        Ok(())
    });
    plan.filter_map(up, doubled, |n| Some(2 * n));
    let total = plan.stage(root, async move |stage| {
        let both = futures::stream::select_all([stage.consumer(doubled)?, stage.consumer(direct)?]);
        both.try_fold(0, async |sum, n| Ok(sum + n)).await
    });
    run(job, plan, |rt, results| {
        assert_eq!(results.of(total)?, [3 * 820 * rt.workers() as u64]);
        Ok(())
    })
}

fn every_rank_drives_two_rounds_with_their_own_arguments(job: &Setup) -> Result<()> {
    let (mut plan, from, to) = two_groups();
    let draft = plan.channel::<u64>("numbers").route(Route::Fixed);
    let numbers = draft.capacity(128).between(from, to);
    plan.stage(from, async move |stage| stage.producer(numbers)?.send_all(0..stage.args()?).await);
    let counts = plan.stage(to, async move |stage| Ok(drain(&stage, numbers).await?.len() as u64));
    let streams = plan.build()?;
    let drivers = streams.register(job.builder()).spmd(|rt| {
        for count in [70_u64, 5] {
            streams.start(rt, &count)?;
            let results = streams.finish(rt)?;
            let sent = count * streams.members(rt, from)?.len() as u64;
            assert_eq!(results.of(counts)?.iter().sum::<u64>(), sent);
            assert_eq!(results.totals(numbers).sent, sent);
        }
        Ok(())
    })?;
    assert_eq!(drivers.len(), if job.host == Host::Mpi { 1 } else { job.ranks });
    Ok(())
}

#[test]
fn a_trace_names_each_stage() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    let mut plan = Plan::new();
    let (from, to) = (plan.group("sowing", Size::Rest), plan.group("reaping", Size::Count(1)));
    let grain = plan.channel::<u64>("grain").between(from, to);
    plan.stage(from, async move |stage| stage.producer(grain)?.send_all(0..100).await);
    plan.stage(to, async move |stage| drain(&stage, grain).await);
    let streams = plan.build().unwrap();
    let builder = Setup::new(Host::InProcess, 2).builder().trace(&path);
    streams.register(builder).drive(|rt| streams.run(rt).map(drop)).unwrap();
    let trace: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    for (rank, name) in ["sowing", "reaping"].into_iter().enumerate() {
        let is_named = |event: &&serde_json::Value| event["name"].to_string().contains(name);
        let ranks = Vec::from_iter(events.iter().filter(is_named).map(|event| &event["pid"]));
        assert!(
            !ranks.is_empty() && ranks.iter().all(|pid| **pid == rank + 1),
            "{name}: {ranks:?}"
        );
    }
}
