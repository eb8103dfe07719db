//! Actors that each make one request of the offload queue when told to.

#![allow(unsafe_code)]

use crate::data;
use imbrex::gpu::{Buffer, Call, Launch, Module, Offload, kernel};
use imbrex::{Actor, Array, Builder, Cx, Error, Flow, Handle, Result, Runtime, Shape, Site};
use imbrex::{Step, kind};
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;
use std::time::Duration;

pub(crate) const BY_HAND: &str = include_str!("by_hand.cu");
/// The threads in a block, for every contender.
pub(crate) const THREADS: u32 = 256;

static MODULE: LazyLock<Module> = LazyLock::new(|| Module::cuda(BY_HAND));

/// The twin of the hand-written `churn`.
#[kernel]
fn churn(i: usize, from: &[f32], rounds: u32, #[write_only] to: &mut f32) {
    let mut value = from[i];
    for _ in 0..rounds {
        value = value.mul_add(0.9999, 0.001);
    }
    *to = value;
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Work {
    /// Copy in, the hand-written `churn` for this many rounds, and copy out.
    Churn(u32),
    Upload,
    Download,
    /// One round of the generated `churn`.
    Batched,
    Unbatched,
}

struct Requester {
    input: Buffer<f32>,
    output: Buffer<f32>,
    order: Option<Work>,
    /// When the last request began and ended.
    span: [Duration; 2],
}

impl Actor for Requester {
    type Init = usize;

    fn new(len: usize, site: &Site) -> Result<Self> {
        let input = Buffer::from_slice(site, &data::values(site.index().key() * len, len))?;
        Ok(Self {
            input,
            output: Buffer::zeroed(site, len)?,
            order: None,
            span: Default::default(),
        })
    }
}

impl Step for Requester {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let Some(work) = self.order.take() else { return Ok(Flow::Sync) };
        let (began, len, input, output) =
            (cx.now(), self.input.len(), &self.input, &mut self.output);
        let call: Call = match work {
            Work::Churn(rounds) => {
                let grid = [(len as u32).div_ceil(THREADS), 1, 1];
                // SAFETY: the parameters are `churn`'s, and it stays within `len` of both buffers.
                let launch = unsafe { Launch::kernel(&MODULE, "churn", grid, [THREADS, 1, 1]) };
                launch.input(input).output(output).scalar(len as u32).scalar(rounds).into()
            }
            Work::Upload => Launch::copies().input(input).into(),
            Work::Download => Launch::copies().output(output).into(),
            Work::Batched => churn(len, input, 1, output),
            Work::Unbatched => churn(len, input, 1, output).batch(1, Duration::ZERO),
        };
        cx.offload(call).await?;
        self.span = [began, cx.now()];
        Ok(Flow::Sync)
    }
}

impl Handle<Work> for Requester {
    type Reply = ();

    fn handle(&mut self, work: Work, _: &Cx<Self>) -> Result<()> {
        self.order = Some(work);
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Report;

impl Handle<Report> for Requester {
    type Reply = ([Duration; 2], u64);

    fn handle(&mut self, _: Report, cx: &Cx<Self>) -> Result<Self::Reply> {
        let first = cx.index().key() * self.output.len();
        Ok((self.span, data::take_checksum(first, self.output.as_mut_slice()?)))
    }
}

/// `count` requests of `len` values each way.
#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub(crate) count: usize,
    pub(crate) len: usize,
}

/// A running job. Its methods return the seconds taken, and the checksum of the outputs.
pub(crate) struct Queue<'a, 'rt> {
    rt: &'a Runtime<'rt>,
    actors: Array<Requester>,
    count: usize,
}

impl Queue<'_, '_> {
    /// Lends `measure` a job in which every request goes to one of `devices`.
    pub(crate) fn with<T>(
        devices: &str,
        workers: usize,
        Load { count, len }: Load,
        measure: impl FnOnce(&Queue) -> Result<T>,
    ) -> Result<T> {
        let kind = kind::<Requester>("requester", 1).steps().handles::<Work>().handles::<Report>();
        let builder = Builder::new().register(kind).workers(workers);
        let outcome = builder.devices(devices).offload("device").drive(|rt| {
            let actors = rt.spawn::<Requester>("requesters", Shape::line(count), len)?;
            measure(&Queue { rt, actors, count })
        })?;
        outcome.ok_or_else(|| Error::usage("run this bench without a launcher"))
    }

    /// All the requests at once, from the start of the first to the end of the last.
    pub(crate) fn together(&self, work: Work) -> Result<(f64, u64)> {
        self.rt.gather(self.actors, work)?;
        self.rt.run()?;
        let (spans, checksum) = self.reports()?;
        let began = spans.iter().map(|span| span[0]).min().unwrap_or_default();
        let ended = spans.iter().map(|span| span[1]).max().unwrap_or_default();
        Ok(((ended - began).as_secs_f64(), checksum))
    }

    /// Each request alone, leaving out the time between them.
    pub(crate) fn in_turn(&self, work: Work) -> Result<(f64, u64)> {
        for k in 0..self.count {
            self.rt.ask(self.actors.at(k), work)?;
            self.rt.run()?;
        }
        let (spans, checksum) = self.reports()?;
        Ok((spans.iter().map(|span| (span[1] - span[0]).as_secs_f64()).sum(), checksum))
    }

    fn reports(&self) -> Result<(Vec<[Duration; 2]>, u64)> {
        let reports = self.rt.gather(self.actors, Report)?;
        let checksum = reports.iter().map(|report| report.1).fold(0, u64::wrapping_add);
        Ok((reports.iter().map(|report| report.0).collect(), checksum))
    }
}
