//! Finishing the steps of output that a warning signal would leave half written.
//!
//! A warning pauses each array at a step of its own. If one has written its part of an output step
//! and another has not, no restart could complete that step. So while a step of output is open, the
//! arrays that are not past it go on, one step at a time. The newest such step at the first pause
//! bounds that, since a step may stay open for other reasons, and so does the end of the run.
//! An array may also be far behind, or count its output in other units, so time is limited too.

use crate::Site;
use crate::array::ArrayId;
use crate::host::warn;
use crate::worker::Worker;
use std::cell::{Cell, OnceCell};
use std::time::Duration;

/// No further step is begun after this long: the job has yet to save itself.
const PATIENCE: Duration = Duration::from_secs(5);

/// At the root.
#[derive(Default)]
struct CatchUp {
    /// Gives the newest step of output that is open.
    open: OnceCell<Box<dyn Fn() -> Option<u64>>>,
    /// That step and the time, at the first pause.
    first: OnceCell<(u64, Duration)>,
    /// Where the driver has told this run to pause.
    until: Cell<u64>,
}

/// Arrays, and the steps at which they are to pause.
type Pauses = Vec<(ArrayId, u64)>;

impl Site {
    /// Says how to find the newest step of output that is begun but not complete. Only the first
    /// call on the job's first worker counts.
    #[doc(hidden)]
    pub fn watch_output(&self, open: impl Fn() -> Option<u64> + 'static) {
        self.host().local(CatchUp::default).open.get_or_init(|| Box::new(open));
    }
}

impl Worker {
    pub(crate) fn catch_up_until(&self, step: u64) {
        self.local(CatchUp::default).until.set(step);
    }

    /// Those of `onward` that stay within the run, or all if none does.
    pub(crate) fn rather_within_run(&self, onward: Pauses) -> Pauses {
        let until = self.local(CatchUp::default).until.get();
        let within = Vec::from_iter(onward.iter().copied().filter(|&(_, step)| step <= until));
        if within.is_empty() { onward } else { within }
    }

    /// `needed`, or if there are none, those of `onward` that may complete a step of output.
    pub(crate) fn or_catch_up(&self, needed: Pauses, mut onward: Pauses) -> Pauses {
        let state = self.local(CatchUp::default);
        let open = state.open.get().filter(|_| needed.is_empty()).and_then(|open| open());
        let Some(open) = open else { return needed };
        // Output is numbered by the steps taken, or by the step that an actor is in.
        let &(newest, began) = state.first.get_or_init(|| (open, self.elapsed()));
        let limit = newest.saturating_add(1).min(state.until.get());
        onward.retain(|&(_, step)| step <= limit);
        if !onward.is_empty() && self.elapsed() > began + PATIENCE {
            warn(&format!(
                "output step {open} is not complete, but the warning can wait no longer"
            ));
            onward.clear();
        }
        onward
    }
}
