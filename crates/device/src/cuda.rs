//! NVIDIA GPUs, through the driver and NVRTC, both found at run time.

mod cache;
mod driver;
mod gpu;
mod marks;
mod modules;
mod nvrtc;
mod search;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Card, Device, Inventory, Trouble};
use nvrtc::Nvrtc;

/// How many GPUs there are: at least one, or [`Trouble::Missing`] with the reason and the fix.
///
/// It creates no context, and so takes none of their memory.
pub fn count() -> Result<usize, Trouble> {
    driver::count()
}

/// Opens a GPU, which keeps the code it compiles in the folder `cache`.
///
/// It uses the GPU's primary context, as libraries on the CUDA runtime do.
pub fn open(ordinal: usize, cache: Option<PathBuf>) -> Result<Arc<dyn Device>, Trouble> {
    Ok(Arc::new(gpu::Gpu::open(ordinal, cache)?))
}

/// The driver, GPUs and NVRTC that this process would use. It creates no context.
pub fn inventory() -> Inventory {
    let card = |ordinal| driver::card(driver::device(ordinal)?);
    Inventory {
        driver: driver::version().ok(),
        cards: count().and_then(|count| (0..count).map(card).collect::<Result<Vec<Card>, _>>()),
        nvrtc: Nvrtc::get().map(Nvrtc::version),
    }
}

/// Compiles CUDA C for the compute capability `arch`, which takes NVRTC but no GPU.
///
/// The result is machine code (a CUBIN), since a driver cannot load the PTX of a newer NVRTC. For
/// a GPU that NVRTC does not know, it is PTX for the newest one before it, ending in a zero byte.
///
/// Results of up to 256 MiB are kept in the folder `cache`, which may be deleted at any time. If
/// it is damaged, another user's or not writable, that only costs a compile.
pub fn compile(
    source: &str,
    fused: bool,
    arch: (u32, u32),
    cache: Option<&Path>,
) -> Result<Vec<u8>, Trouble> {
    let nvrtc = Nvrtc::get()?;
    let target = nvrtc.target(arch)?;
    let options = target.options(fused);
    let Some(folder) = cache else { return nvrtc.compile(source, &options, target) };
    let version = format!("{:?}", nvrtc.version());
    let entry = cache::Entry::new(folder, &[&version, &options.join(" "), source]);
    if let Some(image) = entry.read() {
        return Ok(image);
    }
    let image = nvrtc.compile(source, &options, target)?;
    entry.write(&image).ok();
    Ok(image)
}

/// Every change under these locks is a single step, so a panic leaves nothing half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
