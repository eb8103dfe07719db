//! Quick looks at a chunk.

use imbrex_core::Bytes;

/// How many sorts of chunk are told apart.
pub(super) const SORTS: usize = 3;

/// Whether a chunk is noise (0), has some order (1) or mostly repeats itself (2), judged by how
/// many bytes match those of the element before. It reads about 64 cache lines.
pub(super) fn sort(raw: &[u8], element_size: usize) -> usize {
    const SPOTS: usize = 64;
    const SPOT: usize = 32;
    let (mut same, mut all) = (0, 0);
    for start in starts(raw.len(), SPOTS, SPOT + element_size) {
        let spot = &raw[start..raw.len().min(start + SPOT + element_size)];
        let pairs = spot.iter().zip(spot.iter().skip(element_size));
        all += pairs.len();
        same += pairs.filter(|(a, b)| a == b).count();
    }
    usize::from(same * 5 > all) + usize::from(same * 10 > all * 7)
}

/// At most 64 KiB of whole elements, from all through a chunk.
pub(super) fn sample(raw: &Bytes) -> Bytes {
    const PIECES: usize = 8;
    const PIECE: usize = 8 << 10;
    if raw.len() <= PIECES * PIECE {
        return raw.clone();
    }
    let mut sample = Bytes::with_capacity(PIECES * PIECE);
    for start in starts(raw.len(), PIECES, PIECE) {
        sample.extend_from_slice(&raw[start..start + PIECE]);
    }
    sample
}

/// Where `count` pieces start, one in each equal part of `len`, on multiples of 8. Their places
/// in the parts vary, or else all might fall in the same columns of an array.
fn starts(len: usize, count: usize, piece: usize) -> impl Iterator<Item = usize> {
    let part = len / count;
    let slack = part.saturating_sub(piece) as f64;
    (0..count).map(move |index| {
        let shift = (index as f64 * 0.618_034 + 0.3).fract() * slack;
        (index * part + shift as usize) / 8 * 8
    })
}
