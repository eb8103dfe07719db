//! A checkpoint in version 1 of the format, which every later build must resume from.
//!
//! The types here are its schema, so they must not change.

use crate::harness::{Host, Setup};
use imbrex::{
    Actor, Array, Buf, Builder, Cx, Face, Flow, Handle, Port, Reduce, Result, Runtime, Shape,
    Shared, Site, Step, Subset, Sum, kind,
};
use imbrex_checkpoint::{Folder, Manifest};
use imbrex_core::{Bytes, wire::Parcel};
use serde::{Deserialize, Serialize};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/checkpoint-1");
const PROBLEM: &str = "fixture 2x3";
const SAVED_AT: u64 = 3;
const LAST: u64 = 6;
/// 16 KiB and a little.
const BULK: usize = 2100;

const EDGE: Port<u64, Face> = Port::new("edge");
const TOTAL: Reduce<u64, Sum> = Reduce::new("total");
const REPORT: Reduce<u64, Sum> = Reduce::to_driver("report");
const WEIGHT: Reduce<f64, Sum> = Reduce::to_driver("weight");

#[derive(Serialize, Deserialize)]
struct State {
    title: String,
    cells: Array<Cell>,
    stores: Array<Store>,
    chosen: Subset<Store>,
    clerks: Array<Clerk>,
    scale: Shared<f64>,
}

actor! {
    /// Adds up what its neighbours, and all cells, held a step ago.
    Cell { value: u64 }
}

impl Step for Cell {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        if cx.step() > 0 {
            for (face, _) in cx.faces() {
                self.value += (1 + face as u64) * cx.recv(EDGE, face).await?;
            }
            self.value += cx.reduced(TOTAL).await?;
        }
        cx.contribute(REPORT, self.value);
        if cx.step() + 1 == LAST {
            return Ok(Flow::Done);
        }
        for (face, neighbour) in cx.faces() {
            cx.send_at(cx.step() + 1, neighbour, EDGE, face.opposite(), self.value);
        }
        cx.contribute(TOTAL, self.value);
        Ok(Flow::Continue)
    }
}

actor!(Clerk { desk: u8 });

/// Is done after one step.
#[derive(Serialize, Deserialize)]
struct Store {
    steps: u64,
    bulk: Buf<u64>,
}

impl Actor for Store {
    type Init = usize;

    fn new(len: usize, site: &Site) -> Result<Self> {
        Ok(Self { steps: 0, bulk: Buf::from_fn(len, |i| (i * i + site.index().key()) as u64) })
    }
}

impl Step for Store {
    async fn step(&mut self, _: &Cx<Self>) -> Result<Flow> {
        self.steps += 1;
        Ok(Flow::Done)
    }
}

impl Handle<(Subset<Store>, Shared<f64>)> for Store {
    type Reply = ();

    fn handle(&mut self, (over, scale): (Subset<Store>, Shared<f64>), cx: &Cx<Self>) -> Result<()> {
        cx.contribute(WEIGHT.over(over), *cx.read(scale)? * cx.index().key() as f64);
        Ok(())
    }
}

fn builder(ranks: usize) -> Builder {
    let store = kind::<Store>("store", 4).steps().handles::<(Subset<Store>, Shared<f64>)>();
    let builder = Setup::new(Host::InProcess, ranks).builder().balance("none");
    let builder = builder.register(kind::<Clerk>("clerk", 1).portable());
    builder.register(kind::<Cell>("cell", 1).steps().portable()).register(store.portable())
}

fn begin(rt: &Runtime) -> Result<State> {
    let grid = Shape::grid([2, 3]).periodic_along([false, true]);
    let cells = rt.spawn_with::<Cell>("cells", grid, |index| {
        let [i, j] = index.coords();
        Cell { value: (1 + 3 * i + j) as u64 }
    })?;
    rt.remove(cells, [[0, 1]])?;
    let keys = Shape::sparse([3, 40, 500, 6000]).round_robin().pinned();
    let stores = rt.spawn_with("stores", keys, |at| if at.key() == 40 { BULK } else { 2 })?;
    let chosen = rt.subset(stores, [3, 40, 500])?;
    let (clerks, scale) = (rt.service("clerks", Clerk { desk: 5 })?, rt.share(0.5)?);
    assert_eq!(rt.run_to(SAVED_AT)?, Flow::Sync);
    assert_eq!(rt.reduced(cells, REPORT)?, 19);
    [3, 500].into_iter().try_for_each(|key: usize| rt.call(stores.at(key), (chosen, scale)))?;
    Ok(State { title: "Größe".into(), cells, stores, chosen, clerks, scale })
}

/// Returns the reports that were unread or still to come, and the cells' last values.
fn finish(rt: &Runtime, state: State) -> Result<(Vec<u64>, Vec<u64>)> {
    let State { title, cells, stores, chosen, clerks, scale } = state;
    assert_eq!(title, "Größe");
    rt.call(stores.at(40), (chosen, scale))?;
    assert_eq!(rt.reduced(chosen, WEIGHT)?, 271.5);
    assert_eq!(rt.run()?, Flow::Done);
    let expected = [(3, 2), (40, BULK), (500, 2), (6000, 2)]
        .map(|(key, len)| (1, Buf::from_fn(len, |i| (i * i + key) as u64)));
    assert!(rt.fetch(stores)?.into_iter().map(|store| (store.steps, store.bulk)).eq(expected));
    assert!(rt.fetch(clerks)?.iter().map(|clerk| clerk.desk).eq(vec![5; rt.ranks()]));
    let reports = (1..LAST).map(|_| rt.reduced(cells, REPORT)).collect::<Result<_>>()?;
    Ok((reports, rt.fetch(cells)?.iter().map(|cell| cell.value).collect()))
}

#[test]
fn version_1_resumes_as_if_never_interrupted() {
    let resumed = builder(2).drive(|rt| {
        let restored = rt.restore(FOLDER, PROBLEM)?.expect("the fixture is there");
        assert_eq!(restored.step, SAVED_AT);
        finish(rt, restored.state)
    });
    let whole = builder(1).drive(|rt| finish(rt, begin(rt)?));
    assert_eq!(resumed.unwrap(), whole.unwrap());
}

/// The fixture's manifest, and the records of all its parts.
fn contents() -> (Manifest, Vec<Parcel>) {
    let folder = Folder::at(FOLDER);
    let manifest = folder.read_manifest(1).unwrap();
    let read = |(part, &receipt)| folder.read_part(1, part, receipt).unwrap();
    let records = (0..).zip(&manifest.parts).flat_map(read).collect();
    (manifest, records)
}

/// Writes these under sound checksums, and restores from them.
fn restore_from(mut manifest: Manifest, records: Vec<Parcel>) -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let folder = Folder::at(dir.path());
    folder.prepare().unwrap();
    let number = folder.begin().unwrap();
    manifest.parts = vec![folder.write_part(number, 0, records).unwrap()];
    folder.commit(number, &manifest, 1).unwrap();
    builder(2).sim_seed(1).drive(|rt| rt.restore::<State>(dir.path(), PROBLEM).map(drop)).map(drop)
}

#[test]
fn fuzz_the_records_of_a_checkpoint() {
    let (manifest, records) = contents();
    for (name, sample) in [("checkpoint-head", &manifest.head), ("checkpoint-actor", &records[0])] {
        imbrex_fuzz::fuzz(name, &[&*sample.body], 50, |bytes, _| {
            let (mut manifest, mut records) = (manifest.clone(), records.clone());
            let record = if name.ends_with("head") { &mut manifest.head } else { &mut records[0] };
            record.body = Bytes::copy_of(bytes);
            restore_from(manifest, records)
                .inspect_err(|error| assert!(!error.to_string().contains("panic"), "{error}"))
                .is_ok()
        });
    }
}

#[test]
fn a_stored_grid_that_cannot_exist_is_refused() {
    // The first array's dimensions, and its three sizes.
    const GRID: std::ops::Range<usize> = 15..19;
    for grid in [[66, 2, 3, 1], [0, 1, 1, 1], [2, 2, 0, 1], [2, 2, 3, 0], [2, 1, 3, 1]] {
        let (mut manifest, records) = contents();
        let head = &mut manifest.head.body.make_mut()[GRID];
        assert_eq!(head, [2, 2, 3, 1]);
        head.copy_from_slice(&grid);
        let error = restore_from(manifest, records).unwrap_err().to_string();
        assert!(error.contains("whole but unreadable"), "{grid:?}: {error}");
    }
}

#[test]
#[ignore = "writes the fixture, if it is missing and the format is still at version 1"]
fn write_version_1() {
    assert!(!std::path::Path::new(FOLDER).exists(), "the fixture must never be written again");
    builder(3).drive(|rt| rt.checkpoints(FOLDER, PROBLEM)?.save(&begin(rt)?)).unwrap();
}
