//! Checkpoints that are written with a codec.

// A dependency on the kit would have it built again whenever this crate is tested alone.
#[allow(unreachable_pub)]
#[path = "../../../kit/src/memory/limits.rs"]
mod limits;

use super::*;
use imbrex_checkpoint::{Codec, Packing, Receipt};
use twox_hash::XxHash3_64;

const MIB: usize = 1 << 20;

fn with(codec: Codec) -> (TempDir, Folder) {
    let (dir, folder) = folder();
    (dir, folder.packing(Packing::new(codec).unwrap()))
}

/// Commits one part, and checks that a folder that was told nothing reads it back.
fn round_trip(folder: &Folder, records: &[Parcel]) -> Receipt {
    let step = folder.begin().unwrap();
    let receipt = folder.write_part(step, 0, records.to_vec()).unwrap();
    let head = Parcel::default();
    let manifest = Manifest { problem: "any".into(), step, parts: vec![receipt], head };
    folder.commit(step, &manifest, 1).unwrap();
    let reader = Folder::at(folder.path());
    assert_eq!(reader.read_manifest(step).unwrap(), manifest);
    assert!(reader.read_part(step, 0, receipt).unwrap() == records);
    receipt
}

fn words(bytes: usize, word: impl Fn(u64) -> u64) -> Bytes {
    let mut buffer = Bytes::scratch(bytes);
    for (at, place) in (0..).zip(buffer.make_mut().chunks_mut(8)) {
        place.copy_from_slice(&word(at).to_le_bytes()[..place.len()]);
    }
    buffer
}

fn noise(bytes: usize) -> Bytes {
    words(bytes, |at| XxHash3_64::oneshot(&at.to_le_bytes()))
}

/// What the sample of version 2 holds.
fn sample() -> [Parcel; 2] {
    [Parcel { body: noise(21), bulk: vec![words(MIB + 99, |at| at % 7)] }, Parcel::default()]
}

fn version(path: &Path) -> u8 {
    fs::read(path).unwrap()[12]
}

#[test]
fn buffers_around_the_size_of_a_piece_shrink_and_come_back() {
    let ramp = |bytes| words(bytes, |at| (at as f64).to_bits());
    let mut records = vec![
        Parcel { body: ramp(3), bulk: [MIB, 0, MIB - 1, MIB + 1, 20_001].map(ramp).into() },
        Parcel::default(),
    ];
    records.extend((0..3000).map(|len| Parcel { body: ramp(len % 700), bulk: Vec::new() }));
    let size = records.iter().map(Parcel::size).sum::<usize>() as u64;
    for codec in [Codec::LZ4, Codec::ZSTD, Codec::ZLIB] {
        let (_dir, folder) = with(codec);
        assert!(round_trip(&folder, &records).bytes < size / 3, "{codec}");
        assert_eq!(["manifest", "part-00000"].map(|it| version(&folder.name(1).join(it))), [2, 2]);
        round_trip(&folder, &[]);
    }
}

#[test]
fn noise_hardly_grows_and_auto_keeps_every_bit() {
    let body = noise(MIB + 5);
    let (_dir, folder) = with(Codec::LZ4);
    let receipt = round_trip(&folder, &[Parcel { body: body.clone(), bulk: Vec::new() }]);
    assert!(receipt.bytes < MIB as u64 + 200);
    // Enough for the disk to be measured, and then data of another sort.
    let mut bulk = vec![noise(MIB); 28];
    bulk.push(words(2 * MIB, |at| at / 100));
    let (_dir, folder) = with(Codec::Auto);
    round_trip(&folder, &[Parcel { body, bulk }]);
}

#[test]
fn a_buffer_above_2_gib_comes_back() {
    if !limits::has_room_for_test(5) {
        return;
    }
    let mut body = Bytes::scratch((2 << 30) + 13);
    (0..).zip(body.make_mut().chunks_mut(MIB - 8)).for_each(|(at, run)| run.fill((at % 251) as u8));
    let (_dir, folder) = with(Codec::LZ4);
    round_trip(&folder, &[Parcel { body, bulk: Vec::new() }]);
}

#[test]
fn no_codec_is_version_1_and_a_lossy_one_is_refused() {
    let (none, plain) = (with(Codec::None), folder());
    for name in ["manifest", "part-00001"] {
        let paths = [&none.1, &plain.1].map(|folder| folder.name(save(folder, 1)).join(name));
        assert_eq!(fs::read(&paths[0]).unwrap(), fs::read(&paths[1]).unwrap());
        assert_eq!(version(&paths[0]), 1);
    }
    assert!(Packing::new(Codec::Zfp { bound: 1e-3 }).unwrap_err().contains("is lossy"));
}

#[test]
fn the_sample_of_version_2_is_read_and_pruned_like_any_other() {
    let (_dir, folder) = compressed_sample();
    assert_eq!(version(&folder.name(1).join("part-00000")), 2);
    let manifest = folder.read_manifest(1).unwrap();
    assert_eq!((&*manifest.problem, manifest.step, manifest.parts.len()), ("any", 1, 1));
    assert_eq!(folder.read_part(1, 0, manifest.parts[0]).unwrap(), sample());
    save(&folder, 1);
    assert_eq!(names(folder.path()), ["checkpoint-000002"]);
}

#[test]
fn every_truncation_and_every_flipped_bit_is_damage() {
    use std::io::{Seek, Write};
    let (_dir, folder) = with(Codec::ZSTD);
    let records = [Parcel { body: words(999, |at| at), bulk: Vec::new() }];
    let receipt = round_trip(&folder, &records);
    let path = folder.name(1).join("part-00000");
    let whole = fs::read(&path).unwrap();
    assert!(whole.len() < 999);
    let mut file = fs::File::options().write(true).open(&path).unwrap();
    let mut read_with = |bytes: &[u8]| {
        file.rewind().unwrap();
        file.write_all(bytes).unwrap();
        file.set_len(bytes.len() as u64).unwrap();
        folder.read_part(1, 0, receipt)
    };
    for len in 0..whole.len() {
        assert_fault(read_with(&whole[..len]), true, "is truncated");
    }
    for bit in 0..whole.len() * 8 {
        let mut bytes = whole.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        // The frame lies between the piece's lengths and the last two seals.
        let in_frame = (80..whole.len() - 16).contains(&(bit / 8));
        assert_fault(read_with(&bytes), true, if in_frame { "checksum" } else { "part-00000 is" });
    }
    assert_fault(read_with(&[&whole[..], b"\n"].concat()), true, "is too long");
    assert_eq!(read_with(&whole).unwrap(), records);
}

#[test]
fn absurd_sizes_are_damage_even_under_good_checksums() {
    let (_dir, folder) = with(Codec::ZSTD);
    let receipt = round_trip(&folder, &[Parcel { body: words(999, |at| at), bulk: Vec::new() }]);
    let path = folder.name(1).join("part-00000");
    let whole = fs::read(&path).unwrap();
    let claim =
        |len: u64| vec![(24, (80 + len).to_le_bytes().into()), (56, len.to_le_bytes().into())];
    let half = |at, len: u32| vec![(at, len.to_le_bytes().to_vec())];
    for (changes, words) in [
        (claim(1 << 50), "cannot hold"),
        (claim(u64::MAX - 80), "cannot hold"),
        (claim(998), "do not add up"),
        (half(72, u32::MAX), "a piece claims"),
        (half(72, 0), "a piece claims"),
        (half(76, u32::MAX), "a piece claims"),
        // The size that the blosc frame gives for itself.
        (half(84, 1 << 30), "does not decompress"),
    ] {
        let mut bytes = whole.clone();
        for (at, new) in changes {
            bytes[at..at + new.len()].copy_from_slice(&new);
        }
        for seal in [16, 40, 64, bytes.len() - 16, bytes.len() - 8] {
            let hash = XxHash3_64::oneshot(&bytes[..seal]);
            bytes[seal..seal + 8].copy_from_slice(&hash.to_le_bytes());
        }
        fs::write(&path, bytes).unwrap();
        assert_fault(folder.read_part(1, 0, receipt), true, words);
    }
}

#[test]
#[ignore = "makes the sample of a new version"]
fn write_a_sample() {
    let (dir, folder) = with(Codec::ZSTD);
    round_trip(&folder, &sample());
    println!("the sample is {}", folder.name(1).display());
    _ = dir.keep();
}
