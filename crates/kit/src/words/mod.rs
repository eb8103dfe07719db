//! Counting words: maximal runs of bytes other than space, tab, LF, FF and CR.

mod split;
mod tally;
mod zipf;

pub use tally::{Summary, Tally};
pub use zipf::zipf;
