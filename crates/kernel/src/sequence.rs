//! Arrays and slices on the host.

use crate::fault::{Cause, Site, fail};

/// Indexing and slicing. These are methods so that they look through references, as `a[i]` does.
pub trait Sequence<T>: AsRef<[T]> + AsMut<[T]> {
    /// `&self[..]`
    #[inline(always)]
    fn __imbrex_all(&self) -> &[T] {
        self.as_ref()
    }

    /// `&mut self[..]`
    #[inline(always)]
    fn __imbrex_all_mut(&mut self) -> &mut [T] {
        self.as_mut()
    }

    /// `&self[index]`
    #[inline(always)]
    fn __imbrex_at(&self, index: usize, site: Site) -> &T {
        let all = self.as_ref();
        &all[within(index, all.len(), site)]
    }

    /// `&mut self[index]`
    #[inline(always)]
    fn __imbrex_at_mut(&mut self, index: usize, site: Site) -> &mut T {
        let all = self.as_mut();
        &mut all[within(index, all.len(), site)]
    }

    /// `&self[start..end]`
    #[inline(always)]
    fn __imbrex_part(&self, start: usize, end: Option<usize>, site: Site) -> &[T] {
        let all = self.as_ref();
        &all[start..part_end(start, end, all.len(), site)]
    }

    /// `&mut self[start..end]`
    #[inline(always)]
    fn __imbrex_part_mut(&mut self, start: usize, end: Option<usize>, site: Site) -> &mut [T] {
        let all = self.as_mut();
        let end = part_end(start, end, all.len(), site);
        &mut all[start..end]
    }

    /// `self.swap(a, b)`
    #[inline(always)]
    fn __imbrex_swap(&mut self, a: usize, b: usize, site: Site) {
        let all = self.as_mut();
        all.swap(within(a, all.len(), site), within(b, all.len(), site));
    }

    /// `self.fill(value)`
    #[inline(always)]
    fn __imbrex_fill(&mut self, value: T)
    where
        T: Copy,
    {
        for element in self.as_mut() {
            *element = value;
        }
    }

    /// `self.copy_from_slice(from)`
    #[inline(always)]
    fn __imbrex_copy_from_slice(&mut self, from: &[T], site: Site)
    where
        T: Copy,
    {
        let all = self.as_mut();
        if from.len() != all.len() {
            fail(Cause::Lengths, from.len(), all.len(), site);
        }
        all.copy_from_slice(from);
    }
}

impl<T> Sequence<T> for [T] {}
impl<T, const N: usize> Sequence<T> for [T; N] {}

#[inline(always)]
fn within(index: usize, len: usize, site: Site) -> usize {
    if index >= len {
        fail(Cause::Index, index, len, site);
    }
    index
}

#[inline(always)]
fn part_end(start: usize, end: Option<usize>, len: usize, site: Site) -> usize {
    let end = end.unwrap_or(len);
    if end > len {
        fail(Cause::PastEnd, end, len, site);
    }
    if start > end {
        fail(Cause::Backwards, start, end, site);
    }
    end
}

/// What a `for` loop can run over, besides a range.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot loop over `{Self}`",
    note = "loop over an array, a slice, or a range written in the `for` itself"
)]
pub trait Each: IntoIterator {}

impl<T> Each for &[T] {}
impl<T> Each for &mut [T] {}
impl<T, const N: usize> Each for [T; N] {}
impl<T, const N: usize> Each for &[T; N] {}
impl<T, const N: usize> Each for &mut [T; N] {}
