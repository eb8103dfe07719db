//! Checkpoints and output. Their checksums are made right again, so that damage gets past them.

use crate::overwrite;
use imbrex_checkpoint::{Folder, Manifest, Packing, Receipt};
use imbrex_codec::Codec;
use imbrex_core::Bytes;
use imbrex_core::wire::Parcel;
use imbrex_fuzz::fuzz;
use imbrex_store::Reader;
use std::fs;
use std::path::Path;
use tempfile::TempDir;
use twox_hash::XxHash3_64;

fn number(bytes: &[u8], at: usize, len: usize) -> Option<usize> {
    let bytes = bytes.get(at..at.checked_add(len)?)?;
    Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}

/// Corrects the seals of a checkpoint's file, as far as its lengths lead to them.
fn seal(file: &mut [u8]) -> Option<u64> {
    fn put(file: &mut [u8], at: usize) -> Option<usize> {
        let (before, rest) = file.split_at_mut_checked(at)?;
        *rest.first_chunk_mut()? = XxHash3_64::oneshot(before).to_le_bytes();
        Some(at + 8)
    }
    put(file, 16)?;
    let table = put(file, 40)?;
    let mut at = put(file, number(file, 32, 8)?.checked_add(table)?)?;
    while number(file, 12, 4)? == 2 && at + 8 < file.len() {
        at = put(file, at + 8 + number(file, at + 4, 4)?)?;
    }
    put(file, file.len() - 8)?;
    file.last_chunk().copied().map(u64::from_le_bytes)
}

#[test]
fn fuzz_checkpoints() {
    let dir = tempfile::tempdir().unwrap();
    let record = |len| Parcel {
        body: Bytes::copy_of(b"body"),
        bulk: vec![Bytes::copy_of(&b"12345678".repeat(len))],
    };
    let (mut manifests, mut parts) = (Vec::new(), Vec::new());
    for codec in [Codec::None, Codec::LZ4] {
        let folder = Folder::at(dir.path()).packing(Packing::new(codec).unwrap());
        folder.prepare().unwrap();
        let step = folder.begin().unwrap();
        let receipt = folder.write_part(step, 0, vec![record(20), record(1)]).unwrap();
        let head = record(1);
        let manifest = Manifest { problem: "heat".into(), step, parts: vec![receipt], head };
        folder.commit(step, &manifest, 9).unwrap();
        let read = |name| fs::read(folder.name(step).join(name)).unwrap();
        manifests.push(read("manifest"));
        parts.push(read("part-00000"));
    }
    let folder = Folder::at(dir.path());
    let write = |name, bytes: &[u8]| {
        let mut bytes = bytes.to_vec();
        let checksum = seal(&mut bytes).unwrap_or_default();
        overwrite(folder.name(1).join(name), &bytes);
        Receipt { bytes: bytes.len() as u64, checksum }
    };
    fuzz("manifest", &manifests, 1000, |bytes, _| {
        write("manifest", bytes);
        folder.read_manifest(1).is_ok()
    });
    fuzz("part", &parts, 1000, |bytes, _| {
        folder.read_part(1, 0, write("part-00000", bytes)).is_ok()
    });
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

fn output() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/output-1");
    copy(fixture.as_ref(), dir.path());
    dir
}

/// Reads the corner of `E/y`, which has one shard of two chunks and may lack any.
fn reads(dir: &TempDir) -> bool {
    Reader::open(dir).and_then(|reader| reader.read::<f32>(10, "E/y", &[0..5, 0..8])).is_ok()
}

#[test]
fn fuzz_zarr_metadata() {
    for (name, file) in [("root", ""), ("step", "10/"), ("array", "10/E/y/")] {
        let dir = output();
        let path = dir.path().join(format!("{file}zarr.json"));
        fuzz(&format!("zarr-{name}"), &[fs::read(&path).unwrap()], 200, |bytes, _| {
            overwrite(&path, bytes);
            reads(&dir)
        });
    }
}

/// The geometry is under a checksum, so it is mutated in the form that the checksum covers.
#[test]
fn fuzz_zarr_geometry() {
    use serde_json::{Value, json};
    let dir = output();
    let path = dir.path().join("10/E/y/zarr.json");
    let mut array: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    fuzz("zarr-geometry", &["[[5,8],[2,8],[2,1],[[0,0]]]"], 300, |bytes, _| {
        type Axes = Vec<u64>;
        let read = serde_json::from_slice::<(Axes, Axes, Axes, Vec<Axes>)>(bytes);
        let Ok((shape, chunk, chunks, shards)) = read else { return false };
        let shard = Vec::from_iter(chunk.iter().zip(&chunks).map(|(a, b)| a.wrapping_mul(*b)));
        let (framing, fill) = ([false, true, false], f32::NAN.to_le_bytes());
        let all = json!(["float32", shape, chunk, chunks, framing, fill, shards]).to_string();
        array["shape"] = json!(shape);
        array["chunk_grid"]["configuration"]["chunk_shape"] = json!(shard);
        array["codecs"][0]["configuration"]["chunk_shape"] = json!(chunk);
        array["attributes"]["imbrex"] =
            json!({ "layout": 1, "checksum": crc32c::crc32c(all.as_bytes()), "shards": shards });
        overwrite(&path, array.to_string().as_bytes());
        reads(&dir)
    });
}

/// Corrects the checksum of a shard's index of two chunks, and of each chunk that it leads to.
fn sum(shard: &mut [u8]) -> Option<()> {
    fn put(shard: &mut [u8], at: usize, len: usize) -> Option<()> {
        let (bytes, crc) = shard.get_mut(at..at.checked_add(len)?)?.split_last_chunk_mut()?;
        *crc = crc32c::crc32c(bytes).to_le_bytes();
        Some(())
    }
    let index = shard.len().checked_sub(36)?;
    for entry in [index, index + 16] {
        _ = put(shard, number(shard, entry, 8)?, number(shard, entry + 8, 8)?);
    }
    put(shard, index, 36)
}

#[test]
fn fuzz_zarr_shards() {
    let dir = output();
    let path = dir.path().join("10/E/y/c.0.0");
    fuzz("zarr-shard", &[fs::read(&path).unwrap()], 300, |bytes, _| {
        let mut bytes = bytes.to_vec();
        _ = sum(&mut bytes);
        overwrite(&path, &bytes);
        reads(&dir)
    });
}
