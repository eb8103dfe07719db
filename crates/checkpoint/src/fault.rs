//! What can go wrong, in words for the person who runs the job.

use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::path::Path;

/// A failure to write or read a checkpoint. It displays the file, the cause and the fix.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    message: String,
    damage: bool,
}

impl Fault {
    /// Whether a file is truncated, changed, missing or unreadable, so that an older checkpoint
    /// should be tried. A format that this build does not read and a failure to write are not
    /// damage.
    pub fn is_damage(&self) -> bool {
        self.damage
    }

    pub(crate) fn new(path: &Path, cause: impl Display, fix: impl Display) -> Self {
        Self { message: format!("{} {cause}; {fix}", path.display()), damage: false }
    }

    pub(crate) fn damage(path: &Path, cause: impl Display) -> Self {
        let fix = "restore it from a backup, or use an older checkpoint";
        Self { damage: true, ..Self::new(path, cause, fix) }
    }

    pub(crate) fn reading(path: &Path, error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => Self::damage(path, "is missing"),
            ErrorKind::UnexpectedEof => Self::damage(path, "is truncated"),
            _ => Self::damage(path, format_args!("cannot be read: {error}")),
        }
    }

    pub(crate) fn writing(path: &Path, error: io::Error) -> Self {
        let room = "free some space, keep fewer checkpoints, or choose a folder on another disk";
        let (cause, fix) = match error.kind() {
            ErrorKind::StorageFull => ("the disk is full".into(), room),
            ErrorKind::QuotaExceeded => ("the disk quota is used up".into(), room),
            ErrorKind::FileTooLarge => (
                "it is larger than a file may be here".into(),
                "raise `ulimit -f`, or use more ranks so that each part is smaller",
            ),
            ErrorKind::AlreadyExists => (
                "something of that name is in the way".into(),
                "move that away, and give each job a checkpoint folder of its own",
            ),
            ErrorKind::NotADirectory => (
                "a part of that path is a file, not a folder".into(),
                "choose another folder for checkpoints",
            ),
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                (error.to_string(), "choose a checkpoint folder that you may write to")
            }
            _ => (error.to_string(), "check the disk, or choose another folder for checkpoints"),
        };
        Self::new(path, format_args!("cannot be written: {cause}"), fix)
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}
