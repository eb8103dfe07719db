//! `imbrex reduce`.

mod data;
mod disk;
mod npy;
mod plot;

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use imbrex_codec::{Codec, Rates, Trial, Type, survey};
use imbrex_net::LinkSpec;
use serde_json::json;

use crate::console::{self, Failure};
use crate::units::{bytes, count, time};
use data::Data;

const DEFAULT_PLOT: &str = "reduce.svg";
/// A codec pays if its Γ is below this. A smaller gain cannot be told from noise.
const PAYS_BELOW: f64 = 0.99;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// An array of floats or integers, of any shape. Up to 16 MiB from all through it are tried
    /// [default: a built-in wave]
    #[arg(long, value_name = "F.npy")]
    input: Option<PathBuf>,
    /// What the file system takes from one node, such as 200MB/s or 1.25GiB/s [default: measured]
    #[arg(long, value_name = "RATE", value_parser = rate, allow_hyphen_values = true)]
    fs_rate: Option<f64>,
    /// Where to measure that rate, with a temporary file of up to 127 MiB
    #[arg(long, value_name = "DIR", default_value = ".", conflicts_with = "fs_rate")]
    folder: PathBuf,
    /// The threads that compress, from 1 to 1024
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: u16,
    /// Try zfp too, which is lossy, with this bound on each value's absolute error
    #[arg(long, value_name = "ERROR", value_parser = bound, allow_hyphen_values = true)]
    bound: Option<f64>,
    /// Where to draw throughput against ratio [default: reduce.svg, unless that is another file]
    #[arg(long, value_name = "OUT.svg")]
    plot: Option<PathBuf>,
    /// Print the figures as one JSON object
    #[arg(long)]
    json: bool,
}

/// Reads a rate as `IMBREX_LINK` spells a bandwidth.
fn rate(text: &str) -> Result<f64, String> {
    let general = || "give one rate, finite and at least 1B/s, such as 200MB/s".to_owned();
    if text.contains([',', ';', '\n', '=']) || !text.contains(|c: char| c.is_ascii_digit()) {
        return Err(general());
    }
    let link = format!("bandwidth={text}").parse::<LinkSpec>().map_err(|error| {
        // What it says of units holds for any rate; the rest is about links.
        let error = error.to_string();
        let why = error.split_once("\": ").map(|(_, why)| why).filter(|why| !why.contains('='));
        why.map_or_else(general, |why| why.replace("bandwidth", "the rate"))
    })?;
    link.bandwidth.ok_or_else(general)
}

fn bound(text: &str) -> Result<f64, String> {
    let bound = text.trim().parse().ok().filter(|&bound| Codec::Zfp { bound }.check().is_ok());
    bound.ok_or_else(|| "give a positive, finite number, such as 1e-6".into())
}

struct Findings<'a> {
    flags: &'a Flags,
    title: String,
    bytes: u64,
    sampled: usize,
    rates: Rates,
    /// The fastest first.
    rows: Vec<Row>,
}

struct Row {
    trial: Trial,
    gamma: f64,
    seconds: f64,
}

impl Row {
    fn pays(&self) -> bool {
        self.gamma < PAYS_BELOW
    }
}

pub(crate) fn run(flags: &Flags) -> Result<(), Failure> {
    if let Some(out) = &flags.plot {
        check_plot(out, flags.input.as_deref())?;
    }
    let data = match &flags.input {
        None => Data::built_in(),
        Some(path) => {
            Data::read(path).map_err(|why| Failure::Input(format!("{}: {why}", path.display())))?
        }
    };
    if flags.bound.is_some() && !matches!(data.element, Type::F32 | Type::F64) {
        return Err(Failure::Input(format!(
            "--bound is for zfp, which needs float32 or float64, and the input is {}; leave it out",
            data.title
        )));
    }
    if cfg!(debug_assertions) {
        console::warn("this is a debug build, whose codecs are slow; build with --release");
    }
    let findings = Findings::measure(flags, data)?;
    let plot = save_plot(&findings)?;
    console::print(&if flags.json { findings.figures(plot) } else { findings.summary(plot) })
}

fn check_plot(out: &Path, input: Option<&Path>) -> Result<(), Failure> {
    let folder = out.parent().filter(|folder| !folder.as_os_str().is_empty());
    let is_input = |input: &Path| {
        out.is_file() && input.is_file() && same_file::is_same_file(input, out).unwrap_or(false)
    };
    let fault = if out.is_dir() {
        "is a folder. Name a file, such as reduce.svg"
    } else if folder.is_some_and(|folder| !folder.is_dir()) {
        "is in a folder that does not exist. Make the folder, or name another"
    } else if input.is_some_and(is_input) {
        "is the input itself, which would be lost. Name another file, such as reduce.svg"
    } else {
        return Ok(());
    };
    Err(Failure::Input(format!("--plot {} {fault}", out.display())))
}

/// Gives the plot's path, if it was drawn. A plot that nobody asked for is not worth a failure.
fn save_plot<'a>(findings: &Findings<'a>) -> Result<Option<&'a Path>, Failure> {
    let named = findings.flags.plot.as_deref();
    let path = named.unwrap_or(Path::new(DEFAULT_PLOT));
    let why = if named.is_none() && !plot::is_ours(path) {
        "is not a plot that imbrex drew, so it is left as it is".to_owned()
    } else if let Err(error) = fs::write(path, plot::render(findings)) {
        format!("cannot be written: {error}")
    } else {
        return Ok(Some(path));
    };
    let message = format!("{} {why}; name another file with --plot", path.display());
    if named.is_some() {
        return Err(Failure::Running(message));
    }
    console::warn(&message);
    Ok(None)
}

fn speed(rate: f64) -> String {
    bytes(rate) + "/s"
}

impl<'a> Findings<'a> {
    fn measure(flags: &'a Flags, data: Data) -> Result<Self, Failure> {
        let Data { title, bytes, element, shape, sample } = data;
        let file_system = flags.fs_rate.map_or_else(|| disk::rate(&flags.folder), Ok);
        let file_system = file_system.map_err(|error| {
            Failure::Input(format!(
                "--folder {} cannot be written to, so its rate is unknown: {error}; name another \
                 folder, or give --fs-rate",
                flags.folder.display()
            ))
        })?;
        let trials = survey(element, &shape, &sample, flags.threads.into(), flags.bound);
        let trials = trials.map_err(Failure::Running)?;
        let copy = trials.iter().find(|trial| trial.codec == Codec::None);
        let memcpy = copy.expect("a survey includes `none`").throughput;
        let rates = Rates { memcpy, file_system, preparation: f64::INFINITY };
        let mut rows = Vec::from_iter(trials.into_iter().map(|trial| {
            // The model takes no codec for faster than a copy, which a sample in the cache can be.
            let held = Trial { throughput: trial.throughput.min(memcpy), ..trial };
            let seconds = rates.reduced_time(&held, bytes as f64);
            Row { trial, gamma: rates.relative_time(&held), seconds }
        }));
        rows.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Ok(Self { flags, title, bytes, sampled: sample.len(), rates, rows })
    }

    fn best(&self) -> &Row {
        let best = self.rows.iter().find(|row| row.pays() || row.trial.codec == Codec::None);
        best.expect("a survey includes `none`")
    }

    fn setting(&self) -> String {
        format!(
            "file system {} ({}), memcpy {}, {}",
            speed(self.rates.file_system),
            if self.flags.fs_rate.is_some() { "given" } else { "measured" },
            speed(self.rates.memcpy),
            count(self.flags.threads.into(), "thread"),
        )
    }

    fn figures(&self, plot: Option<&Path>) -> String {
        let codecs = self.rows.iter().map(|row| {
            json!({
                "codec": row.trial.codec.to_string(),
                "throughput": row.trial.throughput,
                "ratio": row.trial.ratio,
                "gamma": row.gamma,
                "seconds": row.seconds,
                "pays": row.pays(),
            })
        });
        let figures = json!({
            "best": self.best().trial.codec.to_string(),
            "bytes": self.bytes,
            "sampled_bytes": self.sampled,
            "fs_rate": self.rates.file_system,
            "fs_rate_measured": self.flags.fs_rate.is_none(),
            "memcpy_rate": self.rates.memcpy,
            "threads": self.flags.threads,
            "codecs": Vec::from_iter(codecs),
            "plot": plot.map(Path::to_string_lossy),
        });
        format!("{figures}\n")
    }

    fn summary(&self, plot: Option<&Path>) -> String {
        let mut text = format!("{} ({}", self.title, bytes(self.bytes as f64));
        if (self.sampled as f64) < 0.99 * self.bytes as f64 {
            let _ = write!(text, ", of which {} were tried", bytes(self.sampled as f64));
        }
        let _ = writeln!(text, ")\n{}\n", self.setting());
        let heading = ["codec", "throughput", "ratio", "Γ", "predicted", "pays"].map(String::from);
        let cells = self.rows.iter().map(|row @ Row { trial, gamma, seconds }| {
            let pays = if row.pays() { "yes" } else { "no" };
            [
                trial.codec.to_string(),
                speed(trial.throughput),
                format!("{:.3}", trial.ratio),
                format!("{gamma:.3}"),
                time(seconds * 1e9),
                if trial.codec == Codec::None { "–" } else { pays }.into(),
            ]
        });
        for [codec, throughput, ratio, gamma, seconds, pays] in [heading].into_iter().chain(cells) {
            let _ = writeln!(
                text,
                "  {codec:<16} {throughput:>10} {ratio:>7} {gamma:>9} {seconds:>10}  {pays}"
            );
        }
        let _ = writeln!(
            text,
            "\nThe ratio is stored over raw bytes. The time is to compress and then write the whole \
             array,\nand Γ is that over the time of none. A codec pays if Γ is below {PAYS_BELOW}.\n\n\
             Best: --codec {}",
            self.best().trial.codec
        );
        if let Some(plot) = plot {
            let _ = writeln!(text, "Wrote {}.", plot.display());
        }
        text
    }
}
