//! Many calls in one launch, and one call on both sides.

use crate::calls::{mix_and_check, singly};
use crate::kernels::{assert_same, look, mix, number, paint, pattern, repaint};
use crate::rig::{Rig, assert_fails, on_each, on_test};
use imbrex::gpu::testing::Operation;
use imbrex::gpu::{Buffer, Call, ErrorKind, Offload, Region};
use std::time::Duration;

const NEVER: Duration = Duration::from_secs(3600);
/// A size of block that tells the tests' launches from the queue's own.
const THREADS: u32 = 96;

/// How many calls each launch had.
fn launches(rig: &Rig) -> Vec<u32> {
    let calls = |operation| match operation {
        Operation::Launch { geometry, .. } => {
            (geometry.block.iter().product::<u32>() == THREADS).then_some(geometry.grid[2])
        }
        _ => None,
    };
    rig.device().take_log().into_iter().filter_map(|logged| calls(logged.operation)).collect()
}

fn in_tens(call: Call<'_>) -> Call<'_> {
    call.batch(10, NEVER).threads(THREADS)
}

#[test]
fn a_batch_closes_at_its_count_and_travels_in_one_copy_each_way() {
    on_test("log=on", |rig| {
        let builder = rig.builder().workers(2);
        rig.play_in(builder, 30, async |cx, _| mix_and_check(cx, 100, in_tens).await.map(drop))?;
        assert_eq!(launches(rig), [10; 3]);
        assert_eq!((rig.tally().uploads, rig.tally().downloads), (3, 3));
        rig.play(5, async |cx, _| {
            mix_and_check(cx, 100, |call| singly(call).threads(THREADS)).await.map(drop)
        })?;
        assert_eq!(launches(rig), [1; 5]);
        Ok(())
    });
}

#[test]
fn the_rest_of_a_batch_that_was_cut_up_waits_for_no_timeout() {
    on_each(|rig| {
        rig.play(10, async |cx, _| {
            let len = if cx.index().coords::<1>()[0] % 3 == 1 { 200_000 } else { 10 };
            mix_and_check(cx, len, in_tens).await.map(drop)
        })?;
        Ok(())
    });
}

#[test]
fn a_batch_that_never_fills_closes_at_its_timeout() {
    on_each(|rig| {
        const TIMEOUT: Duration = Duration::from_millis(20);
        rig.play(3, async |cx, rig| {
            let began = cx.now();
            mix_and_check(cx, 50, |call| call.batch(1000, TIMEOUT)).await?;
            rig.note(cx.now() - began >= TIMEOUT);
            Ok(())
        })?;
        assert!(rig.notes().contains(&"true".into()), "not even the first call waited");
        Ok(())
    });
}

#[test]
fn a_batch_closes_when_it_has_much_to_copy() {
    on_test("run=off", |rig| {
        rig.play(1, async |cx, _| {
            let (table, mut out) = (Buffer::zeroed(cx, 1 << 20)?, [0]);
            Ok(cx.offload(in_tens(look(1, &table, 0, &mut out))).await.map(drop)?)
        })
        .map(drop)
    });
}

#[test]
fn calls_of_unequal_sizes_share_a_batch() {
    on_each(|rig| {
        rig.play(10, async |cx, _| {
            let own = cx.index().key();
            mix_and_check(cx, 1 + own.pow(4), in_tens).await?;
            let (rows, len) = (1 + 7 * own, 1 + (9 - own).pow(2));
            let mut model = pattern(3 + rows * (len + 2), own);
            let mut cells = Buffer::from_slice(cx, &model)?;
            let out = cells.region(Region::rows(3, rows, len, len + 2));
            cx.offload(in_tens(paint([rows, len], 4, out))).await?;
            repaint(&mut model, [3, rows, len, len + 2], 4);
            assert_same(cells.as_slice()?, &model);
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn a_kernel_fault_fails_only_its_own_call() {
    on_each(|rig| {
        rig.play(10, async |cx, _| {
            if cx.index().key() % 4 == 1 {
                let outcome = cx.offload(in_tens(mix(5, &[1, 2, 3, 4], 0, &mut [0; 5]))).await;
                let words = ["mix", "index 4 is out of bounds for length 4", "kernels.rs"];
                assert_fails(outcome, ErrorKind::Kernel, &words);
            } else {
                mix_and_check(cx, 5, in_tens).await?;
            }
            mix_and_check(cx, 5, in_tens).await.map(drop)
        })
        .map(drop)
    });
}

#[test]
fn more_rows_than_a_grid_has_are_all_done() {
    on_each(|rig| {
        rig.play(1, async |cx, _| {
            let (mut cells, mut model) = (vec![1; 70_000], vec![1; 70_000]);
            cx.offload(paint([70_000, 1], 2, &mut cells).threads(1)).await?;
            repaint(&mut model, [0, 70_000, 1, 1], 2);
            assert_same(&cells, &model);
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn a_split_call_is_divided_by_the_share() {
    on_each(|rig| {
        rig.play_in(rig.builder().offload("30%").spread(2), 2, async |cx, _| {
            for len in [1000, 50_000] {
                let share = mix_and_check(cx, len, |call| call.split()).await?.device_share();
                assert!((share - 0.3).abs() < 0.02, "{share}");
            }
            let mut runs = vec![9; 300];
            let share = cx.offload(number(100, &mut runs).split()).await?.device_share();
            assert!(0.0 < share && share < 1.0, "{share}");
            assert_same(&runs, &Vec::from_iter((1..=100).flat_map(|n| [n, 0, 0])));

            let (region, mut model) = (Region::rows(5, 100, 90, 99), pattern(10_000, 1));
            let mut cells = Buffer::from_slice(cx, &model)?;
            for is_whole in [false, true] {
                let call = paint([100, 90], 3, cells.region(region)).split();
                let share = cx.offload(call).await?.device_share();
                assert_eq!(share.fract() == 0.0, is_whole, "{share}");
                repaint(&mut model, [5, 100, 90, 99], 3);
                assert_same(cells.as_slice()?, &model);
                cells = cells.persistent();
            }
            // Whichever side has the last item, its fault comes back.
            let outcome = cx.offload(mix(100, &[0; 99], 0, &mut [0; 100]).split()).await;
            assert_fails(outcome, ErrorKind::Kernel, &["index 99"]);
            Ok(())
        })
        .map(drop)
    });
}
