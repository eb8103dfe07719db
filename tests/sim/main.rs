//! The simulator's tests, and the runtime's protocols under it.

mod faults;
mod orders;
mod probe;
mod random;
mod refusals;
mod replay;
mod reports;
mod streams;
