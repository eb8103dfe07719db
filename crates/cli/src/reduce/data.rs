//! The values that the codecs are tried on: chunks from all over an array.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use imbrex_codec::Type;

use super::npy;
use crate::units;

/// The most bytes in a chunk, which is about what output uses.
const CHUNK: u64 = 1 << 20;
/// The most chunks that are read.
const CHUNKS: u64 = 16;

pub(super) struct Data {
    /// The file, the type and the shape, for people.
    pub(super) title: String,
    /// The size of the whole array.
    pub(super) bytes: u64,
    pub(super) element: Type,
    /// The shape of the sample: one to three axes, of which the last runs fastest.
    pub(super) shape: Vec<usize>,
    /// The chunks, one after another, in this machine's byte order.
    pub(super) sample: Vec<u8>,
}

impl Data {
    /// A wave packet in a field that is still zero far from it.
    pub(super) fn built_in() -> Self {
        const SIDE: usize = 512;
        let cell = |at: usize| {
            let [x, y] = [at % SIDE, at / SIDE].map(|index| 2.0 * index as f64 / SIDE as f64 - 1.0);
            let envelope = (1.0 - 2.0 * (x * x + y * y)).max(0.0);
            if envelope > 0.0 { envelope.powi(3) * (25.0 * x + 7.0 * y).sin() } else { 0.0 }
        };
        let sample = Vec::from_iter((0..SIDE * SIDE).flat_map(|at| cell(at).to_ne_bytes()));
        Self {
            title: format!("a built-in wave packet: float64, {SIDE} × {SIDE}"),
            bytes: sample.len() as u64,
            element: Type::F64,
            shape: vec![SIDE, SIDE],
            sample,
        }
    }

    pub(super) fn read(path: &Path) -> Result<Self, String> {
        let unreadable = |error: io::Error| format!("it cannot be read: {error}; check the path");
        // Opening a named pipe could wait for ever.
        let found = fs::metadata(path).map_err(unreadable)?;
        if !found.is_file() {
            return Err("it is a folder, a pipe or a device; name a .npy file".into());
        }
        let mut file = File::open(path).map_err(unreadable)?;
        let header = npy::header(&mut file)?;
        let bytes = header.shape.iter().product::<u64>() * header.size as u64;
        let held = found.len().saturating_sub(header.start);
        if held != bytes {
            let how = if held < bytes { "is cut short" } else { "has more than one array" };
            return Err(format!(
                "it {how}: its values need {bytes} bytes, and it holds {held}; save it again"
            ));
        }
        if bytes == 0 {
            return Err("its array is empty, so there is nothing to compress; name another".into());
        }

        let mut axes = header.shape.clone();
        if header.is_fortran {
            axes.reverse();
        }
        axes.push((header.size / header.element.size()) as u64);
        let (mut shape, starts) = chunks(&axes, header.element.size() as u64);
        let len = shape.iter().product::<usize>() * header.element.size();
        shape[0] *= starts.len();
        let mut sample = vec![0; len * starts.len()];
        for (place, start) in sample.chunks_mut(len).zip(starts) {
            file.seek(SeekFrom::Start(header.start + start)).map_err(unreadable)?;
            file.read_exact(place).map_err(unreadable)?;
        }
        if header.is_swapped {
            sample.chunks_mut(header.size).for_each(<[u8]>::reverse);
        }
        let lengths = Vec::from_iter(header.shape.iter().map(u64::to_string));
        let lengths = if lengths.is_empty() { "one value".into() } else { lengths.join(" × ") };
        let name = units::name(&path.file_name().unwrap_or_default().to_string_lossy());
        let title = format!("{name}: {}, {lengths}", header.name);
        Ok(Self { title, bytes, element: header.element, shape, sample })
    }
}

/// The shape of a chunk that is one run of the file, and the byte at which each chunk begins.
/// It keeps whole the last two axes, if they fit, so that zfp sees a value's neighbours.
fn chunks(axes: &[u64], size: u64) -> (Vec<usize>, Vec<u64>) {
    let (mut shape, mut slice) = (Vec::new(), size);
    let mut slices: u64 = axes.iter().product();
    for &axis in axes.iter().rev().filter(|&&axis| axis > 1).take(2) {
        if axis == slices || slice * axis > CHUNK {
            break;
        }
        shape.insert(0, axis as usize);
        (slice, slices) = (slice * axis, slices / axis);
    }
    let needed = slices.div_ceil(CHUNK / slice);
    let (count, each) = (needed.min(CHUNKS), slices / needed);
    shape.insert(0, each as usize);
    // Each lies in the middle of its share of the file.
    let share = slices / count;
    (shape, (0..count).map(|at| (at * share + (share - each) / 2) * slice).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_keep_the_fast_axes_and_span_the_file() {
        assert_eq!(chunks(&[1], 8), (vec![1], vec![0]));
        assert_eq!(chunks(&[2, 3, 1, 4, 5], 4), (vec![6, 4, 5], vec![0]));
        assert_eq!(chunks(&[512, 512], 8), (vec![256, 512], vec![0, 1 << 20]));
        let (shape, starts) = chunks(&[1 << 20, 1 << 20], 8);
        assert_eq!((shape, starts.len()), (vec![1 << 17], 16));
        assert!(starts[0] < 1 << 39 && (15 << 39..(16 << 39) - CHUNK).contains(&starts[15]));
    }

    #[test]
    fn fuzz_npy_headers() {
        let headers = [
            "{'descr': '<f8', 'fortran_order': False, 'shape': (2, 1, 3), }\n",
            "{'descr': '>i2', 'fortran_order': True, 'shape': (24L,), }\n",
        ];
        let file = |header: &[u8]| {
            [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header, &[7; 48]]
                .concat()
        };
        let files = headers.map(|header| file(header.as_bytes()));
        imbrex_fuzz::fuzz("reduce", &files, 300, |_, path| Data::read(path).is_ok());
        let saved = tempfile::NamedTempFile::new().unwrap();
        imbrex_fuzz::fuzz("reduce-header", &headers, 300, |header, _| {
            fs::write(&saved, file(header)).unwrap();
            Data::read(saved.path()).map(|data| assert!(data.sample.len() <= 48)).is_ok()
        });
    }
}
