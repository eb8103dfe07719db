//! What openPMD asks of a description.

use super::PATCHES;
use crate::{Dataset, Description, Kind};
use std::collections::{BTreeMap, BTreeSet};

pub(super) fn check(description: &Description) -> Result<(), String> {
    // The first component of each record, since the record has the attributes for all of them.
    let mut firsts = BTreeMap::new();
    let mut species = BTreeMap::<&str, Vec<&str>>::new();
    for dataset in &description.datasets {
        let whole = dataset.name();
        if !whole.chars().all(|c| c.is_ascii_alphanumeric() || "_/".contains(c)) {
            return Err(format!("openPMD cannot have the name {whole:?}; use a-z, A-Z, 0-9 and _"));
        }
        let (Kind::Field { name, .. } | Kind::Record { name, .. }) = &dataset.kind;
        if let Kind::Record { species: owner, .. } = &dataset.kind {
            species.entry(owner).or_default().push(name);
        }
        if let Some((_, component)) = name.split_once('/') {
            let record = whole[..whole.len() - component.len()].to_owned();
            check_components(firsts.entry(record).or_insert(dataset), dataset)?;
        }
    }
    species.iter().try_for_each(|(species, records)| check_species(species, records))
}

fn check_components(first: &Dataset, other: &Dataset) -> Result<(), String> {
    let grid = |dataset: &Dataset| match &dataset.kind {
        Kind::Field { spacing, origin, length_unit, .. } => {
            Some((spacing.clone(), origin.clone(), length_unit.si()))
        }
        Kind::Record { .. } => None,
    };
    let shared = if first.unit.dimension() != other.unit.dimension() {
        "units of the same dimension"
    } else if grid(first) != grid(other) {
        "the same axes, spacing and origin"
    } else {
        return Ok(());
    };
    let (first, other) = (first.name(), other.name());
    Err(format!("in openPMD {first:?} and {other:?} are one record; give them {shared}"))
}

fn check_species(species: &str, records: &[&str]) -> Result<(), String> {
    // A record without components counts as one with an empty name.
    let components = |record: &str| -> BTreeSet<&str> {
        let split = records.iter().map(|name| name.split_once('/').unwrap_or((name, "")));
        split.filter(|(name, _)| *name == record).map(|(_, component)| component).collect()
    };
    let (position, offset) = (components("position"), components("positionOffset"));
    let fix = if position.is_empty() || position.contains("") {
        "a position with a component for each axis; add records such as \"position/x\""
    } else if !offset.is_empty() && offset != position {
        "the same components in \"positionOffset\" as in \"position\"; add or remove some"
    } else if !components(PATCHES).is_empty() {
        "the name \"particlePatches\" to be free; rename that record"
    } else {
        return Ok(());
    };
    Err(format!("for the species {species:?}, openPMD needs {fix}"))
}
