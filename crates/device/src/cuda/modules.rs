//! Loading code once, and launching its entry points.
//!
//! The GPU's context must be bound for every call here, and for the drop.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::path::PathBuf;
use std::ptr;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUfunction, CUjit_option, CUmodule, CUresult, CUstream};

use super::driver::{self, check};
use super::lock;
use crate::{Code, Function, Geometry, Trouble};

const DYNAMIC_SHARED: sys::CUfunction_attribute =
    sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;

/// One text as CUDA C, as fused CUDA C, and as PTX. Each has a lock of its own, so that different
/// code compiles at the same time, and the same code once.
type Readings = [Mutex<Option<Result<Module, Trouble>>>; 3];

pub(super) struct Modules {
    arch: (u32, u32),
    cache: Option<PathBuf>,
    by_text: Mutex<HashMap<String, Arc<Readings>>>,
    /// A function is an index here.
    entries: Mutex<Vec<Arc<Entry>>>,
}

impl Modules {
    pub(super) fn new(arch: (u32, u32), cache: Option<PathBuf>) -> Self {
        Self { arch, cache, by_text: Mutex::default(), entries: Mutex::default() }
    }

    pub(super) fn load(&self, code: Code, name: &str) -> Result<Function, Trouble> {
        let (text, reading) = match code {
            Code::Cuda { source, fused } => (source, usize::from(fused)),
            Code::Ptx(text) => (text, 2),
        };
        let known = lock(&self.by_text).get(text).cloned();
        let readings =
            known.unwrap_or_else(|| lock(&self.by_text).entry(text.into()).or_default().clone());
        let mut slot = lock(&readings[reading]);
        let module = match &mut *slot {
            Some(module) => module,
            // Bad code stays bad, but other troubles may pass.
            None => match self.build(code) {
                built @ (Ok(_) | Err(Trouble::Compile(_))) => slot.insert(built),
                Err(trouble) => return Err(trouble),
            },
        };
        let module = module.as_mut().map_err(|trouble| trouble.clone())?;
        if let Some(&function) = module.functions.get(name) {
            return Ok(function);
        }
        let entry = Arc::new(Entry::find(module, name)?);
        let mut entries = lock(&self.entries);
        let function = Function(entries.len());
        entries.push(entry);
        module.functions.insert(name.into(), function);
        Ok(function)
    }

    fn build(&self, code: Code) -> Result<Module, Trouble> {
        match code {
            Code::Cuda { source, fused } => {
                Module::load(&super::compile(source, fused, self.arch, self.cache.as_deref())?)
            }
            // The driver would take it for a binary, and trust the sizes in its header.
            Code::Ptx(text) if text.contains(['\0', '\x7f']) => {
                Err(Trouble::Compile("PTX must be text, and this has binary bytes in it".into()))
            }
            Code::Ptx(text) => Module::load(text.trim_start_matches('\u{feff}').as_bytes()),
        }
    }

    pub(super) fn entry(&self, function: Function) -> Result<Arc<Entry>, Trouble> {
        let entry = lock(&self.entries).get(function.0).cloned();
        entry.ok_or_else(|| Trouble::Refused("the kernel is not one of this GPU's".into()))
    }
}

struct Module {
    handle: usize,
    functions: HashMap<String, Function>,
}

impl Module {
    fn load(image: &[u8]) -> Result<Self, Trouble> {
        let image = aligned(&[image]);
        let mut log = vec![0u8; 16 << 10];
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len() - 1)];
        let mut handle = ptr::null_mut();
        // SAFETY: the image is NVRTC's or is text, and ends in a zero. The log has that much room.
        let result = unsafe {
            let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
            sys::cuModuleLoadDataEx(&mut handle, image.as_ptr().cast(), 2, options, values)
        };
        match check(result, "to load code") {
            Ok(()) => Ok(Self { handle: handle as usize, functions: HashMap::new() }),
            Err(Trouble::Refused(_)) if result != CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                let hint = match result {
                    CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => {
                        "; update the driver, or use a compiler no newer than it"
                    }
                    _ => "",
                };
                let (words, log) = (driver::words(result), driver::text(&log));
                let text = format!("the driver did not load the code: {words}{hint}\n{log}");
                Err(Trouble::Compile(text.trim_end().into()))
            }
            Err(trouble) => Err(trouble),
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the module is ours, and is dropped after the GPU has waited for its streams.
        unsafe { sys::cuModuleUnload(self.handle as CUmodule) };
    }
}

/// The words that `aligned` gives a piece.
fn room(piece: &[u8]) -> usize {
    piece.len() / size_of::<u128>() + 1
}

/// The pieces one after another, each starting on a word and followed by at least one zero byte.
fn aligned(pieces: &[&[u8]]) -> Vec<u128> {
    let mut words = vec![0; pieces.iter().copied().map(room).sum()];
    let mut at = 0;
    for piece in pieces {
        bytemuck::cast_slice_mut(&mut words[at..])[..piece.len()].copy_from_slice(piece);
        at += room(piece);
    }
    words
}

pub(super) struct Entry {
    handle: usize,
    name: String,
    /// The size of each parameter, if the driver can tell.
    sizes: Option<Vec<usize>>,
    /// The most dynamic shared memory that a launch may ask for at present.
    shared: Mutex<u32>,
}

impl Entry {
    fn find(module: &Module, name: &str) -> Result<Self, Trouble> {
        let absent = || {
            Trouble::Compile(format!(
                "the code has no kernel `{name}`; in CUDA C, declare it `extern \"C\" __global__`"
            ))
        };
        let symbol = CString::new(name).map_err(|_| absent())?;
        let (mut handle, mut shared) = (ptr::null_mut(), 0);
        // SAFETY: the module is loaded, and so the function that is found in it is live.
        let sizes = unsafe {
            match sys::cuModuleGetFunction(&mut handle, module.handle as _, symbol.as_ptr()) {
                CUresult::CUDA_ERROR_NOT_FOUND => return Err(absent()),
                result => check(result, &format!("the kernel `{name}`"))?,
            }
            check(sys::cuFuncGetAttribute(&mut shared, DYNAMIC_SHARED, handle), "a kernel")?;
            parameter_sizes(handle)
        };
        let shared = Mutex::new(shared as u32);
        Ok(Self { handle: handle as usize, name: name.into(), sizes, shared })
    }

    /// # Safety
    ///
    /// As for [`Device::launch`](crate::Device::launch), and the stream is live.
    pub(super) unsafe fn launch(
        &self,
        stream: CUstream,
        Geometry { grid, block, shared }: Geometry,
        params: &[&[u8]],
    ) -> Result<(), Trouble> {
        self.check_parameters(params)?;
        if shared > 0 {
            self.allow_shared(shared)?;
        }
        let mut words = aligned(params);
        let mut next = words.as_mut_ptr();
        let place = |param: &&[u8]| {
            let this = next;
            next = next.wrapping_add(room(param));
            this.cast::<c_void>()
        };
        let mut pointers: Vec<_> = params.iter().map(place).collect();
        let pointers = if params.is_empty() { ptr::null_mut() } else { pointers.as_mut_ptr() };
        let ([gx, gy, gz], [bx, by, bz]) = (grid, block);
        let (function, extra) = (self.handle as CUfunction, ptr::null_mut());
        // SAFETY: as the caller promises. The parameters are copied before this returns.
        let result = unsafe {
            sys::cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, pointers, extra)
        };
        if result == CUresult::CUDA_SUCCESS {
            return Ok(());
        }
        check(result, &format!("to launch `{}` on {grid:?} blocks of {block:?} threads", self.name))
    }

    fn check_parameters(&self, params: &[&[u8]]) -> Result<(), Trouble> {
        let given = || params.iter().map(|param| param.len());
        match &self.sizes {
            Some(sizes) if !given().eq(sizes.iter().copied()) => Err(Trouble::Refused(format!(
                "`{}` takes {} parameters of {sizes:?} bytes, but was given {} of {:?} bytes",
                self.name,
                sizes.len(),
                params.len(),
                given().collect::<Vec<_>>(),
            ))),
            _ => Ok(()),
        }
    }

    /// More than 48 KiB in all has to be asked for. The limit only rises, so launches cannot race.
    fn allow_shared(&self, bytes: u32) -> Result<(), Trouble> {
        let mut limit = lock(&self.shared);
        if bytes > *limit {
            let wanted = i32::try_from(bytes).unwrap_or(i32::MAX);
            // SAFETY: the function is live.
            let result =
                unsafe { sys::cuFuncSetAttribute(self.handle as _, DYNAMIC_SHARED, wanted) };
            check(result, &format!("{bytes} bytes of shared memory for `{}`", self.name))?;
            *limit = bytes;
        }
        Ok(())
    }
}

/// Drivers can tell from CUDA 12.4 on.
///
/// # Safety
///
/// The function is live.
unsafe fn parameter_sizes(function: CUfunction) -> Option<Vec<usize>> {
    type Info = unsafe extern "C" fn(CUfunction, usize, *mut usize, *mut usize) -> u32;
    const PAST_THE_LAST: u32 = CUresult::CUDA_ERROR_INVALID_VALUE as u32;
    // SAFETY: a function is live only with a driver, and this is the type in `cuda.h`.
    let info = unsafe { driver::symbol::<Info>("cuFuncGetParamInfo") }?;
    let mut sizes = Vec::new();
    loop {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: it only writes the two numbers.
        match unsafe { info(function, sizes.len(), &mut offset, &mut size) } {
            0 if size > 0 => sizes.push(size),
            PAST_THE_LAST => return Some(sizes),
            _ => return None,
        }
    }
}
