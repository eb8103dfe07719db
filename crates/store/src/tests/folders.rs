//! Drafts, locks, and output that is already there.

use super::*;
use std::fs;
use std::os::unix::fs::symlink;

#[test]
fn a_step_appears_only_once_it_is_whole() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("new/run.zarr");
    let (job, _) = Job::start(&path, Existing::Refuse).unwrap();
    let reader = Reader::open(&path).unwrap();
    let part = Part { dataset: 0, shard: vec![1, 0], chunks: vec![1, 2] };
    fails(job.0.open(1, &part), "all ranks share");

    let whole = job.draft(1);
    assert!(reader.steps().unwrap().is_empty());
    fails(job.0.open(1, &part).and_then(Shard::close), "c.1.0 cannot be written");
    fails(job.0.commit(1, &[Written { shards: vec![vec![0, 0]], ..whole.clone() }]), "no fill");
    job.0.commit(1, std::slice::from_ref(&whole)).unwrap();
    fails(job.0.begin(1), "already holds step 1");

    job.0.begin(2).unwrap();
    job.0.open(2, &Part { shard: vec![0, 0], ..part.clone() }).unwrap().close().unwrap();
    let mut unclosed = job.0.open(2, &part).unwrap();
    let chunk = imbrex_codec::Encoded { head: vec![], body: Bytes::default(), codec: Codec::None };
    unclosed.put(&[0, 1], &chunk).unwrap();
    fails(unclosed.put(&[0, 1], &chunk), "twice");
    fails(unclosed.put(&[1, 0], &chunk), "outside");
    fails(job.0.commit(2, &[whole]), "c.1.0 was not finished");
    job.0.abandon(2).unwrap();

    let late = job.draft(3);
    fs::create_dir(path.join("3")).unwrap();
    fails(job.0.commit(3, &[late]), "3 cannot be written");
    fs::remove_dir(path.join("3")).unwrap();

    job.0.scratch().unwrap();
    job.0.close().unwrap();
    assert_eq!(reader.steps().unwrap(), [1]);
    assert_eq!(fs::read_dir(&path).unwrap().count(), 2);
}

#[test]
fn a_second_job_is_refused_until_the_first_is_gone() {
    let dir = tempfile::tempdir().unwrap();
    let (first, _) = Job::start(dir.path(), Existing::Refuse).unwrap();
    let written = first.draft(1);
    for existing in [Existing::Refuse, Existing::Keep, Existing::Replace] {
        fails(Job::start(dir.path(), existing), "another job");
    }
    first.0.commit(1, &[written]).unwrap();
    first.draft(2);
    // As after a kill, the draft and the lock's file are left.
    drop(first);
    fs::write(folder::drafts(dir.path()).join("lock"), "").unwrap();

    fails(Job::start(dir.path(), Existing::Refuse), "up to step 1");
    let (second, steps) = Job::start(dir.path(), Existing::Keep).unwrap();
    assert_eq!(steps, [1]);
    second.0.commit(2, &[second.draft(2)]).unwrap();
    assert_eq!(Reader::open(&dir).unwrap().steps().unwrap(), [1, 2]);
}

#[test]
fn what_is_not_a_store_is_never_touched() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("zarr.json");
    fs::write(&file, r#"{"zarr_format": 3, "node_type": "group"}"#).unwrap();
    for existing in [Existing::Refuse, Existing::Keep, Existing::Replace] {
        fails(Job::start(dir.path(), existing), "not output of imbrex");
        fails(Job::start(&file, existing), "is a file");
        assert!(Job::start(&file.join("below"), existing).err().unwrap().is_usage());
    }
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
}

#[test]
fn replacing_removes_only_what_imbrex_wrote() {
    let dir = tempfile::tempdir().unwrap();
    let (path, elsewhere) = (dir.path().join("run"), dir.path().join("elsewhere"));
    Job::run(&path, &[1, 2]);
    Job::run(&elsewhere, &[3]);
    let refused = |name: &str| {
        fails(Job::start(&path, Existing::Replace), &format!("{name} was not"));
        folder::remove(&path.join(name)).unwrap();
        assert_eq!(Reader::open(&path).unwrap().steps().unwrap(), [1, 2]);
    };
    for name in ["2/notes.txt", "2/u/c.0.0.bak", "2024"] {
        fs::write(path.join(name), "mine").unwrap();
        refused(name);
    }
    for name in ["1/plots", "7"] {
        fs::create_dir(path.join(name)).unwrap();
        refused(name);
    }
    for name in ["3", "1/u/c.9.9", ".imbrex-drafts"] {
        symlink(elsewhere.join("3"), path.join(name)).unwrap();
        refused(name);
    }
    fs::write(path.join("plot1.png"), "mine").unwrap();
    assert!(Job::start(&path, Existing::Replace).unwrap().1.is_empty());
    assert!(path.join("plot1.png").exists() && !path.join("1").exists());
    assert_eq!(Reader::open(&elsewhere).unwrap().read_all::<u32>(3, "u").unwrap().len(), 24);
    // A store with no steps has nothing to lose.
    Job::start(&path, Existing::Refuse).unwrap();
}
