//! Output that is written while the simulation goes on.
//!
//! The driver opens an [`Output`]. Actors hand over [`Block`]s of a [`Field`], or the particles of a
//! [`Species`], and a [`Reader`] loads any region again. `docs/output.md` is the manual's page.

mod clerk;
mod crew;
mod desk;
mod engine;
mod field;
mod grid;
mod output;
mod post;
mod reader;
mod setup;
mod species;
mod writer;

pub use clerk::register;
pub use field::{Block, Field, Mesh};
#[doc(hidden)]
pub use imbrex_codec::model;
pub use imbrex_codec::{Codec, Compressor, Element, ParseCodecError, Shuffle};
pub use imbrex_store::Existing;
pub use output::{Aggregators, Output, WhenFull};
pub use reader::Reader;
pub use species::{Records, Species};
pub use writer::{Summary, Writer};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// For imbrex's own tests. It is no part of the promised interface.
#[doc(hidden)]
pub mod testing {
    pub use crate::post::{Gate, gate};
}

/// A panic under a lock ends the job, so what it leaves is only dropped.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
