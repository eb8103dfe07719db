//! Which parts of some slabs of memory are free.

use std::collections::{BTreeMap, BTreeSet};

/// It hands out the smallest gap that fits, and joins neighbouring gaps within a slab.
#[derive(Default)]
pub(crate) struct Arena {
    /// Lengths by address.
    slabs: BTreeMap<u64, u64>,
    gaps: BTreeMap<u64, u64>,
    gaps_by_length: BTreeSet<(u64, u64)>,
    held: u64,
}

impl Arena {
    /// The size of all slabs.
    pub(crate) fn held(&self) -> u64 {
        self.held
    }

    pub(crate) fn add_slab(&mut self, address: u64, len: u64) {
        self.slabs.insert(address, len);
        self.held += len;
        self.open(address, len);
    }

    /// Forgets the slabs that are not in use, and returns their addresses.
    pub(crate) fn shed(&mut self) -> Vec<u64> {
        let slabs = self.slabs.iter().filter(|(address, len)| self.gaps.get(address) == Some(len));
        let unused: Vec<_> = slabs.map(|(&address, _)| address).collect();
        for &address in &unused {
            self.slabs.remove(&address);
            self.held -= self.close(address);
        }
        unused
    }

    pub(crate) fn take(&mut self, len: u64) -> Option<u64> {
        let &(gap, address) = self.gaps_by_length.range((len, 0)..).next()?;
        self.close(address);
        if gap > len {
            self.open(address + len, gap - len);
        }
        Some(address)
    }

    pub(crate) fn give(&mut self, mut address: u64, mut len: u64) {
        if !self.slabs.contains_key(&(address + len)) {
            len += self.close(address + len);
        }
        if let Some((&before, &gap)) = self.gaps.range(..address).next_back()
            && before + gap == address
            && !self.slabs.contains_key(&address)
        {
            (address, len) = (before, len + self.close(before));
        }
        self.open(address, len);
    }

    fn open(&mut self, address: u64, len: u64) {
        self.gaps.insert(address, len);
        self.gaps_by_length.insert((len, address));
    }

    /// Removes the gap at `address` if there is one, and returns its length.
    fn close(&mut self, address: u64) -> u64 {
        let len = self.gaps.remove(&address).unwrap_or(0);
        self.gaps_by_length.remove(&(len, address));
        len
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn blocks_never_overlap_or_straddle_slabs_and_all_come_back(
            moves in prop::collection::vec((1..40u64, any::<bool>()), 0..100),
        ) {
            let (mut arena, mut taken) = (Arena::default(), Vec::<(u64, u64)>::new());
            (0..3).for_each(|slab| arena.add_slab(slab * 64, 64));
            for (len, gives) in moves {
                if gives && !taken.is_empty() {
                    let (address, len) = taken.swap_remove(len as usize % taken.len());
                    arena.give(address, len);
                } else if let Some(at) = arena.take(len) {
                    prop_assert_eq!(at / 64, (at + len - 1) / 64);
                    prop_assert!(taken.iter().all(|&(a, n)| a + n <= at || at + len <= a));
                    taken.push((at, len));
                }
            }
            taken.into_iter().for_each(|(address, len)| arena.give(address, len));
            prop_assert_eq!((arena.shed(), arena.held()), (vec![0, 64, 128], 0));
        }
    }
}
