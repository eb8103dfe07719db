//! The file of a part: one chunked dataset, whose chunks come already encoded.

use super::file::NewFile;
use super::{VALUES, part_file, raw};
use crate::layout::{Draft, Sink};
use crate::{Dataset, Part, Result};
use hdf5_metno as h5;
use imbrex_codec::{Codec, Encoded, Shuffle};

/// The most bytes that wait in the page cache, so that writing takes as long as the disk does.
const WINDOW: usize = 16 << 20;

/// HDF5's mask for a chunk that went through neither shuffle nor deflate.
const SKIP_FILTERS: u32 = 0b11;

/// The cells along each axis of a part. Those past the dataset's edge are not mapped.
pub(super) fn shape(dataset: &Dataset, chunks: &[u64]) -> Vec<u64> {
    dataset.chunk.iter().zip(chunks).map(|(cells, chunks)| cells * chunks).collect()
}

pub(super) struct PartFile {
    // It comes before `file`, to be dropped first.
    values: h5::Dataset,
    file: NewFile,
    chunk: Vec<u64>,
    has_filters: bool,
    cached: usize,
}

impl PartFile {
    pub(super) fn create(draft: &Draft, part: &Part) -> Result<Self> {
        let dataset = &draft.description.datasets[part.dataset];
        let name = part_file(draft.step, part.dataset as u64, &part.shard);
        let file = NewFile::create(draft.folder.join(name))?;
        let has_filters = dataset.codec != Codec::None;
        let values = file.edit(|file| {
            let mut builder = file
                .new_dataset_builder()
                .set_dcpl(&raw::with_fill(dataset.element, dataset.fill())?)
                .chunk(raw::lengths(&dataset.chunk));
            if has_filters {
                // Readers have no use for the level.
                let level = if let Codec::Blosc { level, .. } = dataset.codec { level } else { 1 };
                builder = builder.shuffle().deflate(level);
            }
            let shape = raw::lengths(&shape(dataset, &part.chunks));
            builder.empty_as(raw::descriptor(dataset.element)).shape(shape).create(VALUES)
        })?;
        Ok(Self { values, file, chunk: dataset.chunk.clone(), has_filters, cached: 0 })
    }
}

impl Sink for PartFile {
    fn put(&mut self, chunk: &[u64], encoded: &Encoded) -> Result<()> {
        let first: Vec<u64> = chunk.iter().zip(&self.chunk).map(|(at, n)| at * n).collect();
        self.file.edit(|_| {
            let skipped = match (encoded.codec, self.has_filters && encoded.head.is_empty()) {
                (Codec::None, false) if encoded.head.is_empty() => 0,
                (Codec::None, true) => SKIP_FILTERS,
                (Codec::Blosc { shuffle: Shuffle::Byte, .. }, true) => 0,
                (codec, _) => return Err(format!("a chunk in {codec} does not suit it").into()),
            };
            raw::write_chunk(&self.values, &first, skipped, &encoded.body)
        })?;
        self.cached += encoded.body.len();
        if self.cached >= WINDOW {
            self.cached = 0;
            self.file.drain()?;
        }
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<()> {
        let Self { values, file, .. } = *self;
        drop(values);
        file.close()
    }
}
