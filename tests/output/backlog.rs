//! What producers do while the disk is held, and what grows to catch up.

use crate::harness::{Folder, Setup};
use crate::rig::{Player, U, builder, me, on_each, real, script, shards, steps_in, until, values};
use futures::FutureExt;
use imbrex::io::testing::{Gate, gate};
use imbrex::io::{Aggregators, Block, Codec, Mesh, Output, Reader, WhenFull};
use imbrex::{Cx, Flow, Result};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// A row is a chunk, so it stays in the backlog until it is written.
const MESH: [usize; 2] = [20, 128];
const ROW: usize = MESH[1] * 8;

fn output(path: &Path) -> Output {
    Output::zarr(path).field(U, Mesh::new(MESH).chunks([1, MESH[1]])).codec(Codec::LZ4)
}

fn held(path: &Path) -> Arc<Gate> {
    let gate = gate(path);
    gate.hold();
    gate.into()
}

async fn write(cx: &Cx<Player>, rows: Range<usize>) -> Result<()> {
    let cells = values(cx.step(), MESH, &[rows.clone(), 0..MESH[1]]);
    U.write(cx, cx.step(), Block::new([rows.start, 0], [rows.len(), MESH[1]], &cells)).await
}

fn write_without_waiting(cx: &Cx<Player>, rows: Range<usize>) -> Result<()> {
    write(cx, rows).now_or_never().expect("the producer does not wait")
}

#[track_caller]
fn assert_holds(path: &Path, steps: &[u64]) {
    let reader = Reader::open(path).unwrap();
    assert_eq!(reader.steps().unwrap(), steps);
    for &step in steps {
        let expected = values::<f64, 2>(step, MESH, &MESH.map(|side| 0..side));
        assert!(reader.read_all::<f64>(step, "u").unwrap() == expected, "at step {step}");
    }
}

#[test]
fn producers_take_all_their_steps_while_the_disk_is_held() {
    on_each([real(1), Setup { workers: 2, ..real(3) }], |job| {
        let folder = Folder::new();
        let (gate, path, done) =
            (held(folder.path()), folder.path().to_owned(), AtomicUsize::new(0));
        let player = script(async move |cx| {
            write_without_waiting(cx, 4 * me(cx)..4 * me(cx) + 4)?;
            if done.fetch_add(1, Ordering::SeqCst) + 1 == 5 * 6 {
                assert_eq!(steps_in(&path), [0; 0]);
                gate.release();
            }
            until(cx, 6)
        });
        assert_eq!(player.play(job, 5, output(folder.path()))?.unwrap().waited, Duration::ZERO);
        assert_holds(folder.path(), &[0, 1, 2, 3, 4, 5]);
        Ok(())
    });
}

#[test]
fn a_producer_waits_at_the_limit_and_its_worker_runs_other_actors() {
    on_each([real(1)], |job| {
        let (folder, limit) = (Folder::new(), 3 * MESH[0] * ROW);
        let (gate, begun) = (held(folder.path()), AtomicUsize::new(0));
        let player = script(async move |cx| {
            if me(cx) == 0 {
                begun.fetch_add(1, Ordering::SeqCst);
                write(cx, 0..MESH[0]).await?;
                return until(cx, 6);
            }
            while begun.load(Ordering::SeqCst) < 4 {
                cx.sleep(Duration::from_millis(1)).await;
            }
            cx.sleep(Duration::from_millis(20)).await;
            assert_eq!(begun.load(Ordering::SeqCst), 4, "three steps fit");
            gate.release();
            Ok(Flow::Done)
        });
        let summary = player.play(job, 2, output(folder.path()).backlog(limit))?.unwrap();
        assert_eq!((summary.peak_backlog, summary.skipped.len()), (limit as u64, 0));
        assert!(summary.waited >= Duration::from_millis(15), "{summary:?}");
        assert_holds(folder.path(), &[0, 1, 2, 3, 4, 5]);
        Ok(())
    });
}

#[test]
fn steps_that_one_rank_has_no_room_for_are_skipped_on_all() {
    for full in 0..2 {
        on_each([real(2)], move |job| {
            let (folder, limit) = (Folder::new(), 2 * 16 * ROW);
            let (gate, done) = (held(folder.path()), AtomicUsize::new(0));
            let player = script(async move |cx| {
                write_without_waiting(cx, if me(cx) == full { 0..16 } else { 16..20 })?;
                if done.fetch_add(1, Ordering::SeqCst) + 1 == 2 * 6 {
                    gate.release();
                }
                if cx.step() == 5 { Ok(Flow::Sync) } else { until(cx, 8) }
            });
            let output = output(folder.path()).backlog(limit).when_full(WhenFull::Skip);
            let summary = player.play(job, 2, output.aggregators(Aggregators::Count(2)))?.unwrap();
            assert_eq!((summary.steps, summary.skipped), (vec![0, 1, 6, 7], vec![2, 3, 4, 5]));
            assert_eq!(summary.peak_backlog, limit as u64);
            assert_holds(folder.path(), &[0, 1, 6, 7]);
            assert_eq!(folder.names(), ["0", "1", "6", "7", "zarr.json"]);
            Ok(())
        });
    }
}

/// Which steps are skipped depends on the order of events.
#[test]
fn every_step_is_whole_or_reported_as_skipped() {
    on_each(crate::rig::jobs(), |job| {
        for backlog in [2 * ROW, 9 * ROW, 30 * ROW] {
            let folder = Folder::new();
            let player = script(async |cx| {
                write(cx, 4 * me(cx)..4 * me(cx) + 4).await?;
                cx.sleep(Duration::from_micros(100 * me(cx) as u64)).await;
                until(cx, 12)
            });
            let output = Output::zarr(folder.path()).field(U, Mesh::new(MESH).chunks([3, 50]));
            let output = output.backlog(backlog).when_full(WhenFull::Skip);
            let summary = player.play(job, 5, output)?.unwrap();
            let mut all = [&summary.steps[..], &summary.skipped].concat();
            all.sort_unstable();
            assert_eq!(all, Vec::from_iter(0..12));
            assert!(summary.peak_backlog <= backlog as u64, "{summary:?}");
            assert_holds(folder.path(), &summary.steps);
        }
        Ok(())
    });
}

#[test]
fn a_step_larger_than_the_backlog_is_not_skipped_for_that() {
    on_each([real(2)], |job| {
        let folder = Folder::new();
        let player = script(async |cx| {
            write(cx, 10 * me(cx)..10 * me(cx) + 10).await?;
            Ok(if cx.step() < 2 { Flow::Sync } else { Flow::Done })
        });
        player.play(job, 2, output(folder.path()).backlog(4 * ROW).when_full(WhenFull::Skip))?;
        assert_holds(folder.path(), &[0, 1, 2]);
        Ok(())
    });
}

#[test]
fn aggregators_grow_under_a_backlog_and_shrink_after_it() {
    on_each([real(4)], |job| {
        let folder = Folder::new();
        let gate = Arc::new(gate(folder.path()));
        // Only steps 3 and 4 begin before the last is on disk.
        let player = script(async move |cx| {
            if cx.step() == 2 {
                gate.hold();
            }
            write(cx, 0..MESH[0]).await?;
            if cx.step() == 4 {
                gate.release();
            }
            Ok(match cx.step() {
                2 | 3 => Flow::Continue,
                24 => Flow::Done,
                _ => Flow::Sync,
            })
        });
        assert_eq!(player.play(job, 1, output(folder.path()))?.unwrap().most_aggregators, 4);
        assert_eq!([1, 2, 3, 4, 24].map(|step| shards(folder.path(), step, "u")), [1, 1, 2, 4, 1]);
        assert_holds(folder.path(), &Vec::from_iter(0..25));
        Ok(())
    });
}

#[test]
fn threads_grow_with_the_chunks_that_wait_up_to_their_limit() {
    on_each([real(1)], |job| {
        let player = script(async |cx| write(cx, 0..MESH[0]).await.map(|()| Flow::Done));
        for (rows, most, expected) in [(MESH[0], 3, 1), (1, 3, 3), (1, 1, 1)] {
            let (folder, mesh) = (Folder::new(), Mesh::new(MESH).chunks([rows, MESH[1]]));
            let output =
                Output::zarr(folder.path()).field(U, mesh).codec(Codec::ZSTD).threads(most);
            assert_eq!(player.play(job, 1, output)?.unwrap().most_threads, expected);
        }
        Ok(())
    });
}

#[test]
fn a_rate_limit_holds_for_all_aggregators_together() {
    on_each([real(2)], |job| {
        let (folder, began) = (Folder::new(), Instant::now());
        let player = script(async |cx| write(cx, 0..MESH[0]).await.map(|()| Flow::Done));
        let output = output(folder.path()).codec(Codec::None).aggregators(Aggregators::Count(2));
        builder(job).drive(|rt| {
            let writer = output.rate_limit((MESH[0] * ROW * 5) as f64).open(rt)?;
            player.spawn(rt, 1)?;
            rt.run()?;
            assert!(began.elapsed() > Duration::from_millis(180), "it needs a fifth of a second");
            writer.finish(rt)
        })?;
        Ok(())
    });
}
