//! The file of a step: openPMD's groups and attributes, and a virtual dataset for each array.

use super::attributes::{Attributes, date};
use super::file::NewFile;
use super::{LAYOUT, PART_SHAPE, PATCHES, VALUES, part, part_file, raw, step_file};
use crate::layout::{Draft, VERSION};
use crate::{Dataset, Description, Kind, Unit, Written, grid, json};
use hdf5_metno::{self as h5, Group, Location, Result};
use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

pub(super) fn write(draft: &Draft, written: &[Written]) -> crate::Result<()> {
    let file = NewFile::create(draft.folder.join(step_file(draft.step)))?;
    file.edit(|root| {
        describe_series(root, draft.description)?;
        iteration(root, draft, written)
    })?;
    file.close()
}

fn describe_series(root: &Group, description: &Description) -> Result<()> {
    let provenance = &description.provenance;
    let note = |key| provenance.attributes.get(key).map(String::as_str);
    root.text("openPMD", "1.1.0")?;
    root.number("openPMDextension", 0u32)?;
    root.text("basePath", "/data/%T/")?;
    root.text("iterationEncoding", "fileBased")?;
    root.text("iterationFormat", "data_%T")?;
    root.text("author", note("author").unwrap_or("unknown"))?;
    if let Some(comment) = note("comment") {
        root.text("comment", comment)?;
    }
    root.text("software", "imbrex")?;
    root.text("softwareVersion", &provenance.version)?;
    root.text("date", &date(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()))?;
    root.number(LAYOUT, VERSION)?;
    root.text("imbrexProvenance", &json::provenance(provenance).to_string())
}

fn iteration(root: &Group, draft: &Draft, written: &[Written]) -> Result<()> {
    let iteration = root.create_group(&format!("data/{}", draft.step))?;
    let time_step = draft.description.time_step.as_ref();
    let (dt, si) = time_step.map_or((1.0, 1.0), |(dt, unit)| (*dt, unit.si()));
    iteration.number("time", draft.step as f64 * dt)?;
    iteration.number("dt", dt)?;
    iteration.number("timeUnitSI", si)?;

    // For each species, its number of particles and the components of its position.
    let mut positions = BTreeMap::<&str, (u64, Vec<(&str, &Unit)>)>::new();
    for written in written {
        let dataset = &draft.description.datasets[written.dataset];
        let (parent, name) = match &dataset.kind {
            Kind::Field { name, .. } => (group(&iteration, "meshes")?, name),
            Kind::Record { species, name } => {
                if let Some(axis) = name.strip_prefix("position/") {
                    let position = positions.entry(species).or_insert((written.shape[0], vec![]));
                    position.1.push((axis, &dataset.unit));
                }
                (group(&group(&iteration, "particles")?, species)?, name)
            }
        };
        let new_record = name.split_once('/').filter(|(record, _)| !parent.link_exists(record));
        if let Some((record, _)) = new_record {
            describe_record(&*parent.create_group(record)?, dataset)?;
        }
        let component = join(&parent, name, draft.step, dataset, written)?;
        describe_component(&component, dataset, written)?;
        if !name.contains('/') {
            describe_record(&component, dataset)?;
        }
    }
    for (species, (count, axes)) in positions {
        complete_species(&iteration.group(&format!("particles/{species}"))?, count, &axes)?;
    }
    // The standard allows these only if their groups exist.
    for kind in ["meshes", "particles"] {
        if iteration.link_exists(kind) {
            root.text(&format!("{kind}Path"), &format!("{kind}/"))?;
        }
    }
    Ok(())
}

/// Opens a group, or makes it.
fn group(parent: &Group, name: &str) -> Result<Group> {
    if parent.link_exists(name) { parent.group(name) } else { parent.create_group(name) }
}

/// Makes a virtual dataset over the parts. HDF5 looks for their paths from the step's file.
fn join(
    parent: &Group,
    name: &str,
    step: u64,
    dataset: &Dataset,
    written: &Written,
) -> Result<h5::Dataset> {
    let tile = part::shape(dataset, &written.chunks);
    let whole: Vec<_> = written.shape.iter().map(|&n| 0..n).collect();
    let fill = raw::with_fill(dataset.element, dataset.fill())?;
    let mut builder = parent.new_dataset_builder().set_dcpl(&fill);
    for shard in &written.shards {
        let cells = grid::overlap(&whole, shard, &tile);
        if cells.iter().any(|range| range.is_empty()) {
            continue;
        }
        let corner: Vec<u64> = cells.iter().map(|range| range.start).collect();
        builder = builder.virtual_map(
            part_file(step, written.dataset as u64, shard),
            VALUES,
            raw::lengths(&tile),
            raw::slab(&cells, &corner),
            raw::lengths(&written.shape),
            raw::slab(&cells, &vec![0; cells.len()]),
        );
    }
    let builder = builder.empty_as(raw::descriptor(dataset.element));
    let joined = builder.shape(raw::lengths(&written.shape)).create(name)?;
    joined.numbers(PART_SHAPE, &tile)?;
    Ok(joined)
}

fn describe_record(record: &Location, dataset: &Dataset) -> Result<()> {
    record.numbers("unitDimension", &dataset.unit.dimension())?;
    record.number("timeOffset", 0.0f64)?;
    if let Kind::Field { shape, spacing, origin, length_unit, .. } = &dataset.kind {
        record.text("geometry", "cartesian")?;
        record.text("dataOrder", "C")?;
        record.texts("axisLabels", &["z", "y", "x"][3 - shape.len()..])?;
        record.numbers("gridSpacing", spacing)?;
        record.numbers("gridGlobalOffset", origin)?;
        record.number("gridUnitSI", length_unit.si())?;
    }
    Ok(())
}

fn describe_component(component: &Location, dataset: &Dataset, written: &Written) -> Result<()> {
    component.number("unitSI", dataset.unit.si())?;
    if let Kind::Field { shape, .. } = &dataset.kind {
        component.numbers("position", &vec![0.0f64; shape.len()])?;
    }
    component.text("imbrexUnit", &dataset.unit.to_string())?;
    component.text("imbrexCodec", &dataset.codec.to_string())?;
    component.text("imbrexChunksByCodec", &serde_json::json!(written.codecs).to_string())
}

/// Adds what the standard wants beside the user's records.
fn complete_species(species: &Group, count: u64, axes: &[(&str, &Unit)]) -> Result<()> {
    let dimension = axes[0].1.dimension();
    if !species.link_exists("positionOffset") {
        let record = species.create_group("positionOffset")?;
        record.numbers("unitDimension", &dimension)?;
        record.number("timeOffset", 0.0f64)?;
        for (axis, unit) in axes {
            let constant = record.create_group(axis)?;
            constant.number("value", 0.0f64)?;
            constant.numbers("shape", &[count])?;
            constant.number("unitSI", unit.si())?;
        }
    }

    // The particles are in no order, so there is one patch, which spans all of space.
    let patches = species.create_group(PATCHES)?;
    for (name, value) in [("numParticles", count), ("numParticlesOffset", 0)] {
        let record = patches.new_dataset_builder().with_data(&[value]).create(name)?;
        record.numbers("unitDimension", &[0.0f64; 7])?;
        record.number("unitSI", 1.0f64)?;
    }
    for (name, value) in [("offset", f64::MIN / 2.0), ("extent", f64::MAX)] {
        let record = patches.create_group(name)?;
        record.numbers("unitDimension", &dimension)?;
        for (axis, _) in axes {
            let component = record.new_dataset_builder().with_data(&[value]).create(*axis)?;
            component.number("unitSI", 1.0f64)?;
        }
    }
    Ok(())
}
