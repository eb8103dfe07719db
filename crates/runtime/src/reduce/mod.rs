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
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::*;
///
/// const LARGEST: Reduce<usize, Max> = Reduce::new("largest");
/// const GAPS: Reduce<usize, Sum> = Reduce::to_driver("gaps");
///
/// # struct Cell;
/// # impl Actor for Cell {
/// #     type Init = ();
/// #     fn new((): (), _: &Site) -> Result<Self> { Ok(Self) }
/// # }
/// impl Step for Cell {
///     async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
///         cx.contribute(LARGEST, cx.index().key());
///         cx.contribute(GAPS, cx.reduced(LARGEST).await? - cx.index().key());
///         Ok(Flow::Done)
///     }
/// }
///
/// Builder::new().register(kind::<Cell>("cell", 1).steps()).drive(|rt| {
///     let cells = rt.spawn::<Cell>("cells", Shape::line(4), ())?;
///     rt.run()?;
///     assert_eq!(rt.reduced(cells, GAPS)?, 3 + 2 + 1);
///     Ok(())
/// })?;
/// # Ok::<(), imbrex::Error>(())
/// ```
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
