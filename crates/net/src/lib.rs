//! Moves frames between the ranks of an imbrex job.
//!
//! Each rank has an [`Endpoint`] on each plane. It runs the same flow control, pacing and policies
//! ([`Options`]) over every link: queues within one process ([`in_process`]), MPI (the `mpi`
//! module, with the feature of that name), or either of them slowed to a [`LinkSpec`].
//!
//! This crate is a part of `imbrex`, which re-exports what programs need.

mod emulated;
mod endpoint;
mod error;
mod frame;
#[doc(hidden)]
pub mod link;
mod local;
#[cfg(feature = "mpi")]
pub mod mpi;
mod options;
mod peak;
mod protocol;
#[cfg(any(feature = "mpi", test))]
mod ring;
mod spec;
#[cfg(all(test, not(loom)))]
mod tests;

pub use endpoint::{Counters, Endpoint, Idle};
pub use error::NetError;
pub use frame::{Frame, Lane};
pub use imbrex_core::{Launch, launcher};
pub use local::{Ring, in_process};
pub use options::{Clock, Options};
pub use spec::LinkSpec;
