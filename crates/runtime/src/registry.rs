//! The kinds of actor that a program declares, and how to reach their code from a message.

use crate::array::{ArrayId, Ordinal};
use crate::roster::WorkerId;
use crate::step::{StepLoop, step_loop};
use crate::worker::{Element, Typed, open_typed};
use crate::{Actor, Cx, Error, Handle, Message, Result, Site, Step};
use imbrex_core::Priority;
use imbrex_core::wire::Parcel;
use rustc_hash::FxBuildHasher;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smallbox::smallbox;
use std::any::{TypeId, type_name};
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

/// Declares the actor type `A` under a name that stays the same from build to build.
///
/// Raise `version` when the type's stored form changes.
pub fn kind<A: Actor>(name: &'static str, version: u32) -> Kind<A> {
    let build = |init: Parcel, site: Site| {
        let state = A::new(init.open(0).map_err(Error::wire::<A::Init>)?, &site)?;
        Ok(Element::new(site, state))
    };
    let actor = TypeId::of::<A>();
    let entry = KindEntry { name, version, actor, build, steps: None, routes: Vec::new() };
    Kind { entry, actor: PhantomData }
}

/// An actor type and what it can do, for [`Builder::register`](crate::Builder::register).
#[must_use]
pub struct Kind<A> {
    pub(crate) entry: KindEntry,
    actor: PhantomData<fn() -> A>,
}

impl<A: Actor> Kind<A> {
    /// Its actors take steps.
    pub fn steps(mut self) -> Self
    where
        A: Step,
    {
        self.entry.steps = Some(step_loop::<A>);
        self
    }

    /// Its actors take calls with a message of type `M`.
    pub fn handles<M: Message>(self) -> Self
    where
        A: Handle<M>,
    {
        self.route::<Tell<M>>().route::<Ask<M>>()
    }

    /// Its actors can be copied to another rank, as [`Runtime::fetch`](crate::Runtime::fetch) does.
    pub fn portable(self) -> Self
    where
        A: Serialize + DeserializeOwned,
    {
        self.route::<Fetch>()
    }

    fn route<L: Letter<A>>(mut self) -> Self {
        self.entry.routes.push(Route {
            letter: TypeId::of::<(A, L)>(),
            name: L::name(),
            run: |element, letter| open::<A, L>(open_typed(letter)?, element),
            run_encoded: |element, parcel, at| {
                open::<A, L>(parcel.take(at).map_err(Error::wire::<L>)?, element)
            },
            decode: |parcel, at| Ok(smallbox!(parcel.take::<L>(at).map_err(Error::wire::<L>)?)),
        });
        self
    }
}

#[inline]
fn open<A: Actor, L: Letter<A>>(letter: L, element: &Rc<Element>) -> Result<()> {
    letter.deliver(&mut *element.state::<A>(), &Cx::new(element.clone()))
}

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

/// The code that handles one type of letter for one kind of actor.
pub(crate) struct Route {
    letter: TypeId,
    pub(crate) name: &'static str,
    pub(crate) run: fn(&Rc<Element>, Typed) -> Result<()>,
    /// Handles the letter that starts at the given offset, and moves the offset past it.
    pub(crate) run_encoded: fn(&Rc<Element>, &mut Parcel, &mut usize) -> Result<()>,
    pub(crate) decode: fn(&mut Parcel, &mut usize) -> Result<Typed>,
}

pub(crate) struct KindEntry {
    pub(crate) name: &'static str,
    version: u32,
    actor: TypeId,
    pub(crate) build: fn(Parcel, Site) -> Result<Rc<Element>>,
    pub(crate) steps: Option<fn(Rc<Element>) -> StepLoop>,
    pub(crate) routes: Vec<Route>,
}

impl KindEntry {
    #[inline]
    pub(crate) fn route<A: Actor, L: Letter<A>>(&self) -> Result<u32> {
        match self.routes.iter().position(|route| route.letter == TypeId::of::<(A, L)>()) {
            Some(route) => Ok(route as u32),
            None => Err(self.lacks(&L::registration())),
        }
    }

    #[cold]
    pub(crate) fn lacks(&self, registration: &str) -> Error {
        let name = self.name;
        Error::new(format!(
            "kind \"{name}\" is not registered for this: add `{registration}` to it"
        ))
    }
}

/// Every kind, in order of name, so that the order of registration does not matter.
pub(crate) struct Registry(Vec<Arc<KindEntry>>);

impl Registry {
    pub(crate) fn new(mut kinds: Vec<KindEntry>) -> Result<Self> {
        kinds.sort_by_key(|kind| kind.name);
        for (i, kind) in kinds.iter().enumerate() {
            let twin = |other: &&KindEntry| other.name == kind.name || other.actor == kind.actor;
            if let Some(other) = kinds[..i].iter().find(twin) {
                return Err(Error::usage(format!(
                    "kinds \"{}\" and \"{}\" share a name or an actor type; register each once",
                    other.name, kind.name
                )));
            }
        }
        Ok(Self(kinds.into_iter().map(Arc::new).collect()))
    }

    pub(crate) fn id<A: Actor>(&self) -> Result<u32> {
        let id = self.0.iter().position(|kind| kind.actor == TypeId::of::<A>());
        id.map(|id| id as u32).ok_or_else(|| {
            let actor = type_name::<A>();
            Error::new(format!(
                "`{actor}` is not registered: add `.register(kind::<{actor}>(\"name\", 1))` to \
                 the builder"
            ))
        })
    }

    pub(crate) fn get(&self, id: u32) -> &Arc<KindEntry> {
        &self.0[id as usize]
    }

    /// Differs between ranks that would misread each other's messages.
    #[cfg_attr(not(feature = "mpi"), allow(dead_code))]
    pub(crate) fn fingerprint(&self) -> u64 {
        let kinds = self.0.iter().map(|kind| {
            let routes: Vec<_> = kind.routes.iter().map(|route| route.letter).collect();
            (kind.name, kind.version, kind.actor, kind.steps.is_some(), routes)
        });
        FxBuildHasher.hash_one(kinds.collect::<Vec<_>>())
    }
}
