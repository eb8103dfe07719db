//! Seeded numbers, by SplitMix64 (Steele, Lea and Flood, 2014).
//!
//! Every machine draws the same. Seeds are replayed and fixtures are made from these numbers, so
//! they must never change.

const STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;

/// Scatters the bits of `word`. No two words give the same result, and 0 gives 0.
#[inline]
pub fn scatter(word: u64) -> u64 {
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

/// What `Dice(seed)` rolls after `index` other rolls.
#[inline]
pub fn nth(seed: u64, index: u64) -> u64 {
    scatter(seed.wrapping_add(index.wrapping_add(1).wrapping_mul(STRIDE)))
}

/// The stream of numbers that a seed gives.
pub struct Dice(pub u64);

impl Dice {
    /// The next 64 bits.
    #[inline]
    pub fn roll(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(STRIDE);
        scatter(self.0)
    }

    /// A number from 0 to `bound - 1`.
    pub fn below(&mut self, bound: usize) -> usize {
        (self.roll() % bound as u64) as usize
    }

    /// True once in `odds` times, on average.
    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    /// One of `choices`, which must not be empty.
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_numbers_are_those_of_splitmix64() {
        let known = [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4, 0x06c4_5d18_8009_454f];
        let mut dice = Dice(0);
        assert_eq!([(); 3].map(|()| dice.roll()), known);
        assert_eq!(nth(dice.0, 1), [dice.roll(), dice.roll()][1]);
    }
}
