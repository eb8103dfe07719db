//! One transfer under the simulator, with a rank on each node of a torus like Blue Gene/Q's.

use crate::Result;
use crate::cases::Pattern;
use imbrex::route::{self, Demand, Moved, Network, Options, Order, Planner, Topology, Transfers};
use imbrex::{Buf, Builder, Error, Runtime};
use imbrex_kit::bench;
use std::time::Duration;

/// The thesis's 512-node partition.
pub(crate) const THESIS: &str = "torus:4x4x4x4x2";
/// A quarter of it, for the sweeps, which would take many minutes on the whole.
pub(crate) const QUARTER: &str = "torus:4x4x4x2";
pub(crate) const QUICK: &str = "torus:4x4x2";

const LINK: &str = "latency=0.5us,bandwidth=1.8GB/s";

/// Each pair's bytes start this much further into one random text, so that no two are alike.
const STRIDE: usize = 8;

/// How a transfer is carried out.
#[derive(Clone, Copy)]
pub(crate) struct Carriage {
    pub(crate) chunk: usize,
    pub(crate) order: Order,
    /// A relay's cost, in multiples of 5 µs for each chunk and a copy at 5 GB/s.
    pub(crate) cost: u32,
}

impl Default for Carriage {
    fn default() -> Self {
        Self { chunk: 64 << 10, order: Order::ForwardFirst, cost: 1 }
    }
}

/// GB/s, summed over all pairs. Planning takes no virtual time.
pub(crate) struct Rates {
    /// From the signal to start until rank 0 knows that all has arrived.
    pub(crate) moving: f64,
    /// Over the longest call, which also gathers the demands and hands out the routes.
    pub(crate) calling: f64,
}

/// A pattern on a torus.
pub(crate) struct Case {
    network: Network,
    demands: Vec<Demand>,
    bytes: usize,
    text: Vec<u8>,
}

impl Case {
    pub(crate) fn new(torus: &str, pattern: Pattern, bytes: usize) -> Result<Self> {
        let topology: Topology = torus.parse()?;
        let nodes = topology.hosts();
        let demands = pattern.demands(nodes, bytes);
        let words = (bytes + STRIDE * demands.len()).div_ceil(8) as u64;
        let text = (0..words).flat_map(|word| bench::mix(word).to_le_bytes()).collect();
        let network = Network::with_map(topology, "block", nodes as usize)?;
        Ok(Self { network, demands, bytes, text })
    }

    pub(crate) fn plan(&self, planner: Planner, options: Options) -> Result<route::Plan> {
        let options = options.through(&self.network);
        Ok(route::plan(self.network.topology(), &self.demands, planner, &options)?)
    }

    /// The throughput of default routes, in chunks or in whole messages, whichever is more.
    pub(crate) fn direct(&self) -> Result<f64> {
        let plan = self.plan(Planner::Direct, Options::default())?;
        let mut best = 0.0_f64;
        let smaller = [64 << 10, 256 << 10].into_iter().filter(|&chunk| chunk < self.bytes);
        for chunk in smaller.chain([self.bytes]) {
            best = best.max(self.run(&plan, Carriage { chunk, cost: 0, ..Carriage::default() })?);
        }
        Ok(best)
    }

    pub(crate) fn run(&self, plan: &route::Plan, carriage: Carriage) -> Result<f64> {
        Ok(self.rates(plan, carriage)?.moving)
    }

    pub(crate) fn rates(&self, plan: &route::Plan, carriage: Carriage) -> Result<Rates> {
        let times = route::register(Builder::new())
            .ranks(self.network.ranks())
            .sim_seed(1)
            .topology(&self.network.topology().to_string())
            .link(LINK)
            .spmd(|rt| self.on_rank(rt, plan, carriage))?;
        let longest = times.iter().map(|(_, call)| *call).max().unwrap_or_default();
        let rate = |seconds| (self.bytes * self.demands.len()) as f64 / seconds / 1e9;
        Ok(Rates {
            moving: rate(times[0].0.elapsed.as_secs_f64()),
            calling: rate(longest.as_secs_f64()),
        })
    }

    fn on_rank(
        &self,
        rt: &Runtime,
        plan: &route::Plan,
        Carriage { chunk, order, cost }: Carriage,
    ) -> imbrex::Result<(Moved, Duration)> {
        let mut transfers =
            Transfers::new(rt)?.plan(plan.clone()).chunk(chunk).order(order).direct_below(0);
        if cost > 0 {
            transfers =
                transfers.relay_cost(Duration::from_micros(5) * cost, 5e9 / f64::from(cost));
        }
        let node = rt.rank() as u32;
        let pairs = self.demands.iter().zip(self.text.windows(self.bytes).step_by(STRIDE));
        let outgoing = pairs.clone().filter(|(demand, _)| demand.source == node);
        let outgoing = outgoing.map(|(to, bytes)| (to.destination as usize, Buf::from(bytes)));

        let start = rt.now();
        let (arrived, moved) = transfers.transfer(rt, outgoing.collect())?;
        let call = rt.now() - start;

        let expected = pairs.filter(|(demand, _)| demand.destination == node);
        let expected = expected.map(|(from, bytes)| (from.source as usize, bytes));
        if !expected.eq(arrived.iter().map(|(from, bytes)| (*from, &**bytes))) {
            return Err(Error::new(format!("rank {node} did not get what was sent to it")));
        }
        Ok((moved, call))
    }
}

/// What every simulated table says of itself.
pub(crate) fn conditions(torus: &str) -> String {
    format!(
        "Simulated GB/s on {torus}, with {LINK} for each hop. Unless a row says otherwise, chunks \
         are 64 KiB, and a relay takes 5 µs for each and copies it at 5 GB/s. `direct` pays no such \
         cost, and has its best chunk size. Every byte is checked."
    )
}

pub(crate) fn size(bytes: usize) -> String {
    if bytes < 1 << 20 { format!("{} KiB", bytes >> 10) } else { format!("{} MiB", bytes >> 20) }
}

/// A throughput, and its gain over that of default routes.
pub(crate) fn gain(rate: f64, direct: f64) -> String {
    format!("{rate:.1} ({:.2}×)", rate / direct)
}
