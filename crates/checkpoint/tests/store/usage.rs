//! Round trips, and folders that are not fit for checkpoints.

use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn bytes() -> impl Strategy<Value = Bytes> {
    let len = prop_oneof![2 => Just(0), 8 => 0..300usize, 1 => 60_000..600_000usize];
    (len, prop::collection::vec(any::<u8>(), 251))
        .prop_map(|(len, unit)| Bytes::copy_of(&unit.repeat(len / unit.len() + 1)[..len]))
}

fn parcel() -> impl Strategy<Value = Parcel> {
    (bytes(), prop::collection::vec(bytes(), 0..3)).prop_map(|(body, bulk)| Parcel { body, bulk })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn whatever_is_written_comes_back(
        written in prop::collection::vec(prop::collection::vec(parcel(), 0..4), 0..3),
        head in parcel(),
        problem: String,
        step: u64,
    ) {
        let (_dir, folder) = folder();
        let number = folder.begin()?;
        let parts = (0..).zip(written.clone()).map(|(part, it)| folder.write_part(number, part, it));
        let manifest = Manifest { problem, step, parts: parts.collect::<Result<_, _>>()?, head };
        prop_assert_eq!(folder.list()?, []);
        folder.commit(number, &manifest, 1)?;
        prop_assert_eq!(folder.list()?, [1]);
        prop_assert_eq!(&folder.read_manifest(number)?, &manifest);
        for ((part, receipt), records) in (0..).zip(manifest.parts).zip(written) {
            prop_assert_eq!(folder.read_part(number, part, receipt)?, records);
        }
    }
}

#[test]
fn a_part_that_is_written_back_early_comes_back() {
    let (_dir, folder) = folder();
    let mut manifest = draft(&folder);
    let large = vec![Parcel { body: Bytes::copy_of(&b"abc".repeat(3 << 20)), bulk: Vec::new() }];
    manifest.parts.push(folder.write_part(1, 2, large.clone()).unwrap());
    folder.commit(1, &manifest, 1).unwrap();
    assert_eq!(folder.read_part(1, 2, manifest.parts[2]).unwrap(), large);
}

#[test]
fn a_part_has_the_documented_bytes() {
    let (_dir, folder) = folder();
    save(&folder, 1);
    assert_eq!(names(&folder.name(1)), [MARKER, "manifest", "part-00000", "part-00001"]);
    let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let header = b"IMBREXCK\x01\0\0\0\x01\0\0\0".to_vec();
    let data = [words(&[1]), vec![1; 9], vec![0; 16]].concat();
    let mut expected = Vec::new();
    for section in [header, words(&[145, 48]), words(&[2, 8, 9, 16, 0, 0]), data] {
        expected.extend(section);
        expected.extend(twox_hash::XxHash3_64::oneshot(&expected).to_le_bytes());
    }
    assert_eq!(fs::read(folder.name(1).join("part-00001")).unwrap(), expected);
}

#[test]
fn ranks_prepare_at_once_and_leave_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let folder = Folder::at(dir.path().join("a/b"));
    assert_eq!(folder.list().unwrap(), []);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| folder.prepare().unwrap());
        }
    });
    assert!(names(folder.path()).is_empty());
}

#[test]
fn a_file_or_an_empty_path_is_not_a_folder() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let is_a_file = format!("{} is a file, not a folder", file.path().display());
    for (path, words) in [
        (file.path().to_owned(), &*is_a_file),
        (file.path().join("below"), &is_a_file),
        ("".into(), "is an empty path"),
    ] {
        assert_fault(Folder::at(&path).prepare(), false, words);
        assert_fault(Folder::at(&path).list(), false, words);
    }
}

#[test]
fn one_checkpoint_is_not_the_folder_of_them() {
    let (_dir, folder) = folder();
    let inner = Folder::at(folder.name(save(&folder, 1)));
    let fix = format!("name {} instead", fs::canonicalize(folder.path()).unwrap().display());
    assert_fault(inner.list(), false, &fix);
    assert_fault(inner.prepare(), false, &fix);
}

#[test]
fn an_unwritable_folder_is_refused() {
    let (_dir, folder) = folder();
    let writable = fs::metadata(folder.path()).unwrap().permissions();
    let mut read_only = writable.clone();
    read_only.set_readonly(true);
    fs::set_permissions(folder.path(), read_only).unwrap();
    if fs::create_dir(folder.path().join("try")).is_ok() {
        println!("skipped: this user may write anywhere");
    } else {
        assert_fault(folder.prepare(), false, "a checkpoint folder that you may write to");
    }
    fs::set_permissions(folder.path(), writable).unwrap();
}

#[test]
fn a_rank_that_sees_another_disk_is_told_so() {
    let ((_dir, here), (_other, there)) = (folder(), folder());
    let manifest = draft(&here);
    assert_fault(there.write_part(1, 2, Vec::new()), false, "every rank can see");
    fs::remove_file(here.path().join("checkpoint-000001.partial/part-00001")).unwrap();
    assert_fault(here.commit(1, &manifest, 1), false, "part-00001 is missing");
    assert_eq!(here.list().unwrap(), []);
}
