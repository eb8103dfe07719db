//! Removal of old checkpoints and leftovers. Every step may be the last before a kill.

use crate::names::{self, Entry, MARKER, RETIRED, Stage};
use crate::{Fault, Manifest, disk};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

/// Of our folders numbered below `committed`, removes the leftovers, and the checkpoints that are
/// older than `keep` whole ones. It goes on after a failure, and reports the first.
pub(crate) fn prune(dir: &Path, committed: u64, keep: usize) -> Result<(), Fault> {
    let fault = |path: &Path, error| {
        let cause = format!("cannot be pruned, though the new checkpoint is whole: {error}");
        Fault::new(path, cause, "make it writable, or move it out of the checkpoint folder")
    };
    let entries = names::entries(dir).map_err(|error| fault(dir, error))?;
    let mut whole = 1;
    let mut result = Ok(());
    for entry in entries.iter().filter(|entry| entry.is_folder && entry.number < committed) {
        let path = &entry.path;
        let removed = match entry.stage {
            Stage::Scratch => remove_scratch(path),
            _ if names::has_flag(path, RETIRED) => empty(path),
            _ if !names::has_flag(path, MARKER) => continue,
            Stage::Draft => retire(dir, entry),
            Stage::Committed => match Manifest::read(path) {
                // We cannot tell what a format that this build does not read is made of.
                Err(fault) if !fault.is_damage() => continue,
                manifest if whole < keep => {
                    whole += usize::from(manifest.is_ok_and(|it| it.lacking(path).is_none()));
                    continue;
                }
                _ => retire(dir, entry),
            },
        };
        result = result.and(removed.map_err(|error| fault(path, error)));
    }
    result
}

/// Takes a folder off the list in one durable step, and only then removes its files.
fn retire(dir: &Path, entry: &Entry) -> io::Result<()> {
    let files = fs::read_dir(&entry.path)?.collect::<io::Result<Vec<_>>>()?;
    let all_ours = files.iter().all(|file| file.file_name() == MARKER || names::is_our_file(file));
    let scratch = dir.join(Stage::Scratch.name(entry.number));
    if all_ours && fs::symlink_metadata(&scratch).is_err() {
        disk::rename(&entry.path, &scratch)?;
        disk::sync_folder(dir)?;
        remove_scratch(&scratch)
    } else {
        // The user's files keep their paths, so the folder keeps its name.
        File::create_new(entry.path.join(RETIRED))?;
        disk::sync_folder(&entry.path)?;
        empty(&entry.path)
    }
}

/// Removes our files from a scratch folder, and the folder unless something else is in it.
pub(crate) fn remove_scratch(scratch: &Path) -> io::Result<()> {
    match empty(scratch).and_then(|()| fs::remove_dir(scratch)) {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// Removes our files. The flags go last, so that a later commit can finish the work.
fn empty(folder: &Path) -> io::Result<()> {
    for file in fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()? {
        if names::is_our_file(&file) {
            fs::remove_file(file.path())?;
        }
    }
    let mut flags = [MARKER, RETIRED].into_iter().filter(|flag| names::has_flag(folder, flag));
    flags.try_for_each(|flag| fs::remove_file(folder.join(flag)))
}
