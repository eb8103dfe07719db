//! Going on from a checkpoint, on any number of ranks.
//!
//! The ranks share out the parts, so each byte is read once. Only when all have verified theirs is
//! anything made, and the actors then travel to their places as if they migrated.

use super::stored::{Head, Packed, StoredArray};
use super::{Shelf, Subject};
use crate::host::{say, warn};
use crate::names::ANY_TYPE;
use crate::registry::KindEntry;
use crate::shared::SharedValue;
use crate::worker::{Shard, Worker, foreign_handle};
use crate::{Error, Result};
use imbrex_checkpoint::{Fault, Folder, Manifest, Receipt};
use imbrex_core::wire::Parcel;
use std::rc::Rc;
use std::sync::Arc;

/// The most faults of one checkpoint that are named.
const NAMED: usize = 4;

/// The root's way back through the checkpoints.
struct Search {
    folder: Folder,
    /// Oldest first.
    left: Vec<u64>,
    faults: Vec<String>,
}

impl Search {
    fn skip(&mut self, fault: &Fault) -> Result<()> {
        if !fault.is_damage() {
            return Err(Error::usage(fault));
        }
        self.faults.push(fault.to_string());
        Ok(())
    }

    /// The newest checkpoint left whose manifest is whole.
    fn next(&mut self, shelf: &Shelf) -> Result<Option<(u64, Manifest)>> {
        while let Some(number) = self.left.pop() {
            match self.folder.read_manifest(number) {
                Ok(manifest) => {
                    shelf.refuse_other_problem(
                        &manifest,
                        "restart with the settings that wrote them",
                    )?;
                    return Ok(Some((number, manifest)));
                }
                Err(fault) => self.skip(&fault)?,
            }
        }
        if self.faults.is_empty() {
            return Ok(None);
        }
        Err(Error::usage(format!(
            "no checkpoint in {} is whole; put back a copy of one, or start afresh\n  {}",
            shelf.folder,
            self.faults.join("\n  ")
        )))
    }

    fn announce(&self, number: u64, step: u64) {
        if !self.faults.is_empty() {
            self.faults.iter().for_each(|fault| warn(fault));
            let name = self.folder.name(number);
            say(&format!(
                "note: resuming from {}, at step {step}: the newest whole checkpoint",
                name.display()
            ));
        }
    }
}

impl Worker {
    pub(super) async fn restore(&self, shelf: &Shelf) -> Result<()> {
        let folder = Folder::at(&shelf.folder);
        let numbers =
            self.parent.is_none().then(|| folder.list()).transpose().map_err(Error::usage)?;
        let oldest_first = numbers.map(|numbers| numbers.into_iter().rev().collect());
        let mut search =
            oldest_first.map(|left| Search { folder: folder.clone(), left, faults: Vec::new() });
        loop {
            let found = search.as_mut().map(|search| search.next(shelf)).transpose()?;
            let found = self.spread(found).await?;
            let Some((number, manifest)) = &*found else { return Ok(()) };
            let head = self.once_per_rank(|| open_head(manifest.head.clone())).await?;
            // A refusal should not wait for the parts to be read.
            let kinds =
                head.arrays.iter().map(|array| self.kind_of(array)).collect::<Result<Vec<_>>>()?;
            let (records, faults) = self.read_parts(&folder, *number, &manifest.parts);
            let merge = |all: &mut Vec<Fault>, more| {
                all.extend(more);
                all.truncate(NAMED);
            };
            let faults = self.gather(faults, merge).await?;
            if let Some((search, faults)) = search.as_mut().zip(faults.as_ref()) {
                faults.iter().try_for_each(|fault| search.skip(fault))?;
            }
            if *self.spread(faults.map(|faults| faults.is_empty())).await? {
                search.iter().for_each(|search| search.announce(*number, manifest.step));
                self.syncs.restored.set(Some((manifest.step, head.driver.clone())));
                return self.revive(&head, kinds, records).await;
            }
        }
    }

    /// The step and the driver's state, if the last restore found a checkpoint.
    pub(crate) fn take_restored(&self) -> Option<(u64, Parcel)> {
        self.syncs.restored.take()
    }

    fn kind_of(
        &self,
        StoredArray { name, kind, version, steps, service, .. }: &StoredArray,
    ) -> Result<Arc<KindEntry>> {
        let refuse = |why: String| {
            Error::usage(format!("the checkpoint's array \"{name}\" is of kind \"{kind}\", {why}"))
        };
        let Some(entry) = self.charter.registry.named(kind) else {
            return Err(refuse(
                "which this program does not register; restart the program that wrote it".into(),
            ));
        };
        if *steps != entry.steps.is_some() {
            return Err(refuse(
                "which differs here in whether it takes steps; restart the program that wrote it"
                    .into(),
            ));
        }
        if service.is_none() && !entry.reads(*version) {
            let (own, fix) = (entry.version, format!("add `.upgrades({version}, …)` to it"));
            let fix = if *version > own { "use the newer program that wrote it" } else { &fix };
            return Err(refuse(format!(
                "version {version}, but this program has version {own}; {fix}"
            )));
        }
        Ok(entry.clone())
    }

    fn read_parts(
        &self,
        folder: &Folder,
        number: u64,
        parts: &[Receipt],
    ) -> (Vec<Parcel>, Vec<Fault>) {
        let (mut records, mut faults) = (Vec::new(), Vec::new());
        let own = (0..).zip(parts).skip(self.rank as usize).step_by(self.roster.ranks() as usize);
        for (part, &receipt) in own.filter(|_| self.is_leader()) {
            match folder.read_part(number, part, receipt) {
                Ok(read) => records.extend(read),
                Err(fault) => faults.push(fault),
            }
        }
        faults.truncate(NAMED);
        (records, faults)
    }

    async fn revive(
        &self,
        head: &Head,
        kinds: Vec<Arc<KindEntry>>,
        records: Vec<Parcel>,
    ) -> Result<()> {
        let decode = || {
            Ok(head.shared.iter().cloned().map(SharedValue::from).map(Arc::new).collect::<Vec<_>>())
        };
        self.shared.replace(self.once_per_rank(decode).await?.to_vec());
        let (mut residents, mut expected) = (Vec::new(), 0);
        let ledger = head.ledger.of_any_build();
        for (array, kind) in head.arrays.iter().zip(kinds) {
            let shape = array.shape.in_job(&self.roster);
            let ordinals = shape.residents(self.id, &self.roster);
            let shard = self.add_shard(&array.name, kind, shape, array.service.clone())?;
            let mut elements = Vec::with_capacity(ordinals.len());
            match &array.service {
                Some(init) => {
                    for ordinal in ordinals {
                        elements.push(self.build_actor(&shard, ordinal, init.clone())?);
                    }
                    elements.iter().for_each(|element| ledger.enrol(element));
                }
                None => expected += ordinals.len(),
            }
            residents.push((shard, elements));
        }
        for record in records {
            let packed = open::<Packed>(record)?;
            let shard: Rc<Shard> = self.shard(packed.array)?;
            self.tell(shard.home(shard.ordinal(packed.index)?), Subject::Actor, packed)?;
        }
        for _ in 0..expected {
            let mut packed: Packed = self.hear_anyone(Subject::Actor).await?;
            packed.inbox.iter_mut().for_each(|input| input.tag = ANY_TYPE);
            let array = packed.array as usize;
            let (shard, elements) = residents.get_mut(array).ok_or_else(foreign_handle)?;
            elements.push(self.unpack(shard, packed, head.arrays[array].version)?);
        }
        for ((shard, elements), array) in residents.into_iter().zip(&head.arrays) {
            shard.settle(elements);
            // A service loses the members whose ranks are gone.
            let exists = |member: &u32| (*member as usize) < shard.shape.len();
            for members in &array.subsets {
                shard.add_subset(members.iter().copied().filter(exists).collect());
            }
        }
        self.open_books(&ledger).await
    }
}

fn open_head(record: Parcel) -> Result<Head> {
    let head: Head = open(record)?;
    if head.arrays.iter().all(|array| array.shape.is_storable()) {
        Ok(head)
    } else {
        Err(unreadable())
    }
}

fn open<T: serde::de::DeserializeOwned>(record: Parcel) -> Result<T> {
    record.open(0).map_err(|_| unreadable())
}

fn unreadable() -> Error {
    Error::usage(
        "a record of the checkpoint is whole but unreadable; restart the program that wrote it",
    )
}
