//! Parts of a buffer.

use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Evenly spaced runs of a buffer's elements, such as a row, a column or a rectangle of a tile.
/// A range is a region of one run.
///
/// ```
/// # mod imbrex { pub use imbrex_gpu as gpu; }
/// use imbrex::gpu::Region;
///
/// // In a tile of 4 rows of 6: the last column, and all but the outer ring.
/// let (column, inner) = (Region::rows(5, 4, 1, 6), Region::rows(7, 2, 4, 6));
/// assert_eq!((column.len(), inner.len()), (4, 8));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    pub(crate) start: usize,
    pub(crate) rows: usize,
    pub(crate) width: usize,
    pub(crate) pitch: usize,
}

impl Region {
    /// `rows` runs of `len` elements. The first begins at `start`, and each `pitch` after the last.
    pub const fn rows(start: usize, rows: usize, len: usize, pitch: usize) -> Self {
        Self { start, rows, width: len, pitch }
    }

    /// The number of its elements.
    pub const fn len(&self) -> usize {
        self.rows.saturating_mul(self.width)
    }

    /// Whether it has no elements.
    pub const fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn is_dense(&self) -> bool {
        self.rows <= 1 || self.width == self.pitch || self.width == 0
    }

    /// Checks that it lies in `len` elements, and gives it in bytes: as one run if it is dense. The
    /// methods below need a region that has passed this.
    pub(crate) fn in_bytes(self, len: usize, size: usize) -> Result<Self> {
        let Self { start, rows, width, pitch } = self;
        if rows > 1 && pitch < width {
            return Err(Error::usage(format!(
                "the region's rows overlap, since its pitch of {pitch} is less than their length \
                 of {width}"
            )));
        }
        let end = match self.is_empty() {
            true => Some(start),
            false => {
                (rows - 1).checked_mul(pitch).and_then(|n| n.checked_add(start)?.checked_add(width))
            }
        };
        match end.filter(|&end| end <= len) {
            Some(end) if self.is_dense() => Ok((start * size..end * size).into()),
            Some(_) => Ok(Self::rows(start * size, rows, width * size, pitch * size)),
            None => Err(Error::usage(format!(
                "the region of {rows} × {width} elements from {start}, with pitch {pitch}, ends \
                 beyond the buffer's {len} elements"
            ))),
        }
    }

    /// From its first byte to its last, with the gaps.
    pub(crate) fn span(&self) -> Range<usize> {
        self.start..self.start + self.rows.checked_sub(1).map_or(0, |n| n * self.pitch + self.width)
    }

    /// Whether all of `part` is known to lie in it.
    pub(crate) fn covers(&self, part: &Self) -> bool {
        let (outer, inner) = (self.span(), part.span());
        if inner.start < outer.start || inner.end > outer.end {
            return false;
        }
        self.is_dense()
            || (inner.start - outer.start) % self.pitch + part.width <= self.width
                && (part.rows == 1 || part.pitch.is_multiple_of(self.pitch))
    }
}

impl From<Range<usize>> for Region {
    fn from(range: Range<usize>) -> Self {
        Self::rows(range.start, 1, range.len(), range.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn bytes(region: Region) -> Vec<usize> {
        let starts = (0..region.rows).map(|row| region.start + row * region.pitch);
        starts.flat_map(|start| start..start + region.width).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, ..crate::seeded() })]

        #[test]
        fn a_checked_region_is_inside_and_covers_only_what_it_holds(
            pair in prop::array::uniform2((0..6usize, 0..5usize, 0..5usize, 0..7usize)),
        ) {
            let [outer, inner] = pair.map(|(start, rows, len, pitch)| {
                let given = Region::rows(start, rows, len, pitch);
                let checked = given.in_bytes(20, 1).ok()?;
                assert_eq!(bytes(checked), bytes(given));
                assert!(checked.span().end <= 20);
                Some(checked)
            });
            if let (Some(outer), Some(inner)) = (outer, inner) {
                let holds = bytes(inner).iter().all(|byte| bytes(outer).contains(byte));
                prop_assert!(holds || !outer.covers(&inner));
                prop_assert!(outer.covers(&outer));
            }
        }
    }

    #[test]
    fn sizes_that_overflow_are_refused() {
        assert!(Region::rows(1, usize::MAX, 1, 2).in_bytes(9, 4).is_err());
        assert!(Region::rows(usize::MAX, 1, 2, 2).in_bytes(9, 4).is_err());
    }
}
