//! Interleaved repeats and their medians.

/// Repeated measurements of one quantity, in the order taken. There is at least one.
#[derive(Clone, Debug, PartialEq)]
pub struct Samples(Vec<f64>);

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let values = Vec::from_iter(values);
        assert!(!values.is_empty(), "nothing was measured");
        Self(values)
    }
}

impl Samples {
    /// The middle value.
    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// The first and third quartiles, between which half the values lie.
    pub fn quartiles(&self) -> (f64, f64) {
        (self.quantile(0.25), self.quantile(0.75))
    }

    /// Each value divided by the one taken in the same round, which cancels slow drift.
    pub fn over(&self, other: &Self) -> Self {
        self.0.iter().zip(&other.0).map(|(mine, theirs)| mine / theirs).collect()
    }

    /// Each value less the one taken in the same round.
    pub fn less(&self, other: &Self) -> Self {
        self.0.iter().zip(&other.0).map(|(mine, theirs)| mine - theirs).collect()
    }

    /// Each value in another unit.
    pub fn map(&self, convert: impl Fn(f64) -> f64) -> Self {
        self.0.iter().copied().map(convert).collect()
    }

    fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let at = share * (sorted.len() - 1) as f64;
        let (below, above) = (sorted[at.floor() as usize], sorted[at.ceil() as usize]);
        below + (above - below) * at.fract()
    }
}

/// The results of contenders that take turns.
#[derive(Clone, Debug)]
pub struct Rounds<T>(Vec<Vec<T>>);

impl<T> Rounds<T> {
    /// No results yet, for this many contenders.
    pub fn new(contenders: usize) -> Self {
        Self((0..contenders).map(|_| Vec::new()).collect())
    }

    /// Has `run` run each contender once, by number. Every round starts with the next one, so
    /// that none is always first.
    pub fn play(&mut self, mut run: impl FnMut(usize) -> T) {
        let (contenders, played) = (self.0.len(), self.played());
        for contender in (0..contenders).map(|turn| (played + turn) % contenders) {
            self.0[contender].push(run(contender));
        }
    }

    /// How many rounds there have been.
    pub fn played(&self) -> usize {
        self.0.first().map_or(0, Vec::len)
    }

    /// One contender's results, oldest first.
    pub fn results(&self, contender: usize) -> &[T] {
        &self.0[contender]
    }

    /// One quantity from each of a contender's results. There must have been a round.
    pub fn samples(&self, contender: usize, quantity: impl Fn(&T) -> f64) -> Samples {
        self.results(contender).iter().map(quantity).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outlier_moves_neither_median_nor_quartiles() {
        let samples = Samples::from_iter([4.0, 1e9, 1.0, 3.0, 2.0]);
        assert_eq!((samples.median(), samples.quartiles()), (3.0, (2.0, 4.0)));
        assert_eq!(Samples::from_iter([4.0, 1.0]).median(), 2.5);
        assert_eq!(Samples::from_iter([7.0]).quartiles(), (7.0, 7.0));
    }

    #[test]
    fn turns_rotate_and_ratios_cancel_drift() {
        let (mut rounds, mut order) = (Rounds::new(2), Vec::new());
        for slowness in [1.0, 5.0, 3.0] {
            rounds.play(|contender| {
                order.push(contender);
                slowness * [1.0, 2.0][contender]
            });
        }
        assert_eq!(order, [0, 1, 1, 0, 0, 1]);
        let [fast, slow] = [0, 1].map(|contender| rounds.samples(contender, |&time| time));
        assert_eq!(slow.over(&fast).quartiles(), (2.0, 2.0));
    }
}
