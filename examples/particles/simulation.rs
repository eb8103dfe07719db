//! The simulation: each cell pushes its particles, and hands those that left to its neighbours.
//!
//! A cell's work follows the number of its particles. Nothing here balances that: the cells derive
//! serde's traits and pause now and then, and the runtime moves them.

use crate::physics::{self, Particle};
use imbrex::io::{Records, Species};
use imbrex::{Actor, Buf, Cx, Face, Flow, Port, Result, Site, Step};
use serde::{Deserialize, Serialize};

const CROSSING: Port<Buf<Particle>, Face> = Port::new("crossing");

/// What is written of each particle. Space is a unit cube and time is in steps, so nothing has a unit.
pub(crate) const CLOUD: Species<Particle> = Species::new("cloud", || {
    Records::new()
        .add("id", "1", |particle: &Particle| particle.id)
        .add("position/x", "1", |particle| particle.position[0])
        .add("position/y", "1", |particle| particle.position[1])
        .add("position/z", "1", |particle| particle.position[2])
        .add("velocity/x", "1", |particle| particle.velocity[0])
        .add("velocity/y", "1", |particle| particle.velocity[1])
        .add("velocity/z", "1", |particle| particle.velocity[2])
});

/// When to pause, and when to stop.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Schedule {
    pub(crate) steps: u64,
    pub(crate) sync_every: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Cell {
    pub(crate) particles: Buf<Particle>,
    schedule: Schedule,
}

impl Actor for Cell {
    type Init = (Buf<Particle>, Schedule);

    fn new((particles, schedule): Self::Init, _: &Site) -> Result<Self> {
        Ok(Self { particles, schedule })
    }
}

impl Step for Cell {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        self.advance(cx).await
    }
}

impl Cell {
    /// One step, of this actor or of one that wraps it.
    pub(crate) async fn advance<A: Step>(&mut self, cx: &Cx<A>) -> Result<Flow> {
        let (mut travellers, [side]) = (self.push(cx), cx.shape().sizes());
        // One axis at a time: a particle that crosses an edge or a corner makes two or three hops,
        // and a cell talks to 6 neighbours and not to 26.
        for axis in 0..3 {
            let faces = || cx.faces().filter(|(face, _)| face.axis() == axis);
            for (face, neighbour) in faces() {
                let there = neighbour.index().coords::<3>()[axis];
                let leaving =
                    travellers.extract_if(.., |particle| particle.cell(side)[axis] == there);
                cx.send(neighbour, CROSSING, face.opposite(), leaving.collect());
            }
            for (face, _) in faces() {
                travellers.extend_from_slice(&cx.recv(CROSSING, face).await?);
            }
        }
        self.settle(&travellers, cx).await
    }

    /// Pushes the particles, and takes out those that have left the cell.
    pub(crate) fn push<A: Step>(&mut self, cx: &Cx<A>) -> Vec<Particle> {
        let step = cx.step();
        cx.team().for_rows(&mut self.particles, 1, |_, some| physics::push(some, step));
        let (here, [side]) = (cx.index().coords::<3>(), cx.shape().sizes());
        self.take_out(|particle| particle.cell(side) != here)
    }

    /// Takes in the `arrivals`, writes the particles if that is due, and says what follows this step.
    pub(crate) async fn settle<A: Step>(
        &mut self,
        arrivals: &[Particle],
        cx: &Cx<A>,
    ) -> Result<Flow> {
        arrivals.iter().for_each(|&particle| self.particles.push(particle));
        let step = cx.step();
        if CLOUD.is_due(cx, step + 1) {
            // This returns once they are copied. They reach the disk while the steps go on.
            CLOUD.write(cx, step + 1, &self.particles).await?;
        }
        // The first sync follows the first step, so that a bad placement does not last.
        Ok(if step + 1 >= self.schedule.steps {
            Flow::Done
        } else if step.is_multiple_of(self.schedule.sync_every) {
            Flow::Sync
        } else {
            Flow::Continue
        })
    }

    /// Removes and returns the particles that have `left`.
    fn take_out(&mut self, left: impl Fn(&Particle) -> bool) -> Vec<Particle> {
        let (particles, mut taken) = (&mut self.particles[..], Vec::new());
        for k in 0..particles.len() {
            if left(&particles[k]) {
                taken.push(particles[k]);
            } else {
                particles[k - taken.len()] = particles[k];
            }
        }
        if !taken.is_empty() {
            self.particles = particles[..particles.len() - taken.len()].into();
        }
        taken
    }
}
