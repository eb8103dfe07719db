//! What messages and idle actors ask of the allocator. The `messaging` bench runs the same actors.

#[path = "../benches/messaging/idle.rs"]
mod idle;
#[path = "../benches/messaging/rally.rs"]
mod rally;

use idle::Idle;
use imbrex_kit::heap;

#[global_allocator]
static HEAP: heap::Counting = heap::Counting;

#[test]
fn a_round_trip_on_one_worker_allocates_nothing() {
    let before = heap::usage().allocations;
    let trip = rally::play(1, 1, 50_000).unwrap();
    assert!(heap::usage().allocations > before, "starting a job was not counted");
    assert_eq!(trip.allocations, 0.0);
}

#[test]
fn idle_actors_take_at_most_300_bytes_each() {
    // An eighth of a million fills tables that grow by doubling just as a million does.
    for idle in Idle::ALL {
        let bytes = idle::cost(idle, 125_000).unwrap().heap;
        assert!(bytes > 0.0 && bytes <= 300.0, "{idle:?} actors take {bytes} bytes each");
    }
}
