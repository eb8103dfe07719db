//! Parcels, arrays and compressed frames.

use imbrex_codec::{Codec, Framing, Type, compress, decode, decompress, encode};
use imbrex_core::wire::{BULK, Parcel};
use imbrex_core::{Buf, Bytes};
use imbrex_fuzz::fuzz;
use imbrex_kit::npy;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Serialize, Deserialize)]
enum Part {
    Name(String),
    Cells(Buf<f64>),
    Table(BTreeMap<u64, Option<i32>>),
    Inner(Parcel),
}

#[test]
fn fuzz_parcels() {
    let parts = vec![
        Part::Name("Größe".into()),
        Part::Cells(Buf::zeroed(2)),
        Part::Cells(Buf::zeroed(BULK / 8)),
        Part::Table([(1, None), (u64::MAX, Some(-4))].into()),
        Part::Inner(Parcel::of(&Buf::<u8>::zeroed(BULK + 1)).unwrap()),
    ];
    let Parcel { body, bulk } = Parcel::of(&parts).unwrap();
    fuzz("parcel", &[&*body], 3000, |bytes, _| {
        let parcel = Parcel { body: Bytes::copy_of(bytes), bulk: bulk.clone() };
        parcel.open::<Vec<Part>>(0).map(|parts| Parcel::of(&parts).unwrap()).is_ok()
    });
}

/// A `.npy` file with this header, and 48 bytes of values.
fn npy_file(header: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header, &[0x3f; 48]].concat()
}

#[test]
fn fuzz_npy() {
    let headers = [
        "{'descr': '<f8', 'fortran_order': False, 'shape': (2, 3), }\n",
        "{'descr': '>i2', 'fortran_order': True, 'shape': (4L, 6L), }\n",
    ];
    let read = |path: &std::path::Path| {
        npy::read(path).inspect(|it| assert_eq!(it.data.len(), it.rows * it.cols)).is_ok()
    };
    fuzz("npy", &headers.map(|header| npy_file(header.as_bytes())), 500, |_, path| read(path));
    let file = tempfile::NamedTempFile::new().unwrap();
    fuzz("npy-header", &headers, 500, |header, _| {
        crate::overwrite(&file, &npy_file(header));
        read(file.path())
    });
}

fn ramp() -> Bytes {
    Bytes::copy_of(&Vec::from_iter((0..256).flat_map(|at| f64::from(at / 3).to_le_bytes())))
}

#[test]
fn fuzz_chunks() {
    let shape = [16, 16];
    for (framing, codecs) in [
        (Framing::Blosc, &["none", "lz4", "zstd:bitshuffle", "zlib:noshuffle"][..]),
        (Framing::Zfp, &["zfp:0.001", "zfp:1e-300"]),
        (Framing::Hdf5, &["zlib"]),
    ] {
        let sample = |codec: &&str| {
            let chunk = encode(codec.parse().unwrap(), framing, Type::F64, &shape, ramp()).unwrap();
            [&chunk.head[..], &chunk.body].concat()
        };
        let samples = Vec::from_iter(codecs.iter().map(sample));
        fuzz(&format!("{framing:?}-chunk"), &samples, 1000, |bytes, _| {
            decode(framing, Type::F64, &shape, bytes, &mut [0; 2048]).is_ok()
        });
    }
}

#[test]
fn deep_brackets_in_a_npy_header_are_refused_at_once() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for bracket in ["[", "{"] {
        let header = format!("{{'shape': (2, 3), 'descr': {}", bracket.repeat(200));
        crate::overwrite(&file, &npy_file(header.as_bytes()));
        let error = npy::read(file.path()).unwrap_err().to_string();
        assert!(error.contains("brackets within brackets"), "{error}");
    }
}

#[test]
fn a_frame_may_claim_only_what_it_could_hold() {
    let zeros = vec![0; 64 << 20];
    assert!(decompress(&compress(Codec::ZSTD, 1, &zeros, 1).unwrap(), 1).unwrap() == zeros);

    let honest = compress(Codec::LZ4, 8, &ramp(), 1).unwrap();
    let mut boastful = honest.clone();
    boastful[4..12].copy_from_slice([1u32 << 28, 1 << 23].map(u32::to_le_bytes).as_flattened());
    // The fuzzer bounds the memory of each case, and of each sample.
    fuzz("claim", &[honest], 20, |bytes, _| {
        decompress(&boastful, 1).is_err() && decompress(bytes, 1).is_ok()
    });
}

#[test]
fn fuzz_series_of_frames() {
    let frames = [Codec::None, Codec::LZ4, Codec::ZSTD].map(|it| compress(it, 8, &ramp(), 1));
    let frames = frames.map(Result::unwrap);
    fuzz("frames", &[frames.concat(), frames[1].clone()], 1000, |bytes, _| {
        decompress(bytes, 1).is_ok()
    });
}
