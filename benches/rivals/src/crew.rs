//! What the contenders on tokio share.

use crate::work::{Node, Note, Outcome, Work};
use std::sync::{Arc, OnceLock};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;

/// One thread, with no drivers for I/O or timers to poll.
pub(crate) fn runtime() -> Runtime {
    Builder::new_current_thread().build().expect("it needs nothing of the system")
}

/// A library's address of an actor.
pub(crate) trait Address {
    /// Puts `note` in an unbounded mailbox, and waits for nothing.
    fn post(&self, note: Note);
}

/// All the actors of a run.
pub(crate) struct Crew<A> {
    addresses: OnceLock<Vec<A>>,
    done: Notify,
}

/// One actor.
pub(crate) struct Member<A> {
    node: Node,
    crew: Arc<Crew<A>>,
}

impl<A: Address> Member<A> {
    #[inline]
    pub(crate) fn receive(&mut self, note: Note) {
        let addresses = self.crew.addresses.get().expect("they are known before the first message");
        if self.node.handle(note, |to, note| addresses[to].post(note)) {
            self.crew.done.notify_one();
        }
    }
}

/// Starts each actor with `spawn`, and then times `work`.
pub(crate) async fn run<A: Address>(
    work: Work,
    mut spawn: impl AsyncFnMut(Member<A>) -> Outcome<A>,
) -> Outcome<(f64, u64)> {
    let crew = Arc::new(Crew { addresses: OnceLock::new(), done: Notify::new() });
    let mut addresses = Vec::new();
    for index in 0..work.actors() {
        let node = Node::new(index, work.actors());
        addresses.push(spawn(Member { node, crew: crew.clone() }).await?);
        // The actor starts now, and not once the clock runs.
        tokio::task::yield_now().await;
    }
    let addresses = crew.addresses.get_or_init(|| addresses);
    let (run, first) = work.start();
    first.into_iter().for_each(|(to, note)| addresses[to].post(note));
    crew.done.notified().await;
    run.finish()
}
