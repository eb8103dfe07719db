//! The exchange group of `--mode decoupled`: it gathers boundary values by their destination, so
//! that a block waits for one input however many neighbours it has.

use crate::solver::{Block, Neighbours};
use imbrex::stream::{Channel, Encoded, End, Group, Plan, Size, Stage, Streams};
use imbrex::{Array, Buf, Port, Result, Runtime, Shape};
use serde::{Deserialize, Serialize};

/// All of a block's halos for a step, in rising order of the neighbour.
pub(crate) const GATHERED: Port<Vec<Buf<f64>>> = Port::new("gathered");

/// What block `to` needs from block `from`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Boundary {
    pub(crate) step: u64,
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) values: Buf<f64>,
}

pub(crate) type Boundaries = Channel<Encoded<Boundary>>;

pub(crate) struct Exchange {
    pub(crate) streams: Streams,
    pub(crate) boundaries: Boundaries,
    /// The workers that have blocks, if not all do.
    solvers: Option<Group>,
}

impl Exchange {
    /// With a `share`, that fraction of the workers does nothing else.
    pub(crate) fn plan(share: Option<f64>) -> Result<Self> {
        let mut plan = Plan::new();
        let solvers = share.map(|_| plan.group("solvers", Size::Rest));
        let group = plan.group("exchange", Size::Fraction(share.unwrap_or(1.0 / 16.0)));
        let boundaries = (plan.channel::<Encoded<Boundary>>("boundaries"))
            .by_key(|boundary| boundary.to as u64)
            .between(End::Actors, group);
        plan.stage(group, async move |stage: Stage| gather(stage, boundaries).await);
        Ok(Self { streams: plan.build()?, boundaries, solvers })
    }

    pub(crate) fn place(&self, rt: &Runtime, blocks: Shape) -> Result<Shape> {
        match self.solvers {
            Some(solvers) => self.streams.place(rt, solvers, blocks),
            None => Ok(blocks),
        }
    }

    pub(crate) fn start(&self, rt: &Runtime, blocks: Array<Block>) -> Result<()> {
        self.streams.start(rt, &(blocks, rt.gather(blocks, Neighbours)?))
    }
}

/// Every step ends with a reduction, so the values that wait here are all for the same step.
async fn gather(stage: Stage, boundaries: Boundaries) -> Result<()> {
    let (blocks, neighbours): (Array<Block>, Vec<usize>) = stage.args()?;
    let mut waiting = vec![Vec::new(); neighbours.len()];
    let mut input = stage.consumer(boundaries)?;
    while let Some(Boundary { step, from, to, values }) = input.recv().await? {
        let halos = &mut waiting[to];
        halos.push((from, values));
        if halos.len() == neighbours[to] {
            halos.sort_unstable_by_key(|&(from, _)| from);
            let halos = halos.drain(..).map(|(_, values)| values).collect();
            stage.send_at(step, blocks.at(to), GATHERED, (), halos);
        }
    }
    Ok(())
}
