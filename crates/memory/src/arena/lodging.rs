//! One array's pages, and its account with the tiers.

use super::Arena;
use super::ledger::Stretch;
use crate::pages::{self, LEAST_PLACED, Pages, Policy};
use crate::{Error, Placement, Result};
use std::ops::Range;
use std::sync::Arc;

/// Which tiers hold an array.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The name of each tier that it is counted against, with its bytes there, fastest first.
    pub tiers: Vec<(String, u64)>,
    /// The bytes that are not where they were wanted, because there was no room. Those that the
    /// kernel turned away are still counted in `tiers`.
    pub spilled: u64,
    /// Whether the kernel took the placement. It has not if binding is forbidden, if a tier is only
    /// described by a machine file, or if the array is under 4 KiB or may be anywhere.
    pub is_bound: bool,
}

pub(crate) struct Lodging {
    arena: Arc<Arena>,
    pub(crate) name: String,
    placement: Placement,
    stretches: Vec<Stretch>,
    is_bound: bool,
    /// The bytes that the kernel put elsewhere than it was asked to.
    strayed: u64,
}

struct Part {
    bytes: Range<usize>,
    nodes: Vec<u32>,
    is_spill: bool,
}

impl Lodging {
    /// Finds room for `bytes`, has `fill` touch them, and checks where they went.
    pub(crate) fn new(
        arena: Arc<Arena>,
        name: &str,
        placement: Placement,
        bytes: usize,
        fill: impl FnOnce(&mut Pages),
    ) -> Result<(Self, Pages)> {
        let (name, stretches) = (name.into(), Vec::new());
        let mut lodging = Self { arena, name, placement, stretches, is_bound: false, strayed: 0 };
        lodging.book(bytes as u64)?;
        let mut pages = Pages::new(bytes).map_err(|cause| {
            lodging.error(format!("cannot allocate {bytes} bytes: {cause}; make it smaller"))
        })?;
        let parts = lodging.parts();
        lodging.bind(&pages, &parts)?;
        fill(&mut pages);
        lodging.verify(&pages, &parts).map(|()| (lodging, pages))
    }

    /// The same for new pages, which may take this one's room. On an error nothing has changed.
    ///
    /// The kernel's own way to move pages leaves alone those that are on any of the nodes asked
    /// for, and so cannot interleave them.
    pub(crate) fn change(
        &mut self,
        placement: Placement,
        bytes: usize,
        fill: impl FnOnce(&mut Pages),
    ) -> Result<Pages> {
        let own = std::mem::take(&mut self.stretches);
        self.arena.books().ledger.refund(&own);
        let (lodging, pages) = Self::new(self.arena.clone(), &self.name, placement, bytes, fill)
            .inspect_err(|_| {
                self.arena.books().ledger.charge(&own);
                self.stretches = own;
            })?;
        *self = lodging;
        Ok(pages)
    }

    pub(crate) fn placement(&self) -> &Placement {
        &self.placement
    }

    fn error(&self, why: impl std::fmt::Display) -> Error {
        Error::new(format!("the array `{}`: {why}", self.name))
    }

    fn is_strict(&self) -> bool {
        matches!(self.placement, Placement::Strict(_))
    }

    fn book(&mut self, bytes: u64) -> Result<()> {
        let machine = self.arena.machine();
        let mut wanted = self.arena.tiers_of(&self.placement).map_err(|why| self.error(why))?;
        if let Placement::Interleave(_) = self.placement {
            // The kernel deals pages to nodes, and not to tiers.
            let each = |at| vec![at; machine.usable_nodes(at, pages::current_cpu()).len().max(1)];
            wanted = wanted.into_iter().flat_map(each).collect();
        }
        let ledger = &mut self.arena.books().ledger;
        let (all, room) = (ledger.whole(), ledger.room(wanted[0]));
        if bytes > all {
            let why = format!("{bytes} bytes is more than all tiers hold, {all}; use more nodes");
            return Err(self.error(why));
        }
        if self.is_strict() && bytes > room {
            return Err(self.error(format!(
                "it needs {bytes} bytes in `{}`, where this process has {room} left; free some, or \
                 only prefer that tier",
                machine.tiers[wanted[0]].name
            )));
        }
        self.stretches = match self.placement {
            Placement::Anywhere => vec![Stretch { bytes, tiers: wanted, is_spill: false }],
            _ => ledger.divide(bytes, &wanted),
        };
        ledger.charge(&self.stretches);
        Ok(())
    }

    /// The stretches that the kernel is asked to place.
    fn parts(&self) -> Vec<Part> {
        let (machine, cpu, mut at) = (self.arena.machine(), pages::current_cpu(), 0);
        let part = |stretch: &Stretch| {
            let bytes = at..at + stretch.bytes as usize;
            at = bytes.end;
            let mut tiers = stretch.tiers.clone();
            tiers.dedup();
            let nodes = tiers.into_iter().flat_map(|tier| machine.usable_nodes(tier, cpu));
            Part { bytes, nodes: nodes.collect(), is_spill: stretch.is_spill }
        };
        let is_real = |part: &Part| !part.nodes.is_empty() && self.placement != Placement::Anywhere;
        self.stretches.iter().map(part).filter(is_real).collect()
    }

    fn bind(&mut self, pages: &Pages, parts: &[Part]) -> Result<()> {
        let bind = |Part { bytes, nodes, is_spill }: &Part| match self.placement {
            Placement::Interleave(_) if !is_spill => {
                pages.bind_part(bytes.clone(), Policy::Interleave(nodes))
            }
            _ => pages.bind_part(bytes.clone(), Policy::Prefer(nodes)),
        };
        if let Err(cause) = parts.iter().try_for_each(bind) {
            return self.go_unbound(&cause);
        }
        let tiers = &self.arena.machine().tiers;
        let mut used = self.stretches.iter().flat_map(|stretch| &stretch.tiers);
        self.is_bound = pages.len() >= LEAST_PLACED
            && !parts.is_empty()
            && used.all(|&at| !tiers[at].nodes.is_empty());
        Ok(())
    }

    fn go_unbound(&mut self, cause: &std::io::Error) -> Result<()> {
        self.is_bound = false;
        let fix = "in a container, allow it with `--cap-add SYS_NICE`";
        if self.is_strict() {
            return Err(self.error(format!(
                "memory cannot be bound here: {cause}; {fix}, or only prefer the tier"
            )));
        }
        self.arena.say_once("binding", || {
            format!("memory cannot be bound here, so arrays lie where they fall: {cause}; {fix}")
        });
        Ok(())
    }

    /// Other processes fill tiers too, so the kernel has the last word.
    fn verify(&mut self, pages: &Pages, parts: &[Part]) -> Result<()> {
        let parts = if self.is_bound { parts } else { &[] };
        for Part { bytes, nodes, .. } in parts.iter().filter(|part| !part.is_spill) {
            match pages.nodes_of(bytes.clone()) {
                Ok(mut found) => {
                    found.retain(|node, _| !nodes.contains(node));
                    self.strayed += found.values().sum::<u64>();
                }
                Err(cause) => self.go_unbound(&cause)?,
            }
        }
        let spilled = self.spilled();
        if spilled == 0 {
            return Ok(());
        }
        let (tiers, wanted) = (&self.arena.machine().tiers, self.arena.tiers_of(&self.placement)?);
        let wanted = Vec::from_iter(wanted.iter().map(|&at| &*tiers[at].name)).join("` or `");
        let news = format!("`{wanted}` is full, so {spilled} of its {} bytes", pages.len());
        if self.is_strict() {
            return Err(
                self.error(format!("{news} do not fit; free some, or only prefer that tier"))
            );
        }
        self.arena.say_once(&format!("spill {}", self.name), || {
            self.error(format!("{news} spilled; others of that name may too")).to_string()
        });
        Ok(())
    }

    fn spilled(&self) -> u64 {
        let spills = self.stretches.iter().filter(|stretch| stretch.is_spill);
        self.strayed + spills.map(|stretch| stretch.bytes).sum::<u64>()
    }

    pub(crate) fn location(&self) -> Location {
        let names = self.arena.machine().tiers.iter().map(|tier| (tier.name.clone(), 0));
        let mut tiers: Vec<_> = names.collect();
        self.stretches
            .iter()
            .flat_map(Stretch::shares)
            .for_each(|(at, bytes)| tiers[at].1 += bytes);
        tiers.retain(|&(_, bytes)| bytes > 0);
        Location { tiers, spilled: self.spilled(), is_bound: self.is_bound }
    }
}

impl Drop for Lodging {
    fn drop(&mut self) {
        if !self.stretches.is_empty() {
            self.arena.books().ledger.refund(&self.stretches);
        }
    }
}
