//! Made-up text with the skew of real text.

use crate::bench::mix;

/// How many different words there can be.
const VOCABULARY: f64 = 1e6;

/// Appends `words` words, which depend only on `seed`. As in Zipf's law, the kth commonest of a
/// million has a share near 1/k. Rarer words are longer, and a few have over 20 letters.
pub fn zipf(seed: u64, words: usize, text: &mut Vec<u8>) {
    let (first, span) = (mix(seed), VOCABULARY.ln());
    for k in 0..words as u64 {
        let draw = mix(first.wrapping_add(k));
        let mut rank = (span * (draw >> 11) as f64 / (1u64 << 53) as f64).exp() as u64;
        let mut ending = mix(rank);
        let extra = if rank > 100 && ending.is_multiple_of(32) { 18 } else { (ending >> 8) % 5 };
        // The rank is spelled with twenty letters and the ending with the other six.
        while rank > 0 {
            text.push(b"bcdfghjklmnpqrstvwxz"[(rank % 20) as usize]);
            rank /= 20;
        }
        for _ in 0..extra {
            ending /= 6;
            text.push(b"aeiouy"[(ending % 6) as usize]);
        }
        text.push(if draw.is_multiple_of(12) { b'\n' } else { b' ' });
    }
}
