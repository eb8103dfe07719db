//! State for each rank, made on first use so that memory does not grow with the job's size.

use imbrex_core::Rank;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct Peers<T> {
    states: Vec<T>,
    places: FxHashMap<Rank, usize>,
    /// The last rank asked for, and its place. Packets come in runs, and replies follow them.
    last: Option<(Rank, usize)>,
}

impl<T: Default> Peers<T> {
    #[inline]
    pub(super) fn get(&mut self, rank: Rank) -> &mut T {
        let place = match self.last {
            Some((last, place)) if last == rank => place,
            _ => self.find(rank),
        };
        &mut self.states[place]
    }

    #[inline(never)]
    fn find(&mut self, rank: Rank) -> usize {
        let place = *self.places.entry(rank).or_insert_with(|| {
            self.states.push(T::default());
            self.states.len() - 1
        });
        self.last = Some((rank, place));
        place
    }
}
