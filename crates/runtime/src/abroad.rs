//! Messages to and from other programs that one launcher has started together with this one.
//!
//! Each program is a job of its own, and they share one link. What passes between them is not
//! traced, and no job waits for it before it comes to rest.
//!
//! Programs talk in rounds, one for each start of their streams. A message belongs to its sender's
//! round: it waits until that has begun at the receiver, and is dropped if a later one has.

use crate::letter::Tell;
use crate::roster::Roster;
use crate::worker::Worker;
use crate::{Actor, Cx, Error, Handle, Message, Result, Site};
use imbrex_core::wire::Parcel;
use imbrex_core::{Priority, Rank};
use imbrex_net::{Frame, Lane};
use std::cell::RefCell;
use std::cmp::Ordering;
use std::rc::Rc;

/// Set in a frame's worker if it comes from another program.
pub(crate) const ABROAD: u32 = 1 << 31;
/// In place of a worker, this marks a frame that tells of the end of another program.
pub(crate) const FAREWELL: u32 = u32::MAX - 1;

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
    /// How many rounds this worker has begun.
    round: u64,
    taker: Option<Taker>,
    /// What was sent in rounds that have not begun here.
    early: Vec<(usize, Parcel)>,
    /// The partners that have ended, with the rounds that each began.
    ended: Vec<(usize, u64)>,
}

/// The sender's round, which ends the body.
fn round_of(parcel: &Parcel) -> u64 {
    u64::from_le_bytes(*parcel.body.last_chunk().expect("a partner appends its round"))
}

impl Worker {
    fn arrivals(&self) -> Rc<RefCell<Arrivals>> {
        self.local(RefCell::default)
    }

    fn send_in_round(&self, rank: Rank, worker: u32, mut parcel: Parcel, round: u64) {
        parcel.body.extend_from_slice(&round.to_le_bytes());
        self.send_bare(rank, Frame { worker, lane: Lane::Data(Priority::NORMAL), parcel });
    }

    pub(crate) fn accept_from_abroad(&self, partner: usize, mut parcel: Parcel) -> Result<()> {
        let arrivals = self.arrivals();
        let Arrivals { round, taker, early, .. } = &mut *arrivals.borrow_mut();
        match (round_of(&parcel).cmp(round), taker) {
            (Ordering::Less, _) => {}
            (Ordering::Equal, Some(taker)) => {
                parcel.body.truncate(parcel.body.len() - size_of::<u64>());
                taker(self, partner, parcel)?;
            }
            _ => early.push((partner, parcel)),
        }
        Ok(())
    }

    fn begin_round(&self, taker: Taker) -> Result<()> {
        let arrivals = self.arrivals();
        let mut arrivals = arrivals.borrow_mut();
        (arrivals.round, arrivals.taker) = (arrivals.round + 1, Some(taker));
        let early = std::mem::take(&mut arrivals.early);
        drop(arrivals);
        self.check_rounds()?;
        early.into_iter().try_for_each(|(partner, parcel)| self.accept_from_abroad(partner, parcel))
    }

    /// At the first worker: tells each partner's first worker that this job is ending.
    pub(crate) fn bid_farewell(&self) {
        for &(distance, _) in &self.charter.abroad.addresses {
            self.send_in_round(distance, FAREWELL, Parcel::new(), self.arrivals().borrow().round);
        }
    }

    pub(crate) fn accept_farewell(&self, partner: usize, parcel: &Parcel) -> Result<()> {
        self.arrivals().borrow_mut().ended.push((partner, round_of(parcel)));
        self.check_rounds()
    }

    /// A round that a partner will never begin would wait for ever.
    fn check_rounds(&self) -> Result<()> {
        let arrivals = self.arrivals();
        let Arrivals { round, ended, .. } = &*arrivals.borrow();
        let Some(&(partner, rounds)) = ended.iter().find(|(_, rounds)| rounds < round) else {
            return Ok(());
        };
        let (program, again) = (
            &self.charter.abroad.partners[partner].program,
            if rounds > 0 { " again" } else { "" },
        );
        Err(Error::new(format!(
            "`{program}` has ended without starting its streams{again}; coupled programs must start \
             them equally often"
        )))
    }
}

#[doc(hidden)]
impl Site {
    /// The other programs, in the launcher's order. There are none without MPI.
    #[doc(hidden)]
    pub fn partners(&self) -> &[Partner] {
        &self.host().charter.abroad.partners
    }

    /// Sends to a worker of a partner, which is numbered within that program. What one worker sends
    /// to another keeps its order. It arrives even if this job ends first, and is dropped if the
    /// partner's has ended.
    #[doc(hidden)]
    pub fn send_abroad(&self, partner: usize, worker: u32, parcel: Parcel) {
        let host = self.host();
        let address = host.charter.abroad.addresses.get(partner);
        let Some((distance, roster)) = address.filter(|(_, roster)| worker < roster.workers())
        else {
            let why = format!("the job has no partner {partner} with a worker {worker}");
            return host.note(Err(Error::new(why)));
        };
        let ((rank, position), round) = (roster.find(worker), host.arrivals().borrow().round);
        host.send_in_round(distance.wrapping_add(rank), ABROAD | position, parcel, round.max(1));
    }
}

#[doc(hidden)]
impl<A: Actor> Cx<A> {
    /// Begins this worker's next round. What partners send to it in that round, or have sent
    /// already, comes to this actor in order, as the calls `wrap(partner, parcel)`.
    #[doc(hidden)]
    pub fn take_from_abroad<M: Message>(&self, wrap: fn(usize, Parcel) -> M)
    where
        A: Handle<M>,
    {
        let to = self.addr();
        self.host().note(self.host().begin_round(Box::new(move |host, partner, parcel| {
            host.call(to, Priority::NORMAL, Tell(wrap(partner, parcel)))
        })));
    }
}
