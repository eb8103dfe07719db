//! The simulation: each tile trades edges with its neighbours, and offloads one kernel.
//!
//! Nothing here says where the kernel runs. A tile that is on a device stays there, and only its
//! edges and halos travel.

use imbrex::gpu::{self, Buffer, Offload, Region, kernel};
use imbrex::{Actor, Array, Buf, Cx, Face, Flow, Handle, Kind, Port, Result, Runtime, Shape, Site};
use imbrex::{Step, kind};
use serde::{Deserialize, Serialize};

const HALO: Port<Buf<f32>, Face> = Port::new("halo");

/// The new value of one cell. `old` has a ring around the cells, and rows of `width`.
#[kernel]
pub(crate) fn relax(
    [row, col]: [usize; 2],
    old: &[f32],
    width: usize,
    #[write_only] new: &mut f32,
) {
    let at = (row + 1) * width + col + 1;
    let vertical = 0.125 * old[at - width] + 0.1875 * old[at + width];
    let horizontal = 0.0625 * old[at - 1] + 0.25 * old[at + 1];
    *new = 0.375 * old[at] + (vertical + horizontal);
}

/// A grid of `size` rows and columns inside a fixed ring, cut into squares of side `tile`. The
/// last tiles along each axis get what is left.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Problem {
    pub(crate) size: [usize; 2],
    pub(crate) tile: usize,
    pub(crate) steps: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tile {
    /// Row by row, ring included.
    cells: Buffer<f32>,
    next: Buffer<f32>,
    layout: Layout,
    steps: u64,
    /// The cells updated on a device so far.
    offloaded: f64,
}

impl Actor for Tile {
    type Init = Problem;

    fn new(problem: Problem, site: &Site) -> Result<Self> {
        gpu::prepare::<relax>(site)?;
        let corner = site.index().coords::<2>().map(|k| k * problem.tile);
        let [rows, cols] = [0, 1].map(|axis| problem.tile.min(problem.size[axis] - corner[axis]));
        let layout = Layout { corner, rows, cols };

        let mut start = Vec::with_capacity((rows + 2) * (cols + 2));
        for i in corner[0]..corner[0] + rows + 2 {
            let columns = corner[1]..corner[1] + cols + 2;
            start.extend(columns.map(|j| ((7 * i + 13 * j) % 101) as f32 / 101.0));
        }
        // Edges come back with each step's result, so reading them never waits for a copy.
        let edges = Face::ALL.into_iter().filter(|face| face.axis() < 2);
        let edges = edges.map(|face| layout.line(face, 1));
        let buffer = || Buffer::from_slice(site, &start)?.persistent().edges(edges.clone());
        Ok(Self { cells: buffer()?, next: buffer()?, layout, steps: problem.steps, offloaded: 0.0 })
    }
}

impl Step for Tile {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        for (face, neighbour) in cx.faces() {
            let edge = self.layout.line(face, 1);
            let mut values = Buf::zeroed(edge.len());
            self.cells.read(edge, &mut values)?;
            cx.send(neighbour, HALO, face.opposite(), values);
        }
        for (face, _) in cx.faces() {
            self.cells.write(self.layout.line(face, 0), &cx.recv(HALO, face).await?)?;
        }

        let Layout { rows, cols, .. } = self.layout;
        let inner = self.next.region(Region::rows(cols + 3, rows, cols, cols + 2));
        let ran = cx.offload(relax([rows, cols], &self.cells, cols + 2, inner)).await?;
        std::mem::swap(&mut self.cells, &mut self.next);

        self.offloaded += ran.device_share() * (rows * cols) as f64;
        Ok(if cx.step() + 1 < self.steps { Flow::Continue } else { Flow::Done })
    }
}

/// Where a tile's ring starts in the grid, and how many cells are inside it.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Layout {
    corner: [usize; 2],
    rows: usize,
    cols: usize,
}

impl Layout {
    /// The row or column that lies `depth` in from `face`: 0 is the halo, and 1 the edge.
    fn line(self, face: Face, depth: usize) -> Region {
        let Self { rows, cols, .. } = self;
        let line = if face.sign() < 0 { depth } else { [rows, cols][face.axis()] + 1 - depth };
        match face.axis() {
            0 => Region::rows(line * (cols + 2) + 1, 1, cols, cols + 2),
            _ => Region::rows(cols + 2 + line, rows, 1, cols + 2),
        }
    }
}

/// Sums are whole multiples of one over this, so no order of adding changes them.
const SCALE: f32 = (1_u64 << 40) as f32;

#[derive(Serialize, Deserialize)]
pub(crate) struct Summarise;

impl Handle<Summarise> for Tile {
    /// The weighted sum of the cells, and how many updates were made on a device.
    type Reply = (u128, f64);

    fn handle(&mut self, _: Summarise, _: &Cx<Self>) -> Result<(u128, f64)> {
        let Layout { corner: [top, left], rows, cols } = self.layout;
        let mut sum = 0;
        for (row, i) in self.cells.as_slice()?.chunks(cols + 2).zip(top..).skip(1).take(rows) {
            for (&cell, j) in row.iter().zip(left..).skip(1).take(cols) {
                // A plain sum would hardly change, since a step only moves values around.
                let weight = 1 + (31 * i + 17 * j) % 64;
                sum += u128::from((cell * SCALE) as u64 * weight as u64);
            }
        }
        Ok((sum, self.offloaded))
    }
}

pub(crate) fn tile_kind() -> Kind<Tile> {
    kind::<Tile>("tile", 1).steps().portable().handles::<Summarise>()
}

impl Problem {
    /// The tiles along each axis.
    pub(crate) fn tiles(self) -> [usize; 2] {
        self.size.map(|cells| cells.div_ceil(self.tile))
    }

    pub(crate) fn spawn(self, rt: &Runtime) -> Result<Array<Tile>> {
        rt.spawn("tiles", Shape::grid(self.tiles()), self)
    }

    /// The mean of the weighted cells, and the share of the work that ran on a device.
    pub(crate) fn summarise(self, rt: &Runtime, tiles: Array<Tile>) -> Result<(f64, f64)> {
        let parts = rt.gather(tiles, Summarise)?;
        let sum: u128 = parts.iter().map(|part| part.0).sum();
        let offloaded: f64 = parts.iter().map(|part| part.1).sum();
        let cells = (self.size[0] * self.size[1]) as f64;
        Ok((sum as f64 / f64::from(SCALE) / cells, offloaded / (cells * self.steps.max(1) as f64)))
    }
}
