//! How actors hand bulk data to their rank, and get it from there.

use crate::router::{Parcel, Router};
use imbrex_runtime::{Actor, Array, Buf, Cx, Handle};
use serde::{Deserialize, Serialize};

/// Where actors leave and fetch the data that [`Transfers::exchange`](crate::Transfers::exchange)
/// moves. It can be sent in messages.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Depot(pub(crate) Array<Router>);

impl Depot {
    /// Leaves `data` for the next exchange, which takes it to `rank`. There it waits for the actor
    /// that collects `label`, which may be that actor's index.
    pub fn post<A: Actor>(self, cx: &Cx<A>, rank: usize, label: u64, data: Buf<u8>) {
        cx.call(self.0.at(cx.rank()), Post(Parcel { rank, label: Some(label), data }));
    }

    /// Asks for all that has come to this actor's rank under `label`. It comes as one call.
    pub fn collect<A: Handle<Delivery>>(self, cx: &Cx<A>, label: u64) {
        cx.ask(self.0.at(cx.rank()), Collect(label));
    }
}

/// The answer to [`Depot::collect`].
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Delivery {
    /// The label that was asked for.
    pub label: u64,
    /// Each piece of data, after the rank that it came from.
    pub parcels: Vec<(usize, Buf<u8>)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Post(pub(crate) Parcel);

#[derive(Serialize, Deserialize)]
pub(crate) struct Collect(pub(crate) u64);
