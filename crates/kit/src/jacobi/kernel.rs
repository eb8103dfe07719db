//! The vectorised sweep.
//!
//! One body, generic over the number of lanes, is compiled once per instruction set. Lanes are
//! independent and nothing is fused or reordered, so every width gives the scalar loop's bits.
//! A row that is not a whole number of vectors ends with one that overlaps the one before it:
//! the input is a different buffer, so computing a cell twice is harmless.
#![allow(unsafe_code)]

/// Cells in a cache line.
const LINE: usize = 8;
/// From this many inner cells in a row, aligning the stores and prefetching pay for themselves.
const WIDE: usize = 96;
/// How many cells ahead to prefetch. Hardware prefetchers stop at the end of each page.
const AHEAD: usize = 256;

/// Computes a run of rows of the next tile from the whole of the `old` one.
///
/// `new_rows` holds whole rows of `stride` cells and starts at inner row `first_row`, where 0 is
/// the tile's row 1. Each inner cell becomes `0.25 * ((north + south) + (west + east))`; the two
/// ring columns are left alone. With `measure`, returns the largest `|new - old|`, counting NaN
/// as infinite; otherwise 0. Results are the same on every CPU, but for a NaN's sign and payload.
///
/// # Panics
/// If `new_rows` is not whole rows, or `old` lacks the row below them.
pub fn relax(
    old: &[f64],
    stride: usize,
    first_row: usize,
    new_rows: &mut [f64],
    measure: bool,
) -> f64 {
    if new_rows.is_empty() || stride < 3 {
        return 0.0;
    }
    let rows = Rows::new(old, stride, first_row, new_rows);
    if measure { dispatch::<true>(rows) } else { dispatch::<false>(rows) }
}

fn dispatch<const MEASURE: bool>(rows: Rows<'_>) -> f64 {
    #[cfg(target_arch = "x86_64")]
    {
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the CPU has the feature.
            return unsafe { avx512::<MEASURE>(rows) };
        }
        if is_x86_feature_detected!("avx") {
            // SAFETY: the CPU has the feature.
            return unsafe { avx::<MEASURE>(rows) };
        }
    }
    rows.sweep::<4, MEASURE>()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
fn avx512<const MEASURE: bool>(rows: Rows<'_>) -> f64 {
    rows.sweep::<8, MEASURE>()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
fn avx<const MEASURE: bool>(rows: Rows<'_>) -> f64 {
    rows.sweep::<4, MEASURE>()
}

/// Rows to compute, with their input.
///
/// `stride` is at least 3, `new` is whole rows, and `old` is the same rows with one more above
/// and one more below.
struct Rows<'a> {
    old: &'a [f64],
    new: &'a mut [f64],
    stride: usize,
}

impl<'a> Rows<'a> {
    #[inline]
    fn new(old: &'a [f64], stride: usize, first_row: usize, new: &'a mut [f64]) -> Self {
        assert!(stride >= 3 && new.len() >= stride, "there must be an inner cell");
        assert!(new.len().is_multiple_of(stride), "the new rows must be whole");
        let old = old
            .get(first_row.saturating_mul(stride)..)
            .and_then(|old| old.get(..new.len() + 2 * stride))
            .expect("the new rows must be inner rows of the old tile");
        Self { old, new, stride }
    }

    /// Computes every row with vectors of `N` lanes, where `N` divides [`LINE`].
    #[inline(always)]
    fn sweep<const N: usize, const MEASURE: bool>(self) -> f64 {
        if self.stride - 2 >= WIDE {
            self.wide::<N, MEASURE>()
        } else if self.stride - 2 >= N {
            self.narrow::<N, MEASURE>()
        } else {
            self.narrow::<1, MEASURE>()
        }
    }

    #[inline(always)]
    fn narrow<const N: usize, const MEASURE: bool>(mut self) -> f64 {
        assert!(self.stride - 2 >= N);
        let mut change = Change::NONE;
        let mut row = 0;
        while row < self.new.len() {
            let (mut at, last) = (row + 1, row + self.stride - 1 - N);
            // SAFETY: each vector starts in `row + 1..=last`, so it holds only inner cells.
            unsafe {
                while at < last {
                    self.vector::<N, MEASURE>(at, &mut change);
                    at += N;
                }
                self.vector::<N, MEASURE>(last, &mut change);
            }
            row += self.stride;
        }
        change.largest()
    }

    /// Like `narrow`, but the middle of each row is written in whole cache lines.
    #[inline(always)]
    fn wide<const N: usize, const MEASURE: bool>(mut self) -> f64 {
        assert!(self.stride - 2 >= 2 * LINE);
        let mut change = Change::NONE;
        let mut row = 0;
        while row < self.new.len() {
            let (first, last) = (row + 1, row + self.stride - 1 - LINE);
            let misaligned = (self.new.as_ptr().addr() / size_of::<f64>() + first) % LINE;
            let mut at = first + LINE - misaligned;
            // SAFETY: each line starts in `first..=last`, so it holds only inner cells.
            unsafe {
                self.line::<N, MEASURE>(first, &mut change);
                while at < last {
                    prefetch(self.old.as_ptr().wrapping_add(at + 2 * self.stride + AHEAD));
                    prefetch(self.new.as_ptr().wrapping_add(at + AHEAD));
                    self.line::<N, MEASURE>(at, &mut change);
                    at += LINE;
                }
                self.line::<N, MEASURE>(last, &mut change);
            }
            row += self.stride;
        }
        change.largest()
    }

    /// # Safety
    /// `at + LINE` is at most `self.new.len()`.
    #[inline(always)]
    unsafe fn line<const N: usize, const MEASURE: bool>(
        &mut self,
        at: usize,
        change: &mut Change<N>,
    ) {
        for k in 0..LINE / N {
            // SAFETY: the vector ends within the line.
            unsafe { self.vector::<N, MEASURE>(at + k * N, change) };
        }
    }

    /// # Safety
    /// `at + N` is at most `self.new.len()`.
    #[inline(always)]
    unsafe fn vector<const N: usize, const MEASURE: bool>(
        &mut self,
        at: usize,
        change: &mut Change<N>,
    ) {
        debug_assert!(at + N <= self.new.len());
        // SAFETY: `old` is `2 * stride` longer than `new`, and no offset exceeds that.
        let load = |offset| unsafe { self.old.as_ptr().add(at + offset).cast::<[f64; N]>().read() };
        let (north, south) = (load(0), load(2 * self.stride));
        let (west, centre, east) =
            (load(self.stride - 1), load(self.stride), load(self.stride + 1));
        let mut new = [0.0; N];
        for k in 0..N {
            new[k] = 0.25 * ((north[k] + south[k]) + (west[k] + east[k]));
        }
        if MEASURE {
            change.add(centre, new);
        }
        // SAFETY: the caller keeps the vector inside `new`.
        unsafe { self.new.as_mut_ptr().add(at).cast::<[f64; N]>().write(new) };
    }
}

/// The largest change so far in each lane.
struct Change<const N: usize> {
    largest: [f64; N],
    /// Only catches NaN, which the CPU's maximum instruction drops and a sum keeps.
    sum: [f64; N],
}

impl<const N: usize> Change<N> {
    const NONE: Self = Self { largest: [0.0; N], sum: [0.0; N] };

    #[inline(always)]
    fn add(&mut self, old: [f64; N], new: [f64; N]) {
        for k in 0..N {
            let change = (new[k] - old[k]).abs();
            self.largest[k] = if change > self.largest[k] { change } else { self.largest[k] };
            self.sum[k] += change;
        }
    }

    #[inline(always)]
    fn largest(self) -> f64 {
        if self.sum.into_iter().sum::<f64>().is_nan() {
            return f64::INFINITY;
        }
        self.largest.into_iter().fold(0.0, f64::max)
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn prefetch(cell: *const f64) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 has SSE, and a prefetch never faults, whatever the address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(cell.cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch(_: *const f64) {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jacobi::{initial, serial};
    use crate::npy::Field;

    type Kernel = fn(Rows<'_>) -> f64;

    /// Every width, whatever this CPU has, and the one that it picks.
    const KERNELS: [(Kernel, bool); 6] = [
        (|rows| rows.sweep::<4, true>(), true),
        (|rows| rows.sweep::<4, false>(), false),
        (|rows| rows.sweep::<8, true>(), true),
        (|rows| rows.sweep::<8, false>(), false),
        (dispatch::<true>, true),
        (dispatch::<false>, false),
    ];

    fn tile(rows: usize, cols: usize) -> Field {
        let data = (0..rows * cols).map(|k| initial(k * k, k) - 0.5).collect();
        Field { rows, cols, data }
    }

    #[test]
    fn every_width_and_alignment_gives_the_reference_bits() {
        // Miri has time for one width of each path.
        let is_tried = |stride: &usize| !cfg!(miri) || [3, 13, WIDE + 3].contains(stride);
        for stride in (3..WIDE + 3 * LINE).filter(is_tried) {
            let old = tile(5, stride);
            let mut expected = old.clone();
            let change = serial(&mut expected, 1, None).change;
            for (kernel, measures) in KERNELS {
                for shift in (0..LINE).step_by(if cfg!(miri) { 3 } else { 1 }) {
                    let mut new = [&vec![0.0; shift][..], &old.data].concat();
                    let new = &mut new[shift..];
                    let (top, bottom) = new[stride..4 * stride].split_at_mut(stride);
                    let top = kernel(Rows::new(&old.data, stride, 0, top));
                    let bottom = kernel(Rows::new(&old.data, stride, 1, bottom));
                    let same = |(a, b): (&f64, &f64)| a.to_bits() == b.to_bits();
                    assert!(new.iter().zip(&expected.data).all(same), "stride {stride}");
                    assert_eq!(top.max(bottom), if measures { change } else { 0.0 });
                }
            }
        }
    }

    #[test]
    fn a_nan_in_any_column_is_an_infinite_change() {
        for stride in [3, 13, WIDE + 11] {
            for column in 1..stride - 1 {
                let mut old = tile(4, stride).data;
                old[column] = f64::NAN;
                assert_eq!(relax(&old, stride, 0, &mut vec![0.0; 2 * stride], true), f64::INFINITY);
            }
        }
    }

    #[test]
    fn no_cells_means_no_change() {
        assert_eq!(relax(&[1.0; 8], 4, 0, &mut [], true), 0.0);
        assert_eq!(relax(&[1.0; 6], 2, 0, &mut [0.0; 2], true), 0.0);
    }

    #[test]
    #[should_panic(expected = "inner rows of the old tile")]
    fn rows_past_the_tile_are_refused() {
        relax(&[0.0; 12], 4, 1, &mut [0.0; 4], false);
    }
}
