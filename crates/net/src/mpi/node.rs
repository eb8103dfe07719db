//! Packets between the ranks of one node, which go through shared memory and not through MPI.

use super::choice::allows_shared_memory;
use super::comm::Comm;
use super::window::Window;
use imbrex_core::{Bytes, Rank};
use std::collections::VecDeque;

pub(super) struct Node {
    window: Window,
    rank: Rank,
    /// The node's ranks, this one too, ascending. A rank's place here is its seat.
    members: Vec<Rank>,
    /// For each seat, the packets that have found its ring full, and those sent after them.
    waiting: Vec<VecDeque<Bytes>>,
    /// The seats that packets are waiting for.
    blocked: Vec<usize>,
}

impl Node {
    /// Collective over `comm`. The ranks of one node all get the same answer.
    pub(super) fn join(comm: &Comm, wanted: bool) -> Option<Self> {
        let node = comm.node();
        let members = node.gather(comm.rank());
        let wanted = wanted && members.len() > 1 && allows_shared_memory();
        let window = Window::allocate(&node, wanted)?;
        let waiting = vec![VecDeque::new(); members.len()];
        Some(Self { window, rank: comm.rank(), members, waiting, blocked: Vec::new() })
    }

    pub(super) fn ranks(&self) -> u32 {
        self.members.len() as u32
    }

    /// The seat of `rank`, if it is on this node.
    #[inline]
    pub(super) fn seat(&self, rank: Rank) -> Option<usize> {
        // A node's ranks are usually consecutive.
        let guess = rank.wrapping_sub(self.members[0]) as usize;
        if self.members.get(guess) == Some(&rank) {
            return Some(guess);
        }
        self.members.binary_search(&rank).ok()
    }

    #[inline(always)]
    pub(super) fn send(&mut self, seat: usize, packet: Bytes) {
        let waiting = &mut self.waiting[seat];
        if waiting.is_empty() {
            if self.window.push(seat, self.rank, &packet) {
                return;
            }
            self.blocked.push(seat);
        }
        waiting.push_back(packet);
    }

    /// Whether packets are waiting for room.
    #[inline]
    pub(super) fn is_blocked(&self) -> bool {
        !self.blocked.is_empty()
    }

    /// Whether nothing waits, and neither a packet nor a knock has come.
    #[inline]
    pub(super) fn is_quiet(&mut self) -> bool {
        !self.is_blocked() && self.window.is_quiet()
    }

    /// Sends the waiting packets that there is room for, up to `limit` for each seat.
    pub(super) fn flush(&mut self, limit: usize) {
        self.blocked.retain(|&seat| {
            let waiting = &mut self.waiting[seat];
            let push = |packet: &&Bytes| self.window.push(seat, self.rank, packet);
            let sent = waiting.iter().take(limit).take_while(push).count();
            waiting.drain(..sent);
            !waiting.is_empty()
        });
    }

    /// The oldest packet that has arrived, and its source.
    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<(Rank, Bytes)> {
        self.window.pop()
    }

    /// Asks `rank` to drive MPI, if it is on this node.
    pub(super) fn knock(&self, rank: Rank) {
        if let Some(seat) = self.seat(rank) {
            self.window.knock(seat);
        }
    }

    #[inline]
    pub(super) fn has_knock(&self) -> bool {
        self.window.has_knock()
    }

    #[inline]
    pub(super) fn was_knocked(&self) -> bool {
        self.window.was_knocked()
    }

    /// Collective over the node.
    pub(super) fn leave(self) {
        self.window.free();
    }
}
