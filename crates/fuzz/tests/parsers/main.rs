//! The parsers that other crates make public. Private ones are fuzzed beside their code.

mod binary;
mod stored;
mod text;

use std::fs::File;
use std::io::Write;
use std::path::Path;

/// Emptying the file first would have some file systems send every case to the disk.
fn overwrite(path: impl AsRef<Path>, bytes: &[u8]) {
    let mut file = File::options().write(true).open(path).unwrap();
    file.write_all(bytes).and_then(|()| file.set_len(bytes.len() as u64)).unwrap();
}
