//! A process that does nothing but save, killed at any moment.

use super::*;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

/// Set in the child, to the folder that it saves in.
const VICTIM: &str = "IMBREX_TEST_VICTIM";

#[test]
fn a_kill_leaves_only_whole_checkpoints() {
    if let Some(path) = std::env::var_os(VICTIM) {
        // Printing fails once the parent is gone, so this never outlives it.
        loop {
            println!("saved {}", save(&Folder::at(&path), 1));
        }
    }
    let (_dir, folder) = folder();
    for round in 0..40 {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "kills::a_kill_leaves_only_whole_checkpoints", "--nocapture"])
            .env(VICTIM, folder.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let saved: Option<u64> =
            lines.find_map(|line| line.ok()?.split_once("saved ")?.1.parse().ok());
        std::thread::sleep(Duration::from_micros(round * 211));
        child.kill().unwrap();
        child.wait().unwrap();

        let listed = folder.list().unwrap();
        assert!(listed[0] >= saved.expect("the child saves once"));
        listed.into_iter().for_each(|number| load(&folder, number).unwrap());
    }
    let last = save(&folder, 1);
    assert_eq!(names(folder.path()), [format!("checkpoint-{last:06}")]);
}
