//! Sparse matrices in Matrix Market coordinate files.

#[cfg(test)]
mod tests;
mod text;

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{packed, unreadable};
use crate::{InputError, memory};
use text::{Lines, number, quote, whole};

const BANNER: &str = "%%MatrixMarket matrix coordinate real general";

/// A sparse matrix.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub cols: usize,
    /// Row, column and value, counting from 0, in the file's order. The mirror image of a
    /// symmetric file's entry follows it. Repeated entries and explicit zeros are kept.
    pub entries: Vec<(u32, u32, f64)>,
    /// The file held complex numbers, and each value is only a modulus.
    pub complex: bool,
}

/// Reads a real, integer, complex or pattern file of any symmetry. A pattern's values are 1.
///
/// The text may be UTF-8 or UTF-16, with any line ending and letter case, blank lines, `%` or `#`
/// comments and Fortran's `D` exponents. Spaces, tabs, commas or semicolons separate the fields.
/// Values must be finite. There may be up to 2³² − 1 rows and columns, and the file may take a
/// quarter of the memory. Its banner must be in the first MiB.
pub fn read(path: impl AsRef<Path>) -> Result<Matrix, InputError> {
    let bytes = load(path.as_ref());
    bytes.and_then(|bytes| decode(&bytes)).map_err(|cause| InputError::new(path, cause))
}

/// The file, or only its start if that shows it to be something else. It may be endless.
fn load(path: &Path) -> Result<Vec<u8>, String> {
    const START: u64 = 1 << 20;
    let (file, mut bytes) = (File::open(path).map_err(unreadable)?, Vec::new());
    let read = (&file).take(START).read_to_end(&mut bytes).map_err(unreadable)?;
    if (read as u64) < START || banner(&mut Lines::new(&text::normalise(&bytes))).is_err() {
        return Ok(bytes);
    }
    // The text may be copied once, and its entries take about as much again.
    let most = memory::capacity().map_or(u64::MAX, |bytes| bytes as u64 / 4);
    if file.metadata().map_err(unreadable)?.len() > most
        || START + (&file).take(most).read_to_end(&mut bytes).map_err(unreadable)? as u64 > most
    {
        let most = most as f64 / 1e9;
        return Err(format!("it is above {most:.1} GB, a quarter of the memory; run with more"));
    }
    Ok(bytes)
}

#[derive(Clone, Copy, PartialEq)]
enum Values {
    Pattern,
    Real,
    Complex,
}

#[derive(Clone, Copy, PartialEq)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
}

fn decode(bytes: &[u8]) -> Result<Matrix, String> {
    if let Some(advice) = packed(bytes) {
        return Err(advice);
    }
    let text = text::normalise(bytes);
    if text.trim_ascii().is_empty() {
        return Err(format!("the file is empty; it should start like `{BANNER}`"));
    }
    let mut lines = Lines::new(&text);
    parse(&mut lines, text.len()).map_err(|cause| format!("line {}: {cause}", lines.number()))
}

/// On an error, `lines` is left at the line to blame.
fn parse(lines: &mut Lines<'_>, bytes: usize) -> Result<Matrix, String> {
    let (values, symmetry) = banner(lines)?;
    let (rows, cols, count) = size(lines, symmetry)?;
    let size_line = lines.number();
    let (width, layout) = match values {
        Values::Pattern => (2, "row column"),
        Values::Real => (3, "row column value"),
        Values::Complex => (4, "row column real imaginary"),
    };

    // An entry takes at least four bytes, which bounds the memory if the count is false.
    let mirrored = symmetry != Symmetry::General;
    let mut entries = Vec::new();
    entries
        .try_reserve_exact(count.min(bytes as u64 / 4) as usize * (1 + usize::from(mirrored)))
        .map_err(|_| format!("{count} entries do not fit in this machine's memory"))?;
    let mut triangles = Triangles::default();
    let mut fields = [&[][..]; 4];
    for read in 0..count {
        let found = lines.fields(&mut fields);
        if found == 0 {
            return Err(format!(
                "the file ends after {read} of the {count} entries that line {size_line} \
                 promises; fetch it again or correct the count"
            ));
        } else if found != width {
            return Err(format!(
                "found {found} fields where the banner calls for `{layout}`; correct the line or \
                 the banner (decimals take a point, not a comma)"
            ));
        }
        let (i, j) = (index(fields[0], "row", rows)?, index(fields[1], "column", cols)?);
        let value = match values {
            Values::Pattern => 1.0,
            Values::Real => number(fields[2])?,
            Values::Complex => number(fields[2])?.hypot(number(fields[3])?),
        };
        if !value.is_finite() {
            return Err("the value's magnitude is not finite; scale the matrix down".into());
        }
        let negated = symmetry == Symmetry::Skew && values == Values::Real;
        if negated && i == j && value != 0.0 {
            return Err("a skew-symmetric matrix has a zero diagonal; correct the banner".into());
        }
        if mirrored && i != j {
            triangles.check(i, j, &entries)?;
            entries.extend([(i, j, value), (j, i, if negated { -value } else { value })]);
        } else {
            entries.push((i, j, value));
        }
    }
    if lines.fields(&mut fields) != 0 {
        return Err(format!(
            "there are more entries than the {count} that line {size_line} promises; correct \
             the count"
        ));
    }
    Ok(Matrix {
        rows: rows as usize,
        cols: cols as usize,
        entries,
        complex: values == Values::Complex,
    })
}

fn banner(lines: &mut Lines<'_>) -> Result<(Values, Symmetry), String> {
    let missing = || format!("not a Matrix Market file; it should start like `{BANNER}`");
    let line = loop {
        let line = lines.whole_line().ok_or_else(missing)?.trim_ascii();
        let line = String::from_utf8_lossy(&line[..line.len().min(256)]).to_lowercase();
        if let Some(rest) = line.trim_start_matches(['%', ' ', '\t']).strip_prefix("matrixmarket") {
            break rest.to_owned();
        } else if !line.is_empty() && !line.starts_with(['%', '#']) {
            return Err(missing());
        }
    };
    let mut words = [&[][..]; 4];
    Lines::new(line.as_bytes()).fields(&mut words);
    let wrong =
        |k: usize, choices| Err(format!("the banner has {} for {choices}", quote(words[k])));
    match (words[0], words[1]) {
        (b"matrix", b"coordinate") => {}
        (b"matrix", b"array") => {
            return Err(
                "this is the dense `array` format, and `coordinate` is needed; convert it \
                        with scipy.io.mmwrite(out, scipy.sparse.coo_array(scipy.io.mmread(path)))"
                    .into(),
            );
        }
        (b"matrix", _) => return wrong(1, "its format; use coordinate"),
        _ => return wrong(0, "its object; use matrix"),
    }
    let values = match words[2] {
        b"real" | b"double" | b"integer" | b"unsigned-integer" => Values::Real,
        b"complex" => Values::Complex,
        b"pattern" => Values::Pattern,
        _ => return wrong(2, "its type; use real, integer, complex or pattern"),
    };
    let symmetry = match words[3] {
        b"general" => Symmetry::General,
        b"symmetric" | b"hermitian" => Symmetry::Symmetric,
        b"skew-symmetric" => Symmetry::Skew,
        _ => return wrong(3, "its symmetry; use general, symmetric, skew-symmetric or hermitian"),
    };
    Ok((values, symmetry))
}

fn size(lines: &mut Lines<'_>, symmetry: Symmetry) -> Result<(u32, u32, u64), String> {
    let mut fields = [&[][..]; 3];
    let (3, [Some(rows), Some(cols), Some(count)]) = (lines.fields(&mut fields), fields.map(whole))
    else {
        return Err("expected the size, as three whole numbers: `rows columns entries`".into());
    };
    let (Ok(rows), Ok(cols)) = (u32::try_from(rows), u32::try_from(cols)) else {
        return Err(format!("{rows} × {cols} is past the limit of {} rows or columns", u32::MAX));
    };
    if symmetry != Symmetry::General && rows != cols {
        return Err(format!("{rows} × {cols} is not square, so the banner must say general"));
    }
    Ok((rows, cols, count))
}

#[inline]
fn index(field: &[u8], axis: &str, len: u32) -> Result<u32, String> {
    match whole(field) {
        Some(0) => Err(format!("{axis} 0: Matrix Market counts from 1; add 1 to every index")),
        Some(index) if index <= len.into() => Ok(index as u32 - 1),
        _ => Err(format!("{axis} {} must be a whole number from 1 to {len}", quote(field))),
    }
}

/// Catches a symmetric file that lists both an entry and its mirror image, which would double it.
///
/// Nearly every file keeps to one triangle, and then nothing is stored.
#[derive(Default)]
struct Triangles {
    lower: Option<bool>,
    listed: Option<HashSet<(u32, u32)>>,
}

impl Triangles {
    #[inline]
    fn check(&mut self, i: u32, j: u32, earlier: &[(u32, u32, f64)]) -> Result<(), String> {
        let lower = *self.lower.get_or_insert(i > j);
        if lower == (i > j) && self.listed.is_none() {
            return Ok(());
        }
        let listed = self.listed.get_or_insert_with(|| {
            earlier.iter().map(|&(i, j, _)| (i, j)).filter(|(i, j)| (i > j) == lower).collect()
        });
        listed.insert((i, j));
        if listed.contains(&(j, i)) {
            let (i, j) = (i + 1, j + 1);
            return Err(format!(
                "both ({i}, {j}) and ({j}, {i}) are listed; keep one triangle, or make the \
                 banner say general"
            ));
        }
        Ok(())
    }
}
