//! What one worker's stages and actors share.

use super::Begin;
use crate::inlet::Inlet;
use crate::outlet::Outlet;
use crate::post::{Post, Side};
use crate::{End, Member, Plan, partner};
use imbrex_core::wire::Parcel;
use imbrex_runtime::{Cx, Error, Priority, Result, Site};
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

pub(crate) struct Hub {
    pub(crate) plan: Arc<Plan>,
    pub(crate) post: Rc<Post>,
    /// Each group's workers.
    pub(crate) groups: Vec<Range<usize>>,
    pub(crate) args: Parcel,
    /// By channel, where this worker has that end.
    pub(crate) outlets: Vec<Option<Rc<RefCell<Outlet>>>>,
    pub(crate) inlets: Vec<Option<Rc<RefCell<Inlet>>>>,
    pub(crate) sleepers: RefCell<Vec<Waker>>,
    /// An error from a call that could not return one.
    pub(super) noted: Cell<Option<Error>>,
}

/// Where a worker's actors find its hub.
type Current = RefCell<Option<Rc<Hub>>>;

impl Hub {
    /// Makes this worker's ends of all channels.
    pub(super) fn install(
        plan: Arc<Plan>,
        Begin { groups, args, .. }: Begin,
        cx: &Cx<Member>,
    ) -> Result<Rc<Self>> {
        let post = Rc::new(Post {
            cx: cx.with_priority(Priority::NORMAL),
            is_attending: false.into(),
            is_queued: false.into(),
        });
        let (outlets, inlets, sleepers, noted) = Default::default();
        let mut hub =
            Self { plan: plan.clone(), post, groups, args, outlets, inlets, sleepers, noted };
        for (channel, spec) in plan.channels.iter().enumerate() {
            let side = |end: Option<End>| match end {
                None => partner::far_side(spec, cx.partners()),
                Some(end) => {
                    let workers = if let End::Group(group) = end {
                        hub.groups[group.0].clone()
                    } else {
                        0..cx.workers()
                    };
                    Ok(Side { partner: None, workers, channel, name: hub.name(end) })
                }
            };
            let (from, to) = (side(spec.from)?, side(spec.to.map(End::Group))?);
            let is_here =
                |side: &Side| side.partner.is_none() && side.workers.contains(&cx.worker());
            let place = |side: &Side| is_here(side).then(|| cx.worker() - side.workers.start);
            let outlet = place(&from).map(|me| {
                Outlet::new(hub.post.clone(), spec, (me, from.workers.len()), to.clone())
            });
            let inlet = place(&to).map(|me| Inlet::new(hub.post.clone(), me, to, from));
            hub.outlets.push(outlet.map(RefCell::new).map(Rc::new));
            hub.inlets.push(inlet.map(RefCell::new).map(Rc::new));
        }
        let hub = Rc::new(hub);
        cx.worker_local(Current::default).replace(Some(hub.clone()));
        Ok(hub)
    }

    pub(crate) fn of(site: &Site) -> Result<Rc<Self>> {
        let hub = site.worker_local(Current::default).borrow().clone();
        hub.ok_or_else(|| {
            Error::new(
                "the streams have not been started; call `Streams::start` before actors send",
            )
        })
    }

    pub(crate) fn name(&self, end: End) -> String {
        match end {
            End::Group(group) => format!("group \"{}\"", self.plan.groups[group.0].name),
            End::Actors => "actors".into(),
        }
    }

    /// Keeps the first error, to end the job with.
    pub(crate) fn note(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.noted.set(Some(self.noted.take().unwrap_or(error)));
            self.post.nudge();
        }
    }

    /// Closes the channels that `end` produces for, and leaves those that it consumes.
    pub(super) fn retire(&self, end: End) {
        for ((spec, outlet), inlet) in
            self.plan.channels.iter().zip(&self.outlets).zip(&self.inlets)
        {
            outlet
                .iter()
                .filter(|_| spec.from == Some(end))
                .for_each(|outlet| outlet.borrow_mut().close(false));
            inlet
                .iter()
                .filter(|_| spec.to.map(End::Group) == Some(end))
                .for_each(|inlet| inlet.borrow_mut().leave());
        }
    }

    /// What `end` waits for here.
    pub(super) fn waits(&self, end: End) -> Vec<String> {
        let mut waits = Vec::new();
        for ((spec, outlet), inlet) in
            self.plan.channels.iter().zip(&self.outlets).zip(&self.inlets)
        {
            let name = &spec.options.name;
            let outlet =
                outlet.as_ref().filter(|_| spec.from == Some(end)).map(|outlet| outlet.borrow());
            waits.extend(outlet.filter(|outlet| outlet.has_waiters()).map(|outlet| outlet.wait()));
            if spec.to.map(End::Group) == Some(end)
                && inlet.as_ref().is_some_and(|inlet| inlet.borrow().is_awaited())
            {
                waits.push(format!("an element or the end of channel \"{name}\""));
            }
        }
        waits
    }

    pub(super) fn awaits_partner(&self) -> bool {
        self.outlets.iter().flatten().any(|outlet| outlet.borrow().awaits_partner())
            || self.inlets.iter().flatten().any(|inlet| inlet.borrow().awaits_partner())
    }
}
