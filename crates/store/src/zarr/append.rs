//! Appending to a file past the page cache, at little cost to the cores.
//!
//! Small pieces gather in an aligned buffer. A large one goes to the disk from where it lies: a
//! shard may have gaps, so the piece begins at the place in the file that agrees with its address.

use imbrex_checkpoint::files::{ALIGN, write_uncached};
use imbrex_core::Bytes;
use std::fs::File;
use std::io::{self, IoSlice, Write};

/// The size from which a piece is not copied. The gap before it is under 1% of that.
const LARGE: usize = 480 << 10;
/// The most that the buffer grows to.
const BUFFER: usize = 512 << 10;

pub(super) struct Appender {
    file: File,
    is_refused: bool,
    /// The bytes that are in the file: a multiple of `ALIGN`.
    written: u64,
    /// What follows them is `buffer[start..end]`, which begins at an aligned address.
    buffer: Bytes,
    start: usize,
    end: usize,
}

fn to_alignment(bytes: &[u8]) -> usize {
    bytes.as_ptr().addr().wrapping_neg() % ALIGN
}

impl Appender {
    pub(super) fn new(file: File) -> Self {
        Self { file, is_refused: false, written: 0, buffer: Bytes::default(), start: 0, end: 0 }
    }

    pub(super) fn len(&self) -> u64 {
        self.written + (self.end - self.start) as u64
    }

    /// Appends `head` and then `body`, perhaps after a gap, and gives the place of the first byte.
    pub(super) fn place(&mut self, head: &[u8], body: &[u8]) -> io::Result<u64> {
        if body.len() < LARGE || self.is_refused {
            let at = self.len();
            return self.copy(head).and_then(|()| self.copy(body)).map(|()| at);
        }
        let (front, rest) = body.split_at(to_alignment(body));
        let (pages, back) = rest.split_at(rest.len() / ALIGN * ALIGN);
        let gap = (self.end - self.start + head.len() + front.len()).wrapping_neg() % ALIGN;
        self.copy(&[0; ALIGN][..gap])?;
        let at = self.len();
        self.copy(head)?;
        self.copy(front)?;
        self.drain(pages)?;
        self.copy(back).map(|()| at)
    }

    /// Appends bytes with no gap.
    pub(super) fn copy(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let room = (self.buffer.len() - self.start) / ALIGN * ALIGN - (self.end - self.start);
            if room > 0 {
                let (now, later) = bytes.split_at(room.min(bytes.len()));
                self.buffer.make_mut()[self.end..][..now.len()].copy_from_slice(now);
                (self.end, bytes) = (self.end + now.len(), later);
            } else if self.buffer.len() < BUFFER {
                self.grow(bytes.len());
            } else {
                self.drain(&[])?;
            }
        }
        Ok(())
    }

    fn grow(&mut self, extra: usize) {
        let held = &self.buffer[self.start..self.end];
        let size = (held.len() + extra + 2 * ALIGN).next_power_of_two().min(BUFFER);
        let mut larger = Bytes::scratch(size);
        let start = to_alignment(larger.make_mut());
        let end = start + held.len();
        larger.make_mut()[start..end].copy_from_slice(held);
        (self.buffer, self.start, self.end) = (larger, start, end);
    }

    /// Writes the buffer, which holds whole pages, and then more of them.
    fn drain(&mut self, pages: &[u8]) -> io::Result<()> {
        let held = &self.buffer[self.start..self.end];
        let pieces = &mut [IoSlice::new(held), IoSlice::new(pages)];
        let needed = usize::from(held.is_empty())..1 + usize::from(!pages.is_empty());
        write_uncached(&self.file, &mut pieces[needed], &mut self.is_refused)?;
        self.written += (held.len() + pages.len()) as u64;
        self.end = self.start;
        Ok(())
    }

    /// Writes what is left, through the cache since it is not whole pages, and makes it all durable.
    pub(super) fn finish(mut self) -> io::Result<()> {
        self.file.write_all(&self.buffer[self.start..self.end])?;
        self.file.sync_all()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_any_size_and_address_lie_where_they_are_said_to() {
        let bytes: Vec<u8> = (0..251).collect::<Vec<_>>().repeat(3 * BUFFER / 251);
        let aligned = to_alignment(&bytes);
        for is_refused in [false, true] {
            let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
            let mut out = Appender { is_refused, ..Appender::new(File::create(&path).unwrap()) };
            let mut placed = Vec::new();
            for (head, from, len) in [
                (0, aligned, BUFFER),
                (0, aligned, LARGE),
                (16, 0, 0),
                (0, 1, 5000),
                (16, 17, LARGE + 1),
                (5, 3, LARGE - 1),
                (0, 9, LARGE - 1),
                (16, aligned + ALIGN - 1, 2 * BUFFER + 77),
                (1, 0, 1),
            ] {
                let (head, body) = (&bytes[100..][..head], &bytes[from..][..len]);
                let before = out.len();
                let at = out.place(head, body).unwrap();
                assert!(at - before < if len < LARGE { 1 } else { ALIGN as u64 });
                assert_eq!(out.written % ALIGN as u64, 0);
                placed.push((at as usize, [head, body].concat()));
            }
            let len = out.len();
            out.finish().unwrap();
            let file = std::fs::read(&path).unwrap();
            assert_eq!(file.len() as u64, len);
            assert!(placed.iter().all(|(at, piece)| file[*at..].starts_with(piece)));
        }
    }
}
