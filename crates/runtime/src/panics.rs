//! Turning an actor's panic into an error that is printed once.

use crate::{Error, Result};
use std::any::Any;
use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, Once, PoisonError};

thread_local! {
    /// Whether this thread is running actors, whose panics the runtime reports itself.
    static QUIET: Cell<bool> = const { Cell::new(false) };
}

/// The messages of recent quiet panics, each with where it happened. A panic in a spread loop is
/// caught on another thread than it began on, so they are matched by message.
static PLACES: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());
const PLACES_KEPT: usize = 64;

fn message(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("(no message)").into()
}

/// Makes this thread's panics quiet or not, and returns how they were.
pub(crate) fn set_quiet(quiet: bool) -> bool {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let others = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !QUIET.get() || cfg!(panic = "abort") {
                return others(info);
            }
            let mut place = info.location().map(|at| format!(" (at {at})")).unwrap_or_default();
            let backtrace = Backtrace::capture();
            if backtrace.status() == BacktraceStatus::Captured {
                place += &format!("\n{backtrace}");
            }
            let mut places = PLACES.lock().unwrap_or_else(PoisonError::into_inner);
            if places.len() == PLACES_KEPT {
                places.remove(0);
            }
            places.push((message(info.payload()), place));
        }));
    });
    QUIET.replace(quiet)
}

#[inline]
pub(crate) fn catch<T>(code: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|payload| Err(to_error(&*payload)))
}

#[cold]
fn to_error(payload: &(dyn Any + Send)) -> Error {
    let message = message(payload);
    let mut places = PLACES.lock().unwrap_or_else(PoisonError::into_inner);
    let known = places.iter().rposition(|(said, _)| *said == message);
    let place = known.map(|position| places.remove(position).1).unwrap_or_default();
    Error::new(format!("panicked: {message}{place}"))
}
