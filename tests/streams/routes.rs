//! Where elements go, in what order, and when a stream ends.

use crate::harness::Setup;
use crate::{drain, run, two_groups};
use imbrex::Result;
use imbrex::stream::{Encoded, Form, Route};
use std::time::Duration;

cases![
    every_route_delivers_plain_elements_once_and_in_order,
    every_route_delivers_encoded_elements_once_and_in_order,
    fault_24_a_stream_ends_though_members_send_or_receive_nothing,
    fault_25_a_few_elements_arrive_without_filling_a_batch,
    the_least_loaded_route_avoids_a_stalled_consumer,
];

/// `None` is by key.
const ROUTES: [Option<Route>; 5] = [
    Some(Route::Fixed),
    Some(Route::RoundRobin),
    Some(Route::Broadcast),
    Some(Route::LeastLoaded),
    None,
];

/// Has each producer send `count` numbered elements by every route, and checks where they went.
fn send_by_every_route<F: Form>(
    job: &Setup,
    count: fn(usize) -> u64,
    make: fn(u64) -> F::Item,
    number: fn(&F::Item) -> u64,
) -> Result<()> {
    let (mut plan, from, to) = two_groups();
    let channels = ROUTES.map(|route| {
        let draft = plan.channel::<F>(&format!("{route:?}")).granularity(64).capacity(512);
        match route {
            Some(route) => draft.route(route).between(from, to),
            None => draft.by_key(number).between(from, to),
        }
    });
    plan.stage(from, async move |stage| {
        for channel in channels {
            let out = stage.producer(channel)?;
            out.send_all((0..count(stage.member())).map(make)).await?;
            out.close().await?;
        }
        Ok(())
    });
    let seen = plan.stage(to, async move |stage| {
        let mut seen = Vec::new();
        for channel in channels {
            let all = drain(&stage, channel).await?;
            seen.push(Vec::from_iter(all.iter().map(|(source, item)| (*source, number(item)))));
        }
        Ok(seen)
    });
    run(job, plan, |_, results| {
        let seen = results.of(seen)?;
        let (producers, consumers) = (results.busy(from).len(), seen.len());
        for (at, route) in ROUTES.into_iter().enumerate() {
            let copies = if route == Some(Route::Broadcast) { consumers } else { 1 };
            for producer in 0..producers {
                let mut all = Vec::new();
                for (consumer, seen) in seen.iter().enumerate() {
                    let own = seen[at].iter().filter(|(source, _)| *source == producer);
                    let own = Vec::from_iter(own.map(|(_, number)| *number));
                    assert!(own.is_sorted_by(|a, b| a < b), "{route:?}: {own:?}");
                    let is_right = match route {
                        Some(Route::Fixed) => {
                            own.is_empty() || consumer == producer * consumers / producers
                        }
                        Some(Route::RoundRobin) => !own.is_empty() || count(producer) < 100,
                        Some(_) => true,
                        None => own.iter().all(|key| *key as usize % consumers == consumer),
                    };
                    assert!(is_right, "{route:?} took {own:?} from {producer} to {consumer}");
                    all.extend(own);
                }
                all.sort_unstable();
                let expected = (0..count(producer)).flat_map(|number| vec![number; copies]);
                assert_eq!(all, Vec::from_iter(expected), "{route:?} from {producer}");
            }
            let (totals, sent) = (results.totals(channels[at]), (0..producers).map(count).sum());
            let expected = (sent, sent * copies as u64, 0);
            assert_eq!((totals.sent, totals.received, totals.dropped), expected, "{route:?}");
        }
        Ok(())
    })
}

fn every_route_delivers_plain_elements_once_and_in_order(job: &Setup) -> Result<()> {
    send_by_every_route::<u64>(job, |member| 100 + 7 * member as u64, |n| n, |n| *n)
}

fn every_route_delivers_encoded_elements_once_and_in_order(job: &Setup) -> Result<()> {
    send_by_every_route::<Encoded<String>>(
        job,
        |member| 60 + 7 * member as u64,
        |n| format!("{n:0width$}", width = n as usize % 20),
        |text| text.parse().unwrap(),
    )
}

fn fault_24_a_stream_ends_though_members_send_or_receive_nothing(job: &Setup) -> Result<()> {
    send_by_every_route::<u64>(job, |member| u64::from(member == 1), |n| n, |n| *n)?;
    // These producers never even open the channel.
    let (mut plan, from, to) = two_groups();
    let channel = plan.channel::<u8>("unused").between(from, to);
    plan.stage(from, async |_| Ok(()));
    let seen = plan.stage(to, async move |stage| drain(&stage, channel).await);
    run(job, plan, |_, results| {
        assert!(results.of(seen)?.concat().is_empty());
        Ok(())
    })
}

/// The producers neither flush nor close until they are answered: first by a channel back, which
/// makes a cycle that is allowed, and then by steering.
fn fault_25_a_few_elements_arrive_without_filling_a_batch(job: &Setup) -> Result<()> {
    let (mut plan, from, to) = two_groups();
    let draft = plan.channel::<u32>("quiet").route(Route::Broadcast).granularity(1 << 20);
    let quiet = draft.steered_by::<String>().between(from, to);
    let back = plan.channel::<u32>("back").route(Route::Broadcast).unbounded().between(to, from);
    plan.stage(from, async move |stage| {
        let (out, mut answers) = (stage.producer(quiet)?, stage.consumer(back)?);
        assert_eq!(out.steering()?, None);
        out.send_slice(&[1, 2, 3]).await?;
        assert_eq!(answers.recv().await?, Some(6));
        out.send(4).await?;
        while out.steering()?.as_deref() != Some("enough") {
            stage.sleep(Duration::from_micros(200)).await;
        }
        out.close().await?;
        assert_eq!(answers.recv().await?, None);
        Ok(())
    });
    plan.stage(to, async move |stage| {
        let (mut input, mut sum) = (stage.consumer(quiet)?, 0);
        let producers = input.producers() as u32;
        while let Some(number) = input.recv().await? {
            sum += number;
            if stage.member() + 1 == stage.members() && sum == 6 * producers {
                stage.producer(back)?.send(6).await?;
            } else if stage.member() + 1 == stage.members() && sum == 10 * producers {
                input.steer(&"more".into())?;
                input.steer(&"enough".into())?;
            }
        }
        assert_eq!(sum, 10 * producers);
        Ok(())
    });
    run(job, plan, |_, _| Ok(()))
}

/// The first of several consumers takes nothing until all has been sent.
fn the_least_loaded_route_avoids_a_stalled_consumer(job: &Setup) -> Result<()> {
    let (mut plan, from, to) = two_groups();
    let draft = plan.channel::<u64>("work").route(Route::LeastLoaded);
    let work = draft.granularity(64).capacity(512).between(from, to);
    let gate = plan.channel::<u8>("gate").between(from, to);
    plan.stage(from, async move |stage| stage.producer(work)?.send_all(0..600).await);
    let counts = plan.stage(to, async move |stage| {
        if stage.member() == 0 && stage.members() > 1 {
            drain(&stage, gate).await?;
        }
        Ok(drain(&stage, work).await?.len())
    });
    run(job, plan, |_, results| {
        let (counts, sent) = (results.of(counts)?, 600 * results.busy(from).len());
        assert_eq!(counts.iter().sum::<usize>(), sent);
        assert!(counts.len() == 1 || counts[0] < sent / 5, "{counts:?}");
        Ok(())
    })
}
