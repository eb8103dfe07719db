//! Declaring groups, channels and stages, and checking that they fit together.

use crate::channel::{ChannelSpec, Overflow};
use crate::form::unfit;
use crate::group::{self, GroupSpec};
use crate::{Channel, Draft, End, Form, Group, Output, Size, Stage, Streams};
use imbrex_core::wire::Parcel;
use imbrex_runtime::{Error, Message, Result};
use std::any::TypeId;
use std::collections::BTreeSet;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

/// A stage at work on one member, which ends with its encoded result.
pub(crate) type Work = Pin<Box<dyn Future<Output = Result<Parcel>>>>;
type Start = Box<dyn Fn(Stage) -> Work + Send + Sync>;

/// Groups, the channels between them, and what each group does.
///
/// Declare it before the job starts. Every process then has its closures, which could not be sent.
///
/// ```
/// # mod imbrex { pub use {imbrex_stream as stream, imbrex_runtime::*}; }
/// use imbrex::stream::{Plan, Size, Stage};
///
/// let mut plan = Plan::new();
/// let (make, add) = (plan.group("make", Size::Count(1)), plan.group("add", Size::Count(1)));
/// let numbers = plan.channel::<u64>("numbers").between(make, add);
/// plan.stage(make, async move |stage: Stage| stage.producer(numbers)?.send_all(1..=4).await);
/// let sums = plan.stage(add, async move |stage: Stage| {
///     let (mut input, mut sum) = (stage.consumer(numbers)?, 0);
///     while let Some(number) = input.recv().await? {
///         sum += number;
///     }
///     Ok(sum)
/// });
///
/// let streams = plan.build()?;
/// streams.register(imbrex::Builder::new()).drive(|rt| {
///     let results = streams.run(rt)?;
///     assert_eq!((results.of(sums)?, results.totals(numbers).sent), (vec![10], 4));
///     Ok(())
/// })?;
/// # Ok::<(), imbrex::Error>(())
/// ```
#[derive(Default)]
pub struct Plan {
    pub(crate) groups: Vec<GroupSpec>,
    pub(crate) channels: Vec<ChannelSpec>,
    pub(crate) stages: Vec<(Group, Start)>,
    /// The first mistake, which `build` reports.
    pub(crate) mistake: Option<Error>,
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups = Vec::from_iter(self.groups.iter().map(|group| &group.name));
        let channels = Vec::from_iter(self.channels.iter().map(|channel| &channel.options.name));
        f.debug_struct("Plan")
            .field("groups", &groups)
            .field("channels", &channels)
            .finish_non_exhaustive()
    }
}

pub(crate) fn foreign_handle() -> Error {
    Error::usage("a group, channel or output of another plan was used; use the plan that made it")
}

impl Plan {
    /// A plan with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a group. Each of its workers is a *member*, and runs the group's one stage.
    pub fn group(&mut self, name: &str, size: Size) -> Group {
        self.groups.push(GroupSpec { name: name.into(), size });
        Group(self.groups.len() - 1)
    }

    /// Begins to declare a channel whose elements are in the [`Form`] `F`.
    pub fn channel<F: Form>(&mut self, name: &str) -> Draft<'_, F> {
        Draft::new(self, name)
    }

    /// Gives a group its stage: an async closure that each member runs once.
    ///
    /// While it waits, its worker runs actors and other stages. Its end closes the channels that it
    /// produces for. An error or a panic ends the job.
    pub fn stage<R: Message>(
        &mut self,
        group: Group,
        stage: impl AsyncFn(Stage) -> Result<R> + Send + Sync + 'static,
    ) -> Output<R> {
        let stage = Arc::new(stage);
        let start = move |handle| -> Work {
            let stage = stage.clone();
            Box::pin(async move { Parcel::of(&stage(handle).await?).map_err(unfit::<R>) })
        };
        self.stages.push((group, Box::new(start)));
        Output::new(group)
    }

    /// Checks the plan. A cycle of channels is refused, unless one of them never makes its producers
    /// wait.
    pub fn build(mut self) -> Result<Streams> {
        self.mistake.take().map_or(Ok(()), Err)?;
        distinct("group", self.groups.iter().map(|group| &*group.name))?;
        distinct("channel", self.channels.iter().map(|channel| &*channel.options.name))?;
        group::check(&self.groups)?;
        let ends =
            self.channels.iter().flat_map(|channel| [channel.source(), channel.to]).flatten();
        if ends
            .chain(self.stages.iter().map(|(group, _)| *group))
            .any(|Group(at)| at >= self.groups.len())
        {
            return Err(foreign_handle());
        }
        for (at, GroupSpec { name, .. }) in self.groups.iter().enumerate() {
            let stages = self.stages.iter().filter(|(group, _)| group.0 == at).count();
            let uses =
                |channel: &ChannelSpec| [channel.source(), channel.to].contains(&Some(Group(at)));
            // A group without channels may be there only to place actors in.
            if stages > 1 || (stages == 0 && self.channels.iter().any(uses)) {
                return Err(Error::usage(format!(
                    "group \"{name}\" has {stages} stages; give it one, with `stage`, `attach` or `filter_map`"
                )));
            }
        }
        self.refuse_cycles()?;
        Ok(Streams::new(self))
    }

    fn refuse_cycles(&self) -> Result<()> {
        let waits = |channel: &&ChannelSpec| channel.options.overflow == Overflow::Wait;
        let edge =
            |channel| Some((ChannelSpec::source(channel)?, channel.to?, &channel.options.name));
        let mut edges: Vec<_> = self.channels.iter().filter(waits).filter_map(edge).collect();
        // Once no channel leads to a dead end, any walk along those that are left comes round.
        while let Some(dead) =
            edges.iter().position(|edge| edges.iter().all(|next| next.0 != edge.1))
        {
            edges.remove(dead);
        }
        let (mut walk, mut next) = (Vec::new(), edges.first());
        while let Some(edge) = next {
            if let Some(start) = walk.iter().position(|&known| known == edge) {
                let hop = |(_, to, name): &&(Group, Group, _)| {
                    format!(" -[{name}]-> \"{}\"", self.groups[to.0].name)
                };
                return Err(Error::usage(format!(
                    "the cycle \"{}\"{} could deadlock once its channels are full; make one of them \
                     `.unbounded()` or `.sampling()`, or go back by steering",
                    self.groups[edge.0.0].name,
                    walk[start..].iter().map(hop).collect::<String>(),
                )));
            }
            walk.push(edge);
            next = edges.iter().find(|onward| onward.0 == edge.1);
        }
        Ok(())
    }

    pub(crate) fn spec<F: Form, C: Message>(&self, channel: Channel<F, C>) -> Result<&ChannelSpec> {
        let spec = self.channels.get(channel.number);
        spec.filter(|spec| spec.types == TypeId::of::<(F, C)>()).ok_or_else(foreign_handle)
    }

    /// Differs between processes that declared different plans.
    pub(crate) fn fingerprint(&self) -> u64 {
        let channels =
            self.channels.iter().map(|channel| (&channel.options, channel.from, channel.to));
        crate::key_of(&format!("{:?}{:?}", self.groups, channels.collect::<Vec<_>>()))
    }
}

impl ChannelSpec {
    /// The group that produces, if one does.
    pub(crate) fn source(&self) -> Option<Group> {
        if let Some(End::Group(group)) = self.from { Some(group) } else { None }
    }
}

fn distinct<'a>(what: &str, mut names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = BTreeSet::new();
    names.find(|&name| !seen.insert(name)).map_or(Ok(()), |name| {
        Err(Error::usage(format!("there is already a {what} \"{name}\"; choose another name")))
    })
}
