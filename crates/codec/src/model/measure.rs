//! Measures what the model needs, on this machine.

use super::Trial;
use crate::chunk::check_shape;
use crate::{Codec, Compressor, Framing, Shuffle, Type, encode};
use imbrex_core::Bytes;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The size of the chunks that are tried, which is about that of the output's.
const CHUNK: usize = 1 << 20;
/// The chunks in a sample, unless there are many threads.
const CHUNKS: usize = 16;
/// A codec goes over the sample again until this much time has passed.
const LEAST: Duration = Duration::from_millis(40);

/// The bytes a second that one thread copies, between buffers too large for most caches.
pub fn memcpy_rate() -> f64 {
    let (from, mut to) = (vec![1u8; 64 << 20], vec![2u8; 64 << 20]);
    let copy = |_| {
        let start = Instant::now();
        black_box(&mut to).copy_from_slice(black_box(&from));
        from.len() as f64 / start.elapsed().as_secs_f64()
    };
    (0..3).map(copy).fold(0.0, f64::max)
}

/// Tries the lossless codecs on a row-major array, as [`trial`] does.
///
/// They are [`Codec::None`], then lz4, zstd and zlib at level 1 with each shuffle, and last zfp
/// if there is a `bound`.
pub fn survey(
    element: Type,
    shape: &[usize],
    data: &[u8],
    threads: usize,
    bound: Option<f64>,
) -> Result<Vec<Trial>, String> {
    let sample = Sample::of(element, shape, data, threads)?;
    // This comes first so that a bad bound or type is refused at once.
    let lossy = bound.map(|bound| sample.run(Codec::Zfp { bound })).transpose()?;
    let mut trials = vec![sample.run(Codec::None)?];
    for compressor in [Compressor::Lz4, Compressor::Zstd, Compressor::Zlib] {
        for shuffle in [Shuffle::None, Shuffle::Byte, Shuffle::Bit] {
            trials.push(sample.run(Codec::fast(compressor, shuffle))?);
        }
    }
    trials.extend(lossy);
    Ok(trials)
}

/// Tries one codec on a row-major array, with `threads` threads that each encode whole chunks.
///
/// It uses chunks of up to 1 MiB from all through the array: 16 of them, or two for each thread
/// if that is more. The throughput of [`Codec::None`] is [`memcpy_rate`], as in the paper.
pub fn trial(
    codec: Codec,
    element: Type,
    shape: &[usize],
    data: &[u8],
    threads: usize,
) -> Result<Trial, String> {
    Sample::of(element, shape, data, threads)?.run(codec)
}

struct Sample {
    element: Type,
    shape: Vec<usize>,
    chunks: Vec<Bytes>,
    threads: usize,
}

impl Sample {
    fn of(element: Type, shape: &[usize], data: &[u8], threads: usize) -> Result<Self, String> {
        check_shape(element, shape, data.len())?;
        if data.is_empty() {
            return Err("there is no data to try codecs on; give at least one element".into());
        }
        if !(1..=1024).contains(&threads) {
            return Err(format!("codecs cannot be tried on {threads} threads; give 1 to 1024"));
        }
        // A chunk is a run of whole rows, or of whole planes, so that zfp sees true neighbours.
        let (mut chunk, mut len) = (Vec::new(), element.size());
        for &axis in shape.iter().rev() {
            let taken = axis.min(CHUNK / len);
            if taken > 1 {
                chunk.insert(0, taken);
                len *= taken;
            }
            if taken < axis {
                break;
            }
        }
        let whole = data.len() / len;
        let count = whole.min(CHUNKS.max(2 * threads));
        let nth =
            |index| Bytes::copy_of(&data[(2 * index + 1) * whole / (2 * count) * len..][..len]);
        Ok(Self { element, shape: chunk, chunks: (0..count).map(nth).collect(), threads })
    }

    fn run(&self, codec: Codec) -> Result<Trial, String> {
        let framing = match codec {
            Codec::None => return Ok(Trial { codec, throughput: memcpy_rate(), ratio: 1.0 }),
            Codec::Zfp { .. } => Framing::Zfp,
            _ => Framing::Blosc,
        };
        let (count, len) = (self.chunks.len(), self.chunks[0].len());
        let (next, stored) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let start = Instant::now();
        // Each thread returns its own rate, so the wait for the last chunk does not count.
        let work = || -> Result<f64, String> {
            let mut done = 0;
            loop {
                let index = next.fetch_add(1, Relaxed);
                if index >= count && start.elapsed() >= LEAST {
                    return Ok(done as f64 / start.elapsed().as_secs_f64());
                }
                let raw = self.chunks[index % count].clone();
                let encoded = encode(codec, framing, self.element, &self.shape, raw)?;
                if index < count {
                    stored.fetch_add(encoded.len(), Relaxed);
                }
                done += len;
            }
        };
        let throughput = std::thread::scope(|scope| {
            let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work);
            let threads: Result<Vec<_>, _> = (0..self.threads).map(spawn).collect();
            let threads = threads.map_err(|error| format!("cannot start a thread: {error}"))?;
            let rates =
                threads.into_iter().map(|thread| thread.join().expect("codecs do not panic"));
            rates.sum::<Result<f64, String>>()
        })?;
        Ok(Trial { codec, throughput, ratio: stored.into_inner() as f64 / (count * len) as f64 })
    }
}
