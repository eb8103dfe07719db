//! What a store holds.

use crate::{Format, Unit, grid};
use imbrex_codec::{Codec, Framing, Type};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Where the output came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// The program's name.
    pub program: String,
    /// Its command line, after the name.
    pub arguments: Vec<String>,
    /// The version of imbrex.
    pub version: String,
    /// The number of ranks.
    pub ranks: usize,
    /// The number of workers.
    pub workers: usize,
    /// The settings of the runtime and of the output.
    pub settings: BTreeMap<String, String>,
    /// The user's own notes.
    pub attributes: BTreeMap<String, String>,
}

/// All that the steps of one job have in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// Where the output came from.
    pub provenance: Provenance,
    /// The simulated time from one step number to the next.
    pub time_step: Option<(f64, Unit)>,
    /// What a step may hold.
    pub datasets: Vec<Dataset>,
}

/// An array that steps may hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dataset {
    /// Its name and what it stands for.
    pub kind: Kind,
    /// The type of its values.
    pub element: Type,
    /// The unit of its values.
    pub unit: Unit,
    /// The codec that was asked for.
    pub codec: Codec,
    /// What [`Format::framing`] gives for that codec.
    pub framing: Framing,
    /// The shape of a chunk, which holds at most 1 GiB.
    pub chunk: Vec<u64>,
}

/// What a dataset stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// Values on a regular mesh.
    Field {
        /// Such as `u`, or `E/x` for a component.
        name: String,
        /// The cells along 1 to 3 axes, the last of which varies fastest.
        shape: Vec<u64>,
        /// The size of a cell along each axis.
        spacing: Vec<f64>,
        /// The place of the first cell along each axis.
        origin: Vec<f64>,
        /// The unit of `spacing` and `origin`.
        length_unit: Unit,
        /// The bytes of one element, for cells that nobody wrote.
        fill: Option<Vec<u8>>,
    },
    /// One value for each particle of a species.
    Record {
        /// Such as `ions`.
        species: String,
        /// Such as `id`, or `position/x` for a component.
        name: String,
    },
}

/// A box of a dataset's chunks that one writer puts in one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// An index into [`Description::datasets`].
    pub dataset: usize,
    /// Its place in the grid of shards.
    pub shard: Vec<u64>,
    /// The chunks in a shard along each axis: at most 2^24 in all.
    pub chunks: Vec<u64>,
}

/// What a step holds of one dataset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Written {
    /// An index into [`Description::datasets`].
    pub dataset: usize,
    /// Its shape in this step. A record's length may be 0.
    pub shape: Vec<u64>,
    /// The chunks in a shard along each axis, as in its parts.
    pub chunks: Vec<u64>,
    /// The places of the parts that exist.
    pub shards: Vec<Vec<u64>>,
    /// How many chunks each codec really encoded.
    pub codecs: BTreeMap<String, u64>,
    /// The bytes of the encoded chunks.
    pub stored: u64,
}

impl Dataset {
    /// The name that a reader knows it by, such as `E/x` or `ions/position/x`.
    pub fn name(&self) -> String {
        match &self.kind {
            Kind::Field { name, .. } => name.clone(),
            Kind::Record { species, name } => format!("{species}/{name}"),
        }
    }

    /// The bytes of the value of cells that nobody wrote, if there may be any.
    pub(crate) fn fill(&self) -> Option<&[u8]> {
        match &self.kind {
            Kind::Field { fill, .. } => fill.as_deref(),
            Kind::Record { .. } => None,
        }
    }

    fn check(&self, format: Format) -> Result<(), String> {
        let (Kind::Field { name, .. } | Kind::Record { name, .. }) = &self.kind;
        if name.split('/').count() > 2 {
            return Err("a name may have only one `/`, before a component, as in `E/x`".into());
        }
        name.split('/').try_for_each(check_name)?;
        let axes = match &self.kind {
            Kind::Record { species, .. } => check_name(species).map(|()| 1)?,
            Kind::Field { shape, spacing, origin, .. } => {
                check_mesh(shape, spacing, origin, self.element).map(|()| shape.len())?
            }
        };
        if self.fill().is_some_and(|fill| fill.len() != self.element.size()) {
            return Err("its fill must be one value of its own type".into());
        }
        if self.chunk.len() != axes || grid::chunk_bytes(&self.chunk, self.element).is_none() {
            return Err(format!(
                "it cannot have chunks of {:?}; give {axes} lengths above 0 that make at most 1 GiB",
                self.chunk
            ));
        }
        if self.framing != format.framing(self.codec)? {
            return Err(format!("its framing is not the one that {format} has for {}", self.codec));
        }
        if self.framing == Framing::Zfp && !matches!(self.element, Type::F32 | Type::F64) {
            return Err("zfp takes only f32 and f64; choose a lossless codec for integers".into());
        }
        Ok(())
    }
}

fn check_mesh(shape: &[u64], spacing: &[f64], origin: &[f64], element: Type) -> Result<(), String> {
    let axes = shape.len();
    if !(1..=3).contains(&axes) {
        return Err(format!("it has {axes} axes; a field may have 1 to 3"));
    }
    if grid::bytes(shape, element).is_none() {
        return Err(format!("its shape {shape:?} is too large; a field holds at most 2^62 bytes"));
    }
    if spacing.len() != axes || !spacing.iter().all(|x| x.is_finite() && *x > 0.0) {
        return Err(format!("its spacing is {spacing:?}; give {axes} finite numbers above 0"));
    }
    if origin.len() != axes || !origin.iter().all(|x| x.is_finite()) {
        return Err(format!("its origin is {origin:?}; give {axes} finite numbers"));
    }
    Ok(())
}

/// Refuses a piece of a name that is not safe as a file's name.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let is_plain = |c: char| c.is_alphanumeric() || "_-+.".contains(c);
    if !(1..=100).contains(&name.len()) || !name.chars().all(is_plain) {
        Err(format!("{name:?} cannot be a name; use 1 to 100 bytes of letters, digits and _ - + ."))
    } else if name.starts_with('.') {
        Err(format!("{name:?} cannot be a name; begin it with something other than a dot"))
    } else {
        Ok(())
    }
}

/// Finds whether a format can hold what is described.
///
/// # Errors
/// If a name is illegal or clashes with another, or a setting makes no sense.
pub fn check(format: Format, description: &Description) -> Result<(), String> {
    let layout = format.layout()?;
    if let Some((time, _)) = description.time_step
        && !(time.is_finite() && time > 0.0)
    {
        return Err(format!("the time step is {time}; give a finite number above 0"));
    }
    // Each path in lower case, since some file systems ignore case, with what first used it.
    let mut paths = BTreeMap::new();
    for dataset in &description.datasets {
        let name = dataset.name();
        dataset.check(format).map_err(|why| format!("{name:?} cannot be written: {why}"))?;
        let is_field = matches!(dataset.kind, Kind::Field { .. });
        for end in name.match_indices('/').map(|(at, _)| at).chain([name.len()]) {
            let (path, is_group) = (&name[..end], end < name.len());
            let usage = (path.to_owned(), is_group, is_field);
            if let Some((other, first)) =
                paths.insert(path.to_lowercase(), (name.clone(), usage.clone()))
                && !(is_group && first == usage)
            {
                return Err(format!("the names {other:?} and {name:?} clash; rename one of them"));
            }
        }
    }
    layout.check(description)
}
