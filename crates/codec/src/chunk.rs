//! One chunk of an array, encoded as a file format expects it.

use crate::ffi::{self, Settings};
use crate::{Codec, Compressor, Shuffle, Type, blosc, hdf5, zfp};
use imbrex_core::Bytes;
use serde::{Deserialize, Serialize};

/// The most bytes in a chunk before it is encoded: 1 GiB.
pub const MAX_CHUNK: usize = 1 << 30;

/// How all the chunks of a dataset are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Framing {
    /// The elements alone. Only for [`Codec::None`].
    Plain,
    /// A blosc frame, which names its own codec, so that chunks may differ.
    Blosc,
    /// A zfp stream with the full header. Only for [`Codec::Zfp`].
    Zfp,
    /// HDF5's byte shuffle and then zlib, whichever shuffle the codec names. A chunk that this
    /// would not shorten is left plain, so its length tells which it is.
    Hdf5,
}

/// An encoded chunk: `head` and then `body`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Encoded {
    /// A header that is kept apart so that `body` need not be copied. It is often empty.
    pub head: Vec<u8>,
    /// The rest.
    pub body: Bytes,
    /// What was really used: [`Codec::None`] if a lossless codec did not shorten the chunk.
    /// Under [`Framing::Hdf5`], that means that a reader must skip the filters.
    pub codec: Codec,
}

impl Encoded {
    /// The bytes to be stored.
    pub fn len(&self) -> usize {
        self.head.len() + self.body.len()
    }

    /// Whether there is nothing to store.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Encodes a row-major chunk of at most [`MAX_CHUNK`] bytes, on this thread.
///
/// A chunk that stays uncompressed is moved, not copied. For [`Codec::Auto`], use a `Chooser`.
pub fn encode(
    codec: Codec,
    framing: Framing,
    element: Type,
    shape: &[usize],
    raw: Bytes,
) -> Result<Encoded, String> {
    codec.check()?;
    check_len(element, shape, raw.len())?;
    let compressed = match (codec, framing) {
        (Codec::None, Framing::Plain | Framing::Blosc | Framing::Hdf5) => None,
        (Codec::Blosc { compressor, shuffle, level }, Framing::Blosc) => {
            let element_size = element.size();
            let settings = Settings { compressor, shuffle, level, element_size, threads: 1 };
            shorter(&raw, |into| settings.frame(&raw, into))?.map(|body| (body, codec))
        }
        (Codec::Blosc { compressor: compressor @ Compressor::Zlib, level, .. }, Framing::Hdf5) => {
            let used = Codec::Blosc { compressor, shuffle: Shuffle::Byte, level };
            shorter(&raw, |into| hdf5::filter(element, level, &raw, into))?.map(|body| (body, used))
        }
        (Codec::Zfp { bound }, Framing::Zfp) => {
            Some((zfp::encode(bound, element, shape, &raw)?, codec))
        }
        (Codec::Auto, _) => return Err("`auto` names no one codec; encode with a Chooser".into()),
        _ => {
            let allowed = match framing {
                Framing::Plain => "none",
                Framing::Blosc => "none, lz4, zstd or zlib",
                Framing::Zfp => "zfp",
                Framing::Hdf5 => "none or zlib",
            };
            return Err(format!("{framing:?} chunks cannot hold the codec {codec}; use {allowed}"));
        }
    };
    Ok(match compressed {
        Some((body, codec)) => Encoded { head: Vec::new(), body, codec },
        None if framing == Framing::Blosc => {
            let head = blosc::stored_header(element.size(), raw.len());
            Encoded { head, body: raw, codec: Codec::None }
        }
        None => Encoded { head: Vec::new(), body: raw, codec: Codec::None },
    })
}

/// What `write` makes, if it fits in fewer bytes than `raw`.
fn shorter(
    raw: &[u8],
    write: impl FnOnce(&mut [u8]) -> Result<Option<usize>, String>,
) -> Result<Option<Bytes>, String> {
    let mut out = Bytes::scratch(raw.len().saturating_sub(1));
    let Some(len) = write(out.make_mut())? else { return Ok(None) };
    out.truncate(len);
    // A short result would hold the whole buffer for as long as it waits to be written.
    Ok(Some(if len <= raw.len() / 2 { Bytes::copy_of(&out) } else { out }))
}

/// Decodes a chunk into `into`, which has the length of the raw chunk.
///
/// Damaged input is safe, but only zlib has a checksum, so not all damage is noticed.
pub fn decode(
    framing: Framing,
    element: Type,
    shape: &[usize],
    encoded: &[u8],
    into: &mut [u8],
) -> Result<(), String> {
    check_len(element, shape, into.len())?;
    let decoded = match framing {
        Framing::Plain | Framing::Hdf5 if encoded.len() == into.len() => {
            into.copy_from_slice(encoded);
            true
        }
        Framing::Plain => false,
        Framing::Blosc => ffi::unframe(encoded, into, 1),
        Framing::Zfp => zfp::decode(element, shape, encoded, into),
        Framing::Hdf5 => hdf5::unfilter(element, encoded, into),
    };
    decoded.then_some(()).ok_or_else(|| {
        let len = encoded.len();
        format!("a chunk is damaged: its {len} bytes do not decode to {element} of shape {shape:?}")
    })
}

/// Refuses a length that is not that of the shape.
pub(crate) fn check_shape(element: Type, shape: &[usize], len: usize) -> Result<(), String> {
    let expected = shape.iter().try_fold(element.size(), |bytes, &axis| bytes.checked_mul(axis));
    if expected != Some(len) {
        return Err(format!("{len} bytes are not an array of {element} with shape {shape:?}"));
    }
    Ok(())
}

pub(crate) fn check_len(element: Type, shape: &[usize], len: usize) -> Result<(), String> {
    if len > MAX_CHUNK {
        return Err(format!(
            "a chunk of {len} bytes is above the limit of 1 GiB; use smaller ones"
        ));
    }
    check_shape(element, shape, len)
}
