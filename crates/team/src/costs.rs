//! Learning how long the loops at each call site take, so that only long ones are offered.

use std::any::type_name;
use std::cell::Cell;
use std::panic::Location;
use std::time::Duration;

/// The call sites that one scheduler remembers. With more, some are learnt again.
const SITES: usize = 256;
const PROBES: usize = 8;
/// One short loop in this many is timed. A prime, so as not to beat against the actors' turns.
const SAMPLE_EVERY: u8 = 31;
/// An estimate rises at once but falls by this factor, as a site may mix short loops with long.
const DECAY: f32 = 0.75;

/// A call site, told apart by the closure's type too in case it is in generic code. Two sites with
/// one key would only share an estimate.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Site(usize);

impl Site {
    #[inline]
    #[track_caller]
    pub(crate) fn of<F>(_: &F) -> Site {
        let place = std::ptr::from_ref(Location::caller()).addr();
        Site(place ^ type_name::<F>().as_ptr().addr().rotate_left(usize::BITS / 2))
    }
}

/// What is known of one site.
#[derive(Default)]
pub(crate) struct Cost {
    site: Cell<Site>,
    nanos_per_item: Cell<Option<f32>>,
    untimed: Cell<u8>,
}

impl Cost {
    /// How many nanoseconds one thread would take, if any loop here has been timed.
    #[inline]
    pub(crate) fn estimate(&self, items: usize) -> Option<f32> {
        self.nanos_per_item.get().map(|each| each * items as f32)
    }

    /// Whether to time this loop. Long ones always are, and so is the next after one.
    #[inline]
    pub(crate) fn is_due(&self, long: bool) -> bool {
        let left = if long { 0 } else { self.untimed.get() };
        self.untimed.set(if long { 0 } else { left.checked_sub(1).unwrap_or(SAMPLE_EVERY - 1) });
        left == 0
    }

    pub(crate) fn learn(&self, items: f32, took: Duration) {
        let floor = self.nanos_per_item.get().unwrap_or(0.0) * DECAY;
        self.nanos_per_item.set(Some((took.as_secs_f32() * 1e9 / items).max(floor)));
    }
}

pub(crate) struct Costs(Box<[Cost; SITES]>);

impl Costs {
    pub(crate) fn new() -> Costs {
        Costs(Box::new(std::array::from_fn(|_| Cost::default())))
    }

    #[inline]
    pub(crate) fn at(&self, site: Site) -> &Cost {
        let first = ((site.0 as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as usize;
        let mut probes = (0..PROBES).map(|n| &self.0[(first + n) % SITES]);
        let found = probes.find(|cost| [site, Site::default()].contains(&cost.site.get()));
        let cost = found.unwrap_or(&self.0[first]);
        if cost.site.replace(site) != site {
            cost.nanos_per_item.set(None);
        }
        cost
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn sites_are_learnt_apart_and_an_outlier_fades() {
        let costs = Costs::new();
        let (short, long) = (costs.at(Site::of(&|| ())), costs.at(Site::of(&|| ())));
        short.learn(100.0, Duration::from_micros(1));
        assert_eq!(long.estimate(100), None);
        assert_eq!(short.estimate(1000).map(f32::round), Some(10_000.0));

        short.learn(100.0, Duration::from_millis(1));
        assert!(short.estimate(100) > Some(900_000.0));
        (0..20).for_each(|_| short.learn(100.0, Duration::from_micros(1)));
        assert!(short.estimate(100) < Some(4000.0));
        assert_eq!((0..310).filter(|_| short.is_due(false)).count(), 10);
        assert!(short.is_due(true) && short.is_due(false) && !short.is_due(false));
    }

    #[test]
    fn a_full_table_never_gives_one_site_anothers_estimate() {
        let costs = Costs::new();
        for key in (1..2000).chain(1..2000) {
            let cost = costs.at(Site(key * 24));
            assert!(cost.estimate(1).is_none_or(|nanos| nanos.round() == key as f32));
            cost.learn(1.0, Duration::from_nanos(key as u64));
        }
    }
}
