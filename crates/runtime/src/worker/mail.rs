//! What workers send each other, and how a worker takes it in.

use super::broadcast::Cast;
use super::head::{CallHead, InputHead};
use super::ready::Task;
use super::reduction::ChannelId;
use super::sync::{Subject, Word};
use super::waves::{Order, Question, Tally, Topic};
use super::{Inits, Worker};
use crate::array::{ArrayId, Ordinal};
use crate::letter::Target;
use crate::names::name_id;
use crate::roster::WorkerId;
use crate::step::{Deposit, Encode, WaitKey};
use crate::watch::Spot;
use crate::{Error, Result};
use crossbeam_queue::SegQueue;
use imbrex_core::Priority;
use imbrex_core::wire::Parcel;
use imbrex_team::Bell;
use imbrex_trace::{MessageId, Via};
use serde::{Deserialize, Serialize};
use smallbox::SmallBox;
use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Wake, Waker};

/// A value that stays on its rank. One of up to 48 bytes needs no allocation.
pub(crate) type Typed = SmallBox<dyn Any + Send, [usize; 6]>;

#[inline]
pub(crate) fn open_typed<T: 'static>(value: Typed) -> Result<T> {
    value.downcast().map(SmallBox::into_inner).map_err(|_| super::foreign_handle())
}

pub(crate) type Errand = Box<dyn FnOnce(&Worker) -> Result<()> + Send>;

pub(crate) enum Mail {
    Call {
        target: Target,
        priority: Priority,
        letter: Typed,
    },
    Deposit {
        array: ArrayId,
        ordinal: Ordinal,
        key: WaitKey,
        port: &'static str,
        value: Typed,
        encode: Encode,
    },
    Note(Box<Note>),
    /// From another rank; see `head`.
    Frame(Parcel),
    Wake(ArrayId, Ordinal),
    /// From a thread outside the runtime.
    Errand(Errand),
    /// Mail of a traced job, with its id.
    Traced(MessageId, Box<Mail>),
}

/// Every message that is not a call or a deposit.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Note {
    Cast(Cast),
    Reply {
        ticket: u64,
        ordinal: Ordinal,
        value: Parcel,
    },
    Inits(Inits),
    Shares {
        channel: ChannelId,
        tag: u32,
        round: u64,
        count: u64,
        parts: Vec<Parcel>,
    },
    Reduced {
        channel: ChannelId,
        tag: u32,
        parts: Vec<Parcel>,
    },
    Question(Question),
    Answer {
        from: WorkerId,
        topic: Topic,
        tally: Tally,
    },
    Order(Order),
    /// Goes up the tree, and has the root print the job's state.
    AskForState,
    /// Goes up the tree, and tells the root of a warning signal.
    Warning,
    Word(Subject, Word),
}

impl Note {
    /// How a trace shows it, if it does.
    pub(super) fn via(&self) -> Option<Via> {
        match self {
            Self::Cast(_) | Self::Reply { .. } | Self::Inits(_) => Some(Via::Call),
            Self::Shares { .. } | Self::Reduced { .. } => Some(Via::Reduction),
            _ => None,
        }
    }

    /// The waves that count messages must not count themselves.
    pub(super) fn is_counted(&self) -> bool {
        match self {
            Self::Question(question) => question.topic() != Topic::Rest,
            Self::Answer { topic, .. } => *topic != Topic::Rest,
            _ => true,
        }
    }
}

/// A worker's queue, which any thread can add to.
pub(crate) struct Mailbox {
    pub(crate) queue: SegQueue<Mail>,
    pub(crate) bell: Arc<Bell>,
    closed: Mutex<bool>,
}

impl Mailbox {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self { queue: SegQueue::new(), bell: Arc::default(), closed: Mutex::new(false) })
    }

    #[inline]
    pub(crate) fn post(&self, mail: Mail) {
        self.queue.push(mail);
        self.bell.ring();
    }

    /// Drops all mail, so that whoever waits for a reply to it learns that none will come.
    pub(super) fn close(&self) {
        *self.closed.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.discard_if_closed();
    }

    /// Outside threads call this after posting. Either they see the mailbox closed, or `close`
    /// sees their mail.
    pub(crate) fn discard_if_closed(&self) -> bool {
        let closed = *self.closed.lock().unwrap_or_else(PoisonError::into_inner);
        while closed && self.queue.pop().is_some() {}
        closed
    }

    pub(super) fn waker(self: &Arc<Self>, array: ArrayId, ordinal: Ordinal) -> Waker {
        struct StepWaker(Arc<Mailbox>, ArrayId, Ordinal);
        impl Wake for StepWaker {
            fn wake(self: Arc<Self>) {
                self.wake_by_ref();
            }

            fn wake_by_ref(self: &Arc<Self>) {
                self.0.post(Mail::Wake(self.1, self.2));
            }
        }
        Arc::new(StepWaker(self.clone(), array, ordinal)).into()
    }
}

impl Worker {
    /// Takes in one piece of mail. No handler and no step runs until the next turn.
    #[inline]
    pub(crate) fn accept(&self, mail: Mail) -> Result<()> {
        match mail {
            Mail::Deposit { .. } | Mail::Errand(_) if self.ending.get() => Ok(()),
            Mail::Call { target, priority, letter } => {
                self.received.add(1);
                let element = self.addressee(target.array, target.ordinal)?;
                let (route, tray) =
                    (target.route, &element.site.shard.trays[target.route as usize]);
                let place = tray.put_typed(letter)?;
                self.trace_cause(|tracer| {
                    tracer.park(element.tray_spot(route, place), tracer.in_hand)
                });
                self.enqueue(priority, false, Task::Call { element, route, place });
                Ok(())
            }
            Mail::Deposit { array, ordinal, key, port, value, encode } => {
                self.received.add(1);
                self.addressee(array, ordinal)?.receive(key, || Deposit::Typed {
                    port,
                    value,
                    encode,
                })
            }
            Mail::Note(note) => self.accept_note(*note),
            Mail::Frame(parcel) => self.accept_frame(parcel),
            Mail::Wake(array, ordinal) => {
                // A waker can outlast its step, and so its actor's stay.
                self.addressee(array, ordinal)
                    .iter()
                    .for_each(|element| self.schedule_step(element));
                Ok(())
            }
            Mail::Errand(errand) => errand(self),
            Mail::Traced(message, mail) => self.accept_traced(message, *mail),
        }
    }

    #[cold]
    fn accept_traced(&self, message: MessageId, mail: Mail) -> Result<()> {
        self.arriving(Some(message), || self.accept(mail))
    }

    /// Takes in a frame from another rank.
    #[inline]
    pub(crate) fn accept_frame(&self, parcel: Parcel) -> Result<()> {
        if self.labels_frames() { self.accept_labelled(parcel) } else { self.open_frame(parcel) }
    }

    #[inline(always)]
    pub(super) fn open_frame(&self, parcel: Parcel) -> Result<()> {
        let Some(CallHead { origin, epoch, priority }) = CallHead::read(&parcel.body) else {
            return self.accept_other_frame(parcel);
        };
        self.received.add(1);
        let place = self.frames.borrow_mut().insert(parcel) as u32;
        self.trace_cause(|tracer| tracer.park(Spot::Frame(place), tracer.in_hand));
        self.admit(origin, epoch, priority, Task::Frame(place));
        Ok(())
    }

    #[inline(never)]
    fn accept_other_frame(&self, parcel: Parcel) -> Result<()> {
        let Some((head, at)) = InputHead::read(&parcel.body) else {
            return self.accept_note(parcel.open(1).map_err(Error::wire::<Note>)?);
        };
        if self.ending.get() {
            return Ok(());
        }
        self.received.add(1);
        let InputHead { array, ordinal, step, slot, tag, port } = head;
        let key = WaitKey { step, port: name_id(port), slot };
        self.addressee(array, ordinal)?.receive(key, || Deposit::Encoded { parcel, at, tag })
    }

    pub(super) fn accept_note(&self, note: Note) -> Result<()> {
        self.received.add(note.is_counted().into());
        match note {
            Note::Cast(cast) => self.accept_cast(cast),
            Note::Reply { ticket, ordinal, value } => self.accept_reply(ticket, ordinal, value),
            Note::Inits(inits) => self.accept_inits(inits),
            Note::Shares { channel, tag, round, count, parts } => {
                self.accept_shares(channel, tag, round, count, parts)
            }
            Note::Reduced { channel, tag, parts } => self.accept_reduced(channel, tag, parts),
            Note::Question(question) => self.accept_question(question),
            Note::Answer { from, topic, tally } => self.accept_answer(from, topic, tally),
            Note::Order(order) => self.accept_order(order),
            Note::AskForState => self.ask_for_state(),
            Note::Warning => self.take_warning(),
            Note::Word(subject, word) => self.accept_word(subject, word),
        }
    }
}
