//! What a file's header says, and what to tell the user when it is not a 2D array of numbers.

use std::io::Read;

use npyz::{DType, NpyHeader, Order};

use super::cell::Cells;
use crate::error::{packed, unreadable};

const MAGIC: &[u8] = b"\x93NUMPY";
const LIMIT: u32 = 1 << 16;
const STRUCTURED: &str = "it holds a structured array; save one field, as numpy.save(f, a['name'])";

pub(super) struct Header {
    pub(super) rows: usize,
    pub(super) cols: usize,
    /// The length of the data that follows.
    pub(super) bytes: usize,
    pub(super) fortran: bool,
    pub(super) cells: Cells,
}

impl Header {
    pub(super) fn read(input: &mut impl Read) -> Result<Self, String> {
        let header = parse(&frame(input)?)?;
        let DType::Plain(kind) = header.dtype() else { return Err(STRUCTURED.into()) };
        let cells = Cells::new(&kind)?;
        let &[rows, cols] = header.shape() else {
            return Err(format!(
                "it holds a {}D array of shape {:?}, and a 2D one is needed; reshape it or save \
                 one slice",
                header.shape().len(),
                header.shape()
            ));
        };
        // `parse` has checked that these fit.
        let (rows, cols) = (rows as usize, cols as usize);
        let bytes = rows * cols * cells.size();
        Ok(Self { rows, cols, bytes, fortran: header.order() == Order::Fortran, cells })
    }
}

/// Reads the header's bytes. npyz would allocate whatever length the file claims.
fn frame(input: &mut impl Read) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    input.by_ref().take(12).read_to_end(&mut bytes).map_err(unreadable)?;
    let cut = || "the file is cut short inside its header; copy or save it again".to_owned();
    let (start, len) = match bytes.strip_prefix(MAGIC) {
        None => return Err(stranger(&bytes)),
        Some(&[1, _, a, b, _, _]) => (10, u16::from_le_bytes([a, b]).into()),
        Some(&[2 | 3, _, a, b, c, d]) => (12, u32::from_le_bytes([a, b, c, d])),
        Some(&[version, _, _, _, _, _]) => {
            return Err(format!("it has .npy format version {version}; save it as version 1 to 3"));
        }
        Some(_) => return Err(cut()),
    };
    if !(2..=LIMIT).contains(&len) {
        return Err(damaged(format_args!("it claims {len} bytes, and the limit is {LIMIT}")));
    }
    let end = start + len as usize;
    input.take(end as u64 - 12).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() < end { Err(cut()) } else { Ok(bytes) }
}

fn parse(frame: &[u8]) -> Result<NpyHeader, String> {
    let mut frame = frame.to_vec();
    let text = if frame[MAGIC.len()] == 1 { &mut frame[10..] } else { &mut frame[12..] };
    if text.windows(2).any(|pair| pair == b"[(") {
        return Err(STRUCTURED.into());
    }
    // npyz's time doubles with each level of brackets. A sound header opens one, or two with `M8[s]`.
    if text.iter().filter(|byte| b"[{".contains(byte)).count() > 2 {
        return Err(damaged("it has brackets within brackets"));
    }
    // The shape is the only tuple.
    let mut pieces = text.split_mut(|&byte| byte == b'(').skip(1);
    let (Some(rest), None) = (pieces.next(), pieces.next()) else {
        return Err(damaged("it must have one shape"));
    };
    let shape = rest.split_mut(|&byte| byte == b')').next().unwrap_or_default();
    // Python 2 wrote `(3L, 4L)`.
    shape.iter_mut().filter(|byte| **byte == b'L').for_each(|byte| *byte = b' ');
    // npyz multiplies the dimensions unchecked. No cell is larger than 16 bytes.
    let shape = String::from_utf8_lossy(shape);
    let mut dimensions = shape.split(',').map(str::trim).filter(|text| !text.is_empty());
    let fits = |bytes: usize, text: &str| bytes.checked_mul(text.parse::<usize>().ok()?.max(1));
    if dimensions.try_fold(16, fits).is_none() {
        return Err(damaged(format_args!("no array has the shape ({})", shape.escape_debug())));
    }
    NpyHeader::from_reader(&frame[..])
        .map_err(|error| damaged(error.to_string().lines().next().unwrap_or_default()))
}

fn damaged(detail: impl std::fmt::Display) -> String {
    format!("its header is damaged ({detail}); save it again with numpy.save")
}

/// Says what a file that is not `.npy` seems to be.
fn stranger(start: &[u8]) -> String {
    let text = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start);
    let printable = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    if start.is_empty() {
        "the file is empty; save an array with numpy.save".into()
    } else if start.starts_with(b"PK") {
        "this is an .npz archive; unzip it and name one of the .npy files inside".into()
    } else if let Some(advice) = packed(start) {
        advice
    } else if text.iter().all(printable) || start.starts_with(b"\xff\xfe") {
        "this is text, not a .npy file; convert it with numpy.save(out, numpy.loadtxt(path))".into()
    } else {
        "this is not a .npy file; save the array with numpy.save".into()
    }
}
