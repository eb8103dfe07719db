//! `SIGUSR2` makes a live job print what its actors wait for. `SIGUSR1` warns it that its time is
//! nearly up, and so does a first `SIGTERM` if it keeps checkpoints.

use super::hub::Hub;
use super::say;
use crate::worker::{Findings, Mail};
use signal_hook::SigId;
use signal_hook::consts::{SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError, mpsc};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

/// How long a worker has to answer, and how many of those that do not are named.
const PATIENCE: Duration = Duration::from_secs(1);
const NAMED: usize = 4;

/// A thread that answers the signals until this is dropped.
pub(super) struct Listener<'scope>(
    Option<(signal_hook::iterator::Handle, thread::ScopedJoinHandle<'scope, ()>)>,
);

impl<'scope> Listener<'scope> {
    /// A job that cannot listen runs all the same.
    pub(super) fn start(scope: &'scope Scope<'scope, '_>, hubs: &'scope [Arc<Hub>]) -> Self {
        Self(Signals::new([SIGUSR1, SIGUSR2]).ok().and_then(|mut signals| {
            let (handle, catcher) = (signals.handle(), signals.handle());
            let catching = Arc::<OnceLock<Reprieve>>::default();
            let reprieve = Arc::downgrade(&catching);
            let _ = hubs[0].job.catch_termination.set(Box::new(move || {
                // Actions run in the order of registration, and this must look before `answer` sets it.
                LazyLock::force(&FATAL);
                if let Some(reprieve) =
                    reprieve.upgrade().filter(|_| catcher.add_signal(SIGTERM).is_ok())
                {
                    reprieve.get_or_init(Reprieve::new);
                }
            }));
            let listen = move || {
                let _catching = catching;
                signals.forever().for_each(|signal| answer(signal, hubs));
            };
            let thread = thread::Builder::new().name("imbrex-signals".into());
            Some((handle, thread.spawn_scoped(scope, listen).ok()?))
        }))
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        if let Some((handle, thread)) = self.0.take() {
            handle.close();
            let _ = thread.join();
        }
    }
}

/// Whether `SIGTERM` ends the process. A handler cannot be taken back, so once there has been one,
/// this stands in for the default action.
static FATAL: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let fatal = Arc::new(AtomicBool::new(true));
    let _ = signal_hook::flag::register_conditional_default(SIGTERM, Arc::clone(&fatal));
    fatal
});
static REPRIEVES: Mutex<usize> = Mutex::new(0);

/// While there is one, the next `SIGTERM` is not fatal.
struct Reprieve;

impl Reprieve {
    fn new() -> Self {
        Self::count(1);
        Self
    }

    fn count(change: isize) {
        let mut count = REPRIEVES.lock().unwrap_or_else(PoisonError::into_inner);
        *count = count.saturating_add_signed(change);
        FATAL.store(*count == 0, Ordering::SeqCst);
    }
}

impl Drop for Reprieve {
    fn drop(&mut self) {
        Self::count(-1);
    }
}

fn answer(signal: i32, hubs: &[Arc<Hub>]) {
    match signal {
        SIGUSR2 => return inquire(hubs),
        SIGTERM => FATAL.store(true, Ordering::SeqCst),
        _ => {}
    }
    hubs[0].mailboxes[0].post(Mail::Errand(Box::new(|worker| worker.take_warning())));
}

/// Asks this process's workers. If all answer and there are other processes, a wave asks the whole
/// job. A wave would wait for a worker that is stuck, so its process reports that alone.
fn inquire(hubs: &[Arc<Hub>]) {
    let ((answer, answers), mut silent) = (mpsc::channel(), BTreeSet::new());
    for hub in hubs {
        for (position, mailbox) in hub.mailboxes.iter().enumerate() {
            let (answer, place) = (answer.clone(), (hub.rank, position));
            silent.insert(place);
            mailbox.post(Mail::Errand(Box::new(move |worker| {
                // An answer that comes too late is dropped.
                let _ = answer.send((place, worker.findings()));
                Ok(())
            })));
        }
    }
    drop(answer);
    let (deadline, mut findings) = (Instant::now() + PATIENCE, Findings::default());
    while let Ok((place, found)) =
        answers.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    {
        silent.remove(&place);
        findings.merge(found);
    }
    let (first, is_part) = (&hubs[0], hubs[0].job.abort.is_some());
    if first.job.is_halted() {
        return;
    } else if is_part && silent.is_empty() {
        return first.mailboxes[0].post(Mail::Errand(Box::new(|worker| worker.ask_for_state())));
    }
    let mut text =
        findings.state(&if is_part { format!("rank {}", first.rank) } else { "the job".into() });
    if !silent.is_empty() {
        let name = |(rank, position): &(_, _)| format!("worker {position} of rank {rank}");
        let names: Vec<_> = silent.iter().take(NAMED).map(name).collect();
        let more = if silent.len() > NAMED {
            format!(" and {} more", silent.len() - NAMED)
        } else {
            String::new()
        };
        text += &format!(
            "\n  no answer within {PATIENCE:?}, so inside one handler, one step or the driver's code: {}{more}",
            names.join(", ")
        );
    }
    say(&text);
}

/// Notes a signal, for a loop that looks now and then.
pub(crate) struct Flag(Arc<AtomicBool>, Option<SigId>);

impl Flag {
    pub(crate) fn for_state() -> Self {
        Self::listen(SIGUSR2)
    }

    pub(crate) fn for_warning() -> Self {
        Self::listen(SIGUSR1)
    }

    fn listen(signal: i32) -> Self {
        let flag = Arc::<AtomicBool>::default();
        Self(flag.clone(), signal_hook::flag::register(signal, flag).ok())
    }

    pub(crate) fn take(&self) -> bool {
        self.0.load(Ordering::Relaxed) && self.0.swap(false, Ordering::Relaxed)
    }
}

impl Drop for Flag {
    fn drop(&mut self) {
        self.1.map(signal_hook::low_level::unregister);
    }
}
