//! The file that marks a folder as one of our stores.

use crate::{Description, Error, Format, Result, folder, json, zarr};
use imbrex_checkpoint::files;
use serde_json::{Map, Value};
use std::fs;
use std::path::Path;

/// What a store's marker says.
pub(crate) struct Root {
    pub(crate) format: Format,
    attributes: Map<String, Value>,
}

fn name(format: Format) -> &'static str {
    match format {
        Format::Zarr => zarr::METADATA,
        Format::OpenPmd => "imbrex.json",
    }
}

/// Reads the marker, if the folder has one of ours.
pub(crate) fn read(store: &Path) -> Result<Option<Root>> {
    for format in [Format::Zarr, Format::OpenPmd] {
        let path = store.join(name(format));
        if !folder::exists(&path)? {
            continue;
        }
        let value = json::read(&path)?;
        let attributes = if format == Format::Zarr { &value["attributes"] } else { &value };
        // Our steps and arrays have more to say than the version.
        let is_root = attributes["imbrex"].as_object().is_some_and(|ours| ours.len() == 1);
        if json::is_ours(&path, attributes)? && is_root {
            let attributes = attributes.as_object().cloned().unwrap_or_default();
            return Ok(Some(Root { format, attributes }));
        }
    }
    Ok(None)
}

/// Writes the marker atomically, in place of `old`, whose attributes from other programs stay.
pub(crate) fn write(
    store: &Path,
    format: Format,
    description: &Description,
    old: Option<Root>,
) -> Result<()> {
    let old_format = old.as_ref().map(|old| old.format);
    let mut attributes = old.map(|old| old.attributes).unwrap_or_default();
    attributes.retain(|key, _| !["time_step", "time_units", "time_unit_si"].contains(&&**key));
    attributes.extend(json::of_job(description));
    let value = if format == Format::Zarr { zarr::group(attributes) } else { attributes.into() };

    let (draft, path) = (folder::drafts(store).join("root"), store.join(name(format)));
    json::write(&draft, &value)?;
    folder::sync_file(&draft)?;
    let named = match old_format {
        Some(old) if old == format => fs::rename(&draft, &path),
        Some(old) => {
            files::rename(&draft, &path).and_then(|()| fs::remove_file(store.join(name(old))))
        }
        None => files::rename(&draft, &path),
    };
    named.map_err(|error| Error::writing(&path, error))?;
    folder::sync_folder(store)
}
