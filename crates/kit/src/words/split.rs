//! Finding words 64 bytes at a time, with no branch that depends on a word's length.

/// The bytes that are searched before their words are handed on.
const STRETCH: usize = 4096;

/// A bit for each byte that belongs to a word.
#[inline]
fn letters(bytes: &[u8; 64]) -> u64 {
    // Written so that the compiler uses vector comparisons.
    let mut flags = [0; 64];
    for (flag, &byte) in flags.iter_mut().zip(bytes) {
        *flag = u8::from((byte != b' ') & ((byte.wrapping_sub(b'\t') > 4) | (byte == 0x0b)));
    }
    let gather = |eight| u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rfold(0, |bits, &eight| bits << 8 | gather(eight))
}

/// Calls `each` with the starts and ends of the words of `text`, some hundreds at a time.
#[inline]
pub(super) fn words(text: &[u8], mut each: impl FnMut(&[[usize; 2]])) {
    // Starts and ends alternate. A start whose end is in a later stretch is kept in front.
    let (mut edges, mut count, mut within) = (vec![0; STRETCH + 72], 0, 0);
    for (stretch, bytes) in text.chunks(STRETCH).enumerate() {
        for (block, bytes) in bytes.chunks(64).enumerate() {
            let bits = bytes.try_into().map(letters).unwrap_or_else(|_| {
                letters(&std::array::from_fn(|k| bytes.get(k).copied().unwrap_or(b' ')))
            });
            let mut changes = bits ^ (bits << 1 | within);
            within = bits >> 63;
            let (base, mut at) = (stretch * STRETCH + block * 64, count);
            count += changes.count_ones() as usize;
            while at < count {
                for edge in &mut edges[at..at + 8] {
                    *edge = base + changes.trailing_zeros() as usize;
                    changes &= changes.wrapping_sub(1);
                }
                at += 8;
            }
        }
        each(edges[..count].as_chunks().0);
        (edges[0], count) = (edges[count & !1], count & 1);
    }
    if count == 1 {
        each(&[[edges[0], text.len()]]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::mix;

    #[test]
    fn words_are_those_of_a_plain_split() {
        let every_byte = Vec::from_iter(0..=255);
        for alphabet in [&every_byte[..], b"a ", b"abcdefg\x0b\x0c", b"a", b" "] {
            for length in [0u64, 1, 63, 64, 65, 4095, 4096, 4097, 8192, 20_000] {
                let letter = |k: u64| alphabet[mix(length + k) as usize % alphabet.len()];
                let (text, mut found) = (Vec::from_iter((0..length).map(letter)), Vec::new());
                words(&text, |words| found.extend(words.iter().map(|it| &text[it[0]..it[1]])));
                let plain = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
                assert_eq!(found, Vec::from_iter(plain));
            }
        }
        let mut count = 0;
        words(&b" a".repeat(STRETCH), |words| count += words.len());
        assert_eq!(count, STRETCH);
    }
}
