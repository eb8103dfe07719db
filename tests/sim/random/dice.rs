//! The numbers that a program is drawn from.

pub(crate) use imbrex_core::random::Dice;

use std::time::Duration;

/// Mostly as long as a few tasks or messages, and sometimes far longer.
pub(crate) fn delay(dice: &mut Dice) -> Duration {
    let most = if dice.one_in(200) { 400_000 } else { dice.pick(&[1, 10, 100, 1000]) };
    Duration::from_micros(dice.below(most) as u64)
}
