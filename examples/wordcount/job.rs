//! A map group that streams partial counts, by word, to a reduce group.

use imbrex::stream::{Channel, Encoded, Group, Output, Plan, Size, Stage, Streams};
use imbrex::{Buf, Builder, Error, Result, Runtime};
use imbrex_kit::pieces::{Pieces, Records, Source};
use imbrex_kit::words::{self, Summary, Tally};
use serde::{Deserialize, Serialize};

/// The input is dealt out in blocks of this many bytes, unless told otherwise.
pub(crate) const BLOCK: u64 = 256 << 10;
/// A decoupled mapper passes its counts on once it has this many words, unless told otherwise.
pub(crate) const COMBINE: usize = 400_000;
/// The text that is counted in place of files has this many parts, and this many words in each.
const GENERATED: (usize, usize) = (256, 32 << 10);

/// Packed counts, and the reducer that owns their words.
type Counts = Encoded<(u64, Buf<u8>)>;

/// Who reduces, and when.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    /// Every worker maps all of its input, and only then shuffles and reduces.
    Coupled,
    /// Counts flow while mapping goes on, whenever a mapper has `combine` words. They go to a
    /// `share` of the workers that do nothing else or, with no share, to all between their blocks.
    Decoupled { share: Option<f64>, combine: usize },
}

/// What the driver tells the mappers.
#[derive(Serialize, Deserialize)]
struct Task {
    sources: Vec<Source>,
    block: u64,
    reducers: usize,
}

async fn map(stage: Stage, counts: Channel<Counts>, combine: usize) -> Result<()> {
    let Task { sources, block, reducers } = stage.args()?;
    let (me, mappers) = (stage.member(), stage.members());
    let (out, mut tally) = (stage.producer(counts)?, Tally::new(0));
    let mut pieces = Pieces::new(&sources, Records::Words, block, (me, mappers));
    let mut parts = (me..if sources.is_empty() { GENERATED.0 } else { 0 }).step_by(mappers);
    let (mut text, mut more) = (Vec::new(), true);
    while more {
        if let Some(piece) = pieces.read().map_err(Error::usage)? {
            tally.count(piece.bytes);
        } else if let Some(part) = parts.next() {
            text.clear();
            words::zipf(part as u64, GENERATED.1, &mut text);
            tally.count(&text);
        } else {
            more = false;
        }
        if tally.distinct() >= combine || !more {
            let mut packets = Vec::new();
            tally.drain(reducers, &mut |owner, bytes| packets.push((owner as u64, bytes.into())));
            out.send_all(packets).await?;
        }
        stage.give_way().await;
    }
    Ok(())
}

async fn reduce(stage: Stage, counts: Channel<Counts>) -> Result<Summary> {
    let (mut input, mut tally) = (stage.consumer(counts)?, Tally::new(1));
    while let Some((_, packet)) = input.recv().await? {
        tally.merge(&packet);
    }
    Ok(tally.summary())
}

/// The two groups and the stream between them.
pub(crate) struct Job {
    streams: Streams,
    reducers: Group,
    summaries: Output<Summary>,
}

impl Job {
    pub(crate) fn new(form: Form) -> Result<Self> {
        let (share, combine) = match form {
            Form::Coupled => (None, usize::MAX),
            Form::Decoupled { share, combine } => (share, combine),
        };
        let mut plan = Plan::new();
        let mappers = plan.group("map", share.map_or(Size::All, |_| Size::Rest));
        let reducers = plan.group("reduce", share.map_or(Size::All, Size::Fraction));
        let counts =
            plan.channel::<Counts>("counts").by_key(|(owner, _)| *owner).between(mappers, reducers);
        plan.stage(mappers, async move |stage: Stage| map(stage, counts, combine).await);
        let summaries = plan.stage(reducers, async move |stage: Stage| reduce(stage, counts).await);
        Ok(Self { streams: plan.build()?, reducers, summaries })
    }

    pub(crate) fn builder(&self) -> Builder {
        self.streams.register(Builder::new())
    }

    /// Counts the words in `sources`, or in a generated text if there are none.
    pub(crate) fn run(&self, rt: &Runtime, sources: Vec<Source>, block: u64) -> Result<Summary> {
        let reducers = self.streams.members(rt, self.reducers)?.len();
        self.streams.start(rt, &Task { sources, block, reducers })?;
        let summaries = self.streams.finish(rt)?.of(self.summaries)?;
        Ok(summaries.into_iter().fold(Summary::default(), Summary::join))
    }
}
