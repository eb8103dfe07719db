//! Every order that programs are not promised happens for some seed, even on one worker.

use crate::probe::{Do, call, play, simulated};
use imbrex::Priority;
use std::collections::BTreeSet;

/// Checks the set of orders in which probe 0 gets its marks.
#[track_caller]
fn assert_orders(jobs: &[(usize, Do)], expected: &[&str]) {
    for (ranks, workers) in [(1, 1), (1, 4), (4, 1)] {
        let order = |seed| play(simulated(seed, ranks).workers(workers), jobs).unwrap()[0].word();
        let seen: BTreeSet<_> = (0..200).map(order).collect();
        assert_eq!(Vec::from_iter(seen), expected, "on {ranks} ranks of {workers} workers");
    }
}

fn mark(mark: char) -> Do {
    call(0, Do::Mark(mark))
}

#[test]
fn two_senders_interleave_in_every_way_and_each_keeps_its_order() {
    let jobs = [(1, Do::All(vec![mark('a'), mark('b')])), (2, mark('x'))];
    assert_orders(&jobs, &["abx", "axb", "xab"]);
}

#[test]
fn a_call_is_overtaken_by_what_a_later_call_causes() {
    assert_orders(&[(1, Do::All(vec![mark('a'), call(2, mark('b'))]))], &["ab", "ba"]);
}

#[test]
fn either_of_two_priorities_may_come_first() {
    let at = |priority, mark| Do::Call(0, priority, Do::Mark(mark).into());
    for (first, second) in
        [(Priority::URGENT, Priority::BACKGROUND), (Priority(7), Priority::NORMAL)]
    {
        assert_orders(&[(1, Do::All(vec![at(first, 'a'), at(second, 'b')]))], &["ab", "ba"]);
    }
}

#[test]
fn a_broadcast_is_overtaken_by_a_call_from_one_who_has_had_it() {
    // Probe 2 gets its call after the broadcast, and only then calls probe 0.
    let job = Do::All(vec![Do::Broadcast(Do::Mark('a').into()), call(2, mark('b'))]);
    assert_orders(&[(1, job)], &["ab", "ba"]);
}

#[test]
fn a_broadcast_keeps_its_place_among_its_senders_calls() {
    let job = Do::All(vec![mark('a'), Do::Broadcast(Do::Mark('b').into()), mark('c')]);
    assert_orders(&[(1, job)], &["abc"]);
}
