//! Files of metadata.

use crate::layout::VERSION;
use crate::{Description, Error, Provenance, Result, folder};
use serde_json::{Map, Value, json};
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

/// The size of the largest file of metadata.
const MOST: u64 = 16 << 20;

pub(crate) fn read(path: &Path) -> Result<Value> {
    let (file, len) = folder::open_file(path)?;
    if len > MOST {
        return Err(Error::damaged(path, "it is above the 16 MiB that metadata may take"));
    }
    let mut bytes = Vec::new();
    file.take(MOST).read_to_end(&mut bytes).map_err(|error| Error::reading(path, error))?;
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
        .map_err(|error| Error::damaged(path, format_args!("it is not JSON in UTF-8 ({error})")))
}

/// Makes a new file, and leaves it to the caller to make it durable.
pub(crate) fn write(path: &Path, value: &Value) -> Result<()> {
    let text = format!("{value:#}\n");
    if text.len() as u64 > MOST {
        let text = "would be above the 16 MiB that metadata may take; shorten the attributes";
        return Err(Error::usage(path, text));
    }
    File::create_new(path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(|error| Error::writing(path, error))
}

/// Whether the attributes are ours. It is an error if they are of a version that we cannot read.
pub(crate) fn is_ours(path: &Path, attributes: &Value) -> Result<bool> {
    match attributes.get("imbrex").map(|ours| ours["layout"].as_u64()) {
        None => Ok(false),
        Some(Some(VERSION)) => Ok(true),
        Some(Some(newer)) if newer > VERSION => Err(Error::usage(
            path,
            format_args!(
                "has layout version {newer}, but this imbrex knows only version {VERSION}; \
                 use a newer imbrex"
            ),
        )),
        Some(_) => Err(Error::damaged(path, "it has no valid layout version")),
    }
}

pub(crate) fn provenance(provenance: &Provenance) -> Value {
    json!(provenance)
}

/// The attributes that the root and each step have.
pub(crate) fn of_job(description: &Description) -> Map<String, Value> {
    let mut attributes = Map::new();
    attributes.insert("imbrex".into(), json!({ "layout": VERSION }));
    attributes.insert("provenance".into(), provenance(&description.provenance));
    if let Some((time_step, unit)) = &description.time_step {
        attributes.insert("time_step".into(), json!(time_step));
        attributes.insert("time_units".into(), json!(unit.to_string()));
        attributes.insert("time_unit_si".into(), json!(unit.si()));
    }
    attributes
}
