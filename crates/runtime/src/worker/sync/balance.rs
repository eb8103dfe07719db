//! Choosing the moves that even out the load.
//!
//! Workers form *groups* of consecutive numbers, and only the first of a group, its head, sees its
//! actors' loads. The root sees one sum for each group, and says how much work each is to give to
//! which. Heads pass on the loads of the actors that they give away, and each then runs the balancer
//! on what its group is left with. A job of one group is the simplest case of this.
//!
//! Only the workers of the *range* take part, which are all unless the driver has confined the actors.
//! The first of them does the root's brokering.

use super::Subject;
use super::relocate::Move;
use crate::array::{ArrayId, Ordinal};
use crate::balancing::Balancing;
use crate::roster::WorkerId;
use crate::worker::gauge::Link;
use crate::worker::{Element, Shard, Worker};
use crate::{Error, Result, panics};
use imbrex_balance::{ActorLoad, Balancer, Loads, WorkerLoad, give_away, transfers};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

/// The most workers in a group.
const GROUP: u32 = 64;

/// One actor's load.
#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    array: ArrayId,
    ordinal: Ordinal,
    on: WorkerId,
    work: f64,
    links: Vec<Link>,
}

/// One worker's load.
#[derive(Clone, Serialize, Deserialize)]
struct Report {
    speed: f64,
    fixed: f64,
    entries: Vec<Entry>,
}

/// What a group's head is to do: the work to give to each other head, and the offers to wait for.
type Dealings = (Vec<(WorkerId, f64)>, usize);

/// Some moves, and the time of the slowest worker after them.
type Plan = (Vec<Move>, f64);

impl Worker {
    pub(super) async fn balance(&self) -> Result<()> {
        let balancer = match &self.charter.balancing {
            Balancing::None => return Ok(()),
            Balancing::Rotate => return self.rotate().await,
            Balancing::Greedy => &imbrex_balance::Greedy as &dyn Balancer,
            Balancing::Refine => &imbrex_balance::Refine,
            Balancing::Own(balancer) => &**balancer,
        };
        let judge = || self.syncs.judge.borrow_mut();
        let (range, mut own) = (self.range(), Plan::default());
        if range.contains(&self.id) {
            let head = self.id - (self.id - range.start) % GROUP;
            self.tell(head, Subject::Direct, self.report_load())?;
            if head == self.id {
                own = self.plan_for_group(balancer).await?;
            }
        }
        let merge = |all: &mut Plan, (moves, longest): Plan| {
            all.0.extend(moves);
            all.1 = all.1.max(longest);
        };
        let plan = self.gather(own, merge).await?;
        let moves =
            plan.map(|(moves, longest)| if judge().improves(longest) { moves } else { Vec::new() });
        let moves = self.spread(moves).await?;
        if moves.is_empty() {
            return Ok(());
        }

        // An actor's size is known only once it is packed.
        let began = self.ports.now();
        let leavers = self.pack_leavers(&moves)?;
        let own = ((self.ports.now() - began).as_secs_f64(), leavers.bytes());
        let cost = self
            .gather(own, |most, other| *most = (most.0.max(other.0), most.1.max(other.1)))
            .await?;
        let pays =
            cost.map(|(packing, bytes)| judge().pays(packing, bytes, self.charter.bandwidth));
        if *self.spread(pays).await? {
            let began = self.ports.now();
            self.relocate(&moves, leavers).await?;
            let took = (self.ports.now() - began).as_secs_f64();
            cost.into_iter().for_each(|(_, bytes)| judge().learn(bytes, took));
        }
        Ok(())
    }

    async fn rotate(&self) -> Result<()> {
        let range = self.range();
        let to = if self.id + 1 == range.end { range.start } else { self.id + 1 };
        self.send_off(|_, _| range.contains(&self.id).then_some(to)).await
    }

    /// The workers among which actors are balanced.
    pub(super) fn range(&self) -> Range<WorkerId> {
        self.syncs.confined.borrow().clone().unwrap_or(0..self.roster.workers())
    }

    /// This worker's load as the judge counts it, in nanoseconds.
    pub(in crate::worker) fn judged_load(&self) -> u64 {
        if self.range().contains(&self.id) { self.gauge.busy() } else { 0 }
    }

    /// Sets the range. An array with an actor outside it is dealt out over it in blocks.
    pub(super) async fn confine(&self, range: Range<WorkerId>) -> Result<()> {
        self.syncs.confined.replace(Some(range.clone()));
        let astray = |shard: &Rc<Shard>| {
            let len = shard.shape.len() as Ordinal;
            (0..len).any(|ordinal| !range.contains(&shard.home(ordinal))).then_some(len)
        };
        let lens: Vec<_> = self.shards.borrow().iter().map(astray).collect();
        self.send_off(|array, ordinal| {
            let block = u64::from(ordinal) * range.len() as u64 / u64::from(lens[array as usize]?);
            Some(range.start + block as WorkerId)
        })
        .await
    }

    /// Moves each actor here that can move to the worker that `place` gives, if any.
    async fn send_off(&self, place: impl Fn(ArrayId, Ordinal) -> Option<WorkerId>) -> Result<()> {
        let leaves = |element: &Rc<Element>| {
            let (array, ordinal) = element.key();
            let to = place(array, ordinal).filter(|&to| to != self.id)?;
            Some(Move { array, ordinal, to })
        };
        let own: Vec<_> = self.movable().iter().filter_map(leaves).collect();
        let moves = self.spread(self.gather(own, |all, more| all.extend(more)).await?).await?;
        self.relocate(&moves, self.pack_leavers(&moves)?).await
    }

    /// The actors here that a balancer may move.
    fn movable(&self) -> Vec<Rc<Element>> {
        let (shards, waiting) = (self.shards.borrow(), self.awaiting_callbacks());
        let all = shards
            .iter()
            .filter(|shard| shard.is_movable())
            .flat_map(|shard| shard.elements().to_vec());
        all.filter(|element| !element.is_done() && !waiting.contains(&element.key())).collect()
    }

    fn report_load(&self) -> Report {
        let speed = self.learn_speed();
        let entry = |element: &Rc<Element>| {
            let ((array, ordinal), (seconds, links)) = (element.key(), element.load());
            Entry { array, ordinal, on: self.id, work: seconds * speed, links }
        };
        let entries: Vec<_> = self.movable().iter().map(entry).collect();
        let movable: f64 = entries.iter().map(|entry| entry.work).sum();
        let fixed = (self.gauge.busy() as f64 * 1e-9 * speed - movable).max(0.0);
        Report { speed, fixed, entries }
    }

    /// At a head.
    async fn plan_for_group(&self, balancer: &dyn Balancer) -> Result<Plan> {
        let group = self.id..(self.id + GROUP).min(self.range().end);
        let (mut workers, mut entries) = (Vec::new(), Vec::new());
        for id in group.clone() {
            let report: Report = self.hear(id, Subject::Direct).await?;
            let mut worker = WorkerLoad::default();
            (worker.worker, worker.rank) = (id as usize, self.roster.find(id).0 as usize);
            (worker.speed, worker.fixed) = (report.speed, report.fixed);
            workers.push(worker);
            entries.extend(report.entries);
        }
        if self.range().len() > GROUP as usize {
            entries = self.trade(&self.loads(&group, &workers, &entries), entries).await?;
        }
        let loads = self.loads(&group, &workers, &entries);
        let places = panics::catch(|| Ok(balancer.assign(&loads)))
            .map_err(|error| error.within("the balancer"))?;
        if places.len() != entries.len() || places.iter().any(|&place| place >= workers.len()) {
            return Err(Error::new(format!(
                "the balancer must return one position below {} for each of the {} actors, but it \
                 returned {}, of which the highest is {}",
                workers.len(),
                entries.len(),
                places.len(),
                places.iter().max().unwrap_or(&0),
            )));
        }
        let placed = entries.iter().zip(places.iter().map(|&place| group.start + place as u32));
        let moves = placed.filter(|(entry, to)| entry.on != *to);
        let moves = moves.map(|(&Entry { array, ordinal, .. }, to)| Move { array, ordinal, to });
        Ok((moves.collect(), loads.longest(&places)))
    }

    /// At a head: gives actors to lighter groups, or takes them from heavier ones.
    async fn trade(&self, loads: &Loads, entries: Vec<Entry>) -> Result<Vec<Entry>> {
        let fixed = loads.workers.iter().map(|worker| worker.fixed);
        let work: f64 = fixed.chain(entries.iter().map(|entry| entry.work)).sum();
        let speed: f64 = loads.workers.iter().map(|worker| worker.speed).sum();
        let broker = self.range().start;
        self.tell(broker, Subject::Direct, (work, speed))?;
        if self.id == broker {
            self.broker().await?;
        }
        let (gifts, offers): Dealings = self.hear(broker, Subject::Direct).await?;
        let amounts: Vec<_> = gifts.iter().map(|&(_, work)| work).collect();
        let mut entries: Vec<_> = entries.into_iter().map(Some).collect();
        for (&(to, _), chosen) in gifts.iter().zip(give_away(loads, &amounts)) {
            let offer: Vec<_> = chosen.into_iter().filter_map(|at| entries[at].take()).collect();
            self.tell(to, Subject::Offer, offer)?;
        }
        let mut entries: Vec<_> = entries.into_iter().flatten().collect();
        for _ in 0..offers {
            entries.extend(self.hear_anyone::<Vec<Entry>>(Subject::Offer).await?);
        }
        Ok(entries)
    }

    /// At the first head: tells each head its dealings.
    async fn broker(&self) -> Result<()> {
        let heads: Vec<_> = self.range().step_by(GROUP as usize).collect();
        let mut sums = Vec::new();
        for &head in &heads {
            sums.push(self.hear::<(f64, f64)>(head, Subject::Direct).await?);
        }
        let mut dealings = vec![Dealings::default(); heads.len()];
        for (from, to, work) in transfers(&sums) {
            dealings[from].0.push((heads[to], work));
            dealings[to].1 += 1;
        }
        heads
            .into_iter()
            .zip(dealings)
            .try_for_each(|(head, own)| self.tell(head, Subject::Direct, own))
    }

    fn loads(&self, group: &Range<WorkerId>, workers: &[WorkerLoad], entries: &[Entry]) -> Loads {
        let positions: FxHashMap<_, _> =
            entries.iter().map(|entry| (entry.array, entry.ordinal)).zip(0..).collect();
        let shards = self.shards.borrow();
        let names: Vec<Arc<str>> = shards.iter().map(|shard| shard.name.as_str().into()).collect();
        let actor = |entry: &Entry| {
            let mut actor = ActorLoad::default();
            actor.array = names[entry.array as usize].clone();
            actor.coords = shards[entry.array as usize].shape.index(entry.ordinal).coords();
            actor.work = entry.work;
            actor.on = group.contains(&entry.on).then(|| (entry.on - group.start) as usize);
            let known = |link: &Link| Some((*positions.get(&link.to)?, link.messages.into()));
            actor.links = entry.links.iter().filter_map(known).collect();
            actor
        };
        let mut loads = Loads::default();
        (loads.workers, loads.actors) = (workers.to_vec(), entries.iter().map(actor).collect());
        loads
    }
}
