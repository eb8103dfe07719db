//! Ranks in one process, with and without an emulated link.

mod common;

use common::{MIB, NORMAL, all_to_all, frame, receive, urgent_overtakes};
use imbrex_core::{Bytes, Rank, Time};
use imbrex_net::{Endpoint, Idle, LinkSpec, Ring, in_process};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

fn silent(ranks: u32) -> Vec<Ring> {
    (0..ranks).map(|_| Arc::new(|| ()) as Ring).collect()
}

fn on_threads(ranks: u32, link: Option<&str>, work: impl Fn(&mut Endpoint, Rank, Instant) + Sync) {
    let (origin, link) = (Instant::now(), link.map(|text| text.parse::<LinkSpec>().unwrap()));
    std::thread::scope(|scope| {
        for (rank, mut end) in (0..).zip(in_process(silent(ranks), link.as_ref(), origin)) {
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
}

#[test]
fn a_buffer_of_two_and_a_half_gibibytes_changes_hands_without_a_copy() {
    let origin = Instant::now();
    let mut end = in_process(silent(1), None, origin).remove(0);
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
    let (mut bells, counter) = (silent(1), rings.clone());
    bells.push(Arc::new(move || _ = counter.fetch_add(1, Ordering::Relaxed)));
    let mut ends = in_process(bells, None, Instant::now());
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
    let (origin, link) = (Instant::now(), "latency=100s,bandwidth=1B/s".parse().unwrap());
    let mut ends = in_process(silent(3), Some(&link), origin);
    let before = Time::since(origin);
    for (from, to) in [(0, 1), (0, 2), (1, 0)] {
        // The time given is stale, and must not count.
        ends[from].send(to, frame(0, NORMAL, 1000, &[]), Time(0));
    }
    let after = Time::since(origin);
    for (end, seconds) in ends.iter_mut().zip([1100, 1100, 2100]) {
        assert_eq!(poll(end, after), 0);
        let Idle::Until(due) = end.idle() else { panic!("nothing is due") };
        let delay = Duration::from_secs(seconds);
        assert!((before + delay..=after + delay).contains(&due) && end.is_busy());
        assert_eq!((poll(end, Time(due.0 - 1)), poll(end, due)), (0, 1));
        assert_eq!((end.idle(), end.is_busy()), (Idle::Rung, false));
    }
}

#[test]
#[should_panic(expected = "at least 1B/s")]
fn a_link_that_could_never_deliver_is_refused() {
    let link = LinkSpec { latency: Duration::ZERO, bandwidth: Some(0.0) };
    in_process(silent(1), Some(&link), Instant::now());
}
