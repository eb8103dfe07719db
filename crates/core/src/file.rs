//! Small files that people edit: reading them however they were saved, and replacing them whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

/// The text of a file of at most `most` bytes, with `\n` for every line end.
///
/// # Errors
/// A phrase to follow the file's name, if it cannot be read, is too large or is not text. In the
/// last case it says to save the file as `form`.
pub fn read_text(path: &Path, most: u64, form: &str) -> Result<String, String> {
    let unreadable = |error| format!("cannot be read: {error}");
    let file = File::open(path).map_err(unreadable)?;
    let mut bytes = Vec::new();
    // A pipe or a device does not know its length.
    if file.metadata().map_err(unreadable)?.len() > most
        || file.take(most + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > most
    {
        return Err(format!("is too large; the limit is {} MiB", most >> 20));
    }
    decode(&bytes).ok_or_else(|| {
        format!("is not text in UTF-8, or in UTF-16 with a byte-order mark; save it as {form}")
    })
}

fn decode(bytes: &[u8]) -> Option<String> {
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(bytes.as_chunks().0.iter().copied().map(unit)))
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes).into(),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes).into(),
        // Other encodings differ only in titles and notes.
        bytes => String::from_utf8_lossy(bytes),
    };
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    (!text.contains('\0')).then(|| text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Replaces the file with what `write` writes. A reader sees the old file or the new, never a part.
///
/// # Errors
/// If `write` fails, or the file cannot be written. The old file is then as it was.
pub fn replace(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let fill = |file: &File| {
        let mut out = BufWriter::new(file);
        write(&mut out).and_then(|()| out.flush())
    };
    // A rename would replace a pipe or a device, or a link in place of the file it leads to.
    if path.metadata().is_ok_and(|there| !there.is_file()) {
        return fill(&File::create(path)?);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let (draft, file) = loop {
        let number = DRAFTS.fetch_add(1, Ordering::Relaxed);
        let draft = path.with_file_name(format!(".imbrex-{}-{number}", std::process::id()));
        match File::create_new(&draft) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            file => break (draft, file?),
        }
    };
    let placed = fill(&file).and_then(|()| file.sync_all()).and_then(|()| fs::rename(&draft, path));
    placed.inspect_err(|_| _ = fs::remove_file(&draft))
}

#[cfg(all(test, not(loom), not(miri)))]
mod tests {
    use super::*;

    #[test]
    fn text_reads_the_same_however_it_was_saved() {
        let wide = |unit: fn(u16) -> [u8; 2]| {
            Vec::from_iter("\u{feff}é\r\nb\r\n".encode_utf16().flat_map(unit))
        };
        let narrow = ["é\nb\n", "\u{feff}é\r\nb\r\n\u{1a}", "é\rb\r"].map(Vec::from);
        for bytes in narrow.into_iter().chain([wide(u16::to_le_bytes), wide(u16::to_be_bytes)]) {
            assert_eq!(decode(&bytes).as_deref(), Some("é\nb\n"));
        }
        assert_eq!(decode(b"a\0b\0"), None);
    }

    #[cfg(unix)]
    #[test]
    fn an_endless_file_is_refused() {
        let why = read_text("/dev/zero".as_ref(), 1 << 20, "UTF-8").unwrap_err();
        assert!(why.contains("limit is 1 MiB"));
    }

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("plan");
        replace(&path, |out| out.write_all(b"old")).unwrap();
        replace(&path, |out| out.write_all(b"new").and(Err(io::Error::other("full")))).unwrap_err();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
