//! The time loop of an actor, and its inbox.

mod inbox;
mod keyed;
mod port;
mod stepper;

pub(crate) use inbox::{Deposit, Encode, Recv, Wait, WaitKey, encode};
pub(crate) use port::Label;
pub use port::{Port, Slot};
pub(crate) use stepper::{Length, Phase, StepLoop, Stepper, step_loop};
