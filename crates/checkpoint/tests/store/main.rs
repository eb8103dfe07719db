//! The checkpoint folder, through its public interface.

#[cfg_attr(not(feature = "codec"), path = "no_codec.rs")]
mod compression;
mod damage;
mod kills;
mod pruning;
mod usage;

use imbrex_checkpoint::{Fault, Folder, Manifest};
use imbrex_core::Bytes;
use imbrex_core::wire::Parcel;
use std::fs;
use std::path::Path;
use tempfile::TempDir;

const MARKER: &str = ".imbrex-checkpoint";

fn folder() -> (TempDir, Folder) {
    let dir = tempfile::tempdir().unwrap();
    let folder = Folder::at(dir.path().join("runs/a"));
    folder.prepare().unwrap();
    (dir, folder)
}

/// Two records whose bytes, but not whose sizes, depend on `step` and `part`.
fn records(step: u64, part: u32) -> Vec<Parcel> {
    let body = Bytes::copy_of(&step.to_le_bytes());
    let bulk = vec![Bytes::copy_of(&[part as u8; 9]), Bytes::copy_of(&[0; 16])];
    vec![Parcel { body, bulk }, Parcel::default()]
}

/// Writes a draft of two parts, whose step is its number.
fn draft(folder: &Folder) -> Manifest {
    let step = folder.begin().unwrap();
    let parts = (0..2).map(|part| folder.write_part(step, part, records(step, part)).unwrap());
    let head = records(step, 9).swap_remove(0);
    Manifest { problem: "heat 8×8".into(), step, parts: parts.collect(), head }
}

fn save(folder: &Folder, keep: usize) -> u64 {
    let manifest = draft(folder);
    folder.commit(manifest.step, &manifest, keep).unwrap();
    manifest.step
}

/// Reads all of a checkpoint that `save` wrote, and checks what it holds.
fn load(folder: &Folder, number: u64) -> Result<(), Fault> {
    let manifest = folder.read_manifest(number)?;
    assert_eq!((manifest.step, manifest.parts.len()), (number, 2));
    for (part, receipt) in (0..).zip(manifest.parts) {
        assert_eq!(folder.read_part(number, part, receipt)?, records(number, part));
    }
    Ok(())
}

/// A folder that holds a copy of a checkpoint in version 2, which zstd compressed.
fn compressed_sample() -> (TempDir, Folder) {
    let (dir, folder) = folder();
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoint-2");
    fs::create_dir(folder.name(1)).unwrap();
    for name in names(&sample) {
        fs::copy(sample.join(&name), folder.name(1).join(name)).unwrap();
    }
    (dir, folder)
}

fn names(dir: &Path) -> Vec<String> {
    let name = |entry: fs::DirEntry| entry.file_name().into_string().unwrap();
    let mut names: Vec<_> = fs::read_dir(dir).unwrap().flatten().map(name).collect();
    names.sort();
    names
}

#[track_caller]
fn assert_fault<T: std::fmt::Debug>(result: Result<T, Fault>, damage: bool, words: &str) {
    let fault = result.unwrap_err();
    assert!(fault.to_string().contains(words), "{fault}");
    assert_eq!(fault.is_damage(), damage, "{fault}");
}
