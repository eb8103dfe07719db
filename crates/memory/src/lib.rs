//! Memory tiers, arrays that live in them, and advice on placing those.
//!
//! This crate is a part of `imbrex`, which re-exports what programs need.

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

pub use arena::{Arena, Location, Report, Scope};
pub use array::Tiered;
pub use error::{Error, Result};
pub use machine::{Machine, Tier};
pub use placement::Placement;
pub use plan::Plan;
pub use profile::{Object, Pattern, Profile, Shares};
