//! The ring between threads, and under loom.

use super::*;

/// A started ring that lives for ever, as loom's threads need.
fn started<const N: usize, const L: usize>() -> (&'static Ring<N, L>, Consumer<'static, N, L>) {
    let zero = || Apart(AtomicU64::new(0));
    let line = |_| Line { header: AtomicU64::new(0), payload: UnsafeCell::new([0; PAYLOAD]) };
    let ring = Ring { tail: zero(), head: zero(), knock: zero(), lines: std::array::from_fn(line) };
    let ring = &*Box::leak(Box::new(ring));
    // SAFETY: the ring is new.
    (ring, unsafe { ring.start() })
}

fn pop<const N: usize, const L: usize>(consumer: &mut Consumer<N, L>) -> Option<(u32, Vec<u8>)> {
    let record = consumer.peek()?;
    let mut bytes = vec![0; record.len()];
    Some((record.take(&mut bytes), bytes))
}

/// Sends each list from a thread of its own, and checks that it arrives whole and in order.
fn exchange<const N: usize, const L: usize>(lists: &[Vec<Vec<u8>>]) {
    #[cfg(loom)]
    use loom::thread::{spawn, yield_now};
    #[cfg(not(loom))]
    use std::thread::{spawn, yield_now};

    let (ring, mut consumer) = started::<N, L>();
    let produce = |(source, list): (u32, Vec<Vec<u8>>)| {
        let mut producer = ring.producer();
        spawn(move || {
            for bytes in list {
                while !producer.push(source, &bytes) {
                    yield_now();
                }
            }
        })
    };
    let threads: Vec<_> = (0..).zip(lists.iter().cloned()).map(produce).collect();
    let mut expected: Vec<_> = lists.iter().map(|list| list.iter()).collect();
    while expected.iter().any(|rest| rest.len() > 0) {
        match pop(&mut consumer) {
            Some((source, bytes)) => assert_eq!(Some(&bytes), expected[source as usize].next()),
            None => yield_now(),
        }
    }
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    assert_eq!(pop(&mut consumer), None);
}

#[cfg(not(loom))]
mod threads {
    use super::*;
    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;

    #[test]
    fn records_of_every_length_arrive_whole_and_in_order() {
        let mut runner = TestRunner::deterministic();
        let mut record = |_| {
            let (len, seed) = (0..=300u32, any::<u32>()).new_tree(&mut runner).unwrap().current();
            (0..len).map(|i| (seed.wrapping_mul(i + 1) >> 24) as u8).collect()
        };
        let count = if cfg!(miri) { 20 } else { 3000 };
        let lists = [(); 4].map(|()| (0..count).map(&mut record).collect());
        exchange::<64, 300>(&lists);
    }

    #[test]
    fn a_full_ring_refuses_every_length_alike_and_recovers() {
        let (ring, mut consumer) = started::<8, { 3 * PAYLOAD }>();
        let mut producer = ring.producer();
        assert_eq!((0..9).filter(|&n| producer.push(u32::MAX, &[n])).count(), 6);
        assert!(!producer.push(0, &[]));
        assert_eq!(pop(&mut consumer), Some((u32::MAX, vec![0])));
        assert!(producer.push(7, &[9; 3 * PAYLOAD]));
        let rest: Vec<_> = std::iter::from_fn(|| pop(&mut consumer)).collect();
        assert_eq!((rest.len(), &rest[5]), (6, &(7, vec![9; 3 * PAYLOAD])));
        assert!(consumer.head < FIRST, "the positions have wrapped");
    }

    #[test]
    #[cfg_attr(miri, ignore = "too slow")]
    fn neither_old_payload_nor_an_old_header_reads_as_a_record() {
        type Small = Ring<4, { 2 * PAYLOAD }>;
        let (ring, mut consumer): (&Small, _) = started();
        let mut producer = ring.producer();
        let mut pass = |lines: usize| {
            let forged = u64::from(Small::mark(consumer.head.wrapping_add(5))).to_ne_bytes();
            let bytes = forged.repeat(lines * PAYLOAD / 8);
            assert!(producer.push(0, &bytes));
            assert_eq!(pop(&mut consumer), Some((0, bytes)));
            assert!(consumer.peek().is_none());
        };
        (0..4).for_each(|_| pass(1));
        // Odd lines start no record until the marks that they last held have come round again.
        (0..2 * ((1 << 15) - 1)).for_each(|_| pass(2));
        (0..40).for_each(|turn| pass(1 + turn % 2));
    }

    #[test]
    fn knocks_merge_and_are_heard_once() {
        let (ring, consumer) = started::<2, 8>();
        assert!(!consumer.was_knocked());
        (0..2).for_each(|_| ring.producer().knock());
        assert_eq!([consumer.was_knocked(), consumer.was_knocked()], [true, false]);
    }
}

#[cfg(loom)]
mod models {
    use super::*;

    fn check(preemptions: usize, model: fn()) {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = Some(preemptions);
        builder.check(model);
    }

    /// The second record straddles the end of the ring and the wrap of the positions.
    #[test]
    fn lines_are_reused_only_after_they_have_been_read() {
        check(3, || {
            let list = [1, 60, 0, 112, 56].map(|len| vec![len; len.into()]);
            exchange::<4, { 2 * PAYLOAD }>(&[list.into()]);
        });
    }

    #[test]
    fn a_knock_that_races_the_consumer_is_not_lost() {
        check(3, || {
            let (ring, consumer) = started::<2, 8>();
            let thread = loom::thread::spawn(move || ring.producer().knock());
            let was_heard = consumer.was_knocked();
            thread.join().unwrap();
            assert_ne!(consumer.was_knocked(), was_heard);
        });
    }

    /// The producers never wait, since loom cannot bound two threads that yield to each other.
    #[test]
    fn producers_race_each_other_and_the_consumer() {
        check(3, || {
            let (ring, mut consumer) = started::<4, { 2 * PAYLOAD }>();
            let threads = [(0, [60, 1]), (1, [2, 70])].map(|(source, lens)| {
                loom::thread::spawn(move || {
                    let mut producer = ring.producer();
                    let records = lens.into_iter().map(|len| (source, vec![len; len.into()]));
                    records.filter(|(_, bytes)| producer.push(source, bytes)).collect::<Vec<_>>()
                })
            });
            let mut found: Vec<_> = (0..2).filter_map(|_| pop(&mut consumer)).collect();
            let sent = threads.map(|thread| thread.join().unwrap()).concat();
            found.extend(std::iter::from_fn(|| pop(&mut consumer)));
            found.sort_by_key(|&(source, _)| source);
            assert!(sent.len() >= 2);
            assert_eq!(found, sent);
        });
    }
}
