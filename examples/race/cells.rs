//! Cells pass particles round a ring, and the driver then counts them.

use imbrex::{Actor, Builder, Cx, Handle, Result, Shape, Site, kind};
use serde::{Deserialize, Serialize};

const CELLS: usize = 8;
const EACH: u64 = 100;
pub(crate) const PARTICLES: u64 = CELLS as u64 * EACH;

struct Cell {
    particles: u64,
}

#[derive(Serialize, Deserialize)]
struct Drift;

#[derive(Serialize, Deserialize)]
struct Arrive(u64);

#[derive(Serialize, Deserialize)]
struct Count;

impl Actor for Cell {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self { particles: EACH })
    }
}

impl Handle<Drift> for Cell {
    type Reply = ();

    fn handle(&mut self, _: Drift, cx: &Cx<Self>) -> Result<()> {
        let leaving = self.particles / 4;
        self.particles -= leaving;
        cx.call(cx.array().at((cx.index().key() + 1) % CELLS), Arrive(leaving));
        Ok(())
    }
}

impl Handle<Arrive> for Cell {
    type Reply = ();

    fn handle(&mut self, Arrive(particles): Arrive, _: &Cx<Self>) -> Result<()> {
        self.particles += particles;
        Ok(())
    }
}

impl Handle<Count> for Cell {
    type Reply = u64;

    fn handle(&mut self, _: Count, _: &Cx<Self>) -> Result<u64> {
        Ok(self.particles)
    }
}

/// Moves the particles once, and counts them. Only the process with rank 0 gets the count.
pub(crate) fn drift_and_count(builder: Builder, fixed: bool) -> Result<Option<u64>> {
    let cell = kind::<Cell>("cell", 1).handles::<Drift>().handles::<Arrive>().handles::<Count>();
    builder.register(cell).drive(|rt| {
        let cells = rt.spawn::<Cell>("cells", Shape::line(CELLS), ())?;
        // The race: every cell has replied, so its particles have left. They may not have arrived.
        rt.gather(cells, Drift)?;
        if fixed {
            rt.run()?;
        }
        Ok(rt.gather(cells, Count)?.into_iter().sum())
    })
}
