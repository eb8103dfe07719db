//! The driver's side of a transfer.

use crate::Depot;
use crate::plans::Plans;
use crate::router::{ARRIVED, Conclude, Declare, Go, Load, NAME, Parcel, Peak, Router, Unload};
use crate::schedule::{Cost, Settings, schedule};
use bytemuck::Pod;
use imbrex_route::{Options, Plan, Planner};
use imbrex_runtime::{Array, Buf, Error, Result, Runtime};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::Path;
use std::time::Duration;

/// Which chunk a rank sends next, when both its own and relayed ones wait for the same next rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Order {
    /// A relayed one.
    #[default]
    ForwardFirst,
    /// One of its own.
    LocalFirst,
    /// Each kind in turn.
    RoundRobin,
}

/// What a transfer did, on all ranks. Every rank gets the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Moved {
    /// From the signal to start until rank 0 knew that all had arrived, by [`Runtime::now`].
    /// Planning is no part of it.
    pub elapsed: Duration,
    /// All that was sent.
    pub bytes: u64,
    /// The part of it that went through a relay.
    pub relayed_bytes: u64,
    /// The bytes on the busiest link, over its relative capacity; 0 with no topology.
    pub max_link_bytes: f64,
    /// The same, had everything gone direct.
    pub direct_link_bytes: f64,
    /// Whether the plan was found in memory or in the [folder](Transfers::cache).
    pub cached: bool,
    /// The most bytes that waited in any one relay.
    pub peak_relay_bytes: u64,
    /// More than 1 if routes had to take turns for [relay memory](Transfers::relay_memory).
    pub waves: u32,
}

/// Moves bulk data between ranks, over many paths where the topology makes that pay.
///
/// Rank 0 plans, so its settings are the ones that count.
///
/// ```
/// # mod imbrex { pub use {imbrex_relay as route, imbrex_runtime::*}; }
/// use imbrex::Builder;
/// use imbrex::route::{self, Transfers};
///
/// // On a ring of four, each rank sends 256 KiB to the one opposite.
/// route::register(Builder::new()).ranks(4).workers(1).topology("torus:4").spmd(|rt| {
///     let (opposite, mut counts) = ((rt.rank() + 2) % 4, [0; 4]);
///     counts[opposite] = 1 << 15;
///     let (send, mut receive) = (vec![rt.rank() as f64; 1 << 15], vec![0.0; 1 << 15]);
///     let moved = Transfers::new(rt)?.alltoallv(rt, &send, &counts, &mut receive, &counts)?;
///     assert_eq!((receive[0], moved.bytes), (opposite as f64, 1 << 20));
///     Ok(())
/// })?;
/// # Ok::<(), imbrex::Error>(())
/// ```
pub struct Transfers {
    routers: Array<Router>,
    settings: Settings,
    plans: Plans,
}

impl fmt::Debug for Transfers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transfers").finish_non_exhaustive()
    }
}

impl Transfers {
    /// *Collective*. The job must have been [`register`](crate::register)ed.
    pub fn new(rt: &Runtime) -> Result<Self> {
        if !rt.knows::<Router>() {
            return Err(Error::usage(
                "this job cannot make transfers; begin it with \
                 `imbrex::route::register(Builder::new())`",
            ));
        }
        let settings = Settings {
            chunk: 64 << 10,
            order: Order::default(),
            relay_memory: 64 << 20,
            direct_below: 64 << 10,
            cost: None,
        };
        Ok(Self { routers: rt.on_each_rank(NAME, ())?, settings, plans: Plans::default() })
    }

    /// Who chooses the paths; by default [`Planner::Auto`].
    #[must_use]
    pub fn planner(mut self, planner: Planner) -> Self {
        self.plans.planner = planner;
        self
    }

    /// The planner's options. [`Options::through`] is added to them.
    #[must_use]
    pub fn options(mut self, options: Options) -> Self {
        self.plans.options = options;
        self
    }

    /// The size of a chunk: by default 64 KiB, and never above 256 MiB or the relay memory.
    #[must_use]
    pub fn chunk(mut self, bytes: usize) -> Self {
        self.settings.chunk = bytes as u64;
        self
    }

    /// By default [`Order::ForwardFirst`].
    #[must_use]
    pub fn order(mut self, order: Order) -> Self {
        self.settings.order = order;
        self
    }

    /// The most bytes of other ranks' data that may wait in a rank; by default 64 MiB.
    #[must_use]
    pub fn relay_memory(mut self, bytes: usize) -> Self {
        self.settings.relay_memory = bytes as u64;
        self
    }

    /// Sends smaller than this go direct; by default 64 KiB.
    #[must_use]
    pub fn direct_below(mut self, bytes: usize) -> Self {
        self.settings.direct_below = bytes as u64;
        self
    }

    /// How long a relay is busy with each chunk under the simulator. Real runs ignore it.
    #[must_use]
    #[doc(hidden)]
    pub fn relay_cost(mut self, per_chunk: Duration, bytes_per_second: f64) -> Self {
        self.settings.cost = Some(Cost { per_chunk, bytes_per_second });
        self
    }

    /// Also keeps plans in this folder, for later jobs.
    #[must_use]
    pub fn cache(mut self, folder: impl AsRef<Path>) -> Self {
        self.plans.folder = Some(folder.as_ref().into());
        self
    }

    /// Follows this plan, whatever it gains. Each pair of nodes splits its data in the plan's
    /// proportions, and a pair that the plan lacks goes direct.
    #[must_use]
    pub fn plan(mut self, plan: Plan) -> Self {
        self.plans.given = Some(plan.into());
        self
    }

    /// Sends the next `send_counts[r]` elements of `send` to each rank `r`, and fills `receive`
    /// with `receive_counts[r]` from each. *Collective*, between runs, under `spmd`.
    ///
    /// If the counts of a pair disagree, every rank gets an error that names it.
    pub fn alltoallv<T: Pod>(
        &mut self,
        rt: &Runtime,
        send: &[T],
        send_counts: &[usize],
        receive: &mut [T],
        receive_counts: &[usize],
    ) -> Result<Moved> {
        let complaint = misfit(rt, "send", send.len(), send_counts)
            .or_else(|| misfit(rt, "receive", receive.len(), receive_counts));
        let mut load = Load { complaint, ..Load::default() };
        if load.complaint.is_none() {
            let sizes = |counts: &[usize]| {
                let bytes = counts.iter().map(|count| count * size_of::<T>());
                bytes.enumerate().filter(|&(_, bytes)| bytes > 0).collect::<Vec<_>>()
            };
            let mut rest: &[u8] = bytemuck::cast_slice(send);
            for (rank, bytes) in sizes(send_counts) {
                load.parcels.push(Parcel { rank, label: None, data: Buf::from(&rest[..bytes]) });
                rest = &rest[bytes..];
            }
            let expected = sizes(receive_counts).into_iter();
            load.expected = Some(expected.map(|(rank, bytes)| (rank, bytes as u64)).collect());
        }
        let (parcels, moved) = self.carry(rt, "`alltoallv`", Some(load))?;
        let (receive, mut at): (&mut [u8], _) = (bytemuck::cast_slice_mut(receive), 0);
        for Parcel { data, .. } in parcels {
            receive[at..][..data.len()].copy_from_slice(&data);
            at += data.len();
        }
        Ok(moved)
    }

    /// Sends each buffer to its rank, which need not know what comes. *Collective*, between runs,
    /// under `spmd`.
    ///
    /// It returns what came here, in order of the sending rank and then as that rank listed it.
    #[allow(clippy::type_complexity)]
    pub fn transfer(
        &mut self,
        rt: &Runtime,
        outgoing: Vec<(usize, Buf<u8>)>,
    ) -> Result<(Vec<(usize, Buf<u8>)>, Moved)> {
        let parcels = outgoing.into_iter().map(|(rank, data)| Parcel { rank, label: None, data });
        let load = Load { parcels: parcels.collect(), ..Load::default() };
        let (parcels, moved) = self.carry(rt, "`transfer`", Some(load))?;
        Ok((parcels.into_iter().map(|parcel| (parcel.rank, parcel.data)).collect(), moved))
    }

    /// What actors need to take part in an [`exchange`](Self::exchange).
    pub fn depot(&self) -> Depot {
        Depot(self.routers)
    }

    /// Waits for quiescence, and moves all that actors have [posted](Depot::post). *Collective*,
    /// between runs, under `drive` or `spmd`.
    pub fn exchange(&mut self, rt: &Runtime) -> Result<Moved> {
        self.carry(rt, "`exchange`", None).map(|(_, moved)| moved)
    }

    fn carry(
        &mut self,
        rt: &Runtime,
        call: &str,
        load: Option<Load>,
    ) -> Result<(Vec<Parcel>, Moved)> {
        let (own, posted) = (self.routers.at(rt.rank()), load.is_none());
        load.map_or(Ok(()), |load| rt.ask(own, load))?;
        rt.between_runs(call)?;
        if posted {
            rt.sync(call)?;
        }
        if rt.rank() == 0 {
            let outcome = self.lead(rt, posted).map_err(|e| (e.is_usage(), e.to_string()));
            rt.gather(self.routers, Conclude(outcome))?;
        }
        rt.between_runs(call)?;
        let (outcome, parcels) = rt.ask(own, Unload)?;
        let moved = outcome.map_err(
            |(is_usage, why)| if is_usage { Error::usage(why) } else { Error::new(why) },
        )?;
        if rt.rank() != 0 {
            // Every driver is given the end of each wave, and would keep it until it was read.
            (0..moved.waves).try_for_each(|_| rt.reduced(self.routers, ARRIVED).map(drop))?;
        }
        Ok((parcels, moved))
    }

    fn lead(&mut self, rt: &Runtime, posted: bool) -> Result<Moved> {
        let manifests = rt.gather(self.routers, Declare { posted })?;
        let (briefs, mut moved) =
            schedule(&manifests, rt.network(), &self.settings, &mut self.plans)?;
        for (rank, brief) in briefs.into_iter().enumerate() {
            rt.call(self.routers.at(rank), brief)?;
        }
        rt.gather(self.routers, Peak)?;
        let start = rt.now();
        for wave in 0..moved.waves {
            rt.broadcast(self.routers, Go(wave))?;
            rt.reduced(self.routers, ARRIVED)?;
        }
        moved.elapsed = rt.now() - start;
        moved.peak_relay_bytes = rt.gather(self.routers, Peak)?.into_iter().max().unwrap_or(0);
        Ok(moved)
    }
}

/// What is wrong with one side of an `alltoallv`, if anything is.
fn misfit(rt: &Runtime, side: &str, len: usize, counts: &[usize]) -> Option<String> {
    let (rank, ranks) = (rt.rank(), rt.ranks());
    let total: u128 = counts.iter().map(|&count| count as u128).sum();
    if counts.len() != ranks {
        let given = counts.len();
        Some(format!("rank {rank} has {given} `{side}_counts`; give one for each of {ranks} ranks"))
    } else {
        (total != len as u128).then(|| {
            format!("rank {rank}'s `{side}_counts` add up to {total}, but `{side}` holds {len}")
        })
    }
}
