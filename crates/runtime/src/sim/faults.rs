//! `IMBREX_SIM_FAULTS`: what goes wrong with the simulated machine.

use super::dice::{Dice, Purpose};
use crate::{Error, Result};
use imbrex_core::Rank;
use imbrex_core::hint::suggest;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

const NAMES: [&str; 3] = ["slow-rank", "stalled-link", "dead-rank"];

/// What was asked for. An inner `None` leaves the choice of ranks to the seed.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Faults {
    slow: Option<Option<Rank>>,
    stalled: Option<Option<[Rank; 2]>>,
    dead: Option<Option<Rank>>,
}

impl FromStr for Faults {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut faults, text) = (Self::default(), text.to_ascii_lowercase());
        for item in text.split(',').map(str::trim).filter(|item| !matches!(*item, "" | "none")) {
            let (name, value) =
                item.split_once('=').map_or((item, None), |(a, b)| (a.trim(), Some(b)));
            let rank = |text: &str| {
                let bad =
                    |_| format!("`{item}` names no rank; write as in slow-rank=2,stalled-link=0-1");
                text.trim().parse::<Rank>().map_err(bad)
            };
            let pair = |text: &str| {
                let (a, b) = text.split_once('-').unwrap_or((text, ""));
                let (a, b) = (rank(a)?, rank(b)?);
                if a == b { Err(format!("`{item}` needs two different ranks")) } else { Ok([a, b]) }
            };
            let repeated = match name {
                "slow-rank" => faults.slow.replace(value.map(rank).transpose()?).is_some(),
                "stalled-link" => faults.stalled.replace(value.map(pair).transpose()?).is_some(),
                "dead-rank" => faults.dead.replace(value.map(rank).transpose()?).is_some(),
                _ => return Err(format!("`{name}` is no fault{}", suggest(name, &NAMES))),
            };
            if repeated {
                return Err(format!("`{name}` is given twice; a job can have one of each fault"));
            }
        }
        Ok(faults)
    }
}

/// The faults of one run.
#[derive(Default)]
pub(super) struct Injected {
    /// A rank, and how many times as long its tasks take.
    pub(super) slow: Option<(Rank, u64)>,
    pub(super) stall: Option<Stall>,
    /// A rank, and how many turns it takes before it dies.
    pub(super) death: Option<(Rank, u64)>,
}

/// Each direction stops for a while, after some packets.
#[derive(Clone, Copy)]
pub(super) struct Stall {
    pub(super) ends: [Rank; 2],
    pub(super) after: u64,
    pub(super) lasts: Duration,
}

impl Faults {
    pub(super) fn inject(&self, seed: u64, ranks: u32) -> Result<Injected> {
        let named = [self.slow.flatten(), self.dead.flatten()].into_iter().flatten();
        if let Some(rank) =
            named.chain(self.stalled.into_iter().flatten().flatten()).find(|&rank| rank >= ranks)
        {
            return Err(Error::usage(format!(
                "IMBREX_SIM_FAULTS names rank {rank}, but the job's ranks are 0 to {}; name one of \
                 those, or none, so that the seed picks",
                ranks - 1
            )));
        }
        let mut dice = Dice::new(seed, Purpose::Faults, 0);
        let [slow, dead, far] =
            [ranks, ranks, ranks - 1].map(|bound| dice.below(bound.into()) as Rank);
        // Neighbours, or rank 0 and another: the pairs most likely to talk.
        let any = if dice.below(2) == 0 { [far, far + 1] } else { [0, far + 1] };
        let (factor, after) = (8 << dice.below(5), dice.up_to_bits(5));
        let (lasts, turns) = (Duration::from_millis(1 << dice.below(11)), dice.up_to_bits(8));
        let stalled = self.stalled.filter(|_| ranks > 1);
        Ok(Injected {
            slow: self.slow.map(|rank| (rank.unwrap_or(slow), factor)),
            stall: stalled.map(|ends| Stall { ends: ends.unwrap_or(any), after, lasts }),
            death: self.dead.map(|rank| (rank.unwrap_or(dead), turns)),
        })
    }
}

/// Each fault after a comma.
impl fmt::Display for Injected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((rank, factor)) = self.slow {
            write!(f, ", rank {rank} {factor} times as slow")?;
        }
        if let Some(Stall { ends: [a, b], lasts, .. }) = self.stall {
            write!(f, ", the link between ranks {a} and {b} stalling for {lasts:?}")?;
        }
        self.death.map_or(Ok(()), |(rank, _)| write!(f, ", rank {rank} dying"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_are_read_or_their_mistake_is_named() {
        let faults = Faults { slow: Some(None), stalled: Some(Some([3, 1])), dead: Some(Some(0)) };
        assert_eq!("Slow-Rank, stalled-link = 3-1,dead-rank=0,".parse(), Ok(faults));
        for (text, advice) in [
            ("slowrank", "did you mean slow-rank?"),
            ("stalled-link=2", "as in"),
            ("stalled-link=2-2", "two different"),
            ("dead-rank,dead-rank=1", "twice"),
        ] {
            assert!(text.parse::<Faults>().unwrap_err().contains(advice), "{text}");
        }
    }
}
