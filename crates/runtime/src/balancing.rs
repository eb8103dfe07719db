//! `IMBREX_BALANCE`: who chooses the actors' places at a sync.

use imbrex_balance::Balancer;
use imbrex_core::hint::suggest;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

#[derive(Clone, Default)]
pub(crate) enum Balancing {
    None,
    Greedy,
    #[default]
    Refine,
    /// Moves every actor at every sync, whatever that costs.
    Rotate,
    Own(Arc<dyn Balancer>),
}

impl Balancing {
    const NAMED: [Self; 4] = [Self::None, Self::Greedy, Self::Refine, Self::Rotate];

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Greedy => "greedy",
            Self::Refine => "refine",
            Self::Rotate => "rotate",
            Self::Own(_) => "the program's own",
        }
    }
}

impl FromStr for Balancing {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Self::NAMED.into_iter().find(|known| known.name().eq_ignore_ascii_case(text));
        let names = Self::NAMED.map(|known| known.name());
        known.ok_or_else(|| format!("there is no such balancer{}", suggest(text, &names)))
    }
}

impl fmt::Debug for Balancing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
