//! One of a rank's endpoints, and the way to it for threads that may not drive it.
//!
//! A rank has one plane, or one for each communication thread.

use crossbeam_queue::SegQueue;
use imbrex_core::Rank;
use imbrex_core::Time;
use imbrex_net::{Endpoint, Frame, Idle};
use imbrex_team::Bell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};

pub(super) enum Request {
    Send(Rank, Frame),
    /// The sender has fallen idle.
    Flush,
}

pub(super) struct Plane {
    /// Empty once closed.
    endpoint: Mutex<Option<Endpoint>>,
    requests: SegQueue<Request>,
    /// Wakes the thread that serves `requests`.
    pub(super) bell: Arc<Bell>,
    /// The endpoint's count of packets, as of its communication thread's last poll.
    packets: AtomicU64,
}

impl Plane {
    pub(super) fn new(endpoint: Endpoint, bell: Arc<Bell>) -> Self {
        let (requests, packets) = Default::default();
        Self { endpoint: Mutex::new(Some(endpoint)), requests, bell, packets }
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'_, Option<Endpoint>> {
        self.endpoint.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends on this thread, and says whether aggregation now holds anything.
    #[inline(always)]
    pub(super) fn send(&self, send: impl FnOnce(&mut Endpoint)) -> bool {
        let mut endpoint = self.lock();
        let Some(endpoint) = endpoint.as_mut() else { return false };
        send(endpoint);
        endpoint.is_holding()
    }

    pub(super) fn flush(&self, now: Time) {
        self.lock().iter_mut().for_each(|endpoint| endpoint.flush(now));
    }

    pub(super) fn request(&self, request: Request) {
        self.requests.push(request);
        self.bell.ring();
    }

    pub(super) fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    /// Serves the requests and then calls `poll`, unless another thread has the endpoint.
    #[inline(always)]
    pub(super) fn drive(&self, now: Time, poll: impl FnOnce(&mut Endpoint)) {
        let mut endpoint = match self.endpoint.try_lock() {
            Ok(endpoint) => endpoint,
            Err(TryLockError::Poisoned(endpoint)) => endpoint.into_inner(),
            Err(TryLockError::WouldBlock) => return,
        };
        let Some(endpoint) = endpoint.as_mut() else { return };
        if self.has_requests() {
            self.serve(endpoint, now);
        }
        poll(endpoint);
    }

    /// Serves only what is there already, so that a flood of sends leaves time to receive.
    #[inline(never)]
    fn serve(&self, endpoint: &mut Endpoint, now: Time) {
        for request in (0..self.requests.len()).map_while(|_| self.requests.pop()) {
            match request {
                Request::Send(to, frame) => endpoint.send(to, frame, now),
                Request::Flush => endpoint.flush(now),
            }
        }
    }

    /// How to wait for the link, and whether it has transfers under way.
    pub(super) fn state(&self) -> (Idle, bool) {
        if self.has_requests() {
            return (Idle::Until(Time(0)), true);
        }
        self.lock().as_ref().map_or((Idle::Rung, false), |link| (link.idle(), link.is_busy()))
    }

    /// Leaves the count where `packets` can find it: a spinning thread would hardly give up the lock.
    pub(super) fn publish(&self, endpoint: &Endpoint) {
        self.packets.store(endpoint.counters().packets, Ordering::Relaxed);
    }

    pub(super) fn packets(&self, published: bool) -> u64 {
        if published {
            return self.packets.load(Ordering::Relaxed);
        }
        self.lock().as_ref().map_or(0, |endpoint| endpoint.counters().packets)
    }

    pub(super) fn close(&self) {
        if let Some(endpoint) = self.lock().take() {
            endpoint.close();
        }
    }
}
