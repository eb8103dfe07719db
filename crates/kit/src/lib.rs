//! What imbrex's examples and benches share, so that each holds only its simulation.
//!
//! Nothing here depends on the runtime, so the plain-MPI baselines use it too.

pub mod bench;
mod error;
pub mod events;
pub mod examples;
pub mod fields;
pub mod flags;
pub mod heap;
pub mod jacobi;
pub mod memory;
pub mod mtx;
pub mod npy;
pub mod pieces;
pub mod plot;
pub mod program;
pub mod progress;
pub mod python;
pub mod words;

pub use error::InputError;
