//! Finds how the ranks' clocks differ.
//!
//! Each rank asks its parent in a binomial tree for rank 0's time. The parent read that between
//! question and answer, so the middle is off by at most half the round trip, plus the parent's own
//! error. The ranks of a machine then take the answer of its first rank through the monotonic clock
//! that they share, unless that contradicts their own, as it can in containers.

#![allow(unsafe_code)]

use super::CLOCK_TAG;
use super::comm::Comm;
use crate::Clock;
use imbrex_core::Rank;

/// Each reading is the tightest of this many.
const TRIES: usize = 16;

/// An offset in nanoseconds, and the most that it is off by.
type Estimate = (i64, u64);

fn monotonic() -> i64 {
    // SAFETY: zeros are a `timespec`, and the call only writes to it.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time);
        time
    };
    std::time::Duration::new(time.tv_sec as u64, time.tv_nsec as u32).as_nanos() as i64
}

/// What to add to `clock` to get the time that `read` returns along with its error.
fn compare(clock: &Clock, mut read: impl FnMut() -> Estimate) -> Estimate {
    let sample = |_| {
        let (before, (theirs, error), after) = (clock().0, read(), clock().0);
        let half = after.saturating_sub(before).div_ceil(2);
        (theirs.wrapping_sub_unsigned(before + half), error + half)
    };
    (0..TRIES).map(sample).min_by_key(|&(_, error)| error).expect("there are tries")
}

/// What to add to `clock` to get the time that the processes of this machine share.
pub(super) fn skew(clock: &Clock) -> Estimate {
    compare(clock, || (monotonic(), 0))
}

fn encode((time, error): Estimate) -> [u8; 16] {
    (u128::from(error) << 64 | u128::from(time.cast_unsigned())).to_le_bytes()
}

fn decode(bytes: [u8; 16]) -> Estimate {
    let both = u128::from_le_bytes(bytes);
    ((both as u64).cast_signed(), (both >> 64) as u64)
}

/// What to add to `clock` to get rank 0's. Collective.
pub(super) fn offset(comm: &Comm, clock: &Clock) -> Estimate {
    let own = over_tree(comm, clock);
    let (node, skew) = (comm.node(), skew(clock));
    let all = node.gather_bytes(&encode((own.0 - skew.0, own.1 + skew.1)));
    let first = decode(*all[0].first_chunk().expect("every rank gives an estimate"));
    let shared = (first.0 + skew.0, first.1 + skew.1);
    let agrees = shared.0.abs_diff(own.0) <= shared.1 + own.1;
    if agrees && shared.1 < own.1 { shared } else { own }
}

fn over_tree(comm: &Comm, clock: &Clock) -> Estimate {
    let (rank, mut own) = (comm.rank(), (0, 0));
    let ask = |parent: Rank| {
        let mut answer = [0; 16];
        comm.send(parent, CLOCK_TAG, &[0]);
        comm.recv(parent, CLOCK_TAG, &mut answer);
        decode(answer)
    };
    // Before the round of each `step`, the ranks below it know their offsets.
    for step in (0..31).map(|round| 1 << round).take_while(|&step| step < comm.ranks()) {
        if (step..2 * step).contains(&rank) {
            own = compare(clock, || ask(rank - step));
        } else if rank < step && rank + step < comm.ranks() {
            for _ in 0..TRIES {
                comm.recv(rank + step, CLOCK_TAG, &mut [0]);
                let time = own.0.wrapping_add_unsigned(clock().0);
                comm.send(rank + step, CLOCK_TAG, &encode((time, own.1)));
            }
        }
    }
    own
}
