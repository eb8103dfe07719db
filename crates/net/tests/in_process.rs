//! Ranks in one process, with and without an emulated link.

mod common;

use common::{MIB, NORMAL, all_to_all, frame, options, receive, urgent_overtakes};
use imbrex_core::{Bytes, Rank, Time};
use imbrex_net::{Endpoint, Idle, LinkSpec, Options, Ring, in_process};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

fn silent(ranks: u32, options: &Options) -> Vec<Endpoint> {
    in_process(ranks, |_, _| Arc::new(|| ()), options).into_iter().flatten().collect()
}

fn on_threads(ranks: u32, link: Option<&str>, work: impl Fn(&mut Endpoint, Rank, Instant) + Sync) {
    let origin = Instant::now();
    std::thread::scope(|scope| {
        for (rank, mut end) in (0..).zip(silent(ranks, &options(origin, link))) {
            let work = &work;
            scope.spawn(move || {
                work(&mut end, rank, origin);
                end.close();
            });
        }
    });
}

fn poll(end: &mut Endpoint, now: Time) -> usize {
    let mut count = 0;
    end.poll(now, &mut |_, _| count += 1);
    count
}

#[test]
fn frames_of_every_shape_arrive_and_urgent_ones_overtake() {
    for link in [None, Some("latency=200us,bandwidth=2GB/s")] {
        for ranks in [1, 2, 3, 5] {
            on_threads(ranks, link, |end, rank, origin| all_to_all(end, rank, ranks, origin));
        }
        on_threads(2, link, urgent_overtakes);
    }
    let shared = Some("bandwidth=2GB/s,ranks-per-node=2");
    on_threads(5, shared, |end, rank, origin| all_to_all(end, rank, 5, origin));
}

#[test]
fn a_buffer_of_two_and_a_half_gibibytes_changes_hands_without_a_copy() {
    let origin = Instant::now();
    let mut end = silent(1, &options(origin, None)).remove(0);
    let mut huge = frame(0, NORMAL, 0, &[]);
    huge.parcel.bulk.push(Bytes::scratch(2560 * MIB));
    let address = huge.parcel.bulk[0].as_ptr();
    end.send(0, huge, Time(0));
    let mut buffer = receive(&mut end, origin, 1).remove(0).1.parcel.bulk.remove(0);
    assert_eq!((buffer.len(), buffer.make_mut().as_ptr()), (2560 * MIB, address));
}

#[test]
fn the_bell_rings_and_what_a_poll_leaves_forbids_sleep() {
    let rings = Arc::new(AtomicUsize::new(0));
    let bell = |rank, plane| -> Ring {
        let (counter, step) = (rings.clone(), usize::from((rank, plane) == (1, 1)));
        Arc::new(move || _ = counter.fetch_add(step, Ordering::Relaxed))
    };
    let options = Options { aggregate: false, planes: 2, ..options(Instant::now(), None) };
    let mut ends: Vec<_> =
        in_process(2, bell, &options).into_iter().map(|mut ends| ends.remove(1)).collect();
    assert_eq!(ends[1].idle(), Idle::Rung);
    let small = frame(0, NORMAL, 8, &[]);
    (0..1000).for_each(|_| ends[0].send(1, small.clone(), Time(0)));
    assert_eq!(rings.load(Ordering::Relaxed), 1000);
    let mut count = poll(&mut ends[1], Time(0));
    assert!(count < 1000);
    while ends[1].idle() == Idle::Until(Time(0)) {
        count += poll(&mut ends[1], Time(0));
    }
    assert_eq!((count, ends[1].idle()), (1000, Idle::Rung));
}

#[test]
fn an_emulated_rank_has_one_way_out_and_packets_wait_until_due() {
    let seconds = |count| Time(0) + Duration::from_secs(count);
    let options = options(Instant::now(), Some("latency=100s,bandwidth=1B/s"));
    let mut ends = silent(3, &Options { clock: Arc::new(move || seconds(5)), ..options });
    for (from, to, size) in [(0, 1, 500), (0, 2, 1000), (1, 0, 1000)] {
        // The time given is stale, and must not count.
        ends[from].send(to, frame(0, NORMAL, size, &[]), Time(0));
    }
    for (end, due) in ends.iter_mut().zip([1105, 1105, 1605].map(seconds)) {
        assert_eq!(poll(end, seconds(5)), 0);
        assert_eq!((end.idle(), end.is_busy()), (Idle::Until(due), true));
        assert_eq!((poll(end, Time(due.0 - 1)), poll(end, due)), (0, 1));
        assert_eq!((end.idle(), end.is_busy()), (Idle::Rung, false));
    }
}

#[test]
#[should_panic(expected = "at least 1B/s")]
fn a_link_that_could_never_deliver_is_refused() {
    let link = Some(LinkSpec { bandwidth: Some(0.0), ..LinkSpec::default() });
    silent(1, &Options { link, ..options(Instant::now(), None) });
}
