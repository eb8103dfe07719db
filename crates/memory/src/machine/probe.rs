//! Measuring the tiers.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::hint::black_box;
use std::io;
use std::time::{Duration, Instant};

use imbrex_team::{Guild, Layout, Spread, Team, Wish, lead};

use super::Machine;
use crate::pages::{LEAST_PLACED, Pages, Policy, current_cpu};
use crate::{Error, Result};

/// The `usize`s from one link of the chase to the next: two cache lines, as some CPUs fetch pairs.
const LINK: usize = 128 / size_of::<usize>();

#[derive(Clone, Copy)]
pub(super) struct Effort {
    bytes: u64,
    /// For each of the two measurements of a tier.
    time: Duration,
}

impl Effort {
    pub(super) fn for_cache(last_cache: u64) -> Self {
        let bytes = last_cache.saturating_mul(8).clamp(256 << 20, 1 << 30);
        Self { bytes, time: Duration::from_millis(300) }
    }
}

pub(super) fn measure(machine: &mut Machine, effort: Effort) -> Result<()> {
    machine.is_reachable()?;
    let failed = |why: &dyn Display| Error::new(format!("memory cannot be probed: {why}"));
    let cpus = imbrex_team::Machine::detect();
    let allowed = cpus.allowed();
    let usable = cpus.online().iter().filter(|cpu| allowed.contains(&cpu.id));
    let cores = usable.map(|cpu| cpu.core).collect::<BTreeSet<_>>().len();
    let cores = cpus.quota().map_or(cores, |quota| cores.min(quota as usize)).max(1);
    let wish = Wish { workers: Some(1), spread: Spread::Fixed(cores), reserved: 0 };
    let layout = Layout::plan(&cpus, &[allowed], 0, wish).map_err(|why| failed(&why))?;
    let guild = Guild::new(&layout, vec![Default::default()], None);
    let each = |team: Team| {
        let run = |tier| Probe { machine, tier, effort }.run(&team);
        (0..machine.tiers.len()).map(run).collect::<io::Result<Vec<_>>>()
    };
    let found = lead(&guild, 0, || (), each).map_err(|why| failed(&why))?;
    for (tier, figures) in machine.tiers.iter_mut().zip(found.map_err(|why| failed(&why))?) {
        if let Some((bandwidth, latency)) = figures {
            (tier.bandwidth, tier.latency) = (Some(bandwidth), Some(latency));
        }
    }
    machine.sort();
    Ok(())
}

struct Probe<'a> {
    machine: &'a Machine,
    tier: usize,
    effort: Effort,
}

impl Probe<'_> {
    /// Bandwidth and latency, or `None` if memory cannot be put in the tier.
    fn run(&self, team: &Team) -> io::Result<Option<(f64, f64)>> {
        let tier = &self.machine.tiers[self.tier];
        // A system without NUMA has one tier, which is real though it has no nodes.
        let sole = self.machine.tiers.len() == 1 && tier.bandwidth.is_none();
        if tier.nodes.is_empty() && !sole {
            return Ok(None);
        }
        let bytes = self.effort.bytes.min(tier.capacity / 4) as usize;
        let Some(bandwidth) = self.triad(team, bytes)? else { return Ok(None) };
        Ok(self.chase(bytes)?.map(|latency| (bandwidth, latency)))
    }

    /// Pages in the tier, near the calling thread, that `fill` has touched.
    fn place(&self, bytes: usize, fill: impl FnOnce(&mut Pages)) -> io::Result<Option<Pages>> {
        let mut pages = Pages::new(bytes)?;
        let nodes = self.machine.nearest_nodes(self.tier, current_cpu());
        let ordinary = self.tier == self.machine.ordinary;
        if pages.bind(Policy::Prefer(&nodes)).is_err() && !ordinary {
            return Ok(None);
        }
        fill(&mut pages);
        // A full tier spills, and the figures would then be another's.
        let tier = self.machine.usable_nodes(self.tier, current_cpu());
        let found = pages.nodes().unwrap_or_default();
        let astray = found.iter().filter(|(node, _)| !tier.is_empty() && !tier.contains(node));
        Ok((astray.map(|(_, bytes)| bytes).sum::<u64>() <= bytes as u64 / 10).then_some(pages))
    }

    /// The best rate of `a = b + 3 c`, counting 24 bytes for each element as STREAM does.
    fn triad(&self, team: &Team, bytes: usize) -> io::Result<Option<f64>> {
        let len = (bytes / team.size() / 24).max(LEAST_PLACED / 8);
        // Each member gets the same part in every loop.
        let mut parts: Vec<_> = (0..team.size()).map(|_| Ok(None)).collect();
        team.for_rows(&mut parts, 1, |_, parts| {
            parts.fill_with(|| self.place(24 * len, |pages| pages.items_mut().fill(1.0_f64)));
        });
        let Some(mut parts) = parts.into_iter().collect::<io::Result<Option<Vec<_>>>>()? else {
            return Ok(None);
        };
        let best = self.best_time(|| {
            team.for_rows(&mut parts, 1, |_, parts| {
                for part in parts {
                    let (a, rest) = part.items_mut::<f64>().split_at_mut(len);
                    let (b, c) = rest.split_at(len);
                    a.iter_mut().zip(b).zip(c).for_each(|((a, b), c)| *a = b + 3.0 * c);
                    black_box(a);
                }
            });
        });
        Ok(Some((24 * len * parts.len()) as f64 / best))
    }

    /// The time of a load whose address comes from the one before. It includes misses in the TLB.
    fn chase(&self, bytes: usize) -> io::Result<Option<f64>> {
        const STEPS: usize = 1 << 16;
        let bytes = 1 << bytes.max(LEAST_PLACED).ilog2();
        let Some(pages) = self.place(bytes, |pages| link(pages.items_mut()))? else {
            return Ok(None);
        };
        let (links, mut at) = (pages.items::<usize>(), 0);
        let best = self.best_time(|| at = black_box((0..STEPS).fold(at, |at, _| links[at])));
        Ok(Some(best / STEPS as f64))
    }

    /// The least seconds that `pass` takes, in at least two tries.
    fn best_time(&self, mut pass: impl FnMut()) -> f64 {
        let (start, mut best, mut tries) = (Instant::now(), Duration::MAX, 0);
        while tries < 2 || start.elapsed() < self.effort.time {
            let begun = Instant::now();
            pass();
            (best, tries) = (best.min(begun.elapsed()), tries + 1);
        }
        best.as_secs_f64().max(1e-9)
    }
}

/// Joins a power of two of links in one cycle, in an order that has no stride to prefetch.
fn link(words: &mut [usize]) {
    let count = words.len() / LINK;
    for (index, link) in words.chunks_mut(LINK).enumerate() {
        // With a multiplier of 4k + 1 and an odd increment, the period is full (Hull and Dobell).
        link[0] = (index.wrapping_mul(0x9e37_79b5).wrapping_add(12_345) & (count - 1)) * LINK;
    }
}

#[cfg(all(test, not(miri)))]
mod tests {
    use super::*;
    use crate::machine::Tier;

    #[test]
    fn the_chase_visits_every_link() {
        let mut words = vec![0; 1024 * LINK];
        link(&mut words);
        let visits = std::iter::successors(Some(0), |&at| Some(words[at])).take(1024);
        assert_eq!(visits.collect::<BTreeSet<_>>().len(), 1024);
    }

    #[test]
    fn real_tiers_get_figures_and_described_ones_keep_theirs() {
        let effort = Effort { bytes: 1 << 18, time: Duration::ZERO };
        let mut machine = Machine::detect();
        let real =
            Tier { bandwidth: None, latency: None, ..machine.tiers[machine.ordinary].clone() };
        let described = Tier { name: "paper".into(), nodes: Vec::new(), ..real.clone() };
        let others = if real.nodes.is_empty() { Vec::new() } else { vec![described] };
        (machine.tiers, machine.ordinary) = ([vec![real], others.clone()].concat(), 0);
        measure(&mut machine, effort).unwrap();
        for figure in [machine.tiers[0].bandwidth, machine.tiers[0].latency] {
            assert!(figure.is_some_and(|figure| figure > 0.0 && figure.is_finite()));
        }
        assert_eq!(machine.tiers[1..], others);

        machine.tiers[0].nodes = vec![1023];
        assert!(measure(&mut machine, effort).unwrap_err().to_string().contains("node 1023"));
    }
}
