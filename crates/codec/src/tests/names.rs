use crate::{Codec, Compressor, Shuffle};

#[test]
fn names_parse_and_print() {
    for name in
        ["auto", "none", "lz4", "zstd:bitshuffle", "zlib:noshuffle:9", "lz4:5", "zfp:2.5e-7"]
    {
        assert_eq!(name.parse::<Codec>().unwrap().to_string(), name);
    }
    let expected = Codec::Blosc { compressor: Compressor::Zstd, shuffle: Shuffle::Bit, level: 3 };
    assert_eq!(" ZSTD:BitShuffle:3 ".parse(), Ok(expected));
    assert_eq!("lz4:shuffle:1".parse(), Ok(Codec::LZ4));
}

#[test]
fn bad_names_are_refused_with_the_fix() {
    let cases: [(&[&str], &str); 4] = [
        (&["", "gzip", "lz4:", "lz4:3:shuffle", "none:1", "zfp:1:2"], "use auto, none"),
        (&["lz4:0", "zstd:10", "zlib:-1", "lz4:300", "lz4:1.5"], "from 1 to 9"),
        (&["zfp:0", "zfp:-1e-3", "zfp:nan", "zfp:inf", "zfp:1e-999", "zfp:x"], "positive, finite"),
        (&["zfp"], "needs a bound"),
    ];
    for (names, fix) in cases {
        for name in names {
            let error = name.parse::<Codec>().unwrap_err().to_string();
            assert!(error.contains(fix), "{name}: {error}");
        }
    }
}
