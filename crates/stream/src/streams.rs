//! Running a plan.

use crate::form::unfit;
use crate::member::{AskForReport, Begin, Order};
use crate::plan::foreign_handle;
use crate::post::Packet;
use crate::{Group, Member, Plan, Results, group, partner};
use imbrex_core::wire::Parcel;
use imbrex_runtime::{Array, Builder, Error, Result, Runtime, Shape, kind};
use serde::Serialize;
use std::ops::Range;
use std::sync::Arc;

const UNFINISHED: &str = "the driver returned before its streams had ended, so elements could be lost; call `Streams::finish`";

/// A plan that has been checked, and can be run by a job that it is registered with.
///
/// ```
/// # mod imbrex { pub use {imbrex_stream as stream, imbrex_runtime::*}; }
/// use imbrex::stream::{Channel, End, Plan, Size, Stage};
/// use imbrex::*;
///
/// struct Cell(Channel<f64>);
/// # impl Actor for Cell {
/// #     type Init = Channel<f64>;
/// #     fn new(energies: Channel<f64>, _: &Site) -> Result<Self> { Ok(Self(energies)) }
/// # }
///
/// impl Step for Cell {
///     async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
///         self.0.producer(cx)?.send(0.5).await?;
///         Ok(Flow::Continue)
///     }
/// }
///
/// let mut plan = Plan::new();
/// let (model, watch) = (plan.group("model", Size::Rest), plan.group("watch", Size::Count(1)));
/// let energies = plan.channel::<f64>("energies").between(End::Actors, watch);
/// let sums = plan.stage(watch, async move |stage: Stage| {
///     let (mut input, mut sum) = (stage.consumer(energies)?, 0.0);
///     while let Some(batch) = input.recv_slice().await? {
///         sum += batch.iter().sum::<f64>();
///     }
///     Ok(sum)
/// });
///
/// let streams = plan.build()?;
/// streams.register(Builder::new()).register(kind::<Cell>("cell", 1).steps()).drive(|rt| {
///     rt.spawn::<Cell>("cells", streams.place(rt, model, Shape::line(4))?, energies)?;
///     streams.start(rt, &())?;
///     rt.run_to(10)?;
///     assert_eq!(streams.finish(rt)?.of(sums)?, [20.0]);
///     Ok(())
/// })?;
/// # Ok::<(), imbrex::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Streams(Arc<Plan>);

impl Streams {
    pub(crate) fn new(plan: Plan) -> Self {
        Self(Arc::new(plan))
    }

    /// Makes the plan known to a job. A job has one plan.
    pub fn register(&self, builder: Builder) -> Builder {
        let member = kind::<Member>("imbrex.streams", 1).handles::<Packet>();
        let member = member.handles::<Begin>().handles::<Order>().handles::<AskForReport>();
        let builder = builder.register(member).provide(self.0.clone());
        match partner::greeting(&self.0) {
            Some(greeting) => builder.couple(greeting),
            None => builder,
        }
    }

    /// The workers of a group, in this job.
    pub fn members(&self, rt: &Runtime, group: Group) -> Result<Range<usize>> {
        self.lay_out(rt)?.get(group.0).cloned().ok_or_else(foreign_handle)
    }

    fn lay_out(&self, rt: &Runtime) -> Result<Vec<Range<usize>>> {
        group::lay_out(&self.0.groups, rt.ranks(), rt.workers())
    }

    /// Places an array in blocks on a group's workers, and pins it there.
    pub fn place(&self, rt: &Runtime, group: Group, shape: Shape) -> Result<Shape> {
        let (workers, len, mut placed) = (self.members(rt, group)?, shape.len() as u64, 0);
        let next = |_| {
            placed += 1;
            workers.start + ((placed - 1) * workers.len() as u64 / len) as usize
        };
        Ok(shape.on_workers(next).pinned())
    }

    /// Starts every stage, which can read `args` with [`Stage::args`](crate::Stage::args).
    /// *Collective*, between runs; rank 0's `args` are used.
    ///
    /// Stages run whenever the driver waits, and live through any number of runs. A run also waits
    /// until they have nothing to do.
    pub fn start<A: Serialize + ?Sized>(&self, rt: &Runtime, args: &A) -> Result<()> {
        if rt.owes(UNFINISHED) {
            return Err(Error::new(
                "the streams have been started; call `finish` before another `start`",
            ));
        }
        let (groups, args) = (self.lay_out(rt)?, Parcel::of(args).map_err(unfit::<A>)?);
        rt.between_runs("`start` of streams")?;
        let members = self.service(rt)?;
        if rt.rank() == 0 {
            rt.gather(members, Begin { fingerprint: self.0.fingerprint(), groups, args })?;
            rt.broadcast(members, Order::StartStages)?;
        }
        rt.owe(UNFINISHED);
        rt.between_runs("`start` of streams")
    }

    fn service(&self, rt: &Runtime) -> Result<Array<Member>> {
        rt.on_each_worker("imbrex.streams", ())
    }

    /// Ends the channels from actors, and waits for every stage. *Collective*, between runs.
    ///
    /// If some can never end, the error says what they wait for.
    pub fn finish(&self, rt: &Runtime) -> Result<Results> {
        if !rt.owes(UNFINISHED) {
            return Err(Error::new(
                "the streams have not been started; call `start` before `finish`",
            ));
        }
        rt.between_runs("`finish`")?;
        let members = self.service(rt)?;
        rt.sync("`finish`")?;
        if rt.rank() == 0 {
            rt.broadcast(members, Order::EndActors)?;
        }
        rt.sync("`finish`")?;
        rt.repay(UNFINISHED);
        Results::new(&self.0, rt.gather(members, AskForReport)?)
    }

    /// Starts the stages and waits for them. *Collective*.
    pub fn run(&self, rt: &Runtime) -> Result<Results> {
        self.start(rt, &())?;
        self.finish(rt)
    }
}
