//! The same bytes written, read and copied with no runtime.

use crate::{RANKS, Size};
use imbrex::Result;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::{self, Write};
use std::path::Path;
use std::thread;
use std::time::Instant;

/// In seconds.
pub(crate) struct Times {
    /// To one file, with an fsync.
    pub(crate) write: f64,
    /// To a file for each rank, at once.
    pub(crate) write_by_rank: f64,
    /// Those files, at once.
    pub(crate) read: f64,
    pub(crate) copy_to_fresh: f64,
    pub(crate) copy_to_touched: f64,
}

/// Times a thread for each of `shares`. What they return is dropped afterwards.
fn at_once<S: Send, T: Send>(
    shares: impl Iterator<Item = S>,
    work: impl Fn(S) -> io::Result<T> + Sync,
) -> Result<f64> {
    let (began, work) = (Instant::now(), &work);
    let results: io::Result<Vec<T>> = thread::scope(|scope| {
        let threads = Vec::from_iter(shares.map(|share| scope.spawn(move || work(share))));
        threads.into_iter().map(|thread| thread.join().expect("no share panics")).collect()
    });
    let seconds = began.elapsed().as_secs_f64();
    black_box(results?);
    Ok(seconds)
}

pub(crate) fn measure(size: Size, folder: &Path) -> Result<Times> {
    let state = Vec::from_iter((0..size.slabs).flat_map(|slab| size.slab(slab)));
    let state: &[u8] = bytemuck::cast_slice(&state);
    let file = |parts: usize, part: usize| folder.join(format!("{part}-of-{parts}"));
    let write_in = |parts: usize| {
        at_once(state.chunks(state.len() / parts).enumerate(), |(part, bytes)| {
            let mut file = File::create(file(parts, part))?;
            file.write_all(bytes).and_then(|()| file.sync_all())
        })
    };
    let (write, write_by_rank) = (write_in(1)?, write_in(RANKS)?);
    let read = at_once(0..RANKS, |part| fs::read(file(RANKS, part)))?;

    // The system gives a large zeroed vector its pages when they are first written.
    let (mut copy, share) = (vec![0; state.len()], state.len() / size.threads);
    let mut memcpy = || {
        at_once(copy.chunks_mut(share).zip(state.chunks(share)), |(to, from)| {
            black_box(to).copy_from_slice(from);
            Ok(())
        })
    };
    Ok(Times { write, write_by_rank, read, copy_to_fresh: memcpy()?, copy_to_touched: memcpy()? })
}
