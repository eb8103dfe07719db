//! Cutting a count into nearly equal consecutive parts.

use std::ops::Range;

/// `0..len` in consecutive parts whose lengths differ by at most one, the longer ones first.
#[derive(Clone, Copy)]
pub(crate) struct Cut {
    base: usize,
    longer: usize,
}

impl Cut {
    /// `parts` must not be zero.
    #[inline]
    pub(crate) fn new(len: usize, parts: usize) -> Cut {
        Cut { base: len / parts, longer: len % parts }
    }

    #[inline]
    pub(crate) fn part(self, index: usize) -> Range<usize> {
        let start = |index: usize| index * self.base + index.min(self.longer);
        start(index)..start(index + 1)
    }

    /// The same part of a range that begins at `origin`.
    #[inline]
    pub(crate) fn part_from(self, origin: usize, index: usize) -> Range<usize> {
        let part = self.part(index);
        origin + part.start..origin + part.end
    }
}
