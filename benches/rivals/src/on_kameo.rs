//! kameo: `tell` with `try_send`, which makes no future, and unbounded mailboxes.

use crate::crew::{self, Address, Member};
use crate::work::{Note, Outcome, Work};
use kameo::actor::{Actor, ActorRef, Spawn};
use kameo::error::Infallible;
use kameo::mailbox;
use kameo::message::{Context, Message};

struct Rival(Member<ActorRef<Rival>>);

impl Actor for Rival {
    type Args = Self;
    type Error = Infallible;

    async fn on_start(rival: Self, _: ActorRef<Self>) -> Result<Self, Infallible> {
        Ok(rival)
    }
}

impl Message<Note> for Rival {
    type Reply = ();

    async fn handle(&mut self, note: Note, _: &mut Context<Self, ()>) {
        self.0.receive(note);
    }
}

impl Address for ActorRef<Rival> {
    fn post(&self, note: Note) {
        assert!(self.tell(note).try_send().is_ok(), "an actor has stopped");
    }
}

pub(crate) fn run(work: Work) -> Outcome<(f64, u64)> {
    crew::runtime().block_on(crew::run(work, async |member| {
        let address = Rival::spawn_with_mailbox(Rival(member), mailbox::unbounded());
        address.wait_for_startup().await;
        Ok(address)
    }))
}
