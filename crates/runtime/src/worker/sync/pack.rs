//! An actor with its inbox as bytes, and back.

use super::stored::{Input, Packed};
use crate::names::name_id;
use crate::step::{Deposit, Phase, WaitKey};
use crate::worker::{Element, InputHead, Shard, Worker, foreign_handle};
use crate::{Error, Result, Site, panics};
use imbrex_core::Bytes;
use imbrex_core::wire::Parcel;
use std::rc::Rc;

impl Element {
    /// A copy, which shares every large `Buf` with the actor until one of them writes to it.
    pub(super) fn pack(&self) -> Result<Packed> {
        let (site, stepper) = (&self.site, self.stepper.as_deref());
        let packed = panics::catch(|| {
            let mut inbox = Vec::new();
            if stepper.is_some() {
                self.each_deposit(|key, deposit| {
                    pack_input(key, deposit).map(|input| inbox.push(input))
                })?;
            }
            Ok(Packed {
                array: site.shard.id,
                index: site.index(),
                state: (site.shard.kind.porter()?.pack)(self)?,
                step: self.step(),
                done: self.is_done(),
                inbox,
                rounds: self.extras_if_any().map_or(Vec::new(), |extras| extras.rounds.clone()),
            })
        });
        packed.map_err(|error| error.within(format_args!("packing actor {site}")))
    }

    /// Drops an actor that has moved or been removed.
    pub(super) fn depart(&self) -> Result<()> {
        self.site.host().stored.add(-(self.deposits() as i64));
        self.unpark_inbox();
        let dropped = panics::catch(|| {
            self.clear();
            Ok(())
        });
        dropped.map_err(|error| error.within(format_args!("dropping actor {}", self.site)))
    }
}

fn pack_input(key: WaitKey, deposit: &Deposit) -> Result<Input> {
    let (port, (tag, value)) = match deposit {
        Deposit::Typed { port, value, encode } => ((*port).into(), encode(value)?),
        Deposit::Encoded { parcel, at, tag } => {
            let port = InputHead::read(&parcel.body).ok_or_else(foreign_handle)?.0.port;
            let value =
                Parcel { body: Bytes::copy_of(&parcel.body[*at..]), bulk: parcel.bulk.clone() };
            (String::from_utf8_lossy(port).into(), (*tag, value))
        }
    };
    Ok(Input { step: key.step, port, slot: key.slot, tag, value })
}

impl Worker {
    /// Makes the actor again, from a state that was written under `version` of its kind.
    pub(super) fn unpack(
        &self,
        shard: &Rc<Shard>,
        packed: Packed,
        version: u32,
    ) -> Result<Rc<Element>> {
        let Packed { array, index, state, step, done, inbox, rounds } = packed;
        let ordinal = shard.ordinal(index)?;
        let make = |site: Site| shard.kind.unpack(version, state, site);
        let element = self.make_actor("rebuilding", shard, ordinal, make)?;
        if let Some(stepper) = &element.stepper {
            stepper.resume_at(step, if done { Phase::Done } else { Phase::Paused });
        }
        if !rounds.is_empty() {
            element.extras().rounds = rounds;
        }
        for Input { step, port, slot, tag, value } in inbox {
            let port = port.as_bytes();
            let mut body = InputHead { array, ordinal, step, slot, tag, port }.to_body();
            let at = body.len();
            body.extend_from_slice(&value.body);
            let deposit = Deposit::Encoded { parcel: Parcel { body, bulk: value.bulk }, at, tag };
            element.receive(WaitKey { step, port: name_id(port), slot }, || deposit)?;
        }
        Ok(element)
    }

    /// Fails if a callback of `on_reduced` waits for any of `elements`, since it cannot be packed.
    pub(super) fn refuse_callbacks<'a>(
        &self,
        doing: &str,
        mut elements: impl Iterator<Item = &'a Rc<Element>>,
    ) -> Result<()> {
        let waiting = self.awaiting_callbacks();
        elements.find(|element| waiting.contains(&element.key())).map_or(Ok(()), |element| {
            Err(Error::new(format!(
                "cannot {doing} while actor {} waits in `on_reduced`; have every actor contribute \
                 to that round before the sync",
                element.site
            )))
        })
    }
}
