//! One array's pages, and its account with the tiers.

use super::ledger::Stretch;
use super::{Arena, Books};
use crate::pages::{self, LEAST_PLACED, Pages, Policy};
use crate::{Error, Placement, Result};
use std::sync::Arc;

/// Which tiers hold an array.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The name of each tier that it is counted against, with its bytes there, fastest first.
    pub tiers: Vec<(String, u64)>,
    /// The bytes that are not where they were wanted, because there was no room.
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
        if lodging.placement != Placement::Anywhere {
            lodging.bind(&pages)?;
        }
        fill(&mut pages);
        lodging.verify(&pages).map(|()| (lodging, pages))
    }

    /// Moves the pages. On an error they are where they were.
    pub(crate) fn change(&mut self, pages: &Pages, placement: Placement) -> Result<()> {
        let before = (std::mem::replace(&mut self.placement, placement), self.stretches.clone());
        let moved = self.book(pages.len() as u64).and_then(|()| self.bind(pages));
        moved.and_then(|()| self.verify(pages)).inspect_err(|_| {
            let mut books = self.arena.books();
            books.ledger.refund(&self.stretches);
            books.ledger.charge(&before.1);
            drop(books);
            let was_bound = std::mem::replace(&mut self.stretches, before.1) != self.stretches;
            self.placement = before.0;
            if was_bound {
                // The first error is the one to report.
                _ = self.bind(pages).and_then(|()| self.verify(pages));
            }
        })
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

    /// Trades the present stretches for those of the placement.
    fn book(&mut self, bytes: u64) -> Result<()> {
        let machine = self.arena.machine();
        let wanted = self.arena.tiers_of(&self.placement).map_err(|why| self.error(why))?;
        let all = machine.tiers.iter().fold(0u64, |all, tier| all.saturating_add(tier.capacity));
        if bytes > all {
            let why = format!("{bytes} bytes is more than all tiers hold, {all}; use more nodes");
            return Err(self.error(why));
        }
        let mut books = self.arena.books();
        let Books { ledger, .. } = &mut *books;
        ledger.refund(&self.stretches);
        let room = ledger.room(wanted[0]);
        let fits = !self.is_strict() || bytes <= room;
        if self.placement == Placement::Anywhere {
            self.stretches = vec![Stretch { bytes, tiers: wanted.clone(), is_spill: false }];
        } else if fits {
            self.stretches = ledger.divide(bytes, &wanted);
        }
        ledger.charge(&self.stretches);
        if fits {
            return Ok(());
        }
        Err(self.error(format!(
            "it needs {bytes} bytes in `{}`, where this process has {room} left; free some, or \
             only prefer that tier",
            machine.tiers[wanted[0]].name
        )))
    }

    /// The nodes to ask for. A tier that is only described lies in ordinary memory.
    fn nodes(&self, stretch: &Stretch) -> Vec<u32> {
        let machine = self.arena.machine();
        let is_spread = matches!(self.placement, Placement::Interleave(_)) && !stretch.is_spill;
        let cpu = pages::current_cpu().filter(|_| !is_spread);
        let real = |&tier: &usize| match machine.tiers[tier].nodes[..] {
            [] => machine.ordinary(),
            _ => tier,
        };
        stretch.tiers.iter().map(real).flat_map(|tier| machine.nearest_nodes(tier, cpu)).collect()
    }

    fn bind(&mut self, pages: &Pages) -> Result<()> {
        let tiers = &self.arena.machine().tiers;
        let mut used = self.stretches.iter().flat_map(|stretch| &stretch.tiers);
        self.is_bound = pages.len() >= LEAST_PLACED && used.all(|&at| !tiers[at].nodes.is_empty());
        let mut at = 0;
        let bound = self.stretches.iter().try_for_each(|stretch| {
            let (part, nodes) = (at..at + stretch.bytes as usize, self.nodes(stretch));
            at = part.end;
            match &self.placement {
                _ if nodes.is_empty() => Ok(()),
                Placement::Interleave(_) if !stretch.is_spill => {
                    pages.bind_part(part, Policy::Interleave(&nodes))
                }
                _ => pages.bind_part(part, Policy::Prefer(&nodes)),
            }
        });
        let Err(cause) = bound else { return Ok(()) };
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

    /// Other programs fill tiers too, so the kernel has the last word.
    fn verify(&mut self, pages: &Pages) -> Result<()> {
        let tiers = &self.arena.machine().tiers;
        let used = || self.stretches.iter().flat_map(|stretch| &stretch.tiers);
        let strays = |(node, _): &(u32, u64)| !used().any(|&at| tiers[at].nodes.contains(node));
        let found = self.is_bound.then(|| pages.nodes().ok()).flatten();
        self.strayed = found.into_iter().flatten().filter(strays).map(|(_, bytes)| bytes).sum();
        let spilled = self.spilled();
        if spilled == 0 || self.placement == Placement::Anywhere {
            return Ok(());
        }
        let wanted = self.arena.tiers_of(&self.placement)?;
        let wanted = Vec::from_iter(wanted.iter().map(|&at| &*tiers[at].name)).join("` or `");
        let news = format!("`{wanted}` is full, so {spilled} of its {} bytes", pages.len());
        if self.is_strict() {
            return Err(
                self.error(format!("{news} do not fit; free some, or only prefer that tier"))
            );
        }
        self.arena.say_once(&format!("spill {}", self.name), || {
            self.error(format!("{news} spilled to other memory")).to_string()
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
