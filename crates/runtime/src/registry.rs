//! The kinds of actor that a program declares, and how to reach their code from a message.

use crate::letter::{AnyTray, Ask, Fetch, Letter, Tell, Tray};
use crate::runs::Run;
use crate::step::{StepLoop, step_loop};
use crate::worker::Element;
use crate::{Actor, Error, Handle, Message, Result, Site, Step};
use bytemuck::Pod;
use imbrex_core::wire::{Parcel, WireError};
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::any::{Any, TypeId, type_name};
use std::collections::BTreeMap;
use std::fmt;
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

/// Declares the actor type `A` under a name that stays the same from build to build.
///
/// Raise `version` when the type's stored form changes; see [`Kind::upgrades`].
///
/// See [`Runtime`](crate::Runtime) for an example.
pub fn kind<A: Actor>(name: &'static str, version: u32) -> Kind<A> {
    let build = |init: Parcel, site: Site| {
        let state = A::new(init.open(0).map_err(Error::wire::<A::Init>)?, &site)?;
        Ok(Element::new(site, state))
    };
    let actor = TypeId::of::<A>();
    let (steps, routes, porter, upgrades) = Default::default();
    let entry = KindEntry { name, version, actor, build, steps, routes, porter, upgrades };
    Kind { entry, actor: PhantomData }
}

/// An actor type and what it can do, for [`Builder::register`](crate::Builder::register).
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::*;
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Probe {
///     kelvin: f64,
/// }
/// # impl Actor for Probe {
/// #     type Init = f64;
/// #     fn new(kelvin: f64, _: &Site) -> Result<Self> { Ok(Self { kelvin }) }
/// # }
///
/// // Version 1 stored one `f32`, in degrees Celsius.
/// let from_celsius = |old: f32| Ok(Probe { kelvin: f64::from(old) + 273.15 });
/// let probe = kind::<Probe>("probe", 2).portable().upgrades(1, from_celsius);
/// Builder::new().register(probe).drive(|rt| {
///     let probes = rt.spawn::<Probe>("probes", Shape::line(1), 300.0)?;
///     assert_eq!(rt.fetch(probes)?[0].kelvin, 300.0);
///     Ok(())
/// })?;
/// # Ok::<(), imbrex::Error>(())
/// ```
#[must_use]
pub struct Kind<A> {
    pub(crate) entry: KindEntry,
    actor: PhantomData<fn() -> A>,
}

impl<A> fmt::Debug for Kind<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kind")
            .field("name", &self.entry.name)
            .field("version", &self.entry.version)
            .finish_non_exhaustive()
    }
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

    /// Like [`handles`](Self::handles), and they take [`Cx::call_each`](crate::Cx::call_each) too.
    pub fn handles_each<M: Message + Pod>(self) -> Self
    where
        A: Handle<M>,
    {
        self.handles::<M>().route::<Run<M>>()
    }

    /// Its actors can be moved by a balancer, saved in a checkpoint, and copied by
    /// [`Runtime::fetch`](crate::Runtime::fetch). [`Actor::rebuild`] restores what serde skips.
    pub fn portable(mut self) -> Self
    where
        A: Serialize + DeserializeOwned,
    {
        self.entry.porter = Some(Porter {
            pack: |element| Parcel::of(&*element.state::<A>()).map_err(Error::wire::<A>),
            unpack: |state, site| rebuilt::<A>(state.open(0).map_err(misfit::<A>)?, site),
        });
        self.route::<Fetch>()
    }

    /// Reads checkpoints that hold an earlier `version` of the kind, whose stored form was `Old`.
    pub fn upgrades<Old: DeserializeOwned + 'static>(
        mut self,
        version: u32,
        upgrade: fn(Old) -> Result<A>,
    ) -> Self {
        let unpack = move |state: Parcel, site| {
            rebuilt(upgrade(state.open(0).map_err(misfit::<Old>)?)?, site)
        };
        self.entry.upgrades.insert(version, Box::new(unpack));
        self
    }

    fn route<L: Letter<A>>(mut self) -> Self {
        let letter = TypeId::of::<(A, L)>();
        self.entry.routes.push(Route { letter, name: L::name(), tray: Tray::<A, L>::boxed });
        self
    }
}

fn rebuilt<A: Actor>(mut state: A, site: Site) -> Result<Rc<Element>> {
    state.rebuild(&site)?;
    Ok(Element::new(site, state))
}

fn misfit<T>(cause: WireError) -> Error {
    Error::new(format!(
        "its stored state is not a `{}`. If the type has changed, raise the kind's version and add \
         `.upgrades(…)`. Otherwise: {cause}",
        type_name::<T>()
    ))
}

/// Turns a portable actor into bytes, and back.
pub(crate) struct Porter {
    pub(crate) pack: fn(&Element) -> Result<Parcel>,
    unpack: fn(Parcel, Site) -> Result<Rc<Element>>,
}

type Upgrade = Box<dyn Fn(Parcel, Site) -> Result<Rc<Element>> + Send + Sync>;

/// One type of letter that a kind of actor takes.
pub(crate) struct Route {
    letter: TypeId,
    pub(crate) name: &'static str,
    pub(crate) tray: fn() -> Box<dyn AnyTray>,
}

pub(crate) struct KindEntry {
    pub(crate) name: &'static str,
    pub(crate) version: u32,
    actor: TypeId,
    pub(crate) build: fn(Parcel, Site) -> Result<Rc<Element>>,
    pub(crate) steps: Option<fn(Rc<Element>) -> StepLoop>,
    pub(crate) routes: Vec<Route>,
    pub(crate) porter: Option<Porter>,
    upgrades: BTreeMap<u32, Upgrade>,
}

impl KindEntry {
    #[inline]
    pub(crate) fn route<A: Actor, L: Letter<A>>(&self) -> Result<u32> {
        match self.routes.iter().position(|route| route.letter == TypeId::of::<(A, L)>()) {
            Some(route) => Ok(route as u32),
            None => Err(self.lacks(&L::registration())),
        }
    }

    pub(crate) fn porter(&self) -> Result<&Porter> {
        self.porter.as_ref().ok_or_else(|| self.lacks(".portable()"))
    }

    /// Whether it can make actors from what `version` stored.
    pub(crate) fn reads(&self, version: u32) -> bool {
        version == self.version || self.upgrades.contains_key(&version)
    }

    pub(crate) fn unpack(&self, version: u32, state: Parcel, site: Site) -> Result<Rc<Element>> {
        match self.upgrades.get(&version).filter(|_| version != self.version) {
            Some(upgrade) => upgrade(state, site),
            None => (self.porter()?.unpack)(state, site),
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

pub(crate) struct Registry {
    /// In order of name, so that the order of registration does not matter.
    kinds: Vec<Arc<KindEntry>>,
    /// What other crates have given the builder; see `seam`.
    pub(crate) provided: Vec<Arc<dyn Any + Send + Sync>>,
}

impl Registry {
    pub(crate) fn new(
        mut kinds: Vec<KindEntry>,
        provided: Vec<Arc<dyn Any + Send + Sync>>,
    ) -> Result<Self> {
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
        Ok(Self { kinds: kinds.into_iter().map(Arc::new).collect(), provided })
    }

    pub(crate) fn id<A: Actor>(&self) -> Result<u32> {
        let id = self.kinds.iter().position(|kind| kind.actor == TypeId::of::<A>());
        id.map(|id| id as u32).ok_or_else(|| {
            let actor = type_name::<A>();
            Error::new(format!(
                "`{actor}` is not registered: add `.register(kind::<{actor}>(\"name\", 1))` to \
                 the builder"
            ))
        })
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Arc<KindEntry>> {
        self.kinds.iter().find(|kind| kind.name == name)
    }

    pub(crate) fn get(&self, id: u32) -> &Arc<KindEntry> {
        &self.kinds[id as usize]
    }

    /// Differs between ranks that would misread each other's messages.
    #[cfg_attr(not(feature = "mpi"), allow(dead_code))]
    pub(crate) fn fingerprint(&self) -> u64 {
        let kinds = self.kinds.iter().map(|kind| {
            let routes: Vec<_> = kind.routes.iter().map(|route| route.letter).collect();
            (kind.name, kind.version, kind.actor, kind.steps.is_some(), routes)
        });
        FxBuildHasher.hash_one(kinds.collect::<Vec<_>>())
    }
}
