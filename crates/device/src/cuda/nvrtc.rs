//! NVRTC, the CUDA C compiler.
//!
//! cudarc's bindings cannot be given a path, and a build for CUDA 12 does not try NVRTC 13's
//! name, so the library is loaded here.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::sync::OnceLock;
use std::{ptr, thread};

use libloading::Library;

use super::{driver, search};
use crate::Trouble;

/// The compiler recurses deeply, and counts on a main thread's stack.
const STACK: usize = 32 << 20;

type Program = *mut c_void;
type Strings = *const *const c_char;

/// The calls that give the size and the bytes of something that a compile made.
struct Product {
    size: unsafe extern "C" fn(Program, *mut usize) -> c_int,
    bytes: unsafe extern "C" fn(Program, *mut c_char) -> c_int,
}

pub(super) struct Nvrtc {
    version: (u32, u32),
    /// Compute capabilities, as 10 × major + minor.
    archs: Vec<u32>,
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Strings,
        Strings,
    ) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    explain: unsafe extern "C" fn(c_int) -> *const c_char,
    log: Product,
    cubin: Product,
    ptx: Product,
    _libraries: (Library, Vec<Library>),
}

/// What to make, and for which compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Cubin(u32),
    Ptx(u32),
}

impl Target {
    pub(super) fn options(self, fused: bool) -> [String; 3] {
        let arch = match self {
            Self::Cubin(arch) => format!("--gpu-architecture=sm_{arch}"),
            Self::Ptx(arch) => format!("--gpu-architecture=compute_{arch}"),
        };
        [arch, "--std=c++17".into(), format!("--fmad={fused}")]
    }
}

impl Nvrtc {
    pub(super) fn get() -> Result<&'static Self, Trouble> {
        static FOUND: OnceLock<Result<Nvrtc, Trouble>> = OnceLock::new();
        FOUND.get_or_init(Self::find).as_ref().map_err(Trouble::clone)
    }

    fn find() -> Result<Self, Trouble> {
        // A driver loads the machine code of its own major version and of older ones.
        let newest = driver::version().map_or(u32::MAX, |(major, _)| major);
        let mut passed_over = String::new();
        for path in search::candidates() {
            match Self::load(&path) {
                Some(nvrtc) if (12..=newest).contains(&nvrtc.version.0) => return Ok(nvrtc),
                Some(Self { version: (major, minor), .. }) => {
                    let why = if major < 12 { "too old" } else { "newer than the driver" };
                    passed_over = format!(" (version {major}.{minor} was, but is {why})");
                }
                None => {}
            }
        }
        Err(Trouble::Missing(format!(
            "NVRTC, which compiles kernels, was not found{passed_over}; run `pip install \
             nvidia-cuda-nvrtc-cu12`, or install the CUDA toolkit and set CUDA_HOME, or put the \
             folder of libnvrtc.so.12 or .13 on LD_LIBRARY_PATH"
        )))
    }

    fn load(path: &Path) -> Option<Self> {
        // SAFETY: NVRTC may be loaded at any time. The types are those of `nvrtc.h`, and the
        // library is kept for as long as its functions are.
        unsafe {
            let library = Library::new(path).ok()?;
            // It opens these by name alone, which finds them only if they are already loaded.
            let builtins = search::builtins(path).filter_map(|path| Library::new(path).ok());
            let product = |name: &str| {
                let size = symbol(&library, &format!("{name}Size"))?;
                Some(Product { size, bytes: symbol(&library, name)? })
            };
            type Ask = unsafe extern "C" fn(*mut c_int) -> c_int;
            type AskTwo = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
            let succeeded = |result| (result == 0).then_some(());
            let (mut major, mut minor, mut count) = (0, 0, 0);
            succeeded(symbol::<AskTwo>(&library, "nvrtcVersion")?(&mut major, &mut minor))?;
            succeeded(symbol::<Ask>(&library, "nvrtcGetNumSupportedArchs")?(&mut count))?;
            let mut archs = vec![0u32; usize::try_from(count).ok()?];
            succeeded(symbol::<Ask>(&library, "nvrtcGetSupportedArchs")?(
                archs.as_mut_ptr().cast(),
            ))?;
            Some(Self {
                version: (major as u32, minor as u32),
                archs,
                create: symbol(&library, "nvrtcCreateProgram")?,
                compile: symbol(&library, "nvrtcCompileProgram")?,
                destroy: symbol(&library, "nvrtcDestroyProgram")?,
                explain: symbol(&library, "nvrtcGetErrorString")?,
                log: product("nvrtcGetProgramLog")?,
                cubin: product("nvrtcGetCUBIN")?,
                ptx: product("nvrtcGetPTX")?,
                _libraries: (library, builtins.collect()),
            })
        }
    }

    pub(super) fn version(&self) -> (u32, u32) {
        self.version
    }

    pub(super) fn target(&self, (major, minor): (u32, u32)) -> Result<Target, Trouble> {
        let wanted = major.saturating_mul(10).saturating_add(minor);
        match self.archs.iter().copied().filter(|&arch| arch <= wanted).max() {
            Some(arch) if arch == wanted => Ok(Target::Cubin(arch)),
            Some(arch) => Ok(Target::Ptx(arch)),
            None => Err(Trouble::Missing(format!(
                "NVRTC {}.{} no longer compiles for a GPU of compute capability {major}.{minor}; \
                 use an older NVRTC",
                self.version.0, self.version.1
            ))),
        }
    }

    pub(super) fn compile(
        &self,
        source: &str,
        options: &[String],
        target: Target,
    ) -> Result<Vec<u8>, Trouble> {
        let text = |text: &str| {
            CString::new(text)
                .map_err(|_| Trouble::Compile("the code has a zero byte in it".into()))
        };
        let source = text(source.trim_start_matches('\u{feff}'))?;
        let options = options.iter().map(|option| text(option)).collect::<Result<Vec<_>, _>>()?;
        let run = || self.run(&source, &options, target);
        thread::scope(|scope| {
            let builder = thread::Builder::new().name("imbrex-nvrtc".into()).stack_size(STACK);
            match builder.spawn_scoped(scope, run) {
                Ok(thread) => {
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                }
                Err(_) => run(),
            }
        })
    }

    fn run(&self, source: &CStr, options: &[CString], target: Target) -> Result<Vec<u8>, Trouble> {
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let product = match target {
            Target::Cubin(_) => &self.cubin,
            Target::Ptx(_) => &self.ptx,
        };
        let (mut program, name, none) = (ptr::null_mut(), c"kernel.cu".as_ptr(), ptr::null());
        // SAFETY: the strings outlive the program, which is used only between its creation and
        // its destruction. `explain` gives a static string for any number.
        unsafe {
            let failed = |result, log: &[u8]| {
                let words = CStr::from_ptr((self.explain)(result)).to_string_lossy();
                let text =
                    format!("NVRTC did not compile the code ({words})\n{}", driver::text(log));
                Trouble::Compile(text.trim_end().into())
            };
            match (self.create)(&mut program, source.as_ptr(), name, 0, none, none) {
                0 => {}
                error => return Err(failed(error, &[])),
            }
            let image = match (self.compile)(program, options.len() as c_int, options.as_ptr()) {
                0 => product.fetch(program).map_err(|error| failed(error, &[])),
                error => Err(failed(error, &self.log.fetch(program).unwrap_or_default())),
            };
            (self.destroy)(&mut program);
            image
        }
    }
}

impl Product {
    /// # Safety
    ///
    /// The program is live.
    unsafe fn fetch(&self, program: Program) -> Result<Vec<u8>, c_int> {
        let check = |result| if result == 0 { Ok(()) } else { Err(result) };
        let mut size = 0;
        // SAFETY: it only writes the size.
        check(unsafe { (self.size)(program, &mut size) })?;
        let mut bytes = vec![0u8; size.max(1)];
        // SAFETY: there is room for that size.
        check(unsafe { (self.bytes)(program, bytes.as_mut_ptr().cast()) })?;
        Ok(bytes)
    }
}

/// # Safety
///
/// `F` is the function's type, and it is not used after the library is dropped.
unsafe fn symbol<F: Copy>(library: &Library, name: &str) -> Option<F> {
    // SAFETY: as the caller promises.
    unsafe { library.get::<F>(name) }.ok().map(|function| *function)
}
