//! A store's folder: what is in it, who may write to it, and how it is cleared.

use crate::layout::Layout;
use crate::root::{self, Root};
use crate::{Description, Error, Format, Result};
use imbrex_checkpoint::files;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::{self, File, FileType, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Holds the lock and all that is unfinished. No reader takes it for a step.
const DRAFTS: &str = ".imbrex-drafts";
const LOCK: &str = "lock";

/// What to do with output that is already there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Existing {
    /// Fail, and leave it as it is.
    #[default]
    Refuse,
    /// Add steps to it. Those that are there stay, and are not written again.
    Keep,
    /// Remove its steps. Only what imbrex wrote is removed.
    Replace,
}

pub(crate) fn drafts(store: &Path) -> PathBuf {
    store.join(DRAFTS)
}

/// Whether anything has this name, if only a broken link.
pub(crate) fn exists(path: &Path) -> Result<bool> {
    match fs::symlink_metadata(path) {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(Error::reading(path, error)),
    }
}

/// Opens a file for reading and gives its length. It refuses a pipe, which would block.
pub(crate) fn open_file(path: &Path) -> Result<(File, u64)> {
    let reading = |error| Error::reading(path, error);
    if !fs::metadata(path).map_err(reading)?.is_file() {
        return Err(Error::damaged(path, "it is not a plain file"));
    }
    let file = File::open(path).map_err(reading)?;
    let len = file.metadata().map_err(reading)?.len();
    Ok((file, len))
}

pub(crate) fn sync_file(path: &Path) -> Result<()> {
    let synced = File::options().write(true).open(path).and_then(|file| file.sync_all());
    synced.map_err(|error| Error::writing(path, error))
}

pub(crate) fn sync_folder(path: &Path) -> Result<()> {
    files::sync_folder(path).map_err(|error| Error::writing(path, error))
}

fn names(folder: &Path) -> Result<Vec<OsString>> {
    fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect())
        .map_err(|error| Error::reading(folder, error))
}

/// Lists `top` and all that is under it, each folder before its contents. It follows no link.
pub(crate) fn walk(top: &Path) -> Result<Vec<(PathBuf, FileType)>> {
    let (mut found, mut pending) = (Vec::new(), vec![top.to_owned()]);
    while let Some(path) = pending.pop() {
        let kind = fs::symlink_metadata(&path).map_err(|e| Error::reading(&path, e))?.file_type();
        if kind.is_dir() {
            pending.extend(names(&path)?.iter().map(|name| path.join(name)));
        }
        found.push((path, kind));
    }
    Ok(found)
}

/// Removes a file, a link, or a folder with its contents, if it is there. It follows no link.
pub(crate) fn remove(path: &Path) -> Result<()> {
    let removed = fs::symlink_metadata(path).and_then(|found| {
        if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
    });
    match removed {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(Error::at(path, format_args!("cannot be removed: {error}; remove it by hand")))
        }
        _ => Ok(()),
    }
}

/// A file or folder that is named as a piece of a step.
struct Entry {
    step: u64,
    /// Whether its presence finishes the step.
    is_last: bool,
    name: String,
}

fn entries(store: &Path, layout: &dyn Layout) -> Result<Vec<Entry>> {
    let entry = |name: OsString| {
        let name = name.into_string().ok()?;
        let digits = name.split(|c: char| !c.is_ascii_digit()).find(|run| !run.is_empty())?;
        let step = digits.parse().ok()?;
        let all = layout.entries(step);
        all.contains(&name).then(|| Entry { step, is_last: all.last() == Some(&name), name })
    };
    Ok(names(store)?.into_iter().filter_map(entry).collect())
}

/// The finished steps, in order.
pub(crate) fn steps(store: &Path, layout: &dyn Layout) -> Result<Vec<u64>> {
    let finished = entries(store, layout)?.into_iter().filter(|entry| entry.is_last);
    let mut steps: Vec<_> = finished.map(|entry| entry.step).collect();
    steps.sort_unstable();
    Ok(steps)
}

pub(crate) fn has_step(store: &Path, layout: &dyn Layout, step: u64) -> Result<bool> {
    layout.entries(step).last().map_or(Ok(false), |last| exists(&store.join(last)))
}

/// The right to write to a store. The system takes it back when the process ends.
pub(crate) struct Lock {
    file: File,
    drafts: PathBuf,
}

impl Lock {
    fn take(store: &Path) -> Result<Self> {
        let drafts = drafts(store);
        let path = drafts.join(LOCK);
        // A job that is ending removes the file and its folder, perhaps between two of these calls.
        for _ in 0..8 {
            match Self::attempt(&drafts, &path) {
                Ok(file) => return Ok(Self { file, drafts }),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    return Err(Error::usage(&drafts, "was not made by imbrex; move it away"));
                }
                Err(error) => return Err(Error::writing(&path, error).into_usage()),
            }
        }
        let text = "is being written by another job; wait for that to end, or choose another path";
        Err(Error::usage(store, text))
    }

    fn attempt(drafts: &Path, path: &Path) -> io::Result<File> {
        if let Err(error) = fs::create_dir(drafts)
            && !(error.kind() == ErrorKind::AlreadyExists && fs::symlink_metadata(drafts)?.is_dir())
        {
            return Err(error);
        }
        let file = match File::create_new(path) {
            Err(error)
                if error.kind() == ErrorKind::AlreadyExists
                    && fs::symlink_metadata(path)?.is_file() =>
            {
                File::options().write(true).open(path)?
            }
            made => made?,
        };
        // Any other failure means that the file system has no locks.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(ErrorKind::WouldBlock.into());
        }
        if fs::metadata(path)?.ino() != file.metadata()?.ino() {
            return Err(ErrorKind::NotFound.into());
        }
        Ok(file)
    }

    /// Removes all that is unfinished.
    pub(crate) fn clear(&self) -> Result<()> {
        let names = names(&self.drafts)?;
        // NFS gives such a name to a file that is unlinked but open, and removes it by itself.
        let is_draft =
            |name: &&OsString| *name != LOCK && !name.as_encoded_bytes().starts_with(b".nfs");
        names.iter().filter(is_draft).try_for_each(|name| remove(&self.drafts.join(name)))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Whatever is left here, the next job clears.
        let _ = fs::remove_file(self.drafts.join(LOCK));
        let _ = self.file.unlock();
        let _ = fs::remove_dir(&self.drafts);
    }
}

/// Makes the store's folder if need be, with the folders that lead to it.
fn make(store: &Path) -> Result<()> {
    if store.as_os_str().is_empty() {
        return Err(Error::usage(Path::new("the output's path"), "is empty; name a folder"));
    }
    match fs::metadata(store) {
        Ok(found) if found.is_dir() => return Ok(()),
        Ok(_) => return Err(Error::usage(store, "is a file; name a folder for the output")),
        Err(_) => {}
    }
    let is_new = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
    let new = store.ancestors().take_while(is_new).count();
    fs::create_dir_all(store).map_err(|error| Error::writing(store, error).into_usage())?;
    for parent in store.ancestors().skip(1).take(new) {
        // A folder may let us write to it but not open it.
        let _ = files::sync_folder(&Path::new(".").join(parent));
    }
    Ok(())
}

fn layout_at(store: &Path, format: Format) -> Result<&'static dyn Layout> {
    format.layout().map_err(|why| Error::usage(store, format_args!("holds {format}, but {why}")))
}

/// Reads the marker and the layout that it names. It is an error if the folder has no marker.
pub(crate) fn recognise(store: &Path) -> Result<&'static dyn Layout> {
    let root = if store.is_dir() { root::read(store)? } else { None };
    match root {
        Some(root) => layout_at(store, root.format),
        None if store.exists() => Err(Error::usage(
            store,
            "is not output of imbrex; name the folder that the job wrote, not a step within it",
        )),
        None => Err(Error::usage(store, "does not exist; name the folder that the job wrote")),
    }
}

/// Finds whether the folder may be used, and changes nothing.
fn admit(store: &Path, format: Format, existing: Existing) -> Result<Option<Root>> {
    let Some(root) = root::read(store).map_err(Error::into_usage)? else {
        if names(store)?.iter().all(|name| name == DRAFTS) {
            return Ok(None);
        }
        let text = "holds files that are not output of imbrex; choose a new or empty folder";
        return Err(Error::usage(store, text));
    };
    let steps = steps(store, layout_at(store, root.format)?)?;
    let text = match (existing, steps.last()) {
        (Existing::Refuse, Some(last)) => format!(
            "already holds output, up to step {last}; choose another path, or ask to keep or \
             replace it"
        ),
        (Existing::Keep, Some(_)) if root.format != format => format!(
            "holds {} output, which {format} cannot be added to; choose another path",
            root.format
        ),
        _ => return Ok(Some(root)),
    };
    Err(Error::usage(store, text))
}

/// Removes the pieces of steps that a kill left unfinished, and the finished steps too if `all`.
/// If any of them holds what is not ours, it removes nothing.
fn sweep(store: &Path, layout: &dyn Layout, all: bool) -> Result<()> {
    let finished = steps(store, layout)?;
    let mut doomed = entries(store, layout)?;
    doomed.retain(|entry| all || finished.binary_search(&entry.step).is_err());
    for entry in &doomed {
        let path = store.join(&entry.name);
        let odd = walk(&path)?.into_iter().find(|(_, kind)| !kind.is_dir() && !kind.is_file());
        let foreign = match odd {
            Some((odd, _)) => Some(odd),
            None => layout.foreign(&path, entry.step)?,
        };
        if let Some(foreign) = foreign {
            let text = "was not written by imbrex, so it is not removed; move it away, or choose \
                        another path for the output";
            return Err(Error::usage(&foreign, text));
        }
    }
    // A step stops looking finished before it loses anything.
    for is_last in [true, false] {
        for entry in doomed.iter().filter(|entry| entry.is_last == is_last) {
            let path = store.join(&entry.name);
            fs::rename(&path, drafts(store).join(format!("old-{}", entry.name)))
                .map_err(|error| Error::writing(&path, error))?;
        }
        if !doomed.is_empty() {
            sync_folder(store)?;
        }
    }
    Ok(())
}

/// Takes a folder for a job, and leaves a store in it with nothing unfinished.
pub(crate) fn claim(
    store: &Path,
    format: Format,
    existing: Existing,
    description: &Description,
) -> Result<Lock> {
    make(store)?;
    // The first look spares a folder that is refused from the lock. The second is the one to trust.
    admit(store, format, existing)?;
    let lock = Lock::take(store)?;
    let old = admit(store, format, existing)?;
    lock.clear()?;
    if let Some(old) = &old {
        sweep(store, layout_at(store, old.format)?, existing == Existing::Replace)?;
        lock.clear()?;
    }
    root::write(store, format, description, old)?;
    Ok(lock)
}
