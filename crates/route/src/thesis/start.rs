//! A start for the linear program, by multiplicative weights.
//!
//! A link's price grows exponentially with its load, and each pair in turn moves data from its
//! dearest path to its cheapest. The steeper the prices, the nearer the balance is to the optimum.

use super::{Choices, Shares, heuristics, highest, price};

/// Fewer passes are made where they would look at more links than this in all.
const MOST_WORK: usize = 1_000_000_000;
/// The logarithm of a full link's price over an empty one's, in the first and the last pass.
const STEEPNESS: (f64, f64) = (10.0, 2000.0);

/// The best split so far, and what is known of the optimum.
pub(super) struct Best {
    pub(super) shares: Shares,
    /// The load of the busiest link under `shares`.
    pub(super) load: f64,
    /// No split over the same paths has a lower load.
    pub(super) bound: f64,
    /// The prices that prove `bound`.
    pub(super) prices: Vec<f64>,
}

impl Best {
    /// Whether the load is proven to be within the fraction `gap` of the optimum.
    pub(super) fn within(&self, gap: f64) -> bool {
        self.load <= self.bound * (1.0 + gap)
    }

    /// Keeps `prices` if they prove a higher bound.
    pub(super) fn offer_prices(&mut self, choices: &Choices, prices: &[f64]) {
        let bound = choices.bound(prices);
        if bound > self.bound {
            (self.bound, self.prices) = (bound, prices.to_vec());
        }
    }
}

/// Improves on a coarse `h2` until the gap is below `gap` or `sweeps` passes over all pairs are
/// used up.
pub(super) fn balance(choices: &Choices, gap: f64, sweeps: usize) -> Best {
    let slowness = &choices.slowness;
    let mut shares = heuristics::h2(choices, u64::MAX);
    let mut loads = choices.loads(&shares);
    let prices = vec![0.0; loads.len()];
    let mut best = Best { shares: shares.clone(), load: highest(&loads), bound: 0.0, prices };
    let size: usize = choices.pairs.iter().flat_map(|pair| &pair.paths).map(Vec::len).sum();
    let sweeps = (MOST_WORK / (size + 10 * loads.len() + 1)).clamp(20, sweeps);
    for sweep in 0..sweeps {
        let top = highest(&loads);
        let progress = sweep as f64 / sweeps as f64;
        let rate = STEEPNESS.0 * (STEEPNESS.1 / STEEPNESS.0).powf(progress) / top;
        // The floor keeps every price above zero.
        let price_at = |load: f64, slow: f64| (rate * (load - top)).max(-200.0).exp() * slow;
        let mut prices: Vec<_> =
            loads.iter().zip(slowness).map(|(&l, &s)| price_at(l, s)).collect();
        for (pair, shares) in choices.pairs.iter().zip(&mut shares) {
            let (to, _) = pair.cheapest(&prices);
            let used = (0..shares.len()).filter(|&path| shares[path] > 0.0);
            let priced = used.map(|path| (path, price(&pair.paths[path], &prices)));
            let Some((from, _)) = priced.max_by(|a, b| a.1.total_cmp(&b.1)) else { continue };
            let only = |a: usize, b: usize| {
                let links = pair.paths[a].iter().filter(move |link| !pair.paths[b].contains(link));
                links.map(|&link| link as usize)
            };
            let side = |a, b| {
                only(a, b).fold((0.0, 0.0), |(sum, slowest): (f64, f64), link| {
                    (sum + prices[link], slowest.max(slowness[link]))
                })
            };
            let ((dear, falls), (cheap, rises)) = (side(from, to), side(to, from));
            if dear <= cheap {
                continue;
            }
            // The two prices cannot cross before this much has moved.
            let bytes = pair.bytes as f64;
            let moved = ((dear / cheap).ln() / (rate * (falls + rises) * bytes)).min(shares[from]);
            shares[from] -= moved;
            shares[to] += moved;
            for (a, b, change) in [(from, to, -moved * bytes), (to, from, moved * bytes)] {
                for link in only(a, b) {
                    loads[link] += change * slowness[link];
                    prices[link] = price_at(loads[link], slowness[link]);
                }
            }
        }
        if sweep % 4 == 3 || sweep + 1 == sweeps {
            loads = choices.loads(&shares);
            if highest(&loads) < best.load {
                best.load = highest(&loads);
                best.shares.clone_from(&shares);
            }
            best.offer_prices(choices, &prices);
            if best.within(gap) {
                break;
            }
        }
    }
    best
}
