//! Arithmetic on shapes, chunks and regions. The last axis varies fastest.

use crate::Result;
use imbrex_codec::Type;
use std::ops::Range;

/// The product of the lengths, unless it or one of them is above `most`.
fn product(lengths: &[u64], most: u64) -> Option<u64> {
    let times = |all: u64, &n: &u64| all.checked_mul(n).filter(|&all| all.max(n) <= most);
    lengths.iter().try_fold(1, times)
}

/// The size of an array, if it is at most 2^62 bytes.
pub(crate) fn bytes(shape: &[u64], element: Type) -> Option<u64> {
    let size = element.size() as u64;
    product(shape, (1 << 62) / size).map(|cells| cells * size)
}

/// The size of a chunk, if it is from one value to 1 GiB.
pub(crate) fn chunk_bytes(chunk: &[u64], element: Type) -> Option<usize> {
    bytes(chunk, element).filter(|n| (1..=1 << 30).contains(n)).map(|n| n as usize)
}

/// The number of chunks in a shard, if it is from 1 to 2^24.
pub(crate) fn slots(chunks: &[u64]) -> Option<usize> {
    product(chunks, 1 << 24).filter(|&n| n > 0).map(|n| n as usize)
}

/// How many places of a box come before this one, if it is in the box.
pub(crate) fn slot(place: &[u64], shape: &[u64]) -> Option<usize> {
    let is_inside = place.len() == shape.len() && place.iter().zip(shape).all(|(at, n)| at < n);
    is_inside.then(|| place.iter().zip(shape).fold(0, |slot, (at, n)| slot * n + at) as usize)
}

/// Visits each place in a box, in order.
pub(crate) fn for_each(
    ranges: &[Range<u64>],
    mut visit: impl FnMut(&[u64]) -> Result<()>,
) -> Result<()> {
    if ranges.iter().any(Range::is_empty) {
        return Ok(());
    }
    let mut place: Vec<u64> = ranges.iter().map(|range| range.start).collect();
    loop {
        visit(&place)?;
        let Some(axis) = (0..place.len()).rfind(|&axis| place[axis] + 1 < ranges[axis].end) else {
            return Ok(());
        };
        place[axis] += 1;
        (axis + 1..place.len()).for_each(|later| place[later] = ranges[later].start);
    }
}

/// The places of the tiles of this shape that a region touches.
pub(crate) fn tiles(region: &[Range<u64>], tile: &[u64]) -> Vec<Range<u64>> {
    region.iter().zip(tile).map(|(range, n)| range.start / n..range.end.div_ceil(*n)).collect()
}

/// The cells that a region shares with the tile at `place`.
pub(crate) fn overlap(region: &[Range<u64>], place: &[u64], tile: &[u64]) -> Vec<Range<u64>> {
    let shared = |(range, (at, n)): (&Range<u64>, (&u64, &u64))| {
        range.start.max(at * n)..range.end.min((at + 1) * n)
    };
    region.iter().zip(place.iter().zip(tile)).map(shared).collect()
}

/// Visits each row that a region shares with the chunk at `place`. `visit` gets the row's bytes
/// within `into`, which holds the region, and the offset of the same bytes in the chunk.
pub(crate) fn rows(
    (region, into): (&[Range<u64>], &mut [u8]),
    (place, chunk): (&[u64], &[u64]),
    size: usize,
    mut visit: impl FnMut(&mut [u8], usize),
) -> Result<()> {
    let mut starts = overlap(region, place, chunk);
    let Some(last) = starts.last_mut() else { return Ok(()) };
    let len = (last.end - last.start) as usize * size;
    last.end = last.start + 1;
    for_each(&starts, |cell| {
        let (mut to, mut from) = (0, 0);
        for (axis, range) in region.iter().enumerate() {
            to = to * (range.end - range.start) + (cell[axis] - range.start);
            from = from * chunk[axis] + (cell[axis] - place[axis] * chunk[axis]);
        }
        visit(&mut into[to as usize * size..][..len], from as usize * size);
        Ok(())
    })
}
