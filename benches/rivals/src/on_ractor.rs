//! ractor: `cast`, and native async traits. Its mailboxes are always unbounded.

use crate::crew::{self, Address, Member};
use crate::work::{Note, Outcome, Work};
use ractor::{Actor, ActorProcessingErr, ActorRef};

struct Rival;

impl Actor for Rival {
    type Msg = Note;
    type State = Member<ActorRef<Note>>;
    type Arguments = Self::State;

    async fn pre_start(
        &self,
        _: ActorRef<Note>,
        member: Self::State,
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(member)
    }

    async fn handle(
        &self,
        _: ActorRef<Note>,
        note: Note,
        member: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        member.receive(note);
        Ok(())
    }
}

impl Address for ActorRef<Note> {
    fn post(&self, note: Note) {
        assert!(self.cast(note).is_ok(), "an actor has stopped");
    }
}

pub(crate) fn run(work: Work) -> Outcome<(f64, u64)> {
    let spawn = async |member| Ok(Actor::spawn(None, Rival, member).await?.0);
    crew::runtime().block_on(crew::run(work, spawn))
}
