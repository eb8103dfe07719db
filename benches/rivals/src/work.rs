//! What the actors do, which is the same code in every library.

use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::time::Instant;

/// In a flood, a sender sends this many and then waits to be asked for more.
const BURST: u32 = 100;
const SINK: u32 = 0;

pub(crate) type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

#[derive(Clone, Copy)]
pub(crate) enum Work {
    /// Tokens start evenly spaced, and each is passed on `hops` times.
    Ring { actors: u32, tokens: u32, hops: u32 },
    /// Every actor but the sink sends it `bursts` bursts.
    Flood { senders: u32, bursts: u32 },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Note {
    Token { left: u32 },
    More { left: u32 },
    Item(u32),
    LastItem { from: u32, left: u32 },
}

/// What has been handled on this thread. A message handled on another would be missed.
struct Tally {
    messages: Cell<u64>,
    checksum: Cell<u64>,
    /// The tokens or senders that have not finished.
    running: Cell<u32>,
}

thread_local! {
    static TALLY: Tally = const {
        Tally { messages: Cell::new(0), checksum: Cell::new(0), running: Cell::new(0) }
    };
}

impl Work {
    pub(crate) fn actors(self) -> u32 {
        match self {
            Self::Ring { actors, .. } => actors,
            Self::Flood { senders, .. } => senders + 1,
        }
    }

    fn messages(self) -> u64 {
        match self {
            Self::Ring { tokens, hops, .. } => u64::from(tokens) * u64::from(hops + 1),
            Self::Flood { senders, bursts } => u64::from(senders * bursts) * u64::from(BURST + 1),
        }
    }

    /// Starts the clock, and gives the first messages, each with its receiver.
    pub(crate) fn start(self) -> (Run, Vec<(usize, Note)>) {
        let first: Vec<_> = match self {
            Self::Ring { actors, tokens, hops } => (0..tokens)
                .map(|token| ((token * actors / tokens) as usize, Note::Token { left: hops }))
                .collect(),
            Self::Flood { senders, bursts } => {
                (1..=senders as usize).map(|to| (to, Note::More { left: bursts - 1 })).collect()
            }
        };
        TALLY.with(|tally| {
            tally.messages.set(0);
            tally.checksum.set(0);
            tally.running.set(first.len() as u32);
        });
        (Run { due: self.messages(), began: Instant::now() }, first)
    }
}

pub(crate) struct Run {
    due: u64,
    began: Instant,
}

impl Run {
    /// The seconds for each message, and a checksum of who handled what.
    pub(crate) fn finish(self) -> Outcome<(f64, u64)> {
        let (seconds, due) = (self.began.elapsed().as_secs_f64(), self.due);
        let (messages, checksum) = TALLY.with(|tally| (tally.messages.get(), tally.checksum.get()));
        if messages != due {
            return Err(format!("its thread handled {messages} messages, not {due}").into());
        }
        Ok((seconds / due as f64, checksum))
    }
}

/// An actor's state.
pub(crate) struct Node {
    index: u32,
    next: usize,
}

impl Node {
    pub(crate) fn new(index: u32, actors: u32) -> Self {
        Self { index, next: ((index + 1) % actors) as usize }
    }

    /// Handles `note`, and says whether it was the last of the whole run.
    #[inline]
    pub(crate) fn handle(&mut self, note: Note, mut send: impl FnMut(usize, Note)) -> bool {
        let (value, ends) = match note {
            Note::Token { left: 0 } | Note::LastItem { left: 0, .. } => (0, true),
            Note::Token { left } => {
                send(self.next, Note::Token { left: left - 1 });
                (left, false)
            }
            Note::More { left } => {
                (1..BURST).for_each(|item| send(SINK as usize, Note::Item(item)));
                send(SINK as usize, Note::LastItem { from: self.index, left });
                (left, false)
            }
            Note::Item(item) => (item, false),
            Note::LastItem { from, left } => {
                send(from as usize, Note::More { left: left - 1 });
                (left, false)
            }
        };
        TALLY.with(|tally| {
            let mark = u64::from(self.index + 1) * u64::from(value);
            tally.messages.set(tally.messages.get() + 1);
            tally.checksum.set(tally.checksum.get().wrapping_add(mark));
            tally.running.set(tally.running.get().wrapping_sub(ends.into()));
            ends && tally.running.get() == 0
        })
    }
}
