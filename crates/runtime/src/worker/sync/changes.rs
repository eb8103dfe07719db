//! What programs ask to have added, removed or moved at the next sync.
//!
//! A request waits on the worker where it was made. Only its outline goes to the root, which checks
//! it and tells all workers the outcome; what a new actor is built from goes straight to its place.

use super::relocate::Move;
use crate::array::ArrayId;
use crate::roster::WorkerId;
use crate::worker::Worker;
use crate::{Error, Index, Result};
use imbrex_core::Rank;
use imbrex_core::wire::Parcel;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Change {
    /// With no worker, the actor goes beside the nearest lower index.
    Insert {
        on: Option<WorkerId>,
        init: Parcel,
    },
    Remove,
    Move(Rank),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) array: ArrayId,
    pub(super) index: Index,
    pub(super) change: Change,
}

impl Request {
    fn outline(&self) -> Self {
        let change = match self.change {
            Change::Insert { on, .. } => Change::Insert { on, init: Parcel::default() },
            ref other => other.clone(),
        };
        Self { change, ..*self }
    }
}

impl Worker {
    pub(crate) fn request(&self, array: ArrayId, index: Index, change: Change) -> Result<()> {
        let shard = self.shard(array)?;
        if shard.shape.is_service() {
            return Err(Error::new(format!(
                "\"{}\" is a service, which has one actor on each rank; spawn an array to add, \
                 remove or move actors",
                shard.name
            )));
        }
        if let Change::Move(_) = change {
            shard.kind.porter()?;
        }
        self.syncs.requests.borrow_mut().push(Request { array, index, change });
        Ok(())
    }

    pub(in crate::worker) fn requests(&self) -> u64 {
        self.syncs.requests.borrow().len() as u64
    }

    pub(super) async fn make_changes(&self) -> Result<()> {
        let own = self.syncs.requests.take();
        let outlines: Vec<_> = own.iter().map(Request::outline).collect();
        let all = self.gather(outlines, |all, more| all.extend(more)).await?;
        let is_move = |request: &Request| matches!(request.change, Change::Move(_));
        let (moves, edits): (Option<Vec<_>>, Option<Vec<_>>) =
            all.map(|all| all.into_iter().partition(is_move)).unzip();
        let edits = self.spread(edits.map(|edits| self.plan_edits(edits)).transpose()?).await?;
        if !edits.is_empty() {
            self.reshape(&edits, own).await?;
        }
        let moves = self.spread(moves.map(|moves| self.plan_moves(moves)).transpose()?).await?;
        if !moves.is_empty() {
            self.relocate(&moves, self.pack_leavers(&moves)?).await?;
        }
        Ok(())
    }

    /// At the root. An actor that is on its rank already stays, and the last request for one wins.
    fn plan_moves(&self, requests: Vec<Request>) -> Result<Vec<Move>> {
        let (mut moves, range) = (BTreeMap::new(), self.range());
        for Request { array, index, change } in requests {
            let (Change::Move(rank), shard) = (change, self.shard(array)?) else { continue };
            let (ordinal, workers) = (shard.ordinal(index)?, self.roster.workers_of(rank));
            let confined = workers.start.max(range.start)..workers.end.min(range.end);
            let among = if confined.is_empty() { &workers } else { &confined };
            let to = among.start + ordinal % among.len() as u32;
            let stays = workers.contains(&shard.home(ordinal));
            moves.insert((array, ordinal), (!stays).then_some(Move { array, ordinal, to }));
        }
        Ok(moves.into_values().flatten().collect())
    }
}
