//! The header of a NumPy `.npy` file, of any number of dimensions.

use std::io::Read;

use imbrex_codec::Type;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

const MAGIC: &[u8] = b"\x93NUMPY";
/// The most bytes that a header may have.
const LIMIT: usize = 1 << 16;
const STRUCTURED: &str = "it holds a structured array; save one field, as numpy.save(f, a['name'])";

pub(super) struct Header {
    /// Where the values begin.
    pub(super) start: u64,
    /// As NumPy shows it.
    pub(super) shape: Vec<u64>,
    pub(super) is_fortran: bool,
    /// NumPy's name for the type, such as `float32`.
    pub(super) name: String,
    /// The bytes of one value.
    pub(super) size: usize,
    /// Whether their order is not this machine's.
    pub(super) is_swapped: bool,
    /// What the codecs take the values for. A type that they lack is so many unsigned integers.
    pub(super) element: Type,
}

pub(super) fn header(file: impl Read) -> Result<Header, String> {
    let mut bytes = Vec::new();
    let read = file.take(12 + LIMIT as u64).read_to_end(&mut bytes);
    read.map_err(|error| format!("it cannot be read: {error}"))?;
    let header = parse(&mut bytes)?;
    let DType::Plain(dtype) = header.dtype() else { return Err(STRUCTURED.into()) };
    let size = dtype.size_field() as usize;
    let by_size = |types: [Type; 4]| types[size.ilog2().min(3) as usize];
    let unsigned = || by_size([Type::U8, Type::U16, Type::U32, Type::U64]);
    let (kind, element) = match (dtype.type_char(), size) {
        (TypeChar::Float, 4) => ("float", Type::F32),
        (TypeChar::Float, 8) => ("float", Type::F64),
        (TypeChar::Float, _) => ("float", unsigned()),
        (TypeChar::Int, _) => ("int", by_size([Type::I8, Type::I16, Type::I32, Type::I64])),
        (TypeChar::Uint, _) => ("uint", unsigned()),
        (TypeChar::Bool, _) => ("bool", Type::U8),
        _ => {
            return Err(format!(
                "it holds {dtype}, and floats or integers are needed; save a.real or a.astype(float)"
            ));
        }
    };
    Ok(Header {
        start: bytes.len() as u64,
        shape: header.shape().to_vec(),
        is_fortran: header.order() == Order::Fortran,
        name: format!("{kind}{}", 8 * size),
        size,
        is_swapped: (dtype.endianness() == Endianness::Big) != cfg!(target_endian = "big"),
        element,
    })
}

/// Cuts `bytes` down to the header. npyz believes lengths and multiplies dimensions unchecked, so
/// those are looked at first.
fn parse(bytes: &mut Vec<u8>) -> Result<NpyHeader, String> {
    let damaged = |how: &str| format!("its header is {how}; save it again with numpy.save");
    let (start, len) = match bytes.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0])),
        Some(&[2 | 3, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d])),
        Some(_) => return Err(damaged("cut short, or not of version 1 to 3")),
        None if bytes.starts_with(b"PK") => {
            return Err("it is an .npz archive; unzip it and name one of its .npy files".into());
        }
        None => return Err("it is not a .npy file; save the array with numpy.save".into()),
    };
    if len as usize > bytes.len() - start {
        return Err(damaged("cut short, or longer than 64 KiB"));
    }
    bytes.truncate(start + len as usize);
    let text = &mut bytes[start..];
    if text.contains(&b'[') {
        return Err(STRUCTURED.into());
    }
    let count = |bracket| text.iter().filter(|&&byte| byte == bracket).count();
    if (count(b'{'), count(b'(')) != (1, 1) {
        return Err(damaged("damaged"));
    }
    let shape = text.split_mut(|byte| b"()".contains(byte)).nth(1).unwrap_or_default();
    // Python 2 wrote `(3L, 4L)`.
    shape.iter_mut().filter(|byte| **byte == b'L').for_each(|byte| *byte = b' ');
    let shape = String::from_utf8_lossy(shape);
    let mut lengths = shape.split(',').map(str::trim).filter(|length| !length.is_empty());
    // No value has more than 16 bytes.
    let grow = |bytes: u64, length: &str| bytes.checked_mul(length.parse::<u64>().ok()?.max(1));
    lengths.try_fold(16, grow).ok_or_else(|| damaged("damaged, for no array has its shape"))?;
    NpyHeader::from_reader(&bytes[..]).map_err(|_| damaged("damaged"))
}
