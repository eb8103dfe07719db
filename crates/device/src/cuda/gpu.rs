//! A GPU as a [`Device`].

#![allow(unsafe_code)]

use std::collections::HashSet;
use std::path::PathBuf;
use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::time::Instant;

use cudarc::driver::sys::{self, CUmemorytype, CUresult, CUstream};

use super::driver::{self, Context, check};
use super::marks::Marks;
use super::modules::Modules;
use super::{Nvrtc, lock};
use crate::{Card, Code, Device, Function, Geometry, Mark, Rows, Stream, Trouble};

pub(super) struct Gpu {
    card: Card,
    modules: Modules,
    marks: Mutex<Marks>,
    streams: Mutex<Vec<usize>>,
    /// Others may share the context and keep it alive, so all that was given is freed by name.
    allocated: Mutex<HashSet<u64>>,
    pinned: Mutex<HashSet<usize>>,
    /// Last, so that it outlives all that was made in it.
    context: Context,
}

impl Gpu {
    pub(super) fn open(ordinal: usize, cache: Option<PathBuf>) -> Result<Self, Trouble> {
        let device = driver::device(ordinal)?;
        let card = driver::card(device)?;
        let context = Context::retain(device)?;
        Ok(Self {
            modules: Modules::new(card.arch, cache),
            card,
            marks: Mutex::default(),
            streams: Mutex::default(),
            allocated: Mutex::default(),
            pinned: Mutex::default(),
            context,
        })
    }

    /// Binds the context, for work on a stream that must be one of ours.
    fn enter(&self, stream: Stream) -> Result<CUstream, Trouble> {
        if !lock(&self.streams).contains(&stream.0) {
            return Err(Trouble::Refused("the stream is not one of this GPU's".into()));
        }
        self.bind().map(|()| stream.0 as CUstream)
    }
}

impl Device for Gpu {
    fn name(&self) -> String {
        self.card.name.clone()
    }

    fn memory(&self) -> u64 {
        self.card.memory
    }

    fn can_compile(&self) -> Result<(), Trouble> {
        Nvrtc::get()?.target(self.card.arch).map(drop)
    }

    fn load(&self, code: Code, entry: &str) -> Result<Function, Trouble> {
        self.bind()?;
        self.modules.load(code, entry)
    }

    fn alloc(&self, bytes: usize) -> Result<Option<u64>, Trouble> {
        // The driver calls a size beyond its address space invalid, not too large.
        if bytes as u64 > self.card.memory {
            return Ok(None);
        }
        self.bind()?;
        let mut address = 0;
        // SAFETY: it only writes the address.
        match unsafe { sys::cuMemAlloc_v2(&mut address, bytes.max(1)) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => return Ok(None),
            result => check(result, "memory")?,
        }
        lock(&self.allocated).insert(address);
        Ok(Some(address))
    }

    unsafe fn free(&self, address: u64) {
        if lock(&self.allocated).remove(&address) && self.bind().is_ok() {
            // SAFETY: it is ours, and the caller promises that it is unused.
            unsafe { sys::cuMemFree_v2(address) };
        }
    }

    fn pin(&self, bytes: usize) -> Option<NonNull<u8>> {
        self.bind().ok()?;
        let mut memory = ptr::null_mut();
        // Not write-combined: the host reads this memory too, and that would be very slow.
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE;
        // SAFETY: it only writes the address.
        unsafe { sys::cuMemHostAlloc(&mut memory, bytes.max(256), flags) }.result().ok()?;
        lock(&self.pinned).insert(memory as usize);
        NonNull::new(memory.cast())
    }

    unsafe fn unpin(&self, memory: NonNull<u8>) {
        if lock(&self.pinned).remove(&(memory.as_ptr() as usize)) && self.bind().is_ok() {
            // SAFETY: it is ours, and the caller promises that it is unused.
            unsafe { sys::cuMemFreeHost(memory.as_ptr().cast()) };
        }
    }

    fn stream(&self, urgent: bool) -> Result<Stream, Trouble> {
        self.bind()?;
        let stream = driver::stream(urgent)?;
        lock(&self.streams).push(stream);
        Ok(Stream(stream))
    }

    unsafe fn upload(
        &self,
        stream: Stream,
        to: u64,
        from: *const u8,
        bytes: usize,
    ) -> Result<(), Trouble> {
        let stream = self.enter(stream)?;
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller vouches for both ranges.
        check(unsafe { sys::cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, stream) }, "a copy to it")
    }

    unsafe fn download(
        &self,
        stream: Stream,
        to: *mut u8,
        from: u64,
        Rows { count, len, pitch }: Rows,
    ) -> Result<(), Trouble> {
        const WHAT: &str = "a copy from it";
        let stream = self.enter(stream)?;
        if count == 0 || len == 0 {
            return Ok(());
        }
        let run = |offset: usize, bytes| {
            let (to, from) = (to.wrapping_add(offset).cast(), from + offset as u64);
            // SAFETY: the caller vouches for the rows, and this is one or more whole ones.
            check(unsafe { sys::cuMemcpyDtoHAsync_v2(to, from, bytes, stream) }, WHAT)
        };
        if count == 1 || len == pitch {
            return run(0, count * len);
        }
        let copy = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
            srcHost: ptr::null(),
            srcDevice: from,
            srcArray: ptr::null_mut(),
            srcPitch: pitch,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: CUmemorytype::CU_MEMORYTYPE_HOST,
            dstHost: to.cast(),
            dstDevice: 0,
            dstArray: ptr::null_mut(),
            dstPitch: pitch,
            WidthInBytes: len,
            Height: count,
        };
        // SAFETY: the caller vouches for the rows. The description is read before this returns.
        match unsafe { sys::cuMemcpy2DAsync_v2(&copy, stream) } {
            // Each GPU has a greatest pitch.
            CUresult::CUDA_ERROR_INVALID_VALUE => (0..count).try_for_each(|i| run(i * pitch, len)),
            result => check(result, WHAT),
        }
    }

    unsafe fn launch(
        &self,
        stream: Stream,
        function: Function,
        geometry: Geometry,
        params: &[&[u8]],
    ) -> Result<(), Trouble> {
        let stream = self.enter(stream)?;
        // SAFETY: the stream is live, and the caller vouches for the rest.
        unsafe { self.modules.entry(function)?.launch(stream, geometry, params) }
    }

    fn bind(&self) -> Result<(), Trouble> {
        self.context.bind()
    }

    fn mark(&self, stream: Stream, timed: bool) -> Result<Mark, Trouble> {
        let stream = self.enter(stream)?;
        // SAFETY: the stream is live.
        unsafe { lock(&self.marks).mark(stream, timed) }
    }

    fn reached(&self, mark: &Mark) -> Result<bool, Trouble> {
        self.bind()?;
        lock(&self.marks).reached(mark)
    }

    fn when(&self, mark: &Mark) -> Result<Instant, Trouble> {
        self.bind()?;
        lock(&self.marks).when(mark)
    }

    fn release(&self, mark: Mark) {
        lock(&self.marks).release(mark);
    }

    fn wait(&self, stream: Stream) -> Result<(), Trouble> {
        let stream = self.enter(stream)?;
        // SAFETY: the stream is live.
        match unsafe { sys::cuStreamSynchronize(stream) } {
            CUresult::CUDA_SUCCESS => Ok(()),
            error => Err(driver::fault(error)),
        }
    }
}

impl Drop for Gpu {
    /// After a fault all these calls fail, and it is the context's end that frees things.
    fn drop(&mut self) {
        self.bind().ok();
        // SAFETY: each handle is ours and is given back once, after the work that used it.
        unsafe {
            for stream in lock(&self.streams).drain(..) {
                sys::cuStreamSynchronize(stream as CUstream);
                sys::cuStreamDestroy_v2(stream as CUstream);
            }
            for address in lock(&self.allocated).drain() {
                sys::cuMemFree_v2(address);
            }
            for memory in lock(&self.pinned).drain() {
                sys::cuMemFreeHost(memory as _);
            }
        }
    }
}
