//! When steps are finished, what they hold, and which files they take.

use crate::harness::{Folder, Setup};
use crate::rig::{Dice, IONS, MESH, U, assert_holds, assert_ions, band, bands, builder, me, mesh};
use crate::rig::{on_each, plain, real, script, shards, steps_in, until, values, write_rows};
use imbrex::io::{Aggregators, Block, Codec, Field, Mesh, Output, Reader};
use imbrex::{Flow, Result};

cases![
    fault_28_nobody_waits_for_a_rank_with_nothing_to_write,
    flush_fills_holes_and_leaves_out_a_field_that_nobody_wrote,
    two_outputs_keep_their_own_pace_and_a_name_can_be_used_again,
    handlers_write_steps_in_any_order,
];

fn fault_28_nobody_waits_for_a_rank_with_nothing_to_write(job: &Setup) -> Result<()> {
    let (folder, actors) = (Folder::new(), job.ranks.max(2));
    // At the second step the last actor makes no call, and at the third the first has an empty block.
    let player = script(async move |cx| {
        let (step, own) = (cx.step(), band(cx));
        let rows = match (step, me(cx)) {
            (1, me) if me == actors - 1 => return Ok(Flow::Sync),
            (1, me) if me == actors - 2 => own.start..MESH[0],
            (2, 0) => 0..0,
            (2, 1) => 0..own.end,
            _ => own,
        };
        write_rows(U, cx, step, rows).await.map(|()| Flow::Sync)
    });
    let output = plain(folder.path()).aggregators(Aggregators::Count(job.ranks));
    builder(job).drive(|rt| {
        let writer = output.open(rt)?;
        player.spawn(rt, actors)?;
        for step in 0..4 {
            rt.run()?;
            assert_holds(folder.path(), 0..=step);
        }
        writer.finish(rt)
    })?;
    Ok(())
}

fn flush_fills_holes_and_leaves_out_a_field_that_nobody_wrote(job: &Setup) -> Result<()> {
    // These leave out parts of chunks, whole chunks and whole files.
    const ROWS: [std::ops::Range<usize>; 2] = [3..5, 9..10];
    let folder = Folder::new();
    let player = script(async |cx| {
        write_rows(U, cx, cx.step(), ROWS[me(cx)].clone()).await.map(|()| Flow::Sync)
    });
    let output = Output::zarr(folder.path()).field(U, mesh().fill(-1.5));
    let output =
        output.field(Field::<u8>::new("unused"), mesh()).aggregators(Aggregators::Count(4));
    builder(job).drive(|rt| {
        let (writer, reader) = (output.open(rt)?, Reader::open(folder.path()).unwrap());
        player.spawn(rt, 2)?;
        for step in 0..2 {
            rt.run()?;
            assert_eq!(reader.steps().unwrap(), Vec::from_iter(0..step));
            assert_eq!(writer.flush(rt)?.steps, Vec::from_iter(0..=step));
            assert_eq!(reader.datasets(step).unwrap(), ["u"]);
            let row = |row| match ROWS.iter().any(|rows| rows.contains(&row)) {
                true => values(step, MESH, &[row..row + 1, 0..MESH[1]]),
                false => vec![-1.5; MESH[1]],
            };
            let expected = Vec::from_iter((0..MESH[0]).flat_map(row));
            assert_eq!(reader.read_all::<f64>(step, "u").unwrap(), expected);
        }
        writer.finish(rt)
    })?;
    Ok(())
}

fn two_outputs_keep_their_own_pace_and_a_name_can_be_used_again(job: &Setup) -> Result<()> {
    let [first, second, ions] = [(); 3].map(|()| Folder::new());
    let player = script(async |cx| {
        if U.is_due(cx, cx.step()) {
            write_rows(U, cx, cx.step(), band(cx)).await?;
        }
        if IONS.is_due(cx, cx.step()) {
            IONS.write(cx, cx.step(), &[me(cx) as u64]).await?;
        }
        until(cx, 12)
    });
    builder(job).drive(|rt| {
        player.spawn(rt, 5)?;
        rt.run_to(1)?;
        let slow = Output::zarr(ions.path()).species(IONS).every(5).open(rt)?;
        for (folder, every, last) in [(&first, 2, 7), (&second, 3, 12)] {
            let writer = plain(folder.path()).every(every).open(rt)?;
            rt.run_to(last)?;
            writer.finish(rt)?;
        }
        assert_eq!(slow.finish(rt)?.steps, [5, 10]);
        assert_holds(first.path(), [2, 4, 6]);
        assert_holds(second.path(), [9]);
        assert_ions(ions.path(), 10, 0..5);
        Ok(())
    })?;
    Ok(())
}

fn handlers_write_steps_in_any_order(job: &Setup) -> Result<()> {
    let (folder, idle) = (Folder::new(), script(async |_| Ok(Flow::Done)));
    builder(job).drive(|rt| {
        let writer = plain(folder.path()).species(IONS).backlog(1024).open(rt)?;
        let players = idle.spawn(rt, 4)?;
        [30, 4, 1 << 40].into_iter().try_for_each(|step: u64| rt.broadcast(players, step))?;
        assert_eq!(writer.finish(rt)?.steps, [4, 30, 1 << 40]);
        assert_holds(folder.path(), [4, 30, 1 << 40]);
        assert_ions(folder.path(), 30, 0..12);
        Ok(())
    })?;
    Ok(())
}

#[test]
fn files_grow_with_aggregators_and_not_with_actors() {
    on_each([real(4)], |job| {
        for (aggregators, actors) in [(1, 1), (1, 200), (2, 4), (2, 200), (5, 3), (5, 200)] {
            let folder = Folder::new();
            let output = plain(folder.path()).aggregators(Aggregators::Count(aggregators));
            let summary = bands(2).play(job, actors, output)?.unwrap();
            assert_eq!(shards(folder.path(), 1, "u"), aggregators, "with {actors} actors");
            assert_eq!(
                (summary.files, summary.most_aggregators),
                (2 * aggregators as u64, aggregators)
            );
            assert_holds(folder.path(), 0..2);
        }
        Ok(())
    });
}

#[test]
fn a_driver_on_each_rank_writes_and_another_number_of_ranks_reads() {
    on_each([real(3)], |job| {
        let (folder, player) = (Folder::new(), bands(2));
        let summaries = builder(job).spmd(|rt| {
            let writer = plain(folder.path()).aggregators(Aggregators::Count(2)).open(rt)?;
            player.spawn(rt, 7)?;
            rt.run()?;
            assert_eq!(steps_in(folder.path()), [0, 1]);
            Ok(writer.finish(rt)?.steps)
        })?;
        assert_eq!(summaries, [[0, 1]; 3]);
        let read = real(5).builder().spmd(|rt| {
            let [first, end] = [rt.rank(), rt.rank() + 1].map(|rank| rank * MESH[0] / rt.ranks());
            let reader = Reader::open(folder.path()).unwrap();
            Ok(reader.read::<f64>(1, "u", &[first..end, 0..MESH[1]]).unwrap())
        })?;
        assert_eq!(read.concat(), values::<f64, 2>(1, MESH, &MESH.map(|side| 0..side)));
        Ok(())
    });
}

/// Writes `cells` as one block, and checks what comes back.
fn round_trip(shape: [usize; 2], cells: Vec<u64>, codec: Codec) -> imbrex::io::Summary {
    const BITS: Field<u64> = Field::new("bits");
    let (folder, cells) = (Folder::new(), std::sync::Arc::new(cells));
    let lent = std::sync::Arc::downgrade(&cells);
    let player = script(async move |cx| {
        let cells = lent.upgrade().unwrap();
        BITS.write(cx, 0, Block::new([0, 0], shape, &cells)).await.map(|()| Flow::Done)
    });
    let output = Output::zarr(folder.path())
        .field(BITS, Mesh::new(shape).chunks([8, shape[1]]))
        .codec(codec);
    let summary = player.play(&real(1), 1, output.backlog(32 << 20)).unwrap().unwrap();
    let reader = Reader::open(folder.path()).unwrap();
    for (slab, expected) in cells.chunks(32 * shape[1]).enumerate() {
        let rows = 32 * slab..32 * slab + expected.len() / shape[1];
        assert!(reader.read::<u64>(0, "bits", &[rows, 0..shape[1]]).unwrap() == expected, "{slab}");
    }
    summary
}

#[test]
fn fault_29_a_block_above_2_gib_is_compressed_and_read_back() {
    if !imbrex_kit::memory::has_room_for_test(3) {
        return;
    }
    let shape = [(1 << 14) + 3, 1 << 14];
    // Pages that are never written take no memory. Every chunk gets a mark or two.
    let mut cells = vec![0; shape[0] * shape[1]];
    (0..cells.len()).rev().step_by(65_521).for_each(|at| cells[at] = at as u64);
    let summary = round_trip(shape, cells, "lz4:noshuffle".parse().unwrap());
    assert!(summary.raw_bytes > 1 << 31 && summary.stored_bytes < 1 << 26, "{summary:?}");
    assert!(summary.peak_backlog <= 32 << 20, "{summary:?}");
}

#[test]
fn fault_29_random_data_that_grows_is_read_back() {
    for codec in [Codec::LZ4, Codec::ZSTD, Codec::ZLIB, Codec::Auto] {
        let mut dice = Dice(29);
        let summary = round_trip([32, 1024], (0..1 << 15).map(|_| dice.roll()).collect(), codec);
        let growth = summary.stored_bytes as f64 / summary.raw_bytes as f64;
        assert!(growth > 1.0 && growth < 1.01, "{codec}: {summary:?}");
    }
}
