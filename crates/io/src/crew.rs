//! Threads that come when there is work, and go when there has been none for a while.

use crate::lock;
use imbrex_runtime::{Error, Grounds, Result};
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const LINGER: Duration = Duration::from_secs(2);

type Task = Box<dyn FnOnce() + Send>;

/// Every task gets a thread at once; its callers limit how many there are.
pub(crate) struct Crew {
    grounds: Grounds,
    state: Mutex<State>,
    bell: Condvar,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Task>,
    idle: usize,
    threads: Vec<JoinHandle<()>>,
    is_dismissed: bool,
}

impl Crew {
    pub(crate) fn new(grounds: Grounds) -> Arc<Self> {
        Arc::new(Self { grounds, state: Mutex::default(), bell: Condvar::new() })
    }

    pub(crate) fn run(self: &Arc<Self>, task: Task) -> Result<()> {
        let mut state = lock(&self.state);
        if state.is_dismissed {
            return Ok(());
        }
        state.tasks.push_back(task);
        if state.tasks.len() <= state.idle {
            self.bell.notify_one();
            return Ok(());
        }
        let crew = self.clone();
        let thread =
            thread::Builder::new().name("imbrex-output".into()).spawn(move || crew.serve());
        state.threads.retain(|thread| !thread.is_finished());
        let cannot = |cause| Error::new(format!("cannot start a thread for output: {cause}"));
        state.threads.push(thread.map_err(cannot)?);
        Ok(())
    }

    fn serve(&self) {
        self.grounds.unpin();
        let mut state = lock(&self.state);
        loop {
            state.idle += 1;
            let is_idle = |state: &mut State| state.tasks.is_empty() && !state.is_dismissed;
            let waited = self.bell.wait_timeout_while(state, LINGER, is_idle);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            state.idle -= 1;
            let Some(task) = state.tasks.pop_front() else { return };
            drop(state);
            task();
            state = lock(&self.state);
        }
    }

    /// Waits for the tasks that have been given, and takes no more.
    pub(crate) fn dismiss(&self) {
        let mut state = lock(&self.state);
        state.is_dismissed = true;
        let threads = std::mem::take(&mut state.threads);
        drop(state);
        self.bell.notify_all();
        // A task reports its own panic.
        threads.into_iter().for_each(|thread| _ = thread.join());
    }
}
