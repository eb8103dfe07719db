//! Sharing out a machine's memories among all the objects of a profile.

use super::pack::{self, Fate, Item, Method, Spans};
use super::rules::{self, Rule};
use super::{Memory, Options, Solver, model};
use crate::{Machine, Object, Profile, Result, profile};

/// What is left of the impact of an object that hardly waits for memory.
const SLIGHT: f64 = 1e-3;

/// The question, and what is known of each object before any is placed.
pub(super) struct Case<'a> {
    pub(super) objects: &'a [Object],
    pub(super) machine: &'a Machine,
    pub(super) options: &'a Options,
    pub(super) rules: Vec<Rule>,
    pub(super) impacts: Vec<f64>,
    spans: Vec<Spans>,
}

/// A place for every object.
pub(super) struct Layout {
    pub(super) seats: Vec<Seat>,
    /// Whether the fast tier is all cache, and so holds no arrays of its own.
    pub(super) in_cache_mode: bool,
    pub(super) method: Method,
}

/// One object's place.
#[derive(Clone, Copy)]
pub(super) struct Seat {
    pub(super) memory: Memory,
    pub(super) tier: usize,
    /// The last room that it asked for in vain.
    pub(super) refused: Option<(Room, Fate)>,
}

/// Something that objects compete for.
#[derive(Clone, Copy)]
pub(super) enum Room {
    Tier(usize),
    /// A cache of this many bytes.
    Cache(u64),
}

impl<'a> Case<'a> {
    pub(super) fn new(profile: &'a Profile, machine: &'a Machine, options: &'a Options) -> Self {
        let objects = &profile.objects[..];
        let rules = Vec::from_iter(objects.iter().map(|o| rules::classify(o, machine, options)));
        let mut lifetimes = Vec::from_iter(objects.iter().map(|o| profile::merged(&o.lifetimes)));
        let start = lifetimes.iter().flatten().map(|life| life[0]).fold(f64::INFINITY, f64::min);
        let end = lifetimes.iter().flatten().map(|life| life[1]).fold(0.0, f64::max);
        let mut impacts = Vec::new();
        for ((object, lifetimes), rule) in objects.iter().zip(&mut lifetimes).zip(&rules) {
            let mut span =
                lifetimes.iter().map(|[birth, death]| (death - birth) / (end - start)).sum();
            if lifetimes.is_empty() {
                lifetimes.push([0.0, f64::INFINITY]);
                span = 1.0;
            }
            let weight = if rule.is_indifferent() { SLIGHT } else { 1.0 };
            impacts.push(weight * model::impact(object, span));
        }
        let total = impacts.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        impacts.iter_mut().for_each(|impact| *impact /= total);
        Self { objects, machine, options, rules, impacts, spans: pack::moments(&lifetimes) }
    }

    /// The fast memory is flat or a cache, for the whole run. Only R5 prefers a cache, and then
    /// this takes whichever scores higher.
    pub(super) fn best_layout(&self) -> Result<Layout> {
        let mut best = self.flat_layout()?;
        if self.can_switch_to_cache() && self.rules.contains(&Rule::R5) {
            let mut cached = Layout { in_cache_mode: true, ..self.all_in(self.machine.ordinary()) };
            self.share_cache(&mut cached, self.machine.tiers[0].capacity)?;
            if self.score(&cached) > self.score(&best) {
                best = cached;
            }
        }
        let items = self.items();
        self.spill(&mut best, rules::other_tier(self.machine), &items, self.options.solver)?;
        Ok(best)
    }

    /// What happens with no plan: objects fill ordinary memory as they come, then the slower tiers.
    pub(super) fn unplanned_layout(&self) -> Result<Layout> {
        let as_born = |item: Item| item.spans.first().map_or(0.0, |span| -(span.start as f64));
        let mut items = self.items();
        items.iter_mut().for_each(|item| (item.priority, item.impact) = (as_born(*item), 0.0));
        let mut layout = self.all_in(self.machine.ordinary());
        self.share_standing_cache(&mut layout)?;
        self.spill(&mut layout, self.machine.ordinary(), &items, Solver::Thesis)?;
        Ok(layout)
    }

    /// The most bytes alive at once among some of the objects.
    pub(super) fn peak(&self, layout: &Layout, counts: impl Fn(&Seat) -> bool) -> u64 {
        let counted = (0..self.objects.len()).filter(|&index| counts(&layout.seats[index]));
        let bytes = pack::footprint(counted.map(|i| (self.objects[i].bytes, &self.spans[i])));
        bytes.into_iter().max().unwrap_or(0).try_into().unwrap_or(u64::MAX)
    }

    /// The bytes of cache that ordinary memory has already, beside a flat fast tier.
    pub(super) fn standing_cache(&self) -> u64 {
        match self.machine.ordinary() {
            0 => 0,
            ordinary => self.machine.tiers[ordinary].cache,
        }
    }

    pub(super) fn can_switch_to_cache(&self) -> bool {
        self.machine.cache_mode && self.machine.ordinary() > 0 && self.standing_cache() == 0
    }

    fn all_in(&self, tier: usize) -> Layout {
        let seat = Seat { memory: Memory::Ordinary, tier, refused: None };
        let method =
            if self.options.solver == Solver::Thesis { Method::Thesis } else { Method::Exact };
        Layout { seats: vec![seat; self.objects.len()], in_cache_mode: false, method }
    }

    fn flat_layout(&self) -> Result<Layout> {
        let mut layout = self.all_in(rules::other_tier(self.machine));
        if self.machine.tiers.len() > 1 {
            let asks = |index: usize, _: &Seat| self.rules[index].scores(self.machine).0 == Some(1);
            let (items, solver) = (self.items(), self.options.solver);
            for index in self.share(&mut layout, Room::Tier(0), &items, solver, asks)?.0 {
                layout.seats[index] = Seat { memory: Memory::Fast, tier: 0, refused: None };
            }
            self.share_standing_cache(&mut layout)?;
        }
        Ok(layout)
    }

    fn share_standing_cache(&self, layout: &mut Layout) -> Result<()> {
        match self.standing_cache() {
            0 => Ok(()),
            bytes => self.share_cache(layout, bytes),
        }
    }

    fn share_cache(&self, layout: &mut Layout, bytes: u64) -> Result<()> {
        let asks =
            |i: usize, seat: &Seat| seat.memory != Memory::Fast && self.rules[i].is_streamed();
        let (items, solver) = (self.items(), self.options.solver);
        for index in self.share(layout, Room::Cache(bytes), &items, solver, asks)?.0 {
            layout.seats[index].memory = Memory::Cache;
        }
        Ok(())
    }

    /// Moves what each tier from `first` on cannot hold to the next. The last takes what is left.
    fn spill(
        &self,
        layout: &mut Layout,
        first: usize,
        items: &[Item],
        solver: Solver,
    ) -> Result<()> {
        for tier in first..self.machine.tiers.len() - 1 {
            let asks = |_, seat: &Seat| seat.tier == tier;
            for index in self.share(layout, Room::Tier(tier), items, solver, asks)?.1 {
                let seat = &mut layout.seats[index];
                (seat.memory, seat.tier) = (Memory::Ordinary, tier + 1);
            }
        }
        Ok(())
    }

    /// Divides the objects that ask for a room into those that get it and those that do not.
    fn share(
        &self,
        layout: &mut Layout,
        room: Room,
        items: &[Item],
        solver: Solver,
        asks: impl Fn(usize, &Seat) -> bool,
    ) -> Result<(Vec<usize>, Vec<usize>)> {
        let askers = Vec::from_iter((0..items.len()).filter(|&i| asks(i, &layout.seats[i])));
        let capacity = match room {
            Room::Tier(tier) => self.machine.tiers[tier].capacity,
            Room::Cache(bytes) => self.options.cacheable(bytes),
        };
        let asking = Vec::from_iter(askers.iter().map(|&index| items[index]));
        let (fates, method) = pack::pack(&asking, capacity, solver)?;
        layout.method = layout.method.min(method);
        let (mut given, mut refused) = (Vec::new(), Vec::new());
        for (&index, fate) in askers.iter().zip(fates) {
            let fate = match fate {
                Fate::In => {
                    given.push(index);
                    continue;
                }
                Fate::TooLarge => fate,
                Fate::EvictedBy(rival) => Fate::EvictedBy(askers[rival]),
                Fate::CrowdedBy(rival) => Fate::CrowdedBy(askers[rival]),
            };
            layout.seats[index].refused = Some((room, fate));
            refused.push(index);
        }
        Ok((given, refused))
    }

    /// As in section 10.4 of the thesis, objects queue by their references, and evict by impact.
    fn items(&self) -> Vec<Item<'_>> {
        let item = |(index, object): (usize, &Object)| Item {
            bytes: object.bytes,
            priority: if self.rules[index].is_indifferent() {
                0.0
            } else {
                model::references(object)
            },
            impact: self.impacts[index],
            spans: &self.spans[index],
        };
        self.objects.iter().enumerate().map(item).collect()
    }

    /// The table's scores for what each object gets, weighed by impact.
    fn score(&self, layout: &Layout) -> f64 {
        let one = |((seat, rule), impact): ((&Seat, &Rule), &f64)| {
            let (fast, cache, ordinary) = rule.scores(self.machine);
            let score = match seat.memory {
                Memory::Fast => fast.unwrap_or(0),
                Memory::Cache => cache,
                // Nothing can bypass the cache, and a stream that overfills it is under R6.
                Memory::Ordinary if layout.in_cache_mode && rule.is_streamed() => -1,
                Memory::Ordinary if layout.in_cache_mode => cache,
                Memory::Ordinary => ordinary,
            };
            f64::from(score) * impact
        };
        layout.seats.iter().zip(&self.rules).zip(&self.impacts).map(one).sum()
    }
}
