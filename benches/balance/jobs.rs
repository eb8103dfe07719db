//! One run of each workload, and of the threads that it is held against.

use crate::cloud::{self, Census, Cloud};
use crate::grid::{self, Cut};
use crate::physics::{self, Particle};
use crate::simulation::{Cell, Limits, Schedule};
use imbrex::{Actor, Builder, Cx, Error, Flow, Handle, Result, Runtime, Site, Step, kind};
use serde::{Deserialize, Serialize};
use std::hint::black_box;
use std::thread;
use std::time::Instant;

pub(crate) struct Outcome {
    pub(crate) seconds: f64,
    pub(crate) migrations: u64,
}

/// Runs `driver` on `ranks` ranks of one core each.
fn drive<T>(ranks: usize, balancer: &str, driver: impl FnOnce(&Runtime) -> Result<T>) -> Result<T> {
    let builder = Builder::new()
        .register(grid::block_kind())
        .register(cloud::cell_kind())
        .register(kind::<Hobbled>("hobbled", 1).steps().portable().handles::<Census>());
    let outcome = builder.ranks(ranks).workers(1).balance(balancer).drive(driver)?;
    outcome.ok_or_else(|| Error::usage("run this bench without a launcher"))
}

/// Calls `run` until the actors are done.
fn timed(rt: &Runtime, mut run: impl FnMut() -> Result<Flow>) -> Result<Outcome> {
    let began = Instant::now();
    while run()? == Flow::Sync {}
    Ok(Outcome { seconds: began.elapsed().as_secs_f64(), migrations: rt.counters()?.migrations })
}

#[derive(Clone, Copy)]
pub(crate) struct Particles {
    pub(crate) cloud: Cloud,
    pub(crate) schedule: Schedule,
    pub(crate) ranks: usize,
    /// Whether rank 0 does all its pushing twice.
    pub(crate) slow_rank: bool,
}

impl Particles {
    pub(crate) fn on_actors(&self, balancer: &str) -> Result<(Outcome, u64)> {
        drive(self.ranks, balancer, |rt| match self.slow_rank {
            true => self.run::<Hobbled>(rt),
            false => self.run::<Cell>(rt),
        })
    }

    fn run<A>(&self, rt: &Runtime) -> Result<(Outcome, u64)>
    where
        A: Actor<Init = <Cell as Actor>::Init> + Handle<Census, Reply = (u64, u64)>,
    {
        let cells = self.cloud.deal::<A>(rt, self.cloud.shape(), |own| (own, self.schedule))?;
        Ok((timed(rt, || rt.run())?, cloud::census(rt, cells)?.1))
    }

    /// The perfectly balanced time: a thread for each rank pushes its fair share, and does nothing else.
    pub(crate) fn on_threads(&self) -> (Outcome, u64) {
        let mut particles = Vec::from_iter(self.cloud.particles());
        // A thread's share is two of these parts, and the slow thread's is one.
        let part = particles.len().div_ceil(2 * self.ranks - usize::from(self.slow_rank));
        let (slow, rest) = particles.split_at_mut(if self.slow_rank { part } else { 0 });
        let (steps, began) = (self.schedule.steps, Instant::now());
        thread::scope(|scope| {
            for share in rest.chunks_mut(2 * part) {
                scope.spawn(move || (0..steps).for_each(|step| physics::push(share, step)));
            }
            for step in 0..steps {
                waste(slow, step);
                physics::push(slow, step);
            }
        });
        let outcome = Outcome { seconds: began.elapsed().as_secs_f64(), migrations: 0 };
        (outcome, physics::checksum(&particles))
    }
}

/// Does the work of pushing `particles`, and throws it away.
fn waste(particles: &[Particle], step: u64) {
    for some in particles.chunks(256) {
        physics::push(black_box(&mut some.to_vec()), step);
    }
}

/// A cell that is half as fast while it is on rank 0.
#[derive(Serialize, Deserialize)]
struct Hobbled(Cell);

impl Actor for Hobbled {
    type Init = <Cell as Actor>::Init;

    fn new(init: Self::Init, site: &Site) -> Result<Self> {
        Cell::new(init, site).map(Self)
    }
}

impl Step for Hobbled {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        if cx.rank() == 0 {
            waste(&self.0.particles, cx.step());
        }
        self.0.advance(cx).await
    }
}

impl Handle<Census> for Hobbled {
    type Reply = (u64, u64);

    fn handle(&mut self, _: Census, cx: &Cx<Self>) -> Result<(u64, u64)> {
        self.0.census(cx)
    }
}

pub(crate) struct Jacobi {
    pub(crate) size: usize,
    pub(crate) steps: u64,
    pub(crate) sync_every: u64,
    pub(crate) ranks: usize,
}

impl Jacobi {
    pub(crate) fn run(&self, balancer: &str) -> Result<(Outcome, u64)> {
        drive(self.ranks, balancer, |rt| {
            let limits = Limits { steps: self.steps, tolerance: None };
            let blocks = Cut::new([self.size; 2], 4 * self.ranks).spawn(rt, None, limits)?;
            let mut pause = 0;
            let outcome = timed(rt, || {
                pause += self.sync_every;
                rt.run_to(pause)
            })?;
            Ok((outcome, grid::summarise(rt, blocks)?.0))
        })
    }
}
