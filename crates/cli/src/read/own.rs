//! Turns the events that imbrex wrote back into a job and its tracks.

use std::borrow::Cow;

use imbrex_trace::{
    Actor, Cause, Job, MessageId, Record, Residents, Stage, Track, Traffic, VERSION, Via,
};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Number;
use serde_json::value::RawValue;

use super::event::nanos;
use super::{Event, Trace};
use crate::units::{count, number};

/// The largest team that a header may declare.
const TEAM_LIMIT: u32 = 4096;

pub(super) struct Own {
    job: Job,
    /// Each track, with the number of records that its header promises.
    tracks: Vec<(Track, u64)>,
    /// Positions in `tracks`.
    by_thread: FxHashMap<u64, usize>,
    by_worker: FxHashMap<u32, usize>,
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

#[derive(Deserialize)]
struct JobHeader {
    job: Job,
}

#[derive(Deserialize)]
struct TrackHeader {
    rank: u32,
    worker: u32,
    core: u32,
    cores: u32,
    clock_error: u64,
    ended: u64,
    full_at: Option<u64>,
    records: u64,
    names: Vec<String>,
    arrays: Vec<Residents>,
    traffic: Vec<Traffic>,
}

/// The `args` of any record. A tool that holds numbers as doubles may have rounded the 64-bit ones.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Args<'a> {
    task: Option<u32>,
    n: Option<u32>,
    array: Option<u32>,
    #[serde(borrow)]
    actor: Cow<'a, str>,
    step: Option<Number>,
    to: Option<u32>,
    via: &'a str,
    later: Option<&'a RawValue>,
    bytes: u64,
    priority: Option<Number>,
    worker: Option<u32>,
    core: Option<u32>,
    busy_ns: Option<u64>,
    actors: Option<u64>,
    device: Option<u32>,
    stream: Option<u32>,
    stage: &'a str,
    requests: Option<u32>,
    begin_ns: Option<u64>,
    end_ns: Option<u64>,
}

impl Own {
    /// Begins with the job's header, or says why the file cannot be read.
    pub(super) fn new(event: &Event) -> Result<Self, String> {
        let damaged = "its job header is damaged. Copy the file again, or rerun the job";
        let Versioned { version } = event.args().ok_or(damaged)?;
        if version > u64::from(VERSION) {
            return Err(format!(
                "the trace has format version {version}, and this imbrex reads up to {VERSION}. \
                 Use the imbrex command of the release that wrote it, or a newer one"
            ));
        }
        let JobHeader { job } = event.args().ok_or(damaged)?;
        let (by_thread, by_worker) = Default::default();
        Ok(Self { job, tracks: Vec::new(), by_thread, by_worker })
    }

    /// Takes in one event, or gives `None` if it makes no sense.
    pub(super) fn event(&mut self, event: &Event) -> Option<()> {
        match (event.ph, &*event.name) {
            ('M', "imbrex_track") => self.header(event),
            ('M', "process_name" | "thread_name") | ('e', _) => Some(()),
            _ => {
                let args: Args = event.args()?;
                let track = match args.worker {
                    Some(worker) => self.by_worker.get(&worker),
                    None => self.by_thread.get(&event.thread().parse().ok()?),
                };
                self.tracks[*track?].0.records.push(record(event, &args)?);
                Some(())
            }
        }
    }

    fn header(&mut self, event: &Event) -> Option<()> {
        let header: TrackHeader = event.args()?;
        let TrackHeader { rank, worker, core, cores, clock_error, ended, full_at, .. } = header;
        let TrackHeader { records: promised, names, arrays, traffic, .. } = header;
        let thread: u64 = event.thread().parse().ok()?;
        let mail = thread.checked_add(1)?;
        core.checked_add(cores.max(1))?;
        if cores > TEAM_LIMIT || self.by_worker.contains_key(&worker) {
            return None;
        }
        self.by_worker.insert(worker, self.tracks.len());
        self.by_thread.extend([thread, mail].map(|thread| (thread, self.tracks.len())));
        let track = Track { rank, worker, core, cores, clock_error, ended, ..Track::default() };
        self.tracks.push((Track { names, arrays, traffic, full_at, ..track }, promised));
        Some(())
    }

    pub(super) fn finish(mut self, trace: &mut Trace) {
        self.tracks.sort_by_key(|(track, _)| track.worker);
        for (track, promised) in self.tracks {
            if (track.records.len() as u64) < promised {
                trace.partial.insert(track.worker);
            }
            trace.tracks.push(track);
        }
        let workers = u64::from(self.job.workers);
        let absent = workers.saturating_sub(trace.tracks.len() as u64);
        if absent > 0 || !trace.partial.is_empty() {
            trace.damaged = true;
            trace.warnings.push(format!(
                "Of {}, the file lacks {} wholly and {} in part. Every figure covers only what \
                 is there.",
                count(workers, "worker"),
                number(absent),
                number(trace.partial.len() as u64)
            ));
        }
        trace.job = Some(self.job);
    }
}

fn record(event: &Event, args: &Args) -> Option<Record> {
    let message =
        || event.id().map(|id| MessageId { worker: (id >> 32) as u32, number: id as u32 });
    let actor = match args.array {
        Some(array) => Some(Actor::from_label(array, &args.actor)?),
        None => None,
    };
    let rounded = |number: &Number| number.as_f64().unwrap_or_default();
    Some(match (event.ph, &*event.cat) {
        ('X', "idle") => event.stretch().map(|(begin, end)| Record::Idle { begin, end })?,
        ('X', "team") => {
            let (begin, end) = event.stretch()?;
            Record::Team { task: args.task?, core: args.core?, begin, end }
        }
        ('X', "gpu") => {
            let recorded = args.begin_ns.zip(args.end_ns).or_else(|| event.stretch());
            let (begin, end) = recorded.filter(|(begin, end)| begin <= end)?;
            Record::Device {
                device: args.device?,
                stream: args.stream?,
                stage: Stage::ALL.into_iter().find(|stage| stage.label() == args.stage)?,
                name: args.n?,
                begin,
                end,
                requests: args.requests?,
                bytes: args.bytes,
            }
        }
        ('X', label) => {
            let (begin, end) = event.stretch()?;
            let cause = Cause::ALL.into_iter().find(|cause| cause.label() == label)?;
            let step = args.step.as_ref().map_or(0, |n| n.as_u64().unwrap_or(rounded(n) as u64));
            Record::Task { task: args.task?, begin, end, cause, name: args.n?, actor, step }
        }
        ('s', _) => Record::Send {
            task: args.task?,
            at: event.at()?.checked_add(nanos(args.later.map_or("0", RawValue::get))?)?,
            number: message()?.number,
            to: args.to?,
            via: Via::ALL.into_iter().find(|via| via.label() == args.via)?,
            bytes: args.bytes,
            priority: args.priority.as_ref().map_or(0, |n| n.as_i64().unwrap_or(rounded(n) as i64)),
        },
        ('f' | 'M', _) => Record::Take { task: args.task?, message: message()? },
        ('i', "layout") => Record::Layout { at: event.at()?, name: args.n? },
        ('i', "move") => {
            Record::Move { at: event.at()?, actor: actor?, to: args.to?, bytes: args.bytes }
        }
        ('C', "load") => {
            Record::Load { at: event.at()?, busy: args.busy_ns?, actors: args.actors? }
        }
        ('i', _) => Record::Arrive { at: event.at()?, message: message()? },
        ('b', _) => {
            let (begin, end) = event.stretch()?;
            Record::Span { name: args.n?, begin, end, actor }
        }
        _ => return None,
    })
}
