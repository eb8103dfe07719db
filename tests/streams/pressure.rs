//! What a full stream does: it waits, or it samples.

use crate::harness::{Host, Program, Setup};
use crate::{drain, run};
use futures::FutureExt;
use imbrex::Result;
use imbrex::stream::{Plan, Route, Size};
use imbrex_kit::heap;
use std::cell::Cell;
use std::time::Duration;

cases![
    a_full_stream_holds_its_producer_and_not_its_worker,
    a_full_sampling_stream_keeps_elements_from_all_along_it,
];

/// Whether the bystander on this worker has run since the stream filled.
#[derive(Default)]
struct HasRun(Cell<bool>);

/// Consumers take nothing until a bystander on each producer's worker has seen its stream full.
fn a_full_stream_holds_its_producer_and_not_its_worker(job: &Setup) -> Result<()> {
    let mut plan = Plan::new();
    let [from, bystanders] = ["from", "bystanders"].map(|name| plan.group(name, Size::All));
    let to = plan.group("to", Size::Count(1));
    let numbers = plan.channel::<u64>("numbers").capacity(1024).between(from, to);
    let full = plan.channel::<u64>("full").by_key(|member| *member).between(from, bystanders);
    let gate = plan.channel::<u8>("gate").between(bystanders, to);
    plan.stage(from, async move |stage| {
        let out = stage.producer(numbers)?;
        let refused = (0..400).find_map(|n| out.try_send(n).unwrap()).expect("it fills up");
        stage.producer(full)?.send(stage.member() as u64).await?;
        out.send_all(refused..600).await?;
        assert!(stage.worker_local(HasRun::default).0.get());
        Ok(())
    });
    plan.stage(bystanders, async move |stage| {
        let mut input = stage.consumer(full)?;
        assert_eq!(input.recv().await?, Some(stage.member() as u64));
        stage.sleep(Duration::from_millis(1)).await;
        stage.worker_local(HasRun::default).0.set(true);
        stage.producer(gate)?.close().await?;
        input.recv().await
    });
    let seen = plan.stage(to, async move |stage| {
        drain(&stage, gate).await?;
        drain(&stage, numbers).await
    });
    run(job, plan, |rt, results| {
        let mut seen = results.of(seen)?.concat();
        seen.sort_by_key(|(source, _)| *source);
        assert!(seen.into_iter().eq((0..rt.workers()).flat_map(|p| (0..600).map(move |n| (p, n)))));
        assert!(results.totals(numbers).waited > Duration::ZERO);
        Ok(())
    })
}

/// Producers keep in step with their consumers, which take one element while fifty are sent.
fn a_full_sampling_stream_keeps_elements_from_all_along_it(job: &Setup) -> Result<()> {
    const COUNT: u64 = 4000;
    let mut plan = Plan::new();
    let [from, to] = ["from", "to"].map(|name| plan.group(name, Size::All));
    let draft = plan.channel::<u64>("numbers").route(Route::Fixed).sampling();
    let numbers = draft.granularity(16).capacity(64).between(from, to);
    let ticks = plan.channel::<u8>("ticks").route(Route::Fixed).capacity(1).between(from, to);
    plan.stage(from, async move |stage| {
        for start in (0..COUNT).step_by(50) {
            stage.producer(numbers)?.send_all(start..start + 50).await?;
            stage.producer(ticks)?.send(0).await?;
        }
        Ok(())
    });
    let seen = plan.stage(to, async move |stage| {
        let (mut input, mut ticks) = (stage.consumer(numbers)?, stage.consumer(ticks)?);
        let mut seen = Vec::new();
        while ticks.recv().await?.is_some() {
            if let Some(number) = input.recv().now_or_never().transpose()?.flatten() {
                seen.push((input.source(), number));
            }
        }
        while let Some(number) = input.recv().await? {
            seen.push((input.source(), number));
        }
        assert!(seen.is_sorted_by(|a, b| a < b), "{seen:?}");
        Ok((seen, input.dropped()))
    });
    run(job, plan, |_, results| {
        let (seen, dropped): (Vec<_>, Vec<u64>) = results.of(seen)?.into_iter().unzip();
        let (mut seen, totals) = (seen.concat(), results.totals(numbers));
        let producers = results.busy(from).len();
        assert_eq!(totals.sent, COUNT * producers as u64);
        assert_eq!((totals.received, totals.dropped), (seen.len() as u64, dropped.iter().sum()));
        assert_eq!(totals.received + totals.dropped, totals.sent);
        assert!(totals.dropped > totals.sent / 2 && totals.waited.is_zero(), "{totals:?}");
        seen.dedup_by_key(|(source, number)| (*source, *number * 5 / COUNT));
        assert_eq!(seen.len(), 5 * producers, "a fifth of a stream is missing: {seen:?}");
        Ok(())
    })
}

/// The most that any thread's heap grows while 16 MiB go to a consumer 100 times as slow as its
/// producers. The heap is counted by thread, so a job must have one thread in each process.
fn growth(job: &Setup, bounded: bool, check: fn(i64) -> bool) -> Result<()> {
    const PAGES: u64 = 4096;
    const PAUSE: Duration = Duration::from_micros(10);
    let mut plan = Plan::new();
    let (from, to) = (plan.group("from", Size::Rest), plan.group("to", Size::Count(1)));
    let draft = plan.channel::<[u64; 512]>("pages");
    let draft = if bounded { draft.capacity(128 << 10) } else { draft.unbounded() };
    let pages = draft.between(from, to);
    let sending = plan.stage(from, async move |stage| {
        let (out, before, mut most) = (stage.producer(pages)?, heap::usage().bytes, 0);
        for n in 0..PAGES / stage.members() as u64 {
            out.send([n; 512]).await?;
            most = most.max(heap::usage().bytes - before);
            if n % 32 == 0 {
                stage.sleep(PAUSE).await;
            }
        }
        Ok(most)
    });
    let taking = plan.stage(to, async move |stage| {
        let (mut input, before, mut most) = (stage.consumer(pages)?, heap::usage().bytes, 0);
        let mut counts = vec![0; input.producers()];
        while let Some(page) = input.recv().await? {
            assert!(page == [counts[input.source()]; 512]);
            counts[input.source()] += 1;
            most = most.max(heap::usage().bytes - before);
            if page[0] % 32 == 0 {
                stage.sleep(100 * PAUSE).await;
            }
        }
        assert_eq!(counts.iter().sum::<u64>(), PAGES);
        Ok(most)
    });
    run(job, plan, |_, results| {
        let all = [results.of(sending)?, results.of(taking)?].concat();
        assert!(check(*all.iter().max().unwrap()), "heaps grew by {all:?} bytes");
        Ok(())
    })
}

#[test]
fn a_consumer_100_times_slower_loses_nothing_and_memory_stays_flat() {
    let program = Program::new(|job| {
        growth(job, true, |bytes| (1..2 << 20).contains(&bytes))?;
        if job.host == Host::Simulated {
            // Without a bound, the same measure does see the backlog.
            growth(job, false, |bytes| bytes > 4 << 20)?;
        }
        Ok(())
    });
    let local = [Setup::new(Host::InProcess, 1), Setup::new(Host::Simulated, 3)];
    for setup in local.into_iter().chain(Setup::mpi(3)) {
        program.on(&setup).run().assert_succeeded();
    }
}

/// The producer ends only once its consumer, on the same worker, has had a turn and steered it.
#[test]
fn a_producer_that_flushes_after_each_element_still_gives_way() {
    let mut plan = Plan::new();
    let [from, to] = ["from", "to"].map(|name| plan.group(name, Size::All));
    let numbers = plan.channel::<u64>("numbers").sampling().steered_by::<()>().between(from, to);
    plan.stage(from, async move |stage| {
        let out = stage.producer(numbers)?;
        while out.steering()?.is_none() {
            out.send(7).await?;
            out.flush();
        }
        Ok(())
    });
    plan.stage(to, async move |stage| {
        let mut input = stage.consumer(numbers)?;
        input.steer(&())?;
        while input.recv().await?.is_some() {}
        Ok(())
    });
    run(&Setup::new(Host::InProcess, 1), plan, |_, results| {
        assert!(results.totals(numbers).received > 0);
        Ok(())
    })
    .unwrap();
}

#[test]
fn a_group_shuffles_among_itself_with_the_largest_sizes() {
    let mut plan = Plan::new();
    let all = plan.group("all", Size::All);
    let huge = plan.channel::<u64>("shuffle").capacity(usize::MAX).granularity(usize::MAX);
    let shuffle = huge.unbounded().by_key(|number| *number).between(all, all);
    let seen = plan.stage(all, async move |stage| {
        let out = stage.producer(shuffle)?;
        for number in 0..300 {
            out.send(number).await?;
            out.flush();
        }
        let closed = out.close();
        let seen = drain(&stage, shuffle).await?.len();
        closed.await.map(|()| seen)
    });
    run(&Setup::new(Host::InProcess, 2), plan, |rt, results| {
        assert_eq!(results.of(seen)?.iter().sum::<usize>(), 300 * rt.workers());
        Ok(())
    })
    .unwrap();
}
