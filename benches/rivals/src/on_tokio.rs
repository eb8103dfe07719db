//! No actor library: a task and an unbounded channel for each actor.

use crate::crew::{self, Address};
use crate::work::{Note, Outcome, Work};
use tokio::sync::mpsc::{self, UnboundedSender};

impl Address for UnboundedSender<Note> {
    fn post(&self, note: Note) {
        assert!(self.send(note).is_ok(), "a task has ended");
    }
}

pub(crate) fn run(work: Work) -> Outcome<(f64, u64)> {
    crew::runtime().block_on(crew::run::<UnboundedSender<Note>>(work, async |mut member| {
        let (address, mut mailbox) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Some(note) = mailbox.recv().await {
                member.receive(note);
            }
        });
        Ok(address)
    }))
}
