//! The ranks that share a way out of their node, and the board where they take turns on it.

use super::clocks::skew;
use super::comm::Comm;
use super::window::SharedWords;
use crate::Options;
use crate::protocol::{Board, Words};
use imbrex_core::Rank;
use std::sync::Arc;

/// Each plane has a clone.
#[derive(Clone)]
pub(super) struct Exit {
    /// Ascending.
    members: Arc<[Rank]>,
    /// The window behind `words`, unless they are this rank's alone.
    shared: Option<Arc<SharedWords>>,
    words: Words,
    first_seat: usize,
    skew: u64,
}

impl Exit {
    /// `None` if no turns are to be taken. Collective.
    pub(super) fn find(comm: &Comm, options: &Options) -> Option<Self> {
        let link = options.link.clone().unwrap_or_default();
        if !comm.all(options.stagger && link.bandwidth.is_none()) {
            return None;
        }
        let group = if link.ranks_per_node > 1 { comm.rank() / link.ranks_per_node } else { 0 };
        let node = comm.node().split(group);
        if node.ranks() == comm.ranks() {
            return None;
        }
        let members: Arc<[Rank]> = node.gather(comm.rank()).into();
        let wanted = options.shared_memory && members.len() > 1;
        let len = Board::len(members.len() * options.planes);
        let shared = SharedWords::allocate(&node, wanted, len).map(Arc::new);
        let (words, first_seat) = match &shared {
            Some(shared) => (shared.clone() as Words, node.rank() as usize * options.planes),
            None => (Board::words(options.planes), 0),
        };
        let skew = skew(&options.clock).0.cast_unsigned();
        Some(Self { members, shared, words, first_seat, skew })
    }

    pub(super) fn leads_to(&self, rank: Rank) -> bool {
        self.members.binary_search(&rank).is_err()
    }

    pub(super) fn board(&self, plane: usize) -> Board {
        Board { words: self.words.clone(), seat: self.first_seat + plane, skew: self.skew }
    }

    /// The last plane to leave frees the window, which is collective over the node.
    pub(super) fn leave(self) {
        drop(self.words);
        if let Some(shared) = self.shared.and_then(Arc::into_inner) {
            shared.free();
        }
    }
}
