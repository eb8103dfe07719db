//! The calls into c-blosc and zlib. None uses blosc's global settings or its global lock.

#![allow(unsafe_code)]

use crate::{Compressor, Shuffle};
use std::ffi::c_int;

/// The length of a blosc frame's header.
pub(crate) const HEADER: usize = 16;
/// The most threads that c-blosc takes.
const MAX_THREADS: usize = 256;

/// What c-blosc needs to make a frame.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub compressor: Compressor,
    pub shuffle: Shuffle,
    pub level: u8,
    pub element_size: usize,
    pub threads: usize,
}

impl Settings {
    /// Writes `raw` as a frame and returns its length, or `None` if it does not fit.
    pub(crate) fn frame(self, raw: &[u8], into: &mut [u8]) -> Result<Option<usize>, String> {
        // SAFETY: the slice is writable for its length, and distinct from `raw`.
        unsafe { self.write(raw, into.as_mut_ptr(), into.len()) }
    }

    /// Appends `raw` as a frame, if that takes at most `room` bytes, and says whether it did.
    pub(crate) fn append(self, raw: &[u8], room: usize, to: &mut Vec<u8>) -> Result<bool, String> {
        to.reserve(room);
        // SAFETY: the spare capacity is at least `room` bytes, and distinct from `raw`.
        let written =
            unsafe { self.write(raw, to.spare_capacity_mut().as_mut_ptr().cast(), room) }?;
        // SAFETY: a frame has no gaps, so all of its bytes, at most `room`, were written.
        unsafe { to.set_len(to.len() + written.unwrap_or(0)) };
        Ok(written.is_some())
    }

    /// # Safety
    /// `into` is writable for `room` bytes, which do not overlap `raw`.
    unsafe fn write(self, raw: &[u8], into: *mut u8, room: usize) -> Result<Option<usize>, String> {
        // c-blosc writes its table of blocks, 4 bytes for each 16 KiB or more, with no check.
        if room < 2 * HEADER + raw.len() / 1024 {
            return Ok(None);
        }
        let name = match self.compressor {
            Compressor::Lz4 => c"lz4",
            Compressor::Zstd => c"zstd",
            Compressor::Zlib => c"zlib",
        };
        let shuffle = match self.shuffle {
            Shuffle::None => 0,
            Shuffle::Byte => 1,
            Shuffle::Bit => 2,
        };
        // SAFETY: c-blosc reads `raw`, writes at most `room` bytes, and keeps no pointer.
        let len = unsafe {
            blosc_src::blosc_compress_ctx(
                self.level.into(),
                shuffle,
                self.element_size,
                raw.len(),
                raw.as_ptr().cast(),
                into.cast(),
                room,
                name.as_ptr(),
                0,
                threads_for(raw.len(), self.threads),
            )
        };
        match len {
            ..0 => Err(format!("blosc could not compress {} bytes (code {len})", raw.len())),
            0 => Ok(None),
            _ => Ok(Some(len as usize)),
        }
    }
}

/// Asks for huge pages under a new buffer. Faults on small ones take longer than lz4 does.
#[cfg(target_os = "linux")]
pub(crate) fn prefer_huge_pages(buffer: &mut Vec<u8>) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = buffer.as_ptr().align_offset(HUGE_PAGE);
    let whole = buffer.capacity().saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole > 0 {
        // SAFETY: the range lies within the buffer, and this advice changes no byte of it.
        unsafe {
            libc::madvise(buffer.as_mut_ptr().add(skipped).cast(), whole, libc::MADV_HUGEPAGE)
        };
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn prefer_huge_pages(_: &mut Vec<u8>) {}

/// Each call starts its own threads, which is worth it only with a mebibyte for each.
fn threads_for(len: usize, most: usize) -> c_int {
    most.min(len >> 20).clamp(1, MAX_THREADS) as c_int
}

/// Whether `frame` is one whole frame that decompressed to exactly `into`.
pub(crate) fn unframe(frame: &[u8], into: &mut [u8], threads: usize) -> bool {
    let mut len = 0;
    // SAFETY: it reads at most `frame.len()` bytes.
    let status =
        unsafe { blosc_src::blosc_cbuffer_validate(frame.as_ptr().cast(), frame.len(), &mut len) };
    if status != 0 || len != into.len() {
        return false;
    }
    let threads = threads_for(len, threads);
    // SAFETY: c-blosc stays within a validated frame, and writes at most `len` bytes.
    let written = unsafe {
        blosc_src::blosc_decompress_ctx(
            frame.as_ptr().cast(),
            into.as_mut_ptr().cast(),
            len,
            threads,
        )
    };
    usize::try_from(written) == Ok(len)
}

/// Writes `raw` as a zlib stream and returns its length, or `None` if it does not fit.
/// Both slices are shorter than 4 GiB.
pub(crate) fn deflate(raw: &[u8], level: u8, into: &mut [u8]) -> Result<Option<usize>, String> {
    let mut len = into.len() as _;
    // SAFETY: zlib stays within the two lengths, and keeps no pointer.
    let status = unsafe {
        libz_sys::compress2(into.as_mut_ptr(), &mut len, raw.as_ptr(), raw.len() as _, level.into())
    };
    match status {
        libz_sys::Z_OK => Ok(Some(len as usize)),
        libz_sys::Z_BUF_ERROR => Ok(None),
        _ => Err(format!("zlib could not compress {} bytes (code {status})", raw.len())),
    }
}

/// Whether `stream` is a zlib stream that decompressed to exactly `into`.
pub(crate) fn inflate(stream: &[u8], into: &mut [u8]) -> bool {
    let mut len = into.len() as _;
    // SAFETY: zlib stays within the two lengths, and keeps no pointer.
    let status = unsafe {
        libz_sys::uncompress(into.as_mut_ptr(), &mut len, stream.as_ptr(), stream.len() as _)
    };
    status == libz_sys::Z_OK && len as usize == into.len()
}
