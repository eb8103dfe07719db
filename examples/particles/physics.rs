//! What happens to one particle. Nothing here knows about actors.
//!
//! Space is a unit cube whose opposite faces are joined. A lattice of shallow wells drifts through
//! it, and each particle swings about the nearest well. So a cloud is carried along, and mostly keeps
//! its shape. Every operation is one that IEEE 754 defines exactly, so all machines get the same bits.

use bytemuck::{Pod, Zeroable};
use imbrex_kit::bench::mix;
use std::array::from_fn;

/// No particle moves as far as `1 / FINEST_GRID` along an axis in a step.
pub(crate) const FINEST_GRID: u32 = 64;

/// How far the lattice moves in a step.
const DRIFT: [f64; 3] = [0.0025, 0.001, 0.0005];
/// The distance between wells.
const SPACING: f64 = 0.05;
const WELL_RADIUS: f64 = SPACING / 4.0;
const WELL_STRENGTH: f64 = 2e-8;
const TOP_SPEED: f64 = 0.005;
const SUBSTEPS: u32 = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Particle {
    pub(crate) id: u64,
    pub(crate) position: [f64; 3],
    /// Per step, and relative to the lattice.
    pub(crate) velocity: [f64; 3],
}

impl Particle {
    /// Particle `id` at the start. One in five is anywhere. Unless the spread is `even`, the rest
    /// are in a ball in the lower half of the first axis, which then holds 90% of all.
    pub(crate) fn new(id: u64, even: bool) -> Self {
        let mut seed = mix(id);
        let mut random = || {
            seed = mix(seed);
            (seed >> 11) as f64 / (1_u64 << 53) as f64
        };
        let in_cloud = !even && !id.is_multiple_of(5);
        let position = loop {
            let point = from_fn(|_| random());
            if !in_cloud {
                break point;
            }
            if square(point.map(|x| x - 0.5)) < 0.25 {
                break point.map(|x| x / 2.0);
            }
        };
        Self { id, position, velocity: from_fn(|_| (random() - 0.5) * 0.001) }
    }

    /// Takes step number `step`.
    fn push(&mut self, step: u64) {
        const TICK: f64 = 1.0 / SUBSTEPS as f64;
        let start: [f64; 3] = from_fn(|axis| {
            let in_lattice = (self.position[axis] - DRIFT[axis] * step as f64) / SPACING;
            (in_lattice - in_lattice.round()) * SPACING
        });
        let (mut from_well, mut velocity) = (start, self.velocity);
        for _ in 0..SUBSTEPS {
            let softened = square(from_well) + WELL_RADIUS * WELL_RADIUS;
            let pull = WELL_STRENGTH * TICK / (softened * softened.sqrt());
            for axis in 0..3 {
                velocity[axis] -= pull * from_well[axis];
                from_well[axis] += TICK * velocity[axis];
            }
        }
        self.velocity = velocity.map(|speed| speed.clamp(-TOP_SPEED, TOP_SPEED));
        self.position = from_fn(|axis| {
            let moved = self.position[axis] + DRIFT[axis] + (from_well[axis] - start[axis]);
            moved - moved.floor()
        });
    }

    /// Which cell it is in, when the cube is cut into `side` parts along each axis.
    pub(crate) fn cell(&self, side: usize) -> [usize; 3] {
        self.position.map(|x| ((x * side as f64) as usize).min(side - 1))
    }
}

fn square([x, y, z]: [f64; 3]) -> f64 {
    x * x + y * y + z * z
}

/// Takes step number `step` for each of `particles`.
// Out of line, so that every caller runs the same machine code and their times compare.
#[inline(never)]
pub(crate) fn push(particles: &mut [Particle], step: u64) {
    particles.iter_mut().for_each(|particle| particle.push(step));
}

/// Depends on every bit of every particle, and not on their order. The wrapping sum of the
/// checksums of parts is that of the whole.
pub(crate) fn checksum(particles: &[Particle]) -> u64 {
    let hash = |particle: &Particle| {
        let numbers = particle.position.iter().chain(&particle.velocity);
        numbers.fold(mix(particle.id), |hash, number| mix(hash ^ number.to_bits()))
    };
    particles.iter().map(hash).fold(0, u64::wrapping_add)
}
