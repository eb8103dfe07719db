//! Saying what a job waits for, in a few lines however many actors it has.

use super::mail::Note;
use super::waves::{Question, Topic};
use super::{Element, Worker};
use crate::step::Phase;
use crate::{Error, Result};
use imbrex_net::Lane;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

/// How many groups travel up the tree, and how many are printed.
const KEPT: usize = 64;
const SHOWN: usize = 8;
/// Requests for the state within this time are taken for one.
const ONE_SIGNAL: Duration = Duration::from_secs(1);

/// What a group has in common: its place in the report, what its members are (`of "u"` for actors),
/// and what is the matter.
type Cause = (u8, String, String);

#[derive(Clone, Serialize, Deserialize)]
struct Group {
    count: u64,
    last_step: u64,
    /// The member at the lowest step, and then index: the likeliest origin of the trouble.
    first: (u64, u32, String),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Findings(BTreeMap<Cause, Group>);

impl Findings {
    fn add(&mut self, cause: Cause, group: Group) {
        match self.0.get_mut(&cause) {
            Some(known) => {
                known.count += group.count;
                known.last_step = known.last_step.max(group.last_step);
                if group.first < known.first {
                    known.first = group.first;
                }
            }
            None => {
                self.0.insert(cause, group);
                if self.0.len() > KEPT {
                    self.0.pop_last();
                }
            }
        }
    }

    /// Adds `element` once for each distinct name among `items`, which pair names with details.
    fn add_actor(
        &mut self,
        order: u8,
        element: &Element,
        verb: &str,
        mut items: Vec<(String, String)>,
    ) {
        items.sort();
        items.dedup_by(|a, b| a.0 == b.0);
        let (site, step) = (&element.site, element.stepper().step());
        for (name, detail) in items {
            let cause = (
                order,
                format!("of \"{}\"", site.shard.name),
                format!("{verb} {name}").trim_end().into(),
            );
            let comma = if detail.is_empty() { "" } else { ", " };
            let first = (step, site.ordinal(), format!("{site} at step {step}{comma}{detail}"));
            self.add(cause, Group { count: 1, last_step: step, first });
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(cause, group)| self.add(cause, group));
    }

    fn lines(&self) -> String {
        let mut text = String::new();
        for ((_, whose, what), Group { count, last_step, first }) in self.0.iter().take(SHOWN) {
            let (plural, first_step, example) =
                (if *count == 1 { "" } else { "s" }, first.0, &first.2);
            let _ = match whose.as_str() {
                _ if !whose.starts_with("of ") => {
                    write!(text, "\n  {count} {whose}{plural} {what}; first: {example}")
                }
                _ if first_step == *last_step => {
                    write!(text, "\n  {count} actor{plural} {whose} {what}; first: {example}")
                }
                _ => write!(
                    text,
                    "\n  {count} actors {whose} at steps {first_step} to {last_step} {what}; first: {example}"
                ),
            };
        }
        if self.0.len() > SHOWN {
            let _ = write!(text, "\n  and {} more groups", self.0.len() - SHOWN);
        }
        text
    }

    /// What a live job prints.
    pub(crate) fn state(&self, whose: &str) -> String {
        format!("state of {whose}:{}", self.lines())
    }

    pub(super) fn deadlock(&self) -> Error {
        Error::new(format!(
            "deadlock: no actor can run and no message is on its way{}",
            self.lines()
        ))
    }
}

impl Worker {
    pub(crate) fn findings(&self) -> Findings {
        let mut findings = Findings::default();
        for shard in self.shards.borrow().iter().filter(|shard| shard.kind.steps.is_some()) {
            for element in shard.elements().iter() {
                let stepper = element.stepper();
                let doing = match stepper.phase() {
                    Phase::Done => Some("done"),
                    Phase::Paused => Some("paused until the next run"),
                    Phase::Held => Some("held back for running far ahead"),
                    _ => stepper.queued.get().then_some("ready to run"),
                };
                if let Some(doing) = doing {
                    findings.add_actor(4, element, doing, vec![Default::default()]);
                } else {
                    let mut lacks = element.lacks();
                    if lacks.is_empty() {
                        let explained = self.explanations.borrow();
                        lacks.extend(explained.last().map(|what| (what.clone(), String::new())));
                    }
                    if lacks.is_empty() {
                        let (what, fix) = match self.outside.get() {
                            0 => (
                                "a future from outside imbrex",
                                "which needs `cx.outside(…)` around it",
                            ),
                            _ => ("something outside imbrex", ""),
                        };
                        lacks.push((what.into(), fix.into()));
                    }
                    findings.add_actor(0, element, "waiting for", lacks);
                }
                findings.add_actor(1, element, "holding unread", element.unread());
                if let calls @ 1.. = element.deferred_calls() {
                    let item =
                        ("calls that run only between steps".into(), format!("{calls} calls"));
                    findings.add_actor(2, element, "holding", vec![item]);
                }
            }
        }
        let mut add = |order, noun: &str, what: String, count: usize| {
            let first = (0, self.rank, format!("rank {}", self.rank));
            if count > 0 {
                findings.add(
                    (order, noun.into(), what),
                    Group { count: count as u64, last_step: 0, first },
                );
            }
        };
        if let Some(what) = &self.conductor.borrow().waits_for {
            add(3, "driver", format!("in {what}"), 1);
        }
        add(5, "task", "queued to run".into(), self.ready.borrow().len());
        add(5, "timer", "set".into(), self.timers.borrow().len());
        findings
    }

    /// Has the root print the state of the whole job. A launcher signals every rank at once, so a
    /// worker passes on only the first request in a while.
    pub(crate) fn ask_for_state(&self) -> Result<()> {
        let now = self.ports.now();
        if self.asked_for_state.get().is_some_and(|then| now < then + ONE_SIGNAL) {
            return Ok(());
        }
        self.asked_for_state.set(Some(now));
        match self.parent {
            Some(parent) => self.send_note(parent, Lane::Control, Note::AskForState),
            None if self.waves.is_open(Topic::State) => Ok(()),
            None => self.accept_question(Question::State),
        }
    }

    #[cold]
    pub(super) fn overflow(&self, waiting: u64) -> Error {
        let stored = self.stored.get();
        Error::new(format!(
            "the mailbox of worker {} on rank {} holds {waiting} messages, over its limit of {}: \
             {} calls wait to run, and {stored} inputs, calls and rounds of reductions wait for an \
             actor to take or finish them; slow the senders down or raise IMBREX_MAILBOX_LIMIT",
            self.id,
            self.rank,
            self.charter.mailbox_limit,
            waiting - stored,
        ))
    }
}
