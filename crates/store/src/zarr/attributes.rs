//! What steps and arrays say about themselves, for people and their tools.

use crate::layout::Draft;
use crate::{Dataset, Description, Kind, Written, json};
use imbrex_codec::Codec;
use serde_json::{Map, Value, json};

fn add_time(attributes: &mut Map<String, Value>, draft: &Draft) {
    attributes.insert("step".into(), json!(draft.step));
    if let Some((time_step, unit)) = &draft.description.time_step {
        attributes.insert("time".into(), json!(draft.step as f64 * time_step));
        attributes.insert("time_units".into(), json!(unit.to_string()));
    }
}

pub(super) fn step(draft: &Draft, written: &[Written]) -> Map<String, Value> {
    let mut attributes = json::of_job(draft.description);
    let names = written.iter().map(|written| draft.description.datasets[written.dataset].name());
    attributes["imbrex"]["datasets"] = names.collect();
    add_time(&mut attributes, draft);
    attributes
}

pub(super) fn array(draft: &Draft, written: &Written) -> Map<String, Value> {
    let dataset = &draft.description.datasets[written.dataset];
    let mut attributes = Map::new();
    add_time(&mut attributes, draft);
    let mut add = |key: &str, value| attributes.insert(key.into(), value);
    add("units", json!(dataset.unit.to_string()));
    add("unit_si", json!(dataset.unit.si()));
    add("unit_dimension", json!(dataset.unit.dimension()));
    if let Kind::Field { spacing, origin, length_unit, .. } = &dataset.kind {
        add("spacing", json!(spacing));
        add("origin", json!(origin));
        add("length_units", json!(length_unit.to_string()));
        add("length_unit_si", json!(length_unit.si()));
    }
    add("codec", json!(dataset.codec.to_string()));
    if let Codec::Zfp { bound } = dataset.codec {
        add("error_bound", json!(bound));
    }
    add("codecs_used", json!(written.codecs));
    add("stored_bytes", json!(written.stored));
    attributes
}

/// The names of a dataset's axes. xarray wants axes with one name to have one length, so a field
/// that differs from the first to use a name adds its length to it.
pub(super) fn dimensions(description: &Description, dataset: &Dataset) -> Vec<String> {
    let length = |dataset: &Dataset, from_end: usize| match &dataset.kind {
        Kind::Field { shape, .. } => shape.iter().rev().nth(from_end).copied(),
        Kind::Record { .. } => None,
    };
    let name = |from_end: usize| {
        let axis = ["x", "y", "z"][from_end];
        let first = description.datasets.iter().find_map(|other| length(other, from_end));
        match length(dataset, from_end) {
            None => "particle".into(),
            Some(n) if Some(n) == first => axis.into(),
            Some(n) => format!("{axis}_{n}"),
        }
    };
    (0..dataset.chunk.len()).rev().map(name).collect()
}
