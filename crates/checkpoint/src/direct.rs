//! Writing a large file past the page cache.
//!
//! A checkpoint is seldom read. In the cache it would push out the job's own data, and finding pages
//! for it takes the kernel far longer than the copy, on cores that the job wants.

use imbrex_core::Bytes;
use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, Write};

/// The size of a write.
const CHUNK: usize = 8 << 20;
/// What a write's address, length and place in the file must be multiples of, to pass the cache.
pub const ALIGN: usize = 4096;

/// Gathers bytes into aligned chunks. Where the file system refuses those, it uses the cache after all.
pub(crate) struct Direct {
    pub(crate) file: File,
    /// The chunk so far begins at `start`. It is pooled: freed after each save, a buffer this large
    /// makes glibc keep as much in every thread's arena, and resident memory creeps up.
    buffer: Bytes,
    start: usize,
    is_refused: bool,
}

impl Direct {
    pub(crate) fn new(file: File) -> Self {
        let mut buffer = Bytes::with_capacity(CHUNK + ALIGN);
        let start = buffer.grow(ALIGN).as_ptr().addr().wrapping_neg() % ALIGN;
        buffer.truncate(start);
        Self { file, buffer, start, is_refused: false }
    }

    fn drain(&mut self, is_direct: bool) -> io::Result<()> {
        let chunk = &self.buffer[self.start..];
        if is_direct {
            write_uncached(&self.file, &mut [IoSlice::new(chunk)], &mut self.is_refused)?;
        } else {
            self.file.write_all(chunk)?;
        }
        self.buffer.truncate(self.start);
        Ok(())
    }
}

/// Writes all the pieces past the cache, or through it once the file system has refused that.
/// Their addresses, their lengths and their place in the file should be multiples of [`ALIGN`].
pub fn write_uncached(
    mut file: &File,
    mut pieces: &mut [IoSlice],
    is_refused: &mut bool,
) -> io::Result<()> {
    if !*is_refused {
        match bypass_cache(file, true).and_then(|()| file.write_vectored(pieces)) {
            Ok(written) => IoSlice::advance_slices(&mut pieces, written),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            // If the disk is at fault, the plain write will say so.
            Err(_) => *is_refused = true,
        }
        bypass_cache(file, false)?;
    }
    pieces.iter().try_for_each(|piece| file.write_all(piece))
}

impl Write for Direct {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == self.start + CHUNK {
            self.drain(true)?;
        }
        let taken = bytes.len().min(self.start + CHUNK - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    /// Only the end of a file should be flushed, since what follows would not be aligned.
    fn flush(&mut self) -> io::Result<()> {
        self.drain(false)
    }
}

#[cfg(target_os = "linux")]
fn bypass_cache(file: &File, on: bool) -> io::Result<()> {
    use rustix::fs::{OFlags, fcntl_setfl};
    Ok(fcntl_setfl(file, if on { OFlags::DIRECT } else { OFlags::empty() })?)
}

#[cfg(not(target_os = "linux"))]
fn bypass_cache(_: &File, on: bool) -> io::Result<()> {
    if on { Err(ErrorKind::Unsupported.into()) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_around_the_size_of_a_chunk_come_out_whole() {
        let bytes: Vec<u8> = (0..251).collect::<Vec<_>>().repeat(2 * CHUNK / 251 + 2);
        for len in [0, 1, CHUNK, CHUNK + 1, 2 * CHUNK + 77] {
            let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
            let mut out = Direct::new(File::create(&path).unwrap());
            bytes[..len].chunks(1_000_003).for_each(|piece| out.write_all(piece).unwrap());
            assert!(out.buffer[out.start..].as_ptr().addr().is_multiple_of(ALIGN));
            out.flush().unwrap();
            assert!(std::fs::read(&path).unwrap() == bytes[..len], "{len} bytes");
        }
    }
}
