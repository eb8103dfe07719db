//! A signal makes a live job print what it waits for, and go on.

use crate::harness::{DEADLINE, Host, Program, Setup, eventually, os};
use imbrex::{Cx, Flow, Port, Result, Shape, Step};
use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

const GO: Port<()> = Port::new("go");
/// Names a folder: the job leaves `ready` there, and ends when it finds `end`.
const FOLDER: &str = "RUNTIME_TEST_FOLDER";
/// If set, the first actor waits without giving way.
const STUCK: &str = "RUNTIME_TEST_STUCK";
const ACTORS: usize = 600;

actor!(Waiter {});

impl Step for Waiter {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        if cx.index().key() > 0 {
            return cx.recv(GO, ()).await.map(|()| Flow::Done);
        }
        let folder = std::env::var(FOLDER).unwrap();
        cx.sleep(Duration::from_millis(300)).await;
        // Only Open MPI's launcher passes the signal on.
        if std::env::var_os("OMPI_COMM_WORLD_RANK").is_none() {
            fs::write(Path::new(&folder).join("process"), std::process::id().to_string())?;
        }
        File::create(Path::new(&folder).join("ready"))?;
        while !Path::new(&folder).join("end").exists() {
            match std::env::var(STUCK) {
                Ok(_) => std::thread::sleep(Duration::from_millis(5)),
                Err(_) => cx.sleep(Duration::from_millis(5)).await,
            }
        }
        (1..ACTORS).for_each(|other| cx.send(cx.array().at(other), GO, (), ()));
        Ok(Flow::Done)
    }
}

fn waiters() -> Program {
    Program::new(|job| job.step::<Waiter>(Shape::line(ACTORS), drop))
}

/// What the job prints, once that holds `words`, after one signal to it or to its launcher.
fn signalled(program: &Program, setup: &Setup, settings: &[&str], words: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let (file, launch) = (|name| folder.path().join(name), program.on(setup));
    let launch = settings.iter().fold(launch, |launch, name| launch.env(name, 1));
    let launch = launch.env(FOLDER, folder.path().display());
    let [out, log] = ["out", "log"].map(|name| File::create(file(name)).unwrap());
    let mut child = launch.command().stdout(out).stderr(log).spawn().unwrap();
    let read = || fs::read_to_string(file("log")).unwrap();
    if eventually(DEADLINE, || file("ready").exists()) {
        let process = fs::read_to_string(file("process")).map(|id| id.parse().unwrap());
        os::kill(process.unwrap_or(child.id()), libc::SIGUSR2);
        eventually(DEADLINE / 3, || read().contains(words));
    }
    File::create(file("end")).unwrap();
    let (status, log) = (launch.wait(&mut child), read());
    assert!(
        status.is_some_and(|status| status.success()) && log.contains(words),
        "{setup:?}: {log}"
    );
    log
}

#[test]
fn a_signal_prints_the_whole_jobs_state_once() {
    let program = waiters();
    let waiting = "599 actors of \"a\" waiting for input \"go\"; first: a[1] at step 0";
    for setup in Setup::each_kind_of_process(3) {
        let log = signalled(&program, &Setup { workers: 2, ..setup }, &[], waiting);
        assert_eq!(log.matches("state of the job:").count(), 1, "{log}");
    }
    let log = signalled(&program, &Setup::new(Host::InProcess, 3), &["IMBREX_SIM_SEED"], waiting);
    assert!(log.contains("state of the simulation with seed 1, at "), "{log}");
}

#[test]
fn a_signal_names_a_worker_that_is_stuck() {
    let program = waiters();
    for setup in Setup::each_kind_of_process(2) {
        signalled(&program, &setup, &[STUCK], "the driver's code: worker 0 of rank 0");
    }
}
