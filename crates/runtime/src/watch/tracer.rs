//! One worker's records, and the memory of which message lies where.
//!
//! Messages have no room for a trace's ids, which would cost every untraced run. So an id is
//! *parked* under the spot where its message is put, and is *in hand* while the message is taken in
//! or its handler begins.

use crate::array::{ArrayId, Ordinal};
use crate::roster::WorkerId;
use crate::step::WaitKey;
use imbrex_core::{Priority, Rank};
use imbrex_trace::{Actor, Cause, MessageId, Record, Track, Traffic, Via};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, VecDeque};

/// Where a message waits on a worker.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Spot {
    Tray { array: ArrayId, route: u32, place: u32 },
    Frame(u32),
    Inbox { array: ArrayId, ordinal: Ordinal, key: WaitKey },
    Timer(u64),
}

struct Open {
    task: u32,
    begin: u64,
    cause: Cause,
    name: u32,
    actor: Option<Actor>,
    step: u64,
}

#[derive(Default)]
pub(crate) struct Tracer {
    worker: WorkerId,
    limit: usize,
    records: Vec<Record>,
    full_at: Option<u64>,
    names: FxHashMap<Box<str>, u32>,
    /// The positions of the runtime's own names, by address, which is quicker to hash.
    fixed_names: FxHashMap<(usize, usize), u32>,
    traffic: BTreeMap<Rank, Traffic>,
    tasks: u32,
    /// When the last task ended.
    free_since: u64,
    messages: u32,
    /// Tasks that have begun and not ended, innermost last.
    open: Vec<Open>,
    pub(crate) in_hand: Option<MessageId>,
    /// The message that started the current run.
    pub(crate) start: Option<MessageId>,
    /// The first message at each spot, and those behind it.
    parked: FxHashMap<Spot, (MessageId, VecDeque<MessageId>)>,
    /// What came for the driver while it waited.
    for_driver: Vec<MessageId>,
}

impl Tracer {
    pub(crate) fn new(worker: WorkerId, limit: usize) -> Self {
        Self { worker, limit, ..Self::default() }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.full_at.is_some() || self.limit == 0
    }

    /// The time, if there is room to record what happens now. Once there is not, that lasts.
    pub(crate) fn has_room(&mut self, now: impl FnOnce() -> u64) -> Option<u64> {
        if self.is_full() {
            return None;
        }
        let now = now();
        let held = self.records.len() + self.for_driver.len();
        if held.max(self.names.len()) >= self.limit {
            (self.full_at, self.in_hand) = (Some(now), None);
            while !self.open.is_empty() {
                self.end(now);
            }
            self.parked = FxHashMap::default();
            return None;
        }
        Some(now)
    }

    pub(crate) fn push(&mut self, record: Record) {
        self.records.push(record);
    }

    pub(crate) fn name(&mut self, name: &str) -> u32 {
        self.names.get(name).copied().unwrap_or_else(|| {
            let position = self.names.len() as u32;
            self.names.insert(name.into(), position);
            position
        })
    }

    pub(crate) fn begin(
        &mut self,
        begin: u64,
        cause: Cause,
        name: &'static str,
        (actor, step): (Option<Actor>, u64),
    ) {
        let address = (name.as_ptr().addr(), name.len());
        let name = self.fixed_names.get(&address).copied().unwrap_or_else(|| {
            let position = self.name(name);
            self.fixed_names.insert(address, position);
            position
        });
        self.open.push(Open { task: self.tasks, begin, cause, name, actor, step });
        self.tasks += 1;
        if matches!(cause, Cause::Driver | Cause::Collective) {
            std::mem::take(&mut self.for_driver).into_iter().for_each(|id| self.take(Some(id)));
        }
    }

    /// The innermost open task.
    pub(crate) fn task(&self) -> Option<u32> {
        self.open.last().map(|open| open.task)
    }

    pub(crate) fn end(&mut self, end: u64) {
        if let Some(Open { task, begin, cause, name, actor, step }) = self.open.pop() {
            self.free_since = end;
            self.push(Record::Task { task, begin, end, cause, name, actor, step });
        }
    }

    /// Records a message. One sent outside any task passes on the message in hand.
    pub(crate) fn send(
        &mut self,
        at: u64,
        to: WorkerId,
        via: Via,
        bytes: u64,
        Priority(priority): Priority,
    ) -> MessageId {
        let relayed = self.open.is_empty();
        if relayed {
            self.begin(at, Cause::Relay, "relay", (None, 0));
            self.take(self.in_hand);
        }
        let (task, number) = (self.task().unwrap_or_default(), self.messages);
        self.messages += 1;
        self.push(Record::Send { task, at, number, to, via, bytes, priority });
        if relayed {
            self.end(at);
        }
        MessageId { worker: self.worker, number }
    }

    /// Counts a message to another rank, whether or not there is room to record it.
    pub(crate) fn count(&mut self, rank: Rank, bytes: u64) {
        let traffic = self.traffic.entry(rank).or_insert(Traffic { rank, ..Traffic::default() });
        traffic.messages += 1;
        traffic.bytes += bytes;
    }

    pub(crate) fn park(&mut self, spot: Spot, id: Option<MessageId>) {
        let Some(id) = id else { return };
        match self.parked.entry(spot) {
            Entry::Occupied(mut known) => known.get_mut().1.push_back(id),
            Entry::Vacant(new) => _ = new.insert((id, VecDeque::new())),
        }
    }

    pub(crate) fn unpark(&mut self, spot: Spot) -> Option<MessageId> {
        let Entry::Occupied(mut known) = self.parked.entry(spot) else { return None };
        Some(match known.get_mut().1.pop_front() {
            Some(next) => std::mem::replace(&mut known.get_mut().0, next),
            None => known.remove().0,
        })
    }

    /// The open task needs `message`. With none open, the driver will.
    pub(crate) fn take(&mut self, message: Option<MessageId>) {
        match (self.task(), message) {
            (Some(task), Some(message)) => self.push(Record::Take { task, message }),
            (None, Some(message)) => self.for_driver.push(message),
            (_, None) => {}
        }
    }

    pub(crate) fn idle(&mut self, begin: u64, end: u64) {
        match self.records.last_mut() {
            Some(Record::Idle { end: until, .. }) => *until = end,
            _ => self.push(Record::Idle { begin: begin.max(self.free_since), end }),
        }
    }

    /// Fills in what was recorded.
    pub(crate) fn finish(mut self, track: Track) -> Track {
        while !self.open.is_empty() {
            self.end(track.ended);
        }
        let mut names = vec![String::new(); self.names.len()];
        self.names.into_iter().for_each(|(name, position)| names[position as usize] = name.into());
        let traffic = self.traffic.into_values().collect();
        Track { names, traffic, records: self.records, full_at: self.full_at, ..track }
    }
}
