//! A device that is not a GPU, for testing what drives one.

#![allow(unsafe_code)]

mod compiler;
mod entries;
mod executor;
mod memory;
mod report;
mod spec;
mod streams;
#[cfg(test)]
mod tests;

pub use report::{Logged, Operation, Tally};
pub use spec::TestSpec;

use crate::{Code, Device, Function, Geometry, Mark, Rows, Stream, Trouble};
use compiler::Entry;
use executor::{Executor, Guard};
use memory::{Block, PINNED, pointer};
use std::ffi::c_void;
use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;
use streams::{Work, span};

/// CUDA's limits.
const MOST_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MOST_BLOCK: [u32; 3] = [1024, 1024, 64];
const MOST_THREADS: u32 = 1024;
const MOST_SHARED: u32 = 227 << 10;
/// Each device numbers its streams and functions from its own multiple of this, so that it can
/// tell them from another's.
const HANDLES: usize = 1 << 20;

/// A [`Device`] that is not a GPU, and is stricter than one.
///
/// Its memory starts as garbage, and a copy that leaves its allocation fails the device. A thread of
/// its own works through the streams in a seeded order, urgent ones first. It compiles CUDA C with
/// the host's C++ compiler (`CXX`, or `c++`) and runs one thread at a time, in a scrambled order. So
/// it has no shared memory, barriers or PTX, and it does not check what a kernel touches.
pub struct TestDevice {
    spec: TestSpec,
    cache: Option<PathBuf>,
    first_handle: usize,
    next_mark: AtomicUsize,
    entries: Mutex<Vec<(String, Arc<Entry>)>>,
    executor: Arc<Executor>,
    thread: Option<JoinHandle<()>>,
}

impl TestDevice {
    /// One device, whatever `spec.count` is. It keeps compiled code in `cache`.
    pub fn new(spec: &TestSpec, cache: Option<PathBuf>) -> Arc<Self> {
        static NEXT_HANDLE: AtomicUsize = AtomicUsize::new(HANDLES);
        let executor = Arc::new(Executor::new(spec));
        let (own, own_spec) = (executor.clone(), spec.clone());
        let thread = thread::Builder::new().name("test-device".into()).stack_size(8 << 20);
        let thread = thread.spawn(move || own.serve(&own_spec));
        if let Err(error) = &thread {
            executor.fail(executor.lock(), &format!("its thread did not start: {error}"));
        }
        Arc::new(Self {
            spec: spec.clone(),
            cache,
            first_handle: NEXT_HANDLE.fetch_add(HANDLES, Ordering::Relaxed),
            next_mark: AtomicUsize::new(0),
            entries: Mutex::default(),
            executor,
            thread: thread.ok(),
        })
    }

    /// Lets the present operation end, and carries out no other until [`resume`](Self::resume).
    pub fn hold(&self) {
        let mut state = self.executor.lock();
        state.held = true;
        drop(self.executor.pause(state));
    }

    /// Ends a [`hold`](Self::hold).
    pub fn resume(&self) {
        let mut state = self.executor.lock();
        state.held = false;
        state.streams.resume();
        self.executor.wake(state);
    }

    /// Fails the device for good, as a fault in a kernel would. Its errors give `cause`.
    pub fn fail(&self, cause: &str) {
        self.executor.fail(self.executor.lock(), cause);
    }

    /// What it has been asked to do so far.
    pub fn tally(&self) -> Tally {
        let state = self.executor.lock();
        let (pending, busy_streams) = (state.streams.depths().sum(), state.streams.busy());
        Tally { pending, busy_streams, marks: state.streams.marks.len(), ..state.tally }
    }

    /// The operations added since the last call, in order. It is empty without [`TestSpec::log`].
    pub fn take_log(&self) -> Vec<Logged> {
        std::mem::take(&mut self.executor.lock().log)
    }

    /// Stands in for a library's routine: adds to the raw `stream` the setting of `words` words.
    ///
    /// # Safety
    ///
    /// Nothing else uses those words until the stream has passed this.
    pub unsafe fn fill(
        &self,
        stream: *mut c_void,
        address: u64,
        value: u32,
        words: usize,
    ) -> Result<(), Trouble> {
        let device = address as usize;
        let state = self.check_range(self.healthy()?, device, words.saturating_mul(4))?;
        self.add(state, Stream(stream.addr()), Work::Fill { device, words, value }, false)
    }

    fn healthy(&self) -> Result<Guard<'_>, Trouble> {
        let state = self.executor.lock();
        state.health().map(|()| state)
    }

    fn lane(&self, state: &Guard, stream: Stream) -> Result<usize, Trouble> {
        let lane = stream.0.wrapping_sub(self.first_handle);
        let known = lane < state.streams.depths().count();
        known.then_some(lane).ok_or_else(|| refused("the stream is not of this device"))
    }

    fn check_range<'a>(
        &self,
        state: Guard<'a>,
        start: usize,
        bytes: usize,
    ) -> Result<Guard<'a>, Trouble> {
        if bytes == 0 || state.memory.end_of(start).is_some_and(|end| bytes <= end - start) {
            return Ok(state);
        }
        let cause =
            format!("the {bytes} bytes at {start:#x} are not within one of its allocations");
        Err(self.executor.fail(state, &cause))
    }

    fn copy(
        &self,
        stream: Stream,
        up: bool,
        host: usize,
        device: u64,
        rows: Rows,
    ) -> Result<(), Trouble> {
        let pinned = PINNED.lock().unwrap().end_of(host);
        let (device, bytes, state) = (device as usize, span(rows), self.healthy()?);
        if rows.pitch < rows.len {
            return Err(refused("the rows of a copy overlap"));
        }
        if pinned.is_some_and(|end| bytes > end - host) {
            let cause = format!("a copy of {bytes} bytes runs past the end of its pinned memory");
            return Err(self.executor.fail(state, &cause));
        }
        let state = self.check_range(state, device, bytes)?;
        let rows = if bytes == 0 { Rows { count: 0, ..rows } } else { rows };
        self.add(state, stream, Work::Copy { up, host, device, rows }, pinned.is_some())
    }

    fn add(
        &self,
        mut state: Guard,
        stream: Stream,
        work: Work,
        pinned: bool,
    ) -> Result<(), Trouble> {
        let lane = self.lane(&state, stream)?;
        let tally = &mut state.tally;
        let operation = match &work {
            Work::Copy { up, rows, .. } => {
                let bytes = rows.count * rows.len;
                tally.pageable += u64::from(!pinned);
                if *up {
                    tally.uploads += 1;
                    tally.uploaded += bytes as u64;
                    Some(Operation::Upload { bytes, pinned })
                } else {
                    tally.downloads += 1;
                    tally.downloaded += bytes as u64;
                    Some(Operation::Download { bytes, pinned })
                }
            }
            &Work::Launch { ref entry, geometry, .. } => {
                tally.launches += 1;
                self.spec.log.then(|| Operation::Launch { entry: entry.name.clone(), geometry })
            }
            Work::Fill { .. } => Some(Operation::Fill),
        };
        if let Some(operation) = operation.filter(|_| self.spec.log) {
            let urgent = state.streams.is_urgent(lane);
            state.log.push(Logged { stream: lane, urgent, operation });
        }
        state.streams.push(lane, work);
        state.tally.peak_busy_streams = state.tally.peak_busy_streams.max(state.streams.busy());
        self.executor.wake(state);
        Ok(())
    }

    /// Poisons a block that was given back, or fails the device if there is none or it is in use.
    fn retire(&self, mut state: Guard, block: Option<Block>, what: &str) {
        let Some(block) = block else {
            self.executor.fail(state, &format!("{what} was freed that it does not have"));
            return;
        };
        if state.streams.uses(&block.range()) {
            self.executor.fail(state, &format!("{what} was freed before a copy had ended"));
        } else if state.streams.busy() > 0 {
            // SAFETY: whoever gave the block back says that nothing uses it.
            unsafe { block.poison() };
            state.freed.push(block);
        }
    }
}

fn refused(why: &str) -> Trouble {
    Trouble::Refused(why.into())
}

fn check_geometry(Geometry { grid, block, shared }: Geometry) -> Result<(), Trouble> {
    let within = |size: [u32; 3], most: [u32; 3]| (0..3).all(|i| (1..=most[i]).contains(&size[i]));
    let why = if !within(grid, MOST_GRID) {
        format!("a grid of {grid:?} blocks is empty or beyond the limit of {MOST_GRID:?}")
    } else if !within(block, MOST_BLOCK) || block.iter().product::<u32>() > MOST_THREADS {
        format!(
            "a block of {block:?} threads is empty or beyond the limits of {MOST_BLOCK:?} and \
             {MOST_THREADS} in all"
        )
    } else if shared > MOST_SHARED {
        format!("{shared} bytes of shared memory are beyond the limit of {MOST_SHARED}")
    } else {
        return Ok(());
    };
    Err(Trouble::Refused(why))
}

impl Device for TestDevice {
    fn name(&self) -> String {
        "test device (not a GPU)".into()
    }

    fn memory(&self) -> u64 {
        self.spec.memory
    }

    fn can_compile(&self) -> Result<(), Trouble> {
        compiler::check()
    }

    fn load(&self, code: Code, entry: &str) -> Result<Function, Trouble> {
        self.bind()?;
        let Code::Cuda { source, .. } = code else {
            return Err(Trouble::Compile("the test device lacks PTX; that needs a GPU".into()));
        };
        let loaded = Entry::load(source, entry, self.cache.as_deref())?;
        let mut entries = self.entries.lock().unwrap();
        let known = entries.iter().position(|(text, known)| known.name == entry && text == source);
        let number = known.unwrap_or_else(|| {
            entries.push((source.into(), Arc::new(loaded)));
            entries.len() - 1
        });
        Ok(Function(self.first_handle + number))
    }

    fn alloc(&self, bytes: usize) -> Result<Option<u64>, Trouble> {
        let mut state = self.healthy()?;
        let used = state.tally.memory.saturating_add(bytes.max(1) as u64);
        let block = || Block::new(bytes, self.first_handle, self.spec.run);
        let Some(block) = (used <= self.spec.memory).then(block).flatten() else { return Ok(None) };
        let tally = &mut state.tally;
        tally.slabs += 1;
        (tally.memory, tally.peak_memory) = (used, tally.peak_memory.max(used));
        Ok(Some(state.memory.insert(block) as u64))
    }

    unsafe fn free(&self, address: u64) {
        let mut state = self.executor.lock();
        let block = state.memory.remove(address as usize);
        state.tally.memory -= block.as_ref().map_or(0, |block| block.range().len() as u64);
        self.retire(state, block, "device memory");
    }

    fn pin(&self, bytes: usize) -> Option<NonNull<u8>> {
        let block = Block::new(bytes, self.first_handle, self.spec.run)?;
        self.executor.lock().tally.pins += 1;
        NonNull::new(pointer(PINNED.lock().unwrap().insert(block)))
    }

    unsafe fn unpin(&self, memory: NonNull<u8>) {
        let block = PINNED.lock().unwrap().remove(memory.addr().get());
        self.retire(self.executor.lock(), block, "pinned memory");
    }

    fn stream(&self, urgent: bool) -> Result<Stream, Trouble> {
        let mut state = self.healthy()?;
        let lane = state.streams.depths().count();
        state.streams.add_lane(urgent);
        Ok(Stream(self.first_handle + lane))
    }

    unsafe fn upload(
        &self,
        stream: Stream,
        to: u64,
        from: *const u8,
        bytes: usize,
    ) -> Result<(), Trouble> {
        let rows = Rows { count: 1, len: bytes, pitch: bytes };
        self.copy(stream, true, from.expose_provenance(), to, rows)
    }

    unsafe fn download(
        &self,
        stream: Stream,
        to: *mut u8,
        from: u64,
        rows: Rows,
    ) -> Result<(), Trouble> {
        self.copy(stream, false, to.expose_provenance(), from, rows)
    }

    unsafe fn launch(
        &self,
        stream: Stream,
        function: Function,
        geometry: Geometry,
        params: &[&[u8]],
    ) -> Result<(), Trouble> {
        let number = function.0.wrapping_sub(self.first_handle);
        let entry = self.entries.lock().unwrap().get(number).map(|(_, entry)| entry.clone());
        let state = self.healthy()?;
        let entry = entry.ok_or_else(|| refused("the function is not of this device"))?;
        check_geometry(geometry)?;
        let params = entry.pack(params)?;
        self.add(state, stream, Work::Launch { entry, geometry, params }, false)
    }

    fn bind(&self) -> Result<(), Trouble> {
        self.healthy().map(drop)
    }

    fn mark(&self, stream: Stream, timed: bool) -> Result<Mark, Trouble> {
        let mut state = self.healthy()?;
        let lane = self.lane(&state, stream)?;
        let mark = self.next_mark.fetch_add(1, Ordering::Relaxed);
        state.streams.mark(lane, mark, timed);
        Ok(Mark(mark))
    }

    fn reached(&self, mark: &Mark) -> Result<bool, Trouble> {
        let found = self.healthy()?.streams.marks.get(&mark.0).map(|(_, when)| when.is_some());
        found.ok_or_else(|| refused("the mark is not of this device"))
    }

    fn when(&self, mark: &Mark) -> Result<Instant, Trouble> {
        match self.healthy()?.streams.marks.get(&mark.0) {
            Some(&(true, Some(when))) => Ok(when),
            _ => Err(refused("the mark is not timed, or has not been reached")),
        }
    }

    fn release(&self, mark: Mark) {
        self.executor.lock().streams.marks.remove(&mark.0);
    }

    fn wait(&self, stream: Stream) -> Result<(), Trouble> {
        let mark = self.mark(stream, false)?;
        let mut state = self.executor.wait_until(self.executor.lock(), |state| {
            state.health().is_err() || state.streams.marks[&mark.0].1.is_some()
        });
        state.streams.marks.remove(&mark.0);
        state.health()
    }
}

impl Drop for TestDevice {
    fn drop(&mut self) {
        self.executor.lock().closing = true;
        self.resume();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
        PINNED.lock().unwrap().free_all_of(self.first_handle);
    }
}
