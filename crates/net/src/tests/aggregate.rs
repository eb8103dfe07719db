//! When frames are held, and how many buffers that takes.

use super::*;

fn relayed(job: &Job) -> u64 {
    job.ends.iter().map(|ends| ends[0].counters().relayed).sum()
}

#[test]
fn a_burst_leaves_by_size_age_or_flush_and_holds_nothing_urgent() {
    let mut job = Job::new(2, None, |_| ());
    let packets = |job: &Job| job.ends[0][0].counters().packets;
    (0..10).for_each(|worker| job.send(0, 1, frame(worker, NORMAL, 50)));
    assert_eq!((packets(&job), job.ends[0][0].counters().bundled), (2, 8));
    assert_eq!(job.ends[0][0].idle(), Idle::Until(Time(100 * US)));
    job.send(0, 1, frame(10, URGENT, 50));
    job.send(0, 1, frame(11, Lane::Control, 50));
    assert!(job.ends[0][0].is_holding() && job.ends[0][0].is_busy());
    let arrivals = job.settle().into_iter().map(|arrival| (arrival.frame.worker, arrival.time));
    let held = (2..10).map(|worker| (worker, 100 * US));
    assert!(arrivals.eq([0, 1, 10, 11].map(|worker| (worker, 0)).into_iter().chain(held)));

    // The burst is still on, so none goes alone. Three bundles fill.
    let before = packets(&job);
    (0..1000).for_each(|worker| job.send(0, 1, frame(worker, NORMAL, 50)));
    assert_eq!(packets(&job) - before, 3);
    job.flush(0);
    assert_eq!((job.ends[0][0].is_holding(), job.ends[0][0].idle()), (false, Idle::Rung));
    assert!(job.settle().iter().map(|arrival| arrival.time).eq([100 * US; 1000]));
}

#[test]
fn replies_are_never_held_and_read_no_clock() {
    let mut job = Job::new(2, None, |options| options.clock = Arc::new(|| unreachable!()));
    job.hide_speed();
    for turn in 0..1000 {
        job.send(turn % 2, 1 - turn % 2, frame(turn, NORMAL, 8));
        assert_eq!((job.settle().len(), job.now()), (1, 0));
    }
    assert!(job.ends.iter().all(|ends| ends[0].counters().packets == 500));
}

#[test]
fn a_stencil_goes_direct_and_all_to_all_keeps_few_buffers() {
    let mut job = Job::new(1024, None, |_| ());
    for (from, neighbour) in (0..1024).flat_map(|from| (0..26 * 4).map(move |n| (from, n % 26))) {
        job.send(from, (from + 1 + 37 * neighbour) % 1024, frame(0, NORMAL, 16));
    }
    assert_eq!((job.settle().len(), relayed(&job)), (1024 * 26 * 4, 0));

    job.run_for(MS);
    let open = |job: &Job| job.ends.iter().map(|ends| ends[0].protocol.open_bundles()).max();
    // A whole row and a whole column.
    let senders = || (0..32).chain((1..32).map(|row| row * 32));
    for from in senders() {
        (0..3 * 1024).for_each(|to| job.send(from, to % 1024, frame(0, NORMAL, 16)));
    }
    let mut most = open(&job);
    while (0..16).fold(false, |_, _| job.step(u64::MAX)) {
        most = most.max(open(&job));
    }
    assert!((Some(62)..=Some(64 + 2 * 32)).contains(&most), "{most:?}");
    assert_eq!(job.settle().len(), 63 * 3 * 1024);
    assert_eq!(relayed(&job), 63 * 3 * (31 * 31 - 64));
}

#[test]
fn a_relay_holds_at_most_a_window_for_a_stuck_destination() {
    let mut job = Job::new(100, None, |_| ());
    job.set_habit(99, Habit::Stuck);
    (0..99).for_each(|to| job.send(0, to, frame(0, NORMAL, 8)));
    (0..20_000).for_each(|worker| job.send(0, 99, frame(worker, NORMAL, KIB)));
    job.settle();
    // One window is in the link, and one in the relay.
    assert!((4000..8300).contains(&relayed(&job)), "{}", relayed(&job));
    job.set_habit(99, Habit::Sleeps);
    assert!(job.settle().iter().map(|arrival| arrival.frame.worker).eq(0..20_000));
}

#[test]
fn sixteen_thousand_ranks_run_on_one_thread() {
    const RANKS: u32 = 16_384;
    let mut job = Job::new(RANKS, Some("latency=2us,bandwidth=10GB/s,ranks-per-node=16"), |_| ());
    for from in 0..RANKS {
        job.send(from, (from + 16) % RANKS, frame(0, NORMAL, 8));
        job.send(0, from, frame(1, NORMAL, 8));
    }
    assert_eq!(job.settle().len(), 2 * RANKS as usize);
    // Each neighbour on the grid gets a lone frame and a bundle.
    assert!(job.ends[0][0].counters().packets <= 64 + 2 * 2 * 128);
}
