//! The ways in which a sample is damaged.

use std::ops::Range;

const NUMBERS: &str = "0 1 2 3 7 -1 -0 0.5 255 4096 65536 16777216 2147483648 4294967295 \
    4294967296 18446744073709551 9223372036854775807 -9223372036854775808 18446744073709551615 \
    18446744073709551616 1e15 1e308 -1e308 1e-320 1e999 nan inf null";
const WORDS: [u64; 8] = [0, 1, 16, 1 << 20, (1 << 30) - 8, u32::MAX as u64, 1 << 62, u64::MAX - 7];
const MARKS: &str = "\0\t\n\r \"#%'(),-.:;=[\\]{}xé€İ\u{2212}\u{feff}";

/// SplitMix64.
struct Dice(u64);

impl Dice {
    /// It gives 0 if `end` is.
    fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % end.max(1) as u64) as usize
    }

    fn pick<T: Clone + Default>(&mut self, from: impl IntoIterator<Item = T>) -> T {
        let all = Vec::from_iter(from);
        all.get(self.below(all.len())).cloned().unwrap_or_default()
    }

    fn stretch(&mut self, len: usize) -> Range<usize> {
        let start = self.below(len);
        start..len.min(start + 1 + self.below(32))
    }

    /// One of the longest stretches whose bytes are all `wanted`.
    fn run(&mut self, bytes: &[u8], wanted: fn(u8) -> bool) -> Range<usize> {
        let from = self.below(bytes.len());
        let Some(at) = (from..bytes.len()).chain(0..from).find(|&at| wanted(bytes[at])) else {
            return from..from;
        };
        let before = bytes[..at].iter().rev().take_while(|&&byte| wanted(byte)).count();
        at - before..at + bytes[at..].iter().take_while(|&&byte| wanted(byte)).count()
    }

    fn line(&mut self, bytes: &[u8]) -> Range<usize> {
        let line = self.run(bytes, |byte| byte != b'\n');
        line.start..bytes.len().min(line.end + 1)
    }
}

/// One of the samples, with up to four changes.
pub(crate) fn mutant(samples: &[&[u8]], seed: u64) -> Vec<u8> {
    let dice = &mut Dice(seed);
    let mut bytes = dice.pick(samples.iter().copied()).to_vec();
    let is_text = !bytes.contains(&0) && str::from_utf8(&bytes).is_ok();
    for _ in 0..dice.pick([1, 1, 1, 2, 2, 3, 4]) {
        let other = dice.pick(samples.iter().copied());
        let change = if is_text && dice.below(4) > 0 { in_text } else { in_bytes };
        let (old, new) = change(dice, &bytes, other);
        bytes.splice(old, new);
    }
    bytes
}

/// A stretch, and what is to replace it. Most such changes keep the syntax.
fn in_text(dice: &mut Dice, bytes: &[u8], other: &[u8]) -> (Range<usize>, Vec<u8>) {
    let number: fn(u8) -> bool = |byte| byte.is_ascii_digit() || byte == b'.';
    let word: fn(u8) -> bool = |byte| byte.is_ascii_alphabetic() || byte == b'_';
    match dice.below(8) {
        0..4 => (dice.run(bytes, number), dice.pick(NUMBERS.split(' ')).into()),
        4 => (dice.run(bytes, number), other[dice.run(other, number)].into()),
        5 => (dice.run(bytes, word), other[dice.run(other, word)].into()),
        6 => (dice.line(bytes), other[dice.line(other)].into()),
        _ => {
            let line = dice.line(bytes);
            (line.clone(), bytes[line].repeat(dice.pick([0, 0, 2, 9])))
        }
    }
}

fn in_bytes(dice: &mut Dice, bytes: &[u8], other: &[u8]) -> (Range<usize>, Vec<u8>) {
    // Lengths are most often near the ends.
    let (len, near) = (bytes.len(), dice.below(bytes.len().min(64)));
    let anywhere = dice.below(len);
    let at = dice.pick([near, len.saturating_sub(near + 1), anywhere, anywhere]);
    let over = |at: usize, new: &[u8]| (at..len.min(at + new.len()), new.to_vec());
    match dice.below(10) {
        0..3 => over(at, &[bytes.get(at).unwrap_or(&0) ^ 1 << dice.below(8)]),
        3..5 => {
            let width = dice.pick([1, 2, 4, 8]);
            over(at - at % dice.pick([1, width]), &dice.pick(WORDS).to_le_bytes()[..width])
        }
        // A huge number, as postcard writes it.
        5 => (at..len.min(at + 1), [vec![0xff; 1 + dice.below(10)], vec![1]].concat()),
        6 => (at..len, Vec::new()),
        7 => (dice.stretch(len), other[dice.stretch(other.len())].repeat(dice.below(3))),
        8 => (at..at, dice.pick(MARKS.chars()).to_string().repeat(dice.pick([1, 1, 300])).into()),
        _ => in_text(dice, bytes, other),
    }
}
