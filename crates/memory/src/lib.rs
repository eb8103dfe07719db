//! Memory tiers, arrays that live in them, and advice on placing those.
//!
//! This crate is a part of `imbrex`, which re-exports what programs need.

#[doc(hidden)]
pub mod advice;
mod arena;
mod array;
mod error;
mod json;
mod machine;
mod pages;
mod placement;
mod plan;
mod profile;
mod watch;

pub use arena::Location;
#[doc(hidden)]
pub use arena::{Arena, Report, Scope};
pub use array::Tiered;
pub use error::{Error, Result};
pub use machine::{Machine, Tier};
pub use placement::Placement;
#[doc(hidden)]
pub use plan::Plan;
#[doc(hidden)]
pub use profile::{Object, Pattern, Profile, Shares};
