//! Kernels that run on the cores or on a GPU, and the queue that hides their copies.
//!
//! Write a function for one item with [`kernel`], keep data in [`Buffer`]s, and run calls with
//! [`Offload`]. The manual has a page on each: `docs/kernels.md` and `docs/gpu.md`.

mod arena;
mod buffer;
mod call;
mod desk;
mod error;
mod gpu;
mod host;
mod launch;
mod memory;
mod offload;
mod operand;
mod pool;
mod queue;
mod region;
mod request;
mod station;
mod steer;
mod store;
mod waiting;

pub use buffer::Buffer;
pub use call::Call;
pub use error::{Error, ErrorKind, Result};
pub use imbrex_kernel::{Kernel, Plain, helper, kernel};
pub use launch::{Launch, Module, Stream};
pub use offload::{Offload, Ran};
pub use operand::{Input, Output};
pub use region::Region;

use desk::Desk;
use imbrex_runtime::Site;
use std::any::Any;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The name of the device that this actor's calls may go to, if there is one.
pub fn device(site: &Site) -> Result<Option<String>> {
    Ok(Desk::of(site)?.gpu().map(|gpu| gpu.device.name()))
}

/// Compiles a kernel for this actor's device, as in `prepare::<relax>(site)`. Otherwise its first
/// call there does, and holds up the worker meanwhile.
pub fn prepare<K: Kernel>(site: &Site) -> Result<()> {
    Desk::of(site)?.prepare(K::definition())
}

/// The CUDA C that a kernel becomes.
pub fn source<K: Kernel>() -> String {
    (K::definition().source)().text
}

/// What generated code names.
#[doc(hidden)]
pub mod __private {
    pub use crate::call::call;
    pub use crate::{Call, Input, Output};
    pub use imbrex_kernel::*;
}

/// For imbrex's own tests and benches. It is no part of the promised interface.
#[doc(hidden)]
pub mod testing {
    use imbrex_runtime::Builder;
    use std::sync::Arc;

    pub use imbrex_device::*;

    /// The CUDA C that moves patches and edges.
    pub const MOVER: &str = crate::queue::MOVER;

    pub fn with_devices(builder: Builder, devices: Vec<Arc<TestDevice>>) -> Builder {
        builder.provide(Arc::new(crate::station::Given(devices)))
    }
}

/// An array of up to this many bytes is quicker to pack with others than to copy by itself.
const SMALL: usize = 16 << 10;

/// No state here is left half changed by a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("(no message)")
}

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
