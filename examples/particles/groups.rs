//! Which workers move particles, which exchange them, and which write them.

use crate::decoupled::Decoupled;
use imbrex::io::Aggregators;
use imbrex::stream::{Group, Plan, Size, Streams};
use imbrex::{Result, Runtime, Shape};

pub(crate) struct Groups {
    pub(crate) streams: Streams,
    pub(crate) decoupled: Decoupled,
    /// The workers that have cells, if not all do.
    movers: Option<Group>,
    writers: Option<Group>,
}

impl Groups {
    /// Sets shares of the workers apart for the `exchange` and for the `output`, where given.
    pub(crate) fn plan(exchange: Option<f64>, output: Option<f64>) -> Result<Self> {
        let mut plan = Plan::new();
        let movers = exchange.or(output).map(|_| plan.group("movers", Size::Rest));
        let decoupled = Decoupled::plan(&mut plan, exchange);
        let writers = output.map(|share| plan.group("writers", Size::Fraction(share)));
        Ok(Self { streams: plan.build()?, decoupled, movers, writers })
    }

    /// Keeps the cells off the workers that are set apart.
    pub(crate) fn place(&self, rt: &Runtime, cells: Shape) -> Result<Shape> {
        match self.movers {
            Some(movers) => self.streams.place(rt, movers, cells),
            None => Ok(cells),
        }
    }

    /// The aggregators, if they have a group of their own.
    pub(crate) fn aggregators(&self, rt: &Runtime) -> Result<Option<Aggregators>> {
        self.writers
            .map(|group| self.streams.members(rt, group).map(Aggregators::Group))
            .transpose()
    }
}
