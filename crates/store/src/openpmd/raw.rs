//! The calls to HDF5 that its safe wrapper lacks.
//!
//! Each runs in `sync`, which holds the library's lock and keeps it from printing its errors.

#![allow(unsafe_code)]

use hdf5_metno::plist::DatasetCreate;
use hdf5_metno::sync::sync;
use hdf5_metno::types::TypeDescriptor;
use hdf5_metno::{Attribute, Dataset, Dataspace, Datatype, H5Type, Hyperslab, Result, h5check};
use hdf5_metno_sys::h5p::H5P_DEFAULT;
use hdf5_metno_sys::{h5a, h5d, h5p};
use imbrex_codec::Type;
use std::ops::Range;

pub(super) fn descriptor(element: Type) -> TypeDescriptor {
    match element {
        Type::F32 => f32::type_descriptor(),
        Type::F64 => f64::type_descriptor(),
        Type::I8 => i8::type_descriptor(),
        Type::I16 => i16::type_descriptor(),
        Type::I32 => i32::type_descriptor(),
        Type::I64 => i64::type_descriptor(),
        Type::U8 => u8::type_descriptor(),
        Type::U16 => u16::type_descriptor(),
        Type::U32 => u32::type_descriptor(),
        Type::U64 => u64::type_descriptor(),
    }
}

/// Lengths in the type that the wrapper wants.
pub(super) fn lengths(shape: &[u64]) -> Vec<usize> {
    shape.iter().map(|&n| n as usize).collect()
}

/// A box of cells, counted from `origin`.
pub(super) fn slab(cells: &[Range<u64>], origin: &[u64]) -> Hyperslab {
    let axis = |(range, at): (&Range<u64>, &u64)| {
        ((range.start - at) as usize..(range.end - at) as usize).into()
    };
    cells.iter().zip(origin).map(axis).collect::<Vec<_>>().into()
}

/// Stores an encoded chunk as it is. Each bit of `skipped` marks a filter that was not applied.
pub(super) fn write_chunk(
    dataset: &Dataset,
    first_cell: &[u64],
    skipped: u32,
    bytes: &[u8],
) -> Result<()> {
    assert_eq!(first_cell.len(), dataset.ndim());
    let (id, at, data) = (dataset.id(), first_cell.as_ptr(), bytes.as_ptr().cast());
    sync(|| {
        // SAFETY: `at` has a number for each axis, and `data` has the length that is given.
        h5check(unsafe { h5d::H5Dwrite_chunk(id, H5P_DEFAULT, skipped, at, bytes.len(), data) })
    })?;
    Ok(())
}

/// Reads the cells that `from` selects to those that `to` selects. `into` holds all of `to`.
pub(super) fn read(
    dataset: &Dataset,
    element: Type,
    (from, to): (&Dataspace, &Dataspace),
    into: &mut [u8],
) -> Result<()> {
    assert_eq!(into.len(), to.size() * element.size());
    let kind = Datatype::from_descriptor(&descriptor(element))?;
    let (id, data) = (dataset.id(), into.as_mut_ptr().cast());
    sync(|| {
        // SAFETY: `data` has room for the whole extent of `to`, in this type.
        h5check(unsafe { h5d::H5Dread(id, kind.id(), to.id(), from.id(), H5P_DEFAULT, data) })
    })?;
    Ok(())
}

/// Gives an attribute of fixed-length strings its bytes.
pub(super) fn write_strings(attribute: &Attribute, bytes: &[u8]) -> Result<()> {
    let kind = attribute.dtype()?;
    assert_eq!(bytes.len(), attribute.size() * kind.size());
    // SAFETY: there are as many bytes as the attribute holds, and its type has no pointers.
    sync(|| h5check(unsafe { h5a::H5Awrite(attribute.id(), kind.id(), bytes.as_ptr().cast()) }))?;
    Ok(())
}

/// The settings for a new dataset that has this fill value, or else zero.
pub(super) fn with_fill(element: Type, fill: Option<&[u8]>) -> Result<DatasetCreate> {
    let settings = DatasetCreate::try_new()?;
    if let Some(fill) = fill {
        assert_eq!(fill.len(), element.size());
        let (kind, data) = (Datatype::from_descriptor(&descriptor(element))?, fill.as_ptr().cast());
        // SAFETY: `data` is one value of this type, which the library copies.
        sync(|| h5check(unsafe { h5p::H5Pset_fill_value(settings.id(), kind.id(), data) }))?;
    }
    Ok(settings)
}

/// The bytes of a dataset's fill value.
pub(super) fn fill(settings: &DatasetCreate, element: Type) -> Result<Vec<u8>> {
    let mut fill = vec![0; element.size()];
    let (kind, data) = (Datatype::from_descriptor(&descriptor(element))?, fill.as_mut_ptr().cast());
    // SAFETY: `data` has room for one value of this type.
    sync(|| h5check(unsafe { h5p::H5Pget_fill_value(settings.id(), kind.id(), data) }))?;
    Ok(fill)
}

/// The files that a virtual dataset joins. Names are cut to 127 bytes, which is more than ours take.
pub(super) fn sources(settings: &DatasetCreate) -> Result<Vec<String>> {
    let (id, mut count) = (settings.id(), 0);
    // SAFETY: the library writes one number to `count`.
    sync(|| h5check(unsafe { h5p::H5Pget_virtual_count(id, &mut count) }))?;
    let source = |index| {
        let mut name = [0u8; 128];
        let (data, room) = (name.as_mut_ptr().cast(), name.len() - 1);
        // SAFETY: the library writes at most `room` bytes to `data`.
        sync(|| h5check(unsafe { h5p::H5Pget_virtual_filename(id, index, data, room) }))?;
        Ok(String::from_utf8_lossy(&name).trim_end_matches('\0').to_owned())
    };
    (0..count).map(source).collect()
}
