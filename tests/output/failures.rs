//! Disks that fail and jobs that die leave only whole steps, and nothing running.

use crate::harness::{Folder, Program, Setup, eventually, os};
use crate::rig::{
    Dice, U, assert_holds, assert_says, band, bands, builder, jobs, me, mesh, on_each,
};
use crate::rig::{plain, real, script, write_rows};
use imbrex::io::{Aggregators, Block, Codec, Existing, Field, Mesh, Output, testing};
use imbrex::{Error, Flow};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const STORE: &str = "OUTPUT_TEST_STORE";
const FORMAT: &str = "OUTPUT_TEST_FORMAT";
const FORMATS: &[&str] = if cfg!(feature = "openpmd") { &["zarr", "openpmd"] } else { &["zarr"] };

fn output(format: &str, path: &Path) -> Output {
    let output = if format == "zarr" { Output::zarr(path) } else { Output::openpmd(path) };
    output.field(U, mesh()).aggregators(Aggregators::Count(2))
}

/// The store that the parent process names.
fn given() -> (PathBuf, Output) {
    let path = PathBuf::from(std::env::var_os(STORE).unwrap());
    (path.clone(), output(&std::env::var(FORMAT).unwrap(), &path))
}

/// The store has steps 0 and 1, and another job can add the next two.
fn assert_resumes(format: &str, path: &Path) {
    assert_holds(path, 0..2);
    let summary = bands(4).play(&real(1), 3, output(format, path).existing(Existing::Keep));
    assert_eq!(summary.unwrap().unwrap().steps, [2, 3]);
    assert_holds(path, 0..4);
    let mut names = path.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    assert!(!names.any(|name| name.as_encoded_bytes().starts_with(b".")), "drafts are left");
}

/// Makes this process's writes fail beyond this many bytes of a file, as they do on a full disk.
#[allow(unsafe_code)]
fn limit_files_to(bytes: libc::rlim_t) {
    // SAFETY: no handler is installed, and the pointer is to a live `rlimit`.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
        assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
    }
}

#[test]
fn a_full_disk_fails_the_run_and_leaves_the_finished_steps() {
    const NOISE: Field<u64> = Field::new("noise");
    const CELLS: usize = 1 << 16;
    let program = Program::new(|job| {
        // Only at step 2 is it too random to fit.
        let player = script(async |cx| {
            let mut dice = Dice(me(cx) as u64);
            let cells = Vec::from_iter((0..CELLS).map(|_| dice.roll() * (cx.step() / 2)));
            write_rows(U, cx, cx.step(), band(cx)).await?;
            NOISE.write(cx, cx.step(), Block::new([me(cx) * CELLS], [CELLS], &cells)).await?;
            Ok(if cx.step() < 2 { Flow::Sync } else { Flow::Done })
        });
        let mesh = Mesh::new([2 * CELLS]).chunks([4096]).codec(Codec::ZLIB);
        builder(job).drive(|rt| {
            let writer = given().1.field(NOISE, mesh).open(rt)?;
            player.spawn(rt, 2)?;
            limit_files_to(200_000);
            while rt.run()? == Flow::Sync {}
            println!("the last run succeeded");
            writer.finish(rt)
        })?;
        Ok(())
    });
    for format in FORMATS {
        for job in Setup::each_kind_of_process(2) {
            let folder = Folder::new();
            let outcome =
                program.on(&job).env(STORE, folder.path().display()).env(FORMAT, format).run();
            outcome.assert_failed(&["cannot be written", folder.path().to_str().unwrap()]);
            assert!(
                outcome.status.code() == Some(1) && !outcome.stdout.contains("succeeded"),
                "{outcome}"
            );
            assert_resumes(format, folder.path());
        }
    }
}

#[test]
fn a_kill_leaves_the_finished_steps_and_no_half_step() {
    let program = Program::new(|job| {
        let (path, output) = given();
        // The last actor never writes step 2, whose first file is on its way to the disk by then.
        let player = script(async move |cx| {
            if (cx.step(), me(cx)) == (2, 3) {
                while !has_a_chunk(&path.join(".imbrex-drafts/2")) {
                    cx.sleep(Duration::from_millis(1)).await;
                }
                os::kill(std::process::id(), libc::SIGKILL);
            }
            write_rows(U, cx, cx.step(), band(cx)).await.map(|()| Flow::Sync)
        });
        player.play(job, 4, output).map(drop)
    });
    for format in FORMATS {
        let folder = Folder::new();
        let outcome =
            program.on(&real(2)).env(STORE, folder.path().display()).env(FORMAT, format).run();
        assert_eq!(outcome.status.signal(), Some(libc::SIGKILL), "{outcome}");
        assert_resumes(format, folder.path());
    }
}

/// Whether any file is at or under `path`.
fn has_a_chunk(path: &Path) -> bool {
    path.is_file()
        || path.read_dir().into_iter().flatten().flatten().any(|entry| has_a_chunk(&entry.path()))
}

#[test]
fn a_store_that_vanishes_fails_the_run() {
    on_each(jobs(), |job| {
        let (folder, player) = (Folder::new(), bands(3));
        let outcome = builder(job).drive(|rt| {
            let _writer = plain(folder.path()).open(rt)?;
            player.spawn(rt, 3)?;
            rt.run_to(1)?;
            std::fs::remove_dir_all(folder.path())?;
            rt.run()
        });
        assert!(!assert_says(outcome, &[folder.path().to_str().unwrap(), "in place"]).is_usage());
        Ok(())
    });
}

#[cfg(target_os = "linux")]
#[test]
fn jobs_that_finish_or_fail_with_the_disk_held_leak_no_thread_or_file() {
    let program = Program::new(|job| {
        let held = || {
            ["task", "fd"].map(|of| std::fs::read_dir(format!("/proc/self/{of}")).unwrap().count())
        };
        let before = held();
        let failing = script(async |cx| match cx.step() {
            3 => Err(Error::new("the physics is wrong")),
            step => write_rows(U, cx, step, band(cx)).await.map(|()| Flow::Continue),
        });
        for format in FORMATS.repeat(2) {
            let (folder, other) = (Folder::new(), Folder::new());
            bands(3).play(job, 5, output(format, folder.path()).backlog(1024))?;
            let gate = testing::gate(other.path());
            gate.hold();
            assert_says(failing.play(job, 5, output(format, other.path())), &["physics"]);
            gate.release();
            bands(1).play(job, 5, output(format, other.path()))?;
        }
        // A thread that has been joined may be listed for a moment more.
        let is_clean = eventually(Duration::from_secs(10), || held() == before);
        assert!(is_clean, "threads and files: {before:?} before, {:?} after", held());
        Ok(())
    });
    program.on(&real(3)).deadline(crate::rig::PATIENCE).run().assert_succeeded();
}
