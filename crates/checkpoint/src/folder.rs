//! The folder that holds a job's checkpoints.

use crate::names::{self, Entry, MARKER, RETIRED, Stage};
use crate::{Fault, Manifest, Packing, Receipt, disk, format, prune};
use imbrex_core::wire::Parcel;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// The folder that holds a job's checkpoints. All ranks must see it, and only one job may write
/// to it at a time.
///
/// One rank calls [`begin`](Self::begin), each calls [`write_part`](Self::write_part), and one
/// gathers the receipts and calls [`commit`](Self::commit).
#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
    packing: Packing,
}

impl Folder {
    /// Names the folder, without touching the disk.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), packing: Packing::default() }
    }

    /// Sets how parts and manifests are written. Reading needs no telling.
    #[must_use]
    pub fn packing(self, packing: Packing) -> Self {
        Self { packing, ..self }
    }

    /// The path that it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the folder and its parents, and proves that it is writable. Several ranks may call
    /// this at once.
    pub fn prepare(&self) -> Result<(), Fault> {
        self.entries()?;
        let fault = |error| Fault::writing(&self.path, error);
        let path = std::path::absolute(&self.path).map_err(fault)?;
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(&path).map_err(fault)?;
        path.ancestors().skip(1).take(missing).try_for_each(disk::sync_folder).map_err(fault)?;
        // The probe is a scratch folder, so that a commit removes one that a kill leaves behind.
        let mut number = 0;
        loop {
            let probe = self.place(Stage::Scratch, number);
            match fs::create_dir(&probe) {
                Ok(()) => return prune::remove_scratch(&probe).map_err(fault),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                Err(error) => return Err(fault(error)),
            }
        }
    }

    /// Claims a number above all that there are, from 1, and makes its draft.
    pub fn begin(&self) -> Result<u64, Fault> {
        let highest = self.entries()?.into_iter().find(|entry| entry.stage != Stage::Scratch);
        let mut number = highest.map_or(0, |entry| entry.number);
        loop {
            number = number.checked_add(1).ok_or_else(|| {
                Fault::new(&self.name(number), "has the highest number there is", "rename it")
            })?;
            // The draft gets its name only once it has its marker.
            let scratch = self.place(Stage::Scratch, number);
            let draft = self.place(Stage::Draft, number);
            match fs::create_dir(&scratch) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                made => made.map_err(|error| Fault::writing(&draft, error))?,
            }
            return File::create_new(scratch.join(MARKER))
                .and_then(|_| disk::sync_folder(&scratch))
                .and_then(|()| disk::rename(&scratch, &draft))
                .and_then(|()| disk::sync_folder(&self.path))
                .map(|()| number)
                .map_err(|error| Fault::writing(&draft, error));
        }
    }

    /// Writes one part of a draft, durably, and drops each record once it is written. Parts are
    /// numbered from 0 and below `u32::MAX`. A failure leaves nothing of the part behind.
    pub fn write_part(
        &self,
        number: u64,
        part: u32,
        records: Vec<Parcel>,
    ) -> Result<Receipt, Fault> {
        disk::publish(&self.draft(number)?, part, |out| {
            format::write(out, part, records, self.packing)
        })
    }

    /// Makes a draft into a checkpoint, atomically and durably. Then it removes older drafts, and
    /// the checkpoints that are older than the newest `keep` whole ones. This one always stays.
    pub fn commit(&self, number: u64, manifest: &Manifest, keep: usize) -> Result<(), Fault> {
        let draft = self.draft(number)?;
        if let Some(part) = manifest.lacking(&draft) {
            return Err(Fault::new(&part, "is missing or has changed since it was written", SHARE));
        }
        manifest.write(&draft, self.packing)?;
        let name = self.name(number);
        disk::rename(&draft, &name)
            .and_then(|()| disk::sync_folder(&self.path))
            .map_err(|error| Fault::writing(&name, error))?;
        prune::prune(&self.path, number, keep)
    }

    /// The committed checkpoints, damaged ones included, newest first. A missing folder has none.
    pub fn list(&self) -> Result<Vec<u64>, Fault> {
        let committed = |entry: &Entry| {
            entry.stage == Stage::Committed
                && entry.is_folder
                && !names::has_flag(&entry.path, RETIRED)
                // One that cannot be opened is listed, so that reading it says what is wrong.
                && names::is_checkpoint(&entry.path)
                    .unwrap_or_else(|error| error.kind() != ErrorKind::NotFound)
        };
        Ok(self.entries()?.into_iter().filter(committed).map(|entry| entry.number).collect())
    }

    /// The path of a committed checkpoint.
    pub fn name(&self, number: u64) -> PathBuf {
        self.place(Stage::Committed, number)
    }

    /// Reads and verifies the manifest of a committed checkpoint.
    pub fn read_manifest(&self, number: u64) -> Result<Manifest, Fault> {
        Manifest::read(&self.name(number))
    }

    /// Reads one part, and verifies all of it against the manifest's `receipt`.
    pub fn read_part(
        &self,
        number: u64,
        part: u32,
        receipt: Receipt,
    ) -> Result<Vec<Parcel>, Fault> {
        let path = self.name(number).join(names::file(part));
        let (records, found) = format::read(&path, part)?;
        if found != receipt {
            return Err(Fault::damage(&path, "is from another checkpoint than its manifest"));
        }
        Ok(records)
    }

    fn place(&self, stage: Stage, number: u64) -> PathBuf {
        self.path.join(stage.name(number))
    }

    fn draft(&self, number: u64) -> Result<PathBuf, Fault> {
        let draft = self.place(Stage::Draft, number);
        if !draft.is_symlink() && names::has_flag(&draft, MARKER) {
            Ok(draft)
        } else {
            Err(Fault::new(&draft, "is missing, or is not a draft that this job began", SHARE))
        }
    }

    /// What is in the folder, once it is known to be fit to hold checkpoints.
    fn entries(&self) -> Result<Vec<Entry>, Fault> {
        let path = &self.path;
        if path.as_os_str().is_empty() {
            return Err(Fault::new(Path::new("\"\""), "is an empty path", NAME_A_FOLDER));
        }
        if names::is_checkpoint(path).unwrap_or(false) {
            let parent = fs::canonicalize(path).unwrap_or_else(|_| path.clone());
            let fix = format!("name {} instead", parent.parent().unwrap_or(&parent).display());
            return Err(Fault::new(path, "is one checkpoint, not the folder that holds them", fix));
        }
        names::entries(path).or_else(|error| match error.kind() {
            ErrorKind::NotFound => Ok(Vec::new()),
            ErrorKind::NotADirectory => {
                let file = path.ancestors().find(|file| file.exists()).unwrap_or(path);
                Err(Fault::new(file, "is a file, not a folder", NAME_A_FOLDER))
            }
            _ => Err(Fault::new(path, format!("cannot be read: {error}"), "check its permissions")),
        })
    }
}

const NAME_A_FOLDER: &str = "name a folder for the checkpoints";
const SHARE: &str = "put checkpoints in a folder that every rank can see and no other job uses";
