//! Making arrays, subsets and shared values exist on every worker.
//!
//! The driver gets the handle only when the wave has come back, so no worker ever gets a message
//! for something that it does not know.

use super::mail::Note;
use super::waves::Tally;
use super::{Element, Session, Shard, Worker, foreign_handle};
use crate::array::{ArrayId, Ordinal};
use crate::balancing::Balancing;
use crate::registry::KindEntry;
use crate::roster::WorkerId;
use crate::shared::SharedValue;
use crate::{Error, Result, Shape, Site, panics};
use imbrex_core::wire::Parcel;
use imbrex_net::Lane;
use imbrex_trace::Cause;
use serde::{Deserialize, Serialize};
use std::rc::Rc;
use std::sync::Arc;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Definition {
    /// With no `init`, each worker that holds actors is sent `Inits`.
    Array {
        name: String,
        kind: u32,
        shape: Shape,
        init: Option<Parcel>,
    },
    Subset {
        array: ArrayId,
        members: Arc<[Ordinal]>,
    },
    Shared(Arc<SharedValue>),
    /// Whatever the session makes; see `sync`.
    Session(Session),
    /// Nothing: the workers add up their counters.
    Count,
    /// Nothing: the drivers only meet.
    Barrier,
}

/// What one worker's actors are built from: a value each, in order.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Inits(pub(crate) Vec<Parcel>);

impl Worker {
    pub(crate) fn send_inits(&self, to: WorkerId, inits: Inits) -> Result<()> {
        self.send_note(to, Lane::Control, Note::Inits(inits))
    }

    pub(super) fn accept_inits(&self, inits: Inits) -> Result<()> {
        self.inits.replace(Some(inits));
        self.waves.stir();
        Ok(())
    }

    /// Makes the thing, unless its inputs or this worker's driver are not there yet.
    pub(super) fn answer_define(
        &self,
        call: u64,
        label: &str,
        what: &Definition,
    ) -> Result<Option<Tally>> {
        if self.charter.spmd
            && self.is_leader()
            && !self.conductor.borrow().has_entered(call, label, self.rank)?
        {
            return Ok(None);
        }
        let members = match what {
            Definition::Array { name, kind, shape, init } => {
                let ordinals = shape.residents(self.id, &self.roster);
                let each = match init {
                    None if !ordinals.is_empty() => match self.inits.take() {
                        Some(Inits(each)) => each,
                        None => return Ok(None),
                    },
                    _ => Vec::new(),
                };
                let inits = each.into_iter().chain(init.iter().cycle().cloned());
                self.begin_stretch(Cause::Call, "new");
                let built = self.build_array(name, *kind, shape, ordinals.into_iter().zip(inits));
                self.end_stretch();
                built?
            }
            Definition::Subset { array, members } => {
                let shard = self.shard(*array)?;
                shard.add_subset(members.clone());
                shard.local_members(shard.group_count() - 1)?.len()
            }
            Definition::Shared(value) => {
                self.shared.borrow_mut().push(value.clone());
                0
            }
            Definition::Count => {
                return Ok(Some(Tally { counters: self.counters(), ..Tally::default() }));
            }
            Definition::Session(session) => return self.answer_session(session),
            Definition::Barrier => 0,
        };
        Ok(Some(Tally { members: members as u64, ..Tally::default() }))
    }

    pub(super) fn answer_session(&self, session: &Session) -> Result<Option<Tally>> {
        Ok(self.advance_session(session)?.then(Tally::default))
    }

    fn build_array(
        &self,
        name: &str,
        kind: u32,
        shape: &Shape,
        inits: impl Iterator<Item = (Ordinal, Parcel)>,
    ) -> Result<usize> {
        let (kind, mut inits) = (self.charter.registry.get(kind).clone(), inits.peekable());
        let service = inits.peek().filter(|_| shape.is_service()).map(|(_, init)| init.clone());
        let shard = self.add_shard(name, kind, shape.clone(), service)?;
        let mut elements = Vec::with_capacity(inits.size_hint().0);
        for (ordinal, init) in inits {
            elements.push(self.build_actor(&shard, ordinal, init)?);
        }
        let count = elements.len();
        shard.settle(elements);
        Ok(count)
    }

    /// Adds this worker's part of the next array, with no actors in it yet.
    pub(super) fn add_shard(
        &self,
        name: &str,
        kind: Arc<KindEntry>,
        shape: Shape,
        service: Option<Parcel>,
    ) -> Result<Rc<Shard>> {
        let worker = self.this.upgrade().ok_or_else(foreign_handle)?;
        let shard =
            Rc::new(Shard::new(self.next_ids().0, name.into(), kind, shape, service, worker));
        let may_balance = shard.is_movable() && !matches!(self.charter.balancing, Balancing::None);
        let is_needed = self.roster.workers() > 1 && (may_balance || shard.kind.steps.is_some());
        // A seed must give one order with a trace and without.
        if is_needed || self.tracer.is_some() || self.charter.simulated {
            self.gauge.switch_on();
        }
        self.shards.borrow_mut().push(shard.clone());
        Ok(shard)
    }

    pub(super) fn build_actor(
        &self,
        shard: &Rc<Shard>,
        ordinal: Ordinal,
        init: Parcel,
    ) -> Result<Rc<Element>> {
        self.make_actor("building", shard, ordinal, |site| (shard.kind.build)(init, site))
    }

    /// Runs `make`, and names the actor in its logs, and in any error or panic.
    pub(super) fn make_actor(
        &self,
        doing: &str,
        shard: &Rc<Shard>,
        ordinal: Ordinal,
        make: impl FnOnce(Site) -> Result<Rc<Element>>,
    ) -> Result<Rc<Element>> {
        let site = Site::new(shard.clone(), ordinal);
        let blame = |error: Error| {
            let (name, index, rank) = (&shard.name, shard.shape.index(ordinal), self.rank);
            error.within(format_args!("{doing} actor {name}{index} on rank {rank}"))
        };
        let tag = || tracing::error_span!(target: "imbrex", "actor", actor = %site).entered();
        let _tag = self.charter.logs.then(tag);
        panics::catch(|| make(site)).map_err(blame)
    }

    pub(super) fn count_members(
        &self,
        what: &Definition,
        below: u64,
        branches: Vec<WorkerId>,
    ) -> Result<()> {
        let array = match what {
            Definition::Array { .. } => self.next_ids().0 - 1,
            Definition::Subset { array, .. } => *array,
            _ => return Ok(()),
        };
        let shard = self.shard(array)?;
        shard.count_group(shard.group_count() - 1, below, branches);
        Ok(())
    }
}
