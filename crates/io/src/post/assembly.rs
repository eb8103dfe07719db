//! Putting a chunk together from its pieces, some of which may have waited on disk.

use crate::grid::{Cut, Grid, volume};
use crate::lock;
use imbrex_core::Bytes;
use imbrex_store::{Dataset, Kind, Store};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Mutex;

/// Where a piece's bytes are.
pub(super) enum Held {
    Memory(Bytes),
    /// In the scratch file, at this offset.
    Disk(u64),
}

impl From<Bytes> for Held {
    fn from(bytes: Bytes) -> Self {
        Self::Memory(bytes)
    }
}

/// A file for pieces that there is no memory for. It is made when needed, and goes when empty.
#[derive(Default)]
pub(super) struct Scratch(Mutex<Option<Open>>);

struct Open {
    file: File,
    pieces: usize,
    end: u64,
    /// The offsets of slots that are free again, by their size, which is a power of two.
    free: BTreeMap<usize, Vec<u64>>,
}

impl Scratch {
    pub(super) fn put(&self, store: &Store, bytes: &[u8]) -> Result<Held, String> {
        let (mut open, slot) = (lock(&self.0), bytes.len().next_power_of_two());
        let Open { file, pieces, end, free } = match &mut *open {
            Some(open) => open,
            None => {
                let file = store.scratch().map_err(|cause| cause.to_string())?;
                open.insert(Open { file, pieces: 0, end: 0, free: BTreeMap::new() })
            }
        };
        let offset = free.get_mut(&slot).and_then(Vec::pop).unwrap_or(*end);
        (*pieces, *end) = (*pieces + 1, (offset + slot as u64).max(*end));
        let written = file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(bytes));
        written.map_err(|cause| format!("cannot put a part of a chunk aside: {cause}"))?;
        Ok(Held::Disk(offset))
    }

    /// Gives a piece's `len` bytes, and forgets it.
    pub(super) fn take(&self, held: Held, len: usize) -> Result<Bytes, String> {
        let offset = match held {
            Held::Memory(bytes) => return Ok(bytes),
            Held::Disk(offset) => offset,
        };
        let (mut open, mut bytes) = (lock(&self.0), Bytes::scratch(len));
        let Open { file, pieces, free, .. } = open.as_mut().expect("a piece is in it");
        let read =
            file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(bytes.make_mut()));
        *pieces -= 1;
        free.entry(len.next_power_of_two()).or_default().push(offset);
        open.take_if(|open| open.pieces == 0);
        read.map(|()| bytes).map_err(|cause| format!("cannot read its scratch file: {cause}"))
    }
}

/// Sets a range of bits, and returns the first that was set already.
fn claim(bits: &mut [u64], range: Range<usize>) -> Option<usize> {
    (range.start / 64..range.end.div_ceil(64)).find_map(|word| {
        let (low, high) = (range.start.saturating_sub(word * 64), (range.end - word * 64).min(64));
        let mask = u64::MAX >> (64 - (high - low)) << low;
        let clash = bits[word] & mask;
        bits[word] |= mask;
        (clash != 0).then(|| word * 64 + clash.trailing_zeros() as usize)
    })
}

pub(super) fn overlap(grid: &Grid, cut: &Cut) -> String {
    let cell = grid.trimmed(grid.corner(cut));
    format!("two blocks overlap at or near cell {cell:?}; leave their halos out, with `strides`")
}

/// The bytes of a whole chunk. What lies beyond the mesh is zero, unless the chunk has holes.
pub(super) fn assemble(
    grid: &Grid,
    dataset: &Dataset,
    mut pieces: Vec<(Cut, Held)>,
    scratch: &Scratch,
) -> Result<Bytes, String> {
    let (size, cells) = (dataset.element.size(), volume(grid.chunk));
    let covered: usize = pieces.iter().map(|(cut, _)| volume(cut.shape)).sum();
    if pieces.len() == 1 && covered == cells {
        return scratch.take(pieces.remove(0).1, cells * size);
    }
    let mut whole = Bytes::scratch(cells * size);
    let (bytes, mut seen) = (whole.make_mut(), vec![0; cells.div_ceil(64)]);
    match &dataset.kind {
        Kind::Field { fill: Some(fill), .. } if covered < grid.inside(pieces[0].0.chunk) => {
            bytes.chunks_exact_mut(size).for_each(|cell| cell.copy_from_slice(fill));
        }
        _ if covered < cells => bytes.fill(0),
        _ => {}
    }
    for (cut, held) in pieces {
        let piece = scratch.take(held, volume(cut.shape) * size)?;
        for (row, from) in piece.chunks_exact(cut.shape[2] * size).enumerate() {
            let (i, j) = (cut.origin[0] + row / cut.shape[1], cut.origin[1] + row % cut.shape[1]);
            let first = (i * grid.chunk[1] + j) * grid.chunk[2] + cut.origin[2];
            if let Some(cell) = claim(&mut seen, first..first + cut.shape[2]) {
                return Err(overlap(grid, &Cut { origin: [i, j, cell % grid.chunk[2]], ..cut }));
            }
            bytes[first * size..][..from.len()].copy_from_slice(from);
        }
    }
    Ok(whole)
}

#[cfg(test)]
mod tests {
    use super::claim;

    #[test]
    fn only_ranges_that_meet_clash() {
        let ranges = || (0..130).step_by(7).flat_map(|at| [1, 63, 64, 65].map(|len| at..at + len));
        for (first, second) in ranges().flat_map(|first| ranges().map(move |s| (first.clone(), s)))
        {
            let mut bits = [0; 4];
            assert_eq!(claim(&mut bits, first.clone()), None);
            assert_eq!(
                claim(&mut bits, second.clone()),
                second.into_iter().find(|n| first.contains(n))
            );
        }
    }
}
