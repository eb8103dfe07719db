use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn file(version: u8, descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let text = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}  \n");
    let len = (text.len() as u32).to_le_bytes();
    let len = if version == 1 { &len[..2] } else { &len[..] };
    [b"\x93NUMPY", &[version, 0][..], len, text.as_bytes(), data].concat()
}

fn plain(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    file(1, descr, false, shape, data)
}

#[test]
fn every_type_reads_in_both_byte_orders() {
    let cases: [(&str, u128, f64); 17] = [
        ("f2", 0xc100, -2.5),
        ("f4", 0xc020_0000, -2.5),
        ("f8", 0xc004 << 48, -2.5),
        ("f16", 0xdead_c000_a000_0000_0000_0000, -2.5),
        ("f16", 0x3fff_8000_0000_0000_0400, 1.0),
        ("f16", 0x3fff_8000_0000_0000_0401, 1.0 + f64::EPSILON),
        ("f16", 0x3bcd_8000_0000_0000_0000, 5e-324),
        ("f16", 0x7ffe_8000_0000_0000_0000, f64::INFINITY),
        ("i1", 0xfe, -2.0),
        ("i2", 0xfffe, -2.0),
        ("i4", 0xffff_fffe, -2.0),
        ("i8", 0xffff_ffff_ffff_fffe, -2.0),
        ("u1", 0xfe, 254.0),
        ("u2", 0xfffe, 65534.0),
        ("u4", 0xffff_fffe, 4294967294.0),
        ("u8", 1 << 63, 9223372036854775808.0),
        ("b1", 1, 1.0),
    ];
    for (name, bits, value) in cases {
        let mut cell = bits.to_le_bytes()[..name[1..].parse().unwrap()].to_vec();
        for order in ['<', '>'] {
            let bytes = plain(&format!("'{order}{name}'"), "(1, 1)", &cell);
            assert_eq!(decode(&bytes[..]).unwrap().data, [value], "{order}{name}");
            cell.reverse();
        }
    }
}

#[test]
fn every_version_and_order_gives_rows() {
    let expected = Field { rows: 2, cols: 3, data: vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0] };
    for version in 1..=3 {
        let c = file(version, "'|u1'", false, "(2, 3)", &[1, 2, 3, 4, 5, 6]);
        let fortran = file(version, "'|u1'", true, "(2L, 3L)", &[1, 4, 2, 5, 3, 6]);
        assert_eq!(decode(&c[..]).unwrap(), expected);
        assert_eq!(decode(&fortran[..]).unwrap(), expected);
    }
}

#[test]
fn bad_files_name_their_cause() {
    let cases = [
        (vec![], "empty"),
        (b"1.0, 2.0\n3.0, 4.0\n".to_vec(), "this is text"),
        (b"PK\x03\x04 and more".to_vec(), ".npz"),
        (b"\x1f\x8b\x08\0".to_vec(), "gunzip"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".to_vec(), "the limit is"),
        (file(4, "'<f8'", false, "(1, 1)", &[0; 8]), "version 4"),
        (plain("'<f8'", "(2, 2)", &[0; 31]), "need 32 bytes, and it holds 31"),
        (plain("'<f8'", "(2, 2)", &[0; 33]), "more data follows"),
        (plain("'<f8'", "(100000000, 100000000)", &[0; 8]), "cut short"),
        (plain("'<f8'", "(99999999999, 99999999999)", &[]), "no array has the shape"),
        (plain("'<f8'", "(1,)", &[0; 8]), "1D array"),
        (plain("'<f8'", "()", &[0; 8]), "0D array"),
        (plain("'<f8'", "(1, 1, 1)", &[0; 8]), "3D array"),
        (plain("'<c16'", "(1, 1)", &[0; 16]), "complex"),
        (plain("'|O'", "(1, 1)", &[]), "Python objects"),
        (plain("'<M8[s]'", "(1, 1)", &[0; 8]), "times"),
        (plain("[('x', '<f8')]", "(1, 1)", &[0; 8]), "structured"),
        (plain("'<f16'", "(1, 1)", &(0x3fff_u128 << 112).to_le_bytes()), "long doubles"),
    ];
    for (bytes, cause) in cases {
        let message = decode(&bytes[..]).unwrap_err();
        assert!(message.contains(cause), "{message:?} lacks {cause:?}");
    }
}

#[test]
fn a_saved_field_replaces_the_old_file_and_reads_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("u.npy");
    let entries = || fs::read_dir(folder.path()).unwrap().count();
    check_writable(&path).unwrap();
    assert_eq!(entries(), 0);

    let field = crate::jacobi::grid(200);
    write(&path, &crate::jacobi::grid(1)).unwrap();
    write(&path, &field).unwrap();
    check_writable(&path).unwrap();
    assert!(write(&path, &Field { rows: 2, cols: 2, data: vec![] }).is_err());
    assert_eq!(read(&path).unwrap(), field);
    assert_eq!(entries(), 1);
}

#[test]
fn bad_paths_name_their_cause() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |name| check_writable(folder.path().join(name)).unwrap_err().to_string();
    assert!(refusal("missing/u.npy").contains("create the folder"));
    assert!(refusal("missing/").contains("is a folder"));
    assert!(refusal(".").contains("is a folder"));
    assert!(read(folder.path().join("u.npy")).unwrap_err().to_string().contains("u.npy: no such"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn damage_is_an_error_or_a_whole_field(at in 0..100_usize, byte: u8) {
        let mut bytes = plain("'<f8'", "(2, 3)", &[7; 48]);
        prop_assert!(decode(&bytes[..at]).is_err());
        bytes[at] = byte;
        if let Ok(field) = decode(&bytes[..]) {
            prop_assert_eq!(field.data.len(), field.rows * field.cols);
        }
    }
}
