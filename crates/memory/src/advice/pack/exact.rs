//! The best packing, by branch and bound.

use super::{Packing, footprint};

struct Search<'a> {
    trial: Packing<'a>,
    /// The items by impact per byte, and whether each is alive at the most crowded moment.
    order: Vec<(usize, bool)>,
    best: Vec<bool>,
    best_impact: f64,
    effort: u64,
}

impl Packing<'_> {
    /// Becomes the best packing found in `effort` steps. Returns whether none can be better.
    pub(super) fn optimise(&mut self, effort: u64) -> bool {
        let items = self.items;
        let wanted = footprint(items.iter().map(|item| (item.bytes, item.spans)));
        let busiest = (0..wanted.len()).max_by_key(|&moment| wanted[moment]).unwrap_or(0);
        let order = self.ranked(|item| item.impact / item.bytes as f64);
        let mut search = Search {
            trial: Packing::new(items, self.capacity),
            order: order.into_iter().map(|item| (item, items[item].is_alive(busiest))).collect(),
            best: self.inside.clone(),
            best_impact: self.impact(),
            effort,
        };
        let finished = search.branch(0, 0.0, self.capacity);
        if search.best != self.inside {
            *self = Packing::new(items, self.capacity);
            (0..items.len()).filter(|&item| search.best[item]).for_each(|item| self.insert(item));
        }
        finished
    }
}

impl Search<'_> {
    /// Tries the items from `next` on, in and out. `room` is what the most crowded moment has left.
    fn branch(&mut self, next: usize, impact: f64, room: u64) -> bool {
        if impact > self.best_impact {
            self.best_impact = impact;
            self.best.clone_from(&self.trial.inside);
        }
        let Some(&(item, is_busy)) = self.order.get(next) else { return true };
        self.trial.load.work += (self.order.len() - next) as u64;
        // The margin keeps rounding from reopening packings that only tie with the best.
        if impact + self.bound(next, room) <= self.best_impact * (1.0 + 1e-12) {
            return true;
        }
        if self.trial.load.work > self.effort {
            return false;
        }
        if self.trial.admit(item) {
            let taken = self.trial.items[item];
            let left = if is_busy { room - taken.bytes } else { room };
            let finished = self.branch(next + 1, impact + taken.impact, left);
            self.trial.remove(item);
            if !finished {
                return false;
            }
        }
        self.branch(next + 1, impact, room)
    }

    /// The most that the rest could add, if they could be split and only one moment were crowded.
    fn bound(&self, next: usize, room: u64) -> f64 {
        let (mut left, mut bound) = (room, 0.0);
        for &(item, is_busy) in &self.order[next..] {
            let item = &self.trial.items[item];
            if !is_busy {
                bound += item.impact;
            } else if item.bytes <= room {
                let part = item.bytes.min(left);
                bound += item.impact * (part as f64 / item.bytes as f64);
                left -= part;
            }
        }
        bound
    }
}
