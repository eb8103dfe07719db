//! Writes a trace as Chrome trace JSON, which Perfetto opens. `docs/formats.md` gives the format.
//!
//! Each record becomes one event, in the track's own order, so a reader gets the track back.
//! Three things follow from how Perfetto reads such a file:
//!
//! - Numbers of processes and threads start above 0, and no two are the same.
//! - An arrow binds to the slice that began last on its thread. So arrivals and team work lie on
//!   threads of their own, where they neither catch arrows nor break the nesting of tasks.
//! - An arrow has one end. It goes to the first task that takes the message; later takes are
//!   metadata, which viewers pass over.

use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::lane::Lane;
use crate::{Actor, Job, MessageId, Record, Residents, Stage, Track, Traffic};

/// The version of the file format that [`Writer`] writes.
pub const VERSION: u32 = 1;

/// How much text is gathered before it is written.
const CHUNK: usize = 1 << 16;

/// Appends its parts to a buffer.
macro_rules! put {
    ($text:expr, $($part:expr),+) => {{ $(Part::put($part, $text);)+ }};
}

/// Writes one trace file, a track at a time. It buffers, so `out` need not.
#[derive(Debug)]
pub struct Writer<W: Write> {
    out: W,
    text: Vec<u8>,
    /// The rank of the last track.
    rank: Option<u32>,
    /// The thread of each of that rank's cores that has done team work.
    cores: FxHashMap<u32, u64>,
    /// That rank's GPU streams, by device and stream.
    lanes: FxHashMap<(u32, u32), Lane>,
    next_thread: u64,
}

#[derive(Serialize)]
struct JobHeader<'a> {
    version: u32,
    job: &'a Job,
}

#[derive(Serialize)]
struct TrackHeader<'a> {
    rank: u32,
    worker: u32,
    core: u32,
    cores: u32,
    clock_error: u64,
    ended: u64,
    full_at: Option<u64>,
    records: usize,
    names: &'a [String],
    arrays: &'a [Residents],
    traffic: &'a [Traffic],
}

/// What is looked up while one track is written.
struct Context {
    worker: u32,
    process: u64,
    thread: u64,
    /// The track's names and its arrays' names, escaped and without quotes.
    names: Vec<String>,
    arrays: Vec<String>,
    /// When each task began and ended.
    tasks: FxHashMap<u32, (u64, u64)>,
    /// The messages whose arrow has its end.
    taken: FxHashSet<MessageId>,
}

impl<W: Write> Writer<W> {
    /// Begins the file with the job's description.
    pub fn new(out: W, job: &Job) -> io::Result<Self> {
        let mut text = Vec::with_capacity(2 * CHUNK);
        put!(&mut text, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n");
        put!(&mut text, r#"{"ph":"M","name":"imbrex_job","pid":1,"tid":1,"args":"#);
        serde_json::to_writer(&mut text, &JobHeader { version: VERSION, job })?;
        put!(&mut text, "}");
        let next_thread = u64::from(job.ranks) + 2;
        let (cores, lanes) = Default::default();
        let mut writer = Self { out, text, rank: None, cores, lanes, next_thread };
        writer.drain()?;
        Ok(writer)
    }

    /// Adds one worker's track. Call it once for each worker, in order of worker.
    pub fn track(&mut self, track: &Track) -> io::Result<()> {
        let mut cx = Context::new(track, self.next_thread)?;
        self.next_thread += 2;
        self.header(track, &cx)?;
        for (position, record) in track.records.iter().enumerate() {
            self.record(position, *record, &mut cx);
            if self.text.len() >= CHUNK {
                self.drain()?;
            }
        }
        self.drain()
    }

    /// Ends the file, flushes it and hands `out` back.
    pub fn finish(mut self) -> io::Result<W> {
        put!(&mut self.text, "\n]}\n");
        self.drain()?;
        self.out.flush()?;
        Ok(self.out)
    }

    fn drain(&mut self) -> io::Result<()> {
        let written = self.out.write_all(&self.text);
        self.text.clear();
        written
    }

    fn header(&mut self, track: &Track, cx: &Context) -> io::Result<()> {
        let text = &mut self.text;
        put!(text, Open("M", cx.process, cx.thread), r#","name":"imbrex_track","args":"#);
        let header = TrackHeader {
            rank: track.rank,
            worker: track.worker,
            core: track.core,
            cores: track.cores,
            clock_error: track.clock_error,
            ended: track.ended,
            full_at: track.full_at,
            records: track.records.len(),
            names: &track.names,
            arrays: &track.arrays,
            traffic: &track.traffic,
        };
        serde_json::to_writer(&mut *text, &header)?;
        put!(text, "}");
        if self.rank.replace(track.rank) != Some(track.rank) {
            self.cores.clear();
            self.lanes.clear();
            put!(text, Open("M", cx.process, cx.thread), r#","name":"process_name""#);
            put!(text, r#","args":{"name":"rank "#, track.rank, "\"}}");
        }
        for (thread, suffix) in [(cx.thread, ""), (cx.thread + 1, " mail")] {
            put!(text, Open("M", cx.process, thread), r#","name":"thread_name""#);
            put!(text, r#","args":{"name":"worker "#, track.worker, suffix, "\"}}");
        }
        Ok(())
    }

    fn record(&mut self, position: usize, record: Record, cx: &mut Context) {
        let text = &mut self.text;
        let (process, thread) = (cx.process, cx.thread);
        let open = |phase| Open(phase, process, thread);
        match record {
            Record::Task { task, begin, end, cause, name, actor, step } => {
                put!(text, open("X"), Lasts(begin, end), Named(cause.label(), cx.name(name)));
                put!(text, r#","args":{"task":"#, task, r#","n":"#, name);
                cx.actor(text, actor);
                if actor.is_some() || step != 0 {
                    put!(text, r#","step":"#, step);
                }
                put!(text, "}}");
            }
            Record::Send { task, at, number, to, via, bytes, priority } => {
                let message = MessageId { worker: cx.worker, number };
                // An arrow that left as its task ended would bind to the next slice.
                let last =
                    cx.tasks.get(&task).map(|&(begin, end)| end.saturating_sub(1).max(begin));
                let drawn = last.map_or(at, |last| at.min(last));
                put!(text, open("s"), At(drawn), Named("m", "message"), message);
                put!(text, r#","args":{"task":"#, task, r#","to":"#, to);
                put!(text, r#","via":""#, via.label(), "\"");
                if drawn != at {
                    put!(text, r#","later":"#, Micros(at - drawn));
                }
                if bytes != 0 {
                    put!(text, r#","bytes":"#, bytes);
                }
                if priority != 0 {
                    put!(text, r#","priority":"#, priority);
                }
                put!(text, "}}");
            }
            Record::Arrive { at, message } => {
                put!(text, Open("i", process, thread + 1), At(at), Named("m", "arrive"));
                put!(text, message, "}");
            }
            Record::Take { task, message } => {
                match cx.tasks.get(&task) {
                    Some(&(begin, _)) if cx.taken.insert(message) => {
                        put!(text, open("f"), At(begin), Named("m", "message"), r#","bp":"e""#);
                    }
                    _ => put!(text, open("M"), r#","name":"imbrex_take""#),
                }
                put!(text, message, r#","args":{"task":"#, task, "}}");
            }
            Record::Idle { begin, end } => {
                put!(text, open("X"), Lasts(begin, end), Named("idle", "idle"), "}");
            }
            Record::Team { task, core, begin, end } => {
                let thread = *self.cores.entry(core).or_insert_with(|| {
                    put!(text, Open("M", process, self.next_thread), r#","name":"thread_name""#);
                    put!(text, r#","args":{"name":"core "#, core, "\"}}");
                    self.next_thread += 1;
                    self.next_thread - 1
                });
                put!(text, Open("X", process, thread), Lasts(begin, end), Named("team", "team"));
                put!(text, r#","args":{"worker":"#, cx.worker, r#","task":"#, task);
                put!(text, r#","core":"#, core, "}}");
            }
            Record::Span { name, begin, end, actor } => {
                let id = Id(u64::from(cx.worker) << 32 ^ position as u64);
                put!(text, open("b"), Lasts(begin, end), Named("span", cx.name(name)), id);
                put!(text, r#","args":{"n":"#, name);
                cx.actor(text, actor);
                put!(text, "}}", open("e"), At(end), Named("span", cx.name(name)), id, "}");
            }
            Record::Layout { at, name } => {
                put!(text, open("i"), At(at), Named("layout", cx.name(name)));
                put!(text, r#","s":"p","args":{"n":"#, name, "}}");
            }
            Record::Move { at, actor, to, bytes } => {
                put!(text, open("i"), At(at), Named("move", "move"));
                put!(text, r#","args":{"to":"#, to, r#","bytes":"#, bytes);
                cx.actor(text, Some(actor));
                put!(text, "}}");
            }
            Record::Load { at, busy, actors } => {
                // A counter belongs to its process, so only its name tells workers apart.
                put!(text, open("C"), At(at), r#","cat":"load","name":"worker "#, cx.worker);
                put!(text, r#" load","args":{"busy_ns":"#, busy, r#","actors":"#, actors, "}}");
            }
            Record::Device { device, stream, stage, name, begin, end, requests, bytes } => {
                let lane = self.lanes.entry((device, stream)).or_insert_with(|| {
                    put!(text, Open("M", process, self.next_thread), r#","name":"thread_name""#);
                    put!(text, r#","args":{"name":"gpu "#, device, " stream ", stream, "\"}}");
                    self.next_thread += 1;
                    Lane::new(self.next_thread - 1)
                });
                let end = end.max(begin);
                let (from, to) = lane.fit(begin, end);
                let (title, stage) = match stage {
                    Stage::Kernel => (cx.name(name), stage.label()),
                    Stage::CopyIn | Stage::CopyOut => (stage.label(), stage.label()),
                };
                put!(text, Open("X", process, lane.thread), Lasts(from, to), Named("gpu", title));
                put!(text, r#","args":{"worker":"#, cx.worker, r#","device":"#, device);
                put!(text, r#","stream":"#, stream, r#","stage":""#, stage, r#"","n":"#, name);
                put!(text, r#","kernel":""#, cx.name(name), r#"","requests":"#, requests);
                put!(text, r#","bytes":"#, bytes);
                if (from, to) != (begin, end) {
                    put!(text, r#","begin_ns":"#, begin, r#","end_ns":"#, end);
                }
                put!(text, "}}");
            }
        }
    }
}

impl Context {
    fn new(track: &Track, thread: u64) -> io::Result<Self> {
        let escape = |name: &String| {
            serde_json::to_string(name).map(|quoted| quoted[1..quoted.len() - 1].to_owned())
        };
        let tasks = track.records.iter().filter_map(|record| match *record {
            Record::Task { task, begin, end, .. } => Some((task, (begin, end))),
            _ => None,
        });
        Ok(Self {
            worker: track.worker,
            process: u64::from(track.rank) + 1,
            thread,
            names: track.names.iter().map(escape).collect::<Result<_, _>>()?,
            arrays: track.arrays.iter().map(|a| escape(&a.name)).collect::<Result<_, _>>()?,
            tasks: tasks.collect(),
            taken: FxHashSet::default(),
        })
    }

    fn name(&self, position: u32) -> &str {
        self.names.get(position as usize).map_or("?", String::as_str)
    }

    fn actor(&self, text: &mut Vec<u8>, actor: Option<Actor>) {
        let Some(actor) = actor else { return };
        let array = self.arrays.get(actor.array as usize).map_or("?", String::as_str);
        put!(text, r#","array":"#, actor.array, r#","actor":""#, array);
        for (axis, coordinate) in actor.coordinates().enumerate() {
            put!(text, if axis == 0 { "[" } else { ", " }, coordinate);
        }
        put!(text, "]\"");
    }
}

/// A piece of an event's text. This is several times as fast as `write!`.
trait Part {
    fn put(self, text: &mut Vec<u8>);
}

impl Part for &str {
    fn put(self, text: &mut Vec<u8>) {
        text.extend_from_slice(self.as_bytes());
    }
}

macro_rules! integer_parts {
    ($($integer:ty),+) => {$(
        impl Part for $integer {
            fn put(self, text: &mut Vec<u8>) {
                itoa::Buffer::new().format(self).put(text);
            }
        }
    )+};
}
integer_parts!(u32, u64, i64);

/// Begins an event with its phase, process and thread.
struct Open(&'static str, u64, u64);

impl Part for Open {
    fn put(self, text: &mut Vec<u8>) {
        put!(text, ",\n{\"ph\":\"", self.0, r#"","pid":"#, self.1, r#","tid":"#, self.2);
    }
}

/// A category and a name, both escaped.
struct Named<'a>(&'a str, &'a str);

impl Part for Named<'_> {
    fn put(self, text: &mut Vec<u8>) {
        put!(text, r#","cat":""#, self.0, r#"","name":""#, self.1, "\"");
    }
}

/// Nanoseconds, as the format's microseconds with every digit kept.
struct Micros(u64);

impl Part for Micros {
    fn put(self, text: &mut Vec<u8>) {
        (self.0 / 1000).put(text);
        let digit = |place: u64| b'0' + (self.0 / place % 10) as u8;
        if !self.0.is_multiple_of(1000) {
            text.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
        }
    }
}

struct At(u64);

impl Part for At {
    fn put(self, text: &mut Vec<u8>) {
        put!(text, r#","ts":"#, Micros(self.0));
    }
}

struct Lasts(u64, u64);

impl Part for Lasts {
    fn put(self, text: &mut Vec<u8>) {
        put!(text, At(self.0), r#","dur":"#, Micros(self.1.saturating_sub(self.0)));
    }
}

/// An id in hexadecimal text, which tools that hold numbers as doubles leave whole.
#[derive(Clone, Copy)]
struct Id(u64);

impl Part for Id {
    fn put(self, text: &mut Vec<u8>) {
        put!(text, r#","id":"0x"#);
        let places = (0..=self.0.max(1).ilog2() / 4).rev();
        text.extend(places.map(|place| b"0123456789abcdef"[(self.0 >> (4 * place) & 15) as usize]));
        put!(text, "\"");
    }
}

impl Part for MessageId {
    fn put(self, text: &mut Vec<u8>) {
        Id(u64::from(self.worker) << 32 | u64::from(self.number)).put(text);
    }
}
