//! Each role moves only the bytes that it must.

use crate::calls::{own_mix, singly};
use crate::kernels::{assert_same, look, mix, mixed, paint, pattern, repaint};
use crate::rig::{Rig, on_each, on_test};
use imbrex::gpu::testing::Tally;
use imbrex::gpu::{Buffer, Launch, Offload, Region};
use std::time::Duration;

const SIDE: usize = 200;
const LEN: usize = SIDE * SIDE;
/// The bytes that a batch may spend on records and statuses.
const SLACK: u64 = 2048;

/// Counts what is copied. On a GPU it cannot, and only values are checked.
struct Meter<'a>(&'a Rig, Option<Tally>);

impl<'a> Meter<'a> {
    fn new(rig: &'a Rig) -> Self {
        Self(rig, (!rig.is_gpu()).then(|| rig.tally()))
    }

    /// Checks how many elements went up and down since the last check.
    #[track_caller]
    fn moved(&mut self, up: usize, down: usize) {
        let Some(before) = self.1 else { return };
        let now = *self.1.insert(self.0.tally());
        let moved = [now.uploaded - before.uploaded, now.downloaded - before.downloaded];
        let least = [up, down].map(|elements| 4 * elements as u64);
        let is_close = |way: usize| (least[way]..least[way] + SLACK).contains(&moved[way]);
        assert!(is_close(0) && is_close(1), "{moved:?} bytes moved, not about {least:?}");
    }

    /// Checks that the device has been asked for nothing since the last check.
    #[track_caller]
    fn still(&self) {
        let asked = |tally: Tally| (tally.uploads, tally.launches, tally.downloads);
        assert!(self.1.is_none_or(|before| asked(before) == asked(self.0.tally())));
    }
}

#[test]
fn inputs_only_go_up_and_write_only_outputs_only_come_down() {
    on_each(|rig| {
        rig.play(1, async |cx, rig| {
            for len in [1000, LEN] {
                let (values, mut meter) = (pattern(2 * len, 1), Meter::new(rig));
                let table = Buffer::from_slice(cx, &values)?;
                let mut out = Buffer::from_slice(cx, &pattern(len, 2))?;
                cx.offload(look(len, &table, 5, &mut out)).await?;
                meter.moved(2 * len, len);
                cx.offload(mix(len, &table, 1, &mut out)).await?;
                meter.moved(3 * len, len);
                assert_same(out.as_slice()?, &mixed(&values, 1, &values[5..5 + len]));
                meter.still();
                cx.offload(Launch::copies().input(&table).update(&mut out)).await?;
                meter.moved(3 * len, len);
                assert_same(out.as_slice()?, &mixed(&values, 1, &values[5..5 + len]));
            }
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn persistent_data_moves_once() {
    on_each(|rig| {
        rig.play(1, async |cx, rig| {
            let (mut input, mut model, mut meter) =
                (pattern(LEN, 1), pattern(LEN, 2), Meter::new(rig));
            let mut source = Buffer::from_slice(cx, &input)?.persistent();
            let mut out = Buffer::from_slice(cx, &model)?.persistent();
            for by in 0..3 {
                cx.offload(mix(LEN, &source, by, &mut out)).await?;
                model = mixed(&input, by, &model);
            }
            meter.moved(2 * LEN, 0);
            for down in [LEN, 0] {
                assert_same(out.as_slice()?, &model);
                assert_same(source.as_slice()?, &input);
                meter.moved(0, down);
            }
            // Reading left the device's copy good; writing does not.
            input[77] = 5;
            source.as_mut_slice()?[77] = 5;
            cx.offload(own_mix(&source, 9, &mut out)).await?;
            meter.moved(LEN, 0);
            assert_same(out.as_slice()?, &mixed(&input, 9, &model));
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn a_shared_buffer_is_copied_once_for_a_batch() {
    /// Two copies of it would be too much for one batch.
    const LEN: usize = 300_000;
    on_each(|rig| {
        let mut meter = Meter::new(rig);
        rig.play(8, async |cx, _| {
            let table = cx.worker_local(|| Buffer::from_slice(cx, &pattern(LEN, 1)).unwrap());
            let (from, mut out) = (100 * cx.index().key(), [0; 10]);
            cx.offload(look(10, &*table, from, &mut out).batch(8, Duration::from_secs(3600)))
                .await?;
            assert_same(&out, &table.as_slice()?[from..from + 10]);
            Ok(())
        })?;
        meter.moved(LEN, 80);
        Ok(())
    });
}

fn column(cells: &[u32], col: usize) -> Vec<u32> {
    cells.iter().skip(col).step_by(SIDE).copied().collect()
}

#[test]
fn halos_are_read_and_written_without_moving_the_tile() {
    on_each(|rig| {
        rig.play(1, async |cx, rig| {
            let inner = [SIDE + 1, SIDE - 2, SIDE - 2, SIDE];
            let region = Region::rows(SIDE + 1, SIDE - 2, SIDE - 2, SIDE);
            let (mut model, mut meter, mut got) = (pattern(LEN, 1), Meter::new(rig), [0; SIDE]);
            let mut tile = Buffer::from_slice(cx, &model)?.persistent();
            cx.offload(paint([SIDE - 2; 2], 1, tile.region(region))).await?;
            repaint(&mut model, inner, 1);
            meter.moved(LEN, 0);

            tile.read(Region::rows(1, SIDE, 1, SIDE), &mut got)?;
            assert_same(&got, &column(&model, 1));
            tile.read(SIDE..2 * SIDE, &mut got)?;
            assert_same(&got, &model[SIDE..2 * SIDE]);
            meter.moved(0, 2 * SIDE);

            // The row crosses the column, and wins.
            let (down, across) = (pattern(SIDE, 2), pattern(SIDE, 3));
            tile.write(Region::rows(7, SIDE, 1, SIDE), &down)?;
            tile.write(3 * SIDE..4 * SIDE, &across)?;
            (0..SIDE).for_each(|row| model[row * SIDE + 7] = down[row]);
            model[3 * SIDE..4 * SIDE].copy_from_slice(&across);
            meter.still();
            cx.offload(paint([SIDE - 2; 2], 2, tile.region(region))).await?;
            repaint(&mut model, inner, 2);
            meter.moved(2 * SIDE, 0);

            // What is written and has not gone up yet survives the rest coming down.
            tile.write(5 * SIDE..6 * SIDE, &across)?;
            model[5 * SIDE..6 * SIDE].copy_from_slice(&across);
            tile.read(Region::rows(9, SIDE, 1, SIDE), &mut got)?;
            assert_same(&got, &column(&model, 9));
            assert_same(tile.as_slice()?, &model);
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn edges_come_back_with_each_call() {
    on_each(|rig| {
        rig.play(1, async |cx, rig| {
            let edges = [Region::rows(1, SIDE, 1, SIDE), Region::from(SIDE..2 * SIDE)];
            let (mut model, mut meter, mut got) = (pattern(LEN, 1), Meter::new(rig), [0; SIDE]);
            let mut tile = Buffer::from_slice(cx, &model)?.persistent().edges(edges)?;
            for (by, up) in [(1, LEN), (2, 0)] {
                cx.offload(paint([SIDE; 2], by, &mut tile)).await?;
                repaint(&mut model, [0, SIDE, SIDE, SIDE], by);
                meter.moved(up, 2 * SIDE);
                tile.read(edges[0], &mut got)?;
                assert_same(&got, &column(&model, 1));
                tile.read(Region::rows(1 + 3 * SIDE, 5, 1, SIDE), &mut got[..5])?;
                assert_same(&got[..5], &column(&model, 1)[3..8]);
                tile.read(SIDE + 2..SIDE + 9, &mut got[..7])?;
                assert_same(&got[..7], &model[SIDE + 2..SIDE + 9]);
                meter.still();
            }
            assert_same(tile.as_slice()?, &model);
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn a_write_only_region_leaves_the_rest_of_its_buffer() {
    on_each(|rig| {
        rig.play(4, async |cx, _| {
            let len = [100, LEN][cx.index().key() % 2];
            let (table, mut model) = (pattern(len, 1), pattern(len, 2));
            let out = Buffer::from_slice(cx, &model)?;
            let mut out = if cx.index().key() < 2 { out } else { out.persistent() };
            cx.offload(look(len - 20, &table, 0, out.region(13..len - 7))).await?;
            model[13..len - 7].copy_from_slice(&table[..len - 20]);
            assert_same(out.as_slice()?, &model);
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn data_that_is_not_persistent_leaves_the_device() {
    on_test("", |rig| {
        rig.play(1, async |cx, rig| {
            let (mut input, mut out) = (Buffer::zeroed(cx, LEN)?, Buffer::zeroed(cx, LEN)?);
            let mut meter = Meter::new(rig);
            for value in 1..3 {
                input.write(0..1, &[value])?;
                cx.offload(singly(look(LEN, &input, 0, &mut out))).await?;
                meter.moved(LEN, LEN);
                assert_eq!(out.as_slice()?[..2], [value, 0]);
            }
            Ok(())
        })
        .map(drop)
    });
}
