//! Requests: their two forms, their order, and how they share a device.

use crate::calls::{mix_and_check, singly};
use crate::kernels::{assert_same, look, mix, mixed, number, pattern};
use crate::rig::{
    Done, PlayNow, Player, Report, Rig, alone, assert_all_ran, block_until, done, on_each, on_test,
    until,
};
use futures::poll;
use imbrex::gpu::testing::{Logged, Operation};
use imbrex::gpu::{self, Buffer, Offload};
use imbrex::{Cx, Error, Priority, Result, Shape};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Elements: more than travel with a batch.
const LARGE: usize = 20_000;

#[test]
fn an_awaited_call_gives_its_values() {
    on_each(|rig| {
        rig.play(3, async |cx, _| {
            for len in [1, 255, 257, 4096, 4097, LARGE] {
                assert_eq!(mix_and_check(cx, len, |call| call).await?.device_share(), 1.0);
                let (input, mut out) = (pattern(len, 1), pattern(len, 2));
                cx.offload(mix(len, &input, 7, &mut out).threads(96)).await?;
                assert_same(&out, &mixed(&input, 7, &pattern(len, 2)));
            }
            let mut runs = [9; 6];
            cx.offload(number(3, &mut runs)).await?;
            assert_eq!(runs, [1, 0, 2, 0, 3, 0]);
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn calls_on_the_same_buffers_run_in_order_and_each_sends_its_message() {
    on_each(|rig| {
        let heard = rig.play(4, async |cx, _| {
            let own = cx.index().key();
            let len = [10, LARGE][own % 2];
            let mut model = [pattern(len, 1), pattern(len, 2)];
            let [a, b] = [0, 1].map(|n| Buffer::from_slice(cx, &model[n]));
            let [mut a, mut b] = [a?, b?].map(|one| if own < 2 { one } else { one.persistent() });
            for call in 0..10 {
                // A later call is more urgent, and still must not overtake.
                let priority = Priority(5 - call as i64);
                cx.offload_then(mix(len, &a, call as u32, &mut b).priority(priority), done(call));
                model[1] = mixed(&model[0], call as u32, &model[1]);
                model.swap(0, 1);
                std::mem::swap(&mut a, &mut b);
            }
            assert_same(a.as_slice()?, &model[0]);
            assert_same(b.as_slice()?, &model[1]);
            Ok(())
        })?;
        assert_all_ran(&heard, 10);
        Ok(())
    });
}

#[test]
fn the_worker_runs_other_actors_meanwhile() {
    on_test("", |rig| {
        rig.device().hold();
        rig.play(2, async |cx, rig| {
            if cx.index().key() == 0 {
                mix_and_check(cx, 100, singly).await?;
                rig.note("result");
            } else {
                until(cx, || rig.tally().launches > 0).await;
                rig.note("other actor");
                rig.device().resume();
            }
            Ok(())
        })?;
        assert_eq!(rig.notes(), ["other actor", "result"]);
        Ok(())
    });
}

/// Makes a call of `len` items on buffers of its own, which it drops at once.
fn submit(cx: &Cx<Player>, len: usize, priority: Priority, call: usize) -> Result<()> {
    let (input, mut out) = (Buffer::zeroed(cx, len)?, Buffer::zeroed(cx, len)?);
    cx.offload_then(singly(look(len, &input, 0, &mut out)).priority(priority), done(call));
    Ok(())
}

#[test]
fn requests_overlap_on_four_streams_and_copy_from_pinned_memory() {
    on_test("", |rig| {
        rig.device().hold();
        let heard = rig.play(1, async |cx, rig| {
            (0..4).try_for_each(|call| submit(cx, LARGE, Priority::NORMAL, call))?;
            until(cx, || rig.tally().busy_streams == 4).await;
            rig.device().resume();
            Ok(())
        })?;
        assert_all_ran(&heard, 4);
        assert_eq!((rig.tally().pageable, rig.tally().marks), (0, 0));
        Ok(())
    });
}

#[test]
fn waiting_requests_go_by_priority_and_an_urgent_one_has_its_own_stream() {
    /// Each is told by the size of its input.
    const WAITING: [(usize, Priority); 4] = [
        (LARGE + 1, Priority::BACKGROUND),
        (LARGE + 2, Priority(7)),
        (LARGE + 3, Priority::NORMAL),
        (LARGE + 4, Priority::URGENT),
    ];
    fn which(logged: &Logged) -> Option<(usize, bool)> {
        let Operation::Upload { bytes, .. } = logged.operation else { return None };
        Some((WAITING.iter().position(|(len, _)| 4 * len == bytes)?, logged.urgent))
    }
    on_test("log=on", |rig| {
        rig.device().hold();
        let heard = rig.play(1, async |cx, rig| {
            // These fill the ordinary streams.
            (4..12).try_for_each(|call| submit(cx, LARGE, Priority::NORMAL, call))?;
            until(cx, || rig.tally().uploaded >= 8 * 4 * LARGE as u64).await;
            for (call, (len, priority)) in WAITING.into_iter().enumerate() {
                submit(cx, len, priority, call)?;
            }
            until(cx, || rig.tally().busy_streams == 5).await;
            rig.device().resume();
            Ok(())
        })?;
        assert_all_ran(&heard, 12);
        let order = Vec::from_iter(rig.device().take_log().iter().filter_map(which));
        assert_eq!(order, [(3, true), (2, false), (1, false), (0, false)]);
        Ok(())
    });
}

#[test]
fn a_dropped_future_leaves_its_buffers_sound() {
    on_test("", |rig| {
        rig.play(1, async |cx, rig| {
            for len in [10, LARGE] {
                let (input, before) = (pattern(len, 1), pattern(len, 2));
                let (mut slice, mut kept) = (before.clone(), Buffer::from_slice(cx, &before)?);
                let mut gone = Buffer::from_slice(cx, &before)?.persistent();
                rig.device().hold();
                let calls = [
                    mix(len, &input, 1, &mut slice),
                    mix(len, &input, 1, &mut kept),
                    mix(len, &input, 1, &mut gone),
                ];
                let mut futures = calls.map(|call| Box::pin(cx.offload(singly(call))));
                for future in &mut futures {
                    assert!(poll!(future).is_pending());
                }
                until(cx, || rig.tally().busy_streams == 3).await;
                drop(futures);
                drop(gone);
                // Memory that was given back too early would be used again here.
                let fresh = Vec::from_iter((0..4).map(|_| Buffer::from_slice(cx, &input).unwrap()));
                slice.fill(5);
                rig.device().resume();
                assert_same(kept.as_slice()?, &mixed(&input, 1, &before));
                until(cx, || rig.tally().pending == 0).await;
                mix_and_check(cx, len, singly).await?;
                assert_same(&slice, &vec![5; len]);
                fresh.iter().for_each(|fresh| assert_same(fresh.as_slice().unwrap(), &input));
            }
            Ok(())
        })
        .map(drop)
    });
}

/// Holds the device until well after it has work, which is time for every thread to fall asleep.
fn hold_a_while(rig: &Rig) -> JoinHandle<()> {
    let (rig, before) = (rig.clone(), rig.tally().launches);
    rig.device().hold();
    thread::spawn(move || {
        block_until(|| rig.tally().launches > before);
        thread::sleep(Duration::from_millis(60));
        rig.note("resumed");
        rig.device().resume();
    })
}

async fn submit_one(cx: &Cx<Player>, _: &Rig) -> Result<()> {
    submit(cx, LARGE, Priority::NORMAL, 0)
}

#[test]
fn fault_26_quiescence_waits_for_requests_in_flight() {
    on_test("", |rig| {
        let holder = hold_a_while(rig);
        rig.cast(rig.builder().ranks(2), submit_one).drive(|rt| {
            let players = rt.spawn::<Player>("players", Shape::line(2), ())?;
            rt.run()?;
            assert_eq!((rig.notes().len(), rig.tally().pending), (1, 0));
            rt.gather(players, Report).map(|heard| assert_all_ran(&heard, 1))
        })?;
        holder.join().unwrap();
        Ok(())
    });
}

#[test]
fn fault_26_shutdown_waits_for_requests_in_flight_and_then_finishes() {
    on_test("", |rig| {
        for (round, fails) in [false, true].into_iter().enumerate() {
            let holder = hold_a_while(rig);
            let before = rig.tally().launches;
            let outcome = rig.cast(rig.builder(), submit_one).drive(|rt| {
                rt.ask(rt.spawn::<Player>("players", Shape::line(1), ())?.at(0), PlayNow)?;
                if fails {
                    block_until(|| rig.tally().launches > before);
                    return Err(Error::new("as planned"));
                }
                Ok(())
            });
            assert_eq!(outcome.is_err(), fails, "{outcome:?}");
            assert_eq!((rig.notes().len(), rig.tally().pending), (round + 1, 0));
            assert_eq!(rig.tally().memory, 0);
            holder.join().unwrap();
        }
        Ok(())
    });
}

#[test]
fn fault_27_a_completion_wakes_its_actor_when_every_worker_is_asleep() {
    on_test("", |rig| {
        for awaited in [true, false] {
            let holder = hold_a_while(rig);
            let heard =
                rig.play_in(rig.builder().ranks(2).workers(2), 4, async move |cx, rig| {
                    match (cx.index().key(), awaited) {
                        (3, true) => mix_and_check(cx, 100, singly).await.map(drop),
                        (3, false) => submit_one(cx, rig).await,
                        _ => Ok(()),
                    }
                })?;
            assert!(awaited || matches!(heard[3][..], [Done(0, Ok(_))]), "{heard:?}");
            holder.join().unwrap();
        }
        Ok(())
    });
}

#[test]
fn workers_are_dealt_over_the_devices() {
    on_test("count=2", |rig| {
        rig.play_in(rig.builder().workers(4), 4, async |cx, _| {
            assert_eq!(gpu::device(cx)?.as_deref(), Some("test device (not a GPU)"));
            mix_and_check(cx, LARGE, singly).await.map(drop)
        })?;
        for device in &rig.devices {
            assert_eq!(device.tally().downloaded / (4 * LARGE as u64), 2);
        }
        Ok(())
    });
}

#[test]
fn ranks_share_one_device_and_its_memory() {
    on_each(|rig| {
        let builder = rig.builder().ranks(3).workers(2).device_memory("3MiB");
        rig.play_in(builder, 24, async |cx, _| {
            mix_and_check(cx, 100, |call| call).await?;
            mix_and_check(cx, 2 * LARGE, |call| call).await.map(drop)
        })?;
        assert!(rig.is_gpu() || rig.tally().peak_memory <= 3 << 20, "{:?}", rig.tally());
        Ok(())
    });
}

#[test]
#[cfg(target_os = "linux")]
fn jobs_leave_no_thread_behind() {
    let run = alone(|| {
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let before = threads();
        for number in 0..10 {
            let Some(rig) = Rig::test("count=2") else { break };
            let outcome = rig.play_in(rig.builder().workers(2), 2, async move |cx, _| {
                mix_and_check(cx, 10, singly).await?;
                if number % 3 == 0 { Err(Error::new("as planned")) } else { Ok(()) }
            });
            assert_eq!(outcome.is_err(), number % 3 == 0, "{outcome:?}");
        }
        // The kernel lists a thread for a moment after it has been joined.
        block_until(|| threads() == before);
        Ok(())
    });
    let output = run(&[]);
    assert!(output.status.success(), "{output:?}");
}
