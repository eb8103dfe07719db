//! Stores that exist already, and jobs that resume from a checkpoint.

use crate::harness::{Folder, Program, Setup, os};
use crate::rig::{IONS, assert_ions, me, script, steps_in, until, write_rows};
use crate::rig::{Player, U, assert_holds, assert_says, band, bands, builder, mesh, plain, real};
use imbrex::io::{Existing, Output};
use imbrex::{Array, Flow, Result, Shape};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

cases![a_restored_job_adds_the_steps_that_are_missing];

fn a_restored_job_adds_the_steps_that_are_missing(job: &Setup) -> Result<()> {
    let (store, saves, player) = (Folder::new(), Folder::new(), bands(9));
    builder(job).drive(|rt| {
        let (writer, players) = (plain(store.path()).every(2).open(rt)?, player.spawn(rt, 5)?);
        rt.run_to(3)?;
        rt.checkpoints(saves.path(), "bands")?.save(&players)?;
        rt.run_to(5)?;
        writer.finish(rt)
    })?;
    builder(&Setup { workers: 3 - job.workers, ..job.clone() }).drive(|rt| {
        assert_eq!(rt.restore::<Array<Player>>(saves.path(), "bands")?.unwrap().step, 3);
        let writer = plain(store.path()).every(2).existing(Existing::Keep).open(rt)?;
        rt.run()?;
        assert_eq!(writer.finish(rt)?.steps, [6, 8]);
        assert_holds(store.path(), [0, 2, 4, 6, 8]);
        Ok(())
    })?;
    Ok(())
}

/// One array has written its field for all steps when the other, which has the ions, sends the signal.
#[test]
fn a_warning_leaves_no_step_half_written() {
    let program = Program::new(|job| {
        let store = std::path::PathBuf::from(std::env::var("STORE").unwrap());
        let quick = bands(9);
        let slow = script(async |cx| {
            if cx.step() == 0 && me(cx) == 0 {
                cx.sleep(Duration::from_millis(50)).await;
                os::kill(std::process::id(), libc::SIGUSR1);
            }
            cx.sleep(Duration::from_millis(10)).await;
            if IONS.is_due(cx, cx.step()) {
                IONS.write(cx, cx.step(), &[me(cx) as u64]).await?;
            }
            Ok(Flow::Continue)
        });
        let job = builder(job).drive(|rt| {
            let saves = rt.checkpoints(store.join("saves"), "two arrays")?;
            let writer = plain(&store.join("out")).species(IONS).every(4).open(rt)?;
            quick.spawn(rt, 3)?;
            rt.spawn::<Player>("slow", Shape::line(2), slow)?;
            rt.run_to(12)?;
            assert!(saves.warned());
            writer.finish(rt)
        });
        job.map(drop)
    });
    for job in Setup::each_kind_of_process(2) {
        let folder = Folder::new();
        program.on(&job).env("STORE", folder.path().display()).run().assert_succeeded();
        let store = folder.path().join("out");
        assert_holds(&store, [0, 4, 8]);
        steps_in(&store).into_iter().for_each(|step| assert_ions(&store, step, 0..2));
    }
}

/// The open step's number is one that the actors would never reach.
#[test]
fn a_step_that_stays_open_does_not_put_off_a_warning_for_long() {
    let program = Program::new(|job| {
        let store = std::path::PathBuf::from(std::env::var("STORE").unwrap());
        let endless = script(async |cx| {
            if cx.step() == 0 && me(cx) == 0 {
                IONS.write(cx, 1 << 40, &[7]).await?;
                os::kill(std::process::id(), libc::SIGUSR1);
            }
            cx.sleep(Duration::from_millis(10)).await;
            Ok(Flow::Continue)
        });
        let job = builder(job).drive(|rt| {
            let saves = rt.checkpoints(store.join("saves"), "open step")?;
            let writer = Output::zarr(store.join("out")).species(IONS).open(rt)?;
            endless.spawn(rt, 2)?;
            rt.run()?;
            assert!(saves.warned());
            writer.finish(rt)
        });
        job.map(drop)
    });
    let folder = Folder::new();
    program.on(&real(1)).env("STORE", folder.path().display()).run().assert_succeeded();
    assert_ions(&folder.path().join("out"), 1 << 40, 7..8);
}

/// Makes a store with steps 0 and 2, in each format of this build.
fn with_a_store(test: impl Fn(&Path, &dyn Fn(Existing) -> Output)) {
    for is_openpmd in [false, true].into_iter().filter(|&is| !is || cfg!(feature = "openpmd")) {
        let folder = Folder::new();
        let output = |existing| {
            let path = folder.path();
            let output = if is_openpmd { Output::openpmd(path) } else { Output::zarr(path) };
            output.field(U, mesh()).existing(existing)
        };
        bands(3).play(&real(2), 3, output(Existing::Refuse).every(2)).unwrap();
        test(folder.path(), &output);
    }
}

/// Every file at or under `path`, with its inode and its contents.
fn contents(path: &Path) -> Vec<(std::path::PathBuf, u64, Vec<u8>)> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| contents(&entry.unwrap().path())).collect(),
        Err(_) => vec![(path.into(), path.metadata().unwrap().ino(), fs::read(path).unwrap())],
    }
}

#[test]
fn existing_output_is_refused_and_untouched() {
    with_a_store(|path, output| {
        let before = contents(path);
        let outcome = bands(5).play(&real(2), 3, output(Existing::default()));
        assert!(assert_says(outcome, &["already holds", path.to_str().unwrap()]).is_usage());
        assert!(contents(path) == before);
    });
}

#[test]
fn keep_leaves_old_steps_alone_even_if_they_are_written_again() {
    with_a_store(|path, output| {
        let mut before = contents(path);
        before
            .retain(|(file, ..)| file.parent() != Some(path) || file.extension().unwrap() == "h5");
        let player = script(async |cx| {
            assert_eq!(U.is_due(cx, cx.step()), cx.step() % 2 == 1);
            write_rows(U, cx, cx.step(), band(cx)).await?;
            until(cx, 4)
        });
        assert_eq!(
            player.play(&real(3), 4, output(Existing::Keep)).unwrap().unwrap().steps,
            [1, 3]
        );
        assert_holds(path, 0..4);
        let after = contents(path);
        assert!(!before.is_empty() && before.iter().all(|file| after.contains(file)));
    });
}

#[test]
fn replace_removes_old_steps_and_no_other_file() {
    with_a_store(|path, output| {
        fs::write(path.join("notes.txt"), "mine").unwrap();
        bands(2).play(&real(1), 2, output(Existing::Replace)).unwrap();
        assert_holds(path, 0..2);
        assert_eq!(fs::read(path.join("notes.txt")).unwrap(), b"mine");
    });
}

#[test]
fn a_folder_of_other_files_is_never_taken() {
    let folder = Folder::new();
    fs::create_dir_all(folder.path().join("0")).unwrap();
    fs::write(folder.path().join("0/thesis.tex"), "mine").unwrap();
    let before = contents(folder.path());
    for existing in [Existing::Refuse, Existing::Keep, Existing::Replace] {
        let outcome = bands(1).play(&real(1), 1, plain(folder.path()).existing(existing));
        assert!(assert_says(outcome, &["not output of imbrex"]).is_usage());
        assert!(contents(folder.path()) == before);
    }
}
