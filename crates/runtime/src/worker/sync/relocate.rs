//! Moving actors.
//!
//! Every rank learns every move, and keeps one table of places for each array that has had any. So
//! a message goes straight to its actor however often that has moved.

use super::Subject;
use super::stored::Packed;
use crate::Result;
use crate::array::{ArrayId, Ordinal};
use crate::roster::WorkerId;
use crate::worker::{Worker, foreign_handle};
use imbrex_core::wire::Parcel;
use imbrex_trace::Record;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Never to the worker that the actor is on.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Move {
    pub(super) array: ArrayId,
    pub(super) ordinal: Ordinal,
    pub(super) to: WorkerId,
}

/// This worker's moves, each with its actor packed.
pub(super) struct Leavers(Vec<(Move, Packed)>);

impl Packed {
    fn size(&self) -> u64 {
        let inputs = self.inbox.iter().map(|input| &input.value);
        inputs.chain([&self.state]).map(Parcel::size).sum::<usize>() as u64
    }
}

impl Leavers {
    pub(super) fn bytes(&self) -> u64 {
        self.0.iter().map(|(_, packed)| packed.size()).sum()
    }
}

impl Worker {
    /// Packs copies, so the moves can still be called off.
    pub(super) fn pack_leavers(&self, moves: &[Move]) -> Result<Leavers> {
        let here = |step: &Move| Some((*step, self.addressee(step.array, step.ordinal).ok()?));
        let own: Vec<_> = moves.iter().filter_map(here).collect();
        self.refuse_callbacks("move it", own.iter().map(|(_, element)| element))?;
        own.iter()
            .map(|(step, element)| Ok((*step, element.pack()?)))
            .collect::<Result<_>>()
            .map(Leavers)
    }

    pub(super) async fn relocate(&self, moves: &[Move], Leavers(leavers): Leavers) -> Result<()> {
        self.restart_gauge();
        for (Move { array, ordinal, to }, packed) in leavers {
            let (element, bytes) = (self.addressee(array, ordinal)?, packed.size());
            self.tell(to, Subject::Actor, (packed, element.past_work()))?;
            self.trace(|tracer, at| {
                tracer.push(Record::Move { at, actor: element.site.traced(), to, bytes })
            });
            self.meters.migrations.add(1);
            element.depart()?;
        }
        let ledger = self.close_books().await?;
        let mut residents = BTreeMap::new();
        for (&array, homes) in self.once_per_rank(|| self.places_after(moves)).await?.iter() {
            let shard = self.shard(array)?;
            shard.set_homes(homes.clone());
            let mut stayers = shard.elements().to_vec();
            stayers.retain(|element| homes[element.site.ordinal() as usize] == self.id);
            residents.insert(array, (shard, stayers));
        }
        for _ in moves.iter().filter(|step| step.to == self.id) {
            let (packed, work): (Packed, f64) = self.hear_anyone(Subject::Actor).await?;
            let (shard, elements) = residents.get_mut(&packed.array).ok_or_else(foreign_handle)?;
            let element = self.unpack(shard, packed, shard.kind.version)?;
            element.arrive_with(work);
            elements.push(element);
        }
        residents.into_values().for_each(|(shard, elements)| shard.settle(elements));
        self.open_books(&ledger).await
    }

    fn places_after(&self, moves: &[Move]) -> Result<BTreeMap<ArrayId, Arc<[WorkerId]>>> {
        let mut tables = BTreeMap::<_, Vec<_>>::new();
        for &Move { array, ordinal, to } in moves {
            let shard = self.shard(array)?;
            let now =
                || (0..shard.shape.len() as Ordinal).map(|ordinal| shard.home(ordinal)).collect();
            tables.entry(array).or_insert_with(now)[ordinal as usize] = to;
        }
        Ok(tables.into_iter().map(|(array, table)| (array, table.into())).collect())
    }
}
