//! Pools, and what happens when the device is full.

use crate::calls::{mix_and_check, singly};
use crate::kernels::{assert_same, mix, mixed, pattern};
use crate::rig::{assert_fails, on_each, on_test, until};
use imbrex::gpu::{Buffer, ErrorKind, Offload};

/// The elements in 256 KiB.
const QUARTER: usize = 1 << 16;

#[test]
fn pools_stop_growing() {
    on_test("run=off", |rig| {
        rig.play(1, async |cx, rig| {
            let mut warm = rig.tally();
            for round in 0..60 {
                let len = [100, 3 * QUARTER, 5000, QUARTER][round % 4];
                let (input, mut out) = (Buffer::zeroed(cx, len)?, Buffer::zeroed(cx, len)?);
                cx.offload(singly(mix(1, &input, 0, out.region(0..1)))).await?;
                out = out.persistent();
                cx.offload(singly(mix(len, &input, 0, &mut out))).await?;
                if round == 20 {
                    warm = rig.tally();
                }
            }
            let now = rig.tally();
            assert!(now.uploaded - warm.uploaded > 20 << 20);
            assert_eq!((now.slabs, now.pins), (warm.slabs, warm.pins));
            Ok(())
        })?;
        assert_eq!(rig.tally().memory, 0);
        Ok(())
    });
}

#[test]
fn requests_wait_while_the_memory_is_full() {
    on_test("memory=2MiB", |rig| {
        rig.device().hold();
        rig.play(9, async |cx, rig| {
            if cx.index().key() < 8 {
                rig.note("made");
                return mix_and_check(cx, QUARTER, singly).await.map(drop);
            }
            until(cx, || rig.notes().len() == 8 && rig.tally().busy_streams >= 2).await;
            assert!(rig.tally().uploaded <= 2 << 20);
            rig.device().resume();
            Ok(())
        })?;
        assert!(rig.tally().uploaded >= 4 << 20);
        Ok(())
    });
}

#[test]
fn persistent_data_is_evicted_and_keeps_its_values() {
    on_each(|rig| {
        rig.play_in(rig.builder().device_memory("1MiB"), 6, async |cx, _| {
            let (input, mut model) =
                (pattern(QUARTER / 2, 9), pattern(QUARTER / 2, cx.index().key()));
            let source = Buffer::from_slice(cx, &input)?.persistent();
            let mut out = Buffer::from_slice(cx, &model)?.persistent();
            for by in 0..3 {
                cx.offload(mix(input.len(), &source, by, &mut out)).await?;
                model = mixed(&input, by, &model);
            }
            assert_same(out.as_slice()?, &model);
            Ok(())
        })?;
        assert!(rig.is_gpu() || rig.tally().peak_memory <= 1 << 20, "{:?}", rig.tally());
        Ok(())
    });
}

#[test]
fn a_request_that_needs_most_of_the_memory_pushes_out_all_the_rest() {
    on_each(|rig| {
        rig.play_in(rig.builder().device_memory("1MiB"), 1, async |cx, _| {
            let (input, mut residents) = (pattern(5000, 0), Vec::new());
            for seed in 0..40 {
                let mut resident = Buffer::from_slice(cx, &pattern(5000, seed))?.persistent();
                cx.offload(mix(5000, &input, 1, &mut resident)).await?;
                residents.push(resident);
            }
            mix_and_check(cx, QUARTER * 7 / 4, singly).await?;
            for (seed, resident) in residents.iter().enumerate() {
                assert_same(resident.as_slice()?, &mixed(&input, 1, &pattern(5000, seed)));
            }
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn a_request_larger_than_the_device_is_an_error_or_runs_on_the_host() {
    on_each(|rig| {
        let small = || rig.builder().device_memory("1MiB");
        rig.play_in(small(), 1, async |cx, _| {
            // Either buffer alone would fit.
            let (input, mut out) = (vec![1; 3 * QUARTER], vec![2; 3 * QUARTER]);
            let outcome = cx.offload(mix(input.len(), &input, 0, &mut out)).await;
            assert_fails(outcome, ErrorKind::TooLarge, &["IMBREX_DEVICE_MEMORY"]);
            assert_same(&out, &vec![2; 3 * QUARTER]);
            mix_and_check(cx, 100, singly).await.map(drop)
        })?;
        for strategy in ["auto", "greedy"] {
            rig.play_in(small().offload(strategy), 2, async |cx, _| {
                assert_eq!(mix_and_check(cx, 3 * QUARTER, singly).await?.device_share(), 0.0);
                Ok(())
            })?;
        }
        Ok(())
    });
}
