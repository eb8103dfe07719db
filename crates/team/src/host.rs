//! Running borrowed code on the calling thread, as a thread of a rayon pool.
//!
//! rayon's `use_current_thread` leaks, and works once per thread. Instead the caller runs thread
//! 0's `ThreadBuilder` itself, and every member does its work in the pool's start handler. There a
//! thread already belongs to the pool but has taken no job, so a member's endless loop can never
//! land on top of a job that another thread awaits. The handler must be `'static`, so the
//! leader's code reaches it through a thread-local pointer.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use rayon::{ThreadBuilder, ThreadPool, ThreadPoolBuilder};

use crate::error::TeamError;

thread_local! {
    /// Set only while `Host::run`, lower on this thread's stack, lends what it points to.
    static BODY: Cell<Option<*mut dyn FnMut()>> = const { Cell::new(None) };
}

/// A pool that the first of its hosts to finish closes, so that none waits for another.
#[derive(Clone, Default)]
struct Pool(Arc<Mutex<Option<ThreadPool>>>);

impl Pool {
    fn is_open(&self) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).is_some()
    }

    /// Lets the pool's threads leave rayon's loop. Those still in their start handlers go on.
    fn close(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

/// A pool, and the thread of it that the caller has yet to run.
pub(crate) struct Host {
    pool: Pool,
    leader: ThreadBuilder,
}

impl Host {
    /// Makes a pool of `size` threads, and returns those after the first for the caller to start.
    /// Each calls `serve` with its number, and ends once that has returned and the host is gone.
    pub(crate) fn new(
        size: usize,
        serve: impl Fn(usize) + Send + Sync + 'static,
    ) -> Result<(Host, Vec<ThreadBuilder>), TeamError> {
        refuse_members()?;
        let (pool, mut threads) =
            build(size, move |member| if member == 0 { run_body() } else { serve(member) })?;
        let leader = threads.remove(0);
        Ok((Host { pool, leader }, threads))
    }

    /// Runs `body` here, and then any detached jobs that are left in the pool.
    pub(crate) fn run<R>(self, body: impl FnOnce() -> R) -> thread::Result<R> {
        let Host { pool, leader } = self;
        let (mut input, mut outcome) = (Some(body), None);
        let mut call = || {
            if let Some(body) = input.take() {
                outcome = Some(catch_unwind(AssertUnwindSafe(body)));
                pool.close();
            }
        };
        let call: *mut (dyn FnMut() + '_) = &mut call;
        // SAFETY: only the lifetime changes. `leader.run()` takes the pointer out and is done with
        // it before returning, and it aborts rather than unwind.
        BODY.set(Some(unsafe {
            std::mem::transmute::<*mut (dyn FnMut() + '_), *mut (dyn FnMut() + 'static)>(call)
        }));
        leader.run();
        BODY.set(None);
        outcome.expect("rayon calls the start handler on each of its threads")
    }
}

/// One pool for all the schedulers of a rank, each of which hosts one of its threads.
#[derive(Default)]
pub(crate) struct Commons {
    pool: Pool,
    threads: Vec<Option<ThreadBuilder>>,
}

impl Commons {
    /// Thread `index` of `size`. One that comes after another has gone gets a new pool.
    pub(crate) fn host(&mut self, index: usize, size: usize) -> Result<Host, TeamError> {
        refuse_members()?;
        if self.pool.is_open()
            && let Some(leader) = self.threads[index].take()
        {
            return Ok(Host { pool: self.pool.clone(), leader });
        }
        let (pool, threads) = build(size, |_| run_body())?;
        self.pool = pool.clone();
        self.threads = threads.into_iter().map(Some).collect();
        let leader = self.threads[index].take().expect("the pool is new");
        Ok(Host { pool, leader })
    }
}

fn refuse_members() -> Result<(), TeamError> {
    match rayon::current_thread_index() {
        None => Ok(()),
        Some(_) => Err(TeamError(
            "a thread that belongs to a rayon pool or a team cannot lead another team; \
             start the runtime from `main` or from `std::thread::spawn`"
                .into(),
        )),
    }
}

fn build(
    size: usize,
    start: impl Fn(usize) + Send + Sync + 'static,
) -> Result<(Pool, Vec<ThreadBuilder>), TeamError> {
    let mut threads = Vec::with_capacity(size);
    let pool = ThreadPoolBuilder::new()
        .num_threads(size)
        .start_handler(start)
        .spawn_handler(|thread| {
            threads.push(thread);
            Ok(())
        })
        .build()
        .map_err(|error| TeamError(format!("cannot make a team's rayon pool: {error}")))?;
    Ok((Pool(Arc::new(Mutex::new(Some(pool)))), threads))
}

/// Calls `work` here, with `beneath` as a rayon job under any that `work` makes. That job is the
/// first to be stolen, and this thread runs it before it blocks in rayon, or else after `work`.
pub(crate) fn on_top_of<R>(beneath: impl FnOnce() + Send, work: impl FnOnce() -> R) -> R {
    struct Here<T>(T);
    // SAFETY: it is used only below, where neither the work nor its result leaves this thread.
    unsafe impl<T> Send for Here<T> {}

    if rayon::current_thread_index().is_none() {
        return work();
    }
    // Called from within a pool, `join` runs its first closure on the calling thread.
    let work = Here(work);
    let first = move || {
        let whole: Here<_> = work;
        Here((whole.0)())
    };
    rayon::join(first, beneath).0.0
}

fn run_body() {
    if let Some(body) = BODY.take() {
        // SAFETY: the closure is alive and lent to this thread (see `BODY`), and it is taken once.
        unsafe { (*body)() }
    }
}
