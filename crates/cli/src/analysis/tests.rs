use imbrex_trace::{Cause, Chore, MessageId, Record, Via};

use super::*;
use crate::sample::{MS, Sample, US};

fn trace(sample: Sample) -> Trace {
    Trace { job: Some(sample.job), tracks: sample.tracks, ..Trace::default() }
}

/// The path's time on each of [`Spent::ALL`].
fn path(sample: Sample) -> [u64; 6] {
    let path = Analysis::new(&trace(sample)).path;
    Spent::ALL.map(|spent| path.time(spent))
}

fn advice(sample: Sample) -> Vec<Advice> {
    Analysis::new(&trace(sample)).advice
}

fn only(sample: Sample, id: &str) -> Advice {
    let mut advice = advice(sample);
    assert_eq!(advice.iter().map(|advice| advice.id).collect::<Vec<_>>(), [id]);
    advice.remove(0)
}

#[test]
fn overlap_is_the_share_of_flight_spent_computing() {
    // A flight of 4 ms, of which the worker's other actors fill 0, 1, 3 and all.
    for (actors, expected) in [(1, 0.0), (2, 0.25), (4, 0.75), (8, 1.0)] {
        let trace = trace(Sample::ring(3, actors, 5, MS, 4 * MS));
        let analysis = Analysis::new(&trace);
        assert_eq!(analysis.overlap.achieved(), Some(expected));
        assert_eq!((analysis.messages, analysis.bytes), (12, 48_000));
    }
}

#[test]
fn flights_at_one_time_count_once_and_those_within_a_rank_not_at_all() {
    let mut sample = Sample::new(2, 2, 1);
    let (far, near) = (sample.step(0, 0, 0, 30), sample.step(3, 0, 0, 10));
    sample.step(2, 0, 0, 20);
    sample.idle(2, 20, 90);
    let taker = sample.step(2, 0, 90, 100);
    for (sender, sent, bytes, arrived) in [(far, 10, 8, 40), (far, 20, 8, 50), (near, 5, 0, 90)] {
        let message = sample.send(sender, sent, 2, bytes);
        sample.deliver(message, arrived, taker);
    }
    let overlap = Analysis::new(&trace(sample)).overlap;
    assert_eq!((overlap.in_flight, overlap.hidden, overlap.abreast), (40.0, 10.0, 1.5));
    assert_eq!(Analysis::new(&trace(Sample::ring(1, 2, 3, MS, 0))).overlap.achieved(), None);
}

#[test]
fn mail_taken_in_late_is_not_hidden_flight() {
    // Both messages fly for 10. The second then lies for 980 while its worker computes.
    let mut sample = Sample::new(2, 1, 1);
    let sender = sample.step(0, 0, 0, 30);
    let (first, second) = (sample.send(sender, 0, 1, 100), sample.send(sender, 20, 1, 100));
    sample.idle(1, 0, 10);
    let long = sample.step(1, 0, 10, 1010);
    let last = sample.step(1, 1, 1015, 1020);
    sample.deliver(first, 10, long);
    sample.deliver(second, 1012, last);
    let trace = trace(sample);
    let analysis = Analysis::new(&trace);
    assert_eq!((analysis.overlap.in_flight, analysis.overlap.achieved()), (20.0, Some(0.5)));
    assert_eq!(Spent::ALL.map(|spent| analysis.path.time(spent)), [1005, 10, 5, 0, 0, 0]);
    let actors = analysis.path.actors(&analysis.graph);
    let index = |task: usize| analysis.graph.tasks[task].actor.unwrap().index as u32;
    assert_eq!(
        actors.iter().map(|&(task, time, _)| (index(task), time)).collect::<Vec<_>>(),
        [(0, 1000), (1, 5)]
    );
}

#[test]
fn the_path_follows_messages_or_busy_workers() {
    assert_eq!(path(Sample::ring(3, 1, 5, MS, 4 * MS)), [5 * MS, 16 * MS, 0, 0, 0, 0]);
    assert_eq!(path(Sample::ring(3, 8, 5, MS, 4 * MS)), [40 * MS, 0, 0, 0, 0, 0]);
}

#[test]
fn the_path_crosses_orders_collectives_and_moves() {
    let mut sample = Sample::new(2, 1, 1);
    let actor = Some(imbrex_trace::Actor { array: 0, dims: 1, index: 0 });
    sample.task(0, Cause::Driver, None, 0, 100);
    sample.task(1, Cause::Step, actor, 103, 200);
    sample.task(0, Cause::Call, actor, 204, 300);
    sample.task(1, Cause::Collective, None, 320, 330);
    assert_eq!(path(sample), [100 + 97 + 96 + 10, 20, 3 + 4, 0, 0, 0]);
}

#[test]
fn timers_and_lost_messages_are_not_blamed_on_the_link() {
    let mut sample = Sample::new(1, 1, 1);
    sample.step(0, 0, 0, 10);
    let via = Via::Timer;
    sample.push(0, Record::Send { task: 0, at: 5, number: 0, to: 0, via, bytes: 0, priority: 0 });
    sample.idle(0, 10, 100);
    let woken = sample.step(0, 0, 102, 110);
    sample.deliver(MessageId { worker: 0, number: 0 }, 100, woken);
    let last = sample.step(0, 0, 150, 160);
    sample.deliver(MessageId { worker: 9, number: 9 }, 150, last);
    assert_eq!(path(sample), [5 + 8 + 10, 0, 2, 95, 40, 0]);
}

#[test]
fn a_core_is_busy_with_its_tasks_and_anyones_loops() {
    let mut sample = Sample::new(1, 2, 1);
    (sample.tracks[0].cores, sample.tracks[1].core) = (3, 3);
    sample.step(0, 0, 0, 100);
    sample.step(1, 0, 0, 20);
    for (core, begin) in [(0, 10), (1, 40), (3, 70)] {
        sample.push(0, Record::Team { task: 0, core, begin, end: 90 });
    }
    let used: Vec<_> = Analysis::new(&trace(sample)).cores.iter().map(Core::used).collect();
    assert_eq!(used, [1.0, 0.5, 0.0, 0.4]);
}

#[test]
fn a_healthy_run_gets_no_advice() {
    assert!(advice(Sample::ring(4, 8, 10, MS, 4 * MS)).is_empty());
    // Few actors cost nothing on a fast link, and a run this short shows nothing.
    assert!(advice(Sample::ring(4, 1, 10, MS, 10 * US)).is_empty());
    assert!(advice(Sample::ring(4, 1, 10, US, 10 * US)).is_empty());
}

#[test]
fn waiting_is_put_down_to_few_actors_or_else_to_the_link() {
    let few = only(Sample::ring(4, 2, 10, MS, 4 * MS), "few-actors");
    assert_eq!(few.title, "2 actors per core is too few");
    assert!(few.evidence.contains("Overlap was 25%") && few.fix.contains("32 actors"), "{few:?}");
    only(Sample::ring(4, 2, 10, MS, 40 * MS), "link-bound");
    let link = only(Sample::ring(4, 8, 10, MS, 40 * MS), "link-bound");
    assert!(link.fix.contains("IMBREX_POLICY=remote-first,stagger"), "{link:?}");
}

#[test]
fn uneven_load_names_the_worker_and_leaves_out_the_driver() {
    let sample = |cause, long| {
        let mut sample = Sample::new(1, 4, 8);
        for worker in 0..4 {
            sample.step(worker, 0, 0, 10 * MS);
            sample.step(worker, 0, 50 * MS, 51 * MS);
        }
        sample.task(long, cause, None, 10 * MS, 50 * MS);
        sample
    };
    assert!(only(sample(Cause::Call, 2), "imbalance").title.contains("worker 2 does 2.4×"));
    assert!(advice(sample(Cause::Driver, 0)).is_empty());
}

#[test]
fn idle_team_cores_are_pointed_out() {
    let sample = |helped| {
        let mut sample = Sample::new(1, 1, 8);
        sample.tracks[0].cores = 2;
        sample.step(0, 0, 0, 10 * MS);
        sample.push(0, Record::Team { task: 0, core: 1, begin: 0, end: helped });
        sample
    };
    assert!(only(sample(MS), "idle-teams").fix.contains("IMBREX_SPREAD=auto"));
    assert!(advice(sample(9 * MS)).is_empty());
}

#[test]
fn small_messages_call_for_aggregate_unless_it_is_on() {
    let sample = |policy: &str| {
        let mut sample = Sample::new(2, 1, 8);
        sample.job.policy = policy.into();
        let sender = sample.step(0, 0, 0, 5 * MS);
        sample.step(1, 0, 0, 5 * MS);
        let taker = sample.step(1, 1, 5 * MS, 5 * MS + US);
        for at in 0..2000 {
            let message = sample.send(sender, at * US, 1, 16);
            sample.deliver(message, 5 * MS, taker);
        }
        sample
    };
    assert!(only(sample("none"), "small-messages").fix.contains("`IMBREX_POLICY=aggregate`"));
    assert!(advice(sample("stagger,aggregate")).is_empty());
}

#[test]
fn short_tasks_are_pointed_out() {
    let short = only(Sample::ring(1, 100, 100, 400, 0), "short-tasks");
    assert_eq!(short.title, "Tasks of 400 ns are too short");
}

#[test]
fn a_full_track_is_not_taken_for_an_idle_one() {
    let mut sample = Sample::ring(2, 8, 10, MS, MS);
    let track = &mut sample.tracks[1];
    track.records.truncate(9 + 11);
    track.full_at = Some(16 * MS);
    let trace = trace(sample);
    let analysis = Analysis::new(&trace);
    assert_eq!((analysis.core_use(), analysis.messages), (1.0, 18));
    let [advice] = &analysis.advice[..] else { panic!("{:?}", analysis.advice) };
    assert!(advice.id == "trace-full" && advice.fix.contains("IMBREX_TRACE_LIMIT"));
}

#[test]
fn time_at_a_sync_is_not_blamed_on_the_link() {
    let mut sample = Sample::moving(2, &[[0, 0, 0, 1], [0, 0, 1, 1]]);
    sample.chore(1, Chore::Checkpoint, 8 * MS, 10 * MS);
    sample.task(0, Cause::Collective, None, 11 * MS, 11 * MS);
    assert_eq!(path(sample), [5 * MS, 2 * MS, 0, 0, 0, 4 * MS]);
}

#[test]
fn an_actor_that_moves_is_one_actor() {
    let trace = trace(Sample::moving(2, &[&[0][..], &[1], &[0], &[0, 1]]));
    let Analysis { balance, graph, path, .. } = Analysis::new(&trace);
    let lives = balance.lives(&graph);
    let lives = lives.iter().map(|life| (life.work as u64, life.moves, life.tracks.len()));
    assert_eq!(Vec::from_iter(lives), [(4 * MS, 2, 2), (MS, 0, 1)]);
    assert_eq!(Vec::from_iter(path.actors(&graph).remove(0).2), [0, 1]);
}

#[test]
fn syncs_end_with_the_first_track_that_is_full() {
    let mut sample = Sample::moving(2, &[[0, 0, 0, 1]; 3]);
    let records = &mut sample.tracks[0].records;
    records.truncate(records.iter().rposition(|r| matches!(r, Record::Load { .. })).unwrap());
    let syncs = Analysis::new(&trace(sample)).balance.syncs;
    assert_eq!((syncs.len(), imbalance(&syncs)), (2, Some(1.5)));
}

#[test]
fn uneven_load_calls_for_moves_or_for_better_ones() {
    let still = only(Sample::moving(2, &[[0; 8]; 3]), "imbalance");
    assert!(still.evidence.ends_with("No actor moved."), "{still:?}");
    assert!(
        [".portable()", "Flow::Sync", "IMBREX_BALANCE"].iter().all(|fix| still.fix.contains(fix))
    );
    // Each worker does half of the whole, but never at the same time.
    let drifting = only(Sample::moving(2, &[[0; 8], [1; 8]]), "imbalance");
    assert!(drifting.title.contains("busiest worker does 2.0×"), "{drifting:?}");
    assert!(drifting.evidence.contains("8 migrations") && !drifting.fix.contains("portable"));
    let mut mended = [[0, 0, 0, 0, 1, 1, 1, 1]; 10];
    mended[0] = [0; 8];
    assert!(advice(Sample::moving(2, &mended)).is_empty());
}

#[test]
fn actors_that_are_gone_by_the_end_still_count() {
    let mut sample = Sample::ring(4, 8, 10, MS, 12 * MS);
    for worker in 0..4 {
        sample.tracks[worker].arrays[0].actors = 1;
        sample.push(worker, Record::Load { at: 125 * MS, busy: 80 * MS, actors: 8 });
    }
    only(sample, "link-bound");
}
