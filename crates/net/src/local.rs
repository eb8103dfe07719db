//! The link between ranks that share a process. Buffers change hands and are never copied.

use crate::emulated::Emulated;
use crate::link::{Link, Packet};
use crate::{Endpoint, Idle, LinkSpec};
use imbrex_core::{Rank, Time};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// The most packets that one poll hands over.
const BATCH: usize = 256;

/// Wakes a rank. It runs inside the sender's `send` or `poll`, so it must not wait for an endpoint.
pub type Ring = Arc<dyn Fn() + Send + Sync>;

/// Makes one endpoint per bell, in the order of their ranks.
///
/// `bells[r]` is called after a packet for rank `r` has been queued. With a `link`, packets arrive
/// when it would have brought them, and the times given to the endpoints must be measured from
/// `origin`, as by [`Time::since`].
///
/// # Panics
/// If `link` fails [`LinkSpec::check`].
pub fn in_process(bells: Vec<Ring>, link: Option<&LinkSpec>, origin: Instant) -> Vec<Endpoint> {
    let ranks = u32::try_from(bells.len()).expect("a job has fewer than 2^32 ranks");
    let mailbox = |bell| Mailbox { queue: Mutex::default(), filled: AtomicBool::new(false), bell };
    let mailboxes: Arc<[Mailbox]> = bells.into_iter().map(mailbox).collect();
    let endpoint = |rank| {
        let local = Local { rank, mailboxes: mailboxes.clone(), taken: VecDeque::new() };
        match link {
            None => Endpoint::over(Box::new(local), ranks),
            Some(spec) => Endpoint::over(Box::new(Emulated::at_sender(local, spec, origin)), ranks),
        }
    };
    (0..ranks).map(endpoint).collect()
}

/// Aligned so that no two ranks poll the same cache line.
#[repr(align(128))]
struct Mailbox {
    queue: Mutex<VecDeque<(Rank, Packet)>>,
    /// Whether `queue` holds anything; written only under its lock. Setting and reading it are
    /// sequentially consistent, so a bell may skip a rank that has yet to announce its sleep.
    filled: AtomicBool,
    bell: Ring,
}

impl Mailbox {
    fn lock(&self) -> MutexGuard<'_, VecDeque<(Rank, Packet)>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Local {
    rank: Rank,
    mailboxes: Arc<[Mailbox]>,
    /// Swapped with the mailbox's queue when empty, so neither allocates once it has grown.
    taken: VecDeque<(Rank, Packet)>,
}

impl Link for Local {
    fn send(&mut self, to: Rank, packet: Packet, _: Time) {
        let mailbox = &self.mailboxes[to as usize];
        let mut queue = mailbox.lock();
        queue.push_back((self.rank, packet));
        mailbox.filled.store(true, Ordering::SeqCst);
        drop(queue);
        (mailbox.bell)();
    }

    fn poll(&mut self, _: Time, arrived: &mut Vec<(Rank, Packet)>) {
        let mailbox = &self.mailboxes[self.rank as usize];
        if self.taken.is_empty() && mailbox.filled.load(Ordering::SeqCst) {
            let mut queue = mailbox.lock();
            std::mem::swap(&mut *queue, &mut self.taken);
            mailbox.filled.store(false, Ordering::Relaxed);
        }
        arrived.extend(self.taken.drain(..self.taken.len().min(BATCH)));
    }

    fn is_busy(&self) -> bool {
        !self.taken.is_empty() || self.mailboxes[self.rank as usize].filled.load(Ordering::SeqCst)
    }

    fn idle(&self) -> Idle {
        // The bell has already rung for what a poll left behind.
        if self.is_busy() { Idle::Until(Time(0)) } else { Idle::Rung }
    }
}
