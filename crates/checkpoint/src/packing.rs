//! The data of a compressed file: a run of pieces, each a blosc frame under a seal of its own.

use crate::Fault;
use crate::format::{PACKED_PIECE, Reader, Writer, buffers};
use imbrex_codec::{Chooser, Codec, Conditions, Encoded, Framing, Type};
use imbrex_core::Bytes;
use imbrex_core::wire::{BULK, Parcel};
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{mem, thread};

/// A record does not say what its numbers are. Shuffling by 8 bytes suits the narrower ones too.
const ELEMENT: Type = Type::F64;
const WORD: usize = 8;
/// What a blosc frame adds to bytes that do not shrink.
const FRAME_HEAD: usize = 16;
/// The most pieces that wait for the disk.
const QUEUE: usize = 16;
/// The disk takes a file in writes of this size, so its rate is known only after whole ones.
const STRIDE: u64 = 8 << 20;

/// Whether files are compressed, and how. By default they are not.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Packing {
    codec: Option<Codec>,
}

impl Packing {
    /// Compresses with `codec`, which must be lossless.
    pub fn new(codec: Codec) -> Result<Self, String> {
        match codec {
            Codec::None => Ok(Self::default()),
            Codec::Auto | Codec::Blosc { .. } => {
                codec.check().map(|()| Self { codec: Some(codec) })
            }
            _ => Err(format!(
                "{codec} is lossy, and a restart needs every bit; compress checkpoints with lz4, \
                 zstd, zlib or auto"
            )),
        }
    }

    pub(crate) fn packer(self) -> Option<Packer> {
        self.codec.map(Packer)
    }
}

pub(crate) struct Packer(Codec);

impl Packer {
    /// Compresses on a second thread while this one waits for the disk.
    pub(crate) fn write(
        self,
        out: &mut Writer<impl Write>,
        records: Vec<Parcel>,
    ) -> io::Result<()> {
        let rate = &AtomicU64::new(0);
        let (queue, pieces) = mpsc::sync_channel(QUEUE);
        let compress = move || {
            let chooser = (self.0 == Codec::Auto).then(|| Chooser::new(Framing::Blosc, ELEMENT));
            let mut queued: u64 = records.iter().map(|record| record.size() as u64).sum();
            cut(records, |mut raw| {
                let len = raw.len();
                queued -= len as u64;
                raw.extend_from_slice(&[0; WORD][..len.next_multiple_of(WORD) - len]);
                let shape = [raw.len() / WORD];
                let file_system = Some(rate.load(Relaxed) as f64).filter(|&rate| rate > 0.0);
                let encoded = match &chooser {
                    Some(chooser) => {
                        chooser.encode(&shape, raw, Conditions { file_system, threads: 1, queued })
                    }
                    None => imbrex_codec::encode(self.0, Framing::Blosc, ELEMENT, &shape, raw),
                };
                let piece = (len, encoded.map_err(io::Error::other)?);
                queue.send(piece).map_err(|_| ErrorKind::BrokenPipe.into())
            })
        };
        thread::scope(|scope| {
            let helper = thread::Builder::new().name("imbrex-compress".into());
            let helper = helper.spawn_scoped(scope, compress)?;
            // If the disk fails, the queue closes and the helper stops. The disk's error comes first.
            let stored = store(out, pieces, rate);
            stored.and(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }
}

/// Gives the records' bytes to `each` in pieces, and drops each record once it is through.
fn cut(records: Vec<Parcel>, mut each: impl FnMut(Bytes) -> io::Result<()>) -> io::Result<()> {
    let mut piece = Bytes::default();
    let mut end = |piece: &mut Bytes| match piece.len() {
        0 => Ok(()),
        _ => each(mem::replace(piece, Bytes::with_capacity(PACKED_PIECE))),
    };
    for record in records {
        for buffer in buffers(&record) {
            // Small buffers share a piece. A large one begins at a whole number, for the shuffle.
            if buffer.len() >= BULK && !piece.len().is_multiple_of(WORD) {
                end(&mut piece)?;
            }
            let mut rest = &buffer[..];
            while !rest.is_empty() {
                let taken;
                (taken, rest) = rest.split_at(rest.len().min(PACKED_PIECE - piece.len()));
                piece.extend_from_slice(taken);
                if piece.len() == PACKED_PIECE {
                    end(&mut piece)?;
                }
            }
        }
    }
    end(&mut piece)
}

/// Writes the pieces, and keeps `rate` at the bytes per second that the disk has taken.
fn store(
    out: &mut Writer<impl Write>,
    pieces: Receiver<(usize, Encoded)>,
    rate: &AtomicU64,
) -> io::Result<()> {
    let (mut spent, mut strides, start) = (Duration::ZERO, 0, out.written);
    for (len, frame) in pieces {
        let began = Instant::now();
        out.put(&(len as u32).to_le_bytes())?;
        out.put(&((frame.head.len() + frame.body.len()) as u32).to_le_bytes())?;
        out.put(&frame.head)?;
        out.put(&frame.body)?;
        out.seal()?;
        spent += began.elapsed();
        // A piece later, the write that ends a stride has surely left the buffers.
        let whole = (out.written - start).saturating_sub(PACKED_PIECE as u64) / STRIDE;
        if whole > mem::replace(&mut strides, whole) {
            rate.store(((whole * STRIDE) as f64 / spent.as_secs_f64()) as u64, Relaxed);
        }
    }
    Ok(())
}

/// Gives back the bytes of a compressed file, one verified piece at a time.
#[derive(Default)]
pub(crate) struct Unpacker {
    frame: Vec<u8>,
    piece: Bytes,
    /// The bytes of `piece` that have been given.
    given: usize,
}

impl Unpacker {
    pub(crate) fn new(_: &Path) -> Result<Self, Fault> {
        Ok(Self::default())
    }

    pub(crate) fn fill(&mut self, file: &mut Reader, mut into: &mut [u8]) -> Result<(), Fault> {
        while !into.is_empty() {
            if self.is_spent() {
                self.advance(file)?;
            }
            let ready = &self.piece[self.given..];
            let next;
            (next, into) = into.split_at_mut(ready.len().min(into.len()));
            next.copy_from_slice(&ready[..next.len()]);
            self.given += next.len();
        }
        Ok(())
    }

    /// Whether all that it has decompressed has been asked for.
    pub(crate) fn is_spent(&self) -> bool {
        self.given == self.piece.len()
    }

    fn advance(&mut self, file: &mut Reader) -> Result<(), Fault> {
        let mut length = || file.array().map(|bytes| u32::from_le_bytes(bytes) as usize);
        let (len, stored) = (length()?, length()?);
        if !(1..=PACKED_PIECE).contains(&len) || stored > PACKED_PIECE + FRAME_HEAD {
            return Err(file.damage(format!(
                "is damaged: a piece claims {len} bytes in {stored}, and may hold 1 to {PACKED_PIECE}"
            )));
        }
        self.frame.resize(stored, 0);
        file.fill(&mut self.frame)?;
        file.seal("data")?;
        let words = len.div_ceil(WORD);
        (self.piece, self.given) = (Bytes::scratch(words * WORD), 0);
        imbrex_codec::decode(Framing::Blosc, ELEMENT, &[words], &self.frame, self.piece.make_mut())
            .map_err(|why| {
                file.damage(format!("is damaged: a piece does not decompress ({why})"))
            })?;
        self.piece.truncate(len);
        Ok(())
    }
}
