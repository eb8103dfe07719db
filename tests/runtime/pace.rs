//! Holding back an actor that only sends.

use crate::harness::{Setup, fails};
use crate::ports::until;
use imbrex::{Addr, Cx, Flow, Handle, Port, Result, Shape, Step, kind};
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

cases![
    a_producer_stays_near_a_stalled_consumer,
    a_program_that_needs_a_long_lead_finishes,
    a_long_lead_is_granted_while_a_timer_ticks,
];

const ITEM: Port<(Addr<Producer>, u64)> = Port::new("item");
/// Lets the consumer end its first step. It carries the step that the producer has reached.
const GO: Port<u64> = Port::new("go");
const LAST: u64 = 500;

actor! {
    /// Sends an item in each step and waits for nothing. It sends `GO` in step `go_at`, or on a call.
    Producer { consumer: Option<Addr<Consumer>>, go_at: Option<u64> }
}

impl Step for Producer {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        cx.send(self.consumer.unwrap(), ITEM, (), (cx.addr(), cx.step()));
        if self.go_at == Some(cx.step()) {
            self.handle(Do::Go, cx)?;
        }
        until(LAST, cx.step())
    }
}

#[derive(Serialize, Deserialize)]
enum Do {
    Go,
    /// Sets a timer again and again until the steps are over, as a progress report would.
    Tick,
}

impl Handle<Do> for Producer {
    type Reply = ();

    fn handle(&mut self, what: Do, cx: &Cx<Self>) -> Result<()> {
        match what {
            Do::Go => cx.send_at(0, self.consumer.unwrap(), GO, (), cx.step()),
            Do::Tick if cx.step() > LAST => {}
            Do::Tick => {
                let waited = cx.worker_local(Instant::now).elapsed();
                assert!(waited < Duration::from_secs(5), "held for good at step {}", cx.step());
                cx.call_after(Duration::from_millis(10), cx.addr(), Do::Tick);
            }
        }
        Ok(())
    }
}

actor! {
    /// Waits in its first step for `GO`, which it asks for after a sleep if it `stalls`.
    Consumer { stalls: bool, lead: u64, items: u64 }
}

impl Step for Consumer {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let (producer, item) = cx.recv(ITEM, ()).await?;
        assert_eq!(item, cx.step());
        self.items += 1;
        if cx.step() == 0 {
            if self.stalls {
                cx.sleep(Duration::from_millis(20)).await;
                cx.call(producer, Do::Go);
            }
            self.lead = cx.recv(GO, ()).await?;
        }
        until(LAST, cx.step())
    }
}

/// Runs the pair at the two ends of the job, and has `check` look at the producer's lead.
fn run_pair(job: &Setup, go_at: Option<u64>, ticks: bool, check: fn(u64)) -> Result<()> {
    let builder = job.builder().register(kind::<Producer>("producer", 1).steps().handles::<Do>());
    let outcome =
        builder.register(kind::<Consumer>("consumer", 1).steps().portable()).drive(|rt| {
            let last = Shape::line(1).on_workers(|_| rt.workers() - 1);
            let init = Consumer { stalls: go_at.is_none(), ..Consumer::default() };
            let consumers = rt.spawn::<Consumer>("consumer", Shape::line(1), init)?;
            let init = Producer { consumer: Some(consumers.at(0)), go_at };
            let producers = rt.spawn::<Producer>("producer", last, init)?;
            if ticks {
                rt.broadcast(producers, Do::Tick)?;
            }
            assert_eq!(rt.run()?, Flow::Done);
            let consumer = rt.fetch(consumers)?.remove(0);
            assert_eq!(consumer.items, LAST + 1);
            check(consumer.lead);
            Ok(())
        });
    outcome.map(drop)
}

fn a_producer_stays_near_a_stalled_consumer(job: &Setup) -> Result<()> {
    run_pair(job, None, false, |lead| assert!(lead < 100, "it ran {lead} steps ahead"))
}

fn a_program_that_needs_a_long_lead_finishes(job: &Setup) -> Result<()> {
    run_pair(job, Some(400), false, |lead| assert_eq!(lead, 400))
}

fn a_long_lead_is_granted_while_a_timer_ticks(job: &Setup) -> Result<()> {
    run_pair(job, Some(400), true, |lead| assert_eq!(lead, 400))
}

actor!(Breeder {});

impl Handle<()> for Breeder {
    type Reply = ();

    fn handle(&mut self, (): (), cx: &Cx<Self>) -> Result<()> {
        (0..2).for_each(|_| cx.call(cx.addr(), ()));
        Ok(())
    }
}

#[test]
fn a_mailbox_past_its_limit_ends_the_job() {
    fails(&[1, 3], &["over its limit of 1000", "IMBREX_MAILBOX_LIMIT"], |job| {
        let builder = job.builder().mailbox_limit(1000);
        let outcome = builder.register(kind::<Breeder>("breeder", 1).handles::<()>()).drive(|rt| {
            rt.call(rt.service::<Breeder>("a", Breeder {})?.at(job.ranks - 1), ())?;
            rt.run()
        });
        outcome.map(drop)
    });
}
