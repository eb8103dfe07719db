//! Plans as JSON files.

use std::collections::BTreeMap;

use imbrex_core::file;
use serde::Deserialize;
use serde_json::Number;

use crate::demand::{count, host, of_pair};
use crate::{Demand, Error, Flow, Path, Plan, Result, Topology, plan::link};

/// The version of the files that this release writes, and the newest that it reads.
pub(crate) const VERSION: u32 = 1;
const MOST_BYTES: u64 = 1 << 30;

/// A whole number, which other programs may write as 5.0.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Whole(i64);

impl TryFrom<f64> for Whole {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        let fits = number.fract() == 0.0 && number.abs() <= 2_f64.powi(53);
        fits.then_some(Self(number as i64))
            .ok_or_else(|| format!("{number:?} is not a whole number below 2^53"))
    }
}

/// The keys that say whether the rest can be read at all.
#[derive(Deserialize)]
#[serde(expecting = "a plan, with the keys `version` and `flows`")]
struct Head {
    version: Whole,
}

/// A file as it stands. Its numbers are checked later, when the error can name their pair.
#[derive(Deserialize)]
struct Saved {
    topology: Option<String>,
    fingerprint: Option<String>,
    planner: Option<String>,
    lower_bound_bytes: Option<f64>,
    flows: Vec<SavedFlow>,
}

#[derive(Deserialize)]
struct SavedFlow {
    source: Whole,
    destination: Whole,
    paths: Vec<SavedPath>,
}

#[derive(Deserialize)]
struct SavedPath {
    nodes: Vec<Whole>,
    bytes: Number,
}

impl Plan {
    /// Writes the plan as JSON. A reader sees the old file or the new one, never a part.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<std::path::Path>) -> Result<()> {
        let path = path.as_ref();
        file::replace(path, |out| {
            serde_json::to_writer(&mut *out, self)?;
            out.write_all(b"\n")
        })
        .map_err(|why| Error::new(format!("cannot save the plan as {}: {why}", path.display())))
    }

    /// Reads a plan for `topology`. Only the keys `version` and `flows` are needed.
    ///
    /// The file is UTF-8, or UTF-16 with a byte-order mark, and at most 1 GiB.
    ///
    /// The busiest link is worked out again. So is the lower bound, unless the file has one that
    /// its flows do not contradict.
    ///
    /// # Errors
    /// If the file is not a plan, is of a newer version or is for another topology. Names the pair
    /// if a path has the wrong ends, a link that `topology` lacks or a negative size.
    pub fn load(path: impl AsRef<std::path::Path>, topology: &Topology) -> Result<Self> {
        let path = path.as_ref();
        file::read_text(path, MOST_BYTES, "UTF-8")
            .map_err(|why| Error::new(format!("the plan {why}")))
            .and_then(|text| parse(&text, topology))
            .map_err(|why| Error::new(format!("{}: {why}", path.display())))
    }
}

fn parse(text: &str, topology: &Topology) -> Result<Plan> {
    let malformed = |why| Error::new(format!("this is not a plan: {why}"));
    let Head { version: Whole(version) } = serde_json::from_str(text).map_err(malformed)?;
    if version != i64::from(VERSION) {
        return Err(Error::new(format!(
            "the plan is of version {version}, and this release reads version {VERSION}; \
             plan again, or use the release that wrote it"
        )));
    }
    let saved: Saved = serde_json::from_str(text).map_err(malformed)?;
    let flows = saved.checked_flows(topology);
    if saved.is_for_another(topology) {
        let (ours, theirs) = (topology.to_string(), saved.topology.as_deref().unwrap_or("unnamed"));
        let changed = if ours == theirs { " as it is now" } else { "" };
        let first = flows.err().map(|why| format!(" ({why})")).unwrap_or_default();
        return Err(Error::new(format!(
            "the plan is for another topology, {theirs}, not for {ours}{changed}; plan again{first}"
        )));
    }
    let planner = saved.planner.and_then(|name| name.parse().ok());
    let mut plan = Plan::new(topology, planner, flows?, 0.0);
    let credible = |bound: &f64| (0.0..=plan.max_link_bytes).contains(bound);
    plan.lower_bound_bytes = saved.lower_bound_bytes.filter(credible).unwrap_or_else(|| {
        let demand = |flow: &Flow| Demand {
            source: flow.source,
            destination: flow.destination,
            bytes: flow.paths.iter().map(|path| path.bytes).sum(),
        };
        let pairs: Vec<_> = plan.flows.iter().map(demand).filter(Demand::travels).collect();
        crate::auto::lower_bound(topology, &pairs)
    });
    Ok(plan)
}

impl Saved {
    fn is_for_another(&self, topology: &Topology) -> bool {
        match (&self.fingerprint, &self.topology) {
            (Some(fingerprint), _) => *fingerprint != topology.fingerprint(),
            // A graph's file may have moved, so its name says nothing.
            (None, Some(spec)) if !spec.trim().to_lowercase().starts_with("graph") => {
                spec.parse().is_ok_and(|theirs: Topology| theirs != *topology)
            }
            _ => false,
        }
    }

    /// One flow for each pair, in order.
    fn checked_flows(&self, topology: &Topology) -> Result<Vec<Flow>> {
        let mut pairs: BTreeMap<_, Vec<Path>> = BTreeMap::new();
        let mut total = 0;
        for flow in &self.flows {
            let named = |why: String| of_pair(flow.source.0, flow.destination.0, &why);
            let source = host(topology, flow.source.0.into()).map_err(named)?;
            let destination = host(topology, flow.destination.0.into()).map_err(named)?;
            let paths = pairs.entry((source, destination)).or_default();
            for path in &flow.paths {
                let path = path.checked(topology, source, destination).map_err(named)?;
                count(&mut total, path.bytes).map_err(named)?;
                paths.push(path);
            }
        }
        let flow = |((source, destination), paths)| Flow { source, destination, paths };
        Ok(pairs.into_iter().map(flow).collect())
    }
}

impl SavedPath {
    fn checked(&self, topology: &Topology, source: u32, destination: u32) -> Result<Path, String> {
        let known = |&Whole(node)| {
            let last = topology.nodes() - 1;
            u32::try_from(node).ok().filter(|&node| node <= last).ok_or_else(|| {
                format!("node {node} is out of range; the nodes of {topology} are 0 to {last}")
            })
        };
        let nodes: Vec<u32> = self.nodes.iter().map(known).collect::<Result<_, _>>()?;
        if (nodes.first(), nodes.last()) != (Some(&source), Some(&destination)) {
            return Err(format!(
                "the path {nodes:?} must start at {source} and end at {destination}"
            ));
        }
        if let Some(hop) = nodes.windows(2).find(|hop| link(topology, hop).is_none()) {
            return Err(format!(
                "{topology} has no link from {} to {}; is the plan for another topology?",
                hop[0], hop[1]
            ));
        }
        // Other programs write 65536.0, which is exact up to 2⁵³.
        let whole = |size: &f64| size.fract() == 0.0 && (0.0..=2_f64.powi(53)).contains(size);
        let size = self.bytes.as_f64();
        match self.bytes.as_u64().or(size.filter(whole).map(|size| size as u64)) {
            Some(bytes) => Ok(Path { nodes, bytes }),
            None if size < Some(0.0) => Err(format!("the size {} is negative", self.bytes)),
            None => {
                Err(format!("the size {} is not a whole number of bytes below 2^63", self.bytes))
            }
        }
    }
}
