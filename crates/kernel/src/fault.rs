//! The ways in which a kernel fails, in the same words for both sides.

use std::cell::Cell;

/// What a kernel unwinds with on the host, in the words of
/// [`Source::explain`](crate::Source::explain).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(pub String);

/// The file and line of an operation that can fail.
pub(crate) type Site = &'static str;

/// In the order of `enum Cause` in the prelude.
#[derive(Clone, Copy)]
pub(crate) enum Cause {
    Index,
    Backwards,
    PastEnd,
    Divide,
    Remainder,
    Step,
    Clamp,
    Lengths,
}

impl Cause {
    pub(crate) const ALL: [Self; 8] = [
        Self::Index,
        Self::Backwards,
        Self::PastEnd,
        Self::Divide,
        Self::Remainder,
        Self::Step,
        Self::Clamp,
        Self::Lengths,
    ];

    pub(crate) fn explain(self, a: u64, b: u64, site: Site) -> String {
        let what = match self {
            Self::Index => format!("index {a} is out of bounds for length {b}"),
            Self::Backwards => format!("slice starts at {a} but ends at {b}"),
            Self::PastEnd => format!("slice end {a} is out of bounds for length {b}"),
            Self::Divide => "division by zero".into(),
            Self::Remainder => "remainder of a division by zero".into(),
            Self::Step => "`step_by` needs a step above zero".into(),
            Self::Clamp => "`clamp` needs min <= max, and neither may be NaN".into(),
            Self::Lengths => format!("cannot copy {a} elements into a slice of length {b}"),
        };
        format!("{what}, at {site}")
    }
}

thread_local! {
    static IN_KERNEL: Cell<bool> = const { Cell::new(false) };
}

/// While this lives, faults on this thread unwind quietly, since the queue reports them.
pub(crate) struct Quiet(bool);

impl Quiet {
    #[inline]
    pub(crate) fn new() -> Self {
        Self(IN_KERNEL.replace(true))
    }
}

impl Drop for Quiet {
    #[inline]
    fn drop(&mut self) {
        IN_KERNEL.set(self.0);
    }
}

/// Ends the kernel. A helper that ordinary Rust called panics in the ordinary way.
#[cold]
#[inline(never)]
pub(crate) fn fail(cause: Cause, a: usize, b: usize, site: Site) -> ! {
    let words = cause.explain(a as u64, b as u64, site);
    if IN_KERNEL.get() {
        std::panic::resume_unwind(Box::new(Fault(words)));
    }
    panic!("{words}");
}
