//! What drives a rank's outputs: it runs their jobs, carries their words, and keeps the job open.
//!
//! Each [`Post`] is a state machine under this one lock. Any worker or thread may change it, and
//! then does what the change asked for. Words for other ranks are left for the rank's clerk, since
//! only an actor can send.
//!
//! The engine is *busy* while it has a job or an unsent word. Only a worker can make it so, and that
//! worker then holds the job open until it is told that the engine is idle. All words have been sent
//! by then, and are counted as any message is, so quiescence waits for all output.

use crate::clerk;
use crate::crew::Crew;
use crate::lock;
use crate::post::{Job, Lane, Post, Word};
use crate::setup::Setup;
use imbrex_runtime::{Courier, Error, Result, Site};
use std::collections::{BTreeMap, VecDeque};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

/// Words by output.
pub(crate) type Words = Vec<(u64, Word)>;

pub(crate) struct Engine {
    rank: usize,
    state: Mutex<State>,
    /// It rises whenever an output opens or closes.
    version: AtomicU64,
    /// Under the simulator there is none, and whoever asks for a job does it.
    crew: Option<Arc<Crew>>,
}

#[derive(Default)]
struct State {
    posts: BTreeMap<u64, Post>,
    /// For each [`Lane`]: its jobs that wait, by output, and how many run.
    lanes: [(VecDeque<(u64, Job)>, usize); Lane::ALL.len()],
    outbox: BTreeMap<usize, Words>,
    /// The clerk's worker, and whether it has been asked to empty the outbox.
    clerk: Option<Courier>,
    is_clerk_called: bool,
    holder: Option<Courier>,
    has_ended: bool,
}

impl Engine {
    /// That of the rank at `site`.
    pub(crate) fn of(site: &Site) -> Arc<Self> {
        let all = site.process_local(Mutex::<BTreeMap<usize, Arc<Self>>>::default);
        let new = || {
            let (state, version, rank) = (Mutex::default(), AtomicU64::new(0), site.rank());
            Arc::new(Self { rank, state, version, crew: site.grounds().cloned().map(Crew::new) })
        };
        lock(&all).entry(site.rank()).or_insert_with(new).clone()
    }

    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub(crate) fn setups(&self) -> Vec<Arc<Setup>> {
        lock(&self.state).posts.values().map(|post| post.setup.clone()).collect()
    }

    /// Adds an output. The clerk calls this.
    pub(crate) fn open(self: &Arc<Self>, clerk: &Site, post: Post) {
        let engine = self.clone();
        clerk.watch_output(move || {
            lock(&engine.state).posts.values().filter_map(Post::newest_open).max()
        });
        let mut state = lock(&self.state);
        state.clerk = Some(clerk.courier());
        state.posts.insert(post.setup.id, post);
        self.version.fetch_add(1, Ordering::Release);
    }

    /// Removes an output, which is at rest.
    pub(crate) fn close(&self, id: u64) -> Option<Post> {
        let mut state = lock(&self.state);
        self.version.fetch_add(1, Ordering::Release);
        state.posts.remove(&id)
    }

    /// Gives up whatever is unfinished, and waits for the threads.
    pub(crate) fn end(&self) {
        let mut state = lock(&self.state);
        let old = std::mem::replace(&mut *state, State { has_ended: true, ..State::default() });
        drop(state);
        old.posts.values().for_each(Post::cancel);
        self.crew.iter().for_each(|crew| crew.dismiss());
    }

    /// Changes an output, and sets off what follows from that. A worker must give its `site`.
    pub(crate) fn with_post<T>(
        self: &Arc<Self>,
        site: Option<&Site>,
        id: u64,
        change: impl FnOnce(&mut Post) -> Result<T>,
    ) -> Result<T> {
        let mut state = lock(&self.state);
        // The output is now of no use, even if the caller goes on.
        let value = state.change(self.rank, id, change).inspect_err(|error| state.fail(error))?;
        self.go_on(state, site).map(|()| value)
    }

    /// Takes in the words of another rank.
    pub(crate) fn hear(self: &Arc<Self>, site: &Site, from: usize, words: Words) -> Result<()> {
        let mut state = lock(&self.state);
        for (id, word) in words {
            state.change(self.rank, id, |post| post.hear(from, word))?;
        }
        self.go_on(state, Some(site))
    }

    /// Has the clerk `send` all that is in the outbox.
    pub(crate) fn send_all(
        self: &Arc<Self>,
        site: &Site,
        mut send: impl FnMut(usize, Words),
    ) -> Result<()> {
        let outbox = std::mem::take(&mut lock(&self.state).outbox);
        outbox.into_iter().for_each(|(rank, words)| send(rank, words));
        let mut state = lock(&self.state);
        state.is_clerk_called = false;
        self.go_on(state, Some(site))
    }

    /// Starts the jobs that may start, calls the clerk, and takes or ends the hold.
    fn go_on<'a>(
        self: &'a Arc<Self>,
        mut state: MutexGuard<'a, State>,
        site: Option<&Site>,
    ) -> Result<()> {
        while let Some((lane, id, job)) = state.next_job() {
            let Some(crew) = &self.crew else {
                state.lanes[lane as usize].1 -= 1;
                state.change(self.rank, id, job()?)?;
                continue;
            };
            let engine = self.clone();
            crew.run(Box::new(move || engine.work(lane, id, job)))?;
        }
        if !state.outbox.is_empty() && !std::mem::replace(&mut state.is_clerk_called, true) {
            state.clerk.iter().for_each(|courier| courier.post(clerk::send_all));
        }
        let is_busy = state.is_clerk_called || state.lanes.iter().any(|lane| lane.1 > 0);
        match site {
            Some(site) if is_busy && state.holder.is_none() => {
                site.hold_open(true);
                state.holder = Some(site.courier());
            }
            _ => state.holder.take_if(|_| !is_busy).iter().for_each(|holder| {
                holder.post(|at| {
                    at.let_go(1);
                    Ok(())
                });
            }),
        }
        Ok(())
    }

    /// Does a job on a thread of the crew. A failure ends the whole job, and so keeps the hold.
    fn work(self: &Arc<Self>, lane: Lane, id: u64, job: Job) {
        let attempt = || {
            let then = job()?;
            let mut state = lock(&self.state);
            if state.has_ended {
                return Ok(());
            }
            state.change(self.rank, id, then)?;
            state.lanes[lane as usize].1 -= 1;
            self.go_on(state, None)
        };
        let panicked = |_| Err(Error::new("a thread that writes output panicked"));
        if let Err(error) = panic::catch_unwind(AssertUnwindSafe(attempt)).unwrap_or_else(panicked)
        {
            lock(&self.state).fail(&error);
        }
    }
}

impl State {
    /// Ends the job.
    fn fail(&self, error: &Error) {
        let error = error.clone();
        if let Some(clerk) = &self.clerk {
            clerk.post(|_| Err(error));
        }
    }

    /// Changes an output, and then has it hear all that it says to itself.
    fn change<T>(
        &mut self,
        rank: usize,
        id: u64,
        change: impl FnOnce(&mut Post) -> Result<T>,
    ) -> Result<T> {
        let post = self.posts.get_mut(&id).ok_or_else(|| Error::new("the output is closed"))?;
        let value = change(post)?;
        loop {
            post.dispatch()?;
            if post.words.is_empty() {
                break;
            }
            for (to, word) in std::mem::take(&mut post.words) {
                match to == rank {
                    true => post.hear(rank, word)?,
                    false => self.outbox.entry(to).or_default().push((id, word)),
                }
            }
        }
        post.jobs
            .drain(..)
            .for_each(|(lane, job)| self.lanes[lane as usize].0.push_back((id, job)));
        Ok(value)
    }

    fn next_job(&mut self) -> Option<(Lane, u64, Job)> {
        Lane::ALL.into_iter().zip(&mut self.lanes).find_map(|(lane, (waiting, running))| {
            let (id, job) = (*running < lane.width()).then(|| waiting.pop_front())??;
            *running += 1;
            Some((lane, id, job))
        })
    }
}
