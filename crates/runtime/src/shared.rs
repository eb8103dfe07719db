//! Read-only data that every rank holds once.

use crate::array::plain_value;
use crate::{Error, Message, Result};
use imbrex_core::wire::Parcel;
use serde::{Deserialize, Serialize};
use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError};

/// A handle to a value that [`Runtime::share`](crate::Runtime::share) gave to every rank.
///
/// Put it in an actor's `Init` or in a message, and read it with [`Site::read`](crate::Site::read).
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::*;
///
/// struct Cell(f64);
///
/// impl Actor for Cell {
///     type Init = Shared<Vec<f64>>;
///     fn new(table: Self::Init, site: &Site) -> Result<Self> {
///         Ok(Self(site.read(table)?[site.index().key()]))
///     }
/// }
///
/// Builder::new().register(kind::<Cell>("cell", 1)).drive(|rt| {
///     let table = rt.share(vec![0.5, 1.5, 2.5])?;
///     rt.spawn::<Cell>("cells", Shape::line(3), table)
/// })?;
/// # Ok::<(), imbrex::Error>(())
/// ```
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Shared<A> {
    pub(crate) id: u32,
    value: PhantomData<fn() -> A>,
}

plain_value!(Shared: id);

impl<T> Shared<T> {
    pub(crate) fn new(id: u32) -> Self {
        Self { id, value: PhantomData }
    }
}

/// A rank's copy. Its workers share it, and the first to read it decodes it.
#[derive(Serialize, Deserialize)]
pub(crate) struct SharedValue {
    encoded: Parcel,
    #[serde(skip)]
    decoded: Mutex<Option<Arc<dyn Any + Send + Sync>>>,
}

impl From<Parcel> for SharedValue {
    fn from(encoded: Parcel) -> Self {
        Self { encoded, decoded: Mutex::default() }
    }
}

impl SharedValue {
    pub(crate) fn encoded(&self) -> &Parcel {
        &self.encoded
    }

    pub(crate) fn of<T: Message + Sync>(value: T) -> Result<Self> {
        let encoded = Parcel::of(&value).map_err(Error::wire::<T>)?;
        Ok(Self { encoded, decoded: Mutex::new(Some(Arc::new(value))) })
    }

    pub(crate) fn read<T: Message + Sync>(&self) -> Result<Arc<T>> {
        let mut decoded = self.decoded.lock().unwrap_or_else(PoisonError::into_inner);
        let value = match &*decoded {
            Some(value) => value.clone(),
            None => {
                let value: T = self.encoded.clone().open(0).map_err(Error::wire::<T>)?;
                decoded.insert(Arc::new(value)).clone()
            }
        };
        value.downcast().map_err(|_| crate::worker::foreign_handle())
    }
}
