//! Two-dimensional NumPy `.npy` files.

mod cell;
mod header;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use npyz::WriterBuilder;
use tempfile::NamedTempFile;

use crate::InputError;
use crate::error::unreadable;
use header::Header;

/// Bytes decoded at a time: a multiple of every cell size.
const CHUNK: usize = 1 << 18;

/// A two-dimensional array.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub cols: usize,
    /// `rows * cols` cells, row by row.
    pub data: Vec<f64>,
}

/// Reads a 2D array of floats, integers or booleans, rounding each to the nearest `f64`.
///
/// It takes format versions 1 to 3, both byte orders, and C or Fortran order. A `longdouble` must
/// be x86's. NaN and infinite cells are kept. The header may be up to 64 KiB, and the array must
/// fit in memory (twice, for Fortran order).
pub fn read(path: impl AsRef<Path>) -> Result<Field, InputError> {
    let file = File::open(&path).map_err(unreadable);
    file.and_then(decode).map_err(|cause| InputError::new(path, cause))
}

fn decode(mut input: impl Read) -> Result<Field, String> {
    let Header { rows, cols, bytes, fortran, mut cells } = Header::read(&mut input)?;
    let too_large = |_| format!("its {rows} × {cols} cells do not fit in this machine's memory");

    // Memory grows with what the file holds, never with what its header claims.
    let (mut data, mut chunk, mut found) = (Vec::new(), Vec::with_capacity(CHUNK), 0);
    while found < bytes {
        let wanted = CHUNK.min(bytes - found);
        chunk.clear();
        let got = input.by_ref().take(wanted as u64).read_to_end(&mut chunk).map_err(unreadable)?;
        found += got;
        if got < wanted {
            return Err(format!(
                "the file is cut short: its {rows} × {cols} cells need {bytes} bytes, and it \
                 holds {found}; copy or save it again"
            ));
        }
        data.try_reserve(got / cells.size()).map_err(too_large)?;
        cells.decode(&mut chunk, &mut data);
    }
    if input.read(&mut [0]).map_err(unreadable)? > 0 {
        return Err(format!(
            "more data follows its {rows} × {cols} cells; save one array per file, and copy it \
             as binary"
        ));
    }
    cells.finish()?;

    if fortran && !data.is_empty() {
        let mut by_rows = Vec::new();
        by_rows.try_reserve_exact(data.len()).map_err(too_large)?;
        for i in 0..rows {
            by_rows.extend(data[i..].iter().step_by(rows));
        }
        data = by_rows;
    }
    data.shrink_to_fit();
    Ok(Field { rows, cols, data })
}

/// Saves `field` as `float64` in C order. The error's message names the path.
///
/// The file appears whole or not at all, since it is written beside `path` and then renamed.
/// A device or a pipe is written in place.
pub fn write(path: impl AsRef<Path>, field: &Field) -> io::Result<()> {
    let path = path.as_ref();
    let save = || match stage(path)? {
        Some((staged, target)) => {
            encode(staged.as_file(), field)?;
            staged.as_file().sync_all()?;
            staged.persist(target).map(drop).map_err(|failure| failure.error)
        }
        None => encode(&File::create(path)?, field),
    };
    save().map_err(|e| io::Error::new(e.kind(), format!("cannot write {}: {e}", path.display())))
}

/// Checks that [`write()`] can create `path`, so that a bad path fails before a long run does.
/// It leaves nothing behind, and an existing file as it is.
pub fn check_writable(path: impl AsRef<Path>) -> Result<(), InputError> {
    stage(path.as_ref())
        .map(drop)
        .map_err(|error| InputError::new(path, format_args!("cannot write there: {error}")))
}

/// Makes a temporary file and gives the path that it will replace, or none for a device or pipe.
fn stage(path: &Path) -> io::Result<Option<(NamedTempFile, PathBuf)>> {
    let folder_error = || io::Error::other("this is a folder; name a file in it");
    let (target, permissions) = match fs::metadata(path) {
        Ok(found) if found.is_dir() => return Err(folder_error()),
        Ok(found) if !found.is_file() => return Ok(None),
        Ok(found) => {
            // A rename would replace a read-only file, or the link to a file.
            File::options().append(true).open(path)?;
            (fs::canonicalize(path)?, Some(found.permissions()))
        }
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        Err(_) if path.to_string_lossy().ends_with(std::path::is_separator) => {
            return Err(folder_error());
        }
        Err(_) => (std::path::absolute(path)?, None),
    };
    let folder = target.parent().ok_or_else(folder_error)?;
    if !folder.is_dir() {
        return Err(io::Error::other(format!("create the folder {} first", folder.display())));
    }
    // `create_new` follows the umask, where a temporary file would be private.
    let staged = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    if let Some(permissions) = permissions {
        // Some file systems have no permissions to keep.
        let _ = staged.as_file().set_permissions(permissions);
    }
    Ok(Some((staged, target)))
}

fn encode(file: &File, field: &Field) -> io::Result<()> {
    if field.rows.checked_mul(field.cols) != Some(field.data.len()) {
        return Err(io::Error::other("the field's shape does not match its cells"));
    }
    let mut out = BufWriter::with_capacity(CHUNK, file);
    let mut array = npyz::WriteOptions::<f64>::new()
        .default_dtype()
        .shape(&[field.rows as u64, field.cols as u64])
        .writer(&mut out)
        .begin_nd()?;
    array.extend(field.data.iter().copied())?;
    array.finish()?;
    out.flush()
}
