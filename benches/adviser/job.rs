//! A program of two operations, coupled or decoupled: one makes elements, and one analyses them.

use imbrex::stream::{Plan, Results, Size, Stage, Streams, Totals};
use imbrex::{Builder, Result};
use imbrex_kit::bench::mix;
use std::ops::Range;
use std::time::Duration;

type Element = [u64; 4];

pub(crate) const ELEMENT: usize = size_of::<Element>();

/// What the two operations do for each element.
#[derive(Clone, Copy)]
pub(crate) enum Work {
    /// So many rounds of hashing, on real cores.
    Computing { main: u32, analysis: u32 },
    /// Waits, under the simulator's virtual clock. The main one differs by up to a tenth from worker
    /// to worker. The analysis suffers from contention, and takes twice as long on all workers.
    Waiting { main: Duration, analysis: Duration },
}

impl Work {
    /// The same clock, and nothing to do.
    pub(crate) fn none(self) -> Self {
        match self {
            Self::Computing { .. } => Self::Computing { main: 0, analysis: 0 },
            Self::Waiting { .. } => {
                Self::Waiting { main: Duration::ZERO, analysis: Duration::ZERO }
            }
        }
    }

    async fn make(self, index: u64, stage: &Stage, waited: &mut Duration) -> Element {
        match self {
            Self::Computing { main, .. } => [hash(index, main); 4],
            Self::Waiting { main, .. } => {
                let slowness = 0.95 + (mix(stage.member() as u64) % 101) as f64 / 1000.0;
                *waited += wait(stage, main.mul_f64(slowness)).await;
                [mix(index); 4]
            }
        }
    }

    async fn analyse(self, element: Element, stage: &Stage, waited: &mut Duration) -> u64 {
        match self {
            Self::Computing { analysis, .. } => hash(element[3], analysis),
            Self::Waiting { analysis, .. } => {
                let contention = 1.0 + stage.members() as f64 / stage.workers() as f64;
                *waited += wait(stage, analysis.mul_f64(contention)).await;
                element[3]
            }
        }
    }
}

/// Not inlined, so that the coupled form's loops run the same code as the decoupled form's.
#[inline(never)]
fn hash(value: u64, rounds: u32) -> u64 {
    (0..rounds).fold(value, |value, _| mix(value))
}

/// Gives the time that it took by the stage's clock, since a wait does not count as busy time.
async fn wait(stage: &Stage, length: Duration) -> Duration {
    let start = stage.now();
    if !length.is_zero() {
        stage.sleep(length).await;
    }
    stage.now() - start
}

#[derive(Clone, Copy)]
pub(crate) struct Job {
    /// Each is an in-process rank.
    pub(crate) workers: usize,
    pub(crate) elements: u64,
    pub(crate) work: Work,
}

pub(crate) struct Coupled {
    pub(crate) time: Duration,
    pub(crate) checksum: u64,
    /// Summed over the workers.
    pub(crate) analysis: Duration,
}

pub(crate) struct Decoupled {
    pub(crate) time: Duration,
    pub(crate) checksum: u64,
    /// Each member's time at work.
    pub(crate) producers: Vec<Duration>,
    pub(crate) consumers: Vec<Duration>,
    pub(crate) totals: Totals,
}

impl Job {
    /// Every worker makes its part of the elements, and then analyses it.
    pub(crate) fn coupled(self) -> Result<Coupled> {
        let mut plan = Plan::new();
        let all = plan.group("all", Size::All);
        let parts = plan.stage(all, async move |stage: Stage| {
            let (mut made, mut waited, mut sum) = (Vec::new(), Duration::ZERO, 0_u64);
            made.reserve(self.part(&stage).count());
            for index in self.part(&stage) {
                made.push(self.work.make(index, &stage, &mut waited).await);
            }
            stage.give_way().await;
            let start = stage.now();
            for element in made {
                sum = sum.wrapping_add(self.work.analyse(element, &stage, &mut waited).await);
            }
            Ok((sum, stage.now() - start))
        });
        self.run(&plan.build()?, |results, time| {
            let (sums, times): (Vec<_>, Vec<_>) = results.of(parts)?.into_iter().unzip();
            Ok(Coupled { time, checksum: total(sums), analysis: times.into_iter().sum() })
        })
    }

    pub(crate) fn decoupled(self, consumers: usize, granularity: usize) -> Result<Decoupled> {
        let mut plan = Plan::new();
        let main = plan.group("main", Size::Rest);
        let analysis = plan.group("analysis", Size::Count(consumers));
        let elements = plan
            .channel::<Element>("elements")
            .granularity(granularity)
            .capacity((4 * granularity * self.workers).max(4 << 20))
            .between(main, analysis);
        let made = plan.stage(main, async move |stage: Stage| {
            let (out, mut waited) = (stage.producer(elements)?, Duration::ZERO);
            for index in self.part(&stage) {
                out.send(self.work.make(index, &stage, &mut waited).await).await?;
            }
            out.close().await?;
            Ok(waited)
        });
        let analysed = plan.stage(analysis, async move |stage: Stage| {
            let (mut input, mut waited, mut sum) =
                (stage.consumer(elements)?, Duration::ZERO, 0_u64);
            while let Some(element) = input.recv().await? {
                sum = sum.wrapping_add(self.work.analyse(element, &stage, &mut waited).await);
            }
            Ok((sum, waited))
        });
        self.run(&plan.build()?, |results, time| {
            let at_work = |group, waits: Vec<Duration>| match self.work {
                Work::Computing { .. } => results.busy(group),
                Work::Waiting { .. } => waits,
            };
            let (sums, waits) = results.of(analysed)?.into_iter().unzip();
            Ok(Decoupled {
                time,
                checksum: total(sums),
                producers: at_work(main, results.of(made)?),
                consumers: at_work(analysis, waits),
                totals: results.totals(elements),
            })
        })
    }

    fn part(self, stage: &Stage) -> Range<u64> {
        let edge = |member: usize| self.elements * member as u64 / stage.members() as u64;
        edge(stage.member())..edge(stage.member() + 1)
    }

    fn run<T>(
        self,
        streams: &Streams,
        read: impl FnOnce(Results, Duration) -> Result<T>,
    ) -> Result<T> {
        let mut builder = Builder::new().ranks(self.workers).workers(1);
        if let Work::Waiting { .. } = self.work {
            builder = builder.sim_seed(1);
        }
        let value = streams.register(builder).drive(|rt| {
            let start = rt.now();
            let results = streams.run(rt)?;
            read(results, rt.now() - start)
        })?;
        value.ok_or_else(|| imbrex::Error::usage("start this bench without a launcher"))
    }
}

fn total(sums: Vec<u64>) -> u64 {
    sums.into_iter().fold(0, u64::wrapping_add)
}
