//! The updates on imbrex: one actor on each rank holds its part of the table, and makes its stream.
//!
//! No send blocks, so the stream goes out in slices. A question to another rank follows each, and
//! its reply lets a further slice go. Calls keep their order, so that bounds what is under way.

use super::stream::{self, Part, Update};
use crate::job;
use imbrex::{Actor, Builder, Cx, Handle, Result, Site, kind};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::time::Instant;
use std::{fmt, ops::Range};

const SLICES_UNDER_WAY: usize = 4;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Form {
    /// With this many updates for each rank in a slice.
    CallEach(u64),
    Call,
    /// As `Call`, without the `aggregate` policy.
    Unaggregated,
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CallEach(slice) => write!(f, "call_each of {slice}"),
            Self::Call => f.write_str("call"),
            Self::Unaggregated => f.write_str("call without aggregate"),
        }
    }
}

struct Holder {
    form: Form,
    part: Part,
    unsent: Range<u64>,
    slices: usize,
}

/// Starts a stream of this many updates.
#[derive(Serialize, Deserialize)]
struct Begin(u64);

#[derive(Serialize, Deserialize)]
struct SliceEnd;

#[derive(Serialize, Deserialize)]
struct More;

#[derive(Serialize, Deserialize)]
struct TakeChecksum;

impl Actor for Holder {
    type Init = Form;

    fn new(form: Form, site: &Site) -> Result<Self> {
        Ok(Self { form, part: Part::new(site.rank()), unsent: 0..0, slices: 0 })
    }
}

impl Handle<Update> for Holder {
    type Reply = ();

    #[inline]
    fn handle(&mut self, update: Update, _: &Cx<Self>) -> Result<()> {
        self.part.apply(update);
        Ok(())
    }
}

impl Handle<Begin> for Holder {
    type Reply = ();

    fn handle(&mut self, Begin(count): Begin, cx: &Cx<Self>) -> Result<()> {
        self.unsent = 0..count;
        (0..SLICES_UNDER_WAY).try_for_each(|_| self.handle(More, cx))
    }
}

impl Handle<More> for Holder {
    type Reply = ();

    fn handle(&mut self, _: More, cx: &Cx<Self>) -> Result<()> {
        let (me, ranks, holders) = (cx.rank(), cx.ranks(), cx.array());
        let per_rank = if let Form::CallEach(slice) = self.form { slice } else { 1000 };
        let start = self.unsent.start;
        self.unsent.start = self.unsent.end.min(start + per_rank * ranks as u64);
        let slice = stream::updates(me, ranks, start..self.unsent.start);
        match self.form {
            Form::CallEach(_) => cx.call_each(holders, slice),
            _ => slice.for_each(|(to, update)| cx.call(holders.at(to), update)),
        }
        if !self.unsent.is_empty() {
            self.slices += 1;
            cx.ask(holders.at((me + 1 + self.slices % (ranks - 1).max(1)) % ranks), SliceEnd);
        }
        Ok(())
    }
}

impl Handle<SliceEnd> for Holder {
    type Reply = More;

    fn handle(&mut self, _: SliceEnd, _: &Cx<Self>) -> Result<More> {
        Ok(More)
    }
}

impl Handle<TakeChecksum> for Holder {
    type Reply = u64;

    fn handle(&mut self, _: TakeChecksum, _: &Cx<Self>) -> Result<u64> {
        Ok(self.part.take_checksum())
    }
}

pub(super) fn run(form: Form, count: u64) {
    let holder = kind::<Holder>("holder", 1)
        .handles_each::<Update>()
        .handles::<Begin>()
        .handles::<SliceEnd>()
        .handles::<More>()
        .handles::<TakeChecksum>();
    let mut builder = Builder::new().register(holder);
    if form == Form::Unaggregated {
        builder = builder.policy("remote-first,stagger");
    }
    job::on_imbrex(builder, |rt| {
        let holders = rt.service::<Holder>("table", form)?;
        let time = |count| -> Result<_> {
            let began = Instant::now();
            rt.broadcast(holders, Begin(count))?;
            rt.run()?;
            let seconds = began.elapsed().as_secs_f64();
            let parts = rt.gather(holders, TakeChecksum)?;
            Ok((seconds, parts.into_iter().fold(0, u64::wrapping_add)))
        };
        time(count / 10)?;
        let (seconds, checksum) = time(count)?;
        Ok(json!({ "seconds": seconds, "checksum": checksum }))
    });
}
