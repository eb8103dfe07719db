//! One worker's part of an array.

use super::pace::Gate;
use super::pause::Pause;
use super::{Count, Element, Worker, foreign_handle};
use crate::array::{ArrayId, Ordinal};
use crate::letter::AnyTray;
use crate::registry::KindEntry;
use crate::roster::WorkerId;
use crate::{Error, Index, Result, Shape};
use imbrex_core::wire::Parcel;
use rustc_hash::FxHashMap;
use std::cell::{Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;

pub(crate) struct Shard {
    pub(crate) id: ArrayId,
    pub(crate) name: String,
    pub(crate) kind: Arc<KindEntry>,
    /// Its placement is where the actors were made.
    pub(crate) shape: Shape,
    /// Where they are now, once any has moved. The workers of a rank share the table.
    homes: RefCell<Option<Arc<[WorkerId]>>>,
    /// What the actors of a service are built from.
    pub(super) service: Option<Parcel>,
    pub(crate) worker: Rc<Worker>,
    /// One for each of the kind's routes.
    pub(super) trays: Vec<Box<dyn AnyTray>>,
    residents: RefCell<Residents>,
    /// The whole array, and then its subsets.
    groups: RefCell<Vec<Group>>,
    pub(super) gate: Gate,
    pub(crate) pause: Pause,
    /// How many residents are in their time loops, and how many have left them for good.
    pub(super) running: Count,
    pub(super) done: Count,
}

#[derive(Default)]
struct Residents {
    /// In order.
    elements: Vec<Rc<Element>>,
    first: Ordinal,
    /// Positions in `elements`, unless the ordinals are consecutive from `first`.
    scattered: Option<FxHashMap<Ordinal, u32>>,
}

/// The actors that a broadcast or a reduction covers.
#[derive(Default)]
pub(super) struct Group {
    /// Every member, in order, unless it is the whole array.
    pub(super) members: Option<Arc<[Ordinal]>>,
    /// The members on this worker, unless it is the whole array.
    pub(super) local: Vec<Rc<Element>>,
    /// The workers that hold members, unless it is the whole array.
    pub(super) homes: Vec<WorkerId>,
    /// The members on this worker and those below it in the tree.
    pub(super) below: u64,
    /// The children that have members at or below them.
    pub(super) branches: Vec<WorkerId>,
}

impl Shard {
    pub(super) fn new(
        id: ArrayId,
        name: String,
        kind: Arc<KindEntry>,
        shape: Shape,
        service: Option<Parcel>,
        worker: Rc<Worker>,
    ) -> Self {
        Self {
            id,
            name,
            trays: kind.routes.iter().map(|route| (route.tray)()).collect(),
            kind,
            shape,
            homes: RefCell::default(),
            service,
            pause: Pause::default(),
            worker,
            residents: RefCell::default(),
            groups: RefCell::new(vec![Group::default()]),
            gate: Gate::default(),
            running: Count::default(),
            done: Count::default(),
        }
    }

    /// An empty shard of the same array in a new shape.
    pub(super) fn successor(&self, shape: Shape) -> Self {
        Self::new(self.id, self.name.clone(), self.kind.clone(), shape, None, self.worker.clone())
    }

    /// Whether a balancer may move its actors.
    pub(super) fn is_movable(&self) -> bool {
        self.kind.porter.is_some() && !self.shape.pinned
    }

    #[inline(always)]
    pub(super) fn home(&self, ordinal: Ordinal) -> WorkerId {
        match &*self.homes.borrow() {
            Some(homes) => homes[ordinal as usize],
            None => self.shape.home(ordinal, &self.worker.roster),
        }
    }

    /// `settle` must follow.
    pub(super) fn set_homes(&self, homes: Arc<[WorkerId]>) {
        self.homes.replace(Some(homes));
    }

    /// Takes `elements`, of which none is running, as the residents.
    pub(super) fn settle(&self, mut elements: Vec<Rc<Element>>) {
        elements.sort_unstable_by_key(|element| element.site.ordinal());
        let done = elements.iter().filter(|element| element.is_done()).count();
        self.done.add(done as i64 - self.done.get() as i64);
        let ordinals = || elements.iter().map(|element| element.site.ordinal());
        let first = ordinals().next().unwrap_or(0);
        let consecutive = ordinals().enumerate().all(|(i, ordinal)| ordinal - first == i as u32);
        let scattered = (!consecutive).then(|| ordinals().zip(0..).collect());
        self.residents.replace(Residents { elements, first, scattered });
        let subsets = self.subsets();
        self.groups.borrow_mut().truncate(1);
        subsets.into_iter().for_each(|members| self.add_subset(members));
    }

    pub(super) fn highest_step(&self) -> u64 {
        self.elements().iter().map(|element| element.step()).max().unwrap_or(0)
    }

    /// The members of each subset.
    pub(super) fn subsets(&self) -> Vec<Arc<[Ordinal]>> {
        self.groups.borrow().iter().filter_map(|group| group.members.clone()).collect()
    }

    pub(super) fn elements(&self) -> Ref<'_, [Rc<Element>]> {
        Ref::map(self.residents.borrow(), |residents| &residents.elements[..])
    }

    /// The element with this ordinal, if it is here.
    #[inline(always)]
    pub(super) fn resident(&self, ordinal: Ordinal) -> Option<Rc<Element>> {
        let residents = self.residents.borrow();
        let position = match &residents.scattered {
            None => ordinal.wrapping_sub(residents.first),
            Some(positions) => *positions.get(&ordinal)?,
        };
        residents.elements.get(position as usize).cloned()
    }

    #[inline(always)]
    pub(crate) fn ordinal(&self, index: Index) -> Result<Ordinal> {
        self.shape.ordinal(index).ok_or_else(|| self.no_such(index))
    }

    #[cold]
    fn no_such(&self, index: Index) -> Error {
        Error::new(format!("there is no actor {0}{index}: \"{0}\" is {1}", self.name, self.shape))
    }

    pub(super) fn group(&self, subset: u32) -> Result<Ref<'_, Group>> {
        Ref::filter_map(self.groups.borrow(), |groups| groups.get(subset as usize))
            .map_err(|_| foreign_handle())
    }

    /// The members of a group that are on this worker.
    pub(super) fn local_members(&self, subset: u32) -> Result<Ref<'_, [Rc<Element>]>> {
        match subset {
            0 => Ok(self.elements()),
            _ => Ok(Ref::map(self.group(subset)?, |group| &group.local[..])),
        }
    }

    /// The number of members of a group, on all workers.
    pub(crate) fn group_len(&self, subset: u32) -> Result<usize> {
        Ok(self.group(subset)?.members.as_ref().map_or(self.shape.len(), |members| members.len()))
    }

    /// The number that the next subset will get.
    pub(crate) fn group_count(&self) -> u32 {
        self.groups.borrow().len() as u32
    }

    pub(super) fn add_subset(&self, members: Arc<[Ordinal]>) {
        let local = members.iter().filter_map(|&member| self.resident(member)).collect();

        let mut homes: Vec<_> = members.iter().map(|&member| self.home(member)).collect();
        homes.sort_unstable();
        homes.dedup();
        let group = Group { members: Some(members), local, homes, ..Group::default() };
        self.groups.borrow_mut().push(group);
    }

    /// Records what the tree holds of a group.
    pub(super) fn count_group(&self, subset: u32, below: u64, branches: Vec<WorkerId>) {
        let group = &mut self.groups.borrow_mut()[subset as usize];
        (group.below, group.branches) = (below, branches);
    }

    pub(super) fn clear(&self) {
        self.residents.take();
        self.groups.take();
        self.trays.iter().for_each(|tray| tray.clear());
        self.gate.clear();
    }
}

impl Worker {
    #[inline]
    pub(crate) fn shard(&self, array: ArrayId) -> Result<Rc<Shard>> {
        self.shards.borrow().get(array as usize).cloned().ok_or_else(foreign_handle)
    }

    /// The element that a message from another worker is for.
    #[inline(always)]
    pub(super) fn addressee(&self, array: ArrayId, ordinal: Ordinal) -> Result<Rc<Element>> {
        let element = self.shards.borrow().get(array as usize).and_then(|s| s.resident(ordinal));
        element.ok_or_else(foreign_handle)
    }

    /// The ids that the next array and the next shared value will get.
    pub(crate) fn next_ids(&self) -> (ArrayId, u32) {
        (self.shards.borrow().len() as ArrayId, self.shared.borrow().len() as u32)
    }
}
