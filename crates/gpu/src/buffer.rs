//! Arrays that kernels read and write, wherever they run.

#![allow(unsafe_code)]

use crate::desk::{Desk, PINNED};
use crate::memory::{MOST_ALIGN, no_room};
use crate::store::Store;
use crate::{Error, Output, Region, Result};
use bytemuck::Pod;
use imbrex_core::Buf;
use imbrex_runtime::Site;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

/// An array of fixed length for kernels. With a GPU it lies in pinned memory, from which copies run
/// at full speed.
///
/// A method that reads or changes its values first waits for the calls in flight that it must
/// follow, and brings back what only the device has. So does serde, and so a buffer migrates and is
/// checkpointed with its actor.
///
/// ```
/// # mod imbrex { pub use {imbrex_gpu as gpu, imbrex_runtime::*}; }
/// use imbrex::gpu::{Buffer, Region};
/// use imbrex::*;
///
/// struct Tile(Buffer<f32>);
///
/// impl Actor for Tile {
///     type Init = ();
///     fn new((): (), site: &Site) -> Result<Self> {
///         // The last column of three rows of four.
///         let east = Region::rows(3, 3, 1, 4);
///         let mut cells = Buffer::zeroed(site, 3 * 4)?.persistent().edges([east])?;
///         cells.write(4..8, &[1.0, 2.0, 3.0, 4.0])?;
///
///         let mut edge = [0.0; 3];
///         cells.read(east, &mut edge)?;
///         assert_eq!(edge, [0.0, 4.0, 0.0]);
///         Ok(Self(cells))
///     }
/// }
///
/// let job = Builder::new().register(kind::<Tile>("tile", 1));
/// job.drive(|rt| rt.spawn::<Tile>("tiles", Shape::line(1), ()))?;
/// # Ok::<(), imbrex::Error>(())
/// ```
pub struct Buffer<T> {
    pub(crate) store: Arc<Store>,
    element: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    fn new(site: Option<&Site>, len: usize, values: &[T]) -> Result<Self> {
        const {
            assert!(size_of::<T>() > 0, "a buffer's elements need a size");
            assert!(align_of::<T>() <= MOST_ALIGN, "a buffer aligns elements to 16 bytes at most");
        }
        let bytes = len.checked_mul(size_of::<T>()).ok_or_else(|| no_room(usize::MAX))?;
        let pool = match site {
            Some(site) => Desk::of(site)?.gpu().map(|gpu| gpu.pinned.clone()),
            None => PINNED.with_borrow(Weak::upgrade),
        };
        let store = Store::new(bytes, bytemuck::cast_slice(values), pool.as_ref())?;
        Ok(Self { store, element: PhantomData })
    }

    /// `len` elements whose bytes are all zero.
    pub fn zeroed(site: &Site, len: usize) -> Result<Self> {
        Self::new(Some(site), len, &[])
    }

    /// A copy of `values`.
    pub fn from_slice(site: &Site, values: &[T]) -> Result<Self> {
        Self::new(Some(site), values.len(), values)
    }

    /// Keeps it on the device between calls, so that it is copied only when the other side needs
    /// it. When the device is full, it may be moved out to make room.
    #[must_use]
    pub fn persistent(self) -> Self {
        self.store.at_rest(true).is_persistent = true;
        self
    }

    /// Has these regions of a persistent buffer come back with every call that writes it, so that
    /// [`read`](Self::read) of them waits for no copy.
    pub fn edges(self, edges: impl IntoIterator<Item = Region>) -> Result<Self> {
        let edges = edges.into_iter().map(|edge| edge.in_bytes(self.len(), size_of::<T>()));
        let edges = edges.collect::<Result<Vec<_>>>()?;
        let mut state = self.store.at_rest(true);
        state.bring_back(self.store.len)?;
        state.edges.extend(edges.into_iter().filter(|edge| !edge.is_empty()));
        drop(state);
        Ok(self)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.store.len / size_of::<T>()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.store.len == 0
    }

    /// All its values.
    pub fn as_slice(&self) -> Result<&[T]> {
        let start = self.store.settle(false)?;
        // SAFETY: the memory is aligned and initialised, and `settle` allows reads while `self` is
        // borrowed.
        Ok(unsafe { std::slice::from_raw_parts(start.0.cast(), self.len()) })
    }

    /// All its values, to change. A persistent buffer then goes to the device whole again.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        let start = self.store.settle(true)?;
        // SAFETY: as in `as_slice`, and `settle` allows writes too.
        Ok(unsafe { std::slice::from_raw_parts_mut(start.0.cast(), self.len()) })
    }

    fn fit(&self, region: Region, values: usize) -> Result<Region> {
        let bytes = region.in_bytes(self.len(), size_of::<T>())?;
        if region.len() != values {
            let len = region.len();
            return Err(Error::usage(format!(
                "the region has {len} elements and the slice {values}; give them the same number"
            )));
        }
        Ok(bytes)
    }

    /// Copies `region` to `into`, row after row. Nothing else leaves the device.
    pub fn read(&self, region: impl Into<Region>, into: &mut [T]) -> Result<()> {
        self.store.read(self.fit(region.into(), into.len())?, bytemuck::cast_slice_mut(into))
    }

    /// Sets `region` from `values`, row after row. Of a persistent buffer, only such regions go to
    /// the device, with the next call.
    pub fn write(&mut self, region: impl Into<Region>, values: &[T]) -> Result<()> {
        self.store.write(self.fit(region.into(), values.len())?, bytemuck::cast_slice(values))
    }

    /// A part of it as a kernel's output. If the region has gaps, its rows and their length must be
    /// the call's extent.
    pub fn region(&mut self, region: impl Into<Region>) -> Output<'_, T> {
        Output::from(self).only(region.into())
    }
}

impl<T: Pod> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("len", &self.len()).finish_non_exhaustive()
    }
}

/// What checkpoints hold. A new layout is a new variant.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
enum Stored<T: Pod> {
    /// The edges are in bytes.
    V1 { is_persistent: bool, edges: Vec<Region>, values: Buf<T> },
}

impl<T: Pod> Serialize for Buffer<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let values = Buf::from(self.as_slice().map_err(ser::Error::custom)?);
        let state = self.store.lock();
        let (is_persistent, edges) = (state.is_persistent, state.edges.clone());
        drop(state);
        Stored::V1 { is_persistent, edges, values }.serialize(serializer)
    }
}

impl<'de, T: Pod> Deserialize<'de> for Buffer<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored::V1 { is_persistent, edges, values } = Stored::<T>::deserialize(deserializer)?;
        let buffer = Self::new(None, values.len(), &values).map_err(de::Error::custom)?;
        let edges = edges.into_iter().map(|edge| edge.in_bytes(buffer.store.len, 1));
        let edges = edges.collect::<Result<_>>().map_err(de::Error::custom)?;
        let mut state = buffer.store.lock();
        (state.is_persistent, state.edges) = (is_persistent, edges);
        drop(state);
        Ok(buffer)
    }
}
