//! Recording the accesses to all arrays of one name.
//!
//! Every access is counted. Its pattern costs more to judge, so that is done in bursts. Each thread
//! has a lane that only it writes, which needs no atomic additions.

mod life;
mod pattern;

pub(crate) use life::tidy;

use crate::profile::{Object, Shares};
use life::Life;
use pattern::{HISTORY, Judge, Kind};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

/// More threads than this share lanes, and lose a few counts.
const LANES: usize = 1024;
/// A burst is the first `BURST` accesses of every `PERIOD`. Its first ones only fill the history.
const PERIOD: u64 = 1 << 14;
const BURST: u64 = 3 * HISTORY as u64;
/// A range of this many bytes streams from memory, wherever it starts.
const LONG: usize = 1024;

pub(crate) struct Watch {
    lanes: [OnceLock<Box<Lane>>; LANES],
    origin: Instant,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    life: Life,
    element_bytes: u32,
    intensity: Option<f64>,
}

#[derive(Default)]
#[repr(align(128))]
struct Lane {
    /// Elements and short ranges, as reads and as writes.
    accesses: [AtomicU64; 2],
    /// The elements of short ranges after their first.
    further: [AtomicU64; 2],
    /// The elements of long ranges.
    assumed: [AtomicU64; 2],
    sample: Mutex<Sample>,
}

#[derive(Default)]
struct Sample {
    judge: Judge,
    /// Bytes by kind: of accesses that only filled the history, and of the others.
    tallies: [[u64; 5]; 2],
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline(always)]
fn add(counter: &AtomicU64, more: usize) -> u64 {
    let old = counter.load(Relaxed);
    counter.store(old.wrapping_add(more as u64), Relaxed);
    old
}

thread_local! {
    static LANE: Cell<usize> = const { Cell::new(usize::MAX) };
}

impl Watch {
    pub(crate) fn new(origin: Instant) -> Self {
        Self { lanes: [const { OnceLock::new() }; LANES], origin, notes: Mutex::default() }
    }

    pub(crate) fn begin(&self, bytes: usize, element_bytes: usize) {
        let mut notes = lock(&self.notes);
        notes.element_bytes = element_bytes as u32;
        notes.life.begin(bytes as u64, self.origin.elapsed().as_secs_f64());
    }

    pub(crate) fn end(&self, bytes: usize) {
        lock(&self.notes).life.end(bytes as u64, self.origin.elapsed().as_secs_f64());
    }

    pub(crate) fn declare(&self, intensity: f64) {
        lock(&self.notes).intensity = Some(intensity);
    }

    #[inline(always)]
    fn lane(&self) -> &Lane {
        match self.lanes.get(LANE.get()).and_then(OnceLock::get) {
            Some(lane) => lane,
            None => self.open_lane(),
        }
    }

    #[cold]
    fn open_lane(&self) -> &Lane {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        if LANE.get() >= LANES {
            LANE.set(THREADS.fetch_add(1, Relaxed) % LANES);
        }
        self.lanes[LANE.get()].get_or_init(Box::default)
    }

    /// Notes an access to the element at `index`.
    ///
    /// It is out of line and cannot unwind. That keeps a loop small enough for the compiler to make
    /// a copy without the call, for arrays that nobody watches.
    #[inline(never)]
    pub(crate) extern "C" fn element<T: bytemuck::Pod, const WRITES: bool>(
        &self,
        element: &T,
        index: usize,
    ) {
        self.lane().access(bytemuck::bytes_of(element), index, WRITES);
    }

    /// Notes a plain slice of `len` elements from `index`, as one pass in order.
    pub(crate) fn range(&self, bytes: &[u8], index: usize, len: usize, writes: bool) {
        if bytes.len() >= LONG {
            add(&self.lane().assumed[usize::from(writes)], len);
        } else if len > 0 {
            add(&self.lane().further[usize::from(writes)], len - 1);
            self.lane().access(bytes, index, writes);
        }
    }

    pub(crate) fn object(&self, name: &str) -> Object {
        let notes = lock(&self.notes);
        let (mut counts, mut by_kind, mut assumed, mut threads) = ([0; 2], [0.0; 5], 0, 0);
        for lane in self.lanes.iter().filter_map(OnceLock::get) {
            let [first, further, long] = [&lane.accesses, &lane.further, &lane.assumed]
                .map(|pair| pair.each_ref().map(|count| count.load(Relaxed)));
            let seen = [0, 1].map(|way| first[way] + further[way]);
            counts = [0, 1].map(|way| counts[way] + seen[way] + long[way]);
            assumed += long[0] + long[1];
            threads += 1;
            let [filling, judged] = lock(&lane.sample).tallies;
            let tally = if judged == [0; 5] { filling } else { judged };
            let scale = (seen[0] + seen[1]) as f64 / tally.iter().sum::<u64>().max(1) as f64;
            by_kind.iter_mut().zip(tally).for_each(|(sum, bytes)| *sum += scale * bytes as f64);
        }
        by_kind[Kind::Stream as usize] += assumed as f64;
        let all = by_kind.iter().sum::<f64>().max(1.0);
        let [stream, stride, stencil, gather, chase] = by_kind.map(|part| part / all);
        Object {
            name: name.into(),
            bytes: notes.life.peak,
            lifetimes: notes.life.spans(self.origin.elapsed().as_secs_f64()),
            reads: counts[0],
            writes: counts[1],
            element_bytes: notes.element_bytes,
            threads,
            intensity: notes.intensity,
            shares: Shares { stream, stride, stencil, gather, chase },
            assumed: assumed as f64 / all,
        }
    }
}

impl Lane {
    #[inline(always)]
    fn access(&self, bytes: &[u8], index: usize, writes: bool) {
        let others = self.accesses[usize::from(!writes)].load(Relaxed);
        let phase = add(&self.accesses[usize::from(writes)], 1).wrapping_add(others) % PERIOD;
        if phase < BURST {
            self.judge(bytes, index, phase);
        }
    }

    #[cold]
    fn judge(&self, bytes: &[u8], index: usize, phase: u64) {
        let mut sample = lock(&self.sample);
        if phase == 0 {
            sample.judge = Judge::default();
        }
        let kind = sample.judge.judge(bytes, index);
        sample.tallies[usize::from(phase >= HISTORY as u64)][kind as usize] += bytes.len() as u64;
    }
}
