//! Plan files and demand files.

use super::{Random, auto, demand, topology};
use crate::{Plan, Result, read_demands};

/// A plan for `torus:4x4`, as version 1 saves it.
const VERSION_1: &str = include_str!("../../tests/fixtures/plan-v1.json");
const BARE: &str = r#"{"version": 1, "flows": [{"source": 0, "destination": 5,
    "paths": [{"nodes": [0, 1, 5], "bytes": 64}, {"nodes": [0, 4, 5], "bytes": 16.0}]}]}"#;

fn with_file<T>(text: &str, read: impl FnOnce(&std::path::Path) -> T) -> T {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    read(file.path())
}

fn load(text: &str, spec: &str) -> Result<Plan> {
    with_file(text, |path| Plan::load(path, &topology(spec)))
}

#[test]
fn a_saved_plan_loads_the_same_and_replaces_the_last() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plan.json");
    let mut random = Random(4);
    for topology in random.topologies() {
        let plan = auto(&topology, &random.demands(topology.hosts(), 6, 1 << 14));
        plan.save(&path).unwrap();
        assert_eq!(Plan::load(&path, &topology).unwrap(), plan);
        assert!(plan.save(path.join("below")).unwrap_err().to_string().contains("cannot save"));
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn the_fixture_and_a_plan_with_only_the_needed_keys_load() {
    let plan = load(VERSION_1, "torus:4x4").unwrap();
    assert_eq!((plan.max_link_bytes(), plan.lower_bound_bytes()), (16384.0, 16384.0));
    let bare = load(BARE, "torus:4x4").unwrap();
    assert_eq!((bare.max_link_bytes(), bare.lower_bound_bytes()), (64.0, 20.0));
    let pointed = BARE.replace('1', "1.0").replace('5', "5.0").replace("1.06", "16");
    assert_eq!(load(&pointed, "torus:4x4").as_ref(), Ok(&bare));
    assert_eq!(load(&format!("\u{feff}{}\r\n", BARE.replace('\n', "\r\n")), "torus:4x4"), Ok(bare));
}

#[test]
fn a_plan_may_be_utf_16_and_has_a_size_limit() {
    let (file, torus) = (tempfile::NamedTempFile::new().unwrap(), topology("torus:4x4"));
    let wide = Vec::from_iter(format!("\u{feff}{BARE}").encode_utf16().flat_map(u16::to_le_bytes));
    std::fs::write(&file, wide).unwrap();
    assert_eq!(Plan::load(&file, &torus).unwrap(), load(BARE, "torus:4x4").unwrap());
    file.as_file().set_len((1 << 30) + 1).unwrap();
    assert!(Plan::load(&file, &torus).unwrap_err().to_string().contains("limit is 1024 MiB"));
}

#[test]
fn bad_plans_are_refused_by_name() {
    for (old, new, words) in [
        (r#""version": 1"#, r#""version": 2"#, "version 2"),
        (r#""version": 1"#, r#""version": 1, "topology": "mesh:4x4""#, "another topology"),
        ("[0, 1, 5]", "[0, 5]", "pair 0 -> 5: torus:4x4 has no link from 0 to 5"),
        ("[0, 1, 5]", "[0, 1]", "pair 0 -> 5: the path [0, 1] must start at 0 and end at 5"),
        ("[0, 1, 5]", "[0, 1.5, 5]", "1.5 is not a whole number"),
        ("[0, 1, 5]", "[]", "pair 0 -> 5: the path []"),
        ("[0, 1, 5]", "[0, 16, 5]", "pair 0 -> 5: node 16 is out of range"),
        (r#""source": 0"#, r#""source": -1"#, "pair -1 -> 5: node -1 is out of range"),
        ("64", "-64", "pair 0 -> 5: the size -64 is negative"),
        ("64", "6.4", "pair 0 -> 5: the size 6.4 is not a whole number"),
        ("64", "9223372036854775807", "pair 0 -> 5: the sizes add up"),
        ("]}]}", "", "line 2"),
    ] {
        let text = load(&BARE.replace(old, new), "torus:4x4").unwrap_err().to_string();
        assert!(text.contains(words), "{text}");
    }
    let text = load(VERSION_1, "torus:2x8").unwrap_err().to_string();
    assert!(text.contains("another topology, torus:4x4") && text.contains("pair 0 -> 5"), "{text}");
}

#[test]
fn demands_read_as_spreadsheets_save_them_and_errors_name_the_line() {
    let read = |text: &str| with_file(text, |path| read_demands(path, &topology("fattree:4")));
    let clean = read("source,destination,bytes\n0,5,100\n3,2,0\n");
    assert_eq!(clean, Ok(vec![demand(0, 5, 100), demand(3, 2, 0)]));
    assert_eq!(read("\u{feff}Source;Destination;Bytes\r\n0;5;100\r\n;;\r\n3;2;0\r\n"), clean);
    for (row, words) in [
        ("0,99,1", "out of range"),
        ("17,0,1", "switch"),
        ("0,1,-5", "-5"),
        ("0,1,9223372036854775807", "add up"),
    ] {
        let text =
            read(&format!("source,destination,bytes\n0,5,100\n{row}\n")).unwrap_err().to_string();
        assert!(text.contains("line 3") && text.contains(words), "{text}");
    }
}
