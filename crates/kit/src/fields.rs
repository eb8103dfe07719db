//! Row-major fields of `f64` that compress well, a little, and hardly at all.

/// A generator: it takes the rows, the columns and a seed.
pub type Generator = fn(usize, usize, u64) -> Vec<f64>;

/// Each generator and its name.
pub const ALL: [(&str, Generator); 3] =
    [("smooth", smooth), ("sparse", sparse), ("random", random)];

/// A sum of long waves, between 1 and 3, with every bit of each value in use.
pub fn smooth(rows: usize, columns: usize, seed: u64) -> Vec<f64> {
    let phase = 6.0 * fraction(seed, 0);
    let waves = |at: usize| ((at as f64 / 900.0 + phase).sin(), (at as f64 / 370.0).cos());
    let across: Vec<_> = (0..columns).map(waves).collect();
    let mut values = Vec::with_capacity(rows * columns);
    for (slow, fast) in (0..rows).map(waves) {
        values.extend(across.iter().map(|(x, y)| 2.0 + 0.8 * slow * x + 0.2 * fast * y));
    }
    values
}

/// Zeros, but for about one value in 50, which is random.
pub fn sparse(rows: usize, columns: usize, seed: u64) -> Vec<f64> {
    let value = |at| if fraction(!seed, at) < 0.02 { fraction(seed, at) } else { 0.0 };
    (0..rows * columns).map(value).collect()
}

/// Independent values from 0 to 1. Only their signs and exponents compress.
pub fn random(rows: usize, columns: usize, seed: u64) -> Vec<f64> {
    (0..rows * columns).map(|at| fraction(seed, at)).collect()
}

/// The number at `index` in SplitMix64's sequence, scaled to lie from 0 to 1.
fn fraction(seed: u64, index: usize) -> f64 {
    (imbrex_core::random::nth(seed, index as u64) >> 11) as f64 / (1u64 << 53) as f64
}
