//! Things to do later.

use super::execute::Entry;
use super::{Element, Worker};
use crate::Result;
use crate::roster::WorkerId;
use crate::watch::Spot;
use imbrex_core::{Priority, Time};
use imbrex_trace::{Record, Via};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

/// A call that has been set for later, which [`Cx::cancel`](crate::Cx::cancel) can stop.
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::*;
/// use std::time::Duration;
///
/// struct Watchdog(Option<Timer>);
/// # impl Actor for Watchdog {
/// #     type Init = ();
/// #     fn new((): (), _: &Site) -> Result<Self> { Ok(Self(None)) }
/// # }
///
/// impl Handle<bool> for Watchdog {
///     type Reply = bool;
///     fn handle(&mut self, arm: bool, cx: &Cx<Self>) -> Result<bool> {
///         let was_armed = self.0.take().is_some_and(|timer| cx.cancel(timer));
///         self.0 = arm.then(|| cx.call_after(Duration::from_secs(3600), cx.addr(), false));
///         Ok(was_armed)
///     }
/// }
///
/// Builder::new().register(kind::<Watchdog>("watchdog", 1).handles::<bool>()).drive(|rt| {
///     let dog = rt.spawn::<Watchdog>("dogs", Shape::line(1), ())?.at(0);
///     rt.call(dog, true)?;
///     assert!(rt.ask(dog, false)?);
///     rt.run()
/// })?;
/// # Ok::<(), imbrex::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timer {
    due: Time,
    number: u64,
    worker: WorkerId,
}

struct Alarm {
    owner: Rc<Element>,
    action: Box<dyn FnOnce()>,
}

#[derive(Default)]
pub(super) struct Timers {
    pending: BTreeMap<Timer, Alarm>,
    set: u64,
}

impl Timers {
    pub(super) fn len(&self) -> usize {
        self.pending.len()
    }

    #[inline]
    pub(super) fn next(&self) -> Option<Time> {
        self.pending.first_key_value().map(|(timer, _)| timer.due)
    }
}

impl Worker {
    pub(crate) fn set_timer(
        &self,
        delay: Duration,
        owner: Rc<Element>,
        action: impl FnOnce() + 'static,
    ) -> Timer {
        let mut timers = self.timers.borrow_mut();
        timers.set += 1;
        // The turn's own time would be stale after a long handler, and the timer would be early.
        let timer = Timer { due: self.ports.now() + delay, number: timers.set, worker: self.id };
        let message = self.trace_local(Via::Timer, Priority::NORMAL);
        self.trace_cause(|tracer| tracer.park(Spot::Timer(timer.number), message));
        timers.pending.insert(timer, Alarm { owner, action: Box::new(action) });
        timer
    }

    pub(crate) fn cancel_timer(&self, timer: Timer) -> bool {
        let alarm = self.timers.borrow_mut().pending.remove(&timer);
        if alarm.is_some() {
            self.trace_cause(|tracer| tracer.unpark(Spot::Timer(timer.number)));
        }
        alarm.is_some()
    }

    pub(crate) fn is_pending(&self, timer: Timer) -> bool {
        self.timers.borrow().pending.contains_key(&timer)
    }

    #[inline]
    pub(super) fn fire_timers(&self, now: Time) -> Result<bool> {
        if self.timers.borrow().pending.is_empty() { Ok(false) } else { self.fire_due(now) }
    }

    #[inline(never)]
    fn fire_due(&self, now: Time) -> Result<bool> {
        let mut fired = false;
        while self.timers.borrow().next().is_some_and(|due| due <= now) {
            let Some((timer, alarm)) = self.timers.borrow_mut().pending.pop_first() else { break };
            self.trace_cause(|tracer| {
                tracer.in_hand = tracer.unpark(Spot::Timer(timer.number));
                if let Some(message) = tracer.in_hand {
                    tracer.push(Record::Arrive { at: timer.due.0, message });
                }
            });
            self.guarded(&alarm.owner, Entry::Timer, || {
                (alarm.action)();
                Ok(())
            })?;
            fired = true;
        }
        Ok(fired)
    }
}
