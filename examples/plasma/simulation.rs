//! The simulation: ions move in the potential of their own charge, which electrons screen.
//!
//! Each tile of a periodic grid counts its ions into cells, relaxes the potential, pushes the ions,
//! and hands those that left to its neighbours. Lengths are in cells. Nothing here says where a tile
//! or its kernel runs, or when it moves or is saved.

use crate::analysis::Energies;
use bytemuck::{Pod, Zeroable};
use imbrex::gpu::{Buffer, Offload, Region, kernel};
use imbrex::io::{Block, Field, Records, Species};
use imbrex::memory::{Placement, Tiered};
use imbrex::{Actor, Buf, Cx, Face, Flow, Port, Result, Site, Step};
use serde::{Deserialize, Serialize};

const HALO: Port<Buf<f32>, Face> = Port::new("halo");
const CROSSING: Port<Vec<Ion>, Face> = Port::new("crossing");

pub(crate) const POTENTIAL: Field<f32> = Field::new("potential");
pub(crate) const IONS: Species<Ion> = Species::new("ions", || {
    Records::new()
        .add("id", "1", |ion: &Ion| ion.id)
        .add("position/x", "1", |ion| ion.position[0])
        .add("position/y", "1", |ion| ion.position[1])
        .add("velocity/x", "1", |ion| ion.velocity[0])
        .add("velocity/y", "1", |ion| ion.velocity[1])
});

const TIME_STEP: f32 = 0.5;
/// No ion passes more than one cell in a step, so none can skip a tile.
const TOP_SPEED: f32 = 1.0 / TIME_STEP;
/// Sweeps in a step. Each starts from the last, and leaves at most 4/5 of its error.
const SWEEPS: usize = 4;

#[derive(Clone, Copy, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub(crate) struct Ion {
    pub(crate) id: u64,
    pub(crate) position: [f32; 2],
    pub(crate) velocity: [f32; 2],
}

/// All that decides the result.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Problem {
    pub(crate) ions: u64,
    /// Tiles along a side of the grid, and cells along a side of a tile.
    pub(crate) tiles: usize,
    pub(crate) cells: usize,
    /// Steps between the samples for the analysis.
    pub(crate) sample_every: u64,
}

impl Problem {
    /// Cells along a side of the grid.
    pub(crate) fn side(self) -> usize {
        self.tiles * self.cells
    }

    /// An ion's tile, and its cell's number there.
    pub(crate) fn locate(self, ion: &Ion) -> ([usize; 2], usize) {
        // Rounding can leave an ion on the far edge.
        let [row, col] = ion.position.map(|x| (x as usize).min(self.side() - 1));
        ([row / self.cells, col / self.cells], row % self.cells * self.cells + col % self.cells)
    }

    /// The row or column of a potential that lies `depth` in from `face`: 0 is the halo.
    fn line(self, face: Face, depth: usize) -> Region {
        let (cells, width) = (self.cells, self.cells + 2);
        let line = if face.sign() < 0 { depth } else { cells + 1 - depth };
        match face.axis() {
            0 => Region::rows(line * width + 1, 1, cells, width),
            _ => Region::rows(width + line, cells, 1, width),
        }
    }
}

/// A Jacobi sweep for ∇²φ − φ = −ρ, in one cell. `old` has a halo around the cells.
#[kernel]
fn relax(
    [row, col]: [usize; 2],
    old: &[f32],
    charge: &[f32],
    cells: usize,
    #[write_only] new: &mut f32,
) {
    let width = cells + 2;
    let at = (row + 1) * width + col + 1;
    let around = (old[at - width] + old[at + width]) + (old[at - 1] + old[at + 1]);
    *new = 0.2 * (around + charge[row * cells + col]);
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tile {
    problem: Problem,
    energies: Energies,
    pub(crate) ions: Buf<Ion>,
    charge: Buffer<f32>,
    /// Row by row, halo included.
    pub(crate) potential: Buffer<f32>,
    next: Buffer<f32>,
    /// The electric field in each cell, which the push gathers from.
    field: Tiered<[f32; 2]>,
}

impl Actor for Tile {
    type Init = (Problem, Energies, Buf<Ion>);

    fn new((problem, energies, ions): Self::Init, site: &Site) -> Result<Self> {
        let (inner, whole) = (problem.cells.pow(2), (problem.cells + 2).pow(2));
        let faces = Face::ALL.into_iter().filter(|face| face.axis() < 2);
        let edges = faces.map(|face| problem.line(face, 1));
        let potential = || Buffer::zeroed(site, whole)?.persistent().edges(edges.clone());
        Ok(Self {
            problem,
            energies,
            ions,
            charge: Buffer::zeroed(site, inner)?.persistent(),
            potential: potential()?,
            next: potential()?,
            field: Tiered::zeroed("field", inner, Placement::prefer("fast"))?,
        })
    }
}

impl Step for Tile {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        self.deposit()?;
        for _ in 0..SWEEPS {
            self.sweep(cx).await?;
        }
        self.push(cx)?;
        self.hand_over(cx).await?;

        let (taken, cells) = (cx.step() + 1, self.problem.cells);
        if taken.is_multiple_of(self.problem.sample_every) {
            let energy = |&Ion { velocity: [u, v], .. }: &Ion| 0.5 * (u * u + v * v);
            self.energies.producer(cx)?.send_all(self.ions.iter().map(energy)).await?;
        }
        if POTENTIAL.is_due(cx, taken) {
            let corner = cx.index().coords::<2>().map(|tile| tile * cells);
            let inner = Block::new(corner, [cells; 2], &self.potential.as_slice()?[cells + 3..]);
            POTENTIAL.write(cx, taken, inner.strides([cells + 2, 1])).await?;
            IONS.write(cx, taken, &self.ions).await?;
        }
        // The driver says where to pause.
        Ok(Flow::Continue)
    }
}

impl Tile {
    /// Gives each ion's charge to its cell. The mean over the grid is 0.1.
    fn deposit(&mut self) -> Result<()> {
        let each = 0.1 * self.problem.side().pow(2) as f32 / self.problem.ions as f32;
        let charge = self.charge.as_mut_slice()?;
        charge.fill(0.0);
        self.ions.iter().for_each(|ion| charge[self.problem.locate(ion).1] += each);
        Ok(())
    }

    /// Relaxes the potential once, on a GPU if there is one, and trades its edges.
    async fn sweep(&mut self, cx: &Cx<Self>) -> Result<()> {
        let cells = self.problem.cells;
        let inner = self.next.region(Region::rows(cells + 3, cells, cells, cells + 2));
        cx.offload(relax([cells; 2], &self.potential, &self.charge, cells, inner)).await?;
        std::mem::swap(&mut self.potential, &mut self.next);
        for (face, neighbour) in cx.faces() {
            let mut edge = Buf::zeroed(cells);
            self.potential.read(self.problem.line(face, 1), &mut edge)?;
            cx.send(neighbour, HALO, face.opposite(), edge);
        }
        for (face, _) in cx.faces() {
            self.potential.write(self.problem.line(face, 0), &cx.recv(HALO, face).await?)?;
        }
        Ok(())
    }

    /// Finds the field and moves the ions, on all the cores of the worker's team.
    fn push(&mut self, cx: &Cx<Self>) -> Result<()> {
        let (problem, potential) = (self.problem, self.potential.as_slice()?);
        let (cells, width, side) = (problem.cells, problem.cells + 2, problem.side() as f32);
        self.field.for_rows(cx.team(), cells, |first, rows| {
            for (row, fields) in (first..).zip(rows.chunks_mut(cells)) {
                for (at, field) in ((row + 1) * width + 1..).zip(fields) {
                    *field = [width, 1].map(|by| 0.5 * (potential[at - by] - potential[at + by]));
                }
            }
        });
        let fields = &self.field;
        cx.team().for_rows(&mut self.ions, 1, |_, ions| {
            for ion in ions {
                let field = fields[problem.locate(ion).1];
                for ((x, v), force) in ion.position.iter_mut().zip(&mut ion.velocity).zip(field) {
                    *v = (*v + TIME_STEP * force).clamp(-TOP_SPEED, TOP_SPEED);
                    *x += TIME_STEP * *v;
                    if !(0.0..side).contains(x) {
                        *x = x.rem_euclid(side);
                    }
                }
            }
        });
        Ok(())
    }

    /// Trades the ions that have left. Those that cross a corner take two hops.
    async fn hand_over(&mut self, cx: &Cx<Self>) -> Result<()> {
        let (problem, here) = (self.problem, cx.index().coords::<2>());
        let (mut staying, mut travellers) = (Buf::default(), Vec::new());
        for &ion in self.ions.iter() {
            if problem.locate(&ion).0 == here { staying.push(ion) } else { travellers.push(ion) }
        }
        for (axis, [back, on]) in
            [[Face::North, Face::South], [Face::West, Face::East]].into_iter().enumerate()
        {
            let (tile, next) =
                (|ion: &Ion| problem.locate(ion).0[axis], (here[axis] + 1) % problem.tiles);
            let leaving = travellers.extract_if(.., |ion| tile(ion) != here[axis]);
            let leaving = leaving.map(|ion| (if tile(&ion) == next { on } else { back }, ion));
            let arrivals = cx.exchange(CROSSING, leaving).await?;
            travellers.extend(arrivals);
        }
        travellers.into_iter().for_each(|ion| staying.push(ion));
        self.ions = staying;
        Ok(())
    }
}
