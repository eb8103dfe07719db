//! Reductions across a change of places.
//!
//! At a sync, the shares of rounds that are still open and the results that are still unread go up
//! the tree into one *ledger*. Once the actors are in their new places, the root keeps those shares,
//! and each worker *credits* an open round with the members at and below it that have given theirs.
//! It then waits only for the rest, and for nobody if all have given. Each worker also takes the
//! results that its actors have yet to read.

use super::{Channel, ChannelId, Outcome, Round, Rounds};
use crate::array::{ArrayId, Ordinal};
use crate::names::ANY_TYPE;
use crate::worker::sync::Subject;
use crate::worker::{Element, Worker};
use crate::{Error, Result};
use imbrex_core::wire::Parcel;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::worker) struct Ledger(BTreeMap<ChannelId, Book>);

/// One reduction. Its maps go from a round to encoded partials.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Book {
    tag: u32,
    /// How many rounds have ended.
    ended: u64,
    unread: BTreeMap<u64, Vec<Parcel>>,
    open: BTreeMap<u64, Vec<Parcel>>,
}

impl Ledger {
    fn merge(&mut self, other: Self) {
        for (id, Book { tag, ended, unread, open }) in other.0 {
            let book = self.0.entry(id).or_default();
            (book.tag, book.ended) = (book.tag.max(tag), book.ended.max(ended));
            book.unread.extend(unread);
            open.into_iter()
                .for_each(|(round, parts)| book.open.entry(round).or_default().extend(parts));
        }
    }

    /// The same, without the tags that hold within one build only.
    pub(in crate::worker) fn of_any_build(&self) -> Self {
        Self(
            self.0.iter().map(|(&id, book)| (id, Book { tag: ANY_TYPE, ..book.clone() })).collect(),
        )
    }

    /// Has a new actor join each of its array's reductions at the next round.
    pub(in crate::worker) fn enrol(&self, element: &Element) {
        for (&channel, book) in self.0.iter().filter(|(id, _)| id.array == element.site.shard.id) {
            element.extras().rounds.push(Rounds { channel, given: book.ended, read: book.ended });
        }
    }

    /// Shares are numbered by their actors' positions, so those cannot change within a round.
    pub(in crate::worker) fn refuse_open_rounds(&self, array: ArrayId, doing: &str) -> Result<()> {
        let books = self.0.iter().filter(|(id, _)| id.array == array);
        books.flat_map(|(_, book)| book.open.keys()).next().map_or(Ok(()), |round| {
            Err(Error::new(format!(
                "cannot {doing} while round {round} of one of its reductions is half contributed; \
                 have every actor contribute before the sync"
            )))
        })
    }
}

impl Element {
    /// How many shares the actor has given, and how many results it has read.
    fn progress(&self, channel: ChannelId) -> (u64, u64) {
        let extras = self.extras_if_any();
        let rounds = extras
            .iter()
            .flat_map(|extras| &extras.rounds)
            .find(|rounds| rounds.channel == channel);
        rounds.map_or((0, 0), |rounds| (rounds.given, rounds.read))
    }
}

impl Worker {
    /// The actors that a callback of `on_reduced` waits for.
    pub(in crate::worker) fn awaiting_callbacks(&self) -> FxHashSet<(ArrayId, Ordinal)> {
        let channels = self.reductions.borrow();
        let waiters = channels.values().flat_map(|channel| channel.waiting.values().flatten());
        waiters
            .filter(|(_, callback)| callback.is_some())
            .map(|(element, _)| element.key())
            .collect()
    }

    /// Gives the root the ledger, and leaves the reductions able to go on.
    pub(in crate::worker) async fn collect_books(&self) -> Result<Option<Ledger>> {
        let mut own = Ledger::default();
        for (&id, channel) in self.reductions.borrow_mut().iter_mut() {
            let ended = channel.first + channel.results.len() as u64;
            let mut book = Book { tag: channel.tag, ended, ..Book::default() };
            // No step is under way, so none is to be woken.
            channel
                .waiting
                .values_mut()
                .for_each(|all| all.retain(|(_, callback)| callback.is_some()));
            if !id.for_driver || self.parent.is_none() {
                let results = channel.results.iter().map(|outcome| outcome.parts.clone());
                book.unread = (channel.first..).zip(results).collect();
            }
            for (&number, round) in &mut channel.open {
                if let Some(local) = round.local.take() {
                    round.parts = vec![local.merge(std::mem::take(&mut round.parts))?];
                }
                book.open.insert(number, round.parts.clone());
            }
            own.0.insert(id, book);
        }
        self.gather(own, Ledger::merge).await
    }

    /// Gives every worker the ledger, before actors move, come or go.
    pub(in crate::worker) async fn close_books(&self) -> Result<Arc<Ledger>> {
        self.spread(self.collect_books().await?).await
    }

    /// Fits groups and reductions to where the actors now are.
    pub(in crate::worker) async fn open_books(&self, ledger: &Ledger) -> Result<()> {
        // One list of counts goes up the tree: each group's members, and then each open round's.
        let shards = self.shards.borrow().clone();
        let groups =
            || shards.iter().flat_map(|shard| (0..shard.group_count()).map(move |id| (shard, id)));
        let mut counts = Vec::new();
        for (shard, subset) in groups() {
            counts.push(shard.local_members(subset)?.len() as u64);
        }
        let mut branches = vec![Vec::new(); counts.len()];
        for (&id, book) in &ledger.0 {
            let given = self.sorted_progress(id, |(given, _)| given)?;
            let have_given =
                |&round: &u64| given.len() - given.partition_point(|&given| given <= round);
            counts.extend(book.open.keys().map(|round| have_given(round) as u64));
        }
        for &child in &self.children {
            let below: Vec<u64> = self.hear(child, Subject::Up).await?;
            counts.iter_mut().zip(&below).for_each(|(count, more)| *count += more);
            let peopled = branches.iter_mut().zip(&below).filter(|(_, members)| **members > 0);
            peopled.for_each(|(branches, _)| branches.push(child));
        }
        self.parent
            .iter()
            .try_for_each(|&parent| self.tell(parent, Subject::Up, counts.clone()))?;

        let mut counts = counts.into_iter();
        for (((shard, subset), branches), below) in groups().zip(branches).zip(&mut counts) {
            shard.count_group(subset, below, branches);
        }
        ledger.0.iter().try_for_each(|(&id, book)| self.open_book(id, book, &mut counts))
    }

    fn sorted_progress(&self, id: ChannelId, pick: fn((u64, u64)) -> u64) -> Result<Vec<u64>> {
        let shard = self.shard(id.array)?;
        let members = shard.local_members(id.subset)?;
        let mut counts: Vec<_> = members.iter().map(|member| pick(member.progress(id))).collect();
        counts.sort_unstable();
        Ok(counts)
    }

    fn open_book(
        &self,
        id: ChannelId,
        book: &Book,
        credits: &mut impl Iterator<Item = u64>,
    ) -> Result<()> {
        let below = self.shard(id.array)?.group(id.subset)?.below;
        let read = self.sorted_progress(id, |(_, read)| read)?;
        let mut channels = self.reductions.borrow_mut();
        let is_new = !channels.contains_key(&id);
        let channel =
            channels.entry(id).or_insert_with(|| Channel { tag: book.tag, ..Channel::default() });
        let held = |channel: &Channel| (channel.open.len() + channel.results.len()) as i64;
        self.stored.add(-held(channel));

        channel.open.clear();
        for ((&number, parts), credited) in book.open.iter().zip(credits) {
            if (1..below).contains(&credited) {
                let parts = if self.parent.is_none() { parts.clone() } else { Vec::new() };
                channel
                    .open
                    .insert(number, Round { count: credited, credited, parts, ..Round::default() });
            }
        }
        // Drivers do not move, so their results stay where they are.
        if is_new || !id.for_driver {
            let has_driver = self.parent.is_none() || (self.charter.spmd && self.is_leader());
            let readers = |round| match id.for_driver {
                true => usize::from(has_driver),
                false => read.partition_point(|&read| read <= round),
            };
            let outcome = |(&round, parts): (&u64, &Vec<Parcel>)| Outcome {
                parts: parts.clone(),
                value: None,
                readers: readers(round),
                message: None,
            };
            channel.results =
                book.unread.iter().map(outcome).filter(|outcome| outcome.readers > 0).collect();
            channel.first = book.ended - channel.results.len() as u64;
        }
        self.stored.add(held(channel));
        Ok(())
    }
}
