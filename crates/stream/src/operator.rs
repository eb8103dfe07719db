//! Stages that are made from what to do with each element.

use crate::{Channel, Form, Group, Output, Plan, Stage};
use imbrex_runtime::{Error, Message, Result};

/// What a consumer does before its stream, with each element, and after the last.
///
/// Each member has its own, which keeps whatever state it likes. See [`Plan::attach`].
///
/// ```
/// # mod imbrex { pub use {imbrex_stream as stream, imbrex_runtime::*}; }
/// use imbrex::stream::{Operator, Plan, Size, Stage};
/// use imbrex::{Builder, Result};
///
/// struct Peak(u32);
///
/// impl Operator<u32> for Peak {
///     type Output = u32;
///
///     async fn each(&mut self, reading: u32, _: &Stage) -> Result<()> {
///         self.0 = self.0.max(reading);
///         Ok(())
///     }
///
///     async fn end(self, _: &Stage) -> Result<u32> {
///         Ok(self.0)
///     }
/// }
///
/// let mut plan = Plan::new();
/// let (read, watch) = (plan.group("read", Size::Rest), plan.group("watch", Size::Count(1)));
/// let readings = plan.channel::<u32>("readings").between(read, watch);
/// plan.stage(read, async move |stage: Stage| stage.producer(readings)?.send_all([3, 8, 5]).await);
/// let peaks = plan.attach(readings, || Peak(0));
///
/// let streams = plan.build()?;
/// let peak = streams.register(Builder::new()).drive(|rt| streams.run(rt)?.of(peaks))?;
/// assert_eq!(peak, Some(vec![8]));
/// # Ok::<(), imbrex::Error>(())
/// ```
pub trait Operator<T> {
    /// What the member returns to the driver.
    type Output: Message;

    /// Runs once, even if no element comes.
    fn start(&mut self, _stage: &Stage) -> impl Future<Output = Result<()>> {
        async { Ok(()) }
    }

    /// Takes one element, first come, first served.
    fn each(&mut self, item: T, stage: &Stage) -> impl Future<Output = Result<()>>;

    /// Runs once every producer has ended and every element has been taken.
    fn end(self, stage: &Stage) -> impl Future<Output = Result<Self::Output>>;
}

impl Plan {
    /// Makes an operator from `make` the stage of the channel's consumers.
    pub fn attach<F: Form, C: Message, O: Operator<F::Item>>(
        &mut self,
        channel: Channel<F, C>,
        make: impl Fn() -> O + Send + Sync + 'static,
    ) -> Output<O::Output> {
        let group = self.consumers(channel);
        self.stage(group, async move |stage: Stage| {
            let (mut operator, mut input) = (make(), stage.consumer(channel)?);
            operator.start(&stage).await?;
            while let Some(item) = input.recv().await? {
                operator.each(item, &stage).await?;
            }
            operator.end(&stage).await
        })
    }

    /// Makes the stage between two channels pass on what `map` makes of each element, if anything.
    pub fn filter_map<In: Form, A: Message, Out: Form, B: Message>(
        &mut self,
        input: Channel<In, A>,
        output: Channel<Out, B>,
        map: impl Fn(In::Item) -> Option<Out::Item> + Send + Sync + 'static,
    ) {
        let group = self.consumers(input);
        self.stage(group, async move |stage: Stage| {
            let (mut input, output) = (stage.consumer(input)?, stage.producer(output)?);
            while let Some(item) = input.recv().await? {
                if let Some(item) = map(item) {
                    output.send(item).await?;
                }
            }
            Ok(())
        });
    }

    /// On a mistake this returns any group, since the plan will not be built.
    fn consumers<F: Form, C: Message>(&mut self, channel: Channel<F, C>) -> Group {
        let group = self.spec(channel).and_then(|spec| {
            let name = &spec.options.name;
            spec.to.ok_or_else(|| {
                Error::usage(format!(
                    "channel \"{name}\" is exported; consume it in the other program"
                ))
            })
        });
        group.unwrap_or_else(|error| {
            self.mistake.get_or_insert(error);
            Group(0)
        })
    }
}
