//! Attributes, in the types that openPMD asks for.

use super::raw;
use hdf5_metno::types::TypeDescriptor;
use hdf5_metno::{Extents, H5Type, Location, Result};

pub(super) trait Attributes {
    fn number<T: H5Type>(&self, name: &str, value: T) -> Result<()>;

    fn numbers<T: H5Type>(&self, name: &str, values: &[T]) -> Result<()>;

    fn text(&self, name: &str, text: &str) -> Result<()>;

    fn texts(&self, name: &str, texts: &[&str]) -> Result<()>;
}

impl Attributes for Location {
    fn number<T: H5Type>(&self, name: &str, value: T) -> Result<()> {
        self.new_attr::<T>().create(name)?.write_scalar(&value)
    }

    fn numbers<T: H5Type>(&self, name: &str, values: &[T]) -> Result<()> {
        self.new_attr::<T>().shape(values.len()).create(name)?.write_raw(values)
    }

    fn text(&self, name: &str, text: &str) -> Result<()> {
        strings(self, name, Extents::Scalar, &[text])
    }

    fn texts(&self, name: &str, texts: &[&str]) -> Result<()> {
        strings(self, name, texts.len().into(), texts)
    }
}

/// The standard wants strings of a fixed length, which cannot be 0.
fn strings(owner: &Location, name: &str, shape: Extents, texts: &[&str]) -> Result<()> {
    let width = texts.iter().map(|text| text.len()).fold(1, usize::max);
    let mut bytes = vec![0; texts.len() * width];
    for (room, text) in bytes.chunks_mut(width).zip(texts) {
        room[..text.len()].copy_from_slice(text.as_bytes());
    }
    let kind = match bytes.is_ascii() {
        true => TypeDescriptor::FixedAscii(width),
        false => TypeDescriptor::FixedUnicode(width),
    };
    raw::write_strings(&owner.new_attr_builder().empty_as(&kind).shape(shape).create(name)?, &bytes)
}

/// The time, some seconds after the start of 1970, as openPMD writes it.
pub(super) fn date(seconds: u64) -> String {
    let (mut year, mut month, mut day) = (1970u64, 1, seconds / 86_400);
    loop {
        let is_leap = year.is_multiple_of(if year.is_multiple_of(100) { 400 } else { 4 });
        let days = match month {
            2 => 28 + u64::from(is_leap),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if day < days {
            break;
        }
        (year, month, day) = (year + month / 12, month % 12 + 1, day - days);
    }
    let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    format!("{year}-{month:02}-{:02} {hour:02}:{minute:02}:{second:02} +0000", day + 1)
}
