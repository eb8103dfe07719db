//! Algorithm 1 of Peng's thesis, and a pass that improves on its result.

use std::collections::BTreeSet;

use super::{EFFORT, Packing};

impl Packing<'_> {
    /// Takes objects by priority. One that does not fit may evict a larger one of less impact.
    ///
    /// As printed, the algorithm admits an object if some larger one is never alive with it (line
    /// 6), or in place of any larger one of less impact (line 9). Both can overfill the memory,
    /// since other objects may hold that room at that time. Here lines 3 and 6 are one test of the
    /// true footprint, and an eviction must pass that test too.
    ///
    /// It ends: number the objects from 1 by rising impact, and add up the numbers of those that
    /// wait. A turn takes one off the queue, and puts back at most one, of strictly less impact.
    /// So the sum falls at every turn, from n(n + 1)/2.
    pub(super) fn algorithm_1(&mut self) {
        let order = self.ranked(|item| item.priority);
        let mut place = vec![0; order.len()];
        order.iter().enumerate().for_each(|(at, &item)| place[item] = at);
        let weakest_first = self.ranked(|item| -item.impact);
        let mut waiting = BTreeSet::from_iter(0..order.len());
        let mut spent = 0;
        while let Some(next) = waiting.pop_first() {
            let item = order[next];
            if self.admit(item) || spent > EFFORT {
                continue;
            }
            let start = self.load.work;
            if let Some(victim) = self.evict_for(item, &weakest_first) {
                self.evicted_by[victim] = Some(item);
                waiting.insert(place[victim]);
            }
            spent += self.load.work - start;
        }
    }

    /// Puts `item` in place of the weakest object whose leaving makes room, and returns that one.
    fn evict_for(&mut self, item: usize, weakest_first: &[usize]) -> Option<usize> {
        let items = self.items;
        // The victim must be alive at every clash. Those seen so far rule out most, cheaply.
        let mut clashes = vec![self.clash(item)?];
        for &victim in weakest_first.iter().take_while(|&&k| items[k].impact < items[item].impact) {
            if items[victim].bytes < items[item].bytes
                || !clashes.iter().all(|&moment| self.holds(victim, moment))
            {
                continue;
            }
            self.remove(victim);
            let Some(moment) = self.clash(item) else {
                self.insert(item);
                return Some(victim);
            };
            clashes.push(moment);
            self.insert(victim);
        }
        None
    }

    /// Mends the blind spot of Algorithm 1: one large object can keep out several that together
    /// matter more. It never lowers the total impact.
    pub(super) fn improve(&mut self) {
        let order = self.by_density();
        let mut densest = Packing::new(self.items, self.capacity);
        densest.fill(&order);
        if densest.impact() > self.impact() {
            *self = densest;
        }
        let stop = self.load.work + EFFORT;
        let mut gained = true;
        while std::mem::take(&mut gained) {
            for &item in &order {
                gained |= !self.inside[item] && self.load.work < stop && self.force(item, &order);
            }
        }
    }

    /// Evicts the least dense objects in the way of `item`, and refills what room is left. Undoes
    /// it all unless that raises the total impact.
    fn force(&mut self, item: usize, order: &[usize]) -> bool {
        let before = self.impact();
        let mut victims = Vec::new();
        while let Some(moment) = self.clash(item) {
            let victim = order.iter().rev().find(|&&other| self.holds(other, moment));
            let victim = *victim.expect("each item fits by itself");
            self.remove(victim);
            victims.push(victim);
        }
        self.insert(item);
        let added = self.fill(order);
        let gained = self.impact() > before;
        if gained {
            victims.into_iter().for_each(|victim| self.evicted_by[victim] = Some(item));
        } else {
            added.into_iter().chain([item]).for_each(|added| self.remove(added));
            victims.into_iter().for_each(|victim| self.insert(victim));
        }
        gained
    }
}
