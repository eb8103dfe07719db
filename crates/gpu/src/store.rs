//! The bytes of a buffer, on the host and on devices, and who may touch them when.
//!
//! 1. Requests take *turns* in the order that they are made. One that writes runs after all earlier
//!    ones, and one that reads after all earlier ones that write. Making one that writes needs
//!    `&mut` to the buffer, so turns that conflict are never taken at once on two threads.
//! 2. The host reads only when no turn that writes is open, and writes only when none is open.
//! 3. A persistent store has a *twin* on each device that has used it. The host's later changes to
//!    parts are made in host memory and noted in each twin as *patches*, for its next request.
//! 4. After a device has written, the host is *stale* but for edges and patches, and that device's
//!    twin is the only one. Nothing borrows stale memory, so it may be refreshed under the lock.
//! 5. A queue may read the host memory of a twin that it is *filling*, so no refresh runs then.
//! 6. Turns that conflict are never open on two devices, so a queue waits only for itself.

#![allow(unsafe_code)]

use crate::gpu::Gpu;
use crate::memory::{Memory, Pointer};
use crate::pool::{Block, Pool};
use crate::{Error, ErrorKind, Region, Result, lock};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

/// With more patches than this, a twin is given up and copied whole.
const MOST_PATCHES: usize = 4096;

pub(crate) struct Store {
    pub(crate) len: usize,
    state: Mutex<State>,
    changed: Condvar,
}

/// A number of turns, or a turn by the number before it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Turn {
    reads: u64,
    writes: u64,
}

pub(crate) struct State {
    memory: Memory,
    pub(crate) is_persistent: bool,
    pub(crate) edges: Vec<Region>,
    pub(crate) twins: Vec<Twin>,
    pub(crate) is_stale: bool,
    /// Why its values are gone, if they are.
    pub(crate) loss: Option<Error>,
    taken: Turn,
    ended: Turn,
    /// The devices that have had turns since the last that wrote, with that of the latest last.
    homes: Vec<Arc<Gpu>>,
    waiters: usize,
}

pub(crate) struct Twin {
    pub(crate) gpu: u64,
    pub(crate) block: Block,
    /// Whether it has, or is being given, the store's values but for the patches.
    pub(crate) is_valid: bool,
    pub(crate) is_filling: bool,
    pub(crate) patches: Vec<Region>,
    /// Its queue's count of requests when it was last used.
    pub(crate) used: u64,
}

impl Turn {
    fn add(&mut self, writes: bool) {
        *(if writes { &mut self.writes } else { &mut self.reads }) += 1;
    }

    /// Whether these turns include all that one after `before` must wait for.
    fn allow(self, before: Self, writes: bool) -> bool {
        if writes { self == before } else { self.writes == before.writes }
    }
}

impl State {
    pub(crate) fn start(&self) -> Pointer {
        self.memory.start()
    }

    pub(crate) fn twin(&mut self, gpu: u64) -> Option<&mut Twin> {
        self.twins.iter_mut().find(|twin| twin.gpu == gpu)
    }

    /// Whether a new turn would not have to wait.
    pub(crate) fn is_free(&self, writes: bool) -> bool {
        self.ended.allow(self.taken, writes)
    }

    /// Whether `turn` can begin on `gpu`.
    pub(crate) fn admits(&mut self, turn: Turn, writes: bool, gpu: u64) -> bool {
        self.ended.allow(turn, writes) && self.twin(gpu).is_none_or(|twin| !twin.is_filling)
    }

    fn check(&self) -> Result<()> {
        self.loss.clone().map_or(Ok(()), Err)
    }

    /// Gives the host the values of `region`, from the twin that has them. No turn may be writing
    /// or filling.
    pub(crate) fn refresh(&mut self, region: Region) -> Result<()> {
        self.check()?;
        if !self.is_stale || region.is_empty() || self.edges.iter().any(|e| e.covers(&region)) {
            return Ok(());
        }
        let (twin, host) = (&self.twins[0], self.start());
        let gpu = self.homes.last().expect("a device made it stale");
        let keep = |&patch: &Region| {
            let mut values = vec![0; patch.len()];
            // SAFETY: patches lie in the store, and by rules 4 and 5 its memory is ours.
            unsafe { host.gather(patch, values.as_mut_ptr()) };
            values
        };
        let kept: Vec<_> = twin.patches.iter().map(keep).collect();
        // SAFETY: as above, and the twin is as long as the store.
        let fetched = unsafe { gpu.fetch(host, twin.block.address, region) };
        for (&patch, values) in twin.patches.iter().zip(kept) {
            // SAFETY: as above.
            unsafe { host.scatter(patch, values.as_ptr()) };
        }
        fetched.inspect_err(|cause| self.lose(cause))
    }

    pub(crate) fn bring_back(&mut self, len: usize) -> Result<()> {
        self.refresh((0..len).into())?;
        self.is_stale = false;
        Ok(())
    }

    pub(crate) fn lose(&mut self, cause: &Error) {
        let why = format!("a persistent buffer's values were lost with its device: {cause}");
        self.loss.get_or_insert(Error::new(ErrorKind::Device, why));
    }
}

impl Store {
    pub(crate) fn new(len: usize, values: &[u8], pool: Option<&Arc<Pool>>) -> Result<Arc<Self>> {
        let state = State {
            memory: Memory::new(len, values, pool)?,
            is_persistent: false,
            edges: Vec::new(),
            twins: Vec::new(),
            is_stale: false,
            loss: None,
            taken: Turn::default(),
            ended: Turn::default(),
            homes: Vec::new(),
            waiters: 0,
        };
        Ok(Arc::new(Self { len, state: Mutex::new(state), changed: Condvar::new() }))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Waits until the host may read, or write.
    pub(crate) fn at_rest(&self, writes: bool) -> MutexGuard<'_, State> {
        self.wait(self.lock(), writes)
    }

    fn wait<'a>(&self, mut state: MutexGuard<'a, State>, writes: bool) -> MutexGuard<'a, State> {
        let is_busy = |state: &mut State| {
            !state.is_free(writes) || state.is_stale && state.twins[0].is_filling
        };
        if is_busy(&mut state) {
            let homes = state.homes.clone();
            let _hurry: Vec<_> = homes.iter().map(|gpu| gpu.hurry()).collect();
            state.waiters += 1;
            state = self.changed.wait_while(state, is_busy).unwrap_or_else(PoisonError::into_inner);
            state.waiters -= 1;
        }
        state
    }

    /// Makes all of the host's memory right. The caller may then read it for as long as it borrows
    /// the buffer; with `writes`, for which it needs `&mut`, it may write too.
    pub(crate) fn settle(&self, writes: bool) -> Result<Pointer> {
        let mut state = self.at_rest(writes);
        state.bring_back(self.len)?;
        if writes {
            for twin in &mut state.twins {
                twin.is_valid = false;
                twin.patches.clear();
            }
        }
        Ok(state.start())
    }

    /// `region` lies in the store, and is as long as `into`.
    pub(crate) fn read(&self, region: Region, into: &mut [u8]) -> Result<()> {
        assert!(region.span().end <= self.len && region.len() == into.len());
        let mut state = self.at_rest(false);
        state.refresh(region)?;
        // SAFETY: the lengths were checked, and rule 2 holds.
        unsafe { state.start().gather(region, into.as_mut_ptr()) };
        Ok(())
    }

    /// The caller has `&mut` to the buffer. `region` lies in the store, and is as long as `values`.
    pub(crate) fn write(&self, region: Region, values: &[u8]) -> Result<()> {
        assert!(region.span().end <= self.len && region.len() == values.len());
        let mut state = self.at_rest(true);
        state.check()?;
        if state.twins.iter().any(|twin| twin.patches.len() >= MOST_PATCHES) {
            drop(state);
            self.settle(true)?;
            state = self.lock();
        }
        // SAFETY: the lengths were checked, and rule 2 holds.
        unsafe { state.start().scatter(region, values.as_ptr()) };
        for twin in state.twins.iter_mut().filter(|twin| twin.is_valid && !region.is_empty()) {
            if !twin.patches.iter().rev().take(32).any(|patch| patch.covers(&region)) {
                twin.patches.push(region);
            }
        }
        Ok(())
    }

    /// Takes a turn on `gpu`, which the caller must see ended. One that `writes` needs `&mut` to the
    /// buffer. It also says whether the queue must check the turn before it begins, and whether the
    /// turn adds a copy to its batch: not if the store is persistent, or shared with another reader.
    pub(crate) fn take_turn(&self, gpu: &Arc<Gpu>, writes: bool) -> (Turn, bool, bool) {
        let mut state = self.lock();
        if state.homes.last().is_none_or(|home| home.id != gpu.id) {
            if !state.homes.is_empty() {
                state = self.wait(state, false);
                // A failure is kept as the store's loss, and fails the request.
                let _ = state.bring_back(self.len);
            }
            state.homes.retain(|home| home.id != gpu.id);
            state.homes.push(gpu.clone());
        }
        if writes && state.homes.len() > 1 {
            state = self.wait(state, true);
            state.homes.retain(|home| home.id == gpu.id);
            if state.loss.is_none() {
                state.twins.retain(|twin| twin.gpu == gpu.id);
            }
        }
        let is_free = state.is_free(writes);
        // A buffer that came from a checkpoint may have met no pool yet.
        if writes && is_free && self.len > crate::SMALL && !state.memory.is_pinned() {
            // SAFETY: no turn is open, and nothing else borrows the buffer.
            let values = unsafe { std::slice::from_raw_parts(state.start().0, self.len) };
            if let Ok(memory) = Memory::new(self.len, values, Some(&gpu.pinned)) {
                state.memory = memory;
            }
        }
        let turn = state.taken;
        let is_shared = !writes && is_free && turn.reads > state.ended.reads;
        state.taken.add(writes);
        (turn, !is_free || state.is_persistent, !state.is_persistent && !is_shared)
    }

    /// Changes the state for a turn that ends, and lets others go on.
    pub(crate) fn end_turn(&self, writes: bool, change: impl FnOnce(&mut State)) {
        let mut state = self.lock();
        change(&mut state);
        state.ended.add(writes);
        if state.waiters > 0 {
            self.changed.notify_all();
        }
    }
}
