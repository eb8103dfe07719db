//! Finding the driver, reading its answers, and holding a context.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUdevice, CUdevice_attribute, CUresult};

use crate::{Card, Trouble};

/// All that this crate calls through cudarc, which panics at the first use of one that is missing.
const CALLS: &str = "cuCtxGetCurrent cuCtxGetStreamPriorityRange cuCtxSetCurrent cuDeviceGet \
    cuDeviceGetAttribute cuDeviceGetCount cuDeviceGetName cuDevicePrimaryCtxRelease_v2 \
    cuDevicePrimaryCtxRetain cuDeviceTotalMem_v2 cuDriverGetVersion cuEventCreate \
    cuEventDestroy_v2 cuEventElapsedTime cuEventQuery cuEventRecord cuEventSynchronize \
    cuFuncGetAttribute cuFuncSetAttribute cuGetErrorName cuGetErrorString cuInit cuLaunchKernel \
    cuMemAlloc_v2 cuMemFreeHost cuMemFree_v2 cuMemHostAlloc cuMemcpy2DAsync_v2 \
    cuMemcpyDtoHAsync_v2 cuMemcpyHtoDAsync_v2 cuModuleGetFunction cuModuleLoadDataEx \
    cuModuleUnload cuStreamCreateWithPriority cuStreamDestroy_v2 cuStreamSynchronize";

/// The errors after which a context is of no more use. They are numbers, since some are newer
/// than the bindings: shutdown, ECC, NVLink and containment errors; an illegal address; a timeout;
/// a destroyed context; an assertion; a kernel's exceptions; MPS and external failures; "unknown".
fn is_sticky(result: CUresult) -> bool {
    let code = result as u32;
    matches!(code, 4 | 214 | 220 | 226 | 700 | 702 | 709 | 710 | 714..=719 | 721 | 810 | 911 | 999)
}

/// The driver's own words for an error.
pub(super) fn words(result: CUresult) -> String {
    let ask = |call: unsafe fn(CUresult, *mut *const c_char) -> CUresult| {
        let mut text = ptr::null();
        // SAFETY: the driver writes null or the address of a static C string.
        unsafe {
            let known = call(result, &mut text) == CUresult::CUDA_SUCCESS && !text.is_null();
            known.then(|| CStr::from_ptr(text).to_string_lossy())
        }
    };
    match (ask(sys::cuGetErrorString), ask(sys::cuGetErrorName)) {
        (Some(text), Some(name)) => format!("{text} ({name})"),
        _ => format!("CUDA error {}", result as u32),
    }
}

/// Sorts the driver's answer to the request for `what`.
pub(super) fn check(result: CUresult, what: &str) -> Result<(), Trouble> {
    match result {
        CUresult::CUDA_SUCCESS => Ok(()),
        _ if is_sticky(result) => Err(fault(result)),
        _ => Err(Trouble::Refused(format!("the GPU refused {what}: {}", words(result)))),
    }
}

/// An error of work that had already been accepted, perhaps long before the call that reports it.
pub(super) fn fault(result: CUresult) -> Trouble {
    Trouble::Fault(format!("the GPU has failed: {}", words(result)))
}

/// The driver's function `name`, if it has one.
///
/// # Safety
///
/// The driver's library is present, and `F` is that function's type.
pub(super) unsafe fn symbol<F: Copy>(name: &str) -> Option<F> {
    // SAFETY: as the caller promises. cudarc never unloads the library.
    unsafe { sys::culib().get::<F>(name).ok().map(|function| *function) }
}

/// The newest CUDA that the driver supports. After a success, all of `CALLS` can be made.
pub(super) fn version() -> Result<(u32, u32), Trouble> {
    static VERSION: OnceLock<Result<(u32, u32), String>> = OnceLock::new();
    let find = || {
        // SAFETY: NVIDIA's driver may be loaded at any time.
        if !unsafe { sys::is_culib_present() } {
            return Err("there is no NVIDIA driver (libcuda.so.1 was not found); install one, \
                        or in a container, pass the GPU in"
                .into());
        }
        // SAFETY: the library is present, and the address is not used.
        let lacks = |name: &&str| unsafe { symbol::<*const ()>(name) }.is_none();
        if let Some(name) = CALLS.split_whitespace().find(lacks) {
            return Err(format!(
                "libcuda lacks {name}; install an NVIDIA driver for CUDA 12 or later"
            ));
        }
        let mut version = 0;
        // SAFETY: it only writes the number, and needs no `cuInit`.
        match unsafe { sys::cuDriverGetVersion(&mut version) } {
            CUresult::CUDA_SUCCESS => Ok((version as u32 / 1000, version as u32 % 1000 / 10)),
            error => Err(not_started(error)),
        }
    };
    VERSION.get_or_init(find).clone().map_err(Trouble::Missing)
}

fn not_started(result: CUresult) -> String {
    match result {
        CUresult::CUDA_ERROR_NO_DEVICE => {
            "the NVIDIA driver sees no GPU; check CUDA_VISIBLE_DEVICES and `nvidia-smi`".into()
        }
        CUresult::CUDA_ERROR_STUB_LIBRARY => "the libcuda that was found is the toolkit's stub; \
            install the NVIDIA driver, and take the `stubs` folder off LD_LIBRARY_PATH"
            .into(),
        _ => format!("the NVIDIA driver did not start: {}; check `nvidia-smi`", words(result)),
    }
}

pub(super) fn count() -> Result<usize, Trouble> {
    let (major, minor) = version()?;
    if major < 12 {
        return Err(Trouble::Missing(format!(
            "the NVIDIA driver is for CUDA {major}.{minor}; install one for CUDA 12 or later"
        )));
    }
    let mut count = 0;
    // SAFETY: both may be called any number of times, from any thread.
    let result = unsafe {
        match sys::cuInit(0) {
            CUresult::CUDA_SUCCESS => sys::cuDeviceGetCount(&mut count),
            error => error,
        }
    };
    match result {
        CUresult::CUDA_SUCCESS if count > 0 => Ok(count as usize),
        CUresult::CUDA_SUCCESS => Err(not_started(CUresult::CUDA_ERROR_NO_DEVICE)),
        error => Err(not_started(error)),
    }
    .map_err(Trouble::Missing)
}

pub(super) fn device(ordinal: usize) -> Result<CUdevice, Trouble> {
    let count = count()?;
    if ordinal >= count {
        return Err(Trouble::Missing(format!(
            "there is no GPU {ordinal}; the driver sees {count}, numbered from 0"
        )));
    }
    let mut device = 0;
    // SAFETY: it only writes the handle.
    check(unsafe { sys::cuDeviceGet(&mut device, ordinal as i32) }, "to be found")?;
    Ok(device)
}

pub(super) fn card(device: CUdevice) -> Result<Card, Trouble> {
    const WHAT: &str = "to describe itself";
    let (mut name, mut memory) = ([0u8; 256], 0);
    // SAFETY: each writes no more than it is given room for.
    unsafe {
        check(sys::cuDeviceGetName(name.as_mut_ptr().cast(), 255, device), WHAT)?;
        check(sys::cuDeviceTotalMem_v2(&mut memory, device), WHAT)?;
    }
    let attribute = |attribute| {
        let mut value = 0;
        // SAFETY: it only writes the number.
        check(unsafe { sys::cuDeviceGetAttribute(&mut value, attribute, device) }, WHAT)?;
        Ok(value as u32)
    };
    let major = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok(Card { name: text(&name), memory: memory as u64, arch: (major, minor) })
}

/// What C wrote into a buffer.
pub(super) fn text(buffer: &[u8]) -> String {
    let written = buffer.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(written).trim().to_owned()
}

/// A share in a GPU's primary context.
///
/// The driver's handles may go to any thread, so here and elsewhere they are kept as numbers.
pub(super) struct Context {
    device: CUdevice,
    handle: usize,
}

impl Context {
    pub(super) fn retain(device: CUdevice) -> Result<Self, Trouble> {
        let mut handle = ptr::null_mut();
        // SAFETY: it only writes the handle.
        check(unsafe { sys::cuDevicePrimaryCtxRetain(&mut handle, device) }, "a context")?;
        Ok(Self { device, handle: handle as usize })
    }

    /// Makes it the calling thread's context. The driver is asked each time, which is only a read
    /// of a thread-local, because the user's own CUDA calls may have changed it.
    pub(super) fn bind(&self) -> Result<(), Trouble> {
        let mut current = ptr::null_mut();
        // SAFETY: the context is retained.
        unsafe {
            check(sys::cuCtxGetCurrent(&mut current), "its context")?;
            if current as usize == self.handle {
                return Ok(());
            }
            check(sys::cuCtxSetCurrent(self.handle as _), "its context")
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this gives back the share that `retain` took.
        unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}

/// A stream that does not wait for the default one. A context must be bound.
pub(super) fn stream(urgent: bool) -> Result<usize, Trouble> {
    let (mut least, mut greatest, mut stream) = (0, 0, ptr::null_mut());
    let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
    // SAFETY: they only write their results.
    unsafe {
        check(sys::cuCtxGetStreamPriorityRange(&mut least, &mut greatest), "a stream")?;
        let priority = if urgent { greatest } else { least };
        check(sys::cuStreamCreateWithPriority(&mut stream, flags, priority), "a stream")?;
    }
    Ok(stream as usize)
}
