//! Where the scheduler meets counters, traces and logs.
//!
//! With no trace and no subscriber to logs, each of these hooks is one test of a field.

use super::execute::Entry;
use super::post::Waybill;
use super::{Element, Mail, Worker};
use crate::watch::{Spot, Tracer};
use crate::{Counters, Error, Result};
use imbrex_core::wire::Parcel;
use imbrex_core::{Priority, Rank, Time};
use imbrex_team::{Seat, Work};
use imbrex_trace::{Cause, MessageId, Record, Residents, Track, Via};
use std::cell::RefCell;

/// Where frames are labelled, each ends with its message's id, or with this.
const UNRECORDED: MessageId = MessageId { worker: u32::MAX, number: u32::MAX };

impl Element {
    pub(super) fn tray_spot(&self, route: u32, place: u32) -> Spot {
        Spot::Tray { array: self.site.shard.id, route, place }
    }
}

impl Worker {
    /// Calls `record` with the time, if there is a trace with room in it.
    #[inline(always)]
    pub(crate) fn trace<R>(&self, record: impl FnOnce(&mut Tracer, u64) -> R) -> Option<R> {
        self.with_time(self.tracer.as_ref()?, record)
    }

    #[cold]
    #[inline(never)]
    fn with_time<R>(
        &self,
        tracer: &RefCell<Tracer>,
        record: impl FnOnce(&mut Tracer, u64) -> R,
    ) -> Option<R> {
        let tracer = &mut *tracer.borrow_mut();
        tracer.has_room(|| self.ports.now().0).map(|now| record(tracer, now))
    }

    /// Like `trace`, for what needs no time.
    #[inline(always)]
    pub(crate) fn trace_cause<R>(&self, note: impl FnOnce(&mut Tracer) -> R) -> Option<R> {
        #[cold]
        #[inline(never)]
        fn call<R>(tracer: &RefCell<Tracer>, note: impl FnOnce(&mut Tracer) -> R) -> Option<R> {
            let tracer = &mut *tracer.borrow_mut();
            (!tracer.is_full()).then(|| note(tracer))
        }
        call(self.tracer.as_ref()?, note)
    }

    /// The id of the message that is being taken in.
    #[inline]
    pub(super) fn in_hand(&self) -> Option<MessageId> {
        self.trace_cause(|tracer| tracer.in_hand).flatten()
    }

    /// Records a message that stays on this worker.
    #[inline(always)]
    pub(super) fn trace_local(&self, via: Via, priority: Priority) -> Option<MessageId> {
        self.trace(|tracer, now| tracer.send(now, self.id, via, 0, priority))
    }

    /// Wraps mail for a worker of this rank in its id.
    #[cold]
    pub(super) fn label_mail(&self, waybill: Waybill, mail: Mail) -> Mail {
        match self.trace_send(waybill, 0) {
            Some(id) => Mail::Traced(id, Box::new(mail)),
            None => mail,
        }
    }

    fn trace_send(&self, waybill: Waybill, bytes: u64) -> Option<MessageId> {
        let via = waybill.via?;
        self.trace(|tracer, now| tracer.send(now, waybill.to, via, bytes, waybill.priority()))
    }

    /// Whether frames end with an id. Under the simulator they always do, since a frame's size
    /// decides when it arrives, and a seed must give one order with a trace and without.
    #[inline(always)]
    pub(super) fn labels_frames(&self) -> bool {
        self.watched && (self.tracer.is_some() || self.charter.simulated)
    }

    /// Ends a frame with its id, if frames are labelled.
    #[cold]
    pub(super) fn label_frame(&self, waybill: Waybill, rank: Rank, parcel: &mut Parcel) {
        if !self.labels_frames() {
            return;
        }
        let bytes = parcel.size() as u64;
        if let (Some(tracer), Some(_)) = (&self.tracer, waybill.via) {
            tracer.borrow_mut().count(rank, bytes);
        }
        let id = self.trace_send(waybill, bytes);
        let MessageId { worker, number } = id.unwrap_or(UNRECORDED);
        parcel.body.extend_from_slice([worker, number].map(u32::to_le_bytes).as_flattened());
    }

    /// Takes in a frame that ends with an id.
    #[cold]
    pub(super) fn accept_labelled(&self, mut parcel: Parcel) -> Result<()> {
        let Some((rest, label)) = parcel.body.split_last_chunk::<8>() else {
            return Err(Error::new("a message lacks its id; set IMBREX_TRACE on every rank"));
        };
        let label = u64::from_le_bytes(*label);
        let id = MessageId { worker: label as u32, number: (label >> 32) as u32 };
        parcel.body.truncate(rest.len());
        self.arriving(Some(id).filter(|&id| id != UNRECORDED), || self.open_frame(parcel))
    }

    /// Has `message` in hand while `accept` takes it in.
    pub(super) fn arriving(
        &self,
        message: Option<MessageId>,
        accept: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if let Some(message) = message {
            self.trace(|tracer, at| {
                tracer.push(Record::Arrive { at, message });
                tracer.in_hand = Some(message);
            });
        }
        let outcome = accept();
        self.trace_cause(|tracer| tracer.in_hand = None);
        outcome
    }

    /// Begins a task of `element`, which takes the message in hand.
    #[cold]
    pub(super) fn begin_task(&self, element: &Element, entry: Entry) {
        let site = &element.site;
        self.running.set(Some(element.key()));
        let cause = match entry {
            Entry::Call(_) | Entry::Reduced | Entry::Callback => Cause::Call,
            Entry::Step => Cause::Step,
            Entry::Timer => Cause::Timer,
        };
        self.trace(|tracer, now| {
            let message = tracer.in_hand.take();
            tracer.begin(now, cause, entry.name(element), (Some(site.traced()), element.step()));
            tracer.take(message);
        });
        if self.charter.logs {
            // An actor keeps its span, since making one costs many times as much as entering it.
            let make = || tracing::error_span!(target: "imbrex", "actor", actor = %site).into();
            let mut extras = element.extras();
            extras.log.get_or_insert_with(make).with_subscriber(|(id, logs)| logs.enter(id));
        }
    }

    #[cold]
    pub(super) fn end_task(&self, element: &Element) {
        self.running.set(None);
        self.ports.spend();
        self.end_stretch();
        if self.charter.logs
            && let Some(span) = &element.extras().log
        {
            span.with_subscriber(|(id, logs)| logs.exit(id));
        }
    }

    /// Begins a task that is no actor's.
    pub(crate) fn begin_stretch(&self, cause: Cause, name: &'static str) {
        self.trace(|tracer, now| tracer.begin(now, cause, name, (None, 0)));
    }

    /// Ends the innermost task.
    pub(crate) fn end_stretch(&self) {
        let Some(tracer) = &self.tracer else { return };
        let mut work = Vec::new();
        Seat::of(&self.team).take_work(&mut work);
        let task = tracer.borrow().task().unwrap_or_default();
        for Work { core, begin, end } in work {
            self.trace_cause(|tracer| tracer.push(Record::Team { task, core, begin, end }));
        }
        self.trace(Tracer::end);
    }

    /// Counts a wait. The host may not have read the clock at its end, so a trace does.
    #[inline]
    pub(crate) fn count_idle(&self, begin: Time, end: Time) {
        self.meters.idle_nanos.add(end.0.saturating_sub(begin.0) as i64);
        self.trace(|tracer, end| tracer.idle(begin.0, end));
    }

    pub(crate) fn counters(&self) -> Counters {
        self.meters.read(if self.is_leader() { self.ports.packets() } else { 0 })
    }

    /// All that was recorded, if the job is traced. The host fills in the cores.
    pub(super) fn take_track(&self) -> Option<Track> {
        let tracer = self.tracer.as_ref()?.take();
        let shards = self.shards.borrow();
        let arrays = shards.iter().map(|shard| Residents {
            name: shard.name.clone(),
            actors: shard.elements().len() as u64,
            steps: shard.kind.steps.is_some(),
        });
        let (rank, worker, ended) = (self.rank, self.id, self.ports.now().0);
        let arrays = arrays.collect();
        Some(tracer.finish(Track { rank, worker, cores: 1, ended, arrays, ..Track::default() }))
    }
}
