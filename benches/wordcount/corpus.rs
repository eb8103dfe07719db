//! The files to count, and what the shell's tools make of them.

use imbrex::{Error, Result};
use imbrex_kit::bench::Unit;
use imbrex_kit::pieces::Source;
use imbrex_kit::words::{self, Summary};
use std::cmp::Reverse;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;
use std::{fmt, fs};
use tempfile::TempDir;

const FILES: usize = 12;
const PIPELINE: &str = r#"cat "$@" | tr -s ' \t\n\f\r' '\n\n\n\n\n' | sort | uniq -c"#;

/// Files of Zipf-distributed words, each half as long as the one before.
pub(crate) struct Corpus {
    _folder: TempDir,
    paths: Vec<PathBuf>,
    pub(crate) bytes: usize,
}

impl Corpus {
    pub(crate) fn write(words: usize) -> Result<Self> {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let paths = Vec::from_iter((0..FILES).map(|k| folder.path().join(format!("{k}.txt"))));
        let mut bytes = 0;
        for (k, path) in paths.iter().enumerate() {
            let mut text = Vec::new();
            words::zipf(k as u64, words >> (k + 1), &mut text);
            bytes += text.len();
            fs::write(path, text)?;
        }
        Ok(Self { _folder: folder, paths, bytes })
    }

    pub(crate) fn sources(&self) -> Result<Vec<Source>> {
        self.paths.iter().map(|path| Source::survey(path).map_err(Error::new)).collect()
    }

    /// Runs the pipeline. Its time leaves out the picking of the top ten.
    pub(crate) fn sort(&self) -> Result<(f64, Summary)> {
        let (mut shell, began) = (Command::new("sh"), Instant::now());
        let ended =
            shell.args(["-c", PIPELINE, "sh"]).args(&self.paths).env("LC_ALL", "C").output()?;
        let seconds = began.elapsed().as_secs_f64();
        if !ended.status.success() || !ended.stderr.is_empty() {
            return Err(Error::new(String::from_utf8_lossy(&ended.stderr)));
        }
        let listing = String::from_utf8_lossy(&ended.stdout);
        let mut counts = Vec::from_iter(listing.lines().filter_map(|line| {
            let (count, word) = line.trim_start().split_once(' ')?;
            Some((word, count.parse::<u64>().ok()?))
        }));
        counts.sort_by_key(|&(_, count)| Reverse(count));
        let summary = Summary {
            words: counts.iter().map(|&(_, count)| count).sum(),
            distinct: counts.len() as u64,
            top: counts.iter().take(10).map(|&(word, count)| (word.into(), count)).collect(),
        };
        Ok((seconds, summary))
    }
}

impl fmt::Display for Corpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = Unit::Bytes.show(self.bytes as f64);
        write!(f, "{size} in {FILES} cached files, each half the size of the last")
    }
}
