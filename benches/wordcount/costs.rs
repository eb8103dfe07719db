//! What one rank pays to map a byte, to reduce a key and to pass a message.

use crate::corpus::Corpus;
use crate::job;
use imbrex::stream::{Encoded, Plan, Size, Stage};
use imbrex::{Buf, Builder, Error, Result};
use imbrex_kit::pieces::{Pieces, Records};
use imbrex_kit::words::Tally;
use std::time::Instant;

/// The work that the corpus makes as one mapper's input.
#[derive(Clone, Copy, Default)]
pub(crate) struct Work {
    /// The seconds to read, split, combine and pack it.
    pub(crate) map: f64,
    /// The seconds to merge what was packed, into a table that already has most of the words.
    pub(crate) reduce: f64,
    /// The partial counts that were packed.
    pub(crate) keys: f64,
    /// Their size.
    pub(crate) bytes: f64,
    /// How many times the mapper emptied its table.
    pub(crate) drains: f64,
}

/// Maps the corpus on this thread, passing counts on whenever there are `combine` words.
pub(crate) fn work(corpus: &Corpus, combine: usize) -> Result<Work> {
    let (sources, began) = (corpus.sources()?, Instant::now());
    let mut pieces = Pieces::new(&sources, Records::Words, job::BLOCK, (0, 1));
    let (mut work, mut tally, mut packets) = (Work::default(), Tally::new(0), Vec::new());
    let mut drain = |tally: &mut Tally| {
        (work.keys, work.drains) = (work.keys + tally.distinct() as f64, work.drains + 1.0);
        tally.drain(1, &mut |_, packet| packets.push(packet.to_vec()));
    };
    while let Some(piece) = pieces.read().map_err(Error::new)? {
        tally.count(piece.bytes);
        if tally.distinct() >= combine {
            drain(&mut tally);
        }
    }
    drain(&mut tally);
    work.map = began.elapsed().as_secs_f64();
    work.bytes = packets.iter().map(|packet| packet.len() as f64).sum();

    // In a large job, a reducer has had nearly every word from some other mapper already.
    let mut total = Tally::new(1);
    for _ in 0..2 {
        let began = Instant::now();
        packets.iter().for_each(|packet| total.merge(packet));
        work.reduce = began.elapsed().as_secs_f64();
    }
    Ok(work)
}

/// The seconds that each of `count` small packets takes, unbatched, between two in-process ranks.
pub(crate) fn message(count: u64) -> Result<f64> {
    let mut plan = Plan::new();
    let (from, to) = (plan.group("from", Size::Rest), plan.group("to", Size::Count(1)));
    let channel = plan.channel::<Encoded<(u64, Buf<u8>)>>("packets");
    let channel = channel.granularity(64).between(from, to);
    plan.stage(from, async move |stage: Stage| {
        stage.producer(channel)?.send_all((0..count).map(|k| (k, Buf::zeroed(256)))).await
    });
    plan.stage(to, async move |stage: Stage| {
        let mut input = stage.consumer(channel)?;
        while input.recv().await?.is_some() {}
        Ok(())
    });
    let streams = plan.build()?;
    let each = streams.register(Builder::new()).ranks(2).workers(1).drive(|rt| {
        let began = Instant::now();
        let batches = streams.run(rt)?.totals(channel).batches;
        Ok(began.elapsed().as_secs_f64() / batches as f64)
    })?;
    each.ok_or_else(|| Error::usage("run this without a launcher"))
}
