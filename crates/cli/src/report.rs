//! `imbrex report`.

use std::fmt::Write;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use imbrex_trace::{Chore, Stage};
use serde_json::{Map, json};

use crate::analysis::{Analysis, Spent, imbalance};
use crate::console::{self, Failure};
use crate::{page, read};

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub(crate) struct Flags {
    /// The file that IMBREX_TRACE wrote. Its first 50 million events are read
    trace: PathBuf,
    /// Write a self-contained page of plots to OUT
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
    /// Print the figures as one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(flags: &Flags) -> Result<(), Failure> {
    if let Some(out) = &flags.html {
        check_output(&flags.trace, out)?;
    }
    let trace = read::open(&flags.trace)?;
    trace.warnings.iter().for_each(|warning| console::warn(warning));
    let analysis = Analysis::new(&trace);
    if let Some(out) = &flags.html {
        write_page(out, &page::render(&analysis))?;
    }
    let html = flags.html.as_deref();
    console::print(&if flags.json { figures(&analysis, html) } else { summary(&analysis, html) })
}

/// Writes the page that `--html` asks for.
pub(crate) fn write_page(out: &Path, page: &str) -> Result<(), Failure> {
    fs::write(out, page).map_err(|error| {
        let message = format!("cannot write {}: {error}. Give --html another path", out.display());
        match error.kind() {
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Failure::Input(message),
            _ => Failure::Running(message),
        }
    })
}

/// Refuses a bad `--html` before a long trace is read.
pub(crate) fn check_output(trace: &Path, out: &Path) -> Result<(), Failure> {
    let folder = out.parent().filter(|folder| !folder.as_os_str().is_empty());
    let fault = if out.is_dir() {
        "is a directory. Name a file, such as report.html"
    } else if folder.is_some_and(|folder| !folder.is_dir()) {
        "is in a folder that does not exist. Make the folder, or name another"
    } else if out.is_file()
        && trace.is_file()
        && same_file::is_same_file(trace, out).unwrap_or(false)
    {
        "is the trace itself, which would be lost. Name another file, such as report.html"
    } else {
        return Ok(());
    };
    Err(Failure::Input(format!("--html {} {fault}", out.display())))
}

fn figures(analysis: &Analysis, html: Option<&Path>) -> String {
    let Analysis { trace, overlap, path, balance, graph, .. } = analysis;
    let legs = Spent::ALL.map(|spent| (spent.label().into(), json!(path.time(spent) as f64 / 1e9)));
    let chores = Chore::ALL.iter().zip(&graph.chores);
    let chores = chores.map(|(chore, at)| (chore.label().into(), json!(at.length() as f64 / 1e9)));
    let kernels = analysis.gpu.kernels.iter().map(|kernel| {
        let [up, run, down] = Stage::ALL.map(|stage| kernel.stage(stage));
        json!({
            "name": kernel.name,
            "batches": kernel.batches(),
            "requests": kernel.requests(),
            "copy_in_seconds": up.time / 1e9,
            "kernel_seconds": run.time / 1e9,
            "copy_out_seconds": down.time / 1e9,
            "bytes_in": up.bytes,
            "bytes_out": down.bytes,
        })
    });
    let figures = json!({
        "overlap": overlap.achieved().unwrap_or(0.0),
        "messages": analysis.messages,
        "bytes": analysis.bytes,
        "seconds": analysis.length() / 1e9,
        "in_flight_seconds": overlap.in_flight / 1e9,
        "exposed_seconds": overlap.exposed() / 1e9,
        "core_use": analysis.core_use(),
        "critical_path_seconds": Map::from_iter(legs),
        "migrations": balance.moves.len(),
        "migrated_bytes": balance.bytes,
        "syncs": balance.syncs.len(),
        "imbalance": imbalance(&balance.syncs),
        "sync_seconds": Map::from_iter(chores),
        "gpu_use": analysis.gpu_use(),
        "gpu_kernels": Vec::from_iter(kernels),
        "tasks": graph.tasks.len(),
        "ranks": trace.job.as_ref().map_or(0, |job| job.ranks),
        "workers": trace.job.as_ref().map_or(0, |job| job.workers),
        "basis": analysis.basis(),
        "foreign": trace.job.is_none(),
        "complete": !trace.damaged && trace.tracks.iter().all(|track| track.full_at.is_none()),
        "advice": analysis.advice,
        "warnings": trace.warnings,
        "html": html.map(Path::to_string_lossy),
    });
    format!("{figures}\n")
}

fn summary(analysis: &Analysis, html: Option<&Path>) -> String {
    let (title, setting) = (page::title(analysis), page::setting(analysis).join(", "));
    let mut text = format!("{title} ({})\n{setting}\n\n", analysis.basis());
    for figure in page::headlines(analysis) {
        let _ = writeln!(text, "  {:<15}{:>9}  {}", figure.name, figure.value, figure.note);
    }
    let table = page::gpu_table(analysis);
    let width = table.iter().map(|row| row[0].chars().count()).max().unwrap_or(0);
    for (position, [name, cells @ ..]) in table.iter().enumerate() {
        let cells = String::from_iter(cells.iter().map(|cell| format!(" {cell:>9}")));
        let (gap, line) = (if position == 0 { "\n" } else { "" }, format!("{name:width$}{cells}"));
        let _ = writeln!(text, "{gap}  {}", line.trim_end());
    }
    for advice in &analysis.advice {
        let _ = writeln!(text, "\n{}.\n  {}\n  {}", advice.title, advice.evidence, advice.fix);
    }
    if analysis.advice.is_empty() && analysis.trace.job.is_some() {
        let _ = writeln!(text, "\n{}", page::NO_ADVICE);
    }
    let _ = match html {
        Some(html) => writeln!(text, "\nWrote {}.", html.display()),
        None => writeln!(text, "\nAdd --html report.html for the timeline and plots."),
    };
    text
}
