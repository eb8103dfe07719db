//! Other programs under the same launcher.
#![allow(missing_docs)]
use crate::*;
use imbrex_core::wire::Parcel;
pub struct Partner {
    pub program: String,
    pub greeting: Vec<u8>,
    pub workers_by_rank: Vec<u32>,
}
impl Builder {
    pub fn couple(self, _: Vec<u8>) -> Self {
        self
    }
}
impl Site {
    pub fn partners(&self) -> &[Partner] {
        &[]
    }
    pub fn send_abroad(&self, _: usize, _: u32, _: Parcel) {}
}
impl<A: Actor> Cx<A> {
    pub fn take_from_abroad<M: Message>(&self, _: fn(usize, Parcel) -> M)
    where
        A: Handle<M>,
    {
    }
}
