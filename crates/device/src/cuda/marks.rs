//! Marks as recycled events, and their times on the host's clock.
//!
//! The GPU's context must be bound for every call here but `release`, and for the drop.

#![allow(unsafe_code)]

use std::ptr;
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUevent, CUevent_flags, CUresult, CUstream};

use super::driver::{self, check};
use crate::{Mark, Trouble};

/// How long an anchor serves. The driver gives times as `f32` milliseconds, which over this long
/// are good to 30 ns, and the two clocks drift apart by no more than microseconds.
const RENEWAL: Duration = Duration::from_millis(250);

/// How long a renewal waits for a busy GPU before it leaves the old anchor in place.
const PATIENCE: Duration = Duration::from_micros(100);

#[derive(Default)]
pub(super) struct Marks {
    /// A mark is an index here.
    slots: Vec<Slot>,
    /// The untimed and the timed slots that are free.
    free: [Vec<usize>; 2],
    clock: Option<Clock>,
}

struct Slot {
    event: Event,
    timed: bool,
    taken: bool,
}

impl Marks {
    /// # Safety
    ///
    /// The stream is live.
    pub(super) unsafe fn mark(&mut self, stream: CUstream, timed: bool) -> Result<Mark, Trouble> {
        if timed && self.clock.is_none() {
            self.clock = Some(Clock::start()?);
        }
        let free = &mut self.free[usize::from(timed)];
        if free.is_empty() {
            self.slots.push(Slot { event: Event::new(timed)?, timed, taken: false });
            free.push(self.slots.len() - 1);
        }
        let index = free[free.len() - 1];
        // SAFETY: as the caller promises.
        unsafe { self.slots[index].event.record(stream) }?;
        self.slots[index].taken = true;
        free.pop();
        Ok(Mark(index))
    }

    pub(super) fn reached(&self, mark: &Mark) -> Result<bool, Trouble> {
        find(&self.slots, mark)?.event.reached()
    }

    pub(super) fn when(&mut self, mark: &Mark) -> Result<Instant, Trouble> {
        match (find(&self.slots, mark)?, &mut self.clock) {
            (Slot { event, timed: true, .. }, Some(clock)) => {
                clock.renew()?;
                Ok(clock.read(event)?.min(Instant::now()))
            }
            _ => Err(Trouble::Refused("the mark is not a timed one".into())),
        }
    }

    pub(super) fn release(&mut self, mark: Mark) {
        if let Some(slot) = self.slots.get_mut(mark.0).filter(|slot| slot.taken) {
            slot.taken = false;
            self.free[usize::from(slot.timed)].push(mark.0);
        }
    }
}

fn find<'a>(slots: &'a [Slot], mark: &Mark) -> Result<&'a Slot, Trouble> {
    let slot = slots.get(mark.0).filter(|slot| slot.taken);
    slot.ok_or_else(|| Trouble::Refused("the mark is not one of this GPU's".into()))
}

/// An event whose time on the host is known, from which those of others are reckoned.
struct Clock {
    /// Has nothing in it but anchors.
    stream: usize,
    anchor: Event,
    anchored: Instant,
    spare: Event,
    tried: Instant,
}

impl Clock {
    fn start() -> Result<Self, Trouble> {
        let (anchor, spare, now) = (Event::new(true)?, Event::new(true)?, Instant::now());
        let mut clock =
            Self { stream: driver::stream(true)?, anchor, anchored: now, spare, tried: now };
        // SAFETY: the stream and the event are live.
        unsafe {
            clock.anchor.record(clock.stream as CUstream)?;
            check(sys::cuEventSynchronize(clock.anchor.raw()), "to tell the time")?;
        }
        // This is late by however long the thread took to notice, which a renewal takes off.
        clock.anchored = Instant::now();
        clock.move_anchor()?;
        Ok(clock)
    }

    fn renew(&mut self) -> Result<(), Trouble> {
        let now = Instant::now();
        let due = now - self.anchored > RENEWAL && now - self.tried > RENEWAL / 10;
        if due { self.move_anchor() } else { Ok(()) }
    }

    /// The new anchor fell between two readings of the host's clock. Within them it keeps the time
    /// that the old one gives it, so times do not jump, even if this thread is held up meanwhile.
    fn move_anchor(&mut self) -> Result<(), Trouble> {
        self.tried = Instant::now();
        // SAFETY: the stream is live.
        unsafe { self.spare.record(self.stream as CUstream) }?;
        let recorded = Instant::now();
        while !self.spare.reached()? {
            if recorded.elapsed() > PATIENCE {
                return Ok(());
            }
        }
        let seen = Instant::now();
        self.anchored = self.read(&self.spare)?.clamp(self.tried, seen);
        std::mem::swap(&mut self.anchor, &mut self.spare);
        Ok(())
    }

    fn read(&self, event: &Event) -> Result<Instant, Trouble> {
        let mut millis = 0.0;
        // SAFETY: both events are live.
        let result =
            unsafe { sys::cuEventElapsedTime(&mut millis, self.anchor.raw(), event.raw()) };
        check(result, "to tell the time")?;
        let apart = Duration::try_from_secs_f64(f64::from(millis.abs()) / 1e3).unwrap_or_default();
        let time = match millis < 0.0 {
            true => self.anchored.checked_sub(apart),
            false => self.anchored.checked_add(apart),
        };
        Ok(time.unwrap_or(self.anchored))
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        // SAFETY: the stream is ours. The driver lets what is in it finish.
        unsafe { sys::cuStreamDestroy_v2(self.stream as CUstream) };
    }
}

struct Event(usize);

impl Event {
    /// An untimed event is cheaper to record and to ask about.
    fn new(timed: bool) -> Result<Self, Trouble> {
        let flags = match timed {
            true => CUevent_flags::CU_EVENT_DEFAULT,
            false => CUevent_flags::CU_EVENT_DISABLE_TIMING,
        };
        let mut event = ptr::null_mut();
        // SAFETY: it only writes the handle.
        check(unsafe { sys::cuEventCreate(&mut event, flags as u32) }, "an event")?;
        Ok(Self(event as usize))
    }

    fn raw(&self) -> CUevent {
        self.0 as CUevent
    }

    /// # Safety
    ///
    /// The stream is live.
    unsafe fn record(&self, stream: CUstream) -> Result<(), Trouble> {
        // SAFETY: so is the event, which may be recorded again before it has been reached.
        check(unsafe { sys::cuEventRecord(self.raw(), stream) }, "an event")
    }

    fn reached(&self) -> Result<bool, Trouble> {
        // SAFETY: the event is live.
        match unsafe { sys::cuEventQuery(self.raw()) } {
            CUresult::CUDA_SUCCESS => Ok(true),
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            error => Err(driver::fault(error)),
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and may be destroyed before it has been reached.
        unsafe { sys::cuEventDestroy_v2(self.raw()) };
    }
}
