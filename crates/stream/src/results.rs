//! What the driver learns when the streams have ended.

use crate::form::unfit;
use crate::plan::foreign_handle;
use crate::{Channel, Group, Plan};
use imbrex_core::wire::Parcel;
use imbrex_runtime::{Error, Message, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

/// Names what a stage returns; see [`Results::of`].
pub struct Output<R> {
    group: Group,
    result: PhantomData<fn() -> R>,
}

impl<R> fmt::Debug for Output<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output").field("group", &self.group).finish_non_exhaustive()
    }
}

impl<R> Output<R> {
    pub(crate) fn new(group: Group) -> Self {
        Self { group, result: PhantomData }
    }
}

impl<R> Clone for Output<R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R> Copy for Output<R> {}

/// What went through a channel, as far as this program has its ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// Elements that producers sent, the dropped ones included.
    pub sent: u64,
    /// Elements that consumers took. Each takes its own copy of a broadcast.
    pub received: u64,
    /// Elements that sampling dropped.
    pub dropped: u64,
    /// Batches that carried the rest.
    pub batches: u64,
    /// Their size.
    pub bytes: u64,
    /// How long producers waited for room or in `close`, added up.
    pub waited: Duration,
}

impl Totals {
    fn add(&mut self, other: Self) {
        self.sent += other.sent;
        self.received += other.received;
        self.dropped += other.dropped;
        self.batches += other.batches;
        self.bytes += other.bytes;
        self.waited += other.waited;
    }
}

/// One worker's account of itself.
#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) stages: Vec<StageReport>,
    /// By channel.
    pub(crate) totals: Vec<Totals>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StageReport {
    pub(crate) group: usize,
    /// What it returned, or else what it waits for.
    pub(crate) result: Result<Parcel, Vec<String>>,
    pub(crate) busy: Duration,
}

/// What the stages returned, and what it cost.
#[derive(Debug)]
pub struct Results {
    /// By group and member.
    stages: Vec<Vec<(Parcel, Duration)>>,
    totals: Vec<Totals>,
}

impl Results {
    /// Fails if a stage has not ended, since nothing is left that could wake it.
    pub(crate) fn new(plan: &Plan, reports: Vec<Report>) -> Result<Self> {
        let mut stages = vec![Vec::new(); plan.groups.len()];
        let mut totals = vec![Totals::default(); plan.channels.len()];
        let mut stuck = BTreeMap::<_, usize>::new();
        for report in reports {
            totals.iter_mut().zip(report.totals).for_each(|(all, more)| all.add(more));
            for StageReport { group, result, busy } in report.stages {
                match result {
                    Ok(value) => stages[group].push((value, busy)),
                    Err(waits) => *stuck.entry((group, waits)).or_default() += 1,
                }
            }
        }
        if stuck.is_empty() {
            return Ok(Self { stages, totals });
        }
        let line = |((group, waits), count): ((usize, Vec<String>), usize)| {
            let foreign = "a future from outside imbrex, which needs `stage.outside(…)` around it";
            let what = if waits.is_empty() { foreign.into() } else { waits.join(", or ") };
            let plural = if count == 1 { "" } else { "s" };
            format!(
                "\n  {count} member{plural} of \"{}\" waiting for {what}",
                plan.groups[group].name
            )
        };
        let lines: String = stuck.into_iter().map(line).collect();
        Err(Error::new(format!("deadlock: no stage can go on and no element is on its way{lines}")))
    }

    /// What each member of a stage returned, in order.
    pub fn of<R: Message>(&self, output: Output<R>) -> Result<Vec<R>> {
        let members = self.stages.get(output.group.0).ok_or_else(foreign_handle)?;
        members.iter().map(|(value, _)| value.clone().open(0).map_err(unfit::<R>)).collect()
    }

    /// What went through a channel.
    pub fn totals<F, C>(&self, channel: Channel<F, C>) -> Totals {
        self.totals.get(channel.number).copied().unwrap_or_default()
    }

    /// How long each member of a group ran its stage, without the time that it waited.
    pub fn busy(&self, group: Group) -> Vec<Duration> {
        self.stages.get(group.0).into_iter().flatten().map(|(_, busy)| *busy).collect()
    }
}
