//! Which indices an array has.

use super::{Face, Index, Ordinal, Placement};
use crate::roster::WorkerId;
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

/// The indices of an array, and where its actors go. It holds at most 2³² − 1 of them.
///
/// Unless told otherwise, each worker gets one run of consecutive indices, with the last
/// coordinate running fastest, and so neighbours mostly share a worker.
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::{Index, Shape};
///
/// let torus = Shape::grid([4, 3]).periodic();
/// assert_eq!((torus.len(), torus.sizes()), (12, [4, 3]));
/// assert_eq!(torus.indices().nth(4), Some(Index::from([1, 1])));
/// assert_eq!(Shape::sparse([7, 1000, 7]).round_robin().len(), 2);
/// ```
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct Shape {
    extent: Extent,
    pub(crate) placement: Placement,
    pub(crate) pinned: bool,
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
enum Extent {
    /// Sizes beyond `dims` are 1.
    Grid { dims: u8, sizes: [usize; 3], periodic: [bool; 3] },
    /// In rising order.
    Keys(Arc<[usize]>),
    /// A grid that lacks some cells. It has those with these packed indices, in rising order.
    Holed { dims: u8, sizes: [usize; 3], periodic: [bool; 3], cells: Arc<[u64]> },
}

impl Shape {
    /// `len` actors, numbered from 0.
    pub fn line(len: usize) -> Self {
        Self::grid([len])
    }

    /// A grid of one, two or three dimensions. In three, a side has fewer than 2²¹ actors.
    pub fn grid<const N: usize>(sizes: [usize; N]) -> Self {
        const { assert!(N >= 1 && N <= 3, "a grid has one, two or three dimensions") };
        let sizes = std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(1));
        let extent = Extent::Grid { dims: N as u8, sizes, periodic: [false; 3] };
        Self { extent, placement: Placement::Block, pinned: false }
    }

    /// One actor for each distinct key. Every rank keeps the list of keys.
    pub fn sparse(keys: impl IntoIterator<Item = usize>) -> Self {
        let mut keys: Vec<_> = keys.into_iter().collect();
        keys.sort_unstable();
        keys.dedup();
        Self { extent: Extent::Keys(keys.into()), placement: Placement::Block, pinned: false }
    }

    /// Joins the opposite edges of a grid along every axis.
    #[must_use]
    pub fn periodic(self) -> Self {
        self.periodic_along([true; 3])
    }

    /// Joins the opposite edges of a grid along the axes marked `true`.
    #[must_use]
    pub fn periodic_along<const N: usize>(mut self, axes: [bool; N]) -> Self {
        if let Extent::Grid { periodic, .. } | Extent::Holed { periodic, .. } = &mut self.extent {
            *periodic = std::array::from_fn(|axis| axes.get(axis) == Some(&true));
        }
        self
    }

    /// Deals the actors out to the job's workers in turn.
    #[must_use]
    pub fn round_robin(self) -> Self {
        Self { placement: Placement::RoundRobin, ..self }
    }

    /// Puts each actor on the rank that `rank_of` gives. Every rank keeps the resulting table.
    #[must_use]
    pub fn on_ranks(self, rank_of: impl FnMut(Index) -> usize) -> Self {
        Self { placement: Placement::Ranks(self.table(rank_of)), ..self }
    }

    /// Puts each actor on the worker that `worker_of` gives. Workers are numbered across the job,
    /// rank by rank. Every rank keeps the resulting table.
    #[must_use]
    pub fn on_workers(self, worker_of: impl FnMut(Index) -> usize) -> Self {
        Self { placement: Placement::Workers(self.table(worker_of)), ..self }
    }

    /// Keeps balancers from moving the actors, which otherwise only start where they are placed.
    #[must_use]
    pub fn pinned(self) -> Self {
        Self { pinned: true, ..self }
    }

    fn table(&self, mut place: impl FnMut(Index) -> usize) -> Arc<[u32]> {
        self.indices().map(|index| u32::try_from(place(index)).unwrap_or(u32::MAX)).collect()
    }

    /// The number of actors.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.extent {
            Extent::Grid { sizes, .. } => {
                sizes.iter().fold(1, |len, size| size.saturating_mul(len))
            }
            Extent::Keys(keys) => keys.len(),
            Extent::Holed { cells, .. } => cells.len(),
        }
    }

    /// Whether there are no actors.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of actors along each of the first `N` axes, with any that have been removed from
    /// a grid.
    pub fn sizes<const N: usize>(&self) -> [usize; N] {
        let sizes = match &self.extent {
            Extent::Grid { sizes, .. } | Extent::Holed { sizes, .. } => *sizes,
            Extent::Keys(keys) => [keys.len(), 1, 1],
        };
        std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(1))
    }

    /// Every index, in the order that gathers and reductions use. A shape too large to spawn
    /// has none.
    pub fn indices(&self) -> impl Iterator<Item = Index> {
        let len = if self.check_size().is_ok() { self.len() } else { 0 };
        (0..len as Ordinal).map(|ordinal| self.index(ordinal))
    }

    /// Whether a shape that was read from a checkpoint is one that a job could have saved.
    pub(crate) fn is_storable(&self) -> bool {
        let is_grid = |dims: u8, sizes: &[usize; 3]| {
            let (used, unused) = sizes.split_at(usize::from(dims.min(3)));
            (1..=3).contains(&dims)
                && used.iter().all(|&size| size as u64 <= Index::limit(dims))
                && unused.iter().all(|&size| size == 1)
        };
        let is_sound = match &self.extent {
            Extent::Grid { dims, sizes, .. } => is_grid(*dims, sizes),
            Extent::Keys(keys) => keys.is_sorted_by(|a, b| a < b),
            Extent::Holed { dims, sizes, cells, .. } => {
                is_grid(*dims, sizes)
                    && cells.is_sorted_by(|a, b| a < b)
                    && cells.iter().all(|&packed| self.admits(Index { dims: *dims, packed }))
            }
        };
        let names_places = matches!(self.placement, Placement::Ranks(_) | Placement::Workers(_));
        is_sound && !names_places && self.check_size().is_ok()
    }

    pub(crate) fn check_size(&self) -> Result<()> {
        let side = match self.extent {
            Extent::Grid { dims, sizes, .. } => {
                sizes.iter().all(|&n| n as u64 <= Index::limit(dims))
            }
            Extent::Keys(_) | Extent::Holed { .. } => true,
        };
        if side && self.len() <= Ordinal::MAX as usize {
            return Ok(());
        }
        Err(Error::usage(format!(
            "{self} is too large: an array holds under 2^32 actors, and under 2^21 along a side \
             in three dimensions; give each actor more of the problem"
        )))
    }

    /// How many indices are their own ordinals: all of a line's, and none of any other shape's.
    pub(crate) fn line_len(&self) -> usize {
        if let Extent::Grid { dims: 1, sizes, .. } = &self.extent { sizes[0] } else { 0 }
    }

    #[inline(always)]
    pub(crate) fn ordinal(&self, index: Index) -> Option<Ordinal> {
        match &self.extent {
            Extent::Grid { dims: 1, sizes, .. } if index.dims == 1 => {
                (index.packed < sizes[0] as u64).then_some(index.packed as Ordinal)
            }
            Extent::Grid { dims: 2, sizes, .. } if index.dims == 2 => {
                let [i, j] = index.coords();
                (i < sizes[0] && j < sizes[1]).then(|| (i * sizes[1] + j) as Ordinal)
            }
            Extent::Grid { dims: 3, sizes, .. } if index.dims == 3 => {
                let [i, j, k] = index.coords();
                (i < sizes[0] && j < sizes[1] && k < sizes[2])
                    .then(|| ((i * sizes[1] + j) * sizes[2] + k) as Ordinal)
            }
            Extent::Keys(keys) if index.dims == 1 => {
                keys.binary_search(&index.key()).ok().map(|ordinal| ordinal as Ordinal)
            }
            Extent::Holed { dims, cells, .. } if index.dims == *dims => {
                cells.binary_search(&index.packed).ok().map(|ordinal| ordinal as Ordinal)
            }
            _ => None,
        }
    }

    /// Whether the array could have `index`.
    pub(crate) fn admits(&self, index: Index) -> bool {
        match &self.extent {
            Extent::Keys(_) => index.dims == 1,
            Extent::Grid { dims, sizes, .. } | Extent::Holed { dims, sizes, .. } => {
                index.dims == *dims
                    && index.coords::<3>().iter().zip(sizes).all(|(at, size)| at < size)
            }
        }
    }

    /// Whether `index`, which is within the grid, has been removed from it.
    #[inline(always)]
    pub(crate) fn is_hole(&self, index: Index) -> bool {
        matches!(&self.extent, Extent::Holed { cells, .. } if cells.binary_search(&index.packed).is_err())
    }

    /// The same array with just `indices`, which it admits and which rise, on the workers `homes`.
    pub(crate) fn with_only(
        &self,
        indices: impl ExactSizeIterator<Item = Index>,
        homes: Vec<WorkerId>,
    ) -> Self {
        let extent = match self.extent {
            Extent::Keys(_) => Extent::Keys(indices.map(Index::key).collect()),
            Extent::Grid { dims, sizes, periodic }
            | Extent::Holed { dims, sizes, periodic, .. } => {
                if indices.len() == sizes.iter().product::<usize>() {
                    Extent::Grid { dims, sizes, periodic }
                } else {
                    Extent::Holed {
                        dims,
                        sizes,
                        periodic,
                        cells: indices.map(|index| index.packed).collect(),
                    }
                }
            }
        };
        Self { extent, placement: Placement::Workers(homes.into()), pinned: self.pinned }
    }

    pub(crate) fn index(&self, ordinal: Ordinal) -> Index {
        let n = ordinal as usize;
        match &self.extent {
            Extent::Grid { dims, sizes: [_, cols, depth], .. } => {
                Index::pack(&[n / depth / cols, n / depth % cols, n % depth][..usize::from(*dims)])
            }
            Extent::Keys(keys) => keys[n].into(),
            Extent::Holed { dims, cells, .. } => Index { dims: *dims, packed: cells[n] },
        }
    }

    /// Which faces of `index` have a neighbour.
    pub(crate) fn sides(&self, index: Index) -> Sides {
        let mut sides = Sides::default();
        for face in Face::ALL.into_iter().take(2 * usize::from(index.dims)) {
            if let Some(other) = self.shifted(index, face.axis(), face.sign())
                && !self.is_hole(other)
            {
                sides.present |= 1 << face as u8;
                sides.wrapped |= u8::from(other != index.beyond(face)) << face as u8;
            }
        }
        sides
    }

    /// Takes the next face of `index` out of `sides`, and gives it with its neighbour.
    #[inline(always)]
    pub(crate) fn next_face(&self, index: Index, sides: &mut Sides) -> Option<(Face, Index)> {
        let face = *Face::ALL.get(sides.present.trailing_zeros() as usize)?;
        sides.present &= sides.present - 1;
        match sides.wrapped >> face as u8 & 1 {
            0 => Some((face, index.beyond(face))),
            _ => Some((face, self.shifted(index, face.axis(), face.sign())?)),
        }
    }

    /// The index `by` away from `index` along `axis`, if that is within the grid.
    #[inline(always)]
    pub(crate) fn shifted(&self, index: Index, axis: usize, by: isize) -> Option<Index> {
        let (Extent::Grid { sizes, periodic, .. } | Extent::Holed { sizes, periodic, .. }) =
            &self.extent
        else {
            return None;
        };
        let (size, moved) = (sizes[axis] as isize, (index.coord(axis) as isize).checked_add(by)?);
        match (0..size).contains(&moved) {
            true => index.with_coord(axis, moved as usize),
            false if periodic[axis] => index.with_coord(axis, moved.rem_euclid(size) as usize),
            false => None,
        }
    }
}

/// A bit for each face of an actor that has a neighbour, and for those that wrap round to it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sides {
    present: u8,
    wrapped: u8,
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.extent {
            Extent::Grid { dims, sizes, .. } => {
                write!(f, "a grid of {:?}", &sizes[..usize::from(*dims)])
            }
            Extent::Keys(keys) => write!(f, "a sparse array of {} keys", keys.len()),
            Extent::Holed { dims, sizes, cells, .. } => {
                write!(
                    f,
                    "a grid of {:?} with {} actors left",
                    &sizes[..usize::from(*dims)],
                    cells.len()
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indices_and_ordinals_agree() {
        let sparse = Shape::sparse([usize::MAX, 4, 9, 4]);
        for shape in [Shape::line(5), Shape::grid([3, 4]), Shape::grid([2, 3, 4]), sparse] {
            let indices: Vec<_> = shape.indices().collect();
            assert!(indices.is_sorted() && indices.len() == shape.len());
            for (ordinal, &index) in indices.iter().enumerate() {
                assert_eq!(shape.ordinal(index), Some(ordinal as Ordinal));
            }
        }
    }

    #[test]
    fn an_index_outside_never_aliases_one_inside() {
        let shape = Shape::grid([3, 4, 5]);
        for index in [[0, 4, 0].into(), [0, 0, 1 << 21].into(), [0, 0].into(), Index::from(0)] {
            assert_eq!(shape.ordinal(index), None, "{index}");
        }
    }

    #[test]
    fn only_periodic_axes_wrap() {
        let shape = Shape::grid([3, 4]).periodic_along([false, true]);
        assert_eq!(shape.shifted([1, 0].into(), 1, -1), Some([1, 3].into()));
        assert_eq!(shape.shifted([0, 0].into(), 0, -1), None);
    }

    #[test]
    fn an_oversized_shape_is_refused_without_being_listed() {
        for shape in [Shape::grid([usize::MAX, 2]), Shape::grid([1 << 21, 1, 1])] {
            assert!(shape.on_ranks(|_| 0).check_size().is_err());
        }
    }
}
