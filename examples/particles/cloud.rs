//! Dealing the particles out to the cells, and counting them at the end.

use crate::physics::{self, Particle};
use crate::simulation::Cell;
use imbrex::{Actor, Array, Buf, Cx, Error, Handle, Kind, Result, Runtime, Shape, Site, kind};
use serde::{Deserialize, Serialize};
use std::mem;

pub(crate) fn cell_kind() -> Kind<Cell> {
    kind::<Cell>("cell", 1).steps().portable().handles::<Census>()
}

/// The particles at the start, in a grid with `side` cells along each axis.
#[derive(Clone, Copy)]
pub(crate) struct Cloud {
    pub(crate) particles: u64,
    pub(crate) even: bool,
    pub(crate) side: usize,
}

impl Cloud {
    /// About how much memory it takes, with room for buffers that grow and for the actors.
    pub(crate) fn bytes(&self) -> f64 {
        3.0 * size_of::<Particle>() as f64 * self.particles as f64
            + 3000.0 * self.side.pow(3) as f64
    }

    pub(crate) fn particles(&self) -> impl Iterator<Item = Particle> {
        (0..self.particles).map(|id| Particle::new(id, self.even))
    }

    pub(crate) fn shape(&self) -> Shape {
        Shape::grid([self.side; 3]).periodic()
    }

    /// Spawns cells of any kind, each from `init` of its own particles.
    pub(crate) fn deal<A: Actor>(
        &self,
        rt: &Runtime,
        shape: Shape,
        init: impl Fn(Buf<Particle>) -> A::Init,
    ) -> Result<Array<A>> {
        let side = self.side;
        let number = |cell| number(cell, side);
        let mut cells = vec![Buf::default(); side.pow(3)];
        self.particles().for_each(|particle| cells[number(particle.cell(side))].push(particle));
        rt.spawn_with("cells", shape, |cell| init(mem::take(&mut cells[number(cell.coords())])))
    }
}

/// A cell's place in the grid's order.
pub(crate) fn number([i, j, k]: [usize; 3], side: usize) -> usize {
    (i * side + j) * side + k
}

/// Asks for the number of particles, and their checksum.
#[derive(Serialize, Deserialize)]
pub(crate) struct Census;

impl Handle<Census> for Cell {
    type Reply = (u64, u64);

    fn handle(&mut self, _: Census, cx: &Cx<Self>) -> Result<(u64, u64)> {
        self.census(cx)
    }
}

impl Cell {
    /// A particle in the wrong cell is an error, since the checksum would not show it.
    pub(crate) fn census(&self, site: &Site) -> Result<(u64, u64)> {
        let (here, [side]) = (site.index().coords(), site.shape().sizes());
        if let Some(stray) = self.particles.iter().find(|particle| particle.cell(side) != here) {
            let (id, cell) = (stray.id, stray.cell(side));
            return Err(Error::new(format!("particle {id} belongs in cell {cell:?}")));
        }
        Ok((self.particles.len() as u64, physics::checksum(&self.particles)))
    }
}

/// The number of particles in all the cells, and their checksum.
pub(crate) fn census<A: Handle<Census, Reply = (u64, u64)>>(
    rt: &Runtime,
    cells: Array<A>,
) -> Result<(u64, u64)> {
    let parts = rt.gather(cells, Census)?;
    Ok(parts.iter().fold((0, 0), |(count, sum), part| (count + part.0, part.1.wrapping_add(sum))))
}
