//! Turns CUDA C into a shared library, with the host's C++ compiler, and calls into it.

#![allow(unsafe_code)]

use super::entries;
use crate::{Geometry, Trouble};
use imbrex_core::random::Dice;
use libloading::Library;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, fs, io};

const SHIM: &str = include_str!("shim.hpp");
const LANGUAGE: [&str; 5] =
    ["-std=c++17", "-w", "-DIMBREX_TEST_DEVICE", "-D__launch_bounds__(...)=", "-xc++"];
const BUILD: [&str; 9] = [
    "-O1",
    "-pipe",
    "-shared",
    "-fPIC",
    "-ffp-contract=off",
    "-fno-exceptions",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fvisibility=hidden",
];

/// The same as `Plan` in shim.hpp.
#[repr(C)]
struct Plan {
    grid: [u32; 3],
    block: [u32; 3],
    blocks: u64,
    first: u64,
    stride: u64,
    params: *const *const Chunk,
}

#[derive(Clone, Copy)]
#[repr(C, align(16))]
struct Chunk([u8; 16]);

/// A copy of a launch's parameters, each aligned.
pub(super) struct Params(Vec<Chunk>);

/// An entry point, in a library that is never unloaded.
pub(super) struct Entry {
    pub(super) name: String,
    sizes: Vec<usize>,
    run: unsafe extern "C" fn(&Plan) -> bool,
}

impl Entry {
    pub(super) fn load(source: &str, name: &str, cache: Option<&Path>) -> Result<Self, Trouble> {
        let library = library(source, cache)?;
        let absent = |_| {
            Trouble::Compile(format!(
                "the code has no entry point `{name}`; declare it `extern \"C\" __global__`"
            ))
        };
        let [sizes, run] = ["sizes", "run"].map(|part| format!("imbrex_{part}_{name}"));
        // SAFETY: these are the types that the shim's trampoline gives the two symbols. The first
        // returns a static array that begins with the number of its other elements.
        unsafe {
            let sizes = library.get::<unsafe extern "C" fn() -> *const usize>(sizes.as_bytes());
            let sizes = sizes.map_err(absent)?();
            let sizes = std::slice::from_raw_parts(sizes.add(1), *sizes).to_vec();
            let run = *library.get(run.as_bytes()).map_err(absent)?;
            Ok(Self { name: name.into(), sizes, run })
        }
    }

    /// Copies `params`, if they are as many and as large as the entry point takes.
    pub(super) fn pack(&self, params: &[&[u8]]) -> Result<Params, Trouble> {
        let given = params.iter().map(|param| param.len());
        if !given.clone().eq(self.sizes.iter().copied()) {
            let Self { name, sizes, .. } = self;
            let given = Vec::from_iter(given);
            return Err(Trouble::Refused(format!(
                "`{name}` takes parameters of {sizes:?} bytes, but was given {given:?}"
            )));
        }
        let chunks = params.iter().flat_map(|param| param.chunks(16)).map(|bytes| {
            let mut chunk = Chunk([0; 16]);
            chunk.0[..bytes.len()].copy_from_slice(bytes);
            chunk
        });
        Ok(Params(chunks.collect()))
    }

    /// Runs every thread, in an order that `dice` picks. Returns whether none trapped.
    ///
    /// # Safety
    ///
    /// `params` came from `pack`, `geometry` is within CUDA's limits, and the kernel touches only
    /// valid memory that nothing else uses in conflict.
    pub(super) unsafe fn run(&self, geometry: Geometry, params: &Params, dice: &mut Dice) -> bool {
        let Geometry { grid, block, .. } = geometry;
        let blocks: u64 = grid.iter().map(|&n| u64::from(n)).product();
        // A stride that shares no factor with the number of blocks visits each of them once.
        let mut stride = 1 + dice.roll() % blocks;
        while common_divisor(stride, blocks) != 1 {
            stride -= 1;
        }
        let mut rest = &params.0[..];
        let places = Vec::from_iter(self.sizes.iter().map(|size| {
            let place = rest.as_ptr();
            rest = &rest[size.div_ceil(16)..];
            place
        }));
        let first = dice.roll() % blocks;
        let plan = Plan { grid, block, blocks, first, stride, params: places.as_ptr() };
        // SAFETY: each place holds a parameter of the right size; the caller vouches for the rest.
        unsafe { (self.run)(&plan) }
    }
}

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

/// Whether there is a compiler.
pub(super) fn check() -> Result<(), Trouble> {
    static FOUND: OnceLock<Result<(), Trouble>> = OnceLock::new();
    FOUND.get_or_init(|| invoke(Path::new("."), &[&["--version"]]).map(drop)).clone()
}

fn compiler() -> String {
    env::var("CXX").ok().filter(|name| !name.trim().is_empty()).unwrap_or_else(|| "c++".into())
}

/// Runs the compiler in `folder`, and returns what it printed.
fn invoke(folder: &Path, args: &[&[&str]]) -> Result<String, Trouble> {
    let compiler = compiler();
    let mut words = compiler.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).args(args.concat()).current_dir(folder).stdin(Stdio::null());
    let output = command.output().map_err(|error| {
        Trouble::Missing(format!(
            "the test device needs a C++ compiler, and `{compiler}` did not start ({error}); \
             install g++ or clang++, or name one in CXX"
        ))
    })?;
    if !output.status.success() {
        let log = String::from_utf8_lossy(&output.stderr);
        let log = log.trim_end();
        return Err(Trouble::Compile(format!("`{compiler}` failed ({}):\n{log}", output.status)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The library for `source`. All devices of the process share it, and wait for one compilation.
fn library(source: &str, cache: Option<&Path>) -> Result<&'static Library, Trouble> {
    type Slot = Arc<Mutex<Option<&'static Library>>>;
    static LOADED: Mutex<BTreeMap<String, Slot>> = Mutex::new(BTreeMap::new());
    let slot = LOADED.lock().unwrap().entry(source.into()).or_default().clone();
    let mut slot = slot.lock().unwrap();
    match *slot {
        Some(library) => Ok(library),
        None => Ok(slot.insert(Box::leak(Box::new(fetch_or_build(source, cache)?)))),
    }
}

fn fetch_or_build(source: &str, cache: Option<&Path>) -> Result<Library, Trouble> {
    let [high, low] = [0u8, 1].map(|half| {
        let mut hasher = DefaultHasher::new();
        (half, env::consts::ARCH, compiler(), LANGUAGE, BUILD, SHIM, source).hash(&mut hasher);
        hasher.finish()
    });
    let cache = cache.and_then(|cache| std::path::absolute(cache.join("test-device")).ok());
    let kept = cache.as_ref().map(|cache| cache.join(format!("{high:016x}{low:016x}.so")));
    if let Some(library) = kept.as_ref().and_then(|kept| open(kept).ok()) {
        return Ok(library);
    }
    // A cache that cannot be written costs only time.
    let in_cache = cache.and_then(|cache| {
        fs::create_dir_all(&cache).and_then(|()| tempfile::tempdir_in(cache)).ok()
    });
    let folder = in_cache.map_or_else(tempfile::tempdir, Ok).map_err(unwritable)?;
    build(source, folder.path())?;
    let built = folder.path().join("kernel.so");
    let library = open(&built)?;
    if let Some(kept) = kept {
        let _ = fs::File::open(&built).and_then(|file| {
            file.sync_all()?;
            fs::rename(&built, kept)
        });
    }
    Ok(library)
}

fn build(source: &str, folder: &Path) -> Result<(), Trouble> {
    fs::write(folder.join("kernel.cu"), source).map_err(unwritable)?;
    fs::write(folder.join("shim.hpp"), SHIM).map_err(unwritable)?;
    let mut main = String::from("#include \"shim.hpp\"\n#include \"kernel.cu\"\n");
    for (name, path) in entries::find(&invoke(folder, &[&LANGUAGE, &["-E", "kernel.cu"]])?)? {
        main += &format!("IMBREX_TRAMPOLINE({name}, {path})\n");
    }
    fs::write(folder.join("main.cpp"), main).map_err(unwritable)?;
    invoke(folder, &[&LANGUAGE, &BUILD, &["main.cpp", "-o", "kernel.so"]]).map(drop)
}

fn unwritable(error: io::Error) -> Trouble {
    Trouble::Compile(format!(
        "the test device cannot write the files to compile ({error}); \
         point IMBREX_KERNEL_CACHE or TMPDIR at a folder that it can"
    ))
}

fn open(path: &Path) -> Result<Library, Trouble> {
    // SAFETY: the library is what `build` made of device code, which has no initialisers.
    let library = unsafe { Library::new(path) };
    library.map_err(|error| Trouble::Compile(format!("the compiled code did not load: {error}")))
}
