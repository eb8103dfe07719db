//! The `IMBREX_*` settings.

use crate::balancing::Balancing;
use crate::memory::Memory;
use crate::network::{NODE_MAP, TOPOLOGY, Wiring};
use crate::offload::{Devices, Offloading, Placement};
use crate::sim::Faults;
use crate::{Error, Policy, Result};
use imbrex_core::hint::suggest;
use imbrex_core::units;
use imbrex_net::LinkSpec;
use imbrex_team::Spread;
use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// The most simulated ranks.
const MOST_RANKS: u64 = 1 << 16;
const MOST_THREADS: u64 = 4096;
const MOST_COMM_THREADS: u64 = 64;
/// Tasks and messages are numbered in 32 bits.
const MOST_RECORDS: u64 = 1 << 31;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) ranks: u32,
    pub(crate) workers: Option<usize>,
    pub(crate) spread: Spread,
    pub(crate) comm_threads: usize,
    pub(crate) link: Option<LinkSpec>,
    pub(crate) wiring: Wiring,
    pub(crate) policy: Policy,
    pub(crate) balancing: Balancing,
    pub(crate) shared_memory: bool,
    pub(crate) mailbox_limit: u64,
    pub(crate) trace: Option<PathBuf>,
    pub(crate) trace_limit: usize,
    pub(crate) seed: Option<u64>,
    pub(crate) seed_is_from_environment: bool,
    pub(crate) faults: Faults,
    pub(crate) offloading: Offloading,
    pub(crate) memory_files: MemoryFiles,
    pub(crate) memory: Memory,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct MemoryFiles {
    pub(crate) machine: Option<PathBuf>,
    pub(crate) plan: Option<PathBuf>,
    pub(crate) profile: Option<PathBuf>,
}

impl MemoryFiles {
    /// Whether the ranks must say at the end what arrays they had.
    pub(crate) fn need_reports(&self) -> bool {
        self.plan.is_some() || self.profile.is_some()
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            ranks: 1,
            workers: None,
            spread: Spread::Fixed(1),
            comm_threads: 0,
            link: None,
            wiring: Wiring::default(),
            policy: Policy::ALL,
            balancing: Balancing::default(),
            shared_memory: true,
            mailbox_limit: 1 << 25,
            trace: None,
            trace_limit: 1_000_000,
            seed: None,
            seed_is_from_environment: false,
            faults: Faults::default(),
            offloading: Offloading::default(),
            memory_files: MemoryFiles::default(),
            memory: Memory::default(),
        }
    }
}

type Setter = fn(&mut Settings, &str) -> Result<(), String>;
type PathSetter = fn(&mut Settings, Option<PathBuf>);

pub(crate) const BALANCE: &str = "IMBREX_BALANCE";
pub(crate) const TRACE: &str = "IMBREX_TRACE";
pub(crate) const KERNEL_CACHE: &str = "IMBREX_KERNEL_CACHE";
pub(crate) const MEMORY_MACHINE: &str = "IMBREX_MEMORY_MACHINE";
pub(crate) const MEMORY_PLAN: &str = "IMBREX_MEMORY_PLAN";
pub(crate) const MEMORY_PROFILE: &str = "IMBREX_MEMORY_PROFILE";

const SETTINGS: &[(&str, Setter)] = &[
    ("IMBREX_RANKS", |s, text| count(text, MOST_RANKS).map(|n| s.ranks = n as u32)),
    ("IMBREX_WORKERS", |s, text| count(text, MOST_THREADS).map(|n| s.workers = Some(n as usize))),
    ("IMBREX_SPREAD", |s, text| spread(text).map(|spread| s.spread = spread)),
    ("IMBREX_COMM_THREADS", |s, text| {
        number(text, 0..=MOST_COMM_THREADS).map(|n| s.comm_threads = n as usize)
    }),
    ("IMBREX_LINK", |s, text| link(text).map(|link| s.link = link)),
    (TOPOLOGY, |s, text| s.wiring.set_topology(text)),
    (NODE_MAP, |s, text| s.wiring.set_map(text)),
    ("IMBREX_POLICY", |s, text| text.parse().map(|policy| s.policy = policy)),
    (BALANCE, |s, text| text.parse().map(|balancing| s.balancing = balancing)),
    ("IMBREX_SHARED_MEMORY", |s, text| switch(text).map(|on| s.shared_memory = on)),
    ("IMBREX_MAILBOX_LIMIT", |s, text| count(text, u64::MAX).map(|n| s.mailbox_limit = n)),
    ("IMBREX_SIM_SEED", |s, text| {
        let is_none = text.eq_ignore_ascii_case("none");
        (!is_none).then(|| number(text, 0..=u64::MAX)).transpose().map(|seed| s.seed = seed)
    }),
    ("IMBREX_SIM_FAULTS", |s, text| text.parse().map(|faults| s.faults = faults)),
    ("IMBREX_TRACE_LIMIT", |s, text| count(text, MOST_RECORDS).map(|n| s.trace_limit = n as usize)),
    ("IMBREX_OFFLOAD", |s, text| Placement::read(text).map(|how| s.offloading.placement = how)),
    ("IMBREX_DEVICES", |s, text| Devices::read(text).map(|which| s.offloading.devices = which)),
    ("IMBREX_DEVICE_MEMORY", |s, text| size(text).map(|bytes| s.offloading.memory = Some(bytes))),
];

/// The settings whose value is a path, which need not be text, or else `none`.
const PATHS: &[(&str, PathSetter)] = &[
    (TRACE, |s, path| s.trace = path),
    (KERNEL_CACHE, |s, path| s.offloading.cache = Some(path)),
    (MEMORY_MACHINE, |s, path| s.memory_files.machine = path),
    (MEMORY_PLAN, |s, path| s.memory_files.plan = path),
    (MEMORY_PROFILE, |s, path| s.memory_files.profile = path),
];

impl Settings {
    /// The most in-process ranks that each have a thread of their own.
    pub(crate) const MOST_THREADED_RANKS: u32 = 1024;

    /// Applies to `settings` what the builder was given, and then the environment. An empty value
    /// is no value.
    pub(crate) fn resolve(
        mut settings: Self,
        given: &[(&'static str, OsString)],
        environment: impl Iterator<Item = (OsString, OsString)>,
    ) -> Result<Self> {
        let mut environment: Vec<_> = environment
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value))
            .filter(|(name, _)| name.to_ascii_uppercase().starts_with("IMBREX_"))
            .filter(|(_, value)| !value.to_string_lossy().trim().is_empty())
            .collect();
        environment.sort();

        for (name, value) in given {
            let (method, shown) =
                (name.trim_start_matches("IMBREX_").to_lowercase(), value.display());
            settings
                .set(name, value)
                .map_err(|why| Error::usage(format!("`{method}({shown})`: {why}")))?;
        }
        for (name, value) in &environment {
            settings
                .set(name, value)
                .map_err(|why| Error::usage(format!("{name}={}: {why}", value.display())))?;
        }
        settings.seed_is_from_environment =
            environment.iter().any(|(name, _)| name == "IMBREX_SIM_SEED");
        settings.check().map(|()| settings).map_err(Error::usage)
    }

    /// Checks the settings against each other.
    fn check(&self) -> Result<(), String> {
        let (ranks, most) = (self.ranks, Self::MOST_THREADED_RANKS);
        match self.seed {
            None if ranks > most => Err(format!(
                "IMBREX_RANKS={ranks}: one process runs from 1 to {most} ranks; set IMBREX_SIM_SEED \
                 to simulate more"
            )),
            None if self.faults != Faults::default() => {
                Err("IMBREX_SIM_FAULTS needs the simulator; set IMBREX_SIM_SEED too".into())
            }
            _ => Ok(()),
        }
    }

    fn set(&mut self, name: &str, value: &OsStr) -> Result<(), String> {
        if let Some((_, set)) = PATHS.iter().find(|(known, _)| *known == name) {
            let path = value.to_str().map_or(value, |text| text.trim().as_ref());
            let is_off = ["", "none", "off"].iter().any(|word| path.eq_ignore_ascii_case(word));
            set(self, (!is_off).then(|| path.into()));
            return Ok(());
        }
        match SETTINGS.iter().find(|(known, _)| *known == name) {
            Some((_, set)) => set(self, value.to_string_lossy().trim()),
            None => {
                let names = SETTINGS.iter().map(|(name, _)| *name);
                let names: Vec<_> = names.chain(PATHS.iter().map(|(name, _)| *name)).collect();
                Err(format!("there is no such setting{}", suggest(name, &names)))
            }
        }
    }

    /// Puts the job's ranks on the topology, if there is one.
    pub(crate) fn place(&mut self, ranks: u32) -> Result<()> {
        self.wiring.place(ranks, self.link.as_ref())
    }

    /// Ends a job that was all in this process.
    pub(crate) fn conclude_alone(&self) -> Result<()> {
        if !self.memory_files.need_reports() {
            return Ok(());
        }
        self.memory.conclude(&self.memory_files, std::iter::once(self.memory.report(0)))
    }

    /// Whether every link of a topology is modelled.
    pub(crate) fn is_routed(&self) -> bool {
        self.link.is_some() && self.wiring.network.is_some()
    }

    pub(crate) fn spread_text(&self) -> String {
        match self.spread {
            Spread::Fixed(cores) => cores.to_string(),
            Spread::Auto => "auto".into(),
        }
    }
}

fn count(text: &str, most: u64) -> Result<u64, String> {
    number(text, 1..=most)
}

fn number(text: &str, range: RangeInclusive<u64>) -> Result<u64, String> {
    text.parse().ok().filter(|n| range.contains(n)).ok_or_else(|| {
        let (least, most) = range.into_inner();
        let nearest = text.parse::<f64>().map_or(1, |n| (n.round() as u64).clamp(least, most));
        let range = match most {
            u64::MAX => format!("of {least} or more"),
            _ => format!("from {least} to {most}"),
        };
        format!("give a whole number {range}, such as {nearest}")
    })
}

fn spread(text: &str) -> Result<Spread, String> {
    if text.eq_ignore_ascii_case("auto") {
        return Ok(Spread::Auto);
    }
    let cores = count(text, MOST_THREADS).map_err(|why| format!("{why}, or `auto`"))?;
    Ok(Spread::Fixed(cores as usize))
}

fn switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "true" | "yes" | "1" => Ok(true),
        "off" | "false" | "no" | "0" => Ok(false),
        _ => Err(format!("this is not a switch's value{}", suggest(text, &["on", "off"]))),
    }
}

fn size(text: &str) -> Result<u64, String> {
    const UNITS: [&str; 9] = ["B", "kB", "MB", "GB", "TB", "KiB", "MiB", "GiB", "TiB"];
    let (number, unit) = units::split(text);
    let Some(scale) = units::bytes_in(unit) else {
        return Err(format!("`{unit}` is not a unit{}", suggest(unit, &UNITS)));
    };
    let bytes = number.filter(|number| number.is_finite()).map(|number| (number * scale) as u64);
    bytes.filter(|&bytes| bytes >= 4096).ok_or("give 4KiB or more, such as 512MiB".into())
}

fn link(text: &str) -> Result<Option<LinkSpec>, String> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(None);
    }
    text.parse().map(Some).map_err(|error: imbrex_net::NetError| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(given: &[(&'static str, OsString)], name: &str, value: &str) -> Result<Settings> {
        Settings::resolve(Settings::default(), given, [(name.into(), value.into())].into_iter())
    }

    #[test]
    fn the_environment_wins_unless_it_is_empty() {
        let given = [("IMBREX_RANKS", "3".into())];
        assert_eq!(resolve(&given, "IMBREX_RANKS", " 5\r").unwrap().ranks, 5);
        assert_eq!(resolve(&given, "IMBREX_RANKS", "").unwrap().ranks, 3);
    }

    #[test]
    fn shares_and_sizes_are_read_as_people_write_them() {
        let read = |name, value| resolve(&[], name, value).unwrap().offloading;
        assert_eq!(read("IMBREX_OFFLOAD", "12,5 %\r").placement, Placement::Share(0.125));
        assert_eq!(read("IMBREX_OFFLOAD", "Device").placement, Placement::Device);
        assert_eq!(read("IMBREX_DEVICES", "2, 0").devices, Devices::Listed(vec![2, 0]));
        assert_eq!(read("IMBREX_DEVICE_MEMORY", "1.5 gib").memory, Some(3 << 29));
        assert_eq!(read("IMBREX_DEVICE_MEMORY", "2MB").memory, Some(2_000_000));
    }

    #[test]
    fn a_mistake_is_named_with_the_nearest_right_choice() {
        for (name, value, advice) in [
            ("IMBREX_WORKER", "2", "did you mean IMBREX_WORKERS?"),
            ("imbrex_ranks", "2", "did you mean IMBREX_RANKS?"),
            ("IMBREX_POLICY", "remote_first", "did you mean remote-first?"),
            ("IMBREX_POLICY", "none,remote-first", "stands alone"),
            ("IMBREX_RANKS", "0", "such as 1"),
            ("IMBREX_SPREAD", "2.2", "such as 2"),
            ("IMBREX_SPREAD", "atuo", "or `auto`"),
            ("IMBREX_COMM_THREADS", "-1", "from 0 to 64, such as 0"),
            ("IMBREX_POLICY", "stagger,agregate", "did you mean aggregate?"),
            ("IMBREX_BALANCE", "refind", "did you mean refine?"),
            ("IMBREX_LINK", "latancy=5us", "latency"),
            ("IMBREX_OFFLOAD", "gready", "did you mean greedy?"),
            ("IMBREX_OFFLOAD", "GPU", "did you mean device?"),
            ("IMBREX_OFFLOAD", "0.3", "such as 30%"),
            ("IMBREX_OFFLOAD", "130%", "from 0% to 100%"),
            ("IMBREX_OFFLOAD", "nan%", "from 0% to 100%"),
            ("IMBREX_DEVICES", "tset", "did you mean test?"),
            ("IMBREX_DEVICES", "1,1", "twice"),
            ("IMBREX_DEVICE_MEMORY", "512", "such as 512MiB"),
            ("IMBREX_DEVICE_MEMORY", "2GiBs", "did you mean GiB?"),
            ("IMBREX_KERNEL_CASH", "x", "did you mean IMBREX_KERNEL_CACHE?"),
        ] {
            let error = resolve(&[], name, value).unwrap_err();
            let text = error.to_string();
            assert!(error.is_usage() && text.contains(name) && text.contains(advice), "{text}");
        }
    }

    #[test]
    #[cfg(not(miri))]
    fn fuzz_settings() {
        let samples = [
            "RANKS=4\nWORKERS=2\nSPREAD=auto\nCOMM_THREADS=1\nSHARED_MEMORY=off\nTRACE_LIMIT=9",
            "LINK=latency=5us,ranks-per-node=2\nTOPOLOGY=mesh:3\nNODE_MAP=block:2",
            "POLICY=remote-first,stagger\nBALANCE=refine\nMAILBOX_LIMIT=100",
            "SIM_SEED=7\nSIM_FAULTS=slow-rank=2,stalled-link=0-1",
            "OFFLOAD=12,5 %\nDEVICES=2, 0\nDEVICE_MEMORY=1.5GiB",
        ];
        imbrex_fuzz::fuzz("settings", &samples, 1000, |bytes, _| {
            let text = String::from_utf8_lossy(bytes);
            let pairs = text.lines().filter_map(|line| line.split_once('='));
            let pairs = pairs.map(|(name, value)| (format!("IMBREX_{name}").into(), value.into()));
            let settings = Settings::resolve(Settings::default(), &[], pairs);
            let placed = settings.and_then(|mut settings| settings.place(4));
            placed.inspect_err(|error| assert!(error.is_usage(), "{error}")).is_ok()
        });
    }
}
