//! The machine that a job runs on.

use super::dice::Dice;
use imbrex::Builder;
use std::fmt;

#[derive(Clone)]
pub(crate) struct Machine {
    pub(crate) ranks: usize,
    pub(crate) workers: usize,
    policy: String,
    link: String,
    faults: String,
    balance: &'static str,
}

fn some_of(dice: &mut Dice, choices: &[(&str, usize)]) -> String {
    let chosen = choices.iter().filter(|(_, percent)| dice.below(100) < *percent);
    let text = chosen.map(|(name, _)| *name).collect::<Vec<_>>().join(",");
    if text.is_empty() { "none".into() } else { text }
}

impl Machine {
    pub(crate) fn draw(dice: &mut Dice, wide: bool) -> Self {
        let (ranks, workers) = match dice.pick(&[1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 6, 0]) {
            _ if wide => (100 + dice.below(40), 1),
            0 => (7 + dice.below(6), dice.pick(&[1, 1, 2])),
            ranks => (ranks, dice.pick(&[1, 1, 1, 2, 2, 3])),
        };
        let aggregate = ("aggregate", if wide { 100 } else { 75 });
        let policy = some_of(dice, &[("remote-first", 70), ("stagger", 70), aggregate]);
        let latency = format!("latency={}us", dice.pick(&[0, 2, 50, 400]));
        let bandwidth = format!("bandwidth={}MB/s", dice.pick(&[100, 1000, 10_000]));
        let node = format!("ranks-per-node={}", 2 + dice.below(3));
        let link = match dice.one_in(3) {
            true => "none".into(),
            false => some_of(dice, &[(&latency, 80), (&bandwidth, 70), (&node, 40)]),
        };
        let faults = some_of(dice, &[("slow-rank", 15), ("stalled-link", 10)]);
        let balance = dice.pick(&["none", "greedy", "refine", "rotate", "rotate"]);
        Self { ranks, workers, policy, link, faults, balance }
    }

    /// Whether there are enough ranks for aggregation to relay, and for balancing in groups.
    pub(crate) fn is_wide(&self) -> bool {
        self.ranks >= 100
    }

    pub(crate) fn builder(&self, seed: u64) -> Builder {
        let builder = Builder::new().sim_seed(seed).ranks(self.ranks).workers(self.workers);
        builder.policy(&self.policy).link(&self.link).sim_faults(&self.faults).balance(self.balance)
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ranks, workers, policy, link, faults, balance } = self;
        write!(
            f,
            "{ranks} ranks of {workers} workers, policy {policy}, link {link}, faults {faults}, \
             balance {balance}"
        )
    }
}
