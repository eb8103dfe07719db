//! Calls, replies, broadcasts and timers.

use crate::harness::{Host, Setup};
use imbrex::{Addr, Cx, Handle, Kind, Priority, Result, Shape, Subset, kind};
use serde::{Deserialize, Serialize};
use std::time::Duration;

cases![
    the_driver_calls_asks_gathers_and_fetches,
    a_reply_comes_back_to_an_actor_as_a_call,
    broadcasts_reach_each_member_once,
    waiting_calls_run_by_priority_and_then_in_order,
    timers_fire_in_order_and_not_early_unless_cancelled,
];

actor!(Log { seen: Vec<i64> });

/// Records the number, and replies with it and the actor's own.
impl Handle<i64> for Log {
    type Reply = (i64, usize);

    fn handle(&mut self, number: i64, cx: &Cx<Self>) -> Result<(i64, usize)> {
        self.seen.push(number);
        Ok((number, cx.index().key()))
    }
}

impl Handle<(i64, usize)> for Log {
    type Reply = ();

    fn handle(&mut self, (number, from): (i64, usize), _: &Cx<Self>) -> Result<()> {
        self.seen.push(number + from as i64);
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
enum Do {
    Ask(Addr<Log>, i64),
    Broadcast(Subset<Log>, i64),
    /// Calls itself with each position in the list, at the priority there.
    Queue(Vec<Priority>),
    SetTimers(Addr<Log>),
}

const TICK: Duration = Duration::from_millis(5);

impl Handle<Do> for Log {
    type Reply = ();

    fn handle(&mut self, what: Do, cx: &Cx<Self>) -> Result<()> {
        match what {
            Do::Ask(other, number) => cx.ask(other, number),
            Do::Broadcast(to, number) => cx.broadcast(to, number),
            Do::Queue(priorities) => {
                for (position, priority) in (0i64..).zip(priorities) {
                    cx.with_priority(priority).call(cx.addr(), position);
                }
            }
            Do::SetTimers(to) => {
                let stopped = [Duration::ZERO, Duration::MAX].map(|t| cx.call_after(t, to, -1i64));
                cx.call_after(TICK, to, 1i64);
                cx.call_after(TICK, to, 2i64);
                cx.call_after(3 * TICK, to, 3i64);
                cx.call(to, 0i64);
                assert!(stopped.iter().all(|&timer| cx.cancel(timer) && !cx.cancel(timer)));
            }
        }
        Ok(())
    }
}

fn log() -> Kind<Log> {
    kind("log", 1).portable().handles::<i64>().handles::<(i64, usize)>().handles::<Do>()
}

fn seen(logs: Vec<Log>) -> Vec<Vec<i64>> {
    logs.into_iter().map(|log| log.seen).collect()
}

fn the_driver_calls_asks_gathers_and_fetches(job: &Setup) -> Result<()> {
    job.drive(log(), |rt| {
        let logs = rt.spawn::<Log>("a", Shape::line(7).round_robin(), Log::default())?;
        for i in 0..7 {
            rt.call(logs.at(i), i as i64)?;
            assert_eq!(rt.ask(logs.at(i), 10i64)?, (10, i));
        }
        assert_eq!(rt.gather(logs, 20i64)?, Vec::from_iter((0..7).map(|i| (20, i))));
        assert_eq!(seen(rt.fetch(logs)?), Vec::from_iter((0..7).map(|i| vec![i, 10, 20])));
        Ok(())
    })
}

fn a_reply_comes_back_to_an_actor_as_a_call(job: &Setup) -> Result<()> {
    job.drive(log(), |rt| {
        // The middle one asks itself, and the others ask each other in pairs.
        let logs = rt.spawn::<Log>("a", Shape::line(7), Log::default())?;
        (0..7).try_for_each(|i| rt.call(logs.at(i), Do::Ask(logs.at(6 - i), 100)))?;
        rt.run()?;
        for (i, mut seen) in (0..).zip(seen(rt.fetch(logs)?)) {
            seen.sort_unstable();
            assert_eq!(seen, [100, 106 - i]);
        }
        Ok(())
    })
}

fn broadcasts_reach_each_member_once(job: &Setup) -> Result<()> {
    job.drive(log(), |rt| {
        let logs = rt.spawn::<Log>("a", Shape::line(11), Log::default())?;
        let (some, none) = (rt.subset(logs, [9, 2, 5, 9])?, rt.subset(logs, 0..0)?);
        rt.broadcast(logs, 1i64)?;
        rt.broadcast(some, 2i64)?;
        rt.broadcast(none, -1i64)?;
        rt.call(logs.at(10), Do::Broadcast(logs.into(), 3))?;
        rt.call(logs.at(5), Do::Broadcast(some, 4))?;
        rt.run()?;
        for (i, mut seen) in seen(rt.fetch(logs)?).into_iter().enumerate() {
            seen.sort_unstable();
            assert_eq!(seen, if [2, 5, 9].contains(&i) { vec![1, 2, 3, 4] } else { vec![1, 3] });
        }
        assert_eq!(rt.gather(some, 5i64)?, [(5, 2), (5, 5), (5, 9)]);
        assert_eq!((rt.fetch(some)?.len(), rt.fetch(none)?.len()), (3, 0));
        Ok(())
    })
}

fn waiting_calls_run_by_priority_and_then_in_order(job: &Setup) -> Result<()> {
    if job.host == Host::Simulated {
        // There, even calls to oneself take their time, and so do not wait together.
        return Ok(());
    }
    job.drive(log(), |rt| {
        let logs = rt.spawn::<Log>("a", Shape::line(rt.workers()), Log::default())?;
        rt.broadcast(
            logs,
            Do::Queue([i64::MAX, 5, 0, -1, 0, i64::MIN, 5, -1].map(Priority).into()),
        )?;
        rt.run()?;
        assert_eq!(seen(rt.fetch(logs)?), vec![[5, 3, 7, 2, 4, 1, 6, 0]; rt.workers()]);
        Ok(())
    })
}

fn timers_fire_in_order_and_not_early_unless_cancelled(job: &Setup) -> Result<()> {
    job.drive(log(), |rt| {
        let logs = rt.spawn::<Log>("a", Shape::line(rt.workers()), Log::default())?;
        let began = rt.now();
        rt.call(logs.at(rt.workers() - 1), Do::SetTimers(logs.at(0)))?;
        rt.run()?;
        assert!(rt.now() - began >= 3 * TICK);
        assert_eq!(rt.fetch(logs)?[0].seen, [0, 1, 2, 3]);
        Ok(())
    })
}
