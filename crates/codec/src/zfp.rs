//! zfp streams with the full header, as zfpy reads and writes them.

use crate::Type;
use bytemuck::{Pod, cast_slice, cast_slice_mut, try_cast_slice_mut};
use imbrex_core::Bytes;
use zfp_rs::{
    ZFP_HEADER_MAX_BITS, ZfpBitStreamRef, ZfpBitStreamRefMut, ZfpConfig, ZfpField, ZfpFieldMut,
    ZfpHeaderMask, ZfpScalar,
};

/// Encodes floats so that each decodes to within `bound`, or else exactly.
pub(crate) fn encode(
    bound: f64,
    element: Type,
    shape: &[usize],
    raw: &Bytes,
) -> Result<Bytes, String> {
    match element {
        Type::F32 => within::<f32>(bound, shape, cast_slice(raw)),
        Type::F64 => within::<f64>(bound, shape, cast_slice(raw)),
        _ => Err(format!("zfp is for f32 and f64, not {element}; use a lossless codec")),
    }
}

/// Whether `stream` held a chunk of this type and shape, which is now in `into`.
pub(crate) fn decode(element: Type, shape: &[usize], stream: &[u8], into: &mut [u8]) -> bool {
    match element {
        Type::F32 => read_unaligned::<f32>(shape, stream, into),
        Type::F64 => read_unaligned::<f64>(shape, stream, into),
        _ => false,
    }
}

/// The axes as zfp lists them: fastest first, then zeros. The header shares 48 bits between
/// them, so a chunk with too long an axis is coded as one row.
fn axes(shape: &[usize]) -> [usize; 4] {
    let fits = (1..=4).contains(&shape.len())
        && shape.iter().all(|&len| len as u64 <= 1 << (48 / shape.len()));
    if !fits {
        return [shape.iter().product(), 0, 0, 0];
    }
    std::array::from_fn(|axis| shape.iter().rev().nth(axis).copied().unwrap_or(0))
}

fn within<T>(bound: f64, shape: &[usize], values: &[T]) -> Result<Bytes, String>
where
    T: ZfpScalar + Pod + Into<f64>,
{
    let wide = |value: &T| -> f64 { (*value).into() };
    // zfp keeps about 60 bits below a block's largest value (30 for f32), whatever the bound.
    if values.iter().all(|value| wide(value).is_finite()) {
        let stream = write(&ZfpConfig::fixed_accuracy(bound), shape, values)?;
        let mut back = Bytes::scratch(size_of_val(values));
        let back: &mut [T] = cast_slice_mut(back.make_mut());
        // The strict test also catches an error that only rounds down to the bound.
        if read(shape, &stream, back).is_some()
            && values.iter().zip(&*back).all(|(a, b)| (wide(a) - wide(b)).abs() < bound)
        {
            return Ok(stream);
        }
    }
    write(&ZfpConfig::reversible(), shape, values)
}

fn write<T: ZfpScalar>(config: &ZfpConfig, shape: &[usize], values: &[T]) -> Result<Bytes, String> {
    let failed = |why: &dyn std::fmt::Display| {
        format!("zfp could not encode a chunk of shape {shape:?}: {why}")
    };
    let field = ZfpField::new(values, axes(shape)).map_err(|error| failed(&error))?;
    let metadata = field.metadata();
    let most = config.maximum_size(metadata.scalar_type, field.dims());
    let most = most.ok_or_else(|| failed(&"it is too large"))? + ZFP_HEADER_MAX_BITS as usize / 8;
    let mut out = Bytes::scratch(most.next_multiple_of(8));
    let mut stream = ZfpBitStreamRefMut::from_words(cast_slice_mut(out.make_mut()));
    stream.write_header(config, &metadata, ZfpHeaderMask::FULL).map_err(|error| failed(&error))?;
    let len = stream.compress(config, &field).map_err(|error| failed(&error))?;
    Ok(Bytes::copy_of(&out[..len]))
}

fn read<T: ZfpScalar>(shape: &[usize], stream: &Bytes, into: &mut [T]) -> Option<()> {
    let mut stream = ZfpBitStreamRef::from_bytes(stream)?;
    let header = stream.read_header(ZfpHeaderMask::FULL).ok()?;
    let mut field = ZfpFieldMut::new(into, axes(shape)).ok()?;
    if header.metadata? != field.metadata() {
        return None;
    }
    stream.decompress(&header.config?, &mut field).ok().map(drop)
}

fn read_unaligned<T: ZfpScalar + Pod>(shape: &[usize], stream: &[u8], into: &mut [u8]) -> bool {
    let stream = Bytes::copy_of(stream);
    if let Ok(values) = try_cast_slice_mut::<u8, T>(into) {
        return read(shape, &stream, values).is_some();
    }
    let mut aligned = Bytes::scratch(into.len());
    let done = read::<T>(shape, &stream, cast_slice_mut(aligned.make_mut()));
    done.map(|()| into.copy_from_slice(&aligned)).is_some()
}
