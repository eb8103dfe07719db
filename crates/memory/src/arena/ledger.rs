//! How full each tier is, and which tiers take an array.

use crate::machine::Machine;

/// A stretch of an array, and the tiers that share it evenly, of which one may come several
/// times. An array's stretches are in order.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Stretch {
    pub(super) bytes: u64,
    pub(super) tiers: Vec<usize>,
    pub(super) is_spill: bool,
}

impl Stretch {
    pub(super) fn shares(&self) -> impl Iterator<Item = (usize, u64)> {
        let ways = self.tiers.len() as u64;
        (0..).zip(&self.tiers).map(move |(way, &tier)| (tier, (self.bytes + ways - 1 - way) / ways))
    }
}

pub(super) struct Ledger {
    /// This process's part of each tier.
    capacity: Vec<u64>,
    used: Vec<u64>,
    ordinary: usize,
    /// The tiers that take spills, in order.
    refuges: Vec<usize>,
    whole: u64,
}

impl Ledger {
    /// For one of `processes` that share the machine evenly.
    pub(super) fn new(machine: &Machine, processes: u64) -> Self {
        let capacity: Vec<_> = machine.tiers.iter().map(|tier| tier.capacity / processes).collect();
        let ordinary = machine.ordinary();
        let tiers = (ordinary..capacity.len()).chain((0..ordinary).rev());
        let refuges: Vec<_> = tiers.filter(|&tier| !machine.is_remote(tier)).collect();
        let sizes = refuges.iter().map(|&tier| machine.tiers[tier].capacity);
        let whole = sizes.fold(0, u64::saturating_add);
        Self { used: vec![0; capacity.len()], capacity, ordinary, refuges, whole }
    }

    /// All the machine's memory.
    pub(super) fn whole(&self) -> u64 {
        self.whole
    }

    pub(super) fn room(&self, tier: usize) -> u64 {
        self.capacity[tier].saturating_sub(self.used[tier])
    }

    /// Where `bytes` would go: over the `wanted` tiers while all have room, and then to ordinary
    /// memory, to slower tiers and to faster ones. What is left is for the system to find room for.
    pub(super) fn divide(&self, bytes: u64, wanted: &[usize]) -> Vec<Stretch> {
        let ways = |tier: &usize| wanted.iter().filter(|&other| other == tier).count() as u64;
        let least = wanted.iter().map(|tier| self.room(*tier) / ways(tier)).min().unwrap_or(0);
        let bytes_wanted = bytes.min(least.saturating_mul(wanted.len() as u64));
        let first = Stretch { bytes: bytes_wanted, tiers: wanted.into(), is_spill: false };
        let mut room: Vec<_> = (0..self.used.len()).map(|tier| self.room(tier)).collect();
        first.shares().for_each(|(tier, share)| room[tier] -= share);

        let (mut stretches, mut left) = (vec![first], bytes - bytes_wanted);
        let others = self.refuges.iter().copied();
        for (tier, room) in others.map(|tier| (tier, room[tier])).chain([(self.ordinary, u64::MAX)])
        {
            let bytes = left.min(room);
            stretches.push(Stretch {
                bytes,
                tiers: vec![tier],
                is_spill: wanted.iter().any(|&other| other != tier),
            });
            left -= bytes;
        }
        stretches.retain(|stretch| stretch.bytes > 0);
        stretches
    }

    pub(super) fn charge(&mut self, stretches: &[Stretch]) {
        stretches
            .iter()
            .flat_map(Stretch::shares)
            .for_each(|(tier, bytes)| self.used[tier] += bytes);
    }

    pub(super) fn refund(&mut self, stretches: &[Stretch]) {
        stretches
            .iter()
            .flat_map(Stretch::shares)
            .for_each(|(tier, bytes)| self.used[tier] -= bytes);
    }
}
