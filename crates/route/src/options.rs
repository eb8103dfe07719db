//! The choice of planner, and its settings.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Network, Result, Topology};

/// A way to choose paths. `H1`, `H2` and `Lp` are from Huy Bui's thesis on multipath data movement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Planner {
    /// The topology's default route for each pair.
    Direct,
    /// Among each pair's shortest paths, those that keep the number of paths on a link low.
    H1,
    /// Chunk by chunk, the least loaded of each pair's shortest paths.
    H2,
    /// The best split over each pair's shortest paths, from a linear program.
    Lp,
    /// Multiplicative weights over all paths. It is never worse than `Direct`.
    #[default]
    Auto,
}

impl Planner {
    const ALL: [Self; 5] = [Self::Direct, Self::H1, Self::H2, Self::Lp, Self::Auto];

    fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::H1 => "h1",
            Self::H2 => "h2",
            Self::Lp => "lp",
            Self::Auto => "auto",
        }
    }
}

impl fmt::Display for Planner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Planner {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = |planner: &Self| planner.name().eq_ignore_ascii_case(text.trim());
        Self::ALL.into_iter().find(named).ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            Error::new(format!("there is no planner `{text}`; use one of {names}"))
        })
    }
}

/// Settings for [`plan`](crate::plan).
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) paths: usize,
    pub(crate) hop_limit: Option<u32>,
    pub(crate) chunk: u64,
    pub(crate) max_load: Option<u32>,
    pub(crate) through: Option<Network>,
}

impl Default for Options {
    fn default() -> Self {
        Self { paths: 50, hop_limit: None, chunk: 64 << 10, max_load: None, through: None }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("paths", &self.paths)
            .field("hop_limit", &self.hop_limit)
            .field("chunk", &self.chunk)
            .field("max_load", &self.max_load)
            .field("through", &self.through.as_ref().map(Network::ranks))
            .finish()
    }
}

impl Options {
    /// The most paths that a pair may use: 50 unless set.
    pub fn paths(mut self, k: usize) -> Self {
        self.paths = k;
        self
    }

    /// The most links in a path. Unless set, it is the diameter for the thesis's planners, and
    /// `auto` has none. A pair's default route is allowed whatever its length.
    pub fn hop_limit(mut self, hops: u32) -> Self {
        self.hop_limit = Some(hops);
        self
    }

    /// The bytes that `h2` places at a time: 64 KiB unless set.
    pub fn chunk(mut self, bytes: u64) -> Self {
        self.chunk = bytes;
        self
    }

    /// The most paths that `h1` puts on a link.
    pub fn max_load(mut self, paths: u32) -> Self {
        self.max_load = Some(paths);
        self
    }

    /// Allows only paths that the ranks of `network` can take: default routes, joined at nodes
    /// that hold a rank. [`Path::relays`](crate::Path::relays) then finds those nodes.
    pub fn through(mut self, network: &Network) -> Self {
        self.through = Some(network.clone());
        self
    }

    pub(crate) fn check(&self, topology: &Topology) -> Result<()> {
        let zeros = [
            ("number of paths", self.paths == 0),
            ("hop limit", self.hop_limit == Some(0)),
            ("chunk size", self.chunk == 0),
            ("most paths on a link", self.max_load == Some(0)),
        ];
        if let Some((name, _)) = zeros.iter().find(|(_, zero)| *zero) {
            return Err(Error::new(format!("the {name} is 0; make it at least 1")));
        }
        match self.through.as_ref().map(Network::topology) {
            Some(other) if other != topology => Err(Error::new(format!(
                "the ranks are on {other}, but the plan is for {topology}; use one topology for both"
            ))),
            _ => Ok(()),
        }
    }
}
