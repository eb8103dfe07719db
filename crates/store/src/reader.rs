//! Reading finished steps.

use crate::layout::{Array, Layout};
use crate::{Error, Result, folder, grid};
use imbrex_codec::Element;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// The bytes that one read may return.
const MOST: u64 = 64 << 30;

/// Reads output in either format. Programs use it through `imbrex::io::Reader`.
#[derive(Clone)]
pub struct Reader {
    path: PathBuf,
    layout: &'static dyn Layout,
}

impl Reader {
    /// Opens the folder that a job wrote.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        Ok(Self { layout: folder::recognise(&path)?, path })
    }

    /// The steps that are finished by now, in order.
    pub fn steps(&self) -> Result<Vec<u64>> {
        folder::steps(&self.path, self.layout)
    }

    /// The names of a step's datasets, such as `u` and `ions/position/x`, sorted.
    pub fn datasets(&self, step: u64) -> Result<Vec<String>> {
        if !folder::has_step(&self.path, self.layout, step)? {
            let text = match self.steps()?.into_iter().min_by_key(|other| other.abs_diff(step)) {
                Some(nearest) => format!("has no step {step}; the nearest is {nearest}"),
                None => format!("has no step {step}, nor any other yet"),
            };
            return Err(Error::usage(&self.path, text));
        }
        let mut names = self.layout.datasets(&self.path, step)?;
        names.sort_unstable();
        Ok(names)
    }

    /// The length of each of a dataset's axes.
    pub fn shape(&self, step: u64, name: &str) -> Result<Vec<usize>> {
        Ok(self.array(step, name)?.shape().iter().map(|&n| n as usize).collect())
    }

    /// The values in a region, which has a range for each axis. The last axis varies fastest.
    pub fn read<T: Element>(
        &self,
        step: u64,
        name: &str,
        region: &[Range<usize>],
    ) -> Result<Vec<T>> {
        let region: Vec<_> = region.iter().map(|r| r.start as u64..r.end as u64).collect();
        self.load(step, name, &*self.array(step, name)?, &region)
    }

    /// All the values of a dataset.
    pub fn read_all<T: Element>(&self, step: u64, name: &str) -> Result<Vec<T>> {
        let array = self.array(step, name)?;
        let region: Vec<_> = array.shape().iter().map(|&n| 0..n).collect();
        self.load(step, name, &*array, &region)
    }

    fn array(&self, step: u64, name: &str) -> Result<Box<dyn Array>> {
        let names = self.datasets(step)?;
        if !names.iter().any(|other| other == name) {
            let text = format!("has no dataset {name:?} in step {step}; it has {names:?}");
            return Err(Error::usage(&self.path, text));
        }
        self.layout.array(&self.path, step, name)
    }

    fn load<T: Element>(
        &self,
        step: u64,
        name: &str,
        array: &dyn Array,
        region: &[Range<u64>],
    ) -> Result<Vec<T>> {
        let refuse = |why: &str| {
            Error::usage(&self.path, format_args!("cannot give {name:?} of step {step}: {why}"))
        };
        if array.element() != T::TYPE {
            let [is, asked] = [array.element(), T::TYPE].map(|t| format!("{t:?}").to_lowercase());
            return Err(refuse(&format!("it holds {is}, not {asked}; read it as {is}")));
        }
        let shape = array.shape();
        let is_within =
            |(range, &n): (&Range<u64>, &u64)| range.start <= range.end && range.end <= n;
        if region.len() != shape.len() || !region.iter().zip(shape).all(is_within) {
            return Err(refuse(&format!(
                "the region {region:?} is not within its shape {shape:?}; give a range within \
                 each axis"
            )));
        }
        if region.iter().any(Range::is_empty) {
            return Ok(Vec::new());
        }
        let lengths: Vec<u64> = region.iter().map(|range| range.end - range.start).collect();
        let bytes = grid::bytes(&lengths, T::TYPE).filter(|&bytes| bytes <= MOST);
        let bytes = bytes.ok_or_else(|| refuse("a read may take 64 GiB; read it in regions"))?;
        let mut values = usize::try_from(bytes)
            .ok()
            .and_then(|bytes| bytemuck::try_zeroed_vec::<T>(bytes / size_of::<T>()).ok())
            .ok_or_else(|| refuse("there is not enough memory; read it in smaller regions"))?;
        array.read(region, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Reader").field(&self.path).finish()
    }
}
