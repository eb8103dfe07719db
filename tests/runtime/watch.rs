//! Counters, traces and logs.

use crate::harness::{Host, Program, Setup};
use imbrex::{
    Buf, Builder, Cx, Face, Flow, Handle, Port, Reduce, Result, Runtime, Shape, Step, Sum, kind,
};
use serde_json::Value;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

cases![counters_add_up_over_the_job];

const EDGE: Port<Buf<u8>, Face> = Port::new("edge");
const TOTAL: Reduce<u64, Sum> = Reduce::new("total");
const ACTORS: usize = 10;
const STEPS: u64 = 6;
const EDGE_BYTES: usize = 20_000;
const AWKWARD: &str = "\"solve\"\n</script>\\";

actor!(Link {});

impl Step for Link {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let _span = cx.span(AWKWARD);
        for (face, neighbour) in cx.faces() {
            cx.send(neighbour, EDGE, face.opposite(), Buf::zeroed(EDGE_BYTES));
        }
        for (face, _) in cx.faces() {
            cx.recv(EDGE, face).await?;
        }
        cx.contribute(TOTAL, 1);
        assert_eq!(cx.reduced(TOTAL).await?, ACTORS as u64);
        assert!(cx.counters().steps >= cx.step());
        Ok(if cx.step() + 1 < STEPS { Flow::Continue } else { Flow::Done })
    }
}

impl Handle<()> for Link {
    type Reply = ();

    fn handle(&mut self, (): (), cx: &Cx<Self>) -> Result<()> {
        tracing::info!("called on {}", cx.rank());
        Ok(())
    }
}

fn chain(builder: Builder, check: impl FnOnce(&Runtime) -> Result<()>) -> Result<()> {
    let job = builder.register(kind::<Link>("link", 1).steps().handles::<()>()).drive(|rt| {
        let links = rt.spawn::<Link>("links", Shape::line(ACTORS), Link {})?;
        rt.run()?;
        rt.gather(links, ())?;
        check(rt)
    });
    job.map(drop)
}

fn counters_add_up_over_the_job(job: &Setup) -> Result<()> {
    chain(job.builder(), |rt| {
        let counters = rt.counters()?;
        assert_eq!((counters.steps, counters.calls), (ACTORS as u64 * STEPS, ACTORS as u64));
        let crossings = 2 * (job.ranks as u64 - 1) * STEPS;
        assert_eq!(counters.messages == 0, job.ranks == 1);
        assert!(counters.messages >= crossings && counters.packets >= crossings, "{counters:?}");
        assert_eq!(counters.bytes / (2 * STEPS * EDGE_BYTES as u64), job.ranks as u64 - 1);
        Ok(())
    })
}

fn events(path: &Path) -> Vec<Value> {
    let mut trace: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    serde_json::from_value(trace["traceEvents"].take()).unwrap()
}

#[test]
fn one_trace_holds_every_rank_on_one_clock() {
    let program = Program::new(|job| chain(job.builder(), |_| Ok(())));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a trace.json");
    for setup in Setup::each_kind_of_process(3) {
        let setup = Setup { workers: 2, ..setup };
        program.on(&setup).env("IMBREX_TRACE", path.display()).run().assert_succeeded();
        let events = events(&path);
        let of = |phase: &'static str| events.iter().filter(move |event| event["ph"] == phase);
        let time = |event: &Value| event["ts"].as_f64().unwrap();
        let spans = of("b").filter(|event| event["name"] == AWKWARD).count();
        assert_eq!(spans, ACTORS * STEPS as usize);
        let sent: BTreeMap<_, _> = of("s").map(|event| (event["id"].to_string(), event)).collect();
        let mut crossings = 0;
        for end in of("f") {
            let start = sent[&end["id"].to_string()];
            assert!(time(start) <= time(end), "{start} arrives before it leaves: {end}");
            crossings += u64::from(start["pid"] != end["pid"]);
        }
        assert!(crossings >= 4 * STEPS, "{crossings} arrows between ranks on {setup:?}");
    }
}

#[test]
fn a_full_trace_stops_growing_and_the_job_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let sizes = [20, 100_000].map(|limit| {
        let path = folder.path().join("trace.json");
        let builder = Setup::new(Host::InProcess, 2).builder().trace(&path).trace_limit(limit);
        chain(builder, |_| Ok(())).unwrap();
        events(&path).len()
    });
    assert!(sizes[0] < 2 * 3 * 20 && sizes[1] > 400, "{sizes:?}");
}

#[test]
fn a_trace_that_cannot_be_written_is_refused_before_the_run() {
    let program = Program::new(|job| chain(job.builder(), |_| panic!("the job ran")));
    let folder = tempfile::tempdir().unwrap();
    for setup in Setup::each_kind_of_process(2) {
        let launch =
            program.on(&setup).env("IMBREX_TRACE", folder.path().join("no/t.json").display());
        launch.run().assert_refused(&["name a file in a folder that exists"]);
    }
}

#[test]
fn ranks_that_differ_in_a_setting_are_told_which() {
    let program = Program::new(|job| chain(job.builder(), |_| Ok(())));
    let Some(setup) = Setup::mpi(2) else { return };
    for (name, value) in [("IMBREX_TRACE", "unused.json"), ("IMBREX_COMM_THREADS", "1")] {
        let outcome = program.on(&setup).env_of_last_rank(name, value).run();
        outcome.assert_refused(&["the ranks differ in", &format!("-x {name}")]);
    }
}

#[test]
fn a_failed_job_in_one_process_leaves_its_trace() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    let builder = Setup::new(Host::InProcess, 2).builder().trace(&path);
    assert!(chain(builder, |_| Err(imbrex::Error::new("late"))).is_err());
    assert!(events(&path).iter().any(|event| event["name"] == AWKWARD));
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// It has a process to itself. While a process has one subscriber, `tracing` lets the first thread
/// to reach a log statement decide whether it is on, and that could be another test's.
#[test]
fn logs_are_tagged_with_rank_and_actor() {
    Program::new(check_tags).on(&Setup::new(Host::InProcess, 2)).run().assert_succeeded();
}

fn check_tags(job: &Setup) -> Result<()> {
    let log = Log::default();
    let sink = log.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || sink.clone()).finish();
    tracing::subscriber::with_default(subscriber, || chain(job.builder(), |_| Ok(()))).unwrap();
    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    for (actor, rank) in (0..ACTORS).map(|actor| (actor, actor / 5)) {
        let tags = format!("rank{{rank={rank}}}:actor{{actor=links[{actor}]}}: ");
        let line = log.lines().find(|line| line.contains(&tags));
        assert!(line.is_some_and(|line| line.ends_with(&format!("on {rank}"))), "{tags} in {log}");
    }
    Ok(())
}
