//! Messages to and from other programs that one launcher has started together with this one.
//!
//! Each program is a job of its own, and they share one link. What passes between them is not
//! traced, and no job waits for it before it comes to rest.

use crate::letter::Tell;
use crate::roster::Roster;
use crate::worker::Worker;
use crate::{Actor, Cx, Error, Handle, Message, Result, Site};
use imbrex_core::wire::Parcel;
use imbrex_core::{Priority, Rank};
use imbrex_net::{Frame, Lane};
use std::cell::RefCell;

/// Set in a frame's worker if it comes from another program.
pub(crate) const ABROAD: u32 = 1 << 31;

/// Another program under the same launcher.
#[derive(Clone, Debug)]
pub struct Partner {
    /// The name of its executable.
    pub program: String,
    /// What its rank 0 gave to `Builder::couple`.
    pub greeting: Vec<u8>,
    /// How many workers each of its ranks has.
    pub workers_by_rank: Vec<u32>,
}

/// A job's partners, and how to reach them.
#[derive(Default)]
pub(crate) struct Abroad {
    partners: Vec<Partner>,
    /// For each partner, how far its rank 0 is from this job's, wrapping round, and its workers.
    addresses: Vec<(Rank, Roster)>,
}

impl Abroad {
    #[cfg(feature = "mpi")]
    pub(crate) fn add(&mut self, partner: Partner, distance: Rank) {
        self.addresses.push((distance, Roster::new(partner.workers_by_rank.iter().copied())));
        self.partners.push(partner);
    }
}

type Taker = Box<dyn Fn(&Worker, usize, Parcel) -> Result<()>>;

/// Where a worker puts what partners send it.
#[derive(Default)]
struct Arrivals {
    taker: Option<Taker>,
    /// What came before there was a taker.
    early: Vec<(usize, Parcel)>,
}

impl Worker {
    pub(crate) fn accept_from_abroad(&self, partner: usize, parcel: Parcel) -> Result<()> {
        let arrivals = self.local(RefCell::<Arrivals>::default);
        let Arrivals { taker, early } = &mut *arrivals.borrow_mut();
        let Some(taker) = taker else {
            early.push((partner, parcel));
            return Ok(());
        };
        taker(self, partner, parcel)
    }

    fn take_from_abroad(&self, taker: Taker) -> Result<()> {
        let arrivals = self.local(RefCell::<Arrivals>::default);
        let Arrivals { early, .. } =
            arrivals.replace(Arrivals { taker: Some(taker), early: Vec::new() });
        early.into_iter().try_for_each(|(partner, parcel)| self.accept_from_abroad(partner, parcel))
    }
}

#[doc(hidden)]
impl Site {
    /// The other programs, in the launcher's order. There are none without MPI.
    pub fn partners(&self) -> &[Partner] {
        &self.host().charter.abroad.partners
    }

    /// Sends to a worker of a partner, which is numbered within that program. What one worker sends
    /// to another keeps its order. It arrives even if this job ends first, and is dropped if the
    /// partner's has ended.
    pub fn send_abroad(&self, partner: usize, worker: u32, parcel: Parcel) {
        let host = self.host();
        let address = host.charter.abroad.addresses.get(partner);
        let Some((distance, roster)) = address.filter(|(_, roster)| worker < roster.workers())
        else {
            let why = format!("the job has no partner {partner} with a worker {worker}");
            return host.note(Err(Error::new(why)));
        };
        let ((rank, position), lane) = (roster.find(worker), Lane::Data(Priority::NORMAL));
        host.send_bare(
            distance.wrapping_add(rank),
            Frame { worker: ABROAD | position, lane, parcel },
        );
    }
}

#[doc(hidden)]
impl<A: Actor> Cx<A> {
    /// From now on, what partners send to this worker comes to this actor as the calls
    /// `wrap(partner, parcel)`, in order, beginning with all that no actor has taken.
    pub fn take_from_abroad<M: Message>(&self, wrap: fn(usize, Parcel) -> M)
    where
        A: Handle<M>,
    {
        let to = self.addr();
        self.host().note(self.host().take_from_abroad(Box::new(move |host, partner, parcel| {
            host.call(to, Priority::NORMAL, Tell(wrap(partner, parcel)))
        })));
    }
}
