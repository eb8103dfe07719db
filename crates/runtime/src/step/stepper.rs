//! The state of one actor's time loop.

use super::inbox::Inbox;
use crate::worker::Element;
use crate::{Cx, Flow, Result, Step};
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

/// The future that takes an actor's steps until it pauses or is done.
pub(crate) type StepLoop = Pin<Box<dyn Future<Output = Result<Flow>>>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Waits for the driver to run. There is no future.
    #[default]
    Paused,
    /// The future has let go of the actor, and the next poll begins a step.
    Between,
    /// Like `Between`, but too far ahead of an array that it sends to.
    Held,
    /// In a step's first poll, which mostly follows the last step at once, so that its sends leave
    /// early. A receive gives way here even if its input has come, so that others open theirs too.
    Opening,
    /// The future holds the actor, so calls must wait.
    Inside,
    Done,
}

/// How long a poll took, in units of about 4 µs, so that it fits beside an actor's flags.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Length(u16);

impl Length {
    /// Too short to matter.
    pub(crate) const SHORT: Self = Self(0);

    pub(crate) fn of_nanos(nanos: u64) -> Self {
        Self(u16::try_from(nanos >> 12).unwrap_or(u16::MAX))
    }
}

#[derive(Default)]
pub(crate) struct Stepper {
    step: Cell<u64>,
    phase: Cell<Phase>,
    /// Whether the ready queue holds a task for this loop.
    pub(crate) queued: Cell<bool>,
    /// Whether it has sent input to another rank.
    pub(crate) boundary: Cell<bool>,
    /// Whether this step sent input too far ahead of its receivers; see `worker::pace`.
    pub(crate) ahead: Cell<bool>,
    /// Whether it is paused without having asked to be; see `worker::pause`.
    pub(crate) cut_short: Cell<bool>,
    /// Whether its steps do their longest computing before they first wait; see `Worker::run_step`.
    pub(crate) opens_slowly: Cell<bool>,
    /// The longest poll since the last opening that was timed.
    longest: Cell<Length>,
    future: Cell<Option<StepLoop>>,
    waker: RefCell<Option<Waker>>,
    pub(super) inbox: RefCell<Inbox>,
}

impl Stepper {
    #[inline]
    pub(crate) fn step(&self) -> u64 {
        self.step.get()
    }

    #[inline]
    pub(crate) fn phase(&self) -> Phase {
        self.phase.get()
    }

    #[inline]
    pub(crate) fn enter(&self, phase: Phase) {
        self.phase.set(phase);
    }

    pub(crate) fn resume_at(&self, step: u64, phase: Phase) {
        self.step.set(step);
        self.enter(phase);
    }

    /// Takes over from `other`, which is not running.
    pub(crate) fn succeed(&self, other: &Self) {
        self.resume_at(other.step(), other.phase());
        self.boundary.set(other.boundary.get());
        self.inbox.swap(&other.inbox);
    }

    pub(crate) fn is_running(&self) -> bool {
        !matches!(self.phase(), Phase::Paused | Phase::Done)
    }

    #[inline]
    pub(super) fn is_own(&self, waker: &Waker) -> bool {
        self.waker.borrow().as_ref().is_some_and(|own| own.will_wake(waker))
    }

    #[inline]
    pub(crate) fn has_loop(&self) -> bool {
        self.waker.borrow().is_some()
    }

    pub(crate) fn start(&self, future: StepLoop, waker: Waker) {
        self.future.set(Some(future));
        self.waker.replace(Some(waker));
    }

    /// Polls the loop once, in `phase`, and returns the phase that this leaves it in.
    #[inline]
    pub(crate) fn poll(&self, phase: Phase) -> Result<Phase> {
        let waker = self.waker.borrow();
        let (Some(mut future), Some(waker)) = (self.future.take(), waker.as_ref()) else {
            return Ok(self.phase());
        };
        self.enter(phase);
        match future.as_mut().poll(&mut Context::from_waker(waker))? {
            Poll::Ready(Flow::Done) => self.enter(Phase::Done),
            Poll::Ready(_) => self.enter(Phase::Paused),
            Poll::Pending => {
                self.future.set(Some(future));
                if self.phase() == Phase::Opening {
                    self.enter(Phase::Inside);
                }
            }
        }
        Ok(self.phase())
    }

    /// Learns from a timed poll. Packing a large block's halos also takes long, but far less than
    /// the computing that follows, and other actors wait for those.
    #[cold]
    pub(crate) fn learn(&self, manner: Phase, length: Length) {
        if manner == Phase::Opening {
            let rest = self.longest.take();
            self.opens_slowly.set(length > Length::SHORT && length >= rest);
        } else {
            self.longest.set(self.longest.get().max(length));
        }
    }

    /// Frees what only a running loop needs. The future owns a reference to its own actor.
    pub(crate) fn release(&self) {
        self.future.take();
        self.waker.take();
    }
}

// The borrow is what keeps calls out of a step: the worker defers them while it lasts.
#[allow(clippy::await_holding_refcell_ref)]
pub(crate) fn step_loop<A: Step>(element: Rc<Element>) -> StepLoop {
    Box::pin(async move {
        let cx = Cx::<A>::new(element);
        let (element, stepper) = (&cx.element, cx.element.stepper());
        loop {
            let flow = element.state::<A>().step(&cx).await?;
            element.site.host().noted()?;
            element.close_inbox(if flow == Flow::Done { u64::MAX } else { stepper.step() })?;
            stepper.step.set(stepper.step() + 1);
            if flow != Flow::Continue {
                return Ok(flow);
            }
            if element.site.shard.pause.is_due(stepper.step()) {
                stepper.cut_short.set(true);
                return Ok(Flow::Sync);
            }
            stepper.enter(Phase::Between);
            // The worker sees the phase, and polls again without being woken.
            poll_fn(|_| {
                if stepper.phase() == Phase::Between { Poll::Pending } else { Poll::Ready(()) }
            })
            .await;
        }
    })
}
