//! Compiled code on disk.
//!
//! A file is named by the SHA-256 of all that went into it. It holds `HEADER`, the SHA-256 of that
//! key and the code, and the code.

#![allow(unsafe_code)]

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

const HEADER: &[u8] = b"imbrex kernel 1\n";

/// The largest code that is kept.
const LIMIT: usize = 256 << 20;

pub(super) struct Entry<'a> {
    folder: &'a Path,
    key: [u8; 32],
}

impl<'a> Entry<'a> {
    pub(super) fn new(folder: &'a Path, inputs: &[&str]) -> Self {
        let mut hash = Sha256::new_with_prefix(HEADER);
        for input in inputs {
            hash.update((input.len() as u64).to_le_bytes());
            hash.update(input);
        }
        Self { folder, key: hash.finalize().into() }
    }

    fn path(&self) -> PathBuf {
        let name: String = self.key.iter().map(|byte| format!("{byte:02x}")).collect();
        self.folder.join(name + ".kernel")
    }

    fn checksum(&self, code: &[u8]) -> [u8; 32] {
        Sha256::new_with_prefix(self.key).chain_update(code).finalize().into()
    }

    /// The code, if it is whole and no one but this user can have written it.
    pub(super) fn read(&self) -> Option<Vec<u8>> {
        // Without the flag, opening a pipe would wait for a writer.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(self.path());
        let file = file.ok()?;
        let about = file.metadata().ok()?;
        // SAFETY: it takes nothing and cannot fail.
        let user = unsafe { libc::geteuid() };
        if !about.is_file() || about.uid() != user || about.mode() & 0o022 != 0 {
            return None;
        }
        let mut bytes = Vec::new();
        file.take((HEADER.len() + 32 + LIMIT) as u64).read_to_end(&mut bytes).ok()?;
        let (checksum, code) = bytes.strip_prefix(HEADER)?.split_first_chunk()?;
        (*checksum == self.checksum(code)).then(|| code.to_vec())
    }

    /// The file appears whole or not at all, however many processes write it. It is not synced:
    /// the checksum catches what a power cut leaves.
    pub(super) fn write(&self, code: &[u8]) -> io::Result<()> {
        if code.len() > LIMIT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        DirBuilder::new().recursive(true).mode(0o700).create(self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(self.folder)?;
        file.write_all(&[HEADER, &self.checksum(code), code].concat())?;
        file.persist(self.path())?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    #[test]
    fn code_comes_back_only_for_the_same_inputs() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("new/folder");
        let (entry, other) = (Entry::new(&folder, &["ab", "c"]), Entry::new(&folder, &["a", "bc"]));
        entry.write(b"code").unwrap();
        assert_eq!(entry.read().unwrap(), b"code");
        assert_eq!(other.read(), None);
        fs::copy(entry.path(), other.path()).unwrap();
        assert_eq!(other.read(), None);
        for path in [folder.clone(), entry.path()] {
            assert_eq!(path.metadata().unwrap().mode() & 0o077, 0, "{path:?}");
        }
    }

    #[test]
    fn a_damaged_or_foreign_file_is_passed_over_and_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let entry = Entry::new(folder.path(), &["source"]);
        entry.write(b"code").unwrap();
        let whole = fs::read(entry.path()).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped[..], &whole[..at]] {
                fs::write(entry.path(), damaged).unwrap();
                assert_eq!(entry.read(), None, "byte {at}");
            }
        }
        fs::write(entry.path(), whole).unwrap();
        fs::set_permissions(entry.path(), Permissions::from_mode(0o666)).unwrap();
        assert_eq!(entry.read(), None);
        entry.write(b"code").unwrap();
        assert_eq!(entry.read().unwrap(), b"code");
    }

    #[test]
    fn writers_at_once_never_show_a_part() {
        let folder = tempfile::tempdir().unwrap();
        let (entry, code) = (Entry::new(folder.path(), &["source"]), vec![7; 5000]);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..10 {
                        entry.write(&code).unwrap();
                        assert_eq!(entry.read().as_ref(), Some(&code));
                    }
                });
            }
        });
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
