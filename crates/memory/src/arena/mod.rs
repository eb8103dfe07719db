//! What the arrays of one job share in one process: the tiers, the plan and the profile.
//!
//! serde cannot hand an array any context when it is rebuilt after a move, so a worker's thread
//! knows its job's arena. Other threads share one that has no plan and no profile.

mod ledger;
mod lodging;
mod report;

pub use lodging::Location;
pub(crate) use lodging::Lodging;
pub use report::Report;

use crate::error::suggest;
use crate::machine::Machine;
use crate::plan::Plan;
use crate::watch::Watch;
use crate::{Error, Placement, Result};
use imbrex_team::Team;
use ledger::Ledger;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

/// The tiers, the plan and the profile of one job in one process.
pub struct Arena {
    /// Both are made on first use, so that a job without arrays pays nothing.
    machine: OnceLock<Machine>,
    books: OnceLock<Mutex<Books>>,
    /// How many share each tier. Those of the real machine are not divided, since the kernel
    /// knows when they are full.
    processes: AtomicU64,
    is_described: bool,
    plan: Plan,
    /// When the job began, if it is profiled.
    profiled_from: Option<Instant>,
    warn: Box<dyn Fn(&str) + Send + Sync>,
}

struct Books {
    ledger: Ledger,
    said: BTreeSet<String>,
    /// Every name that has been used, if there is a plan or a profile.
    names: BTreeMap<String, Option<Arc<Watch>>>,
}

/// A thread's part in a job.
#[derive(Clone)]
pub(crate) struct Seat {
    pub(crate) arena: Arc<Arena>,
    pub(crate) team: Option<Team>,
    /// Ends the job, for errors whose text serde would drop.
    pub(crate) fail: Option<Fail>,
}

type Fail = Rc<dyn Fn(&Error)>;

thread_local! {
    static SEAT: RefCell<Option<Seat>> = const { RefCell::new(None) };
}

impl Seat {
    pub(crate) fn current() -> Self {
        static OUTSIDE: LazyLock<Arc<Arena>> = LazyLock::new(|| {
            let warn = |text: &str| _ = writeln!(std::io::stderr(), "warning: {text}");
            Arc::new(Arena::of(None, Plan::default(), false, warn))
        });
        let outside = || Self { arena: OUTSIDE.clone(), team: None, fail: None };
        SEAT.with_borrow(Clone::clone).unwrap_or_else(outside)
    }
}

/// While it lives, this thread's new arrays belong to a job.
#[must_use]
pub struct Scope(Option<Seat>);

impl Drop for Scope {
    fn drop(&mut self) {
        SEAT.set(self.0.take());
    }
}

impl Arena {
    pub(crate) fn of(
        machine: Option<Machine>,
        plan: Plan,
        is_profiled: bool,
        warn: impl Fn(&str) + Send + Sync + 'static,
    ) -> Self {
        Self {
            is_described: machine.is_some(),
            machine: machine.map_or_else(OnceLock::new, OnceLock::from),
            books: OnceLock::new(),
            processes: AtomicU64::new(1),
            plan,
            profiled_from: is_profiled.then(Instant::now),
            warn: Box::new(warn),
        }
    }

    /// Reads a job's files, and checks the plan's tiers against the machine.
    pub fn open(
        machine: Option<&Path>,
        plan: Option<&Path>,
        is_profiled: bool,
        warn: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Arc<Self>> {
        let machine = machine.map(Machine::load).transpose()?;
        machine.iter().try_for_each(Machine::is_reachable)?;
        let arrays = plan.map(Plan::load).transpose()?.unwrap_or_default();
        let arena = Self::of(machine, arrays, is_profiled, warn);
        for (name, placement) in &arena.plan.arrays {
            arena.tiers_of(placement).map_err(|why| {
                let plan = plan.unwrap_or("the plan".as_ref()).display();
                Error::new(format!("{plan}: the array `{name}`: {why}"))
            })?;
        }
        Ok(Arc::new(arena))
    }

    /// Says, before any array is made, how many processes share the machine.
    pub fn share_among(&self, processes: usize) {
        if self.is_described {
            self.processes.store(processes.max(1) as u64, Ordering::Relaxed);
        }
    }

    /// Makes this thread a worker of the job. `team` is the first to touch its arrays.
    pub fn enter(self: &Arc<Self>, team: Option<Team>, fail: impl Fn(&Error) + 'static) -> Scope {
        Scope(SEAT.replace(Some(Seat { arena: self.clone(), team, fail: Some(Rc::new(fail)) })))
    }

    /// What this process has seen. `node` is the same for all processes of a node.
    pub fn report(&self, node: u32) -> Report {
        let names = self.books().names.clone();
        let objects = names.iter().filter_map(|(name, watch)| Some(watch.as_ref()?.object(name)));
        Report { node, objects: objects.collect(), names: names.into_keys().collect() }
    }

    /// Writes the `profile` of the job, and checks that it made every array that its plan names.
    pub fn conclude(
        &self,
        reports: impl Iterator<Item = Report>,
        profile: Option<&Path>,
    ) -> Result<()> {
        let (names, seen) = report::join(reports);
        profile.iter().try_for_each(|path| seen.save(path))?;
        match self.plan.arrays.keys().find(|name| !names.contains(*name)) {
            None => Ok(()),
            Some(name) => Err(Error::new(format!(
                "the job has finished, but it made no array `{name}`, which its memory plan names, \
                 so remove or correct that entry{}",
                suggest(name, names.iter().map(String::as_str))
            ))),
        }
    }

    fn machine(&self) -> &Machine {
        self.machine.get_or_init(Machine::detect)
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        let books = self.books.get_or_init(|| {
            let ledger = Ledger::new(self.machine(), self.processes.load(Ordering::Relaxed));
            Mutex::new(Books { ledger, said: BTreeSet::new(), names: BTreeMap::new() })
        });
        books.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn planned(&self, name: &str) -> Option<&Placement> {
        self.plan.arrays.get(name)
    }

    /// Notes that the job has an array of this name, and gives its watch if it is profiled.
    pub(crate) fn admit(&self, name: &str) -> Option<Arc<Watch>> {
        if self.profiled_from.is_none() && self.plan.arrays.is_empty() {
            return None;
        }
        let watch = || self.profiled_from.map(|origin| Arc::new(Watch::new(origin)));
        self.books().names.entry(name.into()).or_insert_with(watch).clone()
    }

    /// The tiers that a placement wants: one or more, and none twice.
    pub(crate) fn tiers_of(&self, placement: &Placement) -> Result<Vec<usize>> {
        let machine = self.machine();
        let named = placement.tiers().iter().map(|name| machine.tier(name));
        let named = Vec::from_iter(named.collect::<Result<BTreeSet<_>>>()?);
        let cached = machine.tiers.iter().position(|tier| tier.cache > 0);
        match placement {
            Placement::Anywhere => Ok(vec![machine.ordinary()]),
            Placement::Cached => Ok(vec![cached.unwrap_or(machine.ordinary())]),
            _ if named.is_empty() => Err(Error::new("name one or more tiers to interleave over")),
            _ => Ok(named),
        }
    }

    pub(crate) fn say_once(&self, topic: &str, text: impl FnOnce() -> String) {
        if self.books().said.insert(topic.into()) {
            (self.warn)(&text());
        }
    }
}
