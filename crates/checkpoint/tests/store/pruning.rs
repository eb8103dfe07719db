//! What a commit removes, and what it must not.

use super::*;

#[test]
fn the_newest_stay_and_stale_drafts_go() {
    let (_dir, folder) = folder();
    assert_eq!([save(&folder, 2), save(&folder, 2), draft(&folder).step], [1, 2, 3]);
    assert_eq!(save(&folder, 2), 4);
    assert_eq!(names(folder.path()), ["checkpoint-000002", "checkpoint-000004"]);
    assert_eq!(folder.list().unwrap(), [4, 2]);

    let (older, newer) = (draft(&folder), draft(&folder));
    folder.commit(5, &older, 0).unwrap();
    assert_eq!(names(folder.path()), ["checkpoint-000005", "checkpoint-000006.partial"]);
    folder.commit(6, &newer, 1).unwrap();
    load(&folder, 6).unwrap();
}

#[test]
fn damaged_checkpoints_do_not_push_out_a_whole_one() {
    let (_dir, folder) = folder();
    (0..3).for_each(|_| _ = save(&folder, 3));
    fs::remove_file(folder.name(2).join("manifest")).unwrap();
    let part = fs::File::options().write(true).open(folder.name(3).join("part-00001"));
    part.unwrap().set_len(70).unwrap();
    save(&folder, 2);
    assert_eq!(folder.list().unwrap(), [4, 3, 2, 1]);
    save(&folder, 2);
    assert_eq!(names(folder.path()), ["checkpoint-000004", "checkpoint-000005"]);
}

#[test]
fn a_newer_format_and_a_copy_without_its_marker_are_left_alone() {
    let (_dir, folder) = folder();
    (0..2).for_each(|_| _ = save(&folder, 2));
    damage::forge(&folder.name(1).join("manifest"), 12, &3u32.to_le_bytes());
    fs::remove_file(folder.name(2).join(MARKER)).unwrap();
    save(&folder, 1);
    assert_eq!(folder.list().unwrap(), [3, 2, 1]);
    load(&folder, 2).unwrap();
}

#[test]
fn the_users_files_stay_where_they_are() {
    let (_dir, folder) = folder();
    save(&folder, 1);
    draft(&folder);
    let part = fs::read(folder.name(1).join("part-00000")).unwrap();
    let theirs: [(&str, &[u8]); 13] = [
        ("notes.txt", b"mine"),
        ("manifest", b"mine"),
        (".imbrex-scratch-000001/part-00000", b"mine"),
        ("checkpoint-000001/part-00000.bak", &part),
        ("checkpoint-000001/part-00007", &part),
        ("checkpoint-000001/part-00008", b""),
        ("checkpoint-000001/part-00009/plot.png", b"mine"),
        ("checkpoint-000002.partial/manifest", b"mine"),
        ("checkpoint-000003/manifest", b"mine"),
        ("checkpoint-000004.partial/part-00000", b"mine"),
        ("checkpoint-000005", b"mine"),
        ("checkpoint-1/part-00000", &part),
        ("checkpoint-000001.old/part-00000", &part),
    ];
    for (name, bytes) in theirs {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let empty = ["checkpoint-000006", "checkpoint-000007.partial"];
    empty.iter().for_each(|name| fs::create_dir(folder.path().join(name)).unwrap());

    assert_eq!(folder.list().unwrap(), [1]);
    assert_eq!([save(&folder, 1), save(&folder, 1)], [8, 9]);
    assert_eq!(folder.list().unwrap(), [9]);
    for (name, bytes) in theirs {
        assert_eq!(fs::read(folder.path().join(name)).unwrap(), bytes, "{name}");
    }
    assert!(empty.iter().all(|name| folder.path().join(name).is_dir()));
    let left = ["part-00000.bak", "part-00007", "part-00008", "part-00009"];
    assert_eq!(names(&folder.name(1)), left);
    assert_eq!(names(&folder.path().join("checkpoint-000002.partial")), ["manifest"]);
}

#[test]
fn nothing_in_the_way_is_overwritten() {
    let (_dir, folder) = folder();
    let manifest = draft(&folder);
    let theirs = folder.path().join("checkpoint-000001.partial/part-00002");
    fs::write(&theirs, "mine").unwrap();
    assert_fault(folder.write_part(1, 2, Vec::new()), false, "in the way");
    assert_eq!(fs::read(theirs).unwrap(), b"mine");
    fs::create_dir(folder.name(1)).unwrap();
    assert_fault(folder.commit(1, &manifest, 1), false, "in the way");
    assert!(names(&folder.name(1)).is_empty());
}

#[cfg(unix)]
#[test]
fn links_are_neither_followed_nor_removed() {
    use std::os::unix::fs::symlink;
    let ((_dir, folder), (_other, archive)) = (folder(), folder());
    save(&archive, 1);
    save(&folder, 1);
    let part = folder.name(1).join("part-00000");
    fs::remove_file(&part).unwrap();
    symlink(archive.name(1).join("part-00000"), &part).unwrap();
    let links = ["checkpoint-000002", "checkpoint-000003.partial", ".imbrex-scratch-000002"];
    links.iter().for_each(|name| symlink(archive.name(1), folder.path().join(name)).unwrap());

    assert_eq!(save(&folder, 1), 4);
    assert_eq!(folder.list().unwrap(), [4]);
    assert!(part.is_symlink() && links.iter().all(|name| folder.path().join(name).is_symlink()));
    load(&archive, 1).unwrap();
}

#[test]
fn what_a_kill_leaves_is_not_listed_and_goes_at_the_next_commit() {
    let (_dir, folder) = folder();
    let at = |name: &str| folder.path().join(name);
    (0..2).for_each(|_| _ = save(&folder, 2));
    draft(&folder);
    fs::create_dir(at(".imbrex-scratch-000000")).unwrap();
    fs::rename(folder.name(1), at(".imbrex-scratch-000001")).unwrap();
    fs::write(at("checkpoint-000002/notes"), "mine").unwrap();
    fs::write(at("checkpoint-000002/.imbrex-retired"), "").unwrap();
    fs::write(at("checkpoint-000003.partial/.imbrex-writing-part-00002"), "").unwrap();
    fs::write(at("checkpoint-000003.partial/.imbrex-writing-manifest"), "IMBR").unwrap();
    fs::create_dir(at(".imbrex-scratch-000004")).unwrap();

    assert_eq!(folder.list().unwrap(), []);
    save(&folder, 9);
    assert_eq!(names(folder.path()), ["checkpoint-000002", "checkpoint-000005"]);
    assert_eq!(names(&folder.name(2)), ["notes"]);
}
