//! Waves: a question goes down the tree of workers, and the sum of the answers comes up.
//!
//! A worker answers when all its children have and its own condition holds. That may take long:
//! the condition can be that it is idle, or that its actors have reached a step.

use super::conductor::Verdict;
use super::define::Definition;
use super::diagnosis::Findings;
use super::mail::Note;
use super::pause::Standing;
use super::{Session, Worker};
use crate::array::ArrayId;
use crate::roster::WorkerId;
use crate::{Counters, Flow, Result};
use imbrex_net::Lane;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Question {
    /// Answered once the thing exists here; see `define`. `call` numbers the drivers' collective
    /// calls, and `label` describes this one.
    Define { call: u64, label: String, what: Definition },
    /// A session that the root begins by itself, when a run has fallen quiet; see `sync`.
    Sync(Session),
    /// Answered at once, with the steps that the actors have paused at; see `pause`.
    Standing,
    /// Answered once the actors are dropped. So when it is back, none can still fail.
    End,
    /// Answered at rest, with counts of messages; see `conductor`. A `patient` wave also waits for
    /// timers and outside work, so that idle workers are not woken by one wave after another.
    Quiet { patient: bool },
    /// Answered at rest, with what the actors wait for; see `diagnosis`.
    Explain,
    /// Answered at once, with the same.
    State,
    /// Answered when no actor of the array is running below step `target`; see `pace`.
    Pace { array: ArrayId, run: u64, target: u64, limit: u64 },
}

/// One wave on each topic can be under way.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Topic {
    Define,
    Rest,
    State,
    Pace(ArrayId),
}

impl Question {
    pub(super) fn topic(&self) -> Topic {
        match self {
            Self::Define { .. } | Self::Sync(_) | Self::Standing | Self::End => Topic::Define,
            Self::Quiet { .. } | Self::Explain => Topic::Rest,
            Self::State => Topic::State,
            Self::Pace { array, .. } => Topic::Pace(*array),
        }
    }
}

/// Goes down the tree, and gets no answer.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Every driver's collective call has ended.
    Release(Verdict),
    /// In this run, the array's actors pause at this step.
    Pause {
        array: ArrayId,
        run: u64,
        step: u64,
    },
    /// The limit on how far ahead of this array actors may run has risen.
    Raise {
        array: ArrayId,
        limit: u64,
    },
    /// Nobody is held back for this array, or for any, until the next run.
    Lift {
        array: Option<ArrayId>,
        run: u64,
    },
    /// The code of the mode in which each rank's cores are to work together.
    Spread(u32),
    Stop,
}

/// The answers of a subtree. Each question uses some of the fields.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(super) members: u64,
    pub(super) sent: u64,
    pub(super) received: u64,
    /// Actors in their time loops, those of them that are held back, and actors that are paused.
    pub(super) running: u64,
    pub(super) held: u64,
    pub(super) paused: u64,
    /// Workers that a timer or something outside will wake.
    pub(super) expecting: u64,
    /// Drivers that wait for quiescence.
    pub(super) settling: u64,
    /// Actors that a balancer may move, and changes that wait for the sync.
    pub(super) movable: u64,
    pub(super) requests: u64,
    /// The nanoseconds of work on all workers, and on the busiest.
    pub(super) busy: u64,
    pub(super) busiest: u64,
    pub(super) standings: BTreeMap<ArrayId, Standing>,
    /// The lowest step of a running actor.
    pub(super) floor: Option<u64>,
    pub(super) findings: Findings,
    pub(super) counters: Counters,
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.members += other.members;
        self.sent = self.sent.wrapping_add(other.sent);
        self.received = self.received.wrapping_add(other.received);
        self.running += other.running;
        self.held += other.held;
        self.paused += other.paused;
        self.expecting += other.expecting;
        self.settling += other.settling;
        self.movable += other.movable;
        self.requests += other.requests;
        self.busy = self.busy.saturating_add(other.busy);
        self.busiest = self.busiest.max(other.busiest);
        other
            .standings
            .into_iter()
            .for_each(|(array, more)| self.standings.entry(array).or_default().add(more));
        self.floor = self.floor.into_iter().chain(other.floor).min();
        self.findings.merge(other.findings);
        self.counters.add(other.counters);
    }
}

struct Wave {
    question: Question,
    /// Children that have not answered.
    owed: usize,
    tally: Tally,
    /// Children that counted members.
    branches: Vec<WorkerId>,
    /// Whether the tally has this worker's own answer.
    answered: bool,
}

#[derive(Default)]
pub(super) struct Waves {
    open: RefCell<Vec<Wave>>,
    /// Whether a condition may have come true since the waves were last looked at.
    stirred: Cell<bool>,
}

impl Waves {
    #[inline]
    pub(super) fn stir(&self) {
        self.stirred.set(true);
    }

    pub(super) fn is_open(&self, topic: Topic) -> bool {
        self.open.borrow().iter().any(|wave| wave.question.topic() == topic)
    }
}

impl Worker {
    /// At the root, this begins a wave.
    pub(super) fn accept_question(&self, question: Question) -> Result<()> {
        for &child in &self.children {
            self.send_note(child, Lane::Control, Note::Question(question.clone()))?;
        }
        if let Question::Pace { array, target, limit, .. } = question {
            self.move_gate(&*self.shard(array)?, target, limit);
        }
        let (owed, tally) = (self.children.len(), Tally::default());
        let wave = Wave { question, owed, tally, branches: Vec::new(), answered: false };
        self.waves.open.borrow_mut().push(wave);
        self.waves.stir();
        Ok(())
    }

    pub(super) fn accept_answer(&self, from: WorkerId, topic: Topic, tally: Tally) -> Result<()> {
        let mut open = self.waves.open.borrow_mut();
        if let Some(wave) = open.iter_mut().find(|wave| wave.question.topic() == topic) {
            wave.owed -= 1;
            wave.branches.extend((tally.members > 0).then_some(from));
            wave.tally.add(tally);
        }
        self.waves.stir();
        Ok(())
    }

    /// At the root, this issues an order.
    pub(super) fn accept_order(&self, order: Order) -> Result<()> {
        for &child in &self.children {
            self.send_note(child, Lane::Control, Note::Order(order))?;
        }
        match order {
            Order::Release(verdict) => self.conductor.borrow_mut().release(verdict),
            Order::Pause { array, run, step } => self.pause_at(&*self.shard(array)?, run, step),
            Order::Spread(mode) => self.adopt(mode),
            Order::Raise { array, limit } => {
                let shard = self.shard(array)?;
                self.move_gate(&shard, shard.gate.target(), limit);
            }
            Order::Lift { array, run } => self.lift_gates(array, run),
            Order::Stop => self.stopped.set(true),
        }
        Ok(())
    }

    #[inline]
    pub(super) fn are_waves_still(&self) -> bool {
        !self.waves.stirred.get()
    }

    /// Answers what can be answered while there may still be work.
    #[inline]
    pub(super) fn advance_waves(&self) -> Result<()> {
        if self.waves.stirred.get() { self.advance_stirred() } else { Ok(()) }
    }

    #[inline(never)]
    fn advance_stirred(&self) -> Result<()> {
        while self.waves.stirred.replace(false) {
            for wave in self.waves.open.take() {
                self.advance(wave)?;
            }
        }
        Ok(())
    }

    fn advance(&self, mut wave: Wave) -> Result<()> {
        let own = match &wave.question {
            _ if wave.answered => None,
            Question::Define { call, label, what } => self.answer_define(*call, label, what)?,
            Question::Pace { array, run, .. } => self.answer_pace(&*self.shard(*array)?, *run),
            Question::Sync(session) => self.answer_session(session)?,
            Question::Standing => Some(self.answer_standing()),
            Question::End => {
                self.drop_actors()?;
                Some(Tally::default())
            }
            Question::State => Some(Tally { findings: self.findings(), ..Tally::default() }),
            Question::Quiet { .. } | Question::Explain => None,
        };
        if let Some(own) = own {
            wave.tally.add(own);
            wave.answered = true;
        }
        if wave.answered && wave.owed == 0 {
            return self.finish(wave);
        }
        self.waves.open.borrow_mut().push(wave);
        Ok(())
    }

    /// Answers the wave that waits for rest, if it can. The own answer comes last, so it is the freshest.
    #[inline]
    pub(super) fn answer_at_rest(&self) -> Result<bool> {
        let is_due = |wave: &Wave| match wave.question {
            Question::Quiet { patient } => wave.owed == 0 && !(patient && self.is_expecting()),
            Question::Explain => wave.owed == 0,
            _ => false,
        };
        let Some(due) = self.waves.open.borrow().iter().position(is_due) else { return Ok(false) };
        let mut wave = self.waves.open.borrow_mut().remove(due);
        wave.tally.add(match wave.question {
            Question::Explain => Tally { findings: self.findings(), ..Tally::default() },
            _ => self.answer_quiet(),
        });
        self.finish(wave).map(|()| true)
    }

    fn finish(&self, Wave { question, tally, mut branches, .. }: Wave) -> Result<()> {
        if let Question::Define { what, .. } = &question {
            branches.sort_unstable();
            self.count_members(what, tally.members, branches)?;
        }
        if let Some(parent) = self.parent {
            let answer = Note::Answer { from: self.id, topic: question.topic(), tally };
            return self.send_note(parent, Lane::Control, answer);
        }
        match question {
            Question::Define { .. } => self.release_drivers(Flow::Continue, tally.counters),
            Question::Sync(_) => {
                self.conductor.borrow_mut().count_again();
                Ok(())
            }
            Question::Standing => self.level(&tally),
            Question::End => self.accept_order(Order::Stop),
            Question::Quiet { .. } => self.judge_quiet(&tally),
            Question::Explain => Err(tally.findings.deadlock()),
            Question::State => {
                crate::host::say(&tally.findings.state("the job"));
                Ok(())
            }
            Question::Pace { array, run, .. } => self.next_pace(array, run, tally.floor),
        }
    }
}
