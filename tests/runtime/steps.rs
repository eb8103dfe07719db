//! The time loop: pausing it, calling into it, and watching it from the driver.

use crate::harness::Setup;
use crate::ports::until;
use futures::future::{Either, select};
use imbrex::{Cx, Flow, Handle, Kind, Port, Reduce, Result, Shape, Step, Sum, kind};
use std::pin::pin;
use std::time::Duration;

cases![
    sync_returns_to_the_driver_and_run_goes_on,
    the_driver_reads_reductions_while_steps_go_on,
    an_array_spawned_after_start_starts_all_together,
    calls_wait_until_between_steps,
    sleep_lasts_its_time_and_can_be_given_up,
];

const TOKEN: Port<u64> = Port::new("token");
const STEPS: Reduce<u64, Sum> = Reduce::to_driver("steps");

actor! {
    /// Passes a token round its ring. It syncs after each `period` steps, and ends after `limit`.
    Runner { period: u64, limit: u64, taken: u64 }
}

impl Step for Runner {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        cx.send(cx.neighbour([1]).unwrap(), TOKEN, (), self.taken);
        assert_eq!(cx.recv(TOKEN, ()).await?, cx.step());
        self.taken += 1;
        cx.contribute(STEPS, self.taken);
        Ok(match self.taken {
            taken if taken == self.limit => Flow::Done,
            taken if taken.is_multiple_of(self.period) => Flow::Sync,
            _ => Flow::Continue,
        })
    }
}

/// Sets the limit, and gives the next step.
impl Handle<u64> for Runner {
    type Reply = u64;

    fn handle(&mut self, limit: u64, cx: &Cx<Self>) -> Result<u64> {
        self.limit = limit;
        Ok(cx.step())
    }
}

fn runner() -> Kind<Runner> {
    kind("runner", 1).steps().handles::<u64>()
}

fn ring() -> Shape {
    Shape::line(6).periodic()
}

fn sync_returns_to_the_driver_and_run_goes_on(job: &Setup) -> Result<()> {
    job.drive(runner(), |rt| {
        let runners = rt.spawn::<Runner>("a", ring(), Runner { period: 4, limit: 0, taken: 0 })?;
        for steps in [4, 8] {
            assert_eq!(rt.run()?, Flow::Sync);
            assert_eq!(rt.gather(runners, 0)?, [steps; 6]);
        }
        // It is not waited for, and still comes before the next step.
        rt.broadcast(runners, 9)?;
        for _ in 0..2 {
            assert_eq!(rt.run()?, Flow::Done);
            assert_eq!(rt.gather(runners, 0)?, [9; 6]);
        }
        Ok(())
    })
}

fn the_driver_reads_reductions_while_steps_go_on(job: &Setup) -> Result<()> {
    job.drive(runner(), |rt| {
        // Until the driver sets a limit, the steps have no end.
        let runners = rt.spawn::<Runner>("a", ring(), Runner::default())?;
        rt.start()?;
        for step in 1..=10 {
            assert_eq!(rt.reduced(runners, STEPS)?, 6 * step);
        }
        assert!(rt.gather(runners, 0)?.iter().all(|&step| step >= 10));
        Ok(())
    })?;
    job.drive(runner(), |rt| {
        let runners = rt.spawn::<Runner>("a", ring(), Runner { limit: 40, ..Runner::default() })?;
        rt.start()?;
        assert_eq!(rt.reduced(runners, STEPS)?, 6);
        let mut told = Vec::new();
        assert_eq!(rt.run_with(|step| told.push(step))?, Flow::Done);
        assert!(told.is_sorted_by(|a, b| a < b) && told.iter().all(|&step| step <= 40), "{told:?}");
        assert_eq!(rt.reduced(runners, STEPS)?, 12);
        Ok(())
    })
}

fn an_array_spawned_after_start_starts_all_together(job: &Setup) -> Result<()> {
    job.drive(runner(), |rt| {
        let short = || Runner { limit: 3, ..Runner::default() };
        let early = rt.spawn::<Runner>("early", ring(), short())?;
        // One worker gets to the start later than the others.
        (0..2000).try_for_each(|_| rt.call(early.at(0), 3))?;
        rt.start()?;
        let late = rt.spawn::<Runner>("late", ring(), short())?;
        if rt.run()? == Flow::Sync {
            assert_eq!(rt.run()?, Flow::Done);
        }
        assert_eq!(rt.gather(late, 0)?, [3; 6]);
        Ok(())
    })
}

actor!(Diary { events: Vec<String> });

impl Step for Diary {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        self.events.push(format!("begin {}", cx.step()));
        cx.call(cx.addr(), 'a');
        cx.call(cx.addr(), 'b');
        cx.sleep(Duration::from_millis(2)).await;
        self.events.push(format!("end {}", cx.step()));
        until(1, cx.step())
    }
}

impl Handle<char> for Diary {
    type Reply = ();

    fn handle(&mut self, name: char, cx: &Cx<Self>) -> Result<()> {
        self.events.push(format!("{name} before {}", cx.step()));
        Ok(())
    }
}

fn calls_wait_until_between_steps(job: &Setup) -> Result<()> {
    job.drive(kind::<Diary>("diary", 1).steps().portable().handles::<char>(), |rt| {
        let diaries = rt.spawn::<Diary>("a", Shape::line(5), Diary::default())?;
        rt.run()?;
        for Diary { events } in rt.fetch(diaries)? {
            // A worker that is held up may end the sleep before it looks at the calls.
            let (calls, steps): (Vec<_>, Vec<_>) =
                events.iter().partition(|e| e.contains("before"));
            assert_eq!(steps, ["begin 0", "end 0", "begin 1", "end 1"]);
            assert_eq!(String::from_iter(calls.iter().map(|call| &call[..1])), "abab");
            for pair in events.windows(2).filter(|pair| pair[0].starts_with("begin")) {
                assert!(pair[1].starts_with("end"), "{events:?}");
            }
            assert_eq!(events.last().unwrap(), "b before 2");
        }
        Ok(())
    })
}

actor!(Sleeper { slept: Duration });

impl Step for Sleeper {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let (began, nap) = (cx.now(), |ms| cx.sleep(Duration::from_millis(ms)));
        futures::join!(nap(8), nap(1), nap(0));
        self.slept = cx.now() - began;
        // If the long sleep stayed set, the run would wait an hour for it.
        cx.send(cx.neighbour([1]).unwrap(), TOKEN, (), 7);
        let (timeout, token) = (pin!(nap(3_600_000)), pin!(cx.recv(TOKEN, ())));
        assert!(matches!(select(timeout, token).await, Either::Right((Ok(7), _))));
        Ok(Flow::Done)
    }
}

fn sleep_lasts_its_time_and_can_be_given_up(job: &Setup) -> Result<()> {
    job.step::<Sleeper>(ring(), |sleepers| {
        assert!(sleepers.iter().all(|sleeper| sleeper.slept >= Duration::from_millis(8)));
    })
}

actor!(Plodder {});

impl Step for Plodder {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let ended = cx.worker_local(std::cell::Cell::<u64>::default);
        // The worker's four have all ended the last step.
        assert_eq!(ended.get() / 4, cx.step());
        std::thread::sleep(std::time::Duration::from_micros(200));
        // Giving way puts the end of the step behind the other actors' beginnings.
        let mut has_waited = false;
        std::future::poll_fn(|task| {
            task.waker().wake_by_ref();
            if std::mem::replace(&mut has_waited, true) {
                std::task::Poll::Ready(())
            } else {
                std::task::Poll::Pending
            }
        })
        .await;
        ended.set(ended.get() + 1);
        Ok(if cx.step() < 5 { Flow::Continue } else { Flow::Done })
    }
}

#[test]
fn a_step_that_begins_with_long_computing_waits_for_short_work() {
    let builder =
        imbrex::Builder::new().workers(2).register(imbrex::kind::<Plodder>("plodder", 1).steps());
    builder
        .drive(|rt| {
            rt.spawn::<Plodder>("plodders", Shape::line(8), Plodder {}).and_then(|_| rt.run())
        })
        .unwrap();
}

actor!(Packer { prompt: u64 });

impl Step for Packer {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let just_ended = cx.worker_local(std::cell::Cell::<Option<imbrex::Index>>::default);
        self.prompt += u64::from(just_ended.take() == Some(cx.index()));
        std::thread::sleep(Duration::from_micros(50));
        cx.send(cx.neighbour([1]).unwrap(), TOKEN, (), 0);
        cx.recv(TOKEN, ()).await?;
        std::thread::sleep(Duration::from_millis(10));
        just_ended.set(Some(cx.index()));
        if cx.step() < 20 {
            return Ok(Flow::Continue);
        }
        // A stall of the machine may upset any one measurement.
        assert!(self.prompt >= 10, "only {} of 20 steps were opened at once", self.prompt);
        Ok(Flow::Done)
    }
}

#[test]
fn a_step_that_packs_its_halos_for_long_but_computes_for_longer_is_opened_at_once() {
    let builder = imbrex::Builder::new().workers(2).register(kind::<Packer>("packer", 1).steps());
    let ran = builder.drive(|rt| {
        rt.spawn::<Packer>("packers", Shape::line(8).periodic(), Packer { prompt: 0 })?;
        rt.run()
    });
    assert_eq!(ran.unwrap(), Some(Flow::Done));
}
