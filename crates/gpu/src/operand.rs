//! The arrays that a call reads and writes.

use crate::store::Store;
use crate::{Buffer, Region};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use imbrex_core::Buf;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// What a call reads: a `&Buffer`, or a slice, which is copied once more on its way to a device.
///
/// A buffer that several calls of one batch read is copied once for all.
pub struct Input<'a, T>(pub(crate) Place<'a>, PhantomData<&'a [T]>);

impl<T> fmt::Debug for Input<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Input").finish_non_exhaustive()
    }
}

/// What a call writes: a `&mut Buffer`, a [region](Buffer::region) of one, or a slice, which is
/// copied once more and cannot be used with [`offload_then`](crate::Offload::offload_then).
pub struct Output<'a, T>(pub(crate) Place<'a>, pub(crate) Option<Region>, PhantomData<&'a mut [T]>);

impl<T> fmt::Debug for Output<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output").field("region", &self.1).finish_non_exhaustive()
    }
}

pub(crate) enum Place<'a> {
    /// That of an output came from a `&mut Buffer`.
    Store(&'a Arc<Store>),
    Read(&'a [u8]),
    Write(&'a mut [u8]),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// The old values are not needed.
    Write,
    Update,
}

pub(crate) struct Operand<'a> {
    pub(crate) place: Place<'a>,
    pub(crate) access: Access,
    /// In bytes. A kernel's output has one row for each row of items.
    pub(crate) region: Region,
    /// Where in the call's record its address goes.
    pub(crate) slot: usize,
}

impl Access {
    pub(crate) fn writes(self) -> bool {
        self != Self::Read
    }
}

impl Place<'_> {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Store(store) => store.len,
            Self::Read(bytes) => bytes.len(),
            Self::Write(bytes) => bytes.len(),
        }
    }
}

impl<'a, T: Pod> From<&'a Buffer<T>> for Input<'a, T> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self(Place::Store(&buffer.store), PhantomData)
    }
}

impl<'a, T: Pod> From<&'a [T]> for Input<'a, T> {
    fn from(values: &'a [T]) -> Self {
        Self(Place::Read(cast_slice(values)), PhantomData)
    }
}

impl<'a, T: Pod> From<&'a Vec<T>> for Input<'a, T> {
    fn from(values: &'a Vec<T>) -> Self {
        values[..].into()
    }
}

impl<'a, T: Pod> From<&'a Buf<T>> for Input<'a, T> {
    fn from(values: &'a Buf<T>) -> Self {
        values[..].into()
    }
}

impl<'a, T: Pod, const N: usize> From<&'a [T; N]> for Input<'a, T> {
    fn from(values: &'a [T; N]) -> Self {
        values[..].into()
    }
}

impl<T> Output<'_, T> {
    pub(crate) fn only(self, region: Region) -> Self {
        Self(self.0, Some(region), PhantomData)
    }
}

impl<'a, T: Pod> From<&'a mut Buffer<T>> for Output<'a, T> {
    fn from(buffer: &'a mut Buffer<T>) -> Self {
        Self(Place::Store(&buffer.store), None, PhantomData)
    }
}

impl<'a, T: Pod> From<&'a mut [T]> for Output<'a, T> {
    fn from(values: &'a mut [T]) -> Self {
        Self(Place::Write(cast_slice_mut(values)), None, PhantomData)
    }
}

impl<'a, T: Pod> From<&'a mut Vec<T>> for Output<'a, T> {
    fn from(values: &'a mut Vec<T>) -> Self {
        (&mut values[..]).into()
    }
}

impl<'a, T: Pod> From<&'a mut Buf<T>> for Output<'a, T> {
    fn from(values: &'a mut Buf<T>) -> Self {
        (&mut values[..]).into()
    }
}

impl<'a, T: Pod, const N: usize> From<&'a mut [T; N]> for Output<'a, T> {
    fn from(values: &'a mut [T; N]) -> Self {
        (&mut values[..]).into()
    }
}
