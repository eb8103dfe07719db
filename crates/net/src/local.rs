//! The link between ranks that share a process. Buffers change hands and are never copied.

use crate::emulated::{Emulated, Wires};
use crate::link::{Kind, Link, Packet};
use crate::protocol::Board;
use crate::{Endpoint, Idle, Options};
use imbrex_core::{Rank, Time};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The most packets that one poll hands over.
const BATCH: usize = 256;
/// How many packets a bundle counts as, since it holds many frames.
const BUNDLE_WEIGHT: usize = 32;

/// Wakes a rank. It runs inside the sender's `send` or `poll`, so it must not wait for an endpoint.
pub type Ring = Arc<dyn Fn() + Send + Sync>;

/// Makes the endpoints of a job, by rank and then by plane.
///
/// `bell(rank, plane)` is asked once for each, and rings after a packet for it has been queued.
/// With a link in `options`, packets arrive when it would have brought them.
///
/// # Panics
/// If there are no planes, or the link fails [`LinkSpec::check`](crate::LinkSpec::check). Sending panics
/// if the network lacks one of the ranks, or a route between them.
pub fn in_process(
    ranks: u32,
    bell: impl Fn(Rank, usize) -> Ring,
    options: &Options,
) -> Vec<Vec<Endpoint>> {
    options.assert_valid();
    let Options { clock, link, planes, .. } = options;
    let mailbox = |bell| Mailbox { queue: Mutex::default(), filled: AtomicBool::new(false), bell };
    let plane = |plane| (0..ranks).map(|rank| mailbox(bell(rank, plane))).collect();
    let mailboxes: Vec<Arc<[Mailbox]>> = (0..*planes).map(plane).collect();
    let per_node = link.as_ref().map_or(ranks, |spec| spec.ranks_per_node.min(ranks)).max(1);
    let nodes = ranks.div_ceil(per_node);
    let routed = options.network.as_ref().zip(link.as_ref());
    let wires = match routed {
        Some((network, spec)) => Wires::of_network(network, spec),
        None => Wires::of_nodes(nodes),
    };
    let takes_turns = options.stagger
        && routed.is_none()
        && link.as_ref().is_some_and(|spec| spec.bandwidth.is_some());
    let board = |_| takes_turns.then(|| Board::words(per_node as usize * planes));
    let boards: Vec<_> = (0..nodes).map(board).collect();
    let endpoint = |rank: Rank, plane: usize| {
        let local = Local { rank, mailboxes: mailboxes[plane].clone(), taken: VecDeque::new() };
        let link: Box<dyn Link> = match link {
            None => Box::new(local),
            Some(spec) => Box::new(Emulated::new(local, spec, clock, &wires, (rank, plane))),
        };
        let seat = (rank % per_node) as usize * planes + plane;
        let board = boards[(rank / per_node) as usize].clone();
        Endpoint::new(link, rank, ranks, options, board.map(|words| Board { words, seat, skew: 0 }))
    };
    (0..ranks).map(|rank| (0..*planes).map(|plane| endpoint(rank, plane)).collect()).collect()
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
    fn send(&mut self, to: Rank, packet: Packet) {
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
        let mut weight = 0;
        while weight < BATCH
            && let Some(next) = self.taken.pop_front()
        {
            weight += if next.1.kind == Kind::Bundle { BUNDLE_WEIGHT } else { 1 };
            arrived.push(next);
        }
    }

    fn is_busy(&self) -> bool {
        !self.taken.is_empty() || self.mailboxes[self.rank as usize].filled.load(Ordering::SeqCst)
    }

    fn idle(&self) -> Idle {
        // The bell has already rung for what a poll left behind.
        if self.is_busy() { Idle::Until(Time(0)) } else { Idle::Rung }
    }
}
