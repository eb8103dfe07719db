//! The encoding of values that cross ranks: postcard, with large buffers carried beside it.

use crate::Bytes;
use serde::de::{self, DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::cell::{Cell, RefCell};
use std::fmt;

/// Buffers of this many bytes or more travel beside the encoding and are never copied into it.
pub const BULK: usize = 16 << 10;

/// Encoded values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parcel {
    /// The postcard bytes.
    pub body: Bytes,
    /// The large buffers, which the body refers to by position.
    pub bulk: Vec<Bytes>,
}

/// A value that could not be encoded or decoded.
#[derive(Debug)]
pub struct WireError(postcard::Error);

impl fmt::Display for WireError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}; a type that crosses ranks cannot use serde's `untagged`, `tag`, `flatten` or \
             `skip_serializing_if`, and must read back what it writes",
            self.0
        )
    }
}

impl std::error::Error for WireError {}

// serde has no other way to give a field some context. These are set only for the length of one
// call, so they carry no state.
thread_local! {
    /// The bulk list of the parcel being decoded.
    static BULK_LIST: RefCell<Option<Vec<Bytes>>> = const { RefCell::new(None) };
    /// How many buffers lie beside the parcel being encoded, if one is. It is all that a value
    /// without any touches.
    static LISTED: Cell<usize> = const { Cell::new(NO_PARCEL) };
    /// The buffers that have yet to be put beside their parcels, the innermost parcel's last.
    static PENDING: RefCell<Vec<Bytes>> = const { RefCell::new(Vec::new()) };
}

const NO_PARCEL: usize = usize::MAX;

/// While it lives, large buffers are listed for a parcel. It hands them over even on a panic.
struct Listing<'a> {
    bulk: &'a mut Vec<Bytes>,
    outer: usize,
}

impl Drop for Listing<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let listed = LISTED.replace(self.outer);
        if listed != self.bulk.len() {
            take_pending(listed - self.bulk.len(), self.bulk);
        }
    }
}

#[inline(never)]
fn take_pending(count: usize, into: &mut Vec<Bytes>) {
    PENDING.with_borrow_mut(|pending| into.extend(pending.drain(pending.len() - count..)));
}

/// Runs `work` with `bulk` as the current list, and restores the outer one even on a panic.
#[inline]
fn with_bulk<R>(bulk: &mut Vec<Bytes>, work: impl FnOnce() -> R) -> R {
    struct Restore<'a>(&'a mut Vec<Bytes>, Option<Vec<Bytes>>);
    impl Drop for Restore<'_> {
        #[inline]
        fn drop(&mut self) {
            *self.0 = BULK_LIST.replace(self.1.take()).unwrap_or_default();
        }
    }
    let outer = BULK_LIST.replace(Some(std::mem::take(bulk)));
    let _restore = Restore(bulk, outer);
    work()
}

impl Parcel {
    /// An empty parcel, with room for a small message.
    #[inline]
    pub fn new() -> Self {
        Self { body: Bytes::with_capacity(256), bulk: Vec::new() }
    }

    /// Encodes one value.
    #[inline]
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Result<Self, WireError> {
        let mut parcel = Self::new();
        parcel.put(value)?;
        Ok(parcel)
    }

    /// Appends a value. On an error the parcel must be discarded.
    #[inline(always)]
    pub fn put<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), WireError> {
        let _listing = Listing { outer: LISTED.replace(self.bulk.len()), bulk: &mut self.bulk };
        append(&mut self.body, value)
    }

    /// Decodes the value that starts at `*at`, and moves `*at` past it.
    #[inline]
    pub fn take<T: DeserializeOwned>(&mut self, at: &mut usize) -> Result<T, WireError> {
        let body = &self.body;
        if self.bulk.is_empty() {
            read(body, at)
        } else {
            with_bulk(&mut self.bulk, || read(body, at))
        }
    }

    /// Decodes the value that starts at `at` and fills the rest of the parcel.
    #[inline]
    pub fn open<T: DeserializeOwned>(mut self, mut at: usize) -> Result<T, WireError> {
        let value = self.take(&mut at)?;
        if at == self.body.len() {
            Ok(value)
        } else {
            Err(WireError(postcard::Error::DeserializeBadEncoding))
        }
    }

    /// The bytes that travel.
    #[inline]
    pub fn size(&self) -> usize {
        self.body.len() + self.bulk.iter().map(|bytes| bytes.len()).sum::<usize>()
    }
}

/// Appends the encoding of a value that holds no buffer, such as a header.
#[inline]
pub fn append<T: Serialize + ?Sized>(body: &mut Bytes, value: &T) -> Result<(), WireError> {
    // Most values fit in the room that is there, and writing to a slice is much the faster way.
    let len = body.len();
    let listed = LISTED.get();
    match postcard::to_slice(value, &mut body.room(64)[len..]).map(|written| written.len()) {
        Ok(written) => {
            body.set_len(len + written);
            Ok(())
        }
        Err(postcard::Error::SerializeBufferFull) => {
            take_pending(LISTED.replace(listed) - listed, &mut Vec::new());
            postcard::serialize_with_flavor(value, Growing(body)).map_err(WireError)
        }
        Err(error) => Err(WireError(error)),
    }
}

/// Decodes a value that holds no large buffer from `body[*at..]`, and moves `*at` past it.
#[inline]
pub fn read<'a, T: Deserialize<'a>>(body: &'a [u8], at: &mut usize) -> Result<T, WireError> {
    let (value, rest) =
        postcard::take_from_bytes(body.get(*at..).unwrap_or_default()).map_err(WireError)?;
    *at = body.len() - rest.len();
    Ok(value)
}

struct Growing<'a>(&'a mut Bytes);

impl postcard::ser_flavors::Flavor for Growing<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// How a buffer appears in an encoding.
#[derive(Serialize, Deserialize)]
enum Carried<B> {
    Inside(B),
    Beside(usize),
}

struct Borrowed<'a>(&'a [u8]);

impl Serialize for Borrowed<'_> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

struct Copied(Bytes);

impl<'de> Deserialize<'de> for Copied {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Copied(Bytes::default()))
    }
}

impl<'de> Visitor<'de> for Copied {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("bytes")
    }

    #[inline]
    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(Bytes::copy_of(bytes)))
    }

    /// Text formats write bytes as a list of numbers.
    fn visit_seq<A: SeqAccess<'de>>(mut self, mut bytes: A) -> Result<Self, A::Error> {
        while let Some(byte) = bytes.next_element()? {
            self.0.extend_from_slice(&[byte]);
        }
        Ok(self)
    }
}

impl Serialize for Bytes {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.len() < BULK || LISTED.get() == NO_PARCEL {
            return Carried::Inside(Borrowed(self)).serialize(serializer);
        }
        PENDING.with_borrow_mut(|pending| pending.push(self.clone()));
        Carried::<Borrowed>::Beside(LISTED.replace(LISTED.get() + 1)).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Carried::<Copied>::deserialize(deserializer)? {
            Carried::Inside(Copied(bytes)) => Ok(bytes),
            Carried::Beside(position) => BULK_LIST
                .with_borrow_mut(|list| list.as_mut()?.get_mut(position).map(std::mem::take))
                .filter(|bytes| !bytes.is_empty())
                .ok_or_else(|| de::Error::custom("a buffer is missing from its message")),
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::Buf;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn a_large_buffer_is_not_copied_wherever_it_lies() {
        let large = Buf::from_fn(BULK, |i| i as f64);
        // The string outgrows the first try at encoding, after the buffer has been listed.
        let parcel = Parcel::of(&(vec![Some(large.clone())], "x".repeat(999))).unwrap();
        assert_eq!(parcel.bulk.len(), 1);
        let (back, _): (Vec<Option<Buf<f64>>>, String) = parcel.open(0).unwrap();
        assert_eq!(back[0].as_ref().unwrap().as_ptr(), large.as_ptr());
    }

    #[test]
    fn a_value_of_another_shape_is_an_error() {
        assert!(Parcel::of(&(1u8, 2u8)).unwrap().open::<u8>(0).is_err());
        assert!(Parcel::of(&Buf::<u8>::zeroed(7)).unwrap().open::<Buf<f64>>(0).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn buffers_of_any_size_come_back(lens in prop::collection::vec(0..BULK / 2, 0..5)) {
            let bufs: Vec<Buf<u32>> =
                lens.iter().map(|&len| (0..len as u32).filter(|i| i % 9 > 0).collect()).collect();
            let nested = Parcel::of(&Parcel::of(&bufs).unwrap()).unwrap();
            let back: Vec<Buf<u32>> = nested.open::<Parcel>(0).unwrap().open(0).unwrap();
            prop_assert_eq!(back, bufs);
        }

        #[test]
        fn arbitrary_bytes_never_panic(bytes in prop::collection::vec(0..4u8, 0..12)) {
            let parcel = Parcel { body: Bytes::copy_of(&bytes), bulk: Vec::new() };
            if let Ok(bufs) = parcel.open::<Vec<Buf<u16>>>(0) {
                prop_assert_eq!(&*Parcel::of(&bufs).unwrap().body, &bytes[..]);
            }
        }
    }
}
