//! Persistent data follows its actor, and its calls.

use crate::calls::own_mix;
use crate::kernels::{assert_same, mix, mixed, paint, pattern, repaint};
use crate::rig::{Rig, on_each, on_test, plain};
use imbrex::gpu::{Buffer, Offload, Region};
use imbrex::{Actor, Array, Builder, Cx, Flow, Handle, Result, Runtime, Shape, Site, Step, kind};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

const SIDE: usize = 100;
const LEN: usize = SIDE * SIDE;
const TILES: usize = 4;
const EDGE: Region = Region::rows(0, SIDE, 1, SIDE);

/// Paints itself in each step, and then writes a halo that has yet to go up when it pauses.
#[derive(Serialize, Deserialize)]
struct Tile {
    cells: Buffer<u32>,
    workers: BTreeSet<usize>,
}

impl Actor for Tile {
    type Init = ();

    fn new((): (), site: &Site) -> Result<Self> {
        let cells = Buffer::from_slice(site, &pattern(LEN, site.index().key()))?;
        Ok(Self { cells: cells.persistent().edges([EDGE])?, workers: BTreeSet::new() })
    }
}

impl Step for Tile {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        self.workers.insert(cx.worker());
        cx.offload(paint([SIDE; 2], cx.step() as u32, &mut self.cells)).await?;
        let mut edge = [0; SIDE];
        self.cells.read(EDGE, &mut edge)?;
        self.cells.write(LEN - SIDE..LEN, &edge)?;
        Ok(Flow::Sync)
    }
}

/// Paints once more, and does not wait for it.
impl Handle<u32> for Tile {
    type Reply = ();

    fn handle(&mut self, by: u32, cx: &Cx<Self>) -> Result<()> {
        cx.offload_then(paint([SIDE; 2], by, &mut self.cells), |outcome| outcome.is_ok());
        Ok(())
    }
}

impl Handle<bool> for Tile {
    type Reply = ();

    fn handle(&mut self, succeeded: bool, _: &Cx<Self>) -> Result<()> {
        assert!(succeeded);
        Ok(())
    }
}

fn with_tiles(builder: Builder, driver: impl FnOnce(&Runtime) -> Result<()>) -> Result<()> {
    let tile = kind::<Tile>("tile", 1).steps().handles::<u32>().handles::<bool>().portable();
    builder.register(tile).drive(driver).map(drop)
}

fn spawn(rt: &Runtime) -> Result<Array<Tile>> {
    rt.spawn::<Tile>("tiles", Shape::line(TILES), ())
}

fn step(rt: &Runtime, steps: u32) -> Result<()> {
    (0..steps).try_for_each(|_| rt.run().map(drop))
}

/// Checks the tiles after `steps`, and perhaps one more painting. Returns on how few workers one ran.
fn check(rt: &Runtime, tiles: Array<Tile>, steps: u32, more: Option<u32>) -> Result<usize> {
    let tiles = rt.fetch(tiles)?;
    for (key, tile) in tiles.iter().enumerate() {
        let mut model = pattern(LEN, key);
        for by in 0..steps {
            repaint(&mut model, [0, SIDE, SIDE, SIDE], by);
            let edge = Vec::from_iter(model.iter().step_by(SIDE).copied());
            model[LEN - SIDE..].copy_from_slice(&edge);
        }
        more.into_iter().for_each(|by| repaint(&mut model, [0, SIDE, SIDE, SIDE], by));
        assert_same(tile.cells.as_slice()?, &model);
    }
    Ok(tiles.iter().map(|tile| tile.workers.len()).min().unwrap())
}

fn rotate(rig: &Rig) -> Result<()> {
    for (ranks, workers) in [(1, 2), (2, 1)] {
        with_tiles(rig.builder().ranks(ranks).workers(workers).balance("rotate"), |rt| {
            let tiles = spawn(rt)?;
            step(rt, 3)?;
            // A move that is asked for while a call is in flight waits for it.
            rt.gather(tiles, 77)?;
            rt.balance()?;
            assert_eq!(check(rt, tiles, 3, Some(77))?, 2);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn persistent_data_moves_with_its_actor() {
    on_each(rotate);
}

#[test]
fn persistent_data_moves_from_one_device_to_another() {
    on_test("count=2,jitter=50us", rotate);
}

#[test]
fn a_checkpoint_has_the_data_and_restores_with_or_without_a_device() {
    on_each(|rig| {
        let folder = tempfile::tempdir().unwrap();
        with_tiles(rig.builder(), |rt| {
            let tiles = spawn(rt)?;
            step(rt, 2)?;
            rt.checkpoints(folder.path(), "tiles")?.save(&tiles)?;
            step(rt, 1)?;
            check(rt, tiles, 3, None).map(drop)
        })?;
        for (builder, is_metered) in
            [(rig.builder().ranks(2), !rig.is_gpu()), (plain().devices("none"), false)]
        {
            with_tiles(builder.balance("none"), |rt| {
                let tiles = rt.restore(folder.path(), "tiles")?.unwrap().state;
                step(rt, 1)?;
                let before = is_metered.then(|| rig.tally());
                step(rt, 1)?;
                if let Some(before) = before {
                    // The buffers are still persistent.
                    let now = rig.tally();
                    let moved = now.uploaded + now.downloaded - before.uploaded - before.downloaded;
                    assert!(moved < 4 * LEN as u64, "{moved}");
                }
                check(rt, tiles, 4, None).map(drop)
            })?;
        }
        Ok(())
    });
}

#[test]
fn persistent_data_comes_back_for_a_host_run_and_goes_up_again() {
    on_each(|rig| {
        rig.play_in(rig.builder().offload("1%"), 1, async |cx, _| {
            let mut model = [pattern(LEN, 1), pattern(LEN, 2)];
            let [a, b] = [0, 1].map(|n| Buffer::from_slice(cx, &model[n]));
            let [mut a, mut b] = [a?, b?].map(Buffer::persistent);
            let mut on_host = 0;
            for by in 0..3 {
                cx.offload(own_mix(&b, by, &mut a)).await?;
                model[0] = mixed(&model[1], by, &model[0]);
                cx.offload(own_mix(&a, by, &mut b)).await?;
                on_host +=
                    u32::from(cx.offload(mix(LEN, &a, by, &mut b)).await?.device_share() == 0.0);
                model[1] = mixed(&model[0], by, &mixed(&model[0], by, &model[1]));
            }
            assert!(on_host > 0);
            assert_same(a.as_slice()?, &model[0]);
            assert_same(b.as_slice()?, &model[1]);
            Ok(())
        })
        .map(drop)
    });
}
