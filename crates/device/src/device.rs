//! What a device offers. CUDA and the test device both do.

#![allow(unsafe_code)]

use std::fmt;
use std::ptr::NonNull;
use std::time::Instant;

/// What went wrong, in words for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// There is no such device, or no driver or compiler for it.
    Missing(String),
    /// Code did not compile or load, or lacks the entry point.
    Compile(String),
    /// The device refused this one operation, and can go on.
    Refused(String),
    /// The device has failed for good. Nothing runs on it any more, and its memory is lost.
    Fault(String),
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Missing(text) | Self::Compile(text) | Self::Refused(text) | Self::Fault(text)) =
            self;
        f.write_str(text)
    }
}

impl std::error::Error for Trouble {}

/// Code to load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Code<'a> {
    /// CUDA C.
    Cuda {
        /// The text.
        source: &'a str,
        /// Whether a multiplication and an addition may be fused, which changes bits.
        fused: bool,
    },
    /// PTX.
    Ptx(&'a str),
}

/// A line of operations that run in order. For CUDA it is the `CUstream`. It lasts as long as its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(pub usize);

/// An entry point. It lasts as long as its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Function(pub usize);

/// A point in a stream.
#[derive(Debug)]
pub struct Mark(pub usize);

/// The threads of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// Blocks along x, y and z.
    pub grid: [u32; 3],
    /// Threads in a block.
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory for each block.
    pub shared: u32,
}

/// `count` runs of `len` bytes, which start `pitch` apart on both sides of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    /// How many runs there are.
    pub count: usize,
    /// The bytes in each.
    pub len: usize,
    /// At least `len`.
    pub pitch: usize,
}

/// One GPU. Any thread may call any method. Dropping it waits for its streams and frees all it gave.
pub trait Device: Send + Sync + 'static {
    /// Its model.
    fn name(&self) -> String;

    /// The size of its memory in bytes.
    fn memory(&self) -> u64;

    /// Whether it can load [`Code::Cuda`].
    fn can_compile(&self) -> Result<(), Trouble>;

    /// Compiles `code` unless that has been done, and finds `entry` in it.
    fn load(&self, code: Code, entry: &str) -> Result<Function, Trouble>;

    /// The address of new device memory, aligned to 256 bytes, or `None` if there is no room.
    fn alloc(&self, bytes: usize) -> Result<Option<u64>, Trouble>;

    /// # Safety
    ///
    /// `address` came from `alloc`, and nothing uses it now or later.
    unsafe fn free(&self, address: u64);

    /// New pinned host memory, aligned to 256 bytes, that every device of the process copies at
    /// full speed; or `None` if there is no room.
    fn pin(&self, bytes: usize) -> Option<NonNull<u8>>;

    /// # Safety
    ///
    /// `memory` came from `pin`, and nothing uses it now or later.
    unsafe fn unpin(&self, memory: NonNull<u8>);

    /// A new stream. The kernels of an urgent one go before those of others.
    fn stream(&self, urgent: bool) -> Result<Stream, Trouble>;

    /// Adds a copy to the device to `stream`.
    ///
    /// # Safety
    ///
    /// Both ranges are valid, and nothing writes to either or reads `to`, until the stream has
    /// passed the copy or the device has failed.
    unsafe fn upload(
        &self,
        stream: Stream,
        to: u64,
        from: *const u8,
        bytes: usize,
    ) -> Result<(), Trouble>;

    /// Adds a copy from the device to `stream`.
    ///
    /// # Safety
    ///
    /// As for `upload`, for each of the rows.
    unsafe fn download(
        &self,
        stream: Stream,
        to: *mut u8,
        from: u64,
        rows: Rows,
    ) -> Result<(), Trouble>;

    /// Adds a kernel to `stream`. Each of `params` is the bytes of one parameter, in any alignment.
    ///
    /// # Safety
    ///
    /// The parameters are those that the function takes, and it touches only memory that stays
    /// valid and that nothing else uses in conflict.
    unsafe fn launch(
        &self,
        stream: Stream,
        function: Function,
        geometry: Geometry,
        params: &[&[u8]],
    ) -> Result<(), Trouble>;

    /// Makes this the calling thread's device, for libraries that go by that.
    fn bind(&self) -> Result<(), Trouble>;

    /// Marks the present end of `stream`.
    fn mark(&self, stream: Stream, timed: bool) -> Result<Mark, Trouble>;

    /// Whether all that was before the mark has ended. It does not wait.
    fn reached(&self, mark: &Mark) -> Result<bool, Trouble>;

    /// When a timed mark was reached, which it must have been.
    fn when(&self, mark: &Mark) -> Result<Instant, Trouble>;

    /// Takes back a mark, for use again.
    fn release(&self, mark: Mark);

    /// Waits for all that is in `stream`. Even after an error, none of it touches host memory again.
    fn wait(&self, stream: Stream) -> Result<(), Trouble>;
}
