//! A driver that goes on after an error, or works in the middle of a run.

use crate::harness::Setup;
use imbrex::{Actor, Cx, Flow, Handle, Kind, Priority, Result, Shape, Site, Step, kind};
use serde::{Deserialize, Serialize, Serializer, ser};
use std::cell::Cell;
use std::time::Duration;

cases!(
    a_progress_callback_can_ask_but_not_spawn,
    a_message_that_cannot_be_encoded_leaves_the_job_able_to_end,
    a_second_start_is_refused,
    steps_start_under_spmd_while_a_timer_ticks,
    an_actor_that_keeps_its_context_is_dropped,
);

const STEPS: u64 = 30;

actor!(Walker {});

#[derive(Serialize, Deserialize)]
struct Where;

#[derive(Serialize, Deserialize)]
struct Tick;

#[derive(Deserialize)]
struct Unsendable;

impl Serialize for Unsendable {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(ser::Error::custom("it stays here"))
    }
}

impl Step for Walker {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        cx.sleep(Duration::from_micros(200)).await;
        Ok(if cx.step() + 1 < STEPS { Flow::Continue } else { Flow::Done })
    }
}

impl Handle<Where> for Walker {
    type Reply = u64;

    fn handle(&mut self, _: Where, cx: &Cx<Self>) -> Result<u64> {
        Ok(cx.step())
    }
}

impl Handle<Tick> for Walker {
    type Reply = ();

    fn handle(&mut self, _: Tick, cx: &Cx<Self>) -> Result<()> {
        if cx.step() < STEPS {
            cx.call_after(Duration::from_millis(1), cx.addr(), Tick);
        }
        Ok(())
    }
}

impl Handle<Unsendable> for Walker {
    type Reply = ();

    fn handle(&mut self, _: Unsendable, _: &Cx<Self>) -> Result<()> {
        Ok(())
    }
}

fn walker() -> Kind<Walker> {
    kind::<Walker>("walker", 1).steps().handles::<Where>().handles::<Tick>().handles::<Unsendable>()
}

fn a_progress_callback_can_ask_but_not_spawn(job: &Setup) -> Result<()> {
    let run = job.builder().register(walker()).drive(|rt| {
        let walkers = rt.service::<Walker>("walkers", Walker {})?;
        let flow = rt.run_with(|step| {
            assert!(rt.ask(walkers.at(rt.ranks() - 1), Where).unwrap() >= step);
            assert!(rt.share(0u8).unwrap_err().to_string().contains("progress callback"));
        })?;
        assert_eq!((flow, rt.gather(walkers, Where)?), (Flow::Done, vec![STEPS; rt.ranks()]));
        Ok(())
    });
    run.map(drop)
}

fn a_message_that_cannot_be_encoded_leaves_the_job_able_to_end(job: &Setup) -> Result<()> {
    let run = job.builder().register(walker()).drive(|rt| {
        let last = rt.service::<Walker>("walkers", Walker {})?.at(rt.ranks() - 1);
        assert_eq!(rt.call(last, Unsendable).is_err(), rt.ranks() > 1);
        assert_eq!(rt.run()?, Flow::Done);
        Ok(())
    });
    run.map(drop)
}

fn a_second_start_is_refused(job: &Setup) -> Result<()> {
    let run = job.builder().drive(|rt| {
        rt.start()?;
        assert!(rt.start().unwrap_err().to_string().contains("call `run`"));
        rt.run()?;
        rt.start()
    });
    run.map(drop)
}

fn steps_start_under_spmd_while_a_timer_ticks(job: &Setup) -> Result<()> {
    let steps = job.builder().register(walker()).spmd(|rt| {
        let own = rt.service::<Walker>("walkers", Walker {})?.at(rt.rank());
        rt.call(own, Tick)?;
        rt.run()?;
        rt.ask(own, Where)
    })?;
    assert!(steps.iter().all(|&step| step == STEPS));
    Ok(())
}

thread_local! {
    static DROPPED: Cell<bool> = const { Cell::new(false) };
}

struct Keeper(Option<Cx<Self>>);

impl Actor for Keeper {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self(None))
    }
}

impl Handle<Tick> for Keeper {
    type Reply = ();

    fn handle(&mut self, _: Tick, cx: &Cx<Self>) -> Result<()> {
        self.0 = Some(cx.with_priority(Priority::URGENT));
        Ok(())
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        DROPPED.set(self.0.is_some());
    }
}

fn an_actor_that_keeps_its_context_is_dropped(job: &Setup) -> Result<()> {
    let keeper = kind::<Keeper>("keeper", 1).handles::<Tick>();
    let drove = job
        .builder()
        .register(keeper)
        .drive(|rt| rt.ask(rt.spawn::<Keeper>("keeper", Shape::line(1), ())?.at(0), Tick))?;
    // The one actor shares the driver's thread.
    assert_eq!(DROPPED.take(), drove.is_some());
    Ok(())
}
