//! Indices and directions.

use serde::{Deserialize, Serialize};
use std::fmt;

/// Which actor of an array: a number, or two or three coordinates.
///
/// Make one from `7`, `[2, 3]` or `[2, 3, 4]`.
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::Index;
///
/// assert_eq!(Index::from(7).key(), 7);
/// let [row, column] = Index::from([2, 3]).coords();
/// assert_eq!((row, column), (2, 3));
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Index {
    pub(crate) dims: u8,
    /// The coordinates, first one highest, in `64 / dims` bits each.
    pub(crate) packed: u64,
}

impl Index {
    /// The largest coordinate. No grid reaches it, so a larger one saturates to a missing element.
    #[inline]
    pub(crate) fn limit(dims: u8) -> u64 {
        u64::MAX >> (64 - Self::bits(dims))
    }

    #[inline]
    fn bits(dims: u8) -> u32 {
        match dims {
            2 => 32,
            3 => 21,
            _ => 64,
        }
    }

    #[inline]
    pub(crate) fn pack(coords: &[usize]) -> Self {
        let dims = coords.len() as u8;
        let packed = coords.iter().fold(0u64, |packed, &coord| {
            packed.unbounded_shl(Self::bits(dims)) | (coord as u64).min(Self::limit(dims))
        });
        Self { dims, packed }
    }

    /// The first `N` coordinates, as in `let [i, j] = cx.index().coords()`. Those beyond the
    /// array's dimensions are 0.
    #[inline]
    pub fn coords<const N: usize>(self) -> [usize; N] {
        std::array::from_fn(|axis| self.coord(axis))
    }

    /// How far up `packed` the coordinate along `axis` lies, if there is one.
    #[inline(always)]
    fn shift(self, axis: usize) -> Option<u32> {
        Some(u32::from(self.dims).checked_sub(axis as u32 + 1)? * Self::bits(self.dims))
    }

    #[inline(always)]
    pub(crate) fn coord(self, axis: usize) -> usize {
        self.shift(axis)
            .map_or(0, |shift| (self.packed.wrapping_shr(shift) & Self::limit(self.dims)) as usize)
    }

    #[inline(always)]
    pub(crate) fn with_coord(self, axis: usize, coord: usize) -> Option<Self> {
        let change = ((self.coord(axis) ^ coord) as u64).wrapping_shl(self.shift(axis)?);
        Some(Self { packed: self.packed ^ change, ..self })
    }

    /// The next index across `face`, which is meaningless at the edge of a grid.
    #[inline(always)]
    pub(crate) fn beyond(self, face: Face) -> Self {
        let step = (face.sign() as u64).wrapping_shl(self.shift(face.axis()).unwrap_or(0));
        Self { packed: self.packed.wrapping_add(step), ..self }
    }

    /// The first coordinate: all there is to the index in a one-dimensional or sparse array.
    #[inline]
    pub fn key(self) -> usize {
        self.coord(0)
    }
}

impl From<usize> for Index {
    #[inline]
    fn from(key: usize) -> Self {
        Self { dims: 1, packed: key as u64 }
    }
}

impl<const N: usize> From<[usize; N]> for Index {
    #[inline]
    fn from(coords: [usize; N]) -> Self {
        const { assert!(N >= 1 && N <= 3, "an index has one, two or three coordinates") };
        Self::pack(&coords)
    }
}

impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &self.coords::<3>()[..usize::from(self.dims.min(3))])
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A side of an actor in a grid.
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::Face;
///
/// // What an actor sends north, its neighbour gets from the south.
/// assert_eq!(Face::North.opposite(), Face::South);
/// assert_eq!((Face::West.axis(), Face::West.sign()), (1, -1));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Face {
    /// Towards a lower first coordinate.
    North,
    /// Towards a higher first coordinate.
    South,
    /// Towards a lower second coordinate.
    West,
    /// Towards a higher second coordinate.
    East,
    /// Towards a lower third coordinate.
    Down,
    /// Towards a higher third coordinate.
    Up,
}

impl Face {
    /// Every face, in order. A grid of `n` dimensions has the first `2 * n`.
    pub const ALL: [Self; 6] =
        [Self::North, Self::South, Self::West, Self::East, Self::Down, Self::Up];

    /// The face by which the neighbour on this side sees us.
    #[inline]
    pub fn opposite(self) -> Self {
        Self::ALL[self as usize ^ 1]
    }

    /// Which coordinate changes across this face, from 0.
    #[inline]
    pub fn axis(self) -> usize {
        self as usize / 2
    }

    /// By how much it changes: -1 or 1.
    #[inline]
    pub fn sign(self) -> isize {
        (self as isize & 1) * 2 - 1
    }
}
