//! The actor on each rank through which outputs talk to each other and to the driver.

use crate::engine::{Engine, Words};
use crate::post::{Post, Report};
use crate::setup::Setup;
use imbrex_runtime::{Actor, Builder, Cx, Doorstep, Handle, Result, Site, kind};
use imbrex_store::Store;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub(crate) const NAME: &str = "imbrex.output";

/// Lets a job open [`Output`](crate::Output)s.
pub fn register(builder: Builder) -> Builder {
    let clerk = kind::<Clerk>(NAME, 1).handles::<Create>().handles::<Join>().handles::<Letter>();
    builder.register(clerk.handles::<Flush>().handles::<AskForReport>().handles::<Close>())
}

pub(crate) struct Clerk {
    engine: Arc<Engine>,
    /// On rank 0, between `Create` and `Join`.
    created: Option<Store>,
}

/// The clerk's context, for errands on its worker.
struct Door(Cx<Clerk>, Arc<Engine>);

impl Actor for Clerk {
    type Init = ();

    fn new((): (), site: &Site) -> Result<Self> {
        Ok(Self { engine: Engine::of(site), created: None })
    }
}

impl Drop for Clerk {
    fn drop(&mut self) {
        self.engine.end();
    }
}

/// The errand that sends the engine's words.
pub(crate) fn send_all(at: &Doorstep) -> Result<()> {
    let Some(door) = at.local::<Door>() else { return Ok(()) };
    let (Door(cx, engine), mut outcome) = (&*door, Ok(()));
    let send = |to, words| cx.call(cx.array().at(to), Letter { from: cx.rank(), words });
    cx.call_back(|| outcome = engine.send_all(cx, send))?;
    outcome
}

#[derive(Serialize, Deserialize)]
struct Letter {
    from: usize,
    words: Words,
}

impl Handle<Letter> for Clerk {
    type Reply = ();

    fn handle(&mut self, Letter { from, words }: Letter, cx: &Cx<Self>) -> Result<()> {
        self.engine.hear(cx, from, words)
    }
}

/// Has rank 0 make the store.
#[derive(Serialize, Deserialize)]
pub(crate) struct Create(pub(crate) Setup);

impl Handle<Create> for Clerk {
    /// The steps that are kept; or whether the failure is the user's, and its text.
    type Reply = Result<Vec<u64>, (bool, String)>;

    fn handle(&mut self, Create(setup): Create, _: &Cx<Self>) -> Result<Self::Reply> {
        for other in self.engine.setups() {
            let mut names = setup.topics.iter().map(|topic| &topic.name);
            if let Some(name) = names.find(|&name| other.topics.iter().any(|t| t.name == *name)) {
                let path = other.path.display();
                let why =
                    format!("\"{name}\" is already open in {path}; finish that, or rename one");
                return Ok(Err((true, why)));
            }
        }
        let created = Store::create(&setup.path, setup.format, setup.existing, setup.description);
        Ok(created.map_err(|error| (error.is_usage(), error.to_string())).map(|(store, kept)| {
            self.created = Some(store);
            kept
        }))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Join(pub(crate) Setup);

impl Handle<Join> for Clerk {
    type Reply = ();

    fn handle(&mut self, Join(setup): Join, cx: &Cx<Self>) -> Result<()> {
        cx.worker_local(|| Door(cx.kept(), self.engine.clone()));
        let join = || Store::join(&setup.path, setup.format, setup.description.clone());
        let store = self.created.take().unwrap_or_else(join);
        self.engine.open(cx, Post::new(cx, setup, store));
        Ok(())
    }
}

/// Has rank 0 end the steps of an output that are incomplete.
#[derive(Serialize, Deserialize)]
pub(crate) struct Flush(pub(crate) u64);

impl Handle<Flush> for Clerk {
    /// What is wrong with the steps that could not be ended.
    type Reply = Option<String>;

    fn handle(&mut self, Flush(id): Flush, cx: &Cx<Self>) -> Result<Option<String>> {
        self.engine.with_post(Some(cx), id, |post| Ok(post.flush()))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AskForReport(pub(crate) u64);

impl Handle<AskForReport> for Clerk {
    type Reply = Report;

    fn handle(&mut self, AskForReport(id): AskForReport, cx: &Cx<Self>) -> Result<Report> {
        self.engine.with_post(Some(cx), id, |post| Ok(post.report()))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Close(pub(crate) u64);

impl Handle<Close> for Clerk {
    type Reply = ();

    fn handle(&mut self, Close(id): Close, _: &Cx<Self>) -> Result<()> {
        self.engine.close(id).map_or(Ok(()), Post::close)
    }
}
