//! How elements lie in a batch.

use bytemuck::Pod;
use imbrex_core::wire::{Parcel, WireError};
use imbrex_runtime::{Error, Message, Result};
use std::any::type_name;
use std::marker::PhantomData;

/// How a channel carries its elements.
///
/// Plain data, such as `[f64; 4]` or a struct that derives bytemuck's `Pod`, is its own form, and is
/// copied as it lies in memory. Anything else goes as [`Encoded`].
pub trait Form: Sealed + 'static {
    /// What is sent and received.
    type Item;

    #[doc(hidden)]
    fn put(item: &Self::Item, batch: &mut Parcel) -> Result<()>;

    #[doc(hidden)]
    fn take(batch: &mut Parcel, at: &mut usize) -> Result<Self::Item>;

    #[doc(hidden)]
    const IS_PLAIN: bool;
}

/// Elements of type `T` that go through serde. A `Buf` of 16 KiB or more in one is never copied.
#[derive(Debug)]
pub struct Encoded<T>(PhantomData<fn() -> T>);

#[allow(unreachable_pub, reason = "it keeps other crates from implementing `Form`")]
pub trait Sealed {}

impl<T: Pod> Sealed for T {}
impl<T> Sealed for Encoded<T> {}

impl<T: Pod> Form for T {
    type Item = T;
    const IS_PLAIN: bool = true;

    #[inline(always)]
    fn put(item: &T, batch: &mut Parcel) -> Result<()> {
        batch.body.extend_from_slice(bytemuck::bytes_of(item));
        Ok(())
    }

    #[inline(always)]
    fn take(batch: &mut Parcel, at: &mut usize) -> Result<T> {
        let item = bytemuck::pod_read_unaligned(&batch.body[*at..][..size_of::<T>()]);
        *at += size_of::<T>();
        Ok(item)
    }
}

impl<T: Message> Form for Encoded<T> {
    type Item = T;
    const IS_PLAIN: bool = false;

    #[inline]
    fn put(item: &T, batch: &mut Parcel) -> Result<()> {
        let (body, bulk) = (batch.body.len(), batch.bulk.len());
        batch.put(item).map_err(|cause| {
            // The elements before it are still good.
            batch.body.truncate(body);
            batch.bulk.truncate(bulk);
            unfit::<T>(cause)
        })
    }

    #[inline]
    fn take(batch: &mut Parcel, at: &mut usize) -> Result<T> {
        batch.take(at).map_err(unfit::<T>)
    }
}

#[cold]
pub(crate) fn unfit<T: ?Sized>(cause: WireError) -> Error {
    Error::new(format!("`{}` cannot go through a stream: {cause}", type_name::<T>()))
}
