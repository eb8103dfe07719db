//! What imbrex's crates with threads of their own build on. Like `seam`, it is hidden.

use crate::offload::Offloading;
use crate::worker::{Entry, Mail, Mailbox, Worker};
use crate::{Actor, Cx, Result, Site};
use imbrex_team::Layout;
use imbrex_trace::Record;
use std::any::Any;
use std::rc::Rc;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

/// This process's place on its machine. A simulated job has none.
#[doc(hidden)]
#[derive(Clone)]
pub struct Grounds {
    /// When its clock began.
    pub origin: Instant,
    /// Its position among the machine's processes that see the same GPUs, and their number.
    pub among: (usize, usize),
    /// The first of its workers, and their number.
    pub workers: (usize, usize),
    /// Those of its ranks.
    pub(crate) layouts: Vec<Layout>,
}

impl Grounds {
    /// Frees a new thread from the one core of the worker that started it.
    pub fn unpin(&self) {
        Layout::unpin_among(&self.layouts);
    }

    /// How many cores each of its ranks may use.
    pub fn cores(&self) -> usize {
        self.layouts.first().map_or(1, |layout| layout.share().len().max(1))
    }
}

/// Takes errands from any thread to one worker.
#[doc(hidden)]
pub struct Courier(Arc<Mailbox>);

impl Courier {
    /// An errand's error ends the job. Once the job is ending, errands are dropped.
    pub fn post(&self, errand: impl FnOnce(&Doorstep) -> Result<()> + Send + 'static) {
        self.0.post(Mail::Errand(Box::new(move |worker| errand(&Doorstep(worker)))));
        self.0.discard_if_closed();
    }
}

/// What an errand can do on its worker.
#[doc(hidden)]
pub struct Doorstep<'a>(&'a Worker);

impl Doorstep<'_> {
    /// The value of [`Site::worker_local`], if it has been made.
    pub fn local<T: 'static>(&self) -> Option<Rc<T>> {
        self.0.known_local()
    }

    /// Lets go of this many of [`Site::hold_open`]'s holds.
    pub fn let_go(&self, holds: usize) {
        self.0.outside.add(-(holds as i64));
    }

    pub fn now(&self) -> Duration {
        self.0.elapsed()
    }

    /// Adds to the trace what `record` makes of the number of `name`.
    pub fn record(&self, name: &str, record: impl FnOnce(u32) -> Record) {
        self.0.trace(|tracer, _| {
            let name = tracer.name(name);
            tracer.push(record(name));
        });
    }
}

impl Worker {
    /// Whether [`Site::process_local`] has been used.
    pub(crate) fn shares_state(&self) -> bool {
        !self.charter.locals.lock().unwrap_or_else(PoisonError::into_inner).is_empty()
    }
}

impl Site {
    #[doc(hidden)]
    pub fn grounds(&self) -> Option<&Grounds> {
        self.host().charter.grounds.as_ref()
    }

    #[doc(hidden)]
    pub fn offloading(&self) -> &Offloading {
        &self.host().charter.offloading
    }

    #[doc(hidden)]
    pub fn is_traced(&self) -> bool {
        self.host().charter.trace_limit.is_some()
    }

    /// Tells the actor from every other of the job.
    #[doc(hidden)]
    pub fn serial(&self) -> u64 {
        u64::from(self.shard.id) << 32 | u64::from(self.ordinal())
    }

    #[doc(hidden)]
    pub fn courier(&self) -> Courier {
        Courier(self.host().mailbox.clone())
    }

    #[doc(hidden)]
    pub fn warn(&self, text: &str) {
        crate::host::warn(text);
    }

    /// The one `T` of this job in this process, which `make` builds while others wait for it. It is
    /// dropped after the workers have ended.
    #[doc(hidden)]
    pub fn process_local<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let mut all = self.host().charter.locals.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().find_map(|value| value.clone().downcast().ok()).unwrap_or_else(|| {
            let value = Arc::new(make());
            all.push(value.clone());
            value
        })
    }
}

impl<A: Actor> Cx<A> {
    /// Runs a callback of this actor's from an errand, and names the actor in any error or panic.
    #[doc(hidden)]
    pub fn call_back(&self, code: impl FnOnce()) -> Result<()> {
        self.host().guarded(&self.element, Entry::Callback, || {
            self.on_own_behalf(code);
            Ok(())
        })
    }

    /// The same context, to keep.
    #[doc(hidden)]
    pub fn kept(&self) -> Self {
        self.with_priority(self.priority)
    }
}
