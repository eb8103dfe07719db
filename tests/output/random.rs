//! Random meshes, blocks, jobs and settings, read back in random regions.

use crate::harness::{Folder, Host, Setup};
use crate::rig::{
    Cell, Dice, IONS, assert_ions, builder, me, on_each, places, script, until, values,
};
use imbrex::io::{Aggregators, Block, Codec, Field, Mesh, Output, Reader};
use imbrex::{Builder, Result, Site};
use std::array::from_fn;
use std::ops::Range;
use std::time::Duration;

pub(crate) const CASES: &[crate::harness::Case] = &[("random meshes", |job| {
    (0..3).try_for_each(|seed| any_mesh(job, builder(job), &mut Dice(seed)))
})];

const STEPS: u64 = 3;
const CODECS: [&str; 7] =
    ["none", "auto", "lz4", "lz4:bitshuffle", "zstd:1", "zstd:noshuffle:1", "zlib:1"];

/// How a block lies in its actor's memory.
#[derive(Clone, Copy, Debug)]
enum Order {
    Dense,
    InHalo,
    FirstAxisFastest,
}

#[derive(Clone, Debug)]
struct Piece<const N: usize> {
    region: [Range<usize>; N],
    actor: usize,
    order: Order,
    is_at_once: bool,
}

/// Cuts the mesh into boxes, some of them empty, and some cut along the chunks' edges.
fn cut<const N: usize>(
    dice: &mut Dice,
    mesh: [usize; N],
    chunk: [usize; N],
) -> Vec<[Range<usize>; N]> {
    let mut boxes = vec![mesh.map(|side| 0..side)];
    for _ in 0..dice.below(14) {
        let (which, axis) = (dice.below(boxes.len()), dice.below(N));
        let Range { start, end } = boxes[which][axis];
        let (at, unit) = (start + dice.below(end - start + 1), dice.pick(&[1, chunk[axis]]));
        let (at, mut other) = ((at / unit * unit).max(start), boxes[which].clone());
        (boxes[which][axis].end, other[axis].start) = (at, at);
        boxes.push(other);
    }
    boxes
}

impl<const N: usize> Piece<N> {
    async fn write<T: Cell>(&self, site: &Site, step: u64, mesh: [usize; N]) -> Result<()> {
        let shape: [usize; N] = from_fn(|axis| self.region[axis].len());
        let strides = from_fn(|axis| match self.order {
            Order::Dense => shape[axis + 1..].iter().product(),
            Order::InHalo => shape[axis + 1..].iter().map(|side| side + 2).product(),
            Order::FirstAxisFastest => 2 * shape[..axis].iter().product::<usize>(),
        });
        let places = places(&shape.map(|side| 0..side), strides);
        let mut cells = vec![T::of(111); places.iter().max().map_or(0, |last| last + 1)];
        places
            .iter()
            .zip(values(step, mesh, &self.region))
            .for_each(|(&at, cell)| cells[at] = cell);
        let block = Block::new(from_fn(|axis| self.region[axis].start), shape, &cells);
        let block = if matches!(self.order, Order::Dense) { block } else { block.strides(strides) };
        match self.is_at_once {
            true => Field::<T>::new("f").write_now(site, step, block),
            false => Field::<T>::new("f").write(site, step, block).await,
        }
    }
}

fn trial<T: Cell, const N: usize>(job: &Setup, builder: Builder, dice: &mut Dice) -> Result<()> {
    let mesh: [usize; N] = from_fn(|_| 1 + dice.below([3000, 70, 18][N - 1]));
    let chunk = mesh.map(|side| side / 6 + 1 + dice.below(side) / dice.pick(&[1, 4]));
    let (actors, may_pass) = (1 + dice.below(9), dice.below(5) == 0);
    let pieces = Vec::from_iter((0..STEPS).map(|_| {
        let boxes = cut(dice, mesh, chunk);
        let piece = |region| Piece {
            region,
            actor: dice.below(actors),
            order: dice.pick(&[Order::Dense, Order::InHalo, Order::FirstAxisFastest]),
            is_at_once: may_pass && dice.below(2) == 0,
        };
        boxes.into_iter().map(piece).collect::<Vec<_>>()
    }));
    let first = dice.below(job.ranks * job.workers);
    let group = Aggregators::Group(first..first + 1 + dice.below(job.ranks * job.workers - first));
    let count = Aggregators::Count(1 + dice.below(7));
    let aggregators = dice.pick(&[Aggregators::Auto, count, group]);
    let (codec, backlog) = (dice.pick(&CODECS), dice.pick(&[1 << 10, 1 << 10, 5000, 1 << 30]));
    let (has_chunks, ions) = (dice.below(4) > 0, dice.pick(&[0, 0, 0, 0, 20]));
    // The others are all their steps ahead of this one, if there is one.
    let late = dice.below(2 * actors);

    let folder = Folder::new();
    let about = Mesh::new(mesh);
    let output = Output::zarr(folder.path()).codec(codec.parse::<Codec>().unwrap());
    let output =
        output.field(Field::<T>::new("f"), if has_chunks { about.chunks(chunk) } else { about });
    let output = output.aggregators(aggregators).backlog(backlog).threads(1 + dice.below(3));
    let output = if ions > 0 { output.species(IONS) } else { output };
    let player = script(async move |cx| {
        if (me(cx), cx.step()) == (late, 0) {
            cx.sleep(Duration::from_millis(8)).await;
        }
        for piece in pieces[cx.step() as usize].iter().filter(|piece| piece.actor == me(cx)) {
            piece.write::<T>(cx, cx.step(), mesh).await?;
        }
        if IONS.is_due(cx, cx.step()) {
            let [first, end] = [me(cx), me(cx) + 1].map(|actor| (actor * actor) as u64 * ions);
            IONS.write(cx, cx.step(), &Vec::from_iter(first..end)).await?;
        }
        until(cx, STEPS)
    });

    let driver = |rt: &imbrex::Runtime| {
        let writer = output.open(rt)?;
        player.spawn(rt, actors)?;
        rt.run()?;
        let reader = Reader::open(folder.path()).unwrap();
        assert_eq!(reader.steps().unwrap(), Vec::from_iter(0..STEPS), "`run` waits for them");
        for step in 0..STEPS {
            assert_eq!(reader.shape(step, "f").unwrap(), mesh);
            let part = mesh.map(|side| [dice.below(side + 1), dice.below(side + 1)]);
            for region in [mesh.map(|side| 0..side), part.map(|[a, b]| a.min(b)..a.max(b))] {
                let read = reader.read::<T>(step, "f", &region).unwrap();
                assert!(read == values(step, mesh, &region), "{region:?} at step {step}");
            }
            if ions > 0 {
                assert_ions(folder.path(), step, 0..(actors * actors) as u64 * ions);
            }
        }
        let summary = writer.finish(rt)?;
        let raw =
            mesh.iter().product::<usize>() * size_of::<T>() + actors * actors * ions as usize * 17;
        assert_eq!((summary.steps.len() as u64, summary.raw_bytes), (STEPS, STEPS * raw as u64));
        let largest = if has_chunks { chunk.iter().product::<usize>() * size_of::<T>() } else { 0 };
        assert!(may_pass || summary.peak_backlog <= backlog.max(largest) as u64, "{summary:?}");
        Ok(())
    };
    builder.drive(driver).map(drop)
}

fn any_mesh(job: &Setup, builder: Builder, dice: &mut Dice) -> Result<()> {
    let trials = [
        trial::<f64, 1>,
        trial::<u8, 1>,
        trial::<f32, 2>,
        trial::<i16, 2>,
        trial::<f64, 3>,
        trial::<u8, 3>,
    ];
    dice.pick(&trials)(job, builder, dice)
}

/// `OUTPUT_TEST_SEEDS` asks for more of them.
fn try_seeds(hosts: &[Host], first: u64, count: u64) {
    let count = std::env::var("OUTPUT_TEST_SEEDS").map_or(count, |count| count.parse().unwrap());
    for seed in first..first + count {
        let mut dice = Dice(seed);
        let layouts = Vec::from_iter(Setup::layouts(dice.pick(hosts), 1 + dice.below(5)));
        println!("seed {seed}");
        on_each([dice.pick(&layouts)], move |job| {
            let is_simulated = job.host == Host::Simulated;
            let builder = if is_simulated { builder(job).sim_seed(seed) } else { builder(job) };
            any_mesh(job, builder, &mut Dice(!seed))
        });
    }
}

#[test]
fn every_value_comes_back() {
    try_seeds(Host::REAL, 0, 20);
}

#[test]
fn every_value_comes_back_in_any_order_of_events() {
    try_seeds(&[Host::Simulated], 1 << 32, 30);
}
