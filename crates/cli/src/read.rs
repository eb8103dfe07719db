//! Reads a trace file an event at a time, and keeps all that is whole in it.

mod event;
mod foreign;
mod own;
#[cfg(test)]
mod tests;

use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use imbrex_trace::{Job, Track};
use rustc_hash::FxHashSet;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::console::Failure;
use crate::units::{count, number};
use event::Event;
pub(crate) use foreign::Foreign;
use own::Own;

/// The most events that are read. Those after them are left out, with a warning.
const EVENT_LIMIT: u64 = 50_000_000;

const RECORD_ONE: &str = "Record one by running the program with IMBREX_TRACE=trace.json";

/// All that could be read from a file.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Trace {
    /// The job, unless another tool wrote the file.
    pub(crate) job: Option<Job>,
    /// The workers that the file reaches, in order of worker.
    pub(crate) tracks: Vec<Track>,
    /// The workers whose tracks lack records that their headers promise.
    pub(crate) partial: FxHashSet<u32>,
    /// The slices, if another tool wrote the file.
    pub(crate) foreign: Foreign,
    /// Whether the file stopped early or had events that could not be read.
    pub(crate) damaged: bool,
    /// What the user should know about the file.
    pub(crate) warnings: Vec<String>,
}

/// Reads the trace at `path`.
pub(crate) fn open(path: &Path) -> Result<Trace, Failure> {
    let fail = |why: String| Failure::Input(format!("{}: {why}", path.display()));
    if path.is_dir() {
        return Err(fail("this is a directory. Name the file that IMBREX_TRACE wrote".into()));
    }
    let file = File::open(path).map_err(|error| {
        fail(format!("cannot open it: {error}. Name the file that IMBREX_TRACE wrote"))
    })?;
    parse(file, EVENT_LIMIT).map_err(fail)
}

fn parse(input: impl Read, limit: u64) -> Result<Trace, String> {
    let unreadable = |error: &dyn fmt::Display| format!("cannot read it: {error}");
    let mut input = BufReader::with_capacity(1 << 16, input);
    match input.fill_buf().map_err(|error| unreadable(&error))? {
        [] => {
            return Err("the file is empty. A trace is written when its job ends, so let the \
                          job finish, and check that the disk has room"
                .into());
        }
        [0x1f, 0x8b, ..] => return Err("the file is compressed. Unpack it with gunzip".into()),
        _ => {}
    }
    let text = DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(input);
    let mut json = serde_json::Deserializer::from_reader(BufReader::with_capacity(1 << 16, text));
    let mut sink = Sink { limit, ..Sink::default() };
    let stopped = (&mut sink).deserialize(&mut json).and_then(|()| json.end()).err();
    match (sink.refusal.take(), stopped) {
        (Some(refusal), _) => Err(refusal),
        (_, Some(error)) if error.is_io() => Err(unreadable(&error)),
        (_, stopped) if sink.understood > 0 => Ok(sink.finish(stopped)),
        (_, Some(error)) if error.is_eof() => Err("the file is cut off before its first event. \
            Copy it again, or rerun the job with room on the disk"
            .into()),
        (_, Some(error)) if error.is_syntax() => Err(format!(
            "this is not a trace, as it is not JSON (line {}, column {}). {RECORD_ONE}",
            error.line(),
            error.column()
        )),
        _ => Err(format!("this is not a trace, as it holds no trace events. {RECORD_ONE}")),
    }
}

/// Takes the events as the parser meets them, so they outlive an error further on.
#[derive(Default)]
struct Sink {
    own: Option<Own>,
    foreign: Foreign,
    limit: u64,
    understood: u64,
    skipped: u64,
    /// Why nothing in the file can be used.
    refusal: Option<String>,
}

impl Sink {
    fn full(&self) -> bool {
        self.understood + self.skipped >= self.limit
    }

    fn event(&mut self, text: &str) {
        let understood =
            serde_json::from_str::<Event>(text).ok().and_then(|event| match &mut self.own {
                Some(own) => own.event(&event),
                None if event.name == "imbrex_job" => {
                    self.own = Own::new(&event).map_err(|why| self.refusal = Some(why)).ok();
                    self.skipped += std::mem::take(&mut self.understood);
                    Some(())
                }
                None => self.foreign.event(&event),
            });
        *if understood.is_some() { &mut self.understood } else { &mut self.skipped } += 1;
    }

    fn finish(self, stopped: Option<serde_json::Error>) -> Trace {
        let mut warnings = Vec::new();
        if let Some(error) = stopped {
            let (line, whole) = (error.line(), count(self.understood, "whole event"));
            warnings.push(if error.is_data() && self.full() {
                format!(
                    "Only the first {} events are read. Trace a shorter run, or lower \
                     IMBREX_TRACE_LIMIT.",
                    number(self.limit)
                )
            } else {
                let fault = if error.is_eof() { "cut off" } else { "damaged or cut off" };
                format!(
                    "The file is {fault} at line {line}; the report shows the {whole} before \
                     that. For the rest, copy it again or rerun the job."
                )
            });
        }
        if self.skipped > 0 {
            warnings.push(format!("Left out {} that made no sense.", count(self.skipped, "event")));
        }
        let mut trace = Trace { damaged: !warnings.is_empty(), warnings, ..Trace::default() };
        match self.own {
            Some(own) => own.finish(&mut trace),
            None => self.foreign.finish(&mut trace),
        }
        trace
    }
}

/// A file is a list of events, or an object that has one under `traceEvents`.
impl<'de> DeserializeSeed<'de> for &mut Sink {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Sink {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("trace events")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == "traceEvents" {
                map.next_value_seed(&mut *self)?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut events: A) -> Result<(), A::Error> {
        while let Some(event) = events.next_element::<Box<RawValue>>()? {
            if self.full() || self.refusal.is_some() {
                return Err(de::Error::custom("stopped"));
            }
            self.event(event.get());
        }
        Ok(())
    }
}
