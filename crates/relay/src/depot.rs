//! How actors hand bulk data to their rank, and get it from there.

use crate::router::{Parcel, Router};
use imbrex_runtime::{Actor, Array, Buf, Cx, Handle};
use serde::{Deserialize, Serialize};

/// Where actors leave and fetch the data that [`Transfers::exchange`](crate::Transfers::exchange)
/// moves. It can be sent in messages.
///
/// ```
/// # mod imbrex { pub use {imbrex_relay as route, imbrex_runtime::*}; }
/// use imbrex::route::{self, Delivery, Depot, Transfers};
/// use imbrex::*;
///
/// struct Trader(Depot);
/// # impl Actor for Trader {
/// #     type Init = Depot;
/// #     fn new(depot: Depot, _: &Site) -> Result<Self> { Ok(Self(depot)) }
/// # }
///
/// impl Step for Trader {
///     async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
///         match cx.step() {
///             0 => self.0.post(cx, 1 - cx.rank(), 7, Buf::zeroed(1000)),
///             _ => self.0.collect(cx, 7),
///         }
///         Ok(Flow::Sync)
///     }
/// }
///
/// impl Handle<Delivery> for Trader {
///     type Reply = ();
///     fn handle(&mut self, delivery: Delivery, cx: &Cx<Self>) -> Result<()> {
///         assert_eq!(delivery.parcels, [(1 - cx.rank(), Buf::zeroed(1000))]);
///         Ok(())
///     }
/// }
///
/// let trader = kind::<Trader>("trader", 1).steps().handles::<Delivery>();
/// route::register(Builder::new()).register(trader).ranks(2).workers(1).drive(|rt| {
///     let mut transfers = Transfers::new(rt)?;
///     rt.service::<Trader>("traders", transfers.depot())?;
///     rt.run()?;
///     assert_eq!(transfers.exchange(rt)?.bytes, 2000);
///     rt.run()
/// })?;
/// # Ok::<(), imbrex::Error>(())
/// ```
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
