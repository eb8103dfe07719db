//! GPUs as imbrex's offload queue sees them.

#[cfg(not(feature = "cuda"))]
mod absent;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod inventory;
mod test_device;

#[cfg(not(feature = "cuda"))]
pub use absent::{count, inventory, open};
#[cfg(feature = "cuda")]
pub use cuda::{compile, count, inventory, open};
pub use device::{Code, Device, Function, Geometry, Mark, Rows, Stream, Trouble};
pub use inventory::{Card, Inventory};
pub use test_device::{Logged, Operation, Tally, TestDevice, TestSpec};

/// The user's folder for compiled kernels: `imbrex/kernels` in `$XDG_CACHE_HOME` or `~/.cache`.
pub fn default_cache() -> Option<std::path::PathBuf> {
    let folder = |name| {
        let path = std::path::PathBuf::from(std::env::var_os(name)?);
        path.is_absolute().then_some(path)
    };
    let caches = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))?;
    Some(caches.join("imbrex/kernels"))
}
