//! The scheduler: a state machine that holds some actors and runs whichever has work.
//!
//! A host drives it through three calls: [`Worker::accept`] for each piece of mail,
//! [`Worker::turn`] to run ready work, and [`Worker::rest`] when there was neither. It reaches the
//! world only through [`Ports`]: it reads no clock, and has no static and no random state. So
//! threads and a simulator can drive the same code. Only `sync` touches files, for checkpoints.
//!
//! Actors' code calls back into the worker, so its parts are in cells. No borrow of one is held
//! while an actor's code runs.

mod broadcast;
mod conductor;
mod define;
mod diagnosis;
mod element;
mod execute;
mod gauge;
mod head;
mod mail;
mod observe;
mod pace;
mod pause;
mod post;
mod ready;
mod reduction;
mod shard;
mod sync;
mod timers;
mod tuning;
mod waves;

pub(crate) use conductor::{Goal, Settle};
pub(crate) use define::{Definition, Inits};
pub(crate) use diagnosis::Findings;
pub(crate) use element::Element;
pub(crate) use execute::Entry;
pub(crate) use head::InputHead;
pub(crate) use mail::{Errand, Mail, Mailbox, Typed, open_typed};
pub(crate) use shard::Shard;
pub(crate) use sync::{Change, Session, Shelf};
pub use timers::Timer;

use crate::array::{ArrayId, Ordinal};
use crate::balancing::Balancing;
use crate::registry::Registry;
use crate::roster::{Roster, WorkerId};
use crate::settings::Settings;
use crate::shared::SharedValue;
use crate::watch::{Meters, Tracer};
use crate::{Error, Message, Policy, Result, Shared, panics};
use imbrex_core::wire::Parcel;
use imbrex_core::{Bytes, Priority, Rank, Time};
use imbrex_net::{Frame, Lane};
use imbrex_team::{Mode, Team};
use imbrex_trace::Track;
use slab::Slab;
use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

/// A message's sender, which is an actor or else the driver, and its receiver.
pub(crate) type Pair = (Option<(ArrayId, Ordinal)>, (ArrayId, Ordinal));

/// Work for another thread, which returns what its worker is to do next.
pub(crate) type Background = Box<dyn FnOnce() -> Errand + Send>;

/// All that a worker can do to the world.
pub(crate) trait Ports {
    fn now(&self) -> Time;
    /// Hands mail to the worker at `position` on this rank.
    fn post(&self, position: u32, mail: Mail);
    fn send(&self, rank: Rank, frame: Frame);
    /// Sends a frame of the normal priority that has no bulk.
    fn send_plain(&self, rank: Rank, worker: u32, body: Bytes) {
        let (lane, parcel) = (Lane::Data(Priority::NORMAL), Parcel { body, bulk: Vec::new() });
        self.send(rank, Frame { worker, lane, parcel });
    }
    /// Has all that aggregation holds sent.
    fn hurry(&self);
    /// How many packets this rank has sent.
    fn packets(&self) -> u64;
    /// Changes how this rank's cores work together.
    fn set_mode(&self, mode: Mode);
    /// Has `chore` done while the worker goes on.
    fn background(&self, chore: Background) -> Result<()>;
    /// Makes `SIGTERM` a warning for the rest of the job.
    fn catch_termination(&self) {}

    // Only the simulator's ports are asked the rest.

    /// Lets the time of one task pass.
    fn spend(&self) {}
    /// Lets exactly this time pass.
    fn pass(&self, _: Duration) {}
    /// Says what the next `post` or `send` must keep its order with; see `Charter::shuffled`.
    fn shuffle(&self, _to: WorkerId, _: Priority, _: Option<Pair>) {}
    fn toss(&self) -> bool {
        false
    }
}

/// What every worker of a job agrees on.
pub(crate) struct Charter {
    pub(crate) registry: Registry,
    pub(crate) roster: Arc<Roster>,
    pub(crate) abroad: crate::abroad::Abroad,
    pub(crate) policy: Policy,
    pub(crate) balancing: Balancing,
    /// The bytes per second that actors are expected to move at, until some have.
    pub(crate) bandwidth: f64,
    pub(crate) network: Option<crate::Network>,
    pub(crate) mailbox_limit: u64,
    /// The most records that a worker keeps, if the job is traced.
    pub(crate) trace_limit: Option<usize>,
    /// Whether anything subscribes to logs.
    pub(crate) logs: bool,
    /// What `IMBREX_SPREAD=auto` can choose from.
    pub(crate) modes: Vec<Mode>,
    /// Whether every leader has a driver, and not only the first.
    pub(crate) spmd: bool,
    pub(crate) simulated: bool,
    /// Whether every message goes through the ports, which may then reorder them.
    pub(crate) shuffled: bool,
    pub(crate) offloading: crate::Offloading,
    pub(crate) memory: crate::memory::Memory,
    pub(crate) grounds: Option<crate::Grounds>,
    /// See `Site::process_local`.
    pub(crate) locals: std::sync::Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
    /// A simulated job has none.
    #[cfg(feature = "tokio")]
    pub(crate) bridge: Option<crate::bridge::Bridge>,
}

impl Charter {
    /// With nothing that needs real cores.
    pub(crate) fn new(registry: Registry, settings: &Settings, roster: Roster, spmd: bool) -> Self {
        Self {
            registry,
            roster: Arc::new(roster),
            abroad: Default::default(),
            policy: settings.policy,
            balancing: settings.balancing.clone(),
            bandwidth: settings.link.as_ref().and_then(|link| link.bandwidth).unwrap_or(1e9),
            network: settings.wiring.network.clone(),
            mailbox_limit: settings.mailbox_limit,
            trace_limit: settings.trace.as_ref().map(|_| settings.trace_limit),
            logs: crate::host::has_subscriber(),
            modes: Vec::new(),
            spmd,
            simulated: settings.seed.is_some(),
            shuffled: false,
            offloading: settings.offloading.clone(),
            memory: settings.memory.clone(),
            grounds: None,
            locals: Default::default(),
            #[cfg(feature = "tokio")]
            bridge: None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Count(Cell<u64>);

impl Count {
    #[inline]
    pub(crate) fn add(&self, change: i64) {
        self.0.set(self.0.get().wrapping_add_signed(change));
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.get()
    }

    /// A counter about to wrap, so that every run shows that wrapping is harmless.
    fn near_limit() -> Self {
        Self(Cell::new(u64::MAX - 5))
    }
}

pub(crate) struct Worker {
    pub(crate) id: WorkerId,
    pub(crate) rank: Rank,
    /// The workers of this rank.
    siblings: Range<WorkerId>,
    parent: Option<WorkerId>,
    children: Vec<WorkerId>,
    pub(crate) roster: Arc<Roster>,
    pub(crate) charter: Arc<Charter>,
    pub(crate) team: Team,
    pub(crate) mailbox: Arc<Mailbox>,
    ports: Box<dyn Ports>,
    this: Weak<Self>,

    shards: RefCell<Vec<Rc<Shard>>>,
    shared: RefCell<Vec<Arc<SharedValue>>>,
    /// They are few, so a scan beats a hash.
    locals: RefCell<Vec<(TypeId, Rc<dyn Any>)>>,

    ready: RefCell<ready::Ready>,
    /// Calls from other ranks, still encoded.
    frames: RefCell<Slab<Parcel>>,
    /// How many tasks a turn may run; see `Worker::turn`.
    budget: Cell<execute::Budget>,
    post: post::Post,
    casts: RefCell<broadcast::Casts>,
    reductions: RefCell<reduction::Channels>,
    timers: RefCell<timers::Timers>,
    waves: waves::Waves,
    conductor: RefCell<conductor::Conductor>,
    inits: RefCell<Option<Inits>>,
    /// The number of the latest run that this worker has started.
    run: Cell<u64>,
    /// At the root: when to see whether an array's pace has stalled.
    stall_due: Cell<Option<Time>>,
    tuning: RefCell<tuning::Tuning>,
    syncs: sync::Syncs,
    warning: pause::Warning,
    gauge: gauge::Gauge,

    meters: Meters,
    tracer: Option<Box<RefCell<Tracer>>>,
    /// Whether a trace, a log or the simulator needs to know when tasks begin and end.
    watched: bool,
    shuffled: bool,
    /// The actor whose code is running, if the worker is watched.
    pub(crate) running: Cell<Option<(ArrayId, Ordinal)>>,
    /// When this worker last passed on a request for the job's state.
    asked_for_state: Cell<Option<Time>>,

    /// Messages to and from other workers, for quiescence.
    sent: Count,
    received: Count,
    /// Messages that wait in inboxes, for the end of a step, or for a reader.
    pub(crate) stored: Count,
    /// Things outside the runtime that may yet make work here.
    pub(crate) outside: Count,
    /// What steps here wait for that the runtime cannot see, and what the driver must yet do; see `seam`.
    pub(crate) explanations: RefCell<Vec<String>>,
    pub(crate) debts: RefCell<Vec<&'static str>>,
    /// An error from a call that could not return one.
    noted: Cell<Option<Error>>,
    /// Whether the job is ending, so that no more of the actors' code may run.
    ending: Cell<bool>,
    stopped: Cell<bool>,
}

impl Worker {
    pub(crate) fn new(
        id: WorkerId,
        charter: Arc<Charter>,
        team: Team,
        mailbox: Arc<Mailbox>,
        ports: Box<dyn Ports>,
    ) -> Rc<Self> {
        let roster = charter.roster.clone();
        let rank = roster.find(id).0;
        Rc::new_cyclic(|this| Self {
            id,
            rank,
            siblings: roster.workers_of(rank),
            parent: roster.parent(id),
            children: roster.children(id),
            roster,
            tuning: RefCell::new(tuning::tuner(if id == 0 { &charter.modes } else { &[] })),
            meters: Meters::default(),
            tracer: charter.trace_limit.map(|limit| Box::new(Tracer::new(id, limit).into())),
            watched: charter.trace_limit.is_some() || charter.logs || charter.simulated,
            shuffled: charter.shuffled,
            running: Cell::new(None),
            asked_for_state: Cell::new(None),
            charter,
            team,
            mailbox,
            ports,
            this: this.clone(),
            shards: RefCell::default(),
            shared: RefCell::default(),
            locals: RefCell::default(),
            ready: RefCell::default(),
            frames: RefCell::default(),
            budget: Cell::default(),
            post: post::Post::default(),
            casts: RefCell::default(),
            reductions: RefCell::default(),
            timers: RefCell::default(),
            waves: waves::Waves::default(),
            conductor: RefCell::default(),
            inits: RefCell::default(),
            run: Cell::new(0),
            stall_due: Cell::new(None),
            syncs: sync::Syncs::default(),
            warning: pause::Warning::default(),
            gauge: gauge::Gauge::default(),
            sent: Count::near_limit(),
            received: Count::near_limit(),
            stored: Count::default(),
            outside: Count::default(),
            explanations: RefCell::default(),
            debts: RefCell::default(),
            noted: Cell::new(None),
            ending: Cell::new(false),
            stopped: Cell::new(false),
        })
    }

    /// Call this when there was no mail and a turn found no work. It returns when the worker
    /// next needs a turn even if no mail comes.
    pub(crate) fn rest(&self, now: Time) -> Result<Option<Time>> {
        if self.ending.get() {
            return Ok(None);
        }
        let (timer, pace) = (self.timers.borrow().next(), self.stall_due.get());
        // At the root, the end of a wave may have made more to do.
        let wave = if self.answer_at_rest()? { Some(now) } else { self.conduct(now)? };
        Ok([timer, wave, pace].into_iter().flatten().min())
    }

    /// Whether a turn would find a task.
    pub(crate) fn has_tasks(&self) -> bool {
        self.ready.borrow().len() > 0 && !self.ending.get()
    }

    /// Whether the driver has ended the job.
    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.get()
    }

    /// Ends the actors' part in the job, and runs their destructors.
    fn drop_actors(&self) -> Result<()> {
        self.ending.set(true);
        let dropped = panics::catch(|| {
            for shard in self.shards.borrow().iter() {
                shard.elements().iter().for_each(|element| element.clear());
            }
            self.locals.take();
            Ok(())
        });
        dropped.map_err(|error| error.within("dropping an actor"))
    }

    /// Drops the actors, and then all else that refers to the worker, which is not freed without
    /// this. It returns what was traced.
    pub(crate) fn retire(&self) -> (Option<Track>, Result<()>) {
        self.trace_load();
        let (dropped, track) = (self.drop_actors(), self.take_track());
        let freed = panics::catch(|| {
            self.shut_down();
            Ok(())
        });
        (track, dropped.and(freed.map_err(|error| error.within("dropping a message"))))
    }

    fn shut_down(&self) {
        self.shards.take().iter().for_each(|shard| shard.clear());
        self.ready.take();
        self.casts.take();
        self.reductions.take();
        self.timers.take();
        self.syncs.clear();
        self.post.clear();
        self.mailbox.close();
    }

    /// Keeps the first error, to end the job with when the current task returns.
    #[inline]
    pub(crate) fn note(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.noted.set(Some(self.noted.take().unwrap_or(error)));
        }
    }

    #[inline]
    pub(crate) fn noted(&self) -> Result<()> {
        self.noted.take().map_or(Ok(()), Err)
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.ports.now() - Time(0)
    }

    /// Under the simulator, makes what is running take `span` longer.
    pub(crate) fn pass(&self, span: Duration) {
        self.ports.pass(span);
    }

    /// Sends a frame at once, and neither counts nor traces it.
    pub(crate) fn send_bare(&self, rank: Rank, frame: Frame) {
        self.ports.send(rank, frame);
    }

    fn is_leader(&self) -> bool {
        self.id == self.siblings.start
    }

    pub(crate) fn read<T: Message + Sync>(&self, shared: Shared<T>) -> Result<Arc<T>> {
        let value = self.shared.borrow().get(shared.id as usize).cloned();
        value.ok_or_else(foreign_handle)?.read()
    }

    #[inline]
    pub(crate) fn known_local<T: 'static>(&self) -> Option<Rc<T>> {
        let locals = self.locals.borrow();
        locals.iter().find(|(id, _)| *id == TypeId::of::<T>())?.1.clone().downcast().ok()
    }

    pub(crate) fn local<T: 'static>(&self, make: impl FnOnce() -> T) -> Rc<T> {
        self.known_local().unwrap_or_else(|| {
            let value = Rc::new(make());
            self.locals.borrow_mut().push((TypeId::of::<T>(), value.clone()));
            value
        })
    }
}

#[cold]
pub(crate) fn foreign_handle() -> Error {
    Error::new("a handle from another runtime was used; handles last for one `drive` or `spmd`")
}
