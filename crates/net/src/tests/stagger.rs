//! Turns on a shared link.

use super::*;

const LATENCY: u64 = 20 * US;
const FOUR: Option<&str> = Some("latency=20us,bandwidth=1GB/s,ranks-per-node=4");

fn times(arrivals: &[Arrival]) -> Vec<(Rank, u64)> {
    arrivals.iter().map(|arrival| (arrival.from, arrival.time / (100 * US))).collect()
}

/// The time of a step, and the order that senders' frames arrived in. Each of `pairs` ranks of one
/// node sends `size` bytes to its partner on the other, who computes and replies likewise.
fn rally(job: &mut Job, pairs: u32, size: usize, compute: u64) -> (f64, Vec<Rank>) {
    const STEPS: u32 = 60;
    let mut replies: BinaryHeap<_> = (0..pairs).map(|rank| Reverse((0, rank, 0))).collect();
    let (mut order, mut end) = (Vec::new(), 0);
    loop {
        let next = replies.peek().map(|next| next.0);
        if job.step(next.map_or(u64::MAX, |(time, ..)| time)) {
            for Arrival { time, from, to, frame, .. } in job.arrivals.drain(..) {
                end = time + compute;
                order.extend((from < 4).then_some(from));
                let step = frame.worker + 1;
                replies.extend((step < STEPS).then_some(Reverse((end, to, step))));
            }
        } else if let Some(Reverse((time, rank, step))) = replies.pop() {
            job.run_for(time - job.now());
            job.send(rank, rank ^ 4, frame(step, NORMAL, size));
        } else {
            return (end as f64 / f64::from(STEPS), order);
        }
    }
}

fn job(stagger: bool, is_hidden: bool, habit: Habit) -> Job {
    let mut job = Job::new(8, FOUR, |options| options.stagger = stagger);
    (0..8).for_each(|rank| job.set_habit(rank, habit));
    if is_hidden {
        job.hide_speed();
    }
    job
}

#[test]
fn turns_bring_most_of_the_predicted_gain_and_cost_a_lone_sender_nothing() {
    let cases = [
        (Habit::Sleeps, 250_000),
        (Habit::Sleeps, 8_000_000),
        (Habit::Every(100 * US), 1_000_000),
        (Habit::Every(MS), 8_000_000),
    ];
    for ((habit, size), is_hidden) in
        cases.into_iter().flat_map(|case| [(case, false), (case, true)])
    {
        let (send, compute) = (size as u64, 2 * size as u64);
        let run = |stagger, pairs| rally(&mut job(stagger, is_hidden, habit), pairs, size, compute);
        // Together every frame takes as long as all four. In turns none delays another.
        let [together, in_turns] = [4, 1].map(|n| (LATENCY + n * send + compute) as f64);
        let ((off, _), (on, order)) = (run(false, 4), run(true, 4));
        let (gain, loss) =
            ((together - on) / (together - in_turns), run(true, 1).0 / run(false, 1).0);
        println!("{size} bytes, measured rate {is_hidden}: gain {gain:.3}, alone {loss:.4}");
        // Polls that are an eighth of a transfer apart blur a measured rate.
        let least = if is_hidden && habit == Habit::Every(MS) { 0.7 } else { 0.8 };
        assert!(gain >= least && loss <= 1.0001, "{on}");
        // Ranks that poll out of phase drift part of the way into turns by themselves.
        assert!(
            off > if habit == Habit::Sleeps { 0.99 * together } else { 1.15 * on },
            "{off} {on}"
        );
        let settled = &order[order.len() / 2..];
        assert!(settled.iter().zip(&settled[4..]).all(|(a, b)| a == b), "{order:?}");
    }
}

#[test]
fn without_turns_all_finish_late_and_with_them_one_by_one() {
    for (stagger, expected) in [(false, [40; 4]), (true, [10, 20, 30, 40])] {
        let mut job = job(stagger, false, Habit::Sleeps);
        [0, 3, 2, 1].into_iter().for_each(|from| job.send(from, 4, frame(0, NORMAL, 1_000_000)));
        assert!(times(&job.settle()).into_iter().eq((0..).zip(expected)));
    }
}

#[test]
fn a_ranks_own_frames_and_planes_take_turns_and_its_node_skips_the_link() {
    let mut job = Job::new(8, FOUR, |options| options.planes = 2);
    for (plane, to) in [(0, 4), (0, 5), (1, 6), (0, 1)] {
        job.send_on(plane, 0, to, frame(0, NORMAL, 1_000_000));
    }
    let arrivals = job.settle();
    let found = arrivals.iter().map(|arrival| (arrival.to, arrival.time / (100 * US)));
    assert_eq!(found.collect::<Vec<_>>(), [(1, 0), (4, 10), (6, 20), (5, 30)]);
}

#[test]
fn senders_that_compute_keep_the_link_full() {
    for (is_hidden, size) in
        [(false, 100_000), (false, 3_000_000), (true, 100_000), (true, 3_000_000)]
    {
        let finish = |stagger| {
            let mut job = job(stagger, is_hidden, Habit::Every(MS));
            for _ in 0..60_000_000 / (16 * size) + 20 {
                (0..16).for_each(|n| job.send(n % 4, 4 + n / 4, frame(0, NORMAL, size)));
                job.run_for(16 * size as u64);
            }
            job.settle().last().unwrap().time as f64
        };
        let (on, off) = (finish(true), finish(false));
        assert!(on <= 1.02 * off, "{is_hidden} {size}: {on} {off}");
    }
}

#[test]
fn only_large_ordinary_frames_wait_for_a_turn() {
    let mut job = job(true, false, Habit::Sleeps);
    job.send(0, 4, frame(0, NORMAL, 50 * MIB));
    job.send(1, 5, frame(0, NORMAL, MIB));
    for (to, lane, size) in
        [(5, URGENT, 100 * KIB), (5, Lane::Control, 100 * KIB), (6, NORMAL, 60 * KIB)]
    {
        job.send(1, to, frame(1, lane, size));
    }
    job.run_for(MS);
    assert_eq!(job.arrivals.iter().map(|arrival| arrival.frame.worker).collect::<Vec<_>>(), [1; 3]);
    assert_eq!(job.settle().last().unwrap().to, 5);
}

#[test]
fn a_rank_that_is_stuck_or_gone_does_not_hold_the_link() {
    // The holder, its receiver, and the next in line; and then the holder's endpoint is closed.
    for (stuck, closes) in [(0, false), (4, false), (1, false), (0, true)] {
        let mut job = job(true, false, Habit::Sleeps);
        job.send(0, 4, frame(0, NORMAL, if stuck == 1 { 2 * MIB } else { 500 * MIB }));
        (1..3).for_each(|from| job.send(from, from + 4, frame(0, NORMAL, MIB)));
        job.set_habit(stuck, Habit::Stuck);
        if closes {
            job.ends[0].remove(0).close();
        }
        job.run_for(6 * MS);
        assert!(job.arrivals.iter().any(|arrival| arrival.from == 2), "{stuck}");
    }
}

#[test]
fn a_slow_poller_is_not_starved_by_quick_ones() {
    let mut job = job(true, false, Habit::Sleeps);
    job.set_habit(3, Habit::Every(5 * MS));
    (0..600).for_each(|n| job.send(n % 3, 4 + n % 3, frame(0, NORMAL, 200_000)));
    job.send(3, 7, frame(0, NORMAL, 200_000));
    job.run_for(11 * MS);
    assert!(job.arrivals.iter().any(|arrival| arrival.from == 3));
}
