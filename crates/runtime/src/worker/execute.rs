//! A turn: running ready tasks.

use super::broadcast::{Content, Delivery};
use super::head::CallHead;
use super::ready::{Place, Task};
use super::{Element, Worker, foreign_handle};

use crate::letter::Target;
use crate::step::Phase;
use crate::watch::Spot;
use crate::{Error, Result, panics};
use imbrex_core::wire::Parcel;
use imbrex_core::{Priority, Time};
use std::rc::Rc;
use std::time::Duration;

/// How long a turn should last: the network and the mailbox wait that long for attention.
const TURN: Duration = Duration::from_micros(12);
const MOST_TASKS: i32 = 256;
/// A step counts as this many calls, so that few long ones follow a run of short calls.
const STEP_COST: i32 = 8;

/// The priority of a step that begins with long computing.
const SLOW_OPENING: Priority = Priority(1);

/// Reading the clock costs more than a short task. So a turn runs a number of tasks, which is
/// adjusted by how long the last full turn took.
#[derive(Clone, Copy, Default)]
pub(super) struct Budget {
    extra_tasks: i32,
    /// When the last turn began, if it used up its budget.
    full_turn: Option<Time>,
}

/// The ways into an actor's code.
#[derive(Clone, Copy)]
pub(crate) enum Entry {
    /// By the route with this number.
    Call(u32),
    Step,
    Timer,
    /// The callback of `on_reduced`.
    Reduced,
    /// What another crate runs for the actor, such as the callback of `offload_then`.
    Callback,
}

impl Entry {
    pub(super) fn name(self, element: &Element) -> &'static str {
        match self {
            Self::Call(route) => element.site.shard.kind.routes[route as usize].name,
            Self::Step => "step",
            Self::Timer => "timer",
            Self::Reduced => "on_reduced",
            Self::Callback => "callback",
        }
    }
}

impl Worker {
    /// Runs a bounded amount of ready work, and says whether there was any.
    pub(crate) fn turn(&self, now: Time) -> Result<bool> {
        // An ending wave that has just come must be answered before any more of the actors' code runs.
        self.advance_waves()?;
        if self.ending.get() {
            return Ok(false);
        }
        if self.stall_due.get().is_some_and(|due| due <= now) {
            self.widen_stalled_leads(now)?;
        }
        let fired = self.fire_timers(now)?;
        let mut budget = self.budget.get();
        match budget.full_turn.map(|began| now - began) {
            Some(took) if took < TURN / 2 => {
                budget.extra_tasks = (2 * budget.extra_tasks + 1).min(MOST_TASKS - 1);
            }
            Some(took) if took > 16 * TURN => budget.extra_tasks = 0,
            Some(took) if took > 2 * TURN => budget.extra_tasks /= 2,
            _ => {}
        }
        // Once in a turn is enough, and keeps packets few.
        let (mut left, mut has_hurried) = (budget.extra_tasks + 1, false);
        while left > 0 {
            let Some((place, task)) = self.ready.borrow_mut().pop() else { break };
            if !has_hurried && !matches!(place, Place::Remote) {
                has_hurried = self.hurry_inputs();
            }
            self.execute(place, task, &mut left)?;
            self.flush();
        }
        self.budget.set(Budget { full_turn: (left <= 0).then_some(now), ..budget });
        let ran = left <= budget.extra_tasks;
        if !ran && self.ready.borrow_mut().trim() {
            self.shards.borrow().iter().flat_map(|shard| &shard.trays).for_each(|tray| tray.trim());
            self.frames.borrow_mut().shrink_to_fit();
        }
        self.advance_waves()?;
        self.flush();
        self.check_backlog()?;
        Ok(ran || fired)
    }

    /// Takes a frame from another rank, and a turn. A call that would be that turn's only task
    /// does not go through the queue.
    #[inline(always)]
    pub(crate) fn run_at_once(&self, mut parcel: Parcel, now: Time) -> Result<()> {
        let is_free = !self.watched && !self.ending.get() && self.are_waves_still();
        match CallHead::read(&parcel.body) {
            Some(CallHead { origin, epoch, .. })
                if is_free && self.ready.borrow().len() == 0 && self.has_reached(origin, epoch) =>
            {
                self.received.add(1);
                self.run_parcel(&mut parcel)?;
                self.flush();
                Ok(())
            }
            _ => self.accept_frame(parcel).and_then(|()| self.turn(now)).map(drop),
        }
    }

    #[inline(always)]
    pub(super) fn enqueue(&self, priority: Priority, remote: bool, task: Task) {
        self.ready.borrow_mut().push(priority, remote && self.charter.policy.remote_first, task);
    }

    #[inline]
    fn check_backlog(&self) -> Result<()> {
        let waiting = self.ready.borrow().len() as u64 + self.stored.get();
        if waiting > self.charter.mailbox_limit { Err(self.overflow(waiting)) } else { Ok(()) }
    }

    #[inline(always)]
    fn execute(&self, place: Place, task: Task, left: &mut i32) -> Result<()> {
        match task {
            Task::Call { element, route, place } => {
                *left -= 1;
                self.run_call(&element, route, place)
            }
            Task::Frame(frame) => {
                *left -= 1;
                self.run_frame(frame)
            }
            Task::Cast(cast) => self.run_cast(place, cast, left),
            Task::Step(element) => {
                *left -= STEP_COST;
                self.run_step(&element)
            }
        }
    }

    /// Runs an actor's code, and names the actor in any error or panic.
    #[inline(always)]
    pub(crate) fn guarded<T>(
        &self,
        element: &Element,
        entry: Entry,
        code: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let timing = self.begin_timing(element);
        if self.watched {
            self.begin_task(element, entry);
        }
        let outcome = panics::catch(code);
        if self.watched {
            self.end_task(element);
        }
        if let Some(timing) = timing {
            self.end_timing(element, timing);
        }
        self.noted().and(outcome).map_err(|error| blame(error, element, entry))
    }

    #[inline(always)]
    fn run_call(&self, element: &Rc<Element>, route: u32, place: u32) -> Result<()> {
        if element.is_in_step() {
            self.defer(element, route, place);
            return Ok(());
        }
        let tray = &element.site.shard.trays[route as usize];
        self.meters.calls.add(1);
        if self.watched {
            self.trace_cause_of_call(element, route, place);
        }
        self.guarded(element, Entry::Call(route), || tray.run(element, place))
    }

    #[cold]
    fn trace_cause_of_call(&self, element: &Element, route: u32, place: u32) {
        self.trace_cause(|tracer| tracer.in_hand = tracer.unpark(element.tray_spot(route, place)));
    }

    /// Runs or defers the letter at `at`, whose message is in hand.
    #[inline(always)]
    fn run_encoded(
        &self,
        element: &Rc<Element>,
        route: u32,
        parcel: &mut Parcel,
        mut at: usize,
    ) -> Result<()> {
        let (tray, entry) = (&element.site.shard.trays[route as usize], Entry::Call(route));
        if element.is_in_step() {
            let place = panics::catch(|| tray.put_encoded(parcel, &mut at));
            let place = place.map_err(|error| blame(error, element, entry))?;
            self.trace_cause(|tracer| {
                let message = tracer.in_hand.take();
                tracer.park(element.tray_spot(route, place), message);
            });
            self.defer(element, route, place);
            return Ok(());
        }
        self.meters.calls.add(1);
        self.guarded(element, entry, || tray.run_encoded(element, parcel, &mut at))
    }

    fn defer(&self, element: &Element, route: u32, place: u32) {
        element.extras().deferred.push_back((route, place));
        self.stored.add(1);
    }

    #[inline(never)]
    fn run_frame(&self, frame: u32) -> Result<()> {
        let mut parcel = self.frames.borrow_mut().remove(frame as usize);
        self.trace_cause(|tracer| tracer.in_hand = tracer.unpark(Spot::Frame(frame)));
        self.run_parcel(&mut parcel)
    }

    #[inline(always)]
    fn run_parcel(&self, parcel: &mut Parcel) -> Result<()> {
        let mut at = CallHead::LEN;
        let to = Target::read(&parcel.body, &mut at).ok_or_else(foreign_handle)?;
        self.run_encoded(&self.addressee(to.array, to.ordinal)?, to.route, parcel, at)
    }

    #[inline(never)]
    fn run_cast(&self, place: Place, mut cast: Box<Delivery>, left: &mut i32) -> Result<()> {
        let Delivery { content, next, message } = &mut *cast;
        *left -= 1;
        let (array, subset, route, letter) = match &*content {
            &Content::Start { run, arrays, until, afresh } => {
                self.run.set(run);
                self.begin_load();
                if afresh {
                    self.restart_gauge();
                }
                self.trace_cause(|tracer| tracer.start = *message);
                let shards = self.shards.borrow();
                shards[..arrays as usize]
                    .iter()
                    .for_each(|shard| self.start_array(shard, run, until));
                return Ok(());
            }
            Content::Letter { array, subset, route, letter } => (*array, *subset, *route, letter),
        };
        let shard = self.shard(array)?;
        loop {
            let Some(member) = shard.local_members(subset)?.get(*next).cloned() else {
                return Ok(());
            };
            if *left < 0 {
                self.ready.borrow_mut().put_back(place, Task::Cast(cast));
                return Ok(());
            }
            (*left, *next) = (*left - 1, *next + 1);
            self.trace_cause(|tracer| tracer.in_hand = *message);
            self.run_encoded(&member, route, &mut letter.clone(), 0)?;
        }
    }

    /// Has the actor's time loop polled soon.
    #[inline]
    pub(crate) fn schedule_step(&self, element: &Rc<Element>) {
        let stepper = element.stepper();
        if !stepper.queued.replace(true) {
            let is_slow = stepper.opens_slowly.get() && stepper.phase() == Phase::Between;
            let priority = if is_slow { SLOW_OPENING } else { Priority::NORMAL };
            self.enqueue(priority, stepper.boundary.get(), Task::Step(element.clone()));
        }
    }

    /// Polls a time loop. If that ends a step, the next one is opened at once: a step usually
    /// begins by sending what the last one computed, and others are waiting for that.
    ///
    /// A step that begins with its longest computing goes behind all other work instead. That would
    /// else hold up the short exchanges of earlier steps, which other workers are waiting for.
    #[inline(never)]
    fn run_step(&self, element: &Rc<Element>) -> Result<()> {
        let stepper = element.stepper();
        stepper.queued.set(false);
        if !matches!(stepper.phase(), Phase::Between | Phase::Inside) {
            return Ok(());
        }
        // A loop is made at its first turn, so that those that end without waiting share memory.
        let shard = &element.site.shard;
        if let Some(step_loop) = shard.kind.steps.filter(|_| !stepper.has_loop()) {
            stepper.start(
                step_loop(element.clone()),
                self.mailbox.waker(shard.id, element.site.ordinal()),
            );
            self.trace_cause(|tracer| tracer.in_hand = tracer.start);
        }
        let first = if stepper.phase() == Phase::Between { Phase::Opening } else { Phase::Inside };
        for manner in [first, Phase::Opening] {
            self.gauge.take_length();
            let phase = self.guarded(element, Entry::Step, || stepper.poll(manner))?;
            if let Some(length) = self.gauge.take_length()
                && self.roster.workers() > 1
            {
                stepper.learn(manner, length);
            }
            if phase == Phase::Inside {
                return Ok(());
            }
            self.count_step(element, phase);
            while let Some((route, place)) = element.next_deferred() {
                self.stored.add(-1);
                self.run_call(element, route, place)?;
            }
            if phase != Phase::Between || self.hold_if_ahead(element)? {
                return Ok(());
            }
            if stepper.opens_slowly.get() {
                break;
            }
        }
        self.schedule_step(element);
        Ok(())
    }
}

#[cold]
fn blame(error: Error, element: &Element, entry: Entry) -> Error {
    let site = &element.site;
    // The services of imbrex's own crates say what was at work in their own terms.
    if site.shard.name.starts_with("imbrex.") {
        return error.within(format_args!("rank {}", site.rank()));
    }
    let step = element.stepper.as_ref().map(|stepper| format!(" at step {}", stepper.step()));
    let call = match entry {
        Entry::Call(_) => format!(" handling `{}`", entry.name(element)),
        _ => String::new(),
    };
    let step = step.unwrap_or_default();
    error.within(format_args!("actor {site}{step}{call} on rank {}", site.rank()))
}
