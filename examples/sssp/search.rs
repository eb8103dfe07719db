//! The search: a vertex that learns of a shorter path offers it along its edges.
//!
//! There are no steps. Short offers are handled first, so few are ever bettered, and the search
//! ends when no offer is left anywhere.

use imbrex::{Actor, Addr, Cx, Handle, Priority, Result, Site};
use imbrex_kit::progress::Bar;
use serde::{Deserialize, Serialize};

/// Parts tell the meter of their progress once in this many vertices.
const REPORT_EVERY: u64 = 1024;

/// An actor with `width` consecutive vertices.
#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    pub(crate) width: u32,
    /// Offers that differ by less than about this share a priority.
    pub(crate) bucket: f64,
    /// Where each vertex's edges start in `edges`, and where the last one's end.
    pub(crate) starts: Vec<usize>,
    pub(crate) edges: Vec<(u32, f64)>,
    pub(crate) distances: Vec<Option<f64>>,
    pub(crate) reached: u64,
    pub(crate) meter: Addr<Meter>,
}

/// A path to `vertex`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Offer {
    pub(crate) vertex: u32,
    pub(crate) distance: f64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Summarise;

impl Actor for Part {
    type Init = Self;

    fn new(part: Self, _: &Site) -> Result<Self> {
        Ok(part)
    }
}

impl Handle<Offer> for Part {
    type Reply = ();

    fn handle(&mut self, Offer { vertex, distance }: Offer, cx: &Cx<Self>) -> Result<()> {
        let own = (vertex % self.width) as usize;
        if self.distances[own].is_some_and(|known| known <= distance) {
            return Ok(());
        }
        if self.distances[own].replace(distance).is_none() {
            self.reached += 1;
            if self.reached.is_multiple_of(REPORT_EVERY) {
                cx.call(self.meter, REPORT_EVERY);
            }
        }
        for &(vertex, length) in &self.edges[self.starts[own]..self.starts[own + 1]] {
            let (part, distance) = ((vertex / self.width) as usize, distance + length);
            let priority = Priority((distance / self.bucket) as i64);
            cx.with_priority(priority).call(cx.array().at(part), Offer { vertex, distance });
        }
        Ok(())
    }
}

impl Handle<Summarise> for Part {
    /// How many vertices were reached, and the sum of their distances.
    type Reply = (u64, f64);

    fn handle(&mut self, _: Summarise, _: &Cx<Self>) -> Result<(u64, f64)> {
        Ok((self.reached, self.distances.iter().flatten().sum()))
    }
}

/// Shows how many vertices have been reached.
pub(crate) struct Meter(Bar, u64);

impl Actor for Meter {
    type Init = u64;

    fn new(vertices: u64, _: &Site) -> Result<Self> {
        Ok(Self(Bar::new("sssp", vertices), 0))
    }
}

impl Handle<u64> for Meter {
    type Reply = ();

    fn handle(&mut self, more: u64, _: &Cx<Self>) -> Result<()> {
        self.1 += more;
        self.0.set(self.1);
        Ok(())
    }
}
