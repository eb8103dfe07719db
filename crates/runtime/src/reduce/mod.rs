//! Reductions: their names, their operators, and an order of combining that no layout changes.

mod ops;
mod partial;

pub use ops::{All, Any, Max, Min, Op, Product, Sum};
pub(crate) use partial::{Fold, Partial};

use crate::Subset;
use crate::array::ArrayId;
use crate::names::name_id;
use std::fmt;
use std::marker::PhantomData;

/// A named reduction of values of type `T` by the operator `O`.
///
/// Declare it as a constant: `const CHANGE: Reduce<f64, Max> = Reduce::new("change");`
///
/// Each actor's first contribution goes into the first round, its second into the second, and so
/// on. Shares are combined in an order fixed by their actors' indices, so the result has the same
/// bits on any number of ranks and workers.
pub struct Reduce<T, O> {
    pub(crate) name: &'static str,
    pub(crate) id: u64,
    pub(crate) for_driver: bool,
    pub(crate) subset: Option<(ArrayId, u32)>,
    types: PhantomData<fn(T, O)>,
}

impl<T, O> fmt::Debug for Reduce<T, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reduce").field("name", &self.name).finish_non_exhaustive()
    }
}

impl<T, O> Clone for Reduce<T, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, O> Copy for Reduce<T, O> {}

impl<T, O: Op<T>> Reduce<T, O> {
    /// A reduction whose results go back to the actors that contribute.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            id: name_id(name.as_bytes()),
            for_driver: false,
            subset: None,
            types: PhantomData,
        }
    }

    /// A reduction whose results go to the driver.
    pub const fn to_driver(name: &'static str) -> Self {
        Self { for_driver: true, ..Self::new(name) }
    }

    /// The same reduction among the actors of `subset` only. It has rounds of its own.
    #[must_use]
    pub fn over<A>(self, subset: Subset<A>) -> Self {
        Self { subset: Some((subset.array, subset.id)), ..self }
    }
}
