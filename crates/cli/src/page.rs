//! The report as one HTML page that needs nothing outside itself.
//!
//! Text and tables are written here, through [`Text`]. The plots' data goes in as JSON, which
//! `page/plots.js` draws on canvases.

mod gpu;
mod load;
mod timeline;
mod traffic;

use std::collections::BTreeSet;
use std::fmt::{self, Display, Write};

use imbrex_trace::Actor;
use serde_json::json;

use crate::analysis::{Analysis, Core, Spent, share};
use crate::units::{self, bytes, count, percent, time};
pub(crate) use gpu::table as gpu_table;

/// The most bars of core use, and the most actors listed in a table.
const BARS: usize = 64;
const ACTORS: usize = 8;

pub(crate) const NO_ADVICE: &str = "No advice: nothing in this trace calls for another setting.";

/// One headline figure.
pub(crate) struct Figure {
    pub(crate) name: &'static str,
    pub(crate) value: String,
    pub(crate) note: String,
}

/// Shows as plain text in HTML, whatever it holds.
pub(crate) struct Text<'a>(pub(crate) &'a str);

impl Display for Text<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|letter| match letter {
            '&' | '<' | '>' | '"' | '\'' => write!(out, "&#{};", u32::from(letter)),
            _ => out.write_char(letter),
        })
    }
}

pub(crate) fn title(analysis: &Analysis) -> String {
    analysis.trace.job.as_ref().map_or("Chrome trace".into(), |job| units::name(&job.program))
}

/// How the job was set up, a phrase for each setting.
pub(crate) fn setting(analysis: &Analysis) -> Vec<String> {
    let Some(job) = &analysis.trace.job else {
        return vec![count(analysis.trace.foreign.threads.len() as u64, "thread")];
    };
    let mut phrases = vec![
        count(job.ranks.into(), "rank"),
        count(job.workers.into(), "worker"),
        job.transport.clone(),
        format!("policy {}", job.policy),
        format!("spread {}", job.spread),
        count(job.comm_threads.into(), "communication thread"),
    ];
    phrases.retain(|phrase| phrase != analysis.basis());
    phrases.extend(job.link.iter().map(|link| format!("link {link}")));
    phrases.iter().map(|phrase| units::name(phrase)).collect()
}

pub(crate) fn headlines(analysis: &Analysis) -> Vec<Figure> {
    let figure = |name, value, note| Figure { name, value, note };
    let length = time(analysis.length());
    if analysis.trace.job.is_none() {
        return vec![figure("Length", length, "from the first slice to the last".into())];
    }
    let Analysis { path, overlap, .. } = analysis;
    let (achieved, meaning) = match overlap.achieved() {
        Some(achieved) => (percent(achieved), "of flight time spent computing"),
        None if analysis.messages == 0 => ("none".into(), "no messages between ranks to hide"),
        None => ("none".into(), "no flight was recorded at both ends"),
    };
    let most = Spent::ALL.into_iter().rev().max_by_key(|&spent| path.time(spent));
    let most = most.unwrap_or(Spent::Compute);
    let cores = count(analysis.cores.len() as u64, "core");
    let mut figures = vec![
        figure("Run time", length, count(analysis.graph.tasks.len() as u64, "task")),
        figure("Core use", percent(analysis.core_use()), format!("of {cores}")),
        figure("Overlap", achieved, meaning.into()),
        figure("Between ranks", bytes(analysis.bytes as f64), count(analysis.messages, "message")),
        figure("Critical path", percent(path.share(most)), format!("is {}", most.label())),
    ];
    figures.extend(load::headline(analysis));
    figures.extend(gpu::headline(analysis));
    figures
}

/// The whole page.
pub(crate) fn render(analysis: &Analysis) -> String {
    let mut page = Page { analysis, html: String::new() };
    page.write().expect("a string takes any text");
    page.html
}

/// Such as `u[2, 3]`.
fn actor_label(analysis: &Analysis, track: usize, actor: Actor) -> String {
    let array = analysis.trace.tracks[track].arrays.get(actor.array as usize);
    let index: Vec<_> = actor.coordinates().map(|coordinate| coordinate.to_string()).collect();
    format!("{}[{}]", units::name(array.map_or("?", |array| &array.name)), index.join(", "))
}

/// Lists the workers of `tracks`, or counts them if there are many.
fn workers_label(analysis: &Analysis, tracks: &BTreeSet<usize>) -> String {
    if tracks.len() > 4 {
        return count(tracks.len() as u64, "worker");
    }
    let workers = tracks.iter().map(|&track| analysis.trace.tracks[track].worker.to_string());
    Vec::from_iter(workers).join(", ")
}

/// Names one core, or a run of them.
fn cores_label(cores: &[Core]) -> String {
    match cores {
        [first, .., last] if first.rank != last.rank => {
            format!("ranks {}–{}", first.rank, last.rank)
        }
        [first, .., last] => format!("rank {} · cores {}–{}", first.rank, first.core, last.core),
        [core] => format!("rank {} · core {}", core.rank, core.core),
        [] => String::new(),
    }
}

struct Page<'a> {
    analysis: &'a Analysis<'a>,
    html: String,
}

impl Page<'_> {
    fn write(&mut self) -> fmt::Result {
        let analysis = self.analysis;
        let title = title(analysis);
        write!(
            self.html,
            "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; \
             style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n\
             <title>{0} · imbrex report</title>\n<style>\n{1}</style></head>\n<body><main>\n\
             <header><p class=\"over\">imbrex report</p><h1>{0}</h1>\n\
             <ul class=\"setting\"><li class=\"basis\">{2}</li>",
            Text(&title),
            include_str!("page/style.css"),
            analysis.basis()
        )?;
        for phrase in setting(analysis) {
            write!(self.html, "<li>{}</li>", Text(&phrase))?;
        }
        writeln!(self.html, "</ul></header>")?;
        self.summary()?;
        let timeline = timeline::build(analysis);
        self.timeline(&timeline.note)?;
        let mut data = json!({ "length": analysis.length(), "timeline": timeline });
        if analysis.trace.job.is_some() {
            data["injection"] = json!(traffic::injection(analysis));
            data["matrix"] = json!(traffic::matrix(analysis));
            data["load"] = json!(load::load(analysis));
            data["moves"] = json!(load::moves(analysis));
            self.gpu()?;
            self.injection()?;
            self.load()?;
            writeln!(self.html, "<div class=\"pair\">")?;
            self.overlap()?;
            self.path()?;
            self.cores()?;
            self.matrix()?;
            self.heaviest()?;
            self.migrations()?;
            writeln!(self.html, "</div>")?;
        }
        // In JSON a `<` can only be inside a string, and without one nothing can end the element.
        let data = data.to_string().replace('<', "\\u003c");
        writeln!(
            self.html,
            "</main><div id=\"tip\" hidden></div>\n\
             <script type=\"application/json\" id=\"data\">{data}</script>\n\
             <script>\n{}</script></body></html>",
            include_str!("page/plots.js")
        )
    }

    /// Opens a section. `about` is HTML.
    fn section(&mut self, heading: &str, about: &str) -> fmt::Result {
        let basis = self.analysis.basis();
        writeln!(
            self.html,
            "<section><h2>{heading} <small>{basis}</small></h2><p class=\"about\">{about}</p>"
        )
    }

    fn summary(&mut self) -> fmt::Result {
        let Self { analysis, html } = self;
        for warning in &analysis.trace.warnings {
            writeln!(html, "<p class=\"warning\">{}</p>", Text(warning))?;
        }
        write!(html, "<dl class=\"figures\">")?;
        for Figure { name, value, note } in headlines(analysis) {
            write!(html, "<div><dt>{name}</dt><dd><b>{value}</b>{note}</dd></div>")?;
        }
        writeln!(html, "</dl>")?;
        for advice in &analysis.advice {
            let (title, evidence) = (Text(&advice.title), Text(&advice.evidence));
            write!(html, "<article class=\"advice\"><h2>{title}</h2><p>{evidence}</p><p>")?;
            for (position, piece) in advice.fix.split('`').map(Text).enumerate() {
                match position % 2 {
                    0 => write!(html, "{piece}")?,
                    _ => write!(html, "<code>{piece}</code>")?,
                }
            }
            writeln!(html, "</p></article>")?;
        }
        if analysis.advice.is_empty() && analysis.trace.job.is_some() {
            writeln!(html, "<p class=\"advice fine\">{NO_ADVICE}</p>")?;
        }
        Ok(())
    }

    fn timeline(&mut self, note: &str) -> fmt::Result {
        let about =
            "Scroll over the lanes to zoom, drag to move, and point at anything to see what it is.";
        self.section("Timeline", &format!("{about} {note}"))?;
        writeln!(
            self.html,
            "<div class=\"tools\"><ul class=\"legend\" id=\"legend\"></ul><span id=\"range\"></span>\
             <button id=\"out\" aria-label=\"Zoom out\">−</button>\
             <button id=\"in\" aria-label=\"Zoom in\">+</button><button id=\"all\">Whole run</button></div>\n\
             <canvas id=\"timeline\" role=\"img\" aria-label=\"Timeline\"></canvas>\n\
             <noscript>The plots need JavaScript.</noscript></section>"
        )
    }

    fn injection(&mut self) -> fmt::Result {
        let about = "The rate at which all ranks sent bytes to other ranks. Tall bursts with gaps \
                     between them leave the link idle and then overload it; an even rate is easier \
                     to hide. It zooms with the timeline, and shows only recorded messages.";
        self.section("Bytes injected over time", about)?;
        self.plot("injection")
    }

    fn matrix(&mut self) -> fmt::Result {
        let about = "Bytes from each rank, down the side, to each rank, along the top. They are \
                     counted to the end of the run, even if the trace was full.";
        self.section("Rank to rank", about)?;
        self.plot("matrix")
    }

    fn plot(&mut self, id: &str) -> fmt::Result {
        match self.analysis.messages {
            0 => writeln!(self.html, "<p>No messages went between ranks.</p></section>"),
            _ => writeln!(
                self.html,
                "<canvas id=\"{id}\" role=\"img\" aria-label=\"{id}\"></canvas></section>"
            ),
        }
    }

    fn cores(&mut self) -> fmt::Result {
        let cores = &self.analysis.cores;
        let group = cores.len().div_ceil(BARS).max(1);
        let mut about =
            "The share of its recorded time that each core ran tasks or spread loops.".to_owned();
        if group > 1 {
            write!(about, " Each bar is the mean of {group} cores; point at it for their range.")?;
        }
        self.section("Use of each core", &about)?;
        write!(self.html, "<div class=\"bars\">")?;
        for cores in cores.chunks(group) {
            let used = || cores.iter().map(Core::used);
            let mean = used().sum::<f64>() / cores.len() as f64;
            let (least, most) = (used().fold(1.0, f64::min), used().fold(0.0, f64::max));
            let hint = match cores {
                [core] => {
                    format!("{} of {}", time(core.busy.length() as f64), time(core.recorded as f64))
                }
                _ => format!("{} to {}", percent(least), percent(most)),
            };
            let kind =
                if cores.iter().all(|core| core.owner.is_none()) { "team" } else { "compute" };
            writeln!(
                self.html,
                "<div title=\"{hint}\"><span>{}</span><div class=\"bar\"><i class=\"{kind}\" \
                 style=\"width:{:.2}%\"></i></div><b>{}</b></div>",
                cores_label(cores),
                100.0 * mean,
                percent(mean)
            )?;
        }
        writeln!(self.html, "</div></section>")
    }

    /// One bar of `parts`, each a style, a name and a time, with its legend.
    fn split(&mut self, parts: &[(&str, &str, f64)]) -> fmt::Result {
        let whole = parts.iter().map(|part| part.2).sum();
        write!(self.html, "<div class=\"bar split\">")?;
        for &(kind, _, part) in parts {
            write!(
                self.html,
                "<i class=\"{kind}\" style=\"width:{:.2}%\"></i>",
                100.0 * share(part, whole)
            )?;
        }
        write!(self.html, "</div><ul class=\"legend\">")?;
        for &(kind, name, part) in parts {
            let (share, part) = (percent(share(part, whole)), time(part));
            write!(self.html, "<li><i class=\"{kind}\"></i>{name} <b>{share}</b> {part}</li>")?;
        }
        writeln!(self.html, "</ul>")
    }

    fn overlap(&mut self) -> fmt::Result {
        let Analysis { overlap, trace, .. } = self.analysis;
        let about = "Of the time that messages from other ranks were on their way to a worker, the \
                     share that it spent computing, over all workers.";
        self.section("Overlap achieved", about)?;
        if overlap.achieved().is_none() {
            return writeln!(
                self.html,
                "<p>The trace holds no flight between ranks, so there was nothing to hide. \
                 <code>--json</code> then gives an overlap of 0.</p></section>"
            );
        }
        self.split(&[
            ("compute", "hidden", overlap.hidden),
            ("transit", "exposed", overlap.exposed()),
        ])?;
        let flight = overlap.flight.unwrap_or(0);
        let error = trace.tracks.iter().map(|track| track.clock_error).max().unwrap_or(0);
        write!(self.html, "<p>The median flight took {}.", time(flight as f64))?;
        if error > 0 {
            let doubt = if error > flight / 4 { ", which makes this figure rough" } else { "" };
            write!(self.html, " The ranks' clocks may differ by {}{doubt}.", time(error as f64))?;
        }
        writeln!(
            self.html,
            "</p><p class=\"about\">A busy worker takes its mail in late, which would pass for \
             hidden flight. So a message that found its worker busy is given the median flight of \
             those of like size that found theirs idle.</p></section>"
        )
    }

    fn path(&mut self) -> fmt::Result {
        let analysis = self.analysis;
        let Analysis { path, graph, .. } = analysis;
        let about = "The chain that set the run's length, from each task back to what it last waited \
                     for: a message, its actor's previous task, or its worker. Queueing is the time \
                     from then until it began.";
        self.section("Critical path", about)?;
        let shown = Spent::ALL
            .into_iter()
            .enumerate()
            .filter(|&(at, spent)| at < 3 || path.time(spent) > 0);
        let parts = shown.map(|(_, spent)| (spent.label(), spent.label(), path.time(spent) as f64));
        self.split(&parts.collect::<Vec<_>>())?;
        write!(
            self.html,
            "<table><tr><th>Actor</th><th>Workers</th><th>Compute</th><th>Of the path</th></tr>"
        )?;
        for (task, spent, tracks) in path.actors(graph).into_iter().take(ACTORS) {
            let task = &graph.tasks[task];
            let who = task.actor.map(|actor| actor_label(analysis, task.track, actor));
            writeln!(
                self.html,
                "<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>",
                Text(who.as_deref().unwrap_or(task.cause.label())),
                workers_label(analysis, &tracks),
                time(spent as f64),
                percent(share(spent as f64, path.length() as f64))
            )?;
        }
        writeln!(self.html, "</table></section>")
    }
}
