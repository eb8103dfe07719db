//! A shard's file: chunks in any order, then the index. Each ends with its CRC-32C.

use super::append::Appender;
use crate::layout::Sink;
use crate::{Error, Result, folder, grid};
use crc32c::{crc32c, crc32c_append};
use imbrex_checkpoint::files;
use imbrex_codec::Encoded;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// A chunk's place in the file and its length.
type Entry = [u64; 2];
const ABSENT: Entry = [u64::MAX; 2];
const CRC: usize = 4;

pub(super) struct Writer {
    /// The file has the name `unfinished` until it is closed.
    path: PathBuf,
    unfinished: PathBuf,
    /// The file, or why it cannot be trusted.
    out: Result<Appender>,
    chunks: Vec<u64>,
    index: Vec<Entry>,
}

impl Writer {
    pub(super) fn create(path: PathBuf, chunks: &[u64]) -> Result<Self> {
        let mut unfinished = path.clone();
        unfinished.as_mut_os_string().push(".writing");
        let file = File::create_new(&unfinished).map_err(|error| Error::writing(&path, error))?;
        let index = vec![ABSENT; chunks.iter().product::<u64>() as usize];
        Ok(Self { path, unfinished, out: Ok(Appender::new(file)), chunks: chunks.into(), index })
    }
}

fn append(out: &mut Appender, head: &[u8], body: &[u8]) -> io::Result<Entry> {
    let at = out.place(head, body)?;
    out.copy(&crc32c_append(crc32c(head), body).to_le_bytes())?;
    Ok([at, out.len() - at])
}

impl Sink for Writer {
    fn put(&mut self, chunk: &[u64], encoded: &Encoded) -> Result<()> {
        let out = self.out.as_mut().map_err(|error| error.clone())?;
        let slot = grid::slot(chunk, &self.chunks).expect("the caller checks the place");
        self.index[slot] = append(out, &encoded.head, &encoded.body)
            .map_err(|error| Error::writing(&self.path, error))
            .inspect_err(|error| self.out = Err(error.clone()))?;
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<()> {
        let mut out = self.out?;
        append(&mut out, &[], bytemuck::cast_slice(&self.index))
            .and_then(|_| out.finish())
            .and_then(|()| files::rename(&self.unfinished, &self.path))
            .map_err(|error| Error::writing(&self.path, error))
    }
}

/// A shard whose index has been read.
pub(super) struct Opened {
    pub(super) path: PathBuf,
    file: File,
    index: Vec<Entry>,
    index_at: u64,
}

impl Opened {
    pub(super) fn open(path: PathBuf, slots: usize) -> Result<Self> {
        let (file, len) = folder::open_file(&path)?;
        let index_at = len.checked_sub((slots * size_of::<Entry>() + CRC) as u64);
        let index_at = index_at.ok_or_else(|| Error::damaged(&path, "it is cut short"))?;
        let (mut index, mut crc) = (vec![[0; 2]; slots], [0; CRC]);
        file.read_exact_at(bytemuck::cast_slice_mut(&mut index), index_at)
            .and_then(|()| file.read_exact_at(&mut crc, len - CRC as u64))
            .map_err(|error| Error::reading(&path, error))?;
        if crc32c(bytemuck::cast_slice(&index)).to_le_bytes() != crc {
            return Err(Error::damaged(&path, "it is cut short, or its index fails its checksum"));
        }
        Ok(Self { path, file, index, index_at })
    }

    /// Reads a chunk, if it is there, which should take no more than `most` bytes.
    pub(super) fn chunk<'a>(
        &self,
        slot: usize,
        most: u64,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>> {
        let entry @ [at, len] = self.index[slot];
        if entry == ABSENT {
            return Ok(None);
        }
        let damaged = |why| Error::damaged(&self.path, format_args!("its chunk {slot} {why}"));
        let is_within = at.checked_add(len).is_some_and(|end| end <= self.index_at);
        if !is_within || !(CRC as u64..=most).contains(&len) {
            return Err(damaged("has an impossible place or length"));
        }
        buffer.resize(len as usize, 0);
        self.file.read_exact_at(buffer, at).map_err(|error| Error::reading(&self.path, error))?;
        let (encoded, crc) = buffer.split_at(buffer.len() - CRC);
        if crc32c(encoded).to_le_bytes() != crc {
            return Err(damaged("fails its checksum"));
        }
        Ok(Some(encoded))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use imbrex_codec::Codec;
    use imbrex_core::Bytes;

    #[test]
    fn a_full_disk_is_named_and_the_shard_never_gets_its_name() {
        let Ok(full) = File::options().write(true).open("/dev/full") else {
            return println!("skipped: there is no /dev/full");
        };
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("c.0");
        let mut writer = Writer::create(path.clone(), &[2]).unwrap();
        writer.out = Ok(Appender::new(full));
        let body = Bytes::copy_of(&vec![1; 1 << 20]);
        let error =
            writer.put(&[0], &Encoded { head: vec![], body, codec: Codec::None }).unwrap_err();
        assert!(error.to_string().contains("c.0 cannot be written: the disk is full"), "{error}");
        assert_eq!(Box::new(writer).close(), Err(error));
        assert!(!path.exists());
    }
}
