//! `jacobi` warned or killed while it saves checkpoints.

use crate::checkpoints::{JACOBI, committed, drafts, resume, serial};
use crate::run::{Run, run};
use imbrex_kit::bench::mix;
use std::thread;
use std::time::Duration;
use tempfile::tempdir;

const ENDLESS: &str = "--steps 1000000000000";

/// Sends `signal` to `start(line)` between checkpoints, and goes on from where it stopped.
#[track_caller]
pub(crate) fn warn(signal: i32, start: impl Fn(&str) -> Run) {
    let folder = tempdir().unwrap();
    let program = start(&format!("{JACOBI} {ENDLESS} --checkpoint-every 200"));
    let running = program.flag("--checkpoint", folder.path()).start();
    let ended = running.until(|| !committed(folder.path()).is_empty()).signal(signal);
    let json = ended.json();
    let step = json["steps"].as_u64().unwrap();
    assert!(json["interrupted"] == true && json["checksum"] == serial(step), "{ended}");
    assert_eq!(ended.stderr.matches("--restart").count(), 1, "{ended}");
    assert_eq!(resume(run(JACOBI).with("RANKS=2"), folder.path(), step + 9).0, step);
}

#[test]
fn a_warning_saves_and_ends_the_run() {
    for signal in [libc::SIGUSR1, libc::SIGTERM] {
        for layout in ["WORKERS=1", "RANKS=3 WORKERS=2"] {
            warn(signal, |line| run(line).with(layout));
        }
    }
}

/// Kills a job `kills` times, each time after it has restarted from its own checkpoints.
/// Returns how many kills left a checkpoint half written.
fn kill_again_and_again(kills: u64, mut seed: u64) -> usize {
    let mut random = |below: u64| {
        seed = mix(seed);
        seed % below
    };
    let parent = tempdir().unwrap();
    let folder = parent.path();
    let newest = || committed(folder).pop();
    let on = |ranks: u64, line: &str| run(line).with(&format!("RANKS={ranks} WORKERS=1"));
    let (mut reached, mut torn) = (0, 0);
    for kill in 0..kills {
        let (before, old_drafts, ranks) = (newest(), drafts(folder), 1 + random(3));
        let is_new = |draft: &u64| Some(*draft) > newest() && !old_drafts.contains(draft);
        let mut victim = on(ranks, &format!("{JACOBI} {ENDLESS} --checkpoint-every 1"));
        if kill > 0 {
            victim = victim.flag("--restart", folder);
        }
        let victim = victim.flag("--checkpoint", folder).start().until(|| match kill {
            0 => newest().is_some(),
            // These may land while it starts or restores.
            _ if kill % 5 == 0 => true,
            _ => newest() > before || drafts(folder).iter().any(is_new),
        });
        thread::sleep(Duration::from_micros(random(15_000)));
        let killed = victim.kill();
        assert!(killed.status.is_none() && !killed.stderr.contains("warning"), "{killed}");
        torn += usize::from(drafts(folder).iter().any(is_new));

        // Every step took a number, so the newest checkpoint is short of this step.
        let steps = newest().unwrap() + 4;
        let (from, notes) = resume(on(1 + (ranks + random(2)) % 3, JACOBI), folder, steps);
        assert!(!notes.contains("warning"), "kill {kill}: {notes}");
        assert_eq!(from.cmp(&reached), newest().cmp(&before), "kill {kill}: at step {from}");
        reached = from;
    }
    torn
}

#[test]
fn every_restart_after_a_kill_resumes_from_a_whole_checkpoint() {
    let torn: usize = (0..8).map(|seed| kill_again_and_again(25, seed)).sum();
    println!("{torn} of 200 kills landed during a checkpoint");
    assert!(torn >= 10, "only {torn} of 200 kills landed during a checkpoint");
}
