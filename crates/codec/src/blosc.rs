//! Blosc frames, and bytes of any length as a series of them.

use crate::Codec;
use crate::ffi::{self, HEADER, Settings};

/// The most that one frame of a series holds. Blosc's own limit is just under 2 GiB.
const FRAME: usize = 1 << 30;
/// The most that any of the codecs shrinks data: zstd stores a run of 128 KiB in 4 bytes.
const MAX_RATIO: usize = 1 << 15;
/// The largest element that a frame's header can describe.
const MAX_ELEMENT: usize = 255;

/// The header that makes a frame of `len` uncompressed bytes.
pub(crate) fn stored_header(element_size: usize, len: usize) -> Vec<u8> {
    // Format 2; lz4's format 1; the flags for lz4, unsplit blocks and a plain copy.
    let mut header = vec![2, 1, 0x20 | 0x10 | 0x02, element_size as u8];
    for field in [len, len.clamp(1, 1 << 18), len + HEADER] {
        header.extend((field as u32).to_le_bytes());
    }
    header
}

/// Compresses `bytes`, of any length, without loss and on up to `threads` threads.
///
/// `Codec::Auto` means lz4 here, since there is no file system to weigh it against. The result
/// is one blosc frame for each GiB, and is at most 16 bytes a frame longer than `bytes`.
pub fn compress(
    codec: Codec,
    element_size: usize,
    bytes: &[u8],
    threads: usize,
) -> Result<Vec<u8>, String> {
    compress_in_frames(codec, element_size, bytes, threads, FRAME)
}

pub(crate) fn compress_in_frames(
    codec: Codec,
    element_size: usize,
    bytes: &[u8],
    threads: usize,
    frame: usize,
) -> Result<Vec<u8>, String> {
    codec.check()?;
    let element_size = if (1..=MAX_ELEMENT).contains(&element_size) { element_size } else { 1 };
    let settings = match if codec == Codec::Auto { Codec::LZ4 } else { codec } {
        Codec::Blosc { compressor, shuffle, level } => {
            Some(Settings { compressor, shuffle, level, element_size, threads })
        }
        Codec::Zfp { .. } => {
            return Err(format!("{codec} loses data; use lz4, zstd, zlib or none here"));
        }
        _ => None,
    };
    let frame = frame - frame % element_size;
    let frames = bytes.len().div_ceil(frame).max(1);
    let mut out = room_for(bytes.len() + frames * HEADER)?;
    ffi::prefer_huge_pages(&mut out);
    for index in 0..frames {
        let raw = &bytes[index * frame..bytes.len().min((index + 1) * frame)];
        if !settings.map_or(Ok(false), |settings| settings.append(raw, raw.len(), &mut out))? {
            out.extend(stored_header(element_size, raw.len()));
            out.extend_from_slice(raw);
        }
    }
    out.shrink_to_fit();
    Ok(out)
}

/// Reverses [`compress`], on up to `threads` threads.
///
/// Damaged input is safe, but frames have no checksum, so not all damage is noticed.
pub fn decompress(bytes: &[u8], threads: usize) -> Result<Vec<u8>, String> {
    let damaged = || "the compressed data is damaged or cut short".to_string();
    let (mut frames, mut rest) = (Vec::new(), bytes);
    while frames.is_empty() || !rest.is_empty() {
        let header = rest.first_chunk::<HEADER>().ok_or_else(damaged)?;
        let field = |at: usize| u32::from_le_bytes([0, 1, 2, 3].map(|i| header[at + i])) as usize;
        let (len, block, stored) = (field(4), field(8), field(12));
        // Every block takes 4 bytes or more, which exposes most false lengths before allocating.
        if !(HEADER..=rest.len()).contains(&stored)
            || len > FRAME
            || len / block.clamp(1, MAX_RATIO) > stored
        {
            return Err(damaged());
        }
        frames.push((&rest[..stored], len));
        rest = &rest[stored..];
    }
    let total = frames.iter().map(|(_, len)| len).sum();
    // `vec!` gets pages that are already zero, but aborts if there are none.
    drop(room_for(total)?);
    let (mut out, mut start) = (vec![0; total], 0);
    ffi::prefer_huge_pages(&mut out);
    for (frame, len) in frames {
        if !ffi::unframe(frame, &mut out[start..start + len], threads) {
            return Err(damaged());
        }
        start += len;
    }
    Ok(out)
}

fn room_for(len: usize) -> Result<Vec<u8>, String> {
    let mut room = Vec::new();
    room.try_reserve_exact(len).map_err(|_| format!("there is no memory for {len} bytes"))?;
    Ok(room)
}
