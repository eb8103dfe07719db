//! The stores that have a twin on a device, and which of them leaves when it is full.

use crate::gpu::Gpu;
use crate::store::Store;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Weak};

#[derive(Default)]
pub(super) struct Residents {
    /// By address. Some have been dropped, or have moved to another device.
    stores: FxHashMap<usize, Weak<Store>>,
    /// How many were left when those were last forgotten.
    kept: usize,
    /// How many uses of twins there have been.
    clock: u64,
}

impl Residents {
    pub(super) fn add(&mut self, store: &Arc<Store>) {
        if self.stores.len() > 2 * self.kept {
            self.stores.retain(|_, store| store.strong_count() > 0);
            self.kept = self.stores.len();
        }
        self.stores.insert(Arc::as_ptr(store).addr(), Arc::downgrade(store));
    }

    pub(super) fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    /// Sends home the twin of one store whose address is not `spared`, and says whether there was
    /// one. No batch may be in flight.
    ///
    /// A simulation visits its data in a cycle, so the twin used last is the one needed latest. One
    /// that has missed several cycles goes before that.
    pub(super) fn evict(&mut self, gpu: &Gpu, spared: impl Fn(usize) -> bool) -> bool {
        let long_ago = self.clock.saturating_sub(8 * self.stores.len() as u64);
        let others = self.stores.iter().filter(|(key, _)| !spared(**key));
        let with_use = |store: Arc<Store>| {
            let used = store.lock().twin(gpu.id)?.used;
            Some((store, used))
        };
        let twins = others.filter_map(|(_, store)| with_use(store.upgrade()?));
        let Some((store, _)) = twins.max_by_key(|&(_, used)| (used < long_ago, used)) else {
            return false;
        };
        let mut state = store.lock();
        if state.twin(gpu.id).is_some() {
            // A failure is kept as the store's loss.
            let _ = state.bring_back(store.len);
            state.is_stale = false;
            state.twins.retain(|twin| twin.gpu != gpu.id);
        }
        true
    }
}
