//! Any graph, from a list of edges, with routes of the fewest hops.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use crate::topology::Shape;
use crate::{Error, Result, Topology, table};

/// Routes to every node take the square of this in table entries.
const MAX_NODES: u64 = 1 << 13;
const MAX_LINKS: usize = 1 << 18;
const NONE: u16 = u16::MAX;

pub(crate) struct Graph {
    /// The nodes with a link to each node.
    before: Vec<Vec<u16>>,
    /// For each destination that has been asked for, where each node sends next.
    next: Vec<OnceLock<Vec<u16>>>,
    diameter: OnceLock<u32>,
}

impl Graph {
    pub(crate) fn next(&self, at: u32, to: u32) -> Option<u32> {
        let next = self.next[to as usize].get_or_init(|| self.search(to as u16).0)[at as usize];
        (next != NONE).then_some(next.into())
    }

    pub(crate) fn diameter(&self) -> u32 {
        let depths = (0..self.before.len()).map(|to| self.search(to as u16).1);
        *self.diameter.get_or_init(|| depths.max().unwrap_or(0))
    }

    /// Each node's lowest neighbour that is nearer to `to`, and the longest route there.
    fn search(&self, to: u16) -> (Vec<u16>, u32) {
        let mut next = vec![NONE; self.before.len()];
        next[usize::from(to)] = to;
        let (mut near, mut far, mut depth) = (vec![to], Vec::new(), 0);
        loop {
            for node in near.drain(..) {
                for &other in &self.before[usize::from(node)] {
                    if next[usize::from(other)] == NONE {
                        next[usize::from(other)] = node;
                        far.push(other);
                    }
                }
            }
            if far.is_empty() {
                return (next, depth);
            }
            far.sort_unstable();
            std::mem::swap(&mut near, &mut far);
            depth += 1;
        }
    }
}

/// The links so far, with their capacities.
#[derive(Default)]
pub(crate) struct Links(BTreeMap<(u32, u32), f64>);

impl Links {
    pub(crate) fn add(&mut self, a: u64, b: u64, capacity: f64, both: bool) -> Result<(), String> {
        if a.max(b) >= MAX_NODES {
            let (node, last) = (a.max(b), MAX_NODES - 1);
            return Err(format!("node {node} is out of range; number nodes from 0 to {last}"));
        }
        if a == b {
            return Err(format!("a link from node {a} to itself; remove it"));
        }
        if !(1e-9..=1e15).contains(&capacity) {
            return Err(format!("the capacity is {capacity}; give one from 1e-9 to 1e15"));
        }
        for (from, to) in [(a, b), (b, a)].into_iter().take(1 + usize::from(both)) {
            if self.0.insert((from as u32, to as u32), capacity).is_some() {
                return Err(format!(
                    "the link from {from} to {to} is given twice. An edge is a link each way, \
                     unless a column `ways` says 1. For parallel links, add up the capacities"
                ));
            }
        }
        if self.0.len() > MAX_LINKS {
            return Err(format!("too many links; the limit is {MAX_LINKS}, counting each way"));
        }
        Ok(())
    }

    pub(crate) fn finish(self, spec: String) -> Result<Topology> {
        let Some(last) = self.0.keys().map(|&(from, to)| from.max(to)).max() else {
            return Err(Error(format!("{spec} has no links; list them as from,to,capacity")));
        };
        let mut before = vec![Vec::new(); last as usize + 1];
        for &(from, to) in self.0.keys() {
            before[to as usize].push(from as u16);
        }
        let next = vec![OnceLock::new(); before.len()];
        let shape = Shape::Graph(Graph { before, next, diameter: OnceLock::new() });
        let (ends, capacities) = self.0.into_iter().unzip();
        Ok(Topology::assemble(spec, shape, (last + 1, last + 1), ends, capacities))
    }
}

pub(crate) fn read(path: &str) -> Result<Topology> {
    let mut links = Links::default();
    table::read(path.as_ref(), &["from", "to", "capacity", "ways"], 2, |row| {
        let both = match row.number(3)? {
            None | Some(2.0) => true,
            Some(1.0) => false,
            Some(ways) => return Err(row.error(format!("`ways` is {ways}; give 1 or 2"))),
        };
        links
            .add(row.whole(0)?, row.whole(1)?, row.number(2)?.unwrap_or(1.0), both)
            .map_err(|why| row.error(why))
    })?;
    links.finish(format!("graph:{path}"))
}
