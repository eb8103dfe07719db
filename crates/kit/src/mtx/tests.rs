use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const CLEAN: &str =
    "%%MatrixMarket matrix coordinate real general\n% note\n2 3 2\n1 3 -1.5e1\n2 1 4\n";

fn matrix(kind: &str, body: &str) -> Result<Matrix, String> {
    decode(format!("%%MatrixMarket matrix coordinate {kind}\n{body}").as_bytes())
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let entries = vec![(0, 2, -15.0), (1, 0, 4.0)];
    let expected = Matrix { rows: 2, cols: 3, entries, complex: false };
    let texts = [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        CLEAN.to_uppercase(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', " % why\n\n  # and\n\t"),
        CLEAN.replace(' ', "\t"),
        CLEAN.replace(' ', ", "),
        CLEAN.replace(' ', ";"),
        CLEAN.replace(' ', "\u{a0}").replace('-', "\u{2212}"),
        CLEAN.replace("e1", "D+01"),
        CLEAN.replace("2 1 4", "2.000e+00 1.0 +4."),
        CLEAN.replace("%%", "\n% title\n%"),
        format!("\u{feff}{CLEAN}\x1a"),
    ];
    for text in texts {
        let little: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<_> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.as_bytes(), &little, &big] {
            assert_eq!(decode(bytes).as_ref(), Ok(&expected), "{text:?}");
        }
    }
}

#[test]
fn types_and_symmetries_are_expanded() {
    let entries = |kind, body| matrix(kind, body).unwrap().entries;
    assert_eq!(entries("pattern general", "2 2 1\n1 2"), [(0, 1, 1.0)]);
    assert_eq!(entries("real general", "0 0 0"), []);
    assert_eq!(
        entries("integer symmetric", "3 3 3\n1 1 7\n2 1 3\n1 3 2"),
        [(0, 0, 7.0), (1, 0, 3.0), (0, 1, 3.0), (0, 2, 2.0), (2, 0, 2.0)]
    );
    assert_eq!(entries("real skew-symmetric", "2 2 1\n2 1 3"), [(1, 0, 3.0), (0, 1, -3.0)]);
    for kind in ["complex hermitian", "complex skew-symmetric"] {
        let complex = matrix(kind, "2 2 1\n2 1 3 -4").unwrap();
        assert!(complex.complex);
        assert_eq!(complex.entries, [(1, 0, 5.0), (0, 1, 5.0)]);
    }
}

#[test]
fn bad_files_name_the_line_and_the_cause() {
    let general = |body| matrix("real general", body);
    let cases = [
        (decode(b" \n"), "empty"),
        (decode(b"\x1f\x8b\x08"), "gunzip"),
        (decode(b"2 2 1\n1 1 1\n"), "line 1: not a Matrix Market file"),
        (decode(b"%%MatrixMarket matrix array real general\n"), "line 1: this is the dense"),
        (matrix("real", "1 1 0"), "line 1: the banner has nothing for its symmetry"),
        (general("2 2\n"), "line 2: expected the size"),
        (general("4294967296 1 0\n"), "line 2: 4294967296 × 1 is past the limit"),
        (general("2 2 999999999999999\n1 1 1\n"), "line 3: the file ends after 1 of"),
        (general("2 2 1\r\n1 1 1\r\n\r\n2 2 1"), "line 5: there are more entries"),
        (general("2 2 1\n0 1 1"), "line 3: row 0: Matrix Market counts from 1"),
        (general("2 2 1\n1 3 1"), "line 3: column `3` must be a whole number from 1 to 2"),
        (general("2 2 1\n1.5 1 1"), "line 3: row `1.5`"),
        (general("2 2 1\n1 1 NaN"), "line 3: the value `NaN` is not finite"),
        (matrix("complex general", "1 1 1\n1 1 1.7e308 1e308"), "line 3: the value's magnitude"),
        (general("2 2 1\n1 1 x"), "line 3: `x` is not a number"),
        (general("2 2 1\n1 1 2,5"), "line 3: found 4 fields"),
        (general("2 2 1\n1 1"), "line 3: found 2 fields"),
        (matrix("real symmetric", "2 3 0"), "line 2: 2 × 3 is not square"),
        (matrix("real symmetric", "2 2 2\n2 1 1\n1 2 1"), "line 4: both (1, 2) and (2, 1)"),
        (matrix("real skew-symmetric", "2 2 1\n1 1 1"), "line 3: a skew-symmetric"),
    ];
    for (result, cause) in cases {
        let message = result.unwrap_err();
        assert!(message.contains(cause), "{message:?} lacks {cause:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn damage_is_an_error_or_a_matrix_in_range(at in 0..CLEAN.len(), byte: u8) {
        let mut bytes = CLEAN.as_bytes().to_vec();
        bytes[at] = byte;
        if let Ok(Matrix { rows, cols, entries, .. }) = decode(&bytes) {
            prop_assert!(entries.iter().all(|&(i, j, _)| (i as usize) < rows && (j as usize) < cols));
        }
    }
}
