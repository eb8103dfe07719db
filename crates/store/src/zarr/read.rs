//! Reading a region of a sharded array.

use super::key;
use super::metadata::Geometry;
use super::shard::Opened;
use crate::layout::Array;
use crate::{Error, Result, grid};
use imbrex_codec::{Framing, Type, decode};
use std::ops::Range;
use std::path::PathBuf;

pub(super) struct Sharded {
    pub(super) folder: PathBuf,
    pub(super) geometry: Geometry,
}

impl Array for Sharded {
    fn element(&self) -> Type {
        self.geometry.element
    }

    fn shape(&self) -> &[u64] {
        &self.geometry.shape
    }

    fn read(&self, region: &[Range<u64>], into: &mut [u8]) -> Result<()> {
        let Geometry { element, chunk, chunks, framing, fill, sparse, .. } = &self.geometry;
        let (shard, size) = (self.geometry.shard(), element.size());
        let lengths: Vec<usize> = chunk.iter().map(|&n| n as usize).collect();
        let raw_len = lengths.iter().product::<usize>() * size;
        // zfp pads each axis to a multiple of 4, and noise grows a little under any codec.
        let padded: u64 = chunk.iter().map(|n| n.next_multiple_of(4)).product();
        let most = 4096 + 2 * if *framing == Framing::Zfp { padded * 8 } else { raw_len as u64 };
        let (mut encoded, mut raw) = (Vec::new(), Vec::new());
        let fill_tile = |into: &mut [u8], tile: (&[u64], &[u64])| {
            grid::rows((region, into), tile, size, |row, _| {
                row.chunks_exact_mut(size).for_each(|cell| cell.copy_from_slice(fill));
            })
        };

        grid::for_each(&grid::tiles(region, &shard), |outer| {
            if sparse.as_ref().is_some_and(|written| !written.contains(outer)) {
                return fill_tile(into, (outer, &shard));
            }
            let slots = chunks.iter().product::<u64>() as usize;
            let file = Opened::open(self.folder.join(key(outer)), slots)?;
            grid::for_each(&grid::tiles(&grid::overlap(region, outer, &shard), chunk), |place| {
                let slot = place.iter().zip(chunks).fold(0, |slot, (at, n)| slot * n + at % n);
                let damaged =
                    |why: &str| Error::damaged(&file.path, format_args!("its chunk {slot} {why}"));
                let cells = match file.chunk(slot as usize, most, &mut encoded)? {
                    None if sparse.is_some() => return fill_tile(into, (place, chunk)),
                    None => return Err(damaged("is missing")),
                    Some(bytes) if *framing == Framing::Plain && bytes.len() == raw_len => bytes,
                    Some(bytes) if !could_hold(*framing, bytes, raw_len) => {
                        return Err(damaged(&format!("cannot be decoded to {raw_len} bytes")));
                    }
                    Some(bytes) => {
                        if raw.is_empty() {
                            raw = bytemuck::try_zeroed_vec(raw_len).map_err(|()| {
                                Error::at(&file.path, "has chunks that need more free memory")
                            })?;
                        }
                        decode(*framing, *element, &lengths, bytes, &mut raw)
                            .map_err(|why| damaged(&format!("cannot be decoded ({why})")))?;
                        &raw
                    }
                };
                grid::rows((region, into), (place, chunk), size, |row, at| {
                    row.copy_from_slice(&cells[at..][..row.len()]);
                })
            })
        })
    }
}

/// Exposes a false chunk shape before memory is set aside for it.
fn could_hold(framing: Framing, encoded: &[u8], raw_len: usize) -> bool {
    match framing {
        Framing::Blosc => encoded.get(4..8) == Some(&(raw_len as u32).to_le_bytes()),
        // A block has at most 4³ values of 8 bytes, and takes a bit or more.
        Framing::Zfp => raw_len / 512 <= 8 * encoded.len(),
        Framing::Plain | Framing::Hdf5 => encoded.len() == raw_len,
    }
}

#[cfg(test)]
#[test]
fn a_chunk_of_zeros_could_hold_its_own_shape_and_no_huge_one() {
    for (codec, framing) in
        [("none", Framing::Plain), ("zstd", Framing::Blosc), ("zfp:1", Framing::Zfp)]
    {
        let zeros = imbrex_core::Bytes::copy_of(&[0; 8 << 15]);
        let chunk =
            imbrex_codec::encode(codec.parse().unwrap(), framing, Type::F64, &[32; 3], zeros);
        let chunk = chunk.map(|chunk| [&chunk.head[..], &chunk.body].concat()).unwrap();
        assert!(could_hold(framing, &chunk, 8 << 15) && !could_hold(framing, &chunk, 1 << 27));
    }
}
