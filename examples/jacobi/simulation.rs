//! The simulation: each block trades edges with its neighbours, and relaxes its cells.

use crate::tile::{Start, Tile};
use imbrex::io::Field;
use imbrex::{Actor, Buf, Cx, Face, Flow, Max, Port, Reduce, Result, Site, Step};
use serde::{Deserialize, Serialize};

const HALO: Port<Buf<f64>, Face> = Port::new("halo");
const CHANGE: Reduce<f64, Max> = Reduce::new("change");
pub(crate) const U: Field<f64> = Field::new("u");
/// With a tolerance, the change is measured once in this many steps.
const CHECK_EVERY: u64 = 10;

/// When to stop.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub(crate) steps: u64,
    pub(crate) tolerance: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Block {
    pub(crate) tile: Tile,
    pub(crate) converged: bool,
    limits: Limits,
}

impl Actor for Block {
    type Init = (Start, Limits);

    fn new((start, limits): Self::Init, _: &Site) -> Result<Self> {
        Ok(Self { tile: Tile::new(start), converged: false, limits })
    }

    fn rebuild(&mut self, _: &Site) -> Result<()> {
        self.tile.make_next();
        Ok(())
    }
}

impl Step for Block {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        for (face, neighbour) in cx.faces() {
            cx.send(neighbour, HALO, face.opposite(), self.tile.edge(face));
        }
        for (face, _) in cx.faces() {
            self.tile.set_halo(face, &cx.recv(HALO, face).await?);
        }
        let tolerance = self.limits.tolerance.filter(|_| cx.step().is_multiple_of(CHECK_EVERY));
        let change = self.tile.relax(cx.team(), tolerance.is_some());
        let taken = cx.step() + 1;
        if U.is_due(cx, taken) {
            // This returns once the cells are copied. They reach the disk while the steps go on.
            U.write(cx, taken, self.tile.inner(cx, U.shape(cx)?)).await?;
        }
        if let Some(tolerance) = tolerance {
            // Read the reduction begun at the last check: nobody waits, and all stop together.
            if cx.step() > 0 && cx.reduced(CHANGE).await? < tolerance {
                self.converged = true;
                return Ok(Flow::Done);
            }
            cx.contribute(CHANGE, change);
        }
        Ok(if taken < self.limits.steps { Flow::Continue } else { Flow::Done })
    }
}
