//! `IMBREX_POLICY`, which `imbrex predict` reads too.

use imbrex_core::hint::suggest;
use std::fmt;
use std::str::FromStr;

const NAMES: [&str; 4] = ["none", "remote-first", "stagger", "aggregate"];

/// How messages are ordered and sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// What crosses ranks is sent at once, handled first and computed first.
    pub remote_first: bool,
    /// Large messages that share a link take turns.
    pub stagger: bool,
    /// Small messages to one rank travel together.
    pub aggregate: bool,
}

impl Policy {
    /// No policy.
    pub const NONE: Self = Self { remote_first: false, stagger: false, aggregate: false };
    /// Every policy.
    pub const ALL: Self = Self { remote_first: true, stagger: true, aggregate: true };
}

impl FromStr for Policy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut policy = Self::NONE;
        for word in text.to_ascii_lowercase().split(',').map(str::trim) {
            match word {
                "remote-first" => policy.remote_first = true,
                "stagger" => policy.stagger = true,
                "aggregate" => policy.aggregate = true,
                "none" if !text.contains(',') => {}
                "none" => return Err("`none` stands alone; remove it or the others".into()),
                _ => return Err(format!("`{word}` is no policy{}", suggest(word, &NAMES))),
            }
        }
        Ok(policy)
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let on = [*self == Self::NONE, self.remote_first, self.stagger, self.aggregate];
        let names = NAMES.iter().zip(on).filter_map(|(name, on)| on.then_some(*name));
        f.write_str(&Vec::from_iter(names).join(","))
    }
}
