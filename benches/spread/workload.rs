//! The workloads, and the settings that each is run under.

use crate::flood::{self, Talker};
use crate::grid::{self, Cut};
use crate::simulation::Limits;
use imbrex::{Builder, Error, Result, Runtime, Shape};
use imbrex_kit::bench;
use std::fmt;
use std::time::Instant;

/// `stagger` is left out, since no link is shared.
const POLICIES: [&str; 4] = ["none", "remote-first", "aggregate", "remote-first,aggregate"];

#[derive(Clone, Copy)]
pub(crate) enum Setting {
    /// For each rank. A lone rank has no use for a policy.
    ByHand {
        workers: usize,
        spread: usize,
        policy: Option<&'static str>,
    },
    Auto,
    Defaults,
    CommThreads(usize),
}

impl Setting {
    fn apply(self, builder: Builder) -> Builder {
        match self {
            Self::ByHand { workers, spread, policy } => {
                policy.into_iter().fold(builder.workers(workers).spread(spread), Builder::policy)
            }
            Self::Auto => builder.spread_auto(),
            Self::Defaults => builder,
            Self::CommThreads(threads) => builder.comm_threads(threads),
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ByHand { workers, spread, policy } => {
                write!(f, "workers {workers}, spread {spread}")?;
                policy.iter().try_for_each(|policy| write!(f, ", {policy}"))
            }
            Self::Auto => f.write_str("spread auto"),
            Self::Defaults => f.write_str("defaults"),
            Self::CommThreads(threads) => write!(f, "communication threads {threads}"),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Workload {
    /// `blocks` is the number along a side.
    Jacobi {
        size: usize,
        blocks: usize,
        ranks: usize,
    },
    Flood {
        actors: usize,
    },
}

impl Workload {
    fn ranks(self) -> usize {
        match self {
            Self::Jacobi { ranks, .. } => ranks,
            Self::Flood { .. } => 2,
        }
    }

    /// Every layout that fills the cores, under every policy that can matter.
    pub(crate) fn hand_settings(self) -> Vec<Setting> {
        let cores = (bench::cores() / self.ranks()).max(1);
        let policies = if self.ranks() > 1 { &POLICIES.map(Some)[..] } else { &[None] };
        let under_each_policy = |spread| {
            let workers = cores / spread;
            policies.iter().map(move |&policy| Setting::ByHand { workers, spread, policy })
        };
        let spreads = (1..=cores).filter(|&spread| cores.is_multiple_of(spread));
        spreads.flat_map(under_each_policy).collect()
    }

    /// The time of a step, and a checksum. Any tuning is part of the time.
    pub(crate) fn run(self, setting: Setting, steps: u64) -> Result<(f64, u64)> {
        let timed = |rt: &Runtime| {
            let began = Instant::now();
            rt.run().map(|_| began.elapsed().as_secs_f64() / steps as f64)
        };
        let builder = Builder::new().register(grid::block_kind()).register(flood::talker_kind());
        let outcome = setting.apply(builder.ranks(self.ranks())).drive(|rt| match self {
            Self::Jacobi { size, blocks, .. } => {
                let limits = Limits { steps, tolerance: None };
                let blocks = Cut::new([size; 2], blocks).spawn(rt, None, limits)?;
                Ok((timed(rt)?, grid::summarise(rt, blocks)?.0))
            }
            Self::Flood { actors } => {
                let talkers = rt.spawn::<Talker>("talkers", Shape::line(actors), steps)?;
                Ok((timed(rt)?, flood::checksum(rt, talkers)?))
            }
        })?;
        outcome.ok_or_else(|| Error::usage("run this bench without a launcher"))
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Jacobi { size, blocks: 1, .. } => write!(f, "Jacobi {size}, 1 actor"),
            Self::Jacobi { size, blocks, .. } => {
                write!(f, "Jacobi {size}, {} actors", blocks.pow(2))
            }
            Self::Flood { actors } => write!(f, "16 B flood, {actors} actors"),
        }?;
        if self.ranks() > 1 { write!(f, ", {} ranks", self.ranks()) } else { Ok(()) }
    }
}
