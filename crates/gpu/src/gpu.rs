//! One device, as the workers and its queue's thread share it.

#![allow(unsafe_code)]

use crate::error::trouble;
use crate::memory::Pointer;
use crate::pool::Pool;
use crate::request::Request;
use crate::steer::Steering;
use crate::{Error, Region, Result, lock};
use imbrex_device::{Device, Rows, Stream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

/// A queue that sleeps for less than this is not woken for ordinary requests, since waking it
/// costs a worker more than several requests do.
const NAP: Duration = Duration::from_micros(150);

pub(crate) struct Gpu {
    /// Unique in the process.
    pub(crate) id: u64,
    /// Its number in traces.
    pub(crate) number: u32,
    pub(crate) device: Arc<dyn Device>,
    pub(crate) pinned: Arc<Pool>,
    pub(crate) memory: Arc<Pool>,
    pub(crate) steering: Arc<Steering>,
    /// Why the device has failed for good, once it has.
    pub(crate) fault: OnceLock<Error>,
    /// For copies that a worker waits for.
    errands: Stream,
    inbox: Mutex<Inbox>,
    bell: Condvar,
}

#[derive(Default)]
struct Inbox {
    requests: Vec<Request>,
    /// For how long the queue is sleeping.
    sleep: Option<Duration>,
    has_news: bool,
    /// How many threads are blocked on requests.
    hurried: usize,
    is_closed: bool,
}

/// What the queue learns with its requests.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mood {
    /// No batch should wait to fill.
    pub(crate) is_hurried: bool,
    pub(crate) is_closed: bool,
}

/// While it lasts, no batch waits to fill.
pub(crate) struct Hurry<'a>(&'a Gpu);

impl Drop for Hurry<'_> {
    fn drop(&mut self) {
        lock(&self.0.inbox).hurried -= 1;
    }
}

impl Gpu {
    pub(crate) fn new(
        number: u32,
        device: Arc<dyn Device>,
        limit: u64,
        steering: Arc<Steering>,
    ) -> Result<Arc<Self>> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Ok(Arc::new(Self {
            id: MADE.fetch_add(1, Ordering::Relaxed),
            number,
            pinned: Pool::pinned(device.clone()),
            memory: Pool::on_device(device.clone(), limit),
            errands: device.stream(true).map_err(trouble)?,
            device,
            steering,
            fault: OnceLock::new(),
            inbox: Mutex::default(),
            bell: Condvar::new(),
        }))
    }

    /// Changes the inbox, and wakes the queue if it sleeps for longer than `bearable`.
    fn tell(&self, bearable: Duration, change: impl FnOnce(&mut Inbox)) {
        let mut inbox = lock(&self.inbox);
        change(&mut inbox);
        inbox.has_news = true;
        if inbox.sleep.take_if(|sleep| *sleep > bearable).is_some() {
            drop(inbox);
            self.bell.notify_one();
        }
    }

    pub(crate) fn submit(&self, request: Request) {
        let bearable = if request.manner.priority.is_urgent() { Duration::ZERO } else { NAP };
        self.tell(bearable, |inbox| inbox.requests.push(request));
    }

    pub(crate) fn hurry(&self) -> Hurry<'_> {
        self.tell(Duration::ZERO, |inbox| inbox.hurried += 1);
        Hurry(self)
    }

    /// Has the queue finish what it has, and end.
    pub(crate) fn close(&self) {
        self.tell(Duration::ZERO, |inbox| inbox.is_closed = true);
    }

    /// Sleeps for up to `sleep` unless there is news, and swaps new requests into the empty `into`.
    pub(crate) fn collect(&self, sleep: Duration, into: &mut Vec<Request>) -> Mood {
        let mut inbox = lock(&self.inbox);
        if !inbox.has_news && !sleep.is_zero() {
            inbox.sleep = Some(sleep);
            inbox = self.bell.wait_timeout(inbox, sleep).unwrap_or_else(PoisonError::into_inner).0;
        }
        (inbox.sleep, inbox.has_news) = (None, false);
        std::mem::swap(&mut inbox.requests, into);
        Mood { is_hurried: inbox.hurried > 0 || inbox.is_closed, is_closed: inbox.is_closed }
    }

    /// Copies `region` of the memory at `address` to the same region of `host`, and waits.
    ///
    /// # Safety
    ///
    /// Both hold the region. Nothing else touches it on the host, or writes it on the device.
    pub(crate) unsafe fn fetch(&self, host: Pointer, address: u64, region: Region) -> Result<()> {
        if let Some(fault) = self.fault.get() {
            return Err(fault.clone());
        }
        let (to, from) = (host.0.wrapping_add(region.start), address + region.start as u64);
        let rows = Rows { count: region.rows, len: region.width, pitch: region.pitch };
        // SAFETY: the caller's promise, which lasts until after the wait below.
        let asked = unsafe { self.device.download(self.errands, to, from, rows) };
        let waited = self.device.wait(self.errands);
        asked.and(waited).map_err(|cause| self.fault.get_or_init(|| trouble(cause)).clone())
    }
}
