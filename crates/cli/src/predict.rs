//! `imbrex predict`.

mod agenda;
#[cfg(test)]
mod fuzz;
mod network;
mod phases;
mod plot;
mod ready;
mod replay;
mod script;
mod setting;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use imbrex_runtime::Policy;
use serde_json::json;

use crate::analysis::Gpu;
use crate::console::{self, Failure};
use crate::read::{self, Trace};
use crate::report;
use crate::units::{self, count, percent, time};
use phases::Phases;
use replay::Times;
use script::Script;
use setting::{Link, Setting, Topology};

/// A replay of the traced setting that is further than this share from the trace earns a warning.
const TOLERANCE: f64 = 0.1;
/// So does a transport that takes more nanoseconds than this by itself.
const SLOW_TRANSPORT: f64 = 100_000.0;

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub(crate) struct Flags {
    /// The file that IMBREX_TRACE wrote, best on a fast link. It may have 50 million events
    trace: PathBuf,
    /// As IMBREX_LINK: latency=50us,bandwidth=1GB/s,ranks-per-node=4, or none [default: as traced]
    #[arg(long, value_name = "SPEC")]
    link: Option<Link>,
    /// As IMBREX_POLICY: none, or any of remote-first,stagger,aggregate [default: as traced]
    #[arg(long)]
    policy: Option<Policy>,
    /// How nodes are joined: flat, torus:4x4 or mesh:8x2x2. The link is then one hop
    #[arg(long, value_name = "SHAPE", default_value = "flat")]
    topology: Topology,
    /// The nanoseconds that a small message costs its sender when `aggregate` does not bundle it
    #[arg(long, value_name = "NS", default_value_t = 100)]
    packet_cost: u32,
    /// Write a self-contained page, with a plot of time against link cost, to OUT
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
    /// Print the figures as one JSON object
    #[arg(long)]
    json: bool,
}

/// A trace, ready to be replayed.
struct Model<'a> {
    flags: &'a Flags,
    script: Script,
    phases: Phases,
    /// The requests that ran on a GPU, and the mean time for which each GPU was at work.
    offloaded: (u64, f64),
}

struct Prediction {
    program: String,
    traced_setting: Setting,
    setting: Setting,
    traced: Times,
    /// On the traced setting.
    replayed: Times,
    predicted: Times,
    /// The recorded moves, which every replay keeps.
    migrations: u64,
    warnings: Vec<String>,
}

pub(crate) fn run(flags: &Flags) -> Result<(), Failure> {
    if let Some(out) = &flags.html {
        report::check_output(&flags.trace, out)?;
    }
    let trace = read::open(&flags.trace)?;
    let program = trace.job.as_ref().map(|job| units::name(&job.program)).unwrap_or_default();
    let model = Model::new(flags, trace)?;
    let prediction = model.predict(program)?;
    prediction.warnings.iter().for_each(|warning| console::warn(warning));
    let html = flags.html.as_deref();
    if let Some(out) = html {
        report::write_page(out, &plot::render(&model, &prediction)?)?;
    }
    console::print(&if flags.json { prediction.figures(html) } else { prediction.summary(html) })
}

fn refuse(flags: &Flags, why: &str) -> Failure {
    Failure::Input(format!("{}: {why}", flags.trace.display()))
}

fn inconsistent(flags: &Flags) -> Failure {
    refuse(
        flags,
        "its tasks and messages do not fit together, so it cannot be replayed. Use the file as the \
         job wrote it, from a job that ended without an error",
    )
}

impl<'a> Model<'a> {
    fn new(flags: &'a Flags, trace: Trace) -> Result<Self, Failure> {
        let Some(job) = &trace.job else {
            let why = "another tool wrote this trace, so it does not say which task needs which \
                       message. Record one by running the program with IMBREX_TRACE=trace.json";
            return Err(refuse(flags, why));
        };
        if trace.damaged {
            let why = "the trace is cut off, damaged or longer than 50 million events, and a part \
                       of a run cannot predict the whole. Copy it again, or trace a shorter run; \
                       `imbrex report` shows what is there";
            return Err(refuse(flags, why));
        }
        if let Some(track) = trace.tracks.iter().find(|track| track.full_at.is_some()) {
            let why = format!(
                "worker {} stopped recording after {}, and a part of a run cannot predict the \
                 whole. Raise IMBREX_TRACE_LIMIT, or trace fewer steps",
                track.worker,
                count(track.records.len() as u64, "record")
            );
            return Err(refuse(flags, &why));
        }
        let unknown = |why: String| {
            let why = units::name(&why);
            refuse(flags, &format!("{why}. Use the imbrex command of the release that wrote it"))
        };
        let traced = Setting {
            link: job.link.as_deref().unwrap_or("none").parse().map_err(unknown)?,
            policy: job.policy.parse().map_err(unknown)?,
            topology: Topology::Flat,
        };
        let script = Script::new(&trace, traced).ok_or_else(|| inconsistent(flags))?;
        let clock_error = trace.tracks.iter().map(|track| track.clock_error).max().unwrap_or(0);
        let gpu = Gpu::new(&trace);
        let offloaded = (gpu.requests(), gpu.mean_busy());
        drop(trace);
        let phases = Phases::new(&script, clock_error);
        if script.actors == 0 {
            let why = "no actor ran in this trace, so there is nothing to predict. Trace a run \
                       that takes at least one step or call";
            return Err(refuse(flags, why));
        }
        Ok(Self { flags, script, phases, offloaded })
    }

    fn play(&self, setting: &Setting) -> Result<Times, Failure> {
        replay::play(&self.script, &self.phases, setting, self.flags.packet_cost.into())
            .ok_or_else(|| inconsistent(self.flags))
    }

    /// The setting that the flags ask for, and how many nodes the job has in it.
    fn setting(&self) -> Result<(Setting, u64), Failure> {
        let (flags, traced) = (self.flags, &self.script.traced);
        let link = flags.link.as_ref().unwrap_or(&traced.link).clone();
        let topology = flags.topology.clone();
        let last = self.script.ranks.iter().map(|&rank| link.node(rank)).max().unwrap_or(0);
        let nodes = u64::from(last) + 1;
        match topology.nodes() {
            Some(_) if link.is_free() => Err(Failure::Input(format!(
                "--topology {topology} needs the cost of one hop. Add a link, such as --link \
                 latency=1us,bandwidth=2GB/s"
            ))),
            Some(room) if last >= room => Err(Failure::Input(format!(
                "--topology {topology} has {}, but the job needs {nodes}. Give a larger shape, or \
                 raise ranks-per-node in --link",
                count(room.into(), "node")
            ))),
            _ => Ok((
                Setting { link, policy: flags.policy.unwrap_or(traced.policy), topology },
                nodes,
            )),
        }
    }

    fn predict(&self, program: String) -> Result<Prediction, Failure> {
        let ((setting, nodes), script) = (self.setting()?, &self.script);
        let traced = Times::traced(script, &self.phases);
        let (replayed, predicted) = (self.play(&script.traced)?, self.play(&setting)?);
        let mut warnings = Vec::new();
        if let (requests @ 1.., busy) = self.offloaded {
            warnings.push(format!(
                "The run gave {} to a GPU, which worked for {}. The replay assumes that they take \
                 no time and that the cores keep their traced share, so the prediction is too low \
                 wherever actors waited for the GPU. To predict the cores alone, trace with \
                 IMBREX_OFFLOAD=host.",
                count(requests, "request"),
                time(busy)
            ));
        }
        if (replayed.work - traced.work).abs() > TOLERANCE * traced.work {
            warnings.push(format!(
                "The replay of the traced run takes {}, but the run took {}. The prediction may be \
                 as far off. The usual causes are workers that shared cores, a slow real network, \
                 and waits for something outside the job.",
                time(replayed.work),
                time(traced.work)
            ));
        }
        if nodes == 1 && !setting.link.is_free() {
            warnings.push(
                "All ranks are on one node, so the link carries nothing. Trace with more ranks \
                 (IMBREX_RANKS or mpirun), or lower ranks-per-node."
                    .into(),
            );
        }
        if script.least_flight > SLOW_TRANSPORT && setting.link != script.traced.link {
            warnings.push(format!(
                "Messages took {} or more on the traced machine's own transport, and the link is \
                 added to that. To predict the link alone, trace on a faster or quieter machine.",
                time(script.least_flight)
            ));
        }
        let traced_setting = script.traced.clone();
        let migrations = script.moves.len() as u64;
        Ok(Prediction {
            program,
            traced_setting,
            setting,
            traced,
            replayed,
            predicted,
            migrations,
            warnings,
        })
    }
}

impl Prediction {
    /// The three headline figures, each with its name and a note.
    fn rows(&self) -> [(&'static str, &Times, String); 3] {
        let describe = |Setting { link, policy, topology }: &Setting| match topology {
            Topology::Flat => format!("link {link}, policy {policy}"),
            _ => format!("link {link}, policy {policy}, {topology}"),
        };
        let off = (self.replayed.work - self.traced.work) / self.traced.work.max(1.0);
        [
            ("Traced", &self.traced, describe(&self.traced_setting)),
            ("Replayed", &self.replayed, format!("the same, as a check: {} off", percent(off))),
            ("Predicted", &self.predicted, describe(&self.setting)),
        ]
    }

    /// What the user should know if actors moved.
    fn kept_moves(&self) -> Option<String> {
        (self.migrations > 0).then(|| {
            format!(
                "The prediction keeps the {} as recorded. On another link a balancer may choose \
                 differently.",
                count(self.migrations, "migration")
            )
        })
    }

    fn figures(&self, html: Option<&Path>) -> String {
        let figures = json!({
            "seconds": self.predicted.work / 1e9,
            "total_seconds": self.predicted.total / 1e9,
            "run_seconds": Vec::from_iter(self.predicted.runs.iter().map(|run| run / 1e9)),
            "traced_seconds": self.traced.work / 1e9,
            "replayed_seconds": self.replayed.work / 1e9,
            "migrations": self.migrations,
            "link": self.setting.link.to_string(),
            "policy": self.setting.policy.to_string(),
            "topology": self.setting.topology.to_string(),
            "basis": "predicted",
            "warnings": self.warnings,
            "html": html.map(Path::to_string_lossy),
        });
        format!("{figures}\n")
    }

    fn summary(&self, html: Option<&Path>) -> String {
        let mut text = format!("{}\n\n{:>21}{:>11}\n", self.program, "the work", "whole job");
        for (name, times, note) in self.rows() {
            let (work, total) = (time(times.work), time(times.total));
            let _ = writeln!(text, "  {name:<10}{work:>9}{total:>11}  {note}");
        }
        if let Some(note) = self.kept_moves() {
            let _ = writeln!(text, "\n{note}");
        }
        let _ = match html {
            Some(html) => writeln!(text, "\nWrote {}.", html.display()),
            None => writeln!(text, "\nAdd --html predict.html for a plot against link cost."),
        };
        text
    }
}
