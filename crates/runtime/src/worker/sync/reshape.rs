//! Adding and removing actors.
//!
//! Ordinals follow the order of indices, so they shift. Each worker therefore makes a new shard of
//! the array, and hands its actors over as they are, without encoding them.

use super::Subject;
use super::changes::{Change, Request};
use crate::array::{ArrayId, Ordinal};
use crate::roster::WorkerId;
use crate::step::Phase;
use crate::worker::reduction::Ledger;
use crate::worker::{Element, Shard, Worker, foreign_handle};
use crate::{Error, Index, Result, Shape, Site};
use imbrex_core::wire::Parcel;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// What becomes of one array.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Edit {
    array: ArrayId,
    /// With every actor's place.
    shape: Shape,
    /// An index may be here and in the shape too, if a new actor has it.
    removed: BTreeSet<Index>,
}

impl Worker {
    /// At the root: checks requests to add and remove, and works out the new shapes.
    pub(super) fn plan_edits(&self, requests: Vec<Request>) -> Result<Vec<Edit>> {
        let mut by_array = BTreeMap::<_, Vec<_>>::new();
        requests
            .into_iter()
            .for_each(|request| by_array.entry(request.array).or_default().push(request));
        by_array
            .into_iter()
            .map(|(array, requests)| self.plan_edit(&*self.shard(array)?, &requests))
            .collect()
    }

    fn plan_edit(&self, shard: &Shard, requests: &[Request]) -> Result<Edit> {
        let (name, old) = (&shard.name, &shard.shape);
        let homes = (0..).map(|ordinal| shard.home(ordinal));
        let mut places: BTreeMap<_, _> =
            old.indices().zip(homes).map(|(index, home)| (index, Some(home))).collect();
        let mut removed = BTreeSet::new();
        for Request { index, .. } in requests.iter().filter(|r| matches!(r.change, Change::Remove))
        {
            shard.ordinal(*index).map_err(|error| error.within("removing an actor"))?;
            places.remove(index);
            removed.insert(*index);
        }
        for Request { index, change, .. } in requests {
            let Change::Insert { on, .. } = change else { continue };
            if !old.admits(*index) {
                return Err(Error::new(format!(
                    "cannot insert {name}{index}: \"{name}\" is {old}; use `Shape::sparse` for an \
                     array that takes any key"
                )));
            }
            if places.insert(*index, *on).is_some() {
                return Err(Error::new(format!(
                    "cannot insert {name}{index}: it already exists; remove it first"
                )));
            }
        }
        let shape = old.with_only(places.keys().copied(), self.fill_places(&places));
        shape.check_size()?;
        Ok(Edit { array: shard.id, shape, removed })
    }

    /// Puts each actor that has no place beside its predecessor, or in blocks if none has one.
    fn fill_places(&self, places: &BTreeMap<Index, Option<WorkerId>>) -> Vec<WorkerId> {
        let (len, range) = (places.len() as u64, self.range());
        let Some(mut last) = places.values().flatten().next().copied() else {
            let block = |ordinal| range.start + (ordinal * range.len() as u64 / len) as WorkerId;
            return (0..len).map(block).collect();
        };
        let fill = |place: &Option<WorkerId>| {
            last = place.unwrap_or(last);
            last
        };
        places.values().map(fill).collect()
    }

    pub(super) async fn reshape(&self, edits: &[Edit], own: Vec<Request>) -> Result<()> {
        let ledger = self.close_books().await?;
        let steps = self.highest_steps(edits).await?;
        for Request { array, index, change } in own {
            if let Change::Insert { init, .. } = change {
                let edit =
                    edits.iter().find(|edit| edit.array == array).ok_or_else(foreign_handle)?;
                let ordinal = edit.shape.ordinal(index).ok_or_else(foreign_handle)?;
                self.tell(
                    edit.shape.home(ordinal, &self.roster),
                    Subject::Actor,
                    (array, ordinal, init),
                )?;
            }
        }
        let (mut changed, mut newcomers) = (BTreeMap::new(), 0);
        for (edit, &step) in edits.iter().zip(steps.iter()) {
            let (shard, kept, subsets) = self.hand_over(edit, &ledger)?;
            newcomers += edit.shape.residents(self.id, &self.roster).len() - kept.len();
            changed.insert(edit.array, (shard, kept, subsets, step));
        }
        for _ in 0..newcomers {
            let (array, ordinal, init): (ArrayId, Ordinal, Parcel) =
                self.hear_anyone(Subject::Actor).await?;
            let (shard, elements, _, step) = changed.get_mut(&array).ok_or_else(foreign_handle)?;
            let element = self.build_actor(shard, ordinal, init)?;
            element.stepper.iter().for_each(|stepper| stepper.resume_at(*step, Phase::Paused));
            ledger.enrol(&element);
            elements.push(element);
        }
        for (shard, elements, subsets, _) in changed.into_values() {
            shard.settle(elements);
            subsets.into_iter().for_each(|members| shard.add_subset(members.into()));
        }
        self.open_books(&ledger).await
    }

    /// For each edited array, the highest step that any of its actors is at.
    async fn highest_steps(&self, edits: &[Edit]) -> Result<Vec<u64>> {
        let highest = |edit: &Edit| Ok(self.shard(edit.array)?.highest_step());
        let own = edits.iter().map(highest).collect::<Result<Vec<_>>>()?;
        let merge = |all: &mut Vec<u64>, more: Vec<u64>| {
            all.iter_mut().zip(more).for_each(|(step, other)| *step = other.max(*step));
        };
        Ok(self.spread(self.gather(own, merge).await?).await?.to_vec())
    }

    /// Replaces the array's shard. Returns the new one, and the actors and subsets that it is to get.
    #[allow(clippy::type_complexity)]
    fn hand_over(
        &self,
        edit: &Edit,
        ledger: &Ledger,
    ) -> Result<(Rc<Shard>, Vec<Rc<Element>>, Vec<Vec<Ordinal>>)> {
        let old = self.shard(edit.array)?;
        let (name, elements) = (&old.name, old.elements().to_vec());
        let doing = format!("add or remove actors of \"{name}\"");
        ledger.refuse_open_rounds(edit.array, &doing)?;
        self.refuse_callbacks(&doing, elements.iter())?;
        let renumber = |ordinal| {
            let index = old.shape.index(ordinal);
            edit.shape.ordinal(index).filter(|_| !edit.removed.contains(&index))
        };
        let renumber_all =
            |members: &[Ordinal]| members.iter().copied().filter_map(renumber).collect();
        let subsets = old.subsets().iter().map(|members| renumber_all(members)).collect();
        let shard = Rc::new(old.successor(edit.shape.clone()));
        self.shards.borrow_mut()[edit.array as usize] = shard.clone();
        old.clear();
        let mut kept = Vec::with_capacity(elements.len());
        for element in elements {
            let site = &element.site;
            match renumber(site.ordinal()) {
                // Such a `Cx` would go on sending by the old ordinals.
                Some(_) if Rc::strong_count(&element) > 1 => {
                    return Err(Error::new(format!(
                        "cannot {doing} while a `Cx` of {site} is kept; call `with_priority` where \
                         it is needed"
                    )));
                }
                Some(ordinal) => kept.push(element.rehouse(Site::new(shard.clone(), ordinal))),
                None if element.deposits() > 0 => {
                    let (input, which) = element.unread().swap_remove(0);
                    return Err(Error::new(format!(
                        "cannot remove {site}: its {input} ({which}) would be left unread; stop \
                         sending to it a step earlier"
                    )));
                }
                None => element.depart()?,
            }
        }
        Ok((shard, kept, subsets))
    }
}
