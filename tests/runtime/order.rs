//! Messages keep their order per sender, receiver and priority, however each of them travels.

use crate::harness::Setup;
use imbrex::{Array, Buf, Cx, Handle, Priority, Result, Shape, Subset, kind};
use serde::{Deserialize, Serialize};

cases![calls_and_broadcasts_keep_their_order, each_priority_keeps_its_own_order];

const ACTORS: usize = 10;
const MEMBERS: [usize; 4] = [1, 4, 8, 9];
/// The driver comes last, and is numbered after the actors.
const SENDERS: [usize; 4] = [0, 5, 9, ACTORS];
const MESSAGES: u64 = 60;

#[derive(Clone, Copy, Serialize, Deserialize)]
enum To {
    One(usize),
    Members,
    All,
}

/// A sender, a priority, and the message's number among the sender's.
type Label = (usize, Priority, u64);
type Plan = Vec<(To, Label, usize)>;

/// What `sender` sends: the same on every run, with enough bulk to use up a link's credit.
fn plan(sender: usize, priorities: &[Priority]) -> Plan {
    let mut state = sender as u64;
    let mut below = |bound: usize| {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    };
    let message = |number| {
        let to = [To::All, To::Members, To::One(below(ACTORS)), To::One(ACTORS - 1)][below(4)];
        let bytes = if number == 7 { 5 << 20 } else { [0, 8, 8, 3000, 20_000, 200_000][below(6)] };
        (to, (sender, priorities[below(priorities.len())], number), bytes)
    };
    (0..MESSAGES).map(message).collect()
}

fn ballast(bytes: usize) -> Buf<u8> {
    vec![1; bytes][..].into()
}

actor!(Recorder { seen: Vec<(Label, usize)> });

impl Handle<(Label, Buf<u8>)> for Recorder {
    type Reply = ();

    fn handle(&mut self, (label, bulk): (Label, Buf<u8>), _: &Cx<Self>) -> Result<()> {
        self.seen.push((label, bulk.len()));
        Ok(())
    }
}

impl Handle<(Plan, Subset<Recorder>)> for Recorder {
    type Reply = ();

    fn handle(&mut self, (plan, members): (Plan, Subset<Self>), cx: &Cx<Self>) -> Result<()> {
        for (to, label, bytes) in plan {
            let (cx, message) = (cx.with_priority(label.1), (label, ballast(bytes)));
            match to {
                To::One(index) => cx.call(cx.array().at(index), message),
                To::Members => cx.broadcast(members, message),
                To::All => cx.broadcast(cx.array(), message),
            }
        }
        Ok(())
    }
}

fn check_order(job: &Setup, priorities: &[Priority]) -> Result<()> {
    let recorder = kind::<Recorder>("recorder", 1).portable().handles::<(Label, Buf<u8>)>();
    job.drive(recorder.handles::<(Plan, Subset<Recorder>)>(), |rt| {
        let all: Array<Recorder> = rt.spawn("a", Shape::line(ACTORS), Recorder::default())?;
        let members = rt.subset(all, MEMBERS)?;
        let plans = SENDERS.map(|sender| plan(sender, priorities));
        for (&sender, plan) in SENDERS.iter().zip(&plans).filter(|(sender, _)| **sender < ACTORS) {
            rt.call(all.at(sender), (plan.clone(), members))?;
        }
        for &(to, label, bytes) in plans.last().unwrap() {
            let (rt, message) = (rt.with_priority(label.1), (label, ballast(bytes)));
            match to {
                To::One(index) => rt.call(all.at(index), message),
                To::Members => rt.broadcast(members, message),
                To::All => rt.broadcast(all, message),
            }?;
        }
        rt.run()?;
        for (index, Recorder { mut seen }) in rt.fetch(all)?.into_iter().enumerate() {
            let is_for_it = |(to, ..): &&(To, Label, usize)| match *to {
                To::One(one) => one == index,
                To::Members => MEMBERS.contains(&index),
                To::All => true,
            };
            let mut sent: Vec<_> =
                plans.iter().flatten().filter(is_for_it).map(|sent| (sent.1, sent.2)).collect();
            sent.sort_unstable();
            // A stable sort, which leaves each stream in the order that it came.
            seen.sort_by_key(|&((sender, priority, _), _)| (sender, priority));
            assert_eq!(seen, sent, "at actor {index}");
        }
        Ok(())
    })
}

pub(crate) fn calls_and_broadcasts_keep_their_order(job: &Setup) -> Result<()> {
    check_order(job, &[Priority::NORMAL])
}

fn each_priority_keeps_its_own_order(job: &Setup) -> Result<()> {
    check_order(job, &[Priority::URGENT, Priority::NORMAL, Priority::BACKGROUND])
}
