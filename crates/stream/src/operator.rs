//! Stages that are made from what to do with each element.

use crate::{Channel, Form, Group, Output, Plan, Stage};
use imbrex_runtime::{Error, Message, Result};

/// What a consumer does before its stream, with each element, and after the last.
///
/// Each member has its own, which keeps whatever state it likes. See [`Plan::attach`].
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
