//! Totals that are always kept.

use crate::worker::{Count, Definition, Goal};
use crate::{Result, Runtime, Site};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// What a worker, or a whole job, has done since it started.
///
/// Messages are those that cross ranks, the runtime's own included.
///
/// See [`Runtime`](crate::Runtime) for an example.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counters {
    /// Calls handled. A run of [`call_each`](crate::Cx::call_each) counts once.
    pub calls: u64,
    /// Steps that have ended.
    pub steps: u64,
    /// Messages sent to other ranks.
    pub messages: u64,
    /// Their encoded size.
    pub bytes: u64,
    /// Packets that carried them: fewer where messages are aggregated, and more where they are cut
    /// into chunks. A rank's packets are counted by its first worker.
    pub packets: u64,
    /// Actors moved to another worker.
    pub migrations: u64,
    /// Time spent with nothing to run.
    pub idle: Duration,
}

impl Counters {
    pub(crate) fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.steps += other.steps;
        self.messages += other.messages;
        self.bytes += other.bytes;
        self.packets += other.packets;
        self.migrations += other.migrations;
        self.idle += other.idle;
    }
}

/// One worker's running totals.
#[derive(Default)]
pub(crate) struct Meters {
    pub(crate) calls: Count,
    pub(crate) steps: Count,
    pub(crate) messages: Count,
    pub(crate) bytes: Count,
    pub(crate) migrations: Count,
    pub(crate) idle_nanos: Count,
}

impl Meters {
    pub(crate) fn read(&self, packets: u64) -> Counters {
        Counters {
            calls: self.calls.get(),
            steps: self.steps.get(),
            messages: self.messages.get(),
            bytes: self.bytes.get(),
            packets,
            migrations: self.migrations.get(),
            idle: Duration::from_nanos(self.idle_nanos.get()),
        }
    }
}

impl Site {
    /// What this actor's worker has done so far.
    pub fn counters(&self) -> Counters {
        self.host().counters()
    }
}

impl Runtime<'_> {
    /// What all workers have done so far. *Collective*.
    pub fn counters(&self) -> Result<Counters> {
        self.collective("`counters`".into(), Goal::Define(Definition::Count))?;
        Ok(self.host().verdict().counters)
    }
}
