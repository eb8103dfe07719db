//! The analysis: a group of its own sorts the ions' energies into a histogram while the steps go on.

use imbrex::stream::{Channel, End, Group, Output, Plan, Size, Stage, Streams};
use imbrex::{Result, Runtime};

/// Kinetic energies, from the tiles.
pub(crate) type Energies = Channel<f32>;

/// Counts of energies, in bins of [`BIN`]. The last has all that are higher too.
pub(crate) type Histogram = [u64; 16];
const BIN: f32 = 0.05;

pub(crate) struct Analysis {
    pub(crate) streams: Streams,
    pub(crate) energies: Energies,
    movers: Group,
    histograms: Output<Histogram>,
}

async fn count(stage: Stage, energies: Energies) -> Result<Histogram> {
    let (mut input, mut histogram) = (stage.consumer(energies)?, Histogram::default());
    let last = histogram.len() - 1;
    while let Some(some) = input.recv_slice().await? {
        some.iter().for_each(|energy| histogram[((energy / BIN) as usize).min(last)] += 1);
    }
    Ok(histogram)
}

impl Analysis {
    pub(crate) fn plan() -> Result<Self> {
        let mut plan = Plan::new();
        let movers = plan.group("movers", Size::Rest);
        let analysts = plan.group("analysts", Size::Count(1));
        let energies = plan.channel("energies").between(End::Actors, analysts);
        let histograms = plan.stage(analysts, async move |stage| count(stage, energies).await);
        Ok(Self { streams: plan.build()?, energies, movers, histograms })
    }

    /// Keeps the tiles off the analyst's worker, unless that would leave them only one.
    pub(crate) fn set_apart(&self, rt: &Runtime) -> Result<()> {
        let movers = self.streams.members(rt, self.movers)?;
        if movers.len() > 1 { rt.confine(movers) } else { Ok(()) }
    }

    /// Runs the analysis for as long as `work`, and adds what it saw to `total`.
    ///
    /// A checkpoint holds nothing of a stage, so the driver ends it before each, and saves the total.
    pub(crate) fn during<T>(
        &self,
        rt: &Runtime,
        total: &mut Histogram,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.streams.start(rt, &())?;
        let outcome = work()?;
        for histogram in self.streams.finish(rt)?.of(self.histograms)? {
            total.iter_mut().zip(histogram).for_each(|(all, more)| *all += more);
        }
        Ok(outcome)
    }
}
