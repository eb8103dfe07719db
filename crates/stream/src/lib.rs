//! Streams: hand analysis, exchange and output to workers of their own.
//!
//! A [`Plan`] splits a job into groups, joins them by channels, and gives each group a stage: an
//! async closure that all its members run. `docs/streams.md` is the manual.

mod adviser;
mod channel;
mod consumer;
mod form;
mod group;
mod inlet;
mod member;
mod operator;
mod outlet;
mod partner;
mod plan;
mod post;
mod producer;
mod results;
mod signature;
mod stage;
mod streams;
mod threshold;
mod window;

pub use adviser::{Advice, Adviser, Costs, Prediction};
pub use channel::{Channel, Draft, End, Route, key_of};
pub use consumer::Consumer;
pub use form::{Encoded, Form};
pub use group::{Group, Size};
pub use member::Member;
pub use operator::Operator;
pub use plan::Plan;
pub use producer::Producer;
pub use results::{Output, Results, Totals};
pub use stage::Stage;
pub use streams::Streams;
pub use threshold::{Leftovers, Round, Threshold};
pub use window::{CountWindows, TimeWindows};

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(seed: u64) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(seed);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
