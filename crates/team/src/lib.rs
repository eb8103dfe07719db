//! Cores, pinning and thread teams for imbrex.
//!
//! A [`Machine`] says which CPUs this process may use. A [`Layout`] divides them among the ranks
//! on the machine, and this rank's share among its teams. [`lead`] turns a thread into the leader
//! of one such [`Team`], and a [`Bell`] lets an idle thread sleep.
//!
//! ```
//! use imbrex_team::{Layout, Machine, lead};
//!
//! let machine = Machine::detect();
//! let layout = Layout::plan(&machine, &[machine.allowed()], 0, Some(1), 2)?;
//! let sum = lead(&layout, 0, || (), |team| {
//!     team.fold(0..1000, |part| part.sum::<usize>(), |a, b| a + b)
//! })?;
//! assert_eq!(sum, Some(499_500));
//! # Ok::<(), imbrex_team::TeamError>(())
//! ```

mod bell;
mod board;
mod crew;
mod cut;
mod error;
mod fold;
mod host;
mod layout;
mod lead;
mod machine;
mod sync;
mod team;

pub use bell::Bell;
pub use error::TeamError;
pub use layout::Layout;
pub use lead::lead;
pub use machine::{Cpu, Machine};
pub use team::Team;
