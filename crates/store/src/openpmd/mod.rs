//! openPMD 1.1.0 over HDF5, with a file for each step.
//!
//! A serial HDF5 lets only one process write a file. So each part is a file of its own, and the
//! step's file holds the attributes, and virtual datasets that join the parts.

mod attributes;
mod check;
mod file;
mod part;
mod raw;
mod read;
mod step;
#[cfg(test)]
mod tests;

use crate::layout::{Array, Draft, Layout, Sink};
use crate::{Description, Error, Part, Result, Written, folder};
use std::fs;
use std::path::{Path, PathBuf};

/// The attribute that marks a step's file as ours, and holds the version of our conventions.
const LAYOUT: &str = "imbrexLayout";
/// The attribute of a virtual dataset that holds the shape of each of its parts.
const PART_SHAPE: &str = "imbrexPartShape";
/// The one dataset in a part's file.
const VALUES: &str = "values";
/// The group of a species that is no record.
const PATCHES: &str = "particlePatches";

fn step_file(step: u64) -> String {
    format!("data_{step}.h5")
}

fn parts_folder(step: u64) -> String {
    format!("parts_{step}")
}

/// The path of a part's file from the store's folder, such as `parts_10/2.0.1.h5`.
fn part_file(step: u64, dataset: u64, shard: &[u64]) -> String {
    let place: String = shard.iter().map(|at| format!(".{at}")).collect();
    format!("{}/{dataset}{place}.h5", parts_folder(step))
}

/// The dataset and the shard that [`part_file`] makes this path for.
fn parse_part_file(step: u64, path: &str) -> Option<(u64, Vec<u64>)> {
    let numbers = path.split_once('/')?.1.strip_suffix(".h5")?.split('.');
    let numbers: Vec<u64> = numbers.map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let (&dataset, shard) = numbers.split_first()?;
    let is_exact = !shard.is_empty() && part_file(step, dataset, shard) == path;
    is_exact.then(|| (dataset, shard.to_vec()))
}

pub(crate) struct OpenPmd;

impl Layout for OpenPmd {
    fn check(&self, description: &Description) -> Result<(), String> {
        check::check(description)
    }

    fn entries(&self, step: u64) -> Vec<String> {
        vec![parts_folder(step), step_file(step)]
    }

    fn begin(&self, draft: &Draft) -> Result<()> {
        let path = draft.folder.join(parts_folder(draft.step));
        fs::create_dir(&path).map_err(|error| Error::writing(&path, error))
    }

    fn open(&self, draft: &Draft, part: &Part) -> Result<Box<dyn Sink>> {
        Ok(Box::new(part::PartFile::create(draft, part)?))
    }

    fn seal(&self, draft: &Draft, written: &[Written]) -> Result<()> {
        step::write(draft, written)
    }

    fn foreign(&self, entry: &Path, step: u64) -> Result<Option<PathBuf>> {
        if entry.ends_with(step_file(step)) {
            return Ok(read::open_step(entry).is_err().then(|| entry.to_owned()));
        }
        let is_part = |path: &Path| {
            let name = path.file_name().unwrap_or_default().display();
            let relative = format!("{}/{name}", parts_folder(step));
            parse_part_file(step, &relative).is_some()
        };
        let is_ours = |path: &Path, kind: fs::FileType| {
            if path == entry { kind.is_dir() } else { kind.is_file() && is_part(path) }
        };
        let all = folder::walk(entry)?;
        Ok(all.into_iter().find(|(path, kind)| !is_ours(path, *kind)).map(|(path, _)| path))
    }

    fn datasets(&self, store: &Path, step: u64) -> Result<Vec<String>> {
        Ok(read::datasets(store, step)?.into_keys().collect())
    }

    fn array(&self, store: &Path, step: u64, name: &str) -> Result<Box<dyn Array>> {
        Ok(Box::new(read::Joined::open(store, step, name)?))
    }
}
