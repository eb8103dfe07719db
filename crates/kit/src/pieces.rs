//! Sharing files out in pieces that end between records, such as words or lines.
//!
//! The files are laid end to end and cut into blocks of one size, which are dealt to the readers in
//! turn. A reader gets the records that begin in its blocks, so one huge file is shared as evenly as
//! many small ones, and no reader needs to hear from another.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::InputError;
use crate::error::{packed, unreadable};

/// The most bytes in one record.
pub const LONGEST: usize = 256 << 20;

/// What a file is made of.
#[derive(Clone, Copy, Debug)]
pub enum Records {
    /// Runs of bytes other than space, tab, LF, FF and CR.
    Words,
    /// Runs of bytes other than LF and CR.
    Lines,
}

impl Records {
    fn is_gap(self, byte: u8) -> bool {
        match self {
            Self::Words => byte.is_ascii_whitespace(),
            Self::Lines => matches!(byte, b'\n' | b'\r'),
        }
    }

    fn first_gap(self, bytes: &[u8]) -> Option<usize> {
        bytes.iter().position(|&byte| self.is_gap(byte))
    }

    fn check(self, length: usize) -> io::Result<()> {
        if length <= LONGEST {
            return Ok(());
        }
        let record = if matches!(self, Self::Words) { "word" } else { "line" };
        Err(io::Error::other(format!(
            "a {record} is longer than the limit of {} MiB; check that this is text",
            LONGEST >> 20
        )))
    }
}

/// A file, as one process saw it, so that all cut it alike.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    path: OsString,
    /// Where its first record may begin.
    pub(crate) start: u64,
    /// None if it can only be read from start to end, which the first reader then does.
    pub(crate) length: Option<u64>,
    /// Whether it is UTF-16, in which case offsets count the bytes of its UTF-8 form.
    pub(crate) wide: bool,
}

impl Source {
    /// Checks that `path` can be read. Bytes that are added to a file later are left out.
    pub fn survey(path: impl AsRef<Path>) -> Result<Self, InputError> {
        let path = path.as_ref();
        let blame = |error| InputError::new(path, unreadable(error));
        let about = fs::metadata(path).map_err(blame)?;
        if about.is_dir() {
            return Err(blame(io::ErrorKind::IsADirectory.into()));
        }
        // A pipe is opened only once, since its writer takes a closing for the end.
        if about.is_file() {
            File::open(path).map_err(blame)?;
        }
        // Files that the kernel makes up claim to be empty.
        let length = Some(about.len()).filter(|&length| about.is_file() && length > 0);
        Ok(Self { path: path.into(), start: 0, length, wide: false })
    }

    /// A warning, if the file is compressed or UTF-16, and so its bytes are not its text.
    pub fn doubt(&self) -> Option<InputError> {
        let mut start = Vec::new();
        self.length.and_then(|_| self.open().ok()?.take(8).read_to_end(&mut start).ok())?;
        let is_wide = matches!(start[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        let why = packed(&start).or(is_wide.then(|| "this is UTF-16; save it as UTF-8".into()))?;
        Some(InputError::new(self.path(), why))
    }

    pub(crate) fn path(&self) -> &Path {
        self.path.as_ref()
    }

    pub(crate) fn open(&self) -> io::Result<Box<dyn Read>> {
        let file = File::open(self.path())?;
        Ok(match self.wide {
            true => Box::new(encoding_rs_io::DecodeReaderBytes::new(file)),
            false => Box::new(file),
        })
    }
}

/// Whole records from one file.
#[derive(Debug)]
pub struct Piece<'a> {
    /// Where in the file they begin.
    pub offset: u64,
    /// The records, and the gaps between them.
    pub bytes: &'a [u8],
}

/// One reader's share of some files.
pub struct Pieces<'a> {
    sources: &'a [Source],
    records: Records,
    block: u64,
    reader: u64,
    readers: u64,
    /// The total length of the files that are done with.
    passed: u64,
    /// How far the first of `sources` has been dealt with, from its `start`.
    at: u64,
    file: Option<File>,
    pipe: Option<Box<dyn Read>>,
    buffer: Vec<u8>,
    /// How much of `buffer` the last piece of a pipe took.
    taken: usize,
}

impl<'a> Pieces<'a> {
    /// The share of `reader`, of `readers`, in blocks of `block` bytes.
    pub fn new(
        sources: &'a [Source],
        records: Records,
        block: u64,
        (reader, readers): (usize, usize),
    ) -> Self {
        Self {
            sources,
            records,
            block: block.max(1),
            reader: reader as u64,
            readers: readers as u64,
            passed: 0,
            at: 0,
            file: None,
            pipe: None,
            buffer: Vec::new(),
            taken: 0,
        }
    }

    /// Reads the next piece, which may be empty, or gives `None` at the end of the share.
    pub fn read(&mut self) -> Result<Option<Piece<'_>>, InputError> {
        while let [source, rest @ ..] = self.sources {
            let found = match source.length {
                Some(length) => self.next_block(source, length),
                None if self.reader == 0 => self.next_in_line(source),
                None => Ok(None),
            };
            let found = found.map_err(|error| InputError::new(source.path(), unreadable(error)))?;
            if let Some((offset, range)) = found {
                return Ok(Some(Piece { offset, bytes: &self.buffer[range] }));
            }
            self.passed += source.length.map_or(0, |length| length - source.start);
            (self.sources, self.at, self.file, self.pipe) = (rest, 0, None, None);
        }
        Ok(None)
    }

    fn next_block(&mut self, source: &Source, end: u64) -> io::Result<Option<(u64, Range<usize>)>> {
        let current = (self.passed + self.at) / self.block;
        let mine = current + (self.reader + self.readers - current % self.readers) % self.readers;
        let from = source.start + (mine * self.block).saturating_sub(self.passed).max(self.at);
        if from >= end {
            return Ok(None);
        }
        let to = end.min(source.start + (mine + 1) * self.block - self.passed);
        self.at = to - source.start;

        let file = match &mut self.file {
            Some(file) => file,
            closed => closed.insert(File::open(source.path())?),
        };
        // The byte before the block tells whether the block begins within a record.
        let before = u64::from(from > source.start);
        file.seek(SeekFrom::Start(from - before))?;
        self.buffer.clear();
        let mut more = |buffer: &mut Vec<u8>, count: u64| {
            buffer.reserve(count as usize);
            if file.take(count).read_to_end(buffer)? as u64 == count {
                return Ok(());
            }
            Err(io::Error::other(format!("it had {end} bytes, and has fewer now; use a copy")))
        };
        more(&mut self.buffer, to - from + before)?;
        let records = self.records;
        let first = match before {
            0 => 0,
            _ => records.first_gap(&self.buffer).map_or(self.buffer.len(), |gap| gap + 1),
        };

        let (mut read, mut step) = (to, 1024);
        let last = self.buffer.iter().rposition(|&byte| records.is_gap(byte)).map_or(0, |k| k + 1);
        let mut open = first.max(last) < self.buffer.len();
        while open && read < end {
            let (old, count) = (self.buffer.len(), step.min(end - read));
            more(&mut self.buffer, count)?;
            if let Some(gap) = records.first_gap(&self.buffer[old..]) {
                self.buffer.truncate(old + gap);
                open = false;
            }
            records.check(self.buffer.len() - last)?;
            (read, step) = (read + count, (2 * step).min(1 << 20));
        }
        Ok(Some((from - before + first as u64, first..self.buffer.len())))
    }

    fn next_in_line(&mut self, source: &Source) -> io::Result<Option<(u64, Range<usize>)>> {
        let pipe = match &mut self.pipe {
            Some(pipe) => pipe,
            closed => {
                self.taken = self.buffer.len();
                let pipe = closed.insert(source.open()?);
                io::copy(&mut pipe.take(source.start), &mut io::sink())?;
                pipe
            }
        };
        self.buffer.drain(..self.taken);
        let records = self.records;
        self.taken = loop {
            let old = self.buffer.len();
            if pipe.take(self.block).read_to_end(&mut self.buffer)? == 0 {
                break old;
            }
            let new = &self.buffer[old..];
            records.check(old + records.first_gap(new).unwrap_or(new.len()))?;
            if let Some(gap) = new.iter().rposition(|&byte| records.is_gap(byte)) {
                break old + gap + 1;
            }
        };
        let offset = source.start + self.at;
        self.at += self.taken as u64;
        Ok((self.taken > 0).then_some((offset, 0..self.taken)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::mix;

    fn words(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        bytes.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).map(Vec::from)
    }

    #[test]
    fn every_word_goes_whole_to_one_reader() {
        let folder = tempfile::tempdir().unwrap();
        let (mut sources, mut expected) = (Vec::new(), Vec::new());
        for (k, length) in [300, 0, 1, 57, 2, 3000, 120, 90].into_iter().enumerate() {
            let letters: &[u8] = if k == 5 { b"xy" } else { b"abcd \n" };
            let letter = |at| letters[mix(1000 * k as u64 + at) as usize % letters.len()];
            let (text, path) = (Vec::from_iter((0..length).map(letter)), folder.path().join("f"));
            let path = path.with_extension(k.to_string());
            fs::write(&path, &text).unwrap();
            let mut source = Source::survey(path).unwrap();
            source.start = if k < 6 { 0 } else { 11 };
            source.length = source.length.filter(|_| k % 3 != 0 || k == 0);
            expected.extend(words(&text[source.start as usize..]));
            sources.push(source);
        }
        expected.sort();
        for (block, readers) in [(1, 1), (1, 3), (2, 2), (7, 4), (64, 3), (1000, 9), (1 << 20, 2)] {
            let mut found = Vec::new();
            for reader in 0..readers {
                let mut pieces = Pieces::new(&sources, Records::Words, block, (reader, readers));
                while let Some(piece) = pieces.read().unwrap() {
                    found.extend(words(piece.bytes));
                }
            }
            found.sort();
            assert_eq!(found, expected, "{readers} readers of {block} bytes");
        }
    }

    #[test]
    fn a_file_that_shrinks_is_an_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "one two three").unwrap();
        let sources = [Source::survey(&file).unwrap()];
        fs::write(&file, "one").unwrap();
        let error = Pieces::new(&sources, Records::Words, 64, (0, 1)).read().unwrap_err();
        assert!(error.to_string().contains("it had 13 bytes"), "{error}");
    }
}
