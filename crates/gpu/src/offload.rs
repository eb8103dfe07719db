//! How an actor makes calls.

#![allow(unsafe_code)]

use crate::call::{Code, Extent};
use crate::desk::{Desk, Made};
use crate::operand::Place;
use crate::request::identity;
use crate::{Call, Error, Result, host};
use imbrex_kernel::Definition;
use imbrex_runtime::{Actor, Cx, Handle, Message, Site};
use serde::{Deserialize, Serialize};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

/// Where a call ran.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ran {
    device_share: f64,
}

impl Ran {
    /// The part of its items that the device took: 0, 1, or between for a [split](Call::split) call.
    pub fn device_share(&self) -> f64 {
        self.device_share
    }
}

mod sealed {
    pub trait Sealed {}
    impl<A> Sealed for imbrex_runtime::Cx<A> {}
}

/// The methods of [`Cx`] that run kernels. `IMBREX_OFFLOAD` decides where each runs.
///
/// The page of the module `imbrex::gpu` has an example.
pub trait Offload<A>: sealed::Sealed {
    /// Runs a call and waits for it. While the device has it, the worker runs other actors.
    ///
    /// If the future is dropped, a call that the device has goes on.
    fn offload<'a>(&self, call: impl Into<Call<'a>>) -> impl Future<Output = Result<Ran>>;

    /// Starts a call, whose outcome comes back to this actor as the message `wrap(outcome)`.
    ///
    /// Calls that share a buffer run in the order that they were made.
    /// [`Runtime::run`](imbrex_runtime::Runtime::run) waits for them all.
    fn offload_then<'a, M: Message>(
        &self,
        call: impl Into<Call<'a>>,
        wrap: impl FnOnce(Result<Ran>) -> M + 'static,
    ) where
        A: Handle<M>;
}

/// A call that has been placed. The helm hears of each side's part, even if this is dropped.
struct Placed<'a, 's> {
    site: &'s Site,
    desk: Rc<Desk>,
    call: Call<'a>,
    /// The items that the helm gave each side, until they are handed over.
    for_device: u64,
    for_host: u64,
}

/// A call whose host part is done.
struct Begun {
    outcome: Result<Ran>,
    request: Option<Made>,
}

impl<'a, 's> Placed<'a, 's> {
    fn new(site: &'s Site, mut call: Call<'a>) -> Result<Self> {
        call.check()?;
        let desk = Desk::of(site)?;
        let (for_device, for_host) = match call.code {
            Code::Kernel(definition, extent) if extent.items() > 0 => {
                let items = extent.items() as u64;
                let for_device = desk.place(site, &call, identity(definition), items).min(items);
                (for_device, items - for_device)
            }
            _ => (0, 0),
        };
        Ok(Self { site, desk, call, for_device, for_host })
    }

    fn begin(&mut self) -> Result<Begun> {
        let begun = match self.call.code {
            Code::Kernel(definition, extent) => self.begin_kernel(definition, extent),
            Code::Own(_) => self
                .desk
                .submit(self.site, &mut self.call, None, None)
                .map(|made| Begun { outcome: Ok(Ran { device_share: 1.0 }), request: Some(made) }),
        };
        begun.map_err(|error| error.within(self.call.name()))
    }

    fn begin_kernel(&mut self, definition: &'static Definition, whole: Extent) -> Result<Begun> {
        let (site, kernel) = (self.site, identity(definition));
        let head = (self.for_device > 0 && self.for_host > 0).then(|| match whole {
            Extent { rows: 1, .. } => Extent { rows: 1, cols: self.for_device as usize },
            Extent { rows, cols } => {
                let nearest = (self.for_device as usize).saturating_add(cols / 2) / cols;
                Extent { rows: nearest.clamp(1, rows - 1), cols }
            }
        });
        let first = if self.for_device > 0 { head.unwrap_or(whole).items() } else { 0 };
        if self.for_host > 0 {
            host::settle(&self.call)?;
        }
        let mut request = None;
        if self.for_device > 0 {
            let account = Some((kernel, self.for_device));
            request = Some(self.desk.submit(site, &mut self.call, head, account)?);
            self.for_device = 0;
        }
        let mut outcome = Ok(());
        if self.for_host > 0 {
            let (part, call) = ((kernel, std::mem::take(&mut self.for_host)), &mut self.call);
            // SAFETY: the call was checked and then settled, and the only request since is its head.
            let run = || unsafe { host::run(site, call, (definition, whole), first) };
            outcome = self.desk.on_host(site, part, run);
        }
        let device_share = first as f64 / whole.items().max(1) as f64;
        Ok(Begun { outcome: outcome.map(|()| Ran { device_share }), request })
    }
}

impl Drop for Placed<'_, '_> {
    fn drop(&mut self) {
        let Code::Kernel(definition, _) = self.call.code else { return };
        if self.for_device > 0 {
            self.desk.account(self.site.now(), Some((identity(definition), self.for_device)));
        }
        if self.for_host > 0 {
            self.desk.on_host(self.site, (identity(definition), self.for_host), || ());
        }
    }
}

/// Lets the worker's other ready actors run.
async fn give_way(site: &Site) {
    struct Hold<'a>(&'a Site);
    impl Drop for Hold<'_> {
        fn drop(&mut self) {
            self.0.hold_open(false);
        }
    }
    site.hold_open(true);
    let (_hold, mut has_waited) = (Hold(site), false);
    poll_fn(|task| match std::mem::replace(&mut has_waited, true) {
        true => Poll::Ready(()),
        false => {
            task.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await;
}

async fn end_of(desk: &Desk, ticket: usize) -> Result<()> {
    struct Wait<'a>(&'a Desk, usize);
    impl Drop for Wait<'_> {
        fn drop(&mut self) {
            self.0.waiting.borrow_mut().leave(self.1);
        }
    }
    let _wait = Wait(desk, ticket);
    poll_fn(|task| desk.waiting.borrow_mut().poll(ticket, task.waker())).await
}

impl<A: Actor> Offload<A> for Cx<A> {
    async fn offload<'a>(&self, call: impl Into<Call<'a>>) -> Result<Ran> {
        let mut placed = Placed::new(self, call.into())?;
        // The device should have the other actors' calls before this one takes up the worker.
        if placed.for_device == 0 && placed.for_host > 0 && placed.desk.shares_kernels() {
            give_way(self).await;
        }
        let Begun { outcome, request } = placed.begin()?;
        if let Some(Made { ticket, stand_ins }) = request {
            end_of(&placed.desk, ticket).await?;
            for (position, store) in stand_ins {
                if let Place::Write(values) = &mut placed.call.operands[position].place {
                    store.read((0..store.len).into(), &mut values[..store.len])?;
                }
            }
        }
        outcome
    }

    fn offload_then<'a, M: Message>(
        &self,
        call: impl Into<Call<'a>>,
        wrap: impl FnOnce(Result<Ran>) -> M + 'static,
    ) where
        A: Handle<M>,
    {
        let mut call = call.into();
        if call.operands.iter().any(|operand| matches!(operand.place, Place::Write(_))) {
            call.refuse(Error::usage(
                "a slice cannot be an output of `offload_then`, which outlasts the borrow; use a \
                 `Buffer`, or await `offload`",
            ));
        }
        let begun = Placed::new(self, call)
            .and_then(|mut placed| placed.begin().map(|begun| (begun, placed.desk.clone())));
        match begun {
            Ok((Begun { outcome, request: Some(made) }, desk)) => {
                let cx = self.kept();
                let then = move |ended: Result<()>| {
                    cx.call_back(|| cx.call(cx.addr(), wrap(ended.and(outcome))))
                };
                desk.waiting.borrow_mut().call_back(made.ticket, Box::new(then));
            }
            ended => self.call(self.addr(), wrap(ended.and_then(|(begun, _)| begun.outcome))),
        }
    }
}
