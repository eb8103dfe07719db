//! Gathers the slices of a Chrome trace that another tool wrote.

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::{Event, Trace};
use crate::units::count;

/// Threads and their slices.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Foreign {
    /// The threads that have slices, in order of appearance.
    pub(crate) threads: Vec<Thread>,
    /// The texts that slices name by position.
    pub(crate) names: Vec<String>,
    by_name: FxHashMap<String, u32>,
    by_thread: FxHashMap<(String, String), usize>,
    processes: FxHashMap<String, String>,
    latest: u64,
}

/// One thread of a foreign trace.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Thread {
    /// Its process's name and its own.
    pub(crate) label: String,
    /// The beginning, end and name of each slice.
    pub(crate) slices: Vec<(u64, u64, u32)>,
    process: String,
    /// The beginning and name of each slice that has not ended.
    open: Vec<(u64, u32)>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

impl Foreign {
    /// Takes in one event, or gives `None` if it makes no sense. Other kinds of event are passed over.
    pub(super) fn event(&mut self, event: &Event) -> Option<()> {
        match (event.ph, &*event.name) {
            ('X', name) => {
                let ((begin, end), name) = (event.stretch()?, self.name(name));
                self.thread(event).slices.push((begin, end, name));
                self.latest = self.latest.max(end);
            }
            ('B', name) => {
                let open = (event.at()?, self.name(name));
                self.thread(event).open.push(open);
                self.latest = self.latest.max(open.0);
            }
            ('E', _) => {
                let (end, thread) = (event.at()?, self.thread(event));
                let (begin, name) = thread.open.pop()?;
                thread.slices.push((begin, end.max(begin), name));
                self.latest = self.latest.max(end);
            }
            ('M', "thread_name") => self.thread(event).label = event.args::<Named>()?.name,
            ('M', "process_name") => {
                self.processes.insert(event.process().into(), event.args::<Named>()?.name);
            }
            _ => {}
        }
        Some(())
    }

    fn name(&mut self, name: &str) -> u32 {
        self.by_name.get(name).copied().unwrap_or_else(|| {
            self.by_name.insert(name.into(), self.names.len() as u32);
            self.names.push(name.into());
            self.names.len() as u32 - 1
        })
    }

    fn thread(&mut self, event: &Event) -> &mut Thread {
        let key = (event.process().to_owned(), event.thread().to_owned());
        let position = *self.by_thread.entry(key).or_insert_with_key(|(process, thread)| {
            let (process, label) = (process.clone(), format!("thread {thread}"));
            self.threads.push(Thread { process, label, ..Thread::default() });
            self.threads.len() - 1
        });
        &mut self.threads[position]
    }

    pub(super) fn finish(mut self, trace: &mut Trace) {
        for thread in &mut self.threads {
            let unended = thread.open.drain(..).map(|(begin, name)| (begin, self.latest, name));
            thread.slices.extend(unended);
            let process = self.processes.get(&thread.process).unwrap_or(&thread.process);
            thread.label = format!("{process} · {}", thread.label);
        }
        self.threads.retain(|thread| !thread.slices.is_empty());
        let slices = self.threads.iter().map(|thread| thread.slices.len() as u64).sum();
        trace.warnings.push(format!(
            "This Chrome trace was not written by imbrex, so the report has only a timeline of \
             its {}. For messages, overlap and advice, run an imbrex program with \
             IMBREX_TRACE=trace.json.",
            count(slices, "slice")
        ));
        trace.foreign = self;
    }
}
