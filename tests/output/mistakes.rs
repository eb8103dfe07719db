//! Wrong blocks, calls and settings each end the job with their cause.

use crate::harness::{Folder, Host, Setup};
use crate::rig::{
    IONS, MESH, Player, U, assert_holds, assert_says, band, bands, builder, me, mesh,
};
use crate::rig::{on_each, plain, real, script, steps_in, write_rows};
use imbrex::io::{Aggregators, Block, Codec, Field, Mesh, Output, Records, Species};
use imbrex::{Cx, Flow, Result};
use std::path::Path;

/// Two actors write step 0, and then make the `mistake`. Only step 0 is left.
fn refused(
    words: &'static [&'static str],
    mistake: impl AsyncFn(&Cx<Player>) -> Result<()> + Send + Sync + 'static,
) {
    let player = script(async move |cx| {
        if cx.step() > 0 {
            return mistake(cx).await.map(|()| Flow::Done);
        }
        write_rows(U, cx, 0, band(cx)).await?;
        IONS.write(cx, 0, &[]).await.map(|()| Flow::Sync)
    });
    on_each([real(1), real(2), Setup::new(Host::Simulated, 2)], move |job| {
        let folder = Folder::new();
        let output = plain(folder.path()).species(IONS).aggregators(Aggregators::Count(2));
        assert_says(player.play(job, 2, output), words);
        assert_holds(folder.path(), [0]);
        Ok(())
    });
}

#[test]
fn blocks_that_overlap() {
    // By a row; by a row, with a hole of the same size; in whole chunks; and in an open step.
    for rows in [[0..20, 19..37], [0..20, 19..36], [0..24, 16..29], [0..8, 0..8], [1..3, 2..4]] {
        let has_holes = rows[0].len() + rows[1].len() < MESH[0];
        let words: &[&str] = if has_holes { &["\"u\""] } else { &["\"u\"", "overlap"] };
        refused(words, async move |cx| {
            write_rows(U, cx, 1, rows[me(cx)].clone()).await?;
            IONS.write(cx, 1, &[]).await
        });
    }
}

#[test]
fn blocks_that_overlap_where_holes_are_allowed() {
    on_each([real(2)], |job| {
        let folder = Folder::new();
        let player = script(async |cx| write_rows(U, cx, 0, me(cx)..3).await.map(|()| Flow::Done));
        let output = Output::zarr(folder.path()).field(U, mesh().fill(0.0));
        assert_says(player.play(job, 2, output), &["\"u\"", "step 0", "overlap"]);
        assert_eq!(steps_in(folder.path()), [0; 0]);
        Ok(())
    });
}

#[test]
fn a_field_with_holes() {
    refused(&["step 1", "\"u\"", "828 of its 851", "`fill`"], async |cx| {
        write_rows(U, cx, 1, band(cx).start + me(cx)..band(cx).end).await
    });
}

#[test]
fn blocks_that_do_not_fit_the_mesh_or_their_slice() {
    const CELLS: &[f64] = &[0.0; 6];
    let blocks: [(&[&str], _); 6] = [
        (&["outside the mesh [37, 23]"], Block::new([36, 0], [2, 3], CELLS)),
        (&["outside the mesh"], Block::new([0, usize::MAX], [2, 3], CELLS)),
        (&["8 cells", "has 6"], Block::new([0, 0], [2, 4], CELLS)),
        (&["4 cells", "`strides`"], Block::new([0, 0], [2, 2], CELLS)),
        (&["beyond its slice"], Block::new([0, 0], [2, 3], CELLS).strides([4, 1])),
        (&["beyond its slice"], Block::new([0, 0], [3, 2], CELLS).strides([usize::MAX, 1])),
    ];
    for (words, block) in blocks {
        refused(words, async move |cx| U.write(cx, 1, block).await);
    }
    refused(&["\"u\"", "1 axes"], async |cx| U.write(cx, 1, Block::new([0], [6], CELLS)).await);
}

#[test]
fn writing_to_a_finished_step() {
    refused(&["\"u\"", "already finished", "step 0"], async |cx| write_rows(U, cx, 0, 0..1).await);
    refused(&["\"ions\"", "already finished"], async |cx| IONS.write(cx, 0, &[1]).await);
}

#[test]
fn an_actor_hands_over_its_particles_twice() {
    refused(&["\"ions\"", "one `write`"], async |cx| {
        IONS.write(cx, 1, &[1]).await?;
        IONS.write(cx, 1, &[2]).await
    });
}

#[test]
fn a_name_that_is_not_open_or_was_opened_as_something_else() {
    const OTHER: Species<u64> =
        Species::new("ions", || Records::new().add("id", "1", |&id: &u64| id));
    refused(&["no open output", "\"v\""], async |cx| {
        write_rows::<f64>(Field::new("v"), cx, 1, 0..1).await
    });
    refused(&["\"u\"", "F64", "F32"], async |cx| {
        write_rows::<f32>(Field::new("u"), cx, 1, 0..1).await
    });
    refused(&["as a species"], async |cx| write_rows::<u64>(Field::new("ions"), cx, 1, 0..1).await);
    refused(&["\"ions\"", "other records"], async |cx| OTHER.write(cx, 1, &[1]).await);
}

#[test]
fn bad_settings_are_refused_before_anything_is_made() {
    const BARE: Species<u8> = Species::new("bare", Records::new);
    fn with(path: &Path, mesh: Mesh<f64, 2>) -> Output {
        Output::zarr(path).field(U, mesh)
    }
    fn named(path: &Path, name: &'static str) -> Output {
        plain(path).field(Field::<f64>::new(name), mesh())
    }
    type Make = fn(&Path) -> Output;
    let outputs: &[(&str, Make)] = &[
        ("nothing to write", |path| Output::zarr(path)),
        ("`every`", |path| plain(path).every(0)),
        ("backlog", |path| plain(path).backlog(0)),
        ("threads", |path| plain(path).threads(0)),
        ("rate limit", |path| plain(path).rate_limit(f64::NAN)),
        ("aggregators", |path| plain(path).aggregators(Aggregators::Count(0))),
        ("0..2", |path| plain(path).aggregators(Aggregators::Group(1..3))),
        ("bound", |path| plain(path).codec(Codec::Zfp { bound: -1.0 })),
        ("time", |path| plain(path).time_step(f64::NAN, "s")),
        ("fortnights", |path| plain(path).time_step(1.0, "fortnights")),
        ("twice", |path| named(path, "u")),
        ("..", |path| named(path, "../v")),
        ("u/x", |path| named(path, "u/x")),
        ("no records", |path| plain(path).species(BARE)),
        ("writers", |path| plain(path).species_from(IONS, 0)),
        ("[0, 5]", |path| with(path, Mesh::new([0, 5]))),
        ("mesh", |path| with(path, Mesh::new([usize::MAX, 2]))),
        ("chunk", |path| with(path, mesh().chunks([0, 1]))),
        ("chunk", |path| with(path, Mesh::new([1 << 20, 1 << 20]).chunks([1, 1]))),
        ("chunk", |path| with(path, Mesh::new([1 << 13, 1 << 12]).chunks([1, 1]))),
        ("furlong", |path| with(path, mesh().unit("furlong"))),
        ("spacing", |path| with(path, mesh().spacing([1.0, f64::NAN], "m"))),
        ("zfp", |path| {
            Output::zarr(path).field(Field::<u8>::new("n"), mesh().codec(Codec::Zfp { bound: 0.1 }))
        }),
        (if cfg!(feature = "openpmd") { "lz4" } else { "openpmd" }, |path| {
            Output::openpmd(path).field(U, mesh()).codec(Codec::LZ4)
        }),
    ];
    for (word, output) in outputs {
        let folder = Folder::new();
        let outcome = builder(&real(2)).drive(|rt| output(folder.path()).open(rt)?.finish(rt));
        assert!(assert_says(outcome, &[word]).is_usage() && !folder.path().exists(), "{word}");
    }
}

#[test]
fn a_name_or_a_store_is_opened_twice() {
    let (first, second) = (Folder::new(), Folder::new());
    let player = bands(1);
    let outcome = builder(&real(2)).drive(|rt| {
        let writer = plain(first.path()).open(rt)?;
        assert!(assert_says(plain(second.path()).open(rt), &["\"u\"", "already open"]).is_usage());
        assert_says(Output::zarr(first.path()).species(IONS).open(rt), &["being written"]);
        player.spawn(rt, 2)?;
        rt.run()?;
        writer.finish(rt)
    });
    outcome.unwrap();
    assert_holds(first.path(), [0]);
    assert!(!second.path().exists());
}

#[test]
fn register_is_left_out() {
    let folder = Folder::new();
    let outcome = real(2).builder().drive(|rt| plain(folder.path()).open(rt).map(drop));
    assert!(assert_says(outcome, &["io::register"]).is_usage());
}

#[test]
fn finish_is_left_out() {
    on_each(crate::rig::jobs(), |job| {
        let (folder, player) = (Folder::new(), bands(2));
        let outcome = builder(job).drive(|rt| {
            let _writer = plain(folder.path()).open(rt)?;
            player.spawn(rt, 3)?;
            rt.run()
        });
        assert_says(outcome, &["finish"]);
        assert_holds(folder.path(), 0..2);
        Ok(())
    });
}
