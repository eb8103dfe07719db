//! What messages carry, and the check that it arrives whole.

use super::dice::Dice;
use imbrex::Buf;
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;

/// More than a link has under way at once.
const LARGEST: usize = 5 << 20;
/// A prime, so that no chunk's size is a multiple.
const PERIOD: usize = 65_521;

/// Every payload is a slice of this, so making and checking one is quick in a debug build too.
static NOISE: LazyLock<String> = LazyLock::new(|| {
    let mut dice = Dice(0);
    let period: String = (0..PERIOD).map(|_| char::from(dice.below(128) as u8)).collect();
    period.repeat(LARGEST / PERIOD + 2)
});

/// Stands for a payload in a script.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    start: usize,
    pub(super) len: usize,
    is_bulk: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Payload {
    Inline(String),
    Bulk(Buf<u8>),
}

impl Load {
    /// The sizes lie around the limits of bundles, packets, turns and the window.
    pub(super) fn draw(dice: &mut Dice, most: usize) -> Self {
        let len = match dice.below(40) {
            0..12 => 0,
            12..28 => dice.below(64),
            28..32 => 900 + dice.below(200),
            32..35 => dice.below(4000),
            35..37 => 15_500 + dice.below(1500),
            37..39 => dice.below(200_000),
            _ => dice.below(LARGEST),
        };
        let len = if len > most { dice.below(64) } else { len };
        Self { start: dice.below(PERIOD), len, is_bulk: dice.one_in(2) }
    }

    fn text(self) -> &'static str {
        &NOISE[self.start..][..self.len]
    }

    pub(super) fn make(self) -> Payload {
        match self.is_bulk {
            true => Payload::Bulk(self.text().as_bytes().into()),
            false => Payload::Inline(self.text().into()),
        }
    }

    pub(super) fn matches(self, payload: &Payload) -> bool {
        match payload {
            Payload::Inline(text) => !self.is_bulk && text == self.text(),
            Payload::Bulk(bytes) => self.is_bulk && bytes[..] == *self.text().as_bytes(),
        }
    }
}
