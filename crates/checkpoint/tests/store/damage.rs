//! Files that have changed since they were written.

use super::*;
use twox_hash::XxHash3_64;

/// Overwrites bytes of a file, and mends its seals.
pub(crate) fn forge(path: &Path, at: usize, new: &[u8]) {
    let mut bytes = fs::read(path).unwrap();
    let table = u64::from_le_bytes(bytes[32..40].try_into().unwrap()) as usize;
    bytes[at..at + new.len()].copy_from_slice(new);
    for seal in [16, 40, 48 + table, bytes.len() - 8] {
        let hash = XxHash3_64::oneshot(&bytes[..seal]);
        bytes[seal..seal + 8].copy_from_slice(&hash.to_le_bytes());
    }
    fs::write(path, bytes).unwrap();
}

#[test]
fn every_truncation_and_every_flipped_bit_is_damage() {
    use std::io::{Seek, Write};
    let (_dir, folder) = folder();
    save(&folder, 1);
    for name in ["manifest", "part-00001"] {
        let path = folder.name(1).join(name);
        let whole = fs::read(&path).unwrap();
        // Written in place, because some file systems flush a file that is truncated and closed.
        let mut file = fs::File::options().write(true).open(&path).unwrap();
        let mut load_with = |bytes: &[u8]| {
            file.rewind().unwrap();
            file.write_all(bytes).unwrap();
            file.set_len(bytes.len() as u64).unwrap();
            load(&folder, 1)
        };
        for len in 0..whole.len() {
            assert_fault(load_with(&whole[..len]), true, &format!("{name} is truncated"));
        }
        for bit in 0..whole.len() * 8 {
            let mut bytes = whole.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert_fault(load_with(&bytes), true, &format!("{name} is damaged"));
        }
        assert_fault(load_with(&[&whole[..], b"\n"].concat()), true, "is too long");
        load_with(&whole).unwrap();
    }
}

#[test]
fn a_huge_length_is_damage_even_under_a_good_checksum() {
    let (_dir, folder) = folder();
    save(&folder, 1);
    // The two sizes and the six words of the table; and the manifest's count of parts.
    let words = [24, 32, 48, 56, 64, 72, 80, 88].map(|at| ("part-00000", at));
    for (name, at) in words.into_iter().chain([("manifest", 112)]) {
        let path = folder.name(1).join(name);
        let whole = fs::read(&path).unwrap();
        for huge in [1 << 50, u64::MAX] {
            forge(&path, at, &huge.to_le_bytes());
            assert_fault(load(&folder, 1), true, name);
            fs::write(&path, &whole).unwrap();
        }
    }
}

#[test]
fn a_newer_version_is_not_damage() {
    let (_dir, folder) = folder();
    forge(&folder.name(save(&folder, 1)).join("manifest"), 12, &3u32.to_le_bytes());
    assert_fault(load(&folder, 1), false, "manifest has format version 3");
}

#[test]
fn a_swapped_file_is_caught() {
    for (from, name, to, words) in [
        (1, "part-00001", "part-00001", "part-00001 is from another checkpoint"),
        (2, "part-00000", "part-00001", "part-00001 is the wrong file"),
        (2, "part-00000", "manifest", "manifest is the wrong file"),
    ] {
        let (_dir, folder) = folder();
        save(&folder, 2);
        save(&folder, 2);
        fs::copy(folder.name(from).join(name), folder.name(2).join(to)).unwrap();
        assert_fault(load(&folder, 2), true, words);
        load(&folder, 1).unwrap();
    }
}

#[test]
fn a_checkpoint_that_lost_its_files_is_still_listed() {
    let (_dir, folder) = folder();
    save(&folder, 1);
    for name in ["part-00001", "part-00000", "manifest"] {
        fs::remove_file(folder.name(1).join(name)).unwrap();
        assert_eq!(folder.list().unwrap(), [1]);
        assert_fault(load(&folder, 1), true, &format!("{name} is missing"));
    }
    fs::create_dir(folder.name(1).join("manifest")).unwrap();
    assert_fault(load(&folder, 1), true, "not a plain file");
}
