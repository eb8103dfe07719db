//! Cores, pinning and thread teams for imbrex.
//!
//! A [`Machine`] says which CPUs this process may use. A [`Layout`] divides them among the ranks
//! on the machine, and this rank's share among its teams, which together are a [`Guild`]. `lead`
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

#[doc(hidden)]
pub use bell::Bell;
pub use chunks::Chunks;
#[doc(hidden)]
pub use error::TeamError;
#[doc(hidden)]
pub use guild::Guild;
#[doc(hidden)]
pub use layout::{Layout, Spread, Wish};
#[doc(hidden)]
pub use lead::{alone, lead};
#[doc(hidden)]
pub use machine::{Cpu, Machine, parse_cpu_list};
#[doc(hidden)]
pub use mode::Mode;
#[doc(hidden)]
pub use seat::Seat;
pub use team::Team;
#[doc(hidden)]
pub use tuner::Tuner;
#[doc(hidden)]
pub use work::Work;
