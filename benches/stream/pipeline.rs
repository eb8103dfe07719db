//! The streaming program: producers, any number of relays, and consumers.

use crate::job;
use crate::kernel::{self, Kernel, SCALAR, Sink};
use crate::meter::{Curve, Meter, Rates};
use bytemuck::{cast_slice, cast_slice_mut};
use imbrex::stream::{Channel, Encoded, Form, Group, Plan, Route, Size, Stage};
use imbrex::{Buf, Builder, Error, Result};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::Duration;

/// The 32-byte element.
type Quad = [f64; 4];

/// The streamed array has this many bytes, or one element if that is more.
const ARRAY: usize = 64 << 10;

/// An element's type, and the calls that send and receive it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Element {
    /// 32 bytes, by `send` and `recv`.
    Singly,
    /// 32 bytes, by `send` and `recv_slice`.
    SentSingly,
    /// 32 bytes, by `send_slice` and `recv_slice`.
    Sliced,
    /// A `Buf` of this many bytes, which the producer sends again and again without touching it.
    Kept(usize),
    /// A `Buf` of this many bytes, which the producer fills anew each time.
    Written(usize),
}

impl Element {
    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::Singly | Self::SentSingly | Self::Sliced => size_of::<Quad>(),
            Self::Kept(bytes) | Self::Written(bytes) => bytes,
        }
    }

    /// The values in the streamed array.
    fn array_len(self) -> usize {
        self.bytes().max(ARRAY) / size_of::<f64>()
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = match self {
            Self::Singly => "by send and recv",
            Self::SentSingly => "by send and recv_slice",
            Self::Sliced => "by send_slice and recv_slice",
            Self::Kept(_) => "Buf",
            Self::Written(_) => "Buf, filled anew",
        };
        write!(f, "{} {how}", size_name(self.bytes()))
    }
}

/// For a power of two.
pub(crate) fn size_name(bytes: usize) -> String {
    match bytes.ilog2() {
        ..10 => format!("{bytes} B"),
        10..20 => format!("{} KiB", bytes >> 10),
        _ => format!("{} MiB", bytes >> 20),
    }
}

/// One measurement.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Case {
    pub(crate) element: Element,
    pub(crate) kernel: Kernel,
}

/// Where the stages run.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Layout {
    /// The ranks at each level, from the producers to the consumers.
    Levels(Vec<usize>),
    /// A producer, a relay and a consumer on two ranks, with one of them left to the relay.
    Folded,
}

impl Layout {
    pub(crate) fn ranks(&self) -> usize {
        match self {
            Self::Levels(levels) => levels.iter().sum(),
            Self::Folded => 2,
        }
    }

    fn sizes(&self) -> Vec<Size> {
        match self {
            Self::Levels(levels) => [Size::Rest]
                .into_iter()
                .chain(levels[1..].iter().map(|&n| Size::Count(n)))
                .collect(),
            // The fixed route from a lone relay leads to the first consumer, on the producer's rank.
            Self::Folded => vec![Size::Rest, Size::Count(1), Size::All],
        }
    }
}

/// Settings for every channel.
#[derive(Clone, Copy, Serialize, Deserialize, clap::Args)]
pub(crate) struct Tuning {
    /// Bytes in a batch [default: the stream adapts it]
    #[arg(long)]
    granularity: Option<usize>,
    /// Bytes that may be on their way [default: the stream's own]
    #[arg(long)]
    capacity: Option<usize>,
}

impl Tuning {
    fn join<F: Form>(self, plan: &mut Plan, name: &str, from: Group, to: Group) -> Channel<F> {
        let mut draft = plan.channel::<F>(name).route(Route::Fixed);
        if let Some(bytes) = self.granularity {
            draft = draft.granularity(bytes);
        }
        if let Some(bytes) = self.capacity {
            draft = draft.capacity(bytes);
        }
        draft.between(from, to)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Pipeline {
    pub(crate) layout: Layout,
    /// Whether a relay passes on only every second `Buf`, as in a tree that reduces its data.
    pub(crate) halves: bool,
    /// Either all have 32-byte elements, or none has.
    pub(crate) cases: Vec<Case>,
    /// How long the producers send in each case.
    pub(crate) length: Duration,
    pub(crate) tuning: Tuning,
}

/// What one case measured.
#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) injection: Rates,
    pub(crate) processing: Rates,
    /// For each level, the seconds spent in its stage for each byte injected.
    pub(crate) busy: Vec<f64>,
    /// The seconds that the whole run took for each byte injected.
    pub(crate) elapsed: f64,
}

#[derive(Clone, Copy)]
enum Link {
    Plain(Channel<Quad>),
    Large(Channel<Encoded<Buf<f64>>>),
}

impl Pipeline {
    pub(crate) fn run(&self) -> Result<()> {
        let Self { length, halves, tuning, .. } = *self;
        let mut plan = Plan::new();
        let sizes = self.layout.sizes().into_iter().enumerate();
        let groups = Vec::from_iter(sizes.map(|(n, size)| plan.group(&format!("level {n}"), size)));
        let plain = self.cases.iter().all(|case| case.element.bytes() == size_of::<Quad>());
        let links = Vec::from_iter(groups.windows(2).enumerate().map(|(n, ends)| {
            let name = format!("stage {}", n + 1);
            if plain {
                Link::Plain(tuning.join(&mut plan, &name, ends[0], ends[1]))
            } else {
                Link::Large(tuning.join(&mut plan, &name, ends[0], ends[1]))
            }
        }));
        let relays = links.len() - 1;
        let (first, last) = (links[0], links[relays]);
        let injected =
            plan.stage(groups[0], async move |stage: Stage| produce(stage, first, length).await);
        let relayed = Vec::from_iter(links.windows(2).zip(&groups[1..]).map(|(links, &group)| {
            let (from, to) = (links[0], links[1]);
            plan.stage(group, async move |stage: Stage| relay(stage, from, to, halves).await)
        }));
        let processed = plan.stage(groups[relays + 1], async move |stage: Stage| {
            consume(stage, last, relays).await
        });
        let streams = plan.build()?;

        streams.register(Builder::new().workers(1)).drive(|rt| {
            job::check_ranks(rt.ranks(), self.layout.ranks());
            let measure = |case: &Case| {
                let start = rt.now();
                streams.start(rt, case)?;
                let results = streams.finish(rt)?;
                let elapsed = (rt.now() - start).as_secs_f64();
                let (injected, processed) = (results.of(injected)?, results.of(processed)?);
                let total = |curves: &[Curve]| curves.iter().map(Curve::total).sum::<f64>();
                let (sent, mut accounted) = (total(&injected), total(&processed));
                for &withheld in &relayed {
                    accounted += results.of(withheld)?.into_iter().sum::<usize>() as f64;
                }
                if sent != accounted {
                    return Err(Error::new(format!("{accounted} of {sent} bytes arrived")));
                }
                let busy =
                    |&group| results.busy(group).iter().sum::<Duration>().as_secs_f64() / sent;
                Ok(Outcome {
                    injection: Rates::of(&injected, length),
                    processing: Rates::of(&processed, length),
                    busy: groups.iter().map(busy).collect(),
                    elapsed: elapsed / sent,
                })
            };
            // The first run warms up the link and the pools.
            measure(&self.cases[0])?;
            job::report(&self.cases.iter().map(measure).collect::<Result<Vec<_>>>()?);
            Ok(())
        })?;
        Ok(())
    }
}

async fn produce(stage: Stage, link: Link, length: Duration) -> Result<Curve> {
    let Case { element, .. } = stage.args()?;
    let array = kernel::source(element.array_len());
    let mut meter = Meter::start();
    let mut goes_on = || meter.add(size_of_val(&array[..])) < length;
    match link {
        Link::Plain(channel) => {
            let (out, quads) = (stage.producer(channel)?, cast_slice::<_, Quad>(&array));
            loop {
                if element == Element::Sliced {
                    out.send_slice(quads).await?;
                } else {
                    for &quad in quads {
                        out.send(quad).await?;
                    }
                }
                if !goes_on() {
                    break out.close().await?;
                }
            }
        }
        Link::Large(channel) => {
            let out = stage.producer(channel)?;
            let bufs =
                Vec::from_iter(array.chunks(element.bytes() / size_of::<f64>()).map(Buf::from));
            let anew = matches!(element, Element::Written(_));
            loop {
                for buf in &bufs {
                    out.send(if anew { Buf::from(&buf[..]) } else { buf.clone() }).await?;
                }
                if !goes_on() {
                    break out.close().await?;
                }
            }
        }
    }
    Ok(meter.finish())
}

/// Scales what it receives and sends it on. Gives the bytes that it did not send on.
async fn relay(stage: Stage, from: Link, to: Link, halves: bool) -> Result<usize> {
    let mut withheld = 0;
    match (from, to) {
        (Link::Plain(from), Link::Plain(to)) => {
            let (mut input, out) = (stage.consumer(from)?, stage.producer(to)?);
            let mut scaled: Vec<Quad> = vec![[0.0; 4]; 256];
            while let Some(quads) = input.recv_slice().await? {
                for piece in quads.chunks(scaled.len()) {
                    let cells = cast_slice_mut::<_, f64>(&mut scaled).iter_mut();
                    cells.zip(piece.as_flattened()).for_each(|(a, x)| *a = SCALAR * x);
                    out.send_slice(&scaled[..piece.len()]).await?;
                }
            }
            out.close().await?;
        }
        (Link::Large(from), Link::Large(to)) => {
            let (mut input, out) = (stage.consumer(from)?, stage.producer(to)?);
            let mut skips = false;
            while let Some(mut buf) = input.recv().await? {
                buf.iter_mut().for_each(|x| *x *= SCALAR);
                if skips {
                    withheld += size_of_val(&buf[..]);
                } else {
                    out.send(buf).await?;
                }
                skips ^= halves;
            }
            out.close().await?;
        }
        _ => unreachable!("a pipeline's channels are all of one form"),
    }
    Ok(withheld)
}

async fn consume(stage: Stage, link: Link, relays: usize) -> Result<Curve> {
    let Case { element, kernel } = stage.args()?;
    let mut sink = Sink::new(kernel, element.array_len(), relays);
    match link {
        Link::Plain(channel) if element == Element::Singly => {
            let mut input = stage.consumer(channel)?;
            while let Some(quad) = input.recv().await? {
                sink.take(&quad);
            }
        }
        Link::Plain(channel) => {
            let mut input = stage.consumer(channel)?;
            while let Some(quads) = input.recv_slice().await? {
                sink.take_many(quads.as_flattened());
            }
        }
        Link::Large(channel) => {
            let mut input = stage.consumer(channel)?;
            while let Some(buf) = input.recv().await? {
                sink.take_many(&buf);
            }
        }
    }
    sink.finish()
}
