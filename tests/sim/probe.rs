//! A small actor for the targeted tests, and ways to run it.

use imbrex::{Actor, Array, Builder, Cx, Handle, Priority, Result, Runtime, Shape, Site, kind};
use serde::{Deserialize, Serialize};
use std::process::{Command, Output};
use std::time::Duration;

/// Does what it is told, and keeps a list of the marks that reach it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Probe {
    pub(crate) marks: Vec<(char, Duration)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Do {
    Mark(char),
    Call(usize, Priority, Box<Do>),
    Broadcast(Box<Do>),
    After(Duration, Box<Do>),
    All(Vec<Do>),
    /// Passes a call to and fro with another probe this many times, and marks each.
    Rally(usize, u32),
    MakeSender,
}

pub(crate) fn call(to: usize, what: Do) -> Do {
    Do::Call(to, Priority::NORMAL, what.into())
}

impl Actor for Probe {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self::default())
    }
}

impl Handle<Do> for Probe {
    type Reply = ();

    fn handle(&mut self, what: Do, cx: &Cx<Self>) -> Result<()> {
        match what {
            Do::Mark(mark) => self.marks.push((mark, cx.now())),
            Do::Call(to, priority, what) => {
                cx.with_priority(priority).call(cx.array().at(to), *what)
            }
            Do::Broadcast(what) => cx.broadcast(cx.array(), *what),
            Do::After(delay, what) => drop(cx.call_after(delay, cx.addr(), *what)),
            Do::All(all) => return all.into_iter().try_for_each(|what| self.handle(what, cx)),
            Do::Rally(other, left) => {
                self.marks.push(('r', cx.now()));
                if left > 0 {
                    cx.call(cx.array().at(other), Do::Rally(cx.index().key(), left - 1));
                }
            }
            Do::MakeSender => drop(cx.sender(cx.addr())),
        }
        Ok(())
    }
}

impl Probe {
    pub(crate) fn word(&self) -> String {
        self.marks.iter().map(|(mark, _)| mark).collect()
    }
}

/// Drives four probes, which are dealt out to the workers in turn.
pub(crate) fn drive<T>(
    builder: Builder,
    driver: impl FnOnce(&Runtime, Array<Probe>) -> Result<T>,
) -> Result<T> {
    let builder = builder.register(kind::<Probe>("probe", 1).handles::<Do>().portable());
    let value =
        builder.drive(|rt| driver(rt, rt.spawn("probe", Shape::line(4).round_robin(), ())?))?;
    Ok(value.expect("this process has rank 0"))
}

/// Gives each job to its probe, and returns the probes at quiescence.
pub(crate) fn play(builder: Builder, jobs: &[(usize, Do)]) -> Result<Vec<Probe>> {
    drive(builder, |rt, probes| {
        jobs.iter().try_for_each(|(to, what)| rt.call(probes.at(*to), what.clone()))?;
        rt.run()?;
        rt.fetch(probes)
    })
}

pub(crate) fn simulated(seed: u64, ranks: usize) -> Builder {
    Builder::new().sim_seed(seed).ranks(ranks)
}

/// Runs one of this binary's tests in a process of its own, and returns all that it printed.
pub(crate) fn rerun(arguments: &[&str], variables: &[(&str, &str)]) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let Output { stdout, stderr, .. } =
        command.args(arguments).envs(variables.iter().copied()).output().unwrap();
    String::from_utf8_lossy(&[stdout, stderr].concat()).into()
}

#[track_caller]
pub(crate) fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "no {part:?} in: {text}");
    }
}
