use super::{bytes, joined, lossless, noise};
use crate::blosc::compress_in_frames;
use crate::{Codec, Element, Framing, Type, compress, decode, decompress, encode};
use imbrex_core::Bytes;
use imbrex_kit::{bench::mix, fields};

fn round_trip(codec: Codec, framing: Framing, element: Type, raw: &Bytes) -> crate::Encoded {
    let shape = [raw.len() / element.size()];
    let encoded = encode(codec, framing, element, &shape, raw.clone()).unwrap();
    let mut back = vec![0xaa; raw.len()];
    decode(framing, element, &shape, &joined(&encoded), &mut back).unwrap();
    assert!(back == **raw, "{codec}, {framing:?}, {shape:?} of {element}");
    encoded
}

#[test]
fn lossless_chunks_come_back_exactly() {
    let sparse = bytes(&fields::sparse(1, 20_000, 1));
    let others = [
        (Codec::None, Framing::Plain),
        (Codec::None, Framing::Blosc),
        (Codec::ZLIB, Framing::Hdf5),
    ];
    for (codec, framing) in lossless().map(|codec| (codec, Framing::Blosc)).chain(others) {
        for element in [Type::U8, Type::I16, Type::F32, Type::F64] {
            for count in [0, 1, 7, 17, 129, 4099] {
                round_trip(codec, framing, element, &bytes(&sparse[..count * element.size()]));
            }
        }
        let encoded = round_trip(codec, framing, Type::F64, &sparse);
        assert_eq!(encoded.codec, codec);
        assert!(codec == Codec::None || encoded.len() < sparse.len() / 2, "{codec}");
    }
}

#[test]
fn a_chunk_that_would_grow_is_moved_not_copied() {
    let raw = noise(40_000);
    let others = [(Codec::None, Framing::Plain), (Codec::ZLIB, Framing::Hdf5)];
    for (codec, framing) in lossless().map(|codec| (codec, Framing::Blosc)).chain(others) {
        let encoded = round_trip(codec, framing, Type::F64, &raw);
        assert_eq!((encoded.codec, encoded.body.as_ptr()), (Codec::None, raw.as_ptr()));
    }
}

#[test]
fn bytes_come_back_across_frames_and_threads() {
    let data = [&bytes(&fields::sparse(640, 1024, 2))[..], &noise(70_001)[..]].concat();
    for (codec, size, threads) in [(Codec::Auto, 8, 2), (Codec::LZ4, 24, 0), (Codec::None, 999, 1)]
    {
        for frame in [50_000, 5 << 20] {
            let packed = compress_in_frames(codec, size, &data, threads, frame).unwrap();
            assert_eq!(packed.len() < data.len() / 2, codec != Codec::None);
            assert!(decompress(&packed, 2).unwrap() == data);
            assert!(decompress(&packed[..packed.len() - 1], 2).is_err());
        }
    }
    assert_eq!(decompress(&compress(Codec::ZSTD, 0, &[], 1).unwrap(), 1), Ok(vec![]));
    assert!(decompress(&[], 1).is_err());
    assert!(compress(Codec::Zfp { bound: 1.0 }, 8, &data, 1).unwrap_err().contains("loses data"));
}

#[test]
fn bytes_above_2_gib_come_back() {
    if !imbrex_kit::memory::has_room_for_test(5) {
        return;
    }
    let mut data = vec![0; (2 << 30) + 12_345];
    data.iter_mut().step_by(1 << 20).enumerate().for_each(|(at, byte)| *byte = at as u8 | 1);
    assert!(decompress(&compress(Codec::LZ4, 8, &data, 2).unwrap(), 2).unwrap() == data);
}

fn through_zfp<T: Element>(bound: f64, shape: &[usize], values: &[T]) -> (Vec<T>, usize) {
    let encoded =
        encode(Codec::Zfp { bound }, Framing::Zfp, T::TYPE, shape, bytes(values)).unwrap();
    // Neither buffer need be aligned.
    let (stream, mut back) = ([&[0], &encoded.body[..]].concat(), vec![0; 1 + size_of_val(values)]);
    decode(Framing::Zfp, T::TYPE, shape, &stream[1..], &mut back[1..]).unwrap();
    (back[1..].chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect(), encoded.len())
}

#[test]
fn zfp_keeps_its_bound_on_every_value() {
    let smooth = fields::smooth(21, 30, 3);
    let scaled =
        |scale: fn(usize) -> f64| smooth.iter().enumerate().map(|(at, x)| x * scale(at)).collect();
    let cases: [Vec<f64>; 5] = [
        smooth.clone(),
        scaled(|at| if at % 5 == 0 { 1e30 } else { 1.0 }),
        scaled(|_| 1e-310),
        scaled(|_| 1e-41),
        scaled(|at| if at % 2 == 0 { 5e307 } else { -5e307 }),
    ];
    for values in &cases {
        let narrow: Vec<f32> = values.iter().map(|&x| x as f32).collect();
        for shape in [&[630][..], &[21, 30], &[3, 7, 30]] {
            for bound in [1e300, 1e-3, 1e-12, 1e-44, 5e-324] {
                let near = |a: f64, b: f64| a == b || (a - b).abs() <= bound;
                let (back, _) = through_zfp(bound, shape, values);
                assert!(values.iter().zip(back).all(|(&a, b)| near(a, b)), "{bound}");
                let (back, _) = through_zfp(bound, shape, &narrow);
                assert!(narrow.iter().zip(back).all(|(&a, b)| near(a.into(), b.into())), "{bound}");
            }
        }
    }
    assert!(through_zfp(1e-3, &[21, 30], &smooth).1 < 630);
    // This axis is too long for the header of a stream with three.
    assert_eq!(through_zfp(0.1, &[1, 1, 65_537], &vec![1f32; 65_537]).0, vec![1.0; 65_537]);
}

#[test]
fn zfp_keeps_a_chunk_with_nan_or_infinity_exactly() {
    for odd in [f64::NAN, f64::from_bits(0xfff0_0000_0000_0123), f64::INFINITY, f64::NEG_INFINITY] {
        let mut values = fields::smooth(9, 9, 4);
        values[40] = odd;
        assert_eq!(bytes(&through_zfp(0.1, &[9, 9], &values).0), bytes(&values));
    }
}

#[test]
fn bad_requests_are_refused() {
    let zfp = |bound| Codec::Zfp { bound };
    for (codec, framing, element, len, fix) in [
        (zfp(0.1), Framing::Zfp, Type::I64, 8, "f32 and f64"),
        (zfp(f64::NAN), Framing::Zfp, Type::F64, 8, "positive"),
        (zfp(0.1), Framing::Blosc, Type::F64, 8, "use none, lz4"),
        (Codec::LZ4, Framing::Hdf5, Type::F64, 8, "none or zlib"),
        (Codec::Auto, Framing::Blosc, Type::F64, 8, "Chooser"),
        (Codec::None, Framing::Plain, Type::F64, 9, "shape [9]"),
        (Codec::None, Framing::Plain, Type::F64, usize::MAX, "not an array"),
    ] {
        let error = encode(codec, framing, element, &[len], noise(64)).unwrap_err();
        assert!(error.contains(fix), "{error}");
    }
}

#[test]
fn damaged_chunks_are_safe() {
    let raw = bytes(&fields::smooth(16, 64, 5));
    let others = [(Codec::ZLIB, Framing::Hdf5), (Codec::Zfp { bound: 1e-6 }, Framing::Zfp)];
    for (codec, framing) in lossless().map(|codec| (codec, Framing::Blosc)).chain(others) {
        let good = joined(&encode(codec, framing, Type::F64, &[16, 64], raw.clone()).unwrap());
        let mut into = vec![0; raw.len()];
        assert!(decode(framing, Type::F64, &[15, 64], &good, &mut into[512..]).is_err());
        let mut decode = |stored: &[u8]| decode(framing, Type::F64, &[16, 64], stored, &mut into);
        for len in [0, 5, 16, good.len() / 2, good.len() - 1] {
            assert!(decode(&good[..len]).is_err(), "{codec} cut to {len}");
        }
        let refused = (0..160).filter(|&round| {
            let (mut bad, random) = (good.clone(), mix(round as u64) as usize);
            bad[if round < 96 { round / 4 } else { (random >> 8) % good.len() }] ^=
                random as u8 | 1;
            decode(&bad).is_err()
        });
        assert!(refused.count() > 0);
    }
}
