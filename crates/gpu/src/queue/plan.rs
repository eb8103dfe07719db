//! Where a batch's data lies on the device, and which copies take it there and back.
//!
//! A copy costs as much to start as a few dozen KiB take to move. So a batch has one block of device
//! memory, whose first three zones have an image in pinned memory. All that is small goes through
//! that image, in one copy each way. Patches and edges do too, and a kernel of ours moves them
//! between the block and the twins.

use super::lines::Entry;
use super::residents::Residents;
use crate::gpu::Gpu;
use crate::memory::Pointer;
use crate::operand::Access;
use crate::pool::{ALIGN, Lack};
use crate::request::Claim;
use crate::store::{State, Twin};
use crate::{Region, SMALL};
use rustc_hash::FxHashMap;

/// The bytes in which a kernel reports a fault.
pub(super) const STATUS: usize = 24;
/// The bytes of one line of the mover's table.
pub(super) const MOVE: usize = 48;

/// The parts of a batch's block, in order.
#[derive(Clone, Copy)]
pub(super) enum Zone {
    In,
    InOut,
    Out,
    /// Large arrays, which are copied straight from and to their buffers.
    Direct,
}

/// A place on the device.
#[derive(Clone, Copy)]
pub(super) enum Spot {
    Block(Zone, usize),
    Twin(u64),
}

/// A region of a store, whose bytes lie packed at a spot.
pub(super) struct Transfer {
    pub(super) host: Pointer,
    pub(super) region: Region,
    pub(super) spot: Spot,
    /// The twin that the mover takes it to or from.
    pub(super) twin: Option<u64>,
}

/// All that goes one way.
#[derive(Default)]
pub(super) struct Leg {
    pub(super) staged: Vec<Transfer>,
    /// Each is dense.
    pub(super) direct: Vec<Transfer>,
    /// The place of the mover's table, and its lines, if it has any.
    pub(super) table: Option<(Spot, usize)>,
}

#[derive(Default)]
pub(super) struct Plan {
    /// The size of each zone, and then where each ends.
    zones: [usize; 4],
    pub(super) there: Leg,
    pub(super) back: Leg,
    /// That of every claim, in order.
    pub(super) spots: Vec<Spot>,
    /// Those of kernels' records and statuses.
    pub(super) kernels: Option<(Spot, Spot)>,
}

impl Leg {
    fn moves(&self) -> usize {
        self.staged.iter().filter(|transfer| transfer.twin.is_some()).count()
    }

    pub(super) fn direct_bytes(&self) -> usize {
        self.direct.iter().map(|transfer| transfer.region.len()).sum()
    }
}

impl Plan {
    /// Plans a batch whose turns have all come. It changes nothing but to give stores empty twins.
    pub(super) fn new(
        gpu: &Gpu,
        batch: &[Entry],
        residents: &mut Residents,
        exact: bool,
    ) -> Result<Self, Lack> {
        let (mut plan, first) = (Self::default(), &batch[0].request);
        let is_generated = first.work.kernel().is_some();
        if is_generated {
            let records = plan.reserve(Zone::In, batch.len() * first.record.len(), 16);
            plan.kernels = Some((records, plan.reserve(Zone::InOut, batch.len() * STATUS, 16)));
        }
        // Libraries expect what CUDA's allocator gives.
        let align = if is_generated { 16 } else { ALIGN };
        let mut shared = FxHashMap::default();
        for claim in batch.iter().flat_map(|entry| &entry.request.claims) {
            if let Some(&spot) = shared.get(&claim.key()) {
                plan.spots.push(spot);
                continue;
            }
            let (mut state, len) = (claim.store.lock(), claim.store.len);
            let spot = if state.is_persistent && len > 0 {
                if state.twin(gpu.id).is_none() {
                    let (gpu, block) = (gpu.id, gpu.memory.take(len, exact)?);
                    let (is_valid, is_filling, patches, used) = Default::default();
                    state.twins.push(Twin { gpu, block, is_valid, is_filling, patches, used });
                    residents.add(&claim.store);
                }
                plan.add_persistent(claim, &mut state, gpu.id)
            } else {
                plan.add_passing(claim, state.start(), align)
            };
            plan.spots.push(spot);
            if !claim.access.writes() {
                shared.insert(claim.key(), spot);
            }
        }
        let table = |plan: &mut Self, lines: usize| {
            (lines > 0).then(|| (plan.reserve(Zone::In, lines * MOVE, 16), lines))
        };
        let lines = (plan.there.moves(), plan.back.moves());
        (plan.there.table, plan.back.table) =
            (table(&mut plan, lines.0), table(&mut plan, lines.1));
        let mut end = 0;
        for zone in &mut plan.zones {
            end += zone.next_multiple_of(ALIGN);
            *zone = end;
        }
        Ok(plan)
    }

    fn reserve(&mut self, zone: Zone, len: usize, align: usize) -> Spot {
        let offset = self.zones[zone as usize].next_multiple_of(align);
        self.zones[zone as usize] = offset + len;
        Spot::Block(zone, offset)
    }

    /// For an array that is on the device only during the batch. Gaps in its region travel too.
    fn add_passing(&mut self, claim: &Claim, host: Pointer, align: usize) -> Spot {
        let region = Region::from(claim.region.span());
        let goes = claim.access != Access::Write || !claim.region.is_dense();
        let (returns, is_small) = (claim.access.writes(), region.len() <= SMALL);
        let spot = match (goes, returns) {
            _ if !is_small => self.reserve(Zone::Direct, region.len(), ALIGN),
            (true, true) => self.reserve(Zone::InOut, region.len(), align),
            (true, false) => self.reserve(Zone::In, region.len(), align),
            (false, _) => self.reserve(Zone::Out, region.len(), align),
        };
        for (leg, is_used) in [(&mut self.there, goes), (&mut self.back, returns)] {
            let transfers = if is_small { &mut leg.staged } else { &mut leg.direct };
            transfers.extend(is_used.then_some(Transfer { host, region, spot, twin: None }));
        }
        spot
    }

    fn add_persistent(&mut self, claim: &Claim, state: &mut State, gpu: u64) -> Spot {
        let (host, len) = (state.start(), claim.store.len);
        let twin = state.twin(gpu).expect("it was given one");
        let address = twin.block.address;
        let mut add = |region: Region, zone: Zone| {
            let is_direct = region.is_dense() && region.len() > SMALL;
            let (spot, twin) = match is_direct {
                true => (Spot::Twin(address + region.start as u64), None),
                false => (self.reserve(zone, region.len(), 16), Some(address)),
            };
            let leg = if matches!(zone, Zone::In) { &mut self.there } else { &mut self.back };
            let transfers = if is_direct { &mut leg.direct } else { &mut leg.staged };
            transfers.push(Transfer { host, region, spot, twin });
        };
        match twin.is_valid {
            _ if claim.access == Access::Write && claim.region.len() == len => {}
            true => twin.patches.iter().for_each(|&patch| add(patch, Zone::In)),
            false => add((0..len).into(), Zone::In),
        }
        if claim.access.writes() {
            state.edges.iter().for_each(|&edge| add(edge, Zone::Out));
        }
        Spot::Twin(address + claim.region.start as u64)
    }

    /// Where `zone` begins and ends in the block.
    pub(super) fn bounds(&self, zone: Zone) -> (usize, usize) {
        let zone = zone as usize;
        (zone.checked_sub(1).map_or(0, |before| self.zones[before]), self.zones[zone])
    }

    /// The offset of a spot in the block and its image.
    pub(super) fn offset(&self, spot: Spot) -> usize {
        let Spot::Block(zone, offset) = spot else { unreachable!("a twin has no image") };
        self.bounds(zone).0 + offset
    }

    /// The address of a spot, if the block is at `base`.
    pub(super) fn address(&self, spot: Spot, base: u64) -> u64 {
        if let Spot::Twin(address) = spot { address } else { base + self.offset(spot) as u64 }
    }
}
