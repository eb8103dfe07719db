//! NumPy's number types, as `f64`.

use npyz::{Endianness, TypeChar, TypeStr};

/// Decodes the cells of one array.
pub(super) struct Cells {
    kind: TypeChar,
    size: usize,
    big_endian: bool,
    long: LongDoubles,
}

impl Cells {
    pub(super) fn new(dtype: &TypeStr) -> Result<Self, String> {
        let (found, fix) = match dtype.type_char() {
            kind @ (TypeChar::Float | TypeChar::Int | TypeChar::Uint | TypeChar::Bool) => {
                let big_endian = dtype.endianness() == Endianness::Big;
                let size = dtype.size_field() as usize;
                return Ok(Self { kind, size, big_endian, long: LongDoubles::default() });
            }
            TypeChar::Complex => ("complex numbers", "a.real or abs(a)"),
            TypeChar::Object => ("Python objects", "a.astype(float)"),
            _ => ("text, times or raw bytes", "a.astype(float)"),
        };
        Err(format!("it holds {found} ({dtype}), and real numbers are needed; save {fix}"))
    }

    /// The bytes in a cell.
    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// Appends the whole cells in `bytes` to `out`.
    pub(super) fn decode(&mut self, bytes: &mut [u8], out: &mut Vec<f64>) {
        fn each<const N: usize>(bytes: &[u8], out: &mut Vec<f64>, f: impl FnMut([u8; N]) -> f64) {
            out.extend(bytes.as_chunks().0.iter().copied().map(f));
        }
        if self.big_endian {
            bytes.chunks_exact_mut(self.size).for_each(<[u8]>::reverse);
        }
        // npyz accepts only the sizes that NumPy has, so each last arm is the one size left.
        match (self.kind, self.size) {
            (TypeChar::Float, 2) => each(bytes, out, |b| half::f16::from_le_bytes(b).to_f64()),
            (TypeChar::Float, 4) => each(bytes, out, |b| f32::from_le_bytes(b).into()),
            (TypeChar::Float, 8) => each(bytes, out, f64::from_le_bytes),
            (TypeChar::Float, _) => each(bytes, out, |b| self.long.decode(u128::from_le_bytes(b))),
            (TypeChar::Int, 1) => each(bytes, out, |b| i8::from_le_bytes(b).into()),
            (TypeChar::Int, 2) => each(bytes, out, |b| i16::from_le_bytes(b).into()),
            (TypeChar::Int, 4) => each(bytes, out, |b| i32::from_le_bytes(b).into()),
            (TypeChar::Int, _) => each(bytes, out, |b| i64::from_le_bytes(b) as f64),
            (_, 1) => each(bytes, out, |[byte]| byte.into()),
            (_, 2) => each(bytes, out, |b| u16::from_le_bytes(b).into()),
            (_, 4) => each(bytes, out, |b| u32::from_le_bytes(b).into()),
            (_, _) => each(bytes, out, |b| u64::from_le_bytes(b) as f64),
        }
    }

    /// Fails if the cells turned out not to be of a known type.
    pub(super) fn finish(self) -> Result<(), String> {
        if self.long.invalid || (self.long.padded && !self.long.nonzero) {
            return Err("its long doubles do not look like x86's; save a.astype(float)".into());
        }
        Ok(())
    }
}

/// Decodes x86's 80-bit floats, each followed by six bytes of arbitrary padding.
///
/// Other CPUs give the same type name to other formats, so this watches for signs of those: a
/// leading bit that contradicts the exponent, or an array with nothing but padding in it.
#[derive(Default)]
struct LongDoubles {
    invalid: bool,
    padded: bool,
    nonzero: bool,
}

impl LongDoubles {
    fn decode(&mut self, bits: u128) -> f64 {
        let significand = bits & u128::from(u64::MAX);
        let biased = (bits >> 64) as i32 & 0x7fff;
        self.invalid |= (biased != 0) != (significand >> 63 == 1);
        self.padded |= bits >> 80 != 0;
        self.nonzero |= significand != 0;

        let magnitude = match biased - 16383 {
            16384 if significand != 1 << 63 => f64::NAN,
            1024.. => f64::INFINITY,
            ..-1075 => 0.0,
            exponent => {
                // Round to nearest, ties to even. The leading bit carries into the exponent.
                let dropped = 11 + (-1022 - exponent).max(0);
                let odd = (significand >> dropped) & 1;
                let rounded = (significand + (1 << (dropped - 1)) - 1 + odd) >> dropped;
                f64::from_bits((((exponent + 1022).max(0) as u64) << 52) + rounded as u64)
            }
        };
        if (bits >> 79) & 1 == 1 { -magnitude } else { magnitude }
    }
}
