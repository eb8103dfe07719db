//! Durable changes to the file system that never replace what is there.

use crate::direct::Direct;
use crate::{Fault, names};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

/// Makes the file with this role, durably. It gets its name only once it is whole, and a failure
/// removes what was written.
pub(crate) fn publish<T>(
    draft: &Path,
    role: u32,
    fill: impl FnOnce(&mut Direct) -> io::Result<T>,
) -> Result<T, Fault> {
    let name = names::file(role);
    let (path, unfinished) = (draft.join(&name), draft.join(format!("{}{name}", names::WRITING)));
    let fault = |error| Fault::writing(&path, error);
    let file = File::create_new(&unfinished).map_err(fault)?;
    let mut out = Direct::new(file);
    let filled = fill(&mut out)
        .and_then(|value| out.flush().and_then(|()| out.file.sync_all()).map(|()| value));
    drop(out);
    let named = filled.and_then(|value| rename(&unfinished, &path).map(|()| value));
    if named.is_err() {
        // If this fails too, the next commit removes it with the rest of the draft.
        let _ = fs::remove_file(&unfinished);
    }
    named.and_then(|value| sync_folder(draft).map(|()| value)).map_err(fault)
}

/// Renames, unless `to` exists.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    match os::rename_new(from, to) {
        // NFS, for one, cannot look and rename in a single step.
        Err(error) if is_unsupported(&error) => match fs::symlink_metadata(to) {
            Ok(_) => Err(ErrorKind::AlreadyExists.into()),
            Err(_) => fs::rename(from, to),
        },
        result => result,
    }
}

/// Makes the names in a folder durable, where the file system has a way to ask for that.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        Err(error) if is_unsupported(&error) => Ok(()),
        result => result,
    }
}

fn is_unsupported(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported)
}

#[cfg(target_os = "linux")]
mod os {
    use super::{Path, io};
    use rustix::fs::{CWD, RenameFlags, renameat_with};

    pub(super) fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
        Ok(renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    use super::{ErrorKind, Path, io};

    pub(super) fn rename_new(_: &Path, _: &Path) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use imbrex_core::wire::Parcel;

    #[test]
    fn a_full_disk_is_named_and_the_bytes_written_are_removed() {
        let Ok(full) = File::options().write(true).open("/dev/full") else {
            return println!("skipped: there is no /dev/full");
        };
        let draft = tempfile::tempdir().unwrap();
        let fault = publish(draft.path(), 2, |out| {
            out.write_all(b"all that fitted")?;
            crate::format::write(full, 2, vec![Parcel::of("the rest").unwrap()], Default::default())
        })
        .unwrap_err();
        let text = fault.to_string();
        assert!(text.contains("/part-00002 cannot be written: the disk is full; free"), "{text}");
        assert!(!fault.is_damage());
        assert_eq!(fs::read_dir(draft.path()).unwrap().count(), 0);
    }
}
