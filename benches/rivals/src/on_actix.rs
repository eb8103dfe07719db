//! actix: `do_send`, synchronous handlers, and every actor on the system's own arbiter.

use crate::crew::{self, Address, Member};
use crate::work::{Note, Outcome, Work};
use actix::{Actor, Addr, Context, Handler, Message, System};

struct Rival(Member<Addr<Rival>>);

impl Actor for Rival {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        // Zero is no bound.
        context.set_mailbox_capacity(0);
    }
}

impl Message for Note {
    type Result = ();
}

impl Handler<Note> for Rival {
    type Result = ();

    fn handle(&mut self, note: Note, _: &mut Context<Self>) {
        self.0.receive(note);
    }
}

impl Address for Addr<Rival> {
    fn post(&self, note: Note) {
        self.do_send(note);
    }
}

pub(crate) fn run(work: Work) -> Outcome<(f64, u64)> {
    let system = System::with_tokio_rt(crew::runtime);
    system.block_on(crew::run(work, async |member| Ok(Rival(member).start())))
}
