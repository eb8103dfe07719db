//! Stretches of time that a program marks in its trace.

use crate::worker::Worker;
use crate::{Runtime, Site};
use imbrex_trace::{Actor, Record};
use std::fmt;

/// Marks the time until it is dropped in the trace. Without `IMBREX_TRACE` it does nothing.
///
/// See [`Runtime`](crate::Runtime) for an example.
#[must_use = "a span ends when it is dropped; keep it with `let _span = …`"]
pub struct Span<'a> {
    worker: &'a Worker,
    /// Its name, its beginning and whose it is.
    open: Option<(u32, u64, Option<Actor>)>,
}

impl fmt::Debug for Span<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Span").finish_non_exhaustive()
    }
}

impl<'a> Span<'a> {
    #[inline]
    fn new(worker: &'a Worker, name: &str, site: Option<&Site>) -> Self {
        let open = worker.trace(|tracer, now| (tracer.name(name), now, site.map(Site::traced)));
        Self { worker, open }
    }
}

impl Drop for Span<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((name, begin, actor)) = self.open {
            self.worker.trace(|tracer, end| tracer.push(Record::Span { name, begin, end, actor }));
        }
    }
}

impl Site {
    /// Marks a stretch of this actor's code in the trace, as in `let _span = cx.span("solve");`.
    /// It may last across an `await`.
    #[inline]
    pub fn span(&self, name: &str) -> Span<'_> {
        Span::new(self.host(), name, Some(self))
    }

    pub(crate) fn traced(&self) -> Actor {
        Actor { array: self.shard.id, dims: self.index().dims, index: self.index().packed }
    }
}

impl<'a> Runtime<'a> {
    /// Marks a stretch of the driver's code in the trace.
    pub fn span(&self, name: &str) -> Span<'a> {
        self.host().span(name)
    }
}

impl Worker {
    /// Marks a stretch that is no actor's.
    pub(crate) fn span(&self, name: &str) -> Span<'_> {
        Span::new(self, name, None)
    }
}
