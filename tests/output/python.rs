//! Other people's libraries read our stores; see `check.py`.

use crate::harness::Folder;
use crate::rig::{Cell, Dice, IONS, MESH, U, band, me, mesh, real, script, until, write_rows};
use imbrex::io::{Aggregators, Block, Codec, Field, Output, Reader};
use imbrex::{Result, Site};
use imbrex_kit::python;
use std::path::Path;

const CHECK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/output/check.py");
const NOTE: &str = "\"Zoë\" said: </script> a\\b,\r\n\t=1+1 🌊";
const HOLES: Field<f32> = Field::new("holes");
const ROUGH: Field<f64> = Field::new("rough");
const BOUND: f64 = 1e-3;

/// Calls `$each` with a field of each type, which has NumPy's name for the type.
macro_rules! for_each_type {
    (|$field:ident| $each:expr) => {
        for_each_type!($field, $each, f32 "f4", f64 "f8", i8 "i1", i16 "i2", i32 "i4", i64 "i8");
        for_each_type!($field, $each, u8 "u1", u16 "u2", u32 "u4", u64 "u8");
    };
    ($field:ident, $each:expr, $($type:ident $name:literal),+) => {$(
        let $field = Field::<$type>::new($name);
        $each;
    )+};
}

/// Noise of many sizes, with values among it that zfp does not keep by itself.
fn rough() -> Vec<f64> {
    let mut dice = Dice(5);
    let noise = |cell| (dice.below(2001) as f64 / 997.0 - 1.0) * 10f64.powi(cell as i32 / 100 - 4);
    let mut cells = Vec::from_iter((0..MESH[0] * MESH[1]).map(noise));
    (cells[3], cells[300], cells[301]) = (f64::NAN, f64::INFINITY, f64::NEG_INFINITY);
    (cells[620], cells[850]) = (1e300, f64::NAN);
    cells
}

async fn write_all(site: &Site, step: u64) -> Result<()> {
    let (rows, actor) = (band(site), me(site) as u64);
    for_each_type!(|field| write_rows(field, site, step, rows.clone()).await?);
    write_rows(U, site, step, rows.clone()).await?;
    let cells = &rough()[rows.start * MESH[1]..rows.end * MESH[1]];
    ROUGH.write(site, step, Block::new([rows.start, 0], [rows.len(), MESH[1]], cells)).await?;
    if actor == 0 {
        write_rows(HOLES, site, step, 2..5).await?;
    }
    // There are none at step 0.
    let [first, end] = [actor, actor + 1].map(|actor| actor * actor * step * 1100);
    IONS.write(site, step, &Vec::from_iter(first..end)).await
}

fn with<T: Cell>(output: Output, field: Field<T>) -> Output {
    output.field(field, mesh().chunks([16, 12]))
}

/// Writes steps 0 and 2 of everything, in a store for each codec.
fn write_stores(folder: &Path, new: fn(&Path) -> Output, codecs: &[&str]) {
    let player = script(async |cx| {
        if U.is_due(cx, cx.step()) {
            write_all(cx, cx.step()).await?;
        }
        until(cx, 3)
    });
    std::fs::create_dir(folder).unwrap();
    std::fs::write(folder.join("rough"), bytemuck::cast_slice(&rough())).unwrap();
    std::fs::write(folder.join("note"), NOTE).unwrap();
    for (number, codec) in codecs.iter().enumerate() {
        let mut output = new(&folder.join(format!("store {number}"))).codec(codec.parse().unwrap());
        for_each_type!(|field| output = with(output, field));
        let u = mesh().unit("kV/m").spacing([0.5, 0.25], "mm").origin([-1.0, 3.0]);
        let output = output.field(U, u).field(HOLES, mesh().fill(f32::NAN)).field(ROUGH, mesh());
        let output = output.species(IONS).every(2).time_step(0.5, "fs").attribute("note", NOTE);
        player.play(&real(2), 4, output.aggregators(Aggregators::Count(1 + number % 3))).unwrap();
    }
}

#[test]
fn zarr_python_reads_every_value() {
    let Some(python) = python::find("zarr_python_reads_every_value", &["zarr", "zfpy"]) else {
        return;
    };
    let codecs = ["none", "auto", "lz4", "zstd:bitshuffle:1", "zlib:noshuffle:1", "zfp:0.001"];
    let folder = Folder::new();
    write_stores(folder.path(), |path| Output::zarr(path), &codecs);
    let said = python.run(CHECK, ["zarr", folder.path().to_str().unwrap()]);
    assert_eq!(said.unwrap_or_else(|why| panic!("{why}")), "compared 192 arrays\n");
}

#[cfg(feature = "openpmd")]
#[test]
fn openpmd_api_reads_every_value_and_the_validator_agrees() {
    let modules = ["openpmd_api", "openpmd_validator"];
    let Some(python) = python::find("openpmd_api_reads_every_value", &modules) else { return };
    let folder = Folder::new();
    write_stores(folder.path(), |path| Output::openpmd(path), &["none", "zlib:1", "auto"]);
    let said = python.run(CHECK, ["openpmd", folder.path().to_str().unwrap()]);
    let said = said.unwrap_or_else(|why| panic!("{why}"));
    assert!(said.ends_with("compared 96 arrays\n"), "{said}");
}

#[test]
fn our_reader_finds_lossy_values_within_their_bound() {
    let folder = Folder::new();
    write_stores(
        folder.path(),
        |path| Output::zarr(path),
        &[&Codec::Zfp { bound: BOUND }.to_string()],
    );
    let read = Reader::open(folder.path().join("store 0")).unwrap().read_all::<f64>(2, "rough");
    let pairs = Vec::from_iter(read.unwrap().into_iter().zip(rough()));
    for &(read, written) in &pairs {
        let is_kept = read == written || read.is_nan() && written.is_nan();
        assert!(is_kept || (read - written).abs() <= BOUND, "{written} became {read}");
    }
    assert!(pairs.iter().any(|(read, written)| (read - written).abs() > 0.0), "nothing was lossy");
}
