//! One actor, with all that the runtime keeps about it.

use super::gauge::Load;
use super::reduction::Rounds;
use crate::array::{ArrayId, Ordinal};
use crate::step::{Phase, Stepper};
use crate::{Actor, Site};
use std::any::Any;
use std::cell::{Ref, RefCell, RefMut};
use std::collections::VecDeque;
use std::rc::Rc;

/// There may be millions, so whatever not every actor needs is behind a pointer.
pub(crate) struct Element {
    pub(crate) site: Site,
    pub(crate) stepper: Option<Box<Stepper>>,
    extras: RefCell<Option<Box<Extras>>>,
    state: RefCell<Box<dyn Any>>,
}

#[derive(Default)]
pub(super) struct Extras {
    /// Calls that came in the middle of a step, as their routes and their places in those trays.
    pub(super) deferred: VecDeque<(u32, u32)>,
    pub(super) rounds: Vec<Rounds>,
    pub(super) load: Load,
    /// The array, and the step in it, that the actor last sent input too far ahead for.
    pub(super) ahead_of: (ArrayId, u64),
    /// What tags the actor's logs.
    pub(super) log: Option<Box<tracing::Span>>,
}

impl Element {
    pub(crate) fn new<A: Actor>(site: Site, state: A) -> Rc<Self> {
        let stepper = site.shard.kind.steps.map(|_| Box::default());
        Rc::new(Self {
            site,
            stepper,
            extras: RefCell::new(None),
            state: RefCell::new(Box::new(state)),
        })
    }

    /// Hands the actor and all that is kept about it to a new element at `site`.
    pub(super) fn rehouse(&self, site: Site) -> Rc<Self> {
        self.unpark_inbox();
        let stepper = self.stepper.as_deref().map(|old| {
            let stepper = Box::<Stepper>::default();
            stepper.succeed(old);
            stepper
        });
        let (extras, state) = (self.extras.take().into(), self.state.replace(Box::new(())).into());
        Rc::new(Self { site, stepper, extras, state })
    }

    pub(super) fn key(&self) -> (ArrayId, Ordinal) {
        (self.site.shard.id, self.site.ordinal())
    }

    /// The step that it is in or will take next, or 0 if it takes none.
    #[inline]
    pub(crate) fn step(&self) -> u64 {
        self.stepper.as_ref().map_or(0, |stepper| stepper.step())
    }

    pub(super) fn is_done(&self) -> bool {
        self.stepper.as_ref().is_some_and(|stepper| stepper.phase() == Phase::Done)
    }

    #[inline]
    pub(crate) fn state<A: Actor>(&self) -> RefMut<'_, A> {
        RefMut::map(self.state.borrow_mut(), |state| {
            state.downcast_mut().expect("a kind's code runs only on its own actors")
        })
    }

    #[inline]
    pub(crate) fn stepper(&self) -> &Stepper {
        self.stepper.as_deref().expect("only actors that take steps have inboxes and loops")
    }

    #[inline]
    pub(super) fn is_in_step(&self) -> bool {
        self.stepper.as_ref().is_some_and(|stepper| stepper.phase() == Phase::Inside)
    }

    /// Drops the actor and its loop, either of which may own a reference to this element.
    pub(super) fn clear(&self) {
        self.stepper.iter().for_each(|stepper| stepper.release());
        self.state.replace(Box::new(()));
    }

    pub(super) fn extras(&self) -> RefMut<'_, Extras> {
        RefMut::map(self.extras.borrow_mut(), |extras| &mut **extras.get_or_insert_default())
    }

    pub(super) fn extras_if_any(&self) -> Option<Ref<'_, Extras>> {
        Ref::filter_map(self.extras.borrow(), Option::as_deref).ok()
    }

    #[inline]
    pub(super) fn next_deferred(&self) -> Option<(u32, u32)> {
        self.extras.borrow_mut().as_mut()?.deferred.pop_front()
    }

    pub(super) fn deferred_calls(&self) -> usize {
        self.extras.borrow().as_ref().map_or(0, |extras| extras.deferred.len())
    }
}
