//! The thread that feeds one device.
//!
//! Requests wait in [`Lines`]. Each batch goes whole onto one stream, so its copies overlap other
//! streams' kernels. A stream holds two batches, so that the device has the next while this thread
//! hears of the last; the rest wait here, where priorities still count.
//!
//! A batch that finds no memory is halved. A lone request waits for those in flight, then has
//! persistent buffers moved out, and fails only if it does not fit an empty pool. Nothing of its
//! priority overtakes it meanwhile, so it cannot starve.

mod flight;
mod lines;
mod plan;
mod report;
mod residents;

use crate::call::Manner;
use crate::error::trouble;
use crate::gpu::{Gpu, Mood};
use crate::memory::Memory;
use crate::pool::{Block, Lack};
use crate::{Error, ErrorKind, Result};
use flight::{Flight, Image};
use imbrex_device::{Code, Function, Stream};
use lines::{Entry, Lines};
use plan::{Plan, Zone};
use residents::Residents;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Besides these there is one for urgent requests, which comes first.
const STREAMS: usize = 4;
const DEPTH: usize = 2;
/// While batches are in flight, the thread looks at them after a 32nd of the time since
/// anything happened, within these bounds.
const SHORTEST_SLEEP: Duration = Duration::from_micros(10);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// How long a request waits for memory that other processes hold.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) const MOVER: &str = include_str!("mover.cu");

pub(crate) fn load_mover(gpu: &Gpu) -> Result<Function> {
    gpu.device.load(Code::Cuda { source: MOVER, fused: false }, "imbrex_move").map_err(trouble)
}

/// Linux lets a sleep run 50 µs over, which is as long as many kernels take.
#[allow(unsafe_code)]
fn sharpen_timers() {
    #[cfg(target_os = "linux")]
    // SAFETY: this option takes one integer, and changes only how this thread's timers are rounded.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, 1000 as libc::c_ulong);
    }
}

pub(crate) struct Queue {
    gpu: Arc<Gpu>,
    /// When the trace's clock began, if there is a trace.
    origin: Option<Instant>,
    lines: Lines,
    streams: Vec<(Stream, VecDeque<Flight>)>,
    residents: Residents,
    mover: Option<Function>,
    /// When a batch last began or ended, and when one last ended.
    last_change: Instant,
    last_landing: Instant,
    /// Whether the next request waits for the memory of one in flight.
    is_cramped: bool,
    /// Since when other processes have kept every request from its memory.
    starved: Option<Instant>,
}

impl Queue {
    pub(crate) fn new(gpu: Arc<Gpu>, origin: Option<Instant>) -> Result<Self> {
        let stream = |number| gpu.device.stream(number == 0).map(|new| (new, VecDeque::new()));
        Ok(Self {
            origin,
            lines: Lines::new(gpu.id),
            streams: (0..=STREAMS).map(stream).collect::<Result<_, _>>().map_err(trouble)?,
            residents: Residents::default(),
            mover: None,
            last_change: Instant::now(),
            last_landing: Instant::now(),
            is_cramped: false,
            starved: None,
            gpu,
        })
    }

    /// Serves until the device is closed and all its requests have ended.
    pub(crate) fn serve(mut self) {
        // Unwinding would free memory that the device is copying, and leave every worker waiting.
        struct Guard;
        impl Drop for Guard {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    std::process::abort();
                }
            }
        }
        sharpen_timers();
        let (_guard, mut sleep, mut arrivals) = (Guard, Duration::ZERO, Vec::new());
        loop {
            let mood = self.gpu.collect(sleep, &mut arrivals);
            let now = Instant::now();
            arrivals.drain(..).for_each(|request| self.lines.add(request, now));
            self.land(now);
            while !self.is_cramped && self.start_one(now, mood) {}

            self.starved = self.starved.filter(|_| !self.lines.is_empty());
            let is_busy = self.is_flying() || self.starved.is_some();
            if mood.is_closed && !is_busy && self.lines.is_empty() {
                return;
            }
            let quiet = now.saturating_duration_since(self.last_change);
            let look = is_busy.then(|| (quiet / 32).clamp(SHORTEST_SLEEP, LONGEST_SLEEP));
            let timeout = self.lines.next_timeout(now);
            sleep = look.into_iter().chain(timeout).min().unwrap_or(Duration::MAX);
        }
    }

    fn is_flying(&self) -> bool {
        self.streams.iter().any(|(_, flights)| !flights.is_empty())
    }

    /// The stream with the least in flight of those that have room.
    fn stream_for(streams: &[(Stream, VecDeque<Flight>)], manner: Manner) -> Option<usize> {
        let allowed = usize::from(!manner.priority.is_urgent())..streams.len();
        allowed
            .min_by_key(|&lane| streams[lane].1.len())
            .filter(|&lane| streams[lane].1.len() < DEPTH)
    }

    /// Starts or fails one batch, and says whether there may be another.
    fn start_one(&mut self, now: Instant, mood: Mood) -> bool {
        let has_stream = |manner| Self::stream_for(&self.streams, manner).is_some();
        let Some(batch) = self.lines.take(now, mood.is_hurried, has_stream) else { return false };
        let mut batch = self.without_doomed(batch);
        if batch.is_empty() {
            return true;
        }
        let (plan, block) = match self.find_room(&mut batch, now) {
            Ok(Some(room)) => room,
            Ok(None) => {
                batch.into_iter().for_each(|entry| self.lines.admit(entry));
                return false;
            }
            Err(error) => {
                self.fail(batch, &error);
                return true;
            }
        };
        self.starved = None;
        match self.equip(&plan) {
            Ok(image) => self.start(Flight::new(batch, plan, block, image)),
            Err(error) => self.fail(batch, &error),
        }
        true
    }

    /// Fails the requests whose device or data is gone, and returns the others.
    fn without_doomed(&mut self, mut batch: Vec<Entry>) -> Vec<Entry> {
        let gpu = self.gpu.clone();
        let doom = |entry: &Entry| {
            // Only persistent stores can be lost, and their claims are all doubtful.
            let mut claims = entry.request.claims.iter().filter(|claim| claim.is_doubtful);
            gpu.fault.get().cloned().or_else(|| claims.find_map(|c| c.store.lock().loss.clone()))
        };
        let doomed: Vec<_> = batch.extract_if(.., |entry| doom(entry).is_some()).collect();
        let outcomes = doomed.iter().map(|entry| doom(entry).map_or(Ok(()), Err)).collect();
        self.conclude(doomed, outcomes, false);
        batch
    }

    /// A plan and a block for as much of the batch as fits, or `None` if it must wait.
    fn find_room(&mut self, batch: &mut Vec<Entry>, now: Instant) -> Result<Option<(Plan, Block)>> {
        let (gpu, mut exact) = (self.gpu.clone(), false);
        loop {
            let room = Plan::new(&gpu, batch, &mut self.residents, exact).and_then(|plan| {
                gpu.memory.take(plan.bounds(Zone::Direct).1, exact).map(|block| (plan, block))
            });
            let is_own = |key| batch[0].request.claims.iter().any(|claim| claim.key() == key);
            match room {
                Ok(room) => return Ok(Some(room)),
                Err(Lack::Failed(cause)) => {
                    return Err(gpu.fault.get_or_init(|| trouble(cause)).clone());
                }
                _ if batch.len() > 1 => {
                    let rest = batch.split_off(batch.len() / 2);
                    rest.into_iter().rev().for_each(|entry| self.lines.admit(entry));
                }
                _ if self.is_flying() => {
                    self.is_cramped = true;
                    return Ok(None);
                }
                _ if self.residents.evict(&gpu, is_own) => {}
                // Its own twins may be what breaks up the pool.
                _ if !exact => {
                    while self.residents.evict(&gpu, |_| false) {}
                    gpu.memory.shed();
                    exact = true;
                }
                Err(Lack::Taken) if now < *self.starved.get_or_insert(now) + PATIENCE => {
                    return Ok(None);
                }
                Err(lack) => return Err(self.too_large(&batch[0], &lack)),
            }
            if let Some(fault) = gpu.fault.get() {
                return Err(fault.clone());
            }
        }
    }

    fn too_large(&self, entry: &Entry, lack: &Lack) -> Error {
        let size = |claim: &crate::request::Claim| match claim.store.lock().is_persistent {
            true => claim.store.len,
            false => claim.region.span().len(),
        };
        let (bytes, limit) =
            (entry.request.claims.iter().map(size).sum::<usize>(), self.gpu.memory.limit);
        let why = match lack {
            Lack::Taken => format!(
                "something else has held the device's memory for {} s; if other processes share it, \
                 give each its part with IMBREX_DEVICE_MEMORY",
                PATIENCE.as_secs()
            ),
            _ => format!(
                "this process may use {limit} bytes of the device; cut the problem into more \
                 actors, or raise IMBREX_DEVICE_MEMORY"
            ),
        };
        Error::new(ErrorKind::TooLarge, format!("its arrays need {bytes} bytes, and {why}"))
    }

    /// Gets what a plan needs besides device memory.
    fn equip(&mut self, plan: &Plan) -> Result<Image> {
        if self.mover.is_none() && (plan.there.table.is_some() || plan.back.table.is_some()) {
            self.mover = Some(load_mover(&self.gpu)?);
        }
        let len = plan.bounds(Zone::Out).1;
        match self.gpu.pinned.take(len, false) {
            Ok(block) => Ok(Image::Pinned(block)),
            Err(_) => Memory::new(len, &[], None).map(Image::Heap),
        }
    }

    fn start(&mut self, mut flight: Flight) {
        let claims = flight.batch.iter().flat_map(|entry| &entry.request.claims);
        for claim in claims.filter(|claim| claim.is_doubtful) {
            if let Some(twin) = claim.store.lock().twin(self.gpu.id) {
                twin.is_filling |= !twin.is_valid || !twin.patches.is_empty();
                (twin.is_valid, twin.used) = (true, self.residents.tick());
                twin.patches.clear();
            }
        }
        let lane = Self::stream_for(&self.streams, flight.batch[0].request.manner);
        let (stream, flights) = &mut self.streams[lane.expect("the batch was taken for it")];
        if let Err(cause) = flight.start(&self.gpu, *stream, self.mover, self.origin.is_some()) {
            self.gpu.fault.get_or_init(|| trouble(cause));
        }
        self.last_change = flight.began;
        flights.push_back(flight);
        self.lines.count_batch();
    }

    /// Ends the batches that the device has finished, or all of them if it has failed.
    fn land(&mut self, now: Instant) {
        let gpu = self.gpu.clone();
        for lane in 0..self.streams.len() {
            while let Some(flight) = self.streams[lane].1.front() {
                let end = flight.marks.last().filter(|_| gpu.fault.get().is_none());
                let fault = match end.map(|end| gpu.device.reached(end)) {
                    Some(Ok(false)) => break,
                    Some(Ok(true)) => None,
                    Some(Err(cause)) => Some(gpu.fault.get_or_init(|| trouble(cause))),
                    None => gpu.fault.get(),
                };
                let (stream, flights) = &mut self.streams[lane];
                let (stream, mut flight) = (*stream, flights.pop_front().expect("it has a front"));
                let outcomes = match fault {
                    None => {
                        self.measure(&flight, lane, now);
                        flight.land()
                    }
                    Some(fault) => {
                        // Its error is the one that is already known.
                        let _ = gpu.device.wait(stream);
                        vec![Err(fault.clone()); flight.batch.len()]
                    }
                };
                flight.marks.drain(..).for_each(|mark| gpu.device.release(mark));
                (self.last_change, self.last_landing, self.is_cramped) = (now, now, false);
                let batch = std::mem::take(&mut flight.batch);
                drop(flight);
                self.conclude(batch, outcomes, true);
            }
        }
    }
}
