//! The numbers that a seed gives. They use only integers, so every machine draws the same.

use imbrex_core::random::{self, scatter};

/// What a stream of numbers is for. Each has its own, so that one does not shift another.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Temper,
    Job,
    Faults,
    Worker,
    Link,
}

/// Each seed has a temper of its own. One makes messages quick beside tasks and another slow; one
/// makes few of them very late and another many. A fixed mixture would hardly ever reach the
/// orders that need a long run of luck.
#[derive(Clone, Copy, Default)]
struct Temper {
    /// In nanoseconds, as powers of two.
    delay: u64,
    cost: u64,
    /// One draw in this many is up to 256 times as long.
    late_odds: u64,
}

/// Spans far below a microsecond, and none late, so that a model of the links decides the times.
const CALM: Temper = Temper { delay: 6, cost: 7, late_odds: u64::MAX };

pub(super) struct Dice {
    numbers: random::Dice,
    temper: Temper,
}

impl Dice {
    pub(super) fn new(seed: u64, purpose: Purpose, number: u64) -> Self {
        let start = |purpose, number| {
            random::Dice(scatter(scatter(scatter(seed) ^ purpose as u64) ^ number))
        };
        let mut dice = Self { numbers: start(Purpose::Temper, 0), temper: Temper::default() };
        let (delay, cost, late_odds) = (8 + dice.below(9), 7 + dice.below(9), 2 << dice.below(6));
        Self { numbers: start(purpose, number), temper: Temper { delay, cost, late_odds } }
    }

    pub(super) fn calm_if(self, is_calm: bool) -> Self {
        if is_calm { Self { temper: CALM, ..self } } else { self }
    }

    pub(super) fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.numbers.roll()) * u128::from(bound)) >> 64) as u64
    }

    /// Below `2^most`, with each size as likely as the next.
    pub(super) fn up_to_bits(&mut self, most: u64) -> u64 {
        let bits = 1 + self.below(most);
        self.below(1 << bits)
    }

    fn span(&mut self, bits: u64) -> u64 {
        let extra = if self.below(self.temper.late_odds) == 0 { 1 + self.below(8) } else { 0 };
        1 + self.below(1 << (bits + extra))
    }

    /// The nanoseconds that a message waits at one stage.
    pub(super) fn delay(&mut self) -> u64 {
        self.span(self.temper.delay)
    }

    /// The nanoseconds that a task takes.
    pub(super) fn cost(&mut self) -> u64 {
        self.span(self.temper.cost)
    }
}
