//! The words of a session, and their ways up and down the tree.
//!
//! A word is encoded only to cross ranks, so the workers of a rank share one copy of what is
//! spread. Words may come before their session has begun here, and wait. Those of one sender on one
//! subject keep their order.

use crate::roster::WorkerId;
use crate::worker::mail::Note;
use crate::worker::{Worker, foreign_handle};
use crate::{Error, Message, Result};
use imbrex_core::Priority;
use imbrex_core::wire::Parcel;
use imbrex_net::Lane;
use serde::{Deserialize, Serialize};
use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Subject {
    /// From a child in the tree, and from the parent.
    Up,
    Down,
    /// From a sender that the receiver names.
    Direct,
    /// From any sender: the loads of actors that change their group, actors or what they are built
    /// from, and the receipt of a checkpoint's part.
    Offer,
    Actor,
    Receipt,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Word {
    from: WorkerId,
    encoded: Parcel,
    #[serde(skip)]
    shared: Option<Arc<dyn Any + Send + Sync>>,
}

impl Word {
    pub(super) fn open<T: Said>(self) -> Result<Arc<T>> {
        match self.shared {
            Some(value) => value.downcast().map_err(|_| foreign_handle()),
            None => self.encoded.open(0).map(Arc::new).map_err(Error::wire::<T>),
        }
    }
}

pub(super) type Heard = BTreeMap<Subject, VecDeque<Word>>;

/// What a word can hold.
pub(in crate::worker) trait Said: Message + Sync + Clone {}

impl<T: Message + Sync + Clone> Said for T {}

impl Worker {
    pub(in crate::worker) fn tell<T: Said>(
        &self,
        to: WorkerId,
        subject: Subject,
        value: T,
    ) -> Result<()> {
        self.tell_shared(to, subject, Arc::new(value))
    }

    fn tell_shared<T: Said>(&self, to: WorkerId, subject: Subject, value: Arc<T>) -> Result<()> {
        let mut word = Word { from: self.id, encoded: Parcel::default(), shared: None };
        if self.siblings.contains(&to) {
            word.shared = Some(value);
        } else {
            word.encoded = Parcel::of(&*value).map_err(Error::wire::<T>)?;
        }
        // Actors can be large, so they wait for credits like any data.
        let lane =
            if subject == Subject::Actor { Lane::Data(Priority::NORMAL) } else { Lane::Control };
        self.send_note(to, lane, Note::Word(subject, word))
    }

    pub(in crate::worker) fn accept_word(&self, subject: Subject, word: Word) -> Result<()> {
        // A receipt comes long after its session.
        if subject == Subject::Receipt {
            return self.accept_receipt(*word.open()?);
        }
        self.syncs.heard.borrow_mut().entry(subject).or_default().push_back(word);
        self.waves.stir();
        Ok(())
    }

    async fn hear_shared<T: Said>(
        &self,
        from: Option<WorkerId>,
        subject: Subject,
    ) -> Result<Arc<T>> {
        let next = || {
            let mut heard = self.syncs.heard.borrow_mut();
            let words = heard.get_mut(&subject)?;
            words.remove(words.iter().position(|word| from.is_none_or(|from| from == word.from))?)
        };
        poll_fn(|_| next().map_or(Poll::Pending, Poll::Ready)).await.open()
    }

    pub(in crate::worker) async fn hear<T: Said>(
        &self,
        from: WorkerId,
        subject: Subject,
    ) -> Result<T> {
        self.hear_shared(Some(from), subject).await.map(Arc::unwrap_or_clone)
    }

    pub(super) async fn hear_anyone<T: Said>(&self, subject: Subject) -> Result<T> {
        self.hear_shared(None, subject).await.map(Arc::unwrap_or_clone)
    }

    /// Merges every worker's value. Only the root gets the whole.
    pub(in crate::worker) async fn gather<T: Said>(
        &self,
        mut own: T,
        merge: impl Fn(&mut T, T),
    ) -> Result<Option<T>> {
        for &child in &self.children {
            merge(&mut own, self.hear(child, Subject::Up).await?);
        }
        match self.parent {
            Some(parent) => self.tell(parent, Subject::Up, own).map(|()| None),
            None => Ok(Some(own)),
        }
    }

    /// Gives every worker the value that the root has.
    pub(in crate::worker) async fn spread<T: Said>(&self, at_root: Option<T>) -> Result<Arc<T>> {
        let value = match self.parent {
            Some(parent) => self.hear_shared(Some(parent), Subject::Down).await?,
            None => Arc::new(at_root.expect("the root has what it spreads")),
        };
        let pass = |&child: &WorkerId| self.tell_shared(child, Subject::Down, value.clone());
        self.children.iter().try_for_each(pass)?;
        Ok(value)
    }

    /// Gives every worker of this rank the one value that its leader makes.
    pub(super) async fn once_per_rank<T: Said>(
        &self,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        if !self.is_leader() {
            return self.hear_shared(Some(self.siblings.start), Subject::Down).await;
        }
        let value = Arc::new(make()?);
        let pass = |sibling| self.tell_shared(sibling, Subject::Down, value.clone());
        self.siblings.clone().skip(1).try_for_each(pass)?;
        Ok(value)
    }
}
