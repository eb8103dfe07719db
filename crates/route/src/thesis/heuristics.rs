//! The thesis's two heuristics.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Choices, Shares};

/// `h1` raises its limit by one this many times, then by two as often, and so on.
const RAISES_PER_STEP: u64 = 32;
/// `h2` enlarges its chunks so as to assign no more than about this many in all.
const MOST_CHUNKS: u128 = 1 << 18;
/// `h2` cuts no pair's data into more chunks than this.
const MOST_CHUNKS_OF_A_PAIR: u64 = 1 << 12;

/// Algorithm 2. Pairs take turns to try their next path, and keep it unless a link would then
/// carry more than `max_load` paths. Pairs left with none try again under a higher limit. A
/// pair's data is split equally. Sizes and capacities play no part, as in the thesis.
pub(super) fn h1(choices: &Choices, max_load: u32) -> Shares {
    let mut shares = choices.no_shares();
    let mut load = vec![0u64; choices.slowness.len()];
    let mut waiting: Vec<usize> = (0..choices.pairs.len()).collect();
    let (mut limit, mut raises) = (u64::from(max_load), 0);
    while let Some(turns) = waiting.iter().map(|&pair| shares[pair].len()).max() {
        let tries = (0..turns).flat_map(|turn| waiting.iter().map(move |&pair| (turn, pair)));
        for (turn, pair) in tries {
            let Some(path) = choices.pairs[pair].paths.get(turn) else { continue };
            if path.iter().all(|&link| load[link as usize] < limit) {
                path.iter().for_each(|&link| load[link as usize] += 1);
                shares[pair][turn] = 1.0;
            }
        }
        waiting.retain(|&pair| !shares[pair].contains(&1.0));
        limit += 1 + raises / RAISES_PER_STEP;
        raises += 1;
    }
    shares.iter_mut().for_each(|shares| super::normalise(shares));
    shares
}

/// Algorithm 3. The pair with the most data left puts a chunk on the path whose busiest link
/// is least busy. Loads count the new chunk and are relative to capacity, which changes
/// nothing where links are equal, as the thesis's are.
pub(super) fn h2(choices: &Choices, chunk: u64) -> Shares {
    let total: u128 = choices.pairs.iter().map(|pair| u128::from(pair.bytes)).sum();
    let chunk = chunk.max(u64::try_from(total / MOST_CHUNKS).unwrap_or(u64::MAX));
    let mut shares = choices.no_shares();
    let mut load = vec![0.0; choices.slowness.len()];
    let mut heap: BinaryHeap<_> =
        choices.pairs.iter().enumerate().map(|(i, pair)| (pair.bytes, Reverse(i))).collect();
    while let Some((left, Reverse(index))) = heap.pop() {
        let pair = &choices.pairs[index];
        let piece = chunk.max(pair.bytes.div_ceil(MOST_CHUNKS_OF_A_PAIR)).min(left);
        let (mut best, mut least) = (0, f64::INFINITY);
        for (candidate, path) in pair.paths.iter().enumerate() {
            let busiest = path.iter().try_fold(0.0, |busiest: f64, &link| {
                let after = (load[link as usize] + piece as f64) * choices.slowness[link as usize];
                (after < least).then_some(busiest.max(after))
            });
            if let Some(busiest) = busiest {
                (best, least) = (candidate, busiest);
            }
        }
        pair.paths[best].iter().for_each(|&link| load[link as usize] += piece as f64);
        shares[index][best] += piece as f64;
        if left > piece {
            heap.push((left - piece, Reverse(index)));
        }
    }
    shares.iter_mut().for_each(|shares| super::normalise(shares));
    shares
}
