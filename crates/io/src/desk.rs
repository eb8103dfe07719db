//! A worker's way to its rank's outputs.

use crate::engine::Engine;
use crate::post::{Admission, Staged};
use crate::setup::{Setup, Topic};
use imbrex_runtime::{Error, Result, Site};
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

/// It keeps a copy of the list of open outputs, so that asking whether a step is due takes no lock.
struct Desk {
    engine: Arc<Engine>,
    version: Cell<u64>,
    setups: RefCell<Vec<Arc<Setup>>>,
}

/// Where one actor hands in one topic for one step.
pub(crate) struct Counter<'a> {
    site: &'a Site,
    engine: Arc<Engine>,
    pub(crate) setup: Arc<Setup>,
    topic: usize,
    step: u64,
    may_wait: bool,
}

/// Runs `found` on the open output that has the topic `name`, and on its position there.
fn look_up<T>(
    site: &Site,
    name: &str,
    found: impl FnOnce(&Desk, &Arc<Setup>, usize) -> T,
) -> Option<T> {
    let new =
        || Desk { engine: Engine::of(site), version: Cell::new(0), setups: RefCell::default() };
    let desk = site.worker_local(new);
    let version = desk.engine.version();
    if desk.version.replace(version) != version {
        desk.setups.replace(desk.engine.setups());
    }
    let setups = desk.setups.borrow();
    let position = |setup: &Setup| setup.topics.iter().position(|topic| topic.name == name);
    let (setup, topic) = setups.iter().find_map(|setup| Some((setup, position(setup)?)))?;
    Some(found(&desk, setup, topic))
}

/// The outcome of a future that never waits.
pub(crate) fn at_once(future: impl Future<Output = Result<()>>) -> Result<()> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("it was told not to wait"),
    }
}

impl<'a> Counter<'a> {
    pub(crate) fn is_due(site: &Site, name: &str, step: u64) -> bool {
        let wants = |setup: &Setup| step.is_multiple_of(setup.every) && !setup.has_kept(step);
        look_up(site, name, |_, setup, _| wants(setup)).unwrap_or(false)
    }

    pub(crate) fn find(site: &'a Site, name: &str, step: u64, may_wait: bool) -> Result<Self> {
        let counter = |desk: &Desk, setup: &Arc<Setup>, topic| Self {
            site,
            engine: desk.engine.clone(),
            setup: setup.clone(),
            topic,
            step,
            may_wait,
        };
        look_up(site, name, counter).ok_or_else(|| {
            Error::new(format!(
                "no open output has \"{name}\"; add it to an `Output` and `open` that, or ask `is_due` \
                 first"
            ))
        })
    }

    pub(crate) fn topic(&self) -> &Topic {
        &self.setup.topics[self.topic]
    }

    /// Once there is room for `bytes`, hands in what `stage` copies. It returns `false` if the step
    /// is not wanted.
    pub(crate) async fn hand_in(
        &self,
        bytes: usize,
        stage: impl FnOnce() -> Staged,
    ) -> Result<bool> {
        if self.setup.has_kept(self.step) || !self.room(bytes).await? {
            return Ok(false);
        }
        let _span = self.site.span("staging output");
        let (staged, site) = (stage(), Some(self.site));
        self.engine
            .with_post(site, self.setup.id, |post| post.offer(self.step, self.topic, staged))?;
        Ok(true)
    }

    async fn room(&self, bytes: usize) -> Result<bool> {
        let (id, site, mut wait) = (self.setup.id, Some(self.site), None::<Wait>);
        poll_fn(|task| {
            let waker = self.may_wait.then_some(task.waker());
            let place = wait.as_ref().map(|wait| wait.place);
            let admit =
                |post: &mut crate::post::Post| Ok(post.admit(self.step, bytes, place, waker));
            match self.engine.with_post(site, id, admit)? {
                Admission::Granted => Poll::Ready(Ok(true)),
                Admission::Skipped => Poll::Ready(Ok(false)),
                Admission::Queued(place) => {
                    wait.get_or_insert_with(|| Wait::new(self, place));
                    Poll::Pending
                }
            }
        })
        .await
    }
}

/// A place in the queue for room. The backlog drains by itself, so this is no deadlock.
struct Wait<'a> {
    counter: &'a Counter<'a>,
    place: u64,
    _span: imbrex_runtime::Span<'a>,
}

impl<'a> Wait<'a> {
    fn new(counter: &'a Counter<'a>, place: u64) -> Self {
        counter.site.hold_open(true);
        Self { counter, place, _span: counter.site.span("waiting for output") }
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let Counter { site, engine, setup, step, .. } = self.counter;
        // It fails only when the job is ending.
        let _ = engine.with_post(Some(site), setup.id, |post| {
            post.leave_queue(*step, self.place);
            Ok(())
        });
        site.hold_open(false);
    }
}
