//! The traits that a program implements.

use crate::{Cx, Result, Site};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A value that can be sent. Every `Send + 'static` type that derives serde's traits is one.
pub trait Message: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Message for T {}

/// A piece of the problem. One piece of an actor's code runs at a time, so it needs no locks.
pub trait Actor: Sized + 'static {
    /// What the actor is built from. It travels to the actor's rank, which a closure could not.
    type Init: Message;

    /// Builds the actor on the worker that will run it.
    fn new(init: Self::Init, site: &Site) -> Result<Self>;

    /// Runs on the actor's new worker after a migration or a restart, to rebuild what serde skips:
    /// scratch space, caches, and handles to libraries.
    fn rebuild(&mut self, _site: &Site) -> Result<()> {
        Ok(())
    }
}

/// An actor that takes calls with a message of type `M`.
///
/// A call waits until the actor is between steps. Register it with
/// [`Kind::handles`](crate::Kind::handles).
pub trait Handle<M: Message>: Actor {
    /// What [`Runtime::ask`](crate::Runtime::ask) and [`Cx::ask`] get back. A plain call drops it.
    type Reply: Message;

    /// Handles one message. An error ends the job.
    fn handle(&mut self, message: M, cx: &Cx<Self>) -> Result<Self::Reply>;
}

/// An actor with a time loop. Register it with [`Kind::steps`](crate::Kind::steps).
pub trait Step: Actor {
    /// Takes one step, written as an `async fn`. While it waits, its worker runs other actors.
    ///
    /// There is no barrier between steps. An error ends the job.
    fn step(&mut self, cx: &Cx<Self>) -> impl Future<Output = Result<Flow>>;
}

/// What an actor does after a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Flow {
    /// Takes the next step.
    Continue,
    /// Pauses until the driver calls [`Runtime::run`](crate::Runtime::run) again. Only while all
    /// are paused or done can actors move, come, go or be saved.
    Sync,
    /// Takes no more steps. The actor still takes calls.
    Done,
}
