//! Collision events, as in the HIGGS data set: reading them, making them up and classifying them.

mod bayes;
mod row;
mod sheet;

use crate::bench::mix;

pub use bayes::Model;
pub use sheet::Sheet;

/// How many numbers describe an event.
pub const ATTRIBUTES: usize = 28;

/// A label, which is 1 for signal and 0 for background, and then the attributes.
pub type Event = [f32; 1 + ATTRIBUTES];

/// A made-up event, which depends only on `seed` and `number`.
///
/// Attributes are close to normal. Those of signal, 53% of events, differ a little in their means
/// and spreads, so that a good model is right about nine times in ten.
pub fn generate(seed: u64, number: u64) -> Event {
    let first = mix(mix(seed) ^ number);
    let label = f32::from(first % 100 < 53);
    std::array::from_fn(|k| {
        if k == 0 {
            return label;
        }
        let draw = mix(first.wrapping_add(k as u64));
        let sum: f32 = [0, 16, 32, 48].iter().map(|shift| f32::from((draw >> shift) as u16)).sum();
        let noise = (sum / 65536.0 - 2.0) * 3f32.sqrt();
        noise * (1.0 + label * 0.1 * (k % 3) as f32) + label * 0.2 * (k % 5) as f32
    })
}
