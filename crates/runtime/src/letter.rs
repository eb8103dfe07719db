//! What calls carry, and where they wait for their turn.

use crate::array::{ArrayId, Ordinal};
use crate::roster::WorkerId;
use crate::worker::{Element, Typed, open_typed};
use crate::{Actor, Cx, Error, Handle, Message, Result};
use imbrex_core::Priority;
use imbrex_core::wire::Parcel;
use serde::{Deserialize, Serialize};
use slab::Slab;
use std::any::{Any, type_name};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

/// An emptied tray gives back its memory above this many letters.
const KEPT: usize = 4096;

/// What a call carries: a message, and what to do with the reply.
pub(crate) trait Letter<A>: Message {
    fn name() -> &'static str;

    /// What the registration lacks if the kind has no route for this letter.
    fn registration() -> String {
        format!(".handles::<{}>()", Self::name())
    }

    fn deliver(self, actor: &mut A, cx: &Cx<A>) -> Result<()>;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tell<M>(pub(crate) M);

#[derive(Serialize, Deserialize)]
pub(crate) struct Ask<M>(pub(crate) ReplyTo, pub(crate) M);

#[derive(Serialize, Deserialize)]
pub(crate) struct Fetch(pub(crate) Ticket);

/// Names replies that a driver or a thread outside the runtime waits for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub(crate) worker: WorkerId,
    pub(crate) number: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ReplyTo {
    Ticket(Ticket),
    Actor { target: Target, priority: Priority },
}

/// An actor, and which of its kind's routes a letter takes.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Target {
    pub(crate) array: ArrayId,
    pub(crate) route: u32,
    pub(crate) ordinal: Ordinal,
}

impl Target {
    #[inline(always)]
    pub(crate) fn to_bytes(self) -> [[u8; 4]; 3] {
        [self.array, self.route, self.ordinal].map(u32::to_le_bytes)
    }

    /// Reads the target at `*at`, if the frame has another, and moves `*at` past it.
    #[inline(always)]
    pub(crate) fn read(body: &[u8], at: &mut usize) -> Option<Self> {
        let words: [[u8; 4]; 3] = *body.get(*at..)?.as_chunks().0.first_chunk()?;
        *at += size_of_val(&words);
        let [array, route, ordinal] = words.map(u32::from_le_bytes);
        Some(Self { array, route, ordinal })
    }
}

impl<M: Message, A: Handle<M>> Letter<A> for Tell<M> {
    fn name() -> &'static str {
        type_name::<M>()
    }

    #[inline]
    fn deliver(self, actor: &mut A, cx: &Cx<A>) -> Result<()> {
        actor.handle(self.0, cx).map(drop)
    }
}

impl<M: Message, A: Handle<M>> Letter<A> for Ask<M> {
    fn name() -> &'static str {
        type_name::<M>()
    }

    fn deliver(self, actor: &mut A, cx: &Cx<A>) -> Result<()> {
        let reply = actor.handle(self.1, cx)?;
        match self.0 {
            ReplyTo::Ticket(ticket) => cx.host().reply(ticket, cx.ordinal(), &reply),
            ReplyTo::Actor { target, priority } => {
                cx.host().call_target(target, priority, Tell(reply))
            }
        }
    }
}

impl<A: Actor + Serialize> Letter<A> for Fetch {
    fn name() -> &'static str {
        "fetch"
    }

    fn registration() -> String {
        ".portable()".into()
    }

    fn deliver(self, actor: &mut A, cx: &Cx<A>) -> Result<()> {
        cx.host().reply(self.0, cx.ordinal(), actor)
    }
}

/// One worker's waiting letters of one type, for the actors of one array.
///
/// Letters stay here in their own type and the ready queue holds only their places. So a message
/// of any size is written once and read once, with no allocation.
pub(crate) struct Tray<A, L> {
    letters: RefCell<Slab<L>>,
    actor: PhantomData<fn(A)>,
}

impl<A: Actor, L: Letter<A>> Tray<A, L> {
    pub(crate) fn boxed() -> Box<dyn AnyTray> {
        Box::new(Self { letters: RefCell::default(), actor: PhantomData })
    }

    #[inline(always)]
    pub(crate) fn put(&self, letter: L) -> u32 {
        self.letters.borrow_mut().insert(letter) as u32
    }

    #[inline(always)]
    fn open(letter: L, cx: &Cx<A>) -> Result<()> {
        letter.deliver(&mut *cx.element.state::<A>(), cx)
    }
}

/// A tray whose types are hidden. An encoded letter starts at `*at`, which is moved past it.
pub(crate) trait AnyTray: Any {
    fn put_typed(&self, letter: Typed) -> Result<u32>;
    fn put_encoded(&self, parcel: &mut Parcel, at: &mut usize) -> Result<u32>;
    /// Takes the letter at `place`, and has `element` handle it.
    fn run(&self, element: &Rc<Element>, place: u32) -> Result<()>;
    fn run_encoded(&self, element: &Rc<Element>, parcel: &mut Parcel, at: &mut usize)
    -> Result<()>;
    /// Frees what a burst left behind.
    fn trim(&self);
    fn clear(&self);
}

impl<A: Actor, L: Letter<A>> AnyTray for Tray<A, L> {
    fn put_typed(&self, letter: Typed) -> Result<u32> {
        Ok(self.put(open_typed(letter)?))
    }

    fn put_encoded(&self, parcel: &mut Parcel, at: &mut usize) -> Result<u32> {
        Ok(self.put(parcel.take(at).map_err(Error::wire::<L>)?))
    }

    fn run(&self, element: &Rc<Element>, place: u32) -> Result<()> {
        let letter = self.letters.borrow_mut().remove(place as usize);
        Self::open(letter, &Cx::new(element.clone()))
    }

    fn run_encoded(
        &self,
        element: &Rc<Element>,
        parcel: &mut Parcel,
        at: &mut usize,
    ) -> Result<()> {
        Self::open(parcel.take(at).map_err(Error::wire::<L>)?, &Cx::new(element.clone()))
    }

    fn trim(&self) {
        let mut letters = self.letters.borrow_mut();
        if letters.is_empty() && letters.capacity() > KEPT {
            *letters = Slab::new();
        }
    }

    fn clear(&self) {
        self.letters.take();
    }
}
