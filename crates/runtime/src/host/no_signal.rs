//! Stands in for `signal` on systems that have none, and under Miri.

use super::hub::Hub;
use std::sync::Arc;
use std::thread::Scope;

pub(super) struct Listener;

impl Listener {
    pub(super) fn start(_: &Scope, _: &[Arc<Hub>]) -> Self {
        Self
    }
}

pub(crate) struct Flag;

impl Flag {
    pub(crate) fn for_state() -> Self {
        Self
    }

    pub(crate) fn for_warning() -> Self {
        Self
    }

    pub(crate) fn take(&self) -> bool {
        false
    }
}
