//! Typed names for actors. They are plain values, which messages can carry.

use super::{ArrayId, Index};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::marker::PhantomData;

/// An array of actors of type `A`.
///
/// See [`Runtime`](crate::Runtime) for an example.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Array<A> {
    pub(crate) id: ArrayId,
    actor: PhantomData<fn() -> A>,
}

/// One actor of type `A`.
///
/// See [`Runtime`](crate::Runtime) for an example.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Addr<A> {
    pub(crate) array: ArrayId,
    pub(crate) index: Index,
    actor: PhantomData<fn() -> A>,
}

/// Some or all of an array's actors, to broadcast to or reduce over.
///
/// [`Runtime::subset`](crate::Runtime::subset) makes one, and an [`Array`] converts into one.
///
/// See [`Runtime`](crate::Runtime) for an example.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Subset<A> {
    pub(crate) array: ArrayId,
    /// 0 is the whole array.
    pub(crate) id: u32,
    actor: PhantomData<fn() -> A>,
}

impl<A> Array<A> {
    pub(crate) fn new(id: ArrayId) -> Self {
        Self { id, actor: PhantomData }
    }

    /// The actor at `index`. Sending to an index that the array lacks ends the job with an error.
    #[inline]
    pub fn at(self, index: impl Into<Index>) -> Addr<A> {
        Addr { array: self.id, index: index.into(), actor: PhantomData }
    }
}

impl<A> Addr<A> {
    /// The actor's index in its array.
    pub fn index(self) -> Index {
        self.index
    }
}

impl<A> Subset<A> {
    pub(crate) fn new(array: ArrayId, id: u32) -> Self {
        Self { array, id, actor: PhantomData }
    }
}

impl<A> From<Array<A>> for Subset<A> {
    fn from(array: Array<A>) -> Self {
        Self::new(array.id, 0)
    }
}

/// What `derive` would give, without its bound on the type parameter.
macro_rules! plain_value {
    ($name:ident: $($field:ident),+) => {
        impl<A> Clone for $name<A> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<A> Copy for $name<A> {}

        impl<A> PartialEq for $name<A> {
            fn eq(&self, other: &Self) -> bool {
                $(self.$field == other.$field)&&+
            }
        }

        impl<A> Eq for $name<A> {}

        impl<A> std::hash::Hash for $name<A> {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                $(self.$field.hash(state);)+
            }
        }

        impl<A> fmt::Debug for $name<A> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name))$(.field(&self.$field))+.finish()
            }
        }
    };
}
pub(crate) use plain_value;

plain_value!(Array: id);
plain_value!(Addr: array, index);
plain_value!(Subset: array, id);
