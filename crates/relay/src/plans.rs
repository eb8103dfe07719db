//! Finds the plan for a transfer: the user's, a kept one, or a new one.

use imbrex_route::{Demand, Options, Plan, Planner};
use imbrex_runtime::{Error, Result};
use imbrex_topology::{Network, Topology};
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

/// The most plans that are kept in memory.
const KEPT: usize = 16;

#[derive(Default)]
pub(crate) struct Plans {
    pub(crate) planner: Planner,
    pub(crate) options: Options,
    pub(crate) folder: Option<PathBuf>,
    pub(crate) given: Option<Arc<Plan>>,
    /// By key, with the last used in front.
    kept: VecDeque<(u128, Arc<Plan>)>,
}

impl Plans {
    /// The plan, and whether it had been kept.
    pub(crate) fn find(&mut self, net: &Network, demands: &[Demand]) -> Result<(Arc<Plan>, bool)> {
        if let Some(plan) = &self.given {
            return check(plan, net.topology()).map(|()| (plan.clone(), false));
        }
        let key = self.key(net, demands);
        let place = self.kept.iter().position(|(other, _)| *other == key);
        let (plan, cached) = match place.and_then(|place| self.kept.remove(place)) {
            Some((_, plan)) => (plan, true),
            None => self.load_or_make(key, net, demands).map(|(plan, old)| (plan.into(), old))?,
        };
        self.kept.push_front((key, plan.clone()));
        self.kept.truncate(KEPT);
        Ok((plan, cached))
    }

    /// A file that cannot be read is replaced.
    fn load_or_make(&self, key: u128, net: &Network, demands: &[Demand]) -> Result<(Plan, bool)> {
        let file = self.folder.as_ref().map(|folder| folder.join(format!("{key:032x}.json")));
        if let Some(plan) = file.as_ref().and_then(|file| Plan::load(file, net.topology()).ok()) {
            return Ok((plan, true));
        }
        if let Some(folder) = &self.folder {
            std::fs::create_dir_all(folder).map_err(|why| {
                let folder = folder.display();
                Error::usage(format!("cannot keep plans in {folder}: {why}; choose another folder"))
            })?;
        }
        let options = self.options.clone().through(net);
        let plan = imbrex_route::plan(net.topology(), demands, self.planner, &options);
        let plan = plan.map_err(Error::usage)?;
        file.map_or(Ok(()), |file| plan.save(file)).map_err(Error::new)?;
        Ok((plan, false))
    }

    /// FNV-1a of all that a plan depends on. It names files, so it must not vary between jobs.
    fn key(&self, network: &Network, demands: &[Demand]) -> u128 {
        const BASIS: u128 = 0x6c62_272e_07bb_0142_62b8_2175_6295_c58d;
        const PRIME: u128 = (1 << 88) + 0x13b;
        let (graph, ranks) = (network.topology().fingerprint(), network.ranks());
        let head = format!("{graph} {} {:?} {ranks};", self.planner, self.options);
        let nodes = (0..ranks).map(|rank| u64::from(network.node_of(rank)));
        let pairs = demands.iter().flat_map(|d| [d.source.into(), d.destination.into(), d.bytes]);
        let bytes = head.bytes().chain(nodes.chain(pairs).flat_map(u64::to_le_bytes));
        bytes.fold(BASIS, |hash, byte| (hash ^ u128::from(byte)).wrapping_mul(PRIME))
    }
}

/// Goes by the keys of a plan's file, as `Plan::load` does.
fn check(plan: &Plan, topology: &Topology) -> Result<()> {
    let saved = serde_json::to_value(plan).map_err(Error::new)?;
    if saved["fingerprint"] == topology.fingerprint() {
        return Ok(());
    }
    let theirs = saved["topology"].as_str().unwrap_or("unnamed");
    let first = plan.flows().first().map(|f| format!("pair {} -> {}: ", f.source, f.destination));
    Err(Error::usage(format!(
        "{}the plan is for another topology, {theirs}, not for the job's {topology}; plan again",
        first.unwrap_or_default()
    )))
}
