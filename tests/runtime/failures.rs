//! A failure anywhere ends every rank, and its cause is printed once.

use crate::harness::{DEADLINE, Host, Program, RANKS, Setup, eventually, fails, os};
use imbrex::{Actor, Cx, Error, Flow, Handle, Port, Result, Shape, Site, Step, kind};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum How {
    Never,
    Panic,
    Error,
    Killed,
    WhenBuilt,
    WhenDropped,
}

/// One on each rank, in a ring that steps until those from rank `first` on fail.
#[derive(Serialize, Deserialize)]
struct Victim(How);

impl Actor for Victim {
    type Init = (How, usize);

    fn new((how, first): (How, usize), site: &Site) -> Result<Self> {
        match how {
            _ if site.rank() < first => Ok(Self(How::Never)),
            How::WhenBuilt => Err(Error::new("the mesh is missing")),
            how => Ok(Self(how)),
        }
    }
}

impl Step for Victim {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        const TOKEN: Port<()> = Port::new("token");
        cx.send(cx.neighbour([1]).unwrap(), TOKEN, (), ());
        cx.recv(TOKEN, ()).await?;
        match self.0 {
            _ if cx.step() != 3 => {}
            How::Panic => panic!("the pressure is negative"),
            How::Error => return Err(Error::new("the solver diverged")),
            How::Killed => os::kill(std::process::id(), libc::SIGKILL),
            _ => {}
        }
        Ok(Flow::Continue)
    }
}

impl Drop for Victim {
    fn drop(&mut self) {
        assert!(self.0 != How::WhenDropped, "the log cannot be flushed");
    }
}

fn fail_from(job: &Setup, first: usize, how: How) -> Result<()> {
    job.drive(kind::<Victim>("victim", 1).steps(), |rt| {
        let ring = Shape::line(job.ranks).periodic().on_ranks(|index| index.key());
        rt.spawn::<Victim>("u", ring, (how, first))?;
        if how == How::WhenDropped { Ok(()) } else { rt.run().map(drop) }
    })
}

#[test]
fn fault_12_a_panic_on_one_rank() {
    let words = ["the pressure is negative", "actor u[", "at step 3", "failures.rs"];
    fails(&RANKS, &words, |job| fail_from(job, job.ranks - 1, How::Panic));
}

#[test]
fn fault_12_a_panic_on_every_rank_at_once() {
    fails(&[2, 5], &["the pressure is negative"], |job| fail_from(job, 0, How::Panic));
}

#[test]
fn fault_12_an_error_on_one_rank() {
    let words = ["the solver diverged", "actor u[2] at step 3 on rank 2"];
    fails(&[3], &words, |job| fail_from(job, 2, How::Error));
}

#[test]
fn fault_12_an_error_on_every_rank_but_the_first() {
    fails(&[5], &["the solver diverged"], |job| fail_from(job, 1, How::Error));
}

#[test]
fn fault_12_actors_that_cannot_be_built() {
    let words = ["the mesh is missing", "building actor u["];
    fails(&[3], &words, |job| fail_from(job, 1, How::WhenBuilt));
}

#[test]
fn fault_12_failures_after_the_driver_has_returned() {
    fails(&[5], &["the log cannot be flushed"], |job| fail_from(job, 1, How::WhenDropped));
}

#[test]
fn fault_12_an_error_from_the_driver_while_actors_step() {
    fails(&RANKS, &["the output is not writable"], |job| {
        job.drive(kind::<Victim>("victim", 1).steps(), |rt| {
            rt.spawn::<Victim>("u", Shape::line(6).periodic(), (How::Never, 0))?;
            rt.start()?;
            Err(Error::new("the output is not writable"))
        })
    });
}

#[test]
fn fault_12_a_panic_in_the_driver() {
    fails(&[3], &["the driver trips", "failures.rs"], |job| {
        job.builder().drive::<()>(|_| panic!("the driver trips")).map(drop)
    });
}

#[test]
fn fault_12_a_driver_cannot_ignore_a_failed_job() {
    fails(&[1, 3], &["the solver diverged"], |job| {
        job.drive(kind::<Victim>("victim", 1).steps(), |rt| {
            rt.spawn::<Victim>("u", Shape::line(1).periodic(), (How::Error, 0))?;
            let _ = rt.run();
            Ok(())
        })
    });
}

#[test]
fn a_killed_rank_ends_the_job() {
    let program = Program::new(|job| fail_from(job, job.ranks - 1, How::Killed));
    let Some(setup) = Setup::mpi(3) else { return };
    let outcome = program.on(&setup).run();
    assert!(!outcome.status.success(), "{outcome}");
    let said = format!("{}{}", outcome.stdout, outcome.stderr);
    assert_eq!(said.matches("signal 9").count(), 1, "{outcome}");
}

actor!(Pair {});

/// Either makes the file and never returns, or waits for the file and fails.
impl Handle<(bool, PathBuf)> for Pair {
    type Reply = ();

    fn handle(&mut self, (sticks, file): (bool, PathBuf), _: &Cx<Self>) -> Result<()> {
        if sticks {
            std::fs::write(&file, "")?;
            std::thread::sleep(Duration::from_secs(600));
        }
        assert!(eventually(DEADLINE, || file.exists()));
        Err(Error::new("the other one fails"))
    }
}

#[test]
fn fault_12_a_failure_while_another_worker_is_stuck() {
    let program = Program::new(|job| {
        job.drive(kind::<Pair>("pair", 1).handles::<(bool, PathBuf)>(), |rt| {
            let pair = rt.spawn::<Pair>("u", Shape::line(2), Pair {})?;
            let [stuck, file] = ["STUCK", "FILE"].map(|name| std::env::var(name).unwrap());
            for i in [1, 0] {
                rt.call(pair.at(i), (i.to_string() == stuck, PathBuf::from(&file)))?;
            }
            rt.run().map(drop)
        })
    });
    let folder = tempfile::tempdir().unwrap();
    // A single process gives its handlers some seconds to return, so the jobs run side by side.
    std::thread::scope(|scope| {
        for setup in Setup::each_kind_of_process(2) {
            for stuck in 0..2 {
                let file = folder.path().join(format!("{:?}-{stuck}", setup.host));
                let launch = program.on(&setup).env("STUCK", stuck).env("FILE", file.display());
                scope.spawn(|| launch.run().assert_failed(&["the other one fails"]));
            }
        }
    });
}

/// A job that would succeed. `VARIANT` changes what it registers.
fn sound_program() -> Program {
    Program::new(|job| {
        let pair = match std::env::var("VARIANT").as_deref() {
            Ok("name") => kind::<Pair>("couple", 1),
            Ok("version") => kind("pair", 2),
            Ok("handler") => kind("pair", 1).handles::<(bool, PathBuf)>(),
            _ => kind("pair", 1),
        };
        job.drive(pair, |rt| rt.service::<Pair>("u", Pair {}).map(drop))
    })
}

#[test]
fn a_bad_setting_on_every_rank_is_refused_once() {
    let program = sound_program();
    for setup in Setup::each_kind_of_process(3) {
        program.on(&setup).run().assert_succeeded();
        let outcome = program.on(&setup).env("IMBREX_POLICY", "remote_first").run();
        outcome.assert_refused(&["IMBREX_POLICY=remote_first", "did you mean remote-first?"]);
    }
    let crowd = Setup { workers: 4096, spread: 2, ..Setup::new(Host::InProcess, 1) };
    program.on(&crowd).run().assert_refused(&["at most 4096", "IMBREX_WORKERS"]);
}

#[test]
fn a_bad_setting_on_one_rank_is_refused_with_its_rank() {
    let program = sound_program();
    let Some(setup) = Setup::mpi(3) else { return };
    let outcome = program.on(&setup).env_of_last_rank("IMBREX_WORKERS", "many").run();
    outcome.assert_refused(&["IMBREX_WORKERS=many", "rank 2"]);
}

#[test]
fn ranks_that_register_different_kinds_are_refused() {
    let program = sound_program();
    let Some(setup) = Setup::mpi(3) else { return };
    for variant in ["name", "version", "handler"] {
        let outcome = program.on(&setup).env_of_last_rank("VARIANT", variant).run();
        outcome.assert_refused(&["register different kinds"]);
    }
}
