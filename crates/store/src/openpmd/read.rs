//! Reading a finished step.
//!
//! The parts are read one by one, and not through the virtual dataset, because HDF5 gives fill
//! values for a file that it cannot open.

use super::{LAYOUT, PART_SHAPE, PATCHES, VALUES, file, parse_part_file, raw, step_file};
use crate::layout::{Array, VERSION};
use crate::{Error, Result, grid};
use hdf5_metno as h5;
use imbrex_codec::Type;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// Opens a step's file, if it follows our conventions.
pub(super) fn open_step(path: &Path) -> Result<h5::File> {
    let root = file::open(path)?;
    match root.attr(LAYOUT).and_then(|version| version.read_scalar::<u64>()) {
        Ok(VERSION) => Ok(root),
        Ok(version) => Err(Error::at(path, format_args!("has layout {version}; update imbrex"))),
        Err(_) => Err(Error::at(path, "was not written by imbrex; read it with openPMD-api")),
    }
}

/// The datasets of a step, by name.
pub(super) fn datasets(store: &Path, step: u64) -> Result<BTreeMap<String, h5::Dataset>> {
    let path = store.join(step_file(step));
    let root = open_step(&path)?;
    let list = || {
        let (iteration, mut found) = (root.group(&format!("data/{step}"))?, BTreeMap::new());
        for kind in iteration.member_names()? {
            collect(&iteration.group(&kind)?, "", &mut found)?;
        }
        Ok(found)
    };
    list().map_err(|error| file::reading(&path, &error))
}

fn collect(
    group: &h5::Group,
    prefix: &str,
    found: &mut BTreeMap<String, h5::Dataset>,
) -> h5::Result<()> {
    let depth = prefix.matches('/').count();
    for member in group.member_names()? {
        if group.loc_type_by_name(&member)? == h5::LocationType::Dataset {
            found.insert(format!("{prefix}{member}"), group.dataset(&member)?);
        } else if depth == 0 || (depth == 1 && member != PATCHES) {
            collect(&group.group(&member)?, &format!("{prefix}{member}/"), found)?;
        }
    }
    Ok(())
}

/// A dataset and its parts.
pub(super) struct Joined {
    element: Type,
    shape: Vec<u64>,
    fill: Vec<u8>,
    /// The shape of a part.
    tile: Vec<u64>,
    /// The file of each part that was written, by its place.
    parts: BTreeMap<Vec<u64>, PathBuf>,
}

impl Joined {
    pub(super) fn open(store: &Path, step: u64, name: &str) -> Result<Self> {
        let path = store.join(step_file(step));
        let Some(dataset) = datasets(store, step)?.remove(name) else {
            return Err(Error::usage(&path, format_args!("has no dataset {name:?}")));
        };
        Self::of(&dataset, store, step).map_err(|error| file::reading(&path, &error))
    }

    fn of(dataset: &h5::Dataset, store: &Path, step: u64) -> h5::Result<Self> {
        use Type::*;
        let stored = dataset.dtype()?.to_descriptor()?;
        let mut elements = [F32, F64, I8, I16, I32, I64, U8, U16, U32, U64].into_iter();
        let element = elements.find(|&element| raw::descriptor(element) == stored);
        let element = element.ok_or("a dataset does not hold plain numbers")?;
        let shape: Vec<u64> = dataset.space()?.shape().iter().map(|&n| n as u64).collect();
        let tile: Vec<u64> = dataset.attr(PART_SHAPE)?.read_raw()?;
        let is_sane = |shape| grid::bytes(shape, element).is_some();
        if tile.len() != shape.len() || tile.contains(&0) || !is_sane(&tile) || !is_sane(&shape) {
            return Err("the shape of a dataset does not suit that of its parts".into());
        }
        let (settings, mut parts) = (dataset.dcpl()?, BTreeMap::new());
        if dataset.layout() == h5::dataset::Layout::Virtual {
            for source in raw::sources(&settings)? {
                let part = parse_part_file(step, &source).filter(|(_, at)| at.len() == tile.len());
                let (_, place) =
                    part.ok_or("a dataset names a file that is not one of its parts")?;
                parts.insert(place, store.join(source));
            }
        } else if dataset.storage_size() > 0 {
            return Err("a dataset has been rewritten, and is no longer made of parts".into());
        }
        Ok(Self { element, shape, fill: raw::fill(&settings, element)?, tile, parts })
    }

    fn read_part(
        &self,
        file: &h5::File,
        place: &[u64],
        region: &[Range<u64>],
        into: &mut [u8],
    ) -> h5::Result<()> {
        let values = file.dataset(VALUES)?;
        let (space, kind) = (values.space()?, values.dtype()?.to_descriptor()?);
        if space.shape() != raw::lengths(&self.tile) || kind != raw::descriptor(self.element) {
            return Err("its shape or type is not the one that its step gives".into());
        }
        let cells = grid::overlap(region, place, &self.tile);
        let corner: Vec<u64> = place.iter().zip(&self.tile).map(|(at, n)| at * n).collect();
        let (start, shape): (Vec<u64>, Vec<u64>) =
            region.iter().map(|range| (range.start, range.end - range.start)).unzip();
        let from = space.select(raw::slab(&cells, &corner))?;
        let to = h5::Dataspace::try_new(raw::lengths(&shape))?.select(raw::slab(&cells, &start))?;
        raw::read(&values, self.element, (&from, &to), into)
    }
}

impl Array for Joined {
    fn element(&self) -> Type {
        self.element
    }

    fn shape(&self) -> &[u64] {
        &self.shape
    }

    fn read(&self, region: &[Range<u64>], into: &mut [u8]) -> Result<()> {
        let size = self.fill.len();
        grid::for_each(&grid::tiles(region, &self.tile), |place| match self.parts.get(place) {
            Some(path) => self
                .read_part(&file::open(path)?, place, region, into)
                .map_err(|error| file::reading(path, &error)),
            None => grid::rows((region, into), (place, &self.tile), size, |row, _| {
                row.chunks_exact_mut(size).for_each(|cell| cell.copy_from_slice(&self.fill));
            }),
        })
    }
}
