//! `Codec::Auto`: picks, chunk by chunk, the lossless codec that gets the data written soonest.
//!
//! A glance puts each chunk in one of a few sorts, and each sort has its own [`Ledger`]. Now and
//! then one thread tries the codecs that could win on a small sample, while the others go on.

mod ledger;
mod probe;

use crate::chunk::check_len;
use crate::{Codec, Encoded, Framing, Type};
use imbrex_core::Bytes;
use ledger::{Estimate, Ledger};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// The share of the output's time that one thread may spend on samples.
const SHARE: f64 = 0.015;
/// The share of all time that it may spend as well, so that a trickle of data is sampled too.
const IDLE_SHARE: f64 = 0.001;
/// The most seconds of sampling that can be saved up.
const MOST_CREDIT: f64 = 0.02;
/// A sample is out of date after this many bytes of its sort, or this many seconds.
const FRESH_BYTES: u64 = 32 << 20;
const FRESH_SECONDS: f64 = 2.0;
/// A sample that is quicker than this is timed twice, since the first run warms the caches.
const QUICK: f64 = 400e-6;

/// What the output looks like just now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conditions {
    /// The bytes a second that this rank's output drains at, or `None` until that is measured.
    pub file_system: Option<f64>,
    /// The most threads that may compress.
    pub threads: usize,
    /// The raw bytes that are known to wait. More of them justify more sampling.
    pub queued: u64,
}

/// Encodes the chunks of one dataset with whichever lossless codec writes them fastest, which
/// may be none. Many threads may use it at once.
///
/// It supposes that compressing and writing overlap, and follows changes in the data and in the
/// file system's rate. Near a tie it takes the codec that needs less processor time.
pub struct Chooser {
    framing: Framing,
    element: Type,
    start: Instant,
    state: Mutex<State>,
}

struct State {
    sorts: [Sort; probe::SORTS],
    /// The seconds of sampling that are earned and not spent, as of `credited`.
    credit: f64,
    credited: f64,
}

struct Sort {
    ledger: Ledger,
    /// When the latest sample was taken.
    sampled: Option<f64>,
    /// The bytes since then.
    bytes: u64,
    /// Whether a thread is sampling.
    busy: bool,
}

impl State {
    fn is_due(&self, sort: usize, conditions: Conditions, now: f64) -> bool {
        let Sort { ledger, sampled, bytes, busy } = &self.sorts[sort];
        let Some(sampled) = sampled else { return !busy };
        let stale = *bytes >= FRESH_BYTES || now - sampled >= FRESH_SECONDS || ledger.surprised;
        // A change in the data is worth a sample on loan, even with no queue.
        let coming = conditions.queued.max(if ledger.surprised { 2 * FRESH_BYTES } else { 0 });
        let coming = SHARE * coming as f64 * ledger.pace(conditions);
        let credit = self.credit + IDLE_SHARE * (now - self.credited) + coming.min(MOST_CREDIT);
        !busy && credit > 0.0 && (stale || ledger.wanted(conditions).is_some())
    }

    fn earn(&mut self, seconds: f64, now: f64) {
        let idle = IDLE_SHARE * (now - self.credited).max(0.0);
        (self.credit, self.credited) = ((self.credit + seconds + idle).min(MOST_CREDIT), now);
    }
}

/// The clock and the codecs, which tests replace.
pub(crate) trait Machine {
    /// Seconds since the chooser was made.
    fn now(&self) -> f64;
    fn encode(&self, codec: Codec, shape: &[usize], raw: Bytes) -> Result<Encoded, String>;
}

struct Real<'a>(&'a Chooser);

impl Machine for Real<'_> {
    fn now(&self) -> f64 {
        self.0.start.elapsed().as_secs_f64()
    }

    fn encode(&self, codec: Codec, shape: &[usize], raw: Bytes) -> Result<Encoded, String> {
        crate::encode(codec, self.0.framing, self.0.element, shape, raw)
    }
}

impl Chooser {
    /// A chooser among the codecs that `framing` can hold. Under [`Framing::Zfp`] there are
    /// none that are lossless, and encoding fails.
    pub fn new(framing: Framing, element: Type) -> Self {
        let ledger = || Ledger::new(ledger::candidates(framing));
        let sort = |_| Sort { ledger: ledger(), sampled: None, bytes: 0, busy: false };
        let state = State { sorts: std::array::from_fn(sort), credit: 0.0, credited: 0.0 };
        Self { framing, element, start: Instant::now(), state: Mutex::new(state) }
    }

    /// Encodes a chunk as [`encode`](crate::encode) does, first sampling it if that is due.
    pub fn encode(
        &self,
        shape: &[usize],
        raw: Bytes,
        conditions: Conditions,
    ) -> Result<Encoded, String> {
        self.encode_on(&Real(self), shape, raw, conditions)
    }

    pub(crate) fn encode_on(
        &self,
        machine: &impl Machine,
        shape: &[usize],
        raw: Bytes,
        conditions: Conditions,
    ) -> Result<Encoded, String> {
        check_len(self.element, shape, raw.len())?;
        if raw.is_empty() {
            return machine.encode(Codec::None, shape, raw);
        }
        let (sort, len) = (probe::sort(&raw, self.element.size()), raw.len());
        let mut state = self.state();

        if state.is_due(sort, conditions, machine.now()) {
            state.sorts[sort].busy = true;
            let blank = state.sorts[sort].ledger.blank();
            drop(state);
            let start = machine.now();
            let ledger = self.sample(machine, blank, &raw, conditions);
            let now = machine.now();
            state = self.state();
            state.earn(start - now, now);
            let sort = &mut state.sorts[sort];
            (sort.busy, sort.sampled, sort.bytes) = (false, Some(now), 0);
            sort.ledger.adopt(ledger?);
        }
        let codec = state.sorts[sort].ledger.choose(conditions);
        let pace = state.sorts[sort].ledger.pace(conditions);
        state.sorts[sort].bytes += len as u64;
        state.earn(SHARE * pace * len as f64, machine.now());
        drop(state);

        let (encoded, seen) = timed(machine, codec, shape, raw)?;
        if codec != Codec::None {
            self.state().sorts[sort].ledger.learn(codec, seen);
        }
        Ok(encoded)
    }

    /// Fills `ledger` with the candidates that could win, cheapest first.
    fn sample(
        &self,
        machine: &impl Machine,
        mut ledger: Ledger,
        raw: &Bytes,
        conditions: Conditions,
    ) -> Result<Ledger, String> {
        let sample = probe::sample(raw);
        let shape = [sample.len() / self.element.size()];
        while let Some(codec) = ledger.wanted(conditions) {
            let run = || timed(machine, codec, &shape, sample.clone()).map(|(_, seen)| seen);
            let mut seen = run()?;
            // lz4 is always quick, unless the thread lost its core. The others are judged by it.
            if codec == Codec::LZ4 || seen.time * (sample.len() as f64) < QUICK {
                seen.time = seen.time.min(run()?.time);
            }
            ledger.record(codec, seen);
        }
        Ok(ledger)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn timed(
    machine: &impl Machine,
    codec: Codec,
    shape: &[usize],
    raw: Bytes,
) -> Result<(Encoded, Estimate), String> {
    let (len, start) = (raw.len() as f64, machine.now());
    let encoded = machine.encode(codec, shape, raw)?;
    let time = (machine.now() - start).max(1e-9) / len;
    let ratio = encoded.len() as f64 / len;
    Ok((encoded, Estimate { time, ratio }))
}
