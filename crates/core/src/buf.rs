//! Typed bulk data.

use crate::bytes::{ALIGN, Bytes};
use crate::wire;
use bytemuck::Pod;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// A pooled array of plain numbers: the fast way to put bulk data in a message.
///
/// It is used like a slice. Within a rank it moves by ownership. Between ranks, one of 16 KiB or
/// more is sent from where it lies and received where it will stay, wherever it is in the
/// message. Clones share their memory until one is written to.
///
/// ```
/// # use imbrex_core as imbrex;
/// use imbrex::Buf;
///
/// let grid = [[1.0, 2.0], [3.0, 4.0]];
/// let column = Buf::from_fn(2, |row| grid[row][1]);
/// let mut copy = column.clone();
/// copy[0] = 0.0;
/// assert_eq!((&column[..], &copy[..]), (&[2.0, 4.0][..], &[0.0, 4.0][..]));
/// ```
#[derive(Clone)]
pub struct Buf<T> {
    bytes: Bytes,
    element: PhantomData<T>,
}

impl<T: Pod> Buf<T> {
    #[inline]
    fn of(bytes: Bytes) -> Self {
        const {
            assert!(size_of::<T>() > 0, "the elements of a Buf cannot be empty");
            assert!(align_of::<T>() <= ALIGN, "the elements of a Buf align to at most 16 bytes");
        }
        Self { bytes, element: PhantomData }
    }

    /// `len` elements with every bit zero.
    pub fn zeroed(len: usize) -> Self {
        let mut bytes = Bytes::scratch(len.saturating_mul(size_of::<T>()));
        bytes.make_mut().fill(0);
        Self::of(bytes)
    }

    /// `len` elements, where element `i` is `element(i)`.
    #[inline]
    pub fn from_fn(len: usize, mut element: impl FnMut(usize) -> T) -> Self {
        let mut buf = Self::of(Bytes::scratch(len.saturating_mul(size_of::<T>())));
        for (i, place) in buf.iter_mut().enumerate() {
            *place = element(i);
        }
        buf
    }

    /// Appends one element.
    #[inline]
    pub fn push(&mut self, element: T) {
        self.bytes.extend_from_slice(bytemuck::bytes_of(&element));
    }
}

impl<T: Pod> Default for Buf<T> {
    fn default() -> Self {
        Self::of(Bytes::default())
    }
}

impl<T: Pod> From<&[T]> for Buf<T> {
    #[inline]
    fn from(elements: &[T]) -> Self {
        Self::of(Bytes::copy_of(bytemuck::cast_slice(elements)))
    }
}

impl<T: Pod> FromIterator<T> for Buf<T> {
    #[inline]
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        let mut elements = elements.into_iter();
        let promised = elements.size_hint().0;
        let mut buf = Self::of(Bytes::scratch(promised.saturating_mul(size_of::<T>())));
        let filled = buf.iter_mut().zip(&mut elements).map(|(place, next)| *place = next).count();
        buf.bytes.truncate(filled * size_of::<T>());
        if filled == promised {
            elements.for_each(|element| buf.push(element));
        }
        buf
    }
}

impl<T: Pod> Deref for Buf<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        if self.bytes.is_empty() { &[] } else { bytemuck::cast_slice(&self.bytes) }
    }
}

impl<T: Pod> DerefMut for Buf<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self.bytes.make_mut())
    }
}

impl<T: Pod + PartialEq> PartialEq for Buf<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for Buf<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// A `Buf` is a newtype of this name, which adds nothing to its encoding. By that, and by what
/// [`Elements`] expects, coupled programs find the element when they compare their types.
const NAME: &str = "imbrex::Buf";

impl<T: Pod> Serialize for Buf<T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(NAME, &self.bytes)
    }
}

impl<'de, T: Pod> Deserialize<'de> for Buf<T> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(NAME, Elements(PhantomData))
    }
}

struct Elements<T>(PhantomData<T>);

impl<'de, T: Pod> de::Visitor<'de> for Elements<T> {
    type Value = Buf<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} B each", std::any::type_name::<T>(), size_of::<T>())
    }

    #[inline]
    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Buf<T>, D::Error> {
        let bytes = Bytes::deserialize(inner)?;
        if bytes.len().is_multiple_of(size_of::<T>()) {
            Ok(Buf::of(bytes))
        } else {
            Err(de::Error::invalid_length(bytes.len(), &"a whole number of elements"))
        }
    }
}

// Keeps the link to the threshold that the type's documentation states.
const _: () = assert!(wire::BULK == 16 << 10);
