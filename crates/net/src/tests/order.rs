//! Every frame arrives once and in order, whatever the options and however ranks poll.

use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::BTreeMap;

const LINKS: [Option<&str>; 4] = [
    None,
    Some("latency=30us"),
    Some("latency=30us,bandwidth=200MB/s"),
    Some("latency=5us,bandwidth=1GB/s,ranks-per-node=2"),
];
const HABITS: [Habit; 4] = [Habit::Sleeps, Habit::Sleeps, Habit::Every(70 * US), Habit::Every(MS)];
const SIZES: [usize; 10] = [0, 8, 8, 50, 50, KIB, KIB + 1, 20 * KIB, 64 * KIB, MIB + 1];
const LANES: [Lane; 6] =
    [NORMAL, NORMAL, Lane::Data(Priority(3)), Lane::Data(Priority(7)), URGENT, Lane::Control];

/// Workers and sizes, by source, destination, plane and lane.
type Log = BTreeMap<(Rank, Rank, usize, usize), Vec<(u32, usize)>>;

fn note(log: &mut Log, (from, to, plane): (Rank, Rank, usize), frame: &Frame) {
    let Parcel { body, bulk } = &frame.parcel;
    assert!(body.iter().all(|&byte| byte == frame.worker as u8));
    let size = body.len() + bulk.iter().map(|buffer| buffer.len()).sum::<usize>();
    let lane = LANES.iter().position(|&lane| lane == frame.lane).unwrap();
    log.entry((from, to, plane, lane)).or_default().push((frame.worker, size));
}

/// Three ranks send at random to a few, and now and then to all, which fills a large job's seats.
fn exchange(job: &mut Job, seed: u64) {
    let mut state = seed | 1;
    let mut pick = |count: usize| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 20) as usize % count
    };
    let ranks = job.ends.len() as u32;
    (0..ranks).for_each(|rank| job.set_habit(rank, HABITS[pick(4)]));
    let (few, mut sent, mut found) = ([0, ranks / 2, ranks - 2, ranks - 1], Log::new(), Log::new());
    for worker in 0..400 {
        let (from, plane) = ([0, 1, ranks - 1][pick(3)], pick(job.options.planes));
        let sends = match pick(40) {
            0 => (0..ranks).map(|to| (to, NORMAL, 8)).collect(),
            1 => vec![(few[pick(4)], LANES[pick(6)], KIB); 80],
            2 | 3 => {
                job.run_for([10 * US, 150 * US, 2 * MS][pick(3)]);
                continue;
            }
            4 => {
                job.flush(from);
                continue;
            }
            _ => vec![(few[pick(4)], LANES[pick(6)], SIZES[pick(10)])],
        };
        for (index, (to, lane, size)) in (0..).zip(sends) {
            let frame = frame(index << 16 | worker, lane, size);
            note(&mut sent, (from, to, plane), &frame);
            job.send_on(plane, from, to, frame);
        }
    }
    for Arrival { from, to, plane, frame, .. } in job.settle() {
        note(&mut found, (from, to, plane), &frame);
    }
    assert!(found == sent);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0,
        ..Default::default()
    })]

    #[test]
    fn every_frame_arrives_once_and_in_order(seed: u64, many in 100..140u32) {
        let mut relayed = 0;
        for (link, bits) in LINKS.into_iter().flat_map(|link| (0..32).map(move |bits| (link, bits))) {
            let bit = |place: u64| bits >> place & 1 == 1;
            let mut job = Job::new(if bit(0) { many } else { 5 }, link, |options| {
                (options.stagger, options.aggregate) = (bit(1), bit(2));
                options.planes = 1 + usize::from(bit(3));
            });
            if bit(4) {
                job.hide_speed();
            }
            exchange(&mut job, seed.wrapping_mul(2 * bits + 1));
            let counters = job.ends.iter().flatten().map(Endpoint::counters);
            prop_assert_eq!(counters.clone().any(|counters| counters.bundled > 0), bit(2));
            relayed += counters.map(|counters| counters.relayed).sum::<u64>();
        }
        prop_assert!(relayed > 1000);
    }
}
