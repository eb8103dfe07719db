//! The flags for output, which `jacobi` and `particles` share.

use clap::{ValueEnum, value_parser};
use imbrex::io::{Aggregators, Codec, Existing, Output, Summary, WhenFull};
use imbrex_kit::program;
use serde_json::Value;
use std::path::PathBuf;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Output")]
pub(crate) struct Flags {
    /// Write to this folder while the steps go on; examples/plot_output.py draws a Zarr store
    #[arg(long, value_name = "STORE")]
    write: Option<PathBuf>,
    /// Write after every multiple of this many steps [default: a tenth of --steps]
    #[arg(long, value_name = "K", requires = "write", value_parser = value_parser!(u64).range(1..))]
    write_every: Option<u64>,
    /// The format of the store
    #[arg(long, value_enum, ignore_case = true, requires = "write", default_value = "zarr")]
    format: Format,
    /// auto, none, lz4, zstd or zlib, with details if you like, as in zstd:bitshuffle:3; auto takes
    /// whatever writes fastest, and is never lossy
    #[arg(long, requires = "write", default_value = "auto")]
    codec: Codec,
    /// Compress with zfp, which may change each float by up to this much
    #[arg(long, value_name = "E", requires = "write", conflicts_with = "codec")]
    #[arg(value_parser = bound)]
    error_bound: Option<f64>,
    /// Remove the output that is already in STORE
    #[arg(long, requires = "write")]
    overwrite: bool,
    /// How many aggregators gather the data and write files [default: follows the backlog]
    #[arg(long, value_name = "N", requires = "write", value_parser = value_parser!(u32).range(1..))]
    aggregators: Option<u32>,
    /// The most memory that a rank's unwritten output takes; then the steps wait [default: 1GiB]
    #[arg(long, value_name = "SIZE", requires = "write", value_parser = size)]
    backlog: Option<usize>,
    /// When the backlog is full, drop whole outputs and do not wait
    #[arg(long, requires = "write")]
    skip_when_full: bool,
    /// Emulate a slower file system: the whole job writes no faster than this, such as 200MB/s
    #[arg(long, value_name = "RATE", requires = "write", value_parser = rate)]
    fs_rate: Option<f64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Zarr v3, with shards
    Zarr,
    /// openPMD over HDF5; needs `--features openpmd`
    Openpmd,
}

fn bound(text: &str) -> Result<f64, &'static str> {
    let bound = text.parse().ok().filter(|&bound: &f64| bound > 0.0 && bound.is_finite());
    bound.ok_or("give a number above 0, such as 1e-6")
}

/// Reads a number of bytes, such as `1.5 GB` or `512mib`.
fn bytes(text: &str) -> Option<f64> {
    let text = text.trim();
    // Some write `Mb` for bits and some for bytes.
    if text.ends_with('b') && text.contains(['K', 'M', 'G', 'T']) {
        return None;
    }
    let text = text.to_ascii_lowercase();
    let rest = text.strip_suffix('b')?;
    let (rest, base) = rest.strip_suffix('i').map_or((rest, 1000_f64), |rest| (rest, 1024.0));
    let scaled = |(prefix, power)| Some((rest.strip_suffix(prefix)?, power));
    let (number, power) = "kmgt".chars().zip(1..).find_map(scaled).unwrap_or((rest, 0));
    let bytes = number.trim().parse::<f64>().ok()? * base.powi(power);
    (1.0..=u64::MAX as f64).contains(&bytes).then_some(bytes)
}

fn size(text: &str) -> Result<usize, &'static str> {
    bytes(text).map(|bytes| bytes as usize).ok_or("give a size in bytes, such as 512MiB or 2GB")
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let per_second = text.trim().strip_suffix("/s").or(text.trim().strip_suffix("/S"));
    per_second.and_then(bytes).ok_or("give a rate in bytes, such as 200MB/s or 1.25GiB/s")
}

impl Flags {
    /// The output that the flags ask for in a run of `steps`. It has no datasets yet.
    ///
    /// A run that is `resumed` keeps what is in the store even under `--overwrite`: its command is
    /// usually that of the first run, and it could not write the earlier steps again.
    pub(crate) fn output(&self, steps: u64, resumed: bool) -> Option<Output> {
        let store = self.write.as_ref()?;
        let mut output = match self.format {
            Format::Zarr => Output::zarr(store),
            Format::Openpmd => Output::openpmd(store),
        };
        if resumed && self.overwrite {
            program::note("note: --overwrite has no effect on a restart, which adds to the store");
        }
        output = output
            .every(self.write_every.unwrap_or((steps / 10).max(1)))
            .codec(self.error_bound.map_or(self.codec, |bound| Codec::Zfp { bound }))
            .when_full(if self.skip_when_full { WhenFull::Skip } else { WhenFull::Wait })
            .existing(match (resumed, self.overwrite) {
                (true, _) => Existing::Keep,
                (false, true) => Existing::Replace,
                (false, false) => Existing::Refuse,
            });
        if let Some(count) = self.aggregators {
            output = output.aggregators(Aggregators::Count(count as usize));
        }
        if let Some(bytes) = self.backlog {
            output = output.backlog(bytes);
        }
        if let Some(rate) = self.fs_rate {
            output = output.rate_limit(rate);
        }
        Some(output)
    }
}

/// Adds what was written to a program's `result`.
pub(crate) fn report(summary: &Summary, result: &mut Value) {
    let (written, skipped) = (summary.steps.len(), summary.skipped.len());
    if skipped > 0 {
        program::note(format_args!(
            "warning: {skipped} outputs were skipped; raise --backlog or --write-every"
        ));
    } else if written == 0 {
        program::note("warning: no step was due to be written; lower --write-every");
    }
    result["outputs"] = written.into();
    result["outputs_skipped"] = skipped.into();
    result["raw_bytes"] = summary.raw_bytes.into();
    result["stored_bytes"] = summary.stored_bytes.into();
}
