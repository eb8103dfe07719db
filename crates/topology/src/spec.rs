//! Reads a topology's spec, such as `torus:4x4x8`.

use std::str::FromStr;

use crate::dragonfly::Dragonfly;
use crate::error::suggest;
use crate::grid::Grid;
use crate::topology::Shape;
use crate::tree::Tree;
use crate::{Error, Result, Topology, graph};

const MAX_NODES: u64 = 1 << 20;
const MAX_LINKS: u64 = 1 << 24;
const KINDS: [&str; 5] = ["torus", "mesh", "dragonfly", "fattree", "graph"];
const FORMS: &str = "write torus:4x4x8, mesh:8x8, dragonfly:GROUPSxROUTERSxHOSTS, fattree:PORTS, \
                     fattree:LEAVESxHOSTSxSPINES or graph:PATH";

impl FromStr for Topology {
    type Err = Error;

    fn from_str(spec: &str) -> Result<Self> {
        let (kind, rest) = spec.split_once(':').unwrap_or((spec, ""));
        let (kind, rest) = (kind.trim().to_lowercase(), rest.trim());
        let bad = |why: String| Error(format!("topology `{spec}`: {why}"));
        if !KINDS.contains(&&*kind) {
            return Err(bad(format!("unknown kind{}; {FORMS}", suggest(&kind, &KINDS))));
        }
        if rest.is_empty() {
            return Err(bad(format!("nothing follows the kind; {FORMS}")));
        }
        if kind == "graph" {
            return graph::read(rest);
        }
        let sizes = rest.split(['x', 'X', '×']).map(|size| match size.trim().parse() {
            Ok(size) if (1..=MAX_NODES).contains(&size) => Ok(size as u32),
            _ => Err(format!("`{size}` is not a size from 1 to {MAX_NODES}; {FORMS}")),
        });
        sizes.collect::<Result<Vec<_>, _>>().and_then(|sizes| build(&kind, &sizes)).map_err(bad)
    }
}

fn build(kind: &str, sizes: &[u32]) -> Result<Topology, String> {
    let wide: Vec<u64> = sizes.iter().map(|&size| size.into()).collect();
    let product = wide.iter().fold(1, |product: u64, &size| product.saturating_mul(size));
    let too_large =
        || format!("too large; the limits are {MAX_NODES} nodes and {MAX_LINKS} one-way links");
    if product > MAX_NODES {
        return Err(too_large());
    }
    // A cable is a link each way.
    let (hosts, switches, cables, shape) = match (kind, &wide[..]) {
        ("torus" | "mesh", _) => {
            let wraps = kind == "torus";
            let along = |&size: &u64| product / size * (size - u64::from(!wraps || size <= 2));
            (product, 0, wide.iter().map(along).sum(), Shape::Grid(Grid::new(sizes, wraps)))
        }
        ("dragonfly", &[g, r, _]) => {
            let shape = Dragonfly { groups: sizes[0], routers: sizes[1], hosts: sizes[2] };
            let cables = product + g * r * (r - 1) / 2 + g * (g - 1) / 2;
            (product, g * r, cables, Shape::Dragonfly(shape))
        }
        ("dragonfly", _) => {
            return Err("give three sizes, as dragonfly:GROUPSxROUTERSxHOSTS".into());
        }
        (_, &[k]) if k % 2 == 0 => {
            let (pods, half) = (sizes[0], sizes[0] / 2);
            let shape = Tree { pods, leaves: half, hosts: half, spines: half, cores: half };
            (k * k * k / 4, 5 * k * k / 4, 3 * k * k * k / 4, Shape::Tree(shape))
        }
        (_, &[k]) => {
            return Err(format!("switches need an even number of ports, such as {}", k + 1));
        }
        (_, &[l, h, s]) => {
            let shape =
                Tree { pods: 1, leaves: sizes[0], hosts: sizes[1], spines: sizes[2], cores: 0 };
            (l * h, l + s, l * (h + s), Shape::Tree(shape))
        }
        _ => return Err("write fattree:PORTS or fattree:LEAVESxHOSTSxSPINES".into()),
    };
    if hosts + switches > MAX_NODES || 2 * cables > MAX_LINKS {
        return Err(too_large());
    }
    let mut ends = Vec::with_capacity(2 * cables as usize);
    let join = &mut |a, b| ends.extend([(a, b), (b, a)]);
    match &shape {
        Shape::Grid(grid) => grid.join(join),
        Shape::Dragonfly(dragonfly) => dragonfly.join(join),
        Shape::Tree(tree) => tree.join(join),
        Shape::Graph(_) => unreachable!("graphs have no sizes"),
    }
    debug_assert_eq!(ends.len() as u64, 2 * cables);
    ends.sort_unstable();
    let sizes: Vec<_> = sizes.iter().map(u32::to_string).collect();
    let counts = (hosts as u32, (hosts + switches) as u32);
    Ok(Topology::assemble(format!("{kind}:{}", sizes.join("x")), shape, counts, ends, Vec::new()))
}
