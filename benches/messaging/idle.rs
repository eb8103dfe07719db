//! What an actor costs while it does nothing.

use imbrex::{Actor, Builder, Cx, Error, Flow, Result, Shape, Site, Step, kind};
use imbrex_kit::{heap, memory};
use serde::{Deserialize, Serialize};
use std::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Idle {
    /// Of a kind with no time loop.
    Plain,
    /// With a time loop that has not started.
    Stepping,
    /// With a time loop that has taken a step, and waits at a sync.
    Paused,
}

impl Idle {
    pub(crate) const ALL: [Self; 3] = [Self::Plain, Self::Stepping, Self::Paused];
}

/// For each actor, beyond its own state.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Cost {
    /// The time to get there from nothing.
    pub(crate) seconds: f64,
    /// Bytes asked of the allocator and not returned.
    pub(crate) heap: f64,
    /// Growth of the process in RAM. It is true only in a process that has freed little before.
    pub(crate) resident: Option<f64>,
}

struct Sleeper(u64);

impl Actor for Sleeper {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self(0))
    }
}

impl Step for Sleeper {
    async fn step(&mut self, _: &Cx<Self>) -> Result<Flow> {
        self.0 += 1;
        Ok(Flow::Sync)
    }
}

/// Builds `actors` actors on one worker, which is this thread.
pub(crate) fn cost(idle: Idle, actors: usize) -> Result<Cost> {
    let plain = kind::<Sleeper>("sleeper", 1);
    let kind = if idle == Idle::Plain { plain } else { plain.steps() };
    let cost = Builder::new().register(kind).ranks(1).workers(1).drive(|rt| {
        if rt.workers() > 1 {
            return Err(Error::usage("unset IMBREX_RANKS and IMBREX_WORKERS, and use no launcher"));
        }
        let (resident, heap, began) = (memory::resident(), heap::usage(), Instant::now());
        rt.spawn::<Sleeper>("sleepers", Shape::line(actors), ())?;
        if idle == Idle::Paused {
            rt.run()?;
        }
        let each = |bytes: f64| bytes / actors as f64 - size_of::<Sleeper>() as f64;
        Ok(Cost {
            seconds: began.elapsed().as_secs_f64() / actors as f64,
            heap: each((heap::usage().bytes - heap.bytes) as f64),
            resident: memory::resident().zip(resident).map(|(now, before)| each(now - before)),
        })
    })?;
    cost.ok_or_else(|| Error::usage("run this without a launcher"))
}
