//! Typed names for an actor's inputs.

use super::WaitKey;
use crate::names::name_id;
use crate::{Face, Index};
use std::fmt;
use std::marker::PhantomData;

/// A named input that carries values of type `T`, with one place for each slot of type `S`.
///
/// Declare it as a constant: `const HALO: Port<Buf<f64>, Face> = Port::new("halo");`
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::*;
///
/// const NUMBER: Port<usize, Face> = Port::new("number");
///
/// # struct Cell;
/// # impl Actor for Cell {
/// #     type Init = ();
/// #     fn new((): (), _: &Site) -> Result<Self> { Ok(Self) }
/// # }
/// impl Step for Cell {
///     async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
///         for (face, neighbour) in cx.faces() {
///             cx.send(neighbour, NUMBER, face.opposite(), cx.index().key());
///         }
///         for (face, neighbour) in cx.faces() {
///             assert_eq!(cx.recv(NUMBER, face).await?, neighbour.index().key());
///         }
///         Ok(Flow::Done)
///     }
/// }
///
/// Builder::new().register(kind::<Cell>("cell", 1).steps()).drive(|rt| {
///     rt.spawn::<Cell>("ring", Shape::grid([5]).periodic(), ())?;
///     rt.run()
/// })?;
/// # Ok::<(), imbrex::Error>(())
/// ```
pub struct Port<T, S = ()> {
    name: &'static str,
    id: u64,
    types: PhantomData<fn(T, S)>,
}

impl<T, S> fmt::Debug for Port<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Port").field("name", &self.name).finish_non_exhaustive()
    }
}

impl<T, S> Clone for Port<T, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, S> Copy for Port<T, S> {}

impl<T, S: Slot> Port<T, S> {
    /// A port. Its name tells it from the receiver's other ports, and appears in errors.
    pub const fn new(name: &'static str) -> Self {
        Self { name, id: name_id(name.as_bytes()), types: PhantomData }
    }

    #[inline]
    pub(crate) fn label(self, step: u64, slot: S) -> Label {
        let key = WaitKey { step, port: self.id, slot: slot.number() };
        Label { key, name: self.name, describe: S::describe }
    }
}

/// Where in an inbox a value goes.
#[derive(Clone, Copy)]
pub(crate) struct Label {
    pub(crate) key: WaitKey,
    pub(crate) name: &'static str,
    pub(crate) describe: fn(u64) -> String,
}

/// Tells apart the inputs to one [`Port`] in one step: a face, a sender's number, or `()`.
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::{Port, Slot};
///
/// #[derive(Clone, Copy)]
/// enum Colour {
///     Red,
///     Black,
/// }
///
/// impl Slot for Colour {
///     fn number(self) -> u64 {
///         self as u64
///     }
/// }
///
/// const HALO: Port<Vec<f64>, Colour> = Port::new("halo");
/// assert_ne!(Colour::Red.number(), Colour::Black.number());
/// ```
pub trait Slot: Copy + 'static {
    /// A number that no other value of this type has.
    fn number(self) -> u64;

    /// How errors show the slot with this number.
    fn describe(number: u64) -> String {
        number.to_string()
    }
}

impl Slot for () {
    fn number(self) -> u64 {
        0
    }

    fn describe(_: u64) -> String {
        "()".into()
    }
}

impl Slot for Face {
    #[inline]
    fn number(self) -> u64 {
        self as u64
    }

    fn describe(number: u64) -> String {
        format!("{:?}", Self::ALL[number as usize % 6])
    }
}

/// Indices of one array have distinct numbers.
impl Slot for Index {
    fn number(self) -> u64 {
        self.packed
    }
}

macro_rules! numbered_slots {
    ($($number:ty),*) => {$(
        impl Slot for $number {
            #[inline]
            fn number(self) -> u64 {
                self as u64
            }
        }
    )*};
}

numbered_slots!(u8, u16, u32, u64, usize);
