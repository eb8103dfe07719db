//! Actors that do nothing but write, one chunk each in every step.

use crate::disk::Disk;
use crate::drive;
use imbrex::io::{Block, Codec, Field, Mesh, Reader};
use imbrex::{Actor, Builder, Cx, Error, Flow, Result, Shape, Site, Step, kind};
use imbrex_kit::{bench, fields};
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;
use std::time::Instant;

const U: Field<f64> = Field::new("u");
/// The rows and columns of a slab, which is 1 MiB.
const SLAB: [usize; 2] = [128, 1024];
/// Slabs repeat after this many. No codec sees more than one at a time.
const DISTINCT: usize = 32;
/// The shape of the data that slabs are taken from.
pub(crate) const WHOLE: [usize; 2] = [DISTINCT * SLAB[0], SLAB[1]];
/// The most slabs whose timed steps fit in the backlog.
pub(crate) const MOST: usize = 320;
/// The steps that are timed. They follow one that is not, which fills the pools of memory and lets
/// `auto` see the file system.
pub(crate) const TIMED: u64 = 3;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Data {
    Smooth,
    Sparse,
    Random,
}

impl Data {
    pub(crate) fn name(self) -> &'static str {
        ["smooth", "sparse", "random"][self as usize]
    }

    pub(crate) fn cells(self) -> &'static [f64] {
        static CELLS: [LazyLock<Vec<f64>>; 3] = [
            LazyLock::new(|| fields::smooth(WHOLE[0], WHOLE[1], 1)),
            LazyLock::new(|| fields::sparse(WHOLE[0], WHOLE[1], 1)),
            LazyLock::new(|| fields::random(WHOLE[0], WHOLE[1], 1)),
        ];
        &CELLS[self as usize]
    }

    fn slab(self, number: usize) -> &'static [f64] {
        // A few neighbours would not be typical of the whole, so take them from all over it.
        let (place, len) = (number * 13 % DISTINCT, SLAB[0] * SLAB[1]);
        &self.cells()[place * len..][..len]
    }
}

struct Slab(&'static [f64]);

impl Actor for Slab {
    type Init = Data;

    fn new(data: Data, site: &Site) -> Result<Self> {
        Ok(Self(data.slab(site.index().key())))
    }
}

impl Step for Slab {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let block = Block::new([cx.index().key() * SLAB[0], 0], SLAB, self.0);
        U.write(cx, cx.step(), block).await?;
        Ok(if cx.step() < TIMED { Flow::Continue } else { Flow::Done })
    }
}

/// The bytes in the timed steps of this many slabs.
pub(crate) fn bytes(slabs: usize) -> f64 {
    (TIMED as usize * slabs * SLAB[0] * SLAB[1] * size_of::<f64>()) as f64
}

/// Writes from one rank that has every core, and returns the seconds up to the last commit.
pub(crate) fn write(disk: &Disk, data: Data, slabs: usize, codec: Codec) -> Result<f64> {
    disk.write(|output, store| {
        let builder = Builder::new().register(kind::<Slab>("slab", 1).steps());
        let seconds = drive(builder.workers(bench::cores()), |rt| {
            rt.spawn::<Slab>("slabs", Shape::line(slabs), data)?;
            let mesh = Mesh::new([slabs * SLAB[0], SLAB[1]]).chunks(SLAB);
            let output = output.field(U, mesh).every(1).codec(codec).threads(bench::cores());
            let writer = output.open(rt)?;
            rt.run_to(1)?;
            let began = Instant::now();
            rt.run()?;
            let seconds = began.elapsed().as_secs_f64();
            writer.finish(rt).map(|_| seconds)
        })?;
        let last = [(slabs - 1) * SLAB[0]..slabs * SLAB[0], 0..SLAB[1]];
        let found = Reader::open(store).and_then(|store| store.read::<f64>(TIMED, "u", &last));
        if found.map_err(Error::new)? != data.slab(slabs - 1) {
            return Err(Error::new(format!("{codec}: what was read is not what was written")));
        }
        Ok(seconds)
    })
}
