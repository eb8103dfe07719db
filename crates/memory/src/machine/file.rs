//! The machine file, and what makes one valid.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::{ALIASES, MOST_TIERS, Machine, REMOTE, Tier};
use crate::json::{Bandwidth, Bytes, Latency, brief};
use crate::{Error, Result};

pub(super) const WHAT: &str = "machine file";
/// 1 PiB. The sum over all tiers is then far from overflowing.
const MOST_BYTES: u64 = 1 << 50;
/// The most that Linux can be built for.
const MOST_NODES: u32 = 1024;
const MOST_CORES: u32 = 65_536;

#[derive(Serialize, Deserialize)]
pub(super) struct File {
    cores: Option<u32>,
    threads_per_core: Option<u32>,
    last_cache: Option<Bytes>,
    cache_mode: Option<bool>,
    tiers: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    name: String,
    capacity: Bytes,
    #[serde(skip_serializing_if = "Option::is_none")]
    bandwidth: Option<Bandwidth>,
    #[serde(skip_serializing_if = "Option::is_none")]
    latency: Option<Latency>,
    #[serde(default, skip_serializing_if = "Not::not")]
    ordinary: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache: Option<Bytes>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    nodes: Vec<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    cores: Vec<usize>,
}

fn require(good: bool, why: impl Into<String>) -> Result<(), String> {
    if good { Ok(()) } else { Err(why.into()) }
}

impl File {
    pub(super) fn of(machine: &Machine) -> Self {
        let entry = |(index, tier): (usize, &Tier)| Entry {
            name: tier.name.clone(),
            capacity: Bytes(tier.capacity),
            bandwidth: tier.bandwidth.map(Bandwidth),
            latency: tier.latency.map(Latency),
            ordinary: index == machine.ordinary,
            cache: (tier.cache > 0).then_some(Bytes(tier.cache)),
            nodes: tier.nodes.clone(),
            cores: tier.cores.clone(),
        };
        Self {
            cores: Some(machine.cores),
            threads_per_core: Some(machine.threads_per_core),
            last_cache: Some(Bytes(machine.last_cache)),
            cache_mode: Some(machine.cache_mode),
            tiers: machine.tiers.iter().enumerate().map(entry).collect(),
        }
    }

    /// Errors start with `the {what}`.
    pub(super) fn machine(self, what: &str) -> Result<Machine> {
        self.checked().map_err(|why| Error::new(format!("the {what}: {why}")))
    }

    fn checked(self) -> Result<Machine, String> {
        let (cores, threads_per_core) =
            (self.cores.unwrap_or(1), self.threads_per_core.unwrap_or(1));
        let last_cache = self.last_cache.unwrap_or_default().0;
        require((1..=MOST_CORES).contains(&cores), "`cores` must be from 1 to 65536")?;
        require((1..=64).contains(&threads_per_core), "`threads_per_core` must be from 1 to 64")?;
        require(last_cache <= MOST_BYTES, "`last_cache` must be at most 1PiB")?;
        let count = self.tiers.len();
        require(
            (1..=MOST_TIERS).contains(&count),
            format!("`tiers` has {count} entries; list from 1 to {MOST_TIERS}"),
        )?;

        let (mut tiers, mut marked) = (Vec::<Tier>::new(), None);
        for (index, entry) in self.tiers.into_iter().enumerate() {
            let place = format!("entry {} of `tiers` (`{}`)", index + 1, brief(&entry.name));
            let here = |why| format!("{place}: {why}");
            let second = entry.ordinary && marked.replace(index).is_some();
            require(!second, "an earlier tier is `ordinary` too; mark only one").map_err(here)?;
            let tier = entry.checked().map_err(here)?;
            let new = tiers.iter().all(|earlier| earlier.name != tier.name);
            require(new, "an earlier tier has the same name; rename one").map_err(here)?;
            tiers.push(tier);
        }
        let local = || (0..count).filter(|&index| tiers[index].name != REMOTE);
        let ordinary = marked
            .or_else(|| local().find(|&index| tiers[index].name == "dram"))
            .or_else(|| local().max_by_key(|&index| tiers[index].capacity))
            .filter(|&index| tiers[index].name != REMOTE)
            .ok_or("`remote` cannot be the ordinary tier; mark another as `ordinary`")?;
        each_node_once(&tiers, ordinary)?;

        let (cache_mode, present) = (self.cache_mode.unwrap_or(false), Vec::new());
        let mut machine =
            Machine { tiers, cores, threads_per_core, last_cache, cache_mode, ordinary, present };
        machine.sort();
        Ok(machine)
    }
}

fn each_node_once(tiers: &[Tier], ordinary: usize) -> Result<(), String> {
    for (index, a) in tiers.iter().enumerate() {
        for b in &tiers[index + 1..] {
            let names = [a.name.as_str(), &b.name];
            let may_share = names.contains(&REMOTE) && names.contains(&&*tiers[ordinary].name);
            if let Some(node) =
                b.nodes.iter().find(|node| !may_share && a.nodes.binary_search(node).is_ok())
            {
                let [a, b] = names;
                return Err(format!("node {node} is in both `{a}` and `{b}`; keep it in one"));
            }
        }
    }
    Ok(())
}

impl Entry {
    fn checked(mut self) -> Result<Tier, String> {
        let name = self.name.trim().to_lowercase();
        let plain = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        require(
            plain && (1..=32).contains(&name.chars().count()),
            "a name is 1 to 32 letters, digits, dots, hyphens or underscores",
        )?;
        require(
            !ALIASES.contains(&&*name) && name != "cache",
            "`fast`, `ordinary`, `slow` and `cache` are reserved; use a name such as `hbm`",
        )?;
        let (capacity, cache) = (self.capacity.0, self.cache.unwrap_or_default().0);
        require((1..=MOST_BYTES).contains(&capacity), "`capacity` must be from 1 byte to 1PiB")?;
        require(cache <= MOST_BYTES, "`cache` must be at most 1PiB")?;
        let (bandwidth, latency) = (self.bandwidth.map(|it| it.0), self.latency.map(|it| it.0));
        require(
            bandwidth.is_none_or(|rate| (1e6..=1e15).contains(&rate)),
            "`bandwidth` must be from 1MB/s to 1PB/s; give its unit, as in \"77GB/s\"",
        )?;
        require(
            latency.is_none_or(|time| (1e-10..=1.0).contains(&time)),
            "`latency` must be from 0.1ns to 1s; give its unit, as in \"130ns\"",
        )?;
        self.nodes.sort_unstable();
        self.nodes.dedup();
        self.cores.sort_unstable();
        self.cores.dedup();
        let Self { nodes, cores, .. } = self;
        require(nodes.last() < Some(&MOST_NODES), "`nodes` must be from 0 to 1023")?;
        require(cores.last() < Some(&(MOST_CORES as usize)), "`cores` must be from 0 to 65535")?;
        Ok(Tier { name, capacity, bandwidth, latency, nodes, cores, cache })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("../../tests/fixtures/machine-v1.json");

    fn with(tiers: &str) -> Result<Machine> {
        Machine::parse(&format!(r#"{{"version": 1, "tiers": [{tiers}]}}"#))
    }

    #[test]
    fn the_sample_of_version_1_is_read() {
        let machine = Machine::parse(SAMPLE).unwrap();
        let figures = |tier: &Tier| (tier.capacity, tier.bandwidth, tier.latency);
        assert_eq!(figures(&machine.tiers[0]), (16 << 30, Some(330e9), Some(154e-9)));
        assert_eq!(figures(&machine.tiers[1]), (96 << 30, Some(77e9), Some(130e-9)));
        assert_eq!((machine.cores, machine.threads_per_core), (64, 4));
        assert_eq!((machine.last_cache, machine.cache_mode), (32 << 20, true));
        let found = ["HBM", "fast", "dram", "Ordinary", "slow"].map(|name| machine.tier(name));
        assert_eq!(found, [0, 0, 1, 1, 1].map(Ok));
        let error = machine.tier("hmb").unwrap_err().to_string();
        assert!(error.contains("`hmb`; did you mean `hbm`?"), "{error}");
    }

    #[cfg(not(miri))]
    #[test]
    fn a_machine_survives_saving_and_a_windows_editor() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("machine.json");
        for machine in [Machine::parse(SAMPLE).unwrap(), Machine::detect()] {
            machine.save(&path).unwrap();
            let saved = std::fs::read_to_string(&path).unwrap();
            let text = format!("\u{feff}{}", saved.replace('\n', "\r\n").to_uppercase());
            let text = text.replace("TRUE", "true").replace("FALSE", "false");
            let wide = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
            std::fs::write(&path, wide).unwrap();
            let loaded = Machine::load(&path).unwrap();
            loaded.save(&path).unwrap();
            assert_eq!(std::fs::read_to_string(&path).unwrap(), saved);
            assert_eq!(loaded.ordinary(), machine.ordinary());
        }
    }

    #[test]
    fn tiers_are_sorted_and_the_ordinary_one_follows() {
        let machine = with(
            r#"{"name": "remote", "capacity": 9, "bandwidth": "81GB/s", "nodes": [0, 1]},
               {"name": "DDR", "capacity": 8, "bandwidth": "80GB/s", "nodes": [1, 0]},
               {"name": "hbm", "capacity": 1, "bandwidth": "400GB/s"},
               {"name": "nvm", "capacity": 2}"#,
        );
        let machine = machine.unwrap();
        let names = Vec::from_iter(machine.tiers.iter().map(|tier| &*tier.name));
        assert_eq!((names, machine.ordinary()), (vec!["hbm", "ddr", "remote", "nvm"], 1));
    }

    #[test]
    fn a_node_that_this_computer_lacks_is_named() {
        let machine = with(r#"{"name": "cxl", "capacity": 1, "nodes": [1023]}"#).unwrap();
        let error = machine.is_reachable().unwrap_err().to_string();
        assert!(error.contains("`cxl` on NUMA node 1023"), "{error}");
        assert_eq!(Machine::detect().is_reachable(), Ok(()));
    }

    #[test]
    fn mistakes_are_named() {
        let one = |more: &str| format!(r#"{{"name": "a", "capacity": 1{more}}}"#);
        let two = |more: &str| format!(r#"{}, {{"name": "b", "capacity": 1{more}}}"#, one(more));
        for (tiers, expected) in [
            (String::new(), "has 0 entries"),
            (vec![one(""); 65].join(","), "has 65 entries; list from 1 to 64"),
            (two("").replace('b', "A"), "entry 2 of `tiers` (`A`): an earlier tier has the same"),
            (r#"{"name": "Cache", "capacity": 1}"#.into(), "reserved"),
            (r#"{"name": "fast", "capacity": 1}"#.into(), "reserved"),
            (r#"{"name": "", "capacity": 1}"#.into(), "1 to 32 letters"),
            (r#"{"name": "remote", "capacity": 1}"#.into(), "cannot be the ordinary tier"),
            (one("").replace('1', "0"), "`capacity` must be"),
            (one("").replace('1', "\"2PiB\""), "`capacity` must be"),
            (one("").replace('1', "-1"), "`capacity` in entry 1 of `tiers` (`a`): it is negative"),
            (one(r#", "bandwidth": 77"#), "`bandwidth` must be"),
            (one(r#", "latency": 1.3e-7"#), "`latency` must be"),
            (one(r#", "latancy": 130"#), "did you mean `latency`?"),
            (one(r#", "nodes": [1024]"#), "`nodes` must be"),
            (two(r#", "nodes": [3]"#), "node 3 is in both `a` and `b`"),
            (two(r#", "ordinary": true"#), "mark only one"),
        ] {
            let error = with(&tiers).unwrap_err().to_string();
            assert!(error.starts_with("the machine file: ") && error.contains(expected), "{error}");
        }
        let error = Machine::parse(&SAMPLE.replace(": 64", ": 0")).unwrap_err().to_string();
        assert!(error.contains("`cores` must be"), "{error}");
    }
}
