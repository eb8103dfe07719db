//! Random sequences of calls, reads and writes, against plain vectors.

use crate::calls::own_mix;
use crate::kernels::{assert_same, look, mix, mixed, paint, pattern, repaint};
use crate::rig::{Player, Rig, done, in_time};
use imbrex::gpu::{Buffer, Call, Offload, Region};
use imbrex::{Cx, Error, Priority, Result};
use std::ops::Range;
use std::time::Duration;

const ACTORS: usize = 3;
const BUFFERS: usize = 4;
const STEPS: usize = 50;
/// Elements, on both sides of the most that travels with a batch.
const SIZES: [usize; 7] = [1, 7, 300, 4096, 4097, 6000, 12_000];

/// Xorshift.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 11) as usize % bound
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    /// At most `most` of `len` elements, and often that many.
    fn range(&mut self, len: usize, most: usize) -> Range<usize> {
        let most = most.min(len);
        let count = if self.one_in(2) { most } else { self.below(most + 1) };
        let start = self.below(len - count + 1);
        start..start + count
    }

    /// The start, rows, length and pitch of a region of `len` elements.
    fn rows(&mut self, len: usize) -> [usize; 4] {
        let pitch = if self.one_in(2) { len.min(20) } else { 1 + self.below(len) };
        let (rows, cols) = (self.range(len / pitch, len), self.range(pitch, pitch));
        let cols = if self.one_in(4) { 0..1 } else { cols };
        [len.min(rows.start * pitch + cols.start), rows.len(), cols.len(), pitch]
    }
}

fn region([start, rows, len, pitch]: [usize; 4]) -> Region {
    Region::rows(start, rows, len, pitch)
}

fn places([start, rows, len, pitch]: [usize; 4]) -> Vec<usize> {
    (0..rows).flat_map(|row| (0..len).map(move |col| start + row * pitch + col)).collect()
}

/// A buffer, what it should hold, and a region that may be its edge.
struct Pair {
    buffer: Buffer<u32>,
    model: Vec<u32>,
    edge: [usize; 4],
}

impl Pair {
    fn new(cx: &Cx<Player>, dice: &mut Dice) -> Result<Self> {
        let model = pattern(SIZES[dice.below(SIZES.len())], dice.below(1000));
        let (buffer, edge) = (Buffer::from_slice(cx, &model)?, dice.rows(model.len()));
        let buffer = match dice.below(3) {
            0 => buffer,
            1 => buffer.persistent(),
            _ => buffer.persistent().edges([region(edge), region(dice.rows(model.len()))])?,
        };
        Ok(Self { buffer, model, edge })
    }
}

/// Makes a call with random options, in either form. Returns how many messages are to come.
async fn make(cx: &Cx<Player>, dice: &mut Dice, call: Call<'_>, may_tune: bool) -> Result<usize> {
    let call = call.priority(Priority(dice.below(4) as i64 - 1));
    let call = match dice.below(4) {
        0 if may_tune => call.batch(1 + dice.below(3), Duration::from_micros(200)),
        1 if may_tune => call.split(),
        _ => call,
    };
    if dice.one_in(3) {
        return Ok(cx.offload(call).await.map(|_| 0)?);
    }
    cx.offload_then(call, done(0));
    Ok(1)
}

async fn act(cx: &Cx<Player>, dice: &mut Dice, source: &Pair, target: &mut Pair) -> Result<usize> {
    let Pair { buffer, model, edge } = target;
    let (by, len, input) = (dice.below(100) as u32, model.len(), &source.model);
    let (range, rows) = (dice.range(len, input.len()), dice.rows(len));
    match dice.below(12) {
        0 | 1 => {
            let after = mixed(input, by, &model[range.clone()]);
            model[range.clone()].copy_from_slice(&after);
            return make(
                cx,
                dice,
                mix(range.len(), &source.buffer, by, buffer.region(range)),
                true,
            )
            .await;
        }
        2 => {
            let from = dice.below(input.len() - range.len() + 1);
            model[range.clone()].copy_from_slice(&input[from..from + range.len()]);
            let call = look(range.len(), &source.buffer, from, buffer.region(range));
            return make(cx, dice, call, true).await;
        }
        3 | 4 => {
            repaint(model, rows, by);
            return make(
                cx,
                dice,
                paint([rows[1], rows[2]], by, buffer.region(region(rows))),
                true,
            )
            .await;
        }
        5 if input.len() >= len => {
            *model = mixed(input, by, model);
            return make(cx, dice, own_mix(&source.buffer, by, buffer).into(), false).await;
        }
        5 | 6 => {
            // Plain slices, in and out.
            let mut out = vec![1; range.len()];
            cx.offload(look(range.len(), &*buffer, range.start, &mut out)).await?;
            assert_same(&out, &model[range.clone()]);
            cx.offload(mix(range.len(), input, by, buffer.region(range.clone()))).await?;
            model[range].copy_from_slice(&mixed(input, by, &out));
        }
        7 | 8 => {
            let values = pattern(rows[1] * rows[2], by as usize);
            buffer.write(region(rows), &values)?;
            places(rows).into_iter().zip(values).for_each(|(at, value)| model[at] = value);
        }
        9 | 10 => {
            let rows = if dice.one_in(2) { *edge } else { rows };
            let mut got = vec![1; rows[1] * rows[2]];
            buffer.read(region(rows), &mut got)?;
            assert_same(&got, &Vec::from_iter(places(rows).into_iter().map(|at| model[at])));
        }
        _ => match dice.below(3) {
            0 => assert_same(buffer.as_slice()?, model),
            1 => (buffer.as_mut_slice()?[len / 2], model[len / 2]) = (by, by),
            _ => *target = Pair::new(cx, dice)?,
        },
    }
    Ok(0)
}

fn check(rig: &Rig, seed: u64) -> Result<()> {
    let strategy = ["device", "50%", "device", "greedy", "auto"][seed as usize % 5];
    // The smaller holds two of the largest buffers, and little more.
    let memory = ["192KiB", "64MiB"][seed as usize % 2];
    let builder =
        rig.builder().offload(strategy).device_memory(memory).workers(1 + seed as usize % 3 / 2);
    let heard = rig.play_in(builder, ACTORS, async move |cx, rig| {
        let own = seed * ACTORS as u64 + cx.index().key() as u64 + 1;
        let dice = &mut Dice(own.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let mut pairs = (0..BUFFERS).map(|_| Pair::new(cx, dice)).collect::<Result<Vec<_>>>()?;
        let mut messages = 0;
        for _ in 0..STEPS {
            let first = dice.below(BUFFERS);
            let second = (first + 1 + dice.below(BUFFERS - 1)) % BUFFERS;
            let [source, target] = pairs.get_disjoint_mut([first, second]).unwrap();
            messages += act(cx, dice, source, target).await?;
        }
        (0..messages).for_each(|_| rig.note(seed));
        for pair in &pairs {
            assert_same(pair.buffer.as_slice()?, &pair.model);
        }
        Ok(())
    });
    let heard = heard.map_err(|error| Error::new(format!("seed {seed}: {error}")))?;
    let expected = rig.notes().iter().filter(|note| **note == seed.to_string()).count();
    assert_eq!(heard.iter().flatten().count(), expected, "seed {seed}");
    assert!(heard.iter().flatten().all(|done| done.1.is_ok()), "seed {seed}: {heard:?}");
    Ok(())
}

/// `OFFLOAD_SEEDS=1000` tries more.
#[test]
fn random_sequences_match_plain_vectors() {
    for seed in 0..std::env::var("OFFLOAD_SEEDS").map_or(15, |seeds| seeds.parse().unwrap()) {
        let spec = format!("seed={seed},jitter={}us", [0, 30, 150][seed as usize % 3]);
        for rig in Rig::test(&spec).into_iter().chain(Rig::gpu()) {
            in_time(move || check(&rig, seed));
        }
    }
}
