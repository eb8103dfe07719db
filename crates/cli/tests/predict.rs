//! `imbrex predict` as a user runs it: on traces whose answers are known, and on a real one.

mod common;

use std::fs;
use std::process::Command;

use common::{MS, Sample, TaskId, US};
use imbrex_runtime::{Actor, Builder, Cx, Face, Flow, Port, Shape, Site, Step, kind};
use imbrex_trace::{Cause, Chore, MessageId, Record, Via};
use serde_json::Value;

/// Gives the status, stdout, stderr and the page `p`. The trace, `t`, must be left as it was.
fn predict(trace: &[u8], flags: &str) -> (Option<i32>, String, String, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("t"), trace).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_imbrex"));
    command.current_dir(&folder).args(["predict", "t"]).args(flags.split_whitespace());
    let output = command.output().unwrap();
    assert_eq!(fs::read(folder.path().join("t")).unwrap(), trace);
    let [out, err] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    let page = fs::read_to_string(folder.path().join("p")).unwrap_or_default();
    (output.status.code(), out, err, page)
}

fn figures(trace: &[u8], flags: &str) -> Value {
    let (status, out, err, _) = predict(trace, &format!("{flags} --json"));
    assert_eq!(status, Some(0), "{err}");
    out.parse().unwrap()
}

fn micros(seconds: &Value) -> u64 {
    (seconds.as_f64().unwrap() * 1e6).round() as u64
}

/// The predicted `seconds`, in microseconds.
fn time(sample: &Sample, flags: &str) -> u64 {
    micros(&figures(&sample.bytes(), flags)["seconds"])
}

/// Changes the message that a worker has just sent.
fn resend(sample: &mut Sample, worker: usize, new_via: Via, new_priority: i64) {
    if let Some(Record::Send { via, priority, .. }) = sample.tracks[worker].records.last_mut() {
        (*via, *priority) = (new_via, new_priority);
    }
}

/// A handler of an actor with no other task.
fn call(sample: &mut Sample, worker: usize, begin: u64, end: u64) -> TaskId {
    let index = (worker as u64) << 32 | sample.tracks[worker].records.len() as u64;
    let actor = imbrex_trace::Actor { array: 0, dims: 1, index };
    sample.task(worker, Cause::Call, Some(actor), begin, end)
}

/// Each pair's first rank sends `bytes` at once, and its second then computes for `work`.
fn transfers(ranks: u32, pairs: &[(usize, usize, u64)], bytes: u64) -> Sample {
    let mut sample = Sample::new(ranks, 1, 1);
    let mut send = |&(from, to, _): &(usize, usize, u64)| {
        let task = call(&mut sample, from, 0, 0);
        sample.send(task, 0, to, bytes)
    };
    let messages = Vec::from_iter(pairs.iter().map(&mut send));
    for (message, &(_, to, work)) in messages.into_iter().zip(pairs) {
        let task = call(&mut sample, to, 0, work);
        sample.deliver(message, 0, task);
    }
    sample
}

#[test]
fn a_ring_pays_latency_and_transfer_in_each_step() {
    let ring = Sample::ring(3, 1, 5, MS, 0);
    assert_eq!(time(&ring, ""), 5000);
    assert_eq!(time(&ring, "--link latency=2ms"), 5000 + 4 * 2000);
    assert_eq!(time(&ring, "--link latency=2ms,bandwidth=4MB/s"), 5000 + 4 * 3000);
    assert_eq!(time(&ring, "--link latency=2ms,ranks-per-node=3"), 5000);
}

#[test]
fn the_traced_link_is_the_default_and_can_be_taken_away() {
    let mut ring = Sample::ring(2, 1, 5, MS, 3 * MS + 20 * US);
    ring.job.link = Some("latency=3ms".into());
    let own = figures(&ring.bytes(), "");
    for key in ["seconds", "traced_seconds", "replayed_seconds"] {
        assert_eq!(micros(&own[key]), 5000 + 4 * 3020, "{key}");
    }
    assert_eq!(time(&ring, "--link NONE"), 5000 + 4 * 20);
}

#[test]
fn a_worker_runs_what_is_ready_instead_of_keeping_the_traced_order() {
    let mut sample = transfers(2, &[(0, 1, MS)], 8);
    call(&mut sample, 1, MS, 4 * MS);
    assert_eq!(time(&sample, "--link latency=3ms"), 4000);
    assert_eq!(time(&sample, "--link latency=5ms"), 6000);
}

#[test]
fn overhead_between_tasks_is_kept_and_idle_time_is_not() {
    let mut sample = Sample::new(1, 1, 1);
    call(&mut sample, 0, 0, MS);
    sample.idle(0, MS, 5 * MS);
    call(&mut sample, 0, 5 * MS + 300 * US, 6 * MS + 300 * US);
    let (_, out, err, _) = predict(&sample.bytes(), "");
    assert!(out.contains("6.30 ms") && out.contains("2.30 ms"), "{out}");
    assert!(err.contains("The prediction may be as far off"), "{err}");
}

#[test]
fn a_send_leaves_at_its_offset_and_needs_no_later_take() {
    let mut sample = Sample::new(2, 1, 1);
    let tasks = [0, 1].map(|worker| sample.step(worker, 0, 0, 4 * MS));
    let sent = [0, 1].map(|worker| sample.send(tasks[worker], MS, 1 - worker, 8));
    (0..2).for_each(|worker| sample.deliver(sent[1 - worker], MS, tasks[worker]));
    assert_eq!(time(&sample, "--link latency=2ms"), 6000);

    let mut sample = Sample::new(2, 1, 1);
    let (sender, receiver) = (call(&mut sample, 0, 0, 4 * MS), call(&mut sample, 1, MS, 4 * MS));
    let message = sample.send(sender, MS, 1, 8);
    sample.deliver(message, MS, receiver);
    assert_eq!(time(&sample, "--link latency=2ms"), 6000);
    assert_eq!(time(&sample, "--link latency=2ms --policy none"), 9000);
}

#[test]
fn priority_and_then_remote_first_choose_the_next_task() {
    // While rank 1 is busy, it gets a local call of 5 ms and then a remote one that it answers.
    let sample = |local_priority| {
        let mut sample = Sample::new(2, 1, 1);
        let (asker, busy) = (call(&mut sample, 0, 0, 0), call(&mut sample, 1, 0, 2 * MS));
        let question = sample.send(asker, 0, 1, 8);
        let chore = sample.send(busy, 0, 1, 0);
        resend(&mut sample, 1, Via::Call, local_priority);
        let answerer = call(&mut sample, 1, 2 * MS, 2 * MS);
        sample.deliver(question, 2 * MS, answerer);
        let answer = sample.send(answerer, 2 * MS, 0, 8);
        let (_, task) = call(&mut sample, 1, 2 * MS, 7 * MS);
        sample.push(1, Record::Take { task, message: chore });
        sample.idle(0, 0, 2 * MS);
        let last = call(&mut sample, 0, 2 * MS, 8 * MS);
        sample.deliver(answer, 2 * MS, last);
        sample
    };
    assert_eq!(time(&sample(0), "--link latency=1ms"), 9000);
    assert_eq!(time(&sample(0), "--link latency=1ms --policy none"), 14_000);
    assert_eq!(time(&sample(-1), "--link latency=1ms"), 14_000);
    assert_eq!(time(&sample(1), "--link latency=1ms --policy none"), 9000);
}

#[test]
fn a_timer_keeps_its_delay_and_a_reduction_passes_on_at_once() {
    let mut sample = Sample::new(3, 1, 1);
    let first = sample.step(2, 0, 0, 0);
    let timer = sample.send(first, 0, 2, 0);
    resend(&mut sample, 2, Via::Timer, 0);
    sample.idle(2, 0, 5 * MS);
    let woken = sample.step(2, 0, 5 * MS, 6 * MS);
    sample.deliver(timer, 5 * MS, woken);
    let share = sample.send(woken, 5 * MS, 1, 8);
    resend(&mut sample, 2, Via::Reduction, i64::MIN);
    let relay = sample.task(1, Cause::Relay, None, 5 * MS, 5 * MS);
    sample.deliver(share, 5 * MS, relay);
    let sum = sample.send(relay, 5 * MS, 0, 8);
    let last = call(&mut sample, 0, 5 * MS, 6 * MS);
    sample.deliver(sum, 5 * MS, last);
    assert_eq!(time(&sample, "--link latency=2ms --policy none"), 10_000);
}

#[test]
fn a_node_shares_its_link_equally_or_in_turns() {
    let sample = transfers(4, &[(0, 2, 10 * MS), (1, 3, MS)], 1_000_000);
    let shared = "--link bandwidth=100MB/s,ranks-per-node=2";
    assert_eq!(time(&sample, "--link bandwidth=100MB/s"), 20_000);
    assert_eq!(time(&sample, shared), 30_000);
    assert_eq!(time(&sample, &format!("{shared} --policy stagger")), 21_000);
}

#[test]
fn a_pair_sends_one_window_in_each_round_trip() {
    assert_eq!(time(&transfers(2, &[(0, 1, 0)], 12 << 20), "--link latency=1ms"), 5000);
}

#[test]
fn a_topology_charges_each_hop_and_shares_each_link() {
    let far = transfers(16, &[(0, 15, 0)], 1000);
    for (shape, hops) in [("flat", 1), ("torus:4x4", 2), ("mesh:4x4", 6), ("torus:2x2x2x2", 4)] {
        let flags = format!("--link latency=1ms,bandwidth=1MB/s --topology {shape}");
        assert_eq!(time(&far, &flags), 1000 + 1000 * hops, "{shape}");
    }
    let crossing = transfers(4, &[(0, 3, 0), (1, 2, 0)], 1000);
    assert_eq!(time(&crossing, "--link bandwidth=1MB/s --topology mesh:4"), 2000);
    assert_eq!(time(&crossing, "--link bandwidth=1MB/s --topology torus:4"), 1000);
}

#[test]
fn aggregate_saves_the_cost_of_a_bursts_packets() {
    let mut sample = Sample::new(2, 1, 1);
    let task = call(&mut sample, 0, 0, 2 * MS);
    (0..102).for_each(|number| _ = sample.send(task, number * 10 * US, 1, 16));
    assert_eq!(time(&sample, "--policy aggregate --packet-cost 2000"), 1800);
    sample.job.policy = "aggregate".into();
    assert_eq!(time(&sample, "--policy none --packet-cost 2000"), 2200);
}

#[test]
fn seconds_is_the_run_with_its_waves_and_without_set_up() {
    let mut sample = Sample::new(6, 1, 1);
    sample.task(0, Cause::Driver, None, 0, MS);
    sample.task(5, Cause::Call, None, MS, 11 * MS);
    let driver = sample.task(0, Cause::Collective, None, 11 * MS, 13 * MS);
    let start = sample.send(driver, 13 * MS, 5, 8);
    sample.idle(5, 11 * MS, 13 * MS);
    let step = sample.step(5, 0, 13 * MS, 33 * MS);
    sample.deliver(start, 13 * MS, step);
    sample.task(0, Cause::Collective, None, 33 * MS, 40 * MS);
    let own = figures(&sample.bytes(), "");
    assert_eq!([&own["seconds"], &own["total_seconds"]].map(micros), [20_000, 40_000]);
    // Rank 5 is two levels down the tree. The run pays its start and two waves, and set-up one
    // way down and one wave.
    let slow = figures(&sample.bytes(), "--link latency=1ms");
    assert_eq!([&slow["seconds"], &slow["run_seconds"][0]].map(micros), [29_000; 2]);
    assert_eq!(micros(&slow["total_seconds"]), 55_000);
}

#[test]
fn recorded_moves_are_kept_and_pay_for_the_link() {
    // Rounds of 4, 3 and 2 ms, each with a sync of 1 ms. Three actors move, and then one.
    let mut sample = Sample::moving(2, &[[1, 1, 1, 1], [1, 0, 0, 0], [1, 1, 0, 0]]);
    let own = figures(&sample.bytes(), "");
    for key in ["seconds", "traced_seconds", "replayed_seconds"] {
        assert_eq!(micros(&own[key]), 12_000, "{key}");
    }
    assert_eq!(own["migrations"], 4);
    assert_eq!(time(&sample, "--link bandwidth=1MB/s"), 16_000);
    assert_eq!(time(&sample, "--link bandwidth=1MB/s,ranks-per-node=2"), 12_000);
    let (_, out, _, page) = predict(&sample.bytes(), "--html p");
    assert!([out, page].iter().all(|text| text.contains("keeps the 4 migrations as recorded")));
    sample.job.link = Some("bandwidth=4MB/s".into());
    assert_eq!([time(&sample, ""), time(&sample, "--link none")], [12_000, 11_000]);
}

#[test]
fn an_actor_that_moves_with_its_inbox_waits_for_the_sync() {
    let mut sample = Sample::new(2, 1, 1);
    let actor = imbrex_trace::Actor { array: 0, dims: 1, index: 7 };
    sample.task(0, Cause::Driver, None, 0, 2 * MS);
    let before = sample.task(1, Cause::Step, Some(actor), 2 * MS, 3 * MS);
    let message = sample.send(before, 3 * MS, 1, 0);
    sample.push(1, Record::Move { at: 3 * MS, actor, to: 0, bytes: 8 });
    // An actor is built in the sync, which makes the run no set-up.
    sample.task(1, Cause::Call, None, 4 * MS, 5 * MS);
    (0..2).for_each(|worker| sample.chore(worker, Chore::Rearrange, 3 * MS, 6 * MS));
    sample.task(0, Cause::Collective, None, 6 * MS, 7 * MS);
    let (_, task) = sample.task(0, Cause::Step, Some(actor), 7 * MS, 9 * MS);
    sample.push(0, Record::Take { task, message });
    sample.task(0, Cause::Collective, None, 9 * MS, 9 * MS);
    let own = figures(&sample.bytes(), "");
    let runs = Vec::from_iter(own["run_seconds"].as_array().unwrap().iter().map(micros));
    assert_eq!((runs, micros(&own["total_seconds"])), (vec![4000, 2000], 9000));
}

#[test]
fn what_cannot_be_predicted_is_refused_with_the_fix() {
    let whole = Sample::ring(3, 1, 3, MS, 0).bytes();
    let mut full = Sample::ring(2, 1, 3, MS, 0);
    full.tracks[1].full_at = Some(2 * MS);
    let mut lost = Sample::ring(2, 1, 3, MS, 0);
    lost.deliver(MessageId { worker: 0, number: 99 }, 0, (1, 0));
    let mut circular = Sample::ring(2, 1, 4, MS, 0);
    circular.deliver(MessageId { worker: 0, number: 2 }, 0, (1, 0));
    let foreign = br#"[{"ph":"X","name":"a","pid":1,"tid":1,"ts":0,"dur":5}]"#;
    for (trace, flags, fix) in [
        (&whole[..whole.len() / 2], "", "cut off"),
        (&full.bytes(), "", "Raise IMBREX_TRACE_LIMIT"),
        (&lost.bytes(), "", "do not fit together"),
        (&circular.bytes(), "", "do not fit together"),
        (foreign, "", "another tool"),
        (&Sample::new(2, 1, 1).bytes(), "", "no actor ran"),
        (&whole, "--html ./t", "the trace itself"),
        (&whole, "--link latancy=1us", "did you mean `latency`"),
        (&whole, "--policy remote_first", "did you mean remote-first?"),
        (&whole, "--policy none,stagger", "stands alone"),
        (&whole, "--topology tours:4x4", "did you mean torus:4x4?"),
        (&whole, "--topology torus:4x0", "sizes of 1 or more"),
        (&whole, "--topology mesh:99999x99999", "at most"),
        (&whole, "--topology torus:4", "Add a link"),
        (&whole, "--topology torus:2 --link latency=1us", "the job needs 3"),
    ] {
        let (status, out, err, _) = predict(trace, flags);
        assert!(status == Some(2) && out.is_empty() && err.contains(fix), "{fix}: {out}{err}");
    }
}

#[test]
fn the_page_plots_each_cost_and_keeps_names_as_text() {
    let mut ring = Sample::ring(2, 1, 5, MS, 0);
    ring.job.program = "<script>x</script>".into();
    let (status, _, err, page) = predict(&ring.bytes(), "--link latency=2ms --html p");
    assert_eq!(status, Some(0), "{err}");
    assert!(page.contains("predicted, not measured"));
    assert!(!page.contains("<script") && !page.contains("://"));
    for point in ["5.50 ms", "13.0 ms", "37.0 ms"] {
        assert!(page.contains(&format!("<title>{point}</title></circle>")), "{point}");
    }
}

const STEPS: u64 = 20;
const HALO: Port<u64, Face> = Port::new("halo");

struct Cell;

impl Actor for Cell {
    type Init = ();

    fn new((): (), _: &Site) -> imbrex_runtime::Result<Self> {
        Ok(Self)
    }
}

impl Step for Cell {
    async fn step(&mut self, cx: &Cx<Self>) -> imbrex_runtime::Result<Flow> {
        for (face, neighbour) in cx.faces() {
            cx.send(neighbour, HALO, face.opposite(), cx.step());
        }
        for (face, _) in cx.faces() {
            cx.recv(HALO, face).await?;
        }
        Ok(if cx.step() + 1 < STEPS { Flow::Continue } else { Flow::Done })
    }
}

#[test]
fn a_real_trace_pays_one_latency_in_each_step() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    let job = Builder::new().register(kind::<Cell>("cell", 1).steps());
    let outcome = job.ranks(2).workers(1).trace(&path).drive(|rt| {
        rt.spawn::<Cell>("cells", Shape::line(6), ())?;
        rt.run()
    });
    outcome.unwrap();
    // Beside an hour, what the machine took is nothing. The start adds one and the waves four.
    let slow = figures(&fs::read(path).unwrap(), "--link latency=3600s");
    assert_eq!((slow["seconds"].as_f64().unwrap() / 3600.0).round(), (STEPS + 5) as f64);
}

#[test]
fn a_real_trace_with_a_driver_on_each_rank_has_a_time_for_each_run() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    let job = Builder::new().register(kind::<Cell>("cell", 1).steps());
    let outcome = job.ranks(2).workers(2).trace(&path).spmd(|rt| {
        for name in ["first", "second"] {
            rt.spawn::<Cell>(name, Shape::line(6), ())?;
            rt.run()?;
        }
        Ok(())
    });
    outcome.unwrap();
    let slow = figures(&fs::read(path).unwrap(), "--link latency=3600s");
    let runs = slow["run_seconds"].as_array().unwrap().iter();
    let hours = Vec::from_iter(runs.map(|run| (run.as_f64().unwrap() / 3600.0).round() as u64));
    assert_eq!(hours, [STEPS + 5; 2]);
}

#[test]
fn it_says_what_it_assumes_of_a_gpu() {
    let trace = Sample::offloading(2, "k").bytes();
    let (status, _, err, page) = predict(&trace, "--html p");
    let said =
        "22 requests to a GPU, which worked for 6.00 ms. The replay assumes that they take no";
    assert!(status == Some(0) && err.contains(said) && page.contains(said), "{err}");
    assert_eq!(micros(&figures(&trace, "")["seconds"]), 2000);
    assert!(!predict(&Sample::ring(2, 1, 2, MS, 0).bytes(), "").2.contains("GPU"));
}
