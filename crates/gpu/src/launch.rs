//! Device code of the user's own: CUDA C, PTX, and libraries.

#![allow(unsafe_code)]

use crate::call::Code;
use crate::error::trouble;
use crate::gpu::Gpu;
use crate::operand::Access;
use crate::{Call, Input, Output, Result, lock};
use bytemuck::Pod;
use imbrex_core::Priority;
use imbrex_device::{Function, Geometry};
use std::ffi::c_void;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// CUDA C or PTX, which is compiled and loaded when a [`Launch`] first needs it. Clones are cheap.
#[derive(Clone)]
pub struct Module(Arc<Text>);

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").finish_non_exhaustive()
    }
}

struct Text {
    text: String,
    is_ptx: bool,
    /// By device and entry point.
    loaded: Mutex<Vec<(u64, String, Result<Function>)>>,
}

impl Module {
    /// CUDA C for NVRTC, whose entry points are `extern "C" __global__`. Multiplications and
    /// additions may be fused, as is usual in CUDA.
    pub fn cuda(source: impl Into<String>) -> Self {
        Self(Arc::new(Text { text: source.into(), is_ptx: false, loaded: Mutex::default() }))
    }

    /// PTX.
    pub fn ptx(text: impl Into<String>) -> Self {
        Self(Arc::new(Text { text: text.into(), is_ptx: true, loaded: Mutex::default() }))
    }

    pub(crate) fn load(&self, gpu: &Gpu, entry: &str) -> Result<Function> {
        let mut loaded = lock(&self.0.loaded);
        if let Some((.., known)) =
            loaded.iter().find(|(id, name, _)| *id == gpu.id && name == entry)
        {
            return known.clone();
        }
        let source = self.0.text.trim_start_matches('\u{feff}');
        let code = match self.0.is_ptx {
            true => imbrex_device::Code::Ptx(source),
            false => imbrex_device::Code::Cuda { source, fused: true },
        };
        let function = gpu.device.load(code, entry).map_err(trouble);
        loaded.push((gpu.id, entry.into(), function.clone()));
        function
    }
}

/// What a [library's call](Launch::library) gets.
#[derive(Debug)]
pub struct Stream {
    pub(crate) raw: usize,
    pub(crate) addresses: Vec<u64>,
}

impl Stream {
    /// The `CUstream`, which is also a `cudaStream_t`, in the device's primary context.
    pub fn raw(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.raw)
    }

    /// Where an array is on the device. They count from 0 in the order that they were added.
    ///
    /// # Panics
    ///
    /// If there is no such array. The launch then fails.
    pub fn address(&self, array: usize) -> u64 {
        self.addresses[array]
    }
}

pub(crate) type Library = Box<dyn FnOnce(&Stream) -> Result<(), String> + Send>;

pub(crate) enum Own {
    /// `params` are ranges of the record.
    Kernel {
        module: Module,
        entry: String,
        geometry: Geometry,
        params: Vec<Range<usize>>,
    },
    Library(Option<Library>),
    Copies,
}

impl Own {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Kernel { entry, .. } => entry,
            Self::Library(_) => "library",
            Self::Copies => "copies",
        }
    }
}

/// A call that runs only on a device, and is never batched. Its arrays are copied in and out as a
/// `#[kernel]`'s are. Without a device it fails with [`NoDevice`](crate::ErrorKind::NoDevice).
///
/// ```
/// # mod imbrex { pub use {imbrex_gpu as gpu, imbrex_runtime::*}; }
/// use imbrex::gpu::{ErrorKind, Launch, Module, Offload};
/// use imbrex::*;
///
/// const TWICE: &str = r#"extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }"#;
///
/// # struct Doubler;
/// # impl Actor for Doubler {
/// #     type Init = ();
/// #     fn new((): (), _: &Site) -> Result<Self> { Ok(Self) }
/// # }
/// impl Step for Doubler {
///     async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
///         let (module, mut values) = (Module::cuda(TWICE), [1.0f32, 2.0]);
///         // SAFETY: `twice` takes one array of floats, and there is an element for each thread.
///         let launch = unsafe { Launch::kernel(&module, "twice", [1; 3], [2, 1, 1]) };
///         match cx.offload(launch.update(&mut values)).await {
///             Ok(_) => assert_eq!(values, [2.0, 4.0]),
///             Err(error) => assert_eq!(error.kind(), ErrorKind::NoDevice),
///         }
///         Ok(Flow::Done)
///     }
/// }
///
/// Builder::new().register(kind::<Doubler>("doubler", 1).steps()).drive(|rt| {
///     rt.spawn::<Doubler>("doublers", Shape::line(1), ())?;
///     rt.run()
/// })?;
/// # Ok::<(), imbrex::Error>(())
/// ```
#[must_use = "a launch does nothing until it is given to `offload` or `offload_then`"]
#[derive(Debug)]
pub struct Launch<'a>(Call<'a>);

impl<'a> Launch<'a> {
    fn new(own: Own) -> Self {
        Self(Call::new(Code::Own(own)).batch(1, Duration::ZERO))
    }

    /// Runs the entry point `entry`. Each argument that is added is its next parameter: a scalar,
    /// or a pointer to the first element of an array or a region.
    ///
    /// # Safety
    ///
    /// The arguments match the entry point's parameters. It touches no memory but theirs, and does
    /// not write to inputs.
    pub unsafe fn kernel(module: &Module, entry: &str, grid: [u32; 3], block: [u32; 3]) -> Self {
        let (module, geometry) = (module.clone(), Geometry { grid, block, shared: 0 });
        Self::new(Own::Kernel { module, entry: entry.into(), geometry, params: Vec::new() })
    }

    /// Runs `call` on the queue's thread, with the device current, between the copies in and out.
    /// It should add its work to the stream and return without waiting.
    ///
    /// # Safety
    ///
    /// All that touches the arrays is on that stream, stays inside them, and does not write to inputs.
    pub unsafe fn library(
        call: impl FnOnce(&Stream) -> Result<(), String> + Send + 'static,
    ) -> Self {
        Self::new(Own::Library(Some(Box::new(call))))
    }

    /// Runs nothing, and only copies its arrays: say, to send a persistent buffer ahead.
    pub fn copies() -> Self {
        Self::new(Own::Copies)
    }

    /// Gives each block of a kernel this much dynamic shared memory.
    pub fn shared_memory(mut self, bytes: u32) -> Self {
        if let Code::Own(Own::Kernel { geometry, .. }) = &mut self.0.code {
            geometry.shared = bytes;
        }
        self
    }

    /// As [`Call::priority`].
    pub fn priority(self, priority: Priority) -> Self {
        Self(self.0.priority(priority))
    }

    fn param(mut self, len: usize, push: impl FnOnce(&mut Call<'a>)) -> Self {
        let start = self.0.record.len();
        push(&mut self.0);
        if let Code::Own(Own::Kernel { params, .. }) = &mut self.0.code {
            params.push(start..start + len);
        }
        self
    }

    /// Adds an array that is only read.
    pub fn input<T: Pod>(self, input: impl Into<Input<'a, T>>) -> Self {
        self.param(8, |call| _ = call.push_operand::<T>(input.into().0, Access::Read, None))
    }

    /// Adds an array that is only written. It is not copied in, so elements that the device leaves
    /// out come back with unspecified values.
    pub fn output<T: Pod>(self, output: impl Into<Output<'a, T>>) -> Self {
        let output = output.into();
        self.param(8, |call| _ = call.push_operand::<T>(output.0, Access::Write, output.1))
    }

    /// Adds an array that is read and written.
    pub fn update<T: Pod>(self, output: impl Into<Output<'a, T>>) -> Self {
        let output = output.into();
        self.param(8, |call| _ = call.push_operand::<T>(output.0, Access::Update, output.1))
    }

    /// Adds a value.
    pub fn scalar<T: Pod>(self, value: T) -> Self {
        self.param(size_of::<T>(), |call| call.push_bytes(bytemuck::bytes_of(&value)))
    }
}

impl<'a> From<Launch<'a>> for Call<'a> {
    fn from(launch: Launch<'a>) -> Self {
        launch.0
    }
}
