//! The pace of writing: its limit, its measure, and a gate for tests.

use crate::lock;
use imbrex_runtime::{Error, Result};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

/// The longest sleep before a thread looks whether the job has ended.
const NAP: Duration = Duration::from_millis(20);
/// A limited writer may catch up by this much, so that sleeps that run over do not add up.
const CREDIT: Duration = Duration::from_millis(4);

pub(super) struct Disk {
    /// When the bytes so far will have passed at the limited rate.
    free_at: Mutex<Instant>,
    gate: Option<Arc<AtomicBool>>,
    is_cancelled: AtomicBool,
}

static GATES: Mutex<Vec<(PathBuf, Weak<AtomicBool>)>> = Mutex::new(Vec::new());

/// Holds up this process's writes to one store.
pub struct Gate(Arc<AtomicBool>);

/// A gate for the store at `path`, which must not be open yet.
pub fn gate(path: impl AsRef<Path>) -> Gate {
    let (gate, mut gates) = (Arc::default(), lock(&GATES));
    gates.retain(|(other, gate)| other != path.as_ref() && gate.strong_count() > 0);
    gates.push((path.as_ref().into(), Arc::downgrade(&gate)));
    Gate(gate)
}

impl Gate {
    /// Makes writes wait.
    pub fn hold(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    /// Lets them go on.
    pub fn release(&self) {
        self.0.store(false, Ordering::SeqCst);
    }
}

impl Disk {
    pub(super) fn new(path: &Path) -> Self {
        let gate =
            lock(&GATES).iter().find(|gate| gate.0 == path).and_then(|gate| gate.1.upgrade());
        Self { free_at: Instant::now().into(), gate, is_cancelled: false.into() }
    }

    pub(super) fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Sleeps for as long as `left` says.
    fn wait(&self, left: impl Fn() -> Duration) -> Result<()> {
        loop {
            match left() {
                _ if self.is_cancelled.load(Ordering::Relaxed) => {
                    return Err(Error::new("the job has ended"));
                }
                Duration::ZERO => return Ok(()),
                left => thread::sleep(left.min(NAP)),
            }
        }
    }

    /// Runs `write`, which takes at least as long as its `bytes` do at `rate`.
    pub(super) fn pass(
        &self,
        bytes: usize,
        rate: Option<f64>,
        write: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let is_held = || self.gate.as_ref().is_some_and(|gate| gate.load(Ordering::SeqCst));
        self.wait(|| Duration::from_millis(is_held().into()))?;
        let Some(rate) = rate else { return write() };
        let (now, mut free_at) = (Instant::now(), lock(&self.free_at));
        let earliest = now.checked_sub(CREDIT).unwrap_or(now);
        let end = earliest.max(*free_at) + Duration::from_secs_f64(bytes as f64 / rate);
        *free_at = end;
        drop(free_at);
        write()?;
        self.wait(|| end.saturating_duration_since(Instant::now()))
    }
}

/// The rate of the disk lately, over the time that anything was being written.
#[derive(Default)]
pub(super) struct Meter {
    bytes: f64,
    seconds: f64,
    last_end: Option<Instant>,
    /// Whether enough has been written that buffers do not flatter the rate.
    is_sure: bool,
}

impl Meter {
    pub(super) fn add(
        &mut self,
        bytes: usize,
        (began, ended): (Instant, Instant),
        is_synced: bool,
    ) {
        let began = self.last_end.map_or(began, |last| last.max(began));
        self.last_end = Some(ended.max(began));
        self.bytes += bytes as f64;
        self.seconds += ended.saturating_duration_since(began).as_secs_f64();
        self.is_sure |= is_synced || self.bytes >= f64::from(16 << 20);
        if self.seconds > 1.0 && self.bytes > f64::from(32 << 20) {
            (self.bytes, self.seconds) = (self.bytes / 2.0, self.seconds / 2.0);
        }
    }

    pub(super) fn rate(&self) -> Option<f64> {
        (self.is_sure && self.seconds > 0.0 && self.bytes > 0.0).then(|| self.bytes / self.seconds)
    }
}
