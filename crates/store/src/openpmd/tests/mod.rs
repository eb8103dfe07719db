use crate::{Dataset, Description, Existing, Format, Kind, Part, Provenance, Reader, Result};
use crate::{Store, Written, check, grid};
use imbrex_codec::{Codec, Framing, Type, encode};
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

const FILL: f64 = -1.5;
/// The part and the chunk of `holes` that nobody writes.
const HOLES: [Range<u64>; 2] = [6..12, 15..18];

fn dataset(kind: Kind, element: Type, unit: &str, codec: &str, chunk: &[u64]) -> Dataset {
    let (unit, codec) = (unit.parse().unwrap(), codec.parse().unwrap());
    Dataset { kind, element, unit, codec, framing: Framing::Hdf5, chunk: chunk.to_vec() }
}

fn field(name: &str, shape: &[u64]) -> Kind {
    Kind::Field {
        name: name.into(),
        shape: shape.to_vec(),
        spacing: [0.5, 0.25, 2.0][..shape.len()].to_vec(),
        origin: [-1.0, 3.0, 0.0][..shape.len()].to_vec(),
        length_unit: "um".parse().unwrap(),
        fill: (name == "holes").then(|| FILL.to_ne_bytes().to_vec()),
    }
}

fn record(species: &str, name: &str, element: Type, unit: &str) -> Dataset {
    let kind = Kind::Record { species: species.into(), name: name.into() };
    dataset(kind, element, unit, "auto", &[8])
}

/// `read_back.py` and the fixture depend on this.
fn description() -> Description {
    let datasets = vec![
        dataset(field("u", &[7, 10]), Type::F64, "1", "auto", &[2, 3]),
        dataset(field("holes", &[20]), Type::F64, "eV", "zlib", &[3]),
        record("ions", "position/x", Type::F64, "mm"),
        record("ions", "position/y", Type::F32, "m"),
        record("ions", "id", Type::U64, "1"),
        dataset(field("E/x", &[3, 4, 5]), Type::F32, "kV/m", "none", &[2, 2, 8]),
        dataset(field("E/y", &[3, 4, 5]), Type::I16, "V/m", "zlib:noshuffle", &[1, 4, 2]),
        record("ghosts", "position/x", Type::F64, "m"),
        record("ghosts", "positionOffset/x", Type::I32, "m"),
    ];
    let attributes = [("author", "Zoë"), ("note", "a \"b\"\0")];
    let provenance = Provenance {
        program: "test".into(),
        version: "0.1.0".into(),
        attributes: attributes.map(|(key, text)| (key.into(), text.into())).into(),
        ..Provenance::default()
    };
    Description { provenance, time_step: Some((0.5, "fs".parse().unwrap())), datasets }
}

fn shape(dataset: &Dataset) -> Vec<u64> {
    match &dataset.kind {
        Kind::Field { shape, .. } => shape.clone(),
        Kind::Record { species, .. } => vec![if species == "ions" { 21 } else { 0 }],
    }
}

/// The bytes of a region. A cell holds the step plus its place in the array, and padding holds 0.
fn values(dataset: &Dataset, step: u64, region: &[Range<u64>]) -> Vec<u8> {
    let (shape, mut bytes) = (shape(dataset), vec![]);
    let visit = |cell: &[u64]| {
        let value = grid::slot(cell, &shape).map_or(0, |slot| slot as u64 + step);
        match dataset.element {
            _ if is_hole(dataset, cell[0]) => bytes.extend(FILL.to_ne_bytes()),
            Type::F64 => bytes.extend((value as f64).to_ne_bytes()),
            Type::F32 => bytes.extend((value as f32).to_ne_bytes()),
            Type::I16 => bytes.extend((value as i16).to_ne_bytes()),
            _ => bytes.extend(value.to_ne_bytes()),
        }
        Ok(())
    };
    grid::for_each(region, visit).unwrap();
    bytes
}

fn is_hole(dataset: &Dataset, cell: u64) -> bool {
    dataset.fill().is_some() && HOLES.iter().any(|hole| hole.contains(&cell))
}

fn whole(dataset: &Dataset) -> Vec<Range<u64>> {
    shape(dataset).iter().map(|&n| 0..n).collect()
}

/// Writes a dataset in parts of two chunks along each axis. Under `auto`, the codecs take turns.
fn write_dataset(store: &Store, step: u64, index: usize, dataset: &Dataset) -> Result<Written> {
    let chunks = vec![2; dataset.chunk.len()];
    let all = grid::tiles(&whole(dataset), &dataset.chunk);
    let mut turns = ["none", "zlib"].into_iter().cycle();
    let (mut shards, mut codecs) = (vec![], std::collections::BTreeMap::new());
    grid::for_each(&grid::tiles(&all, &chunks), |place| {
        if is_hole(dataset, place[0] * 2 * dataset.chunk[0]) {
            return Ok(());
        }
        let part = Part { dataset: index, shard: place.to_vec(), chunks: chunks.clone() };
        let mut shard = store.open(step, &part)?;
        grid::for_each(&grid::overlap(&all, place, &chunks), |chunk| {
            let cells = chunk.iter().zip(&dataset.chunk).map(|(at, n)| at * n..(at + 1) * n);
            let cells: Vec<_> = cells.collect();
            if is_hole(dataset, cells[0].start) {
                return Ok(());
            }
            let codec = match dataset.codec {
                Codec::Auto => turns.next().unwrap().parse().unwrap(),
                codec => codec,
            };
            let lengths = super::raw::lengths(&dataset.chunk);
            let raw = imbrex_core::Bytes::copy_of(&values(dataset, step, &cells));
            let encoded = encode(codec, Framing::Hdf5, dataset.element, &lengths, raw).unwrap();
            *codecs.entry(encoded.codec.to_string()).or_default() += 1;
            shard.put(&chunk.iter().map(|at| at % 2).collect::<Vec<_>>(), &encoded)
        })?;
        shards.push(place.to_vec());
        shard.close()
    })?;
    Ok(Written { dataset: index, shape: shape(dataset), chunks, shards, codecs, stored: 0 })
}

/// Writes steps that each hold the datasets in a range.
fn write(
    path: &Path,
    existing: Existing,
    description: Description,
    steps: &[(u64, Range<usize>)],
) -> Result<()> {
    let description = Arc::new(description);
    let (store, _) = Store::create(path, Format::OpenPmd, existing, description.clone())?;
    for (step, datasets) in steps.iter().cloned() {
        store.begin(step)?;
        let write = |index| write_dataset(&store, step, index, &description.datasets[index]);
        store.commit(step, &datasets.map(write).collect::<Result<Vec<_>>>()?)?;
    }
    store.close()
}

fn read(reader: &Reader, step: u64, dataset: &Dataset, region: &[Range<u64>]) -> Result<Vec<u8>> {
    fn bytes<T: bytemuck::Pod>(values: Vec<T>) -> Vec<u8> {
        bytemuck::cast_slice(&values).to_vec()
    }
    let region: Vec<_> = region.iter().map(|axis| axis.start as usize..axis.end as usize).collect();
    let name = dataset.name();
    match dataset.element {
        Type::F64 => reader.read::<f64>(step, &name, &region).map(bytes),
        Type::F32 => reader.read::<f32>(step, &name, &region).map(bytes),
        Type::I16 => reader.read::<i16>(step, &name, &region).map(bytes),
        Type::I32 => reader.read::<i32>(step, &name, &region).map(bytes),
        _ => reader.read::<u64>(step, &name, &region).map(bytes),
    }
}

/// Checks that a step holds just these datasets, and reads each whole and in pieces.
fn assert_holds(path: &Path, step: u64, datasets: Range<usize>) {
    let (reader, datasets) = (Reader::open(path).unwrap(), &description().datasets[datasets]);
    let mut names: Vec<_> = datasets.iter().map(Dataset::name).collect();
    names.sort();
    assert_eq!(reader.datasets(step).unwrap(), names);
    for dataset in datasets {
        for (from, to) in [(0, 4), (1, 4), (2, 3)] {
            let region: Vec<_> = shape(dataset).iter().map(|n| n * from / 4..n * to / 4).collect();
            let found = read(&reader, step, dataset, &region).unwrap();
            assert_eq!(found, values(dataset, step, &region), "{} {region:?}", dataset.name());
        }
    }
}

#[test]
fn a_moved_store_is_read_by_us_and_by_openpmd_api_and_is_valid() {
    let folder = tempfile::tempdir().unwrap();
    let (first, path) = (folder.path().join("first"), folder.path().join("möved %b"));
    let mut description = description();
    // More than a plain attribute of HDF5 can hold.
    description.provenance.arguments.push("x".repeat(70_000));
    let steps = [(0, 0..9), (5, 0..1), (10, 2..5)];
    write(&first, Existing::Refuse, description, &steps).unwrap();
    fs::rename(first, &path).unwrap();
    assert_eq!(Reader::open(&path).unwrap().steps().unwrap(), [0, 5, 10]);
    steps.into_iter().for_each(|(step, datasets)| assert_holds(&path, step, datasets));

    let modules = ["openpmd_api", "openpmd_validator"];
    let Some(python) = imbrex_kit::python::find("reading with openPMD-api", &modules) else {
        return;
    };
    let printed = python.run_text(include_str!("read_back.py"), [&path]);
    let printed = printed.unwrap_or_else(|why| panic!("{why}"));
    assert!(printed.ends_with("compared 13 arrays\n"), "{printed}");
}

#[test]
fn the_first_layout_is_still_read() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/output-1-openpmd");
    assert_holds(Path::new(path), 3, 1..3);
}

#[test]
fn a_lost_or_cut_file_is_an_error_and_not_fill_values() {
    let folder = tempfile::tempdir().unwrap();
    let (path, u) = (folder.path().join("out"), &description().datasets[0]);
    write(&path, Existing::Refuse, description(), &[(1, 0..1)]).unwrap();
    let reader = Reader::open(&path).unwrap();
    let error = |region| read(&reader, 1, u, region).unwrap_err().to_string();
    let cut = |name| {
        let bytes = fs::read(path.join(name)).unwrap();
        fs::write(path.join(name), &bytes[..bytes.len() - 1]).unwrap();
    };
    fs::remove_file(path.join("parts_1/0.1.0.h5")).unwrap();
    assert!(error(&[0..7, 0..1]).contains("0.1.0.h5 is missing"));
    cut("parts_1/0.0.1.h5");
    assert!(error(&[0..1, 0..10]).contains("0.0.1.h5 is damaged"));
    assert_eq!(read(&reader, 1, u, &[0..4, 0..6]).unwrap(), values(u, 1, &[0..4, 0..6]));
    cut("data_1.h5");
    assert!(error(&[0..1, 0..1]).contains("data_1.h5 is damaged"));
}

#[test]
fn parts_without_their_step_are_cleared_and_other_files_are_not_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out");
    write(&path, Existing::Refuse, description(), &[(1, 2..3), (2, 2..3)]).unwrap();
    // What a kill between the two renames leaves.
    fs::remove_file(path.join("data_2.h5")).unwrap();
    assert_eq!(Reader::open(&path).unwrap().steps().unwrap(), [1]);
    write(&path, Existing::Keep, description(), &[]).unwrap();
    assert!(!path.join("parts_2").exists());

    for name in ["parts_1/notes.txt", "data_7.h5"] {
        fs::write(path.join(name), "mine").unwrap();
        let error = write(&path, Existing::Replace, description(), &[]).unwrap_err();
        assert!(error.to_string().contains(name), "{error}");
        fs::remove_file(path.join(name)).unwrap();
        assert_holds(&path, 1, 2..3);
    }
    write(&path, Existing::Replace, description(), &[]).unwrap();
    assert!(!path.join("parts_1").exists() && !path.join("data_1.h5").exists());
}

/// A limit on the size of files stands for a full disk. It is set in a copy of this process.
#[test]
fn a_failed_write_is_an_error_with_no_noise_and_no_crash() {
    const STORE: &str = "TEST_LIMITED_STORE";
    if let Some(path) = env::var_os(STORE) {
        // The library must still work after each failure.
        for _ in 0..2 {
            let error = write(path.as_ref(), Existing::Keep, description(), &[(2, 2..5)]);
            let error = error.unwrap_err().to_string();
            assert!(error.contains(".h5 cannot be written") && error.contains("ulimit"), "{error}");
            assert_holds(path.as_ref(), 1, 2..3);
        }
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out");
    write(&path, Existing::Refuse, description(), &[(1, 2..3)]).unwrap();
    // In blocks of 512 bytes: too little for a part, and enough for all but the step's file.
    for limit in [2, 12] {
        let output = Command::new("sh")
            .args(["-c", &format!("trap '' XFSZ; ulimit -f {limit}; exec \"$0\" \"$1\"")])
            .arg(env::current_exe().unwrap())
            .arg("a_failed_write_is_an_error_with_no_noise_and_no_crash")
            .env(STORE, &path)
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && printed.contains(" 1 passed"), "{printed}");
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        assert_eq!(Reader::open(&path).unwrap().steps().unwrap(), [1]);
    }
}

#[test]
fn what_the_standard_forbids_is_refused() {
    let ion = |name, unit| record("ions", name, Type::F64, unit);
    let mesh = |name, shape| dataset(field(name, shape), Type::F64, "1", "none", shape);
    for (datasets, expected) in [
        (vec![ion("id", "1")], "position/x"),
        (vec![ion("position", "m")], "position/x"),
        (vec![ion("position/x", "m"), ion("position/y", "s")], "same dimension"),
        (vec![ion("position/x", "m"), ion("positionOffset/y", "m")], "same components"),
        (vec![ion("position/x", "m"), ion("particlePatches/a", "1")], "rename"),
        (vec![mesh("a-b", &[2])], "a-z"),
        (vec![mesh("E/x", &[2]), mesh("E/y", &[2, 2])], "same axes"),
    ] {
        let why = check(Format::OpenPmd, &Description { datasets, ..description() }).unwrap_err();
        assert!(why.contains(expected), "{why}");
    }
}

#[test]
fn dates_mind_leap_years() {
    use super::attributes::date;
    assert_eq!(date(0), "1970-01-01 00:00:00 +0000");
    assert_eq!(date(951_868_799), "2000-02-29 23:59:59 +0000");
    assert_eq!(date(4_107_542_400), "2100-03-01 00:00:00 +0000");
}
