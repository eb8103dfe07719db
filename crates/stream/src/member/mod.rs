//! The actor on each worker that takes in packets and runs the worker's stages.
//!
//! A stage is a future that this actor polls in its handlers, and is no time loop. So a stage that
//! waits for elements is simply at rest: a run can end, and actors can move or be saved, while it
//! lives on.

mod hub;

pub(crate) use hub::Hub;

use crate::form::unfit;
use crate::plan::{Work, foreign_handle};
use crate::post::Packet;
use crate::results::{Report, StageReport};
use crate::{End, Group, Plan, Stage, Totals};
use imbrex_core::wire::Parcel;
use imbrex_runtime::{Actor, Cx, Error, Handle, Result, Site};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

/// The actor that runs a worker's stages. A [`Stage`] has its `Cx`.
#[derive(Default)]
pub struct Member {
    hub: Option<Rc<Hub>>,
    tasks: Vec<Task>,
    /// Whether a handler is running, which will see to any stage that is woken.
    attending: Arc<AtomicBool>,
    /// Whether the job is being kept from quiescence, for another program's sake.
    holding: bool,
}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Member").finish_non_exhaustive()
    }
}

/// A stage on this worker.
struct Task {
    group: Group,
    work: Option<Work>,
    result: Option<Parcel>,
    alarm: Arc<Alarm>,
    busy: Duration,
}

struct Alarm {
    woken: AtomicBool,
    attending: Arc<AtomicBool>,
    nudge: Box<dyn Fn() + Send + Sync>,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    /// A handler clears `attending` and then reads `woken`, so one of the two sends the nudge.
    fn wake_by_ref(self: &Arc<Self>) {
        if !self.woken.swap(true, SeqCst) && !self.attending.load(SeqCst) {
            (self.nudge)();
        }
    }
}

/// Sets up the channels. It is answered before anything is sent on them.
#[derive(Serialize, Deserialize)]
pub(crate) struct Begin {
    pub(crate) fingerprint: u64,
    pub(crate) groups: Vec<Range<usize>>,
    pub(crate) args: Parcel,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    StartStages,
    /// No actor will send any more.
    EndActors,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AskForReport;

impl Actor for Member {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self::default())
    }
}

impl Handle<Begin> for Member {
    type Reply = ();

    fn handle(&mut self, begin: Begin, cx: &Cx<Self>) -> Result<()> {
        let plan = cx.provided::<Plan>().filter(|plan| plan.fingerprint() == begin.fingerprint);
        let Some(plan) = plan else {
            return Err(Error::usage(
                "the driver's plan of streams is not the one that is registered here; register the \
                 one that is started, and give all ranks the same flags",
            ));
        };
        (self.hub, self.tasks) = (Some(Hub::install(plan, begin, cx)?), Vec::new());
        Ok(())
    }
}

impl Handle<Order> for Member {
    type Reply = ();

    fn handle(&mut self, order: Order, cx: &Cx<Self>) -> Result<()> {
        self.attend(|member, hub| {
            match order {
                Order::StartStages => member.start_stages(hub, cx),
                Order::EndActors => hub.retire(End::Actors),
            }
            Ok(())
        })
    }
}

impl Handle<Packet> for Member {
    type Reply = ();

    fn handle(&mut self, packet: Packet, _: &Cx<Self>) -> Result<()> {
        self.attend(|_, hub| accept(hub, packet))
    }
}

fn accept(hub: &Hub, packet: Packet) -> Result<()> {
    match packet {
        Packet::Down { channel, from, what } => {
            let inlet =
                hub.inlets.get(channel).and_then(Option::as_ref).ok_or_else(foreign_handle)?;
            inlet.borrow_mut().accept(from, what)
        }
        Packet::Up { channel, from, what } => {
            let outlet =
                hub.outlets.get(channel).and_then(Option::as_ref).ok_or_else(foreign_handle)?;
            outlet.borrow_mut().accept(from, what);
            // A producer that waits for room can then go on at once.
            outlet.borrow_mut().sweep(false, hub.post.cx.now())
        }
        Packet::Nudge => {
            hub.post.is_queued.set(false);
            Ok(())
        }
        Packet::Alarm => {
            hub.sleepers.take().into_iter().for_each(Waker::wake);
            Ok(())
        }
        Packet::Foreign(parcel) => accept(hub, parcel.open(0).map_err(unfit::<Packet>)?),
    }
}

impl Handle<AskForReport> for Member {
    type Reply = Report;

    fn handle(&mut self, _: AskForReport, _: &Cx<Self>) -> Result<Report> {
        let hub = self.hub.as_ref().ok_or_else(foreign_handle)?;
        let stage = |Task { group, result, busy, .. }: &Task| {
            let result = result.clone().ok_or_else(|| hub.waits((*group).into()));
            StageReport { group: group.0, result, busy: *busy }
        };
        let totals = hub.outlets.iter().zip(&hub.inlets).map(|(outlet, inlet)| Totals {
            received: inlet.as_ref().map_or(0, |inlet| inlet.borrow().received),
            ..outlet.as_ref().map_or(Totals::default(), |outlet| outlet.borrow().totals)
        });
        Ok(Report { stages: self.tasks.iter().map(stage).collect(), totals: totals.collect() })
    }
}

impl Member {
    fn start_stages(&mut self, hub: &Rc<Hub>, cx: &Cx<Self>) {
        cx.take_from_abroad(|_, parcel| Packet::Foreign(parcel));
        for (group, start) in
            hub.plan.stages.iter().filter(|(group, _)| hub.groups[group.0].contains(&cx.worker()))
        {
            let (attending, nudge) =
                (self.attending.clone(), Box::new(cx.caller(|| Packet::Nudge)));
            let alarm = Arc::new(Alarm { woken: AtomicBool::new(true), attending, nudge });
            let work = Some(start(Stage { hub: hub.clone(), group: *group }));
            self.tasks.push(Task {
                group: *group,
                work,
                result: None,
                alarm,
                busy: Duration::ZERO,
            });
        }
    }

    /// Does `first`, then polls each stage that is woken, and then sends what may go.
    fn attend(&mut self, first: impl FnOnce(&mut Self, &Rc<Hub>) -> Result<()>) -> Result<()> {
        let hub = &self.hub.clone().ok_or_else(foreign_handle)?;
        self.attending.store(true, SeqCst);
        hub.post.is_attending.set(true);
        first(self, hub)?;
        let mut now = hub.post.cx.now();
        for task in self.tasks.iter_mut().filter(|task| task.alarm.woken.swap(false, SeqCst)) {
            task.poll(hub)?;
            let began = std::mem::replace(&mut now, hub.post.cx.now());
            task.busy += now - began;
        }
        let is_woken = |task: &Task| task.work.is_some() && task.alarm.woken.load(SeqCst);
        for (spec, outlet) in hub.plan.channels.iter().zip(&hub.outlets) {
            let is_idle =
                !self.tasks.iter().any(|task| Some(task.group) == spec.source() && is_woken(task));
            outlet.iter().try_for_each(|outlet| outlet.borrow_mut().sweep(is_idle, now))?;
        }
        hub.inlets.iter().flatten().try_for_each(|inlet| inlet.borrow_mut().sweep())?;
        if hub.awaits_partner() != self.holding {
            self.holding = !self.holding;
            hub.post.cx.hold_open(self.holding);
        }
        hub.post.is_attending.set(false);
        self.attending.store(false, SeqCst);
        if self.tasks.iter().any(is_woken) {
            hub.post.nudge();
        }
        hub.noted.take().map_or(Ok(()), Err)
    }
}

impl Task {
    fn poll(&mut self, hub: &Hub) -> Result<()> {
        let Some(work) = &mut self.work else { return Ok(()) };
        let (cx, name) = (&hub.post.cx, &hub.plan.groups[self.group.0].name);
        let (_span, waker) = (cx.span(name), Waker::from(self.alarm.clone()));
        let place = || {
            format!("member {} of stage \"{name}\"", cx.worker() - hub.groups[self.group.0].start)
        };
        let result =
            cx.blaming(place, || match work.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(result) => result.map(Some),
                Poll::Pending => Ok(None),
            })?;
        if result.is_some() {
            (self.work, self.result) = (None, result);
            hub.retire(self.group.into());
        }
        Ok(())
    }
}
