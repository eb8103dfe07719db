//! A worker's side of offloading: it places calls, hands them to its device, and hears of their end.

use crate::call::{Code, Extent};
use crate::gpu::Gpu;
use crate::launch::Own;
use crate::operand::{Access, Operand, Place};
use crate::pool::{ALIGN, Pool};
use crate::request::{Claim, Program, Request, Work, identity};
use crate::station::{Station, is_first};
use crate::steer::{Ask, Helm, Side};
use crate::store::Store;
use crate::waiting::{Account, Waiter, Waiting};
use crate::{Call, Error, ErrorKind, Region, Result, SMALL};
use imbrex_kernel::Definition;
use imbrex_runtime::{Courier, Doorstep, Placement, Site};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::Duration;

thread_local! {
    /// The pinned pool of this thread's worker, for buffers that serde makes with no `Site` at hand.
    pub(crate) static PINNED: RefCell<Weak<Pool>> = const { RefCell::new(Weak::new()) };
}

pub(crate) struct Desk {
    link: Option<Link>,
    /// Why there is no device.
    lack: String,
    pub(crate) waiting: RefCell<Waiting>,
}

struct Link {
    gpu: Arc<Gpu>,
    helm: RefCell<Helm>,
    /// Whether the host stands in for a device that cannot take a call.
    is_flexible: bool,
    can_compile: bool,
    programs: RefCell<FxHashMap<usize, Result<Arc<Program>>>>,
    courier: Arc<Courier>,
}

struct Opened(Result<Rc<Desk>>);

/// A request that has been made.
pub(crate) struct Made {
    pub(crate) ticket: usize,
    /// What stands in for each output that is a slice, by the operand's position.
    pub(crate) stand_ins: Vec<(usize, Arc<Store>)>,
}

impl Desk {
    pub(crate) fn of(site: &Site) -> Result<Rc<Self>> {
        site.worker_local(|| Opened(Self::open(site).map(Rc::new))).0.clone()
    }

    fn open(site: &Site) -> Result<Self> {
        let station = site.process_local(|| Station::open(site));
        let station = station.as_ref().as_ref().map_err(Error::clone)?;
        let link = station.gpu_for(site).map(|gpu| {
            PINNED.set(Arc::downgrade(&gpu.pinned));
            let is_flexible =
                matches!(site.offloading().placement, Placement::Auto | Placement::Greedy);
            let compiler = gpu.device.can_compile();
            if let Err(lack) = &compiler
                && is_flexible
                && site.grounds().is_some_and(is_first)
            {
                struct Said;
                let say = || site.warn(&format!("kernels run on the host, since {lack}"));
                site.process_local(|| (say(), Said));
            }
            Link {
                gpu: gpu.clone(),
                helm: Helm::new(gpu.steering.clone()).into(),
                is_flexible,
                can_compile: compiler.is_ok(),
                programs: RefCell::default(),
                courier: Arc::new(site.courier()),
            }
        });
        Ok(Self { link, lack: station.lack.clone(), waiting: RefCell::default() })
    }

    pub(crate) fn gpu(&self) -> Option<&Arc<Gpu>> {
        self.link.as_ref().map(|link| &link.gpu)
    }

    /// The link, if `#[kernel]`s may go over it.
    fn link_for_kernels(&self) -> Option<&Link> {
        self.link.as_ref().filter(|link| link.can_compile || !link.is_flexible)
    }

    pub(crate) fn shares_kernels(&self) -> bool {
        self.link_for_kernels().is_some()
    }

    pub(crate) fn prepare(&self, definition: &'static Definition) -> Result<()> {
        let Some(link) = self.link_for_kernels() else { return Ok(()) };
        link.program(definition).map(drop).map_err(|error| error.within(definition.name))
    }

    /// How many of a kernel's items go to the device. Each side's part must be reported when it ends.
    pub(crate) fn place(&self, site: &Site, call: &Call, kernel: usize, items: u64) -> u64 {
        let Some(Link { gpu, helm, is_flexible, .. }) = self.link_for_kernels() else { return 0 };
        let (actor, splittable) = (site.serial(), call.splits && items > 1);
        let (sticky, to_device, to_host, only) = Default::default();
        let mut ask = Ask { actor, kernel, items, sticky, splittable, to_device, to_host, only };
        // A batch's own records and tables need a little room too.
        let mut room = call.record.len() + 4 * ALIGN;
        for Operand { place, access, region, .. } in &call.operands {
            let mut bytes = region.span().len();
            if let Place::Store(store) = place {
                let mut state = store.lock();
                if !state.is_free(access.writes()) {
                    // On the host it would block the worker until the device had caught up.
                    ask.only = Some(Side::Device);
                }
                if state.is_persistent {
                    let is_there = state.twin(gpu.id).is_some_and(|twin| twin.is_valid);
                    let is_needed = *access != Access::Write || region.len() < store.len;
                    ask.sticky |= access.writes();
                    ask.to_device += if is_needed && !is_there { store.len as u64 } else { 0 };
                    ask.to_host += if state.is_stale { store.len as u64 } else { 0 };
                    let edges = state.edges.iter().map(|edge| 2 * (edge.len() + ALIGN));
                    bytes = store.len + edges.sum::<usize>();
                }
            }
            room += bytes.next_multiple_of(ALIGN);
        }
        if *is_flexible && (room as u64 > gpu.memory.limit || gpu.fault.get().is_some()) {
            ask.only = Some(Side::Host);
        }
        ask.splittable &= !ask.sticky;
        helm.borrow_mut().place(site.now(), &ask)
    }

    /// Runs the host's part of a placed call, and reports it.
    pub(crate) fn on_host<T>(&self, site: &Site, part: (usize, u64), run: impl FnOnce() -> T) -> T {
        let Some(link) = self.link_for_kernels() else { return run() };
        let (began, outcome, ended) = (site.now(), run(), site.now());
        link.helm.borrow_mut().host_done(ended, part.0, part.1, ended - began);
        outcome
    }

    /// Reports the end of a device's part.
    pub(crate) fn account(&self, now: Duration, account: Account) {
        if let (Some(link), Some((kernel, items))) = (&self.link, account) {
            link.helm.borrow_mut().device_done(now, kernel, items);
        }
    }

    /// Hands a checked call to the device, or only the `head` of a kernel that is split.
    pub(crate) fn submit(
        &self,
        site: &Site,
        call: &mut Call,
        head: Option<Extent>,
        account: Account,
    ) -> Result<Made> {
        let link = self.link.as_ref().ok_or_else(|| {
            Error::new(ErrorKind::NoDevice, format!("it needs a GPU, but {}", self.lack))
        })?;
        let work = match &mut call.code {
            &mut Code::Kernel(definition, whole) => {
                Work::Kernel(link.program(definition)?, head.unwrap_or(whole))
            }
            Code::Own(Own::Kernel { module, entry, geometry, params }) => Work::Own {
                function: module.load(&link.gpu, entry)?,
                entry: entry.clone(),
                geometry: *geometry,
                params: std::mem::take(params),
            },
            Code::Own(Own::Library(library)) => Work::Library(library.take()),
            Code::Own(Own::Copies) => Work::Copies,
        };

        // All that can fail comes before the first turn is taken.
        let (mut claims, mut stand_ins) = (Vec::with_capacity(call.operands.len()), Vec::new());
        for (position, &Operand { ref place, access, region, slot }) in
            call.operands.iter().enumerate()
        {
            let region = match (&call.code, head) {
                (Code::Kernel(_, whole), Some(head)) if access.writes() => {
                    let width = region.width / whole.cols * head.cols;
                    Region { rows: head.rows, width, ..region }
                }
                _ => region,
            };
            let len = region.span().end;
            let pool = (len > SMALL).then_some(&link.gpu.pinned);
            let store = match place {
                Place::Store(store) => Arc::clone(store),
                Place::Read(values) => Store::new(len, values, pool)?,
                Place::Write(values) => {
                    let kept = if access == Access::Update { len } else { 0 };
                    let store = Store::new(len, &values[..kept], pool)?;
                    stand_ins.push((position, store.clone()));
                    store
                }
            };
            let (turn, is_doubtful) = Default::default();
            claims.push(Claim { store, turn, is_doubtful, access, region, slot });
        }
        let mut bytes = call.record.len();
        for claim in &mut claims {
            let adds_copy;
            (claim.turn, claim.is_doubtful, adds_copy) =
                claim.store.take_turn(&link.gpu, claim.access.writes());
            bytes += if adds_copy { claim.region.span().len() } else { 0 };
        }

        let record = match head {
            None => std::mem::take(&mut call.record),
            Some(Extent { rows, cols }) => {
                let mut record = call.record.clone();
                record[8..24].copy_from_slice(bytemuck::bytes_of(&[rows as u64, cols as u64]));
                record
            }
        };
        let (ticket, courier) = (self.waiting.borrow_mut().add(account), link.courier.clone());
        site.hold_open(true);
        let manner = call.manner;
        link.gpu.submit(Request { work, record, claims, manner, bytes, courier, ticket });
        Ok(Made { ticket, stand_ins })
    }

    /// Takes the outcomes of requests, by ticket, from the queue.
    pub(crate) fn hear(
        at: &Doorstep,
        outcomes: Vec<(usize, Result<()>)>,
    ) -> imbrex_runtime::Result<()> {
        let Some(Ok(desk)) = at.local::<Opened>().map(|opened| opened.0.clone()) else {
            return Ok(());
        };
        at.let_go(outcomes.len());
        let now = at.now();
        for (ticket, outcome) in outcomes {
            let (waiter, account) = desk.waiting.borrow_mut().end(ticket, &outcome);
            desk.account(now, account);
            match waiter {
                Waiter::Future(Some(waker)) => waker.wake(),
                Waiter::Callback(then) => then(outcome)?,
                _ => {}
            }
        }
        Ok(())
    }
}

impl Link {
    fn program(&self, definition: &'static Definition) -> Result<Arc<Program>> {
        let mut programs = self.programs.borrow_mut();
        let entry = programs.entry(identity(definition));
        entry.or_insert_with(|| Program::load(&self.gpu, definition)).clone()
    }
}
