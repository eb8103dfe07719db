//! Cores, pinning and thread teams for imbrex.
//!
//! A [`Machine`] says which CPUs this process may use. A [`Layout`] divides them among the ranks
//! on the machine, and this rank's share among its teams, which together are a [`Guild`]. [`lead`]
//! turns a thread into the leader of one such [`Team`], and a [`Bell`] lets an idle thread sleep.
//!
//! ```
//! use imbrex_team::{Guild, Layout, Machine, Spread, Wish, lead};
//!
//! let machine = Machine::detect();
//! let wish = Wish { workers: Some(1), spread: Spread::Fixed(2), reserved: 0 };
//! let layout = Layout::plan(&machine, &[machine.allowed()], 0, wish)?;
//! let guild = Guild::new(&layout, vec![Default::default()], None);
//! let sum = lead(&guild, 0, || (), |team| {
//!     team.fold(0..1000, |part| part.sum::<usize>(), |a, b| a + b)
//! })?;
//! assert_eq!(sum, Some(499_500));
//! # Ok::<(), imbrex_team::TeamError>(())
//! ```
//!
//! Through its [`Seat`], an idle scheduler helps with other teams' loops. Actors cannot move
//! between schedulers, so under [`Spread::Auto`] every core is one, and what changes while the
//! program runs is the [`Mode`] in which they cooperate. A [`Tuner`] finds the fastest.

mod bell;
mod board;
mod chunks;
mod costs;
mod crew;
mod cut;
mod error;
mod fold;
mod guild;
mod hall;
mod host;
mod layout;
mod lead;
mod machine;
mod mode;
mod route;
mod seat;
mod sync;
mod team;
mod token;
mod tuner;
mod work;

pub use bell::Bell;
pub use chunks::Chunks;
pub use error::TeamError;
pub use guild::Guild;
pub use layout::{Layout, Spread, Wish};
pub use lead::{alone, lead};
pub use machine::{Cpu, Machine};
pub use mode::Mode;
pub use seat::Seat;
pub use team::Team;
pub use tuner::Tuner;
pub use work::Work;
