//! What a replay can change: the link, the policy and the topology.

use std::fmt;
use std::str::FromStr;

use imbrex_net::LinkSpec;
use imbrex_runtime::Policy;

/// The most nodes in a torus or a mesh.
const MOST_NODES: u64 = 1 << 24;

/// The conditions of one replay.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Setting {
    pub(super) link: Link,
    pub(super) policy: Policy,
    pub(super) topology: Topology,
}

/// A value of `IMBREX_LINK`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Link(pub(super) Option<LinkSpec>);

impl Link {
    /// In nanoseconds, for one hop.
    pub(super) fn latency(&self) -> f64 {
        self.0.as_ref().map_or(0.0, |spec| spec.latency.as_nanos() as f64)
    }

    /// The nanoseconds that `bytes` take if they have the link to themselves.
    pub(super) fn transfer(&self, bytes: u64) -> f64 {
        let rate = self.0.as_ref().and_then(|spec| spec.bandwidth);
        rate.map_or(0.0, |rate| bytes as f64 * 1e9 / rate)
    }

    pub(super) fn node(&self, rank: u32) -> u32 {
        rank / self.0.as_ref().map_or(1, |spec| spec.ranks_per_node)
    }

    /// Whether it delays nothing.
    pub(super) fn is_free(&self) -> bool {
        self.latency() + self.transfer(1) == 0.0
    }
}

impl FromStr for Link {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(Self(None));
        }
        text.parse::<LinkSpec>().map(|spec| Self(Some(spec))).map_err(|error| error.to_string())
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(spec) => spec.fmt(f),
            None => f.write_str("none"),
        }
    }
}

/// How nodes are joined.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Topology {
    /// Each node has one outgoing link, which reaches every other node in one hop.
    Flat,
    /// Each node has a link to each neighbour. The last dimension runs fastest in node numbers.
    Grid { sizes: Vec<u32>, wraps: bool },
}

impl Topology {
    /// How many nodes it has room for, if there is a limit.
    pub(super) fn nodes(&self) -> Option<u32> {
        match self {
            Self::Flat => None,
            Self::Grid { sizes, .. } => Some(sizes.iter().product()),
        }
    }

    /// Names each link between two nodes by its ends. A route corrects the first dimension first,
    /// the shorter way round, and upwards if both are as short.
    pub(super) fn route(&self, from: u32, to: u32, mut hop: impl FnMut((u32, u32))) {
        let Self::Grid { sizes, wraps } = self else {
            if from != to {
                hop((from, from));
            }
            return;
        };
        let (mut node, mut stride) = (from, sizes.iter().product::<u32>());
        for &size in sizes {
            stride /= size;
            let (mut at, goal) = (node / stride % size, to / stride % size);
            let up = if *wraps { (goal + size - at) % size <= size / 2 } else { goal > at };
            while at != goal {
                let next = (at + if up { 1 } else { size - 1 }) % size;
                let neighbour = node - at * stride + next * stride;
                hop((node, neighbour));
                (node, at) = (neighbour, next);
            }
        }
    }
}

impl FromStr for Topology {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let (kind, shape) = text.split_once(':').unwrap_or((&text, ""));
        let wraps = match kind.trim() {
            "flat" if shape.is_empty() => return Ok(Self::Flat),
            "flat" => return Err("`flat` has no shape; write it alone".into()),
            "torus" => true,
            "mesh" => false,
            other => {
                let hint = suggest(other, &["flat", "torus:4x4", "mesh:4x4"]);
                return Err(format!("`{other}` is no topology{hint}"));
            }
        };
        let size = |size: &str| size.trim().parse::<u32>().ok().filter(|&size| size > 0);
        let sizes: Vec<_> = shape.split(['x', '×']).map(size).collect::<Option<_>>().ok_or(
            format!("a {kind} needs sizes of 1 or more with `x` between them, as in {kind}:4x4"),
        )?;
        if sizes.iter().map(|&size| u64::from(size)).fold(1, u64::saturating_mul) > MOST_NODES {
            return Err(format!(
                "a {kind} can have at most {MOST_NODES} nodes; give smaller sizes"
            ));
        }
        Ok(Self::Grid { sizes, wraps })
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Grid { sizes, wraps } = self else { return f.write_str("flat") };
        let sizes = Vec::from_iter(sizes.iter().map(u32::to_string)).join("x");
        write!(f, "{}:{sizes}", if *wraps { "torus" } else { "mesh" })
    }
}

fn suggest(wrong: &str, right: &[&str]) -> String {
    let distance = |name: &&&str| {
        imbrex_core::hint::slips(wrong, name.split_once(':').map_or(name, |(kind, _)| kind))
    };
    let nearest = right.iter().min_by_key(distance).unwrap_or(&"");
    format!("; did you mean {nearest}? The choices are {}", right.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routes_go_dimension_by_dimension() {
        for (shape, from, to, nodes) in [
            ("torus:4x4", 0, 7, &[4, 7][..]),
            ("mesh:4x4", 0, 7, &[4, 5, 6, 7]),
            ("Torus: 4 X 4", 3, 1, &[0, 1]),
            ("mesh:2x3", 5, 0, &[2, 1, 0]),
            ("torus:2x1", 1, 0, &[0]),
            ("torus:5", 2, 2, &[]),
        ] {
            let mut seen = Vec::new();
            shape.parse::<Topology>().unwrap().route(from, to, |(_, next)| seen.push(next));
            assert_eq!(seen, nodes, "{shape}");
        }
    }
}
