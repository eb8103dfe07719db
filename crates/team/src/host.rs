//! Running borrowed code on the calling thread, as thread 0 of a rayon pool.
//!
//! rayon's `use_current_thread` leaks, and works once per thread. Instead the caller runs thread
//! 0's `ThreadBuilder` itself, and every member does its work in the pool's start handler. There a
//! thread already belongs to the pool but has taken no job, so a member's endless loop can never
//! land on top of a job that another thread awaits. The handler must be `'static`, so the
//! leader's code reaches it through a thread-local pointer.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use rayon::{ThreadBuilder, ThreadPool, ThreadPoolBuilder};

use crate::error::TeamError;

thread_local! {
    /// Set only while `Host::run`, lower on this thread's stack, lends what it points to.
    static BODY: Cell<Option<*mut dyn FnMut()>> = const { Cell::new(None) };
}

/// A pool whose thread 0 has yet to run.
pub(crate) struct Host {
    pool: ThreadPool,
    leader: ThreadBuilder,
}

impl Host {
    /// Makes a pool of `size` threads, and returns those after the first for the caller to start.
    /// Each calls `serve` with its number, and ends once that has returned and the host is gone.
    pub(crate) fn new(
        size: usize,
        serve: impl Fn(usize) + Send + Sync + 'static,
    ) -> Result<(Host, Vec<ThreadBuilder>), TeamError> {
        if rayon::current_thread_index().is_some() {
            return Err(TeamError(
                "a thread that belongs to a rayon pool or a team cannot lead another team; \
                 start the runtime from `main` or from `std::thread::spawn`"
                    .into(),
            ));
        }
        let mut threads = Vec::with_capacity(size);
        let pool = ThreadPoolBuilder::new()
            .num_threads(size)
            .start_handler(move |member| if member == 0 { run_body() } else { serve(member) })
            .spawn_handler(|thread| {
                threads.push(thread);
                Ok(())
            })
            .build()
            .map_err(|error| TeamError(format!("cannot make a team's rayon pool: {error}")))?;
        let leader = threads.remove(0);
        Ok((Host { pool, leader }, threads))
    }

    /// Runs `body` here, as thread 0, and then any detached jobs that it left in the pool.
    pub(crate) fn run<R>(self, body: impl FnOnce() -> R) -> thread::Result<R> {
        let Host { pool, leader } = self;
        let (mut input, mut outcome) = (Some((body, pool)), None);
        let mut call = || {
            // Dropping the pool is what lets its threads leave rayon's loop.
            if let Some((body, _pool)) = input.take() {
                outcome = Some(catch_unwind(AssertUnwindSafe(body)));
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

fn run_body() {
    if let Some(body) = BODY.take() {
        // SAFETY: the closure is alive and lent to this thread (see `BODY`), and it is taken once.
        unsafe { (*body)() }
    }
}
