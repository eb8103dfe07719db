//! `jacobi` saved, and restarted in another layout or from damaged files.

use crate::jacobi::{checksum, relaxed, settle};
use crate::run::{Run, run};
use imbrex_kit::jacobi;
use imbrex_kit::npy::{self, Field};
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::{TempDir, tempdir};

/// Large enough that every step changes the checksum, for thousands of steps.
const SIZE: usize = 60;
pub(crate) const JACOBI: &str = "jacobi --json --size 60 --blocks 3";

/// The numbers of the checkpoints in `folder` whose names end in `suffix`, in rising order.
fn numbered(folder: &Path, suffix: &str) -> Vec<u64> {
    let number = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        name.strip_prefix("checkpoint-")?.strip_suffix(suffix)?.parse().ok()
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut numbers = Vec::from_iter(entries.filter_map(number));
    numbers.sort_unstable();
    numbers
}

pub(crate) fn committed(folder: &Path) -> Vec<u64> {
    numbered(folder, "")
}

#[cfg(unix)]
pub(crate) fn drafts(folder: &Path) -> Vec<u64> {
    numbered(folder, ".partial")
}

fn path_of(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("checkpoint-{number:06}"))
}

pub(crate) fn serial(steps: u64) -> String {
    checksum(&relaxed(jacobi::grid(SIZE), steps))
}

/// Has `program` go on from `folder` to `steps`, and checks its result. Returns the step that it
/// resumed from, and its standard error.
#[track_caller]
pub(crate) fn resume(program: Run, folder: &Path, steps: u64) -> (u64, String) {
    let ended = program.flag("--restart", folder).flag("--steps", steps.to_string()).end();
    let json = ended.json();
    assert!(json["steps"] == steps && json["checksum"] == serial(steps), "{ended}");
    assert!(json.get("interrupted").is_none(), "{ended}");
    (json["resumed_from"].as_u64().unwrap(), ended.stderr)
}

/// A folder with checkpoints of steps 10, 20 and 30, from three ranks.
fn saved() -> TempDir {
    let folder = tempdir().unwrap();
    let program = run(&format!("{JACOBI} --steps 30 --checkpoint-every 10")).with("RANKS=3");
    program.flag("--checkpoint", folder.path()).succeeds();
    folder
}

/// Each of `legs` goes on from the last checkpoint of the one before.
#[track_caller]
pub(crate) fn relay(legs: &[&dyn Fn(&str) -> Run]) {
    let parent = tempdir().unwrap();
    let folder = parent.path().join("my run/saves");
    let saving = |leg: &dyn Fn(&str) -> Run| {
        leg(&format!("{JACOBI} --checkpoint-every 10")).flag("--checkpoint", &folder)
    };
    let json = saving(legs[0]).flag("--steps", "25").end().json();
    assert!(json["checksum"] == serial(25) && json.get("resumed_from").is_none(), "{json}");
    let mut last = 25;
    for &leg in &legs[1..] {
        assert_eq!(resume(saving(leg), &folder, last + 25).0, last / 10 * 10);
        last += 25;
    }
    assert_eq!(committed(&folder).len(), 3);
}

#[test]
fn a_restart_on_other_ranks_gives_the_serial_checksum() {
    for rest in ["WORKERS=1", "WORKERS=2 BALANCE=rotate", "SIM_SEED=3 BALANCE=rotate"] {
        let on = |ranks: usize| move |line: &str| run(line).with(&format!("RANKS={ranks} {rest}"));
        relay(&[&on(3), &on(2), &on(5), &on(1)]);
    }
}

#[test]
fn a_restart_can_save_elsewhere_and_keeps_its_blocks() {
    let (old, new) = (saved(), tempdir().unwrap());
    let before = committed(old.path());
    let program = run("jacobi --json --size 60 --blocks 7 --checkpoint-every 8");
    let (from, notes) = resume(program.flag("--checkpoint", new.path()), old.path(), 43);
    assert!(from == 30 && notes.contains("3×3 blocks"), "{from}: {notes}");
    assert_eq!((committed(old.path()), committed(new.path()).len()), (before, 2));
    let (from, notes) = resume(run(JACOBI), new.path(), 44);
    assert!(from == 40 && !notes.contains("blocks"), "{from}: {notes}");
}

#[test]
fn a_restart_never_goes_back() {
    let folder = saved();
    assert_eq!(resume(run(JACOBI), folder.path(), 30).0, 30);
    run(JACOBI).flag("--steps", "29").flag("--restart", folder.path()).refuses("raise --steps");
}

#[test]
fn a_folder_with_no_checkpoint_is_refused() {
    let folder = tempdir().unwrap();
    // With no interval, only a signal saves.
    let json = run(JACOBI).flag("--steps", "12").flag("--checkpoint", folder.path()).end().json();
    assert_eq!(json["checksum"], serial(12));
    for empty in [folder.path(), &folder.path().join("missing")] {
        run(JACOBI).with("RANKS=2").flag("--restart", empty).refuses("no checkpoint");
    }
}

#[test]
fn another_problem_is_refused() {
    let folder = saved();
    for line in ["jacobi --size 61", "jacobi --size 60 --tolerance 1e-3"] {
        for flag in ["--restart", "--checkpoint"] {
            run(line).with("RANKS=2").flag(flag, folder.path()).refuses("jacobi 60x60");
        }
    }
    assert_eq!(resume(run(JACOBI), folder.path(), 31).0, 30);
}

#[test]
fn a_restart_takes_the_same_input_and_no_other() {
    let folder = tempdir().unwrap();
    let [input, output, saves] =
        ["in.npy", "out.npy", "saves"].map(|name| folder.path().join(name));
    let data = (0..9 * 14).map(|k| f64::from(k * k % 31)).collect();
    let mut field = Field { rows: 9, cols: 14, data };
    npy::write(&input, &field).unwrap();
    let program = |flags: &str| run(&format!("jacobi {flags}")).flag("--input", &input);
    program("--steps 7 --checkpoint-every 5").flag("--checkpoint", &saves).succeeds();
    let again = || program("--steps 12").with("RANKS=2").flag("--restart", &saves);
    assert_eq!(again().flag("--output", &output).json()["resumed_from"], 5);
    assert_eq!(npy::read(&output).unwrap(), relaxed(field.clone(), 12));

    field.data.swap(20, 21);
    npy::write(&input, &field).unwrap();
    again().refuses("input");
}

/// The last round of the reduction is unread in every one of these checkpoints.
#[test]
fn a_tolerance_stops_a_restarted_run_at_the_same_step() {
    let stop = settle(|flags| run(&format!("jacobi {flags}")));
    for at in [25, stop - 10, stop - 1] {
        let folder = tempdir().unwrap();
        let line =
            format!("jacobi --size 14 --tolerance 1e-5 --steps {at} --checkpoint-every {at}");
        run(&line).with("RANKS=3").flag("--checkpoint", folder.path()).succeeds();
        settle(|flags| {
            let program = run(&format!("jacobi {flags} --checkpoint-every 77"));
            let program = program.flag("--restart", folder.path()).with("RANKS=2 BALANCE=rotate");
            program.flag("--checkpoint", folder.path())
        });
    }
}

fn truncate(file: &Path) {
    let bytes = fs::read(file).unwrap();
    fs::write(file, &bytes[..bytes.len() / 2]).unwrap();
}

pub(crate) fn flip(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 4;
    fs::write(file, bytes).unwrap();
}

fn remove(file: &Path) {
    fs::remove_file(file).unwrap();
}

/// Does `damage` to `file` in the newest checkpoint, and expects a restart from the one before.
#[track_caller]
pub(crate) fn falls_back(damage: fn(&Path), file: &str, start: impl Fn(&str) -> Run) {
    let folder = saved();
    let file = path_of(folder.path(), committed(folder.path())[2]).join(file);
    damage(&file);
    let (from, notes) = resume(start(JACOBI), folder.path(), 35);
    let warnings = Vec::from_iter(notes.lines().filter(|line| line.contains("warning")));
    assert!(matches!(warnings[..], [only] if only.contains(file.to_str().unwrap())), "{notes}");
    assert!(from == 20 && notes.contains("resuming from"), "{from}: {notes}");
}

#[test]
fn a_damaged_checkpoint_is_named_and_the_one_before_is_used() {
    for damage in [truncate, flip, remove] {
        for file in ["part-00001", "manifest"] {
            falls_back(damage, file, |line| run(line).with("RANKS=2"));
        }
    }
}

#[test]
fn a_folder_of_damaged_checkpoints_is_refused() {
    let folder = saved();
    for (number, damage) in committed(folder.path()).into_iter().zip([truncate, flip, remove]) {
        damage(&path_of(folder.path(), number).join("part-00002"));
    }
    let ended = run(JACOBI).with("RANKS=2").flag("--restart", folder.path()).end();
    assert!(ended.status == Some(2) && ended.stdout.is_empty(), "{ended}");
    assert!(ended.stderr.contains("part-00002"), "{ended}");
}

#[test]
fn files_that_the_program_did_not_write_survive() {
    let folder = saved();
    let oldest = path_of(folder.path(), committed(folder.path())[0]);
    let names = ["notes.txt", "manifest", "checkpoint-best/part-00000", "checkpoint-000001.tar"];
    let mut files = Vec::from(names.map(|name| folder.path().join(name)));
    files.push(oldest.join("plot.png"));
    for file in &files {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "mine").unwrap();
    }
    let program = run(JACOBI).flag("--checkpoint", folder.path()).flag("--checkpoint-every", "2");
    assert_eq!(resume(program, folder.path(), 40).0, 30);
    assert!(!oldest.join("part-00000").exists(), "nothing was pruned");
    for file in &files {
        assert_eq!(fs::read_to_string(file).ok().as_deref(), Some("mine"), "{}", file.display());
    }
    assert_eq!(resume(run(JACOBI), folder.path(), 41).0, 40);
}
