//! The names that we give things, and how we tell our files from the user's.

use crate::format::{MANIFEST, signature};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// An empty file in every folder that we made. Being empty, it is never half written.
pub(crate) const MARKER: &str = ".imbrex-checkpoint";
/// An empty file in a checkpoint that is being removed from around the user's files.
pub(crate) const RETIRED: &str = ".imbrex-retired";
/// Comes before the name of a file until the file is whole.
pub(crate) const WRITING: &str = ".imbrex-writing-";

/// What a numbered folder is for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// Being made or removed, so it may lack its marker.
    Scratch,
    Draft,
    Committed,
}

impl Stage {
    pub(crate) fn name(self, number: u64) -> String {
        match self {
            Self::Scratch => format!(".imbrex-scratch-{number:06}"),
            Self::Draft => format!("checkpoint-{number:06}.partial"),
            Self::Committed => format!("checkpoint-{number:06}"),
        }
    }

    fn parse(name: &str) -> Option<(Self, u64)> {
        let number = name.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok()?;
        let stages = [Self::Scratch, Self::Draft, Self::Committed];
        Some((stages.into_iter().find(|stage| stage.name(number) == name)?, number))
    }
}

/// Something that is named like one of our folders.
pub(crate) struct Entry {
    pub(crate) stage: Stage,
    pub(crate) number: u64,
    pub(crate) path: PathBuf,
    /// False for a link to a folder.
    pub(crate) is_folder: bool,
}

/// Everything in `dir` that is named like one of our folders, highest number first, then by stage.
pub(crate) fn entries(dir: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if let Some((stage, number)) = entry.file_name().to_str().and_then(Stage::parse) {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            entries.push(Entry { stage, number, path: entry.path(), is_folder });
        }
    }
    entries.sort_by_key(|entry| (std::cmp::Reverse(entry.number), entry.stage));
    Ok(entries)
}

/// The name of the file with this role.
pub(crate) fn file(role: u32) -> String {
    if role == MANIFEST { "manifest".into() } else { format!("part-{role:05}") }
}

fn role(name: &str) -> Option<u32> {
    let role = name.strip_prefix("part-").map_or(Some(MANIFEST), |part| part.parse().ok())?;
    (file(role) == name).then_some(role)
}

/// Whether `folder` holds [`MARKER`] or [`RETIRED`], whichever `flag` is.
pub(crate) fn has_flag(folder: &Path, flag: &str) -> bool {
    fs::symlink_metadata(folder.join(flag)).is_ok_and(|file| file.is_file() && file.len() == 0)
}

/// Whether this is a plain file with one of our names, which begins as that name promises.
pub(crate) fn is_our_file(entry: &fs::DirEntry) -> bool {
    let name = entry.file_name();
    let name = name.to_str().unwrap_or_default();
    let unfinished = name.strip_prefix(WRITING);
    let Some(expected) = role(unfinished.unwrap_or(name)).map(signature) else { return false };
    let mut start = Vec::new();
    let read = |file: File| file.take(expected.len() as u64).read_to_end(&mut start);
    entry.file_type().is_ok_and(|kind| kind.is_file())
        && File::open(entry.path()).and_then(read).is_ok()
        && (start == expected || unfinished.is_some() && expected.starts_with(&start))
}

/// Whether `folder` is a checkpoint or a draft, or a copy of one that has lost its marker.
pub(crate) fn is_checkpoint(folder: &Path) -> io::Result<bool> {
    Ok(has_flag(folder, MARKER) || fs::read_dir(folder)?.flatten().any(|file| is_our_file(&file)))
}
