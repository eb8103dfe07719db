//! HDF5's shuffle and deflate filters.

use crate::{Type, ffi};
use imbrex_core::Bytes;

/// Filters `raw` and returns the result's length, or `None` if it does not fit.
pub(crate) fn filter(
    element: Type,
    level: u8,
    raw: &[u8],
    into: &mut [u8],
) -> Result<Option<usize>, String> {
    let mut shuffled = Bytes::scratch(raw.len());
    let planes = shuffled.make_mut().chunks_exact_mut((raw.len() / element.size()).max(1));
    for (byte, plane) in planes.enumerate() {
        for (to, from) in plane.iter_mut().zip(raw.chunks_exact(element.size())) {
            *to = from[byte];
        }
    }
    ffi::deflate(&shuffled, level, into)
}

/// Whether `stream` was a filtered chunk that exactly filled `into`.
pub(crate) fn unfilter(element: Type, stream: &[u8], into: &mut [u8]) -> bool {
    let mut shuffled = Bytes::scratch(into.len());
    if !ffi::inflate(stream, shuffled.make_mut()) {
        return false;
    }
    for (byte, plane) in shuffled.chunks_exact((into.len() / element.size()).max(1)).enumerate() {
        for (to, from) in into.chunks_exact_mut(element.size()).zip(plane) {
            to[byte] = *from;
        }
    }
    true
}
