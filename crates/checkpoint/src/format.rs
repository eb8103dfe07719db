//! The bytes of one file: a header, a table of lengths, then the buffers of its parcels.
//!
//! Each section ends in a *seal*, the hash of every byte before it. So no version or length is
//! believed until it has been checked.

use crate::packing::Unpacker;
use crate::{Fault, Packing};
use imbrex_core::Bytes;
use imbrex_core::wire::Parcel;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::hash::Hasher;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::iter;
use std::path::Path;
use twox_hash::XxHash3_64;

/// The newest version of the format.
pub const VERSION: u32 = PACKED;
/// The version of a file that is not compressed.
const PLAIN: u32 = 1;
/// The version of a compressed file.
const PACKED: u32 = 2;
/// The most bytes that one piece of a compressed file stands for.
pub(crate) const PACKED_PIECE: usize = 1 << 20;
/// The fewest bytes that such a piece takes: two lengths, a blosc header and a seal.
const PIECE_FRAME: u64 = 32;

const MAGIC: &[u8; 8] = b"IMBREXCK";
/// The role of a manifest. The role of a part is its number.
pub(crate) const MANIFEST: u32 = u32::MAX;
/// The bytes of a file besides its table and buffers: the header, two sizes and four seals.
const FRAME: u64 = 64;
/// Small enough to be still in the cache when the second of hashing and copying comes to it.
const PIECE: usize = 256 << 10;
/// Anything shorter is gathered, to save system calls.
const GATHER: usize = 64 << 10;

/// What a written part looks like. The manifest holds it, and so accepts no other part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// The length of the file.
    pub bytes: u64,
    /// The hash that ends the file.
    pub checksum: u64,
}

/// How a file of this role begins, in every version.
pub(crate) fn signature(role: u32) -> Vec<u8> {
    [&MAGIC[..], &role.to_le_bytes()].concat()
}

pub(crate) fn buffers(record: &Parcel) -> impl Iterator<Item = &Bytes> {
    iter::once(&record.body).chain(&record.bulk)
}

/// Writes a whole file to `out`, and drops each record once it is written.
pub(crate) fn write(
    out: impl Write,
    role: u32,
    records: Vec<Parcel>,
    packing: Packing,
) -> io::Result<Receipt> {
    let mut table = Vec::new();
    for record in &records {
        table.extend((record.bulk.len() as u64).to_le_bytes());
        table.extend(buffers(record).flat_map(|buffer| (buffer.len() as u64).to_le_bytes()));
    }
    let data: u64 = records.iter().map(|record| record.size() as u64).sum();
    let (plain_bytes, packer) = (FRAME + table.len() as u64 + data, packing.packer());

    let mut out =
        Writer { out: BufWriter::with_capacity(GATHER, out), hash: XxHash3_64::new(), written: 0 };
    out.put(&signature(role))?;
    out.put(&if packer.is_some() { PACKED } else { PLAIN }.to_le_bytes())?;
    out.seal()?;
    out.put(&plain_bytes.to_le_bytes())?;
    out.put(&(table.len() as u64).to_le_bytes())?;
    out.seal()?;
    out.put(&table)?;
    out.seal()?;
    if let Some(packer) = packer {
        packer.write(&mut out, records)?;
    } else {
        for record in records {
            buffers(&record).try_for_each(|buffer| out.put(buffer))?;
        }
    }
    let checksum = out.seal()?;
    out.out.flush()?;
    Ok(Receipt { bytes: out.written, checksum })
}

pub(crate) struct Writer<W: Write> {
    out: BufWriter<W>,
    hash: XxHash3_64,
    pub(crate) written: u64,
}

impl<W: Write> Writer<W> {
    pub(crate) fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.written += bytes.len() as u64;
        bytes.chunks(PIECE).try_for_each(|piece| {
            self.hash.write(piece);
            self.out.write_all(piece)
        })
    }

    pub(crate) fn seal(&mut self) -> io::Result<u64> {
        let seal = self.hash.finish();
        self.put(&seal.to_le_bytes()).map(|()| seal)
    }
}

/// Reads and verifies a whole file.
pub(crate) fn read(path: &Path, role: u32) -> Result<(Vec<Parcel>, Receipt), Fault> {
    let mut file = Reader::open(path)?;
    let is_packed = file.header(role)? == PACKED;
    let mut unpacker = is_packed.then(|| Unpacker::new(path)).transpose()?;
    let (table, data) = file.table(is_packed)?;
    let uneven = || Fault::damage(path, "is damaged: its lengths do not add up");
    let shapes = shapes(&table, data).ok_or_else(uneven)?;
    let mut records = Vec::with_capacity(shapes.len());
    for (body, bulk) in shapes {
        let body = file.buffer(body, &mut unpacker)?;
        let bulk =
            bulk.iter().map(|&len| file.buffer(len, &mut unpacker)).collect::<Result<_, _>>()?;
        records.push(Parcel { body, bulk });
    }
    if unpacker.is_some_and(|unpacker| !unpacker.is_spent()) {
        return Err(uneven());
    }
    let checksum = file.seal("data")?;
    if !file.file.fill_buf().map_err(|error| Fault::reading(path, error))?.is_empty() {
        return Err(file.damage("is too long: more follows its checksum"));
    }
    Ok((records, Receipt { bytes: file.bytes, checksum }))
}

/// The lengths of each record's body and bulk, if they come to exactly `data` bytes.
fn shapes(mut table: &[u64], mut data: u64) -> Option<Vec<(u64, &[u64])>> {
    let mut shapes = Vec::new();
    while let [count, body, rest @ ..] = table {
        let bulk;
        (bulk, table) = rest.split_at_checked(usize::try_from(*count).ok()?)?;
        data = iter::once(body).chain(bulk).try_fold(data, |left, &len| left.checked_sub(len))?;
        shapes.push((*body, bulk));
    }
    (table.is_empty() && data == 0).then_some(shapes)
}

pub(crate) struct Reader<'a> {
    path: &'a Path,
    file: BufReader<File>,
    bytes: u64,
    hash: XxHash3_64,
}

impl<'a> Reader<'a> {
    fn open(path: &'a Path) -> Result<Self, Fault> {
        let fault = |error| Fault::reading(path, error);
        // Opening a named pipe would wait for ever.
        if !fs::symlink_metadata(path).map_err(fault)?.is_file() {
            return Err(Fault::damage(path, "is a link, a folder or a device, not a plain file"));
        }
        let file = File::open(path).map_err(fault)?;
        let bytes = file.metadata().map_err(fault)?.len();
        let file = BufReader::with_capacity(GATHER, file);
        Ok(Self { path, file, bytes, hash: XxHash3_64::new() })
    }

    /// Gives the version.
    fn header(&mut self, role: u32) -> Result<u32, Fault> {
        if self.array()? != *MAGIC {
            return Err(self.damage("is damaged: it does not begin as a checkpoint file does"));
        }
        let found = u32::from_le_bytes(self.array()?);
        let version = u32::from_le_bytes(self.array()?);
        self.seal("header")?;
        if !(PLAIN..=VERSION).contains(&version) {
            let cause =
                format!("has format version {version}, and this program reads up to {VERSION}");
            return Err(Fault::new(self.path, cause, "rebuild it with a newer imbrex"));
        }
        if found != role {
            let name = crate::names::file(found);
            return Err(self.damage(format!("is the wrong file: it was written as {name}")));
        }
        Ok(version)
    }

    /// The table, and the number of bytes that it has to account for.
    fn table(&mut self, is_packed: bool) -> Result<(Vec<u64>, u64), Fault> {
        let (written, table) = (self.word()?, self.word()?);
        self.seal("sizes")?;
        if !is_packed && self.bytes != written {
            let how = if self.bytes < written { "truncated" } else { "too long" };
            let bytes = self.bytes;
            return Err(self.damage(format!("is {how}: it has {bytes} bytes, not {written}")));
        }
        let data = written.checked_sub(FRAME).and_then(|rest| rest.checked_sub(table));
        let data = data
            .filter(|_| table % 8 == 0)
            .ok_or_else(|| self.damage("is damaged: its table does not fit in it"))?;
        // No memory is set aside for more than the pieces that fit in the file could hold.
        let pieces = self.bytes.checked_sub(FRAME + table).map(|room| room / PIECE_FRAME);
        if is_packed && pieces.is_none_or(|pieces| data.div_ceil(PACKED_PIECE as u64) > pieces) {
            let bytes = self.bytes;
            return Err(self.damage(format!("is truncated: {bytes} bytes cannot hold {written}")));
        }
        let table = (0..table / 8).map(|_| self.word()).collect::<Result<_, _>>()?;
        self.seal("table")?;
        Ok((table, data))
    }

    fn buffer(&mut self, len: u64, unpacker: &mut Option<Unpacker>) -> Result<Bytes, Fault> {
        if len == 0 {
            return Ok(Bytes::default());
        }
        let len = usize::try_from(len).map_err(|_| {
            Fault::new(self.path, "holds a buffer too large to address", "use a 64-bit machine")
        })?;
        let mut buffer = Bytes::scratch(len);
        match unpacker {
            Some(unpacker) => unpacker.fill(self, buffer.make_mut())?,
            None => buffer.make_mut().chunks_mut(PIECE).try_for_each(|piece| self.fill(piece))?,
        }
        Ok(buffer)
    }

    pub(crate) fn seal(&mut self, section: &str) -> Result<u64, Fault> {
        let expected = self.hash.finish();
        if self.word()? != expected {
            return Err(self.damage(format!("is damaged: the checksum of its {section} is wrong")));
        }
        Ok(expected)
    }

    fn word(&mut self) -> Result<u64, Fault> {
        self.array().map(u64::from_le_bytes)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let mut array = [0; N];
        self.fill(&mut array).map(|()| array)
    }

    pub(crate) fn fill(&mut self, piece: &mut [u8]) -> Result<(), Fault> {
        self.file.read_exact(piece).map_err(|error| Fault::reading(self.path, error))?;
        self.hash.write(piece);
        Ok(())
    }

    pub(crate) fn damage(&self, cause: impl std::fmt::Display) -> Fault {
        Fault::damage(self.path, cause)
    }
}
