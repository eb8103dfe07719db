//! Damage is an error that names the file.

use super::*;
use serde_json::{Value, json};
use std::fs;

fn sample() -> (tempfile::TempDir, Reader, Vec<u32>) {
    let dir = tempfile::tempdir().unwrap();
    Job::run(dir.path(), &[1]);
    let reader = Reader::open(&dir).unwrap();
    (dir, reader, places([0..4, 0..6]).iter().map(|cell| label(cell)).collect())
}

#[test]
fn any_change_to_a_shard_is_found_and_the_rest_still_reads() {
    let (dir, reader, values) = sample();
    let path = dir.path().join("1/u/c.1.0");
    let good = fs::read(&path).unwrap();
    let check = |bytes: &[u8], words: &str| {
        fs::write(&path, bytes).unwrap();
        fails(reader.read_all::<u32>(1, "u"), &format!("c.1.0 is damaged{words}"));
    };
    for at in 0..good.len() {
        let mut flipped = good.clone();
        flipped[at] ^= 1 << (at % 8);
        check(&flipped, "");
        check(&good[..at], "");
    }
    // Indices that pass their checksum. The last points at an empty chunk that passes its own.
    let (chunks, index) = good.split_at(good.len() - 36);
    for entry in [[0, 1 << 60], [u64::MAX - 1, 28], [0, 3], [u64::MAX; 2], [56, 4]] {
        let index = [bytemuck::bytes_of(&entry), &index[16..32]].concat();
        let crc = crc32c::crc32c(&index).to_le_bytes();
        check(&[chunks, &[0; 4], &index, &crc].concat(), ": its chunk 0");
    }
    assert_eq!(reader.read::<u32>(1, "u", &[2..3, 3..6]).unwrap(), values[15..18]);
    fs::remove_file(&path).unwrap();
    fails(reader.read_all::<u32>(1, "u"), "c.1.0 is missing");
    assert_eq!(reader.read::<u32>(1, "u", &[0..2, 0..6]).unwrap(), values[..12]);
}

#[test]
fn changed_metadata_is_refused() {
    let (dir, reader, _) = sample();
    let path = dir.path().join("1/u/zarr.json");
    let good = json::read(&path).unwrap();
    for (place, value, words) in [
        ("/shape/1", json!(5), "have been changed"),
        ("/data_type", json!("float32"), "have been changed"),
        ("/shape", json!([u64::MAX, 0]), "2^62"),
        ("/shape", json!([]), "axes"),
        ("/shape/0", json!(-1), "is damaged"),
        ("/fill_value", json!(1u64 << 32), "fill value is not"),
        ("/chunk_grid/configuration/chunk_shape", json!([2, 7]), "whole chunks"),
        ("/chunk_grid/configuration/chunk_shape", json!([1u64 << 60, 6]), "whole chunks"),
        ("/codecs/0/configuration/chunk_shape", json!([0, 3]), "1 GiB"),
        ("/codecs/0/configuration/chunk_shape", json!([1 << 30, 3]), "1 GiB"),
        ("/codecs/0/configuration/codecs/0/configuration/endian", json!("big"), "little-endian"),
        ("/codecs/0/configuration/codecs/1/name", json!("gzip"), "\"gzip\""),
        ("/codecs/0/configuration/index_location", json!("start"), "not at the end"),
        ("/codecs", json!([]), "does not read"),
        ("/data_type", json!("complex64"), "complex64"),
        ("/chunk_key_encoding/name", json!("v2"), "chunk keys"),
        ("/attributes/imbrex/layout", json!(2), "layout version 2"),
        ("/attributes", json!({}), "not written by imbrex"),
    ] {
        let mut changed = good.clone();
        *changed.pointer_mut(place).unwrap() = value;
        fs::write(&path, changed.to_string()).unwrap();
        fails(reader.read_all::<u32>(1, "u"), words);
        fails(reader.shape(1, "u"), "u/zarr.json");
    }
    let mut changed = good;
    (changed["data_type"], changed["fill_value"]) = (json!("float32"), json!("0x€1"));
    for text in [changed.to_string(), String::new(), "[".repeat(9999)] {
        fs::write(&path, text).unwrap();
        fails(reader.shape(1, "u"), "u/zarr.json is damaged");
    }
}

#[test]
fn steps_and_roots_are_checked_too() {
    let (dir, reader, _) = sample();
    let set = |file: &str, key: &str, value: Value| {
        let mut all = json::read(&dir.path().join(file)).unwrap();
        all["attributes"]["imbrex"][key] = value;
        fs::write(dir.path().join(file), all.to_string()).unwrap();
    };
    set("1/zarr.json", "datasets", json!(["../1/u"]));
    fails(reader.shape(1, "../1/u"), "1/zarr.json is damaged");
    set("zarr.json", "layout", json!(7));
    fails(Reader::open(&dir), "layout version 7");
    fails(Job::start(dir.path(), Existing::Replace), "layout version 7");
}

#[test]
fn metadata_that_an_editor_saved_again_reads() {
    let (dir, _, values) = sample();
    for file in ["zarr.json", "1/zarr.json", "1/u/zarr.json"] {
        let path = dir.path().join(file);
        let text = fs::read_to_string(&path).unwrap().replace('\n', "\r\n").replace("  ", "\t");
        fs::write(path, format!("\u{feff}{text}")).unwrap();
    }
    assert_eq!(Reader::open(&dir).unwrap().read_all::<u32>(1, "u").unwrap(), values);
}
