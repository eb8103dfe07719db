//! Many small calls at once, sorted into runs that each travel and are handled as one.

use crate::array::Ordinal;
use crate::letter::{Letter, Tell};
use crate::{Actor, Array, Buf, Cx, Handle, Index, Message, Result};
use bytemuck::Pod;
use serde::{Deserialize, Serialize};
use std::any::type_name;
use std::cell::Cell;

/// The most runs that are open at once. Actors whose ordinals differ by a multiple share a place.
const MOST_OPEN: usize = 4096;
/// The bytes in one run, and in all that are open.
const RUN_BYTES: usize = 256 << 10;
const OPEN_BYTES: usize = 4 << 20;

/// Messages for one actor, in order.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Run<M: Pod>(Buf<M>);

impl<M: Message + Pod, A: Handle<M>> Letter<A> for Run<M> {
    fn name() -> &'static str {
        type_name::<M>()
    }

    fn registration() -> String {
        format!(".handles_each::<{}>()", type_name::<M>())
    }

    fn deliver(self, actor: &mut A, cx: &Cx<A>) -> Result<()> {
        self.0.iter().try_for_each(|&message| actor.handle(message, cx).map(drop))
    }
}

/// A worker's open runs. Between calls they are empty, and kept for their memory.
type Open<M> = Vec<(Ordinal, Vec<M>)>;

impl<A: Actor> Cx<A> {
    /// Makes one [`call`](Self::call) for each pair of an index and a message, at a small part of
    /// the cost where actors get several messages each.
    ///
    /// The messages are plain data, such as `[u64; 2]` or a struct that derives bytemuck's `Pod`,
    /// and are registered with [`Kind::handles_each`](crate::Kind::handles_each). Each actor gets
    /// its own in order, and handles up to 256 KiB of them in a row.
    #[inline]
    pub fn call_each<B: Handle<M>, M: Message + Pod>(
        &self,
        array: Array<B>,
        messages: impl IntoIterator<Item = (impl Into<Index>, M)>,
    ) {
        // Taken out, since the iterator may call this too.
        let kept = self.worker_local(Cell::<Open<M>>::default);
        let mut open = kept.take();
        let outcome = self.sort_into_runs(array, messages.into_iter(), &mut open);
        if outcome.is_ok() {
            kept.set(open);
        }
        self.host().note(outcome);
    }

    #[inline]
    fn sort_into_runs<B: Handle<M>, M: Message + Pod>(
        &self,
        array: Array<B>,
        messages: impl Iterator<Item = (impl Into<Index>, M)>,
        open: &mut Open<M>,
    ) -> Result<()> {
        let shard = self.host().shard(array.id)?;
        shard.kind.route::<B, Run<M>>()?;
        let hint = messages.size_hint().1.unwrap_or(usize::MAX);
        let places = shard.shape.len().min(hint.saturating_mul(4)).clamp(1, MOST_OPEN);
        let places = places.next_power_of_two();
        let full = (RUN_BYTES.min(OPEN_BYTES / places) / size_of::<M>().max(1)).max(1);
        if open.len() < places {
            open.resize_with(places, Default::default);
        }
        let open = &mut open[..places];
        let send = |ordinal, run: &mut Vec<M>| {
            let (host, to) = (self.host(), array.at(shard.shape.index(ordinal)));
            let sent = match run[..] {
                [message] => host.call_in(&shard, to, self.priority, Tell(message)),
                _ => host.call_in(&shard, to, self.priority, Run(Buf::from(&run[..]))),
            };
            run.clear();
            sent
        };
        // The commonest shape is tested for once, and not for each message.
        let line = shard.shape.line_len() as u64;
        for (index, message) in messages {
            let ordinal = match index.into() {
                Index { dims: 1, packed } if packed < line => packed as Ordinal,
                index => shard.ordinal(index)?,
            };
            let (owner, run) = &mut open[ordinal as usize & (places - 1)];
            if *owner != ordinal || run.len() == full {
                send_run(&send, std::mem::replace(owner, ordinal), run)?;
            }
            run.push(message);
        }
        open.iter_mut().try_for_each(|(owner, run)| send_run(&send, *owner, run))
    }
}

/// Keeps the sending code out of the sorting loop.
#[inline(never)]
fn send_run<M>(
    send: &impl Fn(Ordinal, &mut Vec<M>) -> Result<()>,
    ordinal: Ordinal,
    run: &mut Vec<M>,
) -> Result<()> {
    if run.is_empty() { Ok(()) } else { send(ordinal, run) }
}
