//! Collectives that do not wait for everyone.

use imbrex_runtime::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// A reduction that fires, once in each round, as soon as a share of its contributors has given.
///
/// It is plain state, which a stage's loop or an [`Operator`](crate::Operator) feeds. A
/// contributor is any number below their count: the element's
/// [`source`](crate::Consumer::source), or an actor's number that the element carries. Rounds have
/// any numbers, such as steps, and may overlap. With several consumers, route
/// [`by_key`](crate::Draft::by_key) on the round, so that one of them sees all of it.
///
/// It remembers the 65,536 highest rounds, or the number given to [`remember`](Self::remember).
/// An older round that has not fired is given up, and counted.
///
/// ```
/// # mod imbrex { pub use {imbrex_stream as stream, imbrex_runtime::*}; }
/// use imbrex::stream::Threshold;
///
/// // Three of four are enough to tell that a step's residual is still too high.
/// let mut residuals = Threshold::new(4, 0.75, f64::max)?;
/// let mut fired = Vec::new();
/// for (actor, step, residual) in [(0, 1, 0.2), (3, 1, 0.5), (0, 2, 0.1), (1, 1, 0.3), (2, 1, 0.9)] {
///     fired.extend(residuals.add(actor, step, residual)?);
/// }
/// assert_eq!((fired.len(), fired[0].number, fired[0].value), (1, 1, 0.5));
/// assert_eq!(fired[0].contributors, [0, 1, 3].into());
///
/// let left = residuals.finish();
/// assert_eq!((left.late, left.unmet[0].number), (1, 2));
/// # Ok::<(), imbrex::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Threshold<T> {
    contributors: usize,
    needed: usize,
    combine: fn(T, T) -> T,
    remember: usize,
    /// A round that has fired is `None`.
    rounds: BTreeMap<u64, Option<Round<T>>>,
    /// This round and all before it are over.
    forgotten: Option<u64>,
    left: Leftovers<T>,
}

/// What was given to one round of a [`Threshold`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Round<T> {
    /// The number that its contributions named.
    pub number: u64,
    /// Their values, combined in the order that they came.
    pub value: T,
    /// Who gave them.
    pub contributors: BTreeSet<usize>,
}

/// All that a [`Threshold`] was given and did not fire with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Leftovers<T> {
    /// The remembered rounds that never reached the share, in order.
    pub unmet: Vec<Round<T>>,
    /// How many more were given up, as too old to remember.
    pub given_up: u64,
    /// Contributions to a round that had fired, or was too old to remember.
    pub late: u64,
    /// Contributions to an open round from someone who had given to it. The first one counts.
    pub repeated: u64,
}

impl<T> Threshold<T> {
    /// Fires when `share` of `contributors`, rounded up, have given. The share is above 0 and at
    /// most 1. For `combine`, any [`Op::combine`](imbrex_runtime::Op::combine) will do.
    pub fn new(contributors: usize, share: f64, combine: fn(T, T) -> T) -> Result<Self> {
        if contributors == 0 || !(share > 0.0 && share <= 1.0) {
            return Err(Error::usage(format!(
                "a threshold cannot wait for a share of {share} of {contributors} contributors; \
                 give a share above 0 and at most 1, and at least one contributor"
            )));
        }
        // 0.07 * 100.0 is a little over 7, and must not round up to 8.
        let needed = (share * contributors as f64 * (1.0 - 4.0 * f64::EPSILON)).ceil() as usize;
        Ok(Self {
            contributors,
            needed,
            combine,
            remember: 1 << 16,
            rounds: BTreeMap::new(),
            forgotten: None,
            left: Leftovers { unmet: Vec::new(), given_up: 0, late: 0, repeated: 0 },
        })
    }

    /// Remembers this many rounds, and at least one. It should be more than the fastest
    /// contributor can be ahead of the others.
    #[must_use]
    pub fn remember(self, rounds: usize) -> Self {
        Self { remember: rounds.max(1), ..self }
    }

    /// Adds a contribution, and returns its round if that fires now.
    ///
    /// It is an error if there is no such contributor.
    pub fn add(&mut self, contributor: usize, round: u64, value: T) -> Result<Option<Round<T>>> {
        if contributor >= self.contributors {
            return Err(Error::new(format!(
                "the threshold has {} contributors, so there is no contributor {contributor}; \
                 number them from 0",
                self.contributors
            )));
        }
        let known = self.rounds.get_mut(&round);
        if Some(round) <= self.forgotten || matches!(known, Some(None)) {
            self.left.late += 1;
            return Ok(None);
        }
        if matches!(&known, Some(Some(open)) if open.contributors.contains(&contributor)) {
            self.left.repeated += 1;
            return Ok(None);
        }
        let mut sum = match known.and_then(Option::take) {
            Some(open) => Round { value: (self.combine)(open.value, value), ..open },
            None => Round { number: round, value, contributors: BTreeSet::new() },
        };
        sum.contributors.insert(contributor);
        let mut open = Some(sum);
        let fired = open.take_if(|sum| sum.contributors.len() == self.needed);
        self.rounds.insert(round, open);
        while self.rounds.len() > self.remember
            && let Some((oldest, open)) = self.rounds.pop_first()
        {
            self.forgotten = Some(oldest);
            self.left.given_up += u64::from(open.is_some());
        }
        Ok(fired)
    }

    /// Ends it, as at the end of the stream.
    pub fn finish(self) -> Leftovers<T> {
        Leftovers { unmet: self.rounds.into_values().flatten().collect(), ..self.left }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    fn sums(contributors: usize, share: f64) -> Result<Threshold<u64>> {
        Threshold::new(contributors, share, |a, b| a + b)
    }

    #[test]
    fn the_share_is_rounded_up_as_in_exact_arithmetic() {
        for (count, percent) in (1..300).flat_map(|count| (1..=100).map(move |n| (count, n))) {
            let needed = sums(count, percent as f64 / 100.0).unwrap().needed;
            assert_eq!(needed, (count * percent).div_ceil(100), "{percent}% of {count}");
        }
        assert_eq!(sums(5, f64::MIN_POSITIVE).unwrap().needed, 1);
    }

    #[test]
    fn bad_shares_and_contributors_are_errors() {
        for (count, share) in [(0, 0.5), (3, 0.0), (3, -1.0), (3, 75.0), (3, f64::NAN)] {
            assert!(sums(count, share).unwrap_err().is_usage());
        }
        let error = sums(3, 1.0).unwrap().add(3, 0, 0).unwrap_err();
        assert!(error.to_string().contains("no contributor 3"), "{error}");
    }

    #[test]
    fn old_rounds_are_given_up_and_counted() {
        let mut threshold = sums(2, 1.0).unwrap().remember(3);
        (0..10).for_each(|round| assert_eq!(threshold.add(0, 10 * round, 1).unwrap(), None));
        assert_eq!(threshold.add(1, 60, 2).unwrap(), None);
        assert_eq!(threshold.add(1, 70, 2).unwrap().map(|round| round.value), Some(3));
        let left = threshold.finish();
        assert!(left.unmet.iter().map(|round| round.number).eq([80, 90]));
        assert_eq!((left.given_up, left.late), (7, 1));
    }

    proptest! {
        #![proptest_config(crate::seeded(6))]

        #[test]
        fn a_round_fires_with_its_first_distinct_contributors(
            needed in 1..=5_usize,
            given in vec((0..5_usize, 0..8_u64, 0..1000_u64), 0..80),
        ) {
            let mut threshold = sums(5, needed as f64 / 5.0).unwrap();
            let mut model = vec![BTreeMap::new(); 8];
            let round = |number, shares: &BTreeMap<usize, u64>| {
                let contributors = shares.keys().copied().collect();
                Round { number, value: shares.values().sum::<u64>(), contributors }
            };
            let (mut late, mut repeated) = (0, 0);
            for (who, number, value) in given {
                let (shares, mut fired) = (&mut model[number as usize], None);
                if shares.len() == needed {
                    late += 1;
                } else {
                    repeated += u64::from(shares.contains_key(&who));
                    shares.entry(who).or_insert(value);
                    fired = (shares.len() == needed).then(|| round(number, shares));
                }
                prop_assert_eq!(threshold.add(who, number, value).unwrap(), fired);
            }
            let unmet = (0..).zip(&model).filter(|(_, shares)| (1..needed).contains(&shares.len()));
            let unmet = unmet.map(|(number, shares)| round(number, shares)).collect();
            prop_assert_eq!(threshold.finish(), Leftovers { unmet, given_up: 0, late, repeated });
        }

        #[test]
        fn a_short_memory_never_fires_a_round_twice(
            remember in 1..5_usize,
            given in vec((0..3_usize, 0..12_u64), 0..120),
        ) {
            let mut threshold = sums(3, 0.5).unwrap().remember(remember);
            let mut fired = BTreeSet::new();
            for &(who, number) in &given {
                if let Some(round) = threshold.add(who, number, 1).unwrap() {
                    prop_assert!(round.value == 2 && fired.insert(round.number));
                }
                prop_assert!(threshold.rounds.len() <= remember);
            }
            let Leftovers { unmet, given_up, late, repeated } = threshold.finish();
            let others = (given_up + late + repeated) as usize;
            prop_assert_eq!(2 * fired.len() + unmet.len() + others, given.len());
        }
    }
}
