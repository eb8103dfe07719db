//! A multimap that is first in, first out for each key, and fast when it is small.

use super::WaitKey;
use std::collections::BTreeMap;

/// Up to this many values, a scan beats a tree. It covers a 27-point stencil.
const FEW: usize = 32;

pub(super) struct Keyed<V> {
    /// In no order. Of those with one key, the lowest arrival number is the oldest.
    few: Vec<(WaitKey, u64, V)>,
    /// Boxed so that the many actors that never need it pay one word.
    #[allow(clippy::box_collection)]
    many: Option<Box<BTreeMap<(WaitKey, u64), V>>>,
    arrivals: u64,
}

impl<V> Default for Keyed<V> {
    fn default() -> Self {
        Self { few: Vec::new(), many: None, arrivals: 0 }
    }
}

impl<V> Keyed<V> {
    /// The value is made where it will lie. Made before, it would be copied while the processor
    /// is still writing it, which stalls.
    #[inline(always)]
    pub(super) fn push(&mut self, key: WaitKey, value: impl FnOnce() -> V) {
        self.arrivals += 1;
        if self.few.len() < self.few.capacity() && self.few.len() < FEW && self.many.is_none() {
            self.few.push((key, self.arrivals, value()));
        } else {
            self.grow(key, value());
        }
    }

    #[cold]
    fn grow(&mut self, key: WaitKey, value: V) {
        // While there is a tree, all that is in it is newer than all that is not.
        if self.few.len() < FEW && self.many.is_none() {
            self.few.push((key, self.arrivals, value));
        } else {
            self.many.get_or_insert_default().insert((key, self.arrivals), value);
        }
    }

    /// Where the oldest value of `key` is, to be removed at once. Finding and removing are apart,
    /// since an `Option` of a large value would be copied at every step of its way.
    #[inline(always)]
    pub(super) fn find(&mut self, key: WaitKey) -> Option<usize> {
        let mut oldest = (u64::MAX, 0);
        for (position, (other, arrival, _)) in self.few.iter().enumerate() {
            if other.slot == key.slot && *other == key && *arrival < oldest.0 {
                oldest = (*arrival, position);
            }
        }
        match oldest {
            (u64::MAX, _) if self.many.is_none() => None,
            (u64::MAX, _) => self.fetch_from_many(key),
            (_, position) => Some(position),
        }
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, position: usize) -> V {
        self.few.swap_remove(position).2
    }

    pub(super) fn take(&mut self, key: WaitKey) -> Option<V> {
        self.find(key).map(|position| self.remove(position))
    }

    #[cold]
    fn fetch_from_many(&mut self, key: WaitKey) -> Option<usize> {
        let many = self.many.as_mut()?;
        let oldest = *many.range((key, 0)..=(key, u64::MAX)).next()?.0;
        self.few.push((key, oldest.1, many.remove(&oldest)?));
        self.many.take_if(|many| many.is_empty());
        Some(self.few.len() - 1)
    }

    #[inline]
    pub(super) fn any(&self, key: WaitKey, test: impl Fn(&V) -> bool) -> bool {
        self.few.iter().any(|entry| entry.0 == key && test(&entry.2))
            || self.many.as_ref().is_some_and(|many| {
                many.range((key, 0)..=(key, u64::MAX)).any(|(_, value)| test(value))
            })
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.few.is_empty() && self.many.is_none()
    }

    /// A value for `step` or an earlier one, if there is any.
    #[inline]
    pub(super) fn due_by(&self, step: u64) -> Option<(WaitKey, &V)> {
        let earliest = || self.many.as_ref()?.first_key_value().map(|(key, value)| (key.0, value));
        let few =
            self.few.iter().map(|entry| (entry.0, &entry.2)).find(|(key, _)| key.step <= step);
        few.or_else(|| earliest().filter(|(key, _)| key.step <= step))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (WaitKey, &V)> {
        let many = self.many.iter().flat_map(|many| many.iter());
        let few = self.few.iter().map(|entry| (entry.0, &entry.2));
        few.chain(many.map(|(key, value)| (key.0, value)))
    }

    /// Every value, with those of one key oldest first.
    pub(super) fn in_order(&self) -> impl Iterator<Item = (WaitKey, &V)> {
        let mut few: Vec<_> = self.few.iter().collect();
        few.sort_unstable_by_key(|entry| entry.1);
        few.into_iter().map(|entry| (entry.0, &entry.2)).chain(self.iter().skip(self.few.len()))
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.few.clear();
        self.many = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::VecDeque;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn behaves_as_one_queue_per_key(moves in prop::collection::vec((0..3u8, 0..4u64), 0..400)) {
            let (mut keyed, mut model) = (Keyed::default(), vec![VecDeque::new(); 4]);
            for (value, (choice, step)) in moves.into_iter().enumerate() {
                let key = WaitKey { step, port: 1, slot: 2 };
                if choice == 0 {
                    prop_assert_eq!(keyed.take(key), model[step as usize].pop_front());
                } else {
                    keyed.push(key, || value);
                    model[step as usize].push_back(value);
                }
                let due = model[..=step as usize].iter().any(|queue| !queue.is_empty());
                prop_assert_eq!(keyed.due_by(step).is_some(), due);
            }
        }
    }
}
