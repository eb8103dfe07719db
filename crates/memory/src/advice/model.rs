//! How much an object matters, and how long its accesses would take.

use super::Memory;
use super::layout::{Case, Layout, Seat};
use crate::Object;

/// The bytes in a cache line.
const LINE: f64 = 64.0;
/// Cache mode's share of the fast memory's bandwidth: 260 of 330 GB/s in section 9.3 of the thesis.
const CACHE_BANDWIDTH: f64 = 0.79;
/// [`speedup`], in words.
pub(super) const STATEMENT: &str = "The speed-up is modelled, not measured, and covers memory time \
    only, against arrays that fill ordinary memory as they come: each array takes the longer of its \
    bytes over the bandwidth and its cache lines times the latency, with 16 lines in flight per \
    thread when regular, 2 when gathered and 1 when chased; arrays under R2 and R3 take none.";

/// The bytes that an average access moves: in a regular pattern, when gathered, and when chased.
fn traffic(object: &Object) -> [f64; 3] {
    let (element, shares) = (f64::from(object.element_bytes.max(1)), &object.shares);
    let scattered = element.max(LINE);
    [shares.regular() * element, shares.gather * scattered, shares.chase * scattered]
}

/// The object's references, weighed by the bytes that each moves.
pub(super) fn references(object: &Object) -> f64 {
    (object.reads as f64 + object.writes as f64) * traffic(object).iter().sum::<f64>()
}

/// The impact of an object that is alive for `span` of the run, from 0 to 1.
///
/// Section 10.3.3 of the thesis names the three factors but gives no formula. Here a write counts
/// as two reads, since its line is fetched and then written back, and an object that lives
/// throughout counts twice as much as one that lives for an instant.
pub(super) fn impact(object: &Object, span: f64) -> f64 {
    let written = object.writes as f64 / (object.reads as f64 + object.writes as f64).max(1.0);
    references(object) * (1.0 + written) * (1.0 + span)
}

/// The time spent on memory in one layout, over that in another.
pub(super) fn speedup(case: &Case, before: &Layout, after: &Layout) -> Option<f64> {
    let machine = case.machine;
    let figures =
        |tier: usize| Some([machine.tiers[tier].bandwidth?, machine.tiers[tier].latency?]);
    let felt = |layout: &Layout, seat: &Seat| match seat.memory {
        Memory::Cache => figures(0).map(|[rate, latency]| [CACHE_BANDWIDTH * rate, latency]),
        // What the cache does not hold is looked for there first.
        _ if layout.in_cache_mode => {
            let ([_, miss], [rate, latency]) = (figures(0)?, figures(seat.tier)?);
            Some([CACHE_BANDWIDTH * rate, miss + latency])
        }
        _ => figures(seat.tier),
    };
    let threads = machine.cores.saturating_mul(machine.threads_per_core);
    let total = |layout: &Layout| -> Option<f64> {
        let waits = (0..case.objects.len()).filter(|&index| !case.rules[index].is_indifferent());
        waits
            .map(|i| Some(seconds(&case.objects[i], threads, felt(layout, &layout.seats[i])?)))
            .sum()
    };
    Some(total(before)? / total(after)?).filter(|ratio| ratio.is_finite())
}

/// The time for the object's accesses, by at most `hardware_threads`, in a memory with these figures.
fn seconds(object: &Object, hardware_threads: u32, [bandwidth, latency]: [f64; 2]) -> f64 {
    let [regular, gathered, chased] = traffic(object);
    let threads = f64::from(object.threads.min(hardware_threads).max(1));
    let waiting = (regular / 16.0 + gathered / 2.0 + chased) / LINE * latency / threads;
    let moving = (regular + gathered + chased) / bandwidth;
    (object.reads as f64 + object.writes as f64) * waiting.max(moving)
}
