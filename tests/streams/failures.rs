//! Plans that are refused, and jobs that end with an error rather than hang.

use crate::harness::{Body, Host, Setup, fails, run_locally};
use crate::{assert_says, drain, run, two_groups};
use imbrex::stream::{Channel, Consumer, Plan, Size, Streams};
use imbrex::{Error, Result, Runtime};

fn locally(body: Body) {
    run_locally(Host::LOCAL, &[1, 3], body);
}

/// Producers send for ever, to consumers that do `then` after one element.
fn flood(job: &Setup, then: fn(Consumer<u64>) -> Result<()>) -> Result<()> {
    let (mut plan, from, to) = two_groups();
    let numbers = plan.channel::<u64>("numbers").capacity(256).between(from, to);
    plan.stage(from, async move |stage| stage.producer(numbers)?.send_all(0..).await);
    plan.stage(to, async move |stage| {
        let mut input = stage.consumer(numbers)?;
        input.recv().await?;
        then(input)
    });
    run(job, plan, |_, _| Ok(()))
}

#[test]
fn a_consumer_that_fails_ends_the_job() {
    fails(&[3], &["the disk is full"], |job| flood(job, |_| Err(Error::new("the disk is full"))));
}

#[test]
fn a_consumer_that_panics_ends_the_job() {
    fails(&[3], &["out of its depth"], |job| flood(job, |_| panic!("out of its depth")));
}

#[test]
fn a_consumer_that_leaves_early_is_an_error_for_its_producers() {
    fails(&[3], &["\"numbers\"", "left"], |job| flood(job, |_| Ok(())));
}

#[test]
fn producers_may_take_that_error_as_their_cue_to_stop() {
    locally(|job| {
        let (mut plan, from, to) = two_groups();
        let numbers = plan.channel::<u64>("numbers").capacity(256).between(from, to);
        plan.stage(from, async move |stage| {
            assert_says(stage.producer(numbers)?.send_all(0..).await, &["\"numbers\"", "left"]);
            Ok(())
        });
        plan.stage(to, async move |stage| stage.consumer(numbers)?.recv().await);
        run(job, plan, |_, _| Ok(()))
    });
}

#[test]
fn elements_that_nobody_reads_are_not_lost_in_silence() {
    locally(|job| {
        let (mut plan, from, to) = two_groups();
        let [numbers, gate] = ["numbers", "gate"].map(|name| plan.channel(name).between(from, to));
        plan.stage(from, async move |stage| stage.producer(numbers)?.send(1).await);
        plan.stage(to, async move |stage| drain::<u8>(&stage, gate).await);
        assert_says(run(job, plan, |_, _| Ok(())), &["\"numbers\""]);
        Ok(())
    });
}

/// Producers fill one channel, while consumers wait for the end of another.
#[test]
fn stuck_stages_say_who_waits_for_what() {
    fails(&[3], &["\"first\"", "\"second\"", "\"from\"", "\"to\""], |job| {
        let (mut plan, from, to) = two_groups();
        let first = plan.channel::<u64>("first").capacity(256).between(from, to);
        let second = plan.channel::<u64>("second").between(from, to);
        plan.stage(from, async move |stage| stage.producer(first)?.send_all(0..1000).await);
        plan.stage(to, async move |stage| drain(&stage, second).await);
        run(job, plan, |_, _| Ok(()))
    });
}

fn misdrive(job: &Setup, driver: fn(&Streams, &Runtime) -> Result<()>) -> Result<Option<()>> {
    let (mut plan, from, to) = two_groups();
    let numbers = plan.channel::<u64>("numbers").between(from, to);
    plan.stage(from, async move |stage| stage.producer(numbers)?.send(stage.args()?).await);
    plan.stage(to, async move |stage| drain(&stage, numbers).await);
    let streams = plan.build()?;
    streams.register(job.builder()).drive(|rt| driver(&streams, rt))
}

#[test]
fn a_driver_is_told_of_calls_out_of_order() {
    locally(|job| {
        assert_says(misdrive(job, |streams, rt| streams.start(rt, &1_u64)), &["finish"]);
        assert_says(misdrive(job, |streams, rt| streams.finish(rt).map(drop)), &["start"]);
        let twice = |streams: &Streams, rt: &Runtime| {
            streams.start(rt, &1_u64)?;
            streams.start(rt, &1_u64)?;
            streams.finish(rt).map(drop)
        };
        assert_says(misdrive(job, twice), &["start", "finish"]);
        assert_says(misdrive(job, |streams, rt| streams.run(rt).map(drop)), &["`u64`"]);
        Ok(())
    });
}

#[test]
fn a_stage_is_told_of_a_wrong_end_or_a_bad_view() {
    let mistakes: [&[&str]; 5] = [
        &["\"numbers\""],
        &["stride"],
        &["element 9", "indices"],
        &["\"numbers\"", "closed"],
        &["\"other\""],
    ];
    for (mistake, words) in mistakes.into_iter().enumerate() {
        let (mut plan, from, to) = two_groups();
        let numbers = plan.channel::<u8>("numbers").between(from, to);
        let other = plan.channel::<u8>("other").unbounded().between(to, from);
        plan.stage(from, async move |stage| {
            let out = stage.producer(numbers)?;
            match mistake {
                0 => stage.consumer(numbers).map(drop),
                1 => out.send_strided(&[1, 2], 0).await,
                2 => out.send_indexed(&[1, 2], &[0, 9]).await,
                3 => {
                    out.close().await?;
                    stage.producer(numbers)?.send(1).await
                }
                _ => stage.producer(other).map(drop),
            }
        });
        plan.stage(to, async move |stage| drain(&stage, numbers).await);
        assert_says(run(&Setup::new(Host::InProcess, 2), plan, |_, _| Ok(())), words);
    }
}

/// Groups "a", "b" and so on, with idle stages, and channels named as in "ab".
fn sketch(sizes: &[Size], channels: &[&str], loose: Option<&str>) -> Plan {
    let (mut plan, mut groups) = (Plan::new(), Vec::new());
    for (name, size) in ["a", "b", "c"].into_iter().zip(sizes) {
        let group = plan.group(name, *size);
        plan.stage(group, async |_| Ok(()));
        groups.push(group);
    }
    for &name in channels {
        let [from, to] = [0, 1].map(|end| groups[usize::from(name.as_bytes()[end] - b'a')]);
        let draft = plan.channel(name);
        let draft = if loose == Some(name) { draft.sampling() } else { draft };
        let _: Channel<u8> = draft.between(from, to);
    }
    plan
}

#[test]
fn plans_that_cannot_work_are_refused() {
    let refused = |plan: Plan, words: &[&str]| assert!(assert_says(plan.build(), words).is_usage());
    let all = [Size::All; 3];
    refused(sketch(&all, &["aa"], None), &["cycle", "[aa]"]);
    refused(sketch(&all, &["ab", "bc", "ca"], None), &["cycle", "[ab]", "[bc]", "[ca]"]);
    refused(sketch(&all, &["ab", "ba", "bc", "cb"], Some("ab")), &["cycle", "[bc]", "[cb]"]);
    assert!(sketch(&all, &["ab", "bc", "ca"], Some("bc")).build().is_ok());
    assert!(sketch(&all, &["ab", "bc", "ac"], None).build().is_ok());
    refused(sketch(&all, &["ab", "ab"], None), &["\"ab\""]);
    refused(sketch(&[Size::Rest, Size::Rest], &[], None), &["Rest"]);
    for size in [0.0, -0.5, 1.5, f64::NAN].map(Size::Fraction).into_iter().chain([Size::Count(0)]) {
        refused(sketch(&[Size::Rest, size], &[], None), &["\"b\""]);
    }
    let mut plan = sketch(&all, &[], None);
    let again = plan.group("a", Size::All);
    plan.stage(again, async |_| Ok(()));
    refused(plan, &["\"a\""]);
    let (mut plan, from, to) = two_groups();
    for group in [from, to, to] {
        plan.stage(group, async |_| Ok(()));
    }
    refused(plan, &["\"to\"", "stage"]);
    let (mut plan, from, to) = two_groups();
    let _ = plan.channel::<u8>("unread").between(from, to);
    plan.stage(from, async |_| Ok(()));
    refused(plan, &["\"to\"", "stage"]);
    let plan = sketch(&[Size::Rest, Size::Count(9)], &[], None);
    let outcome = run(&Setup::new(Host::InProcess, 2), plan, |_, _| Ok(()));
    assert!(assert_says(outcome, &["\"b\"", "9"]).is_usage());
}
