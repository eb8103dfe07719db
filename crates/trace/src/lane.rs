//! Keeps the slices of one GPU stream from overlapping.
//!
//! A stream does one thing at a time, but its times are converted from the device's clock, so
//! neighbours may overlap by a little. Perfetto drops a slice that overlaps another in part.

use std::collections::BTreeMap;

/// One stream's thread in the file.
#[derive(Debug)]
pub(crate) struct Lane {
    pub(crate) thread: u64,
    /// The end of each slice drawn so far, by its beginning. None is empty.
    drawn: BTreeMap<u64, u64>,
}

impl Lane {
    pub(crate) fn new(thread: u64) -> Self {
        Self { thread, drawn: BTreeMap::new() }
    }

    /// Takes the longest free stretch from `begin` to `end`, which may be empty.
    pub(crate) fn fit(&mut self, begin: u64, end: u64) -> (u64, u64) {
        let (mut best, mut until) = ((begin, begin), end);
        let taken = self.drawn.range(..end).rev().take_while(|&(_, &to)| to > begin);
        for (&from, &to) in taken.chain([(&begin, &begin)]) {
            if until.saturating_sub(to) > best.1 - best.0 {
                best = (to, until);
            }
            until = from;
        }
        if best.0 < best.1 {
            self.drawn.insert(best.0, best.1);
        }
        best
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_gets_the_longest_free_part() {
        let mut lane = Lane::new(0);
        assert_eq!(lane.fit(100, 200), (100, 200));
        assert_eq!(lane.fit(200, 300), (200, 300));
        assert_eq!(lane.fit(298, 400), (300, 400));
        assert_eq!(lane.fit(50, 103), (50, 100));
        assert_eq!(lane.fit(120, 250), (120, 120));
        assert_eq!(lane.fit(40, 900), (400, 900));
        assert_eq!(lane.fit(10, 10), (10, 10));
        assert_eq!(lane.fit(0, 901), (0, 50));
    }
}
