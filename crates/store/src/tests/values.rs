//! What is written is what is read.

use super::*;

const NOTE: &str = "\"}, <b>\\ \n\u{0}é";

#[test]
fn random_regions_of_random_arrays_read_back() {
    let mut seed = 1u64;
    let mut below = move |n: u64| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) % n
    };
    let dir = tempfile::tempdir().unwrap();
    for case in 0..24 {
        let axes = 1 + case % 3;
        let [shape, chunk, chunks] = [(1, 11), (2, 5), (1, 3)]
            .map(|(least, span)| (0..axes).map(|_| least + below(span)).collect::<Vec<_>>());
        let codec = ["none", "lz4", "zstd:bitshuffle", "auto"][case % 4];
        let fill = (case >= 12).then_some(-7i32);
        let description = describe(vec![dataset::<i32>(mesh("u", &shape, fill), &chunk, codec)]);
        let path = dir.path().join(case.to_string());
        let (store, _) =
            Store::create(&path, Format::Zarr, Existing::Refuse, description.clone()).unwrap();
        let value = |cell: &[u64]| {
            let is_hole = cell.iter().zip(&chunk).map(|(at, n)| at / n).sum::<u64>() % 3 == 1;
            (fill.is_none() || !is_hole).then_some(label(cell) as i32)
        };
        store.begin(5).unwrap();
        let joined = Store::join(&path, Format::Zarr, description.clone());
        let written = write((&joined, &description), (5, 0), (&shape, &chunks), value);
        store.commit(5, &[written]).unwrap();

        let reader = Reader::open(&path).unwrap();
        for round in 0..8 {
            let mut range = |&n: &u64| {
                let start = below(n);
                if round == 0 { 0..n } else { start..start + below(n - start + 1) }
            };
            let region: Vec<_> = shape.iter().map(&mut range).collect();
            let expected: Vec<_> =
                places(region.clone()).iter().map(|cell| value(cell).unwrap_or(-7)).collect();
            let region: Vec<_> = region.iter().map(|r| r.start as usize..r.end as usize).collect();
            let read = reader.read::<i32>(5, "u", &region).unwrap();
            assert_eq!(read, expected, "{region:?} of {shape:?}, {chunk:?}, {chunks:?}");
        }
    }
}

/// A little of everything.
fn write_sample(path: &Path) {
    let description = Arc::new(Description {
        provenance: Provenance {
            program: "sample".into(),
            attributes: [("note".into(), NOTE.into())].into(),
            ..Provenance::default()
        },
        time_step: Some((0.25, "fs".parse().unwrap())),
        datasets: vec![
            field::<u32>("u", &[3, 5], &[2, 3], "none"),
            field::<f64>("E/x", &[5, 8], &[8, 8], "zfp:0.01"),
            dataset::<f32>(mesh("E/y", &[5, 8], Some(f32::NAN)), &[2, 8], "lz4"),
            record::<u64>("ions", "position/x"),
            record::<u8>("dust", "id"),
            record::<u8>("unlisted", "id"),
        ],
    });
    let (store, _) =
        Store::create(path, Format::Zarr, Existing::Refuse, description.clone()).unwrap();
    let job = (&store, &*description);
    store.begin(10).unwrap();
    let written = [
        write(job, (10, 0), (&[3, 5], &[1, 2]), |cell| Some(label(cell))),
        write(job, (10, 1), (&[5, 8], &[1, 1]), |cell| Some(f64::from(label(cell)) / 7.0)),
        write(job, (10, 2), (&[5, 8], &[2, 1]), |cell| (cell[0] < 2).then(|| label(cell) as f32)),
        write(job, (10, 3), (&[9], &[8]), |cell| Some(u64::MAX - cell[0])),
        write(job, (10, 4), (&[0], &[8]), |_| Some(0u8)),
        write(job, (10, 5), (&[1], &[8]), |_| Some(0u8)),
    ];
    store.commit(10, &written[..5]).unwrap();
    store.close().unwrap();
}

fn check_sample(path: &Path) {
    let reader = Reader::open(path).unwrap();
    assert_eq!(reader.steps().unwrap(), [10]);
    assert_eq!(reader.datasets(10).unwrap(), ["E/x", "E/y", "dust/id", "ions/position/x", "u"]);
    assert!(!path.join("10/unlisted").exists());
    assert_eq!(reader.shape(10, "u").unwrap(), [3, 5]);
    assert_eq!(reader.read::<u32>(10, "u", &[1..3, 2..4]).unwrap(), [102, 103, 202, 203]);
    let [lossy, holed] = ["E/x", "E/y"];
    let (lossy, holed) =
        (reader.read_all::<f64>(10, lossy).unwrap(), reader.read_all::<f32>(10, holed).unwrap());
    for (i, cell) in places([0..5, 0..8]).iter().enumerate() {
        assert!((lossy[i] - f64::from(label(cell)) / 7.0).abs() <= 0.01);
        assert!(if cell[0] < 2 { holed[i] == label(cell) as f32 } else { holed[i].is_nan() });
    }
    let expected: Vec<_> = (0..9).map(|i| u64::MAX - i).collect();
    assert_eq!(reader.read_all::<u64>(10, "ions/position/x").unwrap(), expected);
    assert!(reader.read_all::<u8>(10, "dust/id").unwrap().is_empty());

    let attributes = |file: &str| json::read(&path.join(file)).unwrap()["attributes"].take();
    let (step, array) = (attributes("10/zarr.json"), attributes("10/E/x/zarr.json"));
    assert_eq!(step["provenance"]["attributes"]["note"], NOTE);
    assert_eq!(step["time"], 2.5);
    assert_eq!(array["error_bound"], 0.01);
    assert_eq!(array["length_unit_si"], 1e-6);
}

#[test]
fn components_records_holes_and_attributes_read_back() {
    let dir = tempfile::tempdir().unwrap();
    write_sample(dir.path());
    check_sample(dir.path());
}

/// The fixture is what `write_sample` made when the layout was new. It must never be made again.
#[test]
fn layout_version_1_still_reads() {
    check_sample(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/output-1"));
}

#[test]
fn a_wrong_request_says_what_there_is() {
    let dir = tempfile::tempdir().unwrap();
    Job::run(dir.path(), &[10]);
    let reader = Reader::open(dir.path()).unwrap();
    fails(reader.datasets(11), "the nearest is 10");
    fails(reader.shape(10, "../10/u"), "it has [\"u\"]");
    fails(reader.read_all::<f32>(10, "u"), "it holds u32, not f32");
    let backwards = std::ops::Range { start: 2, end: 1 };
    for region in [&[0..4, 0..7][..], &[0..1, 0..1, 0..1], &[0..1, backwards], &[]] {
        fails(reader.read::<u32>(10, "u", region), "not within its shape [4, 6]");
    }
    fails(Reader::open(dir.path().join("10")), "not a step within it");
    fails(Reader::open(dir.path().join("other")), "does not exist");
}

#[test]
fn a_vast_array_is_read_only_in_regions() {
    let dir = tempfile::tempdir().unwrap();
    let shape = [1 << 29, 1 << 29];
    let description = describe(vec![dataset::<u8>(mesh("u", &shape, Some(9u8)), &[4, 4], "none")]);
    let (store, _) = Store::create(&dir, Format::Zarr, Existing::Refuse, description).unwrap();
    store.begin(0).unwrap();
    let (shape, chunks, codecs) = (shape.into(), vec![1, 1], BTreeMap::new());
    let written = Written { dataset: 0, shape, chunks, shards: vec![], codecs, stored: 0 };
    store.commit(0, &[written]).unwrap();
    let reader = Reader::open(&dir).unwrap();
    fails(reader.read_all::<u8>(0, "u"), "64 GiB");
    assert_eq!(reader.read::<u8>(0, "u", &[1 << 28..(1 << 28) + 1, 3..5]).unwrap(), [9, 9]);
}

#[test]
fn names_and_settings_are_checked() {
    let named = |name: &str| field::<f32>(name, &[4], &[4], "none");
    for (datasets, words) in [
        (vec![named("../u")], "cannot be a name"),
        (vec![named("/u")], "cannot be a name"),
        (vec![named("a b")], "cannot be a name"),
        (vec![named("a/b/c")], "only one `/`"),
        (vec![named("E/zarr.json")], "for itself"),
        (vec![named("u"), named("u")], "clash"),
        (vec![named("u"), named("U")], "clash"),
        (vec![named("E/x"), named("E")], "clash"),
        (vec![named("ions/n"), record::<u8>("ions", "id")], "clash"),
        (vec![field::<u8>("u", &[4], &[4], "zfp:1")], "only f32 and f64"),
        (vec![field::<u8>("u", &[4], &[0], "none")], "at most 1 GiB"),
        (vec![field::<u8>("u", &[1 << 40, 1 << 40], &[1, 1], "none")], "too large"),
        (vec![field::<u8>("u", &[1; 4], &[1; 4], "none")], "1 to 3"),
    ] {
        fails(check(Format::Zarr, &describe(datasets)), words);
    }
}
