//! Actors whose steps are closures, and data whose every value can be predicted.

pub(crate) use crate::harness::assert_says;
pub(crate) use imbrex_core::random::Dice;

use crate::harness::{Host, Setup};
use futures::future::LocalBoxFuture;
use imbrex::io::{Block, Element, Field, Mesh, Output, Reader, Records, Species, Summary};
use imbrex::{Actor, Array, Builder, Cx, Flow, Handle, Result, Runtime, Shape, Site, Step, kind};
use serde::{Deserialize, Serialize};
use std::fmt::Debug;
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};

/// What counts as a hang.
pub(crate) const PATIENCE: std::time::Duration = std::time::Duration::from_secs(120);

pub(crate) const U: Field<f64> = Field::new("u");

/// A particle is its id, from which the other records follow.
pub(crate) const IONS: Species<u64> = Species::new("ions", || {
    let records = Records::new().add("id", "1", |&id: &u64| id);
    let records = records.add("position/x", "um", |&id| id as f64 / 3.0);
    records.add("charge", "C", |&id| (id % 5) as i8 - 2)
});

type Body = dyn for<'a> Fn(&'a Cx<Player>) -> LocalBoxFuture<'a, Result<Flow>> + Send + Sync;

/// It only grows. A program's processes all add to it in the same order.
static SCRIPTS: Mutex<Vec<Arc<Body>>> = Mutex::new(Vec::new());

/// An actor that takes its steps from a script. The script's number has a fixed size, so that
/// other tests do not change what the simulator does.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Player([u8; 8]);

/// Call it before the job starts, so that every process has the script.
pub(crate) fn script(
    step: impl AsyncFn(&Cx<Player>) -> Result<Flow> + Send + Sync + 'static,
) -> Player {
    let (step, mut scripts) = (Arc::new(step), SCRIPTS.lock().unwrap());
    scripts.push(Arc::new(move |cx| {
        let step = step.clone();
        Box::pin(async move { step(cx).await })
    }));
    Player((scripts.len() as u64 - 1).to_le_bytes())
}

impl Player {
    pub(crate) fn spawn(self, rt: &Runtime, actors: usize) -> Result<Array<Self>> {
        rt.spawn("players", Shape::line(actors), self)
    }

    /// Runs a job in which `actors` write `output` until they are done.
    pub(crate) fn play(
        self,
        job: &Setup,
        actors: usize,
        output: Output,
    ) -> Result<Option<Summary>> {
        builder(job).drive(|rt| {
            let writer = output.open(rt)?;
            self.spawn(rt, actors)?;
            while rt.run()? == Flow::Sync {}
            writer.finish(rt)
        })
    }
}

impl Actor for Player {
    type Init = Self;

    fn new(init: Self, _: &Site) -> Result<Self> {
        Ok(init)
    }
}

impl Step for Player {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let body = SCRIPTS.lock().unwrap()[u64::from_le_bytes(self.0) as usize].clone();
        body(cx).await
    }
}

/// Writes its band of [`U`], and three ions, for this step.
impl Handle<u64> for Player {
    type Reply = ();

    fn handle(&mut self, step: u64, cx: &Cx<Self>) -> Result<()> {
        let (rows, first) = (band(cx), 3 * me(cx) as u64);
        let cells = values(step, MESH, &[rows.clone(), 0..MESH[1]]);
        U.write_now(cx, step, Block::new([rows.start, 0], [rows.len(), MESH[1]], &cells))?;
        IONS.write_now(cx, step, &[first, first + 1, first + 2])
    }
}

pub(crate) fn me(site: &Site) -> usize {
    site.index().key()
}

/// Goes on until `steps` have been taken.
pub(crate) fn until(site: &Cx<Player>, steps: u64) -> Result<Flow> {
    Ok(if site.step() + 1 < steps { Flow::Continue } else { Flow::Done })
}

pub(crate) fn builder(job: &Setup) -> Builder {
    let player = kind::<Player>("player", 1).steps().portable().handles::<u64>();
    // What fits in a backlog depends on which actors share a rank.
    imbrex::io::register(job.builder().balance("none")).register(player)
}

pub(crate) fn real(ranks: usize) -> Setup {
    Setup::new(Host::InProcess, ranks)
}

/// One job of each kind inside this process.
pub(crate) fn jobs() -> [Setup; 4] {
    let emulated = Setup { comm_threads: 1, ..Setup::new(Host::Emulated, 2) };
    [real(1), Setup { workers: 2, ..real(3) }, emulated, Setup::new(Host::Simulated, 4)]
}

/// Fails if `body` fails or hangs.
pub(crate) fn on_each(
    jobs: impl IntoIterator<Item = Setup>,
    body: impl Fn(&Setup) -> Result<()> + Clone + Send + 'static,
) {
    for job in jobs {
        let ((done, outcome), own, body) = (mpsc::channel(), job.clone(), body.clone());
        std::thread::spawn(move || done.send(body(&own)));
        match outcome.recv_timeout(PATIENCE) {
            Ok(outcome) => outcome.unwrap_or_else(|error| panic!("{job:?}: {error}")),
            Err(RecvTimeoutError::Timeout) => panic!("{job:?} hangs"),
            Err(RecvTimeoutError::Disconnected) => panic!("{job:?} panicked outside its job"),
        }
    }
}

pub(crate) trait Cell: Element + PartialEq + Debug {
    fn of(number: u64) -> Self;
}

macro_rules! cells {
    ($($type:ty),+) => {$(
        impl Cell for $type {
            fn of(number: u64) -> Self {
                number as Self
            }
        }
    )+};
}

cells!(f32, f64, i8, i16, i32, i64, u8, u16, u32, u64);

/// The row-major positions of a region's cells, for these strides.
pub(crate) fn places<const N: usize>(
    region: &[Range<usize>; N],
    strides: [usize; N],
) -> Vec<usize> {
    region.iter().zip(strides).fold(vec![0], |outer, (range, stride)| {
        outer.iter().flat_map(|first| range.clone().map(move |at| first + at * stride)).collect()
    })
}

/// What a region of a mesh holds at a step. `check.py` has the same rule.
pub(crate) fn values<T: Cell, const N: usize>(
    step: u64,
    mesh: [usize; N],
    region: &[Range<usize>; N],
) -> Vec<T> {
    let strides = std::array::from_fn(|axis| mesh[axis + 1..].iter().product());
    let value = |cell| T::of((cell as u64 * 7 + step * 1001) % 65521);
    places(region, strides).into_iter().map(value).collect()
}

/// The usual mesh, whose chunks line up with neither its edges nor the bands.
pub(crate) const MESH: [usize; 2] = [37, 23];

pub(crate) fn mesh<T: Cell>() -> Mesh<T, 2> {
    Mesh::new(MESH).chunks([8, 10])
}

/// A store of [`U`] alone.
pub(crate) fn plain(path: &Path) -> Output {
    Output::zarr(path).field(U, mesh())
}

/// This actor's rows of the usual mesh.
pub(crate) fn band(site: &Site) -> Range<usize> {
    let edge = |actor| actor * MESH[0] / site.shape().len();
    edge(me(site))..edge(me(site) + 1)
}

pub(crate) async fn write_rows<T: Cell>(
    field: Field<T>,
    site: &Site,
    step: u64,
    rows: Range<usize>,
) -> Result<()> {
    let cells = values(step, MESH, &[rows.clone(), 0..MESH[1]]);
    field.write(site, step, Block::new([rows.start, 0], [rows.len(), MESH[1]], &cells)).await
}

/// Writes its band of [`U`] at each of `steps` steps that is due.
pub(crate) fn bands(steps: u64) -> Player {
    script(async move |cx| {
        if U.is_due(cx, cx.step()) {
            write_rows(U, cx, cx.step(), band(cx)).await?;
        }
        until(cx, steps)
    })
}

pub(crate) fn steps_in(path: &Path) -> Vec<u64> {
    Reader::open(path).unwrap().steps().unwrap()
}

/// The store has just these steps, each with the right [`U`] on the usual mesh.
#[track_caller]
pub(crate) fn assert_holds(path: &Path, steps: impl IntoIterator<Item = u64>) {
    let (reader, steps) = (Reader::open(path).unwrap(), Vec::from_iter(steps));
    assert_eq!(reader.steps().unwrap(), steps);
    for step in steps {
        let expected = values::<f64, 2>(step, MESH, &MESH.map(|side| 0..side));
        assert!(reader.read_all::<f64>(step, "u").unwrap() == expected, "at step {step}");
    }
}

/// The step has just the [`IONS`] with these ids, in one order in all records.
#[track_caller]
pub(crate) fn assert_ions(path: &Path, step: u64, expected: impl IntoIterator<Item = u64>) {
    let reader = Reader::open(path).unwrap();
    let mut ids = reader.read_all::<u64>(step, "ions/id").unwrap();
    let x = reader.read_all::<f64>(step, "ions/position/x").unwrap();
    let charges = reader.read_all::<i8>(step, "ions/charge").unwrap();
    assert!(x.into_iter().eq(ids.iter().map(|&id| id as f64 / 3.0)), "x at step {step}");
    assert!(charges.into_iter().eq(ids.iter().map(|id| (id % 5) as i8 - 2)), "charge at {step}");
    ids.sort_unstable();
    assert!(ids.into_iter().eq(expected), "the ids at step {step}");
}

/// The files of chunks in an array of a Zarr store.
pub(crate) fn shards(path: &Path, step: u64, name: &str) -> usize {
    let entries = path.join(format!("{step}/{name}")).read_dir().unwrap();
    entries.filter(|entry| entry.as_ref().unwrap().file_name() != "zarr.json").count()
}
