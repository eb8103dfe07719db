//! The timeline's data, of bounded size: short slices merge into blocks, and cores into groups.

use std::cmp::Reverse;

use imbrex_trace::{Actor, Cause, Chore, Record, Stage};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{actor_label, cores_label};
use crate::analysis::{Analysis, Spent, Stretches, share};
use crate::units;

/// The most cores or threads that get lanes of their own.
const SOURCES: usize = 64;
/// The most lanes that nested slices may open, for one thread and for all.
const DEPTH: usize = 12;
const LANES: usize = 128;
/// The most GPU streams that get lanes of their own, and the lanes that more of them share.
const STREAMS: usize = 40;
const DEVICES: usize = 16;
/// The slices that all lanes share. Merging leaves at most twice as many.
const SLICES: usize = 30_000;
const ARROWS: usize = 8000;
const MARKS: usize = 200;

/// Times count from the beginning of the trace, and texts are positions in `texts`.
#[derive(Default, Serialize)]
pub(super) struct Timeline {
    lanes: Vec<Lane>,
    /// Messages: the lane and time of sending, then of landing.
    arrows: Vec<(usize, u64, usize, u64)>,
    /// Changes of layout: the time and the name.
    marks: Vec<(u64, usize)>,
    texts: Vec<String>,
    /// What was merged or left out.
    #[serde(skip)]
    pub(super) note: String,
}

#[derive(Serialize)]
struct Lane {
    label: String,
    blocks: Vec<Block>,
}

/// Beginning, length, style, name, detail, the number of slices, and the percentage that they fill.
/// A group's blocks stand for 0 slices.
type Block = (u64, u64, usize, usize, usize, u64, u8);

#[derive(Clone, Copy)]
struct Slice<'a> {
    begin: u64,
    end: u64,
    /// The name of a colour in the style sheet.
    style: &'static str,
    name: &'a str,
    /// A track, and an actor that it names.
    actor: Option<(usize, Actor)>,
    step: Option<u64>,
    /// A GPU batch's requests and bytes.
    batch: Option<(u32, u64)>,
}

impl<'a> Slice<'a> {
    fn new(begin: u64, end: u64, style: &'static str, name: &'a str) -> Self {
        Self { begin, end, style, name, actor: None, step: None, batch: None }
    }

    fn length(&self) -> u64 {
        self.end - self.begin
    }
}

struct Builder<'a> {
    analysis: &'a Analysis<'a>,
    timeline: Timeline,
    positions: FxHashMap<String, usize>,
    merged: bool,
}

pub(super) fn build(analysis: &Analysis) -> Timeline {
    let (timeline, positions) = Default::default();
    let mut builder = Builder { analysis, timeline, positions, merged: false };
    match analysis.trace.job {
        Some(_) => {
            builder.own();
            builder.gpu();
        }
        None => builder.foreign(),
    }
    if builder.merged {
        builder.timeline.note += "Short slices are merged into blocks; Perfetto shows each one.";
    }
    builder.timeline
}

impl<'a> Builder<'a> {
    fn own(&mut self) {
        let Analysis { cores, path, graph, .. } = self.analysis;
        let legs = path.legs.iter().map(|leg| {
            let (task, style) = (self.task(leg.task), leg.spent.label());
            let name = if leg.spent == Spent::Compute { task.name } else { style };
            Slice { begin: leg.begin, end: leg.end, style, name, ..task }
        });
        let mut rows = vec![("critical path".to_owned(), legs.collect::<Vec<_>>())];
        self.marks();
        if cores.len() > SOURCES {
            self.lanes(rows, SLICES / 10);
            let group = self.group_size(cores.len(), "cores");
            for cores in cores.chunks(group) {
                self.group(cores_label(cores), cores.iter().map(|core| &core.busy));
            }
            return;
        }
        let mut lane_of = vec![None; graph.workers.len()];
        for core in cores {
            let helped = core.helped.iter();
            let mut slices: Vec<_> =
                helped.map(|&(begin, end)| Slice::new(begin, end, "team", "team work")).collect();
            let mut spans = Vec::new();
            if let Some(track) = core.owner {
                let first = graph.tasks.partition_point(|task| task.track < track);
                let tasks =
                    (first..graph.tasks.len()).take_while(|&at| graph.tasks[at].track == track);
                slices.extend(
                    tasks
                        .filter(|&at| graph.tasks[at].cause != Cause::Relay)
                        .map(|at| self.task(at)),
                );
                spans = stack(self.spans(track), (LANES / cores.len() - 1).min(4));
                lane_of[track] = Some(rows.len());
            }
            rows.push((cores_label(std::slice::from_ref(core)), slices));
            rows.extend(spans.into_iter().map(|row| (String::new(), row)));
        }
        self.lanes(rows, SLICES);
        self.arrows(&lane_of);
    }

    fn gpu(&mut self) {
        let gpu = &self.analysis.gpu;
        if gpu.streams.len() > STREAMS {
            let devices = Vec::from_iter(&gpu.busy);
            for devices in devices.chunks(devices.len().div_ceil(DEVICES)) {
                let (rank, device) = devices[0].0;
                let more = if devices.len() > 1 { " …" } else { "" };
                let busy = devices.iter().map(|device| device.1);
                self.group(format!("rank {rank} · gpu {device}{more}"), busy);
            }
            self.timeline.note += "A GPU lane stands for all the streams of one device or more. ";
            return;
        }
        let rows = gpu.streams.iter().map(|((rank, device, stream), works)| {
            let slices = works.iter().map(|work| {
                let (style, name) = match work.stage {
                    Stage::CopyIn => ("upload", work.stage.label()),
                    Stage::Kernel => ("kernel", work.kernel),
                    Stage::CopyOut => ("download", work.stage.label()),
                };
                let batch = Some((work.requests, work.bytes));
                Slice { batch, ..Slice::new(work.begin, work.end, style, name) }
            });
            (format!("rank {rank} · gpu {device} · stream {stream}"), slices.collect())
        });
        self.lanes(rows.collect(), SLICES / 3);
    }

    fn foreign(&mut self) {
        let foreign = &self.analysis.trace.foreign;
        let threads = &foreign.threads;
        if threads.len() > SOURCES {
            let group = self.group_size(threads.len(), "threads");
            for threads in threads.chunks(group) {
                let stretches =
                    threads.iter().map(|t| t.slices.iter().map(|s| (s.0, s.1)).collect());
                let busy: Vec<_> = stretches.map(Stretches::union).collect();
                self.group(format!("{} …", units::name(&threads[0].label)), busy.iter());
            }
            return;
        }
        let mut rows = Vec::new();
        for thread in threads {
            let slices = thread.slices.iter().map(|&(begin, end, name)| {
                let style = ["compute", "call", "team", "span", "transit"][name as usize % 5];
                Slice::new(begin, end, style, &foreign.names[name as usize])
            });
            let mut label = units::name(&thread.label);
            let stacked = stack(slices.collect(), (LANES / threads.len()).min(DEPTH));
            rows.extend(stacked.into_iter().map(|row| (std::mem::take(&mut label), row)));
        }
        self.lanes(rows, SLICES);
    }

    fn name(&self, track: usize, name: u32) -> &'a str {
        self.analysis.trace.tracks[track].names.get(name as usize).map_or("?", String::as_str)
    }

    fn task(&self, task: usize) -> Slice<'a> {
        let task = &self.analysis.graph.tasks[task];
        let style = match task.cause {
            Cause::Step => "compute",
            Cause::Call | Cause::Relay | Cause::Timer => "call",
            Cause::Driver | Cause::Collective => "driver",
        };
        Slice {
            actor: task.actor.map(|actor| (task.track, actor)),
            step: (task.cause == Cause::Step).then_some(task.step),
            ..Slice::new(task.begin, task.end, style, self.name(task.track, task.name))
        }
    }

    fn spans(&self, track: usize) -> Vec<Slice<'a>> {
        let spans = self.analysis.trace.tracks[track].records.iter().filter_map(|record| {
            let Record::Span { name, begin, end, actor } = *record else { return None };
            let (actor, name) = (actor.map(|actor| (track, actor)), self.name(track, name));
            let is_chore = actor.is_none() && Chore::ALL.iter().any(|chore| chore.label() == name);
            let style = if is_chore { Spent::Sync.label() } else { "span" };
            Some(Slice { actor, ..Slice::new(begin, end, style, name) })
        });
        spans.collect()
    }

    fn marks(&mut self) {
        for (position, track) in self.analysis.trace.tracks.iter().enumerate() {
            for record in &track.records {
                if let Record::Layout { at, name } = *record
                    && self.timeline.marks.len() < MARKS
                {
                    let name = units::name(self.name(position, name));
                    let text = self.text(format!("rank {} moves to layout {name}", track.rank));
                    self.timeline.marks.push((at - self.analysis.graph.begin, text));
                }
            }
        }
    }

    fn arrows(&mut self, lane_of: &[Option<usize>]) {
        let graph = &self.analysis.graph;
        let arrows = graph.messages.iter().filter(|message| message.remote).filter_map(|message| {
            let (sent, landed) = (message.sent - graph.begin, message.landed? - graph.begin);
            Some((lane_of[message.from]?, sent, lane_of[message.to?]?, landed))
        });
        let stride = arrows.clone().count().div_ceil(ARROWS).max(1);
        self.timeline.arrows = arrows.step_by(stride).collect();
        if !self.timeline.arrows.is_empty() {
            let which = if stride > 1 { format!("one in {stride} of the") } else { "the".into() };
            self.timeline.note += &format!("Close up, lines show {which} messages between ranks. ");
        }
    }

    fn text(&mut self, text: String) -> usize {
        *self.positions.entry(text).or_insert_with_key(|text| {
            self.timeline.texts.push(text.clone());
            self.timeline.texts.len() - 1
        })
    }

    /// Adds a lane for each row. What a short row leaves of the `budget` goes to the longer ones.
    fn lanes(&mut self, rows: Vec<(String, Vec<Slice>)>, mut budget: usize) {
        let mut sizes: Vec<_> = rows.iter().map(|row| row.1.len()).collect();
        sizes.sort();
        let mut most = usize::MAX;
        for (position, &size) in sizes.iter().enumerate() {
            let fair = budget / (sizes.len() - position);
            if size > fair {
                most = fair.max(1);
                break;
            }
            budget -= size;
        }
        for (label, mut slices) in rows {
            slices.sort_by_key(|slice| slice.begin);
            let first = slices.first().map_or(0, |slice| slice.begin);
            let blocks = if slices.len() <= most {
                slices.chunks(1).map(|one| self.block(one)).collect()
            } else {
                self.merged = true;
                // Of the slices that begin in one cell, only the last can be longer than the cell.
                let cell = (slices[slices.len() - 1].begin - first) / most as u64 + 1;
                let cells =
                    slices.chunk_by(|a, b| (a.begin - first) / cell == (b.begin - first) / cell);
                let parts = cells.flat_map(|run| {
                    let long = usize::from(run[run.len() - 1].length() >= cell);
                    <[_; 2]>::from(run.split_at(run.len() - long))
                });
                parts.filter(|run| !run.is_empty()).map(|run| self.block(run)).collect()
            };
            self.timeline.lanes.push(Lane { label, blocks });
        }
    }

    /// One block for a run of slices. It takes the style that fills most of it.
    fn block(&mut self, run: &[Slice]) -> Block {
        let mut styles = Vec::<(&Slice, f64)>::new();
        for slice in run {
            match styles.iter_mut().find(|(other, _)| other.style == slice.style) {
                Some((_, filled)) => *filled += slice.length() as f64,
                None => styles.push((slice, slice.length() as f64)),
            }
        }
        let main = styles.iter().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(&run[0], |most| most.0);
        let begin = run[0].begin;
        let length = run.iter().map(|slice| slice.end - begin).max().unwrap_or(0);
        let filled = share(styles.iter().map(|style| style.1).sum(), length as f64);
        let mut detail = Vec::new();
        if run.len() == 1 {
            detail
                .extend(main.actor.map(|(track, actor)| actor_label(self.analysis, track, actor)));
            detail.extend(main.step.map(|step| format!("step {step}")));
            detail.extend(main.batch.map(|(requests, bytes)| {
                let requests = units::count(requests.into(), "request");
                match bytes {
                    0 => requests,
                    _ => format!("{requests}, {}", units::bytes(bytes as f64)),
                }
            }));
        }
        (
            begin - self.analysis.graph.begin,
            length,
            self.text(main.style.into()),
            self.text(units::name(main.name)),
            self.text(detail.join(" ")),
            run.len() as u64,
            (100.0 * filled).round() as u8,
        )
    }

    fn group_size(&mut self, sources: usize, noun: &str) -> usize {
        let group = sources.div_ceil(SOURCES);
        self.timeline.note +=
            &format!("Each lane is {group} {noun}, stronger where more of them computed. ");
        group
    }

    /// Adds one lane for several cores, with the share of them that computed in each bin.
    fn group<'b>(&mut self, label: String, members: impl Iterator<Item = &'b Stretches> + Clone) {
        let (begin, end) = (self.analysis.graph.begin, self.analysis.graph.end);
        let width = (end - begin) / (SLICES / SOURCES) as u64 + 1;
        let (style, blank) = (self.text("compute".into()), self.text(String::new()));
        let bins = (0..(end - begin).div_ceil(width)).filter_map(|bin| {
            let from = begin + bin * width;
            let to = from.saturating_add(width).min(end);
            let busy = members.clone().map(|busy| busy.within(from, to) as f64).sum();
            let filled = share(busy, (to - from) as f64 * members.clone().count() as f64);
            (busy > 0.0).then_some((
                from - begin,
                to - from,
                style,
                blank,
                blank,
                0,
                (100.0 * filled).round() as u8,
            ))
        });
        self.timeline.lanes.push(Lane { label, blocks: bins.collect() });
    }
}

/// Lays slices in rows, each in the first where it fits. The last of `depth` rows takes the rest.
fn stack(mut slices: Vec<Slice>, depth: usize) -> Vec<Vec<Slice>> {
    slices.sort_by_key(|slice| (slice.begin, Reverse(slice.end)));
    let mut rows = Vec::<Vec<Slice>>::new();
    for slice in slices {
        let free = rows.iter().position(|row| row[row.len() - 1].end <= slice.begin);
        match rows.get_mut(free.unwrap_or(depth - 1)) {
            Some(row) => row.push(slice),
            None => rows.push(vec![slice]),
        }
    }
    rows
}
