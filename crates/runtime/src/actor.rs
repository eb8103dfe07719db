//! The traits that a program implements.

use crate::{Cx, Result, Site};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A value that can be sent. Every `Send + 'static` type that derives serde's traits is one.
pub trait Message: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Message for T {}

/// A piece of the problem. One piece of an actor's code runs at a time, so it needs no locks.
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::*;
///
/// struct Strip {
///     cells: Vec<f64>,
/// }
///
/// impl Actor for Strip {
///     /// The cells in the whole array.
///     type Init = usize;
///
///     fn new(total: usize, site: &Site) -> Result<Self> {
///         match total % site.shape().len() {
///             0 => Ok(Self { cells: vec![0.0; total / site.shape().len()] }),
///             _ => Err(Error::usage("the strips must divide the cells")),
///         }
///     }
/// }
///
/// let job = || Builder::new().register(kind::<Strip>("strip", 1));
/// job().drive(|rt| rt.spawn::<Strip>("strips", Shape::line(4), 100))?;
/// assert!(job().drive(|rt| rt.spawn::<Strip>("strips", Shape::line(3), 100)).is_err());
/// # Ok::<(), imbrex::Error>(())
/// ```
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
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::*;
///
/// struct Account(i64);
///
/// impl Actor for Account {
///     type Init = i64;
///     fn new(balance: i64, _: &Site) -> Result<Self> {
///         Ok(Self(balance))
///     }
/// }
///
/// impl Handle<i64> for Account {
///     type Reply = i64;
///     fn handle(&mut self, deposit: i64, _: &Cx<Self>) -> Result<i64> {
///         self.0 += deposit;
///         Ok(self.0)
///     }
/// }
///
/// Builder::new().register(kind::<Account>("account", 1).handles::<i64>()).drive(|rt| {
///     let accounts = rt.spawn::<Account>("accounts", Shape::line(3), 100)?;
///     rt.call(accounts.at(1), 20)?;
///     assert_eq!(rt.ask(accounts.at(1), 3)?, 123);
///     assert_eq!(rt.gather(accounts, 0)?, [100, 123, 100]);
///     Ok(())
/// })?;
/// # Ok::<(), imbrex::Error>(())
/// ```
pub trait Handle<M: Message>: Actor {
    /// What [`Runtime::ask`](crate::Runtime::ask) and [`Cx::ask`] get back. A plain call drops it.
    type Reply: Message;

    /// Handles one message. An error ends the job.
    fn handle(&mut self, message: M, cx: &Cx<Self>) -> Result<Self::Reply>;
}

/// An actor with a time loop. Register it with [`Kind::steps`](crate::Kind::steps).
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::*;
///
/// # struct Clock;
/// # impl Actor for Clock {
/// #     type Init = ();
/// #     fn new((): (), _: &Site) -> Result<Self> { Ok(Self) }
/// # }
/// impl Step for Clock {
///     async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
///         Ok(match cx.step() {
///             4 => Flow::Sync,
///             9 => Flow::Done,
///             _ => Flow::Continue,
///         })
///     }
/// }
///
/// Builder::new().register(kind::<Clock>("clock", 1).steps()).drive(|rt| {
///     rt.spawn::<Clock>("clocks", Shape::line(2), ())?;
///     assert_eq!(rt.run()?, Flow::Sync);
///     assert_eq!(rt.run()?, Flow::Done);
///     assert_eq!(rt.counters()?.steps, 20);
///     Ok(())
/// })?;
/// # Ok::<(), imbrex::Error>(())
/// ```
pub trait Step: Actor {
    /// Takes one step, written as an `async fn`. While it waits, its worker runs other actors.
    ///
    /// There is no barrier between steps. An error ends the job.
    fn step(&mut self, cx: &Cx<Self>) -> impl Future<Output = Result<Flow>>;
}

/// What an actor does after a step.
///
/// See [`Step`] for an example.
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
