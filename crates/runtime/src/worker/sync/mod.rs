//! What all workers do together at a sync, when no actor runs and no message is on its way.
//!
//! Each protocol is a *session*: one `async fn` that every worker runs, and that reads top to
//! bottom. A wave starts it, a worker polls it when a word of it comes, and the wave comes back when
//! all have ended theirs. So no actor runs again until every worker knows the new arrangement, and
//! no message ever needs forwarding.
//!
//! | Module | Its job |
//! |---|---|
//! | `talk` | the words of a session, and their ways up and down the tree |
//! | `pack` | an actor with its inbox as bytes, and back |
//! | `changes`, `reshape` | what programs ask for, and adding and removing actors |
//! | `judge`, `balance` | whether to balance, and which moves that takes |
//! | `relocate` | moving actors |
//! | `save`, `restore`, `stored` | checkpoints |

mod balance;
mod changes;
mod judge;
mod pack;
mod relocate;
mod reshape;
mod restore;
mod save;
mod stored;
mod talk;

pub(crate) use changes::Change;
pub(super) use talk::{Subject, Word};

use super::{Worker, foreign_handle};
use crate::Result;
use crate::roster::WorkerId;
use imbrex_core::Allowance;
use imbrex_core::wire::Parcel;
use imbrex_trace::Chore;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};

/// A folder of checkpoints, and what they are of. The path is text, since it crosses ranks.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Shelf {
    pub(crate) folder: String,
    pub(crate) problem: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Session {
    /// Makes the changes that programs have asked for, and then balances.
    Rearrange {
        changes: bool,
        balance: bool,
    },
    Confine(Range<WorkerId>),
    Open(Shelf),
    /// `driver` is the choice of codec, and the driver's state.
    Save {
        shelf: Shelf,
        keep: usize,
        driver: Parcel,
    },
    Restore(Shelf),
}

type Running = Pin<Box<dyn Future<Output = Result<()>>>>;

/// What a worker keeps for and between sessions.
#[derive(Default)]
pub(super) struct Syncs {
    running: Cell<Option<Running>>,
    heard: RefCell<talk::Heard>,
    requests: RefCell<Vec<changes::Request>>,
    /// The workers that the driver has confined the actors to.
    confined: RefCell<Option<Range<WorkerId>>>,
    /// The step and the driver's state that a restore found, until the driver takes them.
    restored: Cell<Option<(u64, Parcel)>>,

    /// Keeps the memory of the last checkpoint's copies for the next, since fresh pages are slow.
    spare: Cell<Option<Allowance>>,
    // At the root only.
    judge: RefCell<judge::Judge>,
    writing: RefCell<Option<save::Writing>>,
}

impl Syncs {
    pub(super) fn clear(&self) {
        self.running.take();
        self.heard.take();
        self.requests.take();
        self.spare.take();
    }
}

impl Worker {
    /// Takes this worker's part in `session` as far as it can go, and says whether it has ended.
    pub(super) fn advance_session(&self, session: &Session) -> Result<bool> {
        let mut running = match self.syncs.running.take() {
            Some(running) => running,
            None => Box::pin(take_part(
                self.this.upgrade().ok_or_else(foreign_handle)?,
                session.clone(),
            )),
        };
        let ended = running.as_mut().poll(&mut Context::from_waker(Waker::noop()))?.is_ready();
        self.syncs.running.set((!ended).then_some(running));
        Ok(ended)
    }
}

async fn take_part(worker: Rc<Worker>, session: Session) -> Result<()> {
    match session {
        Session::Rearrange { changes, balance } => {
            worker.trace_load();
            let _span = worker.span(Chore::Rearrange.label());
            if changes {
                worker.make_changes().await?;
            }
            if balance {
                worker.balance().await?;
            }
            Ok(())
        }
        Session::Confine(range) => {
            let _span = worker.span(Chore::Rearrange.label());
            worker.confine(range).await
        }
        Session::Open(shelf) => worker.open_shelf(&shelf),
        Session::Save { shelf, keep, driver } => {
            let _span = worker.span(Chore::Checkpoint.label());
            worker.save(shelf, keep, driver).await
        }
        Session::Restore(shelf) => {
            let _span = worker.span(Chore::Restore.label());
            worker.restore(&shelf).await
        }
    }
}
