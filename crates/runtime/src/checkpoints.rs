//! Saving a job, and going on from what was saved.

use crate::worker::{Definition, Goal, Session, Shelf};
use crate::{Error, Result, Runtime};
use imbrex_checkpoint::Packing;
use imbrex_core::wire::Parcel;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::any::type_name;
use std::fmt;
use std::path::Path;

/// A folder that a job saves itself to; see [`Runtime::checkpoints`].
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::*;
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Counter(u64);
/// # impl Actor for Counter {
/// #     type Init = u64;
/// #     fn new(count: u64, _: &Site) -> Result<Self> { Ok(Self(count)) }
/// # }
///
/// impl Step for Counter {
///     async fn step(&mut self, _: &Cx<Self>) -> Result<Flow> {
///         self.0 += 1;
///         Ok(Flow::Continue)
///     }
/// }
///
/// # let scratch = tempfile::tempdir()?;
/// # let folder = scratch.path();
/// let five_more_steps = |rt: &Runtime| {
///     let (counters, step) = match rt.restore(folder, "counting")? {
///         Some(restored) => (restored.state, restored.step),
///         None => (rt.spawn::<Counter>("counters", Shape::line(2), 0)?, 0),
///     };
///     let checkpoints = rt.checkpoints(folder, "counting")?.keep(2);
///     rt.run_to(step + 5)?;
///     checkpoints.save(&counters)?;
///     Ok(rt.fetch(counters)?[0].0)
/// };
/// let job = || Builder::new().register(kind::<Counter>("counter", 1).steps().portable());
/// assert_eq!(job().drive(five_more_steps)?, Some(5));
/// assert_eq!(job().ranks(2).drive(five_more_steps)?, Some(10));
/// # Ok::<(), imbrex::Error>(())
/// ```
pub struct Checkpoints<'a> {
    runtime: Runtime<'a>,
    shelf: Shelf,
    keep: usize,
    packing: Packing,
}

impl fmt::Debug for Checkpoints<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoints").field("keep", &self.keep).finish_non_exhaustive()
    }
}

/// What [`Runtime::restore`] found.
///
/// See [`Checkpoints`] for an example.
#[derive(Debug)]
#[non_exhaustive]
pub struct Restored<S> {
    /// What the driver gave to [`Checkpoints::save`]. Its handles are valid.
    pub state: S,
    /// The lowest step of an actor that is not done, or else the highest of any.
    pub step: u64,
}

fn shelf(folder: &Path, problem: &str) -> Result<Shelf> {
    let Some(text) = folder.to_str() else {
        let shown = folder.display();
        return Err(Error::usage(format!(
            "{shown} is not valid Unicode; choose another folder for checkpoints"
        )));
    };
    Ok(Shelf { folder: text.into(), problem: problem.into() })
}

impl<'a> Runtime<'a> {
    /// Makes a folder ready for checkpoints. All ranks must see it. *Collective*.
    ///
    /// `problem` names the program and what it solves, as in `"heat 512x512"`. A folder that holds
    /// checkpoints of another problem is refused.
    ///
    /// From now on `SIGUSR1` or `SIGTERM` is a warning: it ends the present run, or the next, with
    /// all actors paused; see [`Checkpoints::warned`].
    pub fn checkpoints(&self, folder: impl AsRef<Path>, problem: &str) -> Result<Checkpoints<'a>> {
        let shelf = shelf(folder.as_ref(), problem)?;
        self.session("`checkpoints`", Session::Open(shelf.clone()))?;
        Ok(Checkpoints { runtime: *self, shelf, keep: 3, packing: Packing::default() })
    }

    /// Makes all arrays, subsets and shared values again from the newest whole checkpoint in
    /// `folder`, on this job's ranks and workers. *Collective*, before any `spawn` or `share`.
    ///
    /// It returns `None` if there is no checkpoint. Damaged ones are named and passed over. The job
    /// ends with an error if none is whole, or if they are of another `problem`. Services are built
    /// anew from rank 0's `Init`.
    pub fn restore<S: DeserializeOwned>(
        &self,
        folder: impl AsRef<Path>,
        problem: &str,
    ) -> Result<Option<Restored<S>>> {
        if self.host().next_ids() != (0, 0) {
            return Err(Error::new(
                "`restore` gives arrays and shared values their old handles; call it before any \
                 `spawn`, `service` or `share`",
            ));
        }
        self.session("`restore`", Session::Restore(shelf(folder.as_ref(), problem)?))?;
        let Some((step, state)) = self.host().take_restored() else { return Ok(None) };
        let state = state.open(0).map_err(|_| {
            Error::usage(format!(
                "the driver's state in the checkpoint is not a `{}`; restore the type that was saved",
                type_name::<S>()
            ))
        })?;
        Ok(Some(Restored { state, step }))
    }

    pub(crate) fn session(&self, call: &str, session: Session) -> Result<()> {
        self.collective(call.into(), Goal::Define(Definition::Session(session)))
    }

    /// On rank 0, waits until the last checkpoint is committed.
    pub(crate) fn await_commit(&self) -> Result<()> {
        let host = self.host();
        if !host.is_writing() {
            return Ok(());
        }
        host.begin_wait("the writing of a checkpoint");
        host.outside.add(1);
        let waited = self.wait(imbrex_trace::Cause::Collective, &mut || !host.is_writing());
        host.outside.add(-1);
        waited
    }
}

impl Checkpoints<'_> {
    /// Keeps the newest `count` checkpoints, and at least one. The default is 3.
    #[must_use]
    pub fn keep(self, count: usize) -> Self {
        Self { keep: count.max(1), ..self }
    }

    /// Compresses the checkpoints, in the background. By default they are not compressed.
    ///
    /// It needs the feature `io`, and so does a program that restores them. A lossy codec is a
    /// usage error. With `Codec::Auto`, each rank compresses only where that ends its write sooner.
    #[cfg(feature = "codec")]
    pub fn codec(self, codec: imbrex_checkpoint::Codec) -> Result<Self> {
        Ok(Self { packing: Packing::new(codec).map_err(Error::usage)?, ..self })
    }

    /// Saves every actor with its inbox, all unfinished and unread reductions, and `state`, which is
    /// the driver's. *Collective*, between runs; rank 0's `state` is used.
    ///
    /// It returns once the actors are packed, and all ranks write while the job goes on. A
    /// [`Buf`](crate::Buf) is copied only if its actor writes to it before then. The next `save`
    /// waits for the commit, and so does the end of the driver. A write that fails ends the job.
    pub fn save<S: Serialize + ?Sized>(&self, state: &S) -> Result<()> {
        let (rt, state) = (&self.runtime, Parcel::of(state).map_err(Error::wire::<S>)?);
        let driver = Parcel::of(&(self.packing, state)).map_err(Error::wire::<S>)?;
        rt.between_runs("`save`")?;
        rt.await_commit()?;
        rt.sync("`save`")?;
        rt.session("`save`", Session::Save { shelf: self.shelf.clone(), keep: self.keep, driver })
    }

    /// Waits until the last checkpoint is committed. *Collective*.
    pub fn wait(&self) -> Result<()> {
        self.runtime.await_commit()?;
        self.runtime.collective("`wait`".into(), Goal::Define(Definition::Barrier))
    }

    /// Whether a warning signal had come by the last collective call. If so, save and return.
    pub fn warned(&self) -> bool {
        self.runtime.host().verdict().warned
    }
}
