//! Zarr version 3: each step is a group, and each dataset a sharded array within it.

mod append;
mod attributes;
mod metadata;
mod read;
mod shard;

use crate::description::check_name;
use crate::layout::{Array, Draft, Layout, Sink};
use crate::{Description, Error, Part, Result, Written, folder, json};
use metadata::Geometry;
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use zarrs_metadata::v3::GroupMetadataV3;

/// The name of every group's and array's metadata.
pub(crate) const METADATA: &str = "zarr.json";

pub(crate) struct Zarr;

pub(crate) fn group(attributes: Map<String, Value>) -> Value {
    json!(GroupMetadataV3::new().with_attributes(attributes))
}

/// The name of a shard's file. Dots keep all of an array's files in one folder.
fn key(shard: &[u64]) -> String {
    shard.iter().fold("c".into(), |key, at| format!("{key}.{at}"))
}

fn is_key(name: &str) -> bool {
    name.strip_prefix("c.").is_some_and(|rest| rest.split('.').all(|n| n.parse::<u64>().is_ok()))
}

fn step_folder(draft: &Draft) -> PathBuf {
    draft.folder.join(draft.step.to_string())
}

/// Makes the folders from the step's down to a dataset's, and lists them. Other ranks may be doing
/// the same. It never makes the step's folder, which would bring an abandoned draft back.
fn make_folders(step: &Path, name: &str) -> Result<Vec<PathBuf>> {
    let mut path = step.to_owned();
    let make = |piece| {
        path.push(piece);
        match fs::create_dir(&path) {
            Err(e) if e.kind() != ErrorKind::AlreadyExists => Err(Error::writing(&path, e)),
            _ => Ok(path.clone()),
        }
    };
    name.split('/').map(make).collect()
}

/// The datasets that a step's metadata lists, if it is ours.
fn listed(path: &Path) -> Result<Option<Vec<String>>> {
    let attributes = &json::read(path)?["attributes"];
    if !json::is_ours(path, attributes)? {
        return Ok(None);
    }
    serde_json::from_value::<Vec<String>>(attributes["imbrex"]["datasets"].clone())
        .ok()
        .filter(|names| {
            names.iter().flat_map(|name| name.split('/')).all(|n| check_name(n).is_ok())
        })
        .map(Some)
        .ok_or_else(|| Error::damaged(path, "it has no valid list of datasets"))
}

impl Layout for Zarr {
    fn check(&self, description: &Description) -> Result<(), String> {
        let is_reserved = |n: &str| n.starts_with("__") || n.eq_ignore_ascii_case(METADATA);
        let mut names = description.datasets.iter().map(|dataset| dataset.name());
        match names.find(|name| name.split('/').any(is_reserved)) {
            Some(name) => Err(format!(
                "Zarr keeps {METADATA:?} and names that begin with \"__\" for itself; rename {name:?}"
            )),
            None => Ok(()),
        }
    }

    fn entries(&self, step: u64) -> Vec<String> {
        vec![step.to_string()]
    }

    fn begin(&self, draft: &Draft) -> Result<()> {
        let path = step_folder(draft);
        fs::create_dir(&path).map_err(|error| Error::writing(&path, error))
    }

    fn open(&self, draft: &Draft, part: &Part) -> Result<Box<dyn Sink>> {
        let (step, name) = (step_folder(draft), draft.description.datasets[part.dataset].name());
        make_folders(&step, &name)?;
        let path = step.join(name).join(key(&part.shard));
        Ok(Box::new(shard::Writer::create(path, &part.chunks)?))
    }

    fn seal(&self, draft: &Draft, written: &[Written]) -> Result<()> {
        let step = step_folder(draft);
        let mut documents = vec![(step.join(METADATA), group(attributes::step(draft, written)))];
        let (mut folders, mut shards) = (BTreeSet::from([step.clone()]), BTreeSet::new());
        for written in written {
            let dataset = &draft.description.datasets[written.dataset];
            let array = step.join(dataset.name());
            for path in make_folders(&step, &dataset.name())? {
                if folders.insert(path.clone()) && path != array {
                    documents.push((path.join(METADATA), group(Map::new())));
                }
            }
            shards.extend(written.shards.iter().map(|shard| array.join(key(shard))));
            let metadata = Geometry::new(dataset, written).to_json(
                dataset.codec,
                attributes::dimensions(draft.description, dataset),
                attributes::array(draft, written),
            );
            documents.push((array.join(METADATA), metadata));
        }
        // Parts that are not listed go. A part that was never closed does not have its name yet.
        for (path, _) in folder::walk(&step)?.iter().rev() {
            if !folders.contains(path) && !shards.remove(path) {
                folder::remove(path)?;
            }
        }
        if let Some(missing) = shards.first() {
            let text = "was not finished, so its step is not kept; check that all ranks share \
                        this file system";
            return Err(Error::at(missing, text));
        }
        // With all of them written first, one flush of the journal serves them all.
        documents.iter().try_for_each(|(path, value)| json::write(path, value))?;
        documents.iter().try_for_each(|(path, _)| folder::sync_file(path))
    }

    fn foreign(&self, entry: &Path, _: u64) -> Result<Option<PathBuf>> {
        let metadata = entry.join(METADATA);
        let Some(names) = (if metadata.is_file() { listed(&metadata)? } else { None }) else {
            return Ok(Some(entry.to_owned()));
        };
        let arrays: BTreeSet<PathBuf> = names.iter().map(|name| entry.join(name)).collect();
        let folders: BTreeSet<&Path> =
            arrays.iter().flat_map(|array| array.ancestors()).chain([entry]).collect();
        let is_our_file = |path: &Path| match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) if name == METADATA => folders.contains(parent),
            (Some(parent), Some(name)) => {
                arrays.contains(parent) && is_key(&name.to_string_lossy())
            }
            _ => false,
        };
        let foreign = folder::walk(entry)?.into_iter().find(|(path, kind)| {
            !(if kind.is_dir() { folders.contains(&**path) } else { is_our_file(path) })
        });
        Ok(foreign.map(|(path, _)| path))
    }

    fn datasets(&self, store: &Path, step: u64) -> Result<Vec<String>> {
        let path = store.join(step.to_string()).join(METADATA);
        listed(&path)?.ok_or_else(|| metadata::not_ours(&path))
    }

    fn array(&self, store: &Path, step: u64, name: &str) -> Result<Box<dyn Array>> {
        let folder = store.join(step.to_string()).join(name);
        let geometry = Geometry::read(&folder.join(METADATA))?;
        Ok(Box::new(read::Sharded { folder, geometry }))
    }
}
