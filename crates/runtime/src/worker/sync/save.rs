//! Taking a checkpoint.
//!
//! The session only packs the actors, and hands them to their rank's leader. Each leader then writes
//! its part in the background while the run goes on, and sends the root a receipt. With all receipts
//! in hand, the root commits, in the background too. Neither keeps a run from ending.

use super::stored::{Head, StoredArray};
use super::{Shelf, Subject};
use crate::step::Phase;
use crate::worker::reduction::Ledger;
use crate::worker::{Shard, Worker};
use crate::{Error, Result};
use imbrex_checkpoint::{Fault, Folder, Manifest, Packing, Receipt};
use imbrex_core::wire::Parcel;
use imbrex_core::{Allowance, Rank};
use std::collections::BTreeMap;

/// The checkpoint that has been taken and is not yet committed.
pub(super) struct Writing {
    folder: Folder,
    number: u64,
    keep: usize,
    manifest: Manifest,
    receipts: BTreeMap<Rank, Receipt>,
}

/// The lowest step of an actor that is not done, and the highest of any.
type Steps = (Option<u64>, u64);

fn cannot_save(fault: Fault) -> Error {
    Error::new(fault).within("cannot save a checkpoint")
}

impl Shelf {
    pub(super) fn refuse_other_problem(&self, manifest: &Manifest, fix: &str) -> Result<()> {
        let Self { folder, problem } = self;
        if manifest.problem == *problem {
            return Ok(());
        }
        Err(Error::usage(format!(
            "{folder} holds checkpoints of another program or problem: they are of \"{}\", and this \
             run is \"{problem}\"; {fix}",
            manifest.problem
        )))
    }
}

impl Worker {
    pub(super) fn open_shelf(&self, shelf: &Shelf) -> Result<()> {
        if self.is_leader() {
            self.ports.catch_termination();
        }
        if self.parent.is_some() {
            return Ok(());
        }
        self.heed_warnings();
        let folder = Folder::at(&shelf.folder);
        let numbers = folder.list().map_err(Error::usage)?;
        // Old checkpoints are pruned, and those must not be another run's.
        if let Some(newest) =
            numbers.into_iter().find_map(|number| folder.read_manifest(number).ok())
        {
            shelf.refuse_other_problem(&newest, "choose another folder")?;
        }
        folder.prepare().map_err(Error::usage)
    }

    /// `driver` holds the packing that the driver chose, and then its state.
    pub(super) async fn save(&self, shelf: Shelf, keep: usize, driver: Parcel) -> Result<()> {
        let (packing, driver) = driver.open(0).map_err(Error::wire::<(Packing, Parcel)>)?;
        let folder = Folder::at(&shelf.folder).packing(packing);
        let number =
            self.parent.is_none().then(|| folder.begin()).transpose().map_err(cannot_save)?;
        let number = *self.spread(number).await?;
        let (mut records, steps) = self.pack_all()?;
        let merge = |all: &mut Steps, (lowest, highest): Steps| {
            *all = (all.0.into_iter().chain(lowest).min(), all.1.max(highest));
        };
        let (steps, ledger) = (self.gather(steps, merge).await?, self.collect_books().await?);
        if let Some(((lowest, highest), ledger)) = steps.zip(ledger) {
            let head = Parcel::of(&self.head(ledger, driver)?).map_err(Error::wire::<Head>)?;
            let step = lowest.unwrap_or(highest);
            let manifest = Manifest { problem: shelf.problem, step, parts: Vec::new(), head };
            let (folder, receipts) = (folder.clone(), BTreeMap::new());
            self.syncs.writing.replace(Some(Writing { folder, number, keep, manifest, receipts }));
        }
        // No receipt may reach the root before it expects them.
        self.spread(Some(())).await?;
        if !self.is_leader() {
            return self.tell(self.siblings.start, Subject::Direct, records);
        }
        for sibling in self.siblings.clone().skip(1) {
            records.extend(self.hear::<Vec<Parcel>>(sibling, Subject::Direct).await?);
        }
        self.syncs.spare.set(Some(Allowance::new(records.iter().map(Parcel::size).sum())));
        let rank = self.rank;
        self.in_background(
            move || folder.write_part(number, rank, records),
            move |worker, receipt| {
                worker.tell(0, Subject::Receipt, (rank, receipt.map_err(cannot_save)?))
            },
        )
    }

    fn pack_all(&self) -> Result<(Vec<Parcel>, Steps)> {
        let (mut records, mut lowest, mut highest) = (Vec::new(), None, 0);
        for shard in self.shards.borrow().iter() {
            let elements = shard.elements();
            self.refuse_callbacks("save a checkpoint", elements.iter())?;
            if shard.shape.is_service() {
                continue;
            }
            for element in elements.iter() {
                let packed =
                    element.pack().map_err(|error| error.within("cannot save a checkpoint"))?;
                records.push(Parcel::of(&packed).map_err(Error::wire::<Parcel>)?);
                let paused =
                    element.stepper.as_ref().filter(|stepper| stepper.phase() == Phase::Paused);
                lowest = lowest.into_iter().chain(paused.map(|stepper| stepper.step())).min();
            }
            highest = shard.highest_step().max(highest);
        }
        Ok((records, (lowest, highest)))
    }

    fn head(&self, ledger: Ledger, driver: Parcel) -> Result<Head> {
        let stored = |shard: &Shard| {
            let (name, kind, steps) = (shard.name.clone(), &shard.kind, shard.kind.steps.is_some());
            if shard.shape.is_service() {
                let doing = format!("save a checkpoint of the service \"{name}\"");
                ledger.refuse_open_rounds(shard.id, &doing)?;
                if steps {
                    return Err(Error::new(format!(
                        "cannot {doing}, which takes steps, since a restart builds services anew; \
                         spawn it as an array"
                    )));
                }
            }
            Ok(StoredArray {
                name,
                kind: kind.name.into(),
                version: kind.version,
                steps,
                shape: shard.shape.for_any_job(),
                subsets: shard.subsets().iter().map(|members| members.to_vec()).collect(),
                service: shard.service.clone(),
            })
        };
        let arrays =
            self.shards.borrow().iter().map(|shard| stored(shard)).collect::<Result<_>>()?;
        let shared = self.shared.borrow().iter().map(|value| value.encoded().clone()).collect();
        Ok(Head { arrays, shared, ledger, driver })
    }

    /// At the root.
    pub(super) fn accept_receipt(&self, (rank, receipt): (Rank, Receipt)) -> Result<()> {
        let mut writing = self.syncs.writing.borrow_mut();
        let Some(Writing { folder, number, keep, manifest, receipts }) = &mut *writing else {
            return Ok(());
        };
        receipts.insert(rank, receipt);
        if receipts.len() < self.roster.ranks() as usize {
            return Ok(());
        }
        let manifest = Manifest { parts: receipts.values().copied().collect(), ..manifest.clone() };
        let (folder, number, keep) = (folder.clone(), *number, *keep);
        self.in_background(
            move || folder.commit(number, &manifest, keep),
            |worker, committed| {
                worker.syncs.writing.take();
                committed.map_err(cannot_save)
            },
        )
    }

    /// Whether this is the root, and a checkpoint is yet to be committed.
    pub(crate) fn is_writing(&self) -> bool {
        self.syncs.writing.borrow().is_some()
    }

    /// Does `work` on another thread, and has this worker do `then` with its result.
    fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&Self, T) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.ports.background(Box::new(move || {
            let result = crate::panics::catch(|| Ok(work()));
            Box::new(move |worker| then(worker, result?))
        }))
    }
}
