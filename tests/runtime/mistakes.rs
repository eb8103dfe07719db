//! Wrong programs end with an error that says what is wrong, and never hang.

use crate::harness::{Setup, fails};
use imbrex::{Cx, Face, Flow, Handle, Port, Reduce, Result, Runtime, Shape, Step, Sum, kind};
use serde::{Deserialize, Serialize};

const HALO: Port<u8, Face> = Port::new("halo");
const HALO_AS_TEXT: Port<String, Face> = Port::new("halo");
const MOVERS: Port<Vec<u8>, Face> = Port::new("movers");
const TOTAL: Reduce<u32, Sum> = Reduce::new("total");
const REPORT: Reduce<u32, Sum> = Reduce::to_driver("report");

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Slip {
    #[default]
    None,
    SendsNothing,
    SendsTwice,
    SendsForAnEndedStep,
    SendsAnotherType,
    SendsToNobody,
    ContributesNothing,
    PushesOffTheEdge,
    AwaitsAStranger,
}

actor! {
    /// In a line of six, each sends a halo to the one before. The last slips in step 2.
    Student { slip: Slip }
}

impl Step for Student {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let slip = if cx.index().key() == 5 && cx.step() == 2 { self.slip } else { Slip::None };
        if let Some(before) = cx.neighbour([-1]) {
            match slip {
                Slip::SendsTwice => cx.send(before, HALO, Face::South, 0),
                Slip::SendsForAnEndedStep => cx.send_at(0, cx.array().at(0), HALO, Face::Up, 0),
                Slip::SendsAnotherType => cx.send(before, HALO_AS_TEXT, Face::South, "x".into()),
                Slip::SendsToNobody => cx.send(cx.array().at(6), HALO, Face::North, 0),
                Slip::PushesOffTheEdge => _ = cx.exchange(MOVERS, [(Face::South, 0)]).await?,
                Slip::AwaitsAStranger => std::future::pending().await,
                _ => {}
            }
            if slip != Slip::SendsNothing {
                cx.send(before, HALO, Face::South, 0);
            }
        }
        if cx.neighbour([1]).is_some() {
            cx.recv(HALO, Face::South).await?;
        }
        if slip != Slip::ContributesNothing {
            cx.contribute(TOTAL, 1);
        }
        cx.reduced(TOTAL).await?;
        Ok(if cx.step() < 3 { Flow::Continue } else { Flow::Done })
    }
}

impl Handle<u8> for Student {
    type Reply = ();

    fn handle(&mut self, _: u8, _: &Cx<Self>) -> Result<()> {
        Ok(())
    }
}

fn drive(job: &Setup, driver: impl FnOnce(&Runtime) -> Result<()>) -> Result<()> {
    job.drive(kind::<Student>("student", 1).steps(), driver)
}

fn slip(job: &Setup, slip: Slip) -> Result<()> {
    drive(job, |rt| {
        rt.spawn::<Student>("u", Shape::line(6).round_robin(), Student { slip })?;
        rt.run().map(drop)
    })
}

#[test]
fn a_deadlock_names_the_actor_its_step_and_the_missing_input() {
    let words = ["deadlock", "waiting for input \"halo\"", "u[4] at step 2, slot South"];
    fails(&[1, 2, 3, 5], &words, |job| slip(job, Slip::SendsNothing));
}

#[test]
fn a_deadlock_names_a_reduction_that_lacks_a_share() {
    let words = ["deadlock", "6 actors of \"u\" waiting for reduction \"total\"", "round 2"];
    fails(&[1, 3], &words, |job| slip(job, Slip::ContributesNothing));
}

#[test]
fn a_deadlock_on_a_foreign_future_says_how_to_await_it() {
    let words = ["deadlock", "u[5] at step 2", "cx.outside"];
    fails(&[1, 3], &words, |job| slip(job, Slip::AwaitsAStranger));
}

#[test]
fn a_deadlock_names_what_the_driver_waits_for() {
    fails(&[1, 3], &["deadlock", "1 driver in `reduced` for reduction \"report\""], |job| {
        drive(job, |rt| {
            rt.reduced(rt.service::<Student>("u", Student::default())?, REPORT).map(drop)
        })
    });
}

#[test]
fn unread_input_is_an_error() {
    let words = ["was left unread", "input \"halo\"", "for step 2", "u[4]"];
    fails(&[1, 3], &words, |job| slip(job, Slip::SendsTwice));
}

#[test]
fn input_for_a_step_that_has_ended_is_an_error() {
    let words = ["was left unread", "input \"halo\"", "for step 0", "u[0]"];
    fails(&[1, 3], &words, |job| slip(job, Slip::SendsForAnEndedStep));
}

#[test]
fn two_ports_with_one_name_are_not_misread() {
    let words = ["two ports named \"halo\"", "u[4] at step 2"];
    fails(&[1, 3], &words, |job| slip(job, Slip::SendsAnotherType));
}

#[test]
fn a_send_to_a_missing_index_names_both_ends() {
    let words = ["there is no actor u[6]", "actor u[5] at step 2"];
    fails(&[3], &words, |job| slip(job, Slip::SendsToNobody));
}

#[test]
fn an_item_cannot_leave_the_grid() {
    fails(&[3], &["leaves by the South face", "u[5]"], |job| slip(job, Slip::PushesOffTheEdge));
}

#[test]
fn the_driver_is_refused_with_the_fix_and_can_go_on() {
    crate::harness::run_locally(crate::harness::Host::LOCAL, &[1, 3], |job| {
        drive(job, |rt| {
            let spawn = |name, shape| rt.spawn::<Student>(name, shape, Student::default());
            let students = spawn("u", Shape::line(6))?;
            let refusals = [
                (spawn("u", Shape::line(1)).err(), "already an array \"u\""),
                (spawn("v", Shape::line(1).on_ranks(|_| 9)).err(), "placed on rank 9"),
                (spawn("v", Shape::line(1).on_workers(|_| 99)).err(), "placed on worker 99"),
                (spawn("v", Shape::grid([1 << 20, 1 << 20])).err(), "too large"),
                (rt.subset(students, [6]).err(), "no actor u[6]"),
                (rt.call(students.at(0), 1u8).err(), ".handles::<u8>()"),
                (rt.fetch(students).err(), ".portable()"),
                (rt.reduced(students, TOTAL).err(), "Reduce::to_driver"),
            ];
            for (error, advice) in refusals {
                let text = error.expect(advice).to_string();
                assert!(text.contains(advice), "{text}");
            }
            assert_eq!(rt.run()?, Flow::Done);
            Ok(())
        })
    });
}
