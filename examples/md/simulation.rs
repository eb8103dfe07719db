//! The simulation: every particle feels the electrostatic force of every other.
//!
//! A cell keeps the particles that start in it. In each step the cells pool their charges, and
//! each offloads one kernel that finds the field at its own particles.

use imbrex::gpu::{self, Buffer, Offload, Plain, helper, kernel};
use imbrex::{Actor, Array, Buf, Cx, Flow, Handle, Kind, Op, Reduce, Result, Runtime, Shape, Site};
use imbrex::{Step, kind};
use imbrex_kit::bench::mix;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

const CHARGES: Reduce<Charges, Join> = Reduce::new("charges");
const TIME_STEP: f32 = 0.001;

/// Eight particles, laid out so that a core takes them in one vector. Spare places have no charge.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub(crate) struct Group {
    pub(crate) x: [f32; 8],
    pub(crate) y: [f32; 8],
    pub(crate) z: [f32; 8],
    pub(crate) charge: [f32; 8],
}

/// The field that one slab of `span` groups makes at one target. The items go through all the
/// targets for each slab in turn, since a GPU has many more threads than there are particles.
///
/// Floating-point sums may not be reordered, so a single sum could not be vectorised; eight can.
#[kernel]
pub(crate) fn field(
    item: usize,
    targets: &[[f32; 3]],
    sources: &[Group],
    span: usize,
    #[write_only] sum: &mut [f32; 3],
) {
    let at = targets[item % targets.len()];
    let first = item / targets.len() * span;
    let mut x = [0.0_f32; 8];
    let mut y = [0.0_f32; 8];
    let mut z = [0.0_f32; 8];
    for k in first..first + span {
        let group = sources[k];
        for lane in 0..8 {
            let dx = at[0] - group.x[lane];
            let dy = at[1] - group.y[lane];
            let dz = at[2] - group.z[lane];
            // The softening keeps close pairs finite, and a particle's force on itself zero.
            let square = dx * dx + dy * dy + dz * dz + 0.01;
            let strength = group.charge[lane] / (square * square.sqrt());
            x[lane] += strength * dx;
            y[lane] += strength * dy;
            z[lane] += strength * dz;
        }
    }
    *sum = [total(x), total(y), total(z)];
}

/// Inlined, it would lead the compiler to vectorise `field` across the axes and not the lanes.
#[helper]
#[inline(never)]
pub(crate) fn total(lanes: [f32; 8]) -> f32 {
    lanes[0] + lanes[1] + lanes[2] + lanes[3] + lanes[4] + lanes[5] + lanes[6] + lanes[7]
}

/// A cube of `side` unit cells along each axis, with `particles` in each.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Problem {
    pub(crate) side: usize,
    pub(crate) particles: usize,
    pub(crate) steps: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Cell {
    positions: Vec<[f32; 3]>,
    velocities: Vec<[f32; 3]>,
    problem: Problem,
    /// The sum of each step's device share.
    offloaded: f64,
}

/// The charge of a cell's `k`th particle. Every mass is 1.
fn charge(k: usize) -> f32 {
    if k.is_multiple_of(2) { 1.0 } else { -1.0 }
}

impl Actor for Cell {
    type Init = Problem;

    fn new(problem: Problem, site: &Site) -> Result<Self> {
        gpu::prepare::<field>(site)?;
        let (Problem { side, particles, .. }, corner) = (problem, site.index().coords::<3>());
        let first = ((corner[0] * side + corner[1]) * side + corner[2]) * particles;
        let random = |seed: usize| (mix(seed as u64) >> 40) as f32 / (1 << 24) as f32;
        let place = |id| [0, 1, 2].map(|axis| corner[axis] as f32 + random(3 * id + axis));
        let positions = (first..first + particles).map(place).collect();
        Ok(Self { positions, velocities: vec![[0.0; 3]; particles], problem, offloaded: 0.0 })
    }
}

impl Step for Cell {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        cx.contribute(CHARGES, Arc::new(vec![self.groups()]));
        let sources = shared_buffer(cx, &cx.reduced(CHARGES).await?)?;

        let Problem { side: slabs, particles, steps } = self.problem;
        let mut fields = vec![[0.0; 3]; slabs * particles];
        let span = sources.len() / slabs;
        let call = field(fields.len(), &self.positions, &*sources, span, &mut fields);
        self.offloaded += cx.offload(call.split()).await?.device_share();

        for k in 0..particles {
            for axis in 0..3 {
                let felt: f32 = fields[k..].iter().step_by(particles).map(|part| part[axis]).sum();
                self.velocities[k][axis] += TIME_STEP * charge(k) * felt;
                self.positions[k][axis] += TIME_STEP * self.velocities[k][axis];
            }
        }
        Ok(if cx.step() + 1 < steps { Flow::Continue } else { Flow::Done })
    }
}

impl Cell {
    fn groups(&self) -> Buf<Group> {
        let mut groups = Buf::<Group>::zeroed(self.positions.len().div_ceil(8));
        for (group, positions) in groups.iter_mut().zip(self.positions.chunks(8)) {
            for (lane, &[x, y, z]) in positions.iter().enumerate() {
                (group.x[lane], group.y[lane], group.z[lane]) = (x, y, z);
                group.charge[lane] = charge(lane);
            }
        }
        groups
    }
}

/// The groups of some cells, in order of index.
type Charges = Arc<Vec<Buf<Group>>>;

struct Join;

impl Op<Charges> for Join {
    fn identity() -> Charges {
        Charges::default()
    }

    fn combine(mut left: Charges, right: Charges) -> Charges {
        Arc::make_mut(&mut left).extend_from_slice(&right);
        left
    }
}

/// A worker's newest buffer of all the charges, and the step that it is for.
type Newest = RefCell<Option<(u64, Rc<Buffer<Group>>)>>;

/// This step's charges, in one buffer for all the cells of a worker. A batch of their calls then
/// copies it to the device once.
fn shared_buffer(cx: &Cx<Cell>, charges: &Charges) -> Result<Rc<Buffer<Group>>> {
    let newest = cx.worker_local(Newest::default);
    if let Some((_, buffer)) = newest.borrow().as_ref().filter(|(step, _)| *step == cx.step()) {
        return Ok(buffer.clone());
    }
    let all = Vec::from_iter(charges.iter().map(|groups| &groups[..])).concat();
    let buffer = Rc::new(Buffer::from_slice(cx, &all)?);
    newest.replace(Some((cx.step(), buffer.clone())));
    Ok(buffer)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Summarise;

impl Handle<Summarise> for Cell {
    /// The cell's part of the result, and the sum of its steps' device shares.
    type Reply = (f64, f64);

    fn handle(&mut self, _: Summarise, _: &Cx<Self>) -> Result<(f64, f64)> {
        let mut sum = 0.0;
        for (k, (position, velocity)) in self.positions.iter().zip(&self.velocities).enumerate() {
            for (&x, &v) in position.iter().zip(velocity) {
                sum += 0.5 * f64::from(v) * f64::from(v) + f64::from(charge(k) * x);
            }
        }
        Ok((sum, self.offloaded))
    }
}

pub(crate) fn cell_kind() -> Kind<Cell> {
    kind::<Cell>("cell", 1).steps().portable().handles::<Summarise>()
}

impl Problem {
    pub(crate) fn spawn(self, rt: &Runtime) -> Result<Array<Cell>> {
        rt.spawn("cells", Shape::grid([self.side; 3]), self)
    }

    /// The kinetic energy plus the three parts of the dipole moment, which between them depend on
    /// every velocity and position; and the share of the work that ran on a device.
    pub(crate) fn summarise(self, rt: &Runtime, cells: Array<Cell>) -> Result<(f64, f64)> {
        let parts = rt.gather(cells, Summarise)?;
        let offloaded: f64 = parts.iter().map(|part| part.1).sum();
        let calls = parts.len() as f64 * self.steps.max(1) as f64;
        Ok((parts.iter().map(|part| part.0).sum(), offloaded / calls))
    }
}
