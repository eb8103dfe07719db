//! GPU offload as a program sees it.
//!
//! Tests run on the test device, and those that need none of its hooks also run on a GPU if the
//! `cuda` feature finds one. With `REQUIRE_GPU=1`, finding none is a failure.
#![cfg(unix)]

mod batches;
mod calls;
mod failures;
mod kernels;
mod language;
mod language_data;
mod language_flow;
mod language_numbers;
mod memory;
mod moving;
mod own;
mod queue;
mod random;
mod rig;
mod roles;
mod settings;
