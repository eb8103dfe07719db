//! Systems on which only std's count of CPUs is known, and threads are not pinned.

use super::Cpu;

pub(super) const SOURCE: &str = "std";

pub(super) fn cpus() -> Vec<Cpu> {
    Vec::new()
}

pub(crate) fn current() -> Option<Vec<usize>> {
    None
}

pub(crate) fn bind(_cpus: &[usize]) -> bool {
    false
}
