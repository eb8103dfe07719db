//! Declaring a channel.

use crate::{Form, Group, Plan, signature};
use imbrex_runtime::Message;
use rustc_hash::FxBuildHasher;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::any::{Any, TypeId};
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;

/// Which consumer gets an element. For routing by key, see [`Draft::by_key`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// Each producer has one consumer, and neighbouring producers share one.
    Fixed,
    /// Each batch goes to the next consumer in turn.
    #[default]
    RoundRobin,
    /// Every consumer gets every element.
    Broadcast,
    /// Each batch goes to the consumer that has the least of this producer's still to take.
    LeastLoaded,
}

/// Who produces for a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum End {
    /// The group's stage.
    Group(Group),
    /// Any actor, with [`Channel::producer`]. [`Streams::finish`](crate::Streams::finish) ends the
    /// stream.
    Actors,
}

impl From<Group> for End {
    fn from(group: Group) -> Self {
        Self::Group(group)
    }
}

/// What a producer does when the stream is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overflow {
    Wait,
    Sample,
    Grow,
}

/// How a channel is set up, without its types.
#[derive(Debug)]
pub(crate) struct Options {
    pub(crate) name: String,
    pub(crate) route: Route,
    pub(crate) granularity: Option<usize>,
    pub(crate) capacity: usize,
    pub(crate) overflow: Overflow,
}

pub(crate) struct ChannelSpec {
    pub(crate) options: Options,
    /// Each end is missing if it is in another program.
    pub(crate) from: Option<End>,
    pub(crate) to: Option<Group>,
    /// A [`Key`].
    pub(crate) key: Option<Box<dyn Any + Send + Sync>>,
    /// Of the form and the steering values, within this program and between programs.
    pub(crate) types: TypeId,
    pub(crate) signature: String,
}

pub(crate) type Key<F> = fn(&<F as Form>::Item) -> u64;

/// A number for [`Draft::by_key`] that is the same in every process, and whose every bit depends on
/// all of `value`.
pub fn key_of(value: &(impl Hash + ?Sized)) -> u64 {
    let product = u128::from(FxBuildHasher.hash_one(value)) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

/// A stream of elements in the [`Form`] `F`, whose consumers can steer with values of type `C`.
///
/// It is a plain value, which closures and actors can hold.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Channel<F, C = ()> {
    pub(crate) number: usize,
    types: PhantomData<fn() -> (F, C)>,
}

impl<F, C> Clone for Channel<F, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<F, C> Copy for Channel<F, C> {}

impl<F, C> fmt::Debug for Channel<F, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Channel").field(&self.number).finish()
    }
}

/// A channel that is being declared; see [`Plan::channel`].
///
/// ```
/// # mod imbrex { pub use {imbrex_stream as stream, imbrex_runtime::*}; }
/// use imbrex::stream::{Encoded, Plan, Route, Size, key_of};
///
/// let mut plan = Plan::new();
/// let (read, count) = (plan.group("read", Size::Rest), plan.group("count", Size::Fraction(0.25)));
/// // Equal words meet at one consumer.
/// let words = plan.channel::<Encoded<String>>("words").by_key(key_of).between(read, count);
/// // Every consumer sees the positions, or an even sample if it falls behind.
/// let draft = plan.channel::<[f32; 3]>("positions").route(Route::Broadcast).sampling();
/// let positions = draft.capacity(64 << 10).between(read, count);
/// ```
#[must_use = "a channel exists once `between`, `export` or `import` has given it its ends"]
pub struct Draft<'a, F: Form, C = ()> {
    plan: &'a mut Plan,
    options: Options,
    key: Option<Key<F>>,
    steering: PhantomData<fn() -> C>,
}

impl<F: Form, C> fmt::Debug for Draft<'_, F, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Draft").field("name", &self.options.name).finish_non_exhaustive()
    }
}

impl<'a, F: Form, C: Message> Draft<'a, F, C> {
    pub(crate) fn new(plan: &'a mut Plan, name: &str) -> Self {
        let (name, route, overflow) = (name.into(), Route::default(), Overflow::Wait);
        let options = Options { name, route, granularity: None, capacity: 1 << 20, overflow };
        Self { plan, options, key: None, steering: PhantomData }
    }

    /// Chooses each element's consumer by `route`. The default is [`Route::RoundRobin`].
    pub fn route(mut self, route: Route) -> Self {
        (self.options.route, self.key) = (route, None);
        self
    }

    /// Sends each element to the consumer `key(element) % consumers`; see [`key_of`].
    pub fn by_key(mut self, key: fn(&F::Item) -> u64) -> Self {
        (self.options.route, self.key) = (Route::default(), Some(key));
        self
    }

    /// Fixes the bytes at which a batch leaves. By default that follows the producer's rate, from
    /// one element up to 256 KiB. Either way, a producer with nothing to do sends what it has.
    pub fn granularity(mut self, bytes: usize) -> Self {
        self.options.granularity = Some(bytes.max(1));
        self
    }

    /// Sets the bytes that may be on their way from one member, or to one. The default is 1 MiB.
    ///
    /// It is shared out among a member's peers. Each pair gets at least two batches, and 16 KiB
    /// unless `bytes` is less.
    pub fn capacity(mut self, bytes: usize) -> Self {
        // Accounts must not overflow.
        self.options.capacity = bytes.clamp(1, usize::MAX >> 8);
        self
    }

    /// Makes a producer that finds the stream full keep an even sample and count the rest as
    /// dropped, rather than wait. Consumers that stop altogether for a while see a gap.
    pub fn sampling(mut self) -> Self {
        self.options.overflow = Overflow::Sample;
        self
    }

    /// Makes the stream never full, so that only memory limits it. That suits a way back that
    /// closes a cycle, and that carries only answers.
    pub fn unbounded(mut self) -> Self {
        self.options.overflow = Overflow::Grow;
        self
    }

    /// Lets consumers [`steer`](crate::Consumer::steer) the producers with values of type `S`.
    pub fn steered_by<S: Message>(self) -> Draft<'a, F, S> {
        Draft { plan: self.plan, options: self.options, key: self.key, steering: PhantomData }
    }

    /// Completes the channel, from a group or from [`End::Actors`].
    pub fn between(self, from: impl Into<End>, to: Group) -> Channel<F, C> {
        self.add(Some(from.into()), Some(to), String::new())
    }

    /// Completes a channel to another program under the same `mpirun`, which imports it by name.
    pub fn export(self, from: impl Into<End>) -> Channel<F, C>
    where
        F::Item: DeserializeOwned,
    {
        self.add(Some(from.into()), None, Self::signature())
    }

    /// Completes a channel that another program exports. That program's options hold.
    pub fn import(self, to: Group) -> Channel<F, C>
    where
        F::Item: DeserializeOwned,
    {
        self.add(None, Some(to), Self::signature())
    }

    fn signature() -> String
    where
        F::Item: DeserializeOwned,
    {
        let form = if F::IS_PLAIN {
            format!("{} plain bytes", size_of::<F::Item>())
        } else {
            "encoded".into()
        };
        format!("{} ({form}), steered by {}", signature::of::<F::Item>(), signature::of::<C>())
    }

    fn add(self, from: Option<End>, to: Option<Group>, signature: String) -> Channel<F, C> {
        let (key, types) = (self.key.map(|key| Box::new(key) as _), TypeId::of::<(F, C)>());
        self.plan.channels.push(ChannelSpec {
            options: self.options,
            from,
            to,
            key,
            types,
            signature,
        });
        Channel { number: self.plan.channels.len() - 1, types: PhantomData }
    }
}
