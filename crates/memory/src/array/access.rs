//! Reading and writing an array, in ways that a profile can see.
//!
//! There is no `Deref` to a slice. With one, `get` or `len` would count as a pass over everything,
//! and a gather would slip out of sight without its author knowing.

use super::Tiered;
use crate::watch::Watch;
use bytemuck::Pod;
use std::ops::{self, Bound, Index, IndexMut, RangeBounds};
use std::slice::{Iter, IterMut};

#[inline(always)]
pub(super) fn note<T: Pod>(watch: Option<&Watch>, part: &[T], first: usize, writes: bool) {
    if let Some(watch) = watch {
        watch.range(bytemuck::cast_slice(part), first, part.len(), writes);
    }
}

impl<T: Pod> Tiered<T> {
    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.pages.items::<T>().len()
    }

    /// Whether it has no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The element at `index`, if there is one.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        (index < self.len()).then(|| &self[index])
    }

    /// The element at `index` to write, if there is one.
    #[inline]
    pub fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        (index < self.len()).then(|| &mut self[index])
    }

    /// Exchanges two elements.
    #[inline]
    #[track_caller]
    pub fn swap(&mut self, a: usize, b: usize) {
        (self[a], self[b]) = (self[b], self[a]);
    }

    /// The elements in order.
    #[inline]
    pub fn iter(&self) -> Iter<'_, T> {
        self[..].iter()
    }

    /// The elements in order, to write.
    #[inline]
    pub fn iter_mut(&mut self) -> IterMut<'_, T> {
        self[..].iter_mut()
    }
}

impl<T: Pod> Index<usize> for Tiered<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        let element = &self.pages.items()[index];
        if let Some(watch) = &self.watch {
            watch.element::<T, false>(element, index);
        }
        element
    }
}

impl<T: Pod> IndexMut<usize> for Tiered<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut T {
        let element = &mut self.pages.items_mut()[index];
        if let Some(watch) = &self.watch {
            watch.element::<T, true>(element, index);
        }
        element
    }
}

#[inline(always)]
fn first(range: &impl RangeBounds<usize>) -> usize {
    match range.start_bound() {
        Bound::Included(&first) => first,
        _ => 0,
    }
}

macro_rules! ranges {
    ($($range:ty),*) => {$(
        impl<T: Pod> Index<$range> for Tiered<T> {
            type Output = [T];

            #[inline(always)]
            fn index(&self, range: $range) -> &[T] {
                let (first, part) = (first(&range), &self.pages.items()[range]);
                note(self.watch.as_deref(), part, first, false);
                part
            }
        }

        impl<T: Pod> IndexMut<$range> for Tiered<T> {
            #[inline(always)]
            fn index_mut(&mut self, range: $range) -> &mut [T] {
                let (first, part) = (first(&range), &mut self.pages.items_mut()[range]);
                note(self.watch.as_deref(), part, first, true);
                part
            }
        }
    )*};
}

ranges!(
    ops::Range<usize>,
    ops::RangeFrom<usize>,
    ops::RangeFull,
    ops::RangeInclusive<usize>,
    ops::RangeTo<usize>,
    ops::RangeToInclusive<usize>
);

impl<'a, T: Pod> IntoIterator for &'a Tiered<T> {
    type Item = &'a T;
    type IntoIter = Iter<'a, T>;

    #[inline]
    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<'a, T: Pod> IntoIterator for &'a mut Tiered<T> {
    type Item = &'a mut T;
    type IntoIter = IterMut<'a, T>;

    #[inline]
    fn into_iter(self) -> IterMut<'a, T> {
        self.iter_mut()
    }
}
