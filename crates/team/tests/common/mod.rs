//! Shorthands for tests that lead one team at a time.

use imbrex_team::{Guild, Layout, Spread, Wish};

pub(crate) fn fixed(workers: Option<usize>, spread: usize) -> Wish {
    Wish { workers, spread: Spread::Fixed(spread), reserved: 0 }
}

pub(crate) fn guild(layout: &Layout) -> Guild {
    Guild::new(layout, (0..layout.workers()).map(|_| Default::default()).collect(), None)
}
